"""How a polynomial in the parameters grows as they all become large."""

from __future__ import annotations

import math
from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.expectation.symbolic import algebra
from scalejudge.analyzer.expectation.symbolic.algebra import Atom, Number, Poly
from scalejudge.analyzer.growth.assumptions import Assumption, regime, weakest
from scalejudge.analyzer.growth.bounds import Growth
from scalejudge.analyzer.growth.covering import dominates, leading
from scalejudge.analyzer.growth.terms import EXPONENTIAL, UNIT, Term


class NotSupportedError(Exception):
    """The value has a form whose growth or sum is not worked out here."""


class _Part(NamedTuple):
    """One term of a polynomial: its coefficient lies between `low` and `high`."""

    term: Term
    low: float
    high: float
    is_rounding: bool = False


def _atom_parts(atom: Atom, exponent: Number, assumes: set[Assumption]) -> list[_Part]:
    kind = atom.kind
    if kind == algebra.PARAMETER:
        return [_Part(Term(((atom.info, exponent),)), 1, 1)]
    if kind == algebra.HOLE:
        return [_Part(Term(((atom.info, max(exponent, 0)),)) if exponent > 0 else UNIT, 1, 1)]
    if kind in algebra.BETWEEN_0_AND_1 and exponent > 0:
        return [_Part(UNIT, 0, 1, is_rounding=kind == algebra.FRAC or atom.info == algebra.FRAC)]
    if kind == algebra.CONSTANT:
        return [_Part(UNIT, 1e-9, 1e9)]
    if kind == algebra.EXP:
        inner = atom.argument.atom
        if inner is not None and inner.kind == algebra.PARAMETER:
            return [_Part(Term(((EXPONENTIAL + inner.info, exponent),)), 1, 1)]
        if growth_of(atom.argument).upper <= {UNIT}:
            return [_Part(UNIT, 1e-9, 1e9)]
    if kind in (algebra.GROUP, algebra.WHOLE, algebra.GRID, algebra.LOG):
        inside = growth_of(atom.info.grows_like if kind == algebra.GRID else atom.argument)
        assumes |= inside.assumes
        if kind == algebra.GRID and atom.info.may_be_less:
            ends = [_Part(term.to_the(exponent), 0, 1e9) for term in inside.upper]
            return [_Part(UNIT, 1e-9 * (exponent > 0), 1e9), *ends]
        if exponent < 0 and not inside.lower and kind == algebra.GROUP and _may_be_tiny(atom.argument):
            raise NotSupportedError
        if (
            kind != algebra.LOG
            and kind != algebra.GRID
            and (near := _leading_part(atom.argument, inside, exponent))
        ):
            return [near]
        return (
            _log_parts(inside, exponent, assumes) if kind == algebra.LOG else _group_parts(inside, exponent)
        )
    raise NotSupportedError


def _may_be_tiny(divisor: Poly) -> bool:
    """A difference of fractions, in which nothing was rounded to a whole number."""
    return not divisor.has(algebra.FRAC) and any(e < 0 for monomial in divisor.terms for _, e in monomial)


def _leading_part(value: Poly, growth: Growth, exponent: Number) -> _Part | None:
    """(2*n + 1)**-1 is nearly 1/(2*n); only nearly, so that it never cancels another term for sure."""
    if len(growth.upper) != 1 or growth.upper != growth.lower or UNIT in growth.upper:
        return None
    (term,) = growth.upper
    ranges = _parts(value, set())
    if (term, True) in ranges or not 1e-30 < ranges[term, False][0] <= ranges[term, False][1] < 1e30:
        return None
    low, high = sorted(end ** float(exponent) for end in ranges[term, False])
    return _Part(term.to_the(exponent), low * 0.999, high * 1.001)


def _group_parts(inside: Growth, exponent: Number) -> list[_Part]:
    if exponent > 0:
        return [_Part(t.to_the(exponent), 1e-9 * (t in inside.lower), 1e9) for t in inside.upper]
    # A divisor is at least any one of its terms; without one, it is still a whole number.
    divisor = max(inside.lower, key=str, default=UNIT)
    return [_Part(divisor.to_the(exponent), 1e-9 * (inside.upper == {divisor}), 1e9)]


def _log_parts(inside: Growth, exponent: Number, assumes: set[Assumption]) -> list[_Part]:
    parts = []
    for term in inside.upper:
        low = 1e-9 * (term in inside.lower)
        if any(base.startswith(EXPONENTIAL) for base, _ in term.powers) or (term.logs and not term.powers):
            raise NotSupportedError
        if term.shrinks and any(e > 0 for _, e in term.powers):
            if assumption := regime(term, UNIT):
                assumes.add(assumption)
                scale = 1 / Fraction(min(algebra.magnitude(e) for _, e in term.powers))
                parts.append(_Part(Term((), ((Term(term.powers).to_the(scale).powers, exponent),)), low, 1e9))
                continue
            low = 0
        parts += [_Part(Term((), ((((base, 1),), exponent),)), low, 1e9) for base, e in term.powers if e > 0]
    if exponent < 0 and len(parts) > 1:
        raise NotSupportedError
    return parts or [_Part(UNIT, 1e-9, 1e9)]


def _parts(value: Poly, assumes: set[Assumption]) -> dict[tuple[Term, bool], tuple[float, float]]:
    """The range of each term's coefficient, with terms that come from rounding kept apart."""
    ranges: dict[tuple[Term, bool], tuple[float, float]] = {}
    for monomial, coefficient in value.terms.items():
        parts = [_Part(UNIT, 1, 1)]
        for atom, exponent in monomial:
            parts = [
                _Part(a.term.times(b.term), a.low * b.low, a.high * b.high, a.is_rounding or b.is_rounding)
                for a in parts
                for b in _atom_parts(atom, exponent, assumes)
            ]
        scale = float(max(-(10**200), min(coefficient, 10**200)))
        for part in parts:
            key = part.term, part.is_rounding and part.term != UNIT
            low, high = ranges.get(key, (0.0, 0.0))
            ends = part.low * scale, part.high * scale
            ranges[key] = low + min(ends), high + max(ends)
    return {
        key: ends for key, ends in ranges.items() if not all(math.isclose(e, 0, abs_tol=1e-100) for e in ends)
    }


def _outweighed(term: Term, sure: Iterable[Term], assumes: set[Assumption]) -> bool:
    """Whether a larger term is certainly there, if need be where problems outgrow the rank count."""
    others = sorted((other for other in sure if other != term), key=str)
    if any(dominates(other, term) for other in others):
        return True
    if assumption := weakest(regime(other, term) for other in others):
        assumes.add(assumption)
    return assumption is not None


def _certain_terms(ranges: dict[tuple[Term, bool], tuple[float, float]]) -> set[Term]:
    return {
        term
        for (term, is_rounding), (low, _) in ranges.items()
        if not is_rounding and low + ranges.get((term, True), (0, 0))[0] > 0
    }


@algebra.memoized(1 << 14)
def growth_of(value: Poly) -> Growth:
    """For a value that is known not to be negative."""
    assumes: set[Assumption] = set()
    ranges = _parts(value, assumes)
    sure = _certain_terms(ranges)
    upper = {
        term
        for (term, is_rounding), (_, high) in ranges.items()
        if high > 0 and not (is_rounding and _outweighed(term, sure, assumes))
    }
    upper = set(leading(upper))
    # In n**2/p + n from one nest, the n is the rounding of n/p.
    dividing = [term for term in sure if term.shrinks]
    for term in sorted(upper, key=str):
        if dict(term.powers).get(RANKS, 0) <= 0 and _outweighed(term, dividing, assumes):
            upper.remove(term)
    doubts = {term for (term, _), (low, _) in ranges.items() if low < 0 and term not in sure}
    certain = all(_outweighed(term, sure, assumes) for term in sorted(leading(doubts), key=str))
    declared = any(atom.kind == algebra.CONSTANT and atom.info == "declared" for atom in value.atoms)
    return Growth(leading(sure) if certain else frozenset(), frozenset(upper), frozenset(assumes), declared)


@algebra.memoized(1 << 14)
def sign_of(value: Poly) -> tuple[int, frozenset[Assumption]]:
    """1 or -1 where the sign is certain for large parameters, otherwise 0; and what that assumes."""
    for sign in (1, -1):
        assumes: set[Assumption] = set()
        try:
            ranges = _parts(value * sign, assumes)
        except NotSupportedError:
            break
        sure = _certain_terms(ranges)
        doubts = leading(term for (term, _), (low, _) in ranges.items() if low < 0 and term not in sure)
        if sure and all(_outweighed(term, sure, assumes) for term in sorted(doubts, key=str)):
            return sign, frozenset(assumes)
    return 0, frozenset()
