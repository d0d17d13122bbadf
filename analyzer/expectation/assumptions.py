"""Decides a test on the parameters alone for large values, and says what that assumes."""

from __future__ import annotations

from functools import lru_cache

from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.expectation import algebra, paths
from scalejudge.analyzer.expectation.algebra import Poly
from scalejudge.analyzer.expectation.growth import Term, sign_of
from scalejudge.analyzer.expectation.paths import Literal

# A test that already holds at these sizes, on two ranks, goes without saying.
_ANY_SIZE = (8, 10**9)


@lru_cache(maxsize=1 << 14)
def decide(literal: Literal, is_stated: bool) -> tuple[bool | None, frozenset[str]]:
    """`is_stated` is true for a test that the program makes, and false for `this loop runs at all`."""
    test, holds = literal
    value = paths.inequality(literal) or test.argument
    sign, assumes = sign_of(value)
    if not sign:
        runs = not is_stated and test.kind != algebra.EQ and _rises_with_constants(value)
        return (True if runs else None), frozenset()
    is_strict = test.kind == algebra.EQ or sign < 0
    if not _holds_when_small(value * sign, 1 if is_stated else 2, is_strict):
        assumes |= frozenset(filter(None, [_comparison(value * sign, is_strict)]))
    return (not holds if test.kind == algebra.EQ else sign > 0), assumes


def _holds_when_small(slack: Poly, ranks: int, is_strict: bool) -> bool:
    parameters = [atom for atom in slack.atoms if atom.kind == algebra.PARAMETER]
    for size in _ANY_SIZE:
        there = slack.substitute(
            {atom: algebra.number(ranks if atom.info == RANKS else size) for atom in parameters}
        )
        if there.constant is not None and (there.constant < 0 or (is_strict and there.constant == 0)):
            return False
    return True


def _rises_with_constants(value: Poly) -> bool:
    """A loop up to a fixed input is taken to run."""
    growing = [(m, c) for m, c in value.terms.items() if m and not any(a.kind == algebra.FRAC for a, _ in m)]
    return bool(growing) and all(c > 0 and all(a.kind == algebra.CONSTANT for a, _ in m) for m, c in growing)


def _comparison(slack: Poly, is_strict: bool) -> str | None:
    """`slack >= 0` as text, without its rounding; None if it cannot be written in the parameters."""
    sides: tuple[list[str], list[str]] = ([], [])
    for monomial, coefficient in sorted(slack.terms.items()):
        kinds = {atom.kind for atom, _ in monomial}
        if algebra.FRAC in kinds:
            continue
        if kinds - {algebra.PARAMETER}:
            return None
        term = str(Term(tuple(sorted((atom.info, exponent) for atom, exponent in monomial))))
        factor = f"{float(min(algebra.magnitude(coefficient), 10**300)):.10g}"
        sides[coefficient > 0].append(
            factor if not monomial else term if factor == "1" else f"{factor}*{term}"
        )
    if not all(sides):
        return None
    return f"{' + '.join(sides[0])} {'<' if is_strict else '<='} {' + '.join(sides[1])}"
