"""The programs in apps/, really built and run: each fault is blamed on its function, and health on none."""

from dataclasses import replace

import pytest
from toolchain import ROOT, build, build_text, scalejudge

from scalejudge.analyzer import api

# Sizes, the functions whose design makes them grow with p, and the alarm that the fault must add.
APPS = {
    "cg.c": ("2000,4000,8000", set(), ("hazard", "exchange_halo")),
    "stencil.c": ("12,16,24", set(), ("hazard", "global_norm")),
    "nbody.cpp": ("256,512,768", {"nbody::Ring::evaluate"}, ("waiting", "nbody::Ring::potential")),
    "samplesort.c": (
        "2000,4000,8000",
        {"choose_splitters", "exchange"},
        ("unexpected-work", "finish_bucket"),
    ),
}
SPINNING = """
#include <mpi.h>
#include <stdlib.h>
static volatile double sink;
static void work(long n) { for (long i = 0; i < n; i++) sink += 1; }
static void await(MPI_Request *request) {
  for (int done = 0; !done;) MPI_Test(request, &done, MPI_STATUS_IGNORE);
}
int main(int argc, char **argv) {
  int rank;
  MPI_Request request;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  long n = atol(argv[1]);
  work(rank == 0 ? n : 1);
  MPI_Ibarrier(MPI_COMM_WORLD, &request);
  await(&request);
  return MPI_Finalize();
}
"""


def measured(binary, ranks, sizes):
    runs = binary.parent / "runs"
    grid = "--launcher=emulate", f"--param=p={ranks}", f"--param=n={sizes}"
    scalejudge("run", *grid, "-o", runs, "--", binary, "{n}")
    # Only counts may decide here, however many cores the machine has and however busy it is.
    experiment = api.load(runs)
    experiment.runs = [replace(run, oversubscribed=True) for run in experiment.runs]
    return api.analyze(experiment, "p=256")


def alarms(report, by_design=frozenset()):
    found = set()
    for entry in report.regions:
        function = entry.region.callpath[-1 if entry.region.kind == "function" else -2]
        for finding in entry.findings:
            if finding.verdict in ("bottleneck", "unexpected-work"):
                found.add(
                    (finding.cause or finding.verdict, finding.culprit.name if finding.culprit else function)
                )
        if entry.hazard and not by_design & set(entry.region.callpath):
            found.add(("hazard", function))
    return found


@pytest.mark.parametrize("faulty", [False, True], ids=["healthy", "fault"])
@pytest.mark.parametrize("source", APPS)
def test_only_the_planted_fault_is_blamed(tmp_path, source, faulty):
    sizes, by_design, fault = APPS[source]
    binary = build(ROOT / "apps" / source, tmp_path / "app", "-O2", *["-DPLANT_FAULT"] * faulty)
    assert alarms(measured(binary, "1,2,4,8", sizes), by_design) == ({fault} if faulty else set())


def test_a_polling_loop_waits_for_the_rank_that_works(tmp_path):
    report = measured(build_text(tmp_path, SPINNING, "-O2"), "2,4,8", "2000000,4000000")
    assert alarms(report) == {("waiting", "work")}
