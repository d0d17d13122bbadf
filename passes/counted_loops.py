"""Recognises the plainest loops in unoptimised IR, which can be counted for less."""

from __future__ import annotations

import re

from scalejudge.passes.loops import NaturalLoop
from scalejudge.passes.text import IrFunction

_MOST = 1 << 20
_FLANG_HEADER = (
    r"(?:.* = phi .*\n)*  (%\d+) = phi i64 \[ %\d+, \S+ \], \[ (\d+), .*\n"
    r".* = icmp sgt i64 \1, 0\b.*\n  br .*"
)
_STEP = (
    r"  (?P<old>\S+) = load (?P<type>i32|i64), \S+ (?P<slot>%\S+), align .*\n"
    r"  (?P<new>\S+) = add (?:nuw )?(?P<nsw>nsw )?(?P=type) (?P=old), 1\b.*\n"
    r"  store (?P=type) (?P=new), \S+ (?P=slot), align "
)
_CLANG_HEADER = (
    r"  \S+ = load i\d+, \S+ (%\S+), .*\n(?:.* = [sz]ext .*\n)?"
    r".* = icmp [su]l([te]) i\d+ %\S+, (\d+)\b.*\n  br .*"
)


def own_counter(function: IrFunction, loop: NaturalLoop) -> tuple[str, str] | None:
    """The type and the slot of a variable that grows by one on each back edge, and changes nowhere else."""
    if len(loop.latches) != 1 or len(function.successors[loop.latches[0]]) != 1:
        return None
    step = re.search(_STEP, "\n".join(function.blocks[loop.latches[0]].instructions[-4:]))
    if not step or step["slot"] not in function.plain_slots or not (step["nsw"] or step["type"] == "i64"):
        return None
    texts = (text for number in loop.blocks for text in function.blocks[number].instructions)
    stores = sum(text.startswith("  store ") and f" {step['slot']}, align" in text for text in texts)
    return (step["type"], step["slot"]) if stores == 1 else None


def starts_at_constant(function: IrFunction, before: int, slot: str) -> bool:
    stores = [
        text
        for text in function.blocks[before].instructions
        if f" {slot}, align" in text and text.startswith("  store ")
    ]
    return bool(stores) and stores[-1].split()[2][0] != "%"


def fixed_trips(function: IrFunction, loop: NaturalLoop) -> int | None:
    """Of `for (i = 0; i < 8; i++)` and `do i = 1, 8`. It is a guess: no count or proof rests on it."""
    blocks, successors = function.blocks, function.successors
    header = blocks[loop.header].instructions
    if len(header) > 6 or loop.blocks.issuperset(successors[loop.header]):
        return None
    if counted := re.fullmatch(_FLANG_HEADER, "\n".join(header)):
        return int(counted[2]) if int(counted[2]) < _MOST else None
    tested = re.fullmatch(_CLANG_HEADER, "\n".join(header))
    if not tested or len(loop.latches) != 1 or loop.header - 1 in loop.blocks:
        return None
    counter, relation, limit = tested.groups()

    def stores(block: int) -> list[int]:
        texts = blocks[block].instructions
        return [
            at for at, text in enumerate(texts) if text.startswith("  store ") and f" {counter}, " in text
        ]

    latch, before = loop.latches[0], loop.header - 1
    if [block for block in loop.blocks for _ in stores(block)] != [latch] or not stores(before):
        return None
    start = blocks[before].instructions[stores(before)[-1]].split()[2].rstrip(",")
    step = re.search(r" = add .*, ([1-9]\d*)\b", blocks[latch].instructions[stores(latch)[0] - 1])
    if not step or not start.isdigit() or successors[before] != [loop.header]:
        return None
    trips = len(range(int(start), min(int(limit), _MOST) + (relation == "e"), int(step[1])))
    return trips if int(limit) < _MOST else None
