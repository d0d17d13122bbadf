import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from browser import chromium, opened
from cluster import wait_for
from hypothesis import given
from hypothesis import strategies as st
from junitparser import JUnitXml
from synthetic import experiment
from toolchain import BIN, ROOT, scalejudge
from troubled import PROGRAM, starts

from scalejudge.analyzer import api
from scalejudge.analyzer.batch.manifest import read_manifest

BATCH = """
at = "p=256"

[[experiment]]
name = "<b>imported</b> | x"
inputs = "data/*.txt"
fail_on = "hazard"

[[experiment]]
name = "missing"
inputs = ["nowhere"]

[[experiment]]
name = "misspelt"
input = "data"

[[experiment]]
name = "unbuilt"
build = "echo no rule; false"
command = "./app"
param = { p = 1 }

[[experiment]]
name = "../built"
directory = "app"
build = ["scalejudge-mpicc program.c -o program"]
command = ["./program", "{n}"]
param = { p = 1, n = [1, 2, 3] }
"""


@pytest.fixture
def folder(tmp_path):
    api.export(experiment({"f": {"time": "n*p", "blocks": "n*p"}}), tmp_path / "data/runs.txt")
    (tmp_path / "app").mkdir()
    (tmp_path / "app/program.c").write_text(PROGRAM)
    (tmp_path / "batch.toml").write_text(BATCH)
    return tmp_path


def test_a_failure_does_not_stop_the_rest(folder):
    (folder / "app/fail2").touch()
    options = ["-o", folder / "out", "-j", "2", "--junit", folder / "j.xml", "--markdown", "-"]
    options += ["--sarif", folder / "findings.sarif"]
    done = scalejudge("batch", folder / "batch.toml", *options, check=False)
    assert done.returncode == 3 and "Traceback" not in done.stderr
    assert "batch.toml:13: unknown key 'input'; did you mean inputs?" in done.stderr
    assert "| misspelt | failed |" in done.stdout
    assert json.loads((folder / "out/b-imported-b-x/report.json").read_text())["at"]["p"] == 256
    assert (folder / "out/unbuilt/build.log").read_text() == "no rule\n"
    results = JUnitXml.fromfile(str(folder / "j.xml"))
    assert (results.failures, results.errors) == (1, 4)
    first, *_ = json.loads((folder / "findings.sarif").read_text())["runs"]
    assert "hazard" in [each["ruleId"] for each in first["results"]]
    with chromium() as browser, opened(browser, folder / "out/index.html") as page:
        statuses = page.locator("td.verdict").all_inner_texts()
        assert statuses == ["tripped hazard", "failed", "failed", "failed", "incomplete"]
        page.get_by_role("link", name="<b>imported</b> | x").click()
        assert page.inner_text("h1") == "What stops <b>imported</b> | x from scaling"
        page.get_by_role("link", name="All reports").click()
        assert page.get_by_role("link", name="build.log").get_attribute("href") == "unbuilt/build.log"

    (folder / "app/fail2").unlink()
    scalejudge("batch", folder / "batch.toml", "-o", folder / "out", "--only", "../built")
    assert [n for n, _ in starts(folder / "app")] == ["1", "2", "3", "2"]


def test_a_range_makes_a_study_and_a_size_in_the_build_makes_a_binary_for_each(tmp_path):
    (tmp_path / "source").write_text(PROGRAM.replace("atoi(argv[1])", "N"))
    (tmp_path / "batch.toml").write_text("""
        [[experiment]]
        name = "app"
        build = ["mv source app.c", "scalejudge-mpicc -DN={n} app.c -o app"]
        command = "./app"
        param = { p = 1, n = "10..30" }
        at = "n=1000"
    """)
    scalejudge("batch", "batch.toml", "-o", "out", cwd=tmp_path)
    report = json.loads((tmp_path / "out/app/report.json").read_text())
    assert report["study"]["message"] in (tmp_path / "out/app/report.md").read_text()
    (barrier,) = (region for region in report["regions"] if region["kind"] == "mpi")
    assert barrier["expected"]["calls"] == "n" and barrier["predicted"]["visits"]["value"] == pytest.approx(
        1000
    )


def test_the_flag_overrules_the_files_gate(folder):
    words = ["batch", "batch.toml", "-o", "out", "--only", "<b>imported</b> | x"]
    assert scalejudge(*words, cwd=folder, check=False).returncode == 1
    assert scalejudge(*words, "--fail-on", "bottleneck", cwd=folder, check=False).returncode == 0


def test_an_interrupt_ends_the_running_job(folder):
    (folder / "app/hang1").touch()
    batch = subprocess.Popen([BIN / "scalejudge", "batch", "batch.toml", "-o", "out"], cwd=folder)
    ((_, pid),) = wait_for(lambda: starts(folder / "app"))
    batch.send_signal(signal.SIGTERM)
    assert batch.wait(60) == 130
    wait_for(lambda: not os.path.exists(f"/proc/{pid}/cwd"), 30)


def test_the_stored_sample_opens():
    imported, run = read_manifest(ROOT / "tests/data/version-1/batch.toml")
    assert (imported.at, imported.gates) == ("p=64", ("bottleneck", "unexpected-work"))
    assert (run.slug, run.at, run.command) == ("sample-run-anew", "p=4096", ("./sample", "{n}"))
    assert run.run_options == ("--param=p=1,2", "--param=n=10,20", "--repeat=2")


KEYS = st.sampled_from(
    ["name", "inputs", "command", "param", "cores", "fail_on", "directory", "at", "version"]
)
VALUES = st.sampled_from(
    ['"a"', '"\'"', "1", "[]", "[1, [2]]", "{p = [1]}", "true", "1979-05-27", '"~x\\u0000"']
)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return Path(tmp_path_factory.mktemp("batch"), "batch.toml")


@given(st.lists(st.just("[[experiment]]") | st.tuples(KEYS, VALUES).map(" = ".join), max_size=8))
def test_any_file_is_read_or_refused_by_name(scratch, lines):
    scratch.write_text("\n".join(["[[experiment]]", *lines]))
    try:
        entries = read_manifest(scratch)
    except api.InputError as error:
        assert str(scratch) in str(error)
    else:
        assert len({entry.slug for entry in entries}) == 1 + lines.count("[[experiment]]")
