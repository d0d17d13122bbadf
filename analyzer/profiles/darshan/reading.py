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
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from scalejudge.analyzer.profiles.darshan.binary import HEADER_BYTES, read_binary
from scalejudge.analyzer.profiles.darshan.log import ALL_RANKS, MAX_RANKS, Log
from scalejudge.analyzer.profiles.darshan.recognition import byte_order
from scalejudge.analyzer.profiles.darshan.text import read_text
from scalejudge.analyzer.support.errors import InputError

_MAX_LINE = 1 << 20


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
        unpack: Any = bz2.open if start == b"BZh" else gzip.open
        stream = stack.enter_context(io.BufferedReader(unpack(stream)))
    header = stream.peek(HEADER_BYTES)[:HEADER_BYTES]
    if not header:
        raise InputError(f"{path}: the file is empty")
    if not byte_order(header):
        if path.suffix == ".darshan_partial":
            raise InputError(f"{path}: the job ended before Darshan had finished this log")
        if header[:2] == b"3." and len(header) < 16:
            raise InputError(f"{path}: the log is cut off within its header")
        text = io.TextIOWrapper(stream, json.detect_encoding(header[:4]), errors="replace")
        return read_text(_lines(text, path), str(path))
    if not is_packed and path.is_file():
        return read_binary(path, header, str(path))
    with tempfile.NamedTemporaryFile() as copy:  # the library seeks in a file
        shutil.copyfileobj(stream, copy)
        copy.flush()
        return read_binary(Path(copy.name), header, str(path))


def _lines(text: IO[str], path: Path) -> Iterator[str]:
    while line := text.readline(_MAX_LINE):
        if len(line) == _MAX_LINE:
            raise InputError(f"{path}: is neither a Darshan log nor darshan-parser's text")
        yield line
