"""What runs on a few ranks merely allow is not taken for the answer."""

import pytest
from toolchain import build_text, scalejudge

from scalejudge.analyzer import api

SOURCE = """#include <mpi.h>
#include <stdlib.h>
static int rank, ranks;
static volatile long sink;
void from_the_busy(int n) {
  int busy = ranks < n ? ranks : n;
  if (rank > 0 && rank < busy) MPI_Send(&n, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
  for (int other = 1; rank == 0 && other < busy; other++)
    MPI_Recv(&n, 1, MPI_INT, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}
void only_on_many(void) {
  for (int i = 0; i < rank / 1024 * 100; i++) sink++;
}
void from_the_host(void) {
  MPI_Comm host;
  int members, me;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
  MPI_Comm_size(host, &members);
  MPI_Comm_rank(host, &me);
  if (me > 0) MPI_Send(&me, 1, MPI_INT, 0, 0, host);
  for (int other = 1; rank == 0 && other < members; other++) MPI_Recv(&me, 1, MPI_INT, other, 0, host, 0);
  MPI_Comm_free(&host);
}
void row(int columns) {
  for (int j = 0; j < columns; j++) sink += j;
}
void all_pairs(void) {
  for (int i = 0; i < ranks; i++)
    for (int j = 0; j < ranks; j++) sink += j;
}
void all_rows(void) {
  for (int i = 0; i < ranks; i++) row(ranks);
}
void in_turn(int n) {
  for (int step = 0; step < n; step++) MPI_Barrier(MPI_COMM_WORLD);
  if (rank > 0) MPI_Recv(&n, 1, MPI_INT, rank - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  if (rank < ranks - 1) MPI_Send(&n, 1, MPI_INT, rank + 1, 0, MPI_COMM_WORLD);
}
int main(int argc, char **argv) {
  int n = atoi(argv[1]);
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  from_the_host();
  from_the_busy(n);
  only_on_many();
  all_pairs();
  all_rows();
  in_turn(n);
  return MPI_Finalize();
}
"""


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    return build_text(tmp_path_factory.mktemp("small"), SOURCE, "-O1")


def analysed(binary, name, *options, **variables):
    runs, words = binary.with_name(name), ["--launcher=emulate", "--param=n=400,800", *options]
    scalejudge("run", *words, "-o", runs, "--", binary, "{n}", env=variables)
    return api.analyze(runs, "p=20000,n=1000000")


@pytest.fixture(scope="module")
def on_one_host(binary):
    return analysed(binary, "one", "--param=p=2,3,4,6,8")


def region(report, *path):
    return next(entry for entry in report.regions if entry.region.callpath[1:] == path)


def test_p_less_one_is_not_taken_for_26_neighbours(on_one_host):
    calls = region(on_one_host, "from_the_busy", "MPI_Recv").predicted["visits"]
    assert not isinstance(calls, api.Prediction) or calls.high >= 19999


def test_a_loop_without_a_trip_does_not_overrule_its_proof(on_one_host):
    entry = region(on_one_host, "only_on_many")
    assert "made no trip" in entry.predicted["blocks"].reason and entry.verdict != "unexpected-work"


def test_a_nest_is_told_once_and_by_its_whole_growth(on_one_host):
    told = [(each.site.line, each.expr) for each in on_one_host.findings if each.cause == "loop"]
    assert {(29, "p**2"), (25, "p**2")} <= set(told) and 28 not in dict(told)


def test_the_ranks_of_a_host_do_not_grow_with_p(binary, on_one_host):
    on_several = analysed(binary, "several", "--param=p=2,4,8,12,16,27", "--ranks-per-host=8")
    for report, most in ((on_one_host, 128), (on_several, 8)):
        assert region(report, "from_the_host", "MPI_Recv").predicted["visits"].value == pytest.approx(
            most, abs=1.01
        )
        assert not [
            each
            for each in report.findings
            if each.site.function == "from_the_host" and each.rule != "inconclusive"
        ]


def test_a_call_that_the_clock_never_reached_gets_no_number(binary):
    report = analysed(binary, "cut", "--param=p=3,4,6,8", SCALEJUDGE_CLOCK="2000")
    assert "reached its limit" in region(report, "in_turn", "MPI_Recv").outcome.reason
