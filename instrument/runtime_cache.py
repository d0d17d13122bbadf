"""Compiles the runtime against the user's MPI on first use, and keeps the objects."""

from __future__ import annotations

import fcntl
import hashlib
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from scalejudge.instrument.settings import SetupError, setting
from scalejudge.instrument.toolchain import Mpi, find_clang

if TYPE_CHECKING:
    from scalejudge.instrument.scorep import Scorep

SOURCES = Path(__file__).parent / "runtime"
_FLAGS = [
    "-std=c11",
    "-D_GNU_SOURCE",
    "-O2",
    "-fPIC",
    "-fvisibility=hidden",
    "-fexceptions",
    "-Qunused-arguments",
]


def cache_directory() -> Path:
    if chosen := setting("cache"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "scalejudge"


def fingerprint(settings: object, files: Iterable[Path]) -> str:
    digest = hashlib.sha256(repr((os.uname().machine, settings)).encode())
    for path in filter(Path.is_file, files):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:20]


def cached(name: str, make: Callable[[Path], None], scratch: str) -> Path:
    """A file or folder, made on first use. It is made in `scratch` where the cache cannot be written."""
    path = cache_directory().absolute() / name
    if path.exists():
        return path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path.with_suffix(".lock"), "w") as lock:
            # The lock only saves work under make -j. The rename keeps it safe on file systems without locks.
            with suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                with tempfile.TemporaryDirectory(dir=path.parent) as staging:
                    make(Path(staging) / name)
                    os.replace(Path(staging) / name, path)
        return path
    except OSError:
        if not (path := Path(scratch) / name).exists():
            make(path)
        return path


def is_runtime(path: str) -> bool:
    return re.search(r"/scalejudge-runtime-\w+\.o$", path) is not None


def runtime_objects(mpi: Mpi, scorep: Scorep | None, has_fortran: bool, scratch: str) -> list[Path]:
    clang = find_clang()
    flags = [*_FLAGS, *(flag for flag in mpi.compile_flags if flag.startswith(("-I", "-D")))]
    flags += ["-DSCALEJUDGE_SIMGRID"] * mpi.is_simulated + shlex.split(setting("runtime_flags") or "")
    flags += ["-DSCALEJUDGE_SCOREP", *scorep.compile_flags] if scorep else []
    files = [*sorted(SOURCES.glob("*.[ch]")), *(Path(folder, "mpi.h") for folder in mpi.include_directories)]
    common = [path for path in sorted(SOURCES.glob("*.c")) if path.name != "mpi_fortran.c"]

    def unit(sources: list[Path], ending: str = "") -> Path:
        def make(output: Path) -> None:
            # As one file, it compiles in half the time.
            text = "".join(f'#include "{path.name}"\n' for path in sources) + ending
            command = [clang, *flags, f"-I{SOURCES}", "-c", "-x", "c", "-", "-o", str(output)]
            built = subprocess.run(command, input=text, capture_output=True, text=True, cwd=SOURCES)
            if built.returncode != 0:
                raise SetupError(f"the runtime does not compile against {mpi.wrapper}:\n{built.stderr}")

        settings = os.path.realpath(clang), flags, [path.name for path in sources], ending
        return cached(f"scalejudge-runtime-{fingerprint(settings, files)}.o", make, scratch)

    return [
        unit(common, scorep.start_up if scorep else ""),
        *([unit([SOURCES / "mpi_fortran.c"])] if has_fortran else []),
    ]
