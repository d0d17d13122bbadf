"""Cuts a lowered function down to what can decide how much work it does."""

from __future__ import annotations

import math
import re

from scalejudge.passes import libraries
from scalejudge.passes.loops import components, predecessors_of, reverse_postorder
from scalejudge.passes.operations import (
    GIVES_UP,
    HAS_EFFECT,
    AddressOp,
    BinaryOp,
    BranchOp,
    CopyOp,
    JumpOp,
    LocalOp,
    Mapper,
    Operand,
    Operation,
    StopOp,
    StoreOp,
    SwitchOp,
    Terminator,
    registers_in,
)
from scalejudge.passes.summary import Block

# A vector's growth is amortised, so only the path with room to spare is followed.
_VECTOR_GROWTH = re.compile(r"_M_realloc_(insert|append)|_back_slow_path")


def targets_of(end: Terminator) -> list[int]:
    if isinstance(end, JumpOp):
        return [end.target]
    if isinstance(end, BranchOp):
        return [end.then, end.otherwise]
    if isinstance(end, SwitchOp):
        return [end.default, *(target for _, target in end.cases)]
    return []


def slice_blocks(blocks: list[Block], in_library: bool) -> list[Block]:
    """Blocks keep their numbers; one that only an error or an exception reaches is left empty."""
    blocks = _without_error_paths(blocks, in_library)
    live = set(reverse_postorder([targets_of(block.end) for block in blocks]))
    blocks = [block if number in live else Block([], [], StopOp()) for number, block in enumerate(blocks)]
    _havoc_arithmetic_on_data(blocks)
    return _without_unused_values(blocks, live)


def through_copies(blocks: list[Block]) -> Mapper:
    """Gives what an operand is a copy of.

    A copy of nothing is one unknown value, however often it is used.
    """
    copies = _copies(blocks)

    def original(operand: Operand) -> Operand:
        while isinstance(operand, str) and operand in copies:
            operand = copies[operand]
        return operand

    return original


def _copies(blocks: list[Block]) -> dict[str, Operand]:
    operations = (operation for block in blocks for operation in block.operations)
    return {op.result: op.value for op in operations if isinstance(op, CopyOp) and op.value is not None}


def without_copies(blocks: list[Block]) -> list[Block]:
    copies, original = _copies(blocks), through_copies(blocks)
    return [
        Block(
            [(register, [(at, original(value)) for at, value in arms]) for register, arms in block.phis],
            [operation.mapped(original) for operation in block.operations if operation.result not in copies],
            block.end.mapped(original),
        )
        for block in blocks
    ]


def _fails(block: Block, in_library: bool) -> bool:
    for call in block.calls:
        callee = libraries.plain_name(call.symbol)
        if callee in libraries.EXITS:
            return any(isinstance(status, int) and status != 0 for status in call.arguments[:1])
        if callee == "__cxa_throw":
            return in_library
        if callee in libraries.FAILURES or (callee.startswith("_ZSt") and "__throw_" in callee):
            return True
        if _VECTOR_GROWTH.search(callee):
            return True
    return isinstance(block.end, StopOp) and in_library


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

    def pruned(end: Terminator) -> Terminator:
        sound = [target for target in targets_of(end) if target not in doomed]
        if len(set(sound)) == 1:
            return JumpOp("jump", sound[0])
        if isinstance(end, SwitchOp) and sound:
            return end._replace(default=sound[0], cases=[(c, to) for c, to in end.cases if to not in doomed])
        return end

    cycles = components(successors)

    def guard(number: int, block: Block) -> list[Operation]:
        """A test such as `size > 512` still says on how many ranks the rest is never reached."""
        end = block.end
        if in_library or not isinstance(end, BranchOp) or len(doomed.intersection(successors[number])) != 1:
            return []
        test = next((each for each in reversed(block.operations) if each.result == end.condition), None)
        if (
            not isinstance(test, BinaryOp)
            or test.opcode not in ("lt", "le")
            or any(cycles[number] == cycles[each] for each in successors[number])
        ):
            return []
        opcode = "ne" if end.then in doomed else "eq"
        return [BinaryOp(opcode, f"{GIVES_UP}{number}", test.result, 0, "u1", test.line)]

    return [
        Block(block.phis, [*block.operations, *guard(number, block)], pruned(block.end))
        for number, block in enumerate(blocks)
    ]


def _havoc_arithmetic_on_data(blocks: list[Block]) -> None:
    """Reals stored into arrays of unknown length are the program's data; no bound is read from them."""
    indexed: set[str] = set()
    for block in blocks:
        for position, operation in enumerate(block.operations):
            if isinstance(operation, AddressOp):
                if operation.indices or operation.base in indexed:
                    indexed.add(operation.result)
            elif isinstance(operation, CopyOp) and operation.value in indexed:
                indexed.add(operation.result)
            elif isinstance(operation, StoreOp) and operation.kind == "f" and operation.address in indexed:
                _, length = operation.array or (None, math.inf)
                if length > 4 * operation.size:
                    block.operations[position] = operation._replace(value=None)


def _has_effect(operation: Operation) -> bool:
    if isinstance(operation, LocalOp):
        return not isinstance(operation.elements, int)
    return isinstance(operation, HAS_EFFECT) or operation.result.startswith(("%record.", GIVES_UP))


def _without_unused_values(blocks: list[Block], live_blocks: set[int]) -> list[Block]:
    inputs: dict[str | None, list[Operand]] = {}
    pending: list[str] = []
    for block in blocks:
        inputs.update((register, [value for _, value in arms]) for register, arms in block.phis)
        pending += registers_in(block.end.operands)
        for operation in block.operations:
            if _has_effect(operation):
                pending += registers_in(operation.operands)
            else:
                inputs[operation.result] = operation.operands
    used: set[str] = set()
    while pending:
        if (register := pending.pop()) not in used:
            used.add(register)
            pending += registers_in(inputs.get(register, ()))
    return [
        Block(
            [
                (register, [(source, value) for source, value in arms if source in live_blocks])
                for register, arms in block.phis
                if register in used
            ],
            [each for each in block.operations if each.result in used or _has_effect(each)],
            block.end,
        )
        for block in blocks
    ]
