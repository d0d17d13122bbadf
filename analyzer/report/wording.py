"""What the terminal and the page both say, as plain text."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from scalejudge.analyzer.data.regions import Expected, Region
from scalejudge.analyzer.report.result import VERDICTS, RegionReport, Report, Total

if TYPE_CHECKING:
    from scalejudge.analyzer.modeling import Model, Prediction

_SECONDS = ((3600, "h"), (60, "min"), (1, "s"), (1e-3, "ms"), (1e-6, "us"), (1e-9, "ns"))
_BYTES = ((2**40, "TiB"), (2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB"), (1, "B"))
_OUTLINE_TERMS = 2
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Without control characters, which a terminal would obey."""
    return _CONTROL.sub(" ", text)


def number(value: float) -> str:
    return f"{value:.0f}" if 100 <= abs(value) < 1e6 else f"{value:.3g}"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def columns(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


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


def outline(model: Model, at: Mapping[str, float]) -> str:
    """The formula, or of a long one the terms that weigh most at `at`."""
    if len(model.terms) <= _OUTLINE_TERMS + 1:
        return model.text(3)
    by_weight = sorted(
        model.terms, key=lambda term: -replace(model, terms={term: abs(model.terms[term])}).value(at)
    )
    return (
        replace(model, terms={term: model.terms[term] for term in by_weight[:_OUTLINE_TERMS]}).text(3)
        + " + ..."
    )


def place(region: Region) -> str:
    return "" if not region.file else f"{region.file}:{region.line}" if region.line else region.file


def nearby(text: str) -> str:
    """With paths relative to the working directory, where they lie below that."""
    folder = os.getcwd().rstrip(os.sep)
    return re.sub(rf"(?<![\w/.-]){re.escape(folder)}/", "", text) if folder else text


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


def scope(report: Report) -> str:
    ranges = [
        f"{name} {values[0]:.10g}" + (f" to {values[-1]:.10g}" if len(values) > 1 else "")
        for name, values in report.measured.items()
    ]
    runs = counted(report.runs, "simulated run" if report.simulated else "run")
    return f"{runs} ({', '.join(ranges)})"


def target(report: Report) -> str:
    return f"{scope(report)}; predictions are for {point(report.at or {})}"


def metric_name(report: Report) -> str:
    return "simulated time" if report.simulated and report.metric == "time" else report.metric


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
    named = (
        ("Whole run" + ", simulated" * report.simulated, report.whole_run, "time"),
        ("Peak memory a rank", report.peak_memory, "memory"),
    )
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
