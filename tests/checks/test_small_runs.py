"""What runs on a few ranks merely allow is not taken for the answer."""

import pytest
from synthetic import experiment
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


def irregular(most, mean):
    def series(values):
        return lambda p: 1e5 * values[p]

    counts = series(most), series(mean), "0"
    regions = {"main": {"blocks": counts, "time": lambda p: 1e-3 * most[p]}}
    return api.analyze(experiment(regions, p=tuple(most), cores=1), "p=1000")


def test_the_busiest_rank_shows_a_growth_only_with_the_typical_one():
    most = {8: 0.05, 16: 0.1, 27: 0.12, 64: 0.4, 125: 0.55, 216: 1.0}
    shared = irregular(most, {p: blocks / 4 for p, blocks in most.items()}).regions[0]
    assert shared.predicted["blocks"].value == pytest.approx(4.6e5, rel=0.2) and shared.hazard
    by_chance = irregular(most, {p: min(blocks / 4, 0.1) for p, blocks in most.items()}).regions[0]
    outcome = by_chance.predicted["blocks"]
    assert not by_chance.hazard and (not isinstance(outcome, api.Prediction) or outcome.low <= 1e5)


def test_scatter_on_many_ranks_asks_for_no_more_runs():
    heights = 1.0, 1.5, 0.9, 1.4, 0.95, 1.45, 1.0
    for ranks, is_open in (((1, 2, 3, 4, 6, 8, 12), True), ((8, 16, 27, 36, 64, 125, 216), False)):
        most = dict(zip(ranks, heights, strict=True))
        (found,) = irregular(most, most).regions
        assert (found.verdict == "inconclusive") == is_open
    assert found.predicted["blocks"].low < 0.9e5 < 1.5e5 < found.predicted["blocks"].high
