"""Traces growth with p back to its causes: the loop, the message or the call that brings it in."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from scalejudge.analyzer.data.metrics import COUNT_NOUNS
from scalejudge.analyzer.data.normal_form import Polynomial, polynomial_text, single, without_shapes
from scalejudge.analyzer.data.region_report import GrowthCause, ShownBy
from scalejudge.analyzer.data.regions import OverRanksKind, Region, Site
from scalejudge.analyzer.growth import mpi_costs
from scalejudge.analyzer.modeling.estimates import Estimate
from scalejudge.analyzer.prediction.hazards import expected_hazard
from scalejudge.analyzer.prediction.measurements import Measurements
from scalejudge.analyzer.support.phrases import closeness

_MORE_ITERATIONS, _FEWEST_MORE = 1.15, 2  # a factor, and trips
_RISE = 0.02  # from one rank count to the next; less is a remainder
_ROUGH = 0.2  # a residual at which the power of p is no more than a guess


class GrowthCauses:
    def __init__(self, data: Measurements) -> None:
        self.data, self.tree = data, data.tree
        self._known: dict[int, GrowthCause] = {}
        self._over_ranks = {(each.kind, each.file, each.line): each for each in data.over_ranks}

    def of(self, region: int, denied: set[str]) -> tuple[str | None, tuple[GrowthCause, ...]]:
        """Why it is a hazard, if it is; and the causes in it or above it, the one of that hazard first.

        In the `denied` metrics, the code shows that other terms outweigh those that rise with p.
        """
        data = self.data
        if data.polls[region]:
            return None, ()
        reason, causes = self._among_all(region)
        for metric in data.counted(region) or ["visits"]:
            estimate = data.estimate(metric, region)
            if estimate and estimate.rises and metric not in denied and self._shows(estimate, metric, region):
                formula = polynomial_text(without_shapes(estimate.terms), data.parameters, 3)
                reason = reason or f"{COUNT_NOUNS[metric]} on the busiest rank grow with p, as {formula}."
                if estimate.grows_by is not None and not causes:
                    causes += self._all_sites(estimate.grows_by)
        # The code takes every communicator for the world, unless it can work out the size.
        if (
            reason is None
            and region not in data.members
            and (reason := expected_hazard(data.expected[region]))
        ):
            causes += self._in_code(region)
        return reason, tuple(dict.fromkeys([*causes, *self._own_loops(region)]))

    def _shows(self, estimate: Estimate, metric: str, region: int) -> bool:
        """Only an exact formula can reveal growth in a count that has never risen with p."""
        most, ranks = self.data.statistic(metric, "maximum"), self.data.ranks
        if estimate.exact or most is None or ranks is None:
            return True
        sweeps = (most[region, sweep[sweep >= 0]] for sweep in self.data.design.sweeps(ranks.index))
        return any((np.diff(np.log(values[values > 0])) > _RISE).any() for values in sweeps)

    def _among_all(self, region: int) -> tuple[str | None, list[GrowthCause]]:
        """For a call that takes a step for each rank of its communicator, if that grows."""
        data, here, members = self.data, self.data.regions[region], self.data.members.get(region)
        is_linear = here.kind == "mpi" and mpi_costs.latency(here.name) == "p"
        if not is_linear or data.design.ranks is None or (members and not members.rises):
            return None, []
        how = mpi_costs.LINEAR.get(mpi_costs.operation(here.name))
        reason = f"In each {here.name}, {how or 'a rank exchanges a message with every other'}."
        order, sure = "p", "That is what the call does."
        shown_by: ShownBy = "code"
        if members:
            order, (sure, shown_by) = self._order(members.terms), _certainty(members, False)
            reason += f" Its communicator grows as {order}, to {members.value[1]:,.0f} ranks at the target."
        sites = self._sites(region, "message")
        return reason, [GrowthCause("all-to-all", site, here.name, order, sure, shown_by) for site in sites]

    def site_of_call(self, region: int, causes: tuple[GrowthCause, ...]) -> Site | None:
        """Of an MPI call's sites, the one that grows; and never one inside a wrapper."""
        own = (cause.site for cause in causes if cause.kind in ("message", "all-to-all"))
        if site := next(own, None):
            return site
        called = self.tree.outermost_wrapper(region)
        parent, counts = self.tree.parents[called], self.data.counts
        sites = self.tree.own_sites(called)
        if counts is None or parent is None or len(sites) < 2 or not causes:
            return min(sites, key=lambda site: site.line, default=None)

        def rate(loop: int | None) -> float:
            index = counts.of_loop.get((parent, loop))
            estimate = None if index is None else counts.composition.whole[index]
            return estimate.rate if estimate else -np.inf

        loops = [loop for _, line, loop in self.data.regions[called].sites if line]
        return max(zip(sites, loops, strict=True), key=lambda pair: (rate(pair[1]), -pair[0].line))[0]

    def _sites(self, region: int, kind: OverRanksKind) -> list[Site | None]:
        """Those of its call sites that the code shows to grow; or else the first."""
        sites = self.tree.call_sites(region)
        outer = self.tree.own_sites(self.tree.outermost_wrapper(region))
        growing = [site for site in outer if (kind, site.file, site.line) in self._over_ranks]
        return [*sorted(set(growing))] or [min(outer or sites, default=None)]

    def _all_sites(self, index: int) -> list[GrowthCause]:
        assert self.data.counts is not None
        subject, cause = self.data.counts.subjects[index], self._cause(index)
        if subject.what != "bytes":
            return [cause]
        return [cause._replace(site=site) for site in self._sites(subject.region, "message")]

    def _cause(self, index: int) -> GrowthCause:
        if index not in self._known:
            self._known[index] = self._described(index)
        return self._known[index]

    def _described(self, index: int) -> GrowthCause:
        counts = self.data.counts
        assert counts is not None
        subject, constraints = counts.subjects[index], counts.counts[index].each
        ratio, whole = counts.composition.each[index], counts.composition.whole[index]
        estimate = ratio if ratio and ratio.rises else whole
        assert estimate is not None
        if subject.loop is not None and whole and whole.rises:  # a finding tells of the whole nest
            estimate = whole
        here, order = self.data.regions[subject.region], self._order(estimate.terms)
        sure = _certainty(estimate, constraints.follows_ranks or constraints.shows_growth)
        if subject.loop is not None:
            is_solver = constraints.is_collective and not (constraints.follows_ranks or constraints.is_tight)
            site = self._loop_site(subject.region, subject.loop.line)
            return GrowthCause("iterations" if is_solver else "loop", site, here.name, order, *sure)
        if subject.what == "blocks":
            # No counted loop explains it, but the code may name a size, as that of a vector that it fills.
            line = self._first_size(here) or here.line
            site = Site(here.name, here.file, line) if here.file and line else None
            return GrowthCause("work", site, here.name, order, *sure)
        if subject.what == "visits" and (solver := self._solver_around(subject.region)):
            return GrowthCause("iterations", solver.site, solver.name, order, *sure)
        site = self._sites(subject.region, "message")[0]
        return GrowthCause("calls" if subject.what == "visits" else "message", site, here.name, order, *sure)

    def _solver_around(self, region: int) -> Region | None:
        """A library whose collectives grow in number makes more iterations. Its messages then do so too."""
        data, parent = self.data, self.tree.parents[region]
        if parent is None or data.regions[parent].kind != "library":
            return None
        collectives = (
            each for each in self.tree.children[parent] if mpi_costs.is_collective(data.regions[each].name)
        )
        estimates = (data.estimate("visits", each) for each in collectives)
        return data.regions[parent] if any(each and each.rises for each in estimates) else None

    def _first_size(self, function: Region) -> int | None:
        """The first line in it at which the code forms a size from that of a communicator."""
        # The instances of a template share their lines, which are listed once.
        place = function.name.partition("<")[0], function.file
        own = (each for each in self.data.over_ranks if (each.function.partition("<")[0], each.file) == place)
        return min((each.line for each in own), default=None)

    def _loop_site(self, region: int, line: int) -> Site | None:
        here = self.data.regions[region]
        if self.tree.wraps_mpi(region) and (sites := self.tree.own_sites(region)):
            return min(sites)
        return Site(here.name, here.file, line or here.line or 0) if here.file else None

    def _order(self, terms: Polynomial) -> str:
        data = self.data
        assert data.ranks is not None
        index = data.ranks.index
        factor = max((term[index] for term, c in terms.items() if c > 0), key=lambda f: (f.power, f.log))
        term = single(len(data.parameters), index, factor._replace(shift=0, shapes=()))
        return polynomial_text({term: 1.0}, data.parameters)

    def _own_loops(self, region: int) -> Iterator[GrowthCause]:
        counts = self.data.counts
        for number in sorted(self.tree.loops.get(region, {}).keys() - self._around_rising_loops(region)):
            index = counts.of_loop.get((region, number)) if counts else None
            if counts is None or index is None or (ratio := counts.composition.each[index]) is None:
                continue
            constraints = counts.counts[index].each
            if ratio.rises:
                yield self._cause(index)
            elif constraints.is_collective and (seen := self._more_iterations(index)):
                site = self._loop_site(region, self.tree.loops[region][number].line)
                yield GrowthCause("iterations", site, self.data.regions[region].name, None, seen, "counts")

    def _around_rising_loops(self, region: int) -> set[int]:
        """A nest is told once, at its innermost loop that grows.

        A solver's iterations are a cause of their own.
        """
        counts, loops, found = self.data.counts, self.tree.loops.get(region, {}), set[int]()
        for number, loop in loops.items():
            index = counts.of_loop.get((region, number)) if counts else None
            if counts and index is not None and (ratio := counts.composition.each[index]) and ratio.rises:
                outer = loop.parent
                while outer is not None and outer in loops:
                    found.add(outer)
                    outer = loops[outer].parent
        return {number for number in found if not self.tree.is_collective(region, number)}

    def _more_iterations(self, index: int) -> str | None:
        """Too slow a rise for a power of p, yet a steady one, that all ranks pay for."""
        data, counts = self.data, self.data.counts
        if counts is None or data.ranks is None or len(data.ranks.values) < 3:
            return None
        ratios, sweeps = counts.composition.ratios[index], data.design.sweeps(data.ranks.index)
        sweeps = sweeps[(sweeps >= 0).all(axis=1)]
        if not len(sweeps) or not np.isfinite(trips := ratios[sweeps].mean(axis=0)).all():
            return None
        first, last = trips[0], trips[-1]
        is_steady = (np.diff(trips) > -0.02 * last).all() and (np.diff(trips)[1:] > 0).any()
        if not is_steady or last < max(_MORE_ITERATIONS * first, first + _FEWEST_MORE):
            return None
        name, (fewest, *_, most) = data.ranks.name, data.ranks.values
        return f"It was counted: {first:.3g} trips at {name}={fewest:.10g}, and {last:.3g} at {most:.10g}."

    def _in_code(self, region: int) -> Iterator[GrowthCause]:
        """Where the runs did not vary p: the loops over ranks in it, or around the call of it."""
        parent, sure = self.tree.parents[region], "The code shows it."
        if parent is not None and self.data.regions[region].kind == "library":
            caller = self.data.regions[parent]
            if line := self._first_size(caller):
                yield GrowthCause("work", Site(caller.name, caller.file or "", line), caller.name, "p", sure)
        around = [] if parent is None else [(parent, loop) for loop in self.tree.loops_around(region)]
        for owner, number in [*((region, loop) for loop in self.tree.loops.get(region, ())), *around]:
            here, line = self.data.regions[owner], self.tree.loops[owner][number].line
            if found := self._over_ranks.get(("loop", here.file or "", line)):
                yield GrowthCause("loop", self._loop_site(owner, line), here.name, found.expr, sure)


def _certainty(estimate: Estimate, is_in_code: bool) -> tuple[str, ShownBy]:
    counted = closeness(estimate.exact, estimate.residual)
    if is_in_code and estimate.residual > _ROUGH:
        return f"The code shows growth with p, but the counts follow that power only {counted}.", "code"
    if is_in_code:
        return f"The code shows it, and the counts follow that {counted}.", "code"
    if estimate.residual > _ROUGH:
        return f"The counts rise, but follow that only {counted}. The code does not tell.", "counts, roughly"
    return f"Counts have no noise, and follow that {counted}. The code does not tell.", "counts"
