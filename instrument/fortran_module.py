"""Gives Flang what it lacks: MPI's modules, since the site's are another compiler's, and omp_lib.h."""

from __future__ import annotations

import atexit
import os
import re
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from scalejudge.instrument.cache import cached, fingerprint
from scalejudge.instrument.settings import SetupError
from scalejudge.instrument.toolchain import Mpi, find_flang, find_mpi

_FLANGS_OWN = b"!mod$"
_NOT_SUBROUTINES = re.compile(
    r"MPI_(T_.*|.*_[cf](08)?2[cf](08)?|Wtime|Wtick|Aint_(add|diff)|.*_c)", re.IGNORECASE
)


def _find(name: str, directories: list[str]) -> Path | None:
    return next(filter(Path.is_file, (Path(directory, name) for directory in directories)), None)


def _c_prototypes() -> str:
    folders = find_mpi("c").include_directories
    paths = filter(None, (_find(name, folders) for name in ("mpi.h", "mpi_proto.h", "mpio.h")))
    return "".join(path.read_text("latin-1") for path in paths)


def _routines(header: Path) -> list[str]:
    """Those of the C interface that mpif.h does not mention, so that `use mpi, only:` can name them."""
    names = {name.upper() for name in re.findall(r"\bint\s+(MPI_\w+)\s*\(", _c_prototypes())}
    declared = "".join(path.read_text("latin-1") for path in header.parent.glob("mpif*.h")).upper()
    taken = set(re.findall(r"MPI_\w+", re.sub(r"!.*", "", declared)))
    return sorted(name for name in names - taken if not _NOT_SUBROUTINES.fullmatch(name))


@cache
def _scratch() -> str:
    path = os.path.join(tempfile.gettempdir(), f"scalejudge-{os.urandom(8).hex()}")
    atexit.register(shutil.rmtree, path, ignore_errors=True)
    return path


def lacks_module(mpi: Mpi) -> bool:
    own, header = (_find(name, mpi.include_directories) for name in ("mpi.mod", "mpif.h"))
    return header is not None and not (own and _FLANGS_OWN in own.read_bytes()[:16])


def _compile_module(flang: str, header: Path, folder: Path) -> None:
    """It holds mpif.h's constants, and its routines have implicit interfaces."""
    externals = [f"external {name}" for name in _routines(header)]
    (folder / "mpi.f90").write_text("\n".join(["module mpi", "include 'mpif.h'", *externals, "end module\n"]))
    command = [flang, "-fsyntax-only", "-I.", f"-I{header.parent.absolute()}", "mpi.f90"]
    if subprocess.run(command, cwd=folder, capture_output=True).returncode:
        # A Flang without 128-bit reals rejects Open MPI's MPI_Sizeof, so it gets an mpif.h without that.
        (folder / "mpif.h").write_bytes(re.sub(rb".*mpif-sizeof\.h.*", b"", header.read_bytes()))
        subprocess.run(command, cwd=folder, capture_output=True)


def _compile_f08_modules(flang: str, folder: Path) -> None:
    """If this fails, Flang reports the module as missing."""
    from scalejudge.instrument import mpi_f08

    if not (folder / "mpi.mod").is_file():
        return
    constants = (folder / "mpi.mod").read_text("latin-1")
    (folder / "types.f90").write_text(mpi_f08.types_module(constants))
    (folder / "f08.f90").write_text(mpi_f08.module(constants, _c_prototypes()))
    for words in (["-c", "-O2", "-fPIC", "types.f90"], ["-fsyntax-only", "f08.f90"]):
        subprocess.run([flang, *words], cwd=folder, capture_output=True)


def module_flags(mpi: Mpi) -> list[str]:
    return [f"-I{_folder(mpi)}"]


def module_objects() -> list[str]:
    """The code behind `==` on mpi_f08's handles."""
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
        Path(__file__),
        Path(__file__).with_name("mpi_f08.py"),
        openmp,
        *(sorted(header.parent.glob("mpif*.h")) if header else []),
    ]
    return cached(f"scalejudge-module-{fingerprint(os.path.realpath(flang), inputs)}", make, _scratch())
