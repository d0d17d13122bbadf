"""Counts against those worked out by hand from the source."""

import pytest
from toolchain import ROOT, build, build_text, by_path, measure, mpirun, run, trips_by_path

from scalejudge.instrument.toolchain import compiler_command, find_mpi

LOOPS = """
#include <mpi.h>
#include <stdlib.h>
static volatile int sink;
static int twice(int x) { return 2 * x; }
static int clamp(int x) { if (x > 5) return 5; return x; }
void single(int n) { for (int i = 0; i < n; i++) sink = i; }
void nested(int n) { for (int i = 0; i < n; i++) for (int j = 0; j < i; j++) sink = j; }
void branching(int n) { for (int i = 0; i < n; i++) if (i % 4 == 0) sink = i; }
void tests_last(int n) { do sink = n; while (--n); }
void helped(int n) { for (int i = 0; i < n; i++) sink = twice(i) + clamp(i); }
void caller(int n) { for (int i = 0; i < n; i++) single(3); single(n); }
void recursive(int n) { if (n) recursive(n - 1); }
void leaves_early(int n) { for (int i = 0; i < n; i++) { int limit = n / 2; if (i == limit) break; } }
int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int n = atoi(argv[1]);
  single(n), nested(n), branching(n), tests_last(n), helped(n), caller(n), recursive(n), leaves_early(n);
  for (int i = 0; i < n; i++) if (i == n - 1) MPI_Finalize();
}
"""


@pytest.fixture(scope="module")
def binaries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loops")
    return {level: build_text(folder, LOOPS, level) for level in ("-O0", "-O3")}


@pytest.mark.parametrize("n", [8, 100])
def test_blocks_equal_the_count_by_hand(binaries, n):
    # A `for` is: entry, n + 1 tests, n bodies, n increments, exit.
    def loop(trips):
        return 3 * trips + 3

    pairs = n * (n - 1) // 2
    assert by_path(measure(binaries["-O0"], n), "blocks") == {
        "main": 1 + n + n + 1 + 2 * (n - 1),  # up to MPI_Finalize, in the last trip
        "main/single": loop(n),
        "main/nested": loop(n) + 3 * pairs + 2 * n,
        "main/branching": loop(n) + n + n // 4,
        "main/tests_last": 2 * n + 2,
        "main/helped": loop(n) + n + 3 * n,  # twice has one block, and clamp runs three of its four
        "main/caller": loop(n),
        "main/caller/single": n * loop(3) + loop(n),
        "main/recursive": 3 * n + 2,
        "main/leaves_early": 1 + 4 * (n // 2) + 3 + 1,
    }


def test_counts_repeat_exactly(binaries):
    first, second = (measure(binaries["-O3"], 500, ranks=2) for _ in range(2))
    assert by_path(first, "blocks") == by_path(second, "blocks")
    assert by_path(first, "visits")["main/caller/single"] == 501


def test_trips_and_growth_do_not_depend_on_optimisation(binaries):
    runs = {level: [measure(binary, n) for n in (400, 800)] for level, binary in binaries.items()}
    trips = trips_by_path(runs["-O0"][0])
    assert trips["main/nested"] == [(1, 400), (400, 400 * 399 // 2)]
    assert trips["main/tests_last"] == [(1, 400)]
    assert trips["main/leaves_early"] == [(1, 200)]
    assert trips == trips_by_path(runs["-O3"][0])
    growth = {
        level: {
            path: blocks / by_path(small, "blocks")[path] for path, blocks in by_path(large, "blocks").items()
        }
        for level, (small, large) in runs.items()
    }
    assert growth["-O3"] == pytest.approx(growth["-O0"], rel=0.01)


@pytest.mark.parametrize("fault", [[], ["-DPLANT_FAULT"]], ids=["healthy", "faulty"])
@pytest.mark.parametrize("app", ["stencil.c", "cg.c", "nbody.cpp", "samplesort.c"])
def test_an_instrumented_app_prints_what_the_plain_one_does(tmp_path, app, fault):
    source, language = ROOT / "apps" / app, "c" if app.endswith(".c") else "c++"
    flags, mpi = ["-O2", "-Wall", "-Wextra", "-Werror", *fault], find_mpi(language)
    plain = tmp_path / "plain"
    run(*compiler_command(language), *flags, *mpi.compile_flags, source, "-o", plain, *mpi.link_flags, "-lm")
    plain, counted = (
        mpirun(binary, ranks=3) for binary in (plain, build(source, tmp_path / "counted", *flags))
    )
    assert plain.stdout.endswith(": correct\n")
    assert (counted.stdout, counted.stderr) == (plain.stdout, plain.stderr)


def test_a_brief_function_is_counted_exactly_and_timed_with_its_caller(tmp_path):
    text = """
    #include <mpi.h>
    static double v[8] = {1, -2, 3};
    void clamp(void) { for (int i = 1; i <= 6; i += 2) if (v[i] < 0) v[i] = 0; }
    void stops(void) { for (int i = 0; i < 8; i++) if (i == 3) break; }
    int main(void) { MPI_Init(0, 0); for (int n = 0; n < 1000; n++) clamp(), stops(); MPI_Finalize(); }"""
    experiment = measure(build_text(tmp_path, text, "-O0"))
    trips = trips_by_path(experiment)
    assert (trips["main/clamp"], trips["main/stops"]) == ([(1000, 3000)], [(1000, 3000)])
    # Entry, four tests and the exit; in each trip the `if`, what follows it and the step, but not its arm.
    assert by_path(experiment, "blocks")["main/clamp"] == 1000 * (6 + 3 * 3)
    assert by_path(experiment, "time")["main/clamp"] == 0
    assert experiment.warnings == [
        "too short to time, so counted exactly but timed with the caller: clamp, stops"
    ]


def test_a_condition_counts_as_one_block_however_many_operands_it_has(tmp_path):
    text = """
    #include <mpi.h>
    static volatile int sink, n = 100;
    void one(void) { for (int i = 0; i < n; i++) if (i % 2) sink = i; }
    void three(void) { for (int i = 0; i < n && n; i++) if (i % 4 == 1 || (i > 0 && i % 4 == 3)) sink = i; }
    int main(void) { MPI_Init(0, 0); one(), three(); MPI_Finalize(); }"""
    blocks = by_path(measure(build_text(tmp_path, text, "-O0")), "blocks")
    assert blocks["main/three"] == blocks["main/one"] + 101  # where the operands of the loop's test meet


def test_deep_recursion_and_exit_from_below_main(tmp_path):
    text = """
    #include <mpi.h>
    #include <stdlib.h>
    static volatile int sink;
    static void finish(void) { MPI_Finalize(); }
    void leaf(int n) { for (int i = 0; i < n; i++) sink = i; }
    void descend(int n) { leaf(2); if (n) descend(n - 1); sink = n; }
    void leave(int n) { for (int i = 0; ; i++) if (i == n) exit(0); }
    int main(void) { MPI_Init(0, 0); atexit(finish); descend(49999); leave(5); }"""
    experiment = measure(build_text(tmp_path, text, "-O2"))
    visits = {
        "main": 1,
        "main/descend": 1,
        "main/descend/leaf": 50000,
        "main/leave": 1,
        "main/leave/finish": 1,
    }
    assert by_path(experiment, "visits") == visits
    assert trips_by_path(experiment) == {"main/descend/leaf": [(50000, 100000)], "main/leave": [(1, 5)]}


def test_the_call_tree_survives_exceptions_and_longjmp(tmp_path):
    text = """
    #include <mpi.h>
    #include <csetjmp>
    static volatile int sink;
    static std::jmp_buf back;
    void thrower() { for (int i = 0; i < 9; i++) if (i == 4) throw i; }
    void middle() { for (int i = 0; i < 2; i++) thrower(); }
    void jumper() { for (int i = 0; i < 9; i++) if (i == 6) std::longjmp(back, 1); }
    void after() { for (int i = 0; i < 3; i++) sink = i; }
    void ping(int n);
    void pong(int n) { for (int i = 0; i < 2; i++) sink = i; if (n) ping(n - 1); }
    void ping(int n) { for (int i = 0; i < 1; i++) sink = i; pong(n); }
    int main(int argc, char **argv) {
      MPI_Init(&argc, &argv);
      try { middle(); } catch (int) { after(); }
      if (!setjmp(back)) jumper();
      after(), ping(999);
      MPI_Finalize();
    }"""
    for level in ("-O0", "-O2"):
        assert trips_by_path(measure(build_text(tmp_path, text, level, name="jumps.cpp"))) == {
            "main/middle": [(1, 0)],
            "main/middle/thrower": [(1, 4)],
            "main/jumper": [(1, 6)],
            "main/after": [(2, 6)],
            "main/ping": [(1000, 1000)],
            "main/ping/pong": [(1000, 2000)],
        }


def test_library_templates_count_in_their_caller(tmp_path):
    text = """
    #include <mpi.h>
    #include <numeric>
    #include <vector>
    namespace app { template <class T> T total(const std::vector<T> &v) {
      return std::accumulate(v.begin(), v.end(), T());
    } }
    int main(int argc, char **argv) {
      MPI_Init(&argc, &argv);
      std::vector<long> v(std::atoi(argv[1]));
      return app::total(v) + MPI_Finalize();
    }"""
    binary = build_text(tmp_path, text, "-O2", name="templates.cpp")
    small, large = (by_path(measure(binary, n), "blocks") for n in (1000, 2000))
    assert set(small) == {"main", "main/app::total<long>"}
    assert large["main/app::total<long>"] / small["main/app::total<long>"] == pytest.approx(2, rel=0.01)
