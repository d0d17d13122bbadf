"""Models a campaign's I/O, and adds to the main report what of it will not scale."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.optimize import nnls

from scalejudge.analyzer.darshan.faults import faults
from scalejudge.analyzer.data.experiment import Experiment, Metric
from scalejudge.analyzer.data.findings import Finding, RegionReport, dearest_first
from scalejudge.analyzer.data.model import Model, weighted_sum
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.data.prediction import Refusal, finite
from scalejudge.analyzer.data.regions import Expected
from scalejudge.analyzer.data.report import Report
from scalejudge.analyzer.data.target import parse_target
from scalejudge.analyzer.data.thresholds import LEAST_SLOPE
from scalejudge.analyzer.modeling import Design, fit, summarise
from scalejudge.analyzer.modeling.design import REACH
from scalejudge.analyzer.profiles.darshan.campaign import PER_RANK
from scalejudge.analyzer.support import units

_FEWEST_VALUES = 3
_SHORTEST = 0.1  # seconds; other jobs on the file system easily cause less
_SLOWER = 2.0  # times what the counts explain
_COST_DOUBT = 0.5, 10.0  # a file system under load is rarely faster, and often far slower
_NOT_IN_CODE = Expected(None, None, "unknown", reason="it is measured by Darshan, and not read from the code")


def add_io(report: Report, measured: Experiment) -> Report:
    with np.errstate(all="ignore"):
        entries = [*report.regions, *_IoStudy(measured, report).entries()]
    report.regions = dearest_first(entries)
    if report.experiment and report.experiment is not measured:
        report.experiment = _with_rows(report.experiment, measured)
    return report


def io_report(measured: Experiment, at: str | None) -> Report:
    """Where there are only logs."""
    points, names = measured.points(), measured.parameters
    target, formulas = parse_target(at, dict(zip(names, Design(names, points).largest.tolist(), strict=True)))
    values = {name: np.unique(column).tolist() for name, column in zip(names, points.T, strict=True)}
    report = Report(names, [], target, list(measured.warnings), runs=len(points), measured=values)
    return add_io(replace(report, at_formulas=formulas, experiment=measured), measured)


def _with_rows(profiles: Experiment, measured: Experiment) -> Experiment:
    """So that the page can plot the I/O. Each run of a point gets one of that point's logs."""
    columns, used = [], dict[int, int]()
    for run in profiles.runs:
        own = [at for at, other in enumerate(measured.runs) if other.point == run.point] or [-1]
        used[own[0]] = used.get(own[0], -1) + 1
        columns.append(own[used[own[0]] % len(own)])
    metrics = {}
    for name, metric in profiles.metrics.items():
        rows = np.full((len(measured.regions), len(measured.runs) + 1), np.nan)
        if name in measured.metrics:
            rows[:, :-1] = measured.metrics[name].maximum
        metrics[name] = Metric(np.vstack([metric.maximum, rows[:, columns]]))
    return replace(profiles, regions=[*profiles.regions, *measured.regions], metrics=metrics)


class _IoStudy:
    def __init__(self, measured: Experiment, report: Report) -> None:
        assert report.at is not None and report.experiment is not None
        self._measured, self._at, self._ties = measured, report.at, report.at_formulas
        landmarks = Design(report.parameters, report.experiment.points()).landmarks
        self._design = Design(
            measured.parameters, measured.points(), np.array([list(report.at.values()), *landmarks])
        )
        self._is_timed = np.array([not run.oversubscribed for run in measured.runs])
        self._models = {
            name: fit(self._design, summarise(self._design, metric.maximum), counts=True)
            for name, metric in measured.metrics.items()
            if name != "time"
        }
        self._times = np.where(self._is_timed, measured.metrics["time"].maximum, np.nan)
        self._free_times = fit(self._design, summarise(self._design, self._times))
        self._far, self._further = self._outlook()

    def _outlook(self) -> tuple[dict[str, float], dict[str, float]]:
        """Where growth is judged: at the target, unless that is near the runs; and at twice its ranks."""
        design = self._design
        axis = next((axis for axis in design.axes if axis.is_ranks), None)
        direction = dict(zip(design.parameters, axis.direction, strict=True)) if axis else {}

        def moved(point: dict[str, float], factor: float) -> dict[str, float]:
            return {name: value * factor ** direction.get(name, 0.0) for name, value in point.items()}

        far = moved(self._at, max(1.0, REACH * axis.values[-1] / self._at[RANKS]) if axis else 1.0)
        return far, moved(far, 2.0)

    def _power(self, model: Model) -> float:
        before, after = model.value(self._far), model.value(self._further)
        return math.log2(after / before) if before > 0 and after > 0 else 0.0

    def entries(self) -> Iterator[RegionReport]:
        for row, region in enumerate(self._measured.regions):
            models = {name: model for name, models in self._models.items() if (model := models[row])}
            entry = RegionReport(region, _NOT_IN_CODE, models, views=("counts",), verdict="unchecked")
            self._add_time(entry, row)
            present = np.isfinite(self._measured.metrics["bytes"].maximum[row])
            counts = np.unique(
                [
                    run.point.get(RANKS, 1)
                    for run, has in zip(self._measured.runs, present, strict=True)
                    if has
                ]
            )
            if len(counts) < _FEWEST_VALUES:
                told = f"These files were seen at {len(counts)} of the three values of p that a model needs."
                entry.findings = [Finding("inconclusive", told)]
            else:
                entry.findings = list(self._findings(entry, row, len(counts)))
            entry.verdict = entry.findings[0].verdict if entry.findings else entry.verdict
            remedies = (finding.evidence.get("remedy") for finding in entry.findings)
            entry.advice = next(filter(None, remedies), None)
            yield entry

    def _add_time(self, entry: RegionReport, row: int) -> None:
        """I/O times are noisy, so they only price the counts."""
        metrics = self._measured.metrics
        times, counts = (
            metrics["time"].maximum[row],
            np.array([metrics[name].maximum[row] for name in PER_RANK]).T,
        )
        entry.outcome = Refusal("the logs hold no time for this I/O")
        usable = times > 0
        if (usable & self._is_timed).any():
            usable &= self._is_timed
        if not usable.any():
            return
        weighted = counts[usable] / times[usable, None]
        scales = np.maximum(weighted.max(axis=0), 1e-300)
        costs = nnls(weighted / scales, np.ones(usable.sum()))[0] / scales
        parts = [
            (float(cost), entry.models[name]) for cost, name in zip(costs, PER_RANK, strict=True) if cost > 0
        ]
        if parts:
            entry.models["time"] = weighted_sum(self._design.parameters, parts, *_COST_DOUBT)
            entry.outcome = finite(entry.models["time"].predictions[0])
            entry.basis = "one rank's I/O at its cost in the runs, as if the servers kept up"

    def _findings(self, entry: RegionReport, row: int, values: int) -> Iterator[Finding]:
        power = {name: self._power(model) for name, model in entry.models.items()}
        found = []
        for fault in faults(entry.models, power, self._far):
            model = entry.models[fault.metric]
            if model.misfit:
                found.append(Finding("inconclusive", f"{fault.message} But no model fits: {model.misfit}."))
                continue
            fits = "exactly" if model.exact else f"within {max(model.residual, 0.01):.0%}"
            sure = f"Darshan's counts at {values} values of p fit the model {fits}."
            evidence = {"metric": fault.metric, "parameter": RANKS, "measured": model.expr}
            found.append(
                Finding("bottleneck", fault.message, "io", sure, evidence | {"remedy": fault.remedy})
            )
            if fault.metric in PER_RANK:
                entry.hazard_reason = "One rank's I/O grows as a power of p."
        yield from sorted(found or self._slowing(entry, row), key=lambda each: each.verdict != "bottleneck")

    def _slowing(self, entry: RegionReport, row: int) -> list[Finding]:
        """Time that outgrows the counts at every step of p, and is too long to be noise."""
        free, priced = self._free_times[row], entry.models.get("time")
        if (
            not (free and priced)
            or free.misfit
            or self._power(free) < max(self._power(priced), 0) + LEAST_SLOPE
        ):
            return []
        runs = [
            (run.point, time)
            for run, time in zip(self._measured.runs, self._times[row], strict=True)
            if time > 0
        ]
        steps = sorted({point[RANKS] for point, _ in runs})
        costs = [
            [time / priced.value(point) for point, time in runs if point[RANKS] == p and priced.value(point)]
            for p in steps
        ]
        if len(steps) <= _FEWEST_VALUES or not all(costs) or max(time for _, time in runs) < _SHORTEST:
            return []
        medians = [float(np.median(each)) for each in costs]
        if medians != sorted(medians) or min(costs[-1]) < _SLOWER * max(costs[0]):
            return []
        entry.models["time"], entry.outcome = free, finite(free.predictions[0])
        entry.basis = "the I/O times alone"
        entry.views = ("counts", "time")
        factor = units.number(medians[-1] / medians[0])
        told = f"The same I/O takes {factor} times as long at p={steps[-1]:g} as at p={steps[0]:g}."
        remedy = "The file system is saturated, or ranks wait for locks. Try `scalejudge io` on a large run."
        sure = f"It rises at each of {len(steps)} values of p, but other jobs share the file system."
        return [
            Finding("bottleneck", told, "io", sure, {"metric": "time", "parameter": RANKS, "remedy": remedy})
        ]
