"""Learns from an experiment's own series how usual each factor is in it (empirical Bayes).

The regions of one program share their exponents and their decomposition. Where unusual ones keep winning,
intervals must allow for them; where one keeps winning, an unclear series may borrow it from the others.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scalejudge.analyzer.data.arrays import Array, Indices
from scalejudge.analyzer.modeling.scoring import weights

LEAST_COST = 0.5  # of anything but a constant, however usual it turns out to be
_FEWEST_SERIES, _MOST_SERIES = 8, 200
_SHARPNESS = (1.0, 0.8, 0.6, 0.4, 0.2)
_FLATTENING_COST = 6.0  # nats, for going from the usual costs to none
_PRIOR_SERIES = 30.0  # the usual costs weigh as much as this many series


class Trait(NamedTuple):
    """One respect in which terms differ, such as their factor of one parameter."""

    usual: Array  # by kind: in proportion to its prior probability
    kinds: Indices  # series by hypotheses by terms; -1 for a term that has none


def pilot_of(series: Indices) -> Indices:
    """An even sample of these series to learn from; empty if they are too few."""
    return series[:: -(-len(series) // _MOST_SERIES)] if len(series) >= _FEWEST_SERIES else series[:0]


def learn(traits: Sequence[Trait], score: Array, trust: Array | float = 1.0) -> list[Array]:
    """For each trait, the nats to add to the cost of each kind.

    `score` is series by hypotheses, under the usual costs. A hypothesis teaches in proportion to its `trust`.
    """
    usual = [_normalised(trait.usual) for trait in traits]
    score = np.minimum(score, 1e30)
    score = np.minimum(score - score.min(axis=1, keepdims=True), 700)

    def changes(priors: list[Array]) -> list[Array]:
        return [np.log((old + 1e-300) / (new + 1e-300)) for old, new in zip(usual, priors, strict=True)]

    def rescored(priors: list[Array]) -> Array:
        pairs = zip(traits, changes(priors), strict=True)
        added = [(change[trait.kinds] * (trait.kinds >= 0)).sum(axis=2) for trait, change in pairs]
        return np.asarray(score + sum(added))

    def flattened(sharpness: float) -> list[Array]:
        return [_normalised(each**sharpness) for each in usual]

    def evidence(sharpness: float) -> float:
        likelihoods = np.exp(-rescored(flattened(sharpness))).sum(axis=1)
        return float(np.log(likelihoods + 1e-300).sum()) - _FLATTENING_COST * (1 - sharpness)

    priors = flattened(max(_SHARPNESS, key=evidence))
    posterior = np.nan_to_num(weights(rescored(priors)) * trust)
    return changes(
        [_updated(prior, trait.kinds, posterior) for prior, trait in zip(priors, traits, strict=True)]
    )


def _updated(prior: Array, kinds: Indices, posterior: Array) -> Array:
    has_kind = kinds >= 0
    seen = np.bincount(kinds[has_kind], (posterior[:, :, None] * has_kind)[has_kind], len(prior))
    # One series is taken off each count, so that none can vouch for itself.
    return _normalised(_PRIOR_SERIES * prior + np.maximum(seen - 1, 0))


def _normalised(mass: Array) -> Array:
    shares: Array = mass / max(mass.sum(), 1e-300)
    return shares
