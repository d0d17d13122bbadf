"""Only what passes every gate becomes a patch, and the user's files stay as they are."""

import json
import shutil
from pathlib import Path

import pytest
from served import completion, faulty_server
from toolchain import build, run, scalejudge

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
    assert "Growth before: MPI_Recv: p" in "\n".join(found["peers in errors_of_all"]["description"])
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
        "--check fails (exit": {"function": (SCAN % "").replace("sum - mine", "sum")},
        "--check fails (timed out": {"function": SCAN % "for (;;) pause();"},
        "it is slower": {"function": SCAN % "for (long i = 0; i < 900000; i++) spare += i;"},
        "on two threads": {"function": SCAN % f"{threads} if (ranks == 2) usleep(30000);"},
        "it reaches for other files": {"function": SCAN % f'creat("{outside}", 0600);'},
        "holds no function": {"file": str(outside), "text": "int x;"},
        "still there": {"function": (tree / "prefix.c").read_text().split("\n\n")[2].replace("sum", "total")},
        "": {"function": SCAN % "", "file": "../outside.c"},
    }
    replies = iter(answers.values())
    with faulty_server(lambda body: completion(json.dumps(next(replies)))) as (url, requests):
        options = "--at=p=100000", "--llm", url, "--tries=9", "--timeout=8"
        found, said = suggest(tree, "scalejudge-mpicc prefix.c -o app", f"{MPIRUN} -n 3 ./app", *options)
    first = next(iter(found.values()))
    assert all(cause in line for cause, line in zip(list(answers)[:-1], first["tried"][1:], strict=True))
    assert [str(each) for each in (tmp_path / "out").glob("*.patch")] == [first["patch"]]
    assert "+  MPI_Scan" in Path(first["patch"]).read_text() and not outside.exists()
    assert "undeclared identifier 'no'" in requests[1]["messages"][1]["content"]
    assert "with your rights" in said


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
