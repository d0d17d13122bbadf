"""Compiles the runtime against the user's MPI on first use, and keeps the object."""

from __future__ import annotations

import fcntl
import hashlib
import os
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from scalejudge.instrument.settings import SetupError, setting
from scalejudge.instrument.toolchain import Mpi, find_clang

SOURCES = Path(__file__).parent / "runtime"
EXPORTS = SOURCES / "exports.list"
_FLAGS = ["-std=c11", "-D_GNU_SOURCE", "-O2", "-fPIC", "-fvisibility=hidden", "-fexceptions"]


def cache_directory() -> Path:
    if chosen := setting("cache"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "scalejudge"


def _fingerprint(clang: str, mpi: Mpi) -> str:
    digest = hashlib.sha256(
        repr((os.path.realpath(clang), os.uname().machine, _FLAGS, mpi.compile_flags)).encode()
    )
    headers = [Path(directory) / "mpi.h" for directory in mpi.include_directories]
    for path in [*sorted(SOURCES.glob("*.[ch]")), *filter(Path.is_file, headers)]:
        digest.update(path.read_bytes())
    return digest.hexdigest()[:20]


def _compile(clang: str, mpi: Mpi, output: Path) -> None:
    sources = [str(path) for path in sorted(SOURCES.glob("*.c")) if path.name != "mpi_fortran.c"]
    flags = [flag for flag in mpi.compile_flags if flag.startswith(("-I", "-D"))]
    command = [
        clang,
        *_FLAGS,
        *flags,
        *["-DSCALEJUDGE_SIMGRID"] * mpi.is_simulated,
        "-Qunused-arguments",
        "-r",
        "-nostdlib",
        *sources,
        "-o",
        str(output),
    ]
    built = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if built.returncode != 0:
        raise SetupError(f"the runtime does not compile against {mpi.wrapper}:\n{built.stderr}")


def runtime_object(mpi: Mpi, scratch: str) -> Path:
    """Falls back to building in `scratch` where the cache cannot be written."""
    clang = find_clang()
    cached = cache_directory() / f"runtime-{_fingerprint(clang, mpi)}.o"
    if cached.is_file():
        return cached
    try:
        cached.parent.mkdir(parents=True, exist_ok=True)
        with open(cached.with_suffix(".lock"), "w") as lock:
            # The lock only saves work under make -j. The rename keeps it safe on file systems without locks.
            with suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_EX)
            if not cached.is_file():
                with tempfile.TemporaryDirectory(dir=cached.parent) as staging:
                    _compile(clang, mpi, Path(staging) / cached.name)
                    os.replace(Path(staging) / cached.name, cached)
        return cached
    except OSError:
        _compile(clang, mpi, Path(scratch) / cached.name)
        return Path(scratch) / cached.name
