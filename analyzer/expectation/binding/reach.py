"""Which parameters can change a region's counts, by dependence alone."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.data.program import Definition
from scalejudge.analyzer.expectation.binding.observed import Observed
from scalejudge.analyzer.expectation.binding.variables import Candidate
from scalejudge.analyzer.expectation.dependence import influence
from scalejudge.analyzer.expectation.dependence.aliasing import operations_of
from scalejudge.analyzer.expectation.dependence.whole import Dependence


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
            for operation in operations_of(definition):
                for name in self._held(definition, operation[0], operation[-1]):
                    label = self._dependence.influence.of_value(definition, operation[1]) & influence.INPUTS
                    found[name] |= label or influence.INPUTS * (name != RANKS)
        return {name: label or influence.INPUTS * (name != RANKS) for name, label in found.items()}

    def _held(self, definition: Definition, opcode: str, number: int) -> list[str]:
        if opcode == "probe" and number in self._matches:
            return [name for name, _ in self._matches[number].powers]
        if opcode == "name" and not definition.function.variables[number].indirect:
            return [
                name
                for name, found in self._variables.items()
                if any(c.owner == (definition, number) for c in found)
            ]
        return []

    def parameters_of(self, keys: tuple[str, ...]) -> tuple[str, ...] | None:
        """None where data that is not followed has a say. A leaf is decided by its caller."""
        regions = self._dependence.program.regions_by_key
        definition = regions.get(keys[-1]) or regions.get(keys[-2] if len(keys) > 1 else "")
        label = influence.DATA if definition is None else self._dependence.influence.of_branches(definition)
        if label & influence.DATA or self._dependence.program.mentions_threads:
            return None
        by_ranks = bool(label & influence.RANKS) or keys[-1].startswith("MPI_")
        return tuple(
            name for name in self._parameters if label & self._inputs[name] or (name == RANKS and by_ranks)
        )
