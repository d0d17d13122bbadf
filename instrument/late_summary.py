"""Makes the summary and packs the IR in a second process while Clang optimises, then adds both."""

from __future__ import annotations

import os
import struct
from collections.abc import Callable

from scalejudge.instrument.checking import kept

SECTION = ".rodata.scalejudge"
_ELF_64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
# Of a section: its header, and where that has its flags, and its offset and size.
_HEADER_BYTES, _FLAGS_IN_HEADER, _PLACE_IN_HEADER = 64, 8, 24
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


def insert(summary: str, kept_ir: str, *, path: str) -> bool:
    """Each text goes at the file's end, and its section is pointed there. False for another kind of file."""
    with open(path, "r+b") as file:
        data = file.read()
        if not data.startswith(_ELF_64_LITTLE_ENDIAN):
            return False
        table, count, names = struct.unpack_from("<Q12xHH", data, 40)
        if not count:  # there are too many for these fields
            return False
        (start,) = struct.unpack_from("<Q", data, table + names * _HEADER_BYTES + _PLACE_IN_HEADER)
        texts, end = {SECTION: summary, kept.SECTION: kept_ir}, len(data)
        for header in range(table, table + count * _HEADER_BYTES, _HEADER_BYTES):
            at = start + struct.unpack_from("<I", data, header)[0]
            if text := texts.pop(name := data[at : data.index(0, at)].decode(errors="replace"), None):
                file.seek(end := end + -end % 8)
                file.write(text.encode() + b"\0")
                file.seek(header + _PLACE_IN_HEADER)
                file.write(struct.pack("<QQ", end, len(text) + 1))
                end += len(text) + 1
                if name == kept.SECTION:  # with no flags, it is not loaded
                    file.seek(header + _FLAGS_IN_HEADER)
                    file.write(bytes(8))
    return not texts
