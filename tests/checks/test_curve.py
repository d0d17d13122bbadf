"""The scaling curve, its factors and the phases, on tables and on a program whose scaling is known."""

import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from synthetic import experiment
from toolchain import build_text, needs, scalejudge

from scalejudge.analyzer import api
from scalejudge.analyzer.cli.main import main


def analysed(capsys, *words):
    assert main(["analyze", *map(str, words), "--json", "-"]) == 0
    return json.loads(capsys.readouterr().out)


def table(folder, times):
    (folder / "times.csv").write_text("p,time\n" + "".join(f"{p},{time}\n" for p, time in times.items()))
    return folder / "times.csv"


def rows_of(report):
    return {row["p"]: row for row in report["scaling"]["rows"]}


def test_a_bare_table_of_amdahls_law(tmp_path, capsys):
    times = table(tmp_path, {p: 1 + 1000 / p for p in (3, 6, 12, 24, 48)})
    report = analysed(capsys, times, "--at", "p=1,000")
    rows, scaling = rows_of(report), report["scaling"]
    assert list(rows) == [3, 6, 12, 24, 48, 96, 192, 384, 768, 1000]
    assert [row["source"] for row in rows.values()] == ["measured"] * 5 + ["predicted"] * 5
    for p, row in rows.items():
        assert row["time"]["value"] == pytest.approx(1 + 1000 / p)
        assert row["efficiency"] == pytest.approx(1003 / (1000 + p)) == row["speedup"] / p
        assert row["core_hours"] == pytest.approx((1000 + p) / 3600) and row["load_balance"] is None
    assert (scaling["kind"], scaling["threshold"], scaling["efficient_up_to"]) == ("strong", 0.75, 192)
    for threshold in ("0.9", ".9", "90%"):
        assert (
            analysed(capsys, times, "--at=p=1000", "--efficiency", threshold)["scaling"]["efficient_up_to"]
            == 96
        )


def test_times_that_do_not_fall_are_weak_scaling_unless_the_user_says_otherwise(tmp_path, capsys):
    times = table(tmp_path, {8: 10, 16: 10.4, 32: 11.5, 64: 14.1})
    weak = analysed(capsys, times)
    assert weak["scaling"]["kind"] == "weak" and weak["scaling"]["efficient_up_to"] == 32
    assert rows_of(weak)[64]["efficiency"] == pytest.approx(10 / 14.1)
    assert rows_of(analysed(capsys, times, "--scaling=strong"))[16]["efficiency"] == pytest.approx(5 / 10.4)
    assert main(["analyze", str(times)]) == 0 and "--scaling strong" in " ".join(
        capsys.readouterr().out.split()
    )


def predicted(times, p):
    measured = experiment({"main": {"time": lambda p: times[p]}}, p=tuple(times))
    return api.analyze(measured, {"p": p}).regions[0].prediction


def test_one_slow_run_makes_no_steep_growth():
    value, low, high = predicted({1024: 2.0, 2048: 2.7, 4096: 2.3, 8192: 9.0}, 65536)
    assert low < 12 and value < 40 and high < 10 * value


def test_a_superlinear_step_makes_no_floor_and_does_not_go_on():
    assert predicted({96: 30.1, 192: 10.4, 384: 4.9}, 1536).value == pytest.approx(4.9 / 4, rel=0.02)


def test_a_law_that_many_close_runs_show_stands():
    times = {
        p: (100 / p + 0.01 * p) * (1 + 0.002 * (-1) ** n) for n, p in enumerate((4, 8, 16, 32, 64, 128, 256))
    }
    assert predicted(times, 2048).value == pytest.approx(100 / 2048 + 20.48, rel=0.05)


@settings(max_examples=40)
@given(st.lists(st.floats(-1.3, 1.0), min_size=1, max_size=6), st.integers(1, 6))
def test_any_times_give_a_curve_through_them_that_is_never_superlinear_beyond(slopes, doublings):
    times = {16: 100.0}
    for slope in slopes:
        times[2 * max(times)] = times[max(times)] * 2**slope
    last = max(times)
    measured = experiment({"main": {"time": lambda p: times[p]}}, p=tuple(times))
    report = api.analyze(measured, {"p": last << doublings})
    rows = {row.ranks: row.time for row in report.scaling.rows}
    assert {p: rows[p].value for p in times} == pytest.approx(times)
    assert all(0 <= low <= value <= high < math.inf for value, low, high in rows.values())
    if report.regions[0].models["time"].measured:
        assert rows[last << doublings].value >= 0.999 * times[last] / 2**doublings


def test_an_undecided_region_widens_the_curve_and_does_not_remove_it():
    rising = {1: 1, 2: 2.6, 4: 3.1, 8: 7.7, 16: 11}
    regions = {
        "main": {"time": "1/p", "blocks": "1e9/p"},
        "main/search": {"time": lambda p: 1e-5 * rising[p], "blocks": lambda p: 1e4 * rising[p]},
    }
    report = api.analyze(experiment(regions, p=tuple(rising), cores=2, memory="1e6"), "p=65536")
    scaling = report.scaling
    assert report.whole_run.left_out == scaling.undecided == 1
    assert scaling.rows[-1].ranks == 65536 and scaling.rows[-1].time.high > 10 * scaling.rows[-1].time.value
    assert 16 <= scaling.efficient_at_worst < scaling.efficient_range[0] <= scaling.efficient_up_to


# Set-up grows with p, rank 0 has half as much work again as the others, and only the last step saves.
PROGRAMS = {
    "c": """#include <mpi.h>
#include <stdlib.h>
static int rank, ranks;
static volatile long sink;
void table(void) { for (int i = 0; i < 300 * ranks; i++) sink++; }
void work(long n) { for (long i = 0; i < n * (rank ? 2 : 3) / ranks; i++) sink++; }
void save(void) { for (int i = 0; i < 700; i++) sink++; MPI_Barrier(MPI_COMM_WORLD); }
void check(void) { for (int i = 0; i < 900; i++) sink++; }
int main(int argc, char **argv) {
  double sum = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  table();
  for (int step = 0; step < 4; step++) {
    work(atol(argv[1]));
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    if (step == 3) save();
  }
  check();
  return MPI_Finalize();
}
""",
    # Its loop is left in the middle, so the last pass is no trip.
    "f90": """module parts
use mpi
integer :: rank, ranks, e
integer(8), volatile :: sink
contains
subroutine table(); do i = 1, 300 * ranks; sink = sink + 1; end do; end
subroutine work(n); do i = 1, n * merge(3, 2, rank == 0) / ranks; sink = sink + 1; end do; end
subroutine save(); do i = 1, 700; sink = sink + 1; end do; call MPI_Barrier(MPI_COMM_WORLD, e); end
subroutine check(); do i = 1, 900; sink = sink + 1; end do; end
end
use parts; character(20) :: text; real(8) :: sum = 0
call MPI_Init(e); call MPI_Comm_rank(MPI_COMM_WORLD, rank, e); call MPI_Comm_size(MPI_COMM_WORLD, ranks, e)
call get_command_argument(1, text); read (text, *) n; k = 0
call table()
do; call work(n)
  call MPI_Allreduce(MPI_IN_PLACE, sum, 1, MPI_REAL8, MPI_SUM, MPI_COMM_WORLD, e)
  k = k + 1
  if (k == 4) call save()
  if (k == 4) exit
end do
call check()
call MPI_Finalize(e)
end
""",
}
NETWORK = "--network=latency=1us,bandwidth=10GBps,block=1ns"


@pytest.fixture(
    scope="module", params=["c", pytest.param("f90", marks=needs("flang-new-19|flang-new|flang"))]
)
def runs(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("phases")
    binary = build_text(folder, PROGRAMS[request.param], "-O1", name=f"program.{request.param}")
    grid = "--param=p=1,2,4,8,16,32", "--param=n=96000,192000,384000"
    scalejudge("run", "--launcher=emulate", *grid, "-o", folder / "runs", "--", binary, "{n}")
    return folder / "runs"


def by_name(report):
    return {region["callpath"][-1].split("::")[-1]: region for region in report["regions"]}


def test_the_factors_multiply_to_the_efficiency_and_name_their_lines(runs, capsys):
    report = analysed(capsys, runs, "--at=p=4096,n=384000", "--efficiency=0.5", NETWORK)
    rows, scaling = rows_of(report), report["scaling"]
    assert scaling["kind"] == "strong" and list(rows) == [2**k for k in range(13)]
    assert [row["source"] for row in rows.values()] == ["emulated"] * 6 + ["predicted"] * 7
    assert rows[4096]["time"] == pytest.approx(report["whole_run"]["prediction"])
    for row in rows.values():
        factors = (row[name] for name in ("load_balance", "serialisation", "transfer", "computation"))
        assert math.prod(factors) == pytest.approx(row["efficiency"])
    assert rows[8]["load_balance"] == pytest.approx((3 + 7 * 2) / 8 / 3, abs=0.02)
    # A rank's trips are 12*n/p + 300*p, which is twice its share on 124 ranks.
    assert scaling["efficient_up_to"] == 64
    lines = {loss["factor"]: loss["sites"][0]["line"] for loss in scaling["losses"]}
    regions = by_name(report)
    assert (
        lines["load_balance"] == regions["work"]["line"] and lines["computation"] == regions["table"]["line"]
    )


def test_steps_lengthen_only_what_every_step_does(runs, capsys):
    short, long = (analysed(capsys, runs, "--at=p=4096", NETWORK, *more) for more in ([], ["--steps=4,000"]))
    assert (long["main_loop"]["line"], long["main_loop"]["trips"], long["main_loop"]["steps"]) == (
        15,
        [4, 4],
        4000,
    )
    before, after = by_name(short), by_name(long)
    for name, phase, factor in [
        ("table", "setup", 1),
        ("work", "step", 1000),
        ("MPI_Allreduce", "step", 1000),
        ("check", "end", 1),
    ]:
        assert after[name]["phase"] == phase
        assert after[name]["prediction"]["value"] == pytest.approx(
            factor * before[name]["prediction"]["value"]
        )
    assert after["save"]["prediction"] == before["save"]["prediction"]
    (hazard,), (cheap,) = (
        [each for each in report["findings"] if each["rule"] == "hazard"] for report in (short, long)
    )
    assert (hazard["phase"], hazard["severity"], cheap["phase"]) == ("setup", "slows", "setup")
    assert long["regions"][0]["phase"] == "step" and short["regions"][0]["phase"] == "setup"
    phases = sum(phase["time"]["value"] for phase in long["main_loop"]["phases"])
    assert phases == pytest.approx(long["whole_run"]["prediction"]["value"])


@pytest.mark.parametrize(
    "language, changes",
    [
        ("c", {"  table();": "  work(atol(argv[1]));"}),
        ("c", {"  check();": "  work(atol(argv[1]));"}),
        ("c", {"  table();": "  work(atol(argv[1]));", "step < 4": "", "3) save();": "3) break;"}),
        pytest.param(
            "f90",
            {"call table()": "call work(n)", "\ndo;": "\ndo j = 1, 4;", "if (k == 4) exit": ""},
            marks=needs("flang-new-19|flang-new|flang"),
        ),
    ],
)
def test_a_call_outside_the_main_loop_is_no_trip_of_it(language, changes, tmp_path, capsys):
    text = PROGRAMS[language]
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    binary = build_text(tmp_path, text, "-O1", name=f"program.{language}")
    scalejudge(
        "run", "--launcher=emulate", "--param=p=1,2,4,8", "-o", tmp_path / "runs", "--", binary, "96000"
    )
    assert analysed(capsys, tmp_path / "runs", "--at=p=64", NETWORK)["main_loop"]["trips"] == [4, 4]


def test_a_known_time_prices_the_computation(runs, capsys):
    report = analysed(capsys, runs, "--at=p=384,n=1e9", "--steps=100", "--known-time=p=48,time=2min", NETWORK)
    rows = rows_of(report)
    assert list(rows) == [48, 96, 192, 384] and (rows[48]["source"], rows[48]["time"]["value"]) == (
        "measured",
        120,
    )
    assert rows[384]["time"]["value"] == pytest.approx(15, rel=0.02)
    assert by_name(report)["work"]["prediction"]["value"] == pytest.approx(15, rel=0.02)


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--efficiency=75", "up to 1"),
        ("--steps=2.5", "whole number"),
        ("--steps=10", "count no loop"),
        ("--main-loop=app.c", "file and line"),
        ("--main-loop=app.c:3", "no loop there"),
        ("--known-time=95s", "ranks and the time"),
        ("--known-time=p=9000,time=1", "more than those of --at"),
        ("--scaling=both", "strong or weak"),
    ],
)
def test_a_bad_option_is_named(tmp_path, capsys, option, cause):
    assert main(["analyze", str(table(tmp_path, {1: 8, 2: 4.1, 4: 2.3})), option]) == 2
    assert cause in capsys.readouterr().err
