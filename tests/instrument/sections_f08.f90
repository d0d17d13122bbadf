! Passes strided sections to calls that use them after returning. Every rank prints the checks that fail.
program sections
  use mpi_f08
  implicit none
  real(8), asynchronous :: grid(4, 5, 3), wanted(4, 5, 3), window(5)
  integer, asynchronous :: numbers(2, 6), total(6)
  integer(MPI_ADDRESS_KIND) :: first, second
  type(MPI_Request) :: requests(2)
  type(MPI_Status) :: statuses(2)
  type(MPI_Win) :: win
  integer :: rank, other, i, received
  character(16) :: word

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  other = 1 - rank
  call check('the constant', MPI_SUBARRAYS_SUPPORTED)

  call fill()
  call MPI_Irecv(grid(1, :, :), 15, MPI_REAL8, other, 0, MPI_COMM_WORLD, requests(1))
  call MPI_Barrier(MPI_COMM_WORLD)
  call MPI_Isend(grid(2, :, :), 15, MPI_REAL8, other, 0, MPI_COMM_WORLD, requests(2))
  call MPI_Waitall(2, requests, statuses)
  call MPI_Get_count(statuses(1), MPI_REAL8, received)
  wanted(1, :, :) = wanted(2, :, :) + 100 * (other - rank)
  call check('a face', all(grid == wanted) .and. received == 15)

  call fill()
  call MPI_Recv_init(grid(1, 5:1:-2, :), 8 * 4, MPI_BYTE, other, 0, MPI_COMM_WORLD, requests(1))
  call MPI_Send_init(grid(:, 2, 2), 8 * 4, MPI_BYTE, other, 0, MPI_COMM_WORLD, requests(2))
  call MPI_Startall(2, requests)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
  wanted(1, 5:1:-2, 1) = wanted(1:3, 2, 2) + 100 * (other - rank)
  wanted(1, 5, 2) = wanted(4, 2, 2) + 100 * (other - rank)
  call check('a part, backwards and in bytes', all(grid == wanted))

  numbers = rank
  call MPI_Ibcast(numbers(2, :), 6, MPI_INTEGER, 1, MPI_COMM_WORLD, requests(1))
  call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
  call check('a broadcast', all(numbers(1, :) == rank) .and. all(numbers(2, :) == 1))

  call fill()
  window = rank
  call MPI_Win_create(window, 40_MPI_ADDRESS_KIND, 8, MPI_INFO_NULL, MPI_COMM_WORLD, win)
  call MPI_Win_fence(0, win)
  call MPI_Get(grid(3, :, 1), 5, MPI_REAL8, other, 0_MPI_ADDRESS_KIND, 5, MPI_REAL8, win)
  call MPI_Win_fence(0, win)
  call MPI_Win_free(win)
  call MPI_F_sync_reg(grid)
  wanted(3, :, 1) = other
  call check('one-sided', all(grid == wanted))

  call MPI_Get_address(grid, first)
  call MPI_Get_address(grid(2, :, 1), second)
  call check('an address', MPI_Aint_diff(second, first) == 8 .and. MPI_Aint_add(first, 8_MPI_ADDRESS_KIND) == second)

  call get_command_argument(1, word)
  if (word == 'reduce') call MPI_Iallreduce(numbers(1, :), total, 6, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, requests(1))
  print *, 'done'
  call MPI_Finalize()
contains
  subroutine fill()
    wanted = reshape([(i + 100 * rank, i = 1, 60)], shape(grid))
    grid = wanted
  end subroutine
  subroutine check(name, holds)
    character(*) :: name
    logical :: holds
    if (.not. holds) print *, name
  end subroutine
end program
