"""A quantity's order, read off its counted trips. Where they fit no order on offer, there is no label."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.data.thresholds import NEIGHBOURS_SETTLE
from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.judge.choices import OfferedOrder
from scalejudge.analyzer.judge.open_loops import OpenLoop

FEWEST_RANKS = 65  # of the largest run; on fewer, a rank's neighbours pass for all the ranks
# How far a measured exponent may lie from an order's. A halo lowers that of a size by a part of it.
_IN_RANKS, _IN_A_SIZE, _LOST_TO_A_HALO = 0.15, 0.25, 0.1
_OFF_AN_AXIS = 1.25  # a factor, over all runs; much else creeps up with p
_SPARE_LEVELS = 4  # beyond log2(p)


class Labeller:
    """Compares exponents, since real sizes have halos and remainders that no formula of one term fits.

    These bend the counts of small runs, so that (n + 2)**3 passes for n**2. The exponent that counts is
    therefore the one between the two largest values of a parameter, while the others stay the same.
    """

    def __init__(self, experiment: Experiment) -> None:
        self._points = [run.point for run in experiment.runs]
        self._steps = {name: self._last_step(name) for name in experiment.parameters}
        regions = experiment.regions
        self._loops = {(regions[loop.region].id, loop.number): loop for loop in experiment.loops}

    def _last_step(self, name: str) -> tuple[int, int] | None:
        """The two runs. Those of p must both have all the neighbours that a rank can get."""
        least = NEIGHBOURS_SETTLE if name == RANKS else 1e-9
        steps = [
            ((high[name], low[name], sorted(high.items())), (before, after))
            for before, low in enumerate(self._points)
            for after, high in enumerate(self._points)
            if least <= low[name] <= high[name] / 1.25 and low | {name: high[name]} == high
        ]
        return max(steps)[1] if steps else None

    @property
    def can_label(self) -> bool:
        """A parameter that was not varied would be left out of every label."""
        step = self._steps.get(RANKS)
        return all(self._steps.values()) and bool(step and self._points[step[1]][RANKS] >= FEWEST_RANKS)

    def _exponents(self, sizes: Array) -> Array:
        steps = [(name, *step) for name, step in self._steps.items() if step]
        with np.errstate(all="ignore"):
            return np.array(
                [
                    np.log(sizes[after] / sizes[before])
                    / np.log(self._points[after][name] / self._points[before][name])
                    for name, before, after in steps
                ]
            )

    def _fits(self, trips: Array, text: str) -> bool:
        values = np.array([formula.evaluate(text, point) for point in self._points])
        if formula.names(text) == {RANKS} and "log2" not in text and text != RANKS:
            return bool(np.nanmax(trips / values) <= _OFF_AN_AXIS * np.nanmin(trips / values))
        own, is_size = self._exponents(values), np.array([name != RANKS for name in self._steps])
        above, room = self._exponents(trips) - own, np.where(is_size, _IN_A_SIZE, _IN_RANKS)
        return bool(((above < room) & (-above < room + is_size * _LOST_TO_A_HALO * own)).all())

    def order(self, trips: Array, choices: Sequence[OfferedOrder]) -> str | None:
        """If exactly one fits. Levels differ from a constant only in that they rise by whole trips."""
        fitting = {choice.formula for choice in choices if self._fits(trips, choice.formula)}
        logarithms = {text for text in fitting if "log2" in text}
        step = list(self._steps[RANKS] or ())
        fewer, more = trips[step]
        rises = (
            fewer % 1 == more % 1 == 0
            and fewer < more <= np.log2(self._points[step[1]][RANKS]) + _SPARE_LEVELS
        )
        fitting = logarithms if rises and logarithms else fitting - logarithms
        return fitting.pop() if len(fitting) == 1 else None

    def trips(self, loop: OpenLoop) -> Array | None:
        """Each time that its line is reached. None if it did not run, or has no counter."""
        keys = [(loop.path.region.id, each.number) for each in loop.factors if each.number is not None]
        counted = [self._loops[key] for key in keys if key in self._loops]
        if len(counted) < len(loop.factors):
            return None
        with np.errstate(all="ignore"):
            trips: Array = np.fmax.reduce([each.trips for each in counted]) / counted[0].entries
        return trips if np.isfinite(self._exponents(trips)).all() else None
