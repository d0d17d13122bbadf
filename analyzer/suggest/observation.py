"""What a report says of one version of the program, in a form that can be compared after an edit."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.findings import RegionReport
from scalejudge.analyzer.data.limits import Limit
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.data.report import Report
from scalejudge.analyzer.report.headlines import Headline, headlines
from scalejudge.analyzer.support.phrases import short

FINDING, HOT_LOOP = "finding", "hot-loop"
_HOT_SHARE, _HOT_SECONDS, _MOST_LOOPS = 0.25, 0.02, 3  # of a run; less time shows no gain
_MORE_BLOCKS, _FEW_BLOCKS = 1.25, 10_000
_LONGER, _MOMENT = 1.5, 0.05


@dataclass(frozen=True)
class Target:
    kind: str  # that of a limit, FINDING or HOT_LOOP
    function: str
    file: str
    line: int
    title: str
    why: str
    advice: str = ""
    limit: Limit | None = None
    is_notable: bool = True
    callpath: tuple[str, ...] = ()  # of a finding's region

    @property
    def key(self) -> tuple[str, str]:
        """Without the line, which an edit moves."""
        return self.kind, self.function


def _of_limit(limit: Limit) -> Target:
    each = limit.obligation
    why = f"{limit.sentence[0].upper()}{limit.sentence[1:]} {each.certainty}".strip()
    title = f"{limit.kind} in {short(each.function)}"
    return Target(limit.kind, each.function, each.file, each.line, title, why, limit.remedy, limit)


def _function_of(headline: Headline) -> str:
    region = headline.subject
    if site := (headline.cause and headline.cause.site) or (
        region.kind != "function" and headline.entry.site
    ):
        return site.function
    return region.name if region.kind == "function" else region.callpath[-2:][0]


def _of_headline(headline: Headline) -> Target:
    file, _, line = headline.where.removeprefix("in ").rpartition(":")
    return Target(
        FINDING, _function_of(headline), file, int(line) if line.isdecimal() else 0, headline.title,
        " ".join([*headline.why, headline.sure]), headline.advice, None, headline.is_notable,
        headline.entry.region.callpath,
    )  # fmt: skip


class Observation:
    def __init__(self, report: Report) -> None:
        assert report.experiment is not None
        self.report = report
        self.experiment: Experiment = report.experiment
        self.targets = [*map(_of_limit, report.limits), *map(_of_headline, headlines(report))]
        self.counts = Counter(target.key for target in self.targets)

    def added_since(self, before: Observation) -> list[Target]:
        """A finding may come back under another name, and a hazard may have been told with an alarm."""
        hazards = {entry.region.callpath for entry in before.report.regions if entry.hazard}
        return [
            target
            for target in self.targets
            if target.is_notable
            and self.counts[target.key] > before.counts[target.key]
            and not (target.kind == FINDING and (before.counts[target.key] or target.callpath in hazards))
        ]

    def mends(self, target: Target, before: Observation) -> bool:
        return self.counts[target.key] < before.counts[target.key]

    def _within(self, function: str) -> list[RegionReport]:
        return [
            entry
            for entry in self.report.regions
            if function
            == (entry.region.name if entry.region.kind == "function" else entry.region.callpath[-2:][0])
        ]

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
            if text := proved or (model and model.expr + (" calls" if is_mpi else " blocks")):
                parts += [f"{short(entry.region.name)}: {text}"] * (not is_mpi or text != "1")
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

    def hot_loops(self) -> list[list[Target]]:
        """For each function that dominates a rank's time, its busiest nest of loops, from the outside in."""
        experiment, run, nests = self.experiment, self.timed_run, []
        seconds = np.nan_to_num(experiment.metrics["time"].maximum[:, run])
        by_name = Counter[str]()
        for index, region in enumerate(experiment.regions):
            by_name[region.name] += seconds[index] * (region.kind == "function")
        for name, own in by_name.most_common():
            if own < max(_HOT_SHARE * seconds.sum(), _HOT_SECONDS):
                break
            index = max(
                (at for at, each in enumerate(experiment.regions) if each.name == name),
                key=seconds.__getitem__,
            )
            loops = {each.number: each for each in experiment.loops if each.region == index}
            loop = max(loops.values(), key=lambda each: np.nan_to_num(each.trips[run]), default=None)
            nest: list[Target] = []
            why = f"It takes {own / seconds.sum():.0%} of a rank's time."
            while loop:
                title = f"a hot loop in {short(name)}"
                nest.insert(
                    0, Target(HOT_LOOP, name, experiment.regions[index].file or "", loop.line, title, why)
                )
                loop = None if loop.parent is None else loops.get(loop.parent)
            nests += [nest[:_MOST_LOOPS]] * bool(nest)
        return nests
