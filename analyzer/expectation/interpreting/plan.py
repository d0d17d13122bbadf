"""A function's blocks in the order in which they are interpreted, loop by loop."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from scalejudge.passes import summary
from scalejudge.passes.loops import find_loops, immediate_dominators, reverse_postorder
from scalejudge.passes.operations import (
    HAS_EFFECT,
    AddressOp,
    BinaryOp,
    BranchOp,
    CopyOp,
    LoadOp,
    NameOp,
    Operand,
    Operation,
    StoreOp,
    registers_in,
)
from scalejudge.passes.slicing import targets_of

MAX_UNROLLED_TRIPS = 4
MAX_UNROLLED_PLAIN_TRIPS = 6
_INDEX_ARITHMETIC = ("name", "convert", "add", "sub", "mul", "address")


class Short(NamedTuple):
    """A loop that is worth following trip by trip, if it turns out to have few."""

    test: BinaryOp  # in its header, of a counter that goes by 1
    limit: int


@dataclass(eq=False)
class Scope:
    """A loop's body, or the whole function, with each inner loop standing as its header."""

    header: int
    blocks: frozenset[int]
    number: int | None = None  # among the summary's loops
    order: list[int] = field(default_factory=list)
    inner: dict[int, Scope] = field(default_factory=dict)
    successors: dict[int, list[int]] = field(default_factory=dict)
    live_out: list[str] = field(default_factory=list)  # registers set here and used after the loop
    short: Short | None = None

    @cached_property
    def runs_with(self) -> dict[int, int]:
        """For a block that runs exactly when an earlier one does, that earlier one."""
        position = {block: index for index, block in enumerate(self.order)}
        end = len(position)
        forward = [
            [position[t] if position.get(t, 0) > index else end for t in self.successors[block]] or [end]
            for index, block in enumerate(self.order)
        ]
        backward: list[list[int]] = [[] for _ in range(end + 1)]
        for index, targets in enumerate(forward):
            for target in targets:
                backward[target].append(index)
        before, after = immediate_dominators([*forward, []]), immediate_dominators(backward, end)
        return {self.order[b]: self.order[a] for b, a in before.items() if 0 < b < end and after.get(a) == b}


def make_plan(function: summary.Function) -> Scope:
    successors = [targets_of(block.end) for block in function.blocks]
    order = reverse_postorder(successors)
    numbers = {loop.header: number for number, loop in enumerate(function.loops)}
    whole = Scope(0, frozenset(order))
    scopes: list[Scope] = []
    home = dict.fromkeys(order, whole)
    # Error paths are gone, so these loops may be smaller than those that the counters see.
    for loop in find_loops(successors).loops:
        scope = Scope(loop.header, loop.blocks, numbers.get(loop.header))
        (whole if loop.parent is None else scopes[loop.parent]).inner[loop.header] = scope
        scopes.append(scope)
        home.update(dict.fromkeys(loop.blocks, scope))
    for scope in (whole, *scopes):
        scope.order = [block for block in order if home[block] is scope or block in scope.inner]
        for block in scope.order:
            members = scope.inner[block].blocks if block in scope.inner else {block}
            scope.successors[block] = [
                t for member in members for t in successors[member] if t not in members
            ]
    if scopes:
        _describe_loops(function, scopes)
    return whole


def _describe_loops(function: summary.Function, scopes: list[Scope]) -> None:
    used_in: dict[str, set[int]] = {}
    for number, block in enumerate(function.blocks):
        for register in registers_in(
            operand for each in (*block.operations, block.end) for operand in each.operands
        ):
            used_in.setdefault(register, set()).add(number)
        for _, incoming in block.phis:
            for source, operand in incoming:
                if isinstance(operand, str):
                    used_in.setdefault(operand, set()).add(source)
    for scope in scopes:
        blocks = [function.blocks[number] for number in sorted(scope.blocks)]
        defined = [
            r for block in blocks for r in (*dict(block.phis), *(op.result for op in block.operations)) if r
        ]
        scope.live_out = [
            register for register in defined if not used_in.get(register, set()) <= scope.blocks
        ]
        scope.short = _may_be_short(function, scope, blocks)


def _may_be_short(function: summary.Function, scope: Scope, blocks: list[summary.Block]) -> Short | None:
    """`for (axis = 0; axis < 3; axis++)` is followed trip by trip, so that `size[axis]` stays exact."""
    operations = [operation for block in blocks for operation in block.operations]
    by_result: dict[Operand, Operation] = {each.result: each for each in operations if each.result}
    header = function.blocks[scope.header]
    phis: dict[Operand, list[tuple[int, Operand]]] = dict(header.phis)

    def plain(operand: Operand) -> Operand:
        while isinstance(source := by_result.get(operand), NameOp | CopyOp):
            operand = source.value
        return operand

    if not isinstance(header.end, BranchOp) or header.end.otherwise in scope.blocks:
        return None
    test = by_result.get(header.end.condition)
    if not isinstance(test, BinaryOp) or test.opcode not in ("lt", "le") or test not in header.operations:
        return None
    if any(isinstance(operation, HAS_EFFECT) for operation in header.operations):
        return None

    def counts(operand: Operand, opcode: str) -> bool:
        incoming = phis.get(plain(operand), [])
        steps = [by_result.get(plain(value)) for source, value in incoming if source in scope.blocks]
        return bool(steps) and all(
            isinstance(step, BinaryOp)
            and (step.opcode, plain(step.left), step.right) == (opcode, plain(operand), 1)
            for step in steps
        )

    is_fixed = isinstance(test.right, int) or test.left == 0 or plain(test.right) not in phis
    if not is_fixed or not (counts(test.left, "add") or (test.left == 0 and counts(test.right, "sub"))):
        return None
    calls = [call for block in blocks for call in block.calls]
    loads = [each for each in operations if isinstance(each, LoadOp)]
    stores = [each for each in operations if isinstance(each, StoreOp) and each.value is not None]
    used = [
        *(each for call in calls for each in call.arguments),
        *(each.address for each in loads),
        *(each.address for each in stores),
    ]
    # A loop over time steps gains nothing, so one whose bound is no literal must index or walk something.
    moving = set(phis)
    for operation in operations:
        if operation.opcode in _INDEX_ARITHMETIC and not moving.isdisjoint(operation.operands):
            moving.add(operation.result)
    addresses = {each.result for each in operations if isinstance(each, AddressOp)} & moving
    pointers = {load.result for load in loads if load.kind == "p"}
    walks = any(plain(value) in pointers for incoming in phis.values() for _, value in incoming)
    if not (calls or used if isinstance(test.right, int) else walks or not addresses.isdisjoint(used)):
        return None
    return Short(test, MAX_UNROLLED_TRIPS if calls or scope.inner else MAX_UNROLLED_PLAIN_TRIPS)
