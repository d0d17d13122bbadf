"""An emulated run that cannot end says why, and leaves nothing behind."""

import json
import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from cluster import wait_for
from toolchain import BIN, build_text, needs, scalejudge

from scalejudge.analyzer.campaign.emulation import Emulator
from scalejudge.analyzer.data.jobs import Job
from scalejudge.analyzer.support import machine

PROGRAM = """#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static int rank, ranks, data[1 << 16];
static void swap(int n) {
  MPI_Send(data, 1, MPI_INT, (rank + 1) % ranks, 0, MPI_COMM_WORLD);
  MPI_Recv(data, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  if (ranks > 1) MPI_Send(data, n * ranks, MPI_INT, (rank + 1) % ranks, 1, MPI_COMM_WORLD);
  if (ranks > 1) MPI_Recv(data, n * ranks, MPI_INT, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}
int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
#define IS(name) (strcmp(argv[1], name) == 0)
  if IS("swap") swap(20);
  if (IS("skip") && rank != 3) MPI_Barrier(MPI_COMM_WORLD);
  for (int found = !IS("spin") || rank; !found;) MPI_Iprobe(1, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
  if (IS("crash") && rank == 5) *(volatile int *)0 = 1;
  if (IS("error")) MPI_Send(data, 1, MPI_INT, ranks, 0, MPI_COMM_WORLD);
  if (IS("lack") && ranks > 1) MPI_Comm_split_type(MPI_COMM_WORLD, KIND, 0, MPI_INFO_NULL, &(MPI_Comm){0});
  if (IS("spawn")) MPI_Comm_spawn("true", 0, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &(MPI_Comm){0}, 0);
  if (IS("refuse")) {
    MPI_Allreduce(MPI_IN_PLACE, data, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) puts("not on so many ranks");
    MPI_Abort(MPI_COMM_WORLD, 7);
  }
  if (IS("forever")) for (fclose(fopen("started", "w"));;) MPI_Barrier(MPI_COMM_WORLD);
  return MPI_Finalize();
}"""


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    return build_text(tmp_path_factory.mktemp("failures"), PROGRAM, "-DKIND=OMPI_COMM_TYPE_NODE+1")


def emulate(folder, ranks, *command):
    words = "run", "--launcher=emulate", f"--param=p={ranks}", "-o", "runs", "--", *command
    return scalejudge(*words, cwd=folder, check=False)


def running(binary):
    found = []
    for process in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):  # any process may end meanwhile
            if Path("/proc", process, "exe").readlink() == binary:
                found.append(process)
    return found


@pytest.mark.parametrize(
    ("way", "said"),
    [
        ("skip", "7 ranks, from rank 0, wait in MPI_Barrier at program.c:18; rank 3 waits in MPI_Finalize"),
        ("spin", "only polled for what none had sent: rank 0 waits in MPI_Iprobe at program.c:19"),
        ("crash", "killed by signal 11"),
        ("error", "an error in MPI_Send"),
        ("spawn", "the emulator lacks MPI_Comm_spawn"),
        ("refuse", "exit status 7"),
    ],
)
def test_the_cause_is_named_and_no_process_is_left(tmp_path, binary, way, said):
    done = emulate(tmp_path, 8, binary, way)
    assert done.returncode == 3 and said in done.stderr and not running(binary)
    assert (way == "refuse") == ("not on so many ranks" in (tmp_path / "runs/logs/p=8.r1.log").read_text())


def test_sends_that_grow_past_the_eager_limit_are_a_deadlock_on_their_line(tmp_path, binary):
    assert emulate(tmp_path, "4,8,16,300", binary, "swap").returncode == 3
    gated = scalejudge("analyze", "runs", "--json=-", "--fail-on=limit", cwd=tmp_path, check=False)
    first = json.loads(gated.stdout)["findings"][0]
    assert gated.returncode == 1
    assert [first[key] for key in ("rule", "source", "function", "line", "first_p")] == [
        "deadlock",
        "observed",
        "swap",
        9,
        300,
    ]


@pytest.mark.parametrize(("at", "lines"), [("p=40", []), ("p=100000", [9])])
def test_a_study_lets_sends_wait_as_they_would_at_the_target(tmp_path, binary, at, lines):
    words = "--launcher=emulate", "--param=p=2,4,8,16,27,36", f"--at={at}", "--json=-", "--", binary, "swap"
    report = json.loads(scalejudge("study", *words, cwd=tmp_path, check=False).stdout)
    assert [each["line"] for each in report["findings"] if each["rule"] == "deadlock"] == lines
    assert report["measured"]["p"] == [2, 4, 8, 16, 27, 36]


@needs("flang-new-19|flang-new|flang")
def test_a_deadlock_in_fortran(tmp_path):
    text = (
        "use mpi\ncall MPI_Init(i)\ncall MPI_Recv(k, 1, MPI_INTEGER, 0, 0, MPI_COMM_WORLD,"
        " MPI_STATUS_IGNORE, i)\nend"
    )
    done = emulate(tmp_path, 3, build_text(tmp_path, text, name="stuck.f90"))
    assert "3 ranks, from rank 0, wait in MPI_Recv at stuck.f90:3" in done.stderr


def test_a_study_goes_on_under_mpirun_and_says_why(tmp_path, binary):
    words = "--launcher=emulate", "--param=p=1,2,3,1000", "--json=-", "--", binary, "lack"
    report = json.loads(scalejudge("study", *words, cwd=tmp_path).stdout)
    assert (report["measured"]["p"], report["emulated_runs"], report["failed_runs"]) == ([1, 2, 3], 1, [])
    assert any("the emulator lacks MPI_Comm_split_type" in warning for warning in report["warnings"])


def test_no_rank_outlives_a_command_that_is_killed(tmp_path, binary):
    words = [
        BIN / "scalejudge",
        "run",
        "--launcher=emulate",
        "--param=p=50",
        "-o",
        "runs",
        "--",
        binary,
        "forever",
    ]
    with subprocess.Popen(words, cwd=tmp_path, stdin=subprocess.DEVNULL) as command:
        try:
            wait_for((tmp_path / "started").exists)
            assert len(running(binary)) == 51
        finally:
            command.send_signal(signal.SIGKILL)
    wait_for(lambda: not running(binary))


def test_more_ranks_than_the_machine_has_processes_are_not_started(tmp_path, binary):
    job = Job({"p": 2 * machine.spare_processes() + 10}, 1, (str(binary), "swap"))
    failure = Emulator.find(job.command, 128, str(tmp_path)).run(job, {}, tmp_path / "log", 60)
    assert failure.kind == "memory" and "processes" in failure.cause and not (tmp_path / "log").exists()
