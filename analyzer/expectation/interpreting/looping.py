"""Chooses how to run a loop: trip by trip, by induction, or not at all."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from scalejudge.analyzer.expectation.interpreting.changes import Changes
from scalejudge.analyzer.expectation.interpreting.executor import Executor
from scalejudge.analyzer.expectation.interpreting.induction import Induction, loop_site
from scalejudge.analyzer.expectation.interpreting.loop_exits import unknown_choice, with_live_out
from scalejudge.analyzer.expectation.interpreting.plan import Scope
from scalejudge.analyzer.expectation.state.contents import Store
from scalejudge.analyzer.expectation.state.control import Edge, Frame, OutOfBudgetError, join
from scalejudge.analyzer.expectation.state.work import Gap, Item, Unrolled
from scalejudge.analyzer.expectation.symbolic.asymptotics import NotSupportedError
from scalejudge.analyzer.expectation.symbolic.paths import ALWAYS
from scalejudge.analyzer.expectation.symbolic.values import (
    Object,
    targets_of,
    unknown,
)
from scalejudge.passes.operations import Operation
from scalejudge.passes.slicing import targets_of as successors_of

MAX_UNROLLED_COPIES = 9


def run_loop(machine: Executor, frame: Frame, scope: Scope, entry: Edge) -> list[Edge]:
    """The edges that leave the loop."""
    trips, items, loops = _few_trips(machine, frame, scope, entry), machine.items, len(machine.loops)

    def in_full() -> list[Edge]:
        if trips and machine.copies * trips <= MAX_UNROLLED_COPIES:
            return _unroll(machine, frame, scope, entry, trips)
        return Induction(machine, frame, scope, entry).run()

    attempts: list[Callable[[], list[Edge]]] = [
        in_full,
        partial(_from_what_lasts, machine, frame, scope, entry),
    ]
    machine.enclosing.append(entry.paths)
    try:
        for attempt in attempts[: 1 if loops else 2]:
            try:
                return _leave(frame, scope, entry, attempt())
            except (OutOfBudgetError, NotSupportedError, ArithmeticError):
                if frame.definition.function.role == "library":
                    raise
                machine.items, machine.paths = items, entry.paths
                del machine.loops[loops:]
        return _leave(frame, scope, entry, _give_up(machine, frame, scope, entry))
    finally:
        machine.enclosing.pop()


def _from_what_lasts(machine: Executor, frame: Frame, scope: Scope, entry: Edge) -> list[Edge]:
    """Havocs at once all that the loop may write, so that a pass or two are enough.

    A time loop seldom changes the sizes that its kernels need.
    """
    operations = _operations(frame, scope)
    if not machine.budget.deserves_reserve(machine.skipping.regions_below(frame.instance, operations)):
        raise OutOfBudgetError
    machine.memory.store = Store(entry.store)
    _havoc(machine, frame, scope, entry)
    lasting, deadline, context = entry._replace(store=machine.memory.store), frame.deadline, frame.context
    frame.context = {**context, ("loop", scope.header): Changes()}
    try:
        with machine.budget.reserve() as frame.deadline:
            exits = Induction(machine, frame, scope, lasting).run()
    finally:
        frame.deadline, frame.context = deadline, context
    return [e._replace(store=Store(entry.store, {**lasting.store.changes, **e.store.changes})) for e in exits]


def _operations(frame: Frame, scope: Scope) -> list[Operation]:
    blocks = frame.definition.function.blocks
    return [operation for block in sorted(scope.blocks) for operation in blocks[block].operations]


def _havoc(machine: Executor, frame: Frame, scope: Scope, entry: Edge) -> tuple[str, list[Object]]:
    lost = f"a value that the loop at line {loop_site(frame, scope).line} may change"
    roots = frozenset().union(*set(map(targets_of, [*frame.registers.values(), *entry.values])))
    return lost, machine.skipping.havoc(frame, _operations(frame, scope), roots, lost)


def _few_trips(machine: Executor, frame: Frame, scope: Scope, entry: Edge) -> int | None:
    if scope.short is None:
        return None
    header, (test, limit) = frame.definition.function.blocks[scope.header], scope.short
    machine.memory.store = Store(entry.store)
    frame.registers.update(
        (register, value or unknown())
        for (register, _), value in zip(header.phis, entry.values, strict=False)
    )
    machine.run_operations(frame, header.operations[: header.operations.index(test)])
    gap = (machine.number(frame, test.right) - machine.number(frame, test.left)).constant
    trips = gap + (test.opcode == "le") if isinstance(gap, int) else 0
    return trips if 0 < trips <= limit else None


def _give_up(machine: Executor, frame: Frame, scope: Scope, entry: Edge) -> list[Edge]:
    """The loop is a hole, but the code after it still has all that the loop cannot have changed."""
    function, skipping = frame.definition.function, machine.skipping
    site, operations = loop_site(frame, scope), _operations(frame, scope)
    is_late = machine.steps > frame.deadline
    machine.add(
        Gap(
            site,
            "the loop is too involved to follow",
            None,
            is_late,
            skipping.regions_below(frame.instance, operations),
        )
    )
    machine.memory.store = Store(entry.store)
    lost, reached = _havoc(machine, frame, scope, entry)
    pointees = skipping.pointees(frame, reached)
    for register in (
        *(operation.result for operation in operations),
        *(r for b in scope.blocks for r, _ in function.blocks[b].phis),
    ):
        if register:
            frame.registers[register] = unknown(lost, pointees(register))
    leaving = [
        (b, to)
        for b in sorted(scope.blocks)
        for to in successors_of(function.blocks[b].end)
        if to not in scope.blocks
    ]
    exits = []
    for (source, target), path in zip(leaving, unknown_choice(len(leaving)), strict=True):
        operands = [dict(incoming)[source] for _, incoming in function.blocks[target].phis]
        values = [None if operand is None else machine.value(frame, operand) for operand in operands]
        exits.append(with_live_out(frame, scope, Edge(target, path, machine.memory.store.fork(), values)))
    return exits


def _leave(frame: Frame, scope: Scope, entry: Edge, exits: list[Edge]) -> list[Edge]:
    """Each exit's values end with the registers that are used after the loop."""
    live = len(scope.live_out)
    if exits and live:
        merged = join([edge._replace(store=Store(None), values=edge.values[-live:]) for edge in exits])
        frame.registers.update(
            (r, value or unknown()) for r, value in zip(scope.live_out, merged.values, strict=True)
        )
    return [
        Edge(
            edge.target,
            [outer | inner for outer in entry.paths for inner in edge.paths],
            Store(entry.store.base, {**entry.store.changes, **edge.store.changes}),
            edge.values[: len(edge.values) - live],
        )
        for edge in exits
    ]


def _unroll(machine: Executor, frame: Frame, scope: Scope, entry: Edge, trips: int) -> list[Edge]:
    outer_items, outer_context = machine.items, frame.context
    body: list[Item] = []
    machine.items = body
    machine.copies *= trips
    exits: list[Edge] = []
    try:
        edge = Edge(scope.header, [ALWAYS], Store(entry.store), entry.values)
        for trip in range(trips + 1):
            frame.context = outer_context.setdefault((scope.header, trip), {})
            around, leaving = machine.run_scope(frame, scope, edge)
            exits += [with_live_out(frame, scope, other) for other in leaving]
            if not around:
                break
            edge = join(around)
        else:
            raise NotSupportedError  # the body has moved the loop's bound
    finally:
        machine.items, frame.context = outer_items, outer_context
        machine.copies //= trips
    machine.items += [Item([a | b for a in entry.paths for b in item.paths], item.work) for item in body]
    function = frame.definition.function
    if scope.number is not None and function.role in ("region", "part"):
        machine.items.append(Item(entry.paths, Unrolled(function.first_loop + scope.number, trips)))
    return exits
