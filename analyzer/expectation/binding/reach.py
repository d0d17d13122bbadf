"""Which parameters can change a region's counts, by dependence alone."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.data.program import Definition
from scalejudge.analyzer.expectation.binding.observed import Observed
from scalejudge.analyzer.expectation.binding.variables import Candidate
from scalejudge.analyzer.expectation.dependence import influence
from scalejudge.analyzer.expectation.summarising.whole import Dependence
from scalejudge.passes.operations import NameOp, ProbeOp


class Reach:
    def __init__(
        self,
        dependence: Dependence,
        parameters: Sequence[str],
        observed: Observed | None,
        variables: Mapping[str, list[Candidate]],
    ) -> None:
        self._dependence, self._parameters = dependence, parameters
        self._matches, self._variables = observed.matches if observed else {}, variables

    @cached_property
    def _inputs(self) -> dict[str, int]:
        """For each parameter, the places that may read it; all of them if that is not known."""
        found = dict.fromkeys(self._parameters, 0)
        for definition in self._dependence.writes.aliasing.instances:
            for mark in (each for each in definition.operations if isinstance(each, ProbeOp | NameOp)):
                for name in self._held(definition, mark):
                    label = self._dependence.influence.of_value(definition, mark.result) & influence.INPUTS
                    found[name] |= label or influence.INPUTS * (name != RANKS)
        return {name: label or influence.INPUTS * (name != RANKS) for name, label in found.items()}

    def _held(self, definition: Definition, mark: ProbeOp | NameOp) -> list[str]:
        if isinstance(mark, ProbeOp):
            match = self._matches.get(mark.number)
            return [name for name, _ in match.powers] if match else []
        if definition.function.variables[mark.variable].indirect:
            return []
        owner = definition, mark.variable
        return [name for name, found in self._variables.items() if any(c.owner == owner for c in found)]

    def parameters_of(self, keys: tuple[str, ...]) -> tuple[str, ...] | None:
        """None where data that is not followed has a say. A leaf is decided by its caller."""
        program = self._dependence.program
        definition = program.definition_at(keys) or (program.definition_at(keys[:-1]) if keys[1:] else None)
        label = influence.DATA if definition is None else self._dependence.influence.of_branches(definition)
        if label & influence.DATA or self._dependence.program.mentions_threads:
            return None
        by_ranks = bool(label & influence.RANKS) or keys[-1].startswith("MPI_")
        return tuple(
            name for name in self._parameters if label & self._inputs[name] or (name == RANKS and by_ranks)
        )
