"""Carries times along p on by the few laws that real clusters follow, where no count explains them.

A free search finds a formula for any handful of times, and it then follows the one slow run or the step out
of a cache. So its model stands only if it has earned that. Otherwise the slope between the last runs decides:

- A time that falls is the mean of two laws with that slope: Amdahl's, and one whose overhead still shrinks
  as `1/sqrt(p)`. It never falls faster than `1/p`, since a superlinear step comes only once.
- A time that rises goes on as a power of `p`, at three quarters of the slope. Networks get slower in steps.

The interval grows with the distance, and with the scatter of the slopes. It reaches further up than down. The
constants were chosen on the series of `benchmarks/clusters.py`.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.model import Model
from scalejudge.analyzer.data.normal_form import STEPS, UNIT, PmnfFactor, single
from scalejudge.analyzer.data.prediction import Prediction
from scalejudge.analyzer.modeling.design import ExperimentDesign
from scalejudge.analyzer.modeling.fitting import EXPONENTIAL
from scalejudge.analyzer.modeling.samples import Samples

_MEMORY = 0.6  # in logarithms of p: a slope this far before the last counts 1/e as much
_JUMP = 0.5  # a slope that passes the usual one by more is mostly one slow run
_RISE_GOES_ON = 0.75
_USUAL_SCATTER, _ITS_WEIGHT = 0.15, 0.2  # of slopes, before any is seen
# The interval's reach down and up, for each e-fold in p: at least, and for each unit of scatter.
_DOWN, _UP = (0.09, 0.55), (0.41, 0.2)
_CLOSE, _CLOSE_TO_A_LINE = 0.01, 0.04  # residuals that need no noise to explain them


def applies(design: ExperimentDesign) -> bool:
    return len(design.axes) == 1 and design.rank_axis is not None and design.rank_axis.values[0] > 0


def as_clusters_go(design: ExperimentDesign, samples: Samples, row: int, free: Model) -> Model:
    """`free` is the search's model of that row of `samples`."""
    assert design.ranks is not None
    present = samples.present[row] & (samples.mean[row] > 0)
    ranks, first = np.unique(design.points[present, design.ranks], return_index=True)
    if free.exact or len(ranks) < 2:
        return free
    times, wanted = samples.mean[row, present][first], design.columns[design.size :, design.ranks]
    beyond = np.maximum(np.log(wanted / ranks[-1]), 0) + np.maximum(np.log(ranks[0] / wanted), 0)
    if _is_earned(free, len(ranks), float(samples.noise[row])):
        return _widened(free, np.exp(-_DOWN[0] * beyond), np.exp(_UP[0] * beyond))

    slope, scatter = _last_slope(np.log(ranks), np.log(times))
    terms = {
        single(design.dimensions, design.ranks, PmnfFactor(power)): float(
            times[-1] * part / ranks[-1] ** power
        )
        for power, part in _law(slope).items()
        if part > 0
    }
    name = design.parameters[design.ranks]
    misses = np.log(design.evaluate(terms)[: design.size][present][first][-3:-1] / times[-3:-1])
    law = replace(
        free,
        terms=terms,
        residual=float(np.sqrt(np.mean(misses**2))),
        misfit=free.misfit if free.misfit == EXPONENTIAL else None,
        regime=(name, float(ranks[-1])),
        ignored_point=None,
        measured=tuple(zip(ranks.tolist(), times.tolist(), strict=True)),
    )
    points = design.columns[design.size :].tolist()
    values = np.array([law.value(dict(zip(design.parameters, each, strict=True))) for each in points])
    # One run is uncertain too, by as much as would bend the slopes on its two sides.
    noise = np.hypot(1.645 * np.sqrt(samples.noise[row]), scatter / 3)
    down, up = (np.hypot(noise, (least + rate * scatter) * beyond) for least, rate in (_DOWN, _UP))
    far, *predictions = map(Prediction, values.tolist(), *(values * np.exp([-down, up])).tolist())
    return replace(law, predictions=tuple(predictions), far=far)


def _is_earned(model: Model, values: int, noise: float) -> bool:
    """With more runs than coefficients and exponents, and no error that repetitions lack.

    A straight line has no exponent to choose.
    """
    is_line = [[factor for factor in term if factor != UNIT] for term in model.varying_terms] == [
        [PmnfFactor(1)]
    ]
    is_simple = values > len(model.terms) * (1 if is_line else 2) and min(model.terms.values(), default=0) > 0
    is_whole = model.regime is None and model.ignored_point is None
    return (
        is_simple
        and is_whole
        and model.residual <= max(_CLOSE_TO_A_LINE if is_line else _CLOSE, 1.5 * noise**0.5)
    )


def _widened(model: Model, down: Array, up: Array) -> Model:
    """No fit sees the next level of the network."""
    far, *predictions = (
        Prediction(value, min(low, value * less), max(high, value * more))
        for (value, low, high), less, more in zip(
            (model.far, *model.predictions), down.tolist(), up.tolist(), strict=True
        )
    )
    return replace(model, predictions=tuple(predictions), far=far)


def _last_slope(ranks: Array, times: Array) -> tuple[float, float]:
    """Both are logarithms. Gives the slope at the end, and the standard deviation of the slopes around it."""
    steps = np.diff(ranks)
    slopes, weights = np.diff(times) / steps, steps * np.exp((ranks[1:] - ranks[-1]) / _MEMORY)
    steepest = max(float(np.median(slopes[-3:])), 0) + _JUMP
    slope = float(np.average(np.clip(slopes, -1, steepest), weights=weights))
    # The scatter needs more slopes than the trend does.
    weights = np.sqrt(weights / weights.max())
    squares = weights @ (slopes - slope) ** 2 + _ITS_WEIGHT * _USUAL_SCATTER**2
    return slope, float(np.sqrt(squares / (weights.sum() - 1 + _ITS_WEIGHT + 0.5 * (len(slopes) > 1))))


def _law(slope: float) -> dict[float, float]:
    """By power of p, the part of the last time that goes so."""
    if slope >= 0:
        return {round(_RISE_GOES_ON * slope * STEPS) / STEPS: 1.0}
    falling = -slope
    amdahl = falling, 0.0, 1 - falling
    surface = (
        (2 * falling - 1, 2 - 2 * falling, 0.0) if falling > 0.5 else (0.0, 2 * falling, 1 - 2 * falling)
    )
    return {
        power: (one + other) / 2 for power, one, other in zip((-1.0, -0.5, 0.0), amdahl, surface, strict=True)
    }
