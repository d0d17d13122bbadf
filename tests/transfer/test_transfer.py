"""`scalejudge transfer`, on machines made from formulas."""

import json
import math

import pytest
from synthetic import experiment

from scalejudge.analyzer import api
from scalejudge.analyzer.cli.main import main
from scalejudge.analyzer.transfer.composition import TimeComposition
from scalejudge.analyzer.transfer.forecast import forecast

GRID = {"p": (4, 16, 64, 256), "n": (10, 100, 1000, 10000)}
THREE = [{"p": 4.0, "n": 10000.0}, {"p": 256.0, "n": 10.0}, {"p": 64.0, "n": 1000.0}]
NEW = (0.5, 3.0, 6.0)


def machine(computation=1.0, latency=1.0, bandwidth=1.0, **options):
    regions = {
        "main": {"time": f"{computation}*2e-7*n", "blocks": "100*n"},
        "main/MPI_Allreduce": {"time": f"{latency}*4e-5*log2(p)", "visits": "20", "bytes": "160"},
        "main/MPI_Allgather": {
            "time": f"{latency}*2e-5*log2(p) + {bandwidth}*8e-9*n*p",
            "visits": "10",
            "bytes": "80*n*p",
        },
    }
    return experiment(regions, **options)


def truth(p, n):
    return NEW[0] * 2e-7 * n + NEW[1] * 6e-5 * math.log2(p) + NEW[2] * 8e-9 * n * p


def carried(points, noise=0.0, seed=0, at=None):
    study = machine(noise=noise, seed=seed, repeat=3, **GRID)
    return forecast(
        TimeComposition(study, api.analyze(study, at)),
        machine(*NEW, points=points, noise=noise, seed=seed + 1),
    )


def test_the_three_resources_are_calibrated_apart():
    result = carried(THREE, at="p=4096,n=50")
    assert [factor.value for factor in result.factors.values()] == pytest.approx(NEW, rel=0.06)
    for row in (*result.grid, result.target):
        assert row.after.value == pytest.approx(truth(**row.point), rel=0.04)


def test_intervals_hold_under_noise():
    rows = [row for seed in range(0, 12, 2) for row in carried(THREE, 0.15, seed).grid]
    assert sum(row.after.low <= truth(**row.point) <= row.after.high for row in rows) >= 0.85 * len(rows)
    assert max(row.after.high / row.after.low for row in rows) < 1.8


def test_what_one_run_cannot_show_is_unknown():
    result = carried([{"p": 4.0, "n": 10.0}])
    assert result.factors["bandwidth"] is None and "bandwidth   unknown" in result.text()
    assert result.target.after.high > 5 * result.target.after.low


def test_a_run_outside_the_study_is_compared_with_its_models():
    result = carried([*THREE[:2], {"p": 128.0, "n": 3000.0}])
    assert "its models stand in" in result.warnings[-1]
    assert result.target.after.value == pytest.approx(truth(256, 10000), rel=0.05)


def test_the_command_proposes_runs_then_uses_them(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    api.export(machine(**GRID), "study.json")
    assert main(["transfer", "study.json", "--plan", "-"]) == 0
    runs = json.loads(capsys.readouterr().out)["runs"]
    assert {run["purpose"] for run in runs} == {"computation", "latency", "bandwidth"}
    api.export(machine(*NEW, points=[run["point"] for run in runs]), "new.json")
    assert main(["transfer", "study.json", "new.json", "--json", "-"]) == 0
    whole = json.loads(capsys.readouterr().out)["whole_run"]["prediction"]
    assert whole["low"] < truth(256, 10000) < whole["high"]

    api.export(experiment({"other": {"time": "n"}}, points=THREE), "other.json")
    for words, cause in [
        (["new.json", "study.json"], "comes first"),
        (["study.json", "other.json"], "same code"),
    ]:
        assert main(["transfer", *words]) == 2 and cause in capsys.readouterr().err
