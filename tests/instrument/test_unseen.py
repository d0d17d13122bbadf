"""Files that Clang cannot take are built by the site's compiler, and their time is accounted for."""

import re

import pytest
from toolchain import BIN, by_path, measure, run, scalejudge, trips_by_path

MPICC = BIN / "scalejudge-mpicc"
NESTED = """#include <unistd.h>
void seen(int);
void only_gcc(void) { void nested(void) { usleep(300000); } nested(); seen(4); }
"""
MAIN = """#include <mpi.h>
void only_gcc(void);
void seen(int n) { for (volatile int i = 0; i < n; i++) {} }
int main(void) { MPI_Init(0, 0); only_gcc(); seen(9); return MPI_Finalize(); }
"""


def test_a_file_that_clang_rejects(tmp_path):
    (tmp_path / "nested.c").write_text(NESTED)
    (tmp_path / "main.c").write_text(MAIN)
    warned = run(MPICC, "-O2", "-flto", "-MMD", "-c", "nested.c", cwd=tmp_path).stderr
    reason = "Clang rejects it: function definition is not allowed here"
    assert warned == f"scalejudge: warning: nested.c is compiled without counters: {reason}\n"
    assert (tmp_path / "nested.d").read_text().startswith("nested.o: nested.c")
    run("ar", "rcs", "libnested.a", "nested.o", cwd=tmp_path)
    run(MPICC, "main.c", "libnested.a", "-o", "app", cwd=tmp_path)
    experiment = measure(tmp_path / "app")
    assert trips_by_path(experiment) == {"main/only_gcc/seen": [(1, 4)], "main/seen": [(1, 9)]}
    assert by_path(experiment, "time")["main/only_gcc"] >= 0.3
    report = scalejudge("analyze", tmp_path / "app.runs").stderr
    share = re.search(rf"at least (\d+)% .* without counters.*nested.c \({reason}\)", report)
    assert int(share[1]) > 50


def test_main_itself_is_unseen(tmp_path):
    (tmp_path / "main.c").write_text(MAIN.replace("only_gcc();", "void nested(void) {} nested();"))
    run(MPICC, "main.c", "-o", "app", cwd=tmp_path)
    assert "100% of the longest run's time" in measure(tmp_path / "app").warnings[0]
    assert (
        "main.c was compiled without counters" in scalejudge("expect", tmp_path / "app", check=False).stderr
    )


def test_what_only_clang_makes_an_error_of_is_still_measured(tmp_path):
    (tmp_path / "old.c").write_text(MAIN.replace("only_gcc();", "srand(1); int x = 1; x = x;"))
    flags = ["-Wall", "-Werror", "-Wno-implicit-function-declaration"]
    assert run(MPICC, *flags, "old.c", "-o", "app", cwd=tmp_path).stderr == ""
    assert trips_by_path(measure(tmp_path / "app")) == {"main/seen": [(1, 9)]}


def test_offloading_and_flags_that_change_meaning_go_to_the_sites_compiler(tmp_path):
    (tmp_path / "main.c").write_text(MAIN.replace("only_gcc();", ""))
    for flag, reason in {"-fopenacc": "accelerator", "-fplan9-extensions": "unknown argument"}.items():
        assert reason in run(MPICC, flag, "main.c", "-o", "app", cwd=tmp_path).stderr
        assert run(MPICC, flag, "-MM", "main.c", cwd=tmp_path).stdout.startswith("main.o: main.c")
        assert reason in measure(tmp_path / "app").warnings[0]


def test_a_site_compiler_that_leads_back_to_the_wrapper(tmp_path):
    (tmp_path / "nested.c").write_text(NESTED)
    looping = dict.fromkeys(("OMPI_CC", "MPICH_CC"), str(MPICC))
    failed = run(MPICC, "-c", "nested.c", cwd=tmp_path, env=looping, check=False)
    assert (failed.returncode, failed.stderr.count("is not allowed here")) == (1, 1)


LIBRARY = """#include <mpi.h>
#include <stdlib.h>
#include <unistd.h>
void *make_solver(int *megabytes) { return malloc((size_t)*megabytes << 20); }
void end_solver(void *solver) { free(solver); }
void solve_(void) { usleep(200000); MPI_Barrier(MPI_COMM_WORLD); }
"""
CALLERS = {
    "c": """#include <mpi.h>
void *make_solver(int *), end_solver(void *), solve_(void), other_file(void);
int main(void) { MPI_Init(0, 0); other_file(); MPI_Barrier(MPI_COMM_WORLD);
  for (int i = 0, megabytes = 3; i < 40; i++) end_solver(make_solver(&megabytes));
  solve_();
  return MPI_Finalize(); }
""",
    "cpp": """#include <mpi.h>
extern "C" { void *make_solver(int *), end_solver(void *), solve_(), other_file(); }
int main() { MPI_Init(0, 0); other_file(); MPI_Barrier(MPI_COMM_WORLD);
  for (int i = 0, megabytes = 3; i < 40; i++) try { end_solver(make_solver(&megabytes)); } catch (...) {}
  solve_();
  return MPI_Finalize(); }
""",
}


@pytest.mark.parametrize(("language", "library"), [("c", "libsolver.so"), ("cpp", "solver.o")])
def test_a_library_that_the_wrapper_never_saw_is_a_region(tmp_path, language, library):
    (tmp_path / "solver.c").write_text(LIBRARY)
    (tmp_path / "other.c").write_text("void other_file(void) { for (volatile int i = 0; i < 3; i++) {} }\n")
    (tmp_path / f"main.{language}").write_text(CALLERS[language])
    run(
        "mpicc",
        "-fPIC",
        "-shared" if library.endswith(".so") else "-c",
        "solver.c",
        "-o",
        library,
        cwd=tmp_path,
    )
    run(MPICC, "-O2", "-c", "other.c", cwd=tmp_path)
    wrapper = MPICC if language == "c" else BIN / "scalejudge-mpicxx"
    run(wrapper, "-O2", f"main.{language}", "other.o", tmp_path / library, "-o", "app", cwd=tmp_path)
    experiment = measure(tmp_path / "app")
    regions = {"/".join(region.callpath): region for region in experiment.regions}
    assert (regions["main/solve_"].kind, regions["main/solve_"].line) == ("library", 5)
    assert regions["main/other_file"].kind == "function" and "main/other_file/other_file" not in regions
    assert by_path(experiment, "time")["main/solve_"] >= 0.2
    visits = by_path(experiment, "visits")
    assert visits["main/MPI_Barrier"] == visits["main/solve_/MPI_Barrier"] == 1
    assert regions["main/solve_/MPI_Barrier"].line == 5
    (only,) = experiment.runs
    assert only.peaks["allocated"][regions["main/make_solver"].id].most >= 3 << 20
    assert only.ranks.peak_allocated.max() == pytest.approx(3 << 20, rel=0.05)
