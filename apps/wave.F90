! A standing wave on a periodic n x n membrane, in strips of n/p columns (strong scaling). Usage: wave N
!
! True scaling: advance n**2/p; halo messages n bytes; the energy log2(p).
! -DPLANT_FAULT: every rank gathers the whole membrane to find its halo, so its traffic grows as n**2.
module membrane
  use mpi
  implicit none
  integer, parameter :: dp = kind(1.0d0), steps = 20
  real(dp), parameter :: courant = 0.25_dp, pi = acos(-1.0_dp)
contains
  subroutine pluck(u, n, columns, first)
    integer, intent(in) :: n, columns, first
    real(dp), intent(out) :: u(n, 0:columns + 1)
    integer :: i, j
    do j = 0, columns + 1
      do i = 1, n
        u(i, j) = cos(2 * pi * i / n) * cos(2 * pi * (first + j) / n)
      end do
    end do
  end subroutine

  subroutine exchange(u, n, columns, rank, ranks)
    integer, intent(in) :: n, columns, rank, ranks
    real(dp), intent(inout) :: u(n, 0:columns + 1)
    integer :: left, right, error
#ifdef PLANT_FAULT
    real(dp), allocatable :: whole(:, :)
    integer :: i
    allocate (whole(n, 0:n - 1))
    call MPI_Allgather(u(1, 1), n * columns, MPI_DOUBLE_PRECISION, whole, n * columns, MPI_DOUBLE_PRECISION, &
                       MPI_COMM_WORLD, error)
    left = mod(rank * columns + n - 1, n)
    right = mod(rank + 1, ranks) * columns
    do i = 1, n
      u(i, 0) = whole(i, left)
      u(i, columns + 1) = whole(i, right)
    end do
#else
    left = mod(rank + ranks - 1, ranks)
    right = mod(rank + 1, ranks)
    call MPI_Sendrecv(u(1, 1), n, MPI_DOUBLE_PRECISION, left, 0, u(1, columns + 1), n, MPI_DOUBLE_PRECISION, &
                      right, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
    call MPI_Sendrecv(u(1, columns), n, MPI_DOUBLE_PRECISION, right, 1, u(1, 0), n, MPI_DOUBLE_PRECISION, &
                      left, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
#endif
  end subroutine

  ! Leapfrog: the step before is overwritten with the step after.
  subroutine advance(other, u, n, columns)
    integer, intent(in) :: n, columns
    real(dp), intent(inout) :: other(n, 0:columns + 1)
    real(dp), intent(in) :: u(n, 0:columns + 1)
    integer :: i, j
    do j = 1, columns
      do i = 1, n
        other(i, j) = 2 * u(i, j) - other(i, j) + courant * (u(mod(i, n) + 1, j) + u(mod(i + n - 2, n) + 1, j) &
                                                             + u(i, j - 1) + u(i, j + 1) - 4 * u(i, j))
      end do
    end do
  end subroutine

  real(dp) function energy(u, n, columns)
    integer, intent(in) :: n, columns
    real(dp), intent(in) :: u(n, 0:columns + 1)
    real(dp) :: total
    integer :: i, j, error
    total = 0
    do j = 1, columns
      do i = 1, n
        total = total + u(i, j)**2
      end do
    end do
    call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
    energy = total
  end function

  ! The wave keeps its shape, and its height follows the same recurrence.
  real(dp) function exact_energy(n)
    integer, intent(in) :: n
    real(dp) :: angle
    angle = acos(1 - 4 * courant * sin(pi / n)**2)
    exact_energy = (n * cos((steps + 0.5_dp) * angle) / cos(angle / 2) / 2)**2
  end function
end module

program wave
  use membrane
  implicit none
  real(dp), allocatable :: even(:, :), odd(:, :)
  real(dp) :: found
  character(len=32) :: word
  integer :: n, columns, rank, ranks, step, error

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  n = 96
  if (command_argument_count() > 0) then
    call get_command_argument(1, word)
    read (word, *) n
  end if
  if (n < 3 .or. mod(n, ranks) /= 0) then
    if (rank == 0) print '(a)', 'N must be a multiple of the number of ranks, and at least 3'
    call MPI_Abort(MPI_COMM_WORLD, 2, error)
  end if

  columns = n / ranks
  allocate (even(n, 0:columns + 1), odd(n, 0:columns + 1))
  call pluck(even, n, columns, rank * columns)
  call pluck(odd, n, columns, rank * columns)
  do step = 1, steps, 2
    call advance(odd, even, n, columns)
    call exchange(odd, n, columns, rank, ranks)
    call advance(even, odd, n, columns)
    call exchange(even, n, columns, rank, ranks)
  end do

  found = energy(even, n, columns)
  if (rank == 0) print '(a, es12.5, a)', 'energy', found, &
    trim(merge(': correct', ': WRONG  ', abs(found - exact_energy(n)) < 1e-9_dp * n * n))
  call MPI_Finalize(error)
  if (abs(found - exact_energy(n)) >= 1e-9_dp * n * n) stop 1
end program
