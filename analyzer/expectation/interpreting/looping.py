"""Interprets a loop once, for a trip that stands for all of them.

What the body changes gets a symbol at the header; passes repeat until no more is found to change. The
symbols' recurrences then give the trips, and the state after the loop.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from scalejudge.analyzer.expectation.interpreting import special_loops
from scalejudge.analyzer.expectation.interpreting.choosing import Choices, divisors_on
from scalejudge.analyzer.expectation.interpreting.contents import UNSET, Contents, Store, Table
from scalejudge.analyzer.expectation.interpreting.control import Edge, Frame, OutOfBudgetError, join
from scalejudge.analyzer.expectation.interpreting.memory import Memory
from scalejudge.analyzer.expectation.interpreting.plan import Scope
from scalejudge.analyzer.expectation.interpreting.work import Gap, Item, Loop, WorkSite
from scalejudge.analyzer.expectation.symbolic import algebra, integers, paths, recurrences, sums
from scalejudge.analyzer.expectation.symbolic.algebra import CARRIED, SHARE, UNKNOWN, ZERO, Atom, Poly, symbol
from scalejudge.analyzer.expectation.symbolic.asymptotics import NotSupportedError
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
    differs_by_rank,
    is_input,
    one_of_inputs,
    targets_of,
    unknown,
    unknown_test,
)
from scalejudge.passes.operations import Operation
from scalejudge.passes.slicing import targets_of as successors_of

if TYPE_CHECKING:
    from scalejudge.analyzer.expectation.interpreting.interpreter import Interpreter

MAX_PASSES = 24
GRACE_STEPS = 2000  # to finish a loop that is under way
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
    divergent: set[Slot] = field(default_factory=set)  # not the same on all ranks, where that matters
    targets: dict[Any, frozenset[Object]] = field(default_factory=dict)

    def size(self) -> int:
        return sum(map(len, (self.cells, self.erased, self.blurred, self.divergent, *self.targets.values())))

    def learn(self, before: Store, after: Store) -> None:
        for target, new in after.changes.items():
            old = before.find(target)
            if old is None or old is new:
                continue
            self.written.add(target)
            if (
                old.element
                or old.lost is UNSET
                or (old.zeros and old.zeros != new.zeros)
                or (old.tables and old.tables != new.tables)
            ):
                self.blurred.add(target)
            for offset, cell in {**old.cells, **new.cells}.items():
                was, now = (side.number_at(offset, cell.size or 4) for side in (old, new))
                is_first_set = now is not None and cell.kind == "i" and old.is_unset(offset, cell.size or 4)
                if is_first_set or (was is not None and was != now):
                    self.cells.setdefault((target, offset), cell)
                    if now is None:
                        self.erased.add((target, offset))

    def blur(self, memory: Memory) -> None:
        for target in self.blurred:
            if (old := memory.store.find(target)) is not None:
                memory.put(target, Contents(old.cells, range(0), (), old.after_loss()))

    def erase_all(self, memory: Memory) -> None:
        for (target, offset), cell in self.cells.items():
            memory.set_cell(target, offset, cell._replace(value=None))
        self.blur(memory)
        for target in self.written:  # new contents, so that no enclosing loop takes it for untouched
            memory.drop(target, range(0))


def run_loop(machine: Interpreter, frame: Frame, scope: Scope, entry: Edge) -> list[Edge]:
    """The edges that leave the loop."""
    trips, items, loops = _few_trips(machine, frame, scope, entry), machine.items, len(machine.loops)

    def in_full() -> list[Edge]:
        if trips and machine.copies * trips <= MAX_UNROLLED_COPIES:
            return _unroll(machine, frame, scope, entry, trips)
        return _Summary(machine, frame, scope, entry).run()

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


def _from_what_lasts(machine: Interpreter, frame: Frame, scope: Scope, entry: Edge) -> list[Edge]:
    """Forgets at once all that the loop may write, so that a pass or two are enough.

    A time loop seldom changes the sizes that its kernels need.
    """
    operations = _operations(frame, scope)
    if not machine.budget.deserves_reserve(machine.skipping.regions_below(frame.instance, operations)):
        raise OutOfBudgetError
    machine.memory.store = Store(entry.store)
    _forget(machine, frame, scope, entry)
    lasting, deadline, context = entry._replace(store=machine.memory.store), frame.deadline, frame.context
    frame.context = {**context, ("loop", scope.header): Changes()}
    try:
        with machine.budget.reserve() as frame.deadline:
            exits = _Summary(machine, frame, scope, lasting).run()
    finally:
        frame.deadline, frame.context = deadline, context
    return [e._replace(store=Store(entry.store, {**lasting.store.changes, **e.store.changes})) for e in exits]


def _operations(frame: Frame, scope: Scope) -> list[Operation]:
    blocks = frame.definition.function.blocks
    return [operation for block in sorted(scope.blocks) for operation in blocks[block].operations]


def _line(frame: Frame, scope: Scope) -> WorkSite:
    return frame.site(0 if scope.number is None else frame.definition.function.loops[scope.number].line)


def _forget(machine: Interpreter, frame: Frame, scope: Scope, entry: Edge) -> tuple[str, list[Object]]:
    lost = f"a value that the loop at line {_line(frame, scope).line} may change"
    roots = frozenset().union(*map(targets_of, [*frame.registers.values(), *entry.values]))
    return lost, machine.skipping.forget(frame, _operations(frame, scope), roots, lost)


def _few_trips(machine: Interpreter, frame: Frame, scope: Scope, entry: Edge) -> int | None:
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


def _give_up(machine: Interpreter, frame: Frame, scope: Scope, entry: Edge) -> list[Edge]:
    """The loop is a hole, but the code after it still has all that the loop cannot have changed."""
    function, skipping = frame.definition.function, machine.skipping
    site, operations = _line(frame, scope), _operations(frame, scope)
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
    lost, reached = _forget(machine, frame, scope, entry)
    for register in (
        *(operation.result for operation in operations),
        *(r for b in scope.blocks for r, _ in function.blocks[b].phis),
    ):
        if register:
            frame.registers[register] = unknown(lost, skipping.pointees(frame, register, reached))
    leaving = [
        (b, to)
        for b in sorted(scope.blocks)
        for to in successors_of(function.blocks[b].end)
        if to not in scope.blocks
    ]
    exits = []
    for (source, target), path in zip(leaving, _unknown_choice(len(leaving)), strict=True):
        operands = [dict(incoming)[source] for _, incoming in function.blocks[target].phis]
        values = [None if operand is None else machine.value(frame, operand) for operand in operands]
        exits.append(_with_live_out(frame, scope, Edge(target, path, machine.memory.store.fork(), values)))
    return exits


def _unknown_choice(count: int) -> list[list[Path]]:
    tests = [unknown_test() for _ in range(count - 1)]
    earlier = [frozenset((test, False) for test in tests[:position]) for position in range(count)]
    return [[path | {(test, True) for test in tests[at : at + 1]}] for at, path in enumerate(earlier)]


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
        else:
            raise NotSupportedError  # the body has moved the loop's bound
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
        self._unset: set[Atom] = set()  # carried values that nothing has set before the loop
        self._found: paths.Literal | None = None  # the test of a search that is sure to succeed

    def run(self) -> list[Edge]:
        machine, memory = self.machine, self.machine.memory
        outer_items = machine.items
        function, number = self.frame.definition.function, self.scope.number
        site = _line(self.frame, self.scope)
        weight, machine.next_loop_weight = machine.next_loop_weight, algebra.ONE
        for _ in range(MAX_PASSES):
            if machine.steps > self.frame.deadline + GRACE_STEPS:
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
                self._check_uniformity()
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
        machine.solved.append(loop)
        loop.is_superseded = False
        if self._found is not None:
            exits = [
                edge
                for edge in exits
                if all(self._found not in path for path in edge.paths)
                and any((self._found[0], True) in path for path in edge.paths)
            ] or exits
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
        atom.info.is_natural = not integers.may_be_negative(first, True, True)
        atom.info.is_uniform = False if slot in self.changes.divergent else None
        self.carried[atom] = Carried(first, None, is_real)
        return self.origins.get(slot, ZERO) + atom.poly

    def _header(self) -> Edge:
        memory = self.machine.memory
        self.symbols, self.carried, self.origins = {}, {}, {}
        memory.store = Store(self.entry.store)
        for slot, cell in self.changes.cells.items():
            contents = self.entry.store.find(slot[0])
            first = contents.number_at(slot[1], cell.size or 4) if contents else None
            is_unset = contents is not None and first is None and contents.is_unset(slot[1], cell.size or 4)
            if first := unknown(UNSET) if is_unset else first:
                value = None if slot in self.changes.erased else self._carry(slot, first, cell.kind == "f")
                self._unset.update(value.factors if value and is_unset else ())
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

    def _check_uniformity(self) -> None:
        """A collective took some values to be alike on all ranks. If one is not, the pass is made again."""
        pending = [atom for atom in self.carried if atom.info.is_uniform]
        slots = {atom: slot for slot, atom in self.symbols.items()}
        for atom in pending:
            first, following, _ = self.carried[atom]
            parts = first.atoms | (following or unknown()).atoms
            if any(differs_by_rank(part) for part in parts):
                self.changes.divergent.add(slots[atom])
            for part in (part for part in parts if part.kind == CARRIED and part.info.is_uniform is None):
                part.info.is_uniform = True
                pending += [part] * (part in self.carried)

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
        special: dict[Atom, Poly] = {}
        if counted is None or not counted[1]:
            counted = self._special_trips(loop, set(irregular), special) or counted
        self.machine.bindings.note_use(loop.stays)
        loop.most = counted and bounded(counted[0])
        if counted is None:
            trips = unknown("the trips of an earlier loop that cannot be bounded", polls=loop.polls)
        elif counted[1]:
            trips = loop.trips = bounded(counted[0])
        else:
            trips = bounded(counted[0] * symbol(SHARE).poly)
        after = {atom: bounded(form.substitute({counter: trips})) for atom, form in solved.items()}
        choices = Choices(loop, self.carried)
        for atom in irregular:
            found = self._input_result(atom, loop) or choices.chosen(atom, atom in self._unset)
            after[atom] = found or unknown(IRREGULAR, atom.info.targets, loop.polls)
        return after | special

    def _special_trips(
        self, loop: Loop, irregular: set[Atom], after: dict[Atom, Poly]
    ) -> tuple[Poly, bool] | None:
        counter = loop.counter
        if divisor := special_loops.divisor_search(loop.stays, self.carried):
            self._found = next(
                literal for literal in sorted(loop.stays) if literal[0].kind == algebra.EQ and not literal[1]
            )
            after[divisor.atom], loop.ends_early = divisor.found, True
            loop.limits.append(divisor.most_trips - counter.poly - 1)
            return divisor.most_trips, False
        if irregular and (size := special_loops.ring_size(loop.stays, self.carried, loop.start)):
            loop.limits.append(size - counter.poly - 1)
            loop.ends_early = True
            return size, False
        flags = {atom for atom in self.carried if atom in irregular or loop.closed_forms[atom].has(SHARE)}
        needed, is_all = special_loops.tests_for_another_trip(loop.stays, self.carried, flags)
        if not needed:
            return None
        # Up to the last trip, each variable changes as it does when the loop goes on.
        going_on = {
            atom: value._replace(following=value.following and paths.restrict(value.following, needed))
            for atom, value in self.carried.items()
        }
        forms = loop.closed_forms | recurrences.solve_recurrences(going_on, counter, loop.start)
        before = {atom: form.substitute({counter: counter.poly - 1}) for atom, form in forms.items()}
        slacks = [
            slack.substitute(before)
            for test in sorted(needed)
            if test[0].kind == algebra.GE and (slack := paths.inequality(test))
        ]
        limits = [
            slack
            for slack in slacks
            if counter in slack.atoms and not recurrences.is_fresh(slack, loop.start)
        ]
        if not all((bound := sums.solve(limit, counter)) and bound.is_upper for limit in limits):
            return None
        on_clipped = [
            test
            for test, _ in needed
            if test.kind == algebra.REAL_GE
            and not recurrences.is_fresh(test.argument.substitute(forms), loop.start)
        ]
        is_whole = is_all and len(limits) + len(on_clipped) == len(needed)
        trial = replace(
            loop, closed_forms=forms, limits=loop.limits + limits, ends_early=loop.ends_early or not is_whole
        )
        counted = self._trips(trial)
        if counted:
            loop.closed_forms, loop.limits, loop.ends_early = forms, trial.limits, trial.ends_early
        return counted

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

    def _input_result(self, atom: Atom, loop: Loop) -> Poly | None:
        """A variable that an option loop may set stays an input."""
        first, following, _ = self.carried[atom]
        atoms = first.atoms | (following or ZERO).atoms
        if not any(is_input(a) or a.kind == algebra.PARAMETER for a in atoms):
            return None
        options = (recurrences.alternatives(following) if following is not None else None) or []
        leaves = [a for option in (first, *options) for a in sorted(option.factors) if a != atom]
        read = [a for a in leaves if is_input(a) and a > loop.start]
        parameters = [a for a in leaves if a.kind == algebra.PARAMETER]
        if (given := self._recorded(atom, read)) is not None and all(
            o.atom or o.constant is not None for o in options
        ):
            return given
        deciding = [a for a in (following or ZERO).atoms if is_input(a) and a > loop.start]
        if deciding and options and all(o == atom.poly or o.constant is not None for o in (first, *options)):
            return one_of_inputs(deciding)  # a flag that an option sets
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
            was_recorded = self.machine.probing.recorded_at.get(parameters[0].poly, 0) > loop.start
            if was_recorded or self.machine.bindings.was_bound_after(parameters[0], loop.start):
                return parameters[0].poly
        return None

    def _recorded(self, atom: Atom, read: list[Atom]) -> Poly | None:
        """What the runs gave the one option that sets this variable and no other."""
        sources = frozenset(read).union(*(one.info.sources for one in read))
        recorded = [
            one
            for one in sources
            if is_input(one) and one.info.observed and one.info.observed[0] is self.frame
        ]
        if not recorded:
            return None
        others = (
            value.following for other, value in self.carried.items() if other != atom and value.following
        )
        taken = {
            source
            for value in others
            for one in value.factors
            if is_input(one)
            for source in (one, *one.info.sources)
        }
        values: set[Poly] = {one.info.observed[1] for one in recorded}
        return values.pop() if len(values) == 1 and taken.isdisjoint(recorded) else None

    @staticmethod
    def _exit_paths(exits: list[Edge], after: dict[Atom, Poly], loop: Loop) -> list[list[Path]]:
        """When each exit is the one taken: by its own tests on the last trip, where that trip is known."""
        if len(exits) > 1 and loop.trips is not None:
            own = [[paths.substitute_path(path, after) for path in edge.paths] for edge in exits]
            found = [[path for path in alternatives if path is not None] for alternatives in own]
            tests = [test for alternatives in found for path in alternatives for test, _ in path]
            if any(found) and not any(recurrences.is_fresh(test.argument, loop.start) for test in tests):
                return found
        return _unknown_choice(len(exits))

    def _exits(
        self,
        exits: list[Edge],
        conditions: list[list[Path]],
        at_any_exit: dict[Atom, Poly],
        tables: dict[Object, tuple[Table, ...]],
    ) -> list[Edge]:
        result = []
        for edge, taken in zip(exits, conditions, strict=True):
            if not taken:
                continue
            after = at_any_exit | ({} if self._found else divisors_on(paths.common(edge.paths), self.carried))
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
