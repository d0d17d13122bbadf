"""From many scored hypotheses for a time to one model, whose interval allows for the others."""

from __future__ import annotations

import math
from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.model import Model
from scalejudge.analyzer.data.normal_form import Polynomial
from scalejudge.analyzer.data.prediction import Prediction
from scalejudge.analyzer.modeling.design import ExperimentDesign
from scalejudge.analyzer.modeling.samples import Samples
from scalejudge.analyzer.modeling.scoring import POOR_RESIDUAL, Solutions, consensus, misfit, weights
from scalejudge.analyzer.modeling.time_scores import observations_of

_NODES = np.array([NormalDist().inv_cdf((node + 0.5) / 10) for node in range(10)])
_TAIL = 0.04  # a little under 5%: the hypotheses that were not kept lie in the tails
_SELECTION = 1.25  # choosing a formula by its fit leaves its variance too small by about this factor
_POOR_WITHOUT_REPETITIONS = 0.35
_UNSEEN_LACK = 0.12  # without repetitions, larger residuals are taken for noise
_LARGEST = 1e150


def averaged(
    design: ExperimentDesign,
    samples: Samples,
    solutions: Solutions,
    distance: Array,
    standard_error: Array,
    formula: Callable[[int, int, list[float]], Polynomial],
) -> list[Model]:
    """For each series, the model of its chosen hypothesis, with the interval of all.

    `distance`, of the extrapolation, and a further `standard_error` are series by predictions, in logarithms.
    `formula` writes out a series' hypothesis, given its coefficients.
    """
    rows = np.arange(len(samples))
    values = np.clip(np.nan_to_num(solutions.value), 0, _LARGEST)
    best = consensus(solutions.score, values[:, :, :1])

    squares, spare, exact = (
        each[rows, best] for each in (solutions.squares, solutions.spare, solutions.exact)
    )
    residual = np.sqrt(squares / np.maximum(spare, 1))
    repeated = samples.freedom > 0
    poor = (residual > np.where(repeated, POOR_RESIDUAL, _POOR_WITHOUT_REPETITIONS)) & (
        residual**2 > 5 * samples.noise
    )
    # Weighing by 1/value favours the points that came out low, by twice their variance.
    correction = 1 + 2 * np.minimum(squares / np.maximum(samples.size, 1), 0.1) * ~poor
    values *= correction[:, None, None]

    # What the repetitions do not explain is an error of form, and that grows with the extrapolation.
    chance = 1 + 2 * np.sqrt(2 / np.maximum(spare, 1) + 2 / np.maximum(samples.freedom, 1))
    lack = np.maximum(residual**2 - chance * samples.noise, 0)
    lack = np.where(repeated, lack, np.minimum(lack, _UNSEEN_LACK**2))
    further = lack[:, None] * (1 + distance) ** 2 + (standard_error + poor[:, None] * distance * 0.6) ** 2
    # Without repetitions, all that a fit misses in the runs may be missed again.
    further += (~repeated * residual**2)[:, None]
    low, high = _quantiles(samples, solutions, values, np.where(exact[:, None], 0, further))
    value = values[rows, best]
    margin = (1 + 1e-9 + 100 * residual * exact)[:, None]  # what rounding may have hidden
    bounds = np.stack(
        [value, np.minimum(low, value) / margin, np.maximum(high, value) * margin], axis=2
    ).tolist()

    coefficients = (solutions.coefficients[rows, best] * correction[:, None]).tolist()
    models = []
    for row, (hypothesis, error) in enumerate(zip(best.tolist(), residual.tolist(), strict=True)):
        far, *predictions = (Prediction(*each) for each in bounds[row])
        models.append(
            Model(
                design.parameters,
                formula(row, hypothesis, coefficients[row]),
                tuple(predictions),
                far,
                error,
                math.sqrt(samples.variance[row]) if repeated[row] else None,
                bool(exact[row]),
                misfit(error) if poor[row] else None,
                score=float(solutions.score[row].min()),
            )
        )
    return models


def _quantiles(samples: Samples, solutions: Solutions, values: Array, further: Array) -> Array:
    """The low and the high ends, each series by predictions, of the mixture of all hypotheses.

    `further` is a variance, in logarithms, that they all have beside their own.
    """
    noise = observations_of(samples).noise
    freedom = np.maximum(solutions.spare + noise.repeated[:, None] - 0.5, 1.3)
    variance = (solutions.squares + noise.squares[:, None]) / freedom
    variance = np.where((solutions.spare < 1) & (noise.squares == 0)[:, None], 0.05**2, variance)
    spread = (
        _SELECTION
        * variance[:, :, None]
        * np.nan_to_num(solutions.leverage)
        / np.maximum(values, 1e-150) ** 2
    )
    # Wallace's approximation of Student's quantiles spares the import of scipy.
    nodes = np.sign(_NODES) * np.sqrt(freedom[..., None] * np.expm1(_NODES**2 / (freedom[..., None] - 0.5)))
    mass = np.repeat(weights(solutions.score), len(_NODES), axis=1) / len(_NODES)

    rows, ends = np.arange(len(samples)), np.empty((2, *further.shape))
    for target in range(values.shape[2]):
        steps = np.sqrt(
            np.minimum(spread[:, :, target, None], 4) * nodes**2 + further[:, target, None, None] * _NODES**2
        )
        draws = (values[:, :, target, None] * np.exp(np.sign(_NODES) * np.minimum(steps, 30))).reshape(
            mass.shape
        )
        order = np.argsort(draws, axis=1)
        below = np.cumsum(np.take_along_axis(mass, order, axis=1), axis=1)
        for end, share in enumerate((_TAIL, 1 - _TAIL)):
            ends[end, :, target] = draws[rows, order[rows, (below < share).sum(axis=1)]]
    return ends
