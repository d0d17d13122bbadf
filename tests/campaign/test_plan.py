"""`scalejudge plan`."""

import json

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from synthetic import experiment
from toolchain import ROOT, build_text, scalejudge

from scalejudge.analyzer import api
from scalejudge.analyzer.campaign.constraints import Constraint, allowed_points, parse_values
from scalejudge.analyzer.campaign.plan_file import Plan, PlannedRun, read_plan
from scalejudge.analyzer.campaign.recipe import Recipe
from scalejudge.analyzer.campaign.selection import cheapest_basis
from scalejudge.analyzer.cli.main import main

PROGRAM = """
#include <mpi.h>
#include <stdlib.h>
volatile double sink;
static void set_up(int m) { for (int i = 0; i < m * m; i++) sink += i; }
static void step(int n) { for (int i = 0; i < n; i++) sink += i; }
int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int n = atoi(argv[1]), m = atoi(argv[2]), steps = atoi(argv[3]), seed = atoi(argv[4]);
  sink = seed;
  set_up(m);
  for (int i = 0; i < steps; i++) step(n);
  return MPI_Finalize();
}
"""
RANGES = [f"--param={text}" for text in ("n=100..1600", "m=10..160", "steps=2..32", "seed=1,2,3")]


@pytest.fixture
def planned(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def plan(*words):
        assert main(["plan", "-o", "-", *map(str, words)]) == 0
        return json.loads(capsys.readouterr().out)

    return plan


def points(plan, purpose=""):
    return [run["point"] for run in plan["runs"] if run["purpose"].startswith(purpose)]


def test_the_code_says_what_to_drop_and_what_not_to_cross(planned, tmp_path):
    command = ["--", build_text(tmp_path, PROGRAM), "{n}", "{m}", "{steps}", "{seed}"]
    plan = planned(*RANGES, *command)
    assert len({point["seed"] for point in points(plan)}) == 1
    counts = points(plan, "counts")
    assert not any(point["m"] > 10 and (point["n"], point["steps"]) != (100, 2) for point in counts)
    assert any(point["n"] > 100 and point["steps"] > 2 for point in counts)
    assert {run["repetition"] for run in plan["runs"]} == {1} and "stand in for repetitions" in str(
        plan["notes"]
    )
    assert len({point["seed"] for point in points(planned(*RANGES, "--keep=seed", *command))}) == 3

    plan["runs"] = plan["runs"][:2]
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    scalejudge("run", "--plan", "plan.json", "-o", "runs")
    assert sorted(sorted(run.point.items()) for run in api.load("runs").runs) == sorted(
        sorted(point.items()) for point in points(plan)
    )


def test_constraints_hold_in_every_run(planned):
    plan = planned("--param=p=8..512", "--param=n=10..90", "--where=cube(p)", "--where=n**3 >= 8*p")
    assert {point["p"] for point in points(plan)} <= {k**3 for k in range(2, 9)}
    assert len({point["p"] for point in points(plan)}) >= 5
    assert all(point["n"] ** 3 >= 8 * point["p"] for point in points(plan))


def earlier_runs(**grid):
    api.export(experiment({"f": {"time": "0.1*n", "blocks": "n"}}, **grid), "runs.json")
    return "--runs=runs.json"


def test_a_budget_is_kept_or_refused(planned, capsys):
    words = [earlier_runs(p=(2, 4, 8), n=(10, 20, 40)), "--param=p=2..256", "--param=n=10..1280"]
    free = planned(*words)
    assert free["core_hours"] == pytest.approx(
        sum(0.1 * q["n"] * q["p"] / 3600 for q in points(free)), rel=0.01
    )
    tight = planned(*words, f"--budget={free['core_hours'] / 10}")
    assert 0 < tight["core_hours"] <= free["core_hours"] / 10
    assert main(["plan", words[0], "--param=p=16..256", "--budget=1e-6"]) == 2
    assert "smallest useful plan" in capsys.readouterr().err


def test_a_budget_without_times_gives_a_pilot(planned):
    plan = planned("--param=p=2..256", "--param=n=10..1280", "--budget=5")
    assert points(plan) == points(plan, "pilot") and max(point["p"] for point in points(plan)) == 8


def test_the_runs_that_it_adds_settle_what_was_inconclusive(planned):
    regions, grid = {"f": {"time": "n*p", "blocks": "n*p"}}, {"p": (8, 27), "n": (10, 20, 40, 80)}
    first = experiment(regions, **grid)
    assert api.analyze(first).regions[0].verdict == "inconclusive"
    added = points(planned(earlier_runs(**grid), "--where=cube(p)"))
    assert added == [{"p": p, "n": 10} for p in (64, 125, 216)]
    more = [*(run.point for run in first.runs), *({k: float(v) for k, v in point.items()} for point in added)]
    api.export(experiment(regions, points=more), "runs.json")
    assert api.analyze("runs.json").regions[0].verdict == "confirmed"
    assert planned("--runs=runs.json")["runs"] == []


def test_no_time_is_asked_of_more_ranks_than_cores(planned):
    api.export(experiment({"f": {"time": "3*n + p"}}, p=(2, 4), n=(10, 20, 40, 80)), "runs.json")
    assert max(point["p"] for point in points(planned("--runs=runs.json"), "times")) > 8
    assert {point["p"] for point in points(planned("--runs=runs.json", "--cores=8"), "times")} == {8}
    plan = planned("--runs=runs.json", "--cores=4")
    assert not plan["runs"] and "a core for each rank" in str(plan["notes"])


def test_emulated_runs_are_planned_for_their_counts_alone(planned):
    allowed = "--param=p=8..1000", "--param=n=10..80", "--where=cube(p)"
    assert points(planned(*allowed), "times")
    emulated = planned(*allowed, "--launcher=emulate")
    assert points(emulated, "counts") and not points(emulated, "times")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "give the allowed values"),
        (["--param=p=2..9", "--launcher=qsub"], "choose one of"),
        (["--param=p=9..2"], "the smaller first"),
        (["--param=p=2,4", "--where=cube(p)"], "no combination"),
        (["--param=p=2,4", "--where=__import__('os')"], "write one condition"),
        (["--param=p=2,4", "--where=q > 1"], "unknown parameter 'q'"),
        (["--param=p=2,4", "--linear=steps"], "not a parameter"),
    ],
)
def test_bad_requests_name_their_cause(words, cause, capsys):
    assert main(["plan", *words]) == 2 and cause in capsys.readouterr().err


def test_the_stored_sample_opens():
    plan = read_plan(ROOT / "tests/data/version-1/plan.json")
    assert [(job.name, job.command) for job in plan.jobs()] == [
        ("p=2.n=40.r1", ("./sample", "40")),
        ("p=2.n=40.r2", ("./sample", "40")),
    ]


@given(
    st.lists(st.tuples(st.integers(1, 99), st.floats(1e-3, 1e9)), max_size=5), st.lists(st.text("a '\"\\\n{"))
)
def test_a_plan_reads_back_as_it_was_written(tmp_path_factory, values, command):
    runs = [PlannedRun({"p": float(p), "n": n}, number) for number, (p, n) in enumerate(values, 1)]
    path = tmp_path_factory.getbasetemp() / "plan.json"
    path.write_text(Plan(runs, Recipe(tuple(command))).text())
    assert read_plan(path) == Plan(runs, Recipe(tuple(command)))


@given(st.integers(1, 50), st.integers(2, 2000), st.sampled_from(["square(p)", "p % 3 == 0", "p > 0"]))
def test_a_range_yields_only_allowed_values(low, span, condition):
    assume(any(Constraint.parse(condition, ["p"]).holds({"p": p}) for p in range(low, low + span + 1)))
    values = parse_values([f"p={low}..{low + span}"], [condition])
    assert all(
        low <= p <= low + span and Constraint.parse(condition, ["p"]).holds({"p": p}) for p in values["p"]
    )
    assert len(allowed_points(values, [])) == len(values["p"])


@given(st.integers(0, 1000))
def test_the_chosen_runs_determine_all_that_any_could(seed):
    random = np.random.default_rng(seed)
    features = random.integers(0, 2, (12, 6)).astype(float)
    chosen = cheapest_basis(features, random.random(12), np.empty((0, 6)))
    assert len(chosen) == np.linalg.matrix_rank(features[chosen]) == np.linalg.matrix_rank(features)
