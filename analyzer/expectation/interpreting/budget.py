"""Shares out the steps that interpretation may take, so that no costly function starves the others."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from scalejudge.analyzer.data.program import Definition
from scalejudge.analyzer.expectation.interpreting.execution import Execution

BUDGET = 350_000  # steps; about 40,000 take a second
RESERVE = 150_000  # for a second try at an outermost loop, where the runs show that its work matters
SHARE_OF_BUDGET = 0.8  # of what is left, for one call
LEAST_SHARE = 20_000  # or else a deep chain of calls would leave its last ones nothing
MAX_STEPS_REPEATED = 60_000  # a function is not followed again after a call of so many
# Nor after its own code has taken so many in all, if a call takes far more than skipping it does.
MAX_OWN_STEPS, COSTLY_CALL = 25_000, 1500
MINOR_WORK, MAIN_WORK = 0.03, 0.2  # shares of the executed blocks


class Budget:
    """`work` only directs effort. No formula comes from it."""

    def __init__(self, machine: Execution, work: Mapping[str, float] | None) -> None:
        self._machine, self._work = machine, work or {}
        self.calls: Counter[Definition] = Counter()
        self._too_costly: set[Definition] = set()
        self._own_steps: Counter[Definition] = Counter()
        self._most_expensive: Counter[Definition] = Counter()  # the steps of one call
        self._steps_below = 0  # in the callees of the function that is running
        self._reserve, self._is_on_reserve = RESERVE, False
        self.ends_at, self.ran_out_of_time = math.inf, False  # by time.monotonic

    def look_at_clock(self) -> None:
        """Once the time is up, all steps count as spent, and whatever is left is skipped."""
        if time.monotonic() > self.ends_at:
            self.ran_out_of_time, self._reserve = True, 0
            self._machine.steps = max(self._machine.steps, 2 * (BUDGET + RESERVE))

    def share_of(self, deadline: int) -> int:
        left = deadline - self._machine.steps
        return self._machine.steps + max(int(SHARE_OF_BUDGET * left), min(left, LEAST_SHARE))

    def refuses(self, definition: Definition) -> bool:
        function = definition.function
        if self._is_on_reserve and function.role == "region":
            work = self._work.get(function.name, 0)
            return work < MINOR_WORK or (
                work < MAIN_WORK and self._most_expensive[definition] > work * RESERVE / 4
            )
        return definition in self._too_costly

    @contextmanager
    def charging(self, definition: Definition, deadline: int) -> Iterator[None]:
        started, beside, self._steps_below = self._machine.steps, self._steps_below, 0
        self.calls[definition] += 1
        try:
            yield
        finally:
            steps = self._machine.steps - started
            self._own_steps[definition] += steps - self._steps_below
            self._most_expensive[definition] = max(steps, self._most_expensive[definition])
            self._steps_below = beside + steps
            is_heavy = self._own_steps[definition] > max(MAX_OWN_STEPS, COSTLY_CALL * self.calls[definition])
            if is_heavy or steps > max(MAX_STEPS_REPEATED, SHARE_OF_BUDGET * (deadline - started)):
                self._too_costly.add(definition)

    def deserves_reserve(self, regions: frozenset[str] | None) -> bool:
        known = self._machine.program.regions_by_key
        names = (
            self._work if regions is None else {known[key].function.name for key in regions & known.keys()}
        )
        return self._reserve > 0 and sum(self._work.get(name, 0) for name in names) > MAIN_WORK

    @contextmanager
    def reserve(self) -> Iterator[int]:
        """Gives a deadline. What is spent before it is not taken from the code that follows."""
        machine, started = self._machine, self._machine.steps
        self._is_on_reserve = True
        try:
            yield started + self._reserve
        finally:
            self._reserve -= machine.steps - started
            self._is_on_reserve, machine.steps = False, started
