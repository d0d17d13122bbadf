"""Finds the calls that the optimiser may turn into jumps, and copies the way from each to its `ret`.

Counters that end a visit after such a call would make a recursion grow the stack where the plain program's
does not. So a recursive visit takes a copy of that way, in which the visit has ended before the call.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from scalejudge.passes.text import NAME, IrFunction

_REGISTER = re.compile(rf"%{NAME}")
_RESULT = re.compile(rf"  (%{NAME}) = ")
_CONSTANT_STORE = re.compile(rf"  store i32 (\d+), \S+ (%{NAME}),")
_LOAD = re.compile(rf"  (%{NAME}) = load i32, \S+ (%{NAME}),")
_SWITCH = re.compile(rf"  switch i32 (%{NAME}), label %({NAME})")
_LONGEST_WAY = 60


class Tail(NamedTuple):
    lines: list[str]  # from the call to the `ret`
    blocks: list[int]  # those that it stands for, after the call's own


def _note_constant(instruction: str, constants: dict[str, str]) -> None:
    """Tracks a constant from its store in a slot to the register that loads it."""
    if stored := _CONSTANT_STORE.match(instruction):
        constants[stored[2]] = stored[1]
    elif (loaded := _LOAD.match(instruction)) and loaded[2] in constants:
        constants[loaded[1]] = constants[loaded[2]]


def _next_block(function: IrFunction, number: int, constants: dict[str, str]) -> int | None:
    """Clang leaves a scope through a switch on a constant that it has just stored."""
    if len(function.successors[number]) == 1:
        return function.successors[number][0]
    last = function.blocks[number].instructions[-1]
    if not (switch := _SWITCH.match(last)) or switch[1] not in constants:
        return None
    case = re.search(rf"i32 {constants[switch[1]]}, label %({NAME})", last)
    return function.block_numbers[case[1] if case else switch[2]]


def find_tail(function: IrFunction, number: int, position: int, prefix: str) -> Tail | None:
    """None if other calls or tests follow. The copy's registers start with `prefix`."""
    tail, came_from = Tail([], []), ""
    names: dict[str, str] = {}
    constants: dict[str, str] = {}

    def renamed(text: str) -> str:
        return _REGISTER.sub(lambda found: names.get(found[0], found[0]), text)

    while len(tail.lines) + len(tail.blocks) < _LONGEST_WAY:
        block = function.blocks[number]
        is_last = block.instructions[-1].startswith("  ret ")
        for at in range(position, len(block.instructions) - (not is_last)):
            text, call = block.instructions[at], block.calls.get(at)
            if "#dbg_" in text or (call and call.target.startswith("@llvm.dbg")):
                continue
            if (tail.lines and call and not call.target.startswith("@llvm.lifetime")) or " asm " in text:
                return None
            _note_constant(text, constants)
            result = _RESULT.match(text)
            if result and " = phi " in text:
                if not (value := re.search(rf"\[ ([^\[\]]+), %{re.escape(came_from)} \]", text)):
                    return None
                names[result[1]] = renamed(value[1])
                continue
            if result:
                names[result[1]] = f"{prefix}.{len(tail.lines)}"
            tail.lines.append(renamed(text))
        if is_last:
            return tail
        if (following := _next_block(function, number, constants)) is None:
            return None
        came_from, number, position = block.label, following, 0
        tail.blocks.append(number)
    return None


def only_returns(tail: Tail) -> bool:
    """Whether nothing is computed after the call, as a jump to another function needs."""
    return all(re.match(r"  (ret |store |\S+ = load |call void @llvm)", text) for text in tail.lines[1:])
