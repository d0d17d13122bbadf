"""The runtime never harms the program, and never leaves a profile that only looks whole."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from toolchain import BIN, ROOT, build_text, by_path, measure, mpirun, run

from scalejudge.analyzer.profiles.load import load

PROGRAM = """
#include <mpi.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
static jmp_buf back;
void ping(int n);
void pong(int n) { if (n) ping(n - 1); else longjmp(back, 1); }
void ping(int n) { pong(n); }
void *body(void *unused) { for (volatile int i = 0; i < 9; i++) {} return unused; }
void step(void) {
  pthread_t thread;
  MPI_Request request;
  if (!setjmp(back)) ping(50);
  pthread_create(&thread, 0, body, 0);
  pthread_join(thread, 0);
  MPI_Send_init(0, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
  MPI_Request_free(&request);
}
static void die(int signal) { (void)signal; raise(SIGKILL); }
int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  for (int i = atoi(argv[2]); i > 0; i--) step();
  if (!strcmp(argv[1], "abort")) MPI_Abort(MPI_COMM_WORLD, 7);
  if (!strcmp(argv[1], "killed")) die(0);
  if (!strcmp(argv[1], "full")) setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, 1000});
  MPI_Finalize();
  puts("result");
}
#ifdef DIES_WHILE_WRITING
int fsync(int file) { die(file); return 0; }
#endif
"""


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    return build_text(tmp_path_factory.mktemp("faults"), PROGRAM, "-O1")


@pytest.mark.parametrize("trouble", ["full", "unwritable"])
def test_a_profile_that_cannot_be_written_changes_nothing(binary, tmp_path, trouble):
    folder = tmp_path if trouble == "full" else binary / "below-a-file"
    done = mpirun(binary, trouble, 1, ranks=2, env={"SCALEJUDGE_DIR": str(folder)})
    assert (done.stdout, done.stderr.count("cannot write the profile")) == ("result\n" * 2, 1)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("end", ["abort", "killed"])
def test_a_job_that_dies_leaves_no_profile(binary, tmp_path, end):
    assert mpirun(binary, end, 1, ranks=2, env={"SCALEJUDGE_DIR": str(tmp_path)}, check=False).returncode
    assert all(each.name.startswith(".ranks-") for each in tmp_path.iterdir())


def test_a_job_that_dies_while_writing_leaves_a_partial_one(tmp_path):
    binary = build_text(tmp_path, PROGRAM, "-DDIES_WHILE_WRITING")
    assert mpirun(binary, "", 1, env={"SCALEJUDGE_DIR": str(tmp_path / "runs")}, check=False).returncode
    assert [path.suffix for path in (tmp_path / "runs").iterdir()] == [".partial"]
    assert run(BIN / "scalejudge", "analyze", tmp_path / "runs", check=False).returncode == 2


def test_jobs_that_share_a_folder_lose_nothing(binary, tmp_path):
    def job(n):
        # Open MPI's jobs race to make one session folder.
        (own := tmp_path / f"tmp{n}").mkdir()
        variables = {
            "SCALEJUDGE_DIR": f"{tmp_path}/new/runs",
            "SCALEJUDGE_PARAMS": f"n={n}",
            "TMPDIR": str(own),
        }
        mpirun(binary, "", n, env=variables)

    with ThreadPoolExecutor() as pool:
        list(pool.map(job, range(1, 5)))
    assert [run.point["n"] for run in load(tmp_path / "new/runs").runs] == [1, 2, 3, 4]


def test_memory_does_not_grow_with_the_length_of_a_run(binary):
    short, long = (measure(binary, "", steps) for steps in (10, 20_000))
    assert by_path(long, "visits")["main/step/body"] == 20_000
    assert [region.callpath for region in long.regions] == [region.callpath for region in short.regions]
    assert long.runs[0].ranks.peak_memory[0] - short.runs[0].ranks.peak_memory[0] < 1 << 20


def test_the_runtime_is_clean_under_the_sanitizers(tmp_path, monkeypatch):
    flags = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    probe = [
        BIN / "scalejudge-mpicc",
        *flags,
        "-print-file-name=libclang_rt.asan-" + os.uname().machine + ".a",
    ]
    if not os.path.isabs(subprocess.run(probe, capture_output=True, text=True).stdout):
        pytest.skip("Clang's sanitizers are not installed")
    monkeypatch.setenv("SCALEJUDGE_RUNTIME_FLAGS", " ".join([*flags, "-O0", "-g"]))
    # MPI leaks, so a leak counts only if the runtime itself allocated it.
    monkeypatch.setenv("LSAN_OPTIONS", "exitcode=0")
    done = mpirun(build_text(tmp_path, PROGRAM, "-O1", *flags), "", 300, ranks=3)
    allocators = [line for line in done.stderr.splitlines() if line.lstrip().startswith("#1 ")]
    assert not [line for line in allocators if str(ROOT / "instrument") in line or " sj_" in line]
    assert "runtime error" not in done.stderr and "AddressSanitizer: " not in done.stderr.replace(
        "SUMMARY: AddressSanitizer: ", ""
    )
    assert len(load(next(tmp_path.glob("*.runs"))).runs) == 1
