"""Decides a test on the parameters alone for large values, and says what that assumes."""

from __future__ import annotations

from functools import lru_cache

from scalejudge.analyzer.expectation import algebra, paths
from scalejudge.analyzer.expectation.algebra import Poly
from scalejudge.analyzer.expectation.growth import Term, sign_of
from scalejudge.analyzer.expectation.paths import Literal
from scalejudge.analyzer.parameters import RANKS

# "Large" goes without saying up to here, except for p, of which runs really use 1, 2 and 4.
_TRIVIAL_THRESHOLD = 8


@lru_cache(maxsize=1 << 14)
def decide(literal: Literal, is_stated: bool) -> tuple[bool | None, frozenset[str]]:
    """`is_stated` is true for a test that the program makes, and false for `this loop runs at all`."""
    test, holds = literal
    value = paths.inequality(literal) or test.argument
    sign, assumes = sign_of(value)
    if not sign:
        runs = not is_stated and test.kind != algebra.EQ and _rises_with_constants(value)
        return (True if runs else None), frozenset()
    threshold = abs(value.terms.get((), 0))
    only_ranks = {atom.info for atom in value.atoms if atom.kind == algebra.PARAMETER} == {RANKS}
    if threshold > _TRIVIAL_THRESHOLD or (is_stated and only_ranks):
        is_strict = test.kind == algebra.EQ
        assumes |= frozenset(filter(None, [_comparison(value * sign, is_strict or sign < 0)]))
    return (not holds if test.kind == algebra.EQ else sign > 0), assumes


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
        factor = f"{float(min(abs(coefficient), 10**300)):.10g}"
        sides[coefficient > 0].append(
            factor if not monomial else term if factor == "1" else f"{factor}*{term}"
        )
    if not all(sides):
        return None
    return f"{' + '.join(sides[0])} {'<' if is_strict else '<='} {' + '.join(sides[1])}"
