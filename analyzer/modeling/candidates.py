"""From the candidate sums for a batch of counts to estimates that obey the code and know their reach.

A power of p enters an estimate only if the code or the runs show it. Where a count still rises in the largest
runs and neither does, the estimate levels off, and `rising` says where the count would be if it went on.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from scalejudge.analyzer.data.arrays import Array, Indices, Mask
from scalejudge.analyzer.data.normal_form import STEPS
from scalejudge.analyzer.data.thresholds import (
    LEAST_FITTED_POWER,
    MAIN_PART,
    NEIGHBOURS_SETTLE,
    ROUGH_RESIDUAL,
)
from scalejudge.analyzer.modeling import sums
from scalejudge.analyzer.modeling.constraints import Constraints, Rulings
from scalejudge.analyzer.modeling.estimates import Estimate
from scalejudge.analyzer.modeling.forms import POWER_RATE, Forms
from scalejudge.analyzer.modeling.scoring import Observations, consensus
from scalejudge.analyzer.modeling.solver import held_out_misses
from scalejudge.analyzer.modeling.sums import Sums
from scalejudge.analyzer.modeling.sweeps import Sweeps

SURE_SPARE = 2  # points beyond its coefficients, with which an exact sum shows a growth
_AS_WELL = 3.0  # nats within which another sum fits as well
_AGAINST_THE_CODE = 12.0  # nats
_TOLERATED = 0.15  # the residual up to which a sum that obeys the code stands against any inexact one
_VISIBLE = 5.0  # times its residual, that a sum's rising terms must be of the count to be more than a bend
_FORESEEN = 0.1  # the error at the most ranks, when those runs are left out, of a sum that foresees them
_EXPLAINED, _SHAPELESS = 0.03, 0.1  # residuals: of a sum that shows a count to level off; that shows nothing
_GOES_ON = 4.0  # times the largest run, for which a rise that no form explains is followed
_LEVELLED = 16.0  # this many times the largest run on, a count that levels off has done so
_NEW_WORK = 6.0  # times its size, that work which has only just begun may reach even if it is bounded
_NINETY = 1.645  # standard deviations


def _best_of(terms: Indices, score: Array, count: int) -> Indices:
    """Single terms come first, since a count may allow no other sum."""
    order = np.where(
        sums.is_repeated(terms), np.inf, np.where(terms[:, :, 1] < 0, -np.inf, np.minimum(score, 1e30))
    )
    return np.take_along_axis(terms, np.argsort(order, axis=1, kind="stable")[:, :count, None], axis=1)


class CandidateModels:
    """Arrays are series by hypotheses, unless they say otherwise."""

    def __init__(
        self,
        forms: Forms,
        rulings: Rulings,
        sweeps: Sweeps,
        counts: Observations,
        constraints: list[Constraints],
        terms: Indices,
        costs: Array,
    ) -> None:
        """`terms` are those of `forms` to try, and `costs` is for all of those."""
        self.forms, self.sweeps, self.counts, self.terms = forms, sweeps, counts, terms
        self.design, self.ranks = forms.design, forms.design.rank_axis
        self.rows, self.known = np.arange(len(constraints)), counts.weight > 0
        self.values, self.is_rising = forms.values[terms], forms.rates[terms] > POWER_RATE
        self.table = np.ascontiguousarray(self.values[:, : self.design.size])
        self.outside = np.array([rulings.outside(each)[terms] for each in constraints])
        self.reaching = [[mask[terms] for mask in rulings.reaching(each)] for each in constraints]
        self.proved_rate = np.array(list(map(rulings.rate, constraints)))
        self.must_grow = np.array([each.shows_growth for each in constraints]) & (self.proved_rate > 0)
        self.must_grow &= np.isfinite(self.proved_rate)
        self.follows_ranks = np.array([each.follows_ranks for each in constraints])
        self.is_in_code = (self.must_grow & (self.proved_rate > POWER_RATE)) | self.follows_ranks
        self.is_collective = np.array([each.is_collective for each in constraints])
        self.is_firm = np.array([each.is_firm for each in constraints])
        self.may_be_chance = np.array([each.may_be_chance for each in constraints])
        self.is_loose = np.array([each.is_loose for each in constraints])
        self.found = self._sums(costs[terms])
        self.rises = self._any(self.found, self.is_rising)

    def _any(self, found: Sums, of_terms: Mask) -> Mask:
        """Whether a term that adds to the count is among these (series by terms)."""
        among = np.broadcast_to(of_terms, self.outside.shape)[self.rows[:, None, None], found.terms]
        return np.asarray((among & (found.coefficients > 0)).any(axis=2))

    def _sums(self, usual: Array) -> Sums:
        """The best of all, and the best of those that claim no more than the code shows."""
        is_proved = np.abs(self.forms.rates[self.terms] - self.proved_rate[:, None]) < 1e-6
        is_proved &= self.must_grow[:, None] & ~self.outside
        costs = usual + sums.BARRED * (self.is_collective[:, None] & self.forms.is_shaped[self.terms])
        costs += sums.BARRED * (self.is_firm[:, None] & self.outside)
        terms = sums.search(self.counts, self.table, costs)
        terms = self._searched_again(costs, terms)
        barred, modest = self.outside | (self.is_rising & ~self.is_in_code[:, None]), terms.copy()
        again = np.flatnonzero((barred[self.rows[:, None, None], terms] & (terms >= 0)).any(axis=(1, 2)))
        if len(again):
            modest[again] = sums.search(
                self.counts.take(again), self.table, (costs + sums.BARRED * barred)[again]
            )
        terms = np.concatenate([terms, modest], axis=1)
        found = sums.solve(self.counts, self.table, costs, terms)
        falls_short = self.must_grow[:, None] & ~self._any(found, is_proved)
        for row, masks in enumerate(self.reaching):
            for reaches in masks:
                falls_short[row] |= ~(reaches[found.terms[row]] & (found.coefficients[row] > 0)).any(axis=1)
        return replace(
            found,
            score=np.where(sums.is_repeated(terms), np.inf, found.score + _AGAINST_THE_CODE * falls_short),
        )

    def _searched_again(self, costs: Array, terms: Indices) -> Indices:
        """Where no short sum is exact, the search starts again from each term of the best one."""
        first = sums.solve(self.counts, self.table, costs, terms)
        best = first.score.argmin(axis=1)
        seeds = np.maximum(terms[self.rows, best], 0)
        unsure = np.flatnonzero(~first.exact[self.rows, best] | (seeds[:, 2] > 0))
        if len(unsure):
            seeded = sums.search(self.counts.take(unsure), self.table, costs[unsure], seeds[unsure])
            both = np.concatenate([terms[unsure], seeded], axis=1)
            found = sums.solve(self.counts.take(unsure), self.table, costs[unsure], both)
            terms[unsure] = _best_of(both, found.score, terms.shape[1])
        return terms

    def estimates(self, may_be_neighbours: bool) -> list[Estimate]:
        found, rows, size = self.found, self.rows, self.design.size
        everywhere, nearest = found.values(self.values), self._nearest()
        measured = np.take_along_axis(self.counts.values, nearest, axis=1)[:, None, :]
        fitted = np.take_along_axis(everywhere[:, :, :size], nearest[:, None, :], axis=2)
        # A sum is moved to pass through the run nearest to each target: its error there is known.
        moved = np.where((measured > 0) & (fitted > 0) & ~found.exact[:, :, None], measured / fitted, 1.0)
        ahead = np.maximum(everywhere[:, :, size:] * moved, 1e-300)

        errors = self._held_out()
        unruled = self._scores(everywhere, errors)
        score = self._obeying(unruled)
        is_unshown = self.rises & ~self._shown(score, may_be_neighbours)
        admitted = np.where(is_unshown, np.inf, score)
        last_resort = np.where(found.terms[:, :, 1] < 0, sums.BARRED * self.rises + found.residual, np.inf)
        admitted = np.where(np.isfinite(admitted).any(axis=1, keepdims=True), admitted, last_resort)
        best = consensus(admitted, self._without_target(ahead))

        exact = found.exact[rows, best] | (self.counts.size == 1)
        value, residual = ahead[rows, best], np.where(exact, 0.0, found.residual[rows, best])
        is_plausible = (admitted <= admitted[rows, best, None] + _AS_WELL)[:, :, None]
        margin = np.where(exact[:, None], 1e-9, self._margin(residual, errors[rows, best]))
        low = value * np.exp(
            -np.hypot(np.log(value / np.where(is_plausible, ahead, np.inf).min(axis=1)), margin)
        )
        high = value * np.exp(np.hypot(np.log(np.where(is_plausible, ahead, 0).max(axis=1) / value), margin))
        goes_on = is_unshown & (score <= score[rows, best, None] + _AS_WELL) & self._is_visible()
        # A bound such as `n` also holds for `min(p, n)`, so it does not rule out an exact formula in p.
        goes_on |= (
            self.is_loose[:, None]
            & self.rises
            & found.exact
            & (unruled <= score[rows, best, None] + _AS_WELL)
        )
        rising = np.maximum(np.where(goes_on[:, :, None], ahead, 0).max(axis=1), high)
        unseen = self._unseen_growth()
        high = np.maximum(high, value * np.minimum(unseen, _NEW_WORK))
        rising = np.maximum(rising, np.where(self.proved_rate[:, None] > POWER_RATE, value * unseen, 0))
        rising, exact = np.maximum(rising, high), exact & (unseen[:, 0] == 1)
        is_gone = (measured[:, 0] == 0) & self._has_vanished()[:, None]
        value, low = value * ~is_gone, low * ~is_gone

        chosen = self.terms[found.terms[rows, best]]
        # The formula passes through the run nearest to the far point, whatever the target.
        coefficients = found.coefficients[rows, best] / self.forms.scales[chosen] * moved[rows, best, :1]
        rates = np.where(coefficients > 0, self.forms.rates[chosen], -np.inf).max(axis=1).tolist()
        estimates = []
        for row, (terms, amounts) in enumerate(zip(chosen.tolist(), coefficients.tolist(), strict=True)):
            formula = {self.forms.terms[term]: c for term, c in sorted(zip(terms, amounts, strict=True)) if c}
            top = high[row]
            ends = low[row], top, rising[row] if (rising[row] > top).any() else top
            estimates.append(
                Estimate(formula, value[row], *ends, float(residual[row]), bool(exact[row]), rates[row])
            )
        return self._following_the_end(estimates)

    def _scores(self, everywhere: Array, errors: Array) -> Array:
        """A sum must foresee the largest runs, and its terms must not cancel further out."""
        found, size = self.found, self.design.size
        gross = np.einsum("shk,shkc->shc", np.abs(found.coefficients), self.values[:, size:][found.terms])
        stays = everywhere[:, :, size:] >= 0.2 * gross
        # Only the targets that every report has may decide, so that a formula does not depend on `--at`.
        score = np.where(self._without_target(stays).all(axis=2), found.score, np.inf)
        scores: Array = score + np.log1p((errors.max(axis=2) / ROUGH_RESIDUAL) ** 2) / 4 * ~found.exact
        return scores

    @staticmethod
    def _without_target(ahead: Array | Mask) -> Array:
        return np.asarray(np.delete(ahead, 1, axis=2) if ahead.shape[2] > 1 else ahead, dtype=np.float64)

    def _nearest(self) -> Indices:
        """Series by predictions: the measured point that is nearest."""
        design = self.design
        gaps = np.abs(design.logarithms(design.columns[design.size :])[:, None] - design.logs).sum(axis=2)
        nearest: Indices = (gaps + 1e6 * ~self.known[:, None, :]).argmin(axis=2)
        return nearest

    def _held_out(self) -> Array:
        """By axes too: the error, in logarithms, at the largest value when those runs are left out."""
        design, counts, terms = self.design, self.counts, self.found.terms
        errors = np.zeros((*terms.shape[:2], max(len(design.axes), 1)))
        is_varied = design.distinct_values(self.known) > 1
        for number, axis in enumerate(design.axes):
            if not is_varied[:, axis.index].any():
                continue
            misses, is_determined = held_out_misses(
                counts.values, counts.weight, self.table[terms], terms >= 0, design.levels[axis.index]
            )
            compared = np.maximum((~np.isnan(misses)).sum(axis=2), 1)
            miss = np.sqrt(np.nansum(np.clip(misses, -2, 2) ** 2, axis=2) / compared)
            miss = np.where(is_determined, miss, np.minimum(miss, _FORESEEN))
            errors[:, :, number] = miss * is_varied[:, axis.index, None]
        return errors

    def _obeying(self, score: Array) -> Array:
        """A sum beyond the code's bound stands only if it is exact, or all those within it are far off."""
        found, breaks = self.found, self._any(self.found, self.outside)
        is_within = ~breaks & np.isfinite(score)
        within = np.where(is_within, found.residual, np.inf).min(axis=1, keepdims=True)
        is_exact = (
            found.exact & (found.spare >= SURE_SPARE) & ~(is_within & found.exact).any(axis=1, keepdims=True)
        )
        stands = is_exact | ((within > _TOLERATED) & (within > 3 * found.residual))
        stands &= ~self.is_firm[:, None]
        return np.where(breaks & ~stands, np.inf, score)

    def _is_visible(self, least: float = 0.0) -> Mask:
        """Whether the terms that rise fastest with p are larger than the error of the fit, in some run.

        A steep term that is no more than that only bends the sum through the largest run.
        """
        found = self.found
        rates = np.where(found.coefficients > 0, self.forms.rates[self.terms][found.terms], 0)
        is_steepest = self.is_rising[found.terms] & (rates > rates.max(axis=2, keepdims=True) - POWER_RATE)
        rising = replace(found, coefficients=found.coefficients * is_steepest).values(self.table)
        shares = np.where(self.known[:, None, :], rising / np.maximum(found.values(self.table), 1e-300), 0)
        visible: Mask = found.exact | (
            shares.max(axis=2) > np.maximum(np.minimum(_VISIBLE * found.residual, 0.75), least)
        )
        return visible

    def _shown(self, score: Array, may_be_neighbours: bool) -> Mask:
        """Whether a growth with p can be taken for certain."""
        found, design = self.found, self.design
        if self.ranks is None or not self.rises.any():
            return np.ones(score.shape, dtype=bool)
        index = self.ranks.index
        is_enough = design.distinct_values(self.known)[:, index, None] >= 3
        settled = design.distinct_values(self.known & (design.points[:, index] >= NEIGHBOURS_SETTLE))[
            :, index, None
        ]
        has_exact_level = (found.exact & ~self.rises & np.isfinite(score)).any(axis=1, keepdims=True)
        is_exact = found.exact & (found.spare >= SURE_SPARE) & ~has_exact_level
        is_clear = score < np.where(self.rises, np.inf, score).min(axis=1, keepdims=True) - _AS_WELL
        needs_close_fit = self.may_be_chance[:, None] | may_be_neighbours
        is_settled = (settled >= 2) & ((found.residual <= _EXPLAINED) | ~needs_close_fit)
        is_steady = is_clear & (is_settled | self.is_collective[:, None]) & self._is_visible(MAIN_PART)
        is_in_code = (self.follows_ranks[:, None] & self._is_visible()) | self.must_grow[:, None]
        shown: Mask = is_in_code | (is_enough & (is_exact | is_steady))
        return shown

    def _has_vanished(self) -> Mask:
        """By series: whether the runs on the most ranks were made, and none of them has it."""
        if self.ranks is None:
            return np.zeros(len(self.rows), dtype=bool)
        last = self.design.points[:, self.ranks.index] == self.ranks.values[-1]
        return np.asarray(~(self.counts.values[:, last] > 0).any(axis=1))

    def _unseen_growth(self) -> Array:
        """Series by predictions: how far one that only the runs on the most ranks have may grow; else 1."""
        design = self.design
        if self.ranks is None:
            return np.ones((len(self.rows), len(design.columns) - design.size))
        index = self.ranks.index
        is_new = (design.distinct_values(self.counts.values > 0)[:, index] < 2) & ~self._has_vanished()
        further = np.maximum(design.columns[design.size :, index] / self.ranks.values[-1], 1)
        return np.where(is_new[:, None], further, 1)

    def _margin(self, residual: Array, errors: Array) -> Array:
        """Series by predictions: how far, in logarithms, the error of the form itself may have grown."""
        distances = self.design.distances(np.ones_like(self.known[:1]))[0]
        variance = residual[:, None] ** 2 * np.ones(len(distances))
        for number, axis in enumerate(self.design.axes):
            distance = distances[:, axis.index]
            distance = np.minimum(distance, np.log(_LEVELLED)) if axis.is_ranks else distance
            variance += (errors[:, number] ** 2 + residual**2)[:, None] * distance / axis.last_step
        margin: Array = np.minimum(_NINETY * np.sqrt(variance), 30)
        return margin

    def _following_the_end(self, estimates: list[Estimate]) -> list[Estimate]:
        """Where no sum explains a rising count, its last step along p is the best guide to the next."""
        ranks, design = self.ranks, self.design
        if ranks is None:
            return estimates
        steps, stretch = self.sweeps.last_doubling(np.where(self.known, self.counts.values, np.nan))
        slopes = np.nan_to_num(np.log(steps) / np.log(stretch))
        powers = np.clip(np.round(slopes * STEPS) / STEPS, 0, 2).tolist()
        for row, (estimate, power) in enumerate(zip(estimates, powers, strict=True)):
            if estimate.exact or estimate.rises or self.is_in_code[row]:
                continue
            if power > 0 and self.proved_rate[row] > POWER_RATE:
                if estimate.residual > _SHAPELESS:
                    estimates[row] = estimate = estimate.following(design, ranks, power, _GOES_ON)
                if estimate.residual > _EXPLAINED and power > LEAST_FITTED_POWER:
                    estimates[row] = estimate.or_rising(design, ranks, power)
        return estimates
