"""scalejudge study: from a binary to an answer."""

import json
import shutil
import signal
import subprocess
from itertools import pairwise

import pytest
from cluster import wait_for
from hypothesis import given
from hypothesis import strategies as st
from toolchain import BIN, ROOT, build_text, scalejudge
from troubled import PROGRAM, profiles, starts

from scalejudge.analyzer.campaign.acceptance import Acceptance
from scalejudge.analyzer.campaign.folder import Campaign
from scalejudge.analyzer.campaign.ladders import ladders
from scalejudge.analyzer.campaign.recipe import Recipe
from scalejudge.analyzer.campaign.trials import Trials
from scalejudge.analyzer.support.errors import InputError

CHOOSY = """
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
static volatile double sum;
static void sweep(int n) { for (int i = 0; i < 1000 * n; i++) sum += i; }
int main(int argc, char **argv) {
  int p, n = atoi(argv[1]), edge = 1;
  MPI_Init(&argc, &argv);
  MPI_Comm_size(MPI_COMM_WORLD, &p);
  while (edge * edge < p) edge++;
  if (REFUSES) {
    puts("not with these values");
    MPI_Finalize();
    return STATUS;
  }
  sweep(n);
  return MPI_Finalize();
}
"""


def studied(folder, *words, status=0):
    done = scalejudge("study", "--json", "-", "-o", "runs", *words, cwd=folder, check=False)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def choosy(folder, refuses, status=1):
    return build_text(folder, CHOOSY.replace("REFUSES", refuses).replace("STATUS", str(status)))


@pytest.mark.parametrize("status", [1, 0])
def test_refused_rank_counts_are_learnt_whatever_the_exit_status(tmp_path, status):
    binary = choosy(tmp_path, "edge * edge != p", status)
    words = ["--param", "p=1..16", "--param", "n=100,200,400", "--", binary, "{n}"]
    report = studied(tmp_path, *words)
    assert report["measured"]["p"] == [1, 4, 9, 16]
    assert any("seems to need square(p)" in warning for warning in report["warnings"])
    refused = json.loads((tmp_path / "runs/study.json").read_text())["refused"]
    assert 1 <= len(refused) <= 4
    before = {log: log.stat().st_mtime_ns for log in (tmp_path / "runs/logs").glob("*.log")}
    assert studied(tmp_path, *words)["runs"] >= report["runs"]
    assert {log: log.stat().st_mtime_ns for log in before} == before


def test_a_failure_on_more_ranks_is_no_refusal(tmp_path):
    words = ["--param", "p=1,2,4", "--param", "n=100", "--", choosy(tmp_path, "p > 2"), "{n}"]
    report = studied(tmp_path, *words, status=3)
    assert [(each["point"]["p"], each["cause"]) for each in report["failed_runs"]] == [(4, "exit status 1")]


def test_a_program_that_never_works_is_quoted(tmp_path):
    words = ["study", "--param", "p=1,2", "--param", "n=1,2", "--", choosy(tmp_path, "1"), "{n}"]
    done = scalejudge(*words, cwd=tmp_path, check=False)
    assert done.returncode == 3 and "runs failed" in done.stderr and "not with these values" in done.stderr


def test_it_says_when_the_time_is_spent(tmp_path):
    words = [
        "--param",
        "n=100..800",
        "--at",
        "p=1000",
        "--minutes",
        "0.01",
        "--",
        choosy(tmp_path, "0"),
        "{n}",
    ]
    report = studied(tmp_path, *words)
    assert report["study"]["outcome"] == "out-of-time" and report["runs"] < 5


def test_an_interrupt_loses_no_run(tmp_path):
    words = ["--param", "p=1", "--param", "n=1,2,3", "--", build_text(tmp_path, PROGRAM), "{n}"]
    (tmp_path / "hang3").touch()
    process = subprocess.Popen([BIN / "scalejudge", "study", "-o", "runs", *words], cwd=tmp_path)
    wait_for(lambda: len(starts(tmp_path)) == 3)
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 130 and profiles(tmp_path) == ["p=1.n=1.r1", "p=1.n=2.r1"]
    (tmp_path / "hang3").unlink()
    assert studied(tmp_path, *words)["runs"] == len(starts(tmp_path)) - 1


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--at", "m=5"], "'m'"),
        (["--minutes", "soon"], "--minutes"),
        (["--where", "n > 900"], "--where"),
        (["--fail-on", "nonsense"], "nonsense"),
    ],
)
def test_a_mistake_costs_no_run(tmp_path, words, cause):
    binary = build_text(tmp_path, PROGRAM)
    done = scalejudge("study", "--param", "n=1..8", *words, "--", binary, "{n}", cwd=tmp_path, check=False)
    assert done.returncode == 2 and cause in done.stderr and not starts(tmp_path)


RULES = [
    lambda p, n: round(p ** (1 / 3)) ** 3 == p,
    lambda p, n: round(p**0.5) ** 2 == p,
    lambda p, n: p & (p - 1) == 0,
    lambda p, n: n % 8 == 0,
    lambda p, n: n % p == 0,
    lambda p, n: p >= 4,
]
POINTS = st.tuples(st.integers(1, 64), st.sampled_from([12, 16, 20, 24, 32, 64]))


@given(st.sampled_from(RULES), st.lists(POINTS, max_size=8))
def test_what_worked_stays_allowed_and_what_failed_is_not_tried_again(accepts, tried):
    runs = [({"p": p, "n": n}, accepts(p, n)) for p, n in tried]
    acceptance = Acceptance([run for run, works in runs if works], [run for run, works in runs if not works])
    assert [acceptance.allows(run) for run, _ in runs] == [works for _, works in runs]


@given(st.integers(1, 10**6), st.integers(1, 10**6))
def test_sizes_rise_from_one_end_of_their_range_to_the_other(low, width):
    rungs = ladders([f"n={low}..{low + width}"], [], 64)["n"]
    assert (rungs[0][0], rungs[-1][0]) == (low, low + width)
    assert all(max(lower) < min(upper) for lower, upper in pairwise(rungs))


def test_the_stored_refusals_open(tmp_path):
    folder = shutil.copytree(ROOT / "tests/data/version-1", tmp_path / "runs")
    campaign = Campaign(folder, Recipe(("./sample", "{n}")), [])
    trials = Trials(campaign, ["p", "n"], is_local=True)
    assert not trials.allows({"p": 1, "n": 40}) and trials.allows({"p": 4, "n": 40})
    (folder / "study.json").write_text("[")
    with pytest.raises(InputError, match=r"study\.json: damaged"):
        Trials(campaign, ["p", "n"], is_local=True)
