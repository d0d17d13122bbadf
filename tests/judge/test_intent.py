"""What becomes of an answer: a finding, a note, or an expectation for every region."""

import json
import time
from dataclasses import replace

import pytest
from served import always, faulty_server
from toolchain import ROOT, build, build_text, scalejudge

from scalejudge.analyzer import api
from scalejudge.analyzer.judge import Judge

pytestmark = pytest.mark.usefixtures("no_cached_answers")


def smooth_runs(folder, *flags):
    binary = build(ROOT / "apps" / "smooth.c", folder / "smooth", "-O2", *flags)
    grid = "--param", "p=2,4,8,16,32", "--param", "n=100", "--repeat", 1, "--launcher", "emulate"
    scalejudge("run", *grid, "-o", folder / "runs", "--", binary, "{n}")
    return folder / "runs"


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    return smooth_runs(tmp_path_factory.mktemp("faulty"), "-DPLANT_FAULT")


def about_the_model(runs, sure, trust="0.9"):
    with faulty_server(always("neighbours", neighbours=sure, ranks=1.0001 - sure)) as (url, _):
        report = api.analyze(runs, at="p=1000", llm=Judge.configured(url, confidence="0.5", trust=trust))
    return [each for each in report.findings if "language model" in each.title]


@pytest.mark.parametrize(
    ("sure", "trust", "rule"),
    [(0.99, "0.9", "unexpected-work"), (0.8, "0.9", "llm-disagrees"), (0.99, None, "llm-disagrees")],
)
def test_only_a_confidence_that_was_measured_makes_a_finding(faulty, sure, trust, rule):
    (finding,) = about_the_model(faulty, sure, trust)
    assert finding.rule == rule and finding.site.function == "exchange_ghosts" and len(finding.regions) == 2
    assert (finding.severity, bool(finding.gates)) == (
        ("slows", True) if rule == "unexpected-work" else ("note", False)
    )


def test_the_healthy_build_gives_neither(tmp_path):
    assert about_the_model(smooth_runs(tmp_path), 0.99) == []


def test_a_logarithm_too_many_is_only_a_note(tmp_path):
    program = """#include <mpi.h>
#include <stdlib.h>
struct level { struct level *next; };
static void walk(struct level *at) { for (; at; at = at->next) rand(); }
int main(int argc, char **argv) {
    int ranks;
    struct level *top = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (int span = 1; span < ranks; span *= 2) {
        struct level *added = malloc(sizeof *added);
        added->next = top, top = added;
    }
    walk(top);
    MPI_Finalize();
}
"""
    grid = "--param", "p=2,4,8,16,32,64", "--repeat", 1, "--launcher", "emulate", "-o", tmp_path / "runs"
    scalejudge("run", *grid, "--", build_text(tmp_path, program))
    assert [each.rule for each in about_the_model(tmp_path / "runs", 0.99)] == ["llm-disagrees"]


def test_without_runs_every_region_gets_an_expectation_however_many_sizes_are_open(tmp_path):
    functions = "".join(
        f"static void f{k}(int m) {{\n  for (int i = 0; i < m; i++)\n    MPI_Barrier(MPI_COMM_WORLD);\n}}\n"
        for k in range(12)
    )
    calls = "".join(f"  f{k}(n * drand48());\n" for k in range(12))
    program = f"""#include <mpi.h>
#include <stdlib.h>
{functions}int main(int argc, char **argv) {{
  int n = atoi(argv[1]);
  for (int i = 0; i < n; i++) rand();
  MPI_Bcast(argv[0], n * drand48(), MPI_CHAR, 0, MPI_COMM_WORLD);
  while (drand48() < 0.9) {{
{calls}}}
}}
"""
    with faulty_server(always("subdomain", subdomain=0.4, one=0.3, ranks=0.3)) as (url, requests):
        done = scalejudge("expect", build_text(tmp_path, program), "--bind", "n", "--llm", url, "--json", "-")
    regions = json.loads(done.stdout)["regions"]
    assert len(requests) == 14 and all(region["expected"]["expr"] for region in regions)
    assert {r["expected"]["calls"] for r in regions if r["callpath"][-1] == "MPI_Barrier"} == {"n**2"}


def test_the_answers_that_came_in_time_are_used(sparse_runs):
    def respond(body):
        return (
            always("one", one=1)(body)
            if "start[i + 1]; k++)` count" in body["messages"][-1]["content"]
            else None
        )

    with faulty_server(respond) as (url, _):
        judge = Judge.configured(url)
        api.analyze(sparse_runs, llm=replace(judge, prompts=1))
        late = replace(judge.endpoint, model="faulty", deadline=time.monotonic())
        report = api.analyze(sparse_runs, llm=replace(judge, endpoint=late))
    assert [each.expr for each in report.quantities if each.source == "llm"] == ["1"]
    assert any("the time was up" in warning for warning in report.warnings)


LISTS = """#include <mpi.h>
#include <stdlib.h>
struct node { struct node *next; };
static struct node *make(int count) {
    struct node *head = 0;
    for (int i = 0; i < count; i++) { struct node *q = malloc(sizeof *q); q->next = head; head = q; }
    return head;
}
void both(struct node *a, struct node *b) {
    for (struct node *x = a; x; x = x->next) for (struct node *y = b; y; y = y->next) rand();
}
void walk(struct node *head) {
    for (struct node *q = head; q; q = q->next) rand();
}
void of_cells(struct node *cells) { walk(cells); }
void of_peers(struct node *peers) { walk(peers); }
void left(struct node *), right(struct node *);
int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int p, n = atoi(argv[1]);
    MPI_Comm_size(MPI_COMM_WORLD, &p);
    struct node *cells = make(n);
    struct node *peers = make(p);
    both(cells, peers), of_cells(cells), of_peers(peers), left(cells), right(peers);
    MPI_Finalize();
}
"""
UTIL = """#include <stdlib.h>
struct node { struct node *next; };
static void visit(struct node *head) {
    for (struct node *NAME = head; NAME; NAME = NAME->next) rand();
}
void SIDE(struct node *head) { visit(head); }
"""


def test_each_loop_of_a_line_each_caller_and_each_file_of_one_name_gets_its_own_answer(tmp_path):
    for side, name in (("left", "x"), ("right", "y")):
        (tmp_path / side).mkdir()
        (tmp_path / side / "util.c").write_text(UTIL.replace("SIDE", side).replace("NAME", name))
    binary = build_text(tmp_path, LISTS, *(f"{tmp_path}/{side}/util.c" for side in ("left", "right")))
    grid = "--param", "p=2,4,8,32", "--param", "n=8,16,32", "--repeat", 1, "--launcher", "emulate"
    scalejudge("run", *grid, "-o", tmp_path / "runs", "--", binary, "{n}")

    def respond(body):
        prompt = body["messages"][-1]["content"]
        word = "ranks" if "*y = " in prompt.rpartition("\n")[2] or "> of_peers" in prompt else "subdomain"
        return always(word, **{word: 1})(body)

    with faulty_server(respond) as (url, _):
        report = api.analyze(tmp_path / "runs", llm=Judge.configured(url, trust="0.9"))
    judged = {each.region.callpath[-2:]: each for each in report.regions if each.expected.judgement}
    assert {path: (each.expected.expr, each.borne_out) for path, each in judged.items()} == {
        ("main", "both"): ("n*p", True),
        ("of_cells", "walk"): ("n", True),
        ("of_peers", "walk"): ("p", True),
        ("left", "visit"): ("n", True),
        ("right", "visit"): ("p", True),
    }
    assert judged["left", "visit"].region.file.endswith("left/util.c")
    offered = {place for each in report.quantities for place in each.places}
    assert offered == {"program.c:10", "left/util.c:4", "right/util.c:4"}
