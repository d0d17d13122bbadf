"""Every form of the report, and the gate, tells of the same findings."""

import json
import re
from pathlib import Path

import pytest
from junitparser import Failure, JUnitXml
from sarif_pydantic import Sarif
from toolchain import build, scalejudge

from scalejudge.analyzer import api

SOURCE = """#include <mpi.h>
#include <stdlib.h>
volatile long spare;
void note(int n) { for (int i = 0; i < n; i++) spare += i; }
void balance(int ranks, int n) {
  for (int r = 0; r < ranks; r++) note(n); // drives another function
}
void count(int ranks) {
  for (int r = 0; r < ranks; r++) spare++;
  for (int r = 0; r < ranks; r++) spare--;
}
int main(int argc, char **argv) {
  int rank, ranks, n = atoi(argv[1]), got;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_Sendrecv(&rank, 1, MPI_INT, rank, 64 * rank, &got, 1, MPI_INT, rank, MPI_ANY_TAG, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
  balance(ranks, n);
  count(ranks);
  return MPI_Finalize();
}
"""
AT = "--at=p=100000"


def measured(folder, text):
    (folder / "src").mkdir(parents=True)
    (folder / ".git").mkdir()
    (folder / "src/my app.c").write_text(text)
    binary = build(folder / "src/my app.c", folder / "app", "-O1")
    scalejudge(
        "run", "--param=p=2,3,4", "--param=n=9000,18000,36000", "-o", folder / "runs", "--", binary, "{n}"
    )
    return folder


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return measured(tmp_path_factory.mktemp("project"), SOURCE)


def findings(project, **variables):
    return json.loads(scalejudge("analyze", "runs", AT, "--json=-", cwd=project, env=variables).stdout)[
        "findings"
    ]


def test_the_screen_json_junit_sarif_and_the_gate_agree(project, tmp_path):
    forms = {name: tmp_path / name for name in ("json", "junit", "sarif", "markdown", "html")}
    words = [f"--{name}={path}" for name, path in forms.items()]
    done = scalejudge(
        "analyze", "../runs", AT, "--fail-on=limit,hazard", *words, cwd=project / "src", check=False
    )
    report = json.loads(forms["json"].read_text())
    listed = report["findings"]
    decided = [each for each in listed if each["rule"] != "inconclusive"]
    assert [(each["rule"], each["severity"], each["line"], each["expr"]) for each in decided] == [
        ("mpi-tag", "breaks", 17, "64*p - 64"),
        ("hazard", "slows", 6, "p"),
        ("hazard", "note", 9, "p"),
    ]
    assert [each["line"] for each in decided[2]["related"]] == [10] and len(decided[1]["regions"]) == 2
    assert [(each["kind"], each["message"]) for each in report["limits"]] == [
        ("mpi-tag", listed[0]["message"])
    ]

    assert done.returncode == 1
    assert re.findall(r"--fail-on (.*)", done.stderr) == ["limit: 1 finding", "hazard: 2 findings"]
    for text in (done.stdout, forms["markdown"].read_text(), forms["html"].read_text()):
        places = [text.index(each["title"].removeprefix("hazard: ")) for each in decided]
        assert places == sorted(places)
    (suite,) = JUnitXml.fromfile(str(forms["junit"]))
    assert [case.name for case in suite][: len(decided)] == [each["title"] for each in decided]
    assert sum(isinstance(result, Failure) for case in suite for result in case.result) == len(decided)

    sarif = json.loads(forms["sarif"].read_text())
    assert Sarif.model_validate(sarif).version == "2.1.0"
    results = sarif["runs"][0]["results"]
    assert [(each["ruleId"], *each["partialFingerprints"].values()) for each in results] == [
        (each["rule"], each["fingerprint"]) for each in listed
    ]
    assert [each["level"] for each in results[:3]] == ["error", "warning", "note"]
    assert results[0]["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "src/my%20app.c", "uriBaseId": "SRCROOT"},
        "region": {"startLine": 17},
    }


def test_a_fingerprint_survives_moved_lines_and_another_checkout(project, tmp_path):
    before, after = findings(project), findings(measured(tmp_path, f"\n\n{SOURCE}"))
    assert len({each["fingerprint"] for each in before}) == len(before)
    assert [(each["fingerprint"], each["line"] + 2) for each in before[:3]] == [
        (each["fingerprint"], each["line"]) for each in after[:3]
    ]


@pytest.mark.parametrize(
    ("accept", "left"),
    [("mpi-tag", [6, 9]), ("hazard balance", [17, 9]), ("hazard, main", []), ("balance, count", [17, 6, 9])],
)
def test_what_is_accepted_leaves_the_list_and_only_a_limit_needs_no_rule(project, accept, left):
    found = findings(project, SCALEJUDGE_ACCEPT=accept)
    assert [each["line"] for each in found if each["rule"] != "inconclusive"] == left


def test_a_regions_findings_are_those_of_the_list():
    report = api.analyze(Path(__file__).parents[1] / "data/version-2/p=2.n=40.r1.sjprofile")
    own = [finding for entry in report.regions for finding in entry.findings]
    assert own and all(any(finding is each for each in report.findings) for finding in own)
