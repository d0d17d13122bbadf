"""Against the real Extra-P, in the environment that scripts/extrap-env makes. It has NumPy 1.26."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from synthetic import expectation, experiment, same_function

from scalejudge.analyzer import api
from scalejudge.analyzer.api import assess_code
from scalejudge.analyzer.extrap.launcher import main

PROGRAMS = Path(__file__).resolve().parents[2] / ".venv-extrap/bin"
PRINT = ("--disable-progress", "--print", "functions-python")


def run(program, *words):
    if not (PROGRAMS / "scalejudge-extrap").exists():
        pytest.skip("Extra-P is not installed; run scripts/extrap-env")
    environment = os.environ | {"QT_QPA_PLATFORM": "offscreen"}
    result = subprocess.run(
        [PROGRAMS / program, *words], capture_output=True, text=True, env=environment, timeout=120
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.split(), result.stderr


def test_our_models_and_verdicts_appear_in_extra_p(tmp_path):
    truth = "(n + 1)**3 + 50*n*p"
    measured = experiment({"main": {"time": f"1e-6*({truth})", "blocks": truth}})
    api.export(measured, tmp_path / "runs.txt")
    (tmp_path / "code.json").write_text(json.dumps(assess_code(expectation(measured, main="n**3")).to_json()))
    options = [
        "--expect",
        tmp_path / "code.json",
        "--report",
        tmp_path / "report.json",
        "--save-experiment",
        tmp_path / "saved",
    ]
    (time, blocks), verdicts = run("scalejudge-extrap", "--text", tmp_path / "runs.txt", *options, *PRINT)
    assert same_function(blocks, truth)
    assert same_function(time, f"1e-6*({truth})")
    assert "Verdict: unexpected-work, hazard" in verdicts
    assert json.loads((tmp_path / "report.json").read_text())["regions"][0]["verdict"] == "unexpected-work"
    assert len(run("extrap", "--experiment", tmp_path / "saved.extra-p", *PRINT)[0]) == 2


def test_one_parameter_and_extra_ps_own_modeler(tmp_path):
    api.export(experiment({"main": {"time": "1000/p + 0.5*p"}}, p=(4, 8, 16, 32, 64)), tmp_path / "runs.txt")
    (ours,), _ = run("scalejudge-extrap", "--text", tmp_path / "runs.txt", *PRINT)
    (theirs,), _ = run("scalejudge-extrap", "--text", tmp_path / "runs.txt", "--modeler", "default", *PRINT)
    assert same_function(ours, "1000/p + 0.5*p", "p")
    assert not same_function(theirs, ours, "p")


@pytest.mark.parametrize(
    ("format", "option"),
    [
        ("text", "--text"),
        ("json", "--json"),
        ("jsonl", "--json"),
        ("talpas", "--talpas"),
        ("extra-p", "--experiment"),
        ("cubex", "--cube"),
    ],
)
def test_extra_p_reads_what_we_export(tmp_path, format, option):
    api.export(experiment({"main": {"time": "3 + 2*p*n"}}, repeat=2), tmp_path / "out", format)
    (model,), _ = run("extrap", option, tmp_path / "out", *PRINT)
    assert same_function(model, "3 + 2*p*n")


@pytest.mark.parametrize("options", [[], ["--keep-values"]])
def test_we_read_what_extra_p_saves(tmp_path, options):
    measured = experiment({"main": {"time": "p"}}, repeat=4, noise=0.2, p=(4, 8, 16, 32, 64))
    api.export(measured, tmp_path / "runs.txt")
    run("extrap", "--text", tmp_path / "runs.txt", *options, "--save-experiment", tmp_path / "saved", *PRINT)
    before, after = (
        e.metrics["time"].maximum.reshape(5, 4) for e in (measured, api.load(tmp_path / "saved.extra-p"))
    )
    assert after.mean(axis=1) == pytest.approx(before.mean(axis=1))
    assert after.std(axis=1) == pytest.approx(before.std(axis=1))
    assert np.array_equal(after, before) == bool(options)


WINDOW = """
import sys
from scalejudge.analyzer.extrap import modeler
try:
    from PySide6.QtWidgets import QApplication
    from extrap.extrap import extrapgui
except ImportError:
    sys.exit(print("no-Qt"))
application = QApplication([])
modeler.register()
window, _ = extrapgui.main(args=["--text", sys.argv[1]], test=True)
sys.excepthook = sys.__excepthook__
selector = window.modeler_widget._model_selector
selector.setCurrentIndex(selector.findText("scalejudge"))
window.modeler_widget.remodel()
(model,) = window.getExperiment().modelers[-1].models.values()
print(len(model.hypothesis.function.compound_terms), model.annotations[0].content())
"""


def test_the_window_offers_the_modeler_and_shows_its_verdict(tmp_path):
    api.export(experiment({"main": {"time": "n**3 + 50*n*p"}}), tmp_path / "runs.txt")
    words, errors = run("python", "-c", WINDOW, tmp_path / "runs.txt")
    if words == ["no-Qt"]:
        pytest.skip("Qt's system libraries are absent")
    assert words[:3] == ["2", "Verdict:", "unchecked"]
    assert "Traceback" not in errors


def test_without_extra_p_the_launcher_says_how_to_get_it(capsys):
    assert main(["--text", "runs.txt"]) == 2
    assert 'pip install ".[extrap]"' in capsys.readouterr().err
