"""Decides where time grows faster than the work, and why.

The test regresses log(time / work) on the logarithms of the parameters, along each one with three or more
values. The work is the measured blocks. For an MPI call it is calls times the operation's latency term (1,
`log2(p)` or `p`) plus bytes; for a library call, the expectation. The null hypothesis is at most 10% growth
over the measured range. A one-sided t-test gives a p-value, and Benjamini and Hochberg's procedure holds
the false discovery rate across regions at 5%.

Growth along p must be 1.35 times. Along another parameter it must be 1.6 times, or 2.5 in a profile, since
healthy loops slow as they leave a cache. If any run was oversubscribed, the machine is taken for a shared
one, and the region must take 50 ms.

Five explanations are ruled out first: a fixed overhead that matters only in small runs; one loop's blocks
costing more than another's; waiting or allocation that grows with the data while its share of the run does
not; growth that the quickest repetitions do not show; and a message that gets dearer once, as its
neighbours leave the node, and then no more.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from scalejudge.analyzer.data.arrays import Array, Mask
from scalejudge.analyzer.data.findings import Cause, Finding
from scalejudge.analyzer.data.thresholds import FALSE_DISCOVERY_RATE, NOTABLE_SHARE
from scalejudge.analyzer.growth import mpi_costs
from scalejudge.analyzer.modeling import Axis
from scalejudge.analyzer.verdicts.study import Study
from scalejudge.analyzer.verdicts.timing import Timing
from scalejudge.analyzer.verdicts.trend import Trend, adjusted, find_trends
from scalejudge.analyzer.verdicts.waiting import Imbalance, Waiting

# Least growth worth a finding. Any loop slows up to twofold as its data leaves one cache for the next.
_GROWTH_WITH_RANKS, _GROWTH_WITH_SIZE = 1.35, 1.6
_GROWTH_WITH_SIZE_IN_PROFILES = 2.5
_DRIFT, _DRIFT_P_VALUE = 2.0, 0.001  # a rise that shapes the model even in a region too small for an alarm
_SUGGESTIVE_P_VALUE = 0.05  # alone, before the correction for many regions: worth a doubt
_FALLING = 0.5  # a unit of work that surely gets this much cheaper is not what takes the time
_RULED_OUT = 1.5  # time agrees with the work only if this multiple of that growth is outside the interval
_LARGE_SHARE = 0.05  # asked of waiting and of growth with size, which small regions show by chance
_SHORTEST = 1e-4  # seconds; below that, the clock and the instrumentation weigh too much
_MOSTLY_WAITING = 0.5  # of a call's time
_GAINING_SHARE = 0.25  # of the run, that uncounted time must reach while its share doubles
_KEEPS_PACE = 0.25  # of the slowest rank's rise, that the quickest may share
_MORE_MEMORY = 1.02  # resident memory is mostly MPI's own, so even this much shows that the data grew
_TIME_SLICES = 0.05  # seconds that other programs can take from a region, on a machine too small for the runs
_HOST_NOISE = (
    "Its time outgrows its calls and bytes, but jitter of the simulating machine could explain that."
)
_IO = re.compile(
    r"MPI_File_\w+|H5[A-Z]\w+|nc(mpi)?_\w+|adios\w+|p?(read|write)v?(64)?|open(64)?|close|fsync"
    r"|f(open|close|read|write|flush|printf|scanf|puts|gets)"
)


@dataclass(frozen=True)
class TimeView:
    """What a region's time says about its work."""

    agrees: bool = False
    bottleneck: Finding | None = None
    doubt: str | None = None  # why it neither agrees nor disagrees, where that matters
    suspicious: bool = False  # the doubt is about p, so agreement of the other views does not settle it
    drifts: bool = False  # the cost of a unit of work surely grows, though that raises no alarm


class Bottlenecks:
    def __init__(self, study: Study, timing: Timing) -> None:
        self.study, self.timing, self.waiting = study, timing, Waiting(study)
        self.trends = find_trends(study.design, timing.samples, timing.work())
        self.views = [TimeView()] * len(study.regions)
        self.shares = self._shares()
        self.matters = self._matters()
        if not self.trends:
            return
        tested = np.array([trend.tested for trend in self.trends])
        family = np.flatnonzero(tested.any(axis=0) & self.matters)
        smallest = np.min([trend.p_value for trend in self.trends], axis=0)
        rates = np.ones(len(study.regions))
        rates[family] = adjusted(np.minimum(smallest * tested.sum(axis=0), 1)[family])
        for region in np.flatnonzero(tested.any(axis=0)).tolist():
            self.views[region] = self._view(region, float(rates[region]))

    def _shares(self) -> Array | None:
        """Of the run, where a region takes longest. None unless the input profiles a whole program."""
        times, mean = self.timing.samples.mean, self.waiting.statistic("time", "mean")
        if mean is None:
            return None
        largest = times >= 0.5 * times.max(axis=1, keepdims=True)
        shares: Array = (times * largest / np.maximum(np.nansum(mean, axis=0), 1e-300)).max(axis=1)
        return shares

    def _matters(self) -> Mask:
        """A region too short to time well raises no alarm."""
        regions = range(len(self.study.regions))
        if self.shares is None:
            return np.ones(len(regions), dtype=bool)
        least = np.array([_LARGE_SHARE if self._waits(region) else NOTABLE_SHARE for region in regions])
        matters: Mask = (self.shares >= least) & (self.timing.samples.mean.max(axis=1) >= _SHORTEST)
        return matters

    @cached_property
    def _growth_of_the_quickest(self) -> dict[Axis, Array]:
        """Of each point's quickest repetition. A competing process slows long runs most, but not all."""
        study, samples = self.study, self.timing.samples
        quickest = np.full(samples.mean.shape[::-1], np.nan)
        np.fmin.at(
            quickest,
            study.design.point_of_run,
            np.where(study.oversubscribed, np.nan, self.timing.measured).T,
        )
        trends = find_trends(
            study.design, replace(samples, mean=np.nan_to_num(quickest.T)), self.timing.work()
        )
        return {trend.axis: trend.growth for trend in trends or self.trends}

    def _least_growth(self, axis: Axis) -> float:
        if axis.is_ranks:
            return _GROWTH_WITH_RANKS
        return _GROWTH_WITH_SIZE if self.shares is None else _GROWTH_WITH_SIZE_IN_PROFILES

    def _waits(self, region: int) -> bool:
        return self.study.regions[region].kind == "mpi" or self.study.polls[region]

    def _view(self, region: int, rate: float) -> TimeView:
        if self.study.host_timed and not self._waits(region):
            return TimeView()
        trends = [trend for trend in self.trends if trend.tested[region]]
        rising = [trend for trend in trends if self._rises(region, trend)]
        if rising and self.matters[region]:
            sure = [t for t in rising if t.axis.is_ranks and t.p_value[region] <= FALSE_DISCOVERY_RATE / 10]
            trend = min(sure or rising, key=lambda trend: trend.p_value[region])
            passed = trend.p_value[region] <= max(rate, FALSE_DISCOVERY_RATE / 10)
            if rate <= FALSE_DISCOVERY_RATE and passed:
                finding = self._finding(region, trend, rate)
                if self.study.host_timed and finding.culprit is None:
                    return TimeView(doubt=_HOST_NOISE, suspicious=True)
                return TimeView(bottleneck=finding)
            if trend.p_value[region] < _SUGGESTIVE_P_VALUE:
                doubt = (
                    f"The time of a unit of work may grow {trend.growth[region]:.2g}-fold with "
                    f"{trend.axis.name}, but noise could explain that."
                )
                return TimeView(doubt=doubt, suspicious=trend.axis.is_ranks)
        if any(trend.low[region] > _DRIFT and trend.p_value[region] < _DRIFT_P_VALUE for trend in trends):
            return TimeView(drifts=True)
        if self.study.polls[region] or len(trends) < len(self.trends):
            return TimeView()
        if any(
            max(t.high[region] / _RULED_OUT, t.growth[region]) > self._least_growth(t.axis) for t in trends
        ):
            doubt = "The times are too uneven to show that they follow the work."
            return TimeView(doubt=doubt if self.matters[region] else None)
        if not self.timing.fits_prior(region) and any(trend.high[region] < _FALLING for trend in trends):
            return TimeView(
                doubt="Time grows far more slowly than the work." if self.matters[region] else None
            )
        return TimeView(agrees=True)

    def _rises(self, region: int, trend: Trend) -> bool:
        least = self._least_growth(trend.axis)
        if not trend.axis.is_ranks and self.shares is not None and self.shares[region] < _LARGE_SHARE:
            return False
        if trend.growth[region] < least or trend.growth_in_large_runs[region] < least**0.5:
            return False
        if self.study.oversubscribed.any() and self.timing.samples.mean[region].max() < _TIME_SLICES:
            return False
        if self._growth_of_the_quickest[trend.axis][region] < least**0.5:
            return False
        # A message gets dearer once, as its neighbours leave the rank and the node, and then no more.
        is_message = self.study.regions[region].kind == "mpi" and trend.axis.is_ranks
        if is_message and trend.growth_at_the_end[region] < min(trend.growth[region] ** 0.25, least):
            return False
        guided, blocks = self.timing.guided[region], self.study.model("blocks", region)
        uncounted = self._waits(region) or (blocks is not None and not blocks.varying_terms)
        if uncounted and not trend.axis.is_ranks and not self._gains_on_computation(region, trend.axis):
            return False
        # One loop's blocks may simply cost more than another's, which also moves the time a block.
        if guided and guided.growing and blocks and len(blocks.varying_terms) > 1:
            return guided.growing.score < guided.steady.score + 1
        return True

    def _gains_on_computation(self, region: int, axis: Axis) -> bool:
        """Waiting, allocation and page faults grow with the data, which is normal unless their share does."""
        mean = self.waiting.statistic("time", "mean")
        if mean is None:
            return True
        present, level = self.timing.samples.present[region], self.study.design.levels[axis.index]
        share = mean[region] / np.nansum(mean, axis=0)
        first, last = (np.median(share[present & (level == end(level[present]))]) for end in (np.min, np.max))
        return bool(last > _GAINING_SHARE and last > 2 * first)

    def _finding(self, region: int, trend: Trend, rate: float) -> Finding:
        study, axis = self.study, trend.axis
        present = self.timing.samples.present[region]
        values = study.design.points[present, axis.index]
        growth, low, high = (float(column[region]) for column in (trend.growth, trend.low, trend.high))
        at = study.last_point(present)
        waiting = self.waiting.share(region, at) if study.regions[region].kind == "mpi" else None
        cause, reason, culprit = self._cause(region, axis, at, waiting)
        work = guide.value if (guide := self.timing.guides[region]) else "the work"
        return Finding(
            "bottleneck",
            f"From {axis.name}={values.min():.10g} to {values.max():.10g}, time grows {growth:.3g} times "
            f"more than {work} would explain. {reason}",
            cause,
            f"The factor lies between {low:.3g} and {high:.3g} (90%). "
            f"It passes at a false discovery rate of {max(rate, 1e-6):.1g}.",
            {
                "parameter": axis.name,
                "growth": growth,
                "low": low,
                "high": high,
                "p_value": float(trend.p_value[region]),
                "false_discovery_rate": rate,
                "waiting_share": waiting,
                "imbalance": culprit and culprit.ratio,
            },
            study.regions[culprit.region] if culprit else None,
        )

    def _cause(
        self, region: int, axis: Axis, at: int, waiting: float | None
    ) -> tuple[Cause, str, Imbalance | None]:
        if _IO.fullmatch(self.study.regions[region].name):
            return "io", "The call reads or writes files.", None
        if self._waits(region):
            return self._cause_in_mpi(region, axis, at, waiting)
        blocks = self.study.model("blocks", region)
        if blocks and not blocks.varying_terms and not axis.is_ranks:
            return "unknown", "Its own code does no more work, so look at the library calls in it.", None
        if (
            not axis.is_ranks
            and self._growth_along(axis, self._per_run("peak_memory"), region, 2.0) > _MORE_MEMORY
        ):
            return "memory", "The same code slows as its data grows, which points to caches or memory.", None
        if axis.is_ranks and self._growth_along(axis, self._per_run("hosts"), region, 1.0) >= 2:
            return (
                "memory",
                "The same code slows as more ranks share a node, which points to its memory.",
                None,
            )
        return "unknown", "The profile does not show why.", None

    def _cause_in_mpi(
        self, region: int, axis: Axis, at: int, waiting: float | None
    ) -> tuple[Cause, str, Imbalance | None]:
        culprit = self.waiting.culprit(region, at)
        traced = (
            f": {self.waiting.describe(culprit, at)}."
            if culprit
            else ", though no function's work is uneven."
        )
        if self.study.polls[region]:
            return "waiting", f"It spins while it waits for other ranks{traced}", culprit
        if waiting is None:
            if culprit:
                return "waiting", f"It waits for other ranks{traced}", culprit
            if mpi_costs.operation(self.study.regions[region].name) == "barrier":
                return "waiting", "A barrier moves no data.", None
            return "communication", "The data cannot tell its transfers from its waiting.", None
        if waiting >= _MOSTLY_WAITING:
            return "waiting", f"{waiting:.0%} of its time is waiting for other ranks{traced}", culprit
        if axis.is_ranks and self._quickest_keeps_pace(region, axis):
            return "waiting", "The quickest rank is no slower in it, so ranks reach it further apart.", None
        return "communication", f"Even the quickest rank spends {1 - waiting:.0%} of this time in it.", None

    def _quickest_keeps_pace(self, region: int, axis: Axis) -> bool:
        least = self.waiting.statistic("time", "minimum")
        if least is None or not (present := self.timing.samples.present[region] & (least[region] > 0)).any():
            return False
        counts = [self.study.samples[name].mean[region] for name in self.study.counted(region)]
        line = max(self.study.design.lines(axis.index), key=lambda line: present[line[line >= 0]].sum())
        line = line[(line >= 0) & present[line]]
        first, last = line[min(1, len(line) - 1)], line[-1]  # the fewest ranks may share a node
        most = self.timing.samples.mean[region]
        is_steady = all(count[first] == count[last] for count in counts)
        return bool(
            is_steady
            and least[region, last] - least[region, first] < _KEEPS_PACE * (most[last] - most[first])
        )

    def _per_run(self, what: str) -> Array | None:
        """By point: the busiest rank's peak memory, or the ranks on a host."""
        totals = [run.ranks for run in self.study.experiment.runs if run.ranks]
        if len(totals) < len(self.study.experiment.runs):
            return None
        if what == "hosts":
            values = [len(ranks.hosts) / max(len(set(ranks.hosts)), 1) for ranks in totals]
        else:
            values = [float(ranks.peak_memory.max()) for ranks in totals]
        return np.asarray(self.study.at_points(np.array([values]))[0])

    def _growth_along(self, axis: Axis, values: Array | None, region: int, otherwise: float) -> float:
        present, level = self.timing.samples.present[region], self.study.design.levels[axis.index]
        if values is None or not values[present].min() > 0:
            return otherwise
        first, last = (values[present & (level == end(level[present]))].mean() for end in (np.min, np.max))
        return float(last / first)
