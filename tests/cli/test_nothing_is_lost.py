"""Slips, full disks and killed commands cost no work, and what cannot be seen is named."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from cluster import wait_for
from toolchain import BIN, build, build_text, run, scalejudge

from scalejudge.analyzer import api
from scalejudge.analyzer.campaign.recipe import Recipe
from scalejudge.analyzer.data.placeholders import fill
from scalejudge.analyzer.support.errors import InputError
from scalejudge.instrument.toolchain import find_mpi_wrapper

MAIN = """
#include <mpi.h>
#include <stdlib.h>
void solve(int);
int main(int argc, char **argv) {
  int n = atoi(argv[1]);
  MPI_Init(&argc, &argv);
  solve(n);
  return MPI_Finalize();
}
"""
SOLVE = "void solve(int n) { for (volatile long i = 0; i < LIMIT; i++) {} }\n"


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    return build_text(tmp_path_factory.mktemp("app"), MAIN + SOLVE, "-DLIMIT=n*1000L")


def test_an_output_never_replaces_a_measurement(binary, tmp_path):
    scalejudge("run", "--param", "n=1,2,3", "-o", "runs", "--", binary, "{n}", cwd=tmp_path)
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text("p,time\n1,1\n2,2\n4,4\n")
    for option, inputs in (("--json", "runs/*.sjprofile"), ("--html", "*.csv")):
        before = {path: path.read_bytes() for path in sorted(tmp_path.glob(inputs))}
        done = scalejudge("analyze", option, *before, check=False)
        assert done.returncode == 2 and "is not overwritten" in done.stderr
        assert before == {path: path.read_bytes() for path in before}
    for _ in range(2):
        scalejudge("analyze", "a.csv", "--json", "report.json", cwd=tmp_path)


def test_a_full_disk_is_named(binary, tmp_path):
    (tmp_path / "runs/logs").mkdir(parents=True)
    (tmp_path / "runs/logs/p=1.r1.sbatch").symlink_to("/dev/full")
    for name in ("squeue", "sbatch"):
        (tmp_path / name).symlink_to("/bin/true")
    words = ["run", "--launcher", "slurm", "--param", "p=1", "-o", "runs", "--", binary, 1]
    done = scalejudge(*words, cwd=tmp_path, env={"PATH": f"{tmp_path}:{os.environ['PATH']}"}, check=False)
    assert done.returncode == 2 and "No space left" in done.stderr and "Traceback" not in done.stderr


def test_a_killed_run_takes_its_job_along(binary, tmp_path):
    job = f"echo $$ >pid; exec {binary} 2000000000"
    words = [BIN / "scalejudge", "run", "--param", "p=1", "-o", "runs", "--", "sh", "-c", job]
    with subprocess.Popen(words, cwd=tmp_path, stderr=subprocess.DEVNULL) as command:
        rank = wait_for(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text().strip())
        command.send_signal(signal.SIGKILL)
    assert wait_for(lambda: not Path("/proc", rank, "exe").exists(), 30)


def test_formulas_in_commands_are_worked_out_or_refused():
    values = {"p": 64, "n": 7}
    text = "{floor(p**(1/3))} {p//3} {p%5} {max(n, 9)} {n:03d} {a,b} {print n} ${n}"
    assert fill(text, values, "the command") == "4 21 4 9 007 {a,b} {print n} ${n}"
    for wrong in ("{exp(n)}", "{n*}"):
        with pytest.raises(InputError, match="correct it"):
            fill(wrong, values, "the command")


def test_each_repetition_keeps_its_darshan_log():
    recipe = Recipe(("env", "DARSHAN_LOGFILE=p={p}.darshan", "./app"))
    names = [recipe.job({"p": 2}, repetition).command[1] for repetition in (1, 2)]
    assert names == ["DARSHAN_LOGFILE=p=2.darshan", "DARSHAN_LOGFILE=p=2.r2.darshan"]


def test_a_range_that_no_value_meets(binary):
    done = scalejudge("plan", "--param", "p=5..8", "--where", "square(p)", "--", binary, 1, check=False)
    assert done.returncode == 2 and "no p from 5 to 8 meets --where square(p)" in done.stderr


def with_library(folder, compiler, limit, *flags):
    (folder / "far").mkdir(parents=True)
    (folder / "solve.c").write_text(SOLVE)
    (folder / "main.c").write_text(MAIN)
    run(compiler, f"-DLIMIT={limit}", "-shared", "-fPIC", "solve.c", "-o", "far/libsolve.so", cwd=folder)
    return build(
        folder / "main.c", folder / "app", f"-L{folder}/far", "-Wl,--no-as-needed", "-lsolve", *flags
    )


def test_time_in_a_plain_library_is_named_and_not_confirmed(tmp_path):
    app = with_library(tmp_path, find_mpi_wrapper("c"), "n*100000L", "-Wl,-rpath,$ORIGIN/far")
    scalejudge("run", "--param", "n=50,100,200,400", "-o", tmp_path / "runs", "--", app, "{n}")
    report = api.analyze(api.load(tmp_path / "runs"), "n=40000")
    assert any("the wrapper never saw (solve)" in warning for warning in report.warnings)
    (solve,) = (entry for entry in report.regions if entry.region.kind == "library")
    assert solve.verdict != "confirmed" and not (solve.prediction and solve.prediction.high < 0.5)


@pytest.mark.parametrize(
    ("compiler", "flags", "cause"),
    [
        (BIN / "scalejudge-mpicc", [], "cannot be found"),
        ("cc", ["-Wl,-rpath,$ORIGIN/far"], "built without the wrapper"),
    ],
)
def test_diff_does_not_pass_a_library_that_it_cannot_see(tmp_path, compiler, flags, cause):
    old, new = (
        with_library(tmp_path / side, compiler, limit, *flags) for side, limit in (("a", "n"), ("b", "n*n"))
    )
    done = scalejudge("diff", old, new, "--bind", "n", "--fail-on", "undecided", check=False)
    assert done.returncode == 1 and "libsolve.so" in done.stdout and cause in " ".join(done.stdout.split())


def test_a_file_that_is_no_whole_program_is_not_blamed_on_the_wrapper(binary, tmp_path):
    (tmp_path / "half").write_bytes(binary.read_bytes()[:-2000])
    (tmp_path / "start").write_text("#!/bin/sh\n")
    for name, cause in (("half", "is cut off"), ("start", "is a script")):
        assert cause in scalejudge("expect", tmp_path / name, check=False).stderr
    (tmp_path / ".libs").mkdir()
    (tmp_path / ".libs/start").write_bytes(binary.read_bytes())
    (tmp_path / "start").write_text("#!/bin/sh\n# made by libtool\n")
    assert "solve" in scalejudge("expect", tmp_path / "start", "--bind", "n").stdout
