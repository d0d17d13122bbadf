"""Finds serialisation: chains of ranks in which each waits for the one before it.

A chain has three or more ranks, whose number grows as `p`, `sqrt(p)` or `p**(1/3)` and not as a tree's depth,
and each of which lengthens the critical path. It stands on the call at which a rank may go on. Without a
chain, a path of 1.3 times the busiest rank's blocks shows phases that are uneven.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.critical_path import TRACED, CriticalPath, Measure
from scalejudge.analyzer.data.experiment import Run
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.data.shapes import process_grid
from scalejudge.analyzer.data.thresholds import NEIGHBOURS_SETTLE
from scalejudge.analyzer.growth import mpi_costs
from scalejudge.analyzer.prediction.measurements import Measurements

_SHORTEST_CHAIN = 3
_LONGER = 1.3  # the path in blocks over the busiest rank's own
_MAIN = 0.25  # of the largest delay, that another call path must cause to be named too
_KEEPS_UP = 0.6  # the power of the depth's growth that the path's excess must have at least
_FITS, _TELLS_APART = 0.05, 0.01  # relative residuals
_ODD_SLOPE = 0.02  # a form's score rises by this for each e-fold between its slope and 1
_SHRINKS, _NEARLY = 0.9, 0.8
_SERIAL_WORK = 1.15  # the path in blocks over the busiest rank's own, that no mere signalling explains
_WAITS = 0.02  # of a chain's length, that a call must wait to be waiting for it


class ChainGrowth(NamedTuple):
    """The ranks in a chain grow as a walk from corner to corner of a grid with this many dimensions."""

    dimensions: int
    is_factored: bool  # the grid is the most even one, not a root of p

    @property
    def expr(self) -> str:
        return ("p", "sqrt(p)", "p**(1/3)")[self.dimensions - 1]

    def at(self, ranks: Array) -> Array:
        if self.is_factored:
            return np.array(
                [sum(process_grid(round(p), self.dimensions)) - self.dimensions for p in ranks], float
            )
        return self.dimensions * (ranks ** (1 / self.dimensions) - 1)


_WALKS = (
    ChainGrowth(1, False),
    ChainGrowth(2, True),
    ChainGrowth(2, False),
    ChainGrowth(3, True),
    ChainGrowth(3, False),
)


@dataclass(frozen=True)
class Chain:
    region: int  # the call at which a rank may go on
    measure: Measure
    growth: ChainGrowth
    share: float  # of all chains' delay


def _score(form: Array, depth: Array) -> float:
    slope, offset = np.polyfit(form, depth, 1) if np.ptp(form) else (0.0, 0.0)
    if slope <= 0:
        return np.inf
    residual = np.sqrt(np.mean((slope * form + offset - depth) ** 2)) / depth.mean()
    return float(residual + _ODD_SLOPE * abs(np.log(slope)))


def growth_of_chain(ranks: Array, depth: Array) -> ChainGrowth | bool:
    """False if it levels off or follows a tree's height; True if it rises and the runs cannot tell how."""
    if len(ranks) < 2 or depth[-1] < _SHORTEST_CHAIN or depth[-1] <= depth[-2 if len(ranks) < 4 else -3]:
        return False
    if depth[-1] >= max(ranks[-1] - 2, 2 * _SHORTEST_CHAIN):
        return _WALKS[0]
    if len(ranks) > 2:
        heights = np.ceil(np.log2(ranks)), np.floor(np.log2(ranks))
        tree = min(_score(times * levels, depth) for levels in heights for times in (1, 2))
        score, walk = min((_score(walk.at(ranks), depth), walk) for walk in _WALKS)
        if tree < _FITS and tree < score + _TELLS_APART:
            return False
        if score < _FITS:
            return walk
    if depth[-1] > _up_and_down_a_tree(ranks[-1]):
        return _longest_walk(ranks, depth)
    return bool(depth[-1] > np.ceil(np.log2(ranks[-1])) and (np.diff(depth) >= 0).all())


def _up_and_down_a_tree(ranks: float) -> float:
    return float(2 * np.ceil(np.log2(ranks)) + 1)


def _longest_walk(ranks: Array, depth: Array) -> ChainGrowth:
    """The chance order of polls lengthens a chain. A short run may leave it unfinished on the most ranks."""
    telling = np.flatnonzero(ranks >= min(NEIGHBOURS_SETTLE, ranks[-1]))[-3:]

    def is_walked(walk: ChainGrowth) -> bool:
        parts = depth[telling] / walk.at(ranks[telling])
        return bool(max(parts[-1], parts.prod() ** (1 / len(parts))) >= _NEARLY)

    return next(filter(is_walked, (w for w in _WALKS if w.is_factored or w.dimensions == 1)), _WALKS[-1])


def used_paths(runs: Sequence[Run]) -> list[CriticalPath | None]:
    """The largest runs reach the limit on events first, and would hide a chain that comes late."""
    whole = {run.point.get(RANKS, 0) for run in runs if run.path and run.path.covered == 1}
    has_enough = len(whole) > _SHORTEST_CHAIN and max(whole) >= NEIGHBOURS_SETTLE
    return [None if has_enough and run.path and run.path.covered < 1 else run.path for run in runs]


class Chains:
    def __init__(self, data: Measurements) -> None:
        self.data = data
        self.paths = used_paths(data.experiment.runs)
        self.is_known = np.isfinite(self.series(lambda path: 0.0))
        self.unsure: list[int] = []  # regions whose chain grows in a way that the runs do not settle
        self.found = self._find() if self.is_usable and data.ranks else []

    @property
    def is_usable(self) -> bool:
        """Runs on few ranks alone say nothing of the path on many."""
        ranks, points = self.data.ranks, self.data.design.points
        is_last = points[:, ranks.index] == ranks.values[-1] if ranks else True
        is_many = points[:, ranks.index] >= NEIGHBOURS_SETTLE if ranks else False
        return bool((self.is_known & (is_last | is_many)).any())

    def is_beyond_the_clock(self, region: int) -> bool:
        """Whether a call that could be a link of a chain came only after the limit on events."""
        here, runs = self.data.regions[region], self.data.experiment.runs
        if here.kind != "mpi" or not mpi_costs.is_point_to_point(here.name) or not self.is_usable:
            return False
        path = self.last_path
        has_events = any(here.id in run.peaks.get("members", ()) for run in runs if run.path is path)
        return has_events and path.covered < 1 and here.id not in path.waits["blocks"]

    def series(self, read: Callable[[CriticalPath], float]) -> Array:
        """By point."""
        values = np.array([[read(path) if path else np.nan for path in self.paths]])
        by_point: Array = self.data.at_points(values)[0]
        return by_point

    @cached_property
    def last(self) -> int:
        return self.data.last_point(self.is_known)

    @cached_property
    def last_path(self) -> CriticalPath:
        at = zip(self.paths, self.data.design.point_of_run, strict=True)
        return next(path for path, where in at if path and where == self.last)

    @cached_property
    def _line(self) -> list[int]:
        """For each rank count above one, the run of the last one's size, or else the largest."""
        data = self.data
        assert data.ranks is not None
        ranks = data.design.points[:, data.ranks.index]
        sizes = np.delete(data.design.points, data.ranks.index, axis=1)
        is_alike = (sizes == sizes[self.last]).all(axis=1)
        at_each = (
            self.is_known & (ranks == count) for count in np.unique(ranks[self.is_known & (ranks > 1)])
        )
        return [data.last_point(at & is_alike if (at & is_alike).any() else at) for at in at_each]

    def _find(self) -> list[Chain]:
        found: list[Chain] = []
        for measure in reversed(TRACED):
            waits = self.last_path.waits[measure]
            delays = {
                index: waits[region.id].delay
                for index, region in enumerate(self.data.regions)
                if region.id in waits and waits[region.id].delay > 0
            }
            own = {index: self._chain_through([index], measure) for index in delays}
            chosen = {index: depth for index, depth in own.items() if isinstance(depth, ChainGrowth)}
            # A wavefront may be passed on in several calls, of which none shows the whole chain.
            if not chosen and delays:
                main = [index for index in delays if delays[index] >= _MAIN * max(delays.values())]
                joint = self._chain_through(main, measure)
                chosen = dict.fromkeys(main, joint) if isinstance(joint, ChainGrowth) else {}
                if joint is True:
                    self.unsure.append(max(delays, key=delays.__getitem__))
            most = max((delays[index] for index in chosen), default=0)
            kept = [index for index in chosen if delays[index] >= _MAIN * most]
            for index in kept:
                share = delays[index] / sum(delays[other] for other in kept)
                found.append(Chain(index, measure, chosen[index], share))
            if found:  # in blocks, the calls that wait for a chain of messages would seem links of it
                break
        self.unsure = [] if found else self.unsure[:1]
        return found

    def _depths(self, regions: list[int], measure: Measure) -> Array:
        ids = [self.data.regions[region].id for region in regions]
        return self.series(lambda path: max(path.wait(measure, each).serialised for each in ids))

    def _chain_through(self, regions: list[int], measure: Measure) -> ChainGrowth | bool:
        data, line = self.data, self._line
        assert data.ranks is not None
        if len(line) < 2 or not self._may_be_chain(regions, measure):
            return False
        ranks, everywhere = data.design.points[:, data.ranks.index], self._depths(regions, measure)
        at_each = [everywhere[self.is_known & (ranks == ranks[point])] for point in line]
        depth = np.array([each.min() for each in at_each])
        if not depth[-2]:  # only the most ranks came this way, so no growth is seen
            return False
        if not any(np.ptp(each) for each in at_each) and not self._polls(regions):
            return self._adds_up(regions, measure, depth) and growth_of_chain(ranks[line], depth)
        # The order of events was chance, so only a long chain or a real loss of work tells.
        most, last = ranks[line[-1]], depth[-1]
        if last < _SHORTEST_CHAIN or last <= depth[max(len(depth) - 3, 0)]:
            return False
        is_long = last > _up_and_down_a_tree(most) or last >= max(most - 2, 2 * _SHORTEST_CHAIN)
        if is_long and self._adds_up(regions, measure, depth):
            return _longest_walk(ranks[line], depth)
        own = [data.regions[region].id for region in regions]
        blocks = self.last_path.lengths["blocks"]
        delay = sum(self.last_path.wait("blocks", each).delay for each in own)
        if min(blocks.excess, delay) > (_SERIAL_WORK - 1) * blocks.busiest and last > np.log2(most):
            return _longest_walk(ranks[line], depth)
        return bool(is_long or (last > np.log2(most) and most < 2 * NEIGHBOURS_SETTLE))

    def _polls(self, regions: list[int]) -> bool:
        return any(self.data.polls[region] for region in regions)

    def _adds_up(self, regions: list[int], measure: Measure, depth: Array) -> bool:
        """A path may wander between neighbours at no cost. In a chain, each further rank adds to it."""
        line, ids = self._line, [self.data.regions[region].id for region in regions]
        before = max((len(line) - 1) // 2 - (len(line) == 4), 0)
        wanted = (max(depth[-1], 1) / max(depth[before], 1)) ** _KEEPS_UP
        scale = self.series(lambda path: path.lengths[measure].busiest) if measure == "blocks" else 1.0
        gains = (
            self.series(lambda path: path.lengths[measure].excess),
            self.series(lambda path: sum(path.wait(measure, each).delay for each in ids)),
        )
        relatives = ((gain / scale)[line] for gain in gains)
        return any(each[-1] > max(wanted * each[before], each[-2], 0) for each in relatives)

    def _may_be_chain(self, regions: list[int], measure: Measure) -> bool:
        path = self.last_path
        depth = max(path.wait(measure, self.data.regions[region].id).serialised for region in regions)
        length = path.lengths[measure]
        return depth >= _SHORTEST_CHAIN and (measure != "blocks" or length.path > _LONGER * length.busiest)

    def longest(self, measure: Measure) -> float:
        """The most ranks in any of the chains, in the largest run."""
        return float(self._depths([each.region for each in self.found], measure)[self.last])

    def waits_for(self, region: int) -> tuple[Chain, float] | None:
        """The chain that a call only waits for, and the part of that chain's length which it waits."""
        if not self.found or any(chain.region == region for chain in self.found):
            return None
        chain, path = max(self.found, key=lambda chain: chain.share), self.last_path
        identifier = self.data.regions[region].id
        parts = (
            path.wait(each, identifier).waited / path.lengths[each].excess
            for each in TRACED
            if path.lengths[each].excess > 0
        )
        part = max(parts, default=0.0)
        return (chain, min(part, 1.0)) if part >= _WAITS else None

    def uneven_phases(self) -> int | None:
        """Where ranks wait because they are busiest at different times, though their totals may be even."""
        if self.found or not self.is_usable or not self.data.ranks or len(self._line) < 2:
            return None
        ratios = self.series(
            lambda path: path.lengths["blocks"].path / max(path.lengths["blocks"].busiest, 1)
        )
        before, last = ratios[self._line[-2:]]
        if last < _LONGER or last - 1 < _SHRINKS * (before - 1):
            return None
        return int(np.argmax([self.last_path.wait("blocks", each.id).delay for each in self.data.regions]))
