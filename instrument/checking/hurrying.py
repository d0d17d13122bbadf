"""Lets a counted loop go from its first trip straight to its last, where a flag says so.

A loop over the whole problem may take a rank hours, and its largest values come at its end. Only a loop with
one exit is changed, since that is sure to make its last trip.
"""

from __future__ import annotations

import re

from scalejudge.instrument.checking.operands import Operands
from scalejudge.passes.loops import NaturalLoop
from scalejudge.passes.text import NAME, IrFunction

_REGISTER = rf"%{NAME}"
_TEST = re.compile(rf"  \S+ = icmp [su]l([te]) (i32|i64) ({_REGISTER}), ([^,\s]+)")
_TRIPS_LEFT = re.compile(rf"  \S+ = icmp sgt i64 ({_REGISTER}), 0\b")
_STEP = re.compile(rf"  ({_REGISTER}) = (add|sub) (?:n[su]w )*(i16|i32|i64) ({_REGISTER}), ([^,\s]+)")
Replacements = dict[int, list[str]]  # by position in the loop's latch


def hurried(function: IrFunction, loop: NaturalLoop, operands: Operands, flag: str) -> Replacements:
    """`flag` names a register that is true if the loop is to hurry. Empty for a loop that cannot."""
    header = function.blocks[loop.header].instructions
    if len(loop.latches) != 1 or len(header) < 3 or not _has_one_exit(function, loop):
        return {}
    latch = function.blocks[loop.latches[0]].instructions
    steps = {at: found for at, text in enumerate(latch) if (found := _STEP.match(text))}
    if left := _TRIPS_LEFT.match(header[-2]):
        return _of_flang(header, steps, left[1], flag)
    test = _TEST.match(header[-2])
    if not test or not (slot := operands.source_of(test[3])):
        return {}
    texts = (text for number in loop.blocks for text in function.blocks[number].instructions)
    stores = [text for text in texts if text.startswith("  store ") and f" {slot}, align" in text]
    for at, step in steps.items():
        is_counter = step.group(2, 5) == ("add", "1") and operands.source_of(step[4]) == slot
        if is_counter and stores == [latch[at + 1]] and int(step[3][1:]) <= int(test[2][1:]):
            return {at: _of_clang(test, step, flag)}
    return {}


def _has_one_exit(function: IrFunction, loop: NaturalLoop) -> bool:
    """To give up or to throw is none."""
    ends = {end for number in loop.blocks - {loop.header} for end in function.successors[number]}
    blocks = (function.blocks[number].instructions for number in ends - loop.blocks)
    leaves_at_top = not loop.blocks.issuperset(function.successors[loop.header])
    return leaves_at_top and all(
        each[-1].startswith("  unreachable") or "landingpad" in each[0] for each in blocks
    )


def _of_clang(test: re.Match[str], step: re.Match[str], flag: str) -> list[str]:
    kind = step[3]
    return [
        f"  {flag}.next = add {kind} {step[4]}, 1",
        f"  {flag}.end = {'bitcast' if kind == test[2] else 'trunc'} {test[2]} {test[4]} to {kind}",
        f"  {flag}.last = sub {kind} {flag}.end, {int(test[1] == 't')}",
        f"  {flag}.is_early = icmp slt {kind} {flag}.next, {flag}.last",
        f"  {flag}.jumps = and i1 {flag}, {flag}.is_early",
        f"  {step[1]} = select i1 {flag}.jumps, {kind} {flag}.last, {kind} {flag}.next",
    ]


def _of_flang(header: list[str], steps: dict[int, re.Match[str]], left: str, flag: str) -> Replacements:
    """Flang counts the trips that are left, and steps the variable beside them."""
    carried = {at: step for at, step in steps.items() if any(f"[ {step[1]}," in text for text in header)}
    if len(carried) != sum(" = phi " in text for text in header) or not any(
        left == each[4] for each in carried.values()
    ):
        return {}
    replacements = {}
    for at, step in carried.items():
        kind, name = step[3], f"{flag}.{at}"
        replacements[at] = [
            f"  {name}.is_early = icmp sgt i64 {left}, 2",
            f"  {name}.jumps = and i1 {flag}, {name}.is_early",
            f"  {name}.rest = sub i64 {left}, 1",
            f"  {name}.trips = select i1 {name}.jumps, i64 {name}.rest, i64 1",
            f"  {name}.times = {'bitcast' if kind == 'i64' else 'trunc'} i64 {name}.trips to {kind}",
            f"  {name}.by = mul {kind} {name}.times, {step[5]}",
            f"  {step[1]} = {step[2]} {kind} {step[4]}, {name}.by",
        ]
    return replacements
