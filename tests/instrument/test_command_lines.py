"""Real command lines must end alike, and leave the same files, through the plain wrapper and ours."""

import os
import shutil

import pytest
from toolchain import BIN, needs, run

from scalejudge.instrument.toolchain import find_mpi_wrapper

SOURCES = {
    "k.c": "double k(int n) { double s = 0; for (int i = 0; i < n; i++) s += i; return s; }\n",
    "m.c": "#include <mpi.h>\ndouble k(int);\nint main(int c, char **v) { return MPI_Init(&c, &v)+k(c); }\n",
    "v.cpp": "#include <vector>\nint main(int c, char **) { return std::vector<int>(c).at(0); }\n",
    "h.h": "#include <stdio.h>\n",
    "bad.c": "int f(void) { return missing; }\n",
    "s.f90": "module s\ncontains\nsubroutine t(x)\nx = 2 * x\nend subroutine\nend module\n",
    "p.F90": "program p\nuse s\ninclude 'mpif.h'\ncall MPI_Init(i)\ncall t(x)\nend\n",
}
MEASURED = [
    "$CC -O2 -g -Wall -Wextra -Werror -std=c99 -c k.c m.c && $CC k.o m.o -o app -lm",
    "$CC -O3 -fPIC -MD -MT k.o -MF k.o.d -o k.o -c k.c && $CC -shared -Wl,-soname,libk.so.1 -o libk.so k.o",
    "$CC -MMD -MP -c k.c -o out.o",
    "$CC -Werror -x c -c k.c && $CC -Werror -x c m.c -x none k.o -o app",
    "$CC -Werror -x c -c - -o in.o <k.c",
    "$CC -O2 -flto -c k.c m.c && gcc-ar rcs libk.a k.o && $CC -O2 -flto m.o -L. -lk -o app",
    "$CC -O2 -flto=auto -ffat-lto-objects -c k.c && ar rcs libk.a k.o && $CC m.c libk.a -o app",
    "gcc -O2 -flto -c k.c && gcc-ar rcs libk.a k.o && $CC -flto m.c libk.a -o app",
    "$CC -Ofast -march=native -funroll-loops -fopt-info-vec-missed -ftree-vectorize -c k.c",
    "$CC -Os -ffunction-sections -fdata-sections k.c m.c -Wl,--gc-sections -s -o app",
    "$CC -O2 -fstack-protector-strong -D_FORTIFY_SOURCE=2 -Wl,-z,relro -Wl,--as-needed k.c m.c -lm -o app",
    "$CC -O2 -fopenmp -pthread k.c m.c -o app",
    "$CC -g -gsplit-dwarf -fstack-usage -c k.c",
    "$CC -c k.c m.c && ld -r k.o m.o -o both.o && $CC both.o -o app",
    "$CXX -std=c++17 -O2 -Wall -Werror -pedantic -fvisibility=hidden v.cpp -o app",
    "$CXX -x c++ -Werror -c k.c",
]
OTHERS = [
    "$CC -Werror -c -x c-header h.h -o h.h.gch",
    "$CC -Werror -x c -E - <k.c >k.i && $CC -c k.i",
    "$CC -S k.c && $CC -c k.s",
    "$CC -M k.c >k.deps",
    "$CC --coverage -c k.c m.c && $CC --coverage k.o m.o -o app",
    "$CC -fprofile-arcs -ftest-coverage -c k.c",
    "$CC -fprofile-generate k.c m.c -o app",
    "$CC -fsyntax-only k.c",
    "$CC -c bad.c",
    "$CC m.c -o app",
    "$CC -c k.c -lnowhere && $CC k.o -lnowhere -shared -o libk.so",
    "$CC -fno-such-flag -c k.c",
]
FORTRAN = [
    "$FC -Og -g -fcheck=all -fbacktrace -finit-real=snan -finit-integer=-9999 -Wall -c s.f90",
    "$FC -Os -fno-plt -fno-unsafe-math-optimizations -mtune=native -c s.f90",
    "$FC -O3 -march=native -funroll-loops -ffree-line-length-none -fno-range-check -c s.f90",
    "mkdir mod && $FC -Jmod -c s.f90 && $FC -cpp -Imod -fallow-argument-mismatch p.F90 s.o -o app",
    "$FC -O2 -flto -c s.f90 && ar rcs libs.a s.o && $FC -O2 -flto p.F90 libs.a -o app",
    "$FC -fPIC -fdefault-real-8 -fdefault-double-8 -shared s.f90 -o libs.so",
    "$FC -fconvert=big-endian s.f90 p.F90 -o app",
]
NAMES = {"CC": ("c", "mpicc"), "CXX": ("c++", "mpicxx"), "FC": ("fortran", "mpifort")}


def outcome(folder, line, wrappers):
    folder.mkdir()
    for name, text in SOURCES.items():
        (folder / name).write_text(text)
    done = run("sh", "-c", line, cwd=folder, env=wrappers, check=False)
    return done, sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


@needs("gcc", "g++", "gcc-ar")
@pytest.mark.parametrize(
    "line",
    [
        *MEASURED,
        *OTHERS,
        *(pytest.param(line, marks=needs("gfortran", "flang-new-19|flang")) for line in FORTRAN),
    ],
)
def test_status_and_files_are_those_of_the_plain_wrapper(tmp_path, line):
    theirs, their_files = outcome(
        tmp_path / "plain", line, {v: find_mpi_wrapper(n[0]) for v, n in NAMES.items()}
    )
    ours, our_files = outcome(
        tmp_path / "ours", line, {v: str(BIN / f"scalejudge-{n}") for v, (_, n) in NAMES.items()}
    )
    assert (ours.returncode, our_files) == (theirs.returncode, their_files), ours.stderr + theirs.stderr
    assert line in OTHERS or (ours.returncode == 0 and "without counters" not in ours.stderr)


def stand_in(folder, name, script):
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    return str(folder / name)


@pytest.mark.parametrize("family", [("mpiicx", "mpiicpx"), ("mpiicc", "mpiicpc"), ("cc", "CC")])
def test_other_families_of_wrappers(tmp_path, family):
    """Stand-ins, which answer only the query that the real ones do."""
    (tools := tmp_path / "tools").mkdir()
    for name, language in zip(family, ("c", "c++"), strict=True):
        real = find_mpi_wrapper(language)
        query = f'[ "$1" = --cray-print-opts=all ] && {real} -show | cut -d" " -f2-'
        stand_in(
            tools, name, f"echo {name} >>{tools}/asked\n" + (query if "cc" in family else f'exec {real} "$@"')
        )
    line = "$CXX -O2 -xHost -qopenmp -fp-model precise -ipo -diag-disable=10441 -Minfo=all v.cpp -o app"
    variables = {"CXX": str(BIN / "scalejudge-mpicxx"), "SCALEJUDGE_MPI": str(tools / family[0])}
    done, files = outcome(tmp_path / "build", line, variables)
    assert done.returncode == 0 and "app" in files and "without counters" not in done.stderr, done.stderr
    assert "ignoring another compiler's -fp-model precise, -ipo" in done.stderr
    assert family[1] in (tools / "asked").read_text().split()


@pytest.mark.parametrize("flags", ["-acc=gpu -gpu=cc80", "-stdpar", "-mp=gpu", "-qoption link"])
def test_what_only_the_site_knows_reaches_it_as_typed(tmp_path, flags):
    real = find_mpi_wrapper("c")
    site = stand_in(
        tmp_path, "mpicc", f'[ "$1" = -show ] && exec {real} -show\necho "$@" >../got\nexec {real} -c k.c'
    )
    variables = {"CC": str(BIN / "scalejudge-mpicc"), "SCALEJUDGE_MPI": site}
    done, files = outcome(tmp_path / "build", f"$CC -qopenmp {flags} -c k.c -o k.o", variables)
    assert "k.o" in files and "k.c is compiled without counters" in done.stderr
    assert (tmp_path / "got").read_text().startswith(f"-qopenmp {flags} ")


@needs("flang-new-19|flang")
def test_a_fortran_flag_that_changes_the_meaning_is_never_dropped(tmp_path):
    done, _ = outcome(
        tmp_path / "build", "$FC -freal-4-real-8 -c s.f90", {"FC": str(BIN / "scalejudge-mpifort")}
    )
    assert done.returncode and "-freal-4-real-8" in done.stderr


def test_a_damaged_cache_is_made_again(tmp_path):
    line, variables = "$CC k.c m.c -o app", {"CC": str(BIN / "scalejudge-mpicc")}
    assert outcome(tmp_path / "first", line, variables)[0].returncode == 0
    cache = shutil.copytree(os.environ["SCALEJUDGE_CACHE"], tmp_path / "cache")
    for path in cache.glob("*.o"):
        os.truncate(path, path.stat().st_size // 2)
    done, _ = outcome(tmp_path / "second", line, variables | {"SCALEJUDGE_CACHE": str(cache)})
    assert (done.returncode, done.stderr) == (0, "")
