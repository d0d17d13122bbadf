"""The measurements that the page plots: along each axis, a few lines with the other parameters fixed."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from scalejudge.analyzer.data.experiment import Experiment, Metric
from scalejudge.analyzer.data.metrics import roles
from scalejudge.analyzer.data.regions import Region
from scalejudge.analyzer.modeling import Axis, ExperimentDesign

_LINES = 4


def rounded(value: float, digits: int = 4) -> float | None:
    return float(f"{value:.{digits}g}") if math.isfinite(value) else None


class PlotData:
    def __init__(self, experiment: Experiment) -> None:
        if experiment.io:
            experiment = _with_rows(experiment, experiment.io)
        self.experiment, self.design = (
            experiment,
            ExperimentDesign(experiment.parameters, experiment.points()),
        )
        self.lines = {axis.name: self._lines(axis) for axis in self.design.axes}
        self.points = sorted({point for lines in self.lines.values() for line in lines for point in line})
        self._row = {region.id: row for row, region in enumerate(experiment.regions)}
        self._metrics = {name: name for name in experiment.metrics} | roles(experiment.metrics)
        self._runs = [np.flatnonzero(self.design.point_of_run == point).tolist() for point in self.points]

    def _lines(self, axis: Axis) -> list[list[int]]:
        """The longest, and of those the largest and the smallest problems and some between."""
        design = self.design
        lines = [line[line >= 0].tolist() for line in design.sweeps(axis.index)]
        if max(map(len, lines)) == 1:  # a scattered design
            return sorted(lines, key=lambda line: -design.logs[line[0]].sum())[: 2 * _LINES - 1]
        least = min(3, max(map(len, lines)))
        lines = sorted(
            (line for line in lines if len(line) >= least), key=lambda line: -design.logs[line[-1]].sum()
        )
        return [lines[index] for index in sorted({round(x) for x in np.linspace(0, len(lines) - 1, _LINES)})]

    def design_document(self) -> dict[str, Any]:
        design, runs = self.design, self.experiment.runs
        position = {point: index for index, point in enumerate(self.points)}

        def named(values: Any) -> dict[str, float]:
            return dict(zip(design.parameters, map(float, values), strict=True))

        return {
            "points": [named(design.points[point]) for point in self.points],
            "crowded": [all(runs[run].oversubscribed for run in each) for each in self._runs],
            "landmarks": list(map(named, design.landmarks)),
            "axes": [
                {
                    "name": axis.name,
                    "isRanks": axis.is_ranks,
                    "low": axis.values[0],
                    "high": axis.values[-1],
                    "direction": named(axis.direction),
                    "lines": [[position[point] for point in line] for line in self.lines[axis.name]],
                }
                for axis in design.axes
            ],
        }

    def of(self, region: Region, metrics: list[str]) -> dict[str, list[Any]]:
        """By point: None, a value, or the median, least and greatest of the repetitions."""
        series = {}
        for name in filter(self._metrics.__contains__, metrics):
            values = self.experiment.metrics[self._metrics[name]].maximum[self._row[region.id]].tolist()
            series[name] = [_summary([values[run] for run in runs]) for runs in self._runs]
        return series


def _with_rows(profiles: Experiment, measured: Experiment) -> Experiment:
    """With those of the I/O. Each run of a point gets one of that point's logs."""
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


def _summary(values: list[float]) -> Any:
    known = sorted(filter(math.isfinite, values))
    if not known or known[0] == known[-1]:
        return rounded(known[0]) if known else None
    middle = (known[len(known) // 2] + known[(len(known) - 1) // 2]) / 2
    return [rounded(value, 3) for value in (middle, known[0], known[-1])]
