"""Where symbolic execution loses a size, the runs record it, and the summaries give the cost."""

import json
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from toolchain import build, build_text, needs, scalejudge

from scalejudge.analyzer.data.shapes import process_grid
from scalejudge.analyzer.expectation import for_experiment
from scalejudge.analyzer.expectation.deriving.formulas import SizeFormulas
from scalejudge.analyzer.profiles.load import load

SOURCE = Path(__file__).with_name("derived.c")
CPP = """#include <mpi.h>
#include <sstream>
#include <vector>
static volatile long work;
struct Mesh {
  std::vector<double> cells;
  int rows;
  void sweep() { for (std::size_t i = 0; i < cells.size(); i++) work += cells[i]; }
  void scratch() { std::vector<double> copy(rows); for (int i = 0; i < 3; i++) work += copy[i]; }
  void threads() {
#pragma omp parallel for
    for (int i = 0; i < rows; i++)
      for (int j = 0; j < rows; j++) work += 1;
  }
  void drive(int n, int ranks) {
    for (int pass = 0; pass < 1; pass++) rows = 0, rows += __builtin_popcountll((1ULL << n) - 1);
    cells.resize(rows * rows * rows / ranks);
    void (Mesh::*volatile step)() = &Mesh::sweep;
    for (int i = 0; i < rows; i++) (this->*step)();
    scratch(), threads();
  }
};
int main(int argc, char **argv) {
  int ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  Mesh().drive(atoi(argv[1]), ranks);
  return MPI_Finalize();
}
"""
FORTRAN = """module kernels
contains
  subroutine statement(u)
    real :: u(:, :)
    u = 2 * u + 1
  end
  subroutine explicit(u, low, high)
    integer :: low(2), high(2)
    real :: u(low(1):high(1), low(2):high(2))
    do j = low(2) + 1, high(2) - 1
      do i = low(1) + 1, high(1) - 1
        u(i, j) = u(i - 1, j)
      end do
    end do
  end
  subroutine reduced(v, total)
    real :: v(*)
    common /sizes/ length
    do i = 1, 2
      total = total + sum(v(1:length))
    end do
  end
  subroutine floored(u)
    real :: u(*)
    common /sizes/ length
    do i = 1, max(length, 100)
      u(1) = u(1) / 2
    end do
  end
  subroutine drive(n, ranks)
    real, allocatable :: u(:, :)
    integer :: ranks
    common /sizes/ length
    length = popcnt(2_8**n - 1)
    allocate(u(-1:length + 2, -1:length / ranks + 2), source=0.0)
    call statement(u)
    call explicit(u, lbound(u), ubound(u))
    call reduced(u, total)
    call floored(u)
  end
end
use mpi
use kernels
character(8) :: word
integer :: ranks
call MPI_Init(i)
call MPI_Comm_size(MPI_COMM_WORLD, ranks, i)
call get_command_argument(1, word)
read (word, *) n
call drive(n, ranks)
call MPI_Finalize(i)
end
"""


def emulated(binary, *grids):
    for grid in grids:
        words = [f"--param={each}" for each in grid]
        scalejudge(
            "run", "--launcher=emulate", "--repeat=1", *words, "-o", f"{binary}.runs", "--", binary, "{n}"
        )
    return Path(f"{binary}.runs")


def by_name(experiment):
    expected = for_experiment(experiment).expectation.expected
    return {region.name.rpartition("::")[2]: expected[region.id] for region in experiment.regions}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    binary = build(SOURCE, tmp_path_factory.mktemp("derived") / "app", "-O2")
    return emulated(binary, ("p=1,4,8", "n=13,21,30,47"), ("p=32", "n=21"))


@pytest.fixture(scope="module")
def found(runs):
    return by_name(load([runs]))


@pytest.mark.parametrize(
    ("function", "cost"),
    [
        ("volume", "n**3/p"),
        ("triangle", "n**2"),
        ("window", "n**2"),
        ("rows", "n"),
        ("halving", "log2(n)"),
        ("all_ranks", "p"),
        ("on_root", "p"),
        ("unused_option", "n"),
        ("by_pointer", "n**2"),
    ],
)
def test_a_cost_is_derived(found, function, cost):
    assert (found[function].expr, found[function].source) == (cost, "derived")


@pytest.mark.parametrize(
    "function",
    ["neighbours", "primes", "walk", "beyond_the_runs", "solve", "chunks", "at_least", "past_100", "offsets"],
)
def test_what_follows_no_exact_size_stays_unknown(found, function):
    assert (found[function].expr, found[function].per_visit) == (None, None) and found[function].reason


def test_a_size_with_a_cap_gives_an_upper_bound(found):
    assert [(found[name].expr, found[name].bound) for name in ("at_most", "unused_option")] == [
        ("n", "upper"),
        ("n", "tight"),
    ]


def test_an_unknown_outer_loop_is_named_and_costs_nothing_below_it(found, runs, tmp_path, monkeypatch):
    line = next(
        at for at, text in enumerate(SOURCE.read_text().splitlines(), 1) if text.endswith("// solver")
    )
    relax = found["relax"]
    assert (relax.expr, relax.per_visit, relax.per_visit_source) == (None, "n**2", "derived")
    assert relax.reason == f"it costs at most n**2 for each trip of the loop at derived.c:{line}"
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scalejudge.toml").write_text(f'trips = {{"derived.c:{line}" = "n"}}\n')
    declared = by_name(load([runs]))["relax"]
    assert (declared.expr, declared.source) == ("n**3", "declared")


def test_a_declaration_that_nothing_reaches_is_refused_aloud(tmp_path):
    text = "volatile int w;\nvoid spare(int n) { while (w < n) w++; } // scalejudge: trips p\nint main() {}\n"
    done = scalejudge("expect", build_text(tmp_path, text))
    assert "program.c:2" in done.stderr and "has no effect" in done.stderr


def test_few_ranks_show_no_growth_with_them(runs):
    few = by_name(load([Path(run.origin) for run in load([runs]).runs if run.point["p"] <= 8]))
    assert [few[name].expr for name in ("neighbours", "all_ranks", "volume")] == [None, None, "n**3/p"]


def test_a_parameter_that_was_held_is_an_assumption_and_carries_no_prediction(runs):
    one = [run.origin for run in load([runs]).runs if run.point["p"] == 4]
    report = json.loads(scalejudge("analyze", *one, "--at=p=1000,n=100", "--json=-").stdout)
    (volume,) = (region for region in report["regions"] if region["callpath"][-1] == "volume")
    assert (volume["expected"]["expr"], volume["expected"]["assumes"]) == ("n**3", ["p <= 4"])
    assert volume["predicted"]["blocks"] is None


def test_counts_can_void_a_formula_and_never_supply_one(runs):
    experiment = load([runs])
    assert by_name(replace(experiment, sizes={}))["volume"].expr is None
    more = [replace(loop, trips=loop.trips * experiment.points()[:, 1]) for loop in experiment.loops]
    assert by_name(replace(experiment, loops=more))["window"].expr is None


def test_the_report_names_the_sizes(runs, tmp_path):
    words = "analyze", runs, "--at=p=1000,n=1000", "--json=report.json", "--html=page.html"
    screen = " ".join(scalejudge(*words, cwd=tmp_path).stdout.split())
    regions = {
        each["callpath"][-1]: each for each in json.loads((tmp_path / "report.json").read_text())["regions"]
    }
    (size,) = regions["all_ranks"]["expected"]["sizes"]
    assert (size["name"], size["expr"], size["file"]) == ("box.ranks", "p", str(SOURCE))
    assert [size["name"] for size in regions["window"]["expected"]["sizes"]] == ["high - low"]
    assert regions["all_ranks"]["hazard"] and not regions["volume"]["hazard"]
    assert "unexpected-work" not in [each["verdict"] for each in regions.values()]
    assert "recorded sizes: box.n as n (derived.c:" in screen
    assert "given box.ranks as p" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("name", "text", "costs"),
    [
        ("app.cpp", CPP, {"sweep": "n**4/p", "scratch": "n", "threads": "n**2"}),
        pytest.param(
            "app.f90",
            FORTRAN,
            {"statement": "n**2/p", "explicit": "n**2/p", "reduced": "n", "floored": None},
            marks=needs("flang-new-19|flang-new|flang"),
        ),
    ],
    ids=["C++", "Fortran"],
)
def test_other_languages(tmp_path, name, text, costs):
    binary = build_text(tmp_path, text, "-O1", "-w", *["-fopenmp"] * (name == "app.cpp"), name=name)
    found = by_name(load([emulated(binary, ("p=1,2,4", "n=16,24,40"))]))
    assert {name: (found[name].expr, found[name].source) for name in costs} == {
        name: (cost, "derived" if cost else "unknown") for name, cost in costs.items()
    }


def test_a_random_formula_is_found_and_one_that_is_slightly_off_is_not():
    chance, decided = random.Random(1), 0
    ranks, sizes = np.array([(p, n) for p in (1, 6, 16, 81, 250) for n in (9, 14, 22, 31)], dtype=float).T
    for _ in range(200):
        dimensions, power, sign = chance.randint(1, 3), chance.randint(1, 3), chance.choice([-1, 1])
        axis = chance.randrange(dimensions)
        edge = np.array([process_grid(int(p), dimensions)[axis] for p in ranks], dtype=float)
        values = chance.choice([0.5, 1, 3]) * sizes**power * edge**sign + chance.randint(-2, 4)
        formulas = SizeFormulas({"p": ranks, "n": sizes}, [])
        term = formulas.of(values).term
        # An edge of one grid may equal that of another on all these ranks, and then no term is given.
        assert term is None or (term.power_of("n"), term.power_of("p") * dimensions) == (power, sign)
        decided += term is not None
        values[chance.randrange(len(values))] += max(1, values.max() / 1000)
        assert formulas.of(values) is None
    assert decided > 120
