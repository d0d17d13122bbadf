"""All that is known of a program before any parameter is bound. Each part is worked out when first needed."""

from __future__ import annotations

from functools import cached_property

from scalejudge.analyzer.data.program import Program
from scalejudge.analyzer.data.regions import OverRanks
from scalejudge.analyzer.expectation.dependence.aliasing import Aliasing
from scalejudge.analyzer.expectation.dependence.influence import Influence
from scalejudge.analyzer.expectation.dependence.over_ranks import find_over_ranks
from scalejudge.analyzer.expectation.dependence.scales import Scales
from scalejudge.analyzer.expectation.dependence.writes import Writes
from scalejudge.analyzer.expectation.summarising.sizes import AllSizes


class Dependence:
    def __init__(self, program: Program) -> None:
        self.program = program

    @cached_property
    def writes(self) -> Writes:
        return Writes(Aliasing(self.program))

    @cached_property
    def influence(self) -> Influence:
        return Influence(self.writes)

    @cached_property
    def sizes(self) -> AllSizes:
        return AllSizes(self.writes)

    @cached_property
    def scales(self) -> Scales:
        return Scales(self.sizes)

    @cached_property
    def over_ranks(self) -> list[OverRanks]:
        return find_over_ranks(self.sizes, self.scales)
