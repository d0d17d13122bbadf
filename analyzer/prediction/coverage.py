"""What the runs did not vary enough, which runs would help, and predictions beyond their reach."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scalejudge.analyzer.data.arrays import Array, Mask
from scalejudge.analyzer.data.metrics import rank_parameter
from scalejudge.analyzer.data.model import Model
from scalejudge.analyzer.data.normal_form import Evaluator
from scalejudge.analyzer.data.prediction import Prediction
from scalejudge.analyzer.data.region_report import Runs
from scalejudge.analyzer.data.regions import Expected
from scalejudge.analyzer.data.thresholds import NEIGHBOURS_SETTLE
from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.growth.terms import terms_in
from scalejudge.analyzer.modeling import Axis
from scalejudge.analyzer.prediction.measurements import Measurements

_RANK_COUNTS = sorted({round(2 ** (step / 4)) for step in range(4, 97)})


@dataclass(frozen=True)
class SeriesCoverage:
    """What the points of one series can tell."""

    values: dict[str, int]  # how many each varied parameter took
    seen: dict[str, float]  # `at`, with each parameter that these points did not vary as they had it
    unseen: tuple[str, ...]  # where `seen` differs from `at`


class Coverage:
    def __init__(self, data: Measurements) -> None:
        self.data, self.design = data, data.design
        self._runs: dict[tuple[Axis, int, bool], Runs] = {}
        self._reaches: dict[bytes, SeriesCoverage] = {}

    def reach(self, present: Mask) -> SeriesCoverage:
        key = present.tobytes()
        if key not in self._reaches:
            data, design = self.data, self.design
            seen = data.named(design.nearest_seen(design.targets[0]))
            values = {}
            for axis in design.axes:
                measured = np.unique(design.points[present, axis.index])
                values[axis.name] = len(measured)
                if len(measured) == 1:
                    seen[axis.name] = float(measured[0])
            self._reaches[key] = SeriesCoverage(
                values, seen, tuple(name for name in seen if seen[name] != data.at[name])
            )
        return self._reaches[key]

    @cached_property
    def distances(self) -> Array:
        """By parameter: how far the target lies beyond the runs, in logarithms."""
        distances: Array = self.design.distances(np.ones((1, self.design.size), dtype=bool))[0, 1]
        return distances

    def _base(self, axis: Axis, for_counts: bool) -> dict[str, float]:
        """A count is as good in the smallest run, unless more ranks would then have nothing to do."""
        design = self.design
        counting = self.data.counts
        if not for_counts or (axis.is_ranks and not (counting and counting.is_strong is False)):
            return self.data.named(design.largest)
        is_last = design.points[:, axis.index] == axis.values[-1]
        if (
            design.rank_axis
            and not axis.is_ranks
            and (is_last & (design.levels[design.rank_axis.index] > 0)).any()
        ):
            is_last &= design.points[:, design.rank_axis.index] > 1  # one rank sends no message
        return self.data.named(design.points[np.where(is_last, design.logs.sum(axis=1), np.inf).argmin()])

    def _along(self, axis: Axis, values: list[float], for_counts: bool) -> Runs:
        base = self._base(axis, for_counts)
        return tuple(
            {
                name: _rounded(value * (next_value / base[axis.name]) ** u) if u else value
                for (name, value), u in zip(base.items(), axis.direction, strict=True)
            }
            for next_value in values
        )

    def further_runs(self, axis: Axis | None = None, count: int = 2, for_counts: bool = False) -> Runs:
        """Larger runs that continue the series of an axis; by default, of the one with the fewest values."""
        if not self.design.axes:
            largest = self.data.named(self.design.largest)
            return tuple(largest | {name: value * 2**k} for name, value in largest.items() for k in (1, 2))
        axis = axis or min(self.design.axes, key=lambda axis: len(axis.values))
        if (key := (axis, count, for_counts)) not in self._runs:
            self._runs[key] = self._along(axis, _continued(axis.values, count), for_counts)
        return self._runs[key]

    def runs_past_neighbours(self) -> Runs:
        """Two more rank counts, on which a rank has all the neighbours that it will ever have."""
        ranks = self.data.ranks
        assert ranks is not None
        values = [value for value in _continued(ranks.values, 12) if value >= NEIGHBOURS_SETTLE]
        return self._along(ranks, values[:2], for_counts=True)

    def runs_varying(self, name: str, for_counts: bool) -> Runs:
        """For a parameter of which a region was measured at one value, or that only moved with another."""
        if axis := next((axis for axis in self.design.axes if axis.name == name), None):
            return self.further_runs(axis, for_counts=for_counts)
        largest = self.data.named(self.design.largest)
        factors = (1 / 2, 1 / 4) if any(name == other for _, other in self.design.coupled) else (2, 4)
        return tuple(largest | {name: _rounded(largest[name] * factor)} for factor in factors)

    def extended(
        self, prediction: Prediction, reach: SeriesCoverage, expected: Expected | None
    ) -> Prediction | None:
        """Carries a prediction over to values of parameters that the runs did not vary, if the code can."""
        if not reach.unseen:
            return prediction
        at = self.data.at
        # A recorded size says nothing of a parameter that the runs did not vary.
        if (
            expected
            and not expected.sizes
            and expected.expr
            and formula.is_over(expected.expr, self.data.parameters)
        ):
            ratios = [
                _ratio(term, reach.seen, at)
                for term in (expected.expr, *map(str, terms_in(expected.expr) or ()))
            ]
            if all(0 < ratio < math.inf for ratio in ratios):
                low = min(*ratios, 1.0) if expected.bound == "upper" else min(ratios)
                return prediction.scaled(ratios[0], low / 2, max(ratios) * 2)
        return None


def _ratio(text: str, before: dict[str, float], after: dict[str, float]) -> float:
    return formula.evaluate(text, after) / (formula.evaluate(text, before) or math.nan)


def _rounded(value: float) -> float:
    return round(value) if value >= 2 else float(f"{value:.3g}")


def _continued(values: tuple[float, ...], count: int) -> list[float]:
    """Cubes go on as cubes and squares as squares, since many codes accept no other rank count."""
    for degree in (3, 2):
        roots = [round(abs(value) ** (1 / degree)) for value in values]
        if [root**degree for root in roots] == list(values) and set(np.diff(roots)) == {1}:
            return [float((roots[-1] + step) ** degree) for step in range(1, count + 1)]
    factor = min(max(values[-1] / values[-2], 1.5), 4.0) if values[-2] > 0 else 2.0
    return [max(values[-1], 1e-9) * factor**step for step in range(1, count + 1)]


def best_rank_count(model: Model, at: dict[str, float]) -> int | None:
    """Where a time that first falls with p turns upward."""
    if len(model.terms) < 2 or model.misfit or not (ranks := rank_parameter(model.parameters)):
        return None
    factors = [term[model.parameters.index(ranks)] for term in model.terms]
    if not any(f.power < 0 for f in factors) or not any((f.power, f.log) > (0, 0) for f in factors):
        return None

    def times(counts: list[int]) -> Array:
        points = [[count if name == ranks else at[name] for name in model.parameters] for count in counts]
        return np.maximum(Evaluator(model.parameters, np.array(points, dtype=np.float64))(model.terms), 0)

    best = _RANK_COUNTS[int(times(_RANK_COUNTS).argmin())]
    lowest, beyond = times([best, 32 * best])
    if best in (_RANK_COUNTS[0], _RANK_COUNTS[-1]) or not beyond > 1.2 * lowest:
        return None  # a time that only levels off has no best count worth naming
    nearby = sorted({round(best * 2 ** (step / 128)) for step in range(-32, 33)})
    return nearby[int(times(nearby).argmin())]
