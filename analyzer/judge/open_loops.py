"""The loops that neither a proof nor a recorded size bounds, grouped by the quantity that they run up to."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.regions import BoundedLoop, Quantity, Region
from scalejudge.analyzer.data.sources import Sources
from scalejudge.analyzer.expectation.analysis import UNREACHED, Analysis
from scalejudge.analyzer.expectation.counting.costs import Keys
from scalejudge.analyzer.expectation.deriving.call_paths import CallPath, CallPaths
from scalejudge.analyzer.expectation.deriving.loops import Runs
from scalejudge.analyzer.expectation.summarising.costs import Factor
from scalejudge.analyzer.expectation.summarising.quantities import short_name
from scalejudge.analyzer.expectation.summarising.sizes import Trips
from scalejudge.analyzer.judge.excerpts import FileLine, LoopExcerpts
from scalejudge.analyzer.support.phrases import is_made_up

_OWN_WEIGHT = 2  # a region's own loops also decide whether one visit of it can be checked


class OpenLoop(NamedTuple):
    """One loop of one call path, or all that a macro, a template or a statement on arrays repeats."""

    keys: Keys
    path: CallPath
    positions: tuple[int, ...]  # among the path's factors, the outermost first
    factors: list[Factor]
    cost: int = 1
    header: int | None = None  # which of the headers on its line is its own; None if it has none
    call: Region | None = None  # of MPI or a library. The factors are then its lengths at each site

    @property
    def line(self) -> FileLine:
        return _line_of(self.factors[0])


class OpenQuantity(NamedTuple):
    """The quantities that one declaration stands for. Each call path may give it a name of its own."""

    quantities: list[Quantity]
    loops: list[OpenLoop]  # the costliest first; that is the one to ask about
    is_whole: bool = True  # no other call path gives the same loops other data

    @property
    def name(self) -> str:
        return self.quantities[0].name

    @property
    def cost(self) -> int:
        return sum(loop.cost for loop in self.loops)

    def split(self, source_of: Callable[[OpenLoop], Hashable]) -> list[OpenQuantity]:
        """A function that walks whatever it is given has a quantity for each thing that it is given."""
        parts: dict[Hashable, list[OpenLoop]] = {}
        for loop in self.loops:
            parts.setdefault(source_of(loop), []).append(loop)
        if len(parts) == 1:
            return [self]
        return [self._part(loops, number) for number, loops in enumerate(parts.values(), 1)]

    def _part(self, loops: list[OpenLoop], number: int) -> OpenQuantity:
        regions = tuple(dict.fromkeys(loop.path.region.id for loop in loops))
        own = tuple(loop for each in self.quantities for loop in each.loops if loop.region in regions)
        name = f"{self.name}@{number}"
        return OpenQuantity(
            [replace(self.quantities[0], name=name, loops=own, regions=regions)], loops, False
        )


def _line_of(factor: Factor) -> FileLine:
    return FileLine(factor.sizes.function.file, factor.line)


class OpenLoops:
    def __init__(self, analysis: Analysis, experiment: Experiment | None) -> None:
        self._expectation, self._experiment = analysis.expectation, experiment
        self._sizes, self.excerpts = analysis.dependence.sizes, LoopExcerpts(Sources(analysis.program))
        self.paths = CallPaths(analysis, Runs(experiment) if experiment and experiment.sizes else None)

    def quantities(self) -> list[OpenQuantity]:
        """Those that some region's cost waits for, the costliest first."""
        listed = self._expectation.quantities
        by_loop = {loop[:2]: quantity for quantity in listed for loop in quantity.loops}
        by_name, found = {each.name: each for each in listed}, dict[object, OpenQuantity]()
        for loop in self._by_cost():
            number = loop.factors[0].number if len(loop.positions) == 1 else None
            quantity = by_loop.get((loop.path.region.id, number)) if number is not None else None
            quantity = quantity or _unnamed(loop, by_name)
            name = re.sub(r"_\d+$", "", quantity.name.rpartition(".")[2])
            place: object = quantity.file, quantity.line, name
            if is_made_up(quantity.name):  # the summary gives all the loops of a line one such name
                quantity, place = _unnamed(loop, by_name), (loop.line, loop.header, bool(loop.call))
            subject = found.setdefault(place, OpenQuantity([], []))
            subject.loops.append(loop)
            if all(each.name != quantity.name for each in subject.quantities):
                subject.quantities.append(quantity)
        return sorted(found.values(), key=lambda each: -each.cost)

    def _by_cost(self) -> Iterator[OpenLoop]:
        """A loop costs the blocks of the regions that wait for it; without runs, their number."""
        paths, work, costs = self.paths.found, self._work(), Counter[tuple[Keys, FileLine]]()
        lines = {keys: _open_lines(path) for keys, path in paths.items()}
        for keys, path in paths.items():
            expected = self._expectation.expected.get(path.region.id, UNREACHED)
            if expected.waits:
                continue
            # Even a region that has its formula may make calls that have none.
            waiting = (*path.visits.unknown, *path.per_visit.unknown)
            cost = 1 + work.get(path.region.id, 0) if expected.expr is None else 0
            for line in {FileLine(*unknown.site[1:]) for unknown in waiting}:
                owners = (keys[:depth] for depth in range(len(keys), 0, -1))
                if owner := next((each for each in owners if line in lines.get(each, ())), None):
                    costs[owner, line] += cost * (_OWN_WEIGHT if owner == keys else 1)
        for (keys, line), cost in sorted(costs.items(), key=lambda item: (-item[1], item[0])):
            if cost or self._calls_what_is_open(paths[keys]):
                path = paths[keys]
                for header, positions in self._told_apart(path, line, lines[keys][line]):
                    if any(path.bounds[at].order is None for at in positions):
                        yield OpenLoop(
                            keys, path, positions, [path.factors[at] for at in positions], cost, header
                        )
        if self._experiment is None:
            yield from self._calls_of_open_length()

    def _told_apart(
        self, path: CallPath, line: FileLine, positions: tuple[int, ...]
    ) -> Iterator[tuple[int | None, tuple[int, ...]]]:
        """Each loop that has a header of its own on the line, and then all the rest together."""
        loops = [at for at in positions if path.factors[at].number is not None]
        headers = self.excerpts.headers(self.excerpts.loop(line)) if loops else []
        own = loops if len(loops) in (1, len(headers)) else []
        yield from ((header, (at,)) for header, at in enumerate(own))
        yield None, tuple(at for at in positions if at not in own)

    def _calls_of_open_length(self) -> Iterator[OpenLoop]:
        """With runs they are not asked about, since no model was measured on the lengths of messages."""
        for keys, path in self.paths.found.items():
            for leaf in self.paths.leaves.get(path.region.id, ()):
                expected = self._expectation.expected.get(leaf.id, UNREACHED)
                if expected.expr is None and expected.per_visit is None and not expected.waits and leaf.line:
                    lines = sorted({line for _, line, _ in leaf.sites if line} or {leaf.line})
                    lengths = [
                        Factor(self._sizes[path.definition], line, Trips(None), None) for line in lines
                    ]
                    yield OpenLoop(keys, path, (), lengths, call=leaf)

    def _calls_what_is_open(self, path: CallPath) -> bool:
        expected = self._expectation.expected
        leaves = (expected.get(each.id, UNREACHED) for each in self.paths.leaves.get(path.region.id, ()))
        return any(each.expr is None and each.calls is None and not each.waits for each in leaves)

    def _work(self) -> dict[str, int]:
        if self._experiment is None:
            return {}
        blocks = np.nansum(self._experiment.metrics["blocks"].maximum, axis=1)
        return {region.id: int(each) for region, each in zip(self._experiment.regions, blocks, strict=True)}


def _open_lines(path: CallPath) -> dict[FileLine, tuple[int, ...]]:
    by_line: dict[FileLine, list[int]] = {}
    for position, factor in enumerate(path.factors):
        by_line.setdefault(_line_of(factor), []).append(position)
    return {
        line: tuple(positions)
        for line, positions in by_line.items()
        if any(path.bounds[at].order is None for at in positions)
    }


def _unnamed(loop: OpenLoop, known: dict[str, Quantity]) -> Quantity:
    """For trips that are no measure of one size. `known` gains it."""
    function = short_name(loop.factors[0].sizes.function.name)
    name = f"{function}_{'work' if loop.call else 'trips'}_{loop.line.number}"
    earlier = sum(_line_of(each) == loop.line for each in loop.path.factors[: min(loop.positions, default=0)])
    name += f"_{earlier + 1}" if earlier else ""
    number, region = loop.factors[0].number, loop.path.region.id
    counted = (BoundedLoop(region, number),) if number is not None and len(loop.positions) == 1 else ()
    names = (name, *(f"{name}_{copy}" for copy in range(100, 200)))  # two files may have such a function
    name = next(each for each in names if each not in known or known[each].file == loop.line.file)
    if name not in known:
        known[name] = Quantity(name, *loop.line, loops=counted, regions=(region,))
    return known[name]
