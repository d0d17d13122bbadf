"""Threads that run beside one another.

A thread's body is interpreted where it starts. In a program without data races, a thread sees what the others
write only at its start and where it synchronises. So all that they may write is havocked at those places.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from scalejudge.analyzer.expectation.dependence.aliasing import EVERYTHING
from scalejudge.analyzer.expectation.libraries.machine import ControlFlow, Machine
from scalejudge.analyzer.expectation.state.contents import Store
from scalejudge.analyzer.expectation.state.control import Invocation, NoReturnError
from scalejudge.analyzer.expectation.symbolic.algebra import ZERO, Poly
from scalejudge.analyzer.expectation.symbolic.values import Object, targets_of, unknown

_RACED = "a value that another thread sets"


class Threads:
    def __init__(self, machine: Machine, control: ControlFlow) -> None:
        self._machine, self._control = machine, control
        self._shared: set[Object] = set()  # what threads were given
        self._beside = 0  # what the creators of the running thread may write, as a mask

    def synchronise(self) -> None:
        if mask := self._machine.writes.by_threads | self._beside:
            self._machine.memory.additions += 1
            self._control.havoc(mask, self._shared, _RACED)

    def wait(self, call: Invocation) -> Poly:
        self.synchronise()
        if "join" in call.name and targets_of(call[1]):
            self._machine.store(call[1], unknown(_RACED, frozenset(self._shared)), 8, "p")
        return unknown(f"the result of {call.name}")

    def share(self, call: Invocation) -> None:
        self._shared.update(*map(targets_of, call.values))

    @contextmanager
    def beside(self, mask: int) -> Iterator[None]:
        """For the body of a thread, while others may write these locations."""
        outer, self._beside = self._beside, self._beside | mask
        try:
            yield
        finally:
            self._beside = outer

    def create(self, call: Invocation) -> Poly:
        """pthread_create. What each trip of a loop writes before it is meant for that trip's thread."""
        machine, writes, store = self._machine, self._machine.writes, self._machine.memory.store
        at_once = later = EVERYTHING
        if call.operation is not None:
            at_once = writes.after(call.frame.definition, call.operation, with_earlier_code=False)
            later = writes.after(call.frame.definition, call.operation, with_earlier_code=True)
        self.share(call)
        machine.memory.store = Store(store)
        try:
            self._control.havoc(at_once | writes.by_threads, self._shared, _RACED)
            with self.beside(later), suppress(NoReturnError):
                self._control.call_pointer(call[2], replace(call, values=[call[3]], extents=[]))
        finally:
            machine.memory.store = store
        self.synchronise()
        return ZERO
