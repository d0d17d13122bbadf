"""scalejudge run: grids, failures, interrupts and resuming."""

import os
import signal
import subprocess
import time

import pytest
from toolchain import BIN, build_text, run, scalejudge
from troubled import PROGRAM, profiles, starts

from scalejudge.analyzer.campaign.grid import jobs_of, parse_grid
from scalejudge.analyzer.campaign.recipe import Recipe
from scalejudge.analyzer.support.errors import InputError

GRID = ["run", "--param", "n=1,2,3", "-o", "runs"]


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    return build_text(tmp_path_factory.mktemp("campaign"), PROGRAM)


def test_failures_are_reported_and_retried_alone(binary, tmp_path):
    (tmp_path / "fail1").touch(), (tmp_path / "hang2").touch()
    done = scalejudge(*GRID, "--timeout", "5", "--", binary, "{n}", cwd=tmp_path, check=False)
    assert done.returncode == 3
    assert "p=1.n=1.r1: exit status 1" in done.stderr and "p=1.n=2.r1: timed out after 5 s" in done.stderr
    assert profiles(tmp_path) == ["p=1.n=3.r1"]
    (tmp_path / "fail1").unlink(), (tmp_path / "hang2").unlink()
    scalejudge(*GRID, "--", binary, "{n}", cwd=tmp_path)
    assert [n for n, _ in starts(tmp_path)] == ["1", "2", "3", "1", "2"]
    assert len(profiles(tmp_path)) == 3


@pytest.mark.parametrize("request_", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_ends_the_job_and_loses_no_run(binary, tmp_path, request_):
    (tmp_path / "hang2").touch()
    process = subprocess.Popen(
        [BIN / "scalejudge", *GRID, "--", binary, "{n}"],
        cwd=tmp_path,
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while process.poll() is None and len(starts(tmp_path)) < 2:
        time.sleep(0.05)
    assert (
        "another `scalejudge run`" in scalejudge(*GRID, "--", binary, "{n}", cwd=tmp_path, check=False).stderr
    )
    process.send_signal(request_)
    assert process.wait(60) == 130
    assert not os.path.exists(f"/proc/{starts(tmp_path)[1][1]}/cwd")
    (tmp_path / "hang2").unlink()
    assert "1 of 3 runs are already" in scalejudge(*GRID, "--", binary, "{n}", cwd=tmp_path).stderr
    assert [n for n, _ in starts(tmp_path)] == ["1", "2", "2", "3"]


def test_a_folder_holds_one_campaign(binary, tmp_path):
    scalejudge("run", "--param", "n=1", "-o", "runs", "--", binary, "{n}", cwd=tmp_path)
    other = scalejudge(*GRID, "--", binary, "{n}", "extra", cwd=tmp_path, check=False)
    assert other.returncode == 2 and "differ in their command" in other.stderr
    rebuilt = build_text(tmp_path, PROGRAM, "-O1")
    run("cp", rebuilt, tmp_path / "app")
    scalejudge("run", "--param", "n=1", "-o", "again", "--", "./app", "{n}", cwd=tmp_path)
    run("cp", binary, tmp_path / "app")
    other = scalejudge(
        "run", "--param", "n=2", "-o", "again", "--", "./app", "{n}", cwd=tmp_path, check=False
    )
    assert other.returncode == 2 and "differ in their build" in other.stderr


def test_arguments_stay_literal():
    (job,) = jobs_of(
        parse_grid(["n = 1e6", "p=4"]),
        1,
        Recipe(("a b;$(c)", "{n}", "-x={n/p}", "${n}", "{}", "{{n}}", '{"n": 1}')),
    )
    assert job.command == ("a b;$(c)", "1000000", "-x=250000", "${n}", "{}", "{n}", '{"n": 1}')


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["n"], "its values"),
        (["n=1,x"], "'x'"),
        (["p=1.5"], "whole"),
        (["n=0"], "positive"),
        (["n=1", "n=2"], "twice"),
        (["2n=1"], "cannot name"),
        (["n=nan"], "positive"),
    ],
)
def test_a_bad_grid_names_its_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        parse_grid(options)
