program main
  use mpi
  implicit none
  integer :: rank, n, first, ierr, total
  character(32) :: word
  call MPI_Init(ierr)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierr)
  call get_command_argument(1, word)
  read (word, *) n
  first = 1 + rank * & ! HERE
          n
  call add(first, total)
  if (rank == 0) print '(i0)', total
  call MPI_Finalize(ierr)
contains
  subroutine add(mine, sum)
    integer, intent(in) :: mine
    integer, intent(out) :: sum
    call MPI_Allreduce(mine, sum, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierr)
  end subroutine
end program
