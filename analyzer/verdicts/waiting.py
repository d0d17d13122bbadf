"""Tells waiting from transfer in MPI time, and finds the uneven work that ranks wait for.

Waiting names a `culprit`: the function whose busiest rank is furthest ahead of the mean, or else an MPI
call that one rank makes for all, as in a root's loop of receives. Blocks can prove waiting without any
clock. That takes a function whose busiest rank executes 1.3 times the mean at the largest run, where an
even split would save that rank 20% of its work and the imbalance does not shrink with `p`. The finding then
stands on the nearest MPI call that takes long, and the report's "where" is the culprit.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.critical_path import Wait
from scalejudge.analyzer.data.findings import Finding
from scalejudge.analyzer.data.places import place
from scalejudge.analyzer.data.regions import Region
from scalejudge.analyzer.support.phrases import point
from scalejudge.analyzer.verdicts.study import Study

_UNEVEN = 1.3  # the busiest rank's work over the mean
_COSTLY = 0.2  # of the busiest rank's work, that the others spend waiting
_SERIAL = 4.0  # the busiest rank's calls over the mean
_EVEN = 1.05  # up to this ratio, rows that do not divide by the ranks explain it
_CULPRIT_UNEVEN, _CULPRIT_LEAD = 1.15, 0.3  # for timed waiting: the ratio, and the part of it explained
_RANKS_DIFFER = 1.2  # the same ratio over a rank's whole work, in which the even regions dilute it
_EVENS_OUT = 1.1  # a ratio that was this much larger on fewer ranks is going away
_DOES = {
    "blocks": "executes {:.3g} times the mean blocks",
    "visits": "makes {:.3g} times the mean calls",
    "time": "takes {:.3g} times the mean time",
}


@dataclass(frozen=True)
class Imbalance:
    """A function's work at the largest run."""

    region: int
    metric: str
    ratio: float  # busiest rank over the mean
    excess: float  # busiest rank less the mean, as a part of that rank's whole work


class Waiting:
    def __init__(self, study: Study, waits: dict[str, Wait] | None = None) -> None:
        """`waits` are the logical clock's, in blocks, in the largest run."""
        self.study, self._waits = study, waits
        self._cache: dict[tuple[str, str], Array | None] = {}

    def statistic(self, metric: str, name: str) -> Array | None:
        """Regions by points, or None where the input lacks it."""
        if (metric, name) not in self._cache:
            values = getattr(self.study.metrics.get(metric), name, None)
            self._cache[metric, name] = None if values is None else self.study.at_points(values)
        return self._cache[metric, name]

    def share(self, region: int, at: int) -> float | None:
        """The part of an MPI call's time that is waiting. The last rank to arrive only transfers."""
        least, most = self.statistic("time", "minimum"), self.statistic("time", "maximum")
        fewest, calls = self.statistic("visits", "minimum"), self.statistic("visits", "maximum")
        if least is None or most is None or not most[region, at] > 0:
            return None
        if fewest is None or calls is None:
            return float(1 - least[region, at] / most[region, at])
        if not fewest[region, at] > 0:
            return None  # the quickest rank never makes this call
        transfer = least[region, at] * calls[region, at] / fewest[region, at]
        return max(0.0, float(1 - transfer / most[region, at]))

    @cached_property
    def last(self) -> int:
        return self.study.last_point(np.ones(self.study.design.size, dtype=bool))

    def imbalances(self, at: int) -> list[Imbalance]:
        """The worst first. Blocks decide; without them, the time of the functions does."""
        study = self.study
        metric = "blocks" if "blocks" in study.metrics else "time"
        most, mean = self.statistic(metric, "maximum"), self.statistic(metric, "mean")
        if most is None or mean is None:
            return []
        works = np.array(
            [r.kind != "mpi" and not polls for r, polls in zip(study.regions, study.polls, strict=True)]
        )
        peak, typical = np.nan_to_num(most[:, at]) * works, np.nan_to_num(mean[:, at]) * works
        excess = peak - typical
        uneven = np.flatnonzero((typical > 0) & (peak > _EVEN * typical))
        return [
            Imbalance(r, metric, float(peak[r] / typical[r]), float(excess[r] / (typical.sum() + excess[r])))
            for r in sorted(uneven.tolist(), key=lambda r: -excess[r])
        ]

    def _serial_calls(self, waiter: int, at: int) -> list[Imbalance]:
        """Other MPI calls that few ranks make for all, as a root does in a loop over ranks."""
        most, mean = self.statistic("visits", "maximum"), self.statistic("visits", "mean")
        times = self.statistic("time", "maximum")
        if most is None or mean is None or times is None:
            return []
        found = [
            Imbalance(index, "visits", float(most[index, at] / mean[index, at]), 0.0)
            for index, region in enumerate(self.study.regions)
            if region.kind == "mpi" and index != waiter and not self.study.polls[index]
            if most[index, at] > _SERIAL * mean[index, at] > 0
        ]
        return sorted(found, key=lambda imbalance: -times[imbalance.region, at])

    def culprit(self, region: int, at: int) -> Imbalance | None:
        """The region whose uneven work is long enough to explain much of this region's waiting."""
        most, mean = self.statistic("time", "maximum"), self.statistic("time", "mean")
        if most is None or mean is None:
            return None
        for imbalance in [*self.imbalances(at), *self._serial_calls(region, at)]:
            lead = most[imbalance.region, at] * (1 - 1 / imbalance.ratio)
            if lead >= _CULPRIT_LEAD * mean[region, at] and imbalance.ratio >= _CULPRIT_UNEVEN:
                return imbalance
        return None

    def describe(self, imbalance: Imbalance, at: int) -> str:
        region = self.study.regions[imbalance.region]
        does = _DOES[imbalance.metric]
        where = f" ({place(region)})" if region.file else ""
        run = point(self.study.named(self.study.design.points[at]))
        return f"in {region.name}{where} the busiest rank {does.format(imbalance.ratio)}, at {run}"

    def from_counts(self) -> dict[int, Finding]:
        """Waiting that the blocks alone prove, by the region that waits. No clock is needed."""
        study, at = self.study, self.last
        if "blocks" not in study.metrics or not self._ranks_differ(at):
            return {}
        findings: dict[int, Finding] = {}
        for imbalance in self.imbalances(at):
            if imbalance.ratio < _UNEVEN or imbalance.excess < _COSTLY or self._evens_out(imbalance, at):
                continue
            culprit = study.regions[imbalance.region]
            finding = Finding(
                "bottleneck",
                f"Ranks wait for the busiest one: {self.describe(imbalance, at)}. "
                f"An even split would save {imbalance.excess:.0%} of that rank's work.",
                "waiting",
                "Block counts are exact, so the imbalance is certain. Its cost assumes that all blocks take "
                "the same time.",
                {"imbalance": imbalance.ratio, "excess_share": imbalance.excess},
                culprit,
            )
            findings.setdefault(self._waiter(culprit, at, imbalance.region), finding)
        return findings

    def _ranks_differ(self, at: int) -> bool:
        """Ranks that do different things for equally long do not wait."""
        study = self.study
        runs = [
            run
            for run, where in zip(study.experiment.runs, study.design.point_of_run, strict=True)
            if where == at
        ]
        if runs[0].ranks is None or any(study.polls):
            return True
        return bool(runs[0].ranks.blocks.max() > _RANKS_DIFFER * runs[0].ranks.blocks.mean())

    def _evens_out(self, imbalance: Imbalance, at: int) -> bool:
        """Whether the imbalance shrinks as ranks are added."""
        most, mean = self.statistic("blocks", "maximum"), self.statistic("blocks", "mean")
        if self.study.ranks is None or most is None or mean is None:
            return False
        lines = self.study.design.lines(self.study.ranks.index)
        line = lines[(lines == at).any(axis=1)][0]
        earlier = line[(line >= 0) & (line != at)][-1:]
        return bool(
            (
                most[imbalance.region, earlier]
                > _EVENS_OUT * imbalance.ratio * mean[imbalance.region, earlier]
            ).any()
        )

    def _waiter(self, culprit: Region, at: int, fallback: int) -> int:
        """Of the calls that take long, the nearest to the culprit in the call tree."""
        study, mean = self.study, self.statistic("time", "mean")
        calls = [i for i, region in enumerate(study.regions) if region.kind == "mpi" or study.polls[i]]
        if not calls or mean is None:
            return fallback
        # Oversubscribed ranks wait in every call, so a run with a core for each tells better.
        clear = study.at_points(study.oversubscribed[None].astype(float))[0] == 0
        clear &= study.design.points[:, study.ranks.index] > 1 if study.ranks else True
        # The rank that the others wait for does not wait itself, so the least time is no waiting.
        least = self.statistic("time", "minimum")
        waits = mean if least is None else mean - 0.9 * least
        times = np.nan_to_num(waits[:, study.last_point(clear) if clear.any() else at])
        if self._waits:
            times = np.array([self._waits.get(region.id, Wait()).waited for region in study.regions])
        longest = times[calls].max()

        def nearness(call: int) -> tuple[bool, int, float]:
            shared = sum(a == b for a, b in zip(study.regions[call].callpath, culprit.callpath, strict=False))
            return bool(times[call] >= longest / 3), shared, float(times[call])

        return max(calls, key=nearness)
