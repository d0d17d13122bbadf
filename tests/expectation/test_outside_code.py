"""Proofs beside what no summary shows: a library without counters, another ABI, and the end of a run."""

import json

from toolchain import build, build_text, expectations, run, scalejudge, wrapper

START = """#include <mpi.h>
#include <stdlib.h>
static volatile long work;
"""


def test_a_library_may_set_a_static_through_an_exported_function(tmp_path):
    (tmp_path / "library.c").write_text("void set_open(int);\nvoid library(int n) { set_open(n); }\n")
    run("mpicc", "-c", "library.c", cwd=tmp_path)
    (tmp_path / "program.c").write_text(
        START
        + """static int open = 4, closed;
void library(int);
void set_open(int value) { open = value; }
void over_open(void) { for (int i = 0; i < open; i++) work++; }
void over_closed(void) { for (int i = 0; i < closed; i++) work++; }
int main(int argc, char **argv) {
  int n = atoi(argv[1]);
  set_open(5), closed = n;
  library(n);
  over_open(), over_closed();
}
"""
    )
    found = expectations(build(tmp_path / "program.c", tmp_path / "program", tmp_path / "library.o"), "n")
    assert (found["over_open"].expr, found["over_closed"].expr) == (None, "n")


def test_the_handles_of_the_standard_abi(tmp_path):
    """No MPI with that ABI is needed: the program declares what its header would."""
    (tmp_path / "program.c").write_text(
        """typedef struct Handle *Handle;
#define WORLD ((Handle)0x101)
#define INT ((Handle)0x209)
#define SUM ((Handle)0x21)
int atoi(const char *), MPI_Comm_size(Handle, int *), MPI_Comm_dup(Handle, Handle *);
int MPI_Allreduce(const void *, void *, int, Handle, Handle, Handle);
static volatile long work;
void over_ranks(int p) { for (int i = 0; i < p; i++) work++; }
void over_all(int all) { for (int i = 0; i < all; i++) work++; }
int main(int argc, char **argv) {
  int p, all, n = atoi(argv[1]);
  Handle copy;
  MPI_Comm_dup(WORLD, &copy);
  MPI_Comm_size(copy, &p);
  MPI_Allreduce(&n, &all, 1, INT, SUM, copy);
  over_ranks(p), over_all(all);
}
"""
    )
    run(wrapper("program.c"), "-c", "program.c", cwd=tmp_path)
    found = expectations(tmp_path / "program.o", "n")
    stated = [(found[name].expr, found[name].bound) for name in ("over_ranks", "over_all")]
    assert stated == [("p", "tight"), ("n*p", "tight")]


def test_neither_short_calls_nor_work_after_the_end_contradict_a_proof(tmp_path):
    text = (
        START
        + """long sum(const long *values, int count) {
  long total = 0;
  for (int i = 0; i < count; i++) total += values[i];
  return total;
}
static void finish(void) { MPI_Finalize(); }
int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int n = atoi(argv[1]);
  long *values = calloc(n, sizeof *values);
  for (int i = 0; i < 200; i++) work += sum(values, 3);
  work += sum(values, n);
  finish();
  for (int i = 0; i < n; i++) work++;
}
"""
    )
    grid = "--param", "p=1", "--param", "n=10000,20000,40000", "--repeat", "1"
    scalejudge("run", *grid, "-o", "runs", "--", build_text(tmp_path, text, "-O2"), "{n}", cwd=tmp_path)
    document = json.loads(scalejudge("analyze", "runs", "--json", "-", cwd=tmp_path).stdout)
    regions = {"/".join(region["callpath"]): region for region in document["regions"]}
    assert [regions[path]["expected"]["expr"] for path in ("main", "main/sum")] == ["1", "n"]
    assert "unexpected-work" not in [region["verdict"] for region in regions.values()]
    assert [
        warning for warning in document["warnings"] if "withdrawn" in warning or "binding" in warning
    ] == []
