"""What counts look like along the sweeps of a design, and the noise model that follows from it.

A sweep is a set of runs that differ in one parameter alone. A count has no noise of its own. Its errors are
what a formula misses, and those recur from sweep to sweep.
"""

from __future__ import annotations

import numpy as np

from scalejudge.analyzer.data.arrays import Array, Mask
from scalejudge.analyzer.modeling.design import ExperimentDesign
from scalejudge.analyzer.modeling.scoring import NoiseModel, Observations

_EMPHASIS = 0.4  # the power of p by which larger runs weigh more
_ONE_RANK = 0.3  # the weight of a run on one rank, where programs take other paths
_FINEST_STEPS = 250
_FLOOR = 0.002**2
_HIDDEN_ERROR = 0.05


class Sweeps:
    """Values are series by points, with NaN where unknown."""

    def __init__(self, design: ExperimentDesign) -> None:
        self.design, self.ranks = design, design.rank_axis
        self._sweeps = {axis.index: design.sweeps(axis.index) for axis in design.axes}

    def along(self, values: Array, parameter: int) -> Array:
        sweeps = self._sweeps[parameter]
        return np.where(sweeps >= 0, values[:, sweeps], np.nan)

    def is_level(self, values: Array, parameter: int) -> Mask:
        """By series: whether it was seen at several values of the parameter, and is the very same at all."""
        along = self.along(values, parameter)
        high, low = np.fmax.reduce(along, axis=2), np.fmin.reduce(along, axis=2)
        compared = np.isfinite(along).sum(axis=2) > 1
        is_level: Mask = (~compared | (high - low <= 1e-12 * np.abs(high))).all(axis=1) & compared.any(axis=1)
        return is_level

    def ignores_ranks(self, values: Array) -> Mask:
        return self.is_level(values, self.ranks.index) if self.ranks else np.ones(len(values), dtype=bool)

    def step(self, values: Array, first: int = -2, last: int = -1) -> Array:
        """By series: the typical factor between two rank counts, by default the largest; 1 where unknown."""
        if self.ranks is None:
            return np.ones(len(values))
        along = self.along(values, self.ranks.index)
        before, after = along[:, :, first], along[:, :, last]
        known = (before > 0) & (after >= 0)
        steps = np.log(np.maximum(np.where(known, after, 1) / np.where(known, before, 1), 1e-9))
        typical: Array = np.exp(steps.sum(axis=1) / np.maximum(known.sum(axis=1), 1))
        return typical

    def last_doubling(self, values: Array) -> tuple[Array, float]:
        """The step up to the most ranks from half as many or fewer, and the factor in p that it spans.

        Over a shorter stretch, the slope of an irregular count is mostly chance.
        """
        if self.ranks is None:
            return np.ones(len(values)), 1.0
        counts = self.ranks.values
        first = max(sum(2 * count <= counts[-1] for count in counts) - 1, 0)
        return self.step(values, first), float(np.divide(counts[-1], counts[first]))

    def weighed(self, values: Array) -> tuple[Observations, Mask]:
        """The series made ready to fit, and the parameters that each changes with."""
        design, emphasis = self.design, np.ones(self.design.size)
        measured, values = np.nan_to_num(values), values.copy()
        if self.ranks:
            ranks = design.points[:, self.ranks.index]
            emphasis = np.maximum(ranks, 1) ** _EMPHASIS * np.where(ranks == 1, _ONE_RANK, 1)
            # Code that few ranks never reach says nothing there of how it grows.
            values[ranks < np.where(measured > 0, ranks, np.inf).min(axis=1, keepdims=True)] = np.nan
        varies = (design.distinct_values(np.isfinite(values)) > 1) & design.free
        for index, sweeps in self._sweeps.items():
            is_level, present = self.is_level(values, index), np.isfinite(self.along(values, index))
            varies[is_level, index] = False
            # Runs that repeat one fact count as one: the last.
            later = present[:, :, ::-1].cumsum(axis=2)[:, :, ::-1] > 1
            row, sweep, position = np.nonzero(present & later & is_level[:, None, None])
            values[row, sweeps[sweep, position]] = np.nan
        known = np.isfinite(values)
        size = known.sum(axis=1)
        emphasis = known * emphasis
        emphasis /= np.sqrt((emphasis**2).sum(axis=1) / size)[:, None]
        smallest = np.where(values > 0, values, np.inf).min(axis=1, keepdims=True)
        # What a formula misses recurs along the grid, so a point is worth less than a value of a parameter.
        worth = np.clip((design.distinct_values(known) * varies).sum(axis=1), size / 2, size)
        weight = emphasis / np.maximum(measured, smallest)
        noise = NoiseModel(
            worth=worth,
            repeated=np.zeros(len(values)),
            squares=np.zeros(len(values)),
            floor=np.full(len(values), _FLOOR),
            hidden=np.full(len(values), _HIDDEN_ERROR),
            precision=np.log(self._steps(measured, varies)),
        )
        return Observations(measured, weight, self._facts(values, varies), noise), varies

    def _facts(self, values: Array, varies: Mask) -> Array:
        ordered = np.sort(values, axis=1)
        distinct = 1 + (ordered[:, 1:] > ordered[:, :-1] * (1 + 1e-9)).sum(axis=1)
        facts: Array = np.minimum(np.isfinite(values).sum(axis=1), distinct + 1.0)
        if self.ranks is None or (self._sweeps[self.ranks.index] >= 0).sum(axis=1).max() < 2:
            return facts
        # Sweeps along p that are multiples of one another say one thing about p.
        along = self.along(values, self.ranks.index)
        along = along / np.fmax.reduce(along, axis=2, keepdims=True)
        differs = (np.fmax.reduce(along, axis=1) - np.fmin.reduce(along, axis=1) > 1e-9).any(axis=1)
        levels = self.design.distinct_values(np.isfinite(values))[:, self.ranks.index]
        return np.where(~differs & varies[:, self.ranks.index], np.minimum(facts, levels), facts)

    def _steps(self, values: Array, varies: Mask) -> Array:
        """The least number of equal steps that holds a series' values; along p, if it changes with p."""
        if self.ranks:
            sweep = max(self._sweeps[self.ranks.index], key=lambda sweep: ((sweep >= 0).sum(), sweep.max()))
            is_kept = np.isin(np.arange(self.design.size), sweep) | ~varies[:, self.ranks.index, None]
            values = values * (is_kept | ((sweep >= 0).sum() < 3))
        parts = values / np.maximum(values.max(axis=1, keepdims=True), 1e-300)
        steps = np.full(len(values), 4.0 * _FINEST_STEPS)
        for count in range(_FINEST_STEPS, 1, -1):
            steps[(np.abs(parts * count - np.round(parts * count)) < 1e-7).all(axis=1)] = count
        return steps
