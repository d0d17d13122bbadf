"""What the C runtime measures and writes."""

import json
import os
import re
import shutil
from graphlib import TopologicalSorter
from pathlib import Path

import pytest
from toolchain import BIN, ROOT, build_text, by_path, measure, mpirun, run

from scalejudge.analyzer.data.program import link
from scalejudge.instrument.revision import checked_out_commit
from scalejudge.instrument.toolchain import find_clang
from scalejudge.passes.mpi import MPI_CALLS, WRAPPED

MESSAGES = """
#include <mpi.h>
#include <unistd.h>
#define WORLD MPI_COMM_WORLD
static double out[400], in[400];
void last_only(void) { for (volatile int i = 0; i < 10; i++) {} }
void sleeper(void) { for (int i = 0; i < 2; i++) usleep(50000); }
int main(int argc, char **argv) {
  int rank, p, counts[] = {1, 2, 3}, offsets[] = {0, 1, 3};
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &p);
  if (rank == p - 1) last_only();
  sleeper();
  if (rank) MPI_Send(out, 5 * rank, MPI_DOUBLE, 0, 0, WORLD);
  else for (int r = 1; r < p; r++) MPI_Recv(in, 400, MPI_DOUBLE, r, 0, WORLD, MPI_STATUS_IGNORE);
  MPI_Ssend(out, 99, MPI_DOUBLE, MPI_PROC_NULL, 0, WORLD);
  for (int i = 0; i < 4; i++) MPI_Allreduce(MPI_IN_PLACE, in, 2, MPI_DOUBLE, MPI_SUM, WORLD);
  MPI_Gather(rank ? out : MPI_IN_PLACE, 7, MPI_DOUBLE, in, 7, MPI_DOUBLE, 0, WORLD);
  MPI_Allgatherv(out, counts[rank], MPI_INT, in, counts, offsets, MPI_INT, WORLD);
  MPI_Datatype strided;
  MPI_Request request;
  MPI_Type_vector(6, 1, 3, MPI_DOUBLE, &strided);
  MPI_Type_commit(&strided);
  MPI_Ibcast(out, 2, strided, 0, WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  return chdir("/") + MPI_Finalize();
}
"""


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    return build_text(tmp_path_factory.mktemp("messages"), MESSAGES, "-O1")


@pytest.fixture(scope="module")
def experiment(binary):
    return measure(binary, ranks=3, env={"SCALEJUDGE_PARAMS": "n = 1e2, steps=5"})


def test_mpi_calls_and_bytes(experiment):
    calls, moved = by_path(experiment, "visits"), by_path(experiment, "bytes")
    assert {path[9:]: (calls[path], moved[path]) for path in calls if "MPI_" in path} == {
        "Send": (1, 80),
        "Recv": (2, 120),
        "Ssend": (1, 0),
        "Allreduce": (4, 64),
        "Gather": (1, 3 * 56),
        "Allgatherv": (1, 24),
        "Ibcast": (1, 96),
        "Wait": (1, 0),
    }


def test_statistics_over_ranks(experiment):
    visits = [
        by_path(experiment, "visits", name)["main/last_only"] for name in ("minimum", "mean", "maximum")
    ]
    assert visits == [0, pytest.approx(1 / 3), 1]
    assert by_path(experiment, "blocks", "busiest_rank")["main/last_only"] == 2
    assert by_path(experiment, "bytes", "busiest_rank")["main/MPI_Send"] == 2


def test_time_is_exclusive_and_in_seconds(experiment):
    time, (run_,) = by_path(experiment, "time", "minimum"), experiment.runs
    assert time["main/sleeper"] >= 0.1 > time["main"]
    assert run_.wall_time == pytest.approx(max(run_.ranks.compute_time + run_.ranks.mpi_time), abs=1e-6)


def test_the_run_describes_itself(experiment):
    (run_,) = experiment.runs
    assert run_.point == {"p": 3, "n": 100, "steps": 5}
    assert run_.oversubscribed == (len(os.sched_getaffinity(0)) < 3)
    assert run_.ranks.hosts == (os.uname().nodename,) * 3
    assert run_.ranks.peak_memory.min() > 1e6
    assert run_.ranks.blocks.sum() == pytest.approx(3 * experiment.metrics["blocks"].mean.sum())


def test_a_relative_folder_is_where_the_program_started(binary, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mpirun(binary, 'a "quoted"\\\n\udcff', ranks=2, env={"SCALEJUDGE_DIR": "new folder/runs"})
    (profile,) = (tmp_path / "new folder/runs").iterdir()
    assert json.loads(profile.read_text(errors="surrogateescape"))["command"][1] == 'a "quoted"\\\n\udcff'


def test_the_setup_is_recorded_without_secrets(binary):
    variables = {"OMP_PLACES": "cores", "OMP_API_KEY": "hush", "MY_OWN": "hush"}
    experiment = measure(binary, env={**variables, "COBALT_JOBID": "77"})
    (run_,) = experiment.runs
    assert "MPI" in run_.setup.mpi_library and run_.setup.cpu and run_.setup.job == "77"
    assert ("OMP_PLACES", "cores") in run_.setup.environment and "hush" not in Path(run_.origin).read_text()
    assert re.fullmatch(r"[\d,-]+", run_.ranks.cpus[0]) and not run_.simulated
    (module,) = link(experiment.summaries).modules
    assert module.build["flags"] == ["-O1"] and "clang version" in module.build["compiler"]


def test_the_commit_is_read_from_loose_and_packed_references(tmp_path):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    assert checked_out_commit(str(tmp_path / "a.c")) == ""
    run("git", "init", "-q", tmp_path / "main")
    run("git", *identity, "commit", "--allow-empty", "-m", "First", cwd=tmp_path / "main")
    commit = run("git", "rev-parse", "HEAD", cwd=tmp_path / "main").stdout.strip()
    for step in (["worktree", "add", "../other"], ["pack-refs", "--all"]):
        run("git", *step, cwd=tmp_path / "main")
        assert {checked_out_commit(f"{tmp_path}/{tree}/src/a.c") for tree in ("main", "other")} == {commit}


def test_cmake_builds_the_runtime_and_the_apps(tmp_path):
    run("cmake", "-S", ROOT, "-B", tmp_path)
    run("cmake", "--build", tmp_path, "-j2")
    assert "correct" in mpirun(tmp_path / "stencil-fault", ranks=2).stdout
    defined = set(re.findall(r" W (MPI_\w+)", run("nm", tmp_path / "libscalejudge_runtime.a").stdout))
    assert set(WRAPPED) <= defined <= {*WRAPPED, *MPI_CALLS}


def test_parallel_first_links_share_one_runtime(tmp_path):
    (tmp_path / "main.c").write_text(
        "#include <mpi.h>\nint main(void) { return MPI_Init(0, 0) + MPI_Finalize(); }"
    )
    (tmp_path / "Makefile").write_text("all: a b c d\na b c d: main.c\n\t$(CC) main.c -o $@\n")
    run(
        shutil.which("make"),
        "-j4",
        f"CC={BIN}/scalejudge-mpicc",
        cwd=tmp_path,
        env={"SCALEJUDGE_CACHE": "cache"},
    )
    assert len(list((tmp_path / "cache").glob("*.o"))) == 3  # its three parts
    assert by_path(measure(tmp_path / "d"), "visits") == {"main": 1}


def test_the_runtimes_files_form_no_cycle(tmp_path):
    sources = sorted((ROOT / "instrument/runtime").glob("*.c"))
    run("mpicc", "-D_GNU_SOURCE", "-c", *sources, cwd=tmp_path, env={"OMPI_CC": find_clang()})
    symbols = re.findall(r"(\w+)\.o: *\w* (\w) (\w+)", run("nm", "-Ag", *tmp_path.glob("*.o")).stdout)
    homes = {name: file for file, kind, name in symbols if kind not in "Uwv"}
    needs = {source.stem: set() for source in sources}
    for file, _, name in symbols:
        needs[file] |= {homes.get(name, file)} - {file}
    order = list(TopologicalSorter(needs).static_order())
    assert order.index("tree") < order.index("clock") < order.index("attach") < order.index("visits")


def test_a_rank_records_how_long_other_work_had_its_processor(tmp_path):
    text = """#include <mpi.h>
    #include <time.h>
    int main(int argc, char **argv) {
      MPI_Init(&argc, &argv);
      for (clock_t start = clock(); clock() < start + CLOCKS_PER_SEC / 10;) {}
      return MPI_Finalize();
    }"""
    (crowded,) = measure(build_text(tmp_path, text), ranks=3 * len(os.sched_getaffinity(0))).runs
    assert 0.05 < crowded.ranks.run_delay.max() < crowded.wall_time + 1
