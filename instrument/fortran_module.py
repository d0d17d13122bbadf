"""Gives Flang what it lacks: MPI's modules, since the site's are another compiler's, and omp_lib.h."""

from __future__ import annotations

import atexit
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from scalejudge.instrument.cache import cached, fingerprint
from scalejudge.instrument.mpi_interfaces import SPELLINGS, Spelling, interface, routines_in
from scalejudge.instrument.settings import SetupError
from scalejudge.instrument.toolchain import Mpi, find_clang, find_flang, find_mpi

_FLANGS_OWN = b"!mod$"
_WRITERS = ("fortran_module.py", "mpi_interfaces.py", "mpi_f08.py", "mpi_f08_calls.py", "runtime/sections.h")
# An element goes by its address, and a strided section as a copy.
_PROBE = "subroutine probe(a)\nreal :: a(:, :)\n{}\ncall taker(a(1, 1))\ncall taker(a(1, :))\nend\n"


def _find(name: str, directories: list[str]) -> Path | None:
    return next(filter(Path.is_file, (Path(directory, name) for directory in directories)), None)


def c_prototypes() -> str:
    folders = find_mpi("c").include_directories
    paths = filter(None, (_find(name, folders) for name in ("mpi.h", "mpi_proto.h", "mpio.h")))
    return "".join(path.read_text("latin-1") for path in paths)


def routine_names() -> set[str]:
    return {routine.name for routine in routines_in(c_prototypes())}


@cache
def _spelling() -> Spelling:
    """The first with which this Flang passes arguments as it does without an interface."""

    def calls_made(declaration: Iterable[str]) -> list[str]:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "probe.f90").write_text(_PROBE.format("\n".join(declaration)))
            command = [find_flang(), "-S", "-emit-llvm", "-o", "-", "probe.f90"]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        return re.findall(r"call .*?@(\w+)\(", done.stdout)

    implicit = calls_made(["external taker"])
    for spelling in SPELLINGS[:-1]:
        block = ["interface", "subroutine taker(x)", *spelling.declared("x"), "end", "end interface"]
        if implicit and calls_made(block) == implicit:
            return spelling
    return SPELLINGS[-1]


def _declarations(header: Path) -> list[str]:
    """Of the routines that mpif.h does not mention, in lines that suit both source forms."""
    prototypes = c_prototypes()
    declared = "".join(path.read_text("latin-1") for path in header.parent.glob("mpif*.h")).lower()
    taken = set(re.findall(r"mpi_(\w+)", re.sub(r"!.*", "", declared)))
    routines = [each for each in routines_in(prototypes) if each.name not in taken]
    lines = [line for each in routines for line in interface(f"mpi_{each.name}", each, _spelling())]
    functions = [name for name in ("aint_add", "aint_diff") if name not in taken]
    return [
        "      interface",
        *lines,
        "      end interface",
        *(
            f"      procedure(mpi_{each.name}) ::".ljust(72) + f"&\n     &pmpi_{each.name}"
            for each in routines
        ),
        *([] if "pcontrol" in taken else ["      external mpi_pcontrol"]),
        *(f"      integer(mpi_address_kind), external :: mpi_{name}" for name in functions),
    ]


@cache
def _scratch() -> str:
    path = os.path.join(tempfile.gettempdir(), f"scalejudge-{os.urandom(8).hex()}")
    atexit.register(shutil.rmtree, path, ignore_errors=True)
    return path


def lacks_module(mpi: Mpi) -> bool:
    own, header = (_find(name, mpi.include_directories) for name in ("mpi.mod", "mpif.h"))
    return header is not None and not (own and _FLANGS_OWN in own.read_bytes()[:16])


def _compile_module(flang: str, header: Path, folder: Path) -> None:
    """It holds mpif.h's constants."""
    from scalejudge.instrument import mpi_f08

    without_sizeof = re.sub(rb".*mpif-sizeof\.h.*", b"", header.read_bytes())
    (folder / "constants.h").write_bytes(without_sizeof)
    lines = ["module mpi", "include 'constants.h'", *_declarations(header), mpi_f08.SIZEOF, "end module\n"]
    (folder / "mpi.f90").write_text("\n".join(lines))
    (folder / "header.f90").write_text("include 'mpif.h'\nend\n")

    def compiles(name: str) -> bool:
        command = [flang, "-fsyntax-only", f"-I{header.parent.absolute()}", name]
        return subprocess.run(command, cwd=folder, capture_output=True).returncode == 0

    compiles("mpi.f90")  # if not, Flang reports the module as missing
    # A Flang without 128-bit reals rejects Open MPI's MPI_Sizeof, so it gets an mpif.h without that.
    if not compiles("header.f90"):
        (folder / "mpif.h").write_bytes(without_sizeof)


def _compile_f08_modules(flang: str, folder: Path) -> None:
    """If this fails, Flang reports the module as missing."""
    from scalejudge.instrument import mpi_f08, mpi_f08_calls

    if not (folder / "mpi.mod").is_file():
        return
    constants, prototypes = (folder / "mpi.mod").read_text("latin-1"), c_prototypes()
    # MPICH and the libraries made from it take strided sections in mpi_f08. Open MPI does not.
    takes_sections = re.search(r"#\s*define\s+MPICH(_NAME|_VERSION)?\b", prototypes) is not None
    routines = [mpi_f08.with_sections(each) if takes_sections else each for each in routines_in(prototypes)]
    (folder / "types.f90").write_text(mpi_f08.types_module(constants))
    (folder / "f08.f90").write_text(mpi_f08.module(constants, routines, _spelling(), takes_sections))
    (folder / "stubs.c").write_text(mpi_f08_calls.stubs(routines))
    for command in (
        [flang, "-c", "-O2", "-fPIC", "types.f90"],
        [flang, "-fsyntax-only", "f08.f90"],
        [find_clang(), "-c", "-fPIC", f"-I{Path(__file__).with_name('runtime')}", "stubs.c"],
    ):
        subprocess.run(command, cwd=folder, capture_output=True)


def explicit_header_flags(mpi: Mpi) -> list[str]:
    """They find an mpif.h with interfaces. It is no default, since it clashes with a program's EXTERNAL."""
    if (header := _find("mpif.h", [str(_folder(mpi)), *mpi.include_directories])) is None:
        return []

    def make(folder: Path) -> None:
        folder.mkdir(parents=True)
        site = _find("mpif.h", mpi.include_directories) or header
        lines = [header.read_text("latin-1"), *_declarations(site), ""]
        (folder / "mpif.h").write_text("\n".join(lines), "latin-1")

    return [f"-I{cached(f'{_folder(mpi).name}-explicit', make, _scratch())}"]


def module_flags(mpi: Mpi) -> list[str]:
    return [f"-I{_folder(mpi)}"]


def module_objects() -> list[str]:
    """The code behind mpi_f08's routines, and behind `==` on its handles."""
    try:
        return list(map(str, _folder(find_mpi("fortran")).glob("*.o")))
    except SetupError:  # a C program may name MPI's Fortran library where there is no Flang
        return []


def _folder(mpi: Mpi) -> Path:
    flang = find_flang()
    header = _find("mpif.h", mpi.include_directories) if lacks_module(mpi) else None
    # Flang 19 has this file, but unlike gfortran does not look for it.
    openmp = Path(flang).resolve().parents[1] / "include/flang/omp_lib.h"

    def make(folder: Path) -> None:
        folder.mkdir(parents=True)
        if openmp.is_file():
            shutil.copy(openmp, folder)
        if header:
            _compile_module(flang, header, folder)
            _compile_f08_modules(flang, folder)

    inputs = [
        *(Path(__file__).parent / name for name in _WRITERS),
        openmp,
        *(sorted(header.parent.glob("mpif*.h")) if header else []),
    ]
    return cached(f"scalejudge-module-{fingerprint(os.path.realpath(flang), inputs)}", make, _scratch())
