"""Markdown and JUnit XML, read back by other people's parsers."""

from dataclasses import replace
from pathlib import Path

from hypothesis import example, given, settings
from hypothesis import strategies as st
from junitparser import JUnitXml
from markdown_it import MarkdownIt
from synthetic import experiment

from scalejudge.analyzer import api
from scalejudge.analyzer.api import assess
from scalejudge.analyzer.cli.main import main
from scalejudge.analyzer.report import junit, markdown
from scalejudge.analyzer.support import phrases

REGIONS = {
    "fine": {"time": "n", "blocks": "n"},
    "grows": {"time": "n*p", "blocks": "n*p"},
    "timed": {"time": "n"},
}
PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
AWKWARD = st.text("ab1 .-+=#>*_`|\\[]()<>&;!@~:\n\x1b\ud800", max_size=30)


def test_junit_fails_what_trips_the_gate_and_skips_what_is_unchecked(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    api.export(experiment(REGIONS), "runs.json")
    assert main(["analyze", "runs.json", "--fail-on", "hazard", "--junit", "j.xml", "--markdown", "-"]) == 1
    (suite,) = results = JUnitXml.fromfile("j.xml")
    assert (results.tests, results.failures, results.skipped) == (3, 1, 1)
    assert {case.name: [type(result).__name__ for result in case.result] for case in suite} == {
        "hazard: grows": ["Failure"],
        "fine": [],
        "timed": ["Skipped"],
    }
    page = PARSER.render(capsys.readouterr().out)
    assert (
        page.startswith("<h2>") and "<strong>1. hazard: grows</strong>" in page and "<code>n*p</code>" in page
    )
    assert (
        main(["analyze", "runs.json", "--junit", "j.xml"]) == 0
        and "<failure" not in Path("j.xml").read_text()
    )
    assert main(["analyze", "runs.json", "--junit", "x", "--markdown", "x"]) == 2


@settings(max_examples=400)
@given(AWKWARD)
@example("1. @all #12 <b> *a* `")
def test_any_text_stays_text_in_markdown(content):
    wanted = " ".join(phrases.printable(content).split())
    for written in (markdown.text(content), markdown.code(content)):
        for document in (f"- {written}", markdown.table(["h"], [[written]])):
            inlines = [token for token in PARSER.parse(document) if token.type == "inline"]
            parts = inlines[-1].children if wanted else []
            assert {part.type for part in parts} <= {"text", "code_inline"}
            assert "".join(part.content for part in parts) == wanted
            assert not any(part.type == "text" and set("@#!") & set(part.content) for part in parts)


REPORT = assess(experiment(REGIONS))


@given(AWKWARD | st.text())
def test_any_name_gives_valid_xml_with_distinct_tests(name):
    entries = [replace(e, region=replace(e.region, callpath=(name,), file=name)) for e in REPORT.regions]
    text = junit.render([junit.suite(name, replace(REPORT, regions=entries), ["hazard"])])
    (suite,) = JUnitXml.fromstring(text.encode())
    assert len({case.name for case in suite}) == 3
