"""Programs that are really built and run on few ranks, and what is then said of very many."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from synthetic import entry, expectation, experiment
from toolchain import SHARED, build, scalejudge

from scalejudge.analyzer import api
from scalejudge.analyzer.api import assess
from scalejudge.analyzer.checks.common.allowances import Allowances
from scalejudge.analyzer.checks.common.reporting import checked
from scalejudge.analyzer.data.evidence import Evidence
from scalejudge.analyzer.data.experiment import Spread
from scalejudge.analyzer.data.prediction import Refusal
from scalejudge.analyzer.data.regions import OverRanks
from scalejudge.analyzer.prediction.predicting import from_runs

PROGRAMS, CASES = Path(__file__).with_name("programs"), SHARED / "cases/predictions"


def run(source, folder, ranks, sizes=None, *words):
    binary, runs = build(source, folder / "app", "-O2"), folder / "runs"
    sized = ["--param", f"n={sizes}"] if sizes else []
    scalejudge(
        "run",
        "--param",
        f"p={ranks}",
        *sized,
        "--repeat",
        1,
        "-o",
        runs,
        "--",
        binary,
        *(["{n}"] if sizes else []),
        *words,
    )
    return runs


def analysed(runs, at):
    """As on two cores, however many the machine has."""
    measured = api.load(runs)
    measured.runs = [replace(each, oversubscribed=each.point["p"] > 2) for each in measured.runs]
    return api.analyze(measured, at)


def line_of(source, words):
    return next(number for number, line in enumerate(source.read_text().splitlines(), 1) if words in line)


def at_path(report, *names):
    (found,) = (each for each in report.regions if each.region.callpath[-len(names) :] == names)
    return found


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    return analysed(
        run(PROGRAMS / "grid.c", tmp_path_factory.mktemp("grid"), "1,2,4,8,16", "6,8,10"), "p=100000"
    )


@pytest.fixture(scope="module")
def solver_runs(tmp_path_factory):
    return run(PROGRAMS / "solver.c", tmp_path_factory.mktemp("solver"), "1,2,4,8,16", "8,12,20")


def test_neighbours_level_off(grid):
    sends = entry(grid, "MPI_Isend")
    assert sends.predicted["visits"].value == pytest.approx(260) and not sends.hazard
    (region,) = (each for each in grid.to_json()["regions"] if each["id"] == sends.region.id)
    assert region["predicted"]["bytes"]["value"] == pytest.approx(2080)
    assert (
        region["models"]["visits"]["expr"] == "260" and "edge(p, 3, 0)" in region["models"]["visits"]["form"]
    )


def test_one_cause_is_one_finding_on_its_own_line(grid):
    source = PROGRAMS / "grid.c"
    found = {each.site.line: each for each in grid.findings if each.rule != "inconclusive"}
    loop, message = line_of(source, "the loop over ranks"), line_of(source, "the long message")
    assert found.keys() == {loop, message}
    assert {entry(grid, name).region.id for name in ("balance", "note")} <= set(found[loop].regions)
    assert entry(grid, "MPI_Allreduce").region.line == message


def test_a_cheap_cause_is_listed_all_the_same(capsys):
    regions = {"main": {"time": "n", "blocks": "1e6*n"}, "main/table": {"time": "1e-9*p", "blocks": "5*p"}}
    report = assess(experiment(regions), None, "p=1024")
    api.print_report(report)
    first = capsys.readouterr().out.partition("model of time")[0]
    assert "What else grows with p" in first and "app.c:20" in first
    assert "What else grows with p" in api.render_html(report)


def test_more_iterations_are_a_finding_and_a_cap_is_obeyed(solver_runs):
    report = analysed(solver_runs, "p=4096,n=1000")
    found = {each.site.line: each.title for each in report.findings if each.cause}
    assert (
        found[line_of(PROGRAMS / "solver.c", "the solver's loop")]
        == "more iterations on more ranks in iterate"
    )
    assert at_path(report, "iterate", "largest").predicted["visits"].value == pytest.approx(34, abs=1)
    assert at_path(report, "converge", "largest").predicted["visits"].value == pytest.approx(300)
    assert not {"bottleneck", "unexpected-work"} & {each.verdict for each in report.regions}


def test_a_recursion_is_no_constant_work(solver_runs):
    split = entry(analysed(solver_runs, "p=4096"), "split")
    assert split.hazard and split.expected.per_visit != "1" and split.expected.symbolic != "1"


def test_an_open_rise_is_refused_and_the_plan_makes_the_runs_that_it_names(solver_runs, tmp_path, capsys):
    assert entry(analysed(solver_runs, "p=32"), "walk").prediction
    report = analysed(solver_runs, "p=100000")
    walk, loop = entry(report, "walk"), line_of(PROGRAMS / "solver.c", "the list's loop")
    assert (walk.verdict, walk.prediction, walk.share, walk.hazard) == ("inconclusive", None, None, False)
    assert f"solver.c:{loop} still rise at p=16" in walk.refusal
    api.print_report(report)
    assert "Whole run at least" in " ".join(capsys.readouterr().out.split())
    named = walk.findings[0].evidence["runs"]
    assert [each["p"] for each in named] == [32, 64]
    scalejudge("plan", "--runs", solver_runs, "--at", "p=100000", "-o", tmp_path / "plan.json")
    planned = [each["point"] for each in json.loads((tmp_path / "plan.json").read_text())["runs"]]
    assert all(each in planned for each in named)


@pytest.mark.parametrize("peers", [6, None])
def test_rough_growth_is_undecided_while_ranks_still_meet_new_neighbours(peers):
    """As on a multigrid's coarse levels, whose stencil spans a small grid of ranks."""

    def blocks(p, n):
        return round(100 * n * p * (1 + 0.12 * np.sin(n * p)))

    counts = {
        "main": {"time": "1e-3", "blocks": "100"},
        "main/coarse": {"time": "1e-6*n*p", "blocks": blocks},
    }
    measured = experiment(counts, p=(2, 4, 8, 16, 27, 64, 125, 216), n=(8, 10, 12), cores=2)
    for each in measured.runs:
        ranks = each.point["p"]
        each.peaks["peers"] = {"any": Spread(0, ranks * (peers or 0.6 * ranks), ranks)}
    coarse = entry(assess(measured, None, "p=100000"), "coarse")
    assert (coarse.hazard, coarse.is_undecided) == (bool(peers), not peers)


def test_a_hazard_that_is_cheap_at_worst_does_not_lead():
    counts = {"main": {"time": "10", "blocks": "1e9"}, "main/factor": {"time": "1e-9*p", "blocks": "p"}}
    predictions = from_runs(Evidence.of_runs(experiment(counts, memory="1e6")), "p=100000")
    main, factor = predictions.regions
    factor = replace(factor, outcome=Refusal("it is irregular"), share=None, needed_runs=({"p": 128.0},))
    for models, severity in ((factor.models, "note"), (main.models, "slows")):
        report = checked(replace(predictions, regions=(main, replace(factor, models=models))), Allowances())
        assert [each.severity for each in report.findings] == [severity]


def test_polling_is_never_priced():
    random = np.random.default_rng(0)
    spins = {p: round(1e4 * p * random.uniform(0.7, 1.3)) for p in (1, 2, 4, 8, 16)}
    regions = {
        "main": {"time": "1", "blocks": "1e6", "visits": "1"},
        "main/poll": {"time": "1e-3*p", "blocks": lambda p: 3 * spins[p], "visits": "1"},
        "main/poll/MPI_Test": {"time": "1e-3*p", "visits": lambda p: spins[p]},
    }
    report = assess(experiment(regions, cores=2, p=tuple(spins)), None, "p=4096")
    for region in report.to_json()["regions"][1:]:
        assert region["prediction"] is None and "polls" in region["refusal"] and not region["hazard"]
        assert region["predicted"]["blocks"] is None


@pytest.mark.parametrize(
    ("at", "allocates", "reason"),
    [
        ("p=100000", False, None),
        ("p=100000", True, "app.c:7 grows with p"),
        ("n=100000", False, "what n adds"),
    ],
)
def test_memory_is_refused_where_resident_sizes_cannot_show_it(at, allocates, reason):
    measured = experiment({"main": {"time": ("1",) * 3}}, memory="1.3e7")
    random = np.random.default_rng(1)
    for each in measured.runs:
        each.ranks.peak_memory[:] *= random.uniform(1, 1.1) * (1 + each.point["p"] / 400)
    code = expectation(measured)
    if allocates:
        code = replace(code, over_ranks=(OverRanks("allocation", "main", "app.c", 7, "p"),))
    report = assess(measured, code, at)
    if reason is None:
        assert 1e7 < report.peak_memory.prediction.value < report.peak_memory.prediction.high < 1e8
    else:
        assert report.peak_memory is None and reason in report.to_json()["peak_memory_refusal"]


def seconds(report):
    return report.whole_run.prediction.value


FEW = "1,2,4,8,16"
KNOWN = {
    "ghostbox.c": ((FEW, "10,14,20"), "p=100000,n=1000", set(), lambda r: 1e-3 < seconds(r) < 0.2),
    "levels.f90": (
        (FEW,),
        "p=65536",
        set(),
        lambda r: seconds(r) < 1e-3 and 250 < entry(r, "refine").predicted["blocks"].high < 1000,
    ),
    "pairs.c": (
        ("2,4,8,16", "64,128,256"),
        "p=65536,n=1048576",
        {"MPI_Sendrecv"},
        lambda r: entry(r, "main").prediction.value < 1,
    ),
    "halo.c": (
        ("2,4,9", "72,144,288"),
        "p=65536,n=1048576",
        set(),
        lambda r: entry(r, "MPI_Put").predicted["visits"].value == pytest.approx(12),
    ),
    "owner.f90": ((FEW,), "p=65536", set(), lambda r: entry(r, "probes").verdict == "confirmed"),
    "stair.f90": (
        (FEW,),
        "p=65536",
        set(),
        lambda r: entry(r, "MPI_Sendrecv").predicted["visits"].value == pytest.approx(800),
    ),
    "masked.c": (
        (FEW, "10,14,20"),
        "p=100000",
        {"setup"},
        lambda r: str(r.findings[0].site).endswith("masked.c:6"),
    ),
    "converge.c": (
        ("2", "10,14,20,28"),
        "n=1000",
        set(),
        lambda r: entry(r, "MPI_Allreduce").predicted["visits"].value == pytest.approx(200),
    ),
    "coarse.c": (
        (FEW, "6,9,12", "7"),
        "p=100000",
        set(),
        lambda r: 1e7 < r.peak_memory.prediction.high < 2e8,
    ),
}


@pytest.mark.skipif(not CASES.is_dir(), reason="the reference cases are not at hand")
@pytest.mark.parametrize("name", KNOWN)
def test_reference_cases(name, tmp_path):
    grid, at, hazards, holds = KNOWN[name]
    report = analysed(run(CASES / name, tmp_path, *grid), at)
    assert {each.region.name for each in report.regions if each.hazard} == hazards
    assert not {"bottleneck", "unexpected-work"} & {each.verdict for each in report.regions}
    assert holds(report)
