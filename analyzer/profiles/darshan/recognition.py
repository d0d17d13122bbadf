"""Tells Darshan logs from other files, and finds them."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from pathlib import Path

from scalejudge.analyzer.support.errors import InputError

MAGIC = 6567223
_ENDINGS = (".darshan", ".darshan.gz", ".darshan.txt", ".darshan.txt.gz", ".darshan_partial")


def byte_order(header: bytes) -> str | None:
    """None unless this is the start of a binary log."""
    return next((order for order in "<>" if header[8:16] == struct.pack(f"{order}q", MAGIC)), None)


def is_log(path: Path) -> bool:
    if path.name.endswith(_ENDINGS):
        return path.is_file()
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            start = file.read(256)
    except OSError:
        return False
    return bool(byte_order(start)) or b"# darshan log version" in start.replace(b"\0", b"")


def _logs_in(folder: Path) -> list[Path]:
    """A site keeps them in folders by year, month and day."""
    return sorted(path for path in folder.rglob("[!.]*") if is_log(path))


def named_logs(names: Sequence[str]) -> list[Path]:
    paths: list[Path] = []
    for path in map(Path, names):
        found = _logs_in(path) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path}: holds no Darshan logs")
        paths += found
    return list(dict.fromkeys(paths))
