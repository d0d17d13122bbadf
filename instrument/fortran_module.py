"""Makes `use mpi` work with Flang where MPI's own module comes from another compiler."""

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


def _routines(mpi: Mpi, header: Path) -> list[str]:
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


def module_flags(mpi: Mpi) -> list[str]:
    """The module holds mpif.h's constants, and its routines have implicit interfaces."""
    own, header = (_find(name, mpi.include_directories) for name in ("mpi.mod", "mpif.h"))
    if header is None or (own and _FLANGS_OWN in own.read_bytes()[:16]):
        return []
    flang = find_flang()

    def make(folder: Path) -> None:
        folder.mkdir(mode=0o755, parents=True)
        externals = [f"external {name}" for name in _routines(mpi, header)]
        (folder / "mpi.f90").write_text(
            "\n".join(["module mpi", "include 'mpif.h'", *externals, "end module\n"])
        )
        # If this fails, so does only a file that says `use mpi`, with Flang's own message.
        subprocess.run(
            [flang, "-fsyntax-only", f"-I{header.parent.absolute()}", "mpi.f90"],
            cwd=folder,
            capture_output=True,
        )

    name = "module-" + fingerprint(
        os.path.realpath(flang), [Path(__file__), *sorted(header.parent.glob("mpif*.h"))]
    )
    return [f"-I{cached(name, make, _scratch())}"]
