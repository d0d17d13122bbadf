"""What is found about one region, and about the whole run."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, get_args

from scalejudge.analyzer.data.model import Model
from scalejudge.analyzer.data.prediction import Outcome, Prediction, Refusal, ranked
from scalejudge.analyzer.data.regions import Expected, Region

ShownBy = Literal["code", "counts", "counts, roughly"]
Verdict = Literal["bottleneck", "unexpected-work", "corrected", "inconclusive", "confirmed", "unchecked"]
Cause = Literal["waiting", "chain", "communication", "memory", "io", "unknown"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
_NOT_MEASURED = Refusal("nothing was measured")


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    message: str
    cause: Cause | None = None
    certainty: str = ""  # how far to trust it, in words
    evidence: dict[str, Any] = field(default_factory=dict)
    culprit: Region | None = None  # where the waiting is caused


class Site(NamedTuple):
    function: str
    file: str
    line: int


class Growth(NamedTuple):
    """One cause of growth with p. All the regions that it drives share it."""

    kind: Literal["loop", "iterations", "message", "all-to-all", "calls", "work"]
    site: Site | None  # the loop, or the call
    name: str  # of the function that holds the loop, or of the call
    expr: str | None  # the power of p; None for iterations that rise more slowly
    sure: str  # why that is certain, in words
    shown_by: ShownBy = "code"


@dataclass(slots=True)
class RegionReport:
    region: Region
    expected: Expected | None = None
    models: dict[str, Model] = field(default_factory=dict)
    outcome: Outcome = _NOT_MEASURED  # of predicting the report's metric at its `at`
    basis: str | None = None  # what the model of time rests on
    share: float | None = None  # of all ranks' time at `at`, among the regions that have a prediction
    best_p: int | None = None  # where time stops falling and starts to rise
    views: tuple[str, ...] = ()
    verdict: Verdict | None = None
    findings: list[Finding] = field(default_factory=list)  # in the order of VERDICTS
    hazard_reason: str | None = None
    advice: str | None = None  # what to try
    borne_out: bool | None = None  # whether the counts match what a language model said, if they can tell
    causes: tuple[Growth, ...] = ()  # the one that costs most here first
    predicted: dict[str, Outcome] = field(default_factory=dict)  # each counted metric, at `at`
    reach: dict[str, float] = field(default_factory=dict)  # values past which it would be refused
    site: Site | None = None  # of an MPI call, outside any wrapper
    waited: dict[str, float] = field(default_factory=dict)  # blocks and rounds, in the largest run
    waits_for: Region | None = None  # the chain for which it only waits
    is_serial: bool = False  # a rank or two do all of it, so its mean over ranks falls as they are added
    unvaried: tuple[str, ...] = ()  # varied parameters, at only one value of which it was measured

    @property
    def prediction(self) -> Prediction | None:
        return self.outcome if isinstance(self.outcome, Prediction) else None

    @property
    def refusal(self) -> str | None:
        """Why there is no prediction."""
        return self.outcome.reason if isinstance(self.outcome, Refusal) else None

    @property
    def is_undecided(self) -> bool:
        """Whether further runs would give it the prediction that it lacks."""
        return self.prediction is None and any(finding.evidence.get("refused") for finding in self.findings)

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

    @property
    def cause(self) -> Cause | None:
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


def dearest_first(entries: Iterable[RegionReport]) -> list[RegionReport]:
    return ranked(entries, lambda entry: entry.outcome)
