"""The runs that would settle `inconclusive` regions, at the cheapest points that can.

Both `plan` and `study` take theirs from `follow_up_runs`.
"""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from scalejudge.analyzer.campaign.constraints import Constraint
from scalejudge.analyzer.campaign.estimates import Estimator
from scalejudge.analyzer.campaign.plan_file import PlannedRun
from scalejudge.analyzer.campaign.selection import FEWEST_VALUES, VALUES, Point
from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.experiment import Experiment, Run
from scalejudge.analyzer.data.findings import Finding
from scalejudge.analyzer.data.jobs import plain
from scalejudge.analyzer.data.metrics import rank_parameter
from scalejudge.analyzer.data.region_report import RegionReport
from scalejudge.analyzer.data.report import Report
from scalejudge.analyzer.modeling import ExperimentDesign
from scalejudge.analyzer.support.phrases import some
from scalejudge.analyzer.support.units import number

_MORE_CORES = "a core for each rank"
_LEAST_WEIGHT = 0.001  # a region without a share of the time may still be the one that grows


@dataclass
class Remedy:
    """Runs that help only together, and the regions that they would settle."""

    points: tuple[Point, ...]  # none, if no allowed run would
    purpose: str
    regions: list[str] = field(default_factory=list)
    weight: float = 0.0  # those regions' share of the time


def follow_up_runs(
    runs: tuple[Experiment, Report],
    estimator: Estimator,
    allowed: Array | None,
    constraints: Sequence[Constraint],
    *,
    linear: str | None = None,
    cores: int | None = None,
    budget: float | None = None,
) -> tuple[list[PlannedRun], list[str]]:
    """The runs, with those first that explain the most time for a core-hour; and the reasons for them.

    Without `allowed` points, each parameter's series is continued as the findings suggest.
    """
    earlier = runs[0].runs
    remedies = _Remedies(
        runs, estimator, allowed, constraints, linear, cores or cores_shown_by(earlier)
    ).ranked()
    chosen: list[tuple[Point, str]] = []
    notes = [] if remedies else ["No region is inconclusive, so no further run is needed."]
    for remedy in remedies:
        regions, points = some(list(dict.fromkeys(remedy.regions))), [point for point, _ in chosen]
        new = list((Counter(remedy.points) - Counter(points)).elements())
        if not remedy.points:
            notes.append(f"No allowed run would settle {regions}: that takes {remedy.purpose}.")
        elif budget and estimator.total([*points, *new]) > budget:
            more = f"{remedy.purpose} ({number(estimator.total(new))} core-hours)"
            notes.append(f"The budget leaves out {more}, for {regions}.")
        else:
            chosen += [(point, remedy.purpose) for point in new]
            notes.append(f"For {regions}: {remedy.purpose}.")
    return numbered(chosen, earlier, estimator), notes


def cores_shown_by(runs: Sequence[Run]) -> float:
    """The most ranks that may get a core each: fewer than in any run that was oversubscribed."""
    crowded = [
        run.point[ranks] for run in runs if run.oversubscribed and (ranks := rank_parameter(list(run.point)))
    ]
    return min(crowded, default=math.inf) - 1


def numbered(
    chosen: Sequence[tuple[Point, str]], earlier: Sequence[Run], estimator: Estimator
) -> list[PlannedRun]:
    """Gives each point, with its purpose, the first repetition that no run has taken."""
    names = estimator.parameters
    taken: dict[Point, set[int]] = {}
    for run in earlier:
        numbers = taken.setdefault(tuple(run.point[name] for name in names), set())
        named = re.search(r"\.r(\d+)\.sjprofile$", run.origin)
        numbers.add(int(named[1]) if named else len(numbers) + 1)
    costs = estimator.costs(np.array([point for point, _ in chosen])).tolist() if chosen else []
    planned = []
    for (point, purpose), cost in zip(chosen, costs, strict=True):
        numbers = taken.setdefault(point, set())
        numbers.add(repetition := next(each for each in count(1) if each not in numbers))
        hours = cost if estimator.in_core_hours else None
        planned.append(PlannedRun(dict(zip(names, point, strict=True)), repetition, purpose, hours))
    return planned


class _Remedies:
    def __init__(
        self,
        runs: tuple[Experiment, Report],
        estimator: Estimator,
        allowed: Array | None,
        constraints: Sequence[Constraint],
        linear: str | None,
        cores: float,
    ) -> None:
        self.experiment, self.report = runs
        self.estimator, self.allowed, self.constraints, self.linear = estimator, allowed, constraints, linear
        self.names, self.points = self.experiment.parameters, self.experiment.points()
        self.design = ExperimentDesign(self.names, self.points)
        self.cores = cores
        self.undisturbed = np.array(
            [
                not run.oversubscribed and self._has_cores(point)
                for run, point in zip(self.experiment.runs, self.points, strict=True)
            ]
        )

    def ranked(self) -> list[Remedy]:
        """The most time explained for a core-hour comes first."""
        found: dict[tuple[str, tuple[Point, ...]], Remedy] = {}
        for entry in self.report.regions:
            for finding in entry.findings:
                for remedy in self._remedies(entry, finding) if finding.verdict == "inconclusive" else ():
                    remedy = found.setdefault((remedy.purpose, remedy.points), remedy)
                    remedy.regions.append(entry.region.name)
                    remedy.weight += max(entry.share or 0.0, _LEAST_WEIGHT)
        return sorted(found.values(), key=lambda remedy: self.estimator.total(remedy.points) / remedy.weight)

    def _remedies(self, entry: RegionReport, finding: Finding) -> list[Remedy]:
        remedies = []
        suggested = np.array([[run[name] for name in self.names] for run in finding.evidence.get("runs", ())])
        if len(suggested) and (suggested == self.design.largest).all():
            remedies.append(Remedy((), _MORE_CORES))
        # One suggestion changes one parameter, with any that have always moved along with it.
        leading = [self._leading(row) for row in suggested]
        for index in sorted(set(leading) - {None}, key=leading.index):
            assert index is not None
            runs = suggested[[each == index for each in leading]]
            remedies.append(self._further_values("blocks" in entry.views, index, runs))
        if finding.evidence.get("repetitions"):
            remedies.append(self._repetitions(finding.evidence["repetitions"]))
        return remedies

    def _leading(self, run: Array) -> int | None:
        """The parameter that takes a new value."""
        changed = [index for index, value in enumerate(run) if value not in self.points[:, index]]
        changed = changed or np.flatnonzero(run != self.design.largest).tolist()
        return min(changed, key=lambda index: not self.design.free[index], default=None)

    def _further_values(self, is_counted: bool, index: int, runs: Array) -> Remedy:
        """The very runs that the report names, unless the user allows only others."""
        if self.allowed is None:
            named = (dict(zip(self.names, map(float, map(plain, row)), strict=True)) for row in runs.tolist())
            points = [tuple(p.values()) for p in named if all(each.holds(p) for each in self.constraints)]
        else:
            points = self._among_allowed(self.allowed, index, runs[0], len(runs))
        purpose = f"{'counts' if is_counted else 'times'} at more values of {self.names[index]}"
        if is_counted or not points:
            return Remedy(tuple(points), purpose)
        timed = tuple(filter(self._has_cores, points))
        return Remedy(timed, purpose if timed else _MORE_CORES)

    def _has_cores(self, point: Point) -> bool:
        return self.design.ranks is None or point[self.design.ranks] <= self.cores

    def _among_allowed(self, allowed: Array, index: int, base: Array, most: int) -> list[Point]:
        """Larger values; and smaller ones too, as long as the parameter has few."""
        measured = np.unique(self.points[:, index])
        fresh = np.setdiff1d(allowed[:, index], measured)
        larger, others = fresh[fresh > measured[-1]], fresh[fresh < measured[-1]][::-1]
        values = [*larger, *others[: max(VALUES - len(measured), 0)]][:most]
        slices = (allowed[allowed[:, index] == value] for value in values)
        return [tuple(each[np.abs(np.log(each / base)).sum(axis=1).argmin()].tolist()) for each in slices]

    def _repetitions(self, wanted: int) -> Remedy:
        """A trend is told best by its ends: the largest run, and each parameter at its least beside that."""
        points = self.points[self.undisturbed]
        if not len(points):
            return Remedy((), _MORE_CORES)
        largest = ExperimentDesign(self.names, points).largest
        ends = {tuple(largest.tolist())}
        linear = self.names.index(self.linear) if self.linear else None
        for axis in (axis for axis in self.design.axes if axis.index != linear):
            least = points[points[:, axis.index] == points[:, axis.index].min()]
            ends.add(tuple(least[np.abs(np.log(least / largest)).sum(axis=1).argmin()].tolist()))

        def at(point: Point, value: float) -> Point:
            return tuple(value if index == linear else own for index, own in enumerate(point))

        shorter = [0.0] if linear is None else np.unique(points[:, linear])[:FEWEST_VALUES].tolist()
        made = Counter(at(tuple(point), 0) for point in points.tolist())
        chosen = [
            at(end, shorter[repetition % len(shorter)])
            for end in sorted(ends)
            for repetition in range(wanted - made[at(end, 0)])
        ]
        named = ((point, dict(zip(self.names, point, strict=True))) for point in chosen)
        chosen = [point for point, values in named if all(each.holds(values) for each in self.constraints)]
        return Remedy(tuple(chosen), "repetitions, on an idle machine")
