"""Decides a test on the parameters alone for large values, and says what that assumes."""

from __future__ import annotations

from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.expectation.symbolic import algebra, paths
from scalejudge.analyzer.expectation.symbolic.algebra import Poly
from scalejudge.analyzer.expectation.symbolic.asymptotics import sign_of
from scalejudge.analyzer.expectation.symbolic.paths import Literal
from scalejudge.analyzer.growth.assumptions import Assumption
from scalejudge.analyzer.growth.terms import Term

# A test that already holds at these sizes, on two ranks, goes without saying.
_ANY_SIZE = (8, 10**9)
_WRAPPED = 1 << 31


@algebra.memoized(1 << 14)
def decide(literal: Literal, is_stated: bool) -> tuple[bool | None, frozenset[Assumption]]:
    """`is_stated` is true for a test that the program makes, and false for `this loop runs at all`."""
    test, holds = literal
    value = paths.inequality(literal) or test.argument
    sign, assumes = sign_of(value)
    if not sign:
        runs = not is_stated and test.kind != algebra.EQ and _rises_with_constants(value)
        return (True if runs else None), frozenset()
    is_strict = test.kind == algebra.EQ or sign < 0
    if (value * sign).terms.get((), 0) <= -_WRAPPED and not _holds(value * sign, 2, _ANY_SIZE[-1], is_strict):
        return None, frozenset()  # only a size that no int holds would settle it
    if not _holds_when_small(value * sign, 1 if is_stated else 2, is_strict):
        assumes |= frozenset(filter(None, [_comparison(value * sign, is_strict)]))
    return (not holds if test.kind == algebra.EQ else sign > 0), assumes


def _holds_when_small(slack: Poly, ranks: int, is_strict: bool) -> bool:
    return all(_holds(slack, ranks, size, is_strict) for size in _ANY_SIZE)


def _holds(slack: Poly, ranks: int, size: int, is_strict: bool) -> bool:
    parameters = (atom for atom in slack.atoms if atom.kind == algebra.PARAMETER)
    there = slack.substitute(
        {atom: algebra.number(ranks if atom.info == RANKS else size) for atom in parameters}
    )
    return there.constant is None or there.constant > 0 or (there.constant == 0 and not is_strict)


def _rises_with_constants(value: Poly) -> bool:
    """A loop up to a fixed input is taken to run."""
    growing = [(m, c) for m, c in value.terms.items() if m and not any(a.kind == algebra.FRAC for a, _ in m)]
    return bool(growing) and all(c > 0 and all(a.kind == algebra.CONSTANT for a, _ in m) for m, c in growing)


def _comparison(slack: Poly, is_strict: bool) -> Assumption | None:
    """`slack >= 0` without its rounding; None if it cannot be written in the parameters."""
    sides: tuple[list[tuple[float, Term]], list[tuple[float, Term]]] = ([], [])
    for monomial, coefficient in sorted(_at_worst(slack).terms.items()):
        kinds = {atom.kind for atom, _ in monomial}
        if algebra.FRAC in kinds:
            continue
        if kinds - {algebra.PARAMETER}:
            return None
        term = Term(tuple(sorted((atom.info, exponent) for atom, exponent in monomial)))
        sides[coefficient > 0].append((float(min(algebra.magnitude(coefficient), 10**300)), term))
    return Assumption(tuple(sides[0]), tuple(sides[1]), is_strict) if all(sides) else None


def _at_worst(slack: Poly) -> Poly:
    """A test, or a remainder by a constant, is no mere rounding. It counts with its least value."""
    for term in slack.split():
        kinds, coefficient = {atom.kind for atom in term.factors}, min(term.terms.values())
        is_rounding = kinds == {algebra.FRAC} and coefficient >= -1
        if kinds and kinds <= algebra.BETWEEN_0_AND_1 and not is_rounding:
            slack = slack - term + min(coefficient, 0)
    return slack
