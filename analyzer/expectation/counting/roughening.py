"""A loop's bound without the tests that barely move it.

A block of a grid is a point longer on some ranks, and is clipped at the boundary. Going through every
combination of such cases takes too long, and none of them changes the growth.
"""

from __future__ import annotations

from scalejudge.analyzer.expectation.symbolic import algebra, paths
from scalejudge.analyzer.expectation.symbolic.algebra import ONE, ZERO, Atom, Poly
from scalejudge.analyzer.expectation.symbolic.asymptotics import NotSupportedError, growth_of
from scalejudge.analyzer.expectation.symbolic.values import with_ranges
from scalejudge.analyzer.growth.covering import covers
from scalejudge.analyzer.growth.terms import Order

_MAX_MINIMA = 8


def rough_slack(slack: Poly, counter: Atom) -> tuple[Poly, bool]:
    """One that runs out at about the same trip; with False, at that trip or at any later one."""
    options = [_with_small_terms_as_ranges(option) for option in _minimised(slack)]
    sized = [(option, size) for option in options if (size := _size(option, counter)) is not None]
    if len(options) == 1 or not sized:
        return _with_small_terms_as_ranges(slack), True
    least, bound = sized[0]
    for option, size in sized[1:]:
        if not covers(size, bound):
            least, bound = option, size
    return least, False


def _minimised(value: Poly) -> list[Poly]:
    """Values whose least this is, as with min(last, n - 2) - max(first, 1)."""
    for test in reversed(paths.outer_tests(value)):
        if test.kind != algebra.GE:
            continue
        taken, otherwise = (paths.with_outcome(value, test, holds) for holds in (True, False))
        if (gap := (taken - otherwise + test.argument).constant) is not None and -1 <= gap <= 0:
            return [*_minimised(taken), *_minimised(otherwise)][:_MAX_MINIMA]
    return [value]


def _with_small_terms_as_ranges(value: Poly) -> Poly:
    is_small = {
        monomial: all(atom.kind in algebra.BETWEEN_0_AND_1 and power > 0 for atom, power in monomial)
        for monomial in value.terms
    }
    small = Poly({monomial: c for monomial, c in value.terms.items() if is_small[monomial]})
    return value - small + with_ranges(small) if small.has(*algebra.TESTS) else value


def _size(slack: Poly, counter: Atom) -> Order | None:
    if slack.collect({counter}).get(((counter, 1),)) != -ONE:
        return None
    try:
        return growth_of(slack.substitute({counter: ZERO})).upper
    except NotSupportedError:
        return None
