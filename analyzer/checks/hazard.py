"""One rank's work or traffic grows as a power of p.

One cause is one finding, however many call paths it drives.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import replace

from scalejudge.analyzer.checks import bottleneck, io, unexpected_work
from scalejudge.analyzer.checks.common import remedies
from scalejudge.analyzer.checks.common.costs import cost_of, part_of_run
from scalejudge.analyzer.checks.common.places import named, site_of
from scalejudge.analyzer.checks.common.rules import Case, CheckRule
from scalejudge.analyzer.data.findings import HAZARD, Finding
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.data.region_report import GrowthCause, RegionPrediction
from scalejudge.analyzer.data.thresholds import NOTABLE_SHARE
from scalejudge.analyzer.prediction.predictions import Predictions
from scalejudge.analyzer.support.phrases import short, some

RULE = CheckRule(HAZARD, "One rank's work or traffic grows as a power of the number of ranks.")
_COMMON_CAUSE = 3  # functions whose visits grow alike, from which one outer loop is the likely cause
_LOOP = "Give each rank only its part of what the loop goes through, or keep a list of the ranks that matter."


def check(case: Case) -> Iterator[Finding]:
    alarms = [each for other in (bottleneck, io, unexpected_work) for each in case.findings_of(other.check)]
    told = {region for each in alarms for region in each.regions}
    told |= {each.culprit.id for each in alarms if each.culprit}
    return _with_cheap_loops_joined(list(_Hazards(case.predictions).findings(told)))


class _Hazards:
    def __init__(self, predictions: Predictions) -> None:
        self._predictions = predictions
        self._called_more = [
            entry
            for entry in predictions.regions
            if entry.hazard and entry.causes[:1] and entry.causes[0].kind == "calls"
        ]
        repeated = Counter(each.repeated_as for each in self._called_more if each.region.kind == "function")
        self._common = {growth for growth, count in repeated.items() if count >= _COMMON_CAUSE}

    def findings(self, told: set[str]) -> Iterator[Finding]:
        """`told` are the regions whose hazard another finding states."""
        regions, seen = self._predictions.regions, set[Hashable]()
        groups: dict[Hashable, list[RegionPrediction]] = {}
        for entry in (entry for entry in regions if entry.hazard):
            seen.add(key := self._key(entry, entry.causes[0] if entry.causes else None))
            if entry.region.id not in told:
                groups.setdefault(key, []).append(entry)
        for key, members in groups.items():
            finding = self._of_group(members)
            yield self._as_common_cause(finding, members[0]) if key in self._common else finding
        for entry in regions:
            for cause in (cause for cause in entry.causes if cause.expr or cause.kind != "iterations"):
                if (key := self._key(entry, cause)) not in seen:
                    seen.add(key)
                    yield self._of_lesser_cause(entry, cause)

    def _key(self, entry: RegionPrediction, cause: GrowthCause | None) -> Hashable:
        if cause is None or (cause.kind == "iterations" and cause.expr is None):
            return entry.region.name, site_of(self._predictions, entry.region)
        if cause.kind == "calls" and cause.expr in self._common:
            return cause.expr
        return (cause.site, cause.kind in ("loop", "iterations") or cause.name) if cause.site else cause

    def _of_group(self, members: list[RegionPrediction]) -> Finding:
        predictions, entry = self._predictions, members[0]
        cause = entry.causes[0] if entry.causes and entry.causes[0].expr else None
        finding = self._finding(entry, cause, members, entry.hazard_reason or "")
        if cause and cause.kind in ("loop", "iterations"):
            driven = list(
                dict.fromkeys(named(each.region) for each in members if each.region.name != cause.name)
            )
            if driven:
                finding = replace(finding, message=f"{finding.message} It drives {some(driven)}.")
        is_unknown = any(
            each.share is None and not (each.is_undecided and predictions.is_slight(each)) for each in members
        )
        return replace(
            finding,
            severity="slows" if is_unknown else finding.severity,
            regions=tuple(each.region.id for each in members),
        )

    def _of_lesser_cause(self, entry: RegionPrediction, cause: GrowthCause) -> Finding:
        """One that is not the first of any region."""
        driven = self._predictions.with_callees(entry) if cause.kind == "iterations" else []
        return self._finding(entry, cause, driven, f"It grows with p, as {cause.expr}.")

    def _finding(
        self, entry: RegionPrediction, cause: GrowthCause | None, driven: list[RegionPrediction], message: str
    ) -> Finding:
        predictions, region, site = self._predictions, entry.region, cause and cause.site
        subject, remedy = named(region, site), remedies.against_hazard(entry)
        if cause and cause.kind == "loop":
            subject, message = f"a loop in {short(cause.name)}", f"Its trips grow with p, as {cause.expr}."
            remedy = _LOOP if cause.name == region.name or region.kind == "function" else remedy
        elif cause and cause.kind == "iterations":
            subject, remedy = f"more iterations on more ranks in {short(cause.name)}", remedies.ITERATIONS
            message = f"Its trips grow with p, as {cause.expr}."
        is_proved = cause.shown_by == "code" if cause else not entry.models
        part = part_of_run(predictions, driven)
        if cause and cause.kind == "message" and len(driven) == 1:
            part *= self._rising_part(entry)
        return Finding(
            RULE.name,
            "slows" if part >= NOTABLE_SHARE else "note",
            f"hazard: {subject}",
            message,
            site or site_of(predictions, region),
            region.callpath,
            remedy,
            cause.certainty if cause else _certainty(entry),
            "proved" if is_proved else "observed" if predictions.has_run_target else "measured",
            cause.expr if cause else None,
            cost=cost_of(predictions, driven),
            regions=(region.id,),
            cause=cause.kind if cause else None,
            evidence={"shown_by": cause.shown_by} if cause else {},
            gates=(HAZARD,),
        )

    def _rising_part(self, entry: RegionPrediction) -> float:
        """One long message among many short ones is not to blame for the latency of them all."""
        model, at = entry.models.get("time"), self._predictions.at or {}
        if model is None or RANKS not in model.parameters or not model.value(at) > 0:
            return 1.0
        ranks = model.parameters.index(RANKS)
        rising = {term: weight for term, weight in model.terms.items() if term[ranks].power > 0}
        return replace(model, terms=rising).value(at) / model.value(at) if rising else 1.0

    def _as_common_cause(self, finding: Finding, entry: RegionPrediction) -> Finding:
        growth = entry.repeated_as
        names = [short(each.region.name) for each in self._called_more if each.repeated_as == growth]
        return replace(
            finding,
            title=f"hazard: {len(names)} regions are called more often on more ranks",
            message=f"Their calls all grow as {growth}, which points to one outer loop, such as time steps, "
            f"that runs longer on more ranks. They are {some(list(dict.fromkeys(names)), 4)}.",
            remedy="Check whether that loop must run longer. If it must, compare runs by the time of"
            " one step.",
        )


def _certainty(entry: RegionPrediction) -> str:
    if len(entry.views) > 1:
        return f"These views agree: {', '.join(entry.views)}."
    return "One view only; nothing checks it."


def _with_cheap_loops_joined(findings: list[Finding]) -> Iterator[Finding]:
    """A function that goes through all ranks mostly does so several times."""
    alike: dict[Hashable, list[Finding]] = {}
    for number, each in enumerate(findings):
        is_cheap_loop = each.severity == "note" and each.cause == "loop"
        key = (each.title, each.site.file, each.expr, each.source) if is_cheap_loop else number
        alike.setdefault(key, []).append(each)
    for group in alike.values():
        first, *others = sorted(group, key=lambda each: each.site.line)
        if others:
            first = replace(
                first,
                title=first.title.replace("a loop", f"{len(group)} loops"),
                message=f"Their trips grow with p, as {first.expr}.",
                cost=next((each.cost for each in group if each.cost), None),
                related=tuple(each.site for each in others),
                regions=tuple(dict.fromkeys(region for each in group for region in each.regions)),
            )
        yield first
