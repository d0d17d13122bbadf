"""The fitter's configuration for times: their noise model, and the constraints on a formula for one."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from scalejudge.analyzer.data.arrays import Array, Mask
from scalejudge.analyzer.modeling.samples import Samples
from scalejudge.analyzer.modeling.scoring import NoiseModel, Observations, Solutions, scored
from scalejudge.analyzer.modeling.solver import nested_fits

NEGATIVE_COST = 5.0  # of each negative coefficient
_FLOOR = 0.0005**2
_PRECISION = float(np.log(1e9))
_USUAL_VARIANCE = 0.04
_NEGATIVE_PREDICTION_COST = 15.0


def observations_of(samples: Samples) -> Observations:
    # Repetitions cannot vouch for the form of the model, so they never outweigh the points.
    trusted = np.minimum(samples.freedom, samples.size)
    trusted = np.where(samples.variance > 0, trusted, 0)
    noise = NoiseModel(
        worth=samples.size,
        repeated=np.maximum(trusted, 0.5),
        squares=trusted * samples.noise,
        floor=np.full(len(samples), 1e-16 if samples.literal else _FLOOR),
        hidden=np.zeros(len(samples)),
        precision=np.full(len(samples), _PRECISION),
    )
    return Observations(samples.mean, samples.weight, samples.size, noise)


def solve(samples: Samples, columns: Array, used: Mask, cost: Array) -> Solutions:
    """Fits each hypothesis with and without a constant, its last coefficient, and keeps the likelier.

    `columns` is series by hypotheses by terms by points: the measured ones, then those to predict."""
    observed, terms = observations_of(samples), used.sum(axis=2)
    columns = np.concatenate([columns, np.ones_like(columns[:, :, :1])], axis=2)
    used = np.concatenate([used, np.ones_like(used[:, :, :1])], axis=2)
    fits = list(nested_fits(observed.values, observed.weight, columns, used))[-2:]
    variants = []
    for constants, fit in enumerate(fits):
        spare = samples.size[:, None] - terms - constants
        negative = fit.coefficients < 0
        # A negative constant may only shift a curve; a negative term needs far more evidence.
        prior = cost + NEGATIVE_COST * (negative.sum(axis=2) + negative[:, :, :-1].sum(axis=2))
        prior += _NEGATIVE_PREDICTION_COST * (fit.value[:, :, 0] < 0)
        # Noise this large is rare unless the repetitions show it, and a wrong form is the likelier reason.
        excess = fit.squares / np.maximum(spare, 1) - 2 * samples.noise[:, None]
        prior += np.clip(excess, 0, 0.5) / _USUAL_VARIANCE
        # Nearly every time has a fixed overhead, so leaving the constant out saves no degree of freedom.
        found = scored(observed, fit, terms + constants, prior, unused=1 - constants)
        # Some pair among thousands will pass near any few points; that is no evidence for it.
        is_tested = (terms < 2) | found.exact | (spare > 1)
        is_possible = is_tested & (terms + constants > 0)
        variants.append(replace(found, score=np.where(is_possible, found.score, np.inf)))
    return variants[0].likelier(variants[1])
