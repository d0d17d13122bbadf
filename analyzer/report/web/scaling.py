"""The scaling report as a page: findings in its HTML, and the data from which its script draws the rest."""

from __future__ import annotations

import math
from dataclasses import replace
from pathlib import PurePath
from typing import Any
from urllib.parse import quote

from markupsafe import Markup

from scalejudge.analyzer.checks.common.rules import all_rules
from scalejudge.analyzer.data import places
from scalejudge.analyzer.data.findings import FAILED_RUN, Finding, Section
from scalejudge.analyzer.data.metrics import rank_parameter
from scalejudge.analyzer.data.model import Model
from scalejudge.analyzer.data.normal_form import has_shapes
from scalejudge.analyzer.data.prediction import Prediction
from scalejudge.analyzer.data.region_report import RegionReport, Total
from scalejudge.analyzer.data.regions import Region
from scalejudge.analyzer.data.report import Report
from scalejudge.analyzer.data.scaling import Scaling
from scalejudge.analyzer.data.shapes import LARGEST_FACTORED, process_grid
from scalejudge.analyzer.growth.formula import is_over
from scalejudge.analyzer.report import code, curve, screen, wording
from scalejudge.analyzer.report.web import curve_plot, render_page
from scalejudge.analyzer.report.web.excerpts import SourceQuotes
from scalejudge.analyzer.report.web.measurements import PlotData, rounded
from scalejudge.analyzer.support import phrases

_SCRIPTS = (
    "formula.js",
    "common.js",
    "predict.js",
    "plot.js",
    "shares.js",
    "region.js",
    "tree.js",
    "address.js",
    "limits.js",
    "page.js",
)
_CARDS, _QUOTED_REGIONS = 200, 500
_WITHOUT_FINDING = {
    "confirmed": "Two or more views agree on the growth. That does not make it cheap.",
    "unchecked": "There is one view only.",
}


def render(report: Report, source: bool, name: str | None, index: str | None = None) -> str:
    """`index` is the address of a page that lists this one."""
    growing = [*report.section(Section.SLOWS), *report.section(Section.ALSO_GROWS)]
    cards = [*report.limits, *growing[:_CARDS]]
    command = report.experiment.runs[0].command if report.experiment else ()
    rules = {rule: all_rules()[rule].summary for rule in dict.fromkeys(each.rule for each in report.findings)}
    return render_page(
        "scalejudge.analyzer.report.web",
        "scaling.html",
        _SCRIPTS,
        report=report,
        name=name or (PurePath(command[0]).name if command else None),
        index=index,
        screen=screen,
        first=screen.Screen(report, source),
        Section=Section,
        curve=curve,
        files=_curve_files(report.scaling) if report.scaling else None,
        has_lines=any(entry.region.line for entry in report.regions),
        growing=growing[:_CARDS],
        left_out=len(growing[_CARDS:]),
        is_alone=len(report.limits) + len(report.section(Section.SLOWS)) == 1,
        terms=rules | _WITHOUT_FINDING if report.experiment else rules,
        data=_PageData(report, cards, source).document(),
    )


def _curve_files(scaling: Scaling) -> dict[str, str]:
    """The picture, and the addresses that save it and its table."""
    picture = curve_plot.as_svg(scaling)
    return {
        "picture": Markup(picture),
        "svg": f"data:image/svg+xml;charset=utf-8,{quote(picture)}",
        "csv": f"data:text/csv;charset=utf-8,{quote(curve.as_csv(scaling))}",
    }


class _PageData:
    def __init__(self, report: Report, cards: list[Finding], source: bool) -> None:
        self.report, self.cards = report, cards
        self.measurements = PlotData(report.experiment) if report.experiment else None
        self.excerpts = SourceQuotes(report.program) if report.program and source else None
        self.has_source = source
        self.quoted = {entry.region.id for entry in report.regions[:_QUOTED_REGIONS]}
        self.quoted |= {
            each.culprit.id if each.culprit else each.regions[0] for each in cards if each.regions
        }
        self.position = {entry.region.id: index for index, entry in enumerate(report.regions)}

    def document(self) -> dict[str, Any]:
        report = self.report
        regions = list(map(self._region, report.regions))
        self._link(regions)
        totals = [(report.whole_run, "time"), (report.peak_memory, "memory")]
        return {
            "at": report.at if report.experiment else None,
            "formulas": report.at_formulas,
            "metric": report.metric,
            "simulated": report.simulated,
            "design": self.measurements and self.measurements.design_document(),
            "totals": [self._total(total, unit) for total, unit in totals if total],
            "grids": _grids()
            if any(has_shapes(m.terms) for e in report.regions for m in e.models.values())
            else {},
            "regions": regions,
            "findings": list(map(self._card, self.cards)),
            "sources": self.excerpts.quoted if self.excerpts else {},
            "memoryLimit": report.memory_limit,
            "overTheWhole": screen.OVER_THE_WHOLE,
            "noSource": self._why_no_source(),
        }

    def _why_no_source(self) -> str:
        if not self.has_source:
            return ""
        if self.excerpts:
            return "The source is not shown: its file was not found as it was compiled."
        return "The source is not shown: imported profiles do not tell which version of it ran."

    def _card(self, finding: Finding) -> dict[str, Any]:
        cost, site = finding.cost, finding.site
        subject = finding.culprit.id if finding.culprit else next(iter(finding.regions), "")
        # On a function's own line, its loops are quoted instead.
        place = Region("", finding.callpath, "library", site.file, site.line)
        is_function = (
            subject in self.position and self.report.regions[self.position[subject]].region.site == site
        )
        return {
            "region": self.position[finding.regions[0]] if finding.regions else None,
            "subject": self.position.get(subject),
            "axis": finding.evidence.get("parameter"),
            "severity": finding.severity,
            "rule": finding.rule,
            "fingerprint": finding.fingerprint,
            "isFailedRun": FAILED_RUN in finding.gates,
            "breach": _breach(finding),
            "members": [self.position[region] for region in cost.regions] if cost else [],
            "basis": cost.basis if cost else "",
            "source": self.excerpts.of(place) if self.excerpts and not is_function else None,
        }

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
            "basis": phrases.nearby(wording.basis(replace(total, holders=()))),
            "holders": [
                {"place": phrases.nearby(str(each.site)), "expr": each.expr} for each in total.holders
            ],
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
        is_alarm = any(finding.severity == "slows" for finding in entry.findings)
        fields = {
            "id": region.id,
            "name": phrases.short(region.name),
            "fullName": region.name if region.name != phrases.short(region.name) else None,
            "kind": region.kind,
            "place": phrases.nearby(places.place(region)),
            "verdict": entry.verdict,
            "tone": "hazard" if entry.hazard and not is_alarm else entry.verdict,
            "label": wording.label(entry),
            "hazard": entry.hazard,
            "views": ", ".join(entry.views),
            "notes": [phrases.nearby(note) for note in wording.notes(entry)],
            "advice": entry.advice,
            "basis": entry.basis,
            "refusal": entry.refusal if self.report.experiment else None,
            "share": entry.share,
            "ranksInIt": self._ranks_in(entry),
            "reach": dict(entry.reach),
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
        sizes = f"given {', '.join(map(code.size_text, expected.sizes))}" if expected.sizes else ""
        return {
            "expected": wording.expectation(expected),
            "proof": wording.source(expected),
            "caveat": "; ".join(filter(None, [sizes, assumes, phrases.nearby(expected.reason or "")])),
            "llm": wording.judgement(entry),
            "curves": {name: text for name, text in curves.items() if is_over(text, self.report.parameters)},
        }

    @staticmethod
    def _times_visits(entry: RegionReport, per_visit: str) -> str | None:
        return f"({per_visit})*({entry.models['visits'].expr})" if "visits" in entry.models else None


def _breach(finding: Finding) -> dict[str, Any] | None:
    if (breach := finding.breach) is None or not finding.expr:
        return None
    unit = "memory" if finding.rule == "memory" else None
    return {"what": breach.obligation.what, "expr": finding.expr, "limit": breach.limit, "unit": unit}


def _model(model: Model, prediction: Prediction | None) -> dict[str, Any]:
    fields: dict[str, Any] = {"expr": model.form, "text": model.text(3)}
    notes = [model.misfit, model.regime and f"from {model.regime[0]}={model.regime[1]:.10g} on"]
    if note := "; ".join(filter(None, [*notes, "exact" if model.exact else None])):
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
