"""What calls, blocks and libraries are priced at, where the runs' own times say nothing of p."""

from dataclasses import replace

import numpy as np
import pytest
from cube_files import write_cube
from synthetic import entry, experiment
from toolchain import build_text, run, scalejudge

from scalejudge.analyzer import api
from scalejudge.analyzer.data.network import Network, Price

SOURCE = """#include <mpi.h>
#include <stdlib.h>
static int rank, ranks;
static char out[1 << 16], in[1 << 20];
void iterate(int *times);
void in_rows(MPI_Comm row) {
  for (int i = 0; i < 10; i++) MPI_Alltoall(out, 1, MPI_CHAR, in, 1, MPI_CHAR, row);
}
void in_fours(MPI_Comm four) {
  for (int i = 0; i < 10; i++) MPI_Alltoall(out, 1, MPI_CHAR, in, 1, MPI_CHAR, four), MPI_Barrier(four);
}
void gather(int n) {
  MPI_Request request;
  MPI_Iallgather(out, n, MPI_CHAR, in, n, MPI_CHAR, MPI_COMM_WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}
void ring(int n) {
  MPI_Request requests[2];
  MPI_Irecv(in, n, MPI_CHAR, (rank + ranks - 1) % ranks, 0, MPI_COMM_WORLD, requests);
  MPI_Isend(out, n, MPI_CHAR, (rank + 1) % ranks, 0, MPI_COMM_WORLD, requests + 1);
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}
int main(int argc, char **argv) {
  int n = atoi(argv[1]), width = 1;
  MPI_Comm row, four;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  while (width * width < ranks) width++;
  MPI_Comm_split(MPI_COMM_WORLD, rank / width, 0, &row);
  MPI_Comm_split(MPI_COMM_WORLD, rank / 4, 0, &four);
  in_rows(row), in_fours(four), gather(n), ring(n), iterate(&width);
  return MPI_Finalize();
}
"""
SOLVER = """#include <mpi.h>
void iterate(int *times) {
  for (int i = 0, sum = 0; i < 5 * *times; i++) {
    MPI_Sendrecv_replace(&sum, 1, MPI_INT, 0, 0, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  }
}
"""


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prices")
    (folder / "solver.c").write_text(SOLVER)
    run("mpicc", "-c", "-fPIC", "solver.c", cwd=folder)
    binary = build_text(folder, SOURCE, "-O1", str(folder / "solver.o"))
    grid = "--param=p=4,9,16,25,36", "--param=n=100,200,400"
    scalejudge("run", "--launcher=emulate", *grid, "-o", folder / "runs", "--", binary, "{n}")
    return api.analyze(folder / "runs", "p=10000,n=1e6", network="latency=1us,bandwidth=1GBps")


def seconds(report, *path):
    return next(each for each in report.regions if each.region.callpath[1:] == path).prediction.value


def test_a_collective_is_priced_for_its_own_communicator(report):
    assert seconds(report, "in_rows", "MPI_Alltoall") == pytest.approx(10 * 100e-6, rel=0.01)
    assert seconds(report, "in_fours", "MPI_Alltoall") == pytest.approx(10 * 4e-6, rel=0.01)
    assert seconds(report, "in_fours", "MPI_Barrier") == pytest.approx(10 * 2e-6, rel=0.01)
    hazards = {each.site.function: each for each in report.findings if each.rule == "hazard"}
    assert hazards["in_rows"].expr == "sqrt(p)" and "rows and columns" not in hazards["in_rows"].remedy
    assert "in_fours" not in hazards


def test_bytes_are_charged_once(report):
    assert seconds(report, "gather", "MPI_Iallgather") == pytest.approx(10, rel=0.01)
    assert seconds(report, "gather", "MPI_Wait") < 1e-5
    ring = sum(seconds(report, "ring", call) for call in ("MPI_Irecv", "MPI_Isend", "MPI_Waitall"))
    assert ring == pytest.approx(1e-3, rel=0.01)


def test_a_librarys_iterations_are_one_finding_and_no_loop_over_ranks(report):
    (found,) = (each for each in report.findings if each.rule == "hazard" and "iterate" in each.callpath)
    assert (found.cause, found.expr, found.site.line) == ("iterations", "sqrt(p)", 32)
    assert "preconditioner" in found.remedy and len(found.regions) == 2


def with_library(time, emulated):
    regions = {
        "main": {"time": "1e-8*n**2/p", "blocks": "10*n**2/p", "visits": "1"},
        "main/transform": {"time": time, "visits": "5"},
    }
    measured = experiment(regions, p=(1, 2, 4, 8, 16), n=(200, 400, 800, 1600), cores=2 if emulated else 1)
    measured.regions[1] = replace(measured.regions[1], kind="library")
    measured.runs = [replace(each, emulated=emulated and each.oversubscribed) for each in measured.runs]
    return measured


@pytest.mark.parametrize(
    ("time", "at_target"),
    [("1e-7*n**2/p + 1e-4", 0.0101), ("1e-10*n**3/p", 0.1), ("1e-3*p", 1.0), ("0.02", 0.02)],
)
def test_a_librarys_time_follows_the_work_or_else_itself(time, at_target):
    found = entry(api.analyze(with_library(time, emulated=True), "p=1000,n=10000"), "transform")
    assert found.prediction.value == pytest.approx(at_target, rel=0.1) and found.verdict != "confirmed"


def test_a_library_that_was_timed_on_one_rank_count_gets_no_number_for_another():
    measured = with_library("1e-10*n**3/p", emulated=False)
    assert entry(api.analyze(measured, "p=1,n=10000"), "transform").prediction.value == pytest.approx(
        100, rel=0.1
    )
    assert "growth with p" in entry(api.analyze(measured, "p=1000"), "transform").refusal


def test_runs_that_are_all_start_up_do_not_price_a_block():
    regions = {"main": {"time": "2e-4 + 1e-9*30*n", "blocks": "30*n", "visits": "1"}}
    report = api.analyze(experiment(regions, p=(2, 4, 6), n=(5, 10, 20), cores=2), "p=2,n=1e6")
    _, low, high = report.regions[0].prediction
    assert low < 0.03 < high < 1 and any("is a guess" in warning for warning in report.warnings)


def test_what_a_busy_machine_took_is_said_and_taken_off():
    regions = {"main": {"time": "2e-6*n", "blocks": "1000*n", "visits": "1"}}
    measured = experiment(regions, p=(1, 2, 4), n=(1e5, 2e5, 4e5), cores=2, memory="1e6")
    measured.runs = [
        replace(each, ranks=replace(each.ranks, run_delay=np.array([each.wall_time / 2])))
        for each in measured.runs
    ]
    report = api.analyze(measured, "p=64,n=1e6")
    assert report.regions[0].prediction.value == pytest.approx(1.0, rel=0.01)
    assert any("busy in 6 of the 6 timed runs" in warning for warning in report.warnings)


@pytest.mark.parametrize("kind", ["function", "library"])
@pytest.mark.parametrize("is_preempted", [True, False])
def test_a_time_slice_in_the_largest_short_runs_is_no_growth(kind, is_preempted):
    """The same times without a delay to explain them are a growth."""
    small = {"time": "5e-8*n**3/p", "visits": "1"} | ({"blocks": "3*n**3/p"} if kind == "function" else {})
    regions = {"main": {"time": "1e-6*n**3/p", "blocks": "900*n**3/p", "visits": "1"}, "main/f": small}
    measured = experiment(regions, p=(1, 2, 4, 8), n=(10, 14, 20), cores=2, memory="1e6")
    measured.regions[1] = replace(measured.regions[1], kind=kind)
    for at, each in enumerate(measured.runs):
        added = {14: 4e-4, 20: 8e-3}.get(each.point["n"], 0.0)
        measured.metrics["time"].maximum[1, at] += added
        ranks = replace(each.ranks, run_delay=np.array([added * is_preempted]))
        measured.runs[at] = replace(each, ranks=ranks, wall_time=0.02)
    (model,) = [
        each.models["time"]
        for each in api.analyze(measured, "p=100000,n=1000").regions
        if each.region.name == "f"
    ]
    assert (model.predictions[0].value < 1) == is_preempted


def test_a_network_of_one_host_prices_only_that_host():
    regions = {"main/MPI_Barrier": {"time": "1e-6", "visits": "1000"}}
    measured = experiment(regions, p=(2, 4, 8, 16), cores=2)
    network = Network(3e-7, 1e10, 1e-7, {"barrier": Price(3e-7, 0)}, None, "measured", 16, 1)
    within, beyond = (api.assess(measured, None, f"p={p}", network) for p in (16, 1024))
    assert within.regions[0].prediction.value == pytest.approx(1000 * 4 * 3e-7)
    assert beyond.regions[0].prediction == pytest.approx((0.02, 0.004, 0.2))
    assert ["one host" in " ".join(each.warnings) for each in (within, beyond)] == [False, True]


def test_score_ps_bytes_on_a_smaller_communicator_are_a_lower_bound(tmp_path):
    for ranks in (4, 8, 16, 32):
        calls = {
            f"main/{name}/MPI_Allreduce": {"time": 1e-3, "visits": 10, "bytes_sent": 10 * 8e6 * members}
            for name, members in (("world", ranks), ("group", 4))
        }
        regions = {"main": {"time": 1}}
        for path, metrics in calls.items():
            regions |= {path.rpartition("/")[0]: {"time": 0.1}, path: metrics}
        write_cube(tmp_path / f"app.p{ranks}", ranks, regions)
    report = api.analyze(tmp_path, "p=4096", network="latency=1us,bandwidth=1GBps")
    world, group = (
        next(e for e in report.regions if e.region.callpath[1:] == (name, "MPI_Allreduce"))
        for name in ("world", "group")
    )
    assert world.predicted["bytes"].value == pytest.approx(8e7)
    assert "lower bound" in group.predicted["bytes"].reason
    assert group.prediction is None or group.prediction.high >= 0.08
    assert sum("lower bound" in warning for warning in report.warnings) == 1
