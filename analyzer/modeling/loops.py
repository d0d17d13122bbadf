"""Suggests the terms of a block count from the trips of its loops.

One loop's trips an entry are a simple function of the parameters. Multiplied along a nest and added over
a region, they give sums that a search over the totals would miss.
"""

from __future__ import annotations

import numpy as np

from scalejudge.analyzer.modeling.design import Design
from scalejudge.analyzer.modeling.fitting import fit
from scalejudge.analyzer.modeling.model import Model
from scalejudge.analyzer.modeling.samples import summarise
from scalejudge.analyzer.modeling.search import MAX_TERMS
from scalejudge.analyzer.modeling.terms import Polynomial, Term, is_constant, multiply
from scalejudge.analyzer.profiles.experiment import LoopCounts

_GOOD = 0.05  # relative residual up to which a loop's model is believed


def loop_hints(design: Design, loops: list[LoopCounts], visits: list[Model | None]) -> list[list[list[Term]]]:
    """For each region, sets of terms: those of its heaviest loop, of its two heaviest, and so on."""
    hints: list[list[list[Term]]] = [[] for _ in visits]
    if not loops:
        return hints
    trips, entries = np.array([loop.trips for loop in loops]), np.array([loop.entries for loop in loops])
    each = trips / np.where(entries > 0, entries, np.nan)
    distinct, index = np.unique(np.nan_to_num(np.vstack([trips, each]), nan=-1), axis=0, return_inverse=True)
    fitted = fit(design, summarise(design, np.where(distinct < 0, np.nan, distinct)), counts=True)
    models = [fitted[row] for row in index.reshape(-1)]

    totals: dict[tuple[int, int | None], Polynomial] = {
        (region, None): model.terms for region, model in enumerate(visits) if model
    }
    for row in sorted(range(len(loops)), key=lambda row: loops[row].number):
        loop, whole, per_entry = loops[row], models[row], models[len(loops) + row]
        outer = totals.get((loop.region, loop.parent))
        product = multiply(outer, per_entry.terms) if outer and per_entry and per_entry.exact else None
        if product and not (whole and whole.exact):
            totals[loop.region, loop.number] = product
        elif whole and (whole.exact or (whole.residual < _GOOD and len(whole.varying_terms) == 1)):
            totals[loop.region, loop.number] = whole.terms

    gathered: list[list[Term]] = [[] for _ in visits]
    heaviest = np.argsort(-np.nan_to_num(trips).max(axis=1), kind="stable")
    keys: list[tuple[int, int | None]] = [(loops[row].region, loops[row].number) for row in heaviest]
    for region, number in keys + [(region, None) for region in range(len(visits))]:
        known = gathered[region]
        new = [t for t in totals.get((region, number), {}) if not is_constant(t) and t not in known]
        if new and len(known) + len(new) <= MAX_TERMS:
            known += new
            hints[region].append(list(known))
    return hints
