"""Opens a log of either kind, which it tells from the content."""

from __future__ import annotations

import bz2
import gzip
import io
import json
import math
import shutil
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from scalejudge.analyzer.darshan.binary import HEADER_BYTES, byte_order, read_binary
from scalejudge.analyzer.darshan.log import ALL_RANKS, MAX_RANKS, Log
from scalejudge.analyzer.darshan.text import read_text
from scalejudge.analyzer.errors import InputError

_MAX_LINE = 1 << 20
_ENDINGS = (".darshan", ".darshan.gz", ".darshan.txt", ".darshan.txt.gz", ".darshan_partial")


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


def logs_in(folder: Path) -> list[Path]:
    """A site keeps them in folders by year, month and day."""
    return sorted(path for path in folder.rglob("[!.]*") if is_log(path))


def named_logs(names: Sequence[str]) -> list[Path]:
    paths: list[Path] = []
    for path in map(Path, names):
        found = logs_in(path) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path}: holds no Darshan logs")
        paths += found
    return list(dict.fromkeys(paths))


def read_log(path: Path) -> Log:
    try:
        with ExitStack() as stack:
            log = _read(path, stack)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    if not (1 <= log.ranks <= MAX_RANKS and math.isfinite(log.run_time)):
        raise InputError(f"{path}: the log is damaged: it has {log.ranks} ranks, for {log.run_time:g} s")
    for module, records in log.modules.items():
        if len(records.ranks) and not ALL_RANKS <= records.ranks.min() <= records.ranks.max() < log.ranks:
            raise InputError(f"{path}: the log is damaged: {module} names a rank beyond its {log.ranks}")
    return log


def _read(path: Path, stack: ExitStack) -> Log:
    stream: io.BufferedReader = stack.enter_context(path.open("rb"))
    start = stream.peek(3)[:3]
    is_packed = start[:2] == b"\x1f\x8b" or start == b"BZh"
    if is_packed:
        stream = io.BufferedReader(bz2.open(stream) if start == b"BZh" else gzip.open(stream))  # type: ignore[type-var]
    header = stream.peek(HEADER_BYTES)[:HEADER_BYTES]
    if not header:
        raise InputError(f"{path}: the file is empty, so the job did not get to write its log")
    if not byte_order(header):
        if path.suffix == ".darshan_partial":
            raise InputError(f"{path}: the job ended before Darshan had finished this log")
        if header[:2] == b"3." and len(header) < 16:
            raise InputError(f"{path}: the log is cut off within its header")
        text = io.TextIOWrapper(stream, json.detect_encoding(header[:4]), errors="replace")
        return read_text(_lines(text, path), str(path))
    if not is_packed and path.is_file():
        return read_binary(path, header, str(path))
    copy = stack.enter_context(tempfile.NamedTemporaryFile())  # the library seeks in a file
    shutil.copyfileobj(stream, copy)
    copy.flush()
    return read_binary(Path(copy.name), header, str(path))


def _lines(text: IO[str], path: Path) -> Iterator[str]:
    while line := text.readline(_MAX_LINE):
        if len(line) == _MAX_LINE:
            raise InputError(f"{path}: is neither a Darshan log nor darshan-parser's text")
        yield line
