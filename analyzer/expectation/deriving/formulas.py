"""Finds the formula of the parameters that a recorded size follows exactly."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.shapes import process_grid
from scalejudge.analyzer.growth.terms import EXPONENTIAL, RANKS, UNIT, Term

_HALOS = (1, 2, -1, -2, 3, 4, 6)
_POWERS = (1, 2, 3, 4)
_MOST_IN_A_PRODUCT = 3  # parameters beside p
_LARGEST_DENOMINATOR, _LARGEST_OFFSET = 64, 64
# Two values fit any factor and any offset. Rounding leaves room for more formulas still.
_ENOUGH_VALUES, _ENOUGH_IF_ROUNDED, _SPREAD_IF_ROUNDED = 3, 4, 30
_WIDEST_HALO = 4  # cells that a rank inside the grid has, and one at its border lacks
_CLOSE = 1e-7
_LARGEST_EXPONENT = 62


class SizeFormula(NamedTuple):
    """factor * a form that grows as `term`, + offset."""

    term: Term | None  # None where process grids of different dimensions fit alike
    factor: float
    offset: float


class _Form(NamedTuple):
    term: Term
    values: Array  # in each run

    def times(self, other: _Form) -> _Form:
        return _Form(self.term.times(other.term), self.values * other.values)

    def to_the(self, exponent: int) -> _Form:
        return _Form(self.term.to_the(exponent), self.values**exponent)


class SizeFormulas:
    def __init__(self, points: Mapping[str, Array], all_sizes: Iterable[Array]) -> None:
        """`points` gives each parameter's value in each run."""
        self._varied = {name: values for name, values in points.items() if np.ptp(values) > 0}
        self._one = _Form(UNIT, np.ones(len(points[RANKS])))
        self._known: dict[tuple[bytes, bool], SizeFormula | None] = {}
        with np.errstate(all="ignore"):
            tiers = [[form for form in tier if np.isfinite(form.values).all()] for tier in self._forms()]
        self._tiers = [([f.term for f in tier], np.array([f.values for f in tier])) for tier in tiers if tier]

        # On few ranks an edge of one process grid looks like that of another. A program mostly has one grid.
        self._dimensions: set[int] = set()
        terms = (found.term for values in all_sizes if (found := self.of(values)) and found.term)
        self._dimensions = {term.power_of(RANKS).denominator for term in terms} - {1}
        self._known = {key: found for key, found in self._known.items() if found is None or found.term}

    def of(self, values: Array, is_rounded: bool = False) -> SizeFormula | None:
        """A run with NaN says nothing. With `is_rounded`, each value may be off by a few cells."""
        key = values.tobytes(), is_rounded
        if key not in self._known:
            self._known[key] = self._matched(values, is_rounded)
        return self._known[key]

    def _matched(self, values: Array, is_rounded: bool) -> SizeFormula | None:
        seen = np.isfinite(values)
        if not seen.any() or any(np.ptp(column[seen]) == 0 for column in self._varied.values()):
            return None
        if np.ptp(values[seen]) == 0:
            return SizeFormula(UNIT, float(values[seen][0]), 0)
        for terms, forms in self._tiers:
            if found := list(_fits(terms, forms[:, seen], values[seen], is_rounded)):
                usual = [
                    f for f in found if f.term and {f.term.power_of(RANKS).denominator} == self._dimensions
                ]
                found = usual or found
                plainest = min(found, key=lambda each: abs(each.offset))
                is_ambiguous = len({each.term for each in found}) > 1
                return plainest._replace(term=None) if is_ambiguous else plainest
        return None

    def _forms(self) -> Iterator[list[_Form]]:
        """In tiers, the simplest first."""
        sizes = [_Form(Term.of(name), values) for name, values in self._varied.items() if name != RANKS]
        ranks = [_Form(Term.of(RANKS), self._varied[RANKS])] if RANKS in self._varied else []
        whole_ranks = [self._one, *(form.to_the(power) for form in ranks for power in (-1, 1, 2))]
        products = [self._one, *_products(sizes)]
        with_halos = [
            _Form(size.term, size.values + halo).to_the(power)
            for size, halo, power in itertools.product(sizes, _HALOS, _POWERS[1:])
        ]
        grids = [_edges(form.values, dimensions) for form in ranks for dimensions in (2, 3, 4)]
        yield _each_with_each(products, whole_ranks)
        yield _each_with_each(with_halos, whole_ranks)
        for count in (1, 2, 3):  # an edge of the process grid comes before a face
            sides = [side.to_the(sign) for grid in grids for side in _sides(grid, count) for sign in (1, -1)]
            yield _each_with_each([*products, *with_halos], sides)
        yield [form for size in sizes for grid in grids for form in _boxes(size, grid)]
        yield _each_with_each([self._one, *sizes], [f for each in (*sizes, *ranks) for f in _others(each)])
        yield _each_with_each([form for size in sizes for form in _exponentials(size)], whole_ranks)


def _each_with_each(ones: Sequence[_Form], others: Sequence[_Form]) -> list[_Form]:
    return [one.times(other) for one in ones for other in others]


def _product(forms: Sequence[_Form]) -> _Form:
    return forms[0] if len(forms) == 1 else forms[0].times(_product(forms[1:]))


def _products(sizes: Sequence[_Form]) -> Iterator[_Form]:
    for count in range(1, _MOST_IN_A_PRODUCT + 1):
        for chosen in itertools.combinations(sizes, count):
            for powers in itertools.product(_POWERS if count < _MOST_IN_A_PRODUCT else (1,), repeat=count):
                yield _product([size.to_the(power) for size, power in zip(chosen, powers, strict=True)])


def _edges(ranks: Array, dimensions: int) -> list[_Form]:
    grids = np.array([process_grid(round(count), dimensions) for count in ranks.tolist()], dtype=np.float64)
    return [_Form(Term.of(RANKS, Fraction(1, dimensions)), edge) for edge in grids.T]


def _sides(grid: Sequence[_Form], dimensions: int) -> list[_Form]:
    return list(map(_product, itertools.combinations(grid, dimensions))) if dimensions < len(grid) else []


def _boxes(size: _Form, grid: Sequence[_Form]) -> Iterator[_Form]:
    """The cells of a rank's box with its halo, as in (n/px + 2)*(n/py + 2). A pencil has one whole side."""
    for halo, whole_sides in itertools.product(_HALOS, (0, 1)):
        sides = [*(size.times(edge.to_the(-1)) for edge in grid), *[size] * whole_sides]
        yield _product([_Form(side.term, side.values + halo) for side in sides])
    # The mean share of the nodes of a mesh that has n*px cells along an edge.
    yield _product([_Form(size.term, size.values + 1 / edge.values) for edge in grid])


def _others(form: _Form) -> Iterator[_Form]:
    (name,) = form.term.bases
    yield _Form(Term.of(name, 0, 1), np.ceil(np.log2(form.values)))
    yield _Form(Term.of(name, 0, 1), np.floor(np.log2(form.values)))
    yield _Form(Term.of(name, Fraction(1, 2)), np.floor(np.sqrt(form.values)))


def _exponentials(size: _Form) -> Iterator[_Form]:
    (name,) = size.term.bases
    if size.values.max() <= _LARGEST_EXPONENT:
        yield from (_Form(Term.of(EXPONENTIAL + name), 2**size.values).to_the(power) for power in (1, 2, 3))


def _fits(terms: Sequence[Term], forms: Array, values: Array, is_rounded: bool) -> Iterator[SizeFormula]:
    """`forms` is forms by runs."""
    distinct = len(np.unique(values))
    if is_rounded and (distinct < _ENOUGH_IF_ROUNDED or np.ptp(values) < _SPREAD_IF_ROUNDED):
        return
    centred = forms - forms.mean(axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        factors = centred @ (values - values.mean()) / (centred**2).sum(axis=1)
        errors = np.ptp(values - factors[:, None] * forms, axis=1)
    room = (
        min(np.ptp(values) / _SPREAD_IF_ROUNDED, _WIDEST_HALO)
        if is_rounded
        else _CLOSE * np.abs(values).max()
    )
    for index in np.flatnonzero((factors > 0) & (errors <= 2 * room)).tolist():
        factor = float(Fraction(factors[index]).limit_denominator(_LARGEST_DENOMINATOR))
        if is_rounded:
            factor = round(factors[index]) or 1 / round(1 / factors[index])
        rest = values - factor * forms[index]
        offset = float(round(rest.mean(), 0 if is_rounded else 4))
        is_evident = distinct >= _ENOUGH_VALUES or (factor == 1 and offset == 0)
        is_plain = (
            math.isclose(offset, round(offset * 12) / 12, abs_tol=1e-3) and abs(offset) <= _LARGEST_OFFSET
        )
        if is_evident and is_plain and factor > 0 and np.ptp(rest) <= room:
            yield SizeFormula(terms[index], factor, offset)
