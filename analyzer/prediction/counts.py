"""Lays an experiment's counts out as causes and effects, with what the code says of each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.experiment import Experiment, LoopCounts
from scalejudge.analyzer.data.normal_form import Monomial, order_of
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.data.regions import Bound, Expectation, Expected, Quantity, Repeats, Source
from scalejudge.analyzer.data.thresholds import FEW_TRIPS, LEAST_SLOPE, NEIGHBOURS_SETTLE, ROUGH_RESIDUAL
from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.growth.assumptions import Assumption
from scalejudge.analyzer.growth.covering import covers, leading
from scalejudge.analyzer.growth.terms import UNIT, format_terms, terms_in
from scalejudge.analyzer.modeling import ExperimentDesign, Samples, summarise
from scalejudge.analyzer.modeling.causes import Count, compose
from scalejudge.analyzer.modeling.constraints import Constraints
from scalejudge.analyzer.modeling.counts import CountModeler
from scalejudge.analyzer.modeling.estimates import Estimate
from scalejudge.analyzer.modeling.expansion import expand
from scalejudge.analyzer.modeling.forms import Forms
from scalejudge.analyzer.modeling.sweeps import Sweeps
from scalejudge.analyzer.prediction.call_tree import CallTree
from scalejudge.analyzer.prediction.hosts import HostLoops, ranks_on_a_full_host

_BOUNDED = Constraints((UNIT,), is_firm=True)
_USUAL_BLOCKS_A_TRIP = 3.0  # the test, the body and the step
_PULL = 0.003  # towards that, where the runs cannot tell one loop's blocks from another's
_SHARED = 0.8  # a rank's blocks fall by this factor from one rank count to the next
_FEW_RANKS = 4
_EXPLAINED = 1.5  # blocks that keep within this factor of their loops' trips have no other cause


@dataclass(frozen=True)
class CountSubject:
    """What a count is of."""

    region: int
    what: str  # a metric; or of a loop, "entries" or "trips"
    loop: LoopCounts | None = None


class CountModels:
    def __init__(
        self,
        experiment: Experiment,
        expectation: Expectation,
        design: ExperimentDesign,
        samples: dict[str, Samples],
        tree: CallTree,
    ) -> None:
        """`samples` holds each counted metric, by its role."""
        self._design, self._tree, self._regions = design, tree, experiment.regions
        self._expectation = expectation
        self._formulas: set[str] = set()
        self._below_cap: set[int] = set()
        self._host_loops = HostLoops(experiment)
        self.ranks_on_a_host = self._host_loops.most_trips
        self._level_on_average = _level_on_average(experiment, design)
        # By region: a loop that made no trip, though the code shows that its trips grow with p.
        self.idle_loops: dict[int, LoopCounts] = {}
        self.counts: list[Count] = []
        self.subjects: list[CountSubject] = []
        self.of_metric: dict[str, list[int]] = {name: [] for name in samples}
        self.of_loop: dict[tuple[int, int | None], int] = {}  # trips; with no loop, the visits
        # Our own profiles lack a region only where it was never entered.
        absent = 0.0 if experiment.summaries else np.nan
        values = {name: np.where(each.present, each.mean, absent) for name, each in samples.items()}
        counted = np.array([(loop.entries, loop.trips) for loop in experiment.loops])
        looped = summarise(design, counted.reshape(-1, len(experiment.runs)))
        pairs = np.where(looped.present, looped.mean, absent).reshape(-1, 2, design.size)
        loops: dict[int, list[tuple[LoopCounts, Array]]] = {}
        for loop, pair in zip(experiment.loops, pairs, strict=True):
            if (pair[1] > 0).any():
                loops.setdefault(loop.region, []).append((loop, pair))
            elif (pair[0] > 0).any() and self._is_proved_to_grow(loop):
                self.idle_loops.setdefault(loop.region, loop)
        for region in range(len(self._regions)):
            self._add_region(
                region, {name: each[region] for name, each in values.items()}, loops.get(region, [])
            )
        # Whether ranks share one problem, so that each has less to do as they are added. None if unknown.
        self.is_strong: bool | None = None
        if design.rank_axis and "blocks" in samples:
            self.is_strong = bool(Sweeps(design).step(samples["blocks"].mean.sum(axis=0)[None])[0] < _SHARED)
        self.modeler = CountModeler(
            Forms(design, self._proved_terms(), self.is_strong, ranks_on_a_full_host(experiment)),
            tries_any_power=not experiment.summaries,
            gains_neighbours=_gains_neighbours(experiment),
        )
        self.composition = compose(self.modeler, self.counts)

    def estimate(self, metric: str, region: int) -> Estimate | None:
        return self.composition.whole[self.of_metric[metric][region]] if metric in self.of_metric else None

    def measured(self, quantities: Sequence[Quantity]) -> list[Quantity]:
        """Those that the code leaves open get the growth of the busiest loop that they bound."""
        position = {region.id: index for index, region in enumerate(self._regions)}

        def with_growth(quantity: Quantity) -> Quantity:
            places = ((position.get(loop.region, -1), loop.number) for loop in quantity.loops)
            counted = [self.of_loop[place] for place in places if place in self.of_loop]
            if quantity.source in ("proved", "derived", "declared") or not counted:
                return quantity
            index = max(counted, key=lambda index: float(np.nanmax(self.counts[index].values)))
            each = self.composition.each[index]
            if each is not None and (not each.is_settled or each.residual > ROUGH_RESIDUAL):
                return quantity
            orders = (
                [order_of(term, self._design.parameters) for term, c in each.terms.items() if c > 0]
                if each
                else []
            )
            measured = leading(orders)
            if quantity.source == "llm":
                said = terms_in(quantity.expr) or ()
                return replace(quantity, borne_out=covers(said, measured) and covers([UNIT, *measured], said))
            return replace(quantity, expr=format_terms(measured), source="measured")

        return list(map(with_growth, quantities))

    def is_below_cap(self, metric: str, region: int) -> bool:
        """Whether it follows a loop that the code caps, and that ended sooner. Below the cap it is free."""
        return self.of_metric[metric][region] in self._below_cap

    def _is_proved_to_grow(self, loop: LoopCounts) -> bool:
        repeats = self._expectation.repeats.get(self._regions[loop.region].id, ())
        return any(
            constraints_of(each.expr, each.bound, each.assumptions, self._design.parameters).shows_growth
            for each in repeats
            if each.loop == loop.number
        )

    def _add(self, subject: CountSubject, count: Count) -> int:
        if not self._below_cap.isdisjoint(index for _, index in count.outer):
            self._below_cap.add(len(self.counts))
        if len(self.counts) in self._below_cap:
            count = replace(count, whole=Constraints(), is_composed=True)
        if subject.region in self._level_on_average:
            whole, each = (given._replace(may_be_chance=True) for given in (count.whole, count.each))
            count = replace(count, whole=whole, each=each)
        self.subjects.append(subject)
        self.counts.append(count)
        return len(self.counts) - 1

    def _constraints(self, text: str | None, bound: Bound, assumes: tuple[Assumption, ...]) -> Constraints:
        if text is not None:
            self._formulas.add(text)
        return constraints_of(text, bound, assumes, self._design.parameters)

    def _proved_terms(self) -> Iterator[Monomial]:
        for text in sorted(self._formulas):
            parts = expand(text, self._design.parameters) or ()
            yield from (term for part in parts if len(part) == 1 for term in part)

    def _add_region(
        self, region: int, values: dict[str, Array], loops: list[tuple[LoopCounts, Array]]
    ) -> None:
        here = self._regions[region]
        expected = self._expectation.expected.get(here.id)
        repeats = {each.loop: each for each in self._expectation.repeats.get(here.id, ())}
        if "visits" in values:
            visits = self._visits(region, values["visits"], expected, repeats.get(None))
            self.of_loop[region, None] = self._add(CountSubject(region, "visits"), visits)
            self.of_metric["visits"].append(self.of_loop[region, None])
        for loop, (entries, trips) in sorted(loops, key=lambda pair: pair[0].number):
            self._add_loop(loop, entries, trips, repeats.get(loop.number))
        for name in values.keys() - {"visits"}:
            count = Count(values[name], self._around(region, None))
            if name == "blocks":
                count = self._blocks(region, values[name], expected, [loop for loop, _ in loops])
            elif name == "bytes":
                count = self._bytes(region, values[name], expected)
            self.of_metric[name].append(self._add(CountSubject(region, name), count))

    def _around(self, region: int | None, *loops: int | None) -> tuple[tuple[float, int], ...]:
        found = (self.of_loop.get((region, loop)) for loop in loops if region is not None)
        return tuple((1.0, index) for index in found if index is not None)

    def _within(self, values: Array, outer: tuple[tuple[float, int], ...]) -> bool:
        """Threads and callbacks can run a piece of code more often than the code around it."""
        return bool(outer) and not (values > sum(self.counts[index].values for _, index in outer)).any()

    def _visits(
        self, region: int, values: Array, expected: Expected | None, repeats: Repeats | None
    ) -> Count:
        whole = Constraints()
        if repeats:
            whole = self._constraints(repeats.expr, repeats.bound, repeats.assumptions)
        elif expected:
            whole = self._constraints(expected.calls, expected.bound, expected.assumptions)
        parent = self._tree.parents[region]
        outer = self._around(parent, *(loop for _, _, loop in self._regions[region].sites))
        if self._within(values, outer):
            return Count(values, outer, whole, _BOUNDED, 1.0)
        return Count(values, outer or self._around(parent, None), whole)

    def _add_loop(self, loop: LoopCounts, entries: Array, trips: Array, repeats: Repeats | None) -> None:
        region, outer = loop.region, self._around(loop.region, loop.parent)
        count = (
            Count(entries, outer, each=_BOUNDED, most=1.0)
            if self._within(entries, outer)
            else Count(entries, outer)
        )
        entered = self._add(CountSubject(region, "entries", loop), count)
        each = (
            self._constraints(repeats.expr, repeats.bound, repeats.assumptions) if repeats else Constraints()
        )
        each = each._replace(
            follows_ranks=("loop", self._regions[region].file, loop.line) in self._over_ranks,
            is_collective=self._tree.is_collective(region, loop.number),
        )
        # A loop that tests last makes one trip more than it takes back edges.
        most = repeats and repeats.most
        if most is not None and (trips > most * entries).any():
            most = most + 1 if not (trips > (most + 1) * entries).any() else None
        if repeats and not each.is_tight and self._ends_below_a_cap(loop, repeats, most, entries, trips):
            each = each._replace(order=None)
            self._below_cap.add(len(self.counts))
        if self._host_loops.holds(loop):
            each, most = Constraints(follows_ranks=True), self._host_loops.most_trips
            self._below_cap.add(len(self.counts))
        self.of_loop[region, loop.number] = self._add(
            CountSubject(region, "trips", loop), Count(trips, ((1.0, entered),), each=each, most=most)
        )

    def _ends_below_a_cap(
        self, loop: LoopCounts, repeats: Repeats, most: float | None, entries: Array, trips: Array
    ) -> bool:
        """`most` is None also where the counts passed the cap."""
        if repeats.most is not None:
            return most is not None and most > FEW_TRIPS and bool((trips < (most - 1) * entries).any())
        # The proof of a constant need not give its value, as with min(count, 500).
        expected = self._expectation.expected.get(self._regions[loop.region].id)
        is_proved = expected is not None and expected.per_visit_source == "proved"
        ratios = trips[entries > 0] / entries[entries > 0]
        return is_proved and repeats.expr == "1" and bool(ratios.max() > max(ratios.min(), FEW_TRIPS))

    @cached_property
    def _over_ranks(self) -> set[tuple[str, str | None, int]]:
        return {(each.kind, each.file, each.line) for each in self._expectation.over_ranks}

    def _claims(self, expected: Expected | None, metric: str) -> tuple[Constraints, Constraints]:
        """Of the whole, and of one visit."""
        if expected is None or expected.waits:
            return Constraints(), Constraints()
        texts = (
            (expected.bytes, expected.bytes_per_call)
            if metric == "bytes"
            else (expected.expr, expected.per_visit)
        )

        def constraints(text: str | None, bound: Bound, source: Source) -> Constraints:
            # A derived term binds its own region. Offered to all, it would tempt their erratic counts.
            if source == "derived":
                return constraints_of(text, bound, expected.assumptions, self._design.parameters)
            return self._constraints(text, bound, expected.assumptions)

        return (
            constraints(texts[0], expected.bound, expected.source),
            constraints(texts[1], expected.per_visit_bound, expected.per_visit_source),
        )

    def _bytes(self, region: int, values: Array, expected: Expected | None) -> Count:
        whole, each = self._claims(expected, "bytes")
        # One claim covers the time and the bytes, and the calls of several sites may differ in size.
        places = (("message", site.file, site.line) for site in self._tree.call_sites(region))
        each = each._replace(is_tight=False, follows_ranks=not self._over_ranks.isdisjoint(places))
        return Count(values, self._around(region, None), whole, each)

    def _blocks(
        self, region: int, values: Array, expected: Expected | None, loops: list[LoopCounts]
    ) -> Count:
        whole, each = self._claims(expected, "blocks")
        outer = self._around(region, None, *(loop.number for loop in loops))
        is_plain = not self._regions[region].hides_loops
        if not loops or not (values > 0).any():
            return Count(values, outer, whole, _BOUNDED if is_plain else each)
        ran = values > 0
        parts = np.nan_to_num([self.counts[index].values[ran] / values[ran] for _, index in outer])
        weights = _blocks_a_trip(parts)
        explained = weights @ parts
        outer = tuple(zip(weights.tolist(), (index for _, index in outer), strict=True))
        is_explained = explained.max() < _EXPLAINED * explained.min()
        return Count(
            values, outer, whole, _BOUNDED if is_plain else Constraints((UNIT,) if is_explained else None)
        )


@lru_cache(maxsize=4096)
def constraints_of(
    text: str | None, bound: Bound, assumes: tuple[Assumption, ...], parameters: tuple[str, ...]
) -> Constraints:
    if not formula.is_over(text, parameters) or (order := terms_in(text)) is None:
        return Constraints()
    assuming = (each for each in assumes if each.is_over(parameters))
    return Constraints(order or (UNIT,), bound == "tight", frozenset(assuming))


def _blocks_a_trip(parts: Array) -> Array:
    """`parts` is loops by runs: trips over blocks. Every trip executes at least one block."""
    rows = np.vstack([parts.T, _PULL * np.eye(len(parts))])
    wanted = np.concatenate([1 - parts.sum(axis=0), np.full(len(parts), _PULL * (_USUAL_BLOCKS_A_TRIP - 1))])
    # A loop that does all the work may have any number of blocks, so the pull acts on the others alone.
    scales = np.concatenate([np.ones(parts.shape[1]), np.full(len(parts), 1 / 30)])
    rows, wanted = rows * scales[:, None], wanted * scales
    # scipy's nnls takes longer to import than a large program takes here.
    more, is_free = np.zeros(len(parts)), np.ones(len(parts), dtype=bool)
    while is_free.any():
        more[is_free] = np.linalg.lstsq(rows[:, is_free], wanted, rcond=None)[0]
        if more.min() >= 0:
            break
        is_free[more.argmin()] = False
        more[~is_free] = 0
    return 1 + more


def _level_on_average(experiment: Experiment, design: ExperimentDesign) -> set[int]:
    """The regions whose busiest rank rose in the last step along p, though a typical rank hardly did.

    That is no sign of chance where a few ranks do all of the work.
    """
    blocks, ranks = experiment.metrics.get("blocks"), design.rank_axis
    if blocks is None or blocks.mean is None or ranks is None:
        return set()
    mean, most = (summarise(design, each).mean for each in (blocks.mean, blocks.maximum))
    least_rise = (ranks.values[-1] / ranks.values[-2]) ** LEAST_SLOPE
    last = design.points[:, ranks.index] == ranks.values[-1]
    is_shared = mean[:, last].sum(axis=1) * ranks.values[-1] > _FEW_RANKS * most[:, last].sum(axis=1)
    step = Sweeps(design).step
    return set(np.flatnonzero(is_shared & (step(mean) < least_rise) & (step(most) >= least_rise)).tolist())


def _gains_neighbours(experiment: Experiment) -> bool:
    """Whether a typical rank has more peers than a grid gives it, and more on the most ranks than before."""
    peers: dict[float, float] = {}
    for run in experiment.runs:
        for spread in run.peaks.get("peers", {}).values():
            ranks = run.point[RANKS]
            peers[ranks] = max(peers.get(ranks, 0), spread.total / ranks)
    means = [peers[ranks] for ranks in sorted(peers)]
    return len(means) > 1 and means[-1] > max(means[-2], NEIGHBOURS_SETTLE)
