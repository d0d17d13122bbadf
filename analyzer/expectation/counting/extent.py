"""The ranges of one counter that a loop's conditions and the guards in its body leave."""

from __future__ import annotations

from collections.abc import Iterable

from scalejudge.analyzer.expectation.symbolic import algebra, paths, sums
from scalejudge.analyzer.expectation.symbolic.algebra import FRAC, ONE, REAL_GE, TESTS, ZERO, Atom, Poly
from scalejudge.analyzer.expectation.symbolic.paths import Literal, Path
from scalejudge.analyzer.expectation.symbolic.sums import Bound


def unbounded_unknowns(value: Poly) -> list[Atom]:
    """Those that can make it arbitrarily large; one inside a fraction or a test cannot."""
    found = []
    for atom in sorted(value.factors):
        if atom.kind in algebra.ANY_SIGN or atom.kind == algebra.ADDRESS:
            found.append(atom)
        elif len(atom.inside) > 1 and atom.kind not in algebra.BETWEEN_0_AND_1:
            found += unbounded_unknowns(atom.argument)
    return sorted(found, key=lambda atom: atom.kind == algebra.ADDRESS)


class Extent:
    """The values of one counter that a set of conditions allows."""

    def __init__(self, counter: Atom, guards: Path, first: int) -> None:
        self.counter = counter
        self.guards: Path | None = guards  # on the outer counters; None once they cannot hold
        self.lowers = [Bound(counter.poly - first, algebra.number(first), False, True)]
        self.uppers: list[Bound] = []
        self.period: Poly | None = None  # only one trip in so many counts
        self.is_exact = True
        self.lost_a_bound = False
        self.smooth_guards: list[Literal] = []  # inequalities that could not be solved
        self.only: Poly | None = None
        self._has_remainder = False
        self._excluded: list[Poly] = []

    def require(self, literals: Iterable[Literal] | None) -> None:
        if literals is None or self.guards is None:
            self.guards = None
        else:
            self.guards = paths.substitute_path([*self.guards, *literals], {})

    def add_guard(self, literal: Literal, ranks: Poly, rank: Atom) -> None:
        test, holds = literal
        slack = paths.inequality(literal)
        if unbounded_unknowns(test.argument) or test.argument.has(*TESTS):
            self.is_exact = False
            self.lost_a_bound |= not unbounded_unknowns(test.argument)
            return
        if slack is None and self._add_period(test.argument, holds, ranks, rank):
            return
        is_rounded = sums.without_rounding(test.argument, self.counter) != test.argument
        if slack is None and is_rounded and self.counter != rank:
            # A quotient keeps one value for many trips.
            sides = [sums.solve(side, self.counter) for side in (test.argument, -test.argument)]
            if holds and sides[0] and sides[1] and sides[0].is_upper != sides[1].is_upper:
                for side in filter(None, sides):
                    (self.uppers if side.is_upper else self.lowers).append(side)
            else:
                self.is_exact, self.lost_a_bound = False, True
            return
        bound = sums.solve(slack or test.argument, self.counter)
        if bound is None and slack is not None:
            self.smooth_guards.append(literal)
            self.lost_a_bound = True
        elif bound is None or (
            slack is None and bound.slack != test.argument and self.counter.kind == algebra.RANK
        ):
            self.is_exact, self.lost_a_bound = False, True
        elif slack is not None:
            (self.uppers if bound.is_upper else self.lowers).append(bound)
        elif not holds:
            self._excluded.append(bound.at)
        elif self.only is None:
            self.only = bound.at
            self.is_exact &= bound.is_whole or not bound.at.terms or bound.slack.has(algebra.EXP)
        else:
            self.require(paths.extend(paths.ALWAYS, algebra.is_zero(self.only - bound.at)))

    def _add_period(self, difference: Poly, holds: bool, ranks: Poly, rank: Atom) -> bool:
        """(counter + b) % m == r, for a remainder that does occur."""
        parts = difference.collect({self.counter})
        remainder = parts.pop((), ZERO)
        if len(parts) != 1 or self.period is not None or self.counter == rank:
            return False
        ((monomial, modulus),) = parts.items()
        (fraction, exponent), *others = monomial
        if others or fraction.kind != FRAC or exponent != 1 or not sums.sign(modulus):
            return False
        modulus, remainder = modulus * sums.sign(modulus), remainder * -sums.sign(modulus)
        step = (fraction.argument * modulus).collect({self.counter})
        if step.keys() - {()} != {((self.counter, 1),)} or step[(self.counter, 1),].constant not in (1, -1):
            return False
        in_range = (
            remainder.constant is not None and remainder.constant >= 0 and sums.sign(modulus - remainder) > 0
        )
        self.is_exact &= in_range or (remainder == rank.poly and modulus == ranks)
        self.is_exact &= not self._has_remainder  # two of them may exclude one another
        self._has_remainder = True
        if holds and modulus.constant is None:
            self.period = modulus
        self.is_exact &= modulus.constant is None or not any(
            b.at.constant is not None and b.at.constant < modulus.constant for b in self.uppers
        )
        return True

    def _reaches(self, bound: Bound, point: Poly) -> Poly:
        return algebra.at_least_zero(
            algebra.cancel_groups(bound.slack.substitute({self.counter: point})), REAL_GE
        )

    def _holds_at(self, bounds: Iterable[Bound], point: Poly, guards: Path | None) -> Path | None:
        for bound in bounds:
            if guards is not None:
                guards = paths.extend(guards, self._reaches(bound, point))
        return guards

    def _tightest(self, bounds: list[Bound], guards: Path | None) -> list[tuple[Bound, Path]]:
        """Each bound, with the condition under which it is the one that matters."""
        if guards is None:
            return []
        first, *others = bounds
        if not others:
            return [(first, guards)]
        rival, *rest = others
        wins = self._reaches(rival, first.at)
        if rival.at == first.at:
            wins = ONE
        return [
            *self._tightest([first, *rest], paths.extend(guards, wins)),
            *self._tightest([rival, *rest], paths.extend(guards, ONE - wins)),
        ]

    def ranges(self) -> list[tuple[Poly, Poly, Path]]:
        """Disjoint ranges, each with the condition under which it is not empty."""
        if any(self._reaches(upper, lower.at) == ZERO for lower in self.lowers for upper in self.uppers):
            return []
        if self.only is not None:
            guards = self._holds_at([*self.lowers, *self.uppers], self.only, self.guards)
            for excluded in self._excluded:
                if guards is not None:
                    guards = paths.extend(guards, ONE - algebra.is_zero(self.only - excluded))
            return [] if guards is None else [(self.only, self.only, guards)]
        found = []
        for lower, guards in self._tightest(self.lowers, self.guards):
            for upper, narrowed in self._tightest(self.uppers, guards):
                if (nonempty := self._holds_at([upper], lower.at, narrowed)) is not None:
                    width = (upper.at - lower.at).constant
                    if width is not None and width < len(self._excluded) + (
                        not lower.is_whole and not lower.slack.has(algebra.EXP)
                    ):
                        self.is_exact = False
                    found.append((lower.at, upper.at, nonempty))
        return found
