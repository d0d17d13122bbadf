program ring
  use mpi_f08
  implicit none
  type(MPI_Comm) :: comm = MPI_COMM_NULL
  type(MPI_Request) :: requests(1)
  type(MPI_Status) :: status
  character(MPI_MAX_OBJECT_NAME) :: text
  real(8), allocatable :: out(:), in(:)
  integer :: rank, ranks, n, length, total, error
  logical :: has_started

  call MPI_Init()
  call MPI_Initialized(has_started)
  call get_command_argument(1, text)
  read (text, *) n
  if (comm == MPI_COMM_NULL) call MPI_Comm_dup(MPI_COMM_WORLD, comm)
  call MPI_Comm_rank(comm, rank, error)
  call MPI_Comm_size(comm=comm, size=ranks)
  allocate (out(n), in(n), source=real(rank, 8))
  call MPI_Isend(out, n, MPI_REAL8, mod(rank + 1, ranks), 7, comm, requests(1))
  call MPI_Recv(in, n, MPI_REAL8, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, status)
  call MPI_Waitall(1, requests, MPI_STATUSES_IGNORE)
  total = 1
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, comm, ierror=error)
  call MPI_Comm_set_name(comm, 'ring')
  call MPI_Comm_get_name(comm, text, length)
  if (has_started .and. total == ranks .and. status%MPI_TAG == 7 .and. nint(in(n)) == status%MPI_SOURCE .and. &
      text == 'ring' .and. error == MPI_SUCCESS .and. comm /= MPI_COMM_WORLD .and. MPI_Wtime() >= 0) print *, 'correct'
  call MPI_Finalize()
end program
