"""Values that a loop chooses on one of its trips, as when it picks a process grid or a rank's own block.

The trip stays unknown. But what one test sets comes from one trip, so `right - left` keeps its size.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from scalejudge.analyzer.expectation.interpreting.special_loops import divisor_test
from scalejudge.analyzer.expectation.state.work import Loop
from scalejudge.analyzer.expectation.symbolic import algebra, paths, sums
from scalejudge.analyzer.expectation.symbolic.algebra import ONE, SHARE, UNKNOWN, ZERO, Atom, Poly, symbol
from scalejudge.analyzer.expectation.symbolic.paths import Path
from scalejudge.analyzer.expectation.symbolic.recurrences import Carried
from scalejudge.analyzer.expectation.symbolic.values import bounded, natural, unknown_test

_MAX_TESTS = 4


def divisors_on(path: Path, carried: Mapping[Atom, Carried]) -> dict[Atom, Poly]:
    """The carried values that divide a size wherever the path holds."""
    found = (divisor_test(test, carried) for test, holds in sorted(path) if holds)
    return {
        atom: algebra.any_divisor(whole)
        for atom, whole in filter(None, found)
        if sums.sign(whole) > 0 and sums.sign(carried[atom].first) > 0
    }


class Choices:
    def __init__(self, loop: Loop, carried: Mapping[Atom, Carried]) -> None:
        self._loop, self._carried = loop, carried
        self._trips: dict[Path, tuple[Poly, dict[Atom, Poly], dict[Atom, Poly]]] = {}

    def chosen(self, atom: Atom, was_unset: bool) -> Poly | None:
        """After the loop: what the last trip that set it put there, or else what it held before."""
        loop, (first, following, _) = self._loop, self._carried[atom]
        assignment = following and _assignment(atom, following)
        if not assignment or atom.info.targets:
            return None
        path, value = assignment
        if any(factor.kind == UNKNOWN and factor > loop.start for factor in value.factors):
            return None
        if path not in self._trips:
            trip = natural() if loop.most is None else loop.most * symbol(SHARE).poly
            self._trips[path] = unknown_test().poly, divisors_on(path, self._carried), {loop.counter: trip}
        was_set, divisors, on_that_trip = self._trips[path]
        value = value.substitute(loop.closed_forms | divisors)
        for fresh in sorted(value.atoms):
            if fresh > loop.start and fresh.kind in (UNKNOWN, SHARE) and fresh not in on_that_trip:
                on_that_trip[fresh] = symbol(
                    fresh.kind, replace(fresh.info) if fresh.kind == UNKNOWN else fresh.info
                ).poly
        value = value.substitute(on_that_trip)
        return bounded(value if was_unset else algebra.select(was_set, value, first))


def _assignment(atom: Atom, following: Poly) -> tuple[Path, Poly] | None:
    """When a trip sets the variable, and to what, if all other trips leave it alone."""
    kept = Poly(
        {tuple(f for f in m if f[0] != atom): c for m, c in following.terms.items() if (atom, 1) in m}
    )
    if not 0 < len(kept.factors) <= _MAX_TESTS or any(
        test.kind not in algebra.TESTS for test in kept.factors
    ):
        return None
    setting = []
    for path, factor in paths.cases(kept):
        rest = following
        for test, holds in path:
            rest = paths.with_outcome(rest, test, holds)
        if factor == ZERO:
            setting.append(path)
        elif factor != ONE or rest != atom.poly:
            return None
    if len(setting := paths.simplify(setting)) != 1:
        return None
    value = paths.restrict(following, setting[0])
    return None if atom in value.atoms else (setting[0], value)
