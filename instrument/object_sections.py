"""Adds the summary and the kept IR to an object file, so that they can be made while Clang optimises."""

from __future__ import annotations

import struct

from scalejudge.instrument.checking import kept

SECTION = ".rodata.scalejudge"
_ELF_64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
# Of a section: its header, and where that has its flags, and its offset and size.
_HEADER_BYTES, _FLAGS_IN_HEADER, _PLACE_IN_HEADER = 64, 8, 24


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
