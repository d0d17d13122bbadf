"""What the logical clock found in one run."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

Measure = Literal["blocks", "rounds", "hops", "calls", "bytes"]
MEASURES: tuple[Measure, ...] = ("blocks", "rounds", "hops", "calls", "bytes")
TRACED = MEASURES[:2]  # those whose waits are booked to call paths


class Length(NamedTuple):
    path: float
    busiest: float  # the most that one rank does itself

    @property
    def excess(self) -> float:
        return self.path - self.busiest


class Wait(NamedTuple):
    """The wait states at one call path."""

    waited: float = 0.0  # by the rank that waits longest
    delay: float = 0.0  # what the critical path gains here over a rank's own work
    serialised: float = 0.0  # the most ranks that the path has passed through, one after another


@dataclass(frozen=True)
class CriticalPath:
    lengths: dict[Measure, Length]
    waits: dict[Measure, dict[str, Wait]]  # by region id
    covered: float = 1.0  # the part of the blocks before the limit on events. All else is scaled up from it
    unmatched: int = 0  # waits for which no event on another rank was found

    def wait(self, measure: Measure, region: str) -> Wait:
        return self.waits[measure].get(region, Wait())
