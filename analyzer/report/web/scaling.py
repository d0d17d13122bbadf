"""The scaling report as a page: findings in its HTML, and the data from which its script draws the rest."""

from __future__ import annotations

import math
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from scalejudge.analyzer.data import places
from scalejudge.analyzer.data.findings import RegionReport, Total
from scalejudge.analyzer.data.limits import Limit
from scalejudge.analyzer.data.metrics import rank_parameter
from scalejudge.analyzer.data.model import Model
from scalejudge.analyzer.data.normal_form import has_shapes
from scalejudge.analyzer.data.prediction import Prediction
from scalejudge.analyzer.data.regions import Region
from scalejudge.analyzer.data.report import Report
from scalejudge.analyzer.data.shapes import LARGEST_FACTORED, process_grid
from scalejudge.analyzer.data.thresholds import NOTABLE_SHARE
from scalejudge.analyzer.growth.formula import is_over
from scalejudge.analyzer.report import screen, wording
from scalejudge.analyzer.report.headlines import ALARMS, ALSO_GROWS, Headline, also_growing, basis
from scalejudge.analyzer.report.web import render_page
from scalejudge.analyzer.report.web.excerpts import Excerpts
from scalejudge.analyzer.report.web.measurements import Measurements, rounded
from scalejudge.analyzer.support import phrases

_SCRIPTS = (
    "formula.js",
    "common.js",
    "predict.js",
    "plot.js",
    "shares.js",
    "region.js",
    "tree.js",
    "limits.js",
    "address.js",
    "page.js",
)
_CARDS, _QUOTED_REGIONS = 200, 500
_TERMS = {
    "bottleneck": "Time grows faster than the work, or ranks wait for uneven work.",
    "unexpected-work": "Blocks, calls or bytes grow differently from the expectation.",
    "hazard": "One rank's work or traffic grows as a power of p, whatever the verdict.",
    "corrected": "Time alone suggested a growth that the counts or the code rule out; the model is mended.",
    "inconclusive": "The runs cannot decide; the finding names those that would.",
    "confirmed": "Two or more views agree on the growth. That does not make it cheap.",
    "unchecked": "There is one view only.",
}


def render(report: Report, source: bool, name: str | None, index: str | None = None) -> str:
    """`index` is the address of a page that lists this one."""
    first = screen.Screen(report, source)
    cards = sorted(first.headlines, key=lambda headline: not headline.is_notable)[:_CARDS]
    command = report.experiment.runs[0].command if report.experiment else ()
    return render_page(
        "scalejudge.analyzer.report.web",
        "scaling.html",
        _SCRIPTS,
        report=report,
        name=name or (PurePath(command[0]).name if command else None),
        index=index,
        screen=screen,
        failures=first.failures,
        limits=[(first.of_limit(each), each.first_p) for each in (*report.limits, *report.later_limits)],
        findings=[(first.of_headline(each), each.is_notable) for each in cards],
        is_alone=len(first.limits) + len(first.findings) == 1,
        also_grows=ALSO_GROWS,
        others=also_growing(first.lesser_hazards()),
        left_out=len(first.headlines) - len(cards),
        questions=wording.open_questions(report),
        terms=_TERMS,
        data=_PageData(report, cards, source).document(),
    )


class _PageData:
    def __init__(self, report: Report, cards: list[Headline], source: bool) -> None:
        self.report, self.cards = report, cards
        self.measurements = Measurements(report.experiment) if report.experiment else None
        self.excerpts = Excerpts(report.program) if report.program and source else None
        self.has_source = source
        self.quoted = {entry.region.id for entry in report.regions[:_QUOTED_REGIONS]}
        self.quoted |= {card.subject.id for card in cards}
        self.position = {entry.region.id: index for index, entry in enumerate(report.regions)}

    def document(self) -> dict[str, Any]:
        report = self.report
        regions = list(map(self._region, report.regions))
        self._link(regions)
        totals = [(report.whole_run, "time"), (report.peak_memory, "memory")]
        return {
            "at": report.at,
            "formulas": report.at_formulas,
            "metric": report.metric,
            "simulated": report.simulated,
            "notableShare": NOTABLE_SHARE,
            "design": self.measurements and self.measurements.design_document(),
            "totals": [self._total(total, unit) for total, unit in totals if total],
            "grids": _grids()
            if any(has_shapes(m.terms) for e in report.regions for m in e.models.values())
            else {},
            "regions": regions,
            "limits": list(map(self._limit, (*report.limits, *report.later_limits))),
            "findings": list(map(self._card, self.cards)),
            "sources": self.excerpts.quoted if self.excerpts else {},
            "noSource": self._why_no_source(),
        }

    def _limit(self, limit: Limit) -> dict[str, Any]:
        each = limit.obligation
        place = Region("", each.callpath, "library", each.file, each.line)
        return {
            "form": each.form,
            "conditions": each.conditions,
            "limit": limit.limit,
            "doubt": each.doubt,
            "first": limit.first_p,
            "claim": limit.claim,
            "source": self.excerpts.of(place) if self.excerpts else None,
        }

    def _why_no_source(self) -> str:
        if not self.has_source:
            return ""
        if self.excerpts:
            return "The source is not shown: its file was not found as it was compiled."
        return "The source is not shown: imported profiles do not tell which version of it ran."

    def _card(self, card: Headline) -> dict[str, Any]:
        named = (finding.evidence.get("parameter") for finding in card.entry.findings)
        return {
            "region": self.position[card.entry.region.id],
            "subject": self.position.get(card.subject.id),
            "axis": next(filter(None, named), None),
            "isAlarm": card.kind != "hazard",
            "isNotable": card.is_notable,
            "members": [self.position[entry.region.id] for entry in card.members],
            "basis": basis(card.members) if card.members else "",
            "source": self._source_of_cause(card),
        }

    def _source_of_cause(self, card: Headline) -> dict[str, Any] | None:
        site = card.cause and card.cause.site
        if site is None or self.excerpts is None:
            return None
        return self.excerpts.of(replace(card.subject, file=site.file, line=site.line))

    def _ranks_in(self, entry: RegionReport) -> str | None:
        """The part of the ranks that spend this time, where it changes with their number."""
        ranks = rank_parameter(self.report.parameters)
        if ranks is None or not is_over(ranks, self.report.parameters):
            return None
        return (
            f"1/{ranks}"
            if entry.is_serial
            else f"max(1 - 1/{ranks}, 1e-9)"
            if entry.cause == "waiting"
            else None
        )

    def _total(self, total: Total, unit: str) -> dict[str, Any]:
        return {
            "model": _model(total.model, total.prediction),
            "unit": unit,
            "basis": phrases.nearby(wording.basis(total)),
            "best": f"; fastest at about p={total.best_p}" if total.best_p else "",
            "isLeast": bool(total.left_out),
            "parts": [self.position[region] for region in total.parts] or None,
            "reach": total.reach,
        }

    def _link(self, regions: list[dict[str, Any]]) -> None:
        """Gives each its caller's position, adding callers that imported data names but never measured."""
        by_path = {entry.region.callpath: index for index, entry in enumerate(self.report.regions)}
        for index, entry in enumerate(self.report.regions):
            if entry.region.parent in self.position:
                regions[index]["parent"] = self.position[entry.region.parent]
                continue
            parent = None
            for path in (entry.region.callpath[:depth] for depth in range(1, len(entry.region.callpath))):
                if path not in by_path:
                    by_path[path] = len(regions)
                    regions.append({"name": phrases.short(path[-1]), "parent": parent})
                parent = by_path[path]
            regions[index]["parent"] = parent

    def _region(self, entry: RegionReport) -> dict[str, Any]:
        region, metric = entry.region, self.report.metric
        shown = [name for name in (metric, "blocks", "visits", "bytes") if name in entry.models]
        models = {name: entry.models[name] for name in shown if entry.models[name].terms}
        notes = [finding.message for finding in entry.findings] + [entry.hazard_reason or ""]
        fields = {
            "id": region.id,
            "name": phrases.short(region.name),
            "fullName": region.name if region.name != phrases.short(region.name) else None,
            "kind": region.kind,
            "place": phrases.nearby(places.place(region)),
            "verdict": entry.verdict,
            "tone": "hazard" if entry.hazard and entry.verdict not in ALARMS else entry.verdict,
            "label": wording.label(entry),
            "hazard": entry.hazard,
            "views": ", ".join(entry.views),
            "notes": [phrases.nearby(note) for note in notes if note],
            "advice": entry.advice,
            "basis": entry.basis,
            "refusal": entry.refusal if self.report.at else None,
            "share": entry.share,
            "ranksInIt": self._ranks_in(entry),
            "reach": entry.reach,
            "unvaried": entry.unvaried,
            "models": {
                name: _model(model, entry.prediction if name == metric else None)
                for name, model in models.items()
            },
            "measured": self.measurements and self.measurements.of(region, list(models)),
            "source": self.excerpts.of(region) if self.excerpts and region.id in self.quoted else None,
            **self._expected(entry),
        }
        return {name: value for name, value in fields.items() if value}

    def _expected(self, entry: RegionReport) -> dict[str, Any]:
        if (expected := entry.expected) is None:
            return {}
        total = expected.expr or (expected.per_visit and self._times_visits(entry, expected.per_visit))
        curves = {"blocks": total, "visits": expected.calls, "bytes": expected.bytes}
        curves[self.report.metric] = total
        assumes = f"if {' and '.join(expected.assumes)}" if expected.assumes else ""
        return {
            "expected": wording.expectation(expected),
            "proof": wording.source(expected),
            "caveat": "; ".join(filter(None, [assumes, phrases.nearby(expected.reason or "")])),
            "llm": wording.judgement(entry),
            "curves": {name: text for name, text in curves.items() if is_over(text, self.report.parameters)},
        }

    @staticmethod
    def _times_visits(entry: RegionReport, per_visit: str) -> str | None:
        return f"({per_visit})*({entry.models['visits'].expr})" if "visits" in entry.models else None


def _model(model: Model, prediction: Prediction | None) -> dict[str, Any]:
    fields: dict[str, Any] = {"expr": model.form, "text": model.text(3)}
    notes = [model.misfit, model.regime and f"from {model.regime[0]}={model.regime[1]:.10g} on"]
    if note := "; ".join(filter(None, [*notes, "exact" * model.exact])):
        fields["note"] = note
    if prediction:
        fields["at"] = [value if math.isfinite(value) else None for value in prediction]
        fields["widths"] = [_widths(each) for each in (prediction, *model.predictions[1:])]
    return fields


def _widths(prediction: Prediction) -> list[float | None]:
    """How far the interval reaches down and up, in logarithms."""
    value, low, high = prediction
    if not 0 < value < math.inf:
        return [0.0, 0.0]
    return [
        rounded(min(math.log(ratio), 30.0), 3) for ratio in (value / max(low, 1e-300), max(high / value, 1))
    ]


def _grids() -> dict[int, list[tuple[int, ...]]]:
    """By dimensions, then by the number of ranks."""
    return {d: [(), *(process_grid(ranks, d) for ranks in range(1, LARGEST_FACTORED + 1))] for d in (2, 3)}
