"""The summary of one translation unit: a stored format, in its version 3.

Records are JSON arrays in the order of the fields below. `checksums` gives the MD5 of each
source file as it was compiled. `build` holds the `compiler`, its `flags` and `defines`, the git `commit`
that was checked out, and a `digest` of the IR. For a file without counters it holds the reason as `unseen`,
and the names of its functions as `defines_functions`. A global's `size` is in bytes, or 0 if unknown.

A function is a list of basic blocks in SSA form, cut down to what can reach a branch, a call or a store.
`operations.py` defines what the blocks hold.
"""

from __future__ import annotations

import base64
import binascii
import json
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from scalejudge.passes.operations import (
    BINARY,
    CallOp,
    Operand,
    Operation,
    Terminator,
    stored_operand,
    stored_operation,
    stored_terminator,
)

VERSION = 3
MARKER = "SCALEJUDGE-SUMMARY:"
MAX_DECODED_BYTES = 1 << 28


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


class Name(NamedTuple):
    """How the source spells a value, and where the last variable or field in that is declared."""

    path: str
    file: str
    line: int


class Block(NamedTuple):
    phis: list[tuple[str, list[tuple[int, Operand]]]]  # a register, and its value from each block
    operations: list[Operation]
    end: Terminator

    @property
    def calls(self) -> list[CallOp]:
        return [operation for operation in self.operations if type(operation) is CallOp]


class LoopSummary(NamedTuple):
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
    loops: list[LoopSummary]
    blocks: list[Block]
    end_line: int = 0  # the last line of the body; 0 if unknown
    sizes: Sequence[Operand] = ()  # that a run records, in the order of a profile's `sizes`; from version 3


class Global(NamedTuple):
    symbol: str
    is_local: bool
    is_constant: bool
    is_zero: bool  # what `cells` leaves out is zero, not unknown
    cells: list[tuple[int, int, str, Operand]]  # offset, size, kind, value
    points_to: list[str]
    variable: Variable | None
    size: int = 0  # in bytes; 0 if unknown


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
    names: list[Name]  # loads and calls refer to these by position
    version: int = VERSION  # that it was written in; version 1 gives no types, lines or names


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
        fields = json.loads(unpacked)
        source, build, functions, globals_, aliases, constructors, comments, checksums, names, _ = (
            _from_version_1(fields) if int(version) == 1 else fields
        )
        return ModuleSummary(
            source,
            build,
            [_function(Function(*item)) for item in functions],
            [_global(Global(*item)) for item in globals_],
            aliases,
            constructors,
            [Comment(*item) for item in comments],
            dict(checksums),
            [Name(*item) for item in names],
            int(version),
        )
    except (ValueError, TypeError, LookupError, RecursionError, binascii.Error, zlib.error) as error:
        raise SummaryError(f"damaged summary ({error})") from None


def _from_version_1(fields: list[Any]) -> list[Any]:
    """Fills in what an operation did not say then."""
    blocks = Function._fields.index("blocks")
    for operation in (op for function in fields[2] for block in function[blocks] for op in block[1]):
        added: dict[str, list[Any]] = {
            "address": [0 if operation[0] != "address" or operation[4] else operation[3]],
            "load": [None],
            "store": [0],
            "local": [1, 0],
            "call": [None],
        }
        operation += ["", 0] if operation[0] in BINARY else added.get(operation[0], [])
        if operation[0] == "floor":
            operation[:] = ["convert", *operation[1:], "f64", "s64", 0]
    return [*fields, [], 1]


def _variable(item: Any) -> Variable:
    name, line, indirect, fields = item
    return Variable(name, line, indirect, tuple(Field(*field) for field in fields))


def _function(raw: Function) -> Function:
    return raw._replace(
        variables=[_variable(item) for item in raw.variables],
        loops=[LoopSummary(*item) for item in raw.loops],
        blocks=[_block(*item) for item in raw.blocks],
    )


def _block(phis: Any, operations: Any, end: Any) -> Block:
    return Block(
        [(register, [(at, stored_operand(value)) for at, value in arms]) for register, arms in phis],
        list(map(stored_operation, operations)),
        stored_terminator(end),
    )


def _global(raw: Global) -> Global:
    return raw._replace(
        cells=[(offset, size, kind, stored_operand(value)) for offset, size, kind, value in raw.cells],
        variable=raw.variable and _variable(raw.variable),
    )
