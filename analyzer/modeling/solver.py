"""Weighted least squares for many hypotheses of many series at once, and the evidence for each.

A score is minus the logarithm of a hypothesis' posterior probability, up to a constant. Residuals are
relative, so a free coefficient costs log(1/noise), and so does a point that is left out: scores of fits
to different subsets of one series can be compared.
"""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np

from scalejudge.analyzer.data.arrays import Array, Indices, Mask
from scalejudge.analyzer.modeling.design import Axis, ExperimentDesign
from scalejudge.analyzer.modeling.samples import Samples

_EXACT = 1e-18  # mean squared relative residual that only rounding leaves
_ROUNDED = 1e-9  # the most that may be put down to rounding
_THIRD_TERM_COST = 4.0  # of counts that depend on the data, whose errors are far from independent
_USUAL_VARIANCE = 0.04
_COLLINEAR = 1e-14
_NO_CONSTANT_BONUS = 0.5
_NEGATIVE_PREDICTION_COST = 15.0
_MAX_TRUSTED_FREEDOM = 12.0


@dataclass(frozen=True)
class Evidence:
    """What is known of each series' errors before any fit."""

    freedom: Array  # points, plus what the repetitions are worth
    squares: Array  # the repetitions' part of the sum of squares
    floor: float  # variance below which an inexact fit earns nothing more
    negative_cost: float  # of each negative coefficient

    @staticmethod
    def of(samples: Samples, counts: bool) -> Evidence:
        # Repetitions cannot vouch for the form of the model, so they never outweigh the points.
        trusted = np.minimum(samples.freedom, np.minimum(samples.size, _MAX_TRUSTED_FREEDOM))
        trusted = np.where(samples.variance > 0, trusted, 0)
        # What a formula misses in a count recurs along the grid, so its points are worth less.
        points = (
            np.minimum(samples.size, 4 + samples.size / 4) if counts and not samples.literal else samples.size
        )
        freedom = points + np.maximum(trusted, 1.5 if counts else 0.5)
        floor = 1e-16 if samples.literal else 0.002**2 if counts else 0.0005**2
        return Evidence(freedom, trusted * samples.noise, floor, 2.0 if counts else 5.0)


@dataclass(frozen=True)
class Solutions:
    """Series by hypotheses."""

    score: Array
    squares: Array  # sum of squared relative residuals
    spare: Array  # points less coefficients
    exact: Mask
    coefficients: Array  # one for each column, then the constant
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


def _rounding(samples: Samples) -> Array:
    """The sum of squares that writing values as whole numbers, or with six digits, can leave."""
    whole = (samples.mean == np.round(samples.mean)).all(axis=1)
    steps = np.where(whole, (samples.weight**2).sum(axis=1) / 4, 5e-12 * samples.size)
    return np.minimum(steps, _ROUNDED * samples.size)


def _dot(left: Array, right: Array) -> Array:
    product: Array = np.einsum("...m,...m->...", left, right)
    return product


def orthonormalise(columns: list[Array]) -> tuple[list[Array], Array, Mask]:
    """Modified Gram-Schmidt, in place: the basis, each vector's recipe, and which columns added to it."""
    shape = columns[0].shape[:-1]
    recipes = np.zeros((len(columns), *shape, len(columns)))
    independent = np.zeros((len(columns), *shape), dtype=bool)
    for j, column in enumerate(columns):
        recipes[j, ..., j] = 1
        before = _dot(column, column)
        for i in range(j):
            overlap = _dot(columns[i], column)[..., None]
            column -= overlap * columns[i]
            recipes[j] -= overlap * recipes[i]
        after = _dot(column, column) if j else before
        independent[j] = after > _COLLINEAR * before
        scale = (independent[j] / np.sqrt(np.where(independent[j], after, 1)))[..., None]
        column *= scale
        recipes[j] *= scale
    return columns, recipes, independent


def regress(
    design: ExperimentDesign, axis: Axis, ratio: Array, weight: Array
) -> tuple[Array, Array, Array, Array]:
    """The slope along `axis`, its error for a unit of variance, the sum of squares, and its freedom."""
    columns = [weight.copy()] + [
        weight * design.logs[:, other.index] for other in design.axes if other != axis
    ]
    basis, recipes, independent = orthonormalise([*columns, weight * design.logs[:, axis.index]])
    residual = weight * ratio
    for vector in basis:
        amount = (vector * residual).sum(axis=1)
        residual = residual - amount[:, None] * vector
    scale = recipes[-1, :, -1]
    return (
        amount * scale,
        scale,
        (residual**2).sum(axis=1),
        (weight > 0).sum(axis=1) - independent.sum(axis=0),
    )


def solve(
    samples: Samples, counts: bool, columns: Array, used: Mask, cost: Array, room: Array | None = None
) -> Solutions:
    """Fits each hypothesis with and without a constant, and keeps the likelier.

    `columns` is series by hypotheses by terms by points: the measured ones, then those to predict.
    `room` holds, without and with a constant, how many more terms the measured values could tell apart.
    """
    evidence = Evidence.of(samples, counts)
    size, terms = samples.mean.shape[1], columns.shape[2]
    weight = samples.weight[:, None, :]
    weighted = [columns[:, :, j, :size] * (weight * used[:, :, j, None]) for j in range(terms)]
    weighted.append(np.repeat(weight, columns.shape[1], axis=1))
    basis, recipes, independent = orthonormalise(weighted)
    ahead = np.concatenate([columns[..., size:], np.ones((*cost.shape, 1, columns.shape[3] - size))], axis=2)

    residual = np.repeat(weight * samples.mean[:, None, :], columns.shape[1], axis=1)
    coefficients = np.zeros((*cost.shape, terms + 1))
    value = np.zeros((*cost.shape, ahead.shape[3]))
    leverage = np.zeros_like(value)
    active = used.sum(axis=2)
    cost = np.where((np.moveaxis(independent[:terms], 0, 2) == used).all(axis=2), cost, np.inf)
    rounding = _rounding(samples)
    variants = []
    for j, vector in enumerate(basis):
        amount = _dot(vector, residual)[..., None]
        residual -= amount * vector
        extended = np.einsum("shk,shkt->sht", recipes[j], ahead)
        coefficients = coefficients + amount * recipes[j]
        value, leverage = value + amount * extended, leverage + extended**2
        if j < terms - 1:
            continue
        constant = j == terms
        squares = _dot(residual, residual)
        spare = samples.size[:, None] - active - constant
        # Any multiple of log2(p) meets a zero at p=1, so zeros test no sum of terms.
        tested = spare - (active > 1) * (samples.present & (samples.mean == 0)).sum(axis=1)[:, None]
        tested = tested if room is None else np.minimum(tested, room[int(constant)])
        exact = (squares < _EXACT * samples.size[:, None]) & (tested > 0)
        exact |= (squares < rounding[:, None]) & (tested > 3)
        exact &= (evidence.squares == 0)[:, None]
        # On powers of two, some difference of terms often meets one spare point by coincidence.
        exact &= (tested > 1) | (active < 2) | (coefficients[:, :, :-1] >= 0).all(axis=2)
        freedom = np.maximum(
            np.where(exact, samples.size[:, None] + 1, evidence.freedom[:, None]) - active - 1, 0.25
        )
        variance = (squares + evidence.squares[:, None]) / freedom + np.where(exact, _EXACT, evidence.floor)
        score = cost + freedom / 2 * np.log(variance)
        # Noise this large is rare unless the repetitions show it, and a wrong form is the likelier reason.
        score += (
            np.clip(squares / np.maximum(spare, 1) - 2 * samples.noise[:, None], 0, 0.5) / _USUAL_VARIANCE
        )
        score += evidence.negative_cost * (coefficients < 0).sum(axis=2)
        score += _THIRD_TERM_COST * np.maximum(active - 2, 0) * (~exact & counts & (not samples.literal))
        if not counts:  # a negative constant may only shift a curve; a negative term needs far more evidence
            score += evidence.negative_cost * (coefficients[:, :, :-1] < 0).sum(axis=2)
        score += _NEGATIVE_PREDICTION_COST * (value[:, :, 0] < 0)
        # Some pair among thousands will pass near any few points; that is no evidence for it.
        possible = (spare >= 0) & ((active < 2) | (tested > 0) & (exact | (spare > 1)))
        possible &= independent[j] if constant else active > 0
        score = np.where(possible & np.isfinite(score), score - _NO_CONSTANT_BONUS * (not constant), np.inf)
        variants.append(Solutions(score, squares, spare, exact, coefficients, value, leverage))
    return _likelier(*variants)


def _likelier(first: Solutions, second: Solutions) -> Solutions:
    better = first.score < second.score
    chosen = []
    for field in fields(first):
        a, b = getattr(first, field.name), getattr(second, field.name)
        chosen.append(np.where(better if a.ndim == 2 else better[:, :, None], a, b))
    return Solutions(*chosen)
