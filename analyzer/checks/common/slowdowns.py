"""Tells why a unit of a region's work takes ever longer."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scalejudge.analyzer.data.experiment import RankTotals
from scalejudge.analyzer.data.places import place
from scalejudge.analyzer.growth import mpi_costs
from scalejudge.analyzer.modeling import Axis, Samples
from scalejudge.analyzer.prediction.imbalance import Imbalance, Imbalances
from scalejudge.analyzer.prediction.measurements import Measurements
from scalejudge.analyzer.support.phrases import point

_MOSTLY_WAIT_STATES = 0.5  # of a call's time
_KEEPS_PACE = 0.25  # of the slowest rank's rise, that the quickest may share
_MORE_MEMORY = 1.02  # resident memory is mostly MPI's own, so even this much shows that the data grew
_IO = re.compile(
    r"MPI_File_\w+|H5[A-Z]\w+|nc(mpi)?_\w+|adios\w+|p?(read|write)v?(64)?|open(64)?|close|fsync"
    r"|f(open|close|read|write|flush|printf|scanf|puts|gets)"
)
_DOES = {
    "blocks": "executes {:.3g} times the mean blocks",
    "visits": "makes {:.3g} times the mean calls",
    "time": "takes {:.3g} times the mean time",
}


class Cause(NamedTuple):
    name: str
    reason: str
    culprit: Imbalance | None = None
    waiting_share: float | None = None


def told_imbalance(data: Measurements, imbalance: Imbalance, at: int) -> str:
    region = data.regions[imbalance.region]
    where = f"{region.name} ({place(region)})" if region.file else region.name
    does, run = _DOES[imbalance.metric].format(imbalance.ratio), point(data.named(data.design.points[at]))
    return f"in {where} the busiest rank {does}, at {run}"


@dataclass(frozen=True)
class SlowdownCauses:
    data: Measurements
    imbalances: Imbalances
    times: Samples
    region: int
    axis: Axis  # along which it slows

    def find(self) -> Cause:
        data, here = self.data, self.data.regions[self.region]
        at = data.last_point(self.times.present[self.region])
        waiting = self.imbalances.waiting_share(self.region, at) if here.kind == "mpi" else None
        if _IO.fullmatch(here.name):
            return Cause("io", "The call reads or writes files.", None, waiting)
        if data.waits(self.region):
            return self._in_mpi(at, waiting)._replace(waiting_share=waiting)
        return self._in_computation()

    def _in_computation(self) -> Cause:
        blocks = self.data.model("blocks", self.region)
        if self.axis.is_ranks:
            if (self._growth(_ranks_on_a_host) or 1) >= 2:
                return Cause(
                    "memory", "The same code slows as more ranks share a node, which points to its memory."
                )
        elif blocks and not blocks.varying_terms:
            return Cause("unknown", "Its own code does no more work, so look at the library calls in it.")
        elif (self._growth(_peak_memory) or np.inf) > _MORE_MEMORY:
            return Cause("memory", "The same code slows as its data grows, which points to caches or memory.")
        return Cause("unknown", "The profile does not show why.")

    def _in_mpi(self, at: int, waiting: float | None) -> Cause:
        culprit = self.imbalances.culprit(self.region, at)
        traced = ", though no function shows load imbalance."
        if culprit:
            traced = f": {told_imbalance(self.data, culprit, at)}."
        if self.data.polls[self.region]:
            return Cause("waiting", f"It spins while it waits for other ranks{traced}", culprit)
        if waiting is None:
            if culprit:
                return Cause("waiting", f"It waits for other ranks{traced}", culprit)
            if mpi_costs.operation(self.data.regions[self.region].name) == "barrier":
                return Cause("waiting", "A barrier moves no data.")
            return Cause("communication", "The data cannot tell its transfers from its wait states.")
        if waiting >= _MOSTLY_WAIT_STATES:
            return Cause("waiting", f"{waiting:.0%} of its time is in wait states{traced}", culprit)
        if self.axis.is_ranks and self._quickest_keeps_pace():
            return Cause("waiting", "The quickest rank is no slower in it, so ranks reach it further apart.")
        return Cause("communication", f"Even the quickest rank spends {1 - waiting:.0%} of this time in it.")

    def _quickest_keeps_pace(self) -> bool:
        data, region = self.data, self.region
        least = data.statistic("time", "minimum")
        if least is None or not (present := self.times.present[region] & (least[region] > 0)).any():
            return False
        line = max(data.design.sweeps(self.axis.index), key=lambda line: present[line[line >= 0]].sum())
        line = line[(line >= 0) & present[line]]
        first, last = line[min(1, len(line) - 1)], line[-1]  # the fewest ranks may share a node
        counts, most = (
            [data.samples[name].mean[region] for name in data.counted(region)],
            self.times.mean[region],
        )
        return all(count[first] == count[last] for count in counts) and bool(
            least[region, last] - least[region, first] < _KEEPS_PACE * (most[last] - most[first])
        )

    def _growth(self, figure: Callable[[RankTotals], float]) -> float | None:
        """The factor by which a figure of each run changes along the axis, if the runs have it."""
        figures = [figure(run.ranks) if run.ranks else np.nan for run in self.data.experiment.runs]
        values, present = self.data.at_points(np.array([figures]))[0], self.times.present[self.region]
        if not values[present].min() > 0:
            return None
        level = self.data.design.levels[self.axis.index]
        first, last = (values[present & (level == end(level[present]))].mean() for end in (np.min, np.max))
        return float(last / first)


def _ranks_on_a_host(ranks: RankTotals) -> float:
    return len(ranks.hosts) / max(len(set(ranks.hosts)), 1)


def _peak_memory(ranks: RankTotals) -> float:
    return float(ranks.peak_memory.max())
