"""Inputs with known results: small ones of our own, and others' files where those are at hand."""

import csv

import numpy as np
import pytest

from scalejudge.analyzer import api
from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.profiles.cube import read_ranks


def analysed(reference, name, at=None):
    report = api.analyze(reference("cases/measurements") / name, at)
    return report.regions[0], " ".join(report.warnings)


@pytest.mark.parametrize(
    ("name", "truth", "warning"),
    [
        ("strong.txt", "2 + 1000/p", ""),
        ("upturn.txt", "1000/p + 0.5*p", ""),
        ("hidden-term.txt", "10*p + 0.01*p**2", ""),
        ("fourth-power.txt", "p**4", ""),
        ("mixed-terms.txt", "n**3 + 50*n*p", ""),
        ("outlier.txt", "3 + 2*p", "outlier 3930"),
        ("nan.txt", "3 + 2*p", "nan.txt:7"),
        ("as-typed.txt", "3 + 2*p", ""),
        ("spreadsheet.csv", "3.5 + 2*p", ""),
        ("coupled.txt", "5 + 3*p", "cannot be told apart"),
    ],
)
def test_measurement_files(reference, name, truth, warning):
    region, warnings = analysed(reference, name)
    for point in ({"p": 2, "n": 7}, {"p": 5000, "n": 900}):
        value = formula.evaluate(region.models["time"].expr, point)
        assert value == pytest.approx(formula.evaluate(truth, point), rel=0.002)
    assert warning in warnings
    assert bool(warning) == bool(warnings)


def test_measurement_files_without_one_right_model(reference):
    assert analysed(reference, "upturn.txt")[0].best_p == 45
    region, warnings = analysed(reference, "exponential.txt")
    assert region.verdict == "inconclusive"
    assert "no model fits" in warnings
    region, _ = analysed(reference, "three-points.txt", "p=128")
    assert region.prediction.value == pytest.approx(259, rel=0.15)
    assert region.prediction.high > 2 * region.prediction.low
    assert region.findings[0].evidence["runs"] == [{"p": 32}, {"p": 64}]
    with pytest.raises(api.InputError, match=r"jsonl:6: .*'n'"):
        analysed(reference, "late-parameter.jsonl")


def test_every_single_profile_opens(reference):
    folders = sorted(reference("data/cube/single").iterdir())
    assert folders
    for folder in folders:
        report = api.analyze(folder)
        assert report.regions[0].prediction.value > 0
        assert {region.verdict for region in report.regions} == {"inconclusive"}


def test_blast_matches_its_reference_values(reference):
    folder = reference("data/cube/single") / "blast.p64.r1"
    profile = read_ranks(folder / "profile.cubex")
    depth = np.array([len(region.callpath) for region in profile.regions])
    ends = [
        next((j for j in range(i + 1, len(depth)) if depth[j] <= depth[i]), len(depth))
        for i in range(len(depth))
    ]
    for name in ("excl.csv", "incl.csv"):
        with open(folder / name) as file:
            rows = list(csv.DictReader(file, skipinitialspace=True))
        assert {"time", "visits", "bytes_sent", "PAPI_TOT_INS"} <= profile.values.keys()
        for metric, values in profile.values.items():
            if name == "incl.csv":
                values = np.array([values[start:end].sum(axis=0) for start, end in enumerate(ends)])
            ours = [values[int(row["Cnode ID"]), int(row["Thread ID"])] for row in rows]
            assert ours == pytest.approx([float(row[metric]) for row in rows], rel=1e-5, abs=1e-9)


def test_block_counts_from_score_p_outlive_its_disturbed_times(reference):
    report = api.analyze(reference("data/cube/scorep-blocks"))
    under_step = {region.region.name: region for region in report.regions if "step" in region.region.callpath}
    for name, growth in {"linear": 4 * 2, "quadratic": 4 * 4, "per_rank": 4 * 2}.items():
        model = under_step[name].models["blocks"]
        assert model.value({"p": 2000, "n": 4e6}) / model.value({"p": 1000, "n": 1e6}) == pytest.approx(
            growth, rel=0.01
        )
        assert under_step[name].hazard == (name != "quadratic")
    assert "bottleneck" not in {region.verdict for region in report.regions}
    assert not under_step["MPI_Allreduce"].hazard
    assert any("oversubscribed" in warning for warning in report.warnings)


def test_lulesh_on_343_ranks_is_predicted_from_fewer(reference):
    everything = api.load(reference("data/cube/lulesh"))
    known = api.load([run.origin for run in everything.runs if run.point["p"] < 343])
    predicted = {
        region.region.id: region.prediction for region in api.analyze(known, "p=343,size=35").regions
    }
    (run,) = (k for k, run in enumerate(everything.runs) if run.point == {"p": 343, "size": 35})
    heaviest = np.argmax(everything.metrics["time"].maximum[:, run])
    measured = everything.metrics["time"].maximum[heaviest, run]
    assert predicted[everything.regions[heaviest].id].value == pytest.approx(measured, rel=0.1)
