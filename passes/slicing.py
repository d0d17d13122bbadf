"""Cuts a lowered function down to what can decide how much work it does."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from scalejudge.passes import libraries
from scalejudge.passes.loops import components, predecessors_of, reverse_postorder
from scalejudge.passes.summary import GIVES_UP, Block, Operand, Operation

# A vector's growth is amortised, so only the path with room to spare is followed.
_VECTOR_GROWTH = re.compile(r"_M_realloc_(insert|append)|_back_slow_path")


def targets_of(end: list[Any]) -> list[int]:
    if end[0] == "switch":
        return [end[2], *(target for _, target in end[3])]
    return end[1:] if end[0] == "jump" else end[2:] if end[0] == "branch" else []


def registers_in(items: Iterable[Any]) -> list[str]:
    """At any depth."""
    found, pending = [], list(items)
    while pending:
        item = pending.pop()
        if type(item) is str:
            if item.startswith("%"):
                found.append(item)
        elif type(item) in (list, tuple):
            pending += item
    return found


def slice_blocks(blocks: list[Block], in_library: bool) -> list[Block]:
    """Blocks keep their numbers; one that only an error or an exception reaches is left empty."""
    blocks = _without_error_paths(blocks, in_library)
    live = set(reverse_postorder([targets_of(block.end) for block in blocks]))
    blocks = [block if number in live else Block([], [], ["stop"]) for number, block in enumerate(blocks)]
    _havoc_arithmetic_on_data(blocks)
    return _without_unused_values(blocks, live)


def originals(blocks: list[Block], operands: list[Operand]) -> list[Operand]:
    """What stands for these once the copies are gone."""
    return without_copies([*blocks, Block([], [], operands)])[-1].end if operands else []


def without_copies(blocks: list[Block]) -> list[Block]:
    """A copy of nothing stays: it is one unknown value, however often it is used."""
    copies = {op[1]: op[2] for b in blocks for op in b.operations if op[0] == "copy" and op[2] is not None}

    def original(item: Any) -> Any:
        while type(item) is str and item in copies:
            item = copies[item]
        return type(item)(map(original, item)) if type(item) in (list, tuple) else item

    def with_originals(operation: Operation) -> Operation:
        return [
            original(item) if type(item) in (list, tuple) or item in copies else item for item in operation
        ]

    return [
        Block(original(phis), [with_originals(op) for op in operations if op[1] not in copies], original(end))
        for phis, operations, end in blocks
    ]


def _fails(block: Block, in_library: bool) -> bool:
    calls = [operation for operation in block.operations if operation[0] == "call"]
    for _, _, target, arguments, *_ in calls:
        callee = libraries.plain_name(target[1:]) if isinstance(target, str) else ""
        if callee in libraries.EXITS:
            return bool(arguments) and isinstance(arguments[0], int) and arguments[0] != 0
        if callee == "__cxa_throw":
            return in_library
        if callee in libraries.FAILURES or (callee.startswith("_ZSt") and "__throw_" in callee):
            return True
        if _VECTOR_GROWTH.search(callee):
            return True
    return block.end[0] == "stop" and in_library


def _without_error_paths(blocks: list[Block], in_library: bool) -> list[Block]:
    successors = [targets_of(block.end) for block in blocks]
    predecessors = predecessors_of(successors)
    doomed = {number for number, block in enumerate(blocks) if _fails(block, in_library)}
    pending = list(doomed)
    while pending:
        for source in predecessors[pending.pop()]:
            if source not in doomed and doomed.issuperset(successors[source]):
                doomed.add(source)
                pending.append(source)

    def pruned(end: list[Any]) -> list[Any]:
        sound = [target for target in targets_of(end) if target not in doomed]
        if len(set(sound)) == 1:
            return ["jump", sound[0]]
        if end[0] == "switch" and sound:
            return ["switch", end[1], sound[0], [case for case in end[3] if case[1] not in doomed]]
        return end

    cycles = components(successors)

    def guard(number: int, block: Block) -> list[Operation]:
        """A test such as `size > 512` still says on how many ranks the rest is never reached."""
        if in_library or block.end[0] != "branch" or len(doomed.intersection(block.end[2:])) != 1:
            return []
        test = next((each for each in reversed(block.operations) if each[1] == block.end[1]), None)
        if (
            test is None
            or test[0] not in ("lt", "le")
            or any(cycles[number] == cycles[each] for each in block.end[2:])
        ):
            return []
        return [["ne" if block.end[2] in doomed else "eq", f"{GIVES_UP}{number}", test[1], 0, "u1", test[5]]]

    return [
        Block(block.phis, [*block.operations, *guard(number, block)], pruned(block.end))
        for number, block in enumerate(blocks)
    ]


def _havoc_arithmetic_on_data(blocks: list[Block]) -> None:
    """Reals stored into arrays of unknown length are the program's data; no bound is read from them."""
    indexed: set[str] = set()
    for block in blocks:
        for operation in block.operations:
            if (operation[0] == "address" and (operation[4] or _is_one_of(operation[2], indexed))) or (
                operation[0] == "copy" and _is_one_of(operation[2], indexed)
            ):
                indexed.add(operation[1])
            elif operation[0] == "store" and operation[5] == "f" and _is_one_of(operation[2], indexed):
                array = operation[6]
                if array is None or array[1] > 4 * operation[4]:
                    operation[3] = None


def _is_one_of(operand: Any, registers: set[str]) -> bool:
    return isinstance(operand, str) and operand in registers


def _has_effect(operation: Operation) -> bool:
    is_array = operation[0] == "local" and not isinstance(operation[3], int)
    return (
        is_array
        or operation[0] in ("store", "call", "probe")
        or str(operation[1]).startswith(("%record.", GIVES_UP))
    )


def _without_unused_values(blocks: list[Block], live_blocks: set[int]) -> list[Block]:
    inputs: dict[str, Any] = {}
    pending: list[str] = []
    for block in blocks:
        inputs.update(block.phis)
        pending += registers_in(block.end)
        for operation in block.operations:
            if _has_effect(operation):
                pending += registers_in(operation[2:])
            else:
                inputs[operation[1]] = operation[2:]
    used: set[str] = set()
    while pending:
        if (register := pending.pop()) not in used:
            used.add(register)
            pending += registers_in(inputs.get(register, ()))
    return [
        Block(
            [
                (register, [pair for pair in incoming if pair[0] in live_blocks])
                for register, incoming in block.phis
                if register in used
            ],
            [operation for operation in block.operations if _has_effect(operation) or operation[1] in used],
            block.end,
        )
        for block in blocks
    ]
