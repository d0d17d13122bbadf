"""--launcher slurm, against a real one-node Slurm."""

import json
import os
import shutil
import signal
import subprocess

import pytest
from cluster import CPUS, slurm, wait_for
from hypothesis import given
from hypothesis import strategies as st
from toolchain import BIN, build_text, scalejudge
from troubled import AWKWARD, PROGRAM, arguments, profiles, starts

from scalejudge.analyzer.campaign.slurm import parse_queue

RUN = ["run", "--launcher", "slurm", "-o", "runs"]


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    return build_text(tmp_path_factory.mktemp("slurm"), PROGRAM)


@pytest.fixture(scope="module")
def running_cluster():
    with slurm() as cluster:
        yield cluster


@pytest.fixture
def cluster(running_cluster):
    yield running_cluster
    running_cluster.cancel_all()


def sizes(folder):
    return sorted(int(n) for n, _ in starts(folder))


def test_an_interrupted_campaign_loses_and_repeats_no_run(cluster, binary, tmp_path):
    words = [*RUN, "--param", "p=2", "--param", "n=1,2,3,4,5,6", "--", binary, "{n}"]
    before = len(cluster.jobs())

    def attach():
        return subprocess.Popen(
            [BIN / "scalejudge", *words],
            cwd=tmp_path,
            env=os.environ | cluster.env | {"SQUEUE_PARTITION": "closed", "SBATCH_JOB_NAME": "mine"},
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
        )

    (tmp_path / "hang2").touch(), (tmp_path / "hang3").touch()
    first = attach()
    wait_for(lambda: sizes(tmp_path) == [1, 2, 3] and len(cluster.jobs()) == before + 6)
    first.kill()  # one run is finished, two are running and three are pending
    first.communicate()

    second = attach()
    assert "1 of 6 runs are already" in second.stderr.readline()
    assert "5 runs are still in the queue" in second.stderr.readline()
    second.send_signal(signal.SIGHUP)  # as on logging out
    assert "scancel" in second.communicate()[1] and second.returncode == 130

    (tmp_path / "hang2").unlink()
    wait_for(lambda: len(profiles(tmp_path)) == 5)  # with nobody attached
    third = attach()
    assert "5 of 6 runs are already" in third.stderr.readline()
    (tmp_path / "hang3").unlink()
    third.communicate()
    assert third.returncode == 0
    assert sizes(tmp_path) == [1, 2, 3, 4, 5, 6]
    assert profiles(tmp_path) == [f"p=2.n={n}.r1" for n in range(1, 7)]
    assert len(cluster.jobs()) == before + 6


def test_only_what_failed_is_submitted_again(cluster, binary, tmp_path):
    words = [*RUN, "--param", "n=1,2,3", "--", binary, "{n}"]
    (tmp_path / "fail1").touch(), (tmp_path / "hang2").touch()
    process = subprocess.Popen(
        [BIN / "scalejudge", *words],
        cwd=tmp_path,
        env=os.environ | cluster.env,
        stderr=subprocess.PIPE,
        text=True,
    )
    wait_for(lambda: len(starts(tmp_path)) == 3)
    cluster.call("scancel", *(number for number, name in cluster.jobs("running") if "n=2" in name))
    said = process.communicate()[1]
    assert process.returncode == 3 and profiles(tmp_path) == ["p=1.n=3.r1"]
    assert "n=1.r1: exit status 1" in said and "n=2.r1: it was cancelled" in said
    (tmp_path / "fail1").unlink(), (tmp_path / "hang2").unlink()
    assert "Submitted 2 jobs" in scalejudge(*words, cwd=tmp_path, env=cluster.env).stderr
    assert sizes(tmp_path) == [1, 1, 2, 2, 3] and len(profiles(tmp_path)) == 3


def test_arguments_and_paths_stay_literal(cluster, binary, tmp_path):
    folder = tmp_path / "it's $HOME #1 %j"
    folder.mkdir()
    grid = ["--param", f"p=2,{CPUS + 1}", "--mpirun", "srun --mpi=pmix"]
    done = scalejudge(*RUN, *grid, "--", binary, "1", *AWKWARD, cwd=folder, env=cluster.env, check=False)
    assert arguments(folder) == AWKWARD and not (folder / "x").exists()
    assert (folder / "runs/logs/p=2.r1.log").exists()
    # A job that is too large fails alone.
    assert done.returncode == 3 and f"p={CPUS + 1}.r1: sbatch refused it" in done.stderr
    assert profiles(folder) == ["p=2.r1"]


def test_a_printed_script_is_the_job_and_runs_once(cluster, binary, tmp_path):
    options = [
        "--account",
        "a 1",
        "--partition",
        "debug",
        "--time",
        "0:05:00",
        "--sbatch=--comment 'x \"y\"'",
    ]
    script = scalejudge(*RUN, *options, "--dry-run", "--", binary, "7", cwd=tmp_path, env=cluster.env).stdout
    assert not (tmp_path / "runs").exists()
    (tmp_path / "runs/logs").mkdir(parents=True)
    (tmp_path / "job").write_text(script)
    numbers = [cluster.call("sbatch", "--parsable", tmp_path / "job").strip() for _ in range(2)]
    shown = cluster.call("squeue", "-h", "-t", "all", "-j", numbers[1], "-o", "%a|%P|%l|%k")
    assert shown == 'a 1|debug|5:00|x "y"\n'
    wait_for(lambda: not cluster.jobs("pending,running"))
    assert sizes(tmp_path) == [7] and profiles(tmp_path) == ["p=1.r1"]


def test_queued_jobs_keep_their_folder(cluster, binary, tmp_path):
    options = {"cwd": tmp_path, "env": cluster.env, "check": False}
    wrong = scalejudge(*RUN, "--partition", "none", "--", binary, "1", **options)
    assert wrong.returncode == 2 and "invalid partition" in wrong.stderr
    assert (
        scalejudge(*RUN, "--partition", "closed", "--no-wait", "--", binary, "1", **options).returncode == 0
    )
    assert "differ in their command" in scalejudge(*RUN, "--", binary, "2", **options).stderr
    assert "launcher (slurm)" in scalejudge("run", "-o", "runs", "--", binary, "1", **options).stderr
    assert len(cluster.jobs("pending")) == 1


def interposed(folder, name, check):
    """PATH with the real command behind a shell test, for refusals that need an accounting database."""
    (folder / name).write_text(f'#!/bin/sh\n{check}\nexec {shutil.which(name)} "$@"\n')
    (folder / name).chmod(0o755)
    return {"PATH": f"{folder}:{os.environ['PATH']}"}


def test_a_full_queue_and_a_silent_controller_only_delay(cluster, binary, tmp_path):
    full = f'[ "$({shutil.which("squeue")} -h -t PD,R)" ] && echo QOSMaxSubmitJobPerUserLimit >&2 && exit 1'
    interposed(tmp_path, "sbatch", full)
    silent = (
        "echo >>asked; [ $(wc -l <asked) -le 3 ] && [ $(wc -l <asked) != 2 ] && echo timed out >&2 && exit 1"
    )
    options = {"cwd": tmp_path, "env": cluster.env | interposed(tmp_path, "squeue", silent)}
    words = [*RUN, "--param", "n=1,2", "--", binary, "{n}"]
    assert "nothing was submitted: timed out" in scalejudge(*words, **options, check=False).stderr
    assert "will be asked again" in scalejudge(*words, **options).stderr
    assert sizes(tmp_path) == [1, 2]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--time", "5min"], "HH:MM:SS"),
        (["--account", "a\n#SBATCH --exclusive"], "line break"),
        (["--sbatch=-J mine"], "itself"),
        (["--cluster", "cores=2"], "is for --launcher simgrid"),
    ],
)
def test_bad_options_name_their_cause(binary, tmp_path, options, cause):
    done = scalejudge(*RUN, *options, "--dry-run", "--", binary, "1", cwd=tmp_path, check=False)
    assert done.returncode == 2 and cause in done.stderr


STATES = st.sampled_from(
    ["PENDING", "RUNNING", "COMPLETING", "A_NEW_STATE", "FAILED", "COMPLETED", "TIMEOUT"]
)


@given(st.lists(st.tuples(STATES, st.sampled_from(["sj-ab-r1", "sj-ab-r2", "sj-cd-r1", "a|b"]))), st.text())
def test_a_run_is_active_if_any_of_its_jobs_is(jobs, noise):
    lines = [f"{number}|{state}|{name}|None" for number, (state, name) in enumerate(jobs)]
    queue = parse_queue("\n".join([noise, "CLUSTER: x", *lines]), "ab")
    ended = ("FAILED", "COMPLETED", "TIMEOUT")
    active = {name[-2:] for state, name in jobs if "-ab-" in name and state not in ended}
    assert {name for name, entry in queue.items() if entry.is_active} == active


def test_a_study_submits_its_rounds(cluster, binary, tmp_path):
    words = ["study", *RUN[1:], "--param", "p=1,2", "--param", "n=1..4", "--json", "-", "--", binary, "{n}"]
    report = json.loads(scalejudge(*words, cwd=tmp_path, env=cluster.env).stdout)
    assert report["measured"] == {"p": [1, 2], "n": [1, 2, 3, 4]} and report["runs"] == len(starts(tmp_path))


def test_a_refusal_by_policy_is_no_full_queue_and_a_hold_is_explained(cluster, binary, tmp_path):
    refusal = "QOSMaxWallDurationPerJobLimit; Job violates accounting/QOS policy (job submit limit)"
    check = f'case "$*" in *n=2*) echo "{refusal}" >&2; exit 1;; esac'
    options = {"cwd": tmp_path, "env": cluster.env | interposed(tmp_path, "sbatch", check), "check": False}
    done = scalejudge(
        *RUN, "--no-wait", "--sbatch=--hold", "--param", "n=1,2,3", "--", binary, "{n}", **options
    )
    assert len(cluster.jobs("pending")) == 2
    assert "QOSMaxWallDurationPerJobLimit" in done.stderr and "for the reason JobHeld" in done.stderr


def test_srun_gets_the_jobs_environment_and_processors(cluster, binary, tmp_path):
    shown = f'echo "$SCALEJUDGE_PARAMS $SRUN_CPUS_PER_TASK" >{tmp_path}/seen'
    launcher = f"--mpirun=env SLURM_CONF={cluster.env['SLURM_CONF']} {shutil.which('srun')}"
    words = [launcher, "--sbatch=--export=NONE --cpus-per-task=2", "--param", "p=1"]
    scalejudge(*RUN, *words, "--", "/bin/sh", "-c", shown, cwd=tmp_path, env=cluster.env, check=False)
    assert (tmp_path / "seen").read_text().split() == ["p=1", "2"]


def test_a_study_keeps_to_what_the_partition_takes_and_limits_each_job(cluster, binary, tmp_path):
    words = ["study", "--launcher", "slurm", "--minutes", "4", "--param", "p=1,2,400,800", "--param", "n=1"]
    done = scalejudge(*words, "--json", "-", "-o", "runs", "--", binary, "{n}", cwd=tmp_path, env=cluster.env)
    report = json.loads(done.stdout)
    assert report["measured"]["p"] == [1, 2] and report["failed_runs"] == []
    assert sum("no fault of the program" in warning for warning in report["warnings"]) in (1, 2)
    assert "#SBATCH --time=1\n" in (tmp_path / "runs/logs/p=1.n=1.r1.sbatch").read_text()


def test_a_job_gets_our_standard_input(cluster, tmp_path):
    text = """#include <mpi.h>
    #include <stdio.h>
    int main(void) { MPI_Init(0, 0); putchar(getchar()); return MPI_Finalize(); }"""
    scalejudge(*RUN, "--", build_text(tmp_path, text), cwd=tmp_path, env=cluster.env, stdin="!")
    assert (tmp_path / "runs/logs/p=1.r1.log").read_text() == "!"
