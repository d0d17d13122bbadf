"""Loops that read options: a variable that one of them may set is still an input afterwards."""

from __future__ import annotations

from collections.abc import Mapping

from scalejudge.analyzer.expectation.interpreting.executor import Executor
from scalejudge.analyzer.expectation.state.control import Frame
from scalejudge.analyzer.expectation.state.work import Loop
from scalejudge.analyzer.expectation.symbolic import algebra, recurrences
from scalejudge.analyzer.expectation.symbolic.algebra import ZERO, Atom, Poly
from scalejudge.analyzer.expectation.symbolic.recurrences import Carried
from scalejudge.analyzer.expectation.symbolic.values import is_input, one_of_inputs


class OptionLoop:
    def __init__(self, machine: Executor, frame: Frame, carried: Mapping[Atom, Carried]) -> None:
        self.machine, self.frame, self.carried = machine, frame, carried

    def result(self, atom: Atom, loop: Loop) -> Poly | None:
        """What the variable holds after the loop. None if no option sets it."""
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
