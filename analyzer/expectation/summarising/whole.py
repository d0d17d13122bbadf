"""All that is known of a program before any parameter is bound. Each part is worked out when first needed."""

from __future__ import annotations

import gc
import math
from contextlib import suppress
from functools import cached_property

from scalejudge.analyzer.data.program import Program
from scalejudge.analyzer.data.regions import OverRanks
from scalejudge.analyzer.expectation.dependence.aliasing import Aliasing
from scalejudge.analyzer.expectation.dependence.influence import Influence
from scalejudge.analyzer.expectation.dependence.pointers import Bounds, TooMuchWorkError
from scalejudge.analyzer.expectation.dependence.writes import Writes
from scalejudge.analyzer.expectation.summarising.over_ranks import find_over_ranks
from scalejudge.analyzer.expectation.summarising.scales import Scales
from scalejudge.analyzer.expectation.summarising.sizes import AllSizes

_WORK, _WORK_AN_OPERATION = 1_500_000, 5  # of one try at the pointers
BOUNDS = ((math.inf, 400), (48, 200), (6, 24))  # on targets and fields, in each try
_MANY_MERGED = 10


class Dependence:
    def __init__(self, program: Program) -> None:
        self.program = program

    @property
    def is_coarse(self) -> bool:
        """One buffer that is walked byte by byte costs little, and is not worth a word."""
        return self.writes.aliasing.pointers.merged_objects >= _MANY_MERGED

    @property
    def knows_pointers(self) -> bool:
        """Whether the points-to analysis has ended."""
        return "writes" in vars(self)

    @cached_property
    def writes(self) -> Writes:
        return Writes(self._aliasing())

    def _aliasing(self) -> Aliasing:
        work = _WORK + _WORK_AN_OPERATION * self.program.operations
        for targets, fields in BOUNDS[:-1]:
            with suppress(TooMuchWorkError):
                return Aliasing(self.program, Bounds(targets, fields, work))
            gc.collect()  # the next try needs that memory
        return Aliasing(self.program, Bounds(*BOUNDS[-1], math.inf))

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
