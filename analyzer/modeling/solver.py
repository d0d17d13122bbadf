"""Weighted least squares, for many hypotheses of many series at once."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scalejudge.analyzer.data.arrays import Array, Indices, Mask
from scalejudge.analyzer.modeling.design import Axis, ExperimentDesign

COLLINEAR = 1e-12  # a column adds nothing if less of its squared length lies outside the others


class LinearFit(NamedTuple):
    """Series by hypotheses."""

    coefficients: Array  # then by terms
    squares: Array  # sum of squared weighted residuals
    is_determined: Mask  # whether the points fix every coefficient
    value: Array  # then by the points to predict
    leverage: Array  # variance of `value`, for a unit of residual variance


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
        independent[j] = after > COLLINEAR * before
        scale = (independent[j] / np.sqrt(np.where(independent[j], after, 1)))[..., None]
        column *= scale
        recipes[j] *= scale
    return columns, recipes, independent


def nested_fits(values: Array, weight: Array, columns: Array, used: Mask) -> Iterator[LinearFit]:
    """The fits of the first term, of the first two, and so on up to all.

    `values` and `weight` are series by points. `columns` is series by hypotheses by terms by points: the
    measured ones, then any to predict. `used` tells the terms of a hypothesis from its empty slots.
    """
    size, terms = values.shape[1], columns.shape[2]
    basis, recipes, independent = orthonormalise(
        [columns[:, :, j, :size] * (weight[:, None] * used[:, :, j, None]) for j in range(terms)]
    )
    residual = np.repeat((weight * values)[:, None], columns.shape[1], axis=1)
    ahead = columns[..., size:]
    coefficients, is_determined = np.zeros(used.shape), np.ones(used.shape[:2], dtype=bool)
    value = leverage = np.zeros((*used.shape[:2], ahead.shape[3]))
    for j, vector in enumerate(basis):
        amount = _dot(vector, residual)[..., None]
        residual -= amount * vector
        extended = np.einsum("shk,shkt->sht", recipes[j], ahead)
        coefficients = coefficients + amount * recipes[j]
        value, leverage = value + amount * extended, leverage + extended**2
        is_determined = is_determined & (independent[j] | ~used[:, :, j])
        yield LinearFit(coefficients, _dot(residual, residual), is_determined, value, leverage)


def least_squares(values: Array, weight: Array, columns: Array, used: Mask) -> LinearFit:
    *_, of_all_terms = nested_fits(values, weight, columns, used)
    return of_all_terms


def regress(
    design: ExperimentDesign, axis: Axis, values: Array, weight: Array, along: Array | None = None
) -> tuple[Array, Array, Array, Array]:
    """The slope along `axis`, its error for a unit of variance, the sum of squares, and its freedom.

    The regressors are the logarithms of the parameters; for this axis, `along` may take that place.
    """
    others = [weight * design.logs[:, other.index] for other in design.axes if other != axis]
    own = weight * (design.logs[:, axis.index] if along is None else along)
    basis, recipes, independent = orthonormalise([weight.copy(), *others, own])
    residual = weight * values
    for vector in basis:
        amount = _dot(vector, residual)
        residual = residual - amount[:, None] * vector
    scale = recipes[-1, :, -1]
    return amount * scale, scale, _dot(residual, residual), (weight > 0).sum(axis=1) - independent.sum(axis=0)


def held_out_misses(
    values: Array, weight: Array, columns: Array, used: Mask, levels: Indices
) -> tuple[Array, Mask]:
    """Fits without the runs at a parameter's largest value, and predicts those.

    `levels` ranks the points by that parameter. Gives the logarithm of each prediction over its value, as
    series by hypotheses by points with NaN at all other points; and whether the smaller runs fix the fit.
    """
    level = np.where(weight > 0, levels, -1)
    last = level == level.max(axis=1, keepdims=True)
    fit = least_squares(values, weight * ~last, columns, used)
    predicted = np.maximum(np.einsum("shk,shkm->shm", fit.coefficients, columns), 1e-300)
    return np.log(predicted / np.where(last & (values > 0), values, np.nan)[:, None]), fit.is_determined
