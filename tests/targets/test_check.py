"""`check` as a command: the builds that it takes, what it leaves alone, and its place in a study."""

import json
import shutil
from pathlib import Path

import pytest
from toolchain import BIN, build, build_text, needs, run, scalejudge, use_mpi

FAULTS = Path(__file__).with_name("programs") / "faults.c"
AT = "--at=p=100000,n=100000"
KERNEL = "int first(int rank, int n) {\n  return rank * n;\n}\n"
MAIN = """#include <mpi.h>
#include <stdlib.h>
int first(int rank, int n);
int main(int argc, char **argv) {
  int rank, n = atoi(argv[1]);
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
#pragma omp parallel num_threads(2)
  { volatile int own = first(rank, n); (void)own; }
  return MPI_Finalize();
}"""
OFFSET = """#include <mpi.h>
#include <stdlib.h>
int main(int argc, char **argv) {
  int ranks, rank, n = atoi(argv[1]);
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  volatile double sink = 0;
  for (int i = 0; i < n; i++) sink += i;
  sink = rank * n;
  return MPI_Finalize();
}"""


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    return build(FAULTS, tmp_path_factory.mktemp("check") / "faults", "-O2", "-w")


def places(*words, cwd=None):
    report = json.loads(scalejudge("check", AT, "--json=-", "--", *words, cwd=cwd).stdout)
    return [(Path(each["file"]).name, each["line"], each["first_p"]) for each in report["findings"]]


@pytest.mark.parametrize(
    "script",
    [
        "$CC -O3 -c k.c && ar rcs libk.a k.o && $CC m.c -L. -lk -o app && rm *.o *.a *.c",
        "$CC -shared -fPIC k.c -o libk.so && $CC m.c -L. -lk -Wl,-rpath,'$ORIGIN' -o app",
        "$CC -O2 -fopenmp k.c m.c -Wl,--gc-sections -o app",
        pytest.param("export SCALEJUDGE_CLANG=clang-14; $CC k.c m.c -o app", marks=needs("clang-14")),
        pytest.param("export SCALEJUDGE_CLANG=clang-22; $CC k.c m.c -o app", marks=needs("clang-22")),
    ],
)
def test_the_checked_program_is_made_from_the_binary_alone(tmp_path, monkeypatch, script):
    (tmp_path / "k.c").write_text(KERNEL)
    (tmp_path / "m.c").write_text(MAIN)
    if script.startswith("export"):
        monkeypatch.setenv(*script.split()[1].rstrip(";").split("="))
    run("sh", "-c", script, cwd=tmp_path, env={"CC": str(BIN / "scalejudge-mpicc")})
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert places("./app", "{n}", cwd=tmp_path) == [("k.c", 2, 21_476)]
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_with_mpich_and_with_our_own_warnings_as_errors(tmp_path, monkeypatch):
    use_mpi(monkeypatch, "mpich")
    monkeypatch.setenv("SCALEJUDGE_RUNTIME_FLAGS", "-Wall -Wextra -Werror -O0")
    binary = build(FAULTS, tmp_path / "faults", "-w")
    assert [first_p for *_, first_p in places(binary, "displaced", "{n}")] == [21_475]


def test_no_file_of_the_users_changes(faults, tmp_path, monkeypatch):
    (working := tmp_path / "work").joinpath("kept").mkdir(parents=True)
    files = [working / "result", working / "kept/result", tmp_path / "above", tmp_path / "elsewhere"]
    for path in files:
        path.write_text("mine")
    monkeypatch.setenv("ELSEWHERE", str(files[-1]))
    done = scalejudge("check", AT, "--", faults, "writes", "{n}", cwd=working)
    assert "to the end" in " ".join(done.stdout.split())
    assert {path: path.read_text() for path in tmp_path.rglob("*") if path.is_file()} == dict.fromkeys(
        files, "mine"
    )
    assert not (working / "kept/new").exists()


def test_a_gate_and_sarif(faults, tmp_path):
    words = "check", AT, "--fail-on=limit", f"--sarif={tmp_path}/out.sarif", "--", faults
    assert scalejudge(*words, "hashes", "{n}").returncode == 0
    assert scalejudge(*words, "offset", "{n}", check=False).returncode == 1
    (result,) = json.loads((tmp_path / "out.sarif").read_text())["runs"][0]["results"]
    assert result["ruleId"].endswith("integer-overflow")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([AT, "--", "FAULTS", "{n}"], "usage: faults NAME SIZE"),
        (["--at=p=100000", "--", "FAULTS", "offset", "{n}"], "give n"),
        (["--at=p=1e9,n=1", "--", "FAULTS", "offset", "{n}"], "up to 16,777,216"),
        ([AT, "--", "true", "{n}"], "no program that the wrapper built"),
        ([AT, "--", "STRIPPED", "offset", "{n}"], "It was stripped"),
    ],
)
def test_what_cannot_be_checked_says_why(faults, tmp_path, words, cause):
    run("strip", stripped := shutil.copy(faults, tmp_path))
    named = {"FAULTS": faults, "STRIPPED": stripped}
    done = scalejudge("check", *(named.get(word, word) for word in words), check=False)
    assert done.returncode == 2 and cause in " ".join(done.stderr.split())


def test_a_study_makes_target_runs_and_its_folder_keeps_them(tmp_path):
    binary = build_text(tmp_path, OFFSET, "-O1")
    grid = "--param=p=2,4,6,8", "--param=n=1000,2000,4000", "--minutes=1", "--target-runs=on"
    study = scalejudge("study", *grid, AT, "-o", "runs", "--json=-", "--", binary, "{n}", cwd=tmp_path)
    again = scalejudge("analyze", "runs", AT, "--json=-", "--html=page.html", cwd=tmp_path)
    for report in map(json.loads, (study.stdout, again.stdout)):
        found = [each for each in report["findings"] if each["severity"] == "breaks"]
        assert [(each["line"], each["source"]) for each in found] == [(10, "observed")]
        assert report["target_runs"]["ended"]
    assert "Ran as 3 of 100,000 ranks" in (tmp_path / "page.html").read_text()
    other = json.loads(scalejudge("analyze", "runs", "--at=p=1000,n=1000", "--json=-", cwd=tmp_path).stdout)
    assert [each for each in other["findings"] if each["severity"] == "breaks"] == []
