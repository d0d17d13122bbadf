"""Finds the likeliest hypotheses for each time: a screen of the usual ones, then a local search.

The screen needs a few matrix products for a whole batch. Only series that it leaves unexplained pay for
the local search, which adds, swaps and edits terms.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from scalejudge.analyzer.data.arrays import Array, Indices, Mask
from scalejudge.analyzer.modeling.codes import CODES, UNIT, UNUSUAL, TermCodes, factor_costs
from scalejudge.analyzer.modeling.design import ExperimentDesign
from scalejudge.analyzer.modeling.learning import LEAST_COST, Trait, learn
from scalejudge.analyzer.modeling.samples import Samples
from scalejudge.analyzer.modeling.scoring import NoiseModel, Solutions
from scalejudge.analyzer.modeling.solver import COLLINEAR, orthonormalise
from scalejudge.analyzer.modeling.time_scores import NEGATIVE_COST, observations_of, solve

MAX_TERMS = 6
KEPT = 32  # hypotheses a series; together they give its interval
NEARLY = 0.005  # a residual so small that only a further small term could lower it
_TERM_COST = 0.5
_DICTIONARY = 2000
_PAIRED_TERMS = 400
_PAIRS = 2500
_SCREEN_CELLS = 40_000  # hypotheses times series: keeps the screen's arrays in cache
_PAIR_CELLS = 5_000_000
_ROUNDS = 8
_FORBIDDEN = 1e6


@dataclass(frozen=True)
class Hypotheses:
    """Series by hypotheses, the best first."""

    codes: Indices  # then by MAX_TERMS and parameters; a term of units is absent
    solutions: Solutions

    def take(self, series: Indices) -> Hypotheses:
        return Hypotheses(self.codes[series], self.solutions.take(series))

    def put(self, series: Indices, other: Hypotheses) -> None:
        self.codes[series] = other.codes
        self.solutions.put(series, other.solutions)

    def merged(self, other: Hypotheses) -> Hypotheses:
        """The best distinct hypotheses of both."""
        codes = np.concatenate([self.codes, other.codes], axis=1)
        solutions = self.solutions.join(other.solutions)
        keys = codes.astype(np.uint64) @ (np.uint64(1_000_003) ** np.arange(codes.shape[3], dtype=np.uint64))
        keys = keys * np.uint64(0x9E3779B97F4A7C15)
        keys = ((keys ^ keys >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)).sum(axis=2)  # in any order
        order = np.lexsort((solutions.score, keys), axis=1)
        rows = np.arange(len(codes))[:, None]
        row, position = np.nonzero(np.diff(keys[rows, order], axis=1) == 0)
        solutions.score[row, order[row, position + 1]] = np.inf
        best = np.argsort(solutions.score, axis=1, kind="stable")[:, :KEPT]
        return Hypotheses(codes[rows, best], solutions.pick(best))


def _smallest(scores: Array | NDArray[np.float32], count: int) -> Indices:
    """Positions along the last axis, in no order; the first repeats if there are too few."""
    if scores.shape[-1] <= count:
        positions = np.minimum(np.arange(count), scores.shape[-1] - 1)
        return np.broadcast_to(positions, (*scores.shape[:-1], count))
    return np.argpartition(scores, count, axis=-1)[..., :count]


class TermSearch:
    """The hypotheses for one design."""

    def __init__(self, design: ExperimentDesign, learnt: Array | None = None) -> None:
        self.design = design
        usual = np.where(design.usable & design.free[:, None], factor_costs(), np.inf)
        self.costs = usual if learnt is None else learnt
        self.costs[:, UNIT] = 0
        codes, cost = np.zeros((1, 0), dtype=np.intp), np.zeros(1)
        for costs in self.costs:
            factors = np.flatnonzero(np.isfinite(costs))
            total = (cost[:, None] + costs[factors]).ravel()
            cheapest = np.argsort(total, kind="stable")[:_DICTIONARY]
            codes = np.column_stack([codes[cheapest // len(factors)], factors[cheapest % len(factors)]])
            cost = total[cheapest]
        self.terms, self.term_cost = codes, cost + _TERM_COST  # the first is the constant
        self.uses = (codes != UNIT).astype(float)
        self.values = np.ascontiguousarray(design.term_values(codes)[:, : design.size])
        self.squared = self.values**2
        # With much of the prior on rare factors, the screen alone would miss too many candidates.
        prior = np.exp(-self.costs)
        self.diffuse = design.dimensions > 1 and bool(prior[usual >= 5].sum() > 0.15 * prior.sum())

    @cached_property
    def _pairs(self) -> tuple[Indices, Indices, Array]:
        """The cheapest pairs of terms, in order."""
        first, second = np.triu_indices(min(len(self.terms), _PAIRED_TERMS) - 1, 1)
        first, second = first + 1, second + 1
        cost = self.term_cost[first] + self.term_cost[second]
        # One term a parameter is the commonest sum, so those get into the screen first.
        apart = (self.uses[first] * self.uses[second]).sum(axis=1) == 0
        order = np.argsort(cost - 2.0 * apart, kind="stable")[: min(_PAIRS, _PAIR_CELLS // self.design.size)]
        return first[order], second[order], cost[order]

    def run(self, samples: Samples, allowed: Mask, rounds: int = _ROUNDS) -> Hypotheses:
        """`allowed` is series by parameters."""
        found = self._screened(samples, allowed)
        found = found.merged(self._edited(samples, allowed, found)) if self.diffuse else found
        pending = np.flatnonzero(self.unexplained(samples, found.solutions))
        self._refine(samples, allowed, found, pending, rounds)
        nearly = (
            (found.solutions.squares[:, 0] < NEARLY**2 * samples.size)
            & ~found.solutions.exact[:, 0]
            & (samples.variance == 0)
        )
        if rounds > 1 and len(series := np.flatnonzero(nearly & (found.solutions.spare[:, 0] > 2))):
            found.put(series, self._pursued(samples.take(series), allowed[series], found.take(series)))
        return found

    def _refine(
        self, samples: Samples, allowed: Mask, found: Hypotheses, pending: Indices, rounds: int
    ) -> None:
        for _ in range(rounds):
            if not len(pending):
                break
            part, before = samples.take(pending), found.take(pending)
            after = before.merged(self._exchanged(part, allowed[pending], before))
            after = after.merged(self._edited(part, allowed[pending], after))
            found.put(pending, after)
            improved = after.solutions.score[:, 0] < before.solutions.score[:, 0] - 0.5
            may_shed = (after.codes[:, 0] != UNIT).any(axis=2).sum(
                axis=1
            ) > 2  # a term that is no longer needed
            pending = pending[improved & (may_shed | self.unexplained(part, after.solutions))]

    def _pursued(self, samples: Samples, allowed: Mask, found: Hypotheses) -> Hypotheses:
        """Follows residuals too small to be evidence, and keeps only what then fits exactly."""
        literal = replace(samples, literal=True)
        trail = self._solved(literal, allowed, self._best_terms(found, KEPT))
        trail = trail.merged(trail)
        self._refine(literal, allowed, trail, np.arange(len(samples)), _ROUNDS)
        trail.solutions.score[~trail.solutions.exact | (trail.solutions.spare < 2)] = np.inf
        return found.merged(trail)

    def learnt_from(self, pilot: Hypotheses) -> TermSearch:
        """The search with the costs of factors that these series teach."""
        is_searched = np.isfinite(self.costs) & (np.arange(CODES) != UNIT)
        codes = self._best_terms(pilot, KEPT)
        traits = [
            Trait(np.exp(-self.costs[i]) * is_searched[i], np.where(codes[..., i] == UNIT, -1, codes[..., i]))
            for i in range(self.design.dimensions)
        ]
        learnt = np.maximum(self.costs + learn(traits, pilot.solutions.score), LEAST_COST)
        return TermSearch(self.design, np.where(is_searched, learnt, self.costs))

    def only(self, samples: Samples, term: TermCodes) -> Hypotheses:
        """No search: this term is the one hypothesis."""
        codes = np.tile(np.array(term, dtype=np.intp), (len(samples), KEPT, 1, 1))
        return self._solved(samples, np.ones((len(samples), len(term)), dtype=bool), codes)

    @staticmethod
    def unexplained(samples: Samples, solutions: Solutions) -> Mask:
        """Whether the best hypothesis leaves more than the repetitions' noise, with points to spare."""
        spare = np.maximum(solutions.spare[:, 0], 1)
        chance = samples.noise * (
            spare + 1.5 * np.sqrt(2 * spare * (1 + spare / np.maximum(samples.freedom, 1)))
        )
        result: Mask = (solutions.squares[:, 0] > chance) & ~solutions.exact[:, 0] & (samples.size > 2)
        return result

    def _solved(self, samples: Samples, allowed: Mask, codes: Indices) -> Hypotheses:
        design = self.design
        varies = codes != UNIT
        used = varies.any(axis=3)
        factors = np.minimum(self.costs[np.arange(design.dimensions), codes], UNUSUAL).sum(axis=3)
        cost = ((factors + _TERM_COST) * used).sum(axis=2)
        cost[(varies & ~allowed[:, None, None, :]).any(axis=(2, 3))] = np.inf
        solutions = solve(samples, design.term_values(codes), used, cost)
        padded = np.full((*codes.shape[:2], MAX_TERMS, design.dimensions), UNIT, dtype=np.intp)
        padded[:, :, : codes.shape[2]] = codes
        coefficients = np.zeros((*codes.shape[:2], MAX_TERMS + 1))
        coefficients[:, :, : codes.shape[2]] = solutions.coefficients[:, :, :-1] / design.term_scales(codes)
        coefficients[:, :, -1] = solutions.coefficients[:, :, -1]
        return Hypotheses(padded, replace(solutions, coefficients=coefficients))

    def _screened(self, samples: Samples, allowed: Mask) -> Hypotheses:
        first, second, pair_cost = self._pairs
        products = self.values[first] * self.values[second]
        cost = np.concatenate([self.term_cost, pair_cost]).astype(np.float32)
        noise = observations_of(samples).noise
        step = max(4, _SCREEN_CELLS // max(len(self.terms), len(first)))
        best = np.empty((len(samples), KEPT), dtype=np.intp)
        weight = samples.weight**2
        total = weight.sum(axis=1)
        share = weight / np.maximum(total, 1e-300)[:, None]
        centred = samples.mean - (share * samples.mean).sum(axis=1, keepdims=True)
        variation = (weight * centred**2).sum(axis=1)
        pull = weight * centred / np.sqrt(np.maximum(total, 1e-300))[:, None]
        for start in range(0, len(samples), step):
            rows = slice(start, start + step)
            scores = self._screen_scores(
                share[rows].T, pull[rows].T, variation[rows], noise, rows, first, second, products
            )
            scores += cost
            if not allowed[rows][:, self.design.free].all():
                banned = ~allowed[rows] @ self.uses.T
                scores += _FORBIDDEN * np.hstack([banned, banned[:, first] + banned[:, second]])
            scores[:, 0] = -np.inf  # the constant is always a candidate
            best[rows] = _smallest(scores, KEPT)
        left = np.concatenate([np.arange(len(self.terms)), first])
        right = np.concatenate([np.zeros(len(self.terms), dtype=np.intp), second])
        found = self._solved(samples, allowed, self.terms[np.stack([left[best], right[best]], axis=2)])
        order = np.argsort(found.solutions.score, axis=1, kind="stable")
        return Hypotheses(found.codes[np.arange(len(order))[:, None], order], found.solutions.pick(order))

    def _screen_scores(
        self,
        share: Array,
        pull: Array,
        variation: Array,
        noise: NoiseModel,
        rows: slice,
        first: Indices,
        second: Indices,
        products: Array,
    ) -> NDArray[np.float32]:
        """Series by hypotheses, from weighted moments. Inputs are points by series."""
        mean, square = self.values @ share, self.squared @ share
        inverse = 1 / np.sqrt(np.maximum(square - mean * mean, 1e-13 * square) + 1e-300)
        z = self.values @ pull * inverse
        r = products @ share
        r -= mean.take(first, axis=0) * mean.take(second, axis=0)
        r *= inverse.take(first, axis=0)
        r *= inverse.take(second, axis=0)
        z1, z2 = z.take(first, axis=0), z.take(second, axis=0)
        b1, b2 = z1 - r * z2, z2 - r * z1
        explained = z1 * z1 + b2 * b2 / np.maximum(1 - r * r, 1e-10)
        parts = []
        for terms, gain, negative in ((1, z * z, z < 0), (2, explained, np.minimum(b1, b2) < 0)):
            freedom = np.maximum(noise.freedom[rows] - terms - 1, 0.25)
            base = noise.squares[rows] + noise.floor[rows] * freedom / 100
            score = (variation - gain).astype(np.float32)
            np.abs(score, out=score)  # rounding can explain more than there is
            score += base.astype(np.float32)
            np.log(score, out=score)
            score *= (freedom / 2).astype(np.float32)
            score -= (freedom / 2 * np.log(freedom)).astype(np.float32)
            score += np.float32(NEGATIVE_COST) * negative
            score[:, (noise.freedom[rows] < 4) & (terms == 2)] = np.inf
            parts.append(score.T)
        return np.concatenate(parts, axis=1)

    def _best_terms(self, found: Hypotheses, beam: int) -> Indices:
        """The terms of the leading hypotheses, moved to the front of as few slots as hold them."""
        codes = found.codes[:, :beam]
        absent = (codes == UNIT).all(axis=3)
        order = np.argsort(absent, axis=2, kind="stable")[:, :, : max(int((~absent).sum(axis=2).max()), 1)]
        return np.take_along_axis(codes, order[..., None], axis=2)

    def _exchanged(self, samples: Samples, allowed: Mask, found: Hypotheses) -> Hypotheses:
        """The leading hypotheses with the best term added, with one term dropped, and with both."""
        leading = self._best_terms(found, 2)
        count, _, width, dimensions = leading.shape
        bases = np.repeat(leading[:, :, None], width + 1, axis=2)
        bases[:, :, np.arange(width), np.arange(width)] = UNIT
        bases = bases.reshape(count, -1, width, dimensions)
        weight = samples.weight[:, None, :]
        values = self.design.term_values(bases)[..., : self.design.size]
        columns = [np.repeat(weight, bases.shape[1], axis=1)] + [
            values[:, :, j] * weight for j in range(width)
        ]
        basis = np.stack(orthonormalise(columns)[0], axis=2)
        target = (samples.weight * samples.mean)[:, None, :]
        residual = target - np.einsum("sbk,sbkm->sbm", (basis * target[:, :, None]).sum(axis=3), basis)
        probes = np.concatenate([basis, residual[:, :, None]], axis=2) * weight[:, :, None]
        noise = observations_of(samples).noise
        cost = self.term_cost + _FORBIDDEN * (~allowed @ self.uses.T)
        lengths = samples.weight**2 @ self.squared.T
        added = np.zeros((*bases.shape[:2], 5), dtype=np.intp)  # the last stays the constant: nothing added
        for row in range(count):
            overlaps = (probes[row].reshape(-1, self.design.size) @ self.values.T).reshape(
                *probes.shape[1:3], -1
            )
            novel = lengths[row] - np.einsum("bkt,bkt->bt", overlaps[:, :-1], overlaps[:, :-1])
            gain = overlaps[:, -1] ** 2 / np.where(novel > COLLINEAR * lengths[row], novel, np.inf)
            left = np.abs((residual[row] ** 2).sum(axis=1)[:, None] - gain) + noise.squares[row] + 1e-14
            scores = max(noise.freedom[row] - width - 1, 1) / 2 * np.log(left.astype(np.float32)) + cost[row]
            added[row, :, :-1] = _smallest(scores + NEGATIVE_COST * (overlaps[:, -1] < 0), 4)
        grown = np.repeat(bases[:, :, None], added.shape[2], axis=2)
        grown = np.concatenate([grown, self.terms[added][:, :, :, None]], axis=3)
        grown = grown.reshape(count, -1, width + 1, dimensions)
        if width == MAX_TERMS:
            order = np.argsort((grown == UNIT).all(axis=3), axis=2, kind="stable")[:, :, :MAX_TERMS]
            grown = np.take_along_axis(grown, order[..., None], axis=2)
        return self._solved(samples, allowed, grown)

    def _edited(self, samples: Samples, allowed: Mask, found: Hypotheses) -> Hypotheses:
        """The best hypothesis with one factor replaced, which reaches terms outside the dictionary."""
        leading = self._best_terms(found, 1)[:, 0]
        count, width, _ = leading.shape
        size, weight = self.design.size, samples.weight
        values = self.design.term_values(leading)[..., :size]
        noise = observations_of(samples).noise
        candidates = [leading[:, None]]
        for j in range(width):
            columns = [weight.copy()] + [values[:, k] * weight for k in range(width) if k != j]
            basis = np.stack(orthonormalise(columns)[0], axis=1)
            target = weight * samples.mean
            residual = target - np.einsum("sk,skm->sm", (basis * target[:, None]).sum(axis=2), basis)
            for axis in self.design.axes:
                factors = np.flatnonzero(np.isfinite(self.costs[axis.index]))
                table = self.design.table[axis.index][factors, :size].T
                rest = leading[:, j].copy()
                rest[:, axis.index] = UNIT
                scale = self.design.term_values(rest)[:, :size] * weight
                lengths = scale**2 @ table**2
                novel = lengths - (((basis * scale[:, None]) @ table) ** 2).sum(axis=1)
                gain = ((residual * scale) @ table) ** 2 / np.where(
                    novel > COLLINEAR * lengths, novel, np.inf
                )
                left = np.abs((residual**2).sum(axis=1)[:, None] - gain) + noise.squares[:, None] + 1e-14
                scores = noise.freedom[:, None] / 2 * np.log(left) + self.costs[axis.index, factors]
                edited = np.repeat(leading[:, None], 3, axis=1)
                edited[np.arange(count)[:, None], np.arange(3), j, axis.index] = factors[_smallest(scores, 3)]
                candidates.append(edited)
        return self._solved(samples, allowed, np.concatenate(candidates, axis=1))
