"""Files that Clang cannot take are built by the site's compiler, and their time is accounted for."""

import re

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
