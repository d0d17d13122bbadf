"""Composes the counts of a program from their causes.

A loop's trips are its entries times the trips of each, a region's visits follow the loops around its calls,
and its blocks follow its loops. So each count is an outer count times a ratio. The ratios are few, simple,
shared by many call paths, and what the code's proofs are about. A count is also fitted on its own, since the
parts of a decomposition may show in it and not in its ratio; the better founded of the two is kept.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.thresholds import ROUGH_RESIDUAL
from scalejudge.analyzer.modeling.constraints import UNCONSTRAINED, Constraints
from scalejudge.analyzer.modeling.counts import CountModeler
from scalejudge.analyzer.modeling.design import ExperimentDesign
from scalejudge.analyzer.modeling.estimates import Estimate, product, total

_FALLS = 0.9  # a ratio whose last step along p is smaller is thinning out
_SMALL_PART = 0.05
_SIMPLER = 10.0  # times closer, that an inexact ratio must be fitted than the count itself


@dataclass(frozen=True)
class Count:
    values: Array  # by point; NaN where unknown
    outer: tuple[tuple[float, int], ...] = ()  # a weighted sum of earlier counts
    whole: Constraints = UNCONSTRAINED
    each: Constraints = UNCONSTRAINED  # of its ratio to the outer count
    most: float | None = None  # that ratio at most
    is_composed: bool = False  # a cap further out must hold for it too, so it is never fitted on its own


@dataclass(frozen=True)
class ComposedCounts:
    """By count. None for one that is zero throughout."""

    whole: list[Estimate | None]
    each: list[Estimate | None]  # None also for a ratio that is constant
    ratios: Array


def compose(modeler: CountModeler, counts: Sequence[Count]) -> ComposedCounts:
    values = np.array([count.values for count in counts])
    ratios = _ratios(counts, values)
    direct, each = _fitted(modeler, counts, values, ratios)

    whole: list[Estimate | None] = []
    highest, thins_out = np.fmax.reduce(ratios, axis=1), modeler.sweeps.last_doubling(ratios)[0] < _FALLS
    for index, count in enumerate(counts):
        alone, ratio = direct.get(index), each[index]
        parts = [part.scaled(weight) for weight, other in count.outer if (part := whole[other])]
        composed = None
        if parts and highest[index] > 0:
            around = total(modeler.design, parts)
            composed = (
                product(modeler.design, around, ratio) if ratio else around.scaled(float(highest[index]))
            )
        if alone and composed:
            alone = _owned(alone, index, composed)
            is_sure = True
            if around.rises and not (ratio and ratio.rises):
                alone = replace(alone, grows_by=around.grows_by) if alone.rises else alone
                is_sure = not (ratio and thins_out[index])
            composed = _better(
                alone, composed, ratio, modeler.rulings.rate(count.whole), count.whole, is_sure
            )
            if composed.terms is alone.terms and alone.rate < 0:
                composed = _with_floor(modeler.design, composed, parts, count)
        whole.append(composed or (alone and _owned(alone, index)))
    return ComposedCounts(whole, each, ratios)


def _ratios(counts: Sequence[Count], values: Array) -> Array:
    """Each count over its outer count; NaN where it has none."""
    ratios = np.full(values.shape, np.nan)
    for index, count in enumerate(counts):
        if count.outer:
            outer = sum(weight * values[other] for weight, other in count.outer)
            np.divide(values[index], outer, out=ratios[index], where=np.asarray(outer) > 0)
    return ratios


def _fitted(
    modeler: CountModeler, counts: Sequence[Count], values: Array, ratios: Array
) -> tuple[dict[int, Estimate | None], list[Estimate | None]]:
    """The counts that do not simply follow their outer count, each on its own; and the ratios that vary."""
    highest, lowest = np.fmax.reduce(ratios, axis=1), np.fmin.reduce(ratios, axis=1)
    is_inside = ((values > 0) <= (ratios > 0)).all(axis=1)
    is_multiple = (highest - lowest <= 1e-9 * highest) & is_inside
    follows = is_multiple | (modeler.sweeps.ignores_ranks(ratios) & is_inside)
    follows |= np.array([count.is_composed for count in counts]) & (highest > 0)
    # What the code shows of a multiple may be more than it shows of the outer count.
    own = np.flatnonzero(~follows | [count.whole.order is not None for count in counts])
    varied = np.flatnonzero((~is_multiple | [count.each.shows_growth for count in counts]) & (highest > 0))
    constraints = [
        *(counts[index].whole for index in own.tolist()),
        *(counts[index].each for index in varied.tolist()),
    ]
    fitted = modeler.fit(np.vstack([values[own], ratios[varied]]), constraints)
    each: list[Estimate | None] = [None] * len(counts)
    for index, ratio in zip(varied.tolist(), fitted[len(own) :], strict=True):
        most = counts[index].most
        each[index] = ratio and _owned(ratio if most is None else ratio.capped(most, modeler.design), index)
    return dict(zip(own.tolist(), fitted, strict=False)), each


def _with_floor(design: ExperimentDesign, falling: Estimate, parts: list[Estimate], count: Count) -> Estimate:
    """A sum that falls with p still holds those of its parts that do not, however small they are as yet."""
    if len(count.outer) < 2:
        return falling
    least = _SMALL_PART * np.fmin.reduce(np.where(count.values > 0, count.values, np.nan))
    level = [part for part in parts if part.rate == 0 and (part.exact or part.is_settled)]
    small = [part for part in level if design.evaluate(part.terms)[: design.size].max() < least]
    return replace(total(design, [falling, *small]), residual=falling.residual)


def _owned(estimate: Estimate, index: int, composed: Estimate | None = None) -> Estimate:
    """Names the counts that make it grow and leave it unsettled: one further out, if that does too."""
    if estimate.rate <= 0 and estimate.is_settled:
        return estimate
    grows_by = composed.grows_by if composed and composed.rises else index
    unsettled_by = composed.unsettled_by if composed and not composed.is_settled else index
    return replace(estimate, grows_by=grows_by, unsettled_by=unsettled_by)


def _better(
    alone: Estimate,
    composed: Estimate,
    ratio: Estimate | None,
    proved_rate: float,
    constraints: Constraints,
    is_sure: bool,
) -> Estimate:
    """`is_sure` unless an outer count grows with p and ever less of it is taken, as with neighbours."""
    if composed.rate > proved_rate + 1e-6 or (
        constraints.is_tight and composed.rate < proved_rate - 1e-6 < alone.rate
    ):
        return alone
    if composed.rises:
        is_same = abs(alone.rate - composed.rate) < 1e-6
        # In a nest whose bounds depend on each other, the ratios are irregular and their errors multiply.
        if alone.rises and min(alone.residual, composed.residual) > ROUGH_RESIDUAL and not is_same:
            return alone if alone.rate < composed.rate else composed
        if alone.rises and alone.residual < composed.residual:
            return alone
        return alone if (alone.exact and is_same) or not (is_sure or composed.exact) else composed
    if alone.rises:
        return composed if composed.is_settled and composed.exact else alone
    if alone.exact != composed.exact:
        chosen = alone if alone.exact else composed
    else:
        is_simpler = ratio is None or ratio.exact or _SIMPLER * ratio.residual < alone.residual
        chosen = composed if is_simpler else alone
    # It can go on rising only as far as both ways of looking at it allow.
    rising = np.maximum(np.minimum(alone.rising, composed.rising), chosen.high)
    if alone.is_settled or composed.is_settled:
        rising = chosen.high
    return replace(chosen, rising=rising, unsettled_by=alone.unsettled_by)
