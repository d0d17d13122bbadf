"""What the checks find. Every output, and the gate, reads this one type."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, Literal, get_args

from scalejudge.analyzer.data.limits import Breach
from scalejudge.analyzer.data.prediction import Sum
from scalejudge.analyzer.data.regions import Region, Site
from scalejudge.analyzer.data.scaling import Phase

Severity = Literal["breaks", "slows", "note"]
Origin = Literal["proved", "measured", "observed"]
Verdict = Literal["bottleneck", "unexpected-work", "corrected", "inconclusive", "confirmed", "unchecked"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
HAZARD, LIMIT, FAILED_RUN = "hazard", "limit", "failed run"  # gates, beside the verdicts


class Section(IntEnum):
    """The parts of the first screen, in their order."""

    BREAKS = 0
    SLOWS = 1
    ALSO_GROWS = 2
    NOTES = 3
    UNDECIDED = 4


@dataclass(frozen=True)
class FindingCost:
    """The time at the target of all that a finding drives."""

    total: Sum
    regions: tuple[str, ...]  # the ids of those that it adds up
    basis: str
    least: float  # with the foot of each interval that was too wide for a prediction. It orders the findings


@dataclass(frozen=True)
class Finding:
    """One cause, however many call paths it shows in."""

    rule: str
    severity: Severity
    title: str
    message: str
    site: Site = Site("", "", 0)  # the code to look at  # noqa: RUF009
    callpath: tuple[str, ...] = ()
    remedy: str = ""
    certainty: str = ""  # how far to trust it, in words
    source: Origin = "measured"
    expr: str | None = None  # the value that breaks, or the growth with p
    first_p: int | None = None
    cost: FindingCost | None = None
    related: tuple[Site, ...] = ()  # other lines of the same cause
    regions: tuple[str, ...] = ()  # the ids of those in which it shows, the most expensive first
    cause: str | None = None  # the kind of a bottleneck or of a hazard
    culprit: Region | None = None  # where the wait states are caused
    breach: Breach | None = None
    evidence: Mapping[str, Any] = field(default_factory=dict)
    gates: tuple[str, ...] = ()  # the words of --fail-on that it trips
    phase: Phase | None = None
    fingerprint: str = ""  # stays the same when lines move

    def as_note(self) -> Finding:
        """The same, as one that trips no gate."""
        return replace(self, severity="note", gates=())

    @property
    def verdict(self) -> Verdict | None:
        """That which it gives its regions."""
        return next((verdict for verdict in VERDICTS if verdict == self.rule), None)

    @property
    def section(self) -> Section:
        if self.severity != "note":
            return Section.BREAKS if self.severity == "breaks" else Section.SLOWS
        if self.rule in (HAZARD, "iterations"):
            return Section.ALSO_GROWS
        return Section.UNDECIDED if self.rule == "inconclusive" else Section.NOTES
