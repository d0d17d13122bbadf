"""What the program's named variables were found to hold, for those who read a derivation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from scalejudge.analyzer.expectation.binding.bindings import Bindings, CommandLine
from scalejudge.analyzer.expectation.state.control import Frame
from scalejudge.analyzer.expectation.state.memory import Memory, Place
from scalejudge.analyzer.expectation.symbolic import algebra
from scalejudge.analyzer.expectation.symbolic.algebra import Atom, Poly
from scalejudge.analyzer.expectation.symbolic.asymptotics import NotSupportedError, growth_of
from scalejudge.analyzer.growth.terms import UNIT, format_terms

_MAX_VALUES = 8
_GLOBAL, _FIELD = "", "."  # in place of a function


class Readings:
    def __init__(self) -> None:
        self._values: dict[tuple[str, str], set[Poly | None]] = {}
        self._substitutions: Mapping[Atom, Poly] = {}

    def note(self, function: str, name: str, value: Poly | None) -> None:
        values = self._values.setdefault((function, name), set())
        values.add(value if len(values) < _MAX_VALUES or value in values else None)

    def substitute(self, values: Mapping[Atom, Poly]) -> None:
        self._substitutions = values

    def growth(self, function: str, name: str, is_field: bool) -> str | None:
        """None unless the variable grows, and alike wherever it is read."""
        owners = [_FIELD] if is_field else [function, _GLOBAL, *([_FIELD] if "::" in function else [])]
        values = next(filter(None, (self._values.get((owner, name)) for owner in owners)), set())
        found = {value and self._growth(value.substitute(self._substitutions)) for value in values}
        only = found.pop() if len(found) == 1 else None
        return only if isinstance(only, str) else None

    @staticmethod
    def _growth(value: Poly) -> str | None:
        if value.has(algebra.UNKNOWN, algebra.CARRIED, algebra.COUNTER):
            return None
        try:
            terms = growth_of(value).upper - {UNIT}
        except (NotSupportedError, ArithmeticError):
            return None
        return format_terms(terms) if terms else None


class RecordingBindings(Bindings):
    def __init__(
        self, parameters: Mapping[str, Poly], command: CommandLine | None, threads: str | None, into: Readings
    ) -> None:
        super().__init__(parameters, command, threads)
        self._readings = into

    def name(self, frame: Frame, index: int, value: Poly) -> Poly:
        value, function = super().name(frame, index, value), frame.definition.function
        if not function.variables[index].indirect:
            self._readings.note(function.name, function.variables[index].name, value)
        return value

    def before_reading(
        self, memory: Memory, found: Sequence[Place], size: int, bind_unknown: bool = True
    ) -> None:
        super().before_reading(memory, found, size, bind_unknown)
        for place in found if bind_unknown else ():  # the others are writes
            if place.exact is not None and (named := place.target.fields.get(place.exact)):
                value = memory.contents(place.target).number_at(place.exact, named.field.size)
                function, _, name = named.spelling.rpartition(":")
                owner = _FIELD if "." in name else _GLOBAL if function.endswith(":") else function
                self._readings.note(owner, name.rpartition(".")[2], value)
