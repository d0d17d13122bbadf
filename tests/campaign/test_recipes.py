"""Commands as real codes need them: process grids, input decks, and sizes that are compiled in."""

import json
import math
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthetic import entry
from toolchain import BIN, ROOT, build, build_text, needs, run, scalejudge

from scalejudge.analyzer import api
from scalejudge.analyzer.campaign.plan_file import read_plan
from scalejudge.analyzer.campaign.recipe import Recipe
from scalejudge.analyzer.data.placeholders import fill
from scalejudge.analyzer.support.errors import InputError

READS_A_DECK = """
#include <mpi.h>
#include <stdio.h>
int main(int argc, char **argv) {
  int p, rows, columns, n;
  MPI_Init(&argc, &argv);
  MPI_Comm_size(MPI_COMM_WORLD, &p);
  FILE *deck = fopen("input", "r");
  if (!deck || !fopen("tables/steel", "r")) return 1;
  if (fscanf(deck, "grid %d %d cells %d", &rows, &columns, &n) != 3 || rows * columns != p) return 2;
  fprintf(fopen("output", "w"), "%d", n);
  return MPI_Finalize();
}
"""
COMPILED_C = """
#include <mpi.h>
static double field[N + 2][N + 2];
static void sweep(int p) {
  for (int i = 1; i <= N / p; i++)
    for (int j = 1; j < N + 1; j++) field[i][j] += field[i - 1][j] + 1;
}
int main(void) {
  int p;
  MPI_Init(0, 0);
  MPI_Comm_size(MPI_COMM_WORLD, &p);
  sweep(p);
  return MPI_Finalize() + (field[1][1] < 0);
}
"""
COMPILED_FORTRAN = """
program rod
  use mpi
  integer, parameter :: cells = LENGTH
  integer :: ranks, status
  real :: heat = 0
  call MPI_Init(status)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, status)
  call sweep(cells / ranks, heat)
  call MPI_Finalize(status)
end program
subroutine sweep(own, heat)
  integer :: own, cell
  do cell = 1, own
    heat = heat + 1.0 / cell
  end do
end subroutine
"""
GRID = ["run", "--param", "p=1,2", "--param", "n=100,200,400", "-o", "runs"]


@given(st.integers(1, 5000), st.sampled_from(["{px}", "{px} {py}", "{py} {pz}", "{px} {py} {pz}"]))
def test_a_process_grid_has_an_edge_for_each_that_is_named(ranks, edges):
    edges = list(map(int, Recipe(tuple(edges.split())).job({"p": ranks}).command))
    assert math.prod(edges) == ranks and edges == sorted(edges, reverse=True)


@given(st.text().filter(lambda text: "{" not in text))
def test_text_around_a_placeholder_is_kept(text):
    assert (
        fill(f"{text} {{2*n}} ${{HOME}} {{ }}{text}", {"n": 4}, "deck") == f"{text} 8 ${{HOME}} {{ }}{text}"
    )


def test_each_run_gets_its_deck_in_a_folder_of_its_own(tmp_path):
    build_text(tmp_path, READS_A_DECK)
    (tmp_path / "input.template").write_bytes(b"grid {px} {py}\r\ncells {n*px} ! \xe9\r\n")
    (tmp_path / "tables").mkdir(), (tmp_path / "tables/steel").touch()
    words = ["run", "--param", "p=1,6", "--param", "n=5", "--deck", "input.template", "--link", "tables"]
    scalejudge(*words, "-o", "runs", "--", "./program", cwd=tmp_path)
    work = tmp_path / "runs/work"
    assert (work / "p=6.n=5.r1/input").read_bytes() == b"grid 3 2\r\ncells 15 ! \xe9\r\n"
    assert [path.read_text() for path in sorted(work.glob("*/output"))] == ["5", "15"]

    (tmp_path / "input.template").write_text("grid {px} {py}\ncells {n}")
    changed = scalejudge(*words, "-o", "runs", "--", "./program", cwd=tmp_path, check=False)
    assert changed.returncode == 2 and "differ in their decks" in changed.stderr


def test_an_unknown_name_in_a_deck_is_refused_with_its_line(tmp_path):
    (tmp_path / "deck").write_text("a\n{cells}\n")
    with pytest.raises(InputError, match=r"deck:2: .*cells"):
        Recipe(("./app",), (str(tmp_path / "deck"),)).job({"p": 1, "n": 2})


def test_a_build_for_each_size_is_one_experiment(tmp_path):
    (tmp_path / "app.c").write_text(COMPILED_C)
    scalejudge(*GRID, "--build", "scalejudge-mpicc -O2 -DN={n} app.c -o app", "--", "./app", cwd=tmp_path)
    report = api.analyze(tmp_path / "runs", "p=100,n=1000")
    expected = entry(report, "sweep").expected
    assert (expected.expr, expected.source) == ("n**2/p", "proved")
    assert report.limits == []  # the array grows with the size


@needs("flang-new-19|flang-19|flang")
def test_a_binary_for_each_size_is_one_experiment(tmp_path):
    (tmp_path / "rod.F90").write_text(COMPILED_FORTRAN)
    for size in (100, 200, 400):
        build(tmp_path / "rod.F90", tmp_path / f"rod{size}", f"-DLENGTH={size}")
    scalejudge(*GRID, "--", "./rod{n}", cwd=tmp_path)
    expected = entry(api.analyze(tmp_path / "runs"), "sweep").expected
    assert (expected.expr, expected.source) == ("n/p", "proved")


def test_binaries_of_different_sources_are_refused_before_any_run(tmp_path):
    for size, added in ((100, "1"), (200, "1"), (400, "2")):
        (tmp_path / "app.c").write_text(COMPILED_C.replace("+ 1;\n}", f"+ {added};\n}}"))
        build(tmp_path / "app.c", tmp_path / f"app{size}", f"-DN={size}")
    done = scalejudge(*GRID, "--", "./app{n}", cwd=tmp_path, check=False)
    assert done.returncode == 2 and "differ in more than their sizes" in done.stderr
    assert not list(tmp_path.glob("runs/*.sjprofile"))


def test_a_failed_build_names_its_log(tmp_path):
    done = scalejudge(
        *GRID, "--build", "echo no rule for {n}; false", "--", "./app", cwd=tmp_path, check=False
    )
    assert done.returncode == 3 and "its build ended with exit status 1" in done.stderr
    assert "no rule for 100\n" in [log.read_text() for log in tmp_path.glob("runs/builds/*.log")]


def test_a_plan_carries_the_recipe():
    plan = read_plan(ROOT / "tests/data/version-2/plan.json")
    assert plan.recipe == Recipe(("./sample", "input"), ("input.template",), ("tables",), "make N={n}")
    assert json.loads(plan.text()) == json.loads((ROOT / "tests/data/version-2/plan.json").read_text())


@pytest.mark.parametrize(
    ("text", "filled"),
    [
        ("box = {{0, 0}, {1, 1}}", None),
        ('{"a": {"b": {}}}', None),
        ("cells = {{x, y}}, ${{HOME}}", None),
        ("box = {{n}, {2*n}}", "box = {10, 20}"),
        ('{"a": {"n": {n}}}', '{"a": {"n": 10}}'),
        ("{{n}} {{other}} {{n:04d}}", "{n} {other} {n:04d}"),
    ],
)
def test_braces_change_only_around_a_formula(text, filled):
    assert fill(text, {"n": 10}, "deck") == (filled or text)


@given(st.text('{}, 01="\n', max_size=30))
def test_a_deck_without_a_name_in_it_stays_as_it_is(text):
    assert fill(text, {"n": 10}, "deck") == text


ECHO = """
#include <mpi.h>
#include <stdio.h>
int main(int argc, char **argv) {
  int rank, n = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0 && scanf("%d", &n) == 1) printf("read %d", n);
  return MPI_Finalize();
}
"""


@pytest.mark.parametrize(
    ("line", "read"),
    [
        ("{} < input", [50, 50]),
        ("cat input | {}", [50, 50]),
        ("{} --deck input.template=-", [3, 6]),
    ],
)
def test_every_run_gets_the_standard_input(tmp_path, line, read):
    build_text(tmp_path, ECHO)
    (tmp_path / "input").write_text("50\n")
    (tmp_path / "input.template").write_text("{3*p}\n")
    command = line.format(f"{BIN}/scalejudge run ./program --param p=1,2 -o runs")
    run("sh", "-c", command, cwd=tmp_path)
    assert [path.read_text() for path in sorted(tmp_path.glob("runs/logs/*.log"))] == [
        f"read {n}" for n in read
    ]
    (tmp_path / "input").write_text("60\n")
    (tmp_path / "input.template").write_text("{4*p}\n")
    assert "the runs in this folder differ" in run("sh", "-c", command, cwd=tmp_path, check=False).stderr


@pytest.mark.parametrize(
    "words",
    [
        ["run", "--build", "make N={n}", "--", "./app"],
        ["study", "--build", "make N={n}", "--", "./app"],
        ["run", "--build", "scalejudge-mpicc -DN=9 -DMISSPELT={n} app.c -o app", "--", "./app"],
        ["run", "--", "./copy{n}"],
    ],
)
def test_builds_that_come_out_the_same_are_refused(tmp_path, words):
    (tmp_path / "app.c").write_text(COMPILED_C)
    (tmp_path / "Makefile").write_text("app: app.c\n\tscalejudge-mpicc -DN=$(N) app.c -o app\n")
    shutil.copy(build(tmp_path / "app.c", tmp_path / "copy20", "-DN=20"), tmp_path / "copy40")
    options = ["--param", "p=1", "--param", "n=20,40", "-o", "runs"]
    done = scalejudge(words[0], *options, *words[1:], cwd=tmp_path, check=False)
    assert done.returncode == 2 and "give the same program" in done.stderr
