"""Where an experiment was measured: its distinct points, and the directions in which it can see growth."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from keyword import iskeyword

import numpy as np

from scalejudge.analyzer.data.arrays import Array, Indices, Mask
from scalejudge.analyzer.data.metrics import rank_parameter
from scalejudge.analyzer.data.normal_form import Evaluator
from scalejudge.analyzer.modeling.codes import CODES, factor_values

REACH = 8.0  # models are chosen to predict well at this multiple of the largest measured values
_LANDMARK_STEP = 16.0
_COUPLED = 0.995  # share of a parameter's variance, in logarithms, that others must explain


@dataclass(frozen=True)
class Axis:
    """A parameter that was varied on its own, with those that moved along with it."""

    index: int
    name: str
    direction: tuple[float, ...]  # every parameter grows as this power of the leading one
    values: tuple[float, ...]
    is_ranks: bool

    @property
    def last_step(self) -> float:
        """Between its two largest values, in logarithms."""
        return float(np.log(self.values[-1] / self.values[-2])) if self.values[-2] > 0 else 1.0


class ExperimentDesign:
    """`targets` are the points at which every model is to predict."""

    def __init__(self, parameters: Sequence[str], run_points: Array, targets: Array | None = None) -> None:
        self.parameters = tuple(parameters)
        self.dimensions = len(self.parameters)
        named = rank_parameter(self.parameters)
        self.ranks = self.parameters.index(named) if named else None  # which parameter counts the ranks
        points, index = np.unique(run_points, axis=0, return_inverse=True)
        self.points: Array = points
        self.size = len(points)
        self.point_of_run: Indices = index.reshape(-1)
        self.targets = np.empty((0, self.dimensions)) if targets is None else np.asarray(targets, float)
        self.free: Mask = np.zeros(self.dimensions, dtype=bool)
        self._offsets = np.zeros(self.dimensions)
        self._slopes = np.eye(self.dimensions)  # log x[j] = offsets[j] + sum(slopes[i, j] * log x[i])
        self._find_free_parameters()
        self.axes = tuple(
            Axis(
                i,
                name,
                tuple(self._slopes[i].tolist()),
                tuple(np.unique(points[:, i]).tolist()),
                i == self.ranks,
            )
            for i, name in enumerate(self.parameters)
            if self.free[i]
        )
        self.rank_axis = next((axis for axis in self.axes if axis.is_ranks), None)
        self._evaluators: dict[bytes, Evaluator] = {}

    def evaluator_at(self, points: Array) -> Evaluator:
        """Kept, since many models share their terms."""
        if (key := points.tobytes()) not in self._evaluators:
            self._evaluators[key] = Evaluator(self.parameters, points)
        return self._evaluators[key]

    @cached_property
    def logs(self) -> Array:
        """Points by parameters; a parameter that is not always positive is first shifted to start at 1."""
        return self.logarithms(self.points)

    def logarithms(self, points: Array) -> Array:
        lowest = self.points.min(axis=0)
        logs: Array = np.log(np.maximum(points + np.where(lowest > 0, 0, 1 - lowest), 1e-300))
        return logs

    def _find_free_parameters(self) -> None:
        for j in sorted(range(self.dimensions), key=lambda j: j != self.ranks):
            column = self.logs[:, j]
            basis = np.column_stack([np.ones(self.size), self.logs[:, self.free]])
            solution = np.linalg.lstsq(basis, column, rcond=None)[0]
            unexplained = np.sum((column - basis @ solution) ** 2)
            varies = np.ptp(column) > 0
            if varies and unexplained > (1 - _COUPLED) * np.sum((column - column.mean()) ** 2):
                self.free[j] = True
                continue
            self._slopes[j, j] = 0
            self._slopes[self.free, j] = np.round(solution[1:], 6) if varies else 0
            self._offsets[j] = solution[0]

    @property
    def has_plain_names(self) -> bool:
        """Whether a formula can hold the name of every parameter."""
        return all(name.isascii() and name.isidentifier() and not iskeyword(name) for name in self.parameters)

    @property
    def coupled(self) -> list[tuple[str, str]]:
        """Pairs of a leading parameter and one that only ever changed with it."""
        return [
            (axis.name, name)
            for axis in self.axes
            for j, name in enumerate(self.parameters)
            if j != axis.index and abs(axis.direction[j]) > 1e-3
        ]

    def nearest_seen(self, point: Array) -> Array:
        """`point`, with each fixed or coupled parameter at the value that the runs would have given it."""
        implied = np.exp(self._offsets + self.logarithms(point) @ self._slopes)
        implied = np.where(np.ptp(self.points, axis=0) == 0, self.points[0], implied)
        return np.where(self.free | np.isclose(implied, point, rtol=0.02), point, implied)

    @cached_property
    def largest(self) -> Array:
        """The measured point with the greatest product of parameters; the most ranks among equals."""
        best = np.lexsort((self.logs[:, 0], np.round(self.logs.sum(axis=1), 9)))[-1]
        return np.array(self.points[best])

    @property
    def landmarks(self) -> list[Array]:
        """The largest run, then a step beyond it along each axis. Intervals there sketch those elsewhere."""
        return [self.largest, *(self.largest * _LANDMARK_STEP ** np.array(a.direction) for a in self.axes)]

    @cached_property
    def columns(self) -> Array:
        """The measured points, then the far point by which models are chosen, then the targets."""
        return np.vstack([self.points, np.abs(self.points).max(axis=0) * REACH, self.targets])

    @cached_property
    def _factors(self) -> tuple[Array, Array, Mask]:
        table = np.empty((self.dimensions, CODES, len(self.columns)))
        scales, usable = np.ones(table.shape[:2]), np.zeros(table.shape[:2], dtype=bool)
        for i, column in enumerate(self.columns.T):
            distinct, index = np.unique(column, return_inverse=True)
            values = factor_values(distinct)
            largest = np.abs(values[:, np.unique(index[: self.size])]).max(axis=1)
            usable[i] = (largest > 1e-100) & (largest < 1e100)
            scales[i, usable[i]] = largest[usable[i]]
            values[~(np.isfinite(values) & usable[i, :, None])] = 0
            np.take(values / scales[i, :, None], index, axis=1, out=table[i])
        return table, scales, usable

    @property
    def table(self) -> Array:
        """Parameters by codes by columns: each factor's values, scaled to at most 1 where measured."""
        return self._factors[0]

    @property
    def usable(self) -> Mask:
        """Parameters by codes: whether a factor is defined at every measured point."""
        return self._factors[2]

    def term_values(self, codes: Indices) -> Array:
        """Scaled values of terms (the last axis of `codes`) at all columns."""
        values: Array = self.table[0][codes[..., 0]]
        for i in range(1, self.dimensions):
            values *= self.table[i][codes[..., i]]
        return values

    def term_scales(self, codes: Indices) -> Array:
        scales: Array = self._factors[1][np.arange(self.dimensions), codes].prod(axis=-1)
        return scales

    @cached_property
    def evaluate(self) -> Evaluator:
        """Gives a polynomial's values at all columns."""
        return Evaluator(self.parameters, self.columns)

    @cached_property
    def levels(self) -> list[Indices]:
        """For each parameter, the rank of each point's value among that parameter's values."""
        return [np.unique(column, return_inverse=True)[1] for column in self.points.T]

    def sweeps(self, parameter: int) -> Indices:
        """Sweeps by levels: the points that differ in this parameter alone, and -1 in the gaps."""
        others = self.free.copy()
        others[parameter] = False
        keys = np.column_stack([np.zeros(self.size), self.points[:, others]])
        sweep = np.unique(keys, axis=0, return_inverse=True)[1].reshape(-1)
        level = self.levels[parameter]
        table = np.full((sweep.max() + 1, level.max() + 1), -1, dtype=np.intp)
        table[sweep, level] = np.arange(self.size)
        return table

    def distinct_values(self, present: Mask) -> Indices:
        """Series by parameters: at how many values each series was measured."""
        seen = [present.astype(float) @ (level[:, None] == np.unique(level)) > 0 for level in self.levels]
        return np.stack([values.sum(axis=1) for values in seen], axis=1)

    def distances(self, present: Mask) -> Array:
        """Series by predictions by parameters: how far each lies outside the measured range, in logs."""
        inside = np.where(present[:, :, None], self.logs, np.nan)
        low, high = np.fmin.reduce(inside, axis=1)[:, None], np.fmax.reduce(inside, axis=1)[:, None]
        wanted = self.logarithms(self.columns[self.size :])
        outside: Array = np.nan_to_num(np.maximum(np.maximum(wanted - high, low - wanted), 0)) * self.free
        return outside
