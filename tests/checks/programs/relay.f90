! A running sum that each rank hands to the next, by a wildcard receive that it waits for among others.
program main
  use mpi
  implicit none
  integer :: rank, ranks, ierr, i, which, requests(2)
  real(8) :: carry = 0
  call MPI_Init(ierr)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierr)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierr)
  requests = MPI_REQUEST_NULL
  if (rank > 0) call MPI_Irecv(carry, 1, MPI_REAL8, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, requests(2), ierr)
  call MPI_Waitany(2, requests, which, MPI_STATUS_IGNORE, ierr)
  do i = 1, 1000
    carry = carry + i
  end do
  if (rank + 1 < ranks) call MPI_Send(carry, 1, MPI_REAL8, rank + 1, 0, MPI_COMM_WORLD, ierr)
  call MPI_Finalize(ierr)
end program
