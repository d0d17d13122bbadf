! The frame of a program from random_dialects.py. Each by_ function gives about the size that it is given.
module detours
  use mpi
  implicit none
  integer(8) :: total
  integer :: calls
  type list
    integer, allocatable :: items(:)
  end type
contains
  real function sample(i)
    integer, value :: i
    sample = sqrt(0.5 - iand(i, 1))
  end function

  logical function is_nan(x)
    real :: x
    is_nan = x /= x
  end function

  integer function part(colour)
    integer, value :: colour
    integer :: made, error
    call MPI_Comm_split(MPI_COMM_WORLD, colour, 0, made, error)
    call MPI_Comm_size(made, part, error)
    call MPI_Comm_free(made, error)
  end function

  subroutine visit()
    calls = calls + 1
  end subroutine

  subroutine repeatedly(action, times)
    external :: action
    integer :: times, i
    do i = 1, times; call action(); end do
  end subroutine

  integer function by_callback(length)
    integer, value :: length
    calls = 0
    call repeatedly(visit, length)
    by_callback = calls
  end function

  subroutine combine(given, summed, length, datatype)
    integer :: length, datatype, given(length), summed(length)
    calls = length
  end subroutine

  integer function by_reduction(length)
    integer, value :: length
    integer :: given(length), summed(length), operation, error
    call MPI_Op_create(combine, .true., operation, error)
    calls = 1
    call MPI_Reduce_local(given, summed, length, MPI_INTEGER, operation, error)
    by_reduction = calls
  end function

  integer function by_pointer(length)
    integer, value :: length
    integer, target :: one, other
    integer, pointer :: either
    one = 1
    other = 1
    either => one
    if (length > 2) either => other
    either = length
    by_pointer = other
  end function

  integer function by_thread(length)
    integer, value :: length
    integer :: handed
    handed = 1
    !$omp parallel num_threads(2)
    !$omp master
    handed = length
    !$omp end master
    !$omp end parallel
    by_thread = handed
  end function

  integer function by_team(length)
    integer, value :: length
    integer :: i, counted
    counted = 0
    !$omp parallel do num_threads(2) reduction(+:counted)
    do i = 1, length; counted = counted + 1; end do
    by_team = counted
  end function

  integer function by_container(length)
    integer, value :: length
    type(list) :: held
    allocate(held%items(-length:length))
    by_container = size(held%items(::2))
  end function

  integer function by_reuse(length)
    integer, value :: length
    integer, allocatable :: items(:), larger(:)
    allocate(items(1), larger(length))
    larger = 0
    items = larger
    by_reuse = size(items)
  end function

! KERNELS
end module

program main
  use detours
  implicit none
  integer :: n, rank, p, error
  character(len=32) :: word
  call get_command_argument(1, word)
  read (word, *) n
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, p, error)
  ! CALLS
  call MPI_Finalize(error)
end program
