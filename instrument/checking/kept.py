"""What a build keeps in its binary, so that a checked program can be made from it later.

Each object has its unoptimised IR, and each link adds its arguments. The linker joins them in one section,
with a zero byte after each. The section is not loaded, and `strip` removes it as it does debug information.
"""

from __future__ import annotations

import binascii
import json
import zlib
from typing import Any

SECTION = ".debug_scalejudge"
MARKER = "scalejudge-kept:"
VERSION = 1


def record(kind: str, facts: dict[str, Any], text: str = "") -> str:
    """`kind` is `module` or `link`."""
    data = f"{json.dumps(facts)}\n{text}".encode(errors="surrogateescape")
    return f"{MARKER}{VERSION}:{kind}:{binascii.b2a_base64(zlib.compress(data, 1), newline=False).decode()}"


def assembly(line: str) -> list[str]:
    return [f'.pushsection {SECTION},""', f'.ascii "{line}"', ".byte 0", ".popsection"]


def in_ir(line: str | None) -> str:
    """With no line, an empty section that can be filled in the object file."""
    if line is None:
        return f'@sj.kept = weak hidden constant i8 0, section "{SECTION}"\n'
    return "".join('module asm "{}"\n'.format(each.replace('"', r"\22")) for each in assembly(line))


def records(section: bytes, kind: str) -> list[bytes]:
    """Each once, and still encoded. Raises ValueError for those of a later version."""
    found = {}
    for line in section.split(b"\0"):
        if fields := line.partition(MARKER.encode())[2]:
            version, its_kind, encoded = fields.split(b":")
            if int(version) > VERSION:
                raise ValueError("it was built by a newer scalejudge")
            found[encoded] = its_kind.decode()
    return [encoded for encoded, its_kind in found.items() if its_kind == kind]


def decoded(encoded: bytes) -> tuple[dict[str, Any], str]:
    data = zlib.decompress(binascii.a2b_base64(encoded))
    facts, _, text = data.decode(errors="surrogateescape").partition("\n")
    return json.loads(facts), text
