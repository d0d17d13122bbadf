"""Turns repetitions into one value a point, with an estimate of each series' noise."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from scalejudge.analyzer.data.arrays import Array, Indices, Mask
from scalejudge.analyzer.modeling.design import ExperimentDesign

_OUTLIER_SIGMAS = 7.0
_OUTLIER_RATIO = 1.5  # a smaller deviation harms no model, however quiet the other runs
_BATCH_VALUES = 1 << 18


@dataclass(frozen=True)
class Samples:
    """Series by points."""

    mean: Array  # 0 where missing
    count: Array  # repetitions behind each mean
    variance: Array  # by series: relative, of one repetition; 0 without repetitions
    freedom: Array  # by series: degrees of freedom of `variance`
    outliers: tuple[tuple[int, int], ...] = ()  # series and run of each value left out
    literal: bool = False  # every digit counts: the smallest residual is still worth explaining

    def __len__(self) -> int:
        return len(self.mean)

    def take(self, series: Indices | slice) -> Samples:
        return Samples(
            self.mean[series],
            self.count[series],
            self.variance[series],
            self.freedom[series],
            (),
            self.literal,
        )

    def keeping(self, points: Mask) -> Samples:
        return replace(self, count=self.count * points)

    @cached_property
    def present(self) -> Mask:
        return self.count > 0

    @cached_property
    def size(self) -> Array:
        size: Array = self.present.sum(axis=1).astype(float)
        return size

    @cached_property
    def repetitions(self) -> Array:
        typical: Array = np.maximum(self.count.sum(axis=1) / np.maximum(self.size, 1), 1)
        return typical

    @cached_property
    def noise(self) -> Array:
        """The relative variance of a typical point's mean."""
        return self.variance / self.repetitions

    @cached_property
    def weight(self) -> Array:
        """Makes residuals relative. A zero is weighed like the series' smallest other value."""
        magnitude = np.abs(self.mean) * self.present
        smallest = np.where(magnitude > 0, magnitude, np.inf).min(axis=1, keepdims=True)
        floor = np.maximum(np.where(np.isfinite(smallest), smallest, 1.0), 1e-100)
        weight: Array = np.sqrt(self.count / self.repetitions[:, None]) / np.maximum(magnitude, floor)
        return weight


def summarise(design: ExperimentDesign, values: Array) -> Samples:
    """`values` is series by runs, with NaN for what is missing."""
    order = np.argsort(design.point_of_run, kind="stable")
    point = design.point_of_run[order]
    repetition = np.arange(len(point)) - np.searchsorted(point, point)
    runs = np.full((design.size, repetition.max() + 1), -1, dtype=np.intp)
    runs[point, repetition] = order
    step = max(1, _BATCH_VALUES // runs.size)
    starts = range(0, max(len(values), 1), step)
    parts = [_summarise(values[start : start + step], runs, start) for start in starts]
    return Samples(
        np.concatenate([part.mean for part in parts]),
        np.concatenate([part.count for part in parts]),
        np.concatenate([part.variance for part in parts]),
        np.concatenate([part.freedom for part in parts]),
        tuple(outlier for part in parts for outlier in part.outliers),
    )


def _summarise(values: Array, runs: Indices, first_series: int) -> Samples:
    grouped = values[:, runs]
    valid = np.isfinite(grouped) & (runs >= 0)
    outlying = _outlying(np.where(valid, grouped, np.nan))
    valid &= ~outlying
    grouped = np.where(valid, grouped, 0.0)
    count = valid.sum(axis=2).astype(float)
    mean = grouped.sum(axis=2) / np.maximum(count, 1)
    relative = (grouped - mean[:, :, None]) * valid / np.where(mean == 0, 1, mean)[:, :, None]
    freedom = (np.maximum(count - 1, 0) * (mean != 0)).sum(axis=1)
    variance = (relative**2).sum(axis=(1, 2)) / np.maximum(freedom, 1)
    series, point, repetition = np.nonzero(outlying)
    outliers = zip((series + first_series).tolist(), runs[point, repetition].tolist(), strict=True)
    return Samples(mean, count, np.where(variance < 1e-24, 0, variance), freedom, tuple(outliers))


def quantile(values: Array, fraction: float) -> Array:
    """Along the last axis, ignoring NaN; the lower of two neighbours. Far faster than `nanquantile`."""
    position = (np.maximum(np.isfinite(values).sum(axis=-1, keepdims=True) - 1, 0) * fraction).astype(np.intp)
    return np.take_along_axis(np.sort(values, axis=-1), position, axis=-1)[..., 0]


def _outlying(grouped: Array) -> Mask:
    """Repetitions far from their point's median. Of two, the larger is blamed: disturbances only add."""
    if grouped.shape[2] < 2 or not len(grouped):
        return np.zeros(grouped.shape, dtype=bool)
    logs = np.log(np.where(grouped > 0, grouped, np.nan))
    deviation = np.abs(logs - quantile(logs, 0.5)[:, :, None])
    # Each point's median is one of its values, whose deviation of zero says nothing about the spread.
    others = np.sort(deviation, axis=2)[:, :, 1:].reshape(len(grouped), -1)
    evidence = np.isfinite(others).sum(axis=1)
    sigmas = _OUTLIER_SIGMAS * (1 + 8 / np.maximum(evidence, 1))
    limit = np.maximum(sigmas * quantile(others, 0.5) / 0.8, np.log(_OUTLIER_RATIO))
    outlying: Mask = (deviation > limit[:, None, None]) & (evidence >= 4)[:, None, None]
    return outlying
