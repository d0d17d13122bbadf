"""Makes a model of time earn its reach: its own terms must predict the largest runs from the smaller ones."""

from __future__ import annotations

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.modeling.design import ExperimentDesign
from scalejudge.analyzer.modeling.samples import Samples
from scalejudge.analyzer.modeling.solver import held_out_misses

_CHANCE = 2.0  # times the variance that the repetitions predict, up to which a miss is put down to noise


def held_out_error(design: ExperimentDesign, samples: Samples, columns: Array) -> Array:
    """Series by predictions: a standard deviation, in logarithms. `columns` is series by terms by points."""
    columns = columns[:, None]
    used = (columns != 0).any(axis=3)
    distances, values = design.distances(samples.present), design.distinct_values(samples.present)
    variance = np.zeros(distances.shape[:2])
    for axis in design.axes:
        misses, is_determined = held_out_misses(
            samples.mean, samples.weight, columns, used, design.levels[axis.index]
        )
        # The part that all those runs share is an error of form. The rest is scatter.
        is_compared = np.abs(misses[:, 0]) < 100
        mean = np.where(is_compared, misses[:, 0], 0).sum(axis=1) / np.maximum(is_compared.sum(axis=1), 1)
        shared = np.maximum(mean**2 - _CHANCE * samples.noise, 0)
        shared *= is_determined[:, 0] & (values[:, axis.index] > 2)
        variance += np.minimum(shared, 1)[:, None] * distances[:, :, axis.index] / axis.last_step
    standard_error: Array = np.sqrt(variance)
    return standard_error
