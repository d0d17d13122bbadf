"""Every name that docs/api.md gives, and no other. One leaves only with an upgrade step in CHANGELOG.md."""

import inspect
import re

import pytest
from synthetic import assuming, expectation, experiment
from toolchain import ROOT

from scalejudge.analyzer import api
from scalejudge.analyzer.api import assess
from scalejudge.analyzer.data.regions import Judgement

REQUIRED = inspect.Parameter.empty
FUNCTIONS = {
    "analyze": {"inputs": REQUIRED, "at": None, "bind": ()}
    | dict.fromkeys(("llm", "network", "efficiency", "steps")),
    "load": {"inputs": REQUIRED, "cores": None},
    "export": {"experiment": REQUIRED, "destination": REQUIRED, "format": None, "license": None},
    "print_report": {"report": REQUIRED, "source": True},
    "render_html": {"report": REQUIRED, "source": True, "name": None},
}
TYPES = {
    "Report": "parameters at regions warnings holes whole_run peak_memory simulated to_json to_dataframe"
    " findings scaling",
    "RegionReport": "region expected models prediction basis share best_p views verdict cause hazard"
    " hazard_reason findings borne_out refusal",
    "Region": "id callpath name kind file line",
    "Expected": "expr per_visit source bound assumes reason calls bytes judgement",
    "Model": "expr value exact residual noise misfit regime",
    "Prediction": "value low high",
    "Finding": "verdict cause message certainty evidence culprit rule severity site remedy first_p"
    " fingerprint",
    "Experiment": "parameters regions warnings",
}
JUDGEMENT = "model reason votes samples holes"
SCALING, ROW = "kind threshold efficient_up_to rows", "ranks time source speedup efficiency core_hours"
COLUMNS = "callpath name kind file line verdict cause hazard expected prediction low high share model.time"


@pytest.fixture(scope="module")
def instances():
    measured = experiment({"main": {"time": "1e-3*n*p", "blocks": "n*p"}}, memory="1e6*n")
    claim = api.Expected(
        "n",
        "n",
        "llm",
        assumptions=assuming("1 <= n"),
        judgement=Judgement("model", "why", 1, 1, trusted=True),
    )
    report = assess(measured, expectation(measured, main=claim), "p=128")
    (entry,) = report.regions
    parts = entry.region, entry.expected, entry.models["time"], entry.prediction, entry.findings[0]
    return dict(zip(TYPES, (report, entry, *parts, measured), strict=True))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_takes_what_it_took(name):
    found = [(each.name, each.default) for each in inspect.signature(getattr(api, name)).parameters.values()]
    released = list(FUNCTIONS[name].items())
    assert found[: len(released)] == released
    assert all(default is not REQUIRED for _, default in found[len(released) :])


@pytest.mark.parametrize("name", TYPES)
def test_a_type_has_the_fields_that_it_had(instances, name):
    assert isinstance(instances[name], getattr(api, name))
    assert [field for field in TYPES[name].split() if not hasattr(instances[name], field)] == []


def test_the_fields_hold_what_they_held(instances):
    report, expected = instances["Report"], instances["Expected"]
    assert all(hasattr(expected.judgement, field) for field in JUDGEMENT.split())
    assert all(hasattr(report.scaling, field) for field in SCALING.split())
    assert all(hasattr(report.scaling.rows[0], field) for field in ROW.split())
    assert expected.assumes == ("1 <= n",) and isinstance(instances["RegionReport"].basis, str)
    value, low, high = instances["Prediction"]
    assert low <= value == pytest.approx(instances["Model"].value(report.at)) and value <= high
    assert report.whole_run.prediction.value == pytest.approx(20.48)
    assert report.peak_memory.prediction.value == pytest.approx(1.6e8)
    frame = report.to_dataframe()
    assert frame.index.name == "id" and set(COLUMNS.split()) <= set(frame.columns)
    with pytest.raises(api.InputError):
        api.analyze(instances["Experiment"], {"q": 1})


def test_the_page_promises_no_name_that_is_not_pinned():
    rows = re.findall(r"^\| `(\w+)(.*)$", (ROOT / "docs/api.md").read_text(), re.M)
    assert {name for name, _ in rows} == {*FUNCTIONS, *TYPES} - {"render_html"}  # which shares a row
    for name, rest in (row for row in rows if row[0] in TYPES):
        pinned = " ".join([TYPES[name], JUDGEMENT, SCALING, ROW, *FUNCTIONS]).split()
        assert set(re.findall(r"`(\w+)[`(]", rest)) <= set(pinned)
    assert {*FUNCTIONS, *TYPES, "InputError"} <= set(api.__all__)
