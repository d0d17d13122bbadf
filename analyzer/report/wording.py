"""What every form of the report says, as plain text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from scalejudge.analyzer.data.findings import VERDICTS
from scalejudge.analyzer.data.normal_form import without_shapes
from scalejudge.analyzer.data.places import place
from scalejudge.analyzer.data.region_report import RegionReport, Total
from scalejudge.analyzer.data.regions import Expected
from scalejudge.analyzer.data.report import Report
from scalejudge.analyzer.support.phrases import counted, joined, point, short, some, with_plain_sizes
from scalejudge.analyzer.support.units import amount

if TYPE_CHECKING:
    from scalejudge.analyzer.data.model import Model
    from scalejudge.analyzer.data.prediction import Prediction

_OUTLINE_TERMS = 2
PHASES = {"setup": "set-up", "step": "steps", "end": "end"}
_MEMORY = "Peak memory a rank"


def interval(prediction: Prediction, metric: str = "time") -> str:
    return f"{amount(prediction.low, metric)} to {amount(prediction.high, metric)}"


def outline(model: Model, at: Mapping[str, float]) -> str:
    """The formula, or of a long one the terms that weigh most at `at`."""
    model = replace(model, terms=without_shapes(model.terms))
    if len(model.terms) <= _OUTLINE_TERMS + 1:
        return model.text(3)
    by_weight = sorted(
        model.terms, key=lambda term: -replace(model, terms={term: abs(model.terms[term])}).value(at)
    )
    return (
        replace(model, terms={term: model.terms[term] for term in by_weight[:_OUTLINE_TERMS]}).text(3)
        + " + ..."
    )


def expectation(expected: Expected | None) -> str:
    if expected is None:
        return ""
    if expected.expr:
        return ("at most " if expected.bound == "upper" else "") + expected.expr
    if expected.per_visit:
        return ("at most " if expected.per_visit_bound == "upper" else "") + f"{expected.per_visit} a visit"
    return (
        f"unknown: at most {with_plain_sizes(expected.symbolic)} a visit" if expected.symbolic else "unknown"
    )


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
    sure = (
        f"{said.votes} of {said.samples} samples"
        if said.confidence is None
        else f"{said.confidence:.0%} sure"
    )
    return f'From the model ({sure}); {check}. It says: "{said.reason}"'


def declarations(report: Report) -> list[str]:
    """For scalejudge.toml: the model's answers that the counts bear out."""
    lines = [
        f'"{place}" = "{"constant" if each.expr == "1" else each.expr}"  # {each.name}'
        for each in report.quantities
        if each.borne_out
        for place in each.places
    ]
    return ["[trips]", *{line.partition(" = ")[0]: line for line in lines}.values()] if lines else []


def label(entry: RegionReport) -> str:
    verdict = f"{entry.verdict} ({entry.cause})" if entry.cause else entry.verdict or ""
    waits = f"waits for {place(entry.waits_for).rsplit('/', 1)[-1] or 'a chain'}" if entry.waits_for else ""
    return ", ".join(filter(None, [verdict, "hazard" if entry.hazard else "", waits]))


def notes(entry: RegionReport) -> list[str]:
    """All that is found in a region."""
    messages = [finding.message for finding in entry.findings]
    if entry.hazard_reason and not any(entry.hazard_reason in message for message in messages):
        messages.append(entry.hazard_reason)
    return messages


def scope(report: Report) -> str:
    ranges = [
        f"{name} {values[0]:.10g}" + (f" to {values[-1]:.10g}" if len(values) > 1 else "")
        for name, values in report.measured.items()
    ]
    runs = counted(report.runs, "simulated run" if report.simulated else "run")
    if report.emulated_runs:
        runs += f", {report.emulated_runs} of them emulated"
    return f"{runs} ({', '.join(ranges)})"


def target(report: Report) -> str:
    return f"{scope(report)}; predictions are for {point(report.at or {})}"


def ending(report: Report) -> str:
    return joined(report.ending and report.ending.message, examined(report))


def examined(report: Report) -> str:
    return report.examination.extent if report.examination else ""


def metric_name(report: Report) -> str:
    return "simulated time" if report.simulated and report.metric == "time" else report.metric


def all_clear(report: Report) -> str:
    """For a report in which nothing slows the code: no more comfort than the evidence gives."""
    verdicts = Counter(entry.verdict for entry in report.regions)
    if report.failed_runs:
        return "The runs that ended show nothing else that is costly."
    if not verdicts["confirmed"] and not verdicts["corrected"]:
        return "No verdict is possible: no region has two views (code, blocks, time) that could be compared."
    if any(entry.is_undecided for entry in report.regions):
        return (
            f"Nothing costly is certain, with {report.undecided} of {len(report.regions)} regions undecided."
        )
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
        ("Whole run, simulated" if report.simulated else "Whole run", report.whole_run, "time"),
        (_MEMORY, report.peak_memory, "memory"),
    )
    lines = [(name, _total(total, metric)) for name, total, metric in named if total]
    if report.memory_refusal:
        lines.append((_MEMORY, f"unknown, since {report.memory_refusal}"))
    if not report.whole_run:
        best = [entry for entry in report.regions[:3] if entry.best_p]
        lines += [(short(entry.region.name), f"fastest at about p={entry.best_p}") for entry in best]
    return lines


def basis(total: Total) -> str:
    if total.holders:
        site = total.holders[0].site
        return f"{total.basis}; the largest part is from {site.file}:{site.line}"
    return f"{total.basis}, without the regions that have no prediction" if total.left_out else total.basis


def refusals(report: Report) -> list[str]:
    """A sentence for each reason that no further run would remove. The others are open questions."""
    reasons: dict[str | None, list[str]] = {}
    for entry in report.refused:
        if not entry.is_undecided:
            reasons.setdefault(entry.refusal, []).append(short(entry.region.name))
    return [
        f"No prediction for {some(list(dict.fromkeys(names)))}, since {reason}. "
        "Shares and the ranking leave that out."
        for reason, names in reasons.items()
    ]


def _total(total: Total, metric: str) -> str:
    best = f"; fastest at about p={total.best_p}" if total.best_p else ""
    value = amount(total.prediction.value, metric)
    if total.left_out:
        value = f"at least {value}"
    return f"{value} (90%: {interval(total.prediction, metric)}), from {basis(total)}{best}"
