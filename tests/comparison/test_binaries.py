"""`diff` on binaries, with no run."""

import json

import pytest
from served import completion, faulty_server
from toolchain import build_text, run

from scalejudge.analyzer.cli.main import main

PROGRAM = """#include <mpi.h>
#include <stdlib.h>
#include <assert.h>
volatile double sink; double energy;
struct link { struct link *next; } *volatile head;
static void smooth(int n) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++) sink += j;
}
static void edge(int n) {
  for (int i = 0; i < n; i++) sink -= i;
}
static void walk(void) { assert(head);
  for (struct link *at = head; at; at = at->next) sink += 1;
}
static void total(int ranks) {
  MPI_Allreduce(MPI_IN_PLACE, &energy, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}
int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int n = atoi(argv[1]), ranks;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  walk();
  while (sink < 1e9) {
    smooth(n);
    edge(n);
    total(ranks);
  }
  return MPI_Finalize();
}
"""
LOOP_OVER_RANKS = ("  MPI_Allreduce(", "  for (int r = 0; r < ranks; r++) /* <b> `x` */\n  MPI_Allreduce(")
NESTED_WALK = ("at = at->next) sink", "at = at->next)\n    for (struct link *b = head; b; b = b->next) sink")


def built(folder, *edits):
    text = PROGRAM
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    return str(build_text(folder, text))


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return built(tmp_path_factory.mktemp("old"))


@pytest.fixture
def diff(old, tmp_path, capsys):
    def compare(*edits, options=()):
        status = main(
            ["diff", old, built(tmp_path, *edits), "--json", "-", "--fail-on", "regression", *options]
        )
        document = json.loads(capsys.readouterr().out)
        assert status == document["regression"]
        return document

    return compare


def changes(document):
    return {(change["status"], change["callpath"][-1], change["new"]) for change in document["changes"]}


def test_refactoring_raises_no_alarm(diff):
    document = diff(
        ("volatile double", "\n\nvolatile double"),
        ("smooth", "relax"),
        ("    edge(n);", "    (void)edge;\n    for (int i = n; i > 0; i--) sink -= i;"),
        ("int main(", "static void both(int n, int ranks) { relax(n); total(ranks); }\nint main("),
        ("    relax(n);\n", ""),
        ("    total(ranks);\n", "    both(n, ranks);\n"),
    )
    assert not {status for status, name, _ in changes(document) if name != "main"}


def test_a_renamed_function_that_grows_is_caught_under_an_unknown_loop(diff):
    document = diff(("edge", "rim"), ("i++) sink -= i", "i++)\n    for (int j = 0; j < i; j++) sink -= i"))
    assert document["renamed"] == [{"old": "edge", "new": "rim"}]
    assert changes(document) == {("regression", "rim", "?*n**2")}  # though smooth always cost as much
    assert [line["line"] for line in document["changes"][0]["lines"]] == [11, 12]


def test_a_callers_edit_is_blamed_on_the_caller(diff):
    (change,) = (c for c in diff(("edge(n);", "edge(n * ranks);"))["changes"] if c["status"] == "regression")
    assert change["new"] == "?*n*p" and change["lines"][0]["text"] == "edge(n * ranks);"


def test_text_markdown_and_the_way_back(old, tmp_path, capsys):
    new = built(tmp_path, LOOP_OVER_RANKS)
    assert main(["diff", old, new, "--bind", "n", "--markdown", str(tmp_path / "diff.md")]) == 0
    text = capsys.readouterr().out
    assert "1. regression: main > total" in text and "program.c:17  for (int r = 0" in text
    assert "`` for (int r = 0; r < ranks; r++) /* <b> `x` */ ``" in (tmp_path / "diff.md").read_text()
    assert main(["diff", new, old, "--fail-on", "regression,undecided"]) == 0


def test_a_renamed_parameter_needs_its_old_name(diff):
    edits = [("int n = atoi", "int size = atoi"), ("(n);", "(size);")]
    assert diff(*edits, options=["--bind", "n=size", "--old-bind", "n"])["changes"] == []


def test_what_proof_cannot_settle_gets_an_opinion_that_trips_no_gate(diff):
    answers = [json.dumps({"reason": "nested\x1b", "answer": a}) for a in ("slower", "not slower", "slower")]
    with faulty_server(lambda _: completion(*answers)) as (url, requests):
        (change,) = diff(NESTED_WALK, options=["--llm", url])["changes"]
    assert (change["status"], change["callpath"][-1]) == ("undecided", "walk")
    assert change["llm"] == {
        "answer": "slower",
        "reason": "nested",
        "votes": 2,
        "samples": 3,
        "model": "faulty",
    }
    assert "b = b->next" in requests[0]["messages"][1]["content"].partition("new:")[2]
    with faulty_server(lambda _: completion("?", "?", "?")) as (url, _):
        assert "no answer had a majority" in diff(NESTED_WALK, options=["--llm", url])["warnings"][-1]


def test_the_old_source_comes_from_its_commit(tmp_path, capsys):
    (tmp_path / "program.c").write_text(PROGRAM)
    for words in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=t", "-c", "user.email=t@t.example", "commit", "-m", "t"],
    ):
        run("git", *words, cwd=tmp_path)
    first = (tmp_path / built(tmp_path)).rename(tmp_path / "first")
    with faulty_server(lambda _: completion(*['{"answer": "slower"}'] * 3)) as (url, requests):
        assert main(["diff", str(first), built(tmp_path, NESTED_WALK), "--llm", url]) == 0
    assert "at = at->next) sink" in requests[0]["messages"][1]["content"].partition("new:")[0]
    assert "The language model's opinion: slower (3 of 3 samples)" in capsys.readouterr().out


def test_bad_input_names_its_cause(old, tmp_path, capsys):
    (tmp_path / "report.json").write_text('{"schema": 1, "regions": [{"callpath": 3}]}')
    report = str(tmp_path / "report.json")
    for words, cause in [
        ([old, "nowhere"], "no such file"),
        ([old, report], "give two binaries"),
        ([old, "/bin/sh"], "built without the wrapper"),
        ([report, report], "no field 'parameters'"),
        ([old, old, "--bind", "q"], "--old-bind"),
        ([old, old, "--fail-on", "hazard"], "not one of regression, undecided"),
    ]:
        assert main(["diff", *words]) == 2 and cause in capsys.readouterr().err


def test_a_loop_over_ranks_is_found_below_code_that_proof_cannot_follow(tmp_path, capsys):
    tangle = ("  walk();", "  if (sink) goto inside;\n  walk();"), ("    edge(n);", "inside: edge(n);")
    pairs = (
        "  MPI_Allreduce(",
        "  for (int a = 0; a < ranks; a++) for (int b = 0; b < ranks; b++) sink++;\n  MPI_Allreduce(",
    )
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
    before, after = built(tmp_path / "old", *tangle), built(tmp_path / "new", *tangle, pairs)
    assert main(["diff", before, after, "--fail-on", "regression", "--json", "-"]) == 1
    document = json.loads(capsys.readouterr().out)
    (change,) = (each for each in document["changes"] if each["status"] == "regression")
    assert (change["callpath"][-1], change["old"], change["new"]) == ("total", "1", "p**2")
    assert change["lines"][0]["text"].startswith("for (int a")
    assert [(each["name"], each["status"]) for each in document["functions"]] == [("total", "regression")]


def test_an_edit_that_changes_no_growth_is_still_listed(old, tmp_path, capsys):
    assert main(["diff", old, built(tmp_path, ("i < n; i++) sink -=", "i < n - 1; i++) sink -="))]) == 0
    assert "Edited: edge." in capsys.readouterr().out


def test_a_gate_says_what_it_lets_pass_undecided(old, tmp_path, capsys):
    assert main(["diff", old, built(tmp_path, NESTED_WALK), "--fail-on", "regression"]) == 0
    assert "the gate passes 1 change that cannot be decided" in capsys.readouterr().err
