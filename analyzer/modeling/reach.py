"""Makes a model of time earn its reach: its own terms must predict the largest runs from the smaller ones."""

from __future__ import annotations

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.modeling import sums
from scalejudge.analyzer.modeling.design import ExperimentDesign
from scalejudge.analyzer.modeling.samples import Samples

_CHANCE = 2.0  # times the variance that the repetitions predict, up to which a miss is put down to noise


def held_out_error(design: ExperimentDesign, samples: Samples, columns: Array) -> Array:
    """Series by predictions: a standard deviation, in logarithms. `columns` is series by terms by points."""
    count, width, _ = columns.shape
    table, terms = columns.reshape(count * width, -1), np.arange(count * width).reshape(count, 1, width)
    terms = np.where(np.abs(columns).max(axis=2)[:, None] > 0, terms, -1)
    distances, values = design.distances(samples.present), design.distinct_values(samples.present)
    variance, unused = np.zeros(distances.shape[:2]), np.zeros(count)
    for axis in design.axes:
        level = np.where(samples.present, design.levels[axis.index], -1)
        last = level == level.max(axis=1, keepdims=True)
        smaller = sums.Counts(samples.mean, samples.weight * ~last, unused, unused, unused)
        coefficients, _, is_determined = sums.least_squares(smaller, table, terms)
        guess = np.einsum("sk,skm->sm", coefficients[:, 0], columns)
        compared = last & (samples.mean > 0) & (guess > 0)
        misses = np.log(np.where(compared, guess, 1) / np.where(compared, samples.mean, 1))
        # The part that all those runs share is an error of form. The rest is scatter.
        runs = np.maximum(compared.sum(axis=1), 1)
        shared = np.maximum((misses.sum(axis=1) / runs) ** 2 - _CHANCE * samples.noise, 0)
        shared *= is_determined[:, 0] & (values[:, axis.index] > 2)
        step = np.log(axis.values[-1] / axis.values[-2]) if axis.values[-2] > 0 else 1.0
        variance += np.minimum(shared, 1)[:, None] * distances[:, :, axis.index] / step
    standard_error: Array = np.sqrt(variance)
    return standard_error
