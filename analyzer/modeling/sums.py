"""Finds, for many counts at once, the short sums of terms that explain each: a beam search."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from scalejudge.analyzer.data.arrays import Array, Indices, Mask
from scalejudge.analyzer.modeling.scoring import Observations, scored
from scalejudge.analyzer.modeling.solver import least_squares

BARRED = 1e4  # the cost of a term that is taken only if no other is left
_MOST_TERMS, _BEAM = 4, 6
_TERM_COST = 1.0
_NEGATIVE_COST = 4.0
_COLLINEAR = 1e-10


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


def search(counts: Observations, table: Array, costs: Array, seeds: Indices | None = None) -> Indices:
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
        scores *= (np.maximum(counts.noise.freedom - depth - 1, 1) / 2).astype(np.float32)[:, None, None]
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


def solve(counts: Observations, table: Array, costs: Array, terms: Indices) -> Sums:
    used, columns = terms >= 0, table[terms]
    fit = least_squares(counts.values, counts.weight, columns, used)
    rows, negative = np.arange(len(terms))[:, None, None], (fit.coefficients < 0).sum(axis=2)
    cost = np.where(used, costs[rows, terms] + _TERM_COST, 0).sum(axis=2) + _NEGATIVE_COST * negative
    found = scored(counts, fit, used.sum(axis=2), cost)
    residual = np.sqrt(found.variance) * (counts.size > 1)[:, None]
    sizes = np.abs(fit.coefficients) * (columns * counts.weight[:, None, None, :]).max(axis=3)
    is_possible = (~used | (sizes > 1e-9)).all(axis=2)
    is_possible &= (negative == 0) | found.exact  # or else a negative term would only bend the curve
    score = np.where(is_possible, found.score, np.inf)
    return Sums(terms, fit.coefficients, score, residual, found.exact, found.spare)
