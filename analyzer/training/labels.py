"""A quantity's order, read off its counted trips. Where they fit no order on offer, there is no label."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from scalejudge.analyzer.data.arrays import Array, Mask
from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.data.regions import Quantity
from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.judge.choices import OfferedOrder

_FEWEST_RUNS = 6
_FARTHEST, _MARGIN = 0.35, 0.03  # in exponents: of the nearest order, and by which it must beat the next
_FARTHEST_OVERALL = 0.65
_LEAST_RANKS = (27, 8, 2, 1)  # the first that leaves enough runs; on fewer, a rank still gains neighbours


class Labeller:
    """Compares exponents, since real sizes have halos and remainders that no formula of one term fits.

    These bend the counts of small runs, so that (n + 2)**3 passes for n**2. The exponent that counts is
    therefore the one at the largest sizes, and the one over all runs must only not contradict it.
    """

    def __init__(self, experiment: Experiment) -> None:
        self._points, self._logs = (
            [run.point for run in experiment.runs],
            np.log(experiment.points().clip(1e-9)),
        )
        self._names = experiment.parameters
        ranks = np.array([point.get(RANKS, 1) for point in self._points])
        self._used = next(filter(self._spans, (ranks >= least for least in _LEAST_RANKS)), ranks > 0)
        regions = experiment.regions
        self._loops = {(regions[loop.region].id, loop.number): loop for loop in experiment.loops}

    @property
    def can_label(self) -> bool:
        """A parameter that was not varied would be left out of every label."""
        return len(self._points) >= _FEWEST_RUNS and all(len(set(column)) >= 3 for column in self._logs.T)

    def _spans(self, runs: Mask) -> bool:
        table = np.column_stack([np.ones(runs.sum()), self._logs[runs]])
        return len(table) > 0 and np.linalg.matrix_rank(table) == table.shape[1]

    def _exponents(self, sizes: Array, runs: Mask) -> tuple[Array, Array]:
        """Between the two largest values of each size, and over all runs."""
        logs, counts = self._logs[runs], np.log(sizes[runs])
        straight = table = np.column_stack([np.ones(len(logs)), logs])
        for name, column in zip(self._names, logs.T, strict=True):
            bent = np.column_stack([table, (column - np.unique(column)[-2:].mean()) ** 2])
            if name != RANKS and np.linalg.matrix_rank(bent) == bent.shape[1]:
                table = bent
        at_top, overall = (np.linalg.lstsq(each, counts, rcond=None)[0] for each in (table, straight))
        return at_top[1 : len(overall)], overall[1:]

    def _nearest(self, sizes: Array, choices: Sequence[OfferedOrder]) -> tuple[float, str] | None:
        runs = self._used & np.isfinite(sizes) & (sizes > 0)
        if not self._spans(runs):
            return None
        measured, distances = np.array(self._exponents(sizes, runs)), {}
        for _, text in choices:
            values = np.array([formula.evaluate(text, point) for point in self._points]).clip(1e-9)
            distances[text] = np.abs(self._exponents(values, runs) - measured).max(axis=1)
        (best, (nearest, overall)), (_, (runner_up, _)), *_ = sorted(
            distances.items(), key=lambda pair: pair[1][0]
        )
        is_clear = nearest < _FARTHEST and overall < _FARTHEST_OVERALL and runner_up > 2 * nearest + _MARGIN
        return (float(nearest), best) if is_clear else None

    def order(self, readings: Sequence[Array], choices: Sequence[OfferedOrder]) -> str | None:
        """Of the reading that fits an order best."""
        return min(filter(None, (self._nearest(sizes, choices) for sizes in readings)), default=(0, None))[1]

    def readings(self, quantities: Sequence[Quantity]) -> list[Array]:
        """The mean trips of their busiest loop, and the size behind them. An offset bends one of the two."""
        counted = [
            (self._loops[each.region, each.number], each)
            for quantity in quantities
            for each in quantity.loops
            if (each.region, each.number) in self._loops
        ]
        if not counted:
            return []
        loop, bound = max(counted, key=lambda pair: np.nansum(pair[0].trips))
        with np.errstate(all="ignore"):
            return [trips := loop.trips / loop.entries, trips - bound.offset]
