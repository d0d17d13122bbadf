"""What is predicted for one region and for the whole run, and a region's view of the findings."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeVar

from scalejudge.analyzer.data.findings import Finding, Verdict
from scalejudge.analyzer.data.model import Model
from scalejudge.analyzer.data.prediction import Outcome, Prediction, Refusal, ranked
from scalejudge.analyzer.data.regions import Expected, Region, Site
from scalejudge.analyzer.data.scaling import Phase

ShownBy = Literal["code", "counts", "counts, roughly"]
Runs = tuple[dict[str, float], ...]
_NOT_MEASURED = Refusal("nothing was measured")


class GrowthCause(NamedTuple):
    """A loop, message or call that grows with p. All the regions that it drives share it."""

    kind: Literal["loop", "iterations", "message", "all-to-all", "calls", "work"]
    site: Site | None
    name: str  # of the function that holds the loop, or of the call
    expr: str | None  # the power of p; None for iterations that rise more slowly
    certainty: str
    shown_by: ShownBy = "code"


@dataclass(frozen=True)
class RegionPrediction:
    region: Region
    expected: Expected | None = None
    models: Mapping[str, Model] = field(default_factory=dict)
    outcome: Outcome = _NOT_MEASURED  # of predicting the report's metric at its `at`
    basis: str | None = None  # what the model of time rests on
    share: float | None = None  # of all ranks' time at `at`, among the regions that have a prediction
    best_p: int | None = None  # where time stops falling and starts to rise
    views: tuple[str, ...] = ()
    hazard_reason: str | None = None  # how one rank's work or traffic grows as a power of p
    causes: tuple[GrowthCause, ...] = ()  # the one that costs most here first
    borne_out: bool | None = None  # whether the counts match what a language model said, if they can tell
    predicted: Mapping[str, Outcome] = field(default_factory=dict)  # each counted metric, at `at`
    needed_runs: Runs = ()  # those that would turn a refusal into a number
    reach: Mapping[str, float] = field(default_factory=dict)  # values past which it would be refused
    site: Site | None = None  # of an MPI call, outside any wrapper
    waited: Mapping[str, float] = field(default_factory=dict)  # blocks and rounds, in the largest run
    waits_for: Region | None = None  # the chain for which it only waits
    is_serial: bool = False  # a rank or two do all of it, so its mean over ranks falls as they are added
    unvaried: tuple[str, ...] = ()  # varied parameters, at only one value of which it was measured
    phase: Phase | None = None

    @property
    def prediction(self) -> Prediction | None:
        return self.outcome if isinstance(self.outcome, Prediction) else None

    @property
    def refusal(self) -> str | None:
        """Why there is no prediction."""
        return self.outcome.reason if isinstance(self.outcome, Refusal) else None

    @property
    def is_undecided(self) -> bool:
        return self.prediction is None and bool(self.needed_runs)

    @property
    def hazard(self) -> bool:
        return self.hazard_reason is not None

    @property
    def repeated_as(self) -> str | None:
        """The growth of its visits, where a cause outside it makes the hazard."""
        if not self.hazard or not self.causes:
            return None
        kind, _, name, expr, *_ = self.causes[0]
        return expr if kind == "calls" or name != self.region.name else None


@dataclass(frozen=True)
class RegionReport(RegionPrediction):
    verdict: Verdict | None = None
    findings: list[Finding] = field(default_factory=list)  # those that are verdicts, the gravest first
    advice: str | None = None  # the remedy of the first finding that shows in it
    is_slight: bool = (
        False  # it is inconclusive, but even the top of its interval is no notable part of the run
    )

    @property
    def cause(self) -> str | None:
        return self.findings[0].cause if self.findings else None


class Holder(NamedTuple):
    """A call path whose allocations are part of a rank's peak."""

    callpath: tuple[str, ...]
    site: Site
    expr: str
    prediction: Prediction


@dataclass(frozen=True)
class Total:
    """A quantity of the whole run, on its busiest rank."""

    model: Model
    prediction: Prediction
    basis: str
    best_p: int | None = None
    left_out: int = 0  # regions without a prediction, which a sum over regions lacks
    parts: tuple[str, ...] = ()  # the ids of the regions that it is the sum of, if it is one
    reach: dict[str, float] = field(default_factory=dict)  # values past which it would be refused
    holders: tuple[Holder, ...] = ()  # of memory; the largest first
    is_fitted: bool = False  # to the runs' own times, and not put together from the regions


_Entry = TypeVar("_Entry", bound=RegionPrediction)


def by_cost(entries: Iterable[_Entry]) -> list[_Entry]:
    """The most expensive first."""
    return ranked(entries, lambda entry: entry.outcome)
