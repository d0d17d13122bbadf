"""Makes a plan: the cheapest runs that settle the models, within constraints and a budget."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np

from scalejudge.analyzer.campaign.constraints import Constraint, allowed_points
from scalejudge.analyzer.campaign.estimates import Estimator
from scalejudge.analyzer.campaign.follow_up import cores_shown_by, follow_up_runs, numbered
from scalejudge.analyzer.campaign.plan_file import Plan, PlannedRun
from scalejudge.analyzer.campaign.selection import FEWEST_VALUES, Point, Selection
from scalejudge.analyzer.campaign.structure import find_structure
from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.jobs import plain
from scalejudge.analyzer.data.report import Report
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.phrases import some
from scalejudge.analyzer.support.units import number

GRID_REPETITIONS = 5
_SHRINK = 0.8  # by which the most expensive allowed run falls, until the plan fits the budget
_Runs = list[tuple[Point, str]]  # each with its purpose


@dataclass(frozen=True)
class PlanRequest:
    parameters: tuple[str, ...]
    values: dict[str, list[float]] | None  # None: only follow up the earlier runs
    constraints: list[Constraint] = field(default_factory=list)
    code: Report | None = None  # what the source says
    located: frozenset[str] = frozenset()  # parameters with a variable in the source
    runs: tuple[Experiment, Report] | None = None
    budget: float | None = None  # core-hours
    cores: int | None = None
    linear: str | None = None
    keep: frozenset[str] = frozenset()
    pilot: bool = False


class Planner:
    def __init__(self, request: PlanRequest) -> None:
        self.request, self.names = request, request.parameters
        found = find_structure(self.names, request.code, request.located - request.keep, request.runs)
        self.structure = replace(found, idle=found.idle - request.keep, linear=request.linear or found.linear)
        self.estimator = Estimator(self.names, request.code, request.runs)
        self.earlier_runs = request.runs[0].runs if request.runs else []
        self.earlier = request.runs[0].points() if request.runs else np.empty((0, len(self.names)))
        self.notes: list[str] = []

    def plan(self) -> Plan:
        request, runs, allowed, grid = self.request, [], None, None
        if request.values is not None:
            grid = allowed_points(request.values, request.constraints)
            allowed = self._without_unread(grid)
            runs = self._design(allowed)
        planned = numbered(runs, self.earlier_runs, self.estimator)
        if request.runs and not runs:
            planned = self._follow_up(request.runs, allowed)
        elif grid is not None:
            self.notes += self._reasons(grid, runs)
        return Plan(self._in_order(planned), notes=self.notes)

    def _without_unread(self, points: Array) -> Array:
        for index, name in enumerate(self.names):
            if name not in self.structure.unread or len(np.unique(points[:, index])) == 1:
                continue
            # The value of the earlier runs, or else the one that the constraints hinder least.
            used = self.earlier[np.isin(self.earlier[:, index], points[:, index]), index]
            ((value, _),) = Counter((used if len(used) else points[:, index]).tolist()).most_common(1)
            points = points[points[:, index] == value]
            self.notes.append(
                f"{name} stays at {plain(value)}: no loop bound, branch or message size depends on it."
                f" If it acts inside a library, give --keep {name}."
            )
        return points

    def _cores(self) -> float:
        """As given; or else as the earlier runs show, if any was oversubscribed."""
        return self.request.cores or cores_shown_by(self.earlier_runs)

    def _cost(self, runs: _Runs) -> float:
        return self.estimator.total([point for point, _ in runs])

    def _design(self, points: Array) -> _Runs:
        request, budget = self.request, self.request.budget
        timed = np.array([not run.oversubscribed for run in self.earlier_runs], bool)
        costs = self.estimator.costs(points)
        whole = Selection(self.names, points, costs, self.structure, self.earlier, timed, self._cores())
        for name, values in zip(self.names, whole.values, strict=True):
            if 1 < len(values) < FEWEST_VALUES:
                self.notes.append(
                    f"{name} has two allowed values, which may not tell one growth from another."
                )
        if request.pilot or (budget and not self.estimator.in_core_hours):
            return self._pilot(whole)
        return self._within_budget(whole)

    def _pilot(self, whole: Selection) -> _Runs:
        budget = self.request.budget
        reason = "" if self.request.pilot else "No run has been timed, so the budget cannot be applied yet. "
        self.notes.append(
            f"{reason}This is a pilot of small runs. Run it, then plan again with --runs and its folder."
        )
        runs = [(point, "pilot") for point in whole.for_counts(pilot=True)]
        if budget and self.estimator.in_core_hours and self._cost(runs) > budget:
            raise self._over_budget(self._cost(runs))
        return runs

    def _within_budget(self, whole: Selection) -> _Runs:
        budget, points, costs = self.request.budget, whole.points, whole.costs
        needed = [min(len(values), FEWEST_VALUES) for values in whole.values]
        cap, least, full = float(costs.max()), math.inf, None
        while (within := costs <= cap).any():
            selection = replace(whole, points=points[within], costs=costs[within])
            if any(len(values) < fewest for values, fewest in zip(selection.values, needed, strict=True)):
                break
            counts = selection.for_counts()
            runs = [(point, "counts") for point in counts] + [
                (p, "times") for p in selection.for_times(counts)
            ]
            cost = self._cost(runs)
            if budget is None or cost <= budget:
                if full is not None:
                    self.notes.append(
                        f"The budget rules out the largest runs, so predictions reach further from the data."
                        f" Without it the plan would take {number(full)} core-hours."
                    )
                return runs
            full, least = full or cost, min(least, cost)
            cap = min(cap, float(costs[within].max())) * _SHRINK
        raise self._over_budget(least)

    def _over_budget(self, least: float) -> InputError:
        return InputError(
            f"--budget {self.request.budget:g}: the smallest useful plan takes about {number(least)}"
            " core-hours; raise the budget, or allow smaller values"
        )

    def _follow_up(self, earlier: tuple[Experiment, Report], allowed: Array | None) -> list[PlannedRun]:
        request = self.request
        if request.budget and not self.estimator.in_core_hours:
            raise InputError("--budget: the runs hold no metric named time, so their cost is unknown")
        planned, notes = follow_up_runs(
            earlier,
            self.estimator,
            allowed,
            request.constraints,
            linear=self.structure.linear,
            cores=request.cores,
            budget=request.budget,
        )
        self.notes += notes
        return planned

    def _crossings(self, varied: list[str]) -> Iterator[str]:
        """Why the plan varies parameters together, or does not."""
        structure = self.structure
        pairs = list(combinations([name for name in varied if name not in structure.idle], 2))
        apart = [pair for pair in pairs if not any(group >= set(pair) for group in structure.groups)]
        if apart:
            yield f"These share no term, so counts do not cross them: {', '.join(map(' and '.join, apart))}."
        if pairs and structure.unknown:
            yield f"The terms of {some(list(structure.unknown))} are unknown, so any parameters may meet."
        elif pairs and not self.request.code and not self.request.runs:
            yield "The command names no program built with the wrapper, so all parameters are crossed."

    def _reasons(self, grid: Array, runs: _Runs) -> Iterator[str]:
        structure = self.structure
        varied = [name for name, column in zip(self.names, grid.T, strict=True) if np.ptp(column)]
        varied = [name for name in varied if name not in structure.unread]
        for name in sorted(structure.idle):
            yield f"{name} has changed neither a count nor the time, so only a small run checks its far end."
        yield from self._crossings(varied)
        if structure.linear in varied and any(purpose == "times" for _, purpose in runs):
            yield f"{structure.linear} repeats the same work, so its values stand in for repetitions."
        if (cores := self._cores()) < math.inf:
            yield f"Runs on more than {cores:g} ranks are for counts only."
        share = self._cost(runs) / (GRID_REPETITIONS * float(self.estimator.costs(grid).sum()))
        basis = "the earlier runs' times" if self.estimator.in_core_hours else "the growth of the work alone"
        yield (
            f"The full grid with {GRID_REPETITIONS} repetitions is {GRID_REPETITIONS * len(grid)} runs."
            f" Going by {basis}, this plan costs {number(100 * share)}% of that."
        )

    def _in_order(self, runs: list[PlannedRun]) -> list[PlannedRun]:
        """Small runs first, so that a fault shows cheaply; and the repetitions of a point apart."""
        if not runs:
            return []
        costs = self.estimator.costs(np.array([list(run.point.values()) for run in runs]))
        pairs = sorted(zip(runs, costs, strict=True), key=lambda pair: (pair[0].repetition, pair[1]))
        return [run for run, _ in pairs]
