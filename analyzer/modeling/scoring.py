"""How likely a fitted hypothesis is under a noise model, and which of many to report.

A score is minus the logarithm of a posterior probability, up to a constant; its unit is the nat. Residuals
are relative, so a free coefficient costs log(1/noise), and so does a point that is left out: scores of fits
to different subsets of one series can be compared.
"""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from scalejudge.analyzer.data.arrays import Array, Indices, Mask
from scalejudge.analyzer.modeling.solver import LinearFit

POOR_RESIDUAL = 0.15  # a typical error above this is no fit
_EXACT = 1e-18  # mean squared relative residual that only floating-point arithmetic leaves
_ROUNDED = 1e-10  # the most that may be put down to values that were rounded
_CLOSE = 0.15  # predictions this near, in logarithms, support each other
_TEMPERATURE = 1.5  # scores overstate what correlated errors tell


@dataclass(frozen=True)
class NoiseModel:
    """What is known of the errors before any fit. By series."""

    worth: Array  # how many independent errors the points are worth
    repeated: Array  # degrees of freedom that repetitions add
    squares: Array  # the repetitions' part of the sum of squares
    floor: Array  # a variance below this earns nothing more, unless the fit is exact
    hidden: Array  # the relative error that a fit with one point to spare can hide
    precision: Array  # nats: how unlikely a wrong formula is to meet one value exactly

    @property
    def freedom(self) -> Array:
        """Degrees of freedom, before any is spent on a coefficient."""
        return self.worth + self.repeated

    def take(self, series: Indices) -> NoiseModel:
        return NoiseModel(*(getattr(self, field.name)[series] for field in fields(self)))


@dataclass(frozen=True)
class Observations:
    """Series by points."""

    values: Array
    weight: Array  # makes residuals relative; 0 where a point is left out
    facts: Array  # by series: how many of its values do not follow from the others
    noise: NoiseModel

    @cached_property
    def size(self) -> Array:
        size: Array = (self.weight > 0).sum(axis=1).astype(float)
        return size

    @cached_property
    def rounding(self) -> Array:
        """The sum of squares that writing values as whole numbers, or with six digits, can leave."""
        is_whole = (self.values == np.round(self.values)).all(axis=1)
        steps = np.where(is_whole, (self.weight**2).sum(axis=1) / 4, 5e-12 * self.size)
        return np.minimum(steps, _ROUNDED * self.size)

    def take(self, series: Indices) -> Observations:
        return Observations(
            self.values[series], self.weight[series], self.facts[series], self.noise.take(series)
        )


@dataclass(frozen=True)
class Solutions:
    """Series by hypotheses."""

    score: Array
    squares: Array  # sum of squared relative residuals
    variance: Array  # of a relative error, with what repetitions show and what the fit may hide
    spare: Array  # points less coefficients
    exact: Mask
    coefficients: Array
    value: Array  # at each point of prediction
    leverage: Array  # variance of `value`, for a unit of residual variance

    def pick(self, hypotheses: Indices) -> Solutions:
        rows = np.arange(len(hypotheses))[:, None]
        return Solutions(*(getattr(self, field.name)[rows, hypotheses] for field in fields(self)))

    def take(self, series: Indices) -> Solutions:
        return Solutions(*(getattr(self, field.name)[series] for field in fields(self)))

    def put(self, series: Indices, other: Solutions) -> None:
        for field in fields(self):
            getattr(self, field.name)[series] = getattr(other, field.name)

    def join(self, other: Solutions) -> Solutions:
        names = [field.name for field in fields(self)]
        return Solutions(*(np.concatenate([getattr(self, n), getattr(other, n)], axis=1) for n in names))

    def likelier(self, other: Solutions) -> Solutions:
        """The better of the two, for each hypothesis."""
        is_better = self.score < other.score
        pairs = ((getattr(self, field.name), getattr(other, field.name)) for field in fields(self))
        return Solutions(
            *(np.where(is_better if a.ndim == 2 else is_better[:, :, None], a, b) for a, b in pairs)
        )


def scored(observed: Observations, fit: LinearFit, length: Array, cost: Array, unused: int = 0) -> Solutions:
    """Arrays are series by hypotheses.

    `length` is the number of coefficients, and `unused` that of further ones which take a degree of freedom
    all the same. `cost` is the prior's, in nats, and infinite for a hypothesis that breaks a constraint.
    """
    noise, size = observed.noise, observed.size[:, None]
    spare = size - length
    tests = observed.facts[:, None] - length  # the values that could have refuted it
    exact = (fit.squares < _EXACT * size) | ((fit.squares < observed.rounding[:, None]) & (spare > 3))
    exact &= (tests > 0) & (noise.squares == 0)[:, None]
    # Among thousands of sums, some pass through a few values by chance.
    surprise = np.maximum(tests, 0) * noise.precision[:, None]
    exact &= (length == 1) | (surprise > cost - length)

    added = noise.repeated[:, None] - unused
    variance = (fit.squares + noise.squares[:, None]) / np.maximum(spare + added, 0.25)
    variance += (noise.hidden[:, None] / np.maximum(spare, 1) ** 2) ** 2 * ~exact
    freedom = np.maximum(noise.worth[:, None] + added - length, 0)
    score = cost + freedom / 2 * np.log(variance + noise.floor[:, None]) - surprise / 2 * exact
    # Some sum among thousands passes through as many points as it has terms; that is no evidence for it.
    is_possible = fit.is_determined & ((spare > 0) | (length <= 2)) & np.isfinite(score)
    score = np.where(is_possible, score, np.inf)
    return Solutions(score, fit.squares, variance, spare, exact, fit.coefficients, fit.value, fit.leverage)


def misfit(residual: float) -> str:
    return f"the best formula is off by {residual:.0%} at a typical point"


def weights(score: Array) -> Array:
    """Series by hypotheses: the posterior probability of each."""
    score = np.minimum(score, 1e30)
    odds: Array = np.exp((score.min(axis=1, keepdims=True) - score) / _TEMPERATURE)
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


def consensus(score: Array, predictions: Array) -> Indices:
    """By series: the likely hypothesis whose predictions most of the others share.

    The likeliest one may stand alone. `predictions` is series by hypotheses by points.
    """
    logs, weight = np.log(predictions + 1e-300).astype(np.float32), weights(score)
    gaps = ((each[:, :, None] - each[:, None, :]) / np.float32(_CLOSE) for each in np.moveaxis(logs, 2, 0))
    nearness = sum(1 / (1 + np.square(np.square(gap))) for gap in gaps)
    support = np.einsum("shk,sk->sh", nearness, weight.astype(np.float32))
    best: Indices = np.argmax(support * weight**0.2, axis=1)
    return best
