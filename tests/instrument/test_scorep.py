"""The Score-P back end, against a real Score-P."""

import json

import pytest
from toolchain import ROOT, build, by_path, measure, needs, scalejudge

from scalejudge.analyzer.profiles.cube import read_ranks

pytestmark = needs("scorep-config")
AWKWARD = """
#include <mpi.h>
static volatile int sink;
void brief() { for (int i = 0; i < 3; i++) sink = i; }
void thrower(int n) { for (int i = 0; i < n; i++) if (i == 4) throw i; }
void middle(int n) { for (int i = 0; i < n; i++) thrower(n); }
void ping(int n);
void pong(int n) { brief(); if (n) ping(n - 1); }
void ping(int n) { pong(n); brief(); }
void deep(int n) { if (n) deep(n - 1); else MPI_Barrier(MPI_COMM_WORLD); sink = n; }
void finish(int n) { for (int i = 0; i < n; i++) if (i == 2) MPI_Finalize(); }
int main() {
  int rank;
  MPI_Init(0, 0);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  try { middle(9); } catch (int) { brief(); }
  ping(20 * rank), deep(500), finish(5), brief();
}
"""


def blocks_in_cube(path, statistic):
    profile = read_ranks(path)
    blocks = zip(profile.regions, profile.values["blocks"], strict=True)
    return {"/".join(region.callpath[1:]): statistic(row) for region, row in blocks if row.any()}


@pytest.mark.parametrize("source", ["awkward.cpp", "cg.c"])
def test_blocks_in_the_cube_equal_the_built_in_back_ends(tmp_path, monkeypatch, source):
    (tmp_path / "awkward.cpp").write_text(AWKWARD)
    source = tmp_path / source if source == "awkward.cpp" else ROOT / "apps" / source
    built_in = measure(build(source, tmp_path / "built-in", "-O2"), ranks=2)
    monkeypatch.setenv("SCALEJUDGE_BACKEND", "scorep")
    variables = {"SCOREP_EXPERIMENT_DIRECTORY": str(tmp_path / "experiment")}
    measure(build(source, tmp_path / "scorep", "-O2"), ranks=2, env=variables)
    for name, statistic in {"maximum": max, "minimum": min}.items():
        counted = {path: n for path, n in by_path(built_in, "blocks", name).items() if "MPI_" not in path}
        in_cube = blocks_in_cube(tmp_path / "experiment/profile.cubex", statistic)
        assert {
            path: in_cube.get(path, 0) for path in counted
        } == counted and in_cube.keys() <= counted.keys()


def test_score_ps_folders_give_all_three_views(tmp_path, monkeypatch):
    monkeypatch.setenv("SCALEJUDGE_BACKEND", "scorep")
    binary = build(ROOT / "apps/stencil.c", tmp_path / "stencil", "-O2")
    scalejudge(
        "run", "--param", "n=40,50,60,70,80", "--repeat", "2", "-o", tmp_path / "runs", "--", binary, "{n}"
    )
    cubes = sorted((tmp_path / "runs").glob("scorep.*/profile.cubex"))
    assert cubes[0].parent.name == "scorep.p1.n40.r1"
    regions = json.loads(scalejudge("analyze", *cubes, "--json", "-").stdout)["regions"]
    (sweep,) = (region for region in regions if region["callpath"][-1] == "sweep")
    assert (
        sweep["expected"]["expr"] == "n**3"
        and "n**3" in sweep["models"]["blocks"]["expr"]
        and sweep["models"]["time"]
    )
