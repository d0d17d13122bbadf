"""Interprets a loop once, for a trip that stands for all of them.

What the body changes gets a symbol at the header; passes repeat until no more is found to change. The
symbols' recurrences then give the trips, and the state after the loop.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from scalejudge.analyzer.expectation.interpreting.contents import Contents, Store, Table
from scalejudge.analyzer.expectation.interpreting.control import Edge, Frame, OutOfBudgetError, join
from scalejudge.analyzer.expectation.interpreting.memory import Memory
from scalejudge.analyzer.expectation.interpreting.plan import Scope
from scalejudge.analyzer.expectation.interpreting.work import Item, Loop
from scalejudge.analyzer.expectation.symbolic import algebra, paths, recurrences
from scalejudge.analyzer.expectation.symbolic.algebra import CARRIED, SHARE, UNKNOWN, ZERO, Atom, Poly, symbol
from scalejudge.analyzer.expectation.symbolic.paths import ALWAYS, Path
from scalejudge.analyzer.expectation.symbolic.recurrences import Carried
from scalejudge.analyzer.expectation.symbolic.values import (
    Bundle,
    Cell,
    Object,
    Origin,
    Value,
    blur,
    bounded,
    is_input,
    one_of_inputs,
    targets_of,
    unknown,
    unknown_test,
)

if TYPE_CHECKING:
    from scalejudge.analyzer.expectation.interpreting.interpreter import Interpreter

MAX_PASSES = 24
MAX_UNROLLED_COPIES = 9
IRREGULAR = "a variable that changes irregularly from trip to trip"
Slot = int | tuple[Object, int]  # a phi's position, or a cell


@dataclass
class Changes:
    """What a body is known to change. It only grows, and is kept for the next pass."""

    cells: dict[tuple[Object, int], Cell] = field(default_factory=dict)
    erased: set[tuple[Object, int]] = field(default_factory=set)
    blurred: set[Object] = field(default_factory=set)  # their zeros and tables do not last
    written: set[Object] = field(default_factory=set)
    targets: dict[Any, frozenset[Object]] = field(default_factory=dict)

    def size(self) -> int:
        return len(self.cells) + len(self.erased) + len(self.blurred) + sum(map(len, self.targets.values()))

    def learn(self, before: Store, after: Store) -> None:
        for target, new in after.changes.items():
            old = before.find(target)
            if old is None or old is new:
                continue
            self.written.add(target)
            if (
                old.element
                or (old.zeros and old.zeros != new.zeros)
                or (old.tables and old.tables != new.tables)
            ):
                self.blurred.add(target)
            for offset, cell in {**old.cells, **new.cells}.items():
                was, now = (side.number_at(offset, cell.size or 4) for side in (old, new))
                if was is not None and was != now:
                    self.cells.setdefault((target, offset), cell)
                    if now is None:
                        self.erased.add((target, offset))

    def blur(self, memory: Memory) -> None:
        for target in self.blurred:
            if (old := memory.store.find(target)) is not None:
                memory.put(target, Contents(old.cells, range(0), (), old.lost))

    def erase_all(self, memory: Memory) -> None:
        for (target, offset), cell in self.cells.items():
            memory.set_cell(target, offset, cell._replace(value=None))
        self.blur(memory)
        for target in self.written:  # new contents, so that no enclosing loop takes it for untouched
            memory.forget(target, range(0))


def run_loop(machine: Interpreter, frame: Frame, scope: Scope, entry: Edge) -> list[Edge]:
    """The edges that leave the loop."""
    trips = scope.unrolled_trips
    machine.enclosing.append(entry.paths)
    try:
        if trips and machine.copies * trips <= MAX_UNROLLED_COPIES:
            exits = _unroll(machine, frame, scope, entry, trips)
        else:
            exits = _Summary(machine, frame, scope, entry).run()
    finally:
        machine.enclosing.pop()
    return _leave(frame, scope, entry, exits)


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


def _with_live_out(frame: Frame, scope: Scope, edge: Edge) -> Edge:
    shared = paths.common(edge.paths)
    values = [frame.registers.get(register) for register in scope.live_out]
    return edge._replace(
        values=[*edge.values, *(paths.restrict(v, shared) if isinstance(v, Poly) else v for v in values)]
    )


def _unroll(machine: Interpreter, frame: Frame, scope: Scope, entry: Edge, trips: int) -> list[Edge]:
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
            exits += [_with_live_out(frame, scope, other) for other in leaving]
            if not around:
                break
            edge = join(around)
    finally:
        machine.items, frame.context = outer_items, outer_context
        machine.copies //= trips
    machine.items += [Item([a | b for a in entry.paths for b in item.paths], item.work) for item in body]
    return exits


class _Summary:
    def __init__(self, machine: Interpreter, frame: Frame, scope: Scope, entry: Edge) -> None:
        self.machine, self.frame, self.scope, self.entry = machine, frame, scope, entry
        self.changes: Changes = frame.context.setdefault(("loop", scope.header), Changes())
        self.settled: dict[Slot, Poly] = {}  # header values that need no symbol
        self.symbols: dict[Slot, Atom] = {}
        self.carried: dict[Atom, Carried] = {}
        self.origins: dict[Slot, Poly] = {}

    def run(self) -> list[Edge]:
        machine, memory = self.machine, self.machine.memory
        outer_items = machine.items
        function, number = self.frame.definition.function, self.scope.number
        site = self.frame.site(0 if number is None else function.loops[number].line)
        weight, machine.next_loop_weight = machine.next_loop_weight, algebra.ONE
        for _ in range(MAX_PASSES):
            if machine.steps > self.frame.deadline:
                raise OutOfBudgetError
            known, start = (self.changes.size(), memory.version), algebra.now()
            loop = Loop(site, symbol(algebra.COUNTER), [], weight=weight, start=start)
            machine.items = loop.body
            machine.loops.append(loop)
            try:
                header = self._header()
                at_header = Store(self.entry.store, dict(header.store.changes))
                around, exits = machine.run_scope(self.frame, self.scope, header)
            finally:
                machine.items = outer_items
                machine.loops.pop()
            back = join(around) if around else None
            if back is not None:
                self.changes.learn(at_header, back.store)
                self._read_back(back)
            if known != (self.changes.size(), memory.version):
                self.settled.clear()
            elif self.settled or not self._settle():
                break
        else:
            raise OutOfBudgetError
        if number is not None and function.role in ("region", "part"):
            loop.number = function.first_loop + number
            loop.declared = machine.declarations.trips(self.frame.definition, number)
        exits = [_with_live_out(self.frame, self.scope, edge) for edge in exits]
        after = self._solve(loop, back, exits)
        machine.items.append(Item(self.entry.paths, loop))
        written = {
            target: _tables(contents, before, loop)
            for target, contents in (back.store.changes.items() if back else ())
            if (before := at_header.find(target)) is not None and before is not contents
        }
        return self._exits(exits, self._exit_paths(exits, after, loop), after, written)

    def _carry(self, slot: Slot, first: Poly, is_real: bool) -> Poly:
        if slot in self.settled:
            return self.settled[slot]
        if targets_of(first) and slot not in self.changes.targets:
            # Until it is seen to point elsewhere, only a pointer's distance from its start is carried.
            self.origins[slot], first = first, ZERO
        targets = targets_of(first) | self.changes.targets.get(slot, frozenset())
        atom = self.symbols[slot] = symbol(CARRIED, Origin(IRREGULAR, targets))
        self.carried[atom] = Carried(first, None, is_real)
        return self.origins.get(slot, ZERO) + atom.poly

    def _header(self) -> Edge:
        memory = self.machine.memory
        self.symbols, self.carried, self.origins = {}, {}, {}
        memory.store = Store(self.entry.store)
        for slot, cell in self.changes.cells.items():
            contents = self.entry.store.find(slot[0])
            first = contents.number_at(slot[1], cell.size or 4) if contents else None
            if first is not None:
                value = None if slot in self.changes.erased else self._carry(slot, first, cell.kind == "f")
                memory.set_cell(*slot, cell._replace(value=value))
        self.changes.blur(memory)
        values: list[Value | None] = [
            self._carry(slot, first if isinstance(first, Poly) else blur(first), False)
            for slot, first in enumerate(self.entry.values)
        ]
        return Edge(self.scope.header, [ALWAYS], memory.store, values)

    def _read_back(self, back: Edge) -> None:
        shared = paths.common(back.paths)
        # A flag that must be clear for the loop to go on is clear.
        flags = {test.argument.atom: ZERO for test, holds in shared if holds and test.kind == algebra.EQ}
        clear = {atom: zero for atom, zero in flags.items() if atom is not None and atom in self.carried}
        for slot, atom in self.symbols.items():
            if isinstance(slot, int):
                value = back.values[slot]
            else:
                contents = back.store.find(slot[0])
                value = contents.number_at(slot[1], self.changes.cells[slot].size or 4) if contents else None
            if slot in self.origins:
                value = (
                    value - self.origins[slot] if isinstance(value, Poly) else blur(value, self.origins[slot])
                )
            if not (targets := targets_of(value)) <= atom.info.targets:
                self.changes.targets[slot] = self.changes.targets.get(slot, frozenset()) | targets
            if any(self.entry.store.find(target) is None for target in targets):
                value = blur(value)  # the next trip allocates that object anew
            if isinstance(value, Poly):
                self.carried[atom] = self.carried[atom]._replace(
                    following=paths.restrict(value, shared).substitute(clear)
                )

    def _settle(self) -> bool:
        """Two buffers that swap each trip, or a pointer that never moves, can be followed after all."""
        parity = unknown_test().poly
        for slot, atom in self.symbols.items():
            first, following, _ = self.carried[atom]
            partner = self.carried.get(following.atom) if following and following.atom else None
            if partner and partner.following == atom.poly and (following != atom.poly or atom.info.targets):
                self.settled[slot] = algebra.select(parity, first, partner.first)
        return bool(self.settled)

    def _solve(self, loop: Loop, back: Edge | None, exits: list[Edge]) -> dict[Atom, Poly]:
        """Fills in the loop, and gives the carried values on the trip that leaves it."""
        counter, start = loop.counter, loop.start
        firsts = {atom: value.first for atom, value in self.carried.items()}
        if back is None:
            loop.closed_forms, loop.limits, loop.trips = firsts, [-counter.poly], ZERO
            return firsts
        staying = paths.simplify(back.paths, self.machine.dead_ends)
        loop.stays = paths.common(staying)
        loop.ends_early |= len(staying) > 1
        solved = recurrences.solve_recurrences(self.carried, counter, start)
        loop.polls = self._polls([test for path in staying for test, _ in path])
        irregular = {
            atom: unknown(IRREGULAR, atom.info.targets, loop.polls)
            for atom in self.carried
            if atom not in solved
        }
        loop.closed_forms = {**solved, **irregular}
        counted = self._trips(loop)
        if counted is None and self._follow_measure(loop, firsts, set(irregular)):
            counted = self._trips(loop)
            counted = counted and (counted[0], False)
        self.machine.bindings.note_use(loop.stays)
        if counted is None:
            trips = unknown("the trips of an earlier loop that cannot be bounded", polls=loop.polls)
        elif counted[1]:
            trips = loop.trips = bounded(counted[0])
        else:
            trips = bounded(counted[0] * symbol(SHARE).poly)
        after = {atom: bounded(form.substitute({counter: trips})) for atom, form in solved.items()}
        return after | {atom: self._irregular_result(atom, loop) for atom in irregular}

    @staticmethod
    def _trips(loop: Loop) -> tuple[Poly, bool] | None:
        limits = [paths.as_literal(algebra.at_least_zero(limit)) for limit in loop.limits]
        stays = [*loop.stays, *(limit for limit in limits if not isinstance(limit, bool))]
        conditions = paths.substitute_path(stays, loop.closed_forms)
        if conditions is None:
            return ZERO, True
        return recurrences.trip_count(conditions, loop.counter, loop.start, loop.ends_early)

    def _polls(self, tests: list[Atom]) -> bool:
        atoms = {atom for test in tests for atom in test.inside}
        followings = [self.carried[atom].following for atom in atoms if atom in self.carried]
        atoms = atoms.union(*(value.atoms for value in followings if value is not None))
        return any(atom.kind == UNKNOWN and atom.info.polls for atom in atoms)

    def _follow_measure(self, loop: Loop, firsts: Mapping[Atom, Poly], irregular: set[Atom]) -> bool:
        """In a search or a merge no variable has a closed form, but the distance between them does."""
        variables = set(self.carried)
        following = {
            atom: value.following for atom, value in self.carried.items() if value.following is not None
        }
        candidates = [
            (m, paths.inequality(lit))
            for lit in sorted(loop.stays)
            for m in recurrences.measures_of(lit, variables)
        ]
        slacks = [(measure, slack) for measure, slack in candidates if slack is not None]
        if len(slacks) == 2 and (slacks[0][0] + slacks[1][0]).terms:
            candidates.append((slacks[0][0] + slacks[1][0], slacks[0][1] + slacks[1][1]))
        for measure, slack in candidates:
            steps = recurrences.steps_of(measure, [following], variables, loop.start)
            decline = steps and recurrences.slowest_decline(
                steps, measure.substitute(firsts), loop.counter, slack and measure - slack
            )
            if not decline:
                continue
            loop.ends_early |= not decline[1]
            if free := measure.factors & irregular:
                loop.closed_forms = recurrences.forms_with_measure(
                    measure, decline[0], loop.closed_forms, free
                )
            if slack is not None:
                loop.limits.append(slack - measure + decline[0])
            return True
        return False

    def _irregular_result(self, atom: Atom, loop: Loop) -> Poly:
        """A variable that an option loop may set stays an input."""
        first, following, _ = self.carried[atom]
        options = (recurrences.alternatives(following) if following is not None else None) or []
        leaves = [a for option in (first, *options) for a in sorted(option.factors) if a != atom]
        read = [a for a in leaves if is_input(a) and a > loop.start]
        parameters = [a for a in leaves if a.kind == algebra.PARAMETER]
        if (
            options
            and (read or parameters)
            and all(option.atom or option.constant is not None for option in options)
        ):
            if read:
                merged = one_of_inputs(leaves)
                assert merged.atom is not None
                merged.atom.info.sources -= {atom}
                return merged
            if self.machine.bindings.was_bound_after(parameters[0], loop.start):
                return parameters[0].poly
        return unknown(IRREGULAR, atom.info.targets, loop.polls)

    @staticmethod
    def _exit_paths(exits: list[Edge], after: dict[Atom, Poly], loop: Loop) -> list[list[Path]]:
        """When each exit is the one taken: by its own tests on the last trip, where that trip is known."""
        if len(exits) > 1 and loop.trips is not None:
            own = [[paths.substitute_path(path, after) for path in edge.paths] for edge in exits]
            found = [[path for path in alternatives if path is not None] for alternatives in own]
            tests = [test for alternatives in found for path in alternatives for test, _ in path]
            if any(found) and not any(recurrences.is_fresh(test.argument, loop.start) for test in tests):
                return found
        tests = [unknown_test() for _ in exits[1:]]
        earlier = [frozenset((test, False) for test in tests[:position]) for position in range(len(exits))]
        return [[path | {(test, True) for test in tests[at : at + 1]}] for at, path in enumerate(earlier)]

    def _exits(
        self,
        exits: list[Edge],
        conditions: list[list[Path]],
        after: dict[Atom, Poly],
        tables: dict[Object, tuple[Table, ...]],
    ) -> list[Edge]:
        result = []
        for edge, taken in zip(exits, conditions, strict=True):
            if not taken:
                continue
            changes = {
                target: _contents_after(contents, after) for target, contents in edge.store.changes.items()
            }
            store = Store(self.entry.store, changes)
            for target, found in tables.items():
                old = store.find(target) or Contents()
                lasting = () if target in edge.store.changes and edge.store.changes[target].element else found
                changes[target] = replace(old, tables=lasting or old.tables, element=None)
            result.append(
                Edge(edge.target, taken, store, [_value_after(value, after) for value in edge.values])
            )
        return result


def _value_after(value: Value | None, after: Mapping[Atom, Poly]) -> Value | None:
    if isinstance(value, Bundle):
        return value._replace(cells=tuple((offset, _cell_after(cell, after)) for offset, cell in value.cells))
    return value and bounded(value.substitute(after))


def _cell_after(cell: Cell, after: Mapping[Atom, Poly]) -> Cell:
    value = cell.value and cell.value.substitute(after)
    return cell if value is cell.value or value is None else cell._replace(value=bounded(value))


def _contents_after(contents: Contents, after: Mapping[Atom, Poly]) -> Contents:
    cells = {offset: _cell_after(cell, after) for offset, cell in contents.cells.items()}
    lasting = tuple(
        t
        for t in contents.tables
        if all(p.atoms.isdisjoint(after) for p in (t.first, t.length, t.cell.value or ZERO))
    )
    unchanged = cells == contents.cells and lasting == contents.tables and not contents.element
    return contents if unchanged else Contents(cells, contents.zeros, lasting, contents.lost)


def _tables(written: Contents, before: Contents, loop: Loop) -> tuple[Table, ...]:
    """An array whose next element is all that each trip sets, as with counts[r] = n / p."""
    element = written.element
    if loop.trips is None or element is None or element.before is not before:
        return ()
    parts = element.at.substitute(loop.closed_forms).collect({loop.counter})
    first, stride = parts.pop((), ZERO), parts.pop(((loop.counter, 1),), ZERO).constant
    if parts or not isinstance(stride, int) or recurrences.is_fresh(first, loop.start):
        return ()
    if max(at + cell.size for at, cell in element.cells.items()) - min(element.cells) > abs(stride):
        return ()
    tables = []
    # What one trip allocates is one object here, so a pointer into it keeps only its offset.
    rows: dict[Atom, Poly] = {}
    for at, cell in element.cells.items():
        value = cell.value and cell.value.substitute(loop.closed_forms)
        if value is not None and not recurrences.is_fresh(value, loop.start):
            for address in (atom for atom in value.atoms if atom.kind == algebra.ADDRESS):
                rows.setdefault(address, unknown("a row of an array", frozenset({address.info})))
            tables.append(
                Table(
                    loop.counter, first + at, stride, loop.trips, cell._replace(value=value.substitute(rows))
                )
            )
    return tuple(tables)
