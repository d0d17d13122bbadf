"""Models of OpenMP's teams of threads. One thread does all the work, and counts are summed over threads."""

from __future__ import annotations

from dataclasses import replace

from scalejudge.analyzer.expectation.dependence.aliasing import EVERYTHING
from scalejudge.analyzer.expectation.libraries.machine import ControlFlow, Machine, Model
from scalejudge.analyzer.expectation.libraries.threads import Threads
from scalejudge.analyzer.expectation.state.contents import Contents, Store
from scalejudge.analyzer.expectation.state.control import Invocation
from scalejudge.analyzer.expectation.state.work import Leaf, Loop
from scalejudge.analyzer.expectation.symbolic import algebra, paths
from scalejudge.analyzer.expectation.symbolic.algebra import ONE, ZERO, Poly
from scalejudge.analyzer.expectation.symbolic.values import Object, unknown

# Kept in memory, each as its excess over the default, so that branches and remembered calls see them.
_WANTED, _CURRENT, _NEXT = 0, 8, 16


class Teams:
    """Unless the number of threads is a parameter it is a constant, and then a team changes no growth."""

    def __init__(self, machine: Machine, control: ControlFlow, threads: Threads) -> None:
        self._machine, self._control, self._others = machine, control, threads
        name = machine.bindings.threads
        self._varies = name is not None
        self._threads = machine.bindings.parameters[name] if name else algebra.symbol(algebra.CONSTANT).poly
        self._open: list[Loop] = []
        self._numbers: list[algebra.Atom] = []  # of threads, as they were asked for
        self.models: dict[str, Model] = {
            "omp_get_thread_num": self._thread_number,
            "omp_get_num_threads": lambda call: self._size(),
            "omp_get_max_threads": lambda call: self._threads + self._get(_WANTED),
            "omp_set_num_threads": lambda call: self._set(_WANTED, self._number(call[0]) - self._threads),
            "__kmpc_push_num_threads": lambda call: self._set(_NEXT, call[2]),
            **dict.fromkeys(("__kmpc_fork_call", "__kmpc_fork_teams"), self._fork),
            "__kmpc_fork_call_if": lambda call: self._fork(replace(call, values=[*call.values[:3], call[4]])),
            **dict.fromkeys(("__kmpc_reduce", "__kmpc_reduce_nowait"), lambda call: ONE),
            **dict.fromkeys(("__kmpc_single", "__kmpc_master", "__kmpc_masked"), self._one_thread),
        }

    def _number(self, argument: Poly) -> Poly:
        """Fortran passes it by reference."""
        value = self._machine.load(argument, 4, "i") if argument.has(algebra.ADDRESS) else argument
        return value if isinstance(value, Poly) else unknown()

    def _get(self, offset: int) -> Poly:
        if not self._varies:
            return ZERO
        value = self._machine.load(self._state() + offset, 8, "i")
        return value if isinstance(value, Poly) else unknown("the number of threads")

    def _set(self, offset: int, value: Poly) -> None:
        if self._varies:
            self._machine.store(self._state() + offset, value, 8, "i")

    def _state(self) -> Poly:
        state = self._machine.global_object((".teams", None))
        state.contents = Contents({}, range(24))
        return state.address

    def _size(self) -> Poly:
        return self._get(_CURRENT) + 1 if self._varies else self._threads

    def _thread_number(self, call: Invocation) -> Poly:
        self._numbers.append(algebra.symbol(algebra.SHARE))
        return self._size() * self._numbers[-1].poly

    def _fork(self, call: Invocation) -> Poly:
        """What only some threads set is unknown to the others, so the team runs again without it."""
        machine, memory = self._machine, self._machine.memory
        store, items = memory.store, machine.items
        raced: list[tuple[Object, int]] = []
        written = (
            machine.writes.by_call(call.frame.definition, call.operation) if call.operation else EVERYTHING
        )
        self._others.share(call)
        try:
            while True:
                memory.store, machine.items, numbers = Store(store), [], len(self._numbers)
                with self._others.beside(written):
                    self._run_team(call)
                own = frozenset(self._numbers[numbers:])
                found = [
                    (target, offset)
                    for target, contents in (memory.store.changes.items() if own else ())
                    for offset, cell in contents.cells.items()
                    if offset not in target.raced and cell.value and not own.isdisjoint(cell.value.atoms)
                ]
                if not found:
                    break
                raced += found
                for target, offset in found:
                    target.raced.add(offset)
            for target, offset in raced:
                memory.havoc(target, range(offset, offset + 1))
            store.changes.update(memory.store.changes)
        finally:
            items += machine.items
            memory.store, machine.items = store, items
            for target, offset in raced:
                target.raced.discard(offset)
        return ZERO

    def _run_team(self, call: Invocation) -> Poly:
        machine, body = self._machine, replace(call, values=[ZERO, ZERO, *call.values[3:]], extents=[])
        if not self._varies:
            self._control.call_pointer(call[2], body)
            return ZERO
        outer, asked = self._get(_CURRENT), self._get(_NEXT)
        size = self._threads + self._get(_WANTED) if asked == ZERO else asked
        size = size if outer == ZERO else unknown("the size of a nested team of threads")
        thread = algebra.symbol(algebra.COUNTER)
        team = Loop(
            call.site, thread, [], limits=[size - thread.poly - 1], start=algebra.now(), is_modelled=True
        )
        items, reaching = machine.items, machine.paths
        machine.add(team)
        self._set(_CURRENT, size - 1)
        self._set(_NEXT, ZERO)
        self._open.append(team)
        machine.items, machine.paths = team.body, [paths.ALWAYS]
        machine.add(Leaf("function", "a thread of the team", call.site, ONE))
        try:
            self._control.call_pointer(call[2], body)
        finally:
            machine.items, machine.paths = items, reaching
            self._open.pop()
        self._set(_CURRENT, outer)
        return ZERO

    def _one_thread(self, call: Invocation) -> Poly:
        """Counted as if every thread ran it, which is an upper bound."""
        for team in self._open:
            team.ends_early = True
        return ONE

    def share_next_loop(self, call: Invocation) -> None:
        """The threads divide its trips among them."""
        if self._varies:
            size = self._size()
            if len(size.terms) == 1 and not size.has(algebra.UNKNOWN):
                self._machine.next_loop_weight = ONE / size
            else:
                self._one_thread(call)
