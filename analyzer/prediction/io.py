"""Models the I/O that Darshan logged. Its times are noisy, so they mostly only price the counts."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.metrics import IO_PER_RANK
from scalejudge.analyzer.data.model import Model, weighted_sum
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.data.prediction import Refusal, finite
from scalejudge.analyzer.data.region_report import RegionPrediction
from scalejudge.analyzer.data.regions import Expected
from scalejudge.analyzer.data.thresholds import LEAST_SLOPE
from scalejudge.analyzer.modeling import ExperimentDesign, fit, summarise
from scalejudge.analyzer.modeling.counts import fit_free_counts
from scalejudge.analyzer.modeling.design import REACH
from scalejudge.analyzer.support.units import MIB

FEWEST_VALUES = 3
MANY_CALLS, MANY_BYTES = 10_000, 64 * MIB
_SHORTEST = 0.1  # seconds; other jobs on the file system easily cause less
_SLOWER = 2.0  # times what the counts explain
_COST_RANGE = 0.5, 10.0  # a file system under load is rarely faster, and often far slower
_NOT_IN_CODE = Expected(None, None, "unknown", reason="it is measured by Darshan, and not read from the code")


class IoSlowdown(NamedTuple):
    """The same I/O takes longer at each of these rank counts."""

    ranks: list[float]
    factor: float


@dataclass(frozen=True)
class IoGrowth:
    """Of one group of files. Growth is judged at `far`: the target, unless that is near the runs."""

    rank_counts: int  # at which they were seen
    far: Mapping[str, float]
    value: Mapping[str, float]  # by metric
    power: Mapping[str, float]  # of p
    on_one_rank: str | None  # a metric that grows on the busiest rank, and to much
    slowdown: IoSlowdown | None


class IoModels:
    def __init__(self, measured: Experiment, at: dict[str, float], landmarks: list[Array]) -> None:
        self._measured, self._at = measured, at
        self._design = ExperimentDesign(
            measured.parameters, measured.points(), np.array([list(at.values()), *landmarks])
        )
        self._is_timed = np.array([not run.oversubscribed for run in measured.runs])
        self._models = {
            name: fit_free_counts(self._design, summarise(self._design, metric.maximum))
            for name, metric in measured.metrics.items()
            if name != "time"
        }
        self._times = np.where(self._is_timed, measured.metrics["time"].maximum, np.nan)
        self._free_times = fit(self._design, summarise(self._design, self._times))
        self._far, self._further = self._outlook()

    def _outlook(self) -> tuple[dict[str, float], dict[str, float]]:
        """Where growth is judged, and the same with twice the ranks."""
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

    def predict(self, row: int) -> tuple[RegionPrediction, IoGrowth]:
        measured = self._measured
        models = {name: model for name, models in self._models.items() if (model := models[row])}
        power = {name: self._power(model) for name, model in models.items()}
        value = {name: model.value(self._far) for name, model in models.items()}
        seen = zip(measured.runs, np.isfinite(measured.metrics["bytes"].maximum[row]), strict=True)
        rank_counts = len({run.point.get(RANKS, 1) for run, is_seen in seen if is_seen})
        is_enough = rank_counts >= FEWEST_VALUES
        growing = _growing_on_one_rank(value, power) if is_enough else None
        is_hazard = growing is not None and not models[growing].misfit
        time, basis = (
            self._priced(row, models),
            "one rank's I/O at its cost in the runs, as if the servers kept up",
        )
        slowdown = self._slowdown(row, time) if time and is_enough else None
        if slowdown:
            time, basis = self._free_times[row], "the I/O times alone"
        entry = RegionPrediction(
            measured.regions[row],
            _NOT_IN_CODE,
            {**models, "time": time} if time else models,
            finite(time.predictions[0]) if time else Refusal("the logs hold no time for this I/O"),
            basis if time else None,
            views=("counts", "time") if slowdown else ("counts",),
            hazard_reason="One rank's I/O grows as a power of p." if is_hazard else None,
        )
        return entry, IoGrowth(rank_counts, self._far, value, power, growing, slowdown)

    def _priced(self, row: int, models: Mapping[str, Model]) -> Model | None:
        from scipy.optimize import nnls  # slow to import

        metrics = self._measured.metrics
        times = metrics["time"].maximum[row]
        counts = np.array([metrics[name].maximum[row] for name in IO_PER_RANK]).T
        usable = times > 0
        if (usable & self._is_timed).any():
            usable &= self._is_timed
        if not usable.any():
            return None
        weighted = counts[usable] / times[usable, None]
        scales = np.maximum(weighted.max(axis=0), 1e-300)
        costs = nnls(weighted / scales, np.ones(usable.sum()))[0] / scales
        parts = [
            (float(cost), models[name]) for cost, name in zip(costs, IO_PER_RANK, strict=True) if cost > 0
        ]
        return weighted_sum(self._design.parameters, parts, *_COST_RANGE) if parts else None

    def _slowdown(self, row: int, priced: Model) -> IoSlowdown | None:
        """Time that outgrows the counts at every step of p, and is too long to be noise."""
        free = self._free_times[row]
        if free is None or free.misfit or self._power(free) < max(self._power(priced), 0) + LEAST_SLOPE:
            return None
        timed = zip(self._measured.runs, self._times[row], strict=True)
        runs = [(run.point, time) for run, time in timed if time > 0]
        steps = sorted({point[RANKS] for point, _ in runs})
        costs = [
            [time / priced.value(point) for point, time in runs if point[RANKS] == p and priced.value(point)]
            for p in steps
        ]
        if len(steps) <= FEWEST_VALUES or not all(costs) or max(time for _, time in runs) < _SHORTEST:
            return None
        medians = [float(np.median(each)) for each in costs]
        if medians != sorted(medians) or min(costs[-1]) < _SLOWER * max(costs[0]):
            return None
        return IoSlowdown(steps, medians[-1] / medians[0])


def _growing_on_one_rank(value: Mapping[str, float], power: Mapping[str, float]) -> str | None:
    for name in IO_PER_RANK:
        is_much = value[name] >= (MANY_BYTES if name == "bytes" else MANY_CALLS)
        # A line of log for each rank is many writes, and no data.
        if power[name] >= LEAST_SLOPE and is_much and (name != "operations" or value["bytes"] >= MIB):
            return name
    return None
