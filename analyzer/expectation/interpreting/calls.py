"""Calls: into summarised functions in their calling context, and out to models of everything else."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from scalejudge.analyzer.data.program import Definition
from scalejudge.analyzer.expectation.interpreting.budget import BUDGET
from scalejudge.analyzer.expectation.interpreting.executor import Executor
from scalejudge.analyzer.expectation.interpreting.plan import Scope, make_plan
from scalejudge.analyzer.expectation.interpreting.recursion import Recursion, run_recursion
from scalejudge.analyzer.expectation.libraries.externals import Externals
from scalejudge.analyzer.expectation.state.conditions import Caller
from scalejudge.analyzer.expectation.state.contents import Contents, Store
from scalejudge.analyzer.expectation.state.control import (
    Edge,
    Frame,
    Invocation,
    NoReturnError,
    OutOfBudgetError,
    join,
)
from scalejudge.analyzer.expectation.state.memory import places
from scalejudge.analyzer.expectation.state.work import Call, Gap, Item, WorkSite
from scalejudge.analyzer.expectation.symbolic import algebra, paths
from scalejudge.analyzer.expectation.symbolic.algebra import ONE, Poly
from scalejudge.analyzer.expectation.symbolic.asymptotics import NotSupportedError
from scalejudge.analyzer.expectation.symbolic.paths import ALWAYS, Path
from scalejudge.analyzer.expectation.symbolic.values import Object, Value, targets_of, unknown, unknown_test
from scalejudge.passes.operations import CallOp, Operation, ReturnOp

MAX_DEPTH = 200
MAX_TARGETS = 8
MAX_UNFOLDED_CALLS = 12
STEPS_PER_CALL = 8
# Remembering a call costs time too, so it starts only with functions that are called often.
CALLS_BEFORE_REMEMBERING = 16
TOO_MANY_PATHS = "there are too many call paths below it to follow them all"


class _Remembered(NamedTuple):
    reads: dict[Object, Contents | None]
    changes: dict[Object, Contents]
    body: list[Item]
    result: Value | None
    may_exit: bool
    may_throw: bool


@dataclass
class _Unfolding:
    guards: Path
    loops: int
    calls: int = 0


class _NoEndInSightError(Exception):
    """A recursion cannot be run call by call."""


class Calls:
    def __init__(self, machine: Executor) -> None:
        self.machine = machine
        self.externals = Externals(machine, self)
        self._recursions: dict[Definition, Recursion] = {}
        self._plans: dict[Definition, Scope] = {}
        self._handlers: list[bool] = []  # for each active function that catches: whether it has to
        self._unfolding: dict[Definition, _Unfolding] = {}
        self._active: set[Definition] = set()
        self._exits = self._throws = 0  # how many have been met
        self._remembered: dict[tuple[Definition, tuple[Value, ...]], _Remembered] = {}

    @cached_property
    def _recursive(self) -> set[Definition]:
        import networkx

        return set(networkx.nodes_with_selfloops(self.machine.program.call_graph))

    def run_program(self) -> list[Item]:
        machine, program = self.machine, self.machine.program
        assert program.main is not None
        start = WorkSite("main", program.main.function.file, program.main.function.line)
        outside = Frame(program.main, {}, 0, BUDGET, start)
        for definition in program.starters:
            arguments = self.externals.inputs.command_line() if definition is program.main else []
            try:
                self.enter(definition, Invocation("", arguments, [], start, outside, {}))
            except NoReturnError:
                continue
        return machine.items

    def call(self, frame: Frame, operation: CallOp) -> Value | None:
        machine = self.machine
        context = frame.context.get(id(operation))
        if context is None:
            context = frame.context[id(operation)] = {}
        arguments = [machine.value(frame, operand) for operand in operation.arguments]
        return self.call_pointer(
            machine.number(frame, operation.target),
            Invocation(
                "", arguments, operation.extents, frame.site(operation.line), frame, context, operation
            ),
        )

    def call_pointer(self, pointer: Poly, call: Invocation) -> Value | None:
        atom = pointer.atom
        if atom is not None and atom.kind == algebra.ADDRESS:
            return self._call_object(atom.info, call)
        count = len(call.values)
        found = [
            place
            for place in places(pointer)
            if place.exact == 0
            or (place.target.definition and len(place.target.definition.function.parameters) == count)
        ]
        is_open = any(place.target is self.machine.outside for place in places(pointer))
        if is_open or not 0 < len(found) <= MAX_TARGETS:
            if 0 < len(possible := self._possible_targets(call)) <= MAX_TARGETS:
                return self._call_one_of([(target, None) for target in possible], call)
            return self.skip(call, "it calls through a pointer whose target is not known", None)
        return self._call_one_of([(p.target, p.condition if p.exact == 0 else None) for p in found], call)

    def _possible_targets(self, call: Invocation) -> list[Object]:
        """Those that dependence finds, unless code without a summary could have given another."""
        instance, machine = call.frame.instance, self.machine
        if instance is None or machine.program.unseen_functions or id(call.operation) in instance.externals:
            return []
        if id(call.operation) in instance.open_calls:
            return []
        callees = instance.callees.get(id(call.operation), ())
        return [
            machine.global_object((d.function.symbol, d.module if d.function.is_local else None))
            for d in callees
        ]

    def _call_one_of(self, targets: list[tuple[Object, Poly | None]], call: Invocation) -> Value | None:
        machine = self.machine
        before, reaching, earlier, edges = machine.memory.store, machine.paths, ALWAYS, []
        for position, (target, condition) in enumerate(targets):
            if all(known is not None for _, known in targets):
                own = [path for path, holds in paths.cases(condition or ONE) if holds.terms]
            elif position < len(targets) - 1:
                test = unknown_test()
                own, earlier = [earlier | {(test, True)}], earlier | {(test, False)}
            else:
                own = [earlier]
            machine.memory.store, machine.paths = before.fork(), [a | b for a in reaching for b in own]
            try:
                context = call.context.setdefault(target, {})
                result = self._call_object(target, replace(call, context=context))
                edges.append(Edge(0, own, machine.memory.store, [result]))
            except NoReturnError:
                continue
            finally:
                machine.paths = reaching
        if not edges:
            raise NoReturnError
        merged = join(edges)
        before.changes, machine.memory.store = merged.store.changes, before
        return merged.values[0]

    def _call_object(self, target: Object, call: Invocation) -> Value | None:
        definition = target.definition
        model = self.externals.model(target)
        if model is None:
            return self.enter(definition, call)
        return model(replace(call, name=target.name))

    def skip(
        self, call: Invocation, reason: str, callee: Definition | None, is_over_budget: bool = False
    ) -> Value:
        """Gives up on a call: its cost is a hole, and what it may write is unknown after it."""
        skipping, operation = self.machine.skipping, call.operation
        operations: list[Operation] | None = None if operation is None else [operation]
        below = skipping.regions_below(call.frame.instance, operations) if operations else None
        self.machine.add(Gap(call.site, reason, callee, is_over_budget, below))
        lost = f"a value that the call at line {call.site.line} may change"
        reached = skipping.havoc(
            call.frame, operations, frozenset().union(*map(targets_of, call.values)), lost
        )
        return unknown(
            lost,
            skipping.pointees(call.frame, reached)(operation.result) if operation else frozenset(reached),
        )

    def havoc(self, mask: int, roots: Iterable[Object], reason: str) -> None:
        """The locations of a mask, in the globals and all that the roots lead to."""
        if mask:
            self.machine.skipping.havoc_locations(mask, roots, reason)

    def call_back(self, call: Invocation) -> None:
        """A library calls the functions that it is given, any number of times."""
        instance, operation = call.frame.instance, call.operation
        if instance is None or operation is None or id(operation) in instance.open_calls:
            self.skip(call, f"{call.name} calls a function that is not known", None)
            return
        for definition, callee in instance.callees.get(id(operation), {}).items():
            reason = f"{call.name} may call {definition.function.name} any number of times"
            below = self.machine.skipping.regions_below(callee, definition.operations)
            if definition.function.role == "region":
                self.machine.add(Gap(call.site, reason, definition))
            elif below is None or not below.isdisjoint(self.machine.program.regions_by_key):
                self.machine.add(Gap(call.site, reason, below=below))
            roots = frozenset().union(*map(targets_of, call.values))
            self.havoc(
                self.machine.writes.by_function(callee),
                roots,
                f"a value that {definition.function.name} may change",
            )

    def enter(self, definition: Definition, call: Invocation) -> Value | None:
        machine, budget, function = self.machine, self.machine.budget, definition.function
        if definition in self._unfolding and call.frame.definition is definition:
            return self._unfold_again(definition, call)
        if definition in self._recursions and call.frame.definition.function.key == function.key:
            return self._recursions[definition].call_again(machine, call.values)
        if definition in self._active and function.role != "library":
            return self.skip(call, f"{function.name} is reached again through other functions", definition)
        if function.irreducible:
            return self.skip(call, f"{function.name} jumps into the middle of a loop", definition)
        is_small = len(function.blocks) == 1 and not function.blocks[0].calls
        is_late = machine.steps > call.frame.deadline or budget.refuses(definition)
        if (is_late and not is_small) or call.frame.depth > MAX_DEPTH:
            return self.skip(call, TOO_MANY_PATHS, definition, is_over_budget=True)
        machine.steps += STEPS_PER_CALL
        machine.on_progress(machine.steps / BUDGET)
        remember = (
            function.role != "library"
            and not is_small
            and budget.calls[definition] >= CALLS_BEFORE_REMEMBERING
        )
        store, reaching, outer = machine.memory.store, machine.paths, machine.items
        body: list[Item] = []
        machine.items = body
        machine.enclosing.append(reaching)
        machine.conditions.callers.append(Caller(definition, len(machine.enclosing), call.site))
        was_active = definition in self._active
        self._active.add(definition)
        try:
            with budget.charging(definition, call.frame.deadline):
                return self._run_remembering(definition, call) if remember else self._run(definition, call)
        except (OutOfBudgetError, NotSupportedError, ArithmeticError):
            body.clear()
            machine.memory.store, machine.paths, machine.items = store, reaching, outer
            return self.skip(call, f"{function.name} is too involved to follow", definition)
        finally:
            if not was_active:
                self._active.discard(definition)
            machine.enclosing.pop()
            machine.conditions.callers.pop()
            machine.memory.store, machine.paths, machine.items = store, reaching, outer
            if body or function.role == "region":
                machine.add(Call(definition, body[0].work.body if _is_shared(body) else body))  # type: ignore[union-attr]

    def _run_remembering(self, definition: Definition, call: Invocation) -> Value | None:
        """The same arguments and the same memory give the same work, however many paths lead here."""
        machine, key = self.machine, (definition, tuple(call.values))
        store = machine.memory.store
        known = self._remembered.get(key)
        if known is None or not all(_same(store.find(target), seen) for target, seen in known.reads.items()):
            recorder, start, outer = Store(store), algebra.now(), machine.items
            recorder.reads, additions = {}, machine.memory.additions
            exits, throws = self._exits, self._throws
            machine.memory.store = changed = Store(recorder)
            body: list[Item] = []
            machine.items = body
            try:
                result = self._run(definition, call)
            except NoReturnError:
                outer += body
                raise
            finally:
                machine.items = outer
            known = _Remembered(
                recorder.reads, changed.changes, body, result, self._exits > exits, self._throws > throws
            )
            if additions == machine.memory.additions and _can_repeat(known, store, start):
                self._remembered[key] = known._replace(result=None if _is_new(result, start) else result)
        if known.may_exit:
            self.leave_loops_early()
        if known.may_throw:
            self.throw()
        store.changes.update(known.changes)
        machine.items.append(Item([], Call(definition, known.body)))
        return known.result

    def _run(self, definition: Definition, call: Invocation) -> Value | None:
        caller, is_shared = call.frame, definition.function.role == "region" and bool(call.frame.depth)
        deadline = self.machine.budget.share_of(caller.deadline) if is_shared else caller.deadline
        frame = Frame(definition, call.context, caller.depth + 1, deadline, call.site)
        known = caller.instance.callees.get(id(call.operation), {}) if caller.instance else {}
        frame.instance = known.get(definition) or self.machine.writes.aliasing.shared_by_all.get(definition)
        arguments = [self._by_value(frame, at, call) for at in range(len(call.values))]
        if not definition.function.catches:
            return self._run_levels(frame, arguments)
        machine, store, result = self.machine, self.machine.memory.store, None
        self._handlers.append(False)
        throws = self._throws
        try:
            result = self._run_levels(frame, arguments)
        except NoReturnError:
            if not self._handlers[-1]:
                raise
        finally:
            has_caught, self._throws = self._handlers.pop(), throws
        if not has_caught:
            return result
        machine.memory.store, machine.paths = store, [ALWAYS]
        return self.skip(
            replace(call, site=frame.site(0), operation=None),
            "it catches an exception that the program throws",
            None,
        )

    def throw(self) -> None:
        """Handlers are not followed, so the function that holds the nearest one becomes a hole."""
        self._throws += 1
        if self._handlers:
            self._handlers[-1] = True

    def leave_loops_early(self) -> None:
        """The program may end here, in the middle of every loop around this place."""
        self._exits += 1
        for loop in self.machine.loops:
            loop.ends_early = True

    def _run_levels(self, frame: Frame, arguments: list[Value]) -> Value | None:
        if frame.definition not in self._recursive or frame.definition in self._unfolding:
            return self._run_body(frame, arguments)
        machine = self.machine
        store, items = machine.memory.store, machine.items
        self._unfolding[frame.definition] = _Unfolding(frozenset(machine.guards()), len(machine.loops))
        machine.memory.store, machine.items = Store(store), []
        try:
            result = self._run_body(frame, arguments)
            store.changes.update(machine.memory.store.changes)
            items += machine.items
            return result
        except NoReturnError:
            items += machine.items
            raise
        except _NoEndInSightError:
            frame.locals.clear()
        finally:
            del self._unfolding[frame.definition]
            machine.memory.store, machine.items = store, items
        return run_recursion(
            machine, self._recursions, frame, arguments, lambda given: self._run_body(frame, given)
        )

    def _unfold_again(self, definition: Definition, call: Invocation) -> Value | None:
        """A few calls that nothing unknown decides, as over a multigrid's levels, are just run."""
        machine, state = self.machine, self._unfolding[definition]
        state.calls += 1
        is_decided = len(machine.loops) == state.loops and state.guards.issuperset(machine.guards())
        if not is_decided or state.calls > MAX_UNFOLDED_CALLS:
            raise _NoEndInSightError
        store, reaching, outer = machine.memory.store, machine.paths, machine.items
        body: list[Item] = []
        machine.items = body
        try:
            return self._run(definition, call)
        finally:
            machine.memory.store, machine.paths, machine.items = store, reaching, outer
            machine.add(Call(definition, body))

    def _by_value(self, frame: Frame, position: int, call: Invocation) -> Value:
        """A record passed in memory is the callee's own copy."""
        if position >= len(call.extents) or call.extents[position] >= 0:
            return call.values[position]
        copy: Object = frame.context.setdefault(("copy", position), Object("an argument"))
        frame.locals.append(copy)
        self.externals.heap.copy(
            self.machine.allocate(copy), call[position], algebra.number(-call.extents[position])
        )
        return copy.address

    def _run_body(self, frame: Frame, arguments: list[Value]) -> Value | None:
        machine, function = self.machine, frame.definition.function
        frame.registers = dict(zip(function.parameters, arguments, strict=False))
        outer = machine.memory.store
        first = function.blocks[0]
        result: Value | None
        if isinstance(first.end, ReturnOp):
            machine.paths = [ALWAYS]
            machine.run_operations(frame, first.operations)
            result = None if first.end.value is None else machine.value(frame, first.end.value)
        else:
            if frame.definition not in self._plans:
                self._plans[frame.definition] = make_plan(function)
            entry = Edge(0, [ALWAYS], Store(outer), [])
            returns = machine.bindings.taken(
                machine.run_scope(frame, self._plans[frame.definition], entry)[1]
            )
            if not returns:
                raise NoReturnError
            merged = join(returns)
            outer.changes.update(merged.store.changes)
            machine.memory.store, result = outer, merged.values[0]
        for local in frame.locals:
            outer.changes.pop(local, None)
        return result


def _is_shared(body: list[Item]) -> bool:
    """A remembered body keeps its identity, so that counting can tell that it has seen it."""
    return len(body) == 1 and not body[0].paths


def _same(one: Contents | None, other: Contents | None) -> bool:
    return one is other or (one is not None and other is not None and one.same_as(other))


def _can_repeat(call: _Remembered, before: Store, start: int) -> bool:
    """Not if it allocates, stores a new unknown, or returns a pointer, an input or the time."""
    cells = [cell.value for contents in call.changes.values() for cell in contents.cells.values()]
    atoms = call.result.atoms if isinstance(call.result, Poly) else ()
    return not (
        any(before.find(target) is None for target in call.changes)
        or any(_is_new(value, start) for value in cells)
        or targets_of(call.result)
        or any(atom.kind == algebra.UNKNOWN and (atom.info.polls or atom.info.is_input) for atom in atoms)
    )


def _is_new(value: Any, start: int) -> bool:
    """Whether it holds an unknown that another call would not share."""
    if value is None or not isinstance(value, Poly):
        return value is not None
    return any(atom > start and len(atom.inside) == 1 for atom in value.atoms)
