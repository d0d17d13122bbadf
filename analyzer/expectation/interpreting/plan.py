"""A function's blocks in the order in which they are interpreted, loop by loop."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

from scalejudge.passes import summary
from scalejudge.passes.loops import find_loops, immediate_dominators, reverse_postorder
from scalejudge.passes.slicing import registers_in, targets_of

MAX_UNROLLED_TRIPS = 4
MAX_UNROLLED_PLAIN_TRIPS = 6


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
    unrolled_trips: int | None = None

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
        for register in registers_in([block.end, [operation[2:] for operation in block.operations]]):
            used_in.setdefault(register, set()).add(number)
        for _, incoming in block.phis:
            for source, operand in incoming:
                if isinstance(operand, str):
                    used_in.setdefault(operand, set()).add(source)
    for scope in scopes:
        blocks = [function.blocks[number] for number in sorted(scope.blocks)]
        defined = [r for block in blocks for r in (*dict(block.phis), *(op[1] for op in block.operations))]
        scope.live_out = [
            register for register in defined if not used_in.get(register, set()) <= scope.blocks
        ]
        scope.unrolled_trips = _short_fixed_trips(function, scope, blocks)


def _short_fixed_trips(function: summary.Function, scope: Scope, blocks: list[summary.Block]) -> int | None:
    """`for (axis = 0; axis < 3; axis++)` is followed trip by trip, so that `size[axis]` stays exact."""
    operations = [operation for block in blocks for operation in block.operations]
    by_result = {operation[1]: operation for operation in operations}
    header = function.blocks[scope.header]

    def plain(operand: summary.Operand) -> summary.Operand:
        while isinstance(operand, str) and by_result.get(operand, [""])[0] in ("name", "copy"):
            operand = by_result[operand][2]
        return operand

    test = (
        by_result.get(header.end[1]) if header.end[0] == "branch" and isinstance(header.end[1], str) else None
    )
    if (
        not test
        or test[0] not in ("lt", "le")
        or not isinstance(test[3], int)
        or header.end[3] in scope.blocks
    ):
        return None
    counter = plain(test[2])
    incoming = dict(header.phis).get(counter, []) if isinstance(counter, str) else []
    starts = [operand for source, operand in incoming if source not in scope.blocks]
    steps = [
        by_result.get(str(plain(operand)), [""]) for source, operand in incoming if source in scope.blocks
    ]
    if len(starts) != 1 or not isinstance(starts[0], int):
        return None
    if not all(step[0] == "add" and plain(step[2]) == counter and step[3] == 1 for step in steps):
        return None
    trips = test[3] - starts[0] + (test[0] == "le")
    calls = any(operation[0] == "call" for operation in operations)
    limit = MAX_UNROLLED_TRIPS if calls or scope.inner else MAX_UNROLLED_PLAIN_TRIPS
    matters = calls or any(op[0] == "load" or (op[0] == "store" and op[3] is not None) for op in operations)
    return trips if 0 < trips <= limit and matters else None
