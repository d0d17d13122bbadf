"""Gives Flang what it lacks: `use mpi`, though MPI's module is another compiler's, and omp_lib.h."""

from __future__ import annotations

import atexit
import os
import re
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from scalejudge.instrument.runtime_cache import cached, fingerprint
from scalejudge.instrument.toolchain import Mpi, find_flang, find_mpi

_FLANGS_OWN = b"!mod$"
_NOT_SUBROUTINES = re.compile(
    r"MPI_(T_.*|.*_[cf](08)?2[cf](08)?|Wtime|Wtick|Aint_(add|diff)|.*_c)", re.IGNORECASE
)


def _find(name: str, directories: list[str]) -> Path | None:
    return next(filter(Path.is_file, (Path(directory, name) for directory in directories)), None)


def _routines(header: Path) -> list[str]:
    """Those of the C interface that mpif.h does not mention, so that `use mpi, only:` can name them."""
    folders = find_mpi("c").include_directories
    prototypes = filter(None, (_find(name, folders) for name in ("mpi.h", "mpi_proto.h", "mpio.h")))
    names = {
        n.upper()
        for path in prototypes
        for n in re.findall(r"\bint\s+(MPI_\w+)\s*\(", path.read_text("latin-1"))
    }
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


def module_flags(mpi: Mpi) -> list[str]:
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

    inputs = [Path(__file__), openmp, *(sorted(header.parent.glob("mpif*.h")) if header else [])]
    return [f"-I{cached('module-' + fingerprint(os.path.realpath(flang), inputs), make, _scratch())}"]
