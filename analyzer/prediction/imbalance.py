"""Finds load imbalance, and the calls in which it causes wait states on the other ranks.

The culprit of a wait state is the function whose busiest rank is furthest ahead of the mean. Or else it is
serialisation: an MPI call that one rank makes for all, as in a root's loop of receives. Blocks can prove a
wait state without any clock. That takes a function whose busiest rank executes 1.3 times the mean at the
largest run and at the target, where an even split would save that rank 20% of its work and the imbalance does
not shrink with `p`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from scalejudge.analyzer.data.critical_path import Wait
from scalejudge.analyzer.data.normal_form import without_shapes
from scalejudge.analyzer.data.regions import Region
from scalejudge.analyzer.prediction.measurements import Measurements

_IMBALANCED = 1.3  # the busiest rank's work over the mean
_COSTLY = 0.2  # of the busiest rank's work, that the others spend waiting
_SERIAL = 4.0  # the busiest rank's calls over the mean
_CULPRIT_IMBALANCE, _CULPRIT_LEAD = 1.15, 0.3  # for timed waiting: the ratio, and the part of it explained
_RANKS_DIFFER = 1.2  # the same ratio over a rank's whole work, in which the even regions dilute it
_EVENS_OUT = 1.1  # a ratio that was this much larger on fewer ranks is going away


@dataclass(frozen=True)
class Imbalance:
    """A function's work at the largest run."""

    region: int
    metric: str
    ratio: float  # busiest rank over the mean
    excess: float  # busiest rank less the mean, as a part of that rank's whole work


class Imbalances:
    def __init__(self, data: Measurements, waits: dict[str, Wait] | None = None) -> None:
        """`waits` are the logical clock's, in blocks, in the largest run."""
        self.data, self._waits = data, waits

    def waiting_share(self, region: int, at: int) -> float | None:
        """The part of an MPI call's time that is waiting. The last rank to arrive only transfers."""
        least, most = self.data.statistic("time", "minimum"), self.data.statistic("time", "maximum")
        fewest, calls = self.data.statistic("visits", "minimum"), self.data.statistic("visits", "maximum")
        if least is None or most is None or not most[region, at] > 0:
            return None
        if fewest is None or calls is None:
            return float(1 - least[region, at] / most[region, at])
        if not fewest[region, at] > 0:
            return None  # the quickest rank never makes this call
        transfer = least[region, at] * calls[region, at] / fewest[region, at]
        return max(0.0, float(1 - transfer / most[region, at]))

    def _load_imbalances(self, at: int) -> list[Imbalance]:
        """The worst first. Blocks decide; without them, the time of the functions does."""
        data = self.data
        metric = "blocks" if "blocks" in data.metrics else "time"
        most, mean = self.data.statistic(metric, "maximum"), self.data.statistic(metric, "mean")
        if most is None or mean is None:
            return []
        works = np.array(
            [r.kind != "mpi" and not polls for r, polls in zip(data.regions, data.polls, strict=True)]
        )
        peak, typical = np.nan_to_num(most[:, at]) * works, np.nan_to_num(mean[:, at]) * works
        excess = peak - typical
        uneven = np.flatnonzero((typical > 0) & (peak > typical))
        return [
            Imbalance(r, metric, float(peak[r] / typical[r]), float(excess[r] / (typical.sum() + excess[r])))
            for r in sorted(uneven.tolist(), key=lambda r: -excess[r])
        ]

    def _serialised_calls(self, waiter: int, at: int) -> list[Imbalance]:
        """Other MPI calls that few ranks make for all, as a root does in a loop over ranks."""
        most, mean = self.data.statistic("visits", "maximum"), self.data.statistic("visits", "mean")
        times = self.data.statistic("time", "maximum")
        if most is None or mean is None or times is None:
            return []
        found = [
            Imbalance(index, "visits", float(most[index, at] / mean[index, at]), 0.0)
            for index, region in enumerate(self.data.regions)
            if region.kind == "mpi" and index != waiter and not self.data.polls[index]
            if most[index, at] > _SERIAL * mean[index, at] > 0
        ]
        return sorted(found, key=lambda imbalance: -times[imbalance.region, at])

    def culprit(self, region: int, at: int) -> Imbalance | None:
        """The region whose load imbalance is long enough to explain much of this region's waiting."""
        most, mean = self.data.statistic("time", "maximum"), self.data.statistic("time", "mean")
        if most is None or mean is None:
            return None
        for imbalance in [*self._load_imbalances(at), *self._serialised_calls(region, at)]:
            lead = most[imbalance.region, at] * (1 - 1 / imbalance.ratio)
            if lead >= _CULPRIT_LEAD * mean[region, at] and imbalance.ratio >= _CULPRIT_IMBALANCE:
                return imbalance
        return None

    @cached_property
    def counted(self) -> dict[int, Imbalance]:
        """Those that the blocks alone prove, by the region in which the other ranks wait."""
        data, at = self.data, self.data.last
        if "blocks" not in data.metrics or not self._ranks_differ(at):
            return {}
        found: dict[int, Imbalance] = {}
        for each in self._load_imbalances(at):
            is_large = min(each.ratio, self._ratio_at_target(each, at)) >= _IMBALANCED
            if is_large and each.excess >= _COSTLY and not self._evens_out(each, at):
                found.setdefault(self._waiter(data.regions[each.region], at, each.region), each)
        return found

    def _ratio_at_target(self, imbalance: Imbalance, at: int) -> float:
        """Three planes against two are a remainder of a small run. The formula's shapes hold that part."""
        model = self.data.model("blocks", imbalance.region)
        if model is None:
            return imbalance.ratio
        smooth = replace(model, terms=without_shapes(model.terms))
        points = self.data.named(self.data.design.points[at]), self.data.at
        run, target = (model.value(each) / (smooth.value(each) or math.nan) for each in points)
        return imbalance.ratio * target / run if run > 0 and target > 0 else imbalance.ratio

    def _ranks_differ(self, at: int) -> bool:
        """Ranks that do different things for equally long do not wait."""
        data = self.data
        runs = [
            run
            for run, where in zip(data.experiment.runs, data.design.point_of_run, strict=True)
            if where == at
        ]
        if runs[0].ranks is None or any(data.polls):
            return True
        return bool(runs[0].ranks.blocks.max() > _RANKS_DIFFER * runs[0].ranks.blocks.mean())

    def _evens_out(self, imbalance: Imbalance, at: int) -> bool:
        """Whether the imbalance shrinks as ranks are added."""
        most, mean = self.data.statistic("blocks", "maximum"), self.data.statistic("blocks", "mean")
        if self.data.ranks is None or most is None or mean is None:
            return False
        sweeps = self.data.design.sweeps(self.data.ranks.index)
        sweep = sweeps[(sweeps == at).any(axis=1)][0]
        earlier = sweep[(sweep >= 0) & (sweep != at)][-1:]
        return bool(
            (
                most[imbalance.region, earlier]
                > _EVENS_OUT * imbalance.ratio * mean[imbalance.region, earlier]
            ).any()
        )

    def _waiter(self, culprit: Region, at: int, fallback: int) -> int:
        """Of the calls that take long, the nearest to the culprit in the call tree."""
        data, mean = self.data, self.data.statistic("time", "mean")
        calls = list(filter(data.waits, range(len(data.regions))))
        if not calls or mean is None:
            return fallback
        # Oversubscribed ranks wait in every call, so a run with a core for each tells better.
        clear = data.at_points(data.oversubscribed[None].astype(float))[0] == 0
        clear &= data.design.points[:, data.ranks.index] > 1 if data.ranks else True
        # The rank that the others wait for does not wait itself, so the least time is no waiting.
        least = self.data.statistic("time", "minimum")
        waits = mean if least is None else mean - 0.9 * least
        times = np.nan_to_num(waits[:, data.last_point(clear) if clear.any() else at])
        if self._waits:
            times = np.array([self._waits.get(region.id, Wait()).waited for region in data.regions])
        longest = times[calls].max()

        def nearness(call: int) -> tuple[bool, int, float]:
            shared = sum(a == b for a, b in zip(data.regions[call].callpath, culprit.callpath, strict=False))
            return bool(times[call] >= longest / 3), shared, float(times[call])

        return max(calls, key=nearness)
