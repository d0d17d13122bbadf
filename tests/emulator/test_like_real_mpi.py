"""Emulated ranks compute and count what real ones do."""

from pathlib import Path

import pytest
from toolchain import build, build_text, by_path, needs, scalejudge, use_mpi

from scalejudge.analyzer import api
from scalejudge.instrument.emulator.library import library_for
from scalejudge.instrument.toolchain import find_mpi

HERE = Path(__file__).parent


def outcome(folder, launcher, ranks, *command):
    runs = folder / launcher
    scalejudge("run", f"--launcher={launcher}", f"--param=p={ranks}", "-o", runs, "--", *command, cwd=folder)
    return (runs / f"logs/p={ranks}.r1.log").read_text().splitlines(), api.load(runs)


def counts(experiment):
    """Polls and the calls of an operator are up to each MPI."""
    return {
        (metric, path): value
        for metric in ("blocks", "visits", "bytes")
        for path, value in by_path(experiment, metric, "mean").items()
        if "poll_for" not in path and "composed" not in path
    }


@pytest.mark.parametrize(("mpi", "ranks", "seed"), [("default", 5, 1), ("default", 9, 2), ("mpich", 3, 3)])
def test_a_random_program(tmp_path, monkeypatch, mpi, ranks, seed):
    use_mpi(monkeypatch, mpi)
    binary = build(HERE / "random_mpi.c", tmp_path / "random", "-O1")
    (real, measured), (printed, emulated) = (
        outcome(tmp_path, launcher, ranks, binary, seed) for launcher in ("mpirun", "emulate")
    )
    assert len(printed) == 60 * ranks
    assert sorted(printed) == sorted(line for line in real if line.startswith("step"))
    assert counts(emulated) == counts(measured)
    assert emulated.runs[0].emulated and emulated.runs[0].oversubscribed and not measured.runs[0].emulated


@pytest.mark.parametrize("mpi", ["default", "mpich"])
def test_the_emulator_compiles_without_a_warning(tmp_path, monkeypatch, mpi):
    use_mpi(monkeypatch, mpi)
    monkeypatch.setenv("SCALEJUDGE_RUNTIME_FLAGS", "-Wall -Wextra -Werror -O0")
    assert library_for(find_mpi("c"), str(tmp_path)).read_bytes().startswith(b"\x7fELF")


FORTRAN = """use {module}
{handles}
integer :: got(2), dims(1), rank, ranks, left, right, memory(4)
integer(MPI_ADDRESS_KIND) :: bytes
logical :: is_set
call MPI_Init(i)
call MPI_Comm_size(MPI_COMM_WORLD, ranks, i)
dims = ranks
call MPI_Cart_create(MPI_COMM_WORLD, 1, dims, [.true.], .false., ring, i)
call MPI_Comm_rank(ring, rank, i)
call MPI_Cart_shift(ring, 0, 1, left, right, i)
call MPI_Isend(rank, 1, MPI_INTEGER, right, 0, ring, request, i)
call MPI_Mprobe(MPI_ANY_SOURCE, 0, ring, message, MPI_STATUS_IGNORE, i)
call MPI_Mrecv(got, 1, MPI_INTEGER, message, MPI_STATUS_IGNORE, i)
call MPI_Wait(request, MPI_STATUS_IGNORE, i)
got(2) = rank
call MPI_Allreduce(MPI_IN_PLACE, got(2), 1, MPI_INTEGER, MPI_SUM, ring, i)
call MPI_Win_create(memory, 16_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, ring, window, i)
call MPI_Win_get_attr(window, MPI_WIN_SIZE, bytes, is_set, i)
call MPI_Win_free(window, i)
print *, rank, got, bytes
call MPI_Finalize(i)
end
"""
HANDLES = {
    "mpi": "integer :: ring, request, message, window",
    "mpi_f08": "type(MPI_Comm) ring\ntype(MPI_Request) request\ntype(MPI_Message) message\n"
    "type(MPI_Win) window",
}


@needs("flang-new-19|flang-new|flang")
@pytest.mark.parametrize(("mpi", "module"), [("default", "mpi_f08"), ("mpich", "mpi")])
def test_fortran(tmp_path, monkeypatch, mpi, module):
    use_mpi(monkeypatch, mpi)
    binary = build_text(tmp_path, FORTRAN.format(module=module, handles=HANDLES[module]), name="ring.f90")
    printed, _ = outcome(tmp_path, "emulate", 40, binary)
    assert sorted(list(map(int, line.split())) for line in printed) == [
        [rank, (rank - 1) % 40, 780, 16] for rank in range(40)
    ]


SURROUNDINGS = """#include <mpi.h>
#include <stdio.h>
#include <unistd.h>
int main(int argc, char **argv) {
  int rank, on_host, length, found = 0, polls = 0, *shared;
  char host[MPI_MAX_PROCESSOR_NAME], deck[8] = "";
  FILE *early = fopen("deck", "r");
  MPI_Comm node;
  MPI_Win window;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  MPI_Comm_size(node, &on_host);
  MPI_Get_processor_name(host, &length);
  MPI_Win_allocate_shared(sizeof rank, sizeof rank, MPI_INFO_NULL, node, &shared, &window);
  *shared = rank;
  MPI_Win_fence(0, window);
  double start = MPI_Wtime();
  sleep(1000);
  for (; rank && !found; polls++) MPI_Iprobe(rank - 1, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
  MPI_Send(0, 0, MPI_INT, rank < 299 ? rank + 1 : MPI_PROC_NULL, 0, MPI_COMM_WORLD);
  fscanf(early, "%7s", deck);
  printf("%d %s %d %d %s %d %.0f %d\\n", rank, host, on_host, shared[-(rank % 128)], deck, getchar(),
         MPI_Wtime() - start, polls);
  return MPI_Finalize();
}"""


def test_hosts_clocks_polls_and_inputs_and_a_run_repeats_exactly(tmp_path):
    binary, logs = build_text(tmp_path, SURROUNDINGS, "-w"), []
    (tmp_path / "deck").write_text("whole")
    for name in ("one", "other"):
        words = "run", "--launcher=emulate", "--param=p=300", "-o", name, "--", binary
        scalejudge(*words, cwd=tmp_path, stdin="A")
        logs.append((tmp_path / name / "logs/p=300.r1.log").read_text())
    rows = sorted((line.split() for line in logs[0].splitlines()), key=lambda row: int(row[0]))
    assert rows[0][1:7] == ["emulated0", "128", "0", "whole", "65", "1000"]
    assert rows[299][1:7] == ["emulated2", "44", "256", "whole", "-1", "1000"]
    assert max(int(row[7]) for row in rows) <= 2 and logs[0] == logs[1]
