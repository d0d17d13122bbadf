"""scalejudge-mpifort, through the real Flang."""

import json

import pytest
from toolchain import (
    BIN,
    ROOT,
    build,
    build_text,
    by_path,
    expectations,
    measure,
    mpirun,
    needs,
    run,
    scalejudge,
    trips_by_path,
    use_mpi,
)

pytestmark = needs("flang-new-19|flang-new|flang")

LOOPS = """
module kernels
  use mpi, only: MPI_Bcast, MPI_Recv, MPI_Send, MPI_Allreduce, MPI_COMM_WORLD, MPI_INTEGER, &
                 MPI_STATUS_IGNORE, MPI_IN_PLACE, MPI_SUM
  implicit none
  integer, volatile :: sink
contains
  subroutine triangle(n)
    integer :: n, i, j
    do i = 1, n
      do j = n, i, -2
        sink = j
      end do
    end do
  end subroutine
  subroutine doubling(n)
    integer :: n, k
    k = 1
    do while (k < n)
      k = 2 * k
    end do
  end subroutine
  subroutine shaped(a)
    real(8) :: a(:, :)
    integer :: j
    do j = 1, size(a, 2)
      sink = j
    end do
  end subroutine
  subroutine product(a, b, c)
    real(8) :: a(:, :), b(:, :), c(:, :)
    c = matmul(a, b)
  end subroutine
  subroutine summed(n)
    integer :: n, total, i, error
    total = n
    call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
    do i = 1, total
      sink = i
    end do
  end subroutine
  subroutine messages(rank)
    integer :: rank, buffer(50), error
    if (rank == 1) call MPI_Send(buffer, 5, MPI_INTEGER, 0, 0, MPI_COMM_WORLD, error)
    if (rank == 0) call MPI_Recv(buffer, 50, MPI_INTEGER, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
    call MPI_Bcast(buffer, 3, MPI_INTEGER, 0, MPI_COMM_WORLD, error)
  end subroutine
end module

subroutine legacy
  integer i, unused, cells
  integer, volatile :: sink
  common /sizes/ unused, cells
  do 10 i = 1, cells
    sink = i
10 continue
end

program loops
  use kernels
  implicit none
  integer :: n, rank, error, unused, cells
  common /sizes/ unused, cells
  character(len=16) :: word
  real(8), allocatable :: a(:, :), c(:, :)
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call get_command_argument(1, word)
  read (word, *) n
  cells = n * n
  allocate (a(n, n), c(n, n), stat=error)
  call triangle(n)
  call doubling(n)
  call shaped(a)
  call product(a, a, c)
  call summed(n)
  call messages(rank)
  call legacy
  call MPI_Finalize(error)
end program
"""


@pytest.mark.parametrize("mpi", ["default", "mpich"])
def test_loops_are_counted_and_proved_and_each_mpi_call_counts_once(tmp_path, monkeypatch, mpi):
    use_mpi(monkeypatch, mpi)
    binary = build_text(tmp_path, LOOPS, "-O2", name="loops.f90")
    experiment = measure(binary, 16, ranks=2)
    trips = trips_by_path(experiment)
    assert trips["main/kernels::triangle"] == [(1, 16), (16, 72)]
    assert (trips["main/kernels::doubling"], trips["main/legacy"]) == ([(1, 4)], [(1, 256)])
    calls, moved = by_path(experiment, "visits"), by_path(experiment, "bytes")
    assert {path.rpartition("/")[2]: (calls[path], moved[path]) for path in calls if "MPI_" in path} == {
        "MPI_Allreduce": (1, 4), "MPI_Send": (1, 20), "MPI_Recv": (1, 20), "MPI_Bcast": (1, 12),
    }  # fmt: skip
    proved = {path: (found.expr, found.source) for path, found in expectations(binary, "n=N").items()}
    truths = {
        "kernels::triangle": "n**2", "kernels::doubling": "log2(n)", "kernels::shaped": "n", "legacy": "n**2",
        "kernels::product/matmul": "n**3", "kernels::summed": "n*p", "kernels::messages/MPI_Bcast": "log2(p)",
    }  # fmt: skip
    assert {path: proved[path] for path in truths} == {
        path: (expr, "proved") for path, expr in truths.items()
    }


def test_the_wave_app_and_its_fault(tmp_path):
    traffic = {}
    for name, flags in {"healthy": [], "faulty": ["-DPLANT_FAULT"]}.items():
        binary = build(ROOT / "apps/wave.F90", tmp_path / name, "-O2", *flags)
        assert mpirun(binary, 24, ranks=3).stdout.endswith(": correct\n")
        traffic[name] = {e.bytes for path, e in expectations(binary, "n").items() if "exchange/" in path}
    assert traffic == {"healthy": {"n"}, "faulty": {"n**2"}}
    grid = ["--param", "p=1,2,4", "--param", "n=48,96,192"]
    scalejudge("run", *grid, "-o", tmp_path / "runs", "--", tmp_path / "healthy", "{n}")
    regions = json.loads(scalejudge("analyze", tmp_path / "runs", "--json", "-").stdout)["regions"]
    (advance,) = (region for region in regions if region["callpath"][-1] == "membrane::advance")
    assert advance["expected"]["expr"] == "n**2/p" and {"expected", "blocks"} <= set(advance["views"])


def test_a_gfortran_command_line_with_c_beside_it(tmp_path):
    (tmp_path / "modules").mkdir()
    (tmp_path / "work.c").write_text("void work_(int *n) { for (volatile int i = 0; i < *n; i++) {} }")
    lines = [
        "program old",
        "include 'mpif.h'",
        "call MPI_INIT(IERR)",
        "call WORK(9)",
        "call MPI_FINALIZE(IERR)",
        "end",
    ]
    (tmp_path / "old.f").write_text("".join(f"      {line}\n" for line in lines))
    flags = ["-O3", "-funroll-loops", "-Wall", "-fallow-argument-mismatch", "-J", "modules", "-MMD"]
    done = run(BIN / "scalejudge-mpifort", *flags, "old.f", "work.c", "-o", "old", cwd=tmp_path)
    assert (
        done.stderr
        == "scalejudge: warning: ignoring GCC-only -funroll-loops, -Wall, -fallow-argument-mismatch\n"
    )
    assert trips_by_path(measure(tmp_path / "old")) == {"main/work_": [(1, 9)]}


def test_openmp(tmp_path):
    text = """
    subroutine inner(n)
      integer, volatile :: j
      do j = 1, n
      end do
    end
    use mpi
    include 'omp_lib.h'
    call MPI_Init(ierror)
    n = omp_get_max_threads()
    !$omp parallel do
    do i = 1, 600
      call inner(n)
    end do
    call MPI_Finalize(ierror)
    end"""
    binary = build_text(tmp_path, text, "-O2", "-fopenmp", name="threads.f90")
    trips = trips_by_path(measure(binary, env={"OMP_NUM_THREADS": "3"}))
    assert trips == {"main": [(3, 600)], "main/inner": [(600, 1800)]}


def test_diagnostics_appear_once(tmp_path):
    (tmp_path / "bad.f90").write_text("implicit none\nprint *, missing\nend\n")
    failed = run(BIN / "scalejudge-mpifort", "-O2", "-c", "bad.f90", cwd=tmp_path, check=False)
    assert (failed.returncode, failed.stderr.count("No explicit type"), "BISECT" in failed.stderr) == (
        1,
        1,
        False,
    )
