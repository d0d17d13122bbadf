"""The growth of a cost summed over a nest of loops, on the busiest rank.

Counters go one at a time, innermost first: the conditions that mention one become its range, the cost is
summed over that range, and what is left is a condition on the outer counters. A condition that cannot be
solved is dropped, which leaves an upper bound only.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache

from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.expectation.counting.elements import Elements
from scalejudge.analyzer.expectation.counting.extent import Extent, unbounded_unknowns
from scalejudge.analyzer.expectation.counting.roughening import rough_slack
from scalejudge.analyzer.expectation.state.work import WorkSite
from scalejudge.analyzer.expectation.symbolic import algebra, paths, sums
from scalejudge.analyzer.expectation.symbolic.algebra import EQ, FRAC, ONE, SHARE, TESTS, ZERO, Atom, Poly
from scalejudge.analyzer.expectation.symbolic.asymptotics import NotSupportedError, growth_of
from scalejudge.analyzer.expectation.symbolic.deciding import decide
from scalejudge.analyzer.expectation.symbolic.paths import Literal, Path
from scalejudge.analyzer.expectation.symbolic.sums import Bound
from scalejudge.analyzer.growth.assumptions import Assumption, regime, weakest
from scalejudge.analyzer.growth.bounds import Growth
from scalejudge.analyzer.growth.covering import covers, dominates
from scalejudge.analyzer.growth.terms import UNIT

USUAL_STEPS, MAX_STEPS, RESERVE_STEPS = 120, 1200, 30_000
MAX_TERMS = 400
_MAX_TESTS_ON_DATA = 1
_MAX_TESTS_GONE_THROUGH = 3
_TYPICAL = Fraction(7, 19)  # of the way through a range; no program singles this point out
# Names the hole at a site, given the unknown value to blame or else a reason, and whether it is a factor.
HoleMaker = Callable[[WorkSite, Atom | str, bool], Poly]


@dataclass(frozen=True)
class Level:
    """One loop of a nest, as seen from a point in its body."""

    counter: Atom
    site: WorkSite
    conditions: tuple[Literal, ...]  # hold at this trip and held at all earlier ones
    ends_early: bool = False
    is_summed: bool = True  # otherwise the costliest trip is wanted
    start: int = 0
    skips_first: bool = False
    blame: Atom | None = None  # the unknown in a condition that was left out

    def simplified(self) -> Level:
        """Without conditions on data in so many cases that going through them would bound nothing."""
        hopeless = [literal for literal in self.conditions if _is_hopeless(literal[0].argument)]
        if not hopeless:
            return self
        kept = tuple(literal for literal in self.conditions if literal not in hopeless)
        return replace(
            self, conditions=kept, ends_early=True, blame=unbounded_unknowns(hopeless[0][0].argument)[0]
        )

    def roughened(self) -> Level:
        conditions, ends_early = [], self.ends_early
        for literal in self.conditions:
            slack = paths.inequality(literal)
            if (
                slack
                and self.counter in slack.factors
                and literal[0].kind == algebra.GE
                and slack.has(*TESTS)
            ):
                slack, is_close = rough_slack(slack, self.counter)
                if not isinstance(rough := paths.as_literal(algebra.at_least_zero(slack)), bool):
                    literal, ends_early = rough, ends_early or not is_close
            conditions.append(literal)
        return replace(self, conditions=tuple(sorted(conditions)), ends_early=ends_early)

    def substitute(self, values: Mapping[Atom, Poly]) -> Level | None:
        """A condition that is itself given a value stays, since it is what bounds the loop."""
        kept = [literal for literal in self.conditions if literal[0] in values]
        conditions = paths.substitute_path(self.conditions, values)
        if conditions is None:
            return None
        # An outcome that holds on some trips only says nothing of whether the loop got past the others.
        is_partial = conditions.union(kept) != set(self.conditions) and any(
            self.counter in atom.inside and not (atom.kind == EQ and atom.argument == self.counter.poly)
            for atom in values
        )
        return replace(
            self, conditions=tuple(sorted(conditions.union(kept))), ends_early=self.ends_early or is_partial
        )


def atoms_of(level: Level) -> frozenset[Atom]:
    return frozenset().union(*(test.inside for test, _ in level.conditions))


def _is_hopeless(value: Poly) -> bool:
    on_data = [atom for atom in value.atoms if atom.kind in TESTS and atom.argument.has(algebra.UNKNOWN)]
    return len(on_data) > _MAX_TESTS_ON_DATA and bool(unbounded_unknowns(value))


def _open_test(values: Iterable[Poly]) -> Atom | None:
    """The oldest test in these, and so one that holds no other."""
    return min((atom for value in values for atom in value.atoms if atom.kind in TESTS), default=None)


def _anonymous_fractions(value: Poly, counter: Atom) -> Poly:
    moving = [atom for atom in value.atoms if atom.kind == FRAC and counter in atom.inside]
    return value.substitute({atom: algebra.symbol(SHARE, FRAC).poly for atom in sorted(moving)})


def _positive_part(value: Poly) -> Poly:
    return Poly({monomial: c for monomial, c in value.terms.items() if c > 0})


class Counter:
    def __init__(self, rank: Atom, ranks: Poly, hole: HoleMaker, elements: Elements) -> None:
        self._elements = elements
        self._ranks, self._hole = ranks, hole
        below = paths.as_literal(algebra.at_least_zero(ranks - rank.poly - 1))
        assert not isinstance(below, bool)
        self._every_rank = Level(rank, WorkSite("", "", 0), (below,), is_summed=False)
        self._steps, self._reserve = 0, RESERVE_STEPS
        self._at_ranks: dict[tuple[Literal, Poly], Path | None] = {}
        self._roughened = cache(Level.roughened)  # so that sums over one loop are shared
        self._stated: frozenset[Atom] = frozenset()
        self._known: dict[tuple[Poly, Path, tuple[Level, ...]], Growth] = {}

    def count(self, cost: Poly, guards: Path, nest: tuple[Level, ...], site: WorkSite) -> Growth:
        rough = tuple(map(self._roughened, nest))
        if rough == nest:
            return self._count(cost, guards, nest, site)
        near = self._count(cost, guards, rough, site)
        tests = {atom for level in nest for atom in atoms_of(level) if atom.kind in TESTS}
        if not near.holes and (near.is_tight or len(tests) > len(nest) + _MAX_TESTS_GONE_THROUGH):
            return near
        exact = self._count(cost, guards, nest, site)
        return exact if near.holes or (not exact.holes and covers(near.upper, exact.upper)) else near

    def _count(self, cost: Poly, guards: Path, nest: tuple[Level, ...], site: WorkSite) -> Growth:
        # Once a program has used up its reserve, each sum gets only what an ordinary one needs.
        self._reserve -= max(0, self._steps - USUAL_STEPS)
        self._steps, self._site = 0, site
        self._limit = MAX_STEPS if self._reserve > 0 else USUAL_STEPS
        self._stated = frozenset(test for test, _ in guards).union(
            atom
            for value in (cost, *(t.argument for level in nest for t, _ in level.conditions))
            for atom in value.atoms
        )
        try:
            return self._solve(cost, guards, (self._every_rank, *(level.simplified() for level in nest)))
        except (NotSupportedError, ArithmeticError):
            # The data behind so many cases is the better explanation, where there is some.
            for level in reversed(nest):
                if culprits := [
                    atom for test, _ in level.conditions for atom in unbounded_unknowns(test.argument)
                ]:
                    return growth_of(self._hole(level.site, culprits[0], False))
            return growth_of(self._hole(site, "its trips have no closed form that can be summed", False))

    def _solve(self, cost: Poly, guards: Path | None, nest: tuple[Level, ...]) -> Growth:
        if guards is None or not cost.terms:
            return Growth()
        cost = algebra.cancel_groups(cost)
        key = cost, guards, nest
        if key not in self._known:
            self._steps += 1 + sum(len(test.inside) for level in nest for test, _ in level.conditions) // 16
            if self._steps > self._limit or len(cost.terms) > MAX_TERMS:
                raise NotSupportedError
            self._known[key] = self._step(cost, guards, nest)
        return self._known[key]

    def _step(self, cost: Poly, guards: Path, nest: tuple[Level, ...]) -> Growth:
        level = nest[-1] if nest else None
        values = [cost]
        if level:
            values += [test.argument for test, _ in level.conditions]
        if level and level is not self._every_rank:
            moving = (test.argument for test, _ in guards if level.counter in test.inside)
            values += [argument for argument in moving if not unbounded_unknowns(argument)]
        if (test := _open_test(values)) is not None:
            return self._split(test, cost, guards, nest)
        if culprits := unbounded_unknowns(cost):
            cost = self._capped(cost, culprits, guards) or self._hole(self._site, culprits[0], True)
            return self._solve(cost, guards, nest).loosened()
        if level is None:
            return self._finish(cost, guards)
        result = self._eliminate(cost, guards, level, nest[:-1])
        if level is self._every_rank and not result.is_tight:
            result = self._with_witnesses(result, cost, guards)
        return result

    def _split(self, test: Atom, cost: Poly, guards: Path, nest: tuple[Level, ...]) -> Growth:
        def case(holds: bool, guarded: bool) -> Growth:
            outcome = {test: ONE if holds else ZERO}
            others = paths.substitute_path(guards - {(test, holds)}, outcome)
            if others is None:
                return Growth()
            case_cost, levels = cost.substitute(outcome), [level.substitute(outcome) for level in nest[1:]]
            if holds and test.kind == EQ and (solved := _solved_coordinate(test.argument)):
                case_cost = case_cost.substitute(solved)
                levels = [level and level.substitute(solved) for level in levels]
            if not all(levels):
                return Growth()
            kept = guarded or (test, holds) in guards
            return self._solve(
                case_cost, others | {(test, holds)} if kept else others, (*nest[:1], *filter(None, levels))
            )

        result = case(True, True) + case(False, True)
        if result.is_tight or self._steps > self._limit // 3:
            return result
        # Whichever way the test goes, the cost is at least what both outcomes share.
        one, other = case(True, False), case(False, False)
        shared = {
            t
            for t in one.lower | other.lower
            if all(any(dominates(u, t) for u in side.lower) for side in (one, other))
        }
        return (
            result + Growth(frozenset(shared), frozenset(), one.assumes | other.assumes) if shared else result
        )

    def _with_witnesses(self, result: Growth, cost: Poly, guards: Path) -> Growth:
        """Conditions such as rank % 2 == 0 have no range, but some rank can be shown to meet them."""
        rank = self._every_rank.counter
        if rank in cost.atoms or any(rank in test.inside for test, _ in guards):
            for witness in (ZERO, ONE, self._ranks - 1):
                met = [self._at_rank(literal, witness) for literal in guards]
                if None in met:
                    continue
                remaining = paths.substitute_path((literal for path in met for literal in path or ()), {})
                found = self._solve(cost.substitute({rank: witness}), remaining, ())
                if found.lower:
                    result += Growth(found.lower, frozenset(), found.assumes)
                if result.is_tight:
                    break
        return result

    def _at_rank(self, literal: Literal, rank: Poly) -> Path | None:
        if (literal, rank) not in self._at_ranks:
            self._at_ranks[literal, rank] = paths.substitute_path([literal], {self._every_rank.counter: rank})
        return self._at_ranks[literal, rank]

    def _capped(self, value: Poly, culprits: list[Atom], guards: Path) -> Poly | None:
        """The value with its unknowns as large as a guard allows, as in min(x, 100), or else their array."""
        culprit, *others = dict.fromkeys(culprits)
        rising = sums.solve(value, culprit)
        if not others and rising and not rising.is_upper:
            for literal in sorted(guards):
                slack = paths.inequality(literal)
                if slack is None and literal[1]:
                    slope = literal[0].argument.collect({culprit}).get(((culprit, 1),), ZERO)
                    slack = literal[0].argument * -sums.sign(slope)
                cap = sums.solve(slack, culprit) if slack and culprit in slack.atoms else None
                if cap and cap.is_upper and not unbounded_unknowns(cap.at):
                    return value.substitute({culprit: cap.at})
        return self._elements.bounded(value, unbounded_unknowns(value))

    def _finish(self, cost: Poly, guards: Path) -> Growth:
        assumes: set[Assumption] = set()
        certain = True
        for literal in sorted(guards):
            holds, needed = decide(literal, literal[0] in self._stated)
            if holds is False:
                return Growth(assumes=needed)
            assumes |= needed
            certain = certain and holds is True
        result = growth_of(cost).assuming(assumes)
        return result if certain else result.loosened()

    def _eliminate(self, cost: Poly, guards: Path, level: Level, outer: tuple[Level, ...]) -> Growth:
        counter = level.counter
        own = sorted(literal for literal in guards if counter in literal[0].inside)
        if not level.is_summed and not own and counter not in cost.atoms:
            return self._solve(cost, guards, outer)
        extent = Extent(counter, guards.difference(own), int(level.skips_first))
        blame = self._add_conditions(extent, level)
        for literal in own:
            extent.add_guard(literal, self._ranks, self._every_rank.counter)
        if not extent.uppers and extent.only is None:
            last = self._hole(level.site, blame, True) - 1
            extent.uppers.append(Bound(last - counter.poly, last, True, True))
            extent.lost_a_bound = True
        cost = _anonymous_fractions(cost, counter)
        # Outside a dropped guard the cost's polynomial may be negative, and must not cancel the rest.
        most = _positive_part(cost) if extent.lost_a_bound and counter in cost.atoms else cost
        result = sampled = Growth()
        for low, high, remaining in extent.ranges():
            result += self._over_range(most, extent, low, high, remaining, level, outer)
            if extent.smooth_guards and extent.is_exact and not level.ends_early:
                sampled += self._sample(cost, extent, low, high, remaining, level, outer)
        if level is self._every_rank and counter in most.atoms and extent.only is None:
            result = self._without_idle_ranks(result, most, extent)
        if extent.smooth_guards:
            return result.loosened() + Growth(sampled.lower, frozenset(), sampled.assumes)
        # A costliest trip exists whenever the loop runs, so its own early exits do not matter there.
        return result if extent.is_exact and not (level.ends_early and level.is_summed) else result.loosened()

    def _without_idle_ranks(self, result: Growth, cost: Poly, extent: Extent) -> Growth:
        """Where only ranks below n work, what a sum gains from the rank is bounded by n as well as by p."""
        rising = {term for term in result.upper if dict(term.powers).get(RANKS, 0) > 0}
        for last in (bound.at for bound in extent.uppers if rising and bound.at != self._ranks - 1):
            if extent.guards is None or last.has(algebra.UNKNOWN):
                break
            other = self._over_range(cost, extent, ZERO, last, extent.guards, self._every_rank, ())
            rest = result.upper - rising
            uncovered = [term for term in sorted(other.upper, key=str) if not covers(rest, frozenset([term]))]
            needs = [weakest(regime(large, term) for large in sorted(rest, key=str)) for term in uncovered]
            if other.upper and all(needs):
                return replace(result, lower=result.lower - rising, upper=rest).assuming(filter(None, needs))
        return result

    def _sample(
        self,
        cost: Poly,
        extent: Extent,
        low: Poly,
        high: Poly,
        guards: Path,
        level: Level,
        outer: tuple[Level, ...],
    ) -> Growth:
        """A lower bound: a smooth guard that holds at a typical trip holds for a share of all trips."""
        share = (high - low + 1) / (extent.period or ONE) if level.is_summed else ONE
        total = Growth()
        for point, trips in ((low, ONE), (high, ONE), (low + (high - low) * _TYPICAL, share)):
            there = {level.counter: point}
            total += self._solve(
                cost.substitute(there) * trips,
                paths.substitute_path([*guards, *extent.smooth_guards], there),
                outer,
            )
        return total

    def _add_conditions(self, extent: Extent, level: Level) -> Atom | str:
        """Returns what to blame if no bound is found."""
        counter = level.counter
        moving = [
            literal
            for literal in level.conditions
            if counter in literal[0].inside or _is_fresh(literal[0], level)
        ]
        extent.require(literal for literal in level.conditions if literal not in moving)
        is_only_exit = len(moving) == 1 and not level.ends_early
        blame: Atom | str = level.blame or "it ends on a test that does not follow a counter"
        for literal in moving:
            test, holds = literal
            slack = paths.inequality(literal)
            if slack is None and not holds:
                slack = sums.slack_of_unequal(test.argument, counter, is_only_exit)
                if slack and not is_only_exit and sums.sign(slack.substitute({counter: ZERO}) + 2) <= 0:
                    slack = None
            culprits = unbounded_unknowns(test.argument) or sorted(
                a for a in test.inside if a.kind == algebra.UNKNOWN
            )
            bound = sums.solve(slack, counter, is_only_exit) if slack and counter in slack.atoms else None
            if bound and unbounded_unknowns(bound.slack):
                capped = self._capped(bound.slack, culprits, extent.guards or paths.ALWAYS)
                bound = sums.solve(capped, counter) if capped else None
                extent.is_exact = False
            if bound is None:
                extent.is_exact = False
                blame = culprits[0] if culprits else blame
            elif bound.is_upper:
                extent.uppers.append(bound)
            else:  # once true it stays true, so it only decides whether the loop starts
                extent.require(paths.substitute_path([literal], {counter: extent.lowers[0].at}))
        return blame

    def _over_range(
        self,
        cost: Poly,
        extent: Extent,
        low: Poly,
        high: Poly,
        guards: Path,
        level: Level,
        outer: tuple[Level, ...],
    ) -> Growth:
        counter = level.counter
        if not level.is_summed or low == high:
            points = [low, high, (low + high) / 2] if counter in cost.atoms and low != high else [low]
            return sum(
                (self._solve(cost.substitute({counter: at}), guards, outer) for at in points), Growth()
            )
        if counter in cost.atoms:
            total = sums.estimate_sum(cost, counter, low, high)
            if extent.period is not None:
                ends = cost.substitute({counter: low}) + cost.substitute({counter: high})
                total = total / extent.period + ends * algebra.symbol(SHARE, FRAC).poly
            return self._solve(total, guards, outer)
        trips, assumes = _without_rounding(
            (high - low) / (extent.period or ONE) + 1, self._ranks, self._every_rank.counter
        )
        result = self._solve(cost * trips, guards, outer)
        return result.assuming(assumes) if result.upper else result


def _is_fresh(test: Atom, level: Level) -> bool:
    return any(atom > level.start and atom.kind in (algebra.UNKNOWN, SHARE) for atom in test.inside)


def _solved_coordinate(difference: Poly) -> dict[Atom, Poly]:
    """From `column == q - 1`, the value of the bounded atom that `column` is built on."""
    for atom in sorted(difference.factors, reverse=True):
        if atom.kind in (FRAC, SHARE, algebra.UNKNOWN):
            parts = difference.collect({atom})
            slope = parts.pop(((atom, 1),), ZERO)
            if sums.sign(slope) and parts.keys() <= {()}:
                return {atom: -parts.get((), ZERO) / slope}
    return {}


def _without_rounding(trips: Poly, ranks: Poly, rank: Atom) -> tuple[Poly, frozenset[Assumption]]:
    """n/p + 1 as n/p, so that rounding one factor does not become a term of the product."""
    large = ZERO
    assumes: set[Assumption] = set()
    for term in trips.split():
        if term.has(algebra.COUNTER):
            return trips, frozenset()
        size = growth_of(
            _positive_part(term.substitute({rank: ranks})) + _positive_part(-term.substitute({rank: ranks}))
        )
        if not all(dominates(UNIT, part) for part in size.upper):
            large += term
            if rank not in term.atoms and min(term.terms.values()) > 0:
                assumes.update(filter(None, (regime(part, UNIT) for part in size.lower)))
    if assumes and rank not in large.atoms and sums.sign(large) > 0:
        return large, frozenset(assumes)
    return trips, frozenset()
