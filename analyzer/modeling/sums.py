"""Finds, for many counts at once, the short sums of terms that explain each: a beam search."""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np

from scalejudge.analyzer.data.arrays import Array, Indices, Mask

BARRED = 1e4  # the cost of a term that is taken only if no other is left
_MOST_TERMS, _BEAM = 4, 6
_TEMPERATURE = 1.5  # scores overstate what correlated errors tell
_FLOOR = 0.002**2  # a smaller variance earns nothing more, unless the sum is exact
_EXACT, _ROUNDED = 1e-18, 1e-10  # mean squared relative residuals
_UNSEEN_ERROR = 0.05  # that one point to spare can hide
_TERM_COST = 1.0
_NEGATIVE_COST = 4.0
_NEARLY_EXACT = 0.003  # with a larger residual, a negative term would only bend the curve
_COLLINEAR = 1e-10


@dataclass(frozen=True)
class Counts:
    """Series by points."""

    values: Array
    weight: Array  # makes residuals relative; 0 where a point is left out
    worth: Array  # by series: how many independent points its errors are worth
    facts: Array  # by series: how many of its values do not follow from the others
    steps: Array  # by series: it moves in steps of its largest value over this; a coarse one is easy to hit

    @property
    def size(self) -> Array:
        size: Array = (self.weight > 0).sum(axis=1).astype(float)
        return size

    def take(self, series: Indices) -> Counts:
        return Counts(*(getattr(self, field.name)[series] for field in fields(self)))


@dataclass(frozen=True)
class Sums:
    """Series by hypotheses."""

    terms: Indices  # by slots; -1 in an empty one
    coefficients: Array
    score: Array  # minus the logarithm of its probability, up to a constant
    residual: Array
    exact: Mask
    spare: Array  # points less coefficients

    def values(self, table: Array) -> Array:
        """Series by hypotheses by the columns of `table`, which has a row for each term."""
        values: Array = np.einsum("shk,shkc->shc", self.coefficients, table[self.terms])
        return values


def weights(score: Array) -> Array:
    """Each hypothesis' probability."""
    score = np.minimum(score, 1e30)
    odds: Array = np.exp((score.min(axis=1, keepdims=True) - score) / _TEMPERATURE)
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


def search(counts: Counts, table: Array, costs: Array, seeds: Indices | None = None) -> Indices:
    """Series by hypotheses by slots. `table` is terms by points, and `costs` series by terms.

    `seeds` holds terms to start from, for each series: the best single term need not be part of the best sum.
    """
    count, size = counts.values.shape
    rows, weight = np.arange(count)[:, None], counts.weight[:, None, :]
    lengths = (counts.weight**2 @ table.T**2)[:, None, :]
    residual, novel = weight * counts.values[:, None, :], lengths
    basis = np.zeros((count, 1, 0, size))
    chosen, spent = np.zeros((count, 1, 0), dtype=np.intp), np.zeros((count, 1))
    found = np.full((count, _MOST_TERMS, _BEAM, _MOST_TERMS), -1, dtype=np.intp)
    brief = costs.astype(np.float32)[:, None, :]
    for depth in range(_MOST_TERMS):
        overlap = ((residual * weight).reshape(-1, size) @ table.T).reshape(count, -1, len(table))
        is_new = novel > _COLLINEAR * lengths
        left = overlap * overlap
        left /= novel
        left -= (residual**2).sum(axis=2)[:, :, None]
        scores = np.abs(left, dtype=np.float32)
        scores += np.float32(1e-9 * size)
        np.log(scores, out=scores)
        scores *= (np.maximum(counts.worth - depth - 1, 1) / 2).astype(np.float32)[:, None, None]
        scores += brief
        scores += spent.astype(np.float32)[:, :, None]
        scores += np.float32(_NEGATIVE_COST) * (overlap < 0)
        np.copyto(scores, np.float32(1e6), where=~is_new)
        if seeds is not None and not depth:
            scores[rows, 0, seeds] -= np.float32(BARRED / 10)
        parent, term = _best_distinct(scores, chosen)
        spent = spent[rows, parent] + costs[rows, term]
        chosen = np.concatenate([chosen[rows, parent], term[:, :, None]], axis=2)
        found[:, depth, :, : depth + 1] = chosen
        if depth == _MOST_TERMS - 1:
            break
        basis, vector = basis[rows, parent], table[term] * weight
        for _ in range(2):  # the second pass removes what rounding left of the first
            vector = vector - np.einsum("sbk,sbkm->sbm", np.einsum("sbkm,sbm->sbk", basis, vector), basis)
        vector /= np.maximum(np.linalg.norm(vector, axis=2, keepdims=True), 1e-150)
        residual = residual[rows, parent]
        residual = residual - (residual * vector).sum(axis=2, keepdims=True) * vector
        along = ((vector * weight).reshape(-1, size) @ table.T).reshape(count, -1, len(table))
        novel, basis = novel[rows, parent], np.concatenate([basis, vector[:, :, None]], axis=2)
        novel -= np.square(along, out=along)
    return found.reshape(count, -1, _MOST_TERMS)


def is_repeated(terms: Indices) -> Mask:
    """Series by hypotheses: whether an earlier one has the same terms."""
    names = np.sort(terms + 1, axis=2) @ (terms.max() + 2) ** np.arange(terms.shape[2])
    return np.asarray(np.tril(names[:, :, None] == names[:, None, :], -1).any(axis=2))


def _best_distinct(scores: Array, chosen: Indices) -> tuple[Indices, Indices]:
    """The best extensions, as a hypothesis and a term each. One set of terms is reached in several orders."""
    count, _, terms = scores.shape
    rows, flat = np.arange(count)[:, None], scores.reshape(count, -1)
    # The best extensions are among those of the terms whose own best are the best.
    wanted = min(2 * _BEAM, terms)
    promising = np.argpartition(scores.min(axis=1), wanted - 1, axis=1)[:, None, :wanted]
    places = (promising + terms * np.arange(scores.shape[1])[:, None]).reshape(count, -1)
    wanted = min(2 * _BEAM, places.shape[1])
    best = places[rows, np.argpartition(flat[rows, places], wanted - 1, axis=1)[:, :wanted]]
    best = best[:, np.arange(2 * _BEAM) % wanted]
    parent, term = np.divmod(best, terms)
    repeated = is_repeated(np.concatenate([chosen[rows, parent], term[:, :, None]], axis=2))
    order = np.argsort(flat[rows, best] + 1e7 * repeated, axis=1)[:, :_BEAM]
    return parent[rows, order], term[rows, order]


def least_squares(counts: Counts, table: Array, terms: Indices) -> tuple[Array, Array, Mask]:
    """The coefficients, the sum of squared residuals, and whether the points determine the coefficients."""
    used, weight = terms >= 0, counts.weight[:, None, :]
    slots = range(terms.shape[2])
    residual = np.repeat(weight * counts.values[:, None, :], terms.shape[1], axis=1)
    basis: list[Array] = []
    recipes = np.zeros((len(slots), *terms.shape))
    coefficients, is_determined = np.zeros(terms.shape), np.ones(terms.shape[:2], dtype=bool)
    for slot in slots:
        vector = table[terms[:, :, slot]] * weight * used[:, :, slot, None]
        before, recipes[slot, :, :, slot] = np.einsum("shm,shm->sh", vector, vector), 1
        for earlier, other in enumerate(basis):
            overlap = np.einsum("shm,shm->sh", other, vector)[:, :, None]
            vector -= overlap * other
            recipes[slot] -= overlap * recipes[earlier]
        after = np.einsum("shm,shm->sh", vector, vector)
        is_new = after > _COLLINEAR * before
        is_determined &= is_new | ~used[:, :, slot]
        scale = (is_new / np.sqrt(np.where(is_new, after, 1)))[:, :, None]
        basis.append(vector * scale)
        recipes[slot] *= scale
        amount = np.einsum("shm,shm->sh", basis[-1], residual)[:, :, None]
        residual -= amount * basis[-1]
        coefficients += amount * recipes[slot]
    return coefficients, np.einsum("shm,shm->sh", residual, residual), is_determined


def solve(counts: Counts, table: Array, costs: Array, terms: Indices) -> Sums:
    coefficients, squares, is_determined = least_squares(counts, table, terms)
    used, size = terms >= 0, counts.size[:, None]
    length, rows = used.sum(axis=2), np.arange(len(terms))[:, None, None]
    spare = size - length
    # A count that was rounded to a whole number is exact still, given enough points to show it.
    rounding = np.minimum((counts.weight**2).sum(axis=1)[:, None] / 4, _ROUNDED * size)
    rounding *= (counts.values == np.round(counts.values)).all(axis=1)[:, None]
    exact = (spare > 0) & ((squares < _EXACT * size) | ((squares < rounding) & (spare > 3)))
    negative = (coefficients < 0).sum(axis=2)
    cost = np.where(used, costs[rows, terms] + _TERM_COST, 0).sum(axis=2) + _NEGATIVE_COST * negative
    # Among thousands of sums, some pass through a few small numbers by chance.
    tested = np.maximum(counts.worth[:, None] - length, 0)
    surprise = np.maximum(counts.facts[:, None] - length, 0) * np.log(counts.steps[:, None])
    exact &= (length == 1) | (surprise > cost - _TERM_COST * length)
    variance = squares / np.maximum(spare, 1)
    variance = np.where(exact, variance, variance + (_UNSEEN_ERROR / np.maximum(spare, 1) ** 2) ** 2)
    variance *= size > 1
    score = cost + tested / 2 * np.log(variance + _FLOOR) - surprise / 2 * exact
    sizes = np.abs(coefficients) * (table[terms] * counts.weight[:, None, None, :]).max(axis=3)
    possible = is_determined & ((spare > 0) | (length <= 2)) & (~used | (sizes > 1e-9)).all(axis=2)
    possible &= (negative == 0) | exact | (variance < _NEARLY_EXACT**2)
    return Sums(terms, coefficients, np.where(possible, score, np.inf), np.sqrt(variance), exact, spare)
