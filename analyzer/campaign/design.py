"""The runs that a study wants next. Each list is worked out anew from what has been tried."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scalejudge.analyzer.campaign.constraints import Constraint
from scalejudge.analyzer.campaign.estimates import Estimator
from scalejudge.analyzer.campaign.follow_up import follow_up_runs
from scalejudge.analyzer.campaign.ladders import Ladder, Rung
from scalejudge.analyzer.campaign.trials import Trials
from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.data.region_report import RegionReport
from scalejudge.analyzer.data.report import Report
from scalejudge.analyzer.data.thresholds import NEIGHBOURS_SETTLE

Point = dict[str, float]
_PILOT_RANKS, _FIRST_RANKS, _RANK_VALUES = 22, 90, 5
_CROSSED_RANKS = 300
_TRIES_A_RUNG, _TRIES_UNTIL_ONE_WORKS = 3, 12
_SMALL_SIZES, _REPETITIONS, _MOST_ALLOWED = 3, 3, 20_000


class Wanted(NamedTuple):
    point: Point
    repetition: int
    purpose: str


class Design:
    def __init__(self, ladders: dict[str, Ladder], constraints: Sequence[Constraint], trials: Trials) -> None:
        self._ladders, self._constraints, self._trials = ladders, constraints, trials
        self._sizes = [name for name in ladders if name != RANKS]

    def failed_before(self) -> Iterator[Wanted]:
        """An earlier study's faults, as far as this one's values still allow those runs."""
        for failure in self._trials.earlier_faults:
            in_range = (
                any(value in rung for rung in self._ladders[name]) for name, value in failure.point.items()
            )
            if all(in_range) and self._allows(failure.point):
                yield Wanted(failure.point, failure.repetition, "another try")

    def pilot(self) -> Iterator[Wanted]:
        """The smallest problem on a few rank counts: what the program accepts, and what a run costs."""
        trials, rungs = self._trials, self._ladders[RANKS]
        if not trials.runs and len(trials.failures) >= _TRIES_UNTIL_ONE_WORKS:
            return
        for number, rung in enumerate(rungs):
            is_needed = len({run.point[RANKS] for run in trials.runs.values()}) < 2 and trials.failures
            if (rung[0] <= _PILOT_RANKS or number < 2 or is_needed) and (point := self._smallest(rung)):
                yield Wanted(point, 1, "counts")

    def first(self) -> Iterator[Wanted]:
        """Counts have no noise, so they come from one small run each. Times need cores, and repetitions."""
        line: list[Point] = []
        for rung in self._ladders[RANKS]:
            if (rung[0] <= _FIRST_RANKS or len(line) < _RANK_VALUES) and (point := self._smallest(rung)):
                line.append(point)
        measured = [point for point in line if self._trials.has(point)]
        crowded = {run.point[RANKS] for run in self._trials.runs.values() if run.oversubscribed}
        timed = [point for point in measured if point[RANKS] not in crowded and point[RANKS] <= _PILOT_RANKS]
        # Caches and a shared node act on the fewest and the most ranks that have a core each.
        bases = [timed[-1], timed[0]][: len(timed)] if timed else measured[:1]
        top = max(map(len, (self._ladders[name] for name in self._sizes)), default=1)
        purpose = "times" if timed else "counts"

        yield from (Wanted(point, 1, "counts") for point in line if point[RANKS] <= NEIGHBOURS_SETTLE)
        for base in bases[:1]:
            yield from (Wanted(each, 1, purpose) for each in self._grown(base, range(1, _SMALL_SIZES), True))
        yield from (Wanted(point, 1, "counts") for point in line)
        crossing = [
            each
            for point in measured
            for each in self._grown(point, range(1, _SMALL_SIZES), NEIGHBOURS_SETTLE > point[RANKS] > 6)
        ]
        middle = [point for point in measured if point[RANKS] > 6][:1]
        larger = [each for base in (*bases, *middle) for each in self._grown(base, range(1, top), True)]
        for point in sorted([*crossing, *larger], key=self._trials.footprint.seconds):
            yield Wanted(point, 1, "counts" if point[RANKS] in crowded else "times")
        for repetition, base in itertools.product(range(2, _REPETITIONS + 1), bases if timed else ()):
            made = [
                each for each in (base, *self._grown(base, range(1, top), False)) if self._trials.has(each)
            ]
            yield from (Wanted(each, repetition, "times") for each in made[-2:])

    def climb(self, most_ranks: float) -> Iterator[Wanted]:
        """The smallest problem on ever more ranks. Then the next size, which shows how the two combine."""
        rungs = (rung for rung in self._ladders[RANKS] if rung[0] <= most_ranks)
        line = list(filter(None, map(self._smallest, rungs)))
        yield from (Wanted(point, 1, "counts") for point in line)
        for point in (point for point in line if self._trials.has(point) and point[RANKS] <= _CROSSED_RANKS):
            yield from (Wanted(each, 1, "counts") for each in self._grown(point, range(1, 2), False))

    def at_target(self, target: Point | None) -> Iterator[Wanted]:
        """What can be run need not be predicted. Its values must lie within those that the study may take."""
        values = {
            name: [value for rung in ladder for value in rung] for name, ladder in self._ladders.items()
        }
        is_within = target and all(min(values[name]) <= target[name] <= max(values[name]) for name in values)
        if target and is_within and self._allows(target):
            yield Wanted({name: target[name] for name in values}, 1, "the target")

    def follow_up(
        self, experiment: Experiment, report: Report, regions: list[RegionReport]
    ) -> Iterator[Wanted]:
        """The runs that the report names for these regions, or the nearest that the program accepts."""
        names = experiment.parameters
        values = {
            name: list(filter(None, (self._value(name, r) for r in self._ladders[name]))) for name in names
        }
        grid = itertools.islice(itertools.product(*values.values()), _MOST_ALLOWED)
        allowed = [row for row in grid if self._allows(dict(zip(names, row, strict=True)))]
        if not allowed:
            return
        planned, _ = follow_up_runs(
            (experiment, replace(report, regions=regions)),
            Estimator(names, None, (experiment, report)),
            np.array(allowed),
            self._constraints,
        )
        for run in planned:
            if self._allows(run.point):
                yield Wanted({name: run.point[name] for name in self._ladders}, run.repetition, run.purpose)

    def _allows(self, point: Point) -> bool:
        return all(each.holds(point) for each in self._constraints) and self._trials.allows(point)

    def _choices(self, name: str, rung: Rung) -> Rung:
        """Once a value of a rung has worked, the rung keeps it. One that often failed is given up."""
        worked = {run.point[name] for run in self._trials.runs.values()}
        if kept := tuple(value for value in rung if value in worked):
            return kept[:1]
        failed = [each for each in self._trials.failures.values() if each.point[name] in rung]
        return rung if len(failed) < _TRIES_A_RUNG or (name != RANKS and not worked) else ()

    def _value(self, name: str, rung: Rung) -> float | None:
        known = [run.point for run in self._trials.runs.values()]
        return next(
            (v for v in self._choices(name, rung) if any(self._allows(p | {name: v}) for p in known)), None
        )

    def _smallest(self, rung: Rung) -> Point | None:
        """The least problem that may run on one of these rank counts."""
        top = max(map(len, (self._ladders[name] for name in self._sizes)), default=1)
        for ranks, level in itertools.product(self._choices(RANKS, rung), range(top)):
            if point := self._at({RANKS: ranks}, dict.fromkeys(self._sizes, level)):
                return point
        return None

    def _at(self, fixed: Point, levels: Mapping[str, int]) -> Point | None:
        rungs = {
            name: self._ladders[name][min(level, len(self._ladders[name]) - 1)]
            for name, level in levels.items()
        }
        rows = itertools.product(*(self._choices(name, rung) for name, rung in rungs.items()))
        points = (fixed | dict(zip(rungs, row, strict=True)) for row in itertools.islice(rows, 50))
        return next(filter(self._allows, points), None)

    def _grown(self, base: Point, steps: range, each_alone: bool) -> Iterator[Point]:
        """With all sizes some rungs higher; and with each alone, to tell their effects apart."""
        now = {
            name: next(i for i, rung in enumerate(self._ladders[name]) if base[name] in rung)
            for name in self._sizes
        }
        # A rung that the program refuses is no step.
        higher = {
            name: [
                i for i, rung in enumerate(self._ladders[name]) if i == now[name] or self._value(name, rung)
            ]
            for name in self._sizes
        }
        higher = {name: [i for i in levels if i >= now[name]] for name, levels in higher.items()}
        groups = [self._sizes, *([name] for name in self._sizes if each_alone and len(self._sizes) > 1)]
        seen = [base]
        for step, group in itertools.product(steps, groups):
            levels = {name: higher[name][: step + 1][-1] for name in group}
            if (point := self._at(base, levels)) and point not in seen:
                seen.append(point)
                yield point
