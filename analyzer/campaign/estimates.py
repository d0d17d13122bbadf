"""What a run will cost: core-hours where runs were timed, and otherwise only which of two runs costs more."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.metrics import rank_parameter
from scalejudge.analyzer.data.normal_form import Evaluator, combine
from scalejudge.analyzer.data.parameters import THREADS
from scalejudge.analyzer.data.report import Report
from scalejudge.analyzer.growth.formula import is_over
from scalejudge.analyzer.modeling import ExperimentDesign
from scalejudge.analyzer.modeling.expansion import expand


@dataclass(frozen=True)
class Estimator:
    parameters: tuple[str, ...]
    code: Report | None = None
    runs: tuple[Experiment, Report] | None = None

    @property
    def in_core_hours(self) -> bool:
        return self.runs is not None and self.runs[1].metric == "time"

    def costs(self, points: Array) -> Array:
        counts_cores = [name in (rank_parameter(self.parameters), THREADS) for name in self.parameters]
        cores: Array = points[:, counts_cores].prod(axis=1)
        return (self._seconds(points) / 3600 if self.in_core_hours else self._work(points)) * cores

    def total(self, points: Sequence[Sequence[float]]) -> float:
        return float(self.costs(np.array(points)).sum()) if points else 0.0

    def _work(self, points: Array) -> Array:
        """The code's terms, all of equal weight. What it does not explain counts as linear."""
        texts = {e.expected.expr if e.expected else None for e in (self.code.regions if self.code else ())}
        known = sorted(text for text in texts if text and is_over(text, self.parameters))
        parts = {str(part): part for text in known for part in expand(text, self.parameters) or ()}
        work = 1 + sum(
            (np.abs(Evaluator(self.parameters, points)(part)) for part in parts.values()),
            np.zeros(len(points)),
        )
        if not self.code or self.code.holes:
            work += points[:, [name != rank_parameter(self.parameters) for name in self.parameters]].prod(
                axis=1
            )
        return np.asarray(work)

    def _seconds(self, points: Array) -> Array:
        """The sum of the regions' models, scaled to the time of the longest undisturbed runs."""
        assert self.runs is not None
        experiment, report = self.runs
        measured = experiment.points()
        total = combine(
            (1.0, entry.models["time"].terms) for entry in report.regions if "time" in entry.models
        )
        fitted = Evaluator(self.parameters, measured)(total)
        wall = np.array(
            [np.nan if run.oversubscribed else run.wall_time or np.nan for run in experiment.runs]
        )
        timed = np.isfinite(wall) & (fitted > 0)
        scale = wall[timed].sum() / fitted[timed].sum() if timed.any() else 1.0
        seconds = scale * np.maximum(Evaluator(self.parameters, points)(total), max(fitted.min(), 1e-9))
        # The models are blind to a parameter that the runs never varied on its own.
        design = ExperimentDesign(self.parameters, measured)
        seen = points if design.free.all() else np.array([design.nearest_seen(point) for point in points])
        return np.asarray(seconds * self._work(points) / self._work(seen))
