"""From many scored hypotheses to one choice, and to intervals that allow for the others."""

from __future__ import annotations

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from scalejudge.analyzer.data.arrays import Array, Indices, Mask
from scalejudge.analyzer.data.prediction import Prediction
from scalejudge.analyzer.modeling.samples import Samples
from scalejudge.analyzer.modeling.solver import Evidence, Solutions

_NODES = np.array([NormalDist().inv_cdf((node + 0.5) / 10) for node in range(10)])
_TAIL = 0.04  # a little under 5%: the hypotheses that were not kept lie in the tails
_TEMPERATURE = 1.35
_SELECTION = 1.25  # choosing a formula by its fit leaves its variance too small by about this factor
_CLOSE = 0.15  # predictions this near, in logarithms, support each other
_POOR, _POOR_COUNTS, _POOR_WITHOUT_REPETITIONS = 0.15, 0.1, 0.35
_UNSEEN_LACK = 0.03  # without repetitions, larger residuals are taken for noise
_LARGEST = 1e150


@dataclass(frozen=True)
class ChosenModels:
    """By series."""

    hypothesis: Indices
    correction: Array  # multiplies the coefficients
    residual: Array
    poor: Mask
    predictions: list[list[Prediction]]  # the far point, then the targets


def choose(
    samples: Samples, counts: bool, solutions: Solutions, distance: Array, standard_error: Array
) -> ChosenModels:
    """`distance`, of the extrapolation, and a further `standard_error` are series by predictions, in logs."""
    rows = np.arange(len(samples))
    score = np.minimum(solutions.score, 1e30)
    weight = np.exp((score.min(axis=1, keepdims=True) - score) / _TEMPERATURE)
    weight /= weight.sum(axis=1, keepdims=True)
    values = np.clip(np.nan_to_num(solutions.value), 0, _LARGEST)

    # The likeliest formula may stand alone; prefer one whose prediction the other candidates share.
    far = np.log(values[:, :, 0] + 1e-300).astype(np.float32)
    nearness = 1 / (1 + np.square(np.square((far[:, :, None] - far[:, None, :]) / np.float32(_CLOSE))))
    support = np.einsum("shk,sk->sh", nearness, weight.astype(np.float32))
    best = np.argmax(support * weight**0.2, axis=1)

    squares, spare = solutions.squares[rows, best], solutions.spare[rows, best]
    residual = np.sqrt(squares / np.maximum(spare, 1))
    repeated = samples.freedom > 0
    limit = _POOR_COUNTS if counts else np.where(repeated, _POOR, _POOR_WITHOUT_REPETITIONS)
    poor = (residual > limit) & (residual**2 > 5 * samples.noise)
    # Weighing by 1/value favours the points that came out low, by twice their variance.
    correction = 1 + 2 * np.minimum(squares / np.maximum(samples.size, 1), 0.1) * ~poor
    values *= correction[:, None, None]

    evidence = Evidence.of(samples, counts)
    freedom = np.maximum(solutions.spare + np.maximum(evidence.freedom - samples.size - 0.5, 0)[:, None], 1.3)
    variance = (solutions.squares + evidence.squares[:, None]) / freedom
    unseen = (solutions.spare < 1) & (evidence.squares == 0)[:, None] & (not counts)
    variance = np.where(unseen, 0.05**2, variance)
    # What the repetitions do not explain is an error of form, and that grows with the extrapolation.
    chance = 1 + 2 * np.sqrt(2 / np.maximum(spare, 1) + 2 / np.maximum(samples.freedom, 1))
    lack = np.maximum(residual**2 - chance * samples.noise, 0)
    lack = np.where(repeated | counts, lack, np.minimum(lack / 4, _UNSEEN_LACK**2))
    further = lack[:, None] * (1 + distance) ** 2 + (standard_error + poor[:, None] * distance * 0.6) ** 2
    if not counts:  # without repetitions, all that a fit misses in the runs may be missed again
        further += (~repeated * residual**2)[:, None]
    if counts:  # no noise explains a count's residual, so its exponents are in standard_error too
        further += (distance * np.minimum(10 * residual, 0.3)[:, None]) ** 2
    further = np.where(solutions.exact[rows, best][:, None], 0, further)
    spread = (
        _SELECTION
        * variance[:, :, None]
        * np.nan_to_num(solutions.leverage)
        / np.maximum(values, 1e-150) ** 2
    )
    # Wallace's approximation of Student's quantiles spares the import of scipy.
    nodes = np.sign(_NODES) * np.sqrt(freedom[..., None] * np.expm1(_NODES**2 / (freedom[..., None] - 0.5)))
    mass = np.repeat(weight, len(_NODES), axis=1) / len(_NODES)

    bounds = np.empty((len(samples), values.shape[2], 3))
    for target in range(values.shape[2]):
        steps = np.sqrt(
            np.minimum(spread[:, :, target, None], 4) * nodes**2 + further[:, target, None, None] * _NODES**2
        )
        draws = (values[:, :, target, None] * np.exp(np.sign(_NODES) * np.minimum(steps, 30))).reshape(
            mass.shape
        )
        order = np.argsort(draws, axis=1)
        below = np.cumsum(np.take_along_axis(mass, order, axis=1), axis=1)
        value = values[rows, best, target]
        bounds[:, target, 0] = value
        bounds[:, target, 1] = np.minimum(draws[rows, order[rows, (below < _TAIL).sum(axis=1)]], value)
        bounds[:, target, 2] = np.maximum(draws[rows, order[rows, (below < 1 - _TAIL).sum(axis=1)]], value)
    margin = 1 + 1e-9 + 100 * residual * solutions.exact[rows, best]  # what rounding may have hidden
    bounds[:, :, 1] /= margin[:, None]
    bounds[:, :, 2] *= margin[:, None]
    predictions = [[Prediction(*bound) for bound in series] for series in bounds.tolist()]
    return ChosenModels(best, correction, residual, poor, predictions)
