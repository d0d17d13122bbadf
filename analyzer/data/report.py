"""The report as plain data, and as the JSON that users script against."""

from __future__ import annotations

import json
import math
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from scalejudge.analyzer.data.critical_path import CriticalPath
from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.failures import FailedRun
from scalejudge.analyzer.data.findings import Finding, Growth, RegionReport, Site, Total
from scalejudge.analyzer.data.limits import Limit
from scalejudge.analyzer.data.metrics import COUNTS
from scalejudge.analyzer.data.model import Model
from scalejudge.analyzer.data.network import Network
from scalejudge.analyzer.data.normal_form import has_shapes
from scalejudge.analyzer.data.prediction import Outcome, Prediction
from scalejudge.analyzer.data.program import Program
from scalejudge.analyzer.data.regions import Expected, Hole, OverRanks, Quantity, Region
from scalejudge.analyzer.data.thresholds import NOTABLE_SHARE
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.extras import installing

if TYPE_CHECKING:
    import pandas


SCHEMA = 1


class Ending(NamedTuple):
    """Why a study stopped."""

    outcome: Literal["settled", "out-of-time", "out-of-runs", "failed"]
    message: str
    rounds: int
    minutes: float


@dataclass
class Report:
    parameters: tuple[str, ...]
    regions: list[RegionReport]
    at: dict[str, float] | None = None  # None where nothing was measured
    warnings: list[str] = field(default_factory=list)
    holes: list[Hole] = field(default_factory=list)
    runs: int = 0
    measured: dict[str, list[float]] = field(default_factory=dict)  # each parameter's values
    metric: str = "time"  # the one that is predicted
    whole_run: Total | None = None
    peak_memory: Total | None = None
    at_formulas: dict[str, str] = field(default_factory=dict)  # such as n = 1000*p
    experiment: Experiment | None = field(default=None, repr=False, compare=False)
    program: Program | None = field(default=None, repr=False, compare=False)
    over_ranks: list[OverRanks] = field(default_factory=list)
    quantities: list[Quantity] = field(default_factory=list)
    memory_refusal: str | None = None  # why `peak_memory` is None, though the runs recorded it
    network: Network | None = None  # on which MPI calls were priced, if any were
    critical_paths: list[tuple[dict[str, float], CriticalPath]] = field(default_factory=list)  # by run
    limits: list[Limit] = field(default_factory=list)  # those that break by the target, the earliest first
    later_limits: list[Limit] = field(default_factory=list)  # some that break only on more ranks
    limits_at: dict[str, float] | None = None  # the target, also where nothing was measured
    ending: Ending | None = None
    failed_runs: list[FailedRun] = field(default_factory=list)  # of a study: crashes, hangs and other faults

    @property
    def simulated(self) -> bool:
        """Whether the times come from SimGrid."""
        return self.experiment is not None and any(run.simulated for run in self.experiment.runs)

    @property
    def refused(self) -> list[RegionReport]:
        """The regions that were measured, yet have no prediction. Shares and the ranking leave them out."""
        return [entry for entry in self.regions if entry.refusal] if self.at else []

    def is_slight(self, entry: RegionReport) -> bool:
        """Whether even the top of its interval, too wide for a prediction, is no notable part of the run."""
        model, at = entry.models.get(self.metric), self.at or {}
        if not (model and model.predictions and self.whole_run) or entry.unvaried:
            return False
        if any(values != [at[name]] for name, values in self.measured.items() if len(values) == 1):
            return False
        return bool(model.predictions[0].high < NOTABLE_SHARE * self.whole_run.prediction.value)

    def set_limits(self, judged: list[Limit], at: dict[str, float]) -> None:
        self.limits, self.limits_at = [each for each in judged if each.first_p], at
        self.later_limits = [each for each in judged if not each.first_p]

    def to_json(self) -> dict[str, Any]:
        at = self.at or self.limits_at
        return {
            "schema": SCHEMA,
            "parameters": list(self.parameters),
            "at": at and {name: _plain(value) for name, value in at.items()},
            "warnings": list(self.warnings),
            "runs": self.runs,
            "study": self.ending and self.ending._asdict(),
            "failed_runs": [asdict(each) for each in self.failed_runs],
            "measured": {name: [_plain(value) for value in values] for name, values in self.measured.items()},
            "metric": self.metric,
            "simulated": self.simulated,
            "limits": list(map(limit_json, self.limits)),
            "whole_run": _total(self.whole_run),
            "peak_memory": _total(self.peak_memory),
            "peak_memory_refusal": self.memory_refusal,
            "network": self.network and self.network.to_json(),
            "critical_paths": [_critical_path(*each) for each in self.critical_paths],
            "over_ranks": [asdict(entry) for entry in self.over_ranks],
            "quantities": [_quantity(quantity) for quantity in self.quantities],
            "holes": [asdict(hole) | {"regions": list(hole.regions)} for hole in self.holes],
            "regions": [_region(entry) for entry in self.regions],
        }

    def json_text(self) -> str:
        """One region a line: quick to write, and still fit for grep and diff."""
        document = self.to_json()
        encode = json.JSONEncoder(allow_nan=False, check_circular=False).encode
        regions = ",\n  ".join(map(encode, document.pop("regions")))
        fields = "".join(f" {encode(name)}: {encode(value)},\n" for name, value in document.items())
        return f'{{\n{fields} "regions": [\n  {regions}\n ]\n}}\n'

    def to_dataframe(self) -> pandas.DataFrame:
        """One row a region, indexed by id."""
        try:
            import pandas
        except ImportError:
            raise InputError(f"a DataFrame needs pandas: {installing('pandas')}") from None
        rows = [
            {
                "id": entry.region.id,
                "callpath": entry.region.callpath,
                "name": entry.region.name,
                "kind": entry.region.kind,
                "file": entry.region.file,
                "line": entry.region.line,
                "verdict": entry.verdict,
                "cause": entry.cause,
                "hazard": entry.hazard,
                "expected": entry.expected and entry.expected.expr,
                **dict(zip(("prediction", "low", "high"), entry.prediction or (math.nan,) * 3, strict=True)),
                "share": entry.share,
                **{f"model.{metric}": model.expr for metric, model in entry.models.items()},
            }
            for entry in self.regions
        ]
        return pandas.DataFrame(rows, columns=None if rows else ["id"]).set_index("id")


def _plain(value: float) -> float:
    return int(value) if abs(value) < 1e15 and value == int(value) else value


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _prediction(prediction: Prediction | None) -> dict[str, float] | None:
    return None if prediction is None else {name: _finite(v) for name, v in prediction._asdict().items()}


def _outcome(outcome: Outcome | None) -> dict[str, float] | None:
    return _prediction(outcome) if isinstance(outcome, Prediction) else None


def _cause(cause: Growth) -> dict[str, Any]:
    site = cause.site._asdict() if cause.site else dict.fromkeys(Site._fields)
    return {"kind": cause.kind, **site, "expr": cause.expr, "certainty": cause.sure}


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


def limit_json(limit: Limit) -> dict[str, Any]:
    each = limit.obligation
    return {
        "kind": each.kind,
        "callpath": list(each.callpath),
        "file": each.file,
        "line": each.line,
        "what": each.what,
        "expr": each.expr,
        "limit": _plain(limit.limit),
        "first_p": limit.first_p,
        "value": _finite(limit.value),
        "source": each.source,
        "message": limit.sentence,
        "remedy": limit.remedy,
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
    return asdict(judgement) | {"holes": holes, "borne_out": entry.borne_out}


def _finding(finding: Finding) -> dict[str, Any]:
    return {
        "verdict": finding.verdict,
        "cause": finding.cause,
        "message": finding.message,
        "certainty": finding.certainty,
        "evidence": {name: _finite(value) for name, value in finding.evidence.items()},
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
        "views": list(entry.views),
        "verdict": entry.verdict,
        "cause": entry.cause,
        "hazard": entry.hazard,
        "hazard_reason": entry.hazard_reason,
        "causes": [_cause(cause) for cause in entry.causes],
        "waited": entry.waited or None,
        "waits_for": entry.waits_for and _place(entry.waits_for),
        "advice": entry.advice,
        "findings": [_finding(finding) for finding in entry.findings],
    }
