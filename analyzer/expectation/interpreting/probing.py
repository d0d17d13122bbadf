"""Puts what the runs recorded of an input in place of that input."""

from __future__ import annotations

from scalejudge.analyzer.expectation.binding.observed import Match, Observed
from scalejudge.analyzer.expectation.dependence import influence
from scalejudge.analyzer.expectation.interpreting.execution import Execution
from scalejudge.analyzer.expectation.state.control import Frame, NoReturnError
from scalejudge.analyzer.expectation.state.memory import places
from scalejudge.analyzer.expectation.symbolic import algebra, paths, recurrences
from scalejudge.analyzer.expectation.symbolic.algebra import PARAMETER, RANK, UNKNOWN, ZERO, Atom, Poly
from scalejudge.analyzer.expectation.symbolic.values import Cell, Value, is_input
from scalejudge.analyzer.growth.terms import RANKS
from scalejudge.passes.operations import ProbeOp


class Probing:
    def __init__(self, machine: Execution, observed: Observed | None) -> None:
        self._machine, self._observed = machine, observed
        self._values: dict[Match, Poly] = {}
        self.numbers: dict[Atom, Poly] = {}  # what each constant of the campaign was
        self.recorded_at: dict[Poly, int] = {}  # when each value was last given to a variable
        self.bound: set[str] = set()

    def probe(self, frame: Frame, probe: ProbeOp) -> Value:
        machine, observed = self._machine, self._observed
        value = machine.value(frame, probe.value)
        if observed is None or not isinstance(value, Poly) or not value.has(UNKNOWN):
            return value
        here = paths.restrict(value, machine.guards())
        was_just_read = (
            is_input(here.atom) and here.atom is not None and here.atom in machine.bindings.all_inputs[-1:]
        )
        if probe.number not in observed.executed and self._is_option(was_just_read):
            raise NoReturnError  # no run gave it, and a larger one with that command line does not either
        match = observed.matches.get(probe.number)
        if match is None or not self._is_input(frame, probe, here, match):
            return value
        if (
            here.atom is not None
            and machine.loops
            and here.atom > machine.loops[0].start
            and is_input(here.atom)
        ):
            # One call in an option loop may serve many options, so this holds only if one variable takes it.
            here.atom.info.observed = (frame, self._value(match))
            return value
        if here.atom is not None and is_input(here.atom):
            machine.bindings.aliases[here.atom] = self._value(match)
        self.recorded_at[self._value(match)] = algebra.now()
        register, pointer, size, kind = frame.last_load
        found = places(pointer) if register == probe.value else []
        if len(found) == 1 and found[0].exact is not None:
            machine.memory.set_cell(found[0].target, found[0].exact, Cell(size, kind, self._value(match)))
        return self._value(match)

    def _value(self, match: Match) -> Poly:
        if match not in self._values:
            value = self._values[match] = match.value(self._machine.bindings.parameters)
            if value.atom is not None and value.atom.kind == algebra.CONSTANT:
                self.numbers[value.atom] = algebra.number(match.factor)
            self.bound.update(name for name, _ in match.powers)
        return self._values[match]

    def _is_option(self, was_just_read: bool) -> bool:
        """Whether only input decides that the code here runs, and rank 0 would be among those that run it."""
        guards, rank = self._machine.guards(), self._machine.rank
        newest = max((test for test, _ in guards), default=None)
        is_keyword = (
            bool(self._machine.loops)
            and newest is not None
            and all(is_input(atom) for atom in newest.inside if len(atom.inside) == 1)
        )
        if not (was_just_read or is_keyword):
            return False
        at_root = paths.substitute_path(guards, {rank: ZERO})
        return bool(at_root) and not any(test.poly.has(PARAMETER) for test, _ in at_root or ())

    def _is_input(self, frame: Frame, probe: ProbeOp, value: Poly, match: Match) -> bool:
        """An input, a default, or a choice among them. Where interpretation lost track, dependence tells."""
        options = recurrences.alternatives(value) or [value]
        if all(is_input(atom) for atom in value.atoms if atom.kind == UNKNOWN) and all(
            is_input(option.atom) or option.constant is not None or option in self._values.values()
            for option in options
        ):
            return True
        label = self._machine.dependence.influence.of_value(frame.definition, probe.result)
        if match.powers == ((RANKS, 1),):
            return not label & influence.COMPUTED and match.factor == 1
        if label & influence.RANKS or value.has(RANK):
            return False
        is_parameter = [power for _, power in match.powers] == [1] and match.factor == 1
        return is_parameter or bool(label & influence.INPUTS and not label & influence.COMPUTED)

    def decided(self, test: Poly) -> Poly:
        """A test on constants of the campaign alone has the outcome that it had in the runs."""
        leaves = [atom for atom in test.atoms if len(atom.inside) == 1]
        return test.substitute(self.numbers) if all(atom in self.numbers for atom in leaves) else test
