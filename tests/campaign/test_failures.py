"""A study reports a crash or a hang, blames the program for nothing else, and keeps within the machine."""

import json
import shutil
import sys

import numpy as np
import pytest
from junitparser import JUnitXml
from toolchain import ROOT, build_text, needs, scalejudge, use_mpi

from scalejudge.analyzer import api
from scalejudge.analyzer.campaign.crashes import examined
from scalejudge.analyzer.campaign.footprint import Footprint
from scalejudge.analyzer.data.experiment import RankTotals, Run
from scalejudge.analyzer.data.failures import read_failures
from scalejudge.analyzer.support import memory
from scalejudge.analyzer.support.processes import Failure, Surroundings, execute

PROGRAM = """
#include <assert.h>
#include <mpi.h>
#include <stdlib.h>
#include <unistd.h>
static volatile double sum;
static void sweep(int n) { for (int i = 0; i < 1000 * n; i++) sum += i; }
int main(int argc, char **argv) {
  int p, n = atoi(argv[1]);
  MPI_Init(&argc, &argv);
  MPI_Comm_size(MPI_COMM_WORLD, &p);
  sweep(n);
  if (access("mended", F_OK)) { FAULT; }
  return MPI_Finalize();
}
"""
FORTRAN = """
use mpi
character(8) :: word
integer, pointer, volatile :: nowhere => null()
call MPI_Init(i)
call get_command_argument(1, word)
read (word, *) n
if (n == 20) nowhere = 1
call MPI_Finalize(i)
end
"""


def study(folder, binary, *options, sizes="16,20,32", ranks="1"):
    words = ["--param", f"p={ranks}", "--param", f"n={sizes}", "--minutes", "3", *options]
    done = scalejudge(
        "study", "--json", "report.json", "-o", "runs", *words, "--", binary, "{n}", cwd=folder, check=False
    )
    return done, json.loads((folder / "report.json").read_text())


def faulty(folder, fault):
    return build_text(folder, PROGRAM.replace("FAULT", fault))


@pytest.mark.parametrize(
    ("mpi", "fault", "cause"),
    [
        ("default", "*(volatile int *)0 = 1", "killed by signal 11"),
        ("mpich", "*(volatile int *)0 = 1", "killed by signal 11"),
        ("default", "abort()", "killed by signal 6"),
        ("mpich", "MPI_Send(&n, 1, MPI_INT, p, 0, MPI_COMM_WORLD)", "an error in MPI_Send"),
    ],
)
def test_a_crash_is_no_rule_even_where_one_would_fit(tmp_path, monkeypatch, mpi, fault, cause):
    use_mpi(monkeypatch, mpi)
    done, report = study(tmp_path, faulty(tmp_path, f"if (n % 8) {fault}"))
    assert done.returncode == 3 and report["study"]["outcome"] == "failed"
    ((kind, told),) = ((each["kind"], each["cause"]) for each in report["failed_runs"])
    assert kind == "crash" and cause in told
    assert "seems to need" not in done.stderr and "a run crashed at p=1, n=20" in done.stdout[:400]


@needs("flang-new-19|flang-new|flang")
def test_a_crash_in_fortran(tmp_path):
    done, report = study(tmp_path, build_text(tmp_path, FORTRAN, name="app.f90"))
    assert done.returncode == 3 and [each["kind"] for each in report["failed_runs"]] == ["crash"]


@pytest.mark.parametrize("check", ["assert(n % 8 == 0)", "if (n % 8) MPI_Abort(MPI_COMM_WORLD, 1)"])
def test_a_program_that_stops_itself_makes_a_rule_only_between_runs_that_work(tmp_path, check):
    binary = faulty(tmp_path, check)
    done, report = study(tmp_path, binary, sizes="16,20,24")
    assert (done.returncode, report["failed_runs"]) == (0, []) and "seems to need n % 8 == 0" in done.stderr
    shutil.rmtree(tmp_path / "runs")
    done, report = study(tmp_path, binary, sizes="16,24,100")
    assert done.returncode == 3 and "seems to need" not in done.stderr


@pytest.mark.parametrize(
    ("stuck", "kind", "told"),
    [
        ("MPI_Recv(&n, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)", "deadlock", "rank 0 waits in"),
        ("pause()", "timeout", "a run did not end"),
    ],
)
def test_a_stuck_run_trips_every_gate_until_it_ends(tmp_path, stuck, kind, told):
    binary = faulty(tmp_path, f"if (n == 20) {stuck}")
    done, report = study(
        tmp_path, binary, "--junit", "tests.xml", "--markdown", "summary.md", "--html", "page.html"
    )
    assert done.returncode == 3 and "Settled" not in done.stdout
    assert [each["kind"] for each in report["failed_runs"]] == [kind]
    assert JUnitXml.fromfile(str(tmp_path / "tests.xml")).failures == 1
    assert all(told in (tmp_path / name).read_text() for name in ("summary.md", "page.html"))
    gated = scalejudge("analyze", "runs", "--fail-on", "hazard", cwd=tmp_path, check=False)
    assert gated.returncode == 1 and "1 failed run" in gated.stderr
    (tmp_path / "mended").touch()
    done, report = study(tmp_path, binary)
    assert (done.returncode, report["failed_runs"]) == (0, []) and 20 in report["measured"]["n"]
    assert api.analyze(tmp_path / "runs").failed_runs == ()


@pytest.mark.parametrize(
    ("status", "log", "kind"),
    [
        (139, "srun: error: node1: task 0: Segmentation fault", "crash"),
        (59, "[0]PETSC ERROR: Caught signal number 11 SEGV: Segmentation Violation", "crash"),
        (1, "*** An error occurred in MPI_Isend", "crash"),
        (1, "==7==ERROR: AddressSanitizer: heap-buffer-overflow on address", "crash"),
        (11, "Segmentation fault (SIGSEGV)\nMPI_ABORT was invoked on rank 0", "crash"),
        (2, "Note: The following floating-point exceptions are signalling\nSTOP 2", "exit"),
        (9, "YOUR APPLICATION TERMINATED WITH THE EXIT STRING: Killed (signal 9)", "exit"),
        (255, "MPI_ABORT was invoked on rank 0", "exit"),
    ],
)
def test_what_launchers_and_libraries_print(tmp_path, status, log, kind):
    (tmp_path / "log").write_text(log)
    assert examined(Failure.by_status(status), tmp_path / "log").kind == kind


def test_both_versions_of_the_record_open_and_an_old_crash_is_no_refusal(tmp_path):
    refused, failed = read_failures(ROOT / "tests/data/version-2")
    assert ([each.name for each in refused], [each.kind for each in failed]) == (["p=1.n=40.r1"], ["crash"])
    old = json.loads((ROOT / "tests/data/version-1/study.json").read_text()) | {"campaign": None}
    old["refused"]["p=2.n=80.r1"] = {"point": {"p": 2, "n": 80}, "line": "p=2.n=80.r1: exit status 139"}
    (tmp_path / "study.json").write_text(json.dumps(old))
    migrated = read_failures(tmp_path)
    assert migrated.refused == refused and [each.kind for each in migrated.failed] == ["crash"]


def test_the_memory_guard_counts_static_arrays_and_does_not_scale_them():
    footprint, a_rank = Footprint(is_local=True), memory.total() / 50
    for ranks in (1, 2):
        zeros = np.zeros(ranks)
        totals = RankTotals(("here",) * ranks, zeros, zeros, zeros, zeros + a_rank, (), zeros)
        footprint.note(Run("", {"p": ranks, "n": 10}, ranks=totals))
    assert footprint.fits_memory({"p": 16, "n": 100}) and not footprint.fits_memory({"p": 64, "n": 10})


def test_a_run_is_ended_before_the_memory_is(tmp_path, monkeypatch):
    readings = iter([memory.total()] * 3)
    monkeypatch.setattr(memory, "available", lambda: next(readings, 0))
    words = [sys.executable, "-c", "import time; time.sleep(600)"]
    assert execute(words, {}, tmp_path / "log", 500, None, Surroundings(guards_machine=True)).kind == "memory"
