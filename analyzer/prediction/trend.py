"""Tests whether the time of a unit of work grows with a parameter, in all regions at once."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from scalejudge.analyzer.data.arrays import Array, Mask
from scalejudge.analyzer.modeling import Axis, ExperimentDesign, Samples
from scalejudge.analyzer.modeling.solver import regress

_TOLERATED = 1.1  # the null hypothesis: at most this much growth over the measured range


@dataclass(frozen=True)
class Trend:
    """By region, along one axis. Growth is a factor over the measured range."""

    axis: Axis
    tested: Mask
    growth: Array
    low: Array  # 90% interval
    high: Array
    p_value: Array
    growth_in_large_runs: Array  # where the other parameters are large, and fixed overheads small
    growth_at_the_end: Array  # at the rate of the upper half of this axis, if that has two values of four


def find_trends(design: ExperimentDesign, samples: Samples, work: Array) -> list[Trend]:
    """Regresses log(time / work) on the logarithms of the parameters."""
    valid = samples.present & (samples.mean > 0) & (np.nan_to_num(work) > 0)
    if not valid.any():
        return []
    from scipy.special import stdtr, stdtrit  # slow to import, and plain timings never get here

    ratio = np.log(np.where(valid, samples.mean, 1) / np.where(valid, work, 1))
    weight = np.sqrt(samples.count) * valid
    values = design.distinct_values(valid)
    trends = []
    for axis in design.axes:
        slope, unit_error, squares, spare = regress(design, axis, ratio, weight)
        between = squares / np.maximum(spare, 1)
        # Repetitions help to estimate the error only while the points scatter no more than they do.
        within = samples.freedom * ((between < 3 * samples.variance) | (spare < 1))
        freedom = np.maximum(spare, 0) + within
        variance = (squares + within * samples.variance) / np.maximum(freedom, 1)
        position = np.where(valid, design.logs[:, axis.index], np.nan)
        span = np.nan_to_num(np.fmax.reduce(position, axis=1) - np.fmin.reduce(position, axis=1))
        tested = (values[:, axis.index] >= 3) & (freedom >= 1) & (unit_error > 0)
        effect, error = slope * span, np.sqrt(variance) * unit_error * span + 1e-9
        margin = stdtrit(np.maximum(freedom, 1), 0.95) * error
        p_value = np.where(tested, stdtr(np.maximum(freedom, 1), (np.log(_TOLERATED) - effect) / error), 1.0)

        others = design.logs[:, design.free].sum(axis=1) - design.logs[:, axis.index]
        middle = np.nanmedian(np.where(valid | ~valid.any(axis=1, keepdims=True), others, np.nan), axis=1)
        large, estimable, _, _ = regress(design, axis, ratio, weight * (others >= middle[:, None] - 1e-9))
        late = np.where(estimable > 0, large * span, effect)
        upper = design.levels[axis.index] >= len(axis.values) // 2
        rate, estimable, _, _ = regress(design, axis, ratio, weight * upper)
        end = np.where((estimable > 0) & (values[:, axis.index] >= 4), rate * span, effect)
        growth, low, high, late, end = np.exp(
            np.clip([effect, effect - margin, effect + margin, late, end], -50, 50)
        )
        trends.append(Trend(axis, tested, growth, low, high, p_value, late, end))
    return trends


def adjusted(p_values: Array) -> Array:
    """Benjamini and Hochberg's adjustment: the lowest false discovery rate at which each test passes."""
    order = np.argsort(p_values)
    ranked = p_values[order] * len(order) / np.arange(1, len(order) + 1)
    result = np.empty(len(order))
    result[order] = np.minimum(np.minimum.accumulate(ranked[::-1])[::-1], 1)
    return result
