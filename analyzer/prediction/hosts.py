"""Tells the loops that go over the ranks of one host from those that go over all."""

from __future__ import annotations

from collections import Counter

import numpy as np

from scalejudge.analyzer.data.experiment import Experiment, LoopCounts
from scalejudge.analyzer.data.thresholds import RANKS_PER_HOST


def ranks_on_a_full_host(experiment: Experiment) -> int | None:
    """None unless some run had more than one host."""
    hosts = (Counter(run.ranks.hosts) for run in experiment.runs if run.ranks)
    return max((max(each.values()) for each in hosts if len(each) > 1), default=None)


class HostLoops:
    """On one host, a communicator that was split by host is the world, and only how it was made tells."""

    def __init__(self, experiment: Experiment) -> None:
        peaks = [run.peaks.get("members_on_host", {}) for run in experiment.runs]
        self._regions = experiment.regions
        self._members = np.array([max((each.most for each in run.values()), default=0.0) for run in peaks])
        calls = {call for run in peaks for call in run}
        self._callers = {region.parent for region in experiment.regions if region.id in calls}
        self.most_trips = float(ranks_on_a_full_host(experiment) or max(RANKS_PER_HOST, *self._members))

    def holds(self, loop: LoopCounts) -> bool:
        """Whether its function uses such a communicator, and it makes a trip for each (other) member."""
        if self._regions[loop.region].id not in self._callers:
            return False
        is_entered = (loop.entries > 0) & (self._members > 0)
        short_by = self._members[is_entered] - loop.trips[is_entered] / loop.entries[is_entered]
        return bool(is_entered.any() and any(np.allclose(short_by, each) for each in (0, 1)))
