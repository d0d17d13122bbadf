"""Makes the summary in a second process while Clang optimises, and then puts it into the object file."""

from __future__ import annotations

import os
import struct
from collections.abc import Callable

SECTION = ".rodata.scalejudge"
_ELF_64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
_HEADER_BYTES, _PLACE_IN_HEADER = 64, 24  # of a section: its header, and where that has its offset and size
_FAILED = b"!"


def begin(summarize: Callable[[], str]) -> Callable[[], str]:
    """Gives a function that waits for the result."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            # Clang reads its input until every copy of that pipe is closed.
            os.dup2(writing, 1)
            os.closerange(3, os.sysconf("SC_OPEN_MAX"))
            try:
                result = summarize().encode()
            except Exception as error:
                result = _FAILED + f"{type(error).__name__}: {error}".encode(errors="replace")
            with open(1, "wb") as pipe:
                pipe.write(result + b"\0")
        finally:
            os._exit(0)
    os.close(writing)

    def finish() -> str:
        with open(reading, "rb") as pipe:
            result = pipe.read()
        os.waitpid(child, os.WNOHANG)
        if result.startswith(_FAILED) or not result.endswith(b"\0"):
            raise RuntimeError(result[1:-1].decode(errors="replace") or "the summary's process ended early")
        return result[:-1].decode()

    return finish


def insert(summary: str, path: str) -> bool:
    """The text goes at the file's end, and its section is pointed there. False for another kind of file."""
    with open(path, "r+b") as file:
        data = file.read()
        if not data.startswith(_ELF_64_LITTLE_ENDIAN):
            return False
        table, count, names = struct.unpack_from("<Q12xHH", data, 40)
        if not count:  # there are too many for these fields
            return False
        (start,) = struct.unpack_from("<Q", data, table + names * _HEADER_BYTES + _PLACE_IN_HEADER)
        for header in range(table, table + count * _HEADER_BYTES, _HEADER_BYTES):
            if data.startswith(f"{SECTION}\0".encode(), start + struct.unpack_from("<I", data, header)[0]):
                padding = -len(data) % 8
                file.write(bytes(padding) + summary.encode() + b"\0")
                file.seek(header + _PLACE_IN_HEADER)
                file.write(struct.pack("<QQ", len(data) + padding, len(summary) + 1))
                return True
    return False
