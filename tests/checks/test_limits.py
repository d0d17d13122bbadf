"""The rank counts at which programs break, from real builds and runs."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from browser import chromium, opened
from toolchain import build, build_text, mpirun, needs, scalejudge, use_mpi

from scalejudge.analyzer import api

PROGRAMS = Path(__file__).with_name("programs")
AT = "p=100000,n=100000"
INT = 2**31
BROKEN = {
    "limits.c": {
        ("first_cell", "integer-overflow"): INT // 100000 + 1,
        ("pair_count", "integer-overflow"): 46342,
        ("narrowed", "integer-overflow"): INT // 100000 + 1,
        ("scanned", "integer-overflow"): INT // 75000 + 1,
        ("tag_of_pair", "integer-overflow"): 46342,
        ("tag_of_pair", "mpi-tag"): 725,
        ("owners", "array-bound"): 1025,
        ("loads", "array-bound"): 513,
        ("rows_never_freed", "communicators"): 2047,
        ("everyone_to_everyone", "peers"): 10002,
        ("file_for_each", "files"): 10001,
        ("whole_mesh", "memory"): INT // 800000 + 1,
    },
    "limits.cpp": {
        ("Mesh::number", "integer-overflow"): INT // 100000 + 1,
        ("Mesh::traffic", "memory"): 23171,
        ("Mesh::sizes", "array-bound"): 2049,
        ("Mesh::displacements", "integer-overflow"): INT // 25000 + 2,
        ("Mesh::report", "peers"): 10002,
        ("Mesh::log", "files"): 10001,
    },
    "limits.F90": {
        ("starts", "array-bound"): 4097,
        ("cells", "integer-overflow"): INT // 100000 + 1,
        ("shift", "mpi-tag"): 5244,
        ("global_field", "memory"): INT // 800000 + 1,
        ("restart", "files"): 10001,
        ("copies", "communicators"): 1024,
    },
}
FORTRAN = needs("flang-new-19|flang-19|flang")
SOURCES = ["limits.c", "limits.cpp", pytest.param("limits.F90", marks=FORTRAN)]


def runs_of(source, folder, *flags):
    folder.mkdir(exist_ok=True)
    binary = build(source, folder / "program", "-O2", *flags)
    grid = "--launcher=emulate", "--param=p=2,4,6,8", "--param=n=10000,20000,40000"
    scalejudge("run", *grid, "-o", folder / "runs", "--", binary, "{n}", folder)
    return folder / "runs"


def limits_of(*words, **options):
    return json.loads(scalejudge(*words, "--json", "-", **options).stdout)["limits"]


def place(limit):
    return limit["callpath"][-1].removeprefix("layout::"), limit["kind"]


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    folders = {}

    def runs(name, *flags):
        if (name, flags) not in folders:
            folders[name, flags] = runs_of(PROGRAMS / name, tmp_path_factory.mktemp("limits"), *flags)
        return folders[name, flags]

    return runs


@pytest.mark.parametrize("name", SOURCES)
def test_each_limit_is_found_in_its_function_and_the_earliest_comes_first(measured, name):
    limits = limits_of("analyze", measured(name), "--at", AT)
    assert sorted(map(place, limits)) == sorted(BROKEN[name])
    for limit in limits:
        slack = 0 if limit["source"] == "proved" else 0.05
        assert limit["first_p"] == pytest.approx(BROKEN[name][place(limit)], rel=slack), limit
    assert [limit["first_p"] for limit in limits] == sorted(limit["first_p"] for limit in limits)


@pytest.mark.parametrize("name", SOURCES)
def test_the_mended_programs_have_none(measured, name):
    assert limits_of("analyze", measured(name, "-DMENDED"), "--at", AT, "--fail-on", "limit") == []


def test_expect_proves_them_with_no_run_and_only_as_far_as_the_target(measured):
    words = "expect", measured("limits.c").with_name("program"), "--bind", "n", "--at"
    limits = limits_of(*words, "p=1024,n=10")
    assert {place(limit): limit["first_p"] for limit in limits} == {
        ("tag_of_pair", "mpi-tag"): 725,
        ("loads", "array-bound"): 513,
    }
    assert scalejudge(*words, "p=513,n=10", "--fail-on", "limit", check=False).returncode == 1
    assert "no limit that breaks by" in scalejudge(*words, "p=512,n=10", "--fail-on", "limit").stdout


def test_a_tag_beyond_the_standards_promise_is_a_note(measured):
    report = json.loads(scalejudge("analyze", measured("limits.c"), "--at", AT, "--json", "-").stdout)
    found = {(each["function"], each["rule"]): each for each in report["findings"]}[
        "tag_of_sender", "mpi-tag"
    ]
    assert (found["severity"], found["first_p"], found["gates"]) == ("note", 31769, [])


def test_a_size_that_is_tied_to_p_moves_with_it(measured):
    limits = limits_of("analyze", measured("limits.c"), "--at", "p=100000,n=10*p")
    assert {place(limit): limit["first_p"] for limit in limits}["narrowed", "integer-overflow"] == 14655


def test_limits_stand_first_in_every_form(measured, tmp_path):
    outputs = "--markdown", tmp_path / "report.md", "--junit", tmp_path / "report.xml"
    done = scalejudge("analyze", measured("limits.c"), "--at", AT, "--fail-on=limit", *outputs, check=False)
    assert done.returncode == 1
    for text in (" ".join(done.stdout.split()), (tmp_path / "report.md").read_text()):
        assert 0 < text.index("passes 524,287 at 725 ranks") < text.index("hazard")
    failures = ElementTree.parse(tmp_path / "report.xml").findall(".//failure")
    assert len(failures) == len(BROKEN["limits.c"]) and "at 513 ranks" in failures[0].get("message")


def test_the_page_shows_the_limits_of_the_report(measured, tmp_path):
    page = tmp_path / "report.html"
    page.write_text(api.render_html(api.analyze(measured("limits.c"), "p=800,n=100000")), encoding="utf-8")
    with chromium() as browser, opened(browser, page) as shown:
        reasons = shown.locator("#limits .why:visible")
        assert [text.split(" at ")[-1] for text in reasons.all_inner_texts()] == ["513 ranks.", "725 ranks."]


def test_limits_are_settings_and_can_be_accepted(measured, tmp_path):
    (tmp_path / "scalejudge.toml").write_text(
        'accept = ["integer-overflow", "array-bound owners", "mpi-tag elsewhere.c"]\n'
        "[limits]\nfiles = 50000\npeers = 200000\n"
    )
    words = "analyze", measured("limits.c"), "--at", AT, "--memory", "4GiB", "--limit", "mpi-tag=1e6"
    found = {place(limit): limit["first_p"] for limit in limits_of(*words, cwd=tmp_path)}
    assert found == {
        ("loads", "array-bound"): 513,
        ("tag_of_pair", "mpi-tag"): 1001,
        ("rows_never_freed", "communicators"): 2047,
        ("whole_mesh", "memory"): pytest.approx(2 * INT / 800000, rel=0.01),
        ("file_for_each", "files"): 50001,
    }


@pytest.mark.parametrize(("flag", "cause"), [("tags=5", "not one of"), ("peers=many", "not a figure")])
def test_a_bad_limit_is_named(measured, flag, cause):
    done = scalejudge("analyze", measured("limits.c"), "--limit", flag, check=False)
    assert done.returncode == 2 and cause in done.stderr


def test_peak_memory_is_that_of_the_allocations_and_names_their_sites(measured):
    done = scalejudge("analyze", measured("limits.c"), "--at", "p=1000,n=100000", "--json", "-")
    memory = json.loads(done.stdout)["peak_memory"]
    assert memory["prediction"]["value"] == pytest.approx(8e8 + 4e5, rel=0.01)
    line = (PROGRAMS / "limits.c").read_text().splitlines()[memory["sites"][0]["line"] - 1]
    assert "mesh = malloc" in line


SMALL = """
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
static int rank, ranks;
static int fails(int n) {
  BODY
}
int main(int argc, char **argv) {
  int *most, found;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &most, &found);
  printf("%d\\n", *most);
  int n = atoi(argv[1]), status = fails(n);
  MPI_Finalize();
  return status;
}
"""
OVERFLOW = "long first = rank * n;\n MPI_Barrier(MPI_COMM_WORLD); return first < 0;"
BOUND = """struct { int sizes[5], after; } table = {0};
  MPI_Allgather(&n, 1, MPI_INT, table.sizes, 1, MPI_INT, MPI_COMM_WORLD);
  return table.after != 0;"""
TAG = """int got;
  return MPI_Sendrecv(&n, 1, MPI_INT, (rank + 1) % ranks, n * rank, &got, 1, MPI_INT,
                      (rank + ranks - 1) % ranks, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);"""


@pytest.mark.parametrize(
    ("kind", "body"), [("integer-overflow", OVERFLOW), ("array-bound", BOUND), ("mpi-tag", TAG)]
)
def test_the_program_works_just_below_the_predicted_count_and_fails_at_it(kind, body, tmp_path, monkeypatch):
    if kind == "mpi-tag":
        use_mpi(monkeypatch, "mpich")  # Open MPI takes every int as a tag
    binary = build_text(tmp_path, SMALL.replace("BODY", body), "-O0")
    largest_tag = int(mpirun(binary, 1).stdout)
    n = (largest_tag if kind == "mpi-tag" else INT) // 4 + 1
    (limit,) = limits_of("expect", binary, "--bind=n", f"--at=p=7,n={n}", f"--limit=mpi-tag={largest_tag}")
    assert (limit["kind"], limit["source"]) == (kind, "proved")
    assert mpirun(binary, n, ranks=limit["first_p"] - 1, check=False).returncode == 0
    assert mpirun(binary, n, ranks=limit["first_p"], check=False).returncode != 0


@pytest.mark.parametrize(
    ("comment", "count"), [("accept", 0), ("accept integer-overflow", 0), ("accept mpi-tag", 1)]
)
def test_a_comment_accepts_a_limit_on_its_line(tmp_path, comment, count):
    body = OVERFLOW.replace("\n", f" // scalejudge: {comment}\n")
    binary = build_text(tmp_path, SMALL.replace("BODY", body), "-O1")
    assert len(limits_of("expect", binary, "--bind=n", "--at", AT)) == count


def test_diff_tells_a_new_limit_from_one_that_is_gone(measured):
    broken, sound = (measured("limits.c", *flags).with_name("program") for flags in ((), ("-DMENDED",)))
    for old, new, status, code in ((sound, broken, "new", 1), (broken, sound, "gone", 0)):
        words = "diff", old, new, "--bind=n", "--at", AT, "--fail-on=limit", "--json", "-"
        done = scalejudge(*words, check=False)
        statuses = {place(limit): limit["status"] for limit in json.loads(done.stdout)["limits"]}
        assert (done.returncode, set(statuses.values())) == (code, {status})
        assert ("tag_of_pair", "mpi-tag") in statuses
    assert limits_of("diff", broken, broken, "--bind=n", "--at", AT, "--fail-on=limit") == []


WRAPPED = """#include <mpi.h>
#include <stdlib.h>
static int rank, ranks;
int own_MPI_Sendrecv(int *value, int tag) {
  return MPI_Sendrecv(value, 1, MPI_INT, (rank + 1) % ranks, tag, value + 1, 1, MPI_INT,
                      (rank + ranks - 1) % ranks, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}
int own_MPI_Scan(int *value) { return MPI_Scan(value, value + 1, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD); }
void shift(int *value) { own_MPI_Sendrecv(value, 64 * rank); }
void number(int *value, int n) {
  for (int i = 0; i < n; i++) *value += rand() % 2;
  own_MPI_Scan(value);
}
int main(int argc, char **argv) {
  int value[2] = {0};
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  shift(value);
  number(value, atoi(argv[1]));
  return MPI_Finalize();
}
"""


def test_a_limit_stands_where_a_wrapper_of_mpi_is_called(tmp_path):
    (tmp_path / "wrapped.c").write_text(WRAPPED)
    limits = limits_of("analyze", runs_of(tmp_path / "wrapped.c", tmp_path), "--at", AT)
    assert [(*place(limit), limit["line"], limit["source"]) for limit in limits] == [
        ("shift", "mpi-tag", 9, "proved"),
        ("number", "integer-overflow", 12, "measured"),
    ]


def test_a_function_that_only_has_mpi_in_its_name_keeps_its_limit(tmp_path):
    source = SMALL.replace("BODY", OVERFLOW).replace("fails", "setup_MPI_Grid")
    limits = limits_of("expect", build_text(tmp_path, source, "-O0"), "--bind", "n", "--at", AT)
    assert list(map(place, limits)) == [("setup_MPI_Grid", "integer-overflow")]
