"""Multiplies the bounds of loops into the cost of a visit, and into the visits of each call path."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.program import Definition
from scalejudge.analyzer.data.regions import KnownSize, Region, Repeats, Site
from scalejudge.analyzer.expectation.analysis import Analysis
from scalejudge.analyzer.expectation.counting.costs import Keys
from scalejudge.analyzer.expectation.deriving import loops
from scalejudge.analyzer.expectation.deriving.beyond_runs import BeyondRuns
from scalejudge.analyzer.expectation.deriving.loops import LoopBound, Runs
from scalejudge.analyzer.expectation.deriving.recorded import AllOverRecordedSizes
from scalejudge.analyzer.expectation.summarising.costs import Factor, Summaries
from scalejudge.analyzer.expectation.summarising.quantities import Quantities
from scalejudge.analyzer.expectation.symbolic.asymptotics import growth_of
from scalejudge.analyzer.growth.assumptions import Assumption
from scalejudge.analyzer.growth.bounds import Growth, tidied
from scalejudge.analyzer.growth.covering import leading
from scalejudge.analyzer.growth.formula import names
from scalejudge.analyzer.growth.terms import RANKS, UNIT, Order, parse_terms

_NEARLY_ALL = 8  # a triangle of three loops makes a sixth of their trips
_MOST_SITES = 64  # calls of one function in the body of one loop
_SELDOM_CALLED = "few of its trips make the call"


class Proved(NamedTuple):
    repeats: Repeats
    is_declared: bool  # it rests on a declaration


class UnknownLoop(NamedTuple):
    site: Site
    reason: str

    def __str__(self) -> str:
        return f"{os.path.basename(self.site.file)}:{self.site.line}"


@dataclass(frozen=True)
class Amount:
    """Of blocks or visits: at most the sum of `upper`, times the trips of any unknown loops."""

    upper: Order = frozenset([UNIT])
    lower: Order = frozenset([UNIT])
    unknown: tuple[UnknownLoop, ...] = ()
    sizes: tuple[KnownSize, ...] = ()
    assumes: frozenset[Assumption] = frozenset()
    is_declared: bool = False
    guesses: tuple[str, ...] = ()  # the quantities for which it takes a language model's word

    def times(self, other: Amount) -> Amount:
        upper, lower = (
            leading(one.times(another) for one in ours for another in theirs)
            for ours, theirs in ((self.upper, other.upper), (self.lower, other.lower))
        )
        return replace(_together([self, other]), upper=upper, lower=lower)


def _together(amounts: Sequence[Amount]) -> Amount:
    """What they rest on, with no growth."""
    return Amount(
        unknown=tuple(dict.fromkeys(loop for each in amounts for loop in each.unknown)),
        sizes=tuple(dict.fromkeys(size for each in amounts for size in each.sizes)),
        assumes=frozenset().union(*(each.assumes for each in amounts)),
        is_declared=any(each.is_declared for each in amounts),
        guesses=tuple(dict.fromkeys(name for each in amounts for name in each.guesses)),
    )


def _sum(amounts: Sequence[Amount]) -> Amount:
    upper, lower = (
        leading(t for each in amounts for t in getattr(each, side)) for side in ("upper", "lower")
    )
    together = _together(amounts)
    growth = tidied(Growth(lower, upper, together.assumes))
    return replace(together, upper=growth.upper, lower=growth.lower, assumes=growth.assumes)


@dataclass
class CallPath:
    region: Region
    definition: Definition
    factors: list[Factor]
    bounds: list[LoopBound]
    visits: Amount = field(default_factory=Amount)
    per_visit: Amount = field(default_factory=Amount)

    def nest(self, innermost: int | None) -> list[int]:
        """The factors from the outermost one to this one."""
        return [] if innermost is None else [*self.nest(self.factors[innermost].outer), innermost]

    def sites_of(self, leaf: Region) -> set[int | None]:
        """For each call of MPI or of a library, the innermost factor around it."""
        positions = {factor.number: at for at, factor in enumerate(self.factors) if factor.number is not None}
        recursion = 0 if self.factors and self.factors[0].line == self.definition.function.line else None
        return {recursion if number is None else positions.get(number) for _, _, number in leaf.sites}

    def runs_loop(self, position: int | None) -> bool:
        return not any(self.bounds[at].is_idle for at in self.nest(position))


class CallPaths:
    """Without `runs`, only declarations, proofs and constants bound a loop."""

    def __init__(self, analysis: Analysis, runs: Runs | None) -> None:
        dependence, self._analysis, self._runs = analysis.dependence, analysis, runs
        quantities = Quantities(dependence.scales, ())
        self._plain = Summaries(dependence.sizes, quantities)
        self._summaries = Summaries(AllOverRecordedSizes(dependence.sizes), quantities)
        self._beyond_runs: dict[tuple[Definition, int], BeyondRuns] = {}
        self.found: dict[Keys, CallPath] = {}
        self.leaves: dict[str | None, list[Region]] = {}  # of MPI and of libraries, by their caller's id
        # The runs also show the calls through pointers that the points-to analysis cannot follow.
        regions = analysis.program.by_keys(runs.regions) if runs else analysis.regions
        for keys, region in sorted(regions.items(), key=lambda item: len(item[0])):
            definition = analysis.program.definition_at(keys)
            if definition and region.kind == "function":
                self.found[keys] = self._call_path(keys, region, definition)
            elif region.kind != "function":
                self.leaves.setdefault(region.parent, []).append(region)

    def multiply_again(self) -> None:
        """After bounds were changed."""
        for keys, path in self.found.items():
            path.per_visit = self._per_visit(path)
            path.visits = self._visits(keys, path, dict(self._proved(keys, path.region)).get(None))

    def calls_of(self, leaf: Region, caller: CallPath) -> Amount | None:
        if not leaf.sites:  # a template makes the call, in any of the loops
            return caller.visits.times(caller.per_visit)
        calls = [
            self._product(caller, site, None)[0] for site in caller.sites_of(leaf) if caller.runs_loop(site)
        ]
        return caller.visits.times(_sum(calls)) if calls else None

    def _call_path(self, keys: Keys, region: Region, definition: Definition) -> CallPath:
        factors = self._summaries.factors_of(definition)
        proved = dict(self._proved(keys, region))
        bounds = [self._bound(region, definition, at, proved) for at in range(len(factors))]
        path = CallPath(region, definition, factors, bounds)
        path.per_visit = self._per_visit(path)
        path.visits = self._visits(keys, path, proved.get(None))
        return path

    def _proved(self, keys: Keys, region: Region) -> Iterator[tuple[int | None, Proved]]:
        """By the number of the loop; with none, the visits."""
        for repeats in self._analysis.expectation.repeats.get(region.id, ()):
            account = self._analysis.accounts[keys]
            growth = account.visits if repeats.loop is None else account.sizes[repeats.loop]
            yield repeats.loop, Proved(repeats, growth.declared)

    def _bound(
        self, region: Region, definition: Definition, position: int, proved: dict[int | None, Proved]
    ) -> LoopBound:
        factor, runs = self._summaries.factors_of(definition)[position], self._runs
        if factor.number is None:
            return loops.of_call(factor, region.id, self._beyond(definition, position), runs)
        owner = factor.sizes.definition
        counts = runs.loops.get(region.id, {}).get(factor.number) if runs else None
        declared = self._analysis.declarations.trips(owner, factor.number - owner.function.first_loop)
        if declared is not None:
            return LoopBound(growth_of(declared).upper, is_declared=True)
        found = LoopBound(reason=loops.NO_SIZE)
        if runs is not None and counts is None:
            found = loops.not_run(factor, region.id, self._beyond(definition, position), runs)
        elif runs is not None and counts is not None:
            found = loops.from_sizes(factor, counts, region.id, self._beyond(definition, position), runs)
        elif factor.trips.is_certain and factor.trips.size is not None and not factor.trips.size.atoms:
            found = LoopBound(frozenset([UNIT]))
        if factor.number in proved:
            repeats, is_declared = proved[factor.number]
            if found.order is None or (found.is_idle and counts is None and RANKS in names(repeats.expr)):
                return replace(loops.from_proof(repeats, counts, runs), is_declared=is_declared)
        return found

    def _beyond(self, definition: Definition, position: int) -> BeyondRuns:
        if (definition, position) not in self._beyond_runs:
            trips = self._plain.factors_of(definition)[position].trips
            self._beyond_runs[definition, position] = BeyondRuns.of(trips, self._analysis.dependence.scales)
        return self._beyond_runs[definition, position]

    def _per_visit(self, path: CallPath) -> Amount:
        if (declared := self._analysis.declarations.cost(path.definition.function.key)) is not None:
            return Amount(growth_of(declared).upper, frozenset(), is_declared=True)
        counts = self._runs.loops.get(path.region.id, {}) if self._runs else {}
        ran = [at for at in range(len(path.factors)) if path.runs_loop(at)]
        amounts = [Amount(assumes=frozenset().union(*(b.assumes for b in path.bounds if b.is_idle)))]
        for at in sorted(set(ran) - {path.factors[inner].outer for inner in ran}):
            counted = counts.get(number) if (number := path.factors[at].number) is not None else None
            amounts.append(self._product(path, at, counted.trips if counted else None)[0])
        # The summary leaves out the handlers of errors and exceptions.
        listed = {factor.number for factor in path.factors}
        for loop in (loop for number, loop in counts.items() if number not in listed):
            site = path.region.site._replace(line=loop.line)
            amounts.append(Amount(unknown=(UnknownLoop(site, loops.NO_SIZE),)))
        return _sum(amounts)

    def _product(self, path: CallPath, innermost: int | None, counted: Array | None) -> tuple[Amount, bool]:
        """Of a nest's trips in one visit; and whether `counted`, over all visits, is far below that."""
        positions, runs = path.nest(innermost), self._runs
        bounds = [path.bounds[at] for at in positions]
        for at, bound in loops.as_one_product(bounds, runs).items() if runs else ():
            bounds[at] = bound
        amount = Amount()
        for factor, bound in zip((path.factors[at] for at in positions), bounds, strict=True):
            amount = amount.times(_amount(factor, bound))
        values = [bound.values for bound in bounds if bound.values is not None]
        if runs is None or counted is None or len(values) < len(bounds):
            return replace(amount, lower=frozenset()), False
        expected = np.nan_to_num(np.prod([runs.visits[path.region.id], *values], axis=0))
        if (_NEARLY_ALL * np.nan_to_num(counted) >= expected).all():
            return amount, False
        is_loose = bool((loops.LOOSEST * counted < expected).any()) and amount.upper != {UNIT}
        return replace(amount, lower=frozenset()), is_loose

    def _visits(self, keys: Keys, path: CallPath, proved: Proved | None) -> Amount:
        if proved is not None:
            repeats, order = proved.repeats, parse_terms(proved.repeats.expr)
            lower = order if repeats.bound == "tight" else frozenset()
            return Amount(
                order, lower, assumes=frozenset(repeats.assumptions), is_declared=proved.is_declared
            )
        if len(keys) == 1 and path.definition in self._analysis.program.starters:
            return Amount()
        caller = self.found.get(keys[:-1])
        sites = self._summaries.loops_around(caller.definition, path.definition) if caller else set()
        calls = list(self._calls(caller, sites, path)) if caller else []
        if caller is None or not calls or not self._explain_the_visits(caller, sites, path):
            return Amount(unknown=(UnknownLoop(path.region.site, "its callers are not known"),))
        return caller.visits.times(_sum(calls))

    def _explain_the_visits(self, caller: CallPath, sites: Iterable[int | None], path: CallPath) -> bool:
        """A call that the summary does not show may stand in another loop."""
        if (runs := self._runs) is None:
            return True
        counts, passes = runs.loops.get(caller.region.id, {}), runs.visits[caller.region.id]
        for number in (caller.factors[site].number for site in sites if site is not None):
            passes = passes + (np.nan_to_num(counts[number].trips) if number in counts else 0)
        return bool((runs.visits[path.region.id] <= _MOST_SITES * passes).all())

    def _calls(self, caller: CallPath, sites: Iterable[int | None], path: CallPath) -> Iterator[Amount]:
        """For each site, the calls in one visit of the caller."""
        counted = self._runs.visits[path.region.id] if self._runs else None
        for site in sorted(filter(caller.runs_loop, sites), key=lambda at: -1 if at is None else at):
            amount, is_loose = self._product(caller, site, counted)
            if is_loose and site is not None and not amount.unknown:
                amount = _amount(caller.factors[site], LoopBound(reason=_SELDOM_CALLED))
            yield amount


def _amount(factor: Factor, bound: LoopBound) -> Amount:
    if bound.order is None:
        function = factor.sizes.function
        return Amount(unknown=(UnknownLoop(Site(function.name, function.file, factor.line), bound.reason),))
    sizes = (bound.size,) if bound.size else ()
    guesses = (bound.guess,) if bound.guess else ()
    return Amount(bound.order, bound.order, (), sizes, bound.assumes, bound.is_declared, guesses)
