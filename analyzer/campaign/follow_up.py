"""The runs that would settle `inconclusive` regions, at the cheapest points that can."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from scalejudge.analyzer.campaign.constraints import Constraint
from scalejudge.analyzer.campaign.estimates import Estimator
from scalejudge.analyzer.campaign.selection import FEWEST_VALUES, VALUES, Point
from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.findings import Finding
from scalejudge.analyzer.data.jobs import plain
from scalejudge.analyzer.data.region_report import RegionReport
from scalejudge.analyzer.data.report import Report
from scalejudge.analyzer.modeling import ExperimentDesign

COUNTS = "counts"  # how the purpose of runs that need no cores of their own begins
_LEAST_WEIGHT = 0.001  # a region without a share of the time may still be the one that grows


@dataclass
class Remedy:
    """Runs that help only together, and the regions that they would settle."""

    points: tuple[Point, ...]  # none, if no allowed run would
    purpose: str
    regions: list[str] = field(default_factory=list)
    weight: float = 0.0  # those regions' share of the time


class FollowUp:
    def __init__(
        self,
        runs: tuple[Experiment, Report],
        estimator: Estimator,
        allowed: Array | None,
        constraints: list[Constraint],
        linear: str | None,
    ) -> None:
        """Without `allowed` points, each parameter's series is continued as the findings suggest."""
        self.experiment, self.report = runs
        self.estimator, self.allowed, self.constraints, self.linear = estimator, allowed, constraints, linear
        self.names, self.points = self.experiment.parameters, self.experiment.points()
        self.design = ExperimentDesign(self.names, self.points)
        self.undisturbed = np.array([not run.oversubscribed for run in self.experiment.runs])

    def remedies(self) -> list[Remedy]:
        """The most time explained for a core-hour comes first."""
        found: dict[tuple[str, tuple[Point, ...]], Remedy] = {}
        for entry in self.report.regions:
            for finding in entry.findings:
                for remedy in self._remedies(entry, finding) if finding.verdict == "inconclusive" else ():
                    remedy = found.setdefault((remedy.purpose, remedy.points), remedy)
                    remedy.regions.append(entry.region.name)
                    remedy.weight += max(entry.share or 0.0, _LEAST_WEIGHT)
        return sorted(found.values(), key=lambda remedy: self.cost(remedy.points) / remedy.weight)

    def cost(self, points: tuple[Point, ...] | list[Point]) -> float:
        return float(self.estimator.costs(np.array(points)).sum()) if points else 0.0

    def _remedies(self, entry: RegionReport, finding: Finding) -> list[Remedy]:
        remedies = []
        suggested = np.array([[run[name] for name in self.names] for run in finding.evidence.get("runs", ())])
        if len(suggested) and (suggested == self.design.largest).all():
            remedies.append(Remedy((), "a core for each rank"))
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
        purpose = f"{COUNTS if is_counted else 'times'} at more values of {self.names[index]}"
        return Remedy(tuple(points), purpose)

    def _among_allowed(self, allowed: Array, index: int, base: Array, count: int) -> list[Point]:
        """Larger values; and smaller ones too, as long as the parameter has few."""
        measured = np.unique(self.points[:, index])
        fresh = np.setdiff1d(allowed[:, index], measured)
        larger, others = fresh[fresh > measured[-1]], fresh[fresh < measured[-1]][::-1]
        values = [*larger, *others[: max(VALUES - len(measured), 0)]][:count]
        slices = (allowed[allowed[:, index] == value] for value in values)
        return [tuple(each[np.abs(np.log(each / base)).sum(axis=1).argmin()].tolist()) for each in slices]

    def _repetitions(self, wanted: int) -> Remedy:
        """A trend is told best by its ends: the largest run, and each parameter at its least beside that."""
        points = self.points[self.undisturbed]
        if not len(points):
            return Remedy((), "a core for each rank")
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
            at(end, shorter[number % len(shorter)])
            for end in sorted(ends)
            for number in range(wanted - made[at(end, 0)])
        ]
        named = ((point, dict(zip(self.names, point, strict=True))) for point in chosen)
        chosen = [point for point, values in named if all(each.holds(values) for each in self.constraints)]
        return Remedy(tuple(chosen), "repetitions, on an idle machine")
