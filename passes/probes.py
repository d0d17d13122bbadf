"""Chooses the values that a run records, so that inputs can be matched to its parameters.

A parser may be of any kind, so nothing is asked of it: what is recorded is the numbers that set-up code
goes on to use. Those lie outside loops, after a call that handles text or broadcasts.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from scalejudge.passes import libraries
from scalejudge.passes.digests import digest
from scalejudge.passes.loops import reachable_blocks
from scalejudge.passes.structure import Shape
from scalejudge.passes.text import NAME, IrCall, IrFunction

MAX_PER_FUNCTION = 400
TYPES = ("i32", "i64", "float", "double")
_KIND = "|".join(TYPES)
_LOAD = re.compile(rf"  (%{NAME}) = load ({_KIND}), \S+ (%{NAME}|@.*|getelementptr.*), align")
_RESULT = re.compile(rf"  (%{NAME}) = (?:tail )?call (?:[a-z]+ )*?({_KIND}) ")
_STORE = re.compile(rf"  store \w+ (\S+), \S+ (%{NAME}),")
_HANDLES_TEXT = re.compile(
    r"str(n?(case)?cmp|str|tok)$|getopt|fgets|getline|getenv|_ZN?St.*basic_string.*(C[12]E|compare|find)"
    r"|_FortranA(ioInput|CharacterCompare|GetCommandArgument)|MPI_Bcast$"
)
_NAMED_FOR_INPUT = re.compile(
    r"bcast|broadcast|(?<!th)(?<!sp)read|input|pars(e|ing)(?<!sparse)|options|config|setup|set_up|initiali[sz]e",
    re.IGNORECASE,
)
_WRITTEN_TYPES = {"i": "i32", "j": "i32", "l": "i64", "m": "i64", "x": "i64", "d": "double", "f": "float"}


class Probe(NamedTuple):
    number: int  # the same in every file that holds a copy of the function
    kind: str  # one of TYPES
    operand: str  # the register that holds the value, or with `is_pointer` its address
    is_pointer: bool = False


# By the block and the position of the instruction after which the value is at hand.
Probes = dict[tuple[int, int], Probe]


def find_probes(shape: Shape) -> Probes:
    if shape.role not in ("region", "helper"):
        return {}
    function = shape.function
    starts = [
        number
        for number, block in enumerate(function.blocks)
        if any(_handles_input(call.callee or "") for call in block.calls.values())
    ]
    is_inline = function.linkage.startswith("linkonce")
    if shape.key == "main" or (shape.role == "region" and not is_inline and _is_named_for_input(shape.name)):
        starts = [0]
    after: set[int] = set()
    for start in starts:
        if start not in after:
            after |= reachable_blocks(function.successors, start, after)
    found = list(_candidates(shape, sorted(after)))[:MAX_PER_FUNCTION] if after else []
    return {
        place: probe._replace(number=_number(f"{shape.key}/{position}"))
        for position, (place, probe) in enumerate(found)
    }


def _number(name: str) -> int:
    """Below 2**48, so that JSON and a double hold it, and never 0."""
    return int.from_bytes(digest(name, 6)) | 1


def _is_named_for_input(name: str) -> bool:
    return _NAMED_FOR_INPUT.search(name.partition("<")[0]) is not None


@cache
def _handles_input(callee: str) -> bool:
    name = libraries.plain_name(callee)
    if libraries.reads_numbers(name) or _HANDLES_TEXT.match(name):
        return True
    return not libraries.is_system(callee) and _is_named_for_input(callee)


def _stores(function: IrFunction) -> list[re.Match[str]]:
    matches = (_STORE.match(text) for block in function.blocks for text in block.instructions)
    return list(filter(None, matches))


def _candidates(shape: Shape, blocks: list[int]) -> Iterator[tuple[tuple[int, int], Probe]]:
    function = shape.function
    in_loops = {number for loop in shape.forest.loops for number in loop.blocks}
    stores = _stores(function)
    stored = Counter(found[2] for found in stores)
    # A local that is set once only repeats a value that is known, or recorded, already.
    skipped = {slot for slot in function.plain_slots if stored[slot] < 2}
    kept = {found[1] for found in stores}
    for number in blocks:
        block, seen = function.blocks[number], set[str]()
        for position, text in enumerate(block.instructions[:-1]):
            if call := block.calls.get(position):
                seen = set() if _handles_input(call.callee or "") else seen
                if probe := _after_call(call, number in in_loops, kept):
                    yield (number, position), probe
            elif number not in in_loops and (load := _LOAD.match(text)):
                if load[3] not in skipped and load[3] not in seen:
                    yield (number, position), Probe(0, load[2], load[1])
                seen.add(load[3])


def _after_call(call: IrCall, is_in_loop: bool, kept: set[str]) -> Probe | None:
    callee = call.callee or ""
    if extractor := libraries.EXTRACTOR.fullmatch(callee):
        kind = _WRITTEN_TYPES.get(extractor[2])
        return Probe(0, kind, _pointer(call.arguments[1]), True) if kind else None
    if callee == "_FortranAioInputInteger" and call.arguments[2] in ("i32 4", "i32 8"):
        return Probe(0, "i32" if call.arguments[2] == "i32 4" else "i64", _pointer(call.arguments[1]), True)
    result = _RESULT.match(call.text)
    if result is None:
        return None
    if libraries.PARSER.fullmatch(callee):
        return Probe(0, result[2], result[1])
    is_getter = callee and not libraries.is_system(callee) and result[1] in kept
    is_wanted = not is_in_loop or _is_named_for_input(callee) or "get" in callee.lower()
    return Probe(0, result[2], result[1]) if is_getter and is_wanted else None


def _pointer(argument: str) -> str:
    at = argument.find("getelementptr")
    return argument[at:] if at >= 0 else argument.rpartition(" ")[2]
