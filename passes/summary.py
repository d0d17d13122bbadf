"""The summary of one translation unit: a stored format, described in docs/formats.md."""

from __future__ import annotations

import base64
import binascii
import json
import zlib
from typing import Any, NamedTuple

VERSION = 1
MARKER = "SCALEJUDGE-SUMMARY:"
MAX_DECODED_BYTES = 1 << 28

# A number, "%register", "@symbol", ["@symbol", offset], or None where the value is not tracked.
Operand = Any
# [opcode, result register or None, operands...]
Operation = list[Any]


class SummaryError(ValueError):
    pass


class Field(NamedTuple):
    path: str  # "" for the variable itself, otherwise ".name" or "[index]", nested
    offset: int
    size: int
    is_real: bool


class Variable(NamedTuple):
    name: str
    line: int
    indirect: bool  # the fields are in what it points to
    fields: tuple[Field, ...]


class Block(NamedTuple):
    phis: list[tuple[str, list[tuple[int, Operand]]]]
    operations: list[Operation]
    # ["return", value], ["jump", block], ["branch", condition, then, else],
    # ["switch", value, default, [[case, block], ...]] or ["stop"]
    end: list[Any]


class Loop(NamedTuple):
    header: int
    parent: int | None
    line: int
    tests_last: bool  # a do-while: the last trip takes no back edge


class Function(NamedTuple):
    symbol: str
    key: str  # of the region that its loops belong to; unique in the program
    name: str
    file: str
    line: int
    role: str  # "region"; "part" of a region (OpenMP); the user's "helper"; or "library"
    is_local: bool
    first_loop: int  # where its loops start among the region's
    irreducible: bool
    catches: bool  # a handler goes on with the program's work; the blocks leave handlers out
    parameters: list[str]
    variables: list[Variable]
    loops: list[Loop]
    blocks: list[Block]
    end_line: int = 0  # the last line of the body; 0 if unknown


class Global(NamedTuple):
    symbol: str
    is_local: bool
    is_constant: bool
    is_zero: bool  # what `cells` leaves out is zero, not unknown
    cells: list[tuple[int, int, str, Operand]]  # offset, size, kind, value
    points_to: list[str]
    variable: Variable | None


class Comment(NamedTuple):
    """A `scalejudge:` comment, with the line of the code that it stands on or above."""

    file: str
    line: int
    text: str


class ModuleSummary(NamedTuple):
    source: str
    build: dict[str, Any]  # "digest" of the IR, "flags", "defines", "compiler" and "commit"
    functions: list[Function]
    globals: list[Global]
    aliases: dict[str, str]
    constructors: list[str]
    comments: list[Comment]
    checksums: dict[str, str]  # file of the user's functions -> its MD5 as compiled, where known


def encode(summary: ModuleSummary) -> str:
    """ASCII, so that it needs no escaping in an object file or a profile."""
    packed = zlib.compress(json.dumps(summary, separators=(",", ":")).encode())
    return f"{MARKER}{VERSION}:{base64.b64encode(packed).decode()}"


def decode(text: str) -> ModuleSummary:
    version, _, payload = text.removeprefix(MARKER).partition(":")
    if not text.startswith(MARKER) or not version.isdigit():
        raise SummaryError("not a scalejudge summary")
    if int(version) > VERSION:
        raise SummaryError(f"summary format {version} is newer than this scalejudge reads; upgrade it")
    try:
        unpacked = zlib.decompressobj().decompress(base64.b64decode(payload), MAX_DECODED_BYTES)
        source, build, functions, globals_, aliases, constructors, comments, checksums = json.loads(unpacked)
        return ModuleSummary(
            source,
            build,
            [_function(Function(*item)) for item in functions],
            [Global(*item)._replace(variable=item[-1] and _variable(item[-1])) for item in globals_],
            aliases,
            constructors,
            [Comment(*item) for item in comments],
            dict(checksums),
        )
    except (ValueError, TypeError, RecursionError, binascii.Error, zlib.error) as error:
        raise SummaryError(f"damaged summary ({error})") from None


def _variable(item: Any) -> Variable:
    name, line, indirect, fields = item
    return Variable(name, line, indirect, tuple(Field(*field) for field in fields))


def _function(raw: Function) -> Function:
    return raw._replace(
        variables=[_variable(item) for item in raw.variables],
        loops=[Loop(*item) for item in raw.loops],
        blocks=[Block(*item) for item in raw.blocks],
    )
