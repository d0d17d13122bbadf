"""What the terminal and the page both say, as plain text."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from scalejudge.analyzer.regions import Expected, Region
from scalejudge.analyzer.report.result import VERDICTS, RegionReport, Report, Total

if TYPE_CHECKING:
    from scalejudge.analyzer.modeling import Prediction

_SECONDS = ((3600, "h"), (1, "s"), (1e-3, "ms"), (1e-6, "us"), (1e-9, "ns"))
_BYTES = ((2**40, "TiB"), (2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB"), (1, "B"))
_NOTABLE_SHARE = 0.01
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Without control characters, which a terminal would obey."""
    return _CONTROL.sub(" ", text)


def number(value: float) -> str:
    return f"{value:.0f}" if 100 <= abs(value) < 1e6 else f"{value:.3g}"


def point(values: Mapping[str, float]) -> str:
    return ", ".join(f"{name}={value:.10g}" for name, value in values.items())


def amount(value: float, metric: str = "time") -> str:
    units = {"time": _SECONDS, "memory": _BYTES}.get(metric)
    if not units or not value:
        return number(value)
    size, unit = next((pair for pair in units if value >= pair[0]), units[-1])
    return f"{number(value / size)} {unit}"


def interval(prediction: Prediction, metric: str = "time") -> str:
    return f"{amount(prediction.low, metric)} to {amount(prediction.high, metric)}"


def place(region: Region) -> str:
    return "" if not region.file else f"{region.file}:{region.line}" if region.line else region.file


def short(name: str) -> str:
    """Score-P's `void f(int, double)` as `f`."""
    signature = (
        re.fullmatch(r"(?:[\w:<>,*& ]+ )?[*&]*([\w:~]+)\(.*\)(?: const)?", name) if len(name) < 999 else None
    )
    return signature[1] if signature and "operator" not in name else name


def path(region: Region, last: int = 0) -> str:
    return " > ".join(map(short, region.callpath[-last:]))


def expectation(expected: Expected | None) -> str:
    if expected is None:
        return ""
    if expected.expr:
        return ("at most " if expected.bound == "upper" else "") + expected.expr
    if expected.per_visit:
        return ("at most " if expected.per_visit_bound == "upper" else "") + f"{expected.per_visit} a visit"
    return "unknown"


def source(expected: Expected | None) -> str:
    return "" if expected is None else expected.source if expected.expr else expected.per_visit_source


def judgement(entry: RegionReport) -> str:
    """Marks what came from a language model, and whether the counts bear it out."""
    if entry.expected is None or (said := entry.expected.judgement) is None:
        return ""
    check = {
        True: "the counts bear it out",
        False: "the counts do not bear it out",
        None: "no count checks it",
    }[entry.borne_out]
    return f'From the model ({said.votes} of {said.samples} samples); {check}. It says: "{said.reason}"'


def label(entry: RegionReport) -> str:
    verdict = f"{entry.verdict} ({entry.cause})" if entry.cause else entry.verdict or ""
    return ", ".join(filter(None, [verdict, "hazard" if entry.hazard else ""]))


@dataclass(frozen=True)
class Headline:
    """One answer to: what stops me scaling, where, why, and how sure is that?"""

    kind: str  # a verdict, or "hazard"
    title: str
    where: str
    path: str
    why: tuple[str, ...]
    cost: str
    sure: str


def headlines(report: Report) -> list[Headline]:
    """Bottlenecks, unexpected work, and hazards that cost something at `at`; the dearest first."""
    return [
        _headline(report, entry)
        for entry in report.regions
        if entry.verdict in ("bottleneck", "unexpected-work")
        or (entry.hazard and (entry.share is None or _weight(report, entry) >= _NOTABLE_SHARE))
    ]


def _weight(report: Report, entry: RegionReport) -> float:
    """Work on one rank alone has a small share of all ranks' time, yet holds all of them up."""
    whole = report.whole_run or report.regions[0]
    if not entry.prediction or not whole.prediction or not whole.prediction.value:
        return entry.share or 0.0
    return max(entry.share or 0.0, entry.prediction.value / whole.prediction.value)


def _headline(report: Report, entry: RegionReport) -> Headline:
    alarms = [finding for finding in entry.findings if finding.verdict in ("bottleneck", "unexpected-work")]
    doubts = [finding.message for finding in entry.findings if finding.verdict == "inconclusive"]
    culprit = alarms[0].culprit if alarms else None
    kind = alarms[0].verdict if alarms else "hazard"
    title = f"{kind} ({entry.cause})" if entry.cause else kind
    title += f": {short(entry.region.name)}" + (f", caused by {short(culprit.name)}" if culprit else "")
    if kind == "unexpected-work" and alarms[0].evidence.get("source") == "llm":
        title += ", if the language model is right"
    if alarms:
        sure = alarms[0].certainty
    elif doubts:
        sure = doubts[0]
    elif len(entry.views) > 1:
        sure = f"These views agree: {', '.join(entry.views)}."
    else:
        sure = "One view only; nothing checks it."
    cost = ""
    if entry.prediction and report.at:
        cost = (
            f"{amount(entry.prediction.value, report.metric)} at {point(report.at)} "
            f"(90%: {interval(entry.prediction, report.metric)}), from {entry.basis}"
        )
    why = [finding.message for finding in alarms] + ([entry.hazard_reason] if entry.hazard_reason else [])
    region = culprit or entry.region
    where = place(region)
    if not where:  # Score-P gives an MPI call no line, so its caller's stands in
        where = next(
            (
                f"in {place(e.region)}"
                for e in report.regions[:500]
                if e.region.id == region.parent and e.region.file
            ),
            "",
        )
    return Headline(kind, title, where, path(region), tuple(why), cost, sure)


def scope(report: Report) -> str:
    ranges = [
        f"{name} {values[0]:.10g}" + (f" to {values[-1]:.10g}" if len(values) > 1 else "")
        for name, values in report.measured.items()
    ]
    runs = f"{report.runs} run{'s' * (report.runs != 1)}"
    return f"{runs} ({', '.join(ranges)}); predictions are for {point(report.at or {})}"


def all_clear(report: Report) -> str:
    """For a report without headlines: no more comfort than the evidence gives."""
    verdicts = Counter(entry.verdict for entry in report.regions)
    if not verdicts["confirmed"] and not verdicts["corrected"]:
        return "No verdict is possible: no region has two views (code, blocks, time) that could be compared."
    undecided = verdicts["inconclusive"] + verdicts["unchecked"]
    rest = f", but {undecided} of {len(report.regions)} regions could not be checked" if undecided else ""
    return f"No bottleneck, unexpected work or costly hazard was found{rest}."


def tally(report: Report) -> str:
    verdicts = Counter(entry.verdict for entry in report.regions)
    hazards = sum(entry.hazard for entry in report.regions)
    parts = [f"{verdicts[verdict]} {verdict}" for verdict in VERDICTS if verdicts[verdict]]
    return ", ".join(parts) + (f"; {hazards} with work or traffic that grows with p" if hazards else "")


def totals(report: Report) -> list[tuple[str, str]]:
    named = (("Whole run", report.whole_run, "time"), ("Peak memory a rank", report.peak_memory, "memory"))
    lines = [(name, _total(total, metric)) for name, total, metric in named if total]
    if not report.whole_run:
        best = [entry for entry in report.regions[:3] if entry.best_p]
        lines += [(entry.region.name, f"fastest at about p={entry.best_p}") for entry in best]
    return lines


def _total(total: Total, metric: str) -> str:
    best = f"; fastest at about p={total.best_p}" if total.best_p else ""
    value = amount(total.prediction.value, metric)
    return f"{value} (90%: {interval(total.prediction, metric)}), from {total.basis}{best}"


def open_questions(report: Report) -> list[tuple[str, list[str]]]:
    """Each reason for an `inconclusive`, with the regions that it holds for; the dearest first."""
    reasons: dict[str, list[str]] = {}
    for entry in report.regions:
        for finding in entry.findings:
            if finding.verdict == "inconclusive":
                reasons.setdefault(finding.message, []).append(short(entry.region.name))
    return list(reasons.items())


def some(names: list[str], shown: int = 3) -> str:
    rest = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + rest
