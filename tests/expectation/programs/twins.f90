! The traps of callbacks.c and signs.c, as Fortran spells them.
! Where a proof is weaker than the truth, a comment gives the truth.
module traps
  use mpi
  implicit none
  integer :: rank, p, error, combined
  integer, volatile :: sink
contains
  subroutine combine(given, total, length, datatype)
    integer :: length, datatype, given(length), total(length)
    combined = combined + length
  end subroutine

  ! Truly n.
  ! expect traps::after_reducing: unknown
  subroutine after_reducing(n)
    integer :: n, operation, i, keys(n), totals(n)
    call MPI_Op_create(combine, .true., operation, error)
    combined = 0
    call MPI_Allreduce(keys, totals, n, MPI_INTEGER, operation, MPI_COMM_WORLD, error)
    do i = 1, combined; sink = sink + 1; end do
  end subroutine

  logical function is_nan(x)
    real :: x
    is_nan = x /= x
  end function

  ! expect traps::nan_in_a_helper: n**2 upper
  subroutine nan_in_a_helper(n)
    integer :: n, i, j
    real :: x
    do i = 1, n
      call random_number(x)
      if (.not. is_nan(sqrt(x - 0.5))) cycle
      do j = 1, n; sink = sink + 1; end do
    end do
  end subroutine

  ! expect traps::falling_counter: n**2 upper
  subroutine falling_counter(n)
    integer :: n, i, j
    do i = 5, -n, -1
      if (mod(i, 3) >= 0) cycle
      do j = 1, n; sink = sink + 1; end do
    end do
  end subroutine

  ! Truly n, since modulo is never negative.
  ! expect traps::floored_remainder: n**2 upper
  subroutine floored_remainder(n)
    integer :: n, i, j
    do i = 5, -n, -1
      if (modulo(i, 3) >= 0) cycle
      do j = 1, n; sink = sink + 1; end do
    end do
  end subroutine

  ! expect traps::columns_of_n: n upper
  subroutine columns_of_n(n)
    integer :: n, part, members, i
    call MPI_Comm_split(MPI_COMM_WORLD, mod(rank, n), rank, part, error)
    call MPI_Comm_size(part, members, error)
    do i = 1, n / members; sink = sink + 1; end do
  end subroutine

  ! expect traps::cyclic_triangle: n**2/p
  subroutine cyclic_triangle(n)
    integer :: n, i, j
    do i = rank + 1, n, p
      do j = 1, i; sink = sink + 1; end do
    end do
  end subroutine

  ! Truly n.
  ! expect traps::through_a_window: unknown
  subroutine through_a_window(n)
    integer :: n, window, i
    integer, volatile :: arrived
    call MPI_Win_create(arrived, 4_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, window, error)
    arrived = 0
    call MPI_Win_fence(0, window, error)
    call MPI_Put(n, 1, MPI_INTEGER, rank, 0_MPI_ADDRESS_KIND, 1, MPI_INTEGER, window, error)
    call MPI_Win_fence(0, window, error)
    do i = 1, arrived; sink = sink + 1; end do
  end subroutine
end module

program twins
  use traps
  implicit none
  integer :: n
  character(len=32) :: word
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, p, error)
  call get_command_argument(1, word)
  read (word, *) n
  call after_reducing(n)
  call nan_in_a_helper(n)
  call falling_counter(n)
  call floored_remainder(n)
  call columns_of_n(n)
  call cyclic_triangle(n)
  call through_a_window(n)
  call MPI_Finalize(error)
end program
