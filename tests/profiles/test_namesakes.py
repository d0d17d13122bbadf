"""Static functions of one name, in files of one name, are told apart."""

import pytest
from toolchain import build_text, measure

from scalejudge.analyzer.data.program import link

LEFT = """#include <mpi.h>
volatile int sink;
void right(int);
static void work(int n) {
  for (int i = 0; i < 7; i++) sink = i;
  INSIDE
}
void left(int n) { work(n); }
"""
RIGHT = """#include <mpi.h>
extern volatile int sink;

static void work(int n) {

  for (int i = 0; i < n; i++)
    for (int j = 0; j < 2; j++) sink = i;
  MPI_Barrier(MPI_COMM_WORLD);
}
void right(int n) { work(n); }
"""
MAIN = """#include <mpi.h>
void left(int), right(int);
int main(void) { MPI_Init(0, 0); left(5); AFTER return MPI_Finalize(); }
"""


@pytest.mark.parametrize("suffix", [".c", ".cpp"])
@pytest.mark.parametrize(
    ("inside", "after", "to_right"),
    [
        ("MPI_Barrier(MPI_COMM_WORLD);", "right(5);", ("main", "right", "work")),
        ("right(n);", "", ("main", "left", "work", "right", "work")),
    ],
)
def test_each_has_its_own_loops_and_calls(tmp_path, suffix, inside, after, to_right):
    sources = [tmp_path / side / f"util{suffix}" for side in ("left", "right")]
    for source, text in zip(sources, (LEFT.replace("INSIDE", inside), RIGHT), strict=True):
        source.parent.mkdir()
        source.write_text(text)
    binary = build_text(tmp_path, MAIN.replace("AFTER", after), *map(str, sources), name=f"main{suffix}")
    experiment = measure(binary)
    loops = {
        (experiment.regions[loop.region].callpath, loop.line): loop.trips[0] for loop in experiment.loops
    }
    assert loops == {(("main", "left", "work"), 5): 7, (to_right, 6): 5, (to_right, 7): 10}
    (barrier,) = (region for region in experiment.regions if region.callpath == (*to_right, "MPI_Barrier"))
    assert (barrier.file, barrier.line) == (str(sources[1]), 8)


def test_a_header_in_two_files_gives_its_calls_and_sizes_once(tmp_path):
    (tmp_path / "shared.h").write_text("""#include <mpi.h>
    static void work(int n, int m) {
      for (volatile int i = 0; i < n; i++) MPI_Barrier(MPI_COMM_WORLD);
    #pragma omp parallel for
      for (int i = 0; i < m; i++) (void)MPI_Wtime();
    }""")
    (tmp_path / "other.c").write_text('#include "shared.h"\nvoid other(int n) { work(n, n); }')
    main = "int main(int n, char **v) { MPI_Init(&n, &v); work(n, n); other(n); return MPI_Finalize(); }"
    text = f'#include "shared.h"\nvoid other(int);\n{main}'
    experiment = measure(build_text(tmp_path, text, "-fopenmp", str(tmp_path / "other.c")))
    assert {len(region.sites) for region in experiment.regions if region.kind == "mpi"} == {1}
    program = link(experiment.summaries)
    parts = [each for each in program.functions.values() if each.function.role == "part"]
    assert {program.first_size(part) for part in parts} == {
        len(program.regions_by_key["work@shared.h"].function.sizes)
    }
