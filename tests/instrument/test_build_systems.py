"""One project, built by each build system and in each way of linking, with the real tools."""

import os
import shutil

import pytest
from toolchain import BIN, expectations, measure, needs, run, trips_by_path, use_mpi

from scalejudge.instrument.toolchain import find_clang

MPICC = BIN / "scalejudge-mpicc"
COMPILERS = {"CC": str(MPICC), "CXX": str(BIN / "scalejudge-mpicxx")}
FILES = {
    "kernel.c": """#include <mpi.h>
void kernel(int n) { for (volatile int i = 0; i < 2 * n; i++) {} MPI_Barrier(MPI_COMM_WORLD); }
""",
    "main.c": """#include <mpi.h>
#include <stdlib.h>
void kernel(int);
int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int n = atoi(argv[1]);
  kernel(n);
  return MPI_Finalize();
}
""",
    "extra.cpp": "#include <vector>\nint extra(int n) { return std::vector<int>(n).size(); }\n",
    "CMakeLists.txt": """cmake_minimum_required(VERSION 3.18)
project(app C)
find_package(MPI REQUIRED)
add_library(kernel SHARED kernel.c)
target_link_libraries(kernel PUBLIC MPI::MPI_C)
add_executable(app main.c)
target_link_libraries(app kernel)
""",
    "meson.build": """project('app', 'c')
mpi = dependency('mpi', language: 'c', method: 'config-tool')
kernel = shared_library('kernel', 'kernel.c', dependencies: mpi)
executable('app', 'main.c', dependencies: mpi, link_with: kernel)
""",
    "configure.ac": """AC_INIT([app], [1])
AM_INIT_AUTOMAKE([foreign])
AC_PROG_CC
AC_PROG_CXX
LT_INIT([disable-static])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
""",
    "Makefile.am": """lib_LTLIBRARIES = libkernel.la
libkernel_la_SOURCES = kernel.c extra.cpp
libkernel_la_LDFLAGS = -export-symbols-regex '^kernel'
bin_PROGRAMS = app
app_SOURCES = main.c
app_LDADD = libkernel.la
""",
}


@pytest.fixture
def project(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def assert_works(binary):
    experiment = measure(binary, 21)
    assert trips_by_path(experiment) == {"main/kernel": [(1, 42)]}
    assert experiment.regions[-1].callpath == ("main", "kernel", "MPI_Barrier")
    assert expectations(binary, "n")["kernel"].expr == "n"


@pytest.mark.parametrize("mpi", ["default", "mpich"])
def test_cmake_with_findmpi(project, monkeypatch, mpi):
    use_mpi(monkeypatch, mpi)
    named = [f"-DMPI_C_COMPILER={MPICC}"] if mpi == "mpich" else []
    run("cmake", "-B", "my build", "-DCMAKE_BUILD_TYPE=Release", *named, cwd=project, env=COMPILERS)
    run("cmake", "--build", "my build", cwd=project)
    assert_works(project / "my build/app")


@needs("meson", "ninja")
def test_meson(project):
    run("meson", "setup", "build", cwd=project, env={**COMPILERS, "MPICC": str(MPICC)})
    run("ninja", "-C", "build", cwd=project)
    assert_works(project / "build/app")


@needs("autoreconf", "automake", "libtoolize")
def test_autotools_with_libtool_and_a_list_of_exports(project):
    run("autoreconf", "-i", cwd=project)
    run("./configure", f"--prefix={project}/installed", cwd=project, env=COMPILERS)
    run("make", "install-strip", cwd=project)
    assert_works(project / "installed/bin/app")


@needs("ccache")
def test_ccache_keeps_the_counters_and_the_summary(project):
    variables = {"CCACHE_DIR": str(project / "cache")}
    for _ in range(2):
        (project / "kernel.o").unlink(missing_ok=True)
        run("ccache", MPICC, "-O2", "-MD", "-c", "kernel.c", cwd=project, env=variables)
    assert "direct_cache_hit\t1" in run("ccache", "--print-stats", env=variables).stdout
    run(MPICC, "main.c", "kernel.o", "-o", "app", cwd=project)
    assert_works(project / "app")


def test_link_time_optimisation(project):
    run(MPICC, "-O2", "-flto=4", "-c", "kernel.c", "main.c", cwd=project)
    run(MPICC, "-O2", "-flto=4", "kernel.o", "main.o", "-o", "app", cwd=project)
    assert_works(project / "app")


def test_a_library_that_binds_its_own_symbols(project):
    flags = ["-fPIC", "-shared", "-Wl,-Bsymbolic", "-Wl,--no-undefined"]
    run(MPICC, *flags, "kernel.c", "-o", "libkernel.so", cwd=project)
    run(MPICC, "main.c", project / "libkernel.so", "-o", "app", cwd=project)
    assert_works(project / "app")


def test_a_library_that_is_opened_and_closed(project):
    (project / "host.c").write_text("""
    #include <dlfcn.h>
    #include <mpi.h>
    int main(int argc, char **argv) {
      MPI_Init(&argc, &argv);
      void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
      ((void (*)(int))dlsym(library, "kernel"))(21);
      return dlclose(library) + MPI_Finalize();
    }""")
    run(MPICC, "-O2", "-fPIC", "-shared", "kernel.c", "-o", "plugin.so", cwd=project)
    run(MPICC, "host.c", "-o", "app", cwd=project)
    assert trips_by_path(measure(project / "app", project / "plugin.so")) == {"main/kernel": [(1, 42)]}


def test_linking_with_the_plain_compiler_explains_itself(project):
    run(MPICC, "-c", "kernel.c", "main.c", cwd=project)
    failed = run("mpicc", "kernel.o", "main.o", cwd=project, check=False)
    assert failed.returncode and "link_with_scalejudge_mpicc" in failed.stderr


def other_clangs():
    named = os.environ.get("OTHER_CLANGS", "").split()
    found = [
        *filter(None, (shutil.which(f"clang-{version}") for version in range(14, 23) if version != 19)),
        *named,
    ]
    return found or [pytest.param("", marks=pytest.mark.skip(reason="no other Clang is installed"))]


@pytest.mark.parametrize("clang", other_clangs())
def test_other_versions_of_clang(project, monkeypatch, clang):
    """The whole suite runs with one when SCALEJUDGE_CLANG names it."""
    monkeypatch.setenv("SCALEJUDGE_CLANG", clang)
    assert run(COMPILERS["CXX"], "-O2", "-c", "extra.cpp", cwd=project).stderr == ""
    assert run(MPICC, "-O2", "kernel.c", "main.c", "-o", "app", cwd=project).stderr == ""
    assert_works(project / "app")


@pytest.mark.parametrize(("version", "age"), [(23, "new"), (13, "old")])
def test_a_clang_that_we_do_not_read_is_refused(project, monkeypatch, version, age):
    stand_in = project / "clang"
    stand_in.write_text(
        f'#!/bin/bash\n{find_clang()} "$@" || exit\noutput=${{@: -1}}\n'
        f'[[ $output != *.ll ]] || sed -i -E "s/clang version [0-9]+/clang version {version}/" "$output"\n'
    )
    stand_in.chmod(0o755)
    monkeypatch.setenv("SCALEJUDGE_CLANG", str(stand_in))
    refused = run(MPICC, "-c", "kernel.c", cwd=project, check=False)
    assert refused.returncode == 2 and f"is Clang {version}, which is too {age}" in refused.stderr
    assert not (project / "kernel.o").exists()
