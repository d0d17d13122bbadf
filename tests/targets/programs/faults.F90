! As faults.c, in Fortran.
module faults
  use mpi
  implicit none
#ifdef MENDED
  integer, parameter :: whole = 8, small = 4, room = 2**20
  character(*), parameter :: form = '(2(a, 1x), i0)'
#else
  integer, parameter :: whole = 4, small = 2, room = 2048
  character(*), parameter :: form = '(2(a, 1x), i4.4)'
#endif
  integer :: rank, ranks, owners(room), error
  real(8), volatile :: sink
contains
  subroutine offset(n)
    integer :: n
    sink = int(rank, whole)*n ! offset
  end subroutine

  subroutine named(n)
    integer :: n
    character(40) :: name
    write (name, form) 'restart', 'part', rank ! named
    sink = len_trim(name) + n
  end subroutine

  subroutine narrowed(n)
    integer :: n
    integer(small) :: owner
    owner = rank ! narrowed
    sink = owner + n
  end subroutine

  subroutine table(n)
    integer :: n
    owners(rank + 1) = n ! table
  end subroutine

  subroutine automatic(n)
    integer :: n
    real(8) :: everyone(n*min(ranks, 2**21/room)*merge(0, 1, room > 2048) + 1) ! automatic
    everyone(1) = rank
    sink = everyone(1)
  end subroutine

  subroutine on_a_grid(n)
    integer :: n, edges(2), grid, row
    integer(whole) :: own, all
    edges = 0
    own = n
    call MPI_Dims_create(ranks, 2, edges, error)
    call MPI_Cart_create(MPI_COMM_WORLD, 2, edges, [.true., .true.], .false., grid, error)
    call MPI_Cart_sub(grid, [.true., .false.], row, error)
    if (edges(1) > n) then
      if (rank == 0) print *, 'more rows of ranks than of cells'
      call MPI_Finalize(error)
      error stop ! on_a_grid
    end if
  end subroutine

  subroutine summed(n)
    integer :: n
    integer(whole) :: own, all
    own = n
    call MPI_Reduce(own, all, 1, merge(MPI_INTEGER, MPI_INTEGER8, whole == 4), MPI_SUM, 0, MPI_COMM_WORLD, error) ! summed
  end subroutine

  subroutine whole_grid(n)
    integer :: n, other, cell
    do other = 0, ranks - 1
      do cell = 1, n
        if (other == rank) sink = int(other, whole)*n + cell ! whole_grid
      end do
    end do
  end subroutine

  subroutine assigned(n)
    integer :: n, i
    real(8), allocatable :: own(:), everyone(:, :)
    own = [(1d0*i, i=1, n)]
    allocate (everyone(n, merge(ranks, 1, whole == 4))) ! assigned
    everyone(:, 1) = own
    sink = everyone(n, 1)
  end subroutine
end module

program main
  use faults
  implicit none
  character(32) :: name, word
  integer :: n
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  call get_command_argument(1, name)
  call get_command_argument(2, word)
  read (word, *) n
  if (name == 'offset') call offset(n)
  if (name == 'named') call named(n)
  if (name == 'narrowed') call narrowed(n)
  if (name == 'table') call table(n)
  if (name == 'automatic') call automatic(n)
  if (name == 'on_a_grid') call on_a_grid(n)
  if (name == 'summed') call summed(n)
  if (name == 'whole_grid') call whole_grid(n)
  if (name == 'assigned') call assigned(n)
  call MPI_Finalize(error)
end program
