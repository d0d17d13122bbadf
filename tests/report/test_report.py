import json
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import pytest
from synthetic import expectation, experiment, partly_timed
from toolchain import ROOT, build, scalejudge

from scalejudge.analyzer import api
from scalejudge.analyzer.api import assess, assess_code
from scalejudge.analyzer.cli.main import main
from scalejudge.analyzer.data.regions import Expected, Hole
from scalejudge.analyzer.report import markdown
from scalejudge.analyzer.support import phrases

SAMPLE = Path(__file__).with_name("schema-1.json")
MARKUP = "f<script>[bold]{{7*7}}\x1b[2J"


def sample_report():
    regions = {
        "main": {"time": "1e-6*n", "blocks": "100*n"},
        "main/search": {"time": "1e-6*n*p", "blocks": "100*n*p"},
        "main/MPI_Allreduce": {"time": "1e-4*p", "visits": "10", "bytes": "80"},
    }
    measured = experiment(regions, memory="1e6*n")
    reduction = Expected("log2(p)", "log2(p)", "proved", calls="1", bytes="1")
    return assess(measured, expectation(measured, main="n", search="n", MPI_Allreduce=reduction), "p=4096")


def assert_holds(new, old, where="report"):
    """Fields may be added, but what the sample has must stay as it is."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert_holds(new[key], value, f"{where}.{key}")
    elif isinstance(old, list):
        assert len(new) == len(old), where
        for index, value in enumerate(old):
            assert_holds(new[index], value, f"{where}[{index}]")
    elif where.endswith((".verdict", ".cause", ".id", ".kind", ".source", ".bound", ".schema", ".hazard")):
        assert new == old, where
    else:
        assert type(new) is type(old) or {type(new), type(old)} == {int, float}, where


def test_the_stored_format_has_not_changed():
    assert_holds(json.loads(json.dumps(sample_report().to_json())), json.loads(SAMPLE.read_text()))


def test_the_first_screen_says_what_where_why_and_how_sure(capsys):
    api.print_report(sample_report())
    screen = " ".join(" ".join(capsys.readouterr().out.splitlines()[:24]).split())
    for words in (
        "1. unexpected-work: search",
        "app.c:20",
        "but the code says n",
        "655 ms",
        "fits them exactly",
    ):
        assert words in screen


def test_names_stay_text(capsys):
    report = assess(experiment({MARKUP: {"time": "p*n", "blocks": "n"}}))
    api.print_report(report)
    screen = capsys.readouterr().out
    assert "f<script>[bold]{{7*7}}" in screen
    assert "\x1b" not in screen

    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.extend([tag, *dict(attributes)])
    parser.handle_data = texts.append
    parser.feed(api.render_html(report))
    assert any(MARKUP in text for text in texts)
    assert tags.count("script") == 2 and "src" not in tags
    assert tags.count("href") == tags.count("download") == 2  # the curve's files


def test_a_report_of_the_code_alone(capsys):
    measured = experiment({"main": {"time": "1"}, "main/f": {"time": "1"}})
    code = expectation(measured, main="n*p", f=Expected(None, None, "unknown", reason="a list"))
    code = replace(code, holes=(Hole("h", "f", "app.c", 21, "walks a list", (measured.regions[1].id,)),))
    report = assess_code(code)
    document = report.to_json()
    assert [(r["prediction"], r["verdict"], r["hazard"]) for r in document["regions"]] == [
        (None, None, True),
        (None, None, False),
    ]
    assert document["holes"][0]["line"] == 21
    api.print_report(report)
    assert "app.c:21 in f (1 call path): walks a list" in capsys.readouterr().out
    assert "walks a list" in api.render_html(report)


def test_a_dataframe_has_a_row_a_region():
    frame = sample_report().to_dataframe()
    assert list(frame["name"]) == ["search", "MPI_Allreduce", "main"]
    assert frame.iloc[0]["prediction"] == pytest.approx(1e-6 * 160 * 4096)
    assert frame.iloc[0]["model.blocks"] == "100*n*p"


@pytest.fixture
def runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    api.export(experiment({"f": {"time": "n*p", "basic_blocks": "n*p"}}), "runs.txt")
    return "runs.txt"


def test_json_on_standard_output_stands_alone(runs, capsys):
    assert main(["analyze", runs, "--json", "-", "--html", "out/report.html", "--at", "p=128"]) == 0
    document = json.loads(capsys.readouterr().out)
    assert document == api.analyze(runs, {"p": 128}).to_json()
    assert document["regions"][0]["models"]["blocks"]["expr"] == "n*p"
    assert "n*p" in Path("out/report.html").read_text()


@pytest.mark.parametrize(
    ("options", "status"),
    [
        (["--fail-on", "bottleneck,unexpected-work"], 0),
        (["--fail-on", "bottleneck, hazard"], 1),
        (["--fail-on", "slow"], 2),
        (["--at", "q=2"], 2),
        (["--bind", "n"], 2),
        (["--json", "runs.txt/x"], 2),
        (["--json", "runs.txt"], 2),
    ],
)
def test_exit_status(runs, options, status):
    assert main(["analyze", runs, *options]) == status
    assert Path(runs).read_text().startswith("PARAMETER")


def test_settings_come_from_the_environment_too(runs, monkeypatch, capsys):
    monkeypatch.setenv("SCALEJUDGE_AT", "p=256")
    monkeypatch.setenv("SCALEJUDGE_FAIL_ON", "hazard")
    assert main(["analyze", runs, "--json", "-"]) == 1
    assert json.loads(capsys.readouterr().out)["at"] == {"p": 256, "n": 160}


def test_a_region_without_a_prediction_is_named_and_counts_as_no_zero(capsys):
    report = assess(partly_timed(), None, "p=64,n=100")
    document = report.to_json()
    assert [(r["callpath"][-1], r["share"], r["refusal"]) for r in document["regions"]] == [
        ("solve", pytest.approx(0.75), None),
        ("main", pytest.approx(0.25), None),
        ("untimed", None, "no run measured its time"),
    ]
    assert document["regions"][-1]["prediction"] is None and report.regions[-1].prediction is None
    whole = document["whole_run"]
    assert (whole["prediction"]["value"], whole["left_out"]) == (pytest.approx(0.4), 1)
    api.print_report(report)
    for text in (" ".join(capsys.readouterr().out.split()), markdown.render(report)):
        assert "at least 400 ms" in text and "without the regions that have no prediction" in text
        assert "No prediction for untimed, since no run measured its time" in text


def test_diff_takes_a_missing_prediction_for_no_saving(tmp_path, capsys):
    document = assess(experiment({"main": {"time": "n"}, "main/f": {"time": "9*n"}})).to_json()
    (tmp_path / "old.json").write_text(json.dumps(document))
    document["regions"][0]["prediction"] = None
    (tmp_path / "new.json").write_text(json.dumps(document))
    assert main(["diff", str(tmp_path / "old.json"), str(tmp_path / "new.json"), "--json", "-"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["changes"] == [] and "no prediction for f" in " ".join(result["warnings"])


@pytest.mark.parametrize(
    ("name", "folded"),
    [
        ("fe::solve<fe::Matrix<double, int>, fe::Vector<double>>", "fe::solve<...>"),
        ("Grid<double, 3>::at", "Grid<...>::at"),
        ("Grid<double, 3>::operator<<", "Grid<...>::operator<<"),
        ("Grid<double, 3>::operator->", "Grid<...>::operator->"),
        ("void fe::sum<Vector<double> >(Vector<double> const&, int)", "fe::sum<...>"),
        ("dot<int>", "dot<int>"),
        ("a < b", "a < b"),
    ],
)
def test_template_arguments_are_folded(name, folded):
    assert phrases.short(name) == folded


def test_every_form_quotes_the_line_unless_told_not_to(tmp_path):
    build(ROOT / "apps/cg.c", tmp_path / "cg", "-DPLANT_FAULT")
    scalejudge(
        "run", "--param", "p=1,2,4", "--param", "n=100", "-o", "runs", "--", "./cg", "{n}", cwd=tmp_path
    )
    for options in ([], ["--no-source"]):
        words = ["analyze", "runs", "--at", "p=1e7", "--markdown", "r.md", "--html", "r.html", *options]
        forms = [
            scalejudge(*words, cwd=tmp_path).stdout,
            *(path.read_text() for path in tmp_path.glob("r.*")),
        ]
        for form in forms:
            assert ("MPI_Allgather(" in form) != bool(options)
            assert form.index("memory in main") < form.index("hazard: ")
