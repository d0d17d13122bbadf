"""Only what passes every gate becomes a patch, and the user's files stay as they are."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from served import completion, faulty_server
from toolchain import build, run, scalejudge

from scalejudge.analyzer.suggest import sandbox

PROGRAMS = Path(__file__).with_name("programs")
MPIRUN = "mpirun --oversubscribe --allow-run-as-root"
SCAN = """static long before(long mine, int rank, int ranks) {
  long sum = 0;
  %s
  MPI_Scan(&mine, &sum, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
  return sum - mine;
}"""


def measured(tree, name, grid, *words, flags=()):
    tree.mkdir()
    build(shutil.copy(PROGRAMS / name, tree), tree / "app", *flags)
    scalejudge(
        "run", *(f"--param={each}" for each in grid), "-o", "runs", "--", tree / "app", *words, cwd=tree
    )


def contents(tree):
    return {path: path.read_bytes() for path in tree.rglob("*") if path.is_file()}


def suggest(tree, build, check, *options):
    before = contents(tree)
    words = ["suggest", "runs", "--build", build, "--check", check, "-o", tree.parent / "out", "--json", "-"]
    done = scalejudge(*words, *options, cwd=tree)
    assert contents(tree) == before
    return {each["title"]: each for each in json.loads(done.stdout)["suggestions"]}, done.stderr


def test_each_limit_gets_a_patch_and_together_they_leave_none(tmp_path):
    tree, at = tmp_path / "tree", "--at=p=100000,n=100000"
    measured(tree, "faults.c", ["p=2,3,4,6"], "100000")
    # A configured build names the tree by its path.
    (tree / "Makefile").write_text(
        f"{tree}/app: {tree}/faults.c\n\tscalejudge-mpicc -Wall -Werror $< -o $@\n"
    )
    found, _ = suggest(tree, "make", f"{MPIRUN} -n 3 {tree}/app 9", "--at=p=100000")
    assert found["array-bound in cells_before"]["patch"] and found["peers in errors_of_all"]["patch"]
    (growth,) = (line for line in found["peers in errors_of_all"]["description"] if "Growth before" in line)
    assert "MPI_Recv: p" in growth
    for patch in sorted((tmp_path / "out").glob("*.patch")):
        run("patch", "-p1", "-i", patch, cwd=tree)
    report = scalejudge("expect", build(tree / "faults.c", tree / "app"), "--bind=n", at, "--json", "-")
    assert [each["kind"] for each in json.loads(report.stdout)["limits"]] == ["integer-overflow"]


def test_only_the_right_one_of_a_models_answers_passes(tmp_path):
    tree, outside = tmp_path / "tree", tmp_path / "outside.c"
    measured(tree, "prefix.c", ["p=2,3,4,6"])
    threads = "\n#pragma omp parallel for\nfor (int i = 0; i < 2; i++) spare += i;"
    answers = {
        "--build fails": {"function": SCAN % "no C;"},
        "a run fails (p=2": {"function": (SCAN % "").replace("sum - mine", "sum")},
        "timed out": {"function": SCAN % "for (;;) pause();"},
        "--check fails": {"function": SCAN % "/* FORBIDDEN */"},
        # No run that was measured has five ranks.
        "a run fails (p=5": {"function": SCAN % "if (ranks == 5) return 1;"},
        "its output on 2 ranks differs": {"function": SCAN % 'if (write(1, "more\\n", 5) < 0) abort();'},
        "it is slower": {"function": SCAN % "for (long i = 0; i < 900000; i++) spare += i;"},
        "on two threads": {"function": SCAN % f"{threads} if (ranks == 2) usleep(30000);"},
        "it reaches for other files": {"function": SCAN % f'creat("{outside}", 0600);'},
        "holds no function": {"file": str(outside), "text": "int x;"},
        "still there": {"function": (tree / "prefix.c").read_text().split("\n\n")[2].replace("sum", "total")},
        "": {"function": SCAN % "", "file": "../outside.c"},
    }
    replies = iter(answers.values())
    with faulty_server(lambda body: completion(json.dumps(next(replies)))) as (url, requests):
        options = "--at=p=100000", "--llm", url, "--tries=12", "--timeout=40"
        found, _ = suggest(
            tree,
            "scalejudge-mpicc prefix.c -o app",
            f"! grep FORBIDDEN prefix.c && {MPIRUN} -n 3 ./app",
            *options,
        )
    first = next(iter(found.values()))
    assert all(cause in line for cause, line in zip(list(answers)[:-1], first["tried"][1:], strict=True))
    assert [str(each) for each in (tmp_path / "out").glob("*.patch")] == [first["patch"]]
    assert "+  MPI_Scan" in Path(first["patch"]).read_text() and not outside.exists()
    assert "undeclared identifier 'no'" in requests[1]["messages"][1]["content"]


def test_each_patch_is_tried_on_ranks_of_the_target(tmp_path):
    measured(tree := tmp_path / "tree", "owners.c", ["p=2,3,4,6"])
    function = (tree / "owners.c").read_text().split("\n\n")[1]
    replies = ({"function": function.replace("12", bits)} for bits in ("16", "20"))
    with faulty_server(lambda body: completion(json.dumps(next(replies)))) as (url, _):
        options = "--at=p=100000", "--llm", url, "--target-runs=on"
        found, _ = suggest(tree, "scalejudge-mpicc owners.c -o app", f"{MPIRUN} -n 3 ./app", *options)
    mended = found["truncation in owner_of"]
    assert "still there" in mended["tried"][-1] and ": 20" in Path(mended["patch"]).read_text()


@pytest.mark.parametrize("flags", [(), ("-DRACE",)])
def test_a_hot_loop_gets_threads_unless_they_race(tmp_path, flags):
    measured(tree := tmp_path / "tree", "hot.c", ["p=1"], "16", flags=flags)
    # The runs start another program than the one that this builds.
    found, _ = suggest(tree, f"scalejudge-mpicc {' '.join(flags)} hot.c -o hot", f"{MPIRUN} -n 1 ./hot 16")
    loop = found["a hot loop in relax"]
    if flags:
        assert loop["patch"] is None and "ThreadSanitizer finds a data race" in loop["tried"][0]
    else:
        assert "+#pragma omp parallel for private(square) reduction(+:sum)" in Path(loop["patch"]).read_text()


def test_what_cannot_be_tried_is_refused_with_its_cause(tmp_path):
    measured(tree := tmp_path / "tree", "prefix.c", ["p=2"])
    shutil.copy(tree / "prefix.c", tmp_path)
    for command, check, cause in (
        ("scalejudge-mpicc prefix.c -o app", "echo wrong sum; false", "wrong sum"),
        ("mpicc prefix.c -o app", "true", "compiled no file"),
        (f"scalejudge-mpicc {tmp_path}/prefix.c -o app", "true", "compiled no file"),
    ):
        done = scalejudge(
            "suggest", "runs", "--build", command, "--check", check, "-o", "out", cwd=tree, check=False
        )
        assert done.returncode == 2 and cause in done.stderr
    assert [each.name for each in (tree / "out").iterdir()] == ["logs"]


def test_a_linked_build_folder_and_a_source_beside_the_runs_stay_as_they_are(tmp_path):
    project, scratch = tmp_path / "project", tmp_path / "scratch"
    for folder in (project / "src", project / "test", scratch):
        folder.mkdir(parents=True)
    (project / "build").symlink_to(scratch)
    shutil.copy(PROGRAMS / "faults.c", project / "src")
    build(project / "src/faults.c", scratch / "app")
    start, home = project / "test", tmp_path / "kept"
    scalejudge("run", "--param=p=2,3,4", "-o", "runs", "--", "../build/app", "1000", cwd=start)
    home.write_text("mine")
    before = contents(tmp_path)
    command = f"scalejudge-mpicc ../src/faults.c -o ../build/app; (echo lost > {home}) || true"
    found, _ = suggest(start, command, "true", "--at=p=100000", "--no-openmp")
    assert "+++ b/src/faults.c" in Path(found["peers in errors_of_all"]["patch"]).read_text()
    assert before.items() <= contents(tmp_path).items()


def test_without_a_sandbox_ways_out_of_the_copy_and_a_model_are_refused(tmp_path):
    measured(tree := tmp_path / "tree", "prefix.c", ["p=2"])
    (broken := tmp_path / "bin" / "bwrap").parent.mkdir()
    broken.write_text("#!/bin/sh\necho no namespaces >&2; exit 1\n")
    broken.chmod(0o755)
    (tree / "Makefile").write_text(f"all:\n\tscalejudge-mpicc prefix.c -o {tmp_path}/app\n")

    def refusal(command, *options):
        words = ["suggest", "runs", "--build", command, "--check", "true", "-o", tmp_path / "out", *options]
        done = scalejudge(
            *words, cwd=tree, check=False, env={"PATH": f"{broken.parent}:{os.environ['PATH']}"}
        )
        assert done.returncode == 2
        return done.stderr

    assert "only in a sandbox" in refusal("make", "--llm", "http://127.0.0.1:9/v1")
    assert "outside the copy" in refusal(f"make -C {tmp_path}")
    assert "outside" in refusal("make") and not (tmp_path / "app").exists()
    (tree / "elsewhere").symlink_to(tmp_path / "bin")
    assert "the link" in refusal("true")


def test_a_model_that_the_settings_name_writes_no_code(tmp_path):
    measured(tree := tmp_path / "tree", "prefix.c", ["p=2,3,4"])
    with faulty_server(lambda body: completion(json.dumps({"function": SCAN % ""}))) as (url, requests):
        (tree / "scalejudge.toml").write_text(f'llm = "{url}"\n')
        found, _ = suggest(tree, "scalejudge-mpicc prefix.c -o app", "true", "--at=p=100000")
    assert found and not requests and not any(each["patch"] for each in found.values())


def test_a_models_code_has_no_network(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = [sys.executable, "-c", f"import socket; socket.create_connection({server.getsockname()})"]
        for is_offline in (False, True):
            words = sandbox.confinement([], [], None, is_offline)
            assert bool(subprocess.run([*words, *connect], capture_output=True).returncode) == is_offline
