      program main
      implicit none
      include 'mpif.h'
      integer most
      parameter (most = 2)
      integer rank, ranks, ierr, r, theirs, total, rows(0:most-1)
      call MPI_Init(ierr)
      call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierr)
      call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierr)
      call MPI_Allgather(rank, 1, MPI_INTEGER, rows, 1, ! HERE
     &     MPI_INTEGER, MPI_COMM_WORLD, ierr)
      total = rows(ranks - 1)
      if (rank .eq. 0) then
c       The root adds up.
        do r = 1, ranks - 1
          call MPI_Recv(theirs, 1, MPI_INTEGER, r, 0, MPI_COMM_WORLD,
     &         MPI_STATUS_IGNORE, ierr)
          total = total + theirs
        end do
        print '(i0)', total
      else
        call MPI_Send(rank, 1, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, ierr)
      end if
      call MPI_Finalize(ierr)
      end
