"""The findings that lead every form of the report: what, where, why, at what cost, and what to try."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace

from scalejudge.analyzer.data import places
from scalejudge.analyzer.data.findings import RegionReport
from scalejudge.analyzer.data.regions import Region
from scalejudge.analyzer.data.report import Report
from scalejudge.analyzer.data.thresholds import NOTABLE_SHARE
from scalejudge.analyzer.report import wording
from scalejudge.analyzer.support import phrases, units

ALARMS = ("bottleneck", "unexpected-work")
_COMMON_CAUSE = 3  # functions whose visits grow alike, from which one outer loop is the likely cause


@dataclass(frozen=True)
class Headline:
    entry: RegionReport
    subject: Region  # the code to look at: the culprit, if there is one
    kind: str  # a verdict, or "hazard"
    title: str
    where: str
    path: str
    why: tuple[str, ...]
    cost: str
    sure: str
    advice: str
    is_notable: bool  # a hazard that costs next to nothing at `at` is not


def notable_headlines(report: Report) -> list[Headline]:
    return [headline for headline in headlines(report) if headline.is_notable]


def headlines(report: Report) -> list[Headline]:
    """Bottlenecks, unexpected work and hazards; the dearest first."""
    repeated = Counter(entry.repeated_as for entry in report.regions if entry.region.kind == "function")
    common = {growth for growth, count in repeated.items() if growth and count >= _COMMON_CAUSE}
    regions = {entry.region.id: entry for entry in report.regions}
    blamed = {finding.culprit.id for e in report.regions for finding in e.findings[:1] if finding.culprit}
    found, told = [], set()
    for entry in report.regions:
        if entry.verdict not in ALARMS and entry.region.id in blamed:
            continue  # it is told with the waiting that it causes
        if entry.verdict in ALARMS or (entry.hazard and entry.repeated_as not in common):
            found.append(_headline(report, entry, regions, entry.repeated_as not in common))
        elif entry.hazard and entry.repeated_as not in told:
            told.add(entry.repeated_as)
            found.append(_as_common_cause(report, _headline(report, entry, regions, True)))
    return found


def _as_common_cause(report: Report, headline: Headline) -> Headline:
    growth = headline.entry.repeated_as
    names = [phrases.short(entry.region.name) for entry in report.regions if entry.repeated_as == growth]
    return replace(
        headline,
        title=f"hazard: {len(names)} regions are called more often on more ranks",
        why=(
            f"Their calls all grow as {growth}, which points to one outer loop, such as time steps, "
            f"that runs longer on more ranks. They are {phrases.some(list(dict.fromkeys(names)), 4)}.",
        ),
        cost=f"{headline.cost}, for {names[0]} alone" if headline.entry.prediction else headline.cost,
        advice="Check whether that loop must run longer. If it must, compare runs by the time of one step.",
    )


def _weight(report: Report, entry: RegionReport) -> float:
    """Work on one rank alone has a small share of all ranks' time, yet holds all of them up."""
    whole = report.whole_run or report.regions[0]
    if not entry.prediction or not whole.prediction or not whole.prediction.value:
        return entry.share or 0.0
    return max(entry.share or 0.0, entry.prediction.value / whole.prediction.value)


def _certainty(entry: RegionReport) -> str:
    for finding in entry.findings:
        if finding.verdict in ALARMS:
            return finding.certainty
        if finding.verdict == "inconclusive":
            return finding.message
    if len(entry.views) > 1:
        return f"These views agree: {', '.join(entry.views)}."
    return "One view only; nothing checks it."


def _headline(
    report: Report, entry: RegionReport, regions: dict[str, RegionReport], with_hazard: bool
) -> Headline:
    alarms = [finding for finding in entry.findings if finding.verdict in ALARMS]
    culprit = alarms[0].culprit if alarms else None
    kind = alarms[0].verdict if alarms else "hazard"
    title = f"{kind} ({entry.cause})" if entry.cause else kind
    title += f": {phrases.short(entry.region.name)}"
    if entry.region.kind != "function" and len(entry.region.callpath) > 1:
        title += f" in {phrases.short(entry.region.callpath[-2])}"
    title += f", caused by {phrases.short(culprit.name)}" if culprit else ""
    if kind == "unexpected-work" and alarms[0].evidence.get("source") == "llm":
        title += ", if the language model is right"
    cost = ""
    if entry.prediction and report.at:
        cost = (
            f"{units.amount(entry.prediction.value, report.metric)}{', simulated,' * report.simulated} "
            f"at {phrases.point(report.at)} (90%: {wording.interval(entry.prediction, report.metric)}), "
            f"from {entry.basis}"
        )
    elif report.at:
        cost = f"unknown, since {entry.refusal}"
    why = [finding.message for finding in alarms]
    if culprit and culprit.id in regions and (reason := regions[culprit.id].hazard_reason):
        why.append(f"There: {reason[0].lower()}{reason[1:]}")
    elif entry.hazard_reason and with_hazard:
        why.append(entry.hazard_reason)
    subject = culprit or entry.region
    where = places.place(subject)
    if not where and (caller := regions.get(subject.parent or "")) and caller.region.file:
        where = f"in {places.place(caller.region)}"  # Score-P gives an MPI call no line
    is_notable = bool(alarms) or entry.share is None or _weight(report, entry) >= NOTABLE_SHARE
    return Headline(
        entry, subject, kind, title, where, places.path(subject), tuple(why), cost, _certainty(entry),
        entry.advice or "", is_notable,
    )  # fmt: skip
