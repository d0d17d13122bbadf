"""What is said with no binding and no proof from main: sizes over ranks, quantities, and inputs from runs."""

import json

import pytest
from toolchain import build_text, needs, scalejudge

from scalejudge.analyzer.expectation import cache

PROGRAM = """#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
typedef struct { int rows, *start, neighbours; } Matrix;
static struct { int size, rank; } world;
static volatile long work;
static void *checked(size_t bytes) { void *block = malloc(bytes); if (!block) abort(); return block; }
static void ask_size(int *size) { MPI_Comm_size(MPI_COMM_WORLD, size); }
void directory(int entries) {
  int *counts = checked(entries * sizeof *counts); // allocation
  for (int peer = 0; peer < entries; peer++) counts[peer] = rand(); // loop
  MPI_Allreduce(MPI_IN_PLACE, counts, entries, MPI_INT, MPI_SUM, MPI_COMM_WORLD); // message
}
void halo(const Matrix *A) { for (int k = 0; k < A->neighbours; k++) work++; }
void product(const Matrix *A) {
  for (int row = 0; row < A->rows; row++)
    for (int at = A->start[row]; at < A->start[row + 1]; at++) work++;
}
void scale(const Matrix *A) { for (int row = 0; row < A->rows; row++) work++; }
int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  ask_size(&world.size);
  Matrix A = {0};
  FILE *deck = fopen(argv[1], "r");
  if (fscanf(deck, "%d %d", &A.rows, &A.neighbours) != 2) return 1;
  A.start = checked((A.rows + 1) * sizeof *A.start);
  if (fread(A.start, sizeof *A.start, A.rows + 1, deck) < 1) return 1;
  directory(world.size), halo(&A), product(&A), scale(&A);
  return MPI_Finalize();
}
"""
FORTRAN = """module layout
  type grid
    integer :: ranks, cells
  end type
  type(grid) :: mesh
end module
program tables
  use mpi
  use layout
  integer :: error, peer
  integer, allocatable :: counts(:)
  call MPI_Init(error)
  call MPI_Comm_size(MPI_COMM_WORLD, mesh%ranks, error)
  read *, mesh%cells
  allocate(counts(mesh%ranks)) ! allocation
  do peer = 1, mesh%ranks ! loop
    counts(peer) = peer
  end do
  do peer = 1, mesh%cells
    counts(1) = counts(1) + peer
  end do
  call MPI_Bcast(counts, mesh%ranks, MPI_INTEGER, 0, MPI_COMM_WORLD, error) ! message
  call MPI_Finalize(error)
end program
"""
OPTIONS = """#include <mpi.h>
#include <stdio.h>
#include <string.h>
static volatile long work;
void plane(int edge) { for (int i = 0; i < edge; i++) for (int j = 0; j < edge; j++) work++; }
void levels(int count) { for (int i = 0; i < count; i++) work++; }
int main(int argc, char **argv) {
  int edge = 5, depth = 2;
  MPI_Init(&argc, &argv);
  for (int word = 1; word < argc; word++) {
    if (!strncmp(argv[word], "edge=", 5)) sscanf(argv[word] + 5, "%d", &edge);
    if (!strncmp(argv[word], "depth=", 6)) sscanf(argv[word] + 6, "%d", &depth);
  }
  plane(edge), levels(depth);
  return MPI_Finalize();
}
"""


def report(*words):
    return json.loads(scalejudge(*words, "--json", "-").stdout)


def by_name(document):
    return {region["callpath"][-1]: region["expected"] for region in document["regions"]}


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    return build_text(tmp_path_factory.mktemp("sizes"), PROGRAM, "-O2")


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (PROGRAM, "program.c"),
        pytest.param(FORTRAN, "program.f90", marks=needs("flang-new-19|flang-19|flang")),
    ],
    ids=["C", "Fortran"],
)
def test_over_ranks_holds_the_marked_lines_and_no_others(text, name, tmp_path):
    marked = {
        (kind, number, "p")
        for number, line in enumerate(text.splitlines(), 1)
        if (kind := line.rpartition(" ")[2]) in ("loop", "allocation", "message")
    }
    found = report("expect", build_text(tmp_path, text, "-O1", name=name))["over_ranks"]
    assert {(entry["kind"], entry["line"], entry["expr"]) for entry in found} == marked


def test_what_is_unknown_keeps_the_name_that_the_program_gives_it(binary):
    document = report("expect", binary)
    found, quantities = by_name(document), {each["name"]: each for each in document["quantities"]}
    assert (found["product"]["expr"], found["product"]["symbolic"]) == (None, "A.rows*A.start_length")
    assert (found["scale"]["symbolic"], found["directory"]["symbolic"]) == ("A.rows", "p")
    assert (quantities["A.rows"]["line"], quantities["A.rows"]["source"]) == (4, "unknown")
    assert [hole["quantity"] for hole in document["holes"]].count("A.rows") == 1


def test_the_first_screen_has_sizes_over_ranks_and_then_each_cause_once(binary):
    screen = scalejudge("expect", binary).stdout
    assert (
        screen.index("hazard: directory")
        < screen.index("What grows with the number of ranks")
        < screen.index("program.c:11")
        < screen.index("What the code does not tell")
        < screen.index("call path ")
    )
    assert screen.count("the size A.rows") == 1


def test_recorded_inputs_bind_without_a_name(tmp_path):
    binary, runs = build_text(tmp_path, OPTIONS, "-O2"), tmp_path / "runs"
    scalejudge(
        "run", "--param", "n=8,16,32", "--repeat", "1", "-o", runs, "--", binary, "depth=3", "edge={n}"
    )
    found = by_name(report("analyze", runs))
    assert (found["plane"]["expr"], found["levels"]["expr"]) == ("n**2", "1")


def test_a_proof_is_kept_until_what_it_rests_on_changes(binary, tmp_path, monkeypatch):
    from scalejudge.analyzer.data.binaries import read_program
    from scalejudge.analyzer.expectation import for_program

    monkeypatch.setenv("SCALEJUDGE_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    program, made = read_program(binary), []

    def expectation(*binds):
        def prove():
            made.append(binds)
            return for_program(program, binds).expectation

        return cache.remembered(program.summaries, binds, None, prove)

    assert expectation() == expectation() != expectation("n=A.rows")
    assert len(made) == 2
    (tmp_path / "scalejudge.toml").write_text('[cost]\nhalo = "p"')
    declared = expectation()
    assert "declared" in {expected.source for expected in declared.expected.values()}
    for stored in (tmp_path / "cache/proofs").iterdir():
        stored.write_text('{"parameters": 3')
    assert expectation() == declared and len(made) == 4
