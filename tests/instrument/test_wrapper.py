"""The wrappers as a build system meets them."""

import os
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from toolchain import BIN, expectations, measure, run, trips_by_path

from scalejudge.instrument.flags import Role, parse_command

MPICC = BIN / "scalejudge-mpicc"
KERNEL = '#include "kernel.h"\nvoid kernel(int n) { for (volatile int i = 0; i < n * SCALE; i++) {} }\n'
MAIN = """#include <mpi.h>
#include <stdlib.h>
#include "kernel.h"
int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int n = atoi(argv[1]);
  kernel(n);
  return MPI_Finalize();
}
"""


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "my project"
    folder.mkdir()
    for name, text in {
        "kernel.c": KERNEL,
        "main.c": MAIN,
        "kernel.h": "#define SCALE 2\nvoid kernel(int);\n",
    }.items():
        (folder / name).write_text(text)
    return folder


def cc(folder, *words, **options):
    return run(MPICC, *words, cwd=folder, **options)


def assert_works(binary):
    assert trips_by_path(measure(binary, 21)) == {"main/kernel": [(1, 42)]}
    assert expectations(binary, "n")["kernel"].expr == "n"


def test_the_summary_travels_through_archives_and_strip(project):
    cc(project, "-O2", "-Werror", "-ffunction-sections", "-fdata-sections", "-c", "kernel.c", "main.c")
    run("ar", "rcs", "libkernel.a", "kernel.o", cwd=project)
    for name in ("kernel.c", "main.c", "kernel.o"):
        (project / name).unlink()
    cc(project, "main.o", "-L.", "-lkernel", "-Wl,--gc-sections", "-s", "-oapp")
    assert_works(project / "app")


def test_a_shared_library_is_followed(project):
    cc(project, "-fPIC", "-shared", "kernel.c", "-o", "libkernel.so")
    cc(project, "main.c", "-L.", "-lkernel", "-Wl,-rpath,$ORIGIN", "-o", "app")
    assert_works(project / "app")


def test_an_object_without_fpic_goes_into_a_shared_library_as_a_plain_one_does(project):
    cc(project, "-O2", "-fPIE", "-c", "kernel.c")
    cc(project, "-shared", "kernel.o", "-o", "libkernel.so")
    cc(project, "main.c", "-L.", "-lkernel", "-Wl,-rpath,$ORIGIN", "-o", "app")
    assert_works(project / "app")


def test_an_object_without_fpic_that_allocates_in_a_template_goes_into_a_shared_library(tmp_path):
    (tmp_path / "grow.cpp").write_text(
        "template <class T> T *make(int n) { return new T[n]; }\nint *grow(int n) { return make<int>(n); }"
    )
    compiler = BIN / "scalejudge-mpicxx"
    run(compiler, "-O2", "-fPIE", "-c", "grow.cpp", cwd=tmp_path)
    run(compiler, "-shared", "grow.o", "-o", "libgrow.so", cwd=tmp_path)
    assert b"scalejudge_allocated" in (tmp_path / "libgrow.so").read_bytes()


def test_response_files_and_standard_input(project):
    (project / "flags").write_text('-O1 "-o" "the app"\nmain.c')
    cc(project, "@flags", "-I.", "-x", "c", "-", stdin=KERNEL)
    assert_works(project / "the app")


def test_dependency_files_name_the_object(project):
    (project / "out").mkdir()
    cc(project, "-MMD", "-MP", "-c", "kernel.c", "-o", "out/k.o")
    assert (project / "out/k.d").read_text().startswith("out/k.o: kernel.c kernel.h")


def test_debug_information_is_kept_only_on_request(project):
    for flags, wanted in (([], False), (["-g"], True), (["-g", "-g0"], False)):
        cc(project, *flags, "-c", "kernel.c")
        assert (b".debug_info" in (project / "kernel.o").read_bytes()) == wanted


def test_gcc_only_flags_cost_one_warning(project):
    flags = [
        "-O5",
        "-ftree-vectorize",
        "-ftree-vectorizer-verbose=2",
        "--param",
        "x=1",
        "-Wlogical-op",
        "-Werror",
    ]
    assert cc(project, *flags, "-c", "kernel.c").stderr.splitlines() == [
        "scalejudge: warning: ignoring GCC-only -ftree-vectorizer-verbose=2, --param x=1"
    ]


def test_diagnostics_appear_once_with_the_compilers_status(project):
    (project / "odd.c").write_text("int f(void) { int unused; return 1; }\n")
    assert cc(project, "-Wall", "-c", "odd.c").stderr.count("warning: unused variable") == 1
    (project / "odd.c").write_text("int f(void) { return missing; }\n")
    failed = cc(project, "odd.c", check=False)
    assert (failed.returncode, failed.stderr.count("error:")) == (1, 1)
    assert "nothing.c" in cc(project, "-c", "nothing.c", check=False).stderr


def test_probes(project):
    assert "clang version" in cc(project, "--version").stdout
    assert "n * 2" in cc(project, "-E", "kernel.c").stdout
    assert "-lmpi" in cc(project, "-show").stdout


def test_unusual_control_flow_keeps_its_meaning(project):
    (project / "odd.c").write_text("""
    #include <stdarg.h>
    #include <stdio.h>
    static int duff(int n) {
      int s = 0; switch (n % 2) { case 0: do { s++; case 1: s++; } while ((n -= 2) > 0); } return s;
    }
    static int threaded(int n) {
      void *to[] = {&&again, &&done}; int s = 0; again: s++; goto *to[s >= n]; done: return s;
    }
    static int add(int count, ...) {
      va_list l; va_start(l, count); int s = 0; while (count--) s += va_arg(l, int); va_end(l); return s;
    }
    static int tail(int n) { if (n < 2) return n; __attribute__((musttail)) return tail(n - 2); }
    static int jumps_in(int n) {
      int i = 0; if (n > 2) goto test; i = 1; test: if (++i < n) goto test;
      __asm__ volatile("" : "+r"(i)); return i;
    }
    int main(void) { printf("%d %d %d %d %d%%", duff(7), threaded(5), add(2, 3, 4), tail(9), jumps_in(6)); }
    """)
    for level in ("-O0", "-O2"):
        assert cc(project, level, "odd.c").stderr == ""
        assert run(project / "a.out").stdout == "7 5 7 1 6%"


def test_functions_with_a_version_for_each_processor(project):
    (project / "clones.c").write_text("""
    static int twice(int n) { return 2 * n; }
    static int (*choose(void))(int) { for (volatile int i = 0; i < 2; i++) {} return twice; }
    int chosen(int n) __attribute__((ifunc("choose")));
    int main(void) { return chosen(21); }
    """)
    assert cc(project, "-O1", "clones.c").stderr == ""
    assert run(project / "a.out", check=False).returncode == 42


def test_a_response_file_longer_than_a_command_may_be(project):
    defines = " ".join(f"-DUNUSED_{number}={'x' * 30_000}" for number in range(80))
    (project / "flags").write_text(f"""{defines} '-DTEXT="a \\"b\\""' -c""")
    (project / "text.c").write_text('_Static_assert(sizeof TEXT == 6, "");')
    assert cc(project, "@flags", "text.c").stderr == "" and (project / "text.o").exists()


def test_a_link_named_mpicc_does_not_call_itself(project):
    (project / "mpicc").symlink_to(MPICC)
    run("./mpicc", "-c", "main.c", cwd=project, env={"PATH": f"{project}:{os.environ['PATH']}"})
    assert (project / "main.o").exists()


@pytest.mark.parametrize(
    ("variable", "value", "named"),
    [
        ("SCALEJUDGE_MPI", "/no/mpicc", "/no/mpicc"),
        ("SCALEJUDGE_CLANG", "noclang", "apt-get install"),
        ("SCALEJUDGE_BACKEND", "other", "builtin or scorep"),
        ("SCALEJUDGE_MPI", shutil.which("true"), "-show"),
    ],
)
def test_a_broken_setting_is_named(project, variable, value, named):
    failed = cc(project, "-c", "main.c", env={variable: value}, check=False)
    assert failed.returncode == 2 and named in failed.stderr and "Traceback" not in failed.stderr


@given(
    st.lists(
        st.sampled_from(
            [
                ("-I", "a.c"),
                ("-Ia.c",),
                ("-o", "b.c"),
                ("-MF", "c.c"),
                ("-Xlinker", "-c"),
                ("-include", "d.c"),
                ("e.c",),
                ("f.o",),
                ("-O2",),
                ("-lm",),
                ("-D", "-E"),
            ]
        )
    )
)
def test_a_flags_value_is_never_taken_for_an_input(groups):
    command = parse_command([word for group in groups for word in group])
    assert [argument.words for argument in command.arguments] == groups
    assert [argument.words for argument in command.arguments if argument.is_source] == [
        g for g in groups if g == ("e.c",)
    ]
    assert not command.having(Role.STAGE, Role.NO_CODE)
