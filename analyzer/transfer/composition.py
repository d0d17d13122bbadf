"""Splits each region's time on the studied machine into computation, latency and bandwidth."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.optimize import lsq_linear

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.metrics import rank_parameter, roles
from scalejudge.analyzer.data.network import Network
from scalejudge.analyzer.data.report import Report
from scalejudge.analyzer.growth import mpi_costs
from scalejudge.analyzer.modeling import ExperimentDesign, summarise
from scalejudge.analyzer.prediction.measurements import START_AND_END
from scalejudge.analyzer.support.errors import InputError

RESOURCES = ("computation", "latency", "bandwidth")
COMPUTATION, LATENCY, BANDWIDTH = range(3)
_RESOURCE_OF = np.array(
    [LATENCY, LATENCY, BANDWIDTH, BANDWIDTH, LATENCY, BANDWIDTH, COMPUTATION, COMPUTATION]
)
_OWN = 4  # of those kinds of work, the first are the call's own
_SLOWEST_BYTE = 1e-8  # seconds; without a limit, small messages' bytes would pass for their latency
_FEWEST_POINTS = 4


@dataclass(frozen=True)
class Snapshot:
    """The studied machine at one point. Arrays are by region."""

    mean: Array  # time, over ranks
    most: Array  # on the busiest rank
    calls: Array
    bytes: Array
    ranks: float
    wall: float
    is_measured: bool


def mean_times(experiment: Experiment) -> Array:
    """Regions by runs. Means add up to the run, where maxima do not."""
    if (name := roles(experiment.metrics).get("time")) is None:
        raise InputError(f"{experiment.runs[0].origin}: holds no metric named time")
    metric = experiment.metrics[name]
    starts = np.array([region.name in START_AND_END for region in experiment.regions])
    return np.where(
        starts[:, None], 0.0, np.nan_to_num(metric.maximum if metric.mean is None else metric.mean)
    )


class TimeComposition:
    def __init__(self, experiment: Experiment, report: Report) -> None:
        self.experiment, self.report, self.regions = experiment, report, experiment.regions
        self.is_mpi = np.array([region.kind == "mpi" for region in self.regions])
        self._latencies = np.array([mpi_costs.latency(region.name) for region in self.regions])
        self._ranks = rank_parameter(experiment.parameters)
        self.grid = self._measured()
        if len(self.grid) < _FEWEST_POINTS:
            raise InputError(
                f"{experiment.runs[0].origin}: the study has {len(self.grid)} points with a core for each"
                f" rank; it needs at least {_FEWEST_POINTS}, and comes first on the command line"
            )
        self._last = self.grid[max(self.grid, key=lambda point: (self.grid[point].ranks, np.prod(point)))]
        self._weights = self._fit()

    def _measured(self) -> dict[tuple[float, ...], Snapshot]:
        experiment, named = self.experiment, roles(self.experiment.metrics)
        design, means = ExperimentDesign(experiment.parameters, experiment.points()), mean_times(experiment)
        usable = np.array([not run.oversubscribed for run in experiment.runs])
        walls = np.array(
            [[run.wall_time or total for run, total in zip(experiment.runs, means.sum(axis=0), strict=True)]]
        )
        tables = [
            means,
            *(
                experiment.metrics[named[role]].maximum if role in named else 0 * means
                for role in ("time", "visits", "bytes")
            ),
            walls,
        ]
        mean, most, calls, moved, wall = (
            summarise(design, np.where(usable, table, np.nan)).mean for table in tables
        )
        return {
            tuple(point): Snapshot(
                mean[:, i],
                most[:, i],
                calls[:, i],
                moved[:, i],
                self._count(self.named(point)),
                wall[0, i],
                True,
            )
            for i, point in enumerate(design.points.tolist())
            if wall[0, i] > 0
        }

    def named(self, point: tuple[float, ...] | list[float]) -> dict[str, float]:
        return dict(zip(self.experiment.parameters, point, strict=True))

    def _count(self, point: Mapping[str, float]) -> float:
        return point[self._ranks] if self._ranks else 1.0

    def at(self, point: Mapping[str, float]) -> Snapshot:
        """As measured there, or else from the models."""
        if measured := self.grid.get(tuple(point[name] for name in self.experiment.parameters)):
            return measured
        entries = {entry.region.id: entry.models for entry in self.report.regions}
        most, calls, moved = (
            np.nan_to_num(
                [m[name].value(point) if name in (m := entries.get(r.id, {})) else 0.0 for r in self.regions]
            )
            for name in ("time", "visits", "bytes")
        )
        last, ranks = self._last, self._count(point)
        evenness = last.mean / np.where(last.most > 0, last.most, np.inf)
        mean = most * np.where(
            evenness < 2 / last.ranks, np.minimum(evenness * last.ranks / ranks, 1), evenness
        )
        whole = self.report.whole_run
        wall = whole.model.value(point) if whole else float(mean.sum())
        return Snapshot(mean, most, calls, moved, ranks, wall, False)

    def _amounts(self, at: Snapshot) -> Array:
        """Regions by kinds of work, in the order of _RESOURCE_OF. A call may also wait for others' work."""
        steps = max(np.log2(at.ranks), 1.0)
        latency = np.select([self._latencies == "p", self._latencies == "log2(p)"], [at.ranks, steps], 1.0)
        imbalance = np.clip(1 - at.mean / np.where(at.most > 0, at.most, np.inf), 0, 1) * self.is_mpi
        own = [at.calls * latency, at.calls, at.bytes, at.bytes * np.where(latency > 1, steps, 0)]
        others = [
            (imbalance * at.calls).sum() - imbalance * at.calls,
            (self.is_mpi * at.bytes).sum() - at.bytes,
            np.full(len(latency), ((at.most - at.mean) * ~self.is_mpi).sum()),
            np.full(len(latency), (at.mean * ~self.is_mpi).sum()),
        ]
        return np.maximum(np.column_stack([*own, *others]), 0)

    def _fit(self) -> Array:
        """Regions by kinds of work: the seconds that a unit takes, none of them negative."""
        amounts = np.stack([self._amounts(at) for at in self.grid.values()], axis=1)
        times = np.column_stack([at.mean for at in self.grid.values()])
        weights, constant_size = np.zeros((len(self.regions), len(_RESOURCE_OF))), []
        for row in np.flatnonzero(self.is_mpi & (times > 0).any(axis=1)).tolist():
            seen = times[row] > 0
            design = amounts[row, seen] / times[row, seen, None]
            sizes = amounts[row, seen, 2] / np.maximum(amounts[row, seen, 1], 1)
            scale = np.maximum(design.max(axis=0), 1e-300)
            limit = np.where(_RESOURCE_OF == BANDWIDTH, _SLOWEST_BYTE, np.inf) * scale + 1e-300
            # A slight price on others' work lets a call's own explain it wherever that can.
            price = np.diag(0.05 * (np.arange(len(scale)) >= _OWN))
            wanted = np.concatenate([np.ones(len(design)), np.zeros(len(scale))])
            fitted = lsq_linear(np.vstack([design / scale, price]), wanted, (0, limit), method="bvls")
            weights[row] = fitted.x / scale
            if sizes.max() < 1.5 * sizes.min():
                constant_size.append(row)
        # Where every message has one size, a region's exclusive times cannot part its bytes from its calls.
        known = [
            weight for row, weight in enumerate(weights[:, 2].tolist()) if weight and row not in constant_size
        ]
        for row in constant_size:
            own = amounts[row, :, :_OWN].sum(axis=0)
            spent = float(own @ weights[row, :_OWN])
            by_bytes = min(own[2] * (float(np.median(known)) if known else 1 / Network.bandwidth), spent)
            weights[row, :_OWN] = [(spent - by_bytes) / max(own[0], 1), 0, by_bytes / own[2], 0]
        return weights

    def fractions(self, at: Snapshot) -> Array:
        """Regions by resources; each row adds up to 1."""
        parts = (self._amounts(at) * self._weights) @ np.eye(len(RESOURCES))[_RESOURCE_OF]
        unexplained = parts.sum(axis=1) <= 0
        parts[unexplained, np.where(self.is_mpi, LATENCY, COMPUTATION)[unexplained]] = 1
        return np.asarray(parts / parts.sum(axis=1, keepdims=True))

    def shares(self, at: Snapshot) -> Array:
        """Of the whole run, by resource."""
        return np.asarray(at.mean @ self.fractions(at) / max(at.mean.sum(), 1e-300))

    def telling_points(self) -> dict[tuple[float, ...], str]:
        """For each resource, the cheapest point at which it weighs nearly as much as it ever does."""
        shares = {point: self.shares(at) for point, at in self.grid.items()}
        chosen: dict[tuple[float, ...], str] = {}
        for resource in (BANDWIDTH, LATENCY, COMPUTATION):
            left = [point for point in shares if point not in chosen]
            best = max(shares[point][resource] for point in left)
            good = (point for point in left if shares[point][resource] >= 0.85 * best)
            chosen[min(good, key=lambda point: self.grid[point].wall * self.grid[point].ranks)] = RESOURCES[
                resource
            ]
        return chosen
