"""Interprets a loop once, for a trip that stands for all of them.

What the body changes gets a symbol at the header; passes repeat until no more is found to change. The
symbols' recurrences then give the trips, and the state after the loop.
"""

from __future__ import annotations

from dataclasses import replace

from scalejudge.analyzer.expectation.interpreting.changes import MAX_PASSES, Changes, Slot
from scalejudge.analyzer.expectation.interpreting.choosing import divisors_on
from scalejudge.analyzer.expectation.interpreting.executor import Executor
from scalejudge.analyzer.expectation.interpreting.loop_exits import (
    contents_after,
    exit_paths,
    filled_tables,
    value_after,
    with_live_out,
)
from scalejudge.analyzer.expectation.interpreting.plan import Scope
from scalejudge.analyzer.expectation.interpreting.trip_counts import IRREGULAR, LoopSolver
from scalejudge.analyzer.expectation.state.contents import UNSET, Contents, Store, Table
from scalejudge.analyzer.expectation.state.control import Edge, Frame, OutOfBudgetError, join
from scalejudge.analyzer.expectation.state.work import Item, Loop, WorkSite
from scalejudge.analyzer.expectation.symbolic import algebra, integers, paths, sums
from scalejudge.analyzer.expectation.symbolic.algebra import CARRIED, ZERO, Atom, Poly, symbol
from scalejudge.analyzer.expectation.symbolic.paths import ALWAYS, Literal, Path
from scalejudge.analyzer.expectation.symbolic.recurrences import Carried
from scalejudge.analyzer.expectation.symbolic.values import (
    Object,
    Origin,
    Value,
    differs_by_rank,
    havoc,
    targets_of,
    unknown,
    unknown_test,
)

GRACE_STEPS = 2000  # to finish a loop that is under way


def loop_site(frame: Frame, scope: Scope) -> WorkSite:
    return frame.site(0 if scope.number is None else frame.definition.function.loops[scope.number].line)


class Induction:
    def __init__(self, machine: Executor, frame: Frame, scope: Scope, entry: Edge) -> None:
        self.machine, self.frame, self.scope, self.entry = machine, frame, scope, entry
        self.changes: Changes = frame.context.setdefault(("loop", scope.header), Changes())
        self.settled: dict[Slot, Poly] = {}  # header values that need no symbol
        self.symbols: dict[Slot, Atom] = {}
        self.carried: dict[Atom, Carried] = {}
        self.origins: dict[Slot, Poly] = {}
        self._unset: set[Atom] = set()  # carried values that nothing has set before the loop
        self._found: Literal | None = None

    def run(self) -> list[Edge]:
        machine, memory = self.machine, self.machine.memory
        outer_items = machine.items
        function, number = self.frame.definition.function, self.scope.number
        site = loop_site(self.frame, self.scope)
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
                self._check_signs(paths.common(back.paths))
            if known != (self.changes.size(), memory.version):
                self.settled.clear()
            elif self.settled or not self._settle():
                break
        else:
            raise OutOfBudgetError
        if number is not None and function.role in ("region", "part"):
            loop.number = function.first_loop + number
            loop.declared = machine.declarations.trips(self.frame.definition, number)
        exits = [with_live_out(self.frame, self.scope, edge) for edge in exits]
        solver = LoopSolver(machine, self.frame, self.carried, self._unset)
        after, self._found = solver.solve(loop, back), solver.found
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
            target: filled_tables(contents, before, loop)
            for target, contents in (back.store.changes.items() if back else ())
            if (before := at_header.find(target)) is not None and before is not contents
        }
        return self._exits(exits, exit_paths(exits, after, loop), after, written)

    def _carry(self, slot: Slot, first: Poly, is_real: bool) -> Poly:
        if slot in self.settled:
            return self.settled[slot]
        if targets_of(first) and slot not in self.changes.targets:
            # Until it is seen to point elsewhere, only a pointer's distance from its start is carried.
            self.origins[slot], first = first, ZERO
        targets = targets_of(first) | self.changes.targets.get(slot, frozenset())
        atom = self.symbols[slot] = symbol(CARRIED, Origin(IRREGULAR, targets))
        atom.info.is_natural = slot not in self.changes.signed and not integers.may_be_negative(
            first, True, True
        )
        atom.info.passes_zero = slot in self.changes.falling or integers.passes_zero(first)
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
        self.changes.havoc(memory)
        values: list[Value | None] = [
            self._carry(slot, first if isinstance(first, Poly) else havoc(first), False)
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
                    value - self.origins[slot]
                    if isinstance(value, Poly)
                    else havoc(value, self.origins[slot])
                )
            if not (targets := targets_of(value)) <= atom.info.targets:
                self.changes.targets[slot] = self.changes.targets.get(slot, frozenset()) | targets
            if any(self.entry.store.find(target) is None for target in targets):
                value = havoc(value)  # the next trip allocates that object anew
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

    def _check_signs(self, staying: Path) -> None:
        """A value that starts natural was taken to stay so. If it may not, the pass is made again."""
        for slot, atom in self.symbols.items():
            following = self.carried[atom].following
            is_falling = atom.info.is_divided and following and sums.sign(following - atom.poly) < 0
            if following and is_falling and not integers.is_natural_under(following, staying):
                self.changes.falling.add(slot)
        unchecked = {atom: slot for slot, atom in self.symbols.items() if atom.info.is_natural}
        while used := [atom for atom in unchecked if atom.info.is_sign_used]:
            for atom in used:
                slot, (first, following, _) = unchecked.pop(atom), self.carried[atom]
                if following is None or not integers.is_natural_under(following, staying):
                    self.changes.signed.add(slot)
                else:
                    integers.use_sign(first)
                    integers.use_sign(following)

    def _settle(self) -> bool:
        """Two buffers that swap each trip, or a pointer that never moves, can be followed after all."""
        parity = unknown_test().poly
        for slot, atom in self.symbols.items():
            first, following, _ = self.carried[atom]
            partner = self.carried.get(following.atom) if following and following.atom else None
            if partner and partner.following == atom.poly and (following != atom.poly or atom.info.targets):
                self.settled[slot] = algebra.select(parity, first, partner.first)
        return bool(self.settled)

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
                target: contents_after(contents, after) for target, contents in edge.store.changes.items()
            }
            store = Store(self.entry.store, changes)
            for target, found in tables.items():
                old = store.find(target) or Contents()
                lasting = () if target in edge.store.changes and edge.store.changes[target].element else found
                changes[target] = replace(old, tables=lasting or old.tables, element=None)
            result.append(
                Edge(edge.target, taken, store, [value_after(value, after) for value in edge.values])
            )
        return result
