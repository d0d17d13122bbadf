"""What a report says of one version of the program, in a form that can be compared after an edit."""

from __future__ import annotations

from collections import Counter
from functools import cached_property

import numpy as np

from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.findings import Finding, Section
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.data.region_report import RegionReport
from scalejudge.analyzer.data.regions import Site
from scalejudge.analyzer.data.report import Report
from scalejudge.analyzer.support.phrases import short

HOT_LOOP = "hot-loop"
_HOT_SHARE, _HOT_SECONDS, _MOST_LOOPS = 0.25, 0.02, 3  # of a run; less time shows no gain
_MORE_BLOCKS, _FEW_BLOCKS = 1.25, 10_000
_LONGER, _MOMENT = 1.5, 0.05


def key(finding: Finding) -> tuple[str, str]:
    """Without the line, which an edit moves. What slows the code may come back under another rule."""
    is_own_kind = finding.severity == "breaks" or finding.rule == HOT_LOOP
    return finding.rule if is_own_kind else "finding", finding.site.function


class Observation:
    def __init__(self, report: Report) -> None:
        assert report.experiment is not None
        self.report = report
        self.experiment: Experiment = report.experiment
        self.findings = [each for each in report.findings if each.section <= Section.ALSO_GROWS]
        self.targets = [each for each in self.findings if each.severity != "note"]
        self.counts = Counter(map(key, self.findings))

    def added_since(self, before: Observation) -> list[Finding]:
        """A hazard may have been told with a bottleneck, and now stand alone."""
        hazards = {entry.region.callpath for entry in before.report.regions if entry.hazard}
        return [
            each
            for each in self.targets
            if self.counts[key(each)] > before.counts[key(each)]
            and not (each.severity == "slows" and (before.counts[key(each)] or each.callpath in hazards))
        ]

    def mends(self, target: Finding, before: Observation) -> bool:
        return self.counts[key(target)] < before.counts[key(target)]

    def _within(self, function: str) -> list[RegionReport]:
        return [entry for entry in self.report.regions if entry.region.site.function == function]

    def unknowns_in(self, function: str) -> int:
        """A finding also goes away when the analysis can no longer follow the code."""
        holes = {hole.line for hole in self.report.holes if hole.function == function}
        return len(holes) + sum(entry.is_undecided for entry in self._within(function))

    def growth_of(self, function: str) -> str:
        """Of its own work, and of its MPI calls."""
        parts = []
        for entry in self._within(function):
            proved, is_mpi = entry.expected and entry.expected.expr, entry.region.kind == "mpi"
            model = entry.models.get("visits" if is_mpi else "blocks")
            text = proved or (model and model.expr + (" calls" if is_mpi else " blocks"))
            if text and not (is_mpi and text == "1"):
                parts.append(f"{short(entry.region.name)}: {text}")
        return "; ".join(dict.fromkeys(parts)) or "not measured"

    def slower_than(self, before: Observation) -> str | None:
        blocks, earlier = (np.nansum(each.experiment.metrics["blocks"].maximum) for each in (self, before))
        if blocks > _MORE_BLOCKS * earlier + _FEW_BLOCKS:
            return f"it executes {blocks / earlier:.2g} times the blocks"
        ratios = [
            seconds / before.seconds[point]
            for point, seconds in self.seconds.items()
            if seconds > _LONGER * before.seconds.get(point, np.inf) + _MOMENT
        ]
        return (
            f"its runs take {min(ratios):,.1f} times as long" if 2 * len(ratios) > len(self.seconds) else None
        )

    @cached_property
    def seconds(self) -> dict[tuple[float, ...], float]:
        """The fastest run at each point. Ranks that share cores are timed only if no others are."""
        runs, found = self.experiment.runs, dict[tuple[float, ...], float]()
        for run in [run for run in runs if not run.oversubscribed] or runs:
            point = tuple(value for _, value in sorted(run.point.items()))
            found[point] = min(found.get(point, np.inf), max(run.wall_time or 0.0, 1e-9))
        return found

    @cached_property
    def timed_run(self) -> int:
        """The longest of those on the fewest ranks."""
        runs = self.experiment.runs
        return min(range(len(runs)), key=lambda at: (runs[at].point[RANKS], -(runs[at].wall_time or 0)))

    def hot_loops(self) -> list[list[Finding]]:
        """For each function that dominates a rank's time, its busiest nest of loops, from the outside in."""
        experiment, run, nests = self.experiment, self.timed_run, []
        seconds = np.nan_to_num(experiment.metrics["time"].maximum[:, run])
        by_name = Counter[str]()
        for index, region in enumerate(experiment.regions):
            by_name[region.name] += seconds[index] if region.kind == "function" else 0
        for name, own in by_name.most_common():
            if own < max(_HOT_SHARE * seconds.sum(), _HOT_SECONDS):
                break
            index = max(
                (at for at, each in enumerate(experiment.regions) if each.name == name),
                key=seconds.__getitem__,
            )
            loops = {each.number: each for each in experiment.loops if each.region == index}
            loop = max(loops.values(), key=lambda each: np.nan_to_num(each.trips[run]), default=None)
            nest: list[Finding] = []
            why = f"It takes {own / seconds.sum():.0%} of a rank's time."
            while loop:
                title = f"a hot loop in {short(name)}"
                site = Site(name, experiment.regions[index].file or "", loop.line)
                nest.insert(0, Finding(HOT_LOOP, "note", title, why, site))
                loop = None if loop.parent is None else loops.get(loop.parent)
            if nest:
                nests.append(nest[:_MOST_LOOPS])
        return nests
