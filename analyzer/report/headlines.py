"""The findings that lead every form of the report: what, where, why, at what cost, and what to try.

One cause is one finding, however many call paths it drives.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from scalejudge.analyzer.data import places
from scalejudge.analyzer.data.findings import Growth, RegionReport, Site
from scalejudge.analyzer.data.prediction import Sum, add_up
from scalejudge.analyzer.data.regions import Region
from scalejudge.analyzer.data.report import Report
from scalejudge.analyzer.data.thresholds import NOTABLE_SHARE
from scalejudge.analyzer.report import wording
from scalejudge.analyzer.support import phrases, units

ALARMS = ("bottleneck", "unexpected-work")
ALSO_GROWS = ("What else grows with p", "as", "shown by", "where")
_COMMON_CAUSE = 3  # functions whose visits grow alike, from which one outer loop is the likely cause
_ITERATIONS = "Check whether it must: a better preconditioner or coarse grid may keep the number level."
_LOOP = "Give each rank only its part of what the loop goes through, or keep a list of the ranks that matter."


@dataclass(frozen=True)
class Headline:
    entry: RegionReport  # the dearest that it is about
    subject: Region  # the code to look at: the culprit, if there is one
    kind: str  # a verdict, or "hazard"
    title: str
    where: str
    path: str
    why: tuple[str, ...]
    cost: str
    sure: str
    advice: str
    is_notable: bool  # a hazard that costs next to nothing at `at` is not, and gets one line
    members: tuple[RegionReport, ...]  # those whose predictions make its cost
    cause: Growth | None = None


def headlines(report: Report) -> list[Headline]:
    """Bottlenecks, unexpected work and causes of growth; the dearest first."""
    regions = {entry.region.id: entry for entry in report.regions}
    blamed = {finding.culprit.id for e in report.regions for finding in e.findings[:1] if finding.culprit}
    repeated = Counter(
        e.repeated_as for e in report.regions if e.region.kind == "function" and _is_called_more(e)
    )
    common = {growth for growth, count in repeated.items() if count >= _COMMON_CAUSE}

    def key(entry: RegionReport, cause: Growth | None) -> Hashable:
        if cause is None or (cause.kind == "calls" and cause.expr in common):
            return entry.region.id if cause is None else cause.expr
        if cause.kind == "iterations" and cause.expr is None:  # it is given the whole function's cost
            return cause.name
        return (cause.site, cause.kind in ("loop", "iterations") or cause.name) if cause.site else cause

    found: list[Headline] = []
    told: set[Hashable] = set()
    groups: dict[Hashable, list[RegionReport]] = {}
    chains: dict[Hashable, list[RegionReport]] = {}
    for entry in report.regions:
        own = key(entry, entry.causes[0] if entry.causes else None)
        if entry.cause == "chain":
            chains.setdefault(entry.site or entry.region.id, []).append(entry)
        elif entry.verdict in ALARMS:
            found.append(_alarm(report, entry, regions, entry.repeated_as not in common))
        if entry.hazard and entry.verdict not in ALARMS and entry.region.id not in blamed:
            groups.setdefault(own, []).append(entry)
        elif entry.hazard:
            told.add(own)  # with its alarm, or with the waiting that it causes
    for members in chains.values():
        first = _alarm(report, members[0], regions, True)
        found.append(replace(first, cost=_cost(report, members), members=tuple(members)))
    for name, members in groups.items():
        headline = _hazard(report, members, members[0].causes[0] if members[0].causes else None)
        found.append(_as_common_cause(report, headline) if name in common else headline)
    told |= groups.keys()
    for entry in report.regions:
        for cause in entry.causes:
            if (name := key(entry, cause)) not in told:
                told.add(name)
                below = _with_callees(report, entry) if cause.kind == "iterations" else []
                found.append(_hazard(report, below, cause, entry))
    return sorted(found, key=lambda headline: -sum(_least(report, each) for each in headline.members))


def also_growing(found: Sequence[Headline]) -> list[tuple[str, str, str, str]]:
    """The cells under ALSO_GROWS, for causes that get only a line. A function's loops share theirs."""
    rows: dict[tuple[str, str, str, str], list[int]] = {}
    for headline in sorted(found, key=lambda each: each.cause is None or each.cause.kind == "loop"):
        cause = headline.cause
        file, _, line = headline.where.rpartition(":") if cause and cause.site else (headline.where, "", "")
        what = headline.title.removeprefix("hazard: ")
        how = "" if cause is None else f"{_WHAT_GROWS[cause.kind]} {cause.expr or 'a few more'}"
        rows.setdefault((what, how, cause.shown_by if cause else "", file), []).extend(
            [int(line)] if line else []
        )
    return [
        (
            what.replace("a loop in", f"{len(lines)} loops in") if len(lines) > 1 else what,
            how,
            shown_by,
            ":".join(filter(None, [file, ", ".join(map(str, sorted(set(lines))))])),
        )
        for (what, how, shown_by, file), lines in rows.items()
    ]


_WHAT_GROWS = {
    "loop": "trips:",
    "iterations": "trips:",
    "message": "bytes:",
    "all-to-all": "peers:",
    "calls": "calls:",
    "work": "work:",
}


def _is_called_more(entry: RegionReport) -> bool:
    return entry.hazard and bool(entry.causes) and entry.causes[0].kind == "calls"


def _with_callees(report: Report, entry: RegionReport) -> list[RegionReport]:
    path = entry.region.callpath
    return [other for other in report.regions if other.region.callpath[: len(path)] == path]


def _seconds(total: Sum) -> float:
    return total.known.value if total.known else 0.0


def _least(report: Report, entry: RegionReport) -> float:
    """Its prediction; or where that is refused as too wide, the foot of the interval."""
    model = entry.models.get(report.metric)
    return (
        entry.prediction.value
        if entry.prediction
        else model.predictions[0].low
        if model and entry.is_undecided
        else 0.0
    )


def _weight(report: Report, members: Sequence[RegionReport]) -> float:
    """Work on one rank alone has a small share of all ranks' time, yet holds all of them up."""
    whole, share = report.whole_run or report.regions[0], sum(entry.share or 0.0 for entry in members)
    if not whole.prediction or not whole.prediction.value:
        return share
    return max(share, _seconds(add_up(entry.outcome for entry in members)) / whole.prediction.value)


def _cost(report: Report, members: Sequence[RegionReport]) -> str:
    if not report.at or not members:
        return ""
    total = add_up(entry.outcome for entry in members)
    if total.known is None:
        return f"unknown, since {members[0].refusal}"
    return (
        f"{'at least ' * bool(total.left_out)}{units.amount(total.known.value, report.metric)}"
        f"{', simulated,' * report.simulated} at {phrases.point(report.at)} "
        f"(90%: {wording.interval(total.known, report.metric)}), from {basis(members)}"
    )


def basis(members: Sequence[RegionReport]) -> str:
    return f"the {len(members)} call paths that it drives" if len(members) > 1 else members[0].basis or ""


def _certainty(entry: RegionReport) -> str:
    for finding in entry.findings:
        if finding.verdict in ALARMS:
            return finding.certainty
        if finding.verdict == "inconclusive":
            return finding.message
    if len(entry.views) > 1:
        return f"These views agree: {', '.join(entry.views)}."
    return "One view only; nothing checks it."


def _named(region: Region, site: Site | None = None) -> str:
    if region.kind == "function" or len(region.callpath) < 2:
        return phrases.short(region.name)
    return f"{phrases.short(region.name)} in {phrases.short(site.function if site else region.callpath[-2])}"


def _where(region: Region, site: Site | None, report: Report) -> str:
    if site:
        return f"{site.file}:{site.line}"
    if where := places.place(region):
        return where
    caller = next((each.region for each in report.regions if each.region.id == region.parent), None)
    return f"in {places.place(caller)}" if caller and caller.file else ""  # Score-P gives an MPI call no line


def _alarm(
    report: Report, entry: RegionReport, regions: dict[str, RegionReport], with_hazard: bool
) -> Headline:
    alarms = [finding for finding in entry.findings if finding.verdict in ALARMS]
    kind, culprit = alarms[0].verdict, alarms[0].culprit
    title = f"{kind} ({entry.cause})" if entry.cause else kind
    title += f": {_named(entry.region, entry.site)}" + (
        f", caused by {phrases.short(culprit.name)}" if culprit else ""
    )
    if kind == "unexpected-work" and alarms[0].evidence.get("source") == "llm":
        title += ", if the language model is right"
    why, blamed = [finding.message for finding in alarms], regions.get(culprit.id) if culprit else entry
    if culprit and blamed and (reason := blamed.hazard_reason):
        why.append(f"There: {reason[0].lower()}{reason[1:]}")
    elif entry.hazard_reason and with_hazard:
        why.append(entry.hazard_reason)
    subject = blamed.region if blamed else culprit or entry.region
    cause = blamed.causes[0] if blamed and blamed.hazard and blamed.causes else None
    cause = cause if cause and cause.kind != "calls" else None
    where = _where(subject, cause and cause.site, report)
    return Headline(
        entry, subject, kind, title, where, places.path(subject), tuple(why), _cost(report, [entry]),
        _certainty(entry), entry.advice or "", True, (entry,), cause,
    )  # fmt: skip


def _hazard(
    report: Report, members: list[RegionReport], cause: Growth | None, entry: RegionReport | None = None
) -> Headline:
    """`entry` is given for a cause that is not the first of any region."""
    is_secondary, entry = entry is not None, entry or members[0]
    region, site = entry.region, cause and cause.site
    title, advice = f"hazard: {_named(region, site)}", entry.advice or ""
    why = [] if is_secondary else [entry.hazard_reason or ""]
    if cause and cause.kind in ("loop", "iterations"):
        function, is_own = phrases.short(cause.name), cause.name == region.name
        rise = f"grow with p, as {cause.expr}" if cause.expr else "rise with p, though not as a power of it"
        driven = list(
            dict.fromkeys(_named(each.region) for each in members if each.region.name != cause.name)
        )
        why = [
            f"Its trips {rise}.",
            *[f"It drives {phrases.some(driven)}."] * bool(driven and not is_secondary),
        ]
        title = f"hazard: a loop in {function}"
        advice = _LOOP if is_own or region.kind == "function" else advice
        if cause.kind == "iterations":
            title, advice = (
                f"{'hazard: ' * bool(cause.expr)}more iterations on more ranks in {function}",
                _ITERATIONS,
            )
    is_undecided = not is_secondary and any(
        each.share is None and not (each.is_undecided and report.is_slight(each)) for each in members
    )
    is_notable = is_undecided or _weight(report, members) >= NOTABLE_SHARE
    return Headline(
        entry, region, "hazard", title, _where(region, site, report), places.path(region), tuple(why),
        _cost(report, members), cause.sure if cause else _certainty(entry), advice,
        is_notable, tuple(members), cause,
    )  # fmt: skip


def _as_common_cause(report: Report, headline: Headline) -> Headline:
    growth = headline.entry.repeated_as
    names = [
        phrases.short(e.region.name) for e in report.regions if _is_called_more(e) and e.repeated_as == growth
    ]
    return replace(
        headline,
        title=f"hazard: {len(names)} regions are called more often on more ranks",
        why=(
            f"Their calls all grow as {growth}, which points to one outer loop, such as time steps, "
            f"that runs longer on more ranks. They are {phrases.some(list(dict.fromkeys(names)), 4)}.",
        ),
        advice="Check whether that loop must run longer. If it must, compare runs by the time of one step.",
    )
