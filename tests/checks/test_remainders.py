"""What looks grave in a small run, and is not at the target."""

import pytest
from toolchain import build_text, scalejudge

from scalejudge.analyzer import api

SOURCE = """#include <mpi.h>
#include <stdlib.h>
static int rank, ranks, counts[1 << 12];
volatile double sink;
void fill(int n) {
  int planes = (n / ranks + (rank < n % ranks)) * (rank ? 1 : ROOTS_SHARE);
  for (int i = 0; i < planes * 20000; i++) sink += i;
}
void solve(void) {
  for (int i = 0; i < 500; i++)
    MPI_Allreduce(MPI_IN_PLACE, counts, i ? 1 : ranks, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}
int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  fill(atoi(argv[1])), solve();
  return MPI_Finalize();
}
"""


@pytest.mark.parametrize(("share", "culprits"), [(1, []), (3, ["fill"])])
def test_a_remainder_and_one_long_message_among_many(tmp_path, share, culprits):
    binary = build_text(tmp_path, SOURCE, "-O1", f"-DROOTS_SHARE={share}")
    grid = "--param=p=2,4,8,16,32", "--param=n=33,35,37"
    scalejudge("run", "--launcher=emulate", *grid, "-o", tmp_path / "runs", "--", binary, "{n}")
    report = api.analyze(tmp_path / "runs", "p=1000,n=100000", network="latency=100us,bandwidth=1GBps")
    assert [each.culprit.name for each in report.findings if each.culprit] == culprits
    if not culprits:  # the wait for an uneven fill would be the finding there
        assert [each.severity for each in report.findings if each.cause == "message"] == ["note"]
