"""Keeps what is made once for a compiler and an MPI, such as the runtime's objects."""

from __future__ import annotations

import os
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from scalejudge.instrument.settings import setting


def cache_directory() -> Path:
    if chosen := setting("cache"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "scalejudge"


def fingerprint(settings: object, files: Iterable[Path]) -> str:
    import hashlib

    digest = hashlib.sha256(repr((os.uname().machine, settings)).encode())
    for path in filter(Path.is_file, files):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:20]


def _checksum(path: Path) -> str:
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return " ".join(str(zlib.crc32(file.read_bytes())) for file in files)


def _is_whole(path: Path) -> bool:
    """A node that crashed, or a purge of old files, leaves an entry cut short."""
    try:
        return path.with_suffix(".sum").read_bytes() == _checksum(path).encode()
    except OSError:
        return False


def copy_libraries(to: Path) -> None:
    """Starts another cache with the compiled runtime and emulator, which take seconds to make again."""
    import shutil

    to.mkdir(exist_ok=True)
    for kind in ("runtime", "emulator", "checking"):
        for path in cache_directory().glob(f"scalejudge-{kind}-*"):
            with suppress(OSError):  # what is missing is compiled
                shutil.copy(path, to)


def cached(name: str, make: Callable[[Path], None], scratch: str) -> Path:
    """A file or folder, made on first use. It is made in `scratch` where the cache cannot be written."""
    path = cache_directory().absolute() / name
    if _is_whole(path):
        return path
    import fcntl
    import shutil
    import tempfile

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path.with_suffix(".lock"), "w") as lock:
            # The lock only saves work under make -j. The rename keeps it safe on file systems without locks.
            with suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_EX)
            if not _is_whole(path):
                with tempfile.TemporaryDirectory(dir=path.parent) as staging:
                    make(made := Path(staging) / name)
                    path.with_suffix(".sum").write_text(_checksum(made))
                    shutil.rmtree(path, ignore_errors=True)
                    os.replace(made, path)
        return path
    except OSError:
        if not (path := Path(scratch) / name).exists():
            make(path)
        return path
