"""Calls and bytes of every family of MPI, on Open MPI and MPICH."""

import re

import pytest
from toolchain import ROOT, build_text, by_path, expectations, measure, run, use_mpi

from scalejudge.passes.mpi import MPI_CALLS, WRAPPED

PROGRAM = """
#include <mpi.h>
#include <stdlib.h>
#define WORLD MPI_COMM_WORLD
static double out[400], in[400];
static int rank, p;
static MPI_Request requests[2];
static MPI_Datatype strided; /* 6 doubles, spread over 16 */

void persistent(void) {
  MPI_Send_init(out, 5, MPI_DOUBLE, (rank + 1) % p, 0, WORLD, &requests[0]);
  MPI_Recv_init(in, 7, MPI_DOUBLE, (rank + p - 1) % p, 0, WORLD, &requests[1]);
  for (int i = 0; i < 3; i++) MPI_Startall(2, requests), MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);
}
void in_place(void) {
  MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, 2, strided, WORLD);
  MPI_Alltoall(MPI_IN_PLACE, -1, MPI_DATATYPE_NULL, in, 3, MPI_INT, WORLD);
  if (rank) MPI_Scatter(0, -1, MPI_DATATYPE_NULL, in, 5, MPI_INT, 0, WORLD);
  else MPI_Scatter(out, 5, MPI_INT, MPI_IN_PLACE, -1, MPI_DATATYPE_NULL, 0, WORLD);
  MPI_Iallreduce(MPI_IN_PLACE, in, 9, MPI_DOUBLE, MPI_SUM, WORLD, requests);
  MPI_Wait(requests, MPI_STATUS_IGNORE);
}
void parts(void) {
  MPI_Comm half, ring;
  int periodic = 1;
  MPI_Comm_split(WORLD, rank / 2, rank, &half);
  MPI_Allgather(out, 1, MPI_DOUBLE, in, 1, MPI_DOUBLE, half);
  MPI_Cart_create(WORLD, 1, &p, &periodic, 0, &ring);
  MPI_Neighbor_alltoall(out, 3, MPI_DOUBLE, in, 3, MPI_DOUBLE, ring);
}
void one_sided(int n) {
  MPI_Win window;
  double *exposed;
  MPI_Win_allocate(3200, 8, MPI_INFO_NULL, WORLD, &exposed, &window);
  MPI_Win_fence(0, window);
  MPI_Put(out, n, MPI_DOUBLE, (rank + 1) % p, 0, n, MPI_DOUBLE, window);
  MPI_Get(in, 1, strided, (rank + 1) % p, 100, 6, MPI_DOUBLE, window);
  MPI_Accumulate(out, 2, MPI_DOUBLE, 0, 200, 2, MPI_DOUBLE, MPI_SUM, window);
  MPI_Win_fence(0, window);
  MPI_Win_free(&window);
}
void files(const char *path, int n) {
  MPI_File file;
  MPI_File_open(WORLD, path, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
  MPI_File_write_at_all(file, 800 * rank, out, n, MPI_DOUBLE, MPI_STATUS_IGNORE);
  MPI_File_iread_at(file, 800 * rank, in, 1, strided, requests);
  MPI_Wait(requests, MPI_STATUS_IGNORE);
  MPI_File_close(&file);
}
int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &p);
  int n = atoi(argv[1]);
  MPI_Type_vector(6, 1, 3, MPI_DOUBLE, &strided);
  MPI_Type_commit(&strided);
  persistent(), in_place(), parts(), one_sided(n), files(argv[2], n);
  return MPI_Finalize();
}
"""
CALLS_AND_BYTES = {
    "persistent": {"Send_init": (1, 0), "Recv_init": (1, 0), "Startall": (3, 3 * 96), "Waitall": (3, 0)},
    "in_place": {
        "Allgather": (1, 4 * 96), "Alltoall": (1, 4 * 12), "Scatter": (1, 4 * 20), "Iallreduce": (1, 72),
        "Wait": (1, 0),
    },
    "parts": {
        "Comm_split": (1, 0), "Allgather": (1, 16), "Cart_create": (1, 0), "Neighbor_alltoall": (1, 48),
    },
    "one_sided": {
        "Win_allocate": (1, 0), "Win_fence": (2, 0), "Put": (1, 80), "Get": (1, 48), "Accumulate": (1, 16),
        "Win_free": (1, 0),
    },
    "files": {
        "File_open": (1, 0), "File_write_at_all": (1, 80), "File_iread_at": (1, 48), "Wait": (1, 0),
        "File_close": (1, 0),
    },
}  # fmt: skip


@pytest.mark.parametrize("mpi", ["default", "mpich"])
def test_calls_and_bytes_are_measured_and_proved(tmp_path, monkeypatch, mpi):
    use_mpi(monkeypatch, mpi)
    binary = build_text(tmp_path, PROGRAM, "-O1")
    experiment = measure(binary, 10, tmp_path / "data", ranks=4)
    calls, moved = by_path(experiment, "visits"), by_path(experiment, "bytes")
    assert {path: (calls[path], moved[path]) for path in calls if "MPI_" in path} == {
        f"main/{caller}/MPI_{name}": pair
        for caller, pairs in CALLS_AND_BYTES.items()
        for name, pair in pairs.items()
    }
    expected = expectations(binary, "n")
    assert {path: expected[path].bytes for path in PROVED_BYTES} == PROVED_BYTES


PROVED_BYTES = {
    "one_sided/MPI_Put": "n",
    "files/MPI_File_write_at_all": "n",
    "in_place/MPI_Allgather": "p",
    "persistent/MPI_Startall": "1",
    "parts/MPI_Neighbor_alltoall": "1",
}


def test_every_call_has_its_fortran_name():
    names = re.findall(r"LOWER_(\w+) (\w+)", (ROOT / "instrument/runtime/mpi_fortran_names.h").read_text())
    assert sorted(names) == sorted((name[4:], name[4:].lower()) for name in WRAPPED)


MPI_4 = """
#include <mpi.h>
#include <stdlib.h>
#define WORLD MPI_COMM_WORLD
static double out[64], in[64];
static volatile int sink;
static void large(int n) {
  MPI_Count counts[] = {n, n};
  MPI_Aint places[] = {0, n};
  MPI_Alltoall_c(out, n, MPI_DOUBLE, in, n, MPI_DOUBLE, WORLD);
  MPI_Allgatherv_c(out, n, MPI_DOUBLE, in, counts, places, MPI_DOUBLE, WORLD);
}
static void swap(int n, int other) {
  MPI_Request request;
  MPI_Isendrecv(out, n, MPI_DOUBLE, other, 0, in, n, MPI_DOUBLE, other, 0, WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}
static void repeat(int trips) { while (trips--) sink++; }
static void persistent(int n) {
  MPI_Request request;
  int sums[8] = {0}, own[8] = {3};
  MPI_Allreduce_init(own, sums, n, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &request);
  sums[0] = 1;
  for (int step = 0; step < 3; step++) MPI_Start(&request), MPI_Wait(&request, MPI_STATUS_IGNORE);
  repeat(sums[0]);
  MPI_Request_free(&request);
}
int main(int argc, char **argv) {
  int rank, n = atoi(argv[1]);
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  large(n), swap(n, 1 - rank), persistent(n);
  return MPI_Finalize();
}
"""


def test_mpi_4(tmp_path, monkeypatch):
    use_mpi(monkeypatch, "mpich")
    binary = build_text(tmp_path, MPI_4, "-O1")
    moved = by_path(measure(binary, 5, ranks=2, env={"SCALEJUDGE_CLOCK": "on"}), "bytes")
    assert {path: value for path, value in moved.items() if value} == {
        "main/large/MPI_Alltoall_c": 80,
        "main/large/MPI_Allgatherv_c": 80,
        "main/swap/MPI_Isendrecv": 40,
        "main/persistent/MPI_Start": 60,
    }
    expected = expectations(binary, "n")
    assert expected["large/MPI_Alltoall_c"].bytes == "n*p" and expected["persistent/MPI_Start"].bytes == "n"
    assert expected["persistent/repeat"].source == "unknown"
    wrapped = set(re.findall(r"__wrap_(MPI_\w+)", run("nm", binary).stdout))
    assert wrapped == {*MPI_CALLS, *WRAPPED}


ROOTED = """
#include <mpi.h>
#include <stdlib.h>
static void give(double *own, int n) { MPI_Gather(own, n, MPI_DOUBLE, own, 0, MPI_BYTE, 0, MPI_COMM_WORLD); }
static void get(double *own, int n) { MPI_Scatterv(0, 0, 0, MPI_INT, own, n, MPI_DOUBLE, 0, MPI_COMM_WORLD); }
int main(int argc, char **argv) {
  int rank, n = atoi(argv[1]);
  MPI_Comm half;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  double *own = calloc(n, sizeof *own);
  if (rank) give(own, n), get(own, n);
  MPI_Comm_split(MPI_COMM_WORLD, rank & 1, 0, &half);
  return MPI_Finalize();
}
"""


def test_only_the_root_has_the_roots_arguments_and_a_split_is_linear(tmp_path):
    expected = expectations(build_text(tmp_path, ROOTED), "n")
    assert expected["give/MPI_Gather"].bytes == expected["get/MPI_Scatterv"].bytes == "n"
    assert expected["MPI_Comm_split"].expr == "p"
