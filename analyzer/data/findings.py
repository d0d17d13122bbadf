"""What is found about one region, and about the whole run."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from scalejudge.analyzer.data.model import Model
from scalejudge.analyzer.data.prediction import Outcome, Prediction, Refusal, ranked
from scalejudge.analyzer.data.regions import Expected, Region

Verdict = Literal["bottleneck", "unexpected-work", "corrected", "inconclusive", "confirmed", "unchecked"]
Cause = Literal["waiting", "communication", "memory", "io", "unknown"]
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
    repeated_as: str | None = None  # the growth of its visits, where that alone makes the hazard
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
    def hazard(self) -> bool:
        return self.hazard_reason is not None

    @property
    def cause(self) -> Cause | None:
        return self.findings[0].cause if self.findings else None


@dataclass(frozen=True)
class Total:
    """A quantity of the whole run, on its busiest rank."""

    model: Model
    prediction: Prediction
    basis: str
    best_p: int | None = None
    left_out: int = 0  # regions without a prediction, which a sum over regions lacks


def dearest_first(entries: Iterable[RegionReport]) -> list[RegionReport]:
    return ranked(entries, lambda entry: entry.outcome)
