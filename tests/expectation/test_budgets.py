"""Past a budget the analysis proves less, never something else, and the report still stands."""

import math
import random
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from toolchain import build, build_text, expectations, scalejudge

from scalejudge.analyzer import api
from scalejudge.analyzer.data.binaries import read_program
from scalejudge.analyzer.expectation import analysis, for_program
from scalejudge.analyzer.expectation.dependence.pointers import AllocationSite, Bounds, Pointers
from scalejudge.analyzer.expectation.summarising import whole
from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.support import progress
from scalejudge.analyzer.support.watchdog import OverBudgetError, bounded

PROGRAMS = Path(__file__).with_name("programs")
OFFSETS = (0, 8, 16, 24)


def solved(seed, bounds):
    """What each variable of a random program of pointers may lead to: objects by number, with offsets."""
    rng, pointers = random.Random(seed), Pointers(bounds, lambda site: None)
    sites, variables = [AllocationSite(number) for number in range(12)], [pointers.node() for _ in range(25)]
    for _ in range(55):
        one, other = rng.sample(variables, 2)
        kind, offset, site = rng.randrange(6), rng.choice(OFFSETS), rng.choice(sites)
        if kind < 2:
            pointers.flow(pointers.pointer_to(site, offset), one)
        elif kind == 2:
            pointers.flow(other, one)
        elif kind == 3:
            pointers.flow(pointers.loaded(pointers.shifted(other, offset)), one)
        elif kind == 4:
            pointers.store(pointers.shifted(one, offset), other)
        else:
            pointers.copy(one, other, offset or None)
    while pointers.step():
        pass
    pointers.finish()
    merged = {site.owner for site in sites if site.is_merged}
    found = [
        {(pointers.place[at][0].owner, pointers.place[at][1]) for at in pointers.targets[v]}
        for v in variables
    ]
    return found, merged


@pytest.mark.parametrize(
    "bounds", [Bounds(2, 400, math.inf), Bounds(4, 3, math.inf), Bounds(math.inf, 2, math.inf)]
)
def test_merging_loses_no_target(bounds):
    merges = 0
    for seed in range(150):
        (exact, lost), (coarse, merged) = solved(seed, Bounds(math.inf, 60, math.inf)), solved(seed, bounds)
        merges += bool(merged)
        for wanted, found in zip(exact, coarse, strict=True) if not lost else ():
            assert {(None, 0) if site in merged else (site, offset) for site, offset in wanted} <= found
    assert merges > 50


def test_a_copy_from_a_table_reaches_every_field():
    pointers, (table, record, target) = (
        Pointers(Bounds(9, 9, math.inf), print),
        (AllocationSite(), AllocationSite(), AllocationSite()),
    )
    table.is_flat = True
    pointers.store(pointers.pointer_to(table, 8), pointers.pointer_to(target))
    pointers.copy(pointers.pointer_to(record), pointers.pointer_to(table), 16)
    second = pointers.loaded(pointers.pointer_to(record, 8))
    while pointers.step():
        pass
    assert pointers.targets[second] == {target.fields[0]}


def says_no_more(coarse, exact):
    if coarse.expr is None or exact.expr is None:
        return coarse.expr is None
    points = ({"n": 1e4, "p": 1e2}, {"n": 1e12, "p": 1e2}, {"n": 1e12, "p": 1e6})
    ratios = [formula.evaluate(coarse.expr, point) / formula.evaluate(exact.expr, point) for point in points]
    return coarse.expr == exact.expr if coarse.bound == "tight" else min(ratios) > 0.2


@pytest.mark.parametrize("name", ["objects.cpp", "traps.c", "flow.c"])
def test_merged_objects_and_a_short_time_only_leave_more_unknown(tmp_path, monkeypatch, name):
    binary, binds = build(PROGRAMS / name, tmp_path / "app", "-fopenmp"), ["n"]
    binds = re.findall(r"// bind (\S+)", (PROGRAMS / name).read_text()) or binds
    exact = expectations(binary, *binds)
    for module, setting, value in ((whole, "BOUNDS", [(1, 1)]), (analysis, "_INTERPRETED_BY", 0.0002)):
        with monkeypatch.context() as patch:
            patch.setattr(module, setting, value)
            coarse = expectations(binary, *binds)
        assert [
            path for path in coarse.keys() & exact.keys() if not says_no_more(coarse[path], exact[path])
        ] == []


def packing(arrays):
    shares = "".join(
        f"static struct record *table{k};\n"
        f"void share{k}(long n) {{ any = table{k} = calloc(n, 16); table{k}->values = malloc(8);\n"
        f"  memcpy(buffer->body, any, n); memcpy(any, buffer->body, n); }}\n"
        for k in range(arrays)
    )
    return f"""#include <mpi.h>
#include <stdlib.h>
#include <string.h>
struct record {{ double *values; long id; }};
struct {{ long length; char body[]; }} *buffer;
void *any;
volatile int sink;
void greet(int ranks) {{ for (int other = 0; other < 5000 * ranks; other++) sink += other; }}
{shares}
int main(int argc, char **argv) {{
  int rank, ranks, n = atoi(argv[1]);
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  any = buffer = calloc(n + 8, 1);
  {" ".join(f"share{k}(n);" for k in range(arrays))}
  greet(ranks);
  MPI_Sendrecv_replace(&n, 1, MPI_INT, rank, 100 * rank, rank, 100 * rank, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  return MPI_Finalize();
}}"""


def test_arrays_that_share_a_buffer_take_linear_work_and_spoil_no_other_proof(tmp_path):
    work = []
    for arrays in (60, 240):
        found = for_program(
            read_program(build_text(tmp_path, packing(arrays), name=f"pack{arrays}.c")), ["n"]
        )
        work.append(found.dependence.writes.aliasing.pointers.work)
        greeting = next(region for region in found.expectation.regions if region.name == "greet")
        assert found.expectation.expected[greeting.id].expr == "p"
        assert any("too entangled" in warning for warning in found.expectation.warnings)
    assert work[1] < 5 * work[0]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unproved")
    scalejudge(
        "run", "--param=p=1,2,4,8,16,32", "-o", "runs", "--", build_text(folder, packing(1)), "8", cwd=folder
    )
    return folder / "runs"


@pytest.mark.parametrize("lack", ["time", "memory", "a fault"])
def test_with_no_proof_the_runs_still_give_lines_counts_and_limits(runs, tmp_path, monkeypatch, lack):
    held = []

    def stuck(*_):
        while lack != "a fault":
            held.append(b"x" * (100_000 if lack == "memory" else 0))
            time.sleep(0.001)
        raise KeyError("a slip")

    monkeypatch.setenv("SCALEJUDGE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(whole, "Aliasing", stuck)
    monkeypatch.setattr(analysis, *(("_BYTES", 1 << 20) if lack == "memory" else ("_SECONDS", 0.2)))
    report = api.analyze(runs, "p=100000").to_json()
    assert "nothing is proved" in report["warnings"][0] and not list(tmp_path.glob("cache/proofs/*"))
    assert [(each["kind"], each["line"], each["first_p"]) for each in report["limits"]] == [
        ("mpi-tag", 21, 5244)
    ]
    (greeting,) = (each for each in report["regions"] if each["callpath"][-1] == "greet")
    assert [(cause["line"], cause["expr"]) for cause in greeting["causes"]] == [(8, "p")]
    assert greeting["predicted"]["blocks"]["value"] > 5e8


def test_an_outer_bound_passes_through_an_inner_one_and_any_handler():
    def stubborn():
        for _ in range(6000):
            with suppress(Exception):
                time.sleep(0.01)

    with pytest.raises(OverBudgetError, match="more than 50 ms"), bounded(0.05), bounded(3600):
        stubborn()


def test_a_bound_holds_even_if_its_first_stop_is_lost():
    def careless():
        with suppress(BaseException):
            for _ in range(6000):
                time.sleep(0.01)
        for _ in range(6000):
            time.sleep(0.01)

    with pytest.raises(OverBudgetError), bounded(0.05):
        careless()


AFTER_A_STOP = """
import sys
from contextlib import suppress
from scalejudge.analyzer.support.watchdog import OverBudgetError, bounded

with suppress(OverBudgetError), bounded(0):
    while True:
        pass
sys.settrace(lambda *event: None)
(lambda: print("went on"))()
"""


def test_a_debugger_goes_on_after_a_stop():
    done = subprocess.run([sys.executable, "-c", AFTER_A_STOP], capture_output=True, text=True, timeout=120)
    assert done.stdout == "went on\n"


def test_only_long_work_shows_progress_and_a_stuck_stage_does_too(capsys):
    with progress.stages(quiet_seconds=3600) as note:
        note("summing loops", 0.5)
    told = ""
    with progress.stages(quiet_seconds=0.01) as note:
        note("summing loops", 0.25)
        while "summing" not in told:
            told += capsys.readouterr().err
    assert "scalejudge: summing loops, 25% (" in told and "50%" not in told


def test_handlers_that_install_themselves_or_each_other(tmp_path):
    text = """#include <signal.h>
    #include <stdlib.h>
    static volatile long work;
    static void again(int number) { signal(number, again); }
    static void second(int number);
    static void first(int number) { signal(number, second); }
    static void second(int number) { signal(number, first); }
    void sweep(int n) { for (int i = 0; i < n; i++) work++; }
    int main(int argc, char **argv) { again(SIGTERM), first(SIGINT); int n = atoi(argv[1]); sweep(n); }"""
    assert expectations(build_text(tmp_path, text), "n")["sweep"].expr == "n"
