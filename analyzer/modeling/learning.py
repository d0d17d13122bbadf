"""Learns from an experiment's own series how usual each factor is in it (empirical Bayes).

The regions of one program share their exponents. Where unusual ones keep winning, intervals must allow
for them; where one keeps winning, a noisy series may borrow it from the others.
"""

from __future__ import annotations

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.modeling.codes import CODES, UNIT
from scalejudge.analyzer.modeling.search import Hypotheses

_SHARPNESS = (1.0, 0.8, 0.6, 0.4, 0.2)
_FLATTENING_COST = 6.0  # nats, for going from the usual costs to none
_PRIOR_SERIES = 30.0  # the usual costs weigh as much as this many series
_STEPS = 4


def learn_costs(costs: Array, found: Hypotheses) -> Array:
    """`costs` is parameters by codes, and `found` was scored with it."""
    dimensions = np.arange(len(costs))
    searched = np.isfinite(costs) & (np.arange(CODES) != UNIT)
    mass = np.where(searched, np.exp(-costs), 0).sum(axis=1, keepdims=True)
    usual = np.where(searched, costs, 0)

    def as_costs(weights: Array) -> Array:
        weights = np.where(searched, weights, 0)
        scaled: Array = weights * mass / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
        return np.where(searched, -np.log(np.maximum(scaled, 1e-300)), 0)

    codes = found.codes[
        :, :, : max(int((found.codes != UNIT).any(axis=(0, 1, 3)).nonzero()[0].max(initial=0)) + 1, 1)
    ]
    scores = np.minimum(found.solutions.score - found.solutions.score[:, :1], 700)
    scores = np.nan_to_num(scores, nan=700) - usual[dimensions, codes].sum(axis=(2, 3))

    def likelihoods(trial: Array) -> Array:
        result: Array = np.exp(-scores - trial[dimensions, codes].sum(axis=(2, 3))) + 1e-300
        return result

    def evidence(sharpness: float) -> float:
        trial = as_costs(np.exp(-sharpness * usual))
        return float(np.log(likelihoods(trial).sum(axis=1)).sum()) - _FLATTENING_COST * (1 - sharpness)

    base = np.exp(-max(_SHARPNESS, key=evidence) * usual) * searched
    base /= np.maximum(base.sum(axis=1, keepdims=True), 1e-300)
    learnt = as_costs(base)
    for _ in range(_STEPS):
        weight = likelihoods(learnt)
        weight = np.broadcast_to(
            (weight / weight.sum(axis=1, keepdims=True))[:, :, None], codes.shape[:3]
        ).ravel()
        seen = np.stack([np.bincount(codes[..., i].ravel(), weight, CODES) for i in dimensions])
        # One series is taken off each count, so that none can vouch for itself.
        learnt = as_costs(_PRIOR_SERIES * base + np.maximum(seen - 1, 0))
    return np.where(searched, np.maximum(learnt, 0.5), costs)
