"""Models of loop trips, and the terms that they suggest for a block count.

One loop's trips an entry are a simple function of the parameters. Multiplied along a nest and added over
a region, they give sums that a search over the totals would miss.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.experiment import LoopCounts
from scalejudge.analyzer.data.model import Model, weighted_sum
from scalejudge.analyzer.data.normal_form import Monomial
from scalejudge.analyzer.data.thresholds import ROUGH_RESIDUAL, WHOLE_POWER
from scalejudge.analyzer.modeling.design import Design
from scalejudge.analyzer.modeling.fitting import fit
from scalejudge.analyzer.modeling.samples import summarise
from scalejudge.analyzer.modeling.search import MAX_TERMS

_MOST_BLOCKS_A_TRIP = 20.0  # keeps a loop that is barely visible from absorbing the error of the others


@dataclass(frozen=True)
class LoopModel:
    counts: LoopCounts
    trips: Model  # over all entries


def fit_loops(design: Design, loops: list[LoopCounts], visits: list[Model | None]) -> list[list[LoopModel]]:
    """For each region, the loops that have a believable model."""
    result: list[list[LoopModel]] = [[] for _ in visits]
    if not loops:
        return result
    trips, entries = np.array([loop.trips for loop in loops]), np.array([loop.entries for loop in loops])
    each = trips / np.where(entries > 0, entries, np.nan)
    distinct, index = np.unique(np.nan_to_num(np.vstack([trips, each]), nan=-1), axis=0, return_inverse=True)
    fitted = fit(design, summarise(design, np.where(distinct < 0, np.nan, distinct)), counts=True)
    models = [fitted[row] for row in index.reshape(-1)]

    totals: dict[tuple[int, int | None], Model | None] = {(r, None): model for r, model in enumerate(visits)}
    for row in sorted(range(len(loops)), key=lambda row: loops[row].number):
        loop, model, per_entry = loops[row], models[row], models[len(loops) + row]
        outer = totals.get((loop.region, loop.parent))
        if model and not model.exact and outer and outer.exact and per_entry and per_entry.exact:
            model = per_entry.times(outer) or model
        if model and (model.exact or (model.residual < ROUGH_RESIDUAL and len(model.varying_terms) == 1)):
            totals[loop.region, loop.number] = model
            result[loop.region].append(LoopModel(loop, model))
    return result


def suggested_terms(loops: list[LoopModel], visits: Model | None) -> list[list[Monomial]]:
    """Sets of terms: those of the heaviest loop, of the two heaviest, and so on; now, and far out."""
    hints: list[list[Monomial]] = []
    now = sorted(loops, key=lambda loop: -np.nan_to_num(loop.counts.trips).max())
    for order in (now, sorted(loops, key=lambda loop: -loop.trips.far.value)):
        known: list[Monomial] = []
        for model in [loop.trips for loop in order] + ([visits] if visits else []):
            new = [term for term in model.varying_terms if term not in known]
            if new and len(known) + len(new) <= MAX_TERMS:
                known = known + new
                hints += [known] * (known not in hints)
    return hints


def with_hidden_loops(
    design: Design, blocks: Array, models: list[Model | None], loops: list[list[LoopModel]]
) -> list[Model | None]:
    """Adds to inexact models the loops that grow faster than any of their terms, however small as yet."""
    hidden = {
        region: found
        for region, model in enumerate(models)
        if model
        and not model.exact
        and (found := [loop for loop in loops[region] if _outgrows(loop.trips, model)])
    }
    if not hidden:
        return models
    rests, parts = [], []
    for region, found in hidden.items():
        costs = _blocks_a_trip(blocks[region], loops[region])
        parts.append([(costs[loop.counts.number], loop.trips) for loop in found])
        rests.append(blocks[region] - sum(costs[loop.counts.number] * loop.counts.trips for loop in found))
    models = list(models)
    fitted = fit(design, summarise(design, np.maximum(rests, 0)), counts=True)
    for region, rest, added in zip(hidden, fitted, parts, strict=True):
        if rest and not rest.misfit:
            models[region] = replace(
                weighted_sum(design.parameters, [(1.0, rest), *added]), residual=rest.residual
            )
    return models


def _outgrows(loop: Model, model: Model) -> bool:
    def powers(terms: list[Monomial]) -> Array:
        rows = [[factor.power for factor in term] for term in terms]
        return np.array(np.max([[0.0] * len(model.parameters), *rows], axis=0))

    return bool((powers(loop.varying_terms) > powers(model.varying_terms) + WHOLE_POWER).any())


def _blocks_a_trip(blocks: Array, loops: list[LoopModel]) -> dict[int, float]:
    """By loop number. Blocks are a sum over the loops' trips, and every trip executes at least one."""
    from scipy.optimize import lsq_linear

    runs = blocks > 0
    trips = np.nan_to_num([loop.counts.trips[runs] / blocks[runs] for loop in loops]).T
    columns = np.column_stack([trips, 1 / blocks[runs]])
    scales = np.maximum(columns.max(axis=0), 1e-300)
    least = np.append(np.ones(len(loops)), 0) * scales
    costs = lsq_linear(columns / scales, np.ones(len(columns)), (least, np.inf), method="bvls").x / scales
    return {
        loop.counts.number: min(float(cost), _MOST_BLOCKS_A_TRIP)
        for loop, cost in zip(loops, costs, strict=False)
    }
