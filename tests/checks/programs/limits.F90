! Each subroutine breaks on many ranks. With -DMENDED none does.
#ifdef MENDED
#define EITHER(broken, sound) sound
#else
#define EITHER(broken, sound) broken
#endif
module layout
  use mpi
  implicit none
  integer, parameter :: most = 4096
  integer :: rank, ranks, ierr, first(most)
  integer(8), volatile :: sink
contains
  subroutine starts(n)
    integer, intent(in) :: n
    integer :: r
    do r = 1, EITHER(ranks, min(ranks, most))
      first(r) = n
    end do
  end subroutine

  subroutine cells(n)
    integer, intent(in) :: n
    integer :: i
    do i = 1, 4
      sink = sink + EITHER(n, int(n, 8))*ranks
    end do
  end subroutine

  subroutine shift()
    integer :: got
    call MPI_Sendrecv(rank, 1, MPI_INTEGER, mod(rank + 1, ranks), EITHER(100*rank, 100), got, 1, MPI_INTEGER, &
                      mod(rank + ranks - 1, ranks), MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierr)
  end subroutine

  subroutine global_field(n)
    integer, intent(in) :: n
    real(8), allocatable :: field(:, :)
    allocate (field(n, EITHER(ranks, 1)))
    field(:, 1) = 1
    call MPI_Bcast(field, 1, MPI_DOUBLE_PRECISION, 0, MPI_COMM_WORLD, ierr)
  end subroutine

  subroutine restart(folder)
    character(*), intent(in) :: folder
    character(4096) :: path
    write (path, '(a, "/restart.", i0)') trim(folder), rank
    if (EITHER(.true., rank == 0)) then
      open (10, file=path, status='replace')
      close (10)
    end if
    call MPI_Barrier(MPI_COMM_WORLD, ierr)
  end subroutine

  subroutine copies()
    integer :: r, copy
    do r = 1, 2*ranks
      call MPI_Comm_dup(MPI_COMM_WORLD, copy, ierr)
      if (EITHER(.false., .true.)) call MPI_Comm_free(copy, ierr)
    end do
  end subroutine
end module

program main
  use layout
  implicit none
  integer :: n
  character(4096) :: word
  call MPI_Init(ierr)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierr)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierr)
  call get_command_argument(1, word)
  read (word, *) n
  call starts(n)
  call cells(n)
  call shift()
  call global_field(n)
  call get_command_argument(2, word)
  call restart(word)
  call copies()
  call MPI_Finalize(ierr)
end program
