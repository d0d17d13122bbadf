"""The summary of one translation unit: a stored format, in its version 3.

Records are JSON arrays in the order of the fields below. `checksums` gives the MD5 of each
source file as it was compiled. `build` holds the `compiler`, its `flags` and `defines`, the git `commit`
that was checked out, and a `digest` of the IR. For a file without counters it holds the reason as `unseen`,
and the names of its functions as `defines_functions`. A global's `size` is in bytes, or 0 if unknown.

A function is a list of basic blocks in SSA form, cut down to what can reach a branch, a call or a store. An
operation is `[opcode, result, operands...]`. An operand is a number, `"%register"`, `"@symbol"`,
`["@symbol", offset, offset without array indices]`, or null for a value that is not tracked.

- `add sub mul div rem shl shr and or xor`; `ratio` (exact division); `either` (logical or): left, right,
  type, line.
- `lt le eq ne`; `flt fle` for reals: left, right, type, line.
- `convert`: value, the types before and after, line.
- `probe`: value, its number in a profile's `probes`.
- `copy`, `floor`: value.
- `select`: condition, then, else.
- `math`: name, arguments.
- `name`: value, the number of the source variable that is being read.
- `local`: the number of its source variable or null, the number of elements, line, the bytes of one.
- `address`: base, offset, pairs of index and stride, the offset without array indices.
- `load`: address, size, kind, name.
- `store`: address, value, size, kind, the start and size of the array that it stays in or null, line.
- `part`; `insert`: record, offset, size, kind; record, value, offset, size, kind.
- `call`: target, arguments, line, the bytes known to lie behind each argument (negative if passed by value;
  for MPI, those of a record's array), the name of its first argument.

A kind is `i`, `f`, `p` or `a`: integer, real, pointer or aggregate. A type is a width in bits after `s`
(signed), `u` (unsigned), `i` (either) or `f` (real). A name is null, or a position in the summary's
`names`, which spell a value as the source does.
"""

from __future__ import annotations

import base64
import binascii
import json
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

VERSION = 3
MARKER = "SCALEJUDGE-SUMMARY:"
MAX_DECODED_BYTES = 1 << 28

# A number, "%register", "@symbol", ["@symbol", offset, offset without array indices],
# or None where the value is not tracked.
Operand = Any
# [opcode, result register or None, operands...]
Operation = list[Any]
# These end with a type and a line. A type is a width in bits after `s` (signed), `u` (unsigned), `i` (either,
# and it may wrap) or `f` (real).
GIVES_UP = "%stops."  # the start of a register that is 1 where the program stops with an error
BINARY = frozenset(
    {"add", "sub", "mul", "ratio", "div", "rem", "shl", "shr", "and", "or", "xor", "either"}
    | {"lt", "le", "flt", "fle", "eq", "ne"}
)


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
    phis: list[tuple[str, list[tuple[int, Operand]]]]
    operations: list[Operation]
    # ["return", value], ["jump", block], ["branch", condition, then, else],
    # ["switch", value, default, [[case, block], ...]] or ["stop"]
    end: list[Any]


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
            [Global(*item)._replace(variable=item[6] and _variable(item[6])) for item in globals_],
            aliases,
            constructors,
            [Comment(*item) for item in comments],
            dict(checksums),
            [Name(*item) for item in names],
            int(version),
        )
    except (ValueError, TypeError, IndexError, RecursionError, binascii.Error, zlib.error) as error:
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
    return [*fields, [], 1]


def _variable(item: Any) -> Variable:
    name, line, indirect, fields = item
    return Variable(name, line, indirect, tuple(Field(*field) for field in fields))


def _function(raw: Function) -> Function:
    return raw._replace(
        variables=[_variable(item) for item in raw.variables],
        loops=[LoopSummary(*item) for item in raw.loops],
        blocks=[Block(*item) for item in raw.blocks],
    )
