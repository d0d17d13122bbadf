"""The report as the JSON that users script against. Fields are only ever added."""

from __future__ import annotations

import math
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from scalejudge.analyzer.data.critical_path import CriticalPath
from scalejudge.analyzer.data.examination import Examination
from scalejudge.analyzer.data.findings import Finding, FindingCost
from scalejudge.analyzer.data.metrics import COUNTS
from scalejudge.analyzer.data.model import Model
from scalejudge.analyzer.data.normal_form import has_shapes
from scalejudge.analyzer.data.prediction import Outcome, Prediction
from scalejudge.analyzer.data.region_report import GrowthCause, RegionReport, Total
from scalejudge.analyzer.data.regions import Expected, Quantity, Region, Site
from scalejudge.analyzer.data.scaling import Culprit, Factors, MainLoop, Scaling

if TYPE_CHECKING:
    from scalejudge.analyzer.data.report import Report

SCHEMA = 1


def report_json(report: Report) -> dict[str, Any]:
    at, runs = report.at, report.experiment.runs if report.experiment else []
    return {
        "schema": SCHEMA,
        "parameters": list(report.parameters),
        "at": at and {name: _plain(value) for name, value in at.items()},
        "warnings": list(report.warnings),
        "runs": report.runs,
        "emulated_runs": report.emulated_runs,
        "study": report.ending and report.ending._asdict(),
        "target_runs": report.examination and _examination(report.examination),
        "failed_runs": [asdict(each) for each in report.failed_runs],
        "measured": {name: [_plain(value) for value in values] for name, values in report.measured.items()},
        "metric": report.metric,
        "simulated": report.simulated,
        "findings": list(map(_finding, report.findings)),
        "limits": list(map(limit_json, report.limits)),
        "scaling": report.scaling and _scaling(report.scaling),
        "main_loop": report.main_loop and _main_loop(report.main_loop),
        "whole_run": _total(report.whole_run),
        "peak_memory": _total(report.peak_memory),
        "peak_memory_refusal": report.memory_refusal,
        "network": report.network and report.network.to_json(),
        "critical_paths": [_critical_path(run.point, run.path) for run in runs if run.path],
        "over_ranks": [asdict(entry) for entry in report.over_ranks],
        "quantities": [_quantity(quantity) for quantity in report.quantities],
        "holes": [asdict(hole) | {"regions": list(hole.regions)} for hole in report.holes],
        "regions": [_region(entry) for entry in report.regions],
    }


def _examination(examination: Examination) -> dict[str, Any]:
    has_run = examination.failure is None
    return {
        "message": examination.extent,
        "p": examination.ranks or None,
        "ranks": list(examination.present),
        "ended": has_run and examination.ending is None,
        "unreached": round(examination.unreached, 4),
    }


def _plain(value: float) -> float:
    return int(value) if abs(value) < 1e15 and value == int(value) else value


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _prediction(prediction: Prediction | None) -> dict[str, float] | None:
    return None if prediction is None else {name: _finite(v) for name, v in prediction._asdict().items()}


def _outcome(outcome: Outcome | None) -> dict[str, float] | None:
    return _prediction(outcome) if isinstance(outcome, Prediction) else None


def _cause(cause: GrowthCause) -> dict[str, Any]:
    site = cause.site._asdict() if cause.site else dict.fromkeys(Site._fields)
    return {"kind": cause.kind, **site, "expr": cause.expr, "certainty": cause.certainty}


def _model(model: Model) -> dict[str, Any]:
    is_shaped = has_shapes(model.terms)
    return {
        "expr": model.expr,
        "form": model.form if is_shaped else None,
        "exact": model.exact and not is_shaped,
        "residual": _finite(round(model.residual, 6)),
        "noise": None if model.noise is None else _finite(round(model.noise, 6)),
        "misfit": model.misfit,
        "valid": model.regime and f"{model.regime[0]} >= {_plain(model.regime[1])}",
    }


def _total(total: Total | None) -> dict[str, Any] | None:
    if total is None:
        return None
    prediction = _prediction(total.prediction)
    return {
        "model": _model(total.model),
        "prediction": prediction,
        "basis": total.basis,
        "best_p": total.best_p,
        "left_out": total.left_out,
        "sites": [
            {
                "callpath": list(path),
                "file": site.file,
                "line": site.line,
                "expr": expr,
                "prediction": _prediction(held),
            }
            for path, site, expr, held in total.holders
        ],
    }


def _site(site: Site) -> dict[str, Any]:
    return {"file": site.file or None, "line": site.line or None, "function": site.function or None}


def _culprits(culprits: tuple[Culprit, ...]) -> list[dict[str, Any]]:
    return [{"name": name, **_site(site), "share": share} for name, site, share in culprits]


def _scaling(scaling: Scaling) -> dict[str, Any]:
    return {
        "kind": scaling.kind,
        "threshold": scaling.threshold,
        "efficient_up_to": scaling.efficient_up_to,
        "efficient_range": list(scaling.efficient_range),
        "efficient_at_worst": scaling.efficient_at_worst,
        "undecided": scaling.undecided,
        "left_out": scaling.left_out,
        "rows": [
            {
                "p": row.ranks,
                "time": _prediction(row.time),
                "source": row.source,
                "speedup": _finite(row.speedup),
                "efficiency": _finite(row.efficiency),
                "core_hours": _finite(row.core_hours),
                **{name: row.factors and _finite(getattr(row.factors, name)) for name in Factors._fields},
            }
            for row in scaling.rows
        ],
        "losses": [
            {
                "p": scaling.losses_at,
                "factor": loss.factor,
                "value": loss.value,
                "sites": _culprits(loss.culprits),
            }
            for loss in scaling.losses
        ],
    }


def _main_loop(loop: MainLoop) -> dict[str, Any]:
    return _site(loop.site) | {
        "trips": list(map(_plain, loop.trips)),
        "steps": loop.steps,
        "phases": [
            {"phase": phase, "time": _prediction(time), "sites": _culprits(culprits)}
            for phase, time, culprits in loop.phases
        ],
    }


def _cost(cost: FindingCost | None) -> dict[str, float] | None:
    known = _prediction(cost.total.known) if cost else None
    return known | {"left_out": len(cost.total.left_out)} if cost and known else None


def _evidence(finding: Finding) -> dict[str, Any]:
    return {name: _finite(value) for name, value in finding.evidence.items()}


def _finding(finding: Finding) -> dict[str, Any]:
    return {
        "rule": finding.rule,
        "severity": finding.severity,
        **_site(finding.site),
        "callpath": list(finding.callpath),
        "title": finding.title,
        "message": finding.message,
        "remedy": finding.remedy,
        "certainty": finding.certainty,
        "cause": finding.cause,
        "expr": finding.expr,
        "first_p": finding.first_p,
        "source": finding.source,
        "phase": finding.phase,
        "cost": _cost(finding.cost),
        "related": list(map(_site, finding.related)),
        "regions": list(finding.regions),
        "gates": list(finding.gates),
        "evidence": _evidence(finding),
        "fingerprint": finding.fingerprint,
    }


def limit_json(finding: Finding) -> dict[str, Any]:
    breach = finding.breach
    return {
        "kind": finding.rule,
        "callpath": list(finding.callpath),
        "file": finding.site.file or None,
        "line": finding.site.line or None,
        "what": breach.obligation.what if breach else finding.title,
        "expr": finding.expr,
        "limit": breach and _plain(breach.limit),
        "first_p": finding.first_p,
        "value": breach and _finite(breach.value),
        "source": finding.source,
        "message": finding.message,
        "remedy": finding.remedy,
    }


def _critical_path(point: dict[str, float], path: CriticalPath) -> dict[str, Any]:
    lengths: dict[str, Any] = {measure: length._asdict() for measure, length in path.lengths.items()}
    return {
        "point": {name: _plain(value) for name, value in point.items()},
        "covered": path.covered,
        **lengths,
    }


def _quantity(quantity: Quantity) -> dict[str, Any]:
    fields = {name: getattr(quantity, name) for name in ("name", "file", "line", "expr", "source")}
    return fields | (
        {"loops": list(quantity.places), "borne_out": quantity.borne_out} if quantity.source == "llm" else {}
    )


def _place(region: Region) -> dict[str, Any]:
    return {
        "id": region.id,
        "callpath": list(region.callpath),
        "kind": region.kind,
        "file": region.file,
        "line": region.line,
    }


_NO_EXPECTATION = Expected(None, None, "unknown", reason="no summary of the code covers this region")


def _expected(expected: Expected, kind: str) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "expr": expected.expr,
        "per_visit": expected.per_visit,
        "symbolic": expected.symbolic,
        "source": expected.source,
        "bound": expected.bound,
        "assumes": list(expected.assumes),
        "sizes": [size._asdict() for size in expected.sizes],
        "reason": expected.reason,
        "per_visit_source": expected.per_visit_source,
        "per_visit_bound": expected.per_visit_bound,
        "affected_by": None if expected.affected_by is None else list(expected.affected_by),
        "interactions": None if expected.interactions is None else [list(i) for i in expected.interactions],
        "waits": expected.waits,
    }
    if kind == "mpi":
        fields |= {
            "calls": expected.calls,
            "bytes": expected.bytes,
            "bytes_per_call": expected.bytes_per_call,
        }
    return fields


def _judgement(entry: RegionReport) -> dict[str, Any] | None:
    if entry.expected is None or (judgement := entry.expected.judgement) is None:
        return None
    holes = [{"name": name, "expr": text} for name, text in judgement.holes]
    fields = {name: value for name, value in asdict(judgement).items() if name != "trusted_per_visit"}
    return fields | {"holes": holes, "borne_out": entry.borne_out}


def _verdict(finding: Finding) -> dict[str, Any]:
    return {
        "verdict": finding.verdict,
        "cause": finding.cause,
        "message": finding.message,
        "certainty": finding.certainty,
        "evidence": _evidence(finding),
        "culprit": finding.culprit and _place(finding.culprit),
    }


def _region(entry: RegionReport) -> dict[str, Any]:
    return _place(entry.region) | {
        "expected": _expected(entry.expected or _NO_EXPECTATION, entry.region.kind),
        "llm": _judgement(entry),
        "models": {metric: _model(model) for metric, model in entry.models.items()},
        "prediction": _prediction(entry.prediction),
        "refusal": entry.refusal,
        "predicted": {name: _outcome(entry.predicted.get(name)) for name in COUNTS},
        "basis": entry.basis,
        "share": entry.share,
        "best_p": entry.best_p,
        "phase": entry.phase,
        "views": list(entry.views),
        "verdict": entry.verdict,
        "cause": entry.cause,
        "hazard": entry.hazard,
        "hazard_reason": entry.hazard_reason,
        "causes": [_cause(cause) for cause in entry.causes],
        "waited": dict(entry.waited) or None,
        "waits_for": entry.waits_for and _place(entry.waits_for),
        "advice": entry.advice,
        "findings": [_verdict(finding) for finding in entry.findings],
    }
