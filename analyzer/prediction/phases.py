"""Finds the main loop, and tells what comes before it, in it and after it.

The main loop is entered once, holds at least half of the work, and does not go over ranks. If the program
communicates in such a loop, only those count. Of several, which then lie in one another, it is the outermost
that repeats. If none repeats, the runs were cut to one step, and it is the innermost.
"""

from __future__ import annotations

from functools import cached_property
from pathlib import PurePath

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.experiment import LoopCounts
from scalejudge.analyzer.data.normal_form import Evaluator
from scalejudge.analyzer.data.regions import Site
from scalejudge.analyzer.data.scaling import Phase, RealRun
from scalejudge.analyzer.data.thresholds import SLOWEST_BLOCK
from scalejudge.analyzer.prediction.measurements import Measurements
from scalejudge.analyzer.support.errors import InputError

_MOST_OF_THE_WORK = 0.5
_BLOCKS_A_SECOND, _LEAST_TIMED = 1e9, 1e-3  # for a library, whose work is known only by its time
_REPEATS = 3  # trips, in which a call that is made only once is taken for that of the first or the last
_NAME_IT = "name it with --main-loop FILE:LINE"


def _longest_run(loop: LoopCounts) -> int:
    """Of those with the most trips the last, which has the most ranks and so the most kinds of call."""
    return int(np.flatnonzero(loop.trips == np.nanmax(loop.trips))[-1])


class Phases:
    def __init__(self, data: Measurements, real: RealRun) -> None:
        self.data, self._steps = data, real.steps
        self._has_loops = bool(data.experiment.loops) and {"time", "blocks", "visits"} <= data.metrics.keys()
        self.loop = self._named(*real.main_loop) if real.main_loop else self._found()
        if real.steps and self.loop is None:
            reason = f"no main loop was found; {_NAME_IT}" if self._has_loops else "these runs count no loop"
            raise InputError(f"--steps: {reason}")
        # By region: the part of its own work that lies in the main loop.
        self.step_part = np.zeros(len(data.regions)) if self.loop is None else self._part_in(self.loop)

    def _named(self, file: str, line: int) -> LoopCounts:
        def is_in_file(loop: LoopCounts) -> bool:
            parts = PurePath(self.data.regions[loop.region].file or "").parts
            return parts[-len(PurePath(file).parts) :] == PurePath(file).parts

        ran = [loop for loop in self.data.experiment.loops if is_in_file(loop) and (loop.trips > 0).any()]
        if found := [loop for loop in ran if loop.line == line]:
            return max(found, key=lambda loop: float(self._work @ self._part_in(loop)))
        nearest = min((loop.line for loop in ran), key=lambda each: abs(each - line), default=None)
        hint = f"; the nearest begins on line {nearest}" if nearest else ""
        raise InputError(f"--main-loop {file}:{line}: the runs went through no loop there{hint}")

    def _found(self) -> LoopCounts | None:
        data, total = self.data, self._work.sum() if self._has_loops else 0.0
        if not total > 0:
            return None
        inclusive = self._work.copy()
        for region, parent in reversed(list(enumerate(data.tree.parents))):
            if parent is not None:
                inclusive[parent] += inclusive[region]
        is_mpi = np.array([region.kind == "mpi" for region in data.regions])
        calls = data.samples["visits"].mean[:, data.last] * is_mpi
        found = []
        for loop in data.experiment.loops:
            is_once = np.nanmax(loop.entries, initial=0) == 1 and (loop.trips > 0).all()
            if (
                is_once
                and inclusive[loop.region] >= _MOST_OF_THE_WORK * total
                and not self._is_over_ranks(loop)
            ):
                part = self._part_in(loop)
                if (share := float(self._work @ part / total)) >= _MOST_OF_THE_WORK:
                    found.append((-share, loop.region, loop.number, loop, bool(calls @ part > 0)))
        found.sort(key=lambda each: each[:3])
        loops = [loop for *_, loop, communicates in found if communicates]
        # With no message to go by, a loop over the data is told from one over time by its changing trips.
        loops = loops or [loop for *_, loop, _ in found if np.ptp(loop.trips) == 0]
        return next((loop for loop in loops if loop.trips.max() > 1), loops[-1] if loops else None)

    def _is_over_ranks(self, loop: LoopCounts) -> bool:
        counts = self.data.counts
        assert counts is not None
        index = counts.of_loop[loop.region, loop.number]
        each, trips = counts.counts[index].each, counts.composition.whole[index]
        return each.follows_ranks or bool(trips and trips.rises and not each.is_collective)

    @cached_property
    def _work(self) -> Array:
        """By region, in blocks, where a rank has the most to do."""
        data = self.data
        blocks = np.nan_to_num(data.metrics["blocks"].maximum) * ~np.array(data.polls)[:, None]
        run = int(np.lexsort((blocks.sum(axis=0), ~data.oversubscribed))[-1])
        seconds = np.nan_to_num(data.metrics["time"].maximum[:, run])
        is_timed = np.array([region.kind == "library" for region in data.regions]) & (seconds >= _LEAST_TIMED)
        work: Array = blocks[:, run] + is_timed * seconds * _BLOCKS_A_SECOND
        return work

    def _nest(self, loop: LoopCounts) -> set[int]:
        nest = {loop.number}
        for number, other in sorted(self.data.tree.loops[loop.region].items()):
            above = other.parent
            while above is not None and above not in nest:
                above = self.data.tree.loops[loop.region][above].parent
            if above is not None:
                nest.add(number)
        return nest

    def _part_in(self, loop: LoopCounts) -> Array:
        """Of each region's work, in the run with the most trips. What is called once is not repeated."""
        data, nest, run = self.data, self._nest(loop), _longest_run(loop)
        visits = np.nan_to_num(data.metrics["visits"].maximum[:, run])
        loops = data.tree.loops[loop.region]
        trips: dict[int | None, float] = {
            n: float(np.nan_to_num(each.trips[run])) for n, each in loops.items()
        }
        trips[None] = float(visits[loop.region])
        part = np.zeros(len(data.regions))
        part[loop.region] = sum(trips[number] for number in nest) / sum(trips.values())
        # What its blocks cannot explain, such as page faults, is taken to be paid once.
        seconds, blocks = (data.metrics[name].maximum[loop.region, run] for name in ("time", "blocks"))
        part[loop.region] *= min(SLOWEST_BLOCK * blocks / seconds, 1) if seconds >= _LEAST_TIMED else 1
        is_once = (visits == 1) & (loop.trips[run] >= _REPEATS)
        for region, parent in enumerate(data.tree.parents):
            if parent is None or is_once[region]:
                continue
            around = [number for _, _, number in data.regions[region].sites]
            if parent != loop.region:
                part[region] = part[parent]
            elif not around:  # it is called through inline code, so that only its visits tell
                part[region] = visits[region] >= loop.trips[run]
            elif not nest.isdisjoint(around):
                # The runs count call paths and not sites, so each site outside is taken to have been reached.
                outside = sum(trips.get(number, 0.0) for number in around if number not in nest)
                part[region] = max(1 - outside / visits[region], 0) if visits[region] else not outside
        return part

    @property
    def site(self) -> Site | None:
        if self.loop is None:
            return None
        return self.data.regions[self.loop.region].site._replace(line=self.loop.line)

    @cached_property
    def last_pass(self) -> int:
        """1 for a loop that is left in its middle, after most of its work.

        That pass is counted as no trip.
        """
        assert self.loop is not None
        data, run = self.data, _longest_run(self.loop)
        visits, trips = np.nan_to_num(data.metrics["visits"].maximum[:, run]), self.loop.trips[run]
        # A solver calls its kernel once before the loop, and that visit is no pass.
        inside = np.ceil(np.round(visits * self.step_part, 6))
        work = self._work * self.step_part
        once_more, as_often = (work[inside % passes == 0].sum() for passes in (trips + 1, trips))
        return int(once_more > as_often)

    @cached_property
    def real_trips(self) -> float | None:
        """A loop that the code shows to take two steps at a time makes half as many trips."""
        if self.loop is None or not self._steps:
            return None
        place = self.data.regions[self.loop.region].id, self.loop.number
        bounded = (loop for each in self.data.quantities for loop in each.loops)
        return self._steps * next((loop.scale for loop in bounded if loop[:2] == place), 1.0)

    def lengthening(self, points: Array) -> Array:
        """Regions by points: the factor by which the real run's steps lengthen each."""
        counts, factors = self.data.counts, np.ones(len(points))
        if self.real_trips and self.loop and counts:
            trips = counts.composition.whole[counts.of_loop[self.loop.region, self.loop.number]]
            assert trips is not None
            factors = self.real_trips / np.maximum(
                Evaluator(self.data.parameters, points)(trips.terms) + self.last_pass, 1
            )
        lengthening: Array = 1 + self.step_part[:, None] * (factors - 1)
        return lengthening

    @cached_property
    def _way(self) -> dict[int, tuple[int, int]]:
        """For the loop's function and its callers: the first and the last line that lead into the loop."""
        assert self.loop is not None
        data, region, nest = self.data, self.loop.region, self._nest(self.loop)
        lines = [data.tree.loops[region][number].line for number in nest]
        callees = (data.regions[child] for child in data.tree.children.get(region, ()))
        lines += [line for callee in callees for _, line, number in callee.sites if number in nest]
        way = {region: (self.loop.line, max(lines))}
        while (parent := data.tree.parents[region]) is not None:
            lines = [line for _, line, _ in data.regions[region].sites] or [0]
            way[parent], region = (min(lines), max(lines)), parent
        return way

    def of(self, region: int, line: int = 0) -> Phase | None:
        """The functions that lead to the loop lie in several phases, so in them the `line` decides."""
        if self.loop is None:
            return None
        if region in self._way and line:
            first, last = self._way[region]
            is_inside = first <= line <= last and region == self.loop.region
            return "step" if is_inside else "setup" if line <= last else "end"
        if self.step_part[region] >= 0.5:
            return "step"
        return self.outside(region)

    def outside(self, region: int) -> Phase:
        """Of that part of a region which does not lie in the loop. The order of the lines decides."""
        while (parent := self.data.tree.parents[region]) is not None and region not in self._way:
            if parent in self._way:
                lines = [line for _, line, _ in self.data.regions[region].sites]
                return "end" if lines and min(lines) > self._way[parent][1] else "setup"
            region = parent
        return "setup"
