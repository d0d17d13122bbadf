"""Tests whether a unit of a region's work takes ever longer, so that no fixed price predicts its time.

The test regresses log(time / work) on the logarithms of the parameters, along each one with three or more
values. The work is the measured blocks. For an MPI call it is calls times the operation's latency term (1,
`log2(p)` or `p`) plus bytes; for a library call, the expectation. The null hypothesis is at most 10% growth
over the measured range. A one-sided t-test gives a p-value, and Benjamini and Hochberg's procedure holds
the false discovery rate across regions at 5%.

Growth along p must be 1.35 times. Along another parameter it must be 1.6 times, or 2.5 in a profile, since
healthy loops slow as they leave a cache. If any run was oversubscribed, the machine is taken for a shared
one, and the region must take 50 ms.

Five explanations are ruled out first:

- a fixed overhead that matters only in small runs;
- one loop's blocks costing more than another's;
- waiting or allocation that grows with the data, while its share of the run does not;
- growth that the quickest repetitions do not show, once the time that other work took from them is taken off;
- a message that gets slower once, as its neighbours leave the node, and then no more.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from scalejudge.analyzer.data.arrays import Array, Mask
from scalejudge.analyzer.data.thresholds import FALSE_DISCOVERY_RATE, NOTABLE_SHARE
from scalejudge.analyzer.modeling import Axis
from scalejudge.analyzer.prediction.imbalance import Imbalances
from scalejudge.analyzer.prediction.measurements import Measurements
from scalejudge.analyzer.prediction.times import TimeFits
from scalejudge.analyzer.prediction.trend import Trend, adjusted, find_trends

# Least growth worth a finding. Any loop slows up to twofold as its data leaves one cache for the next.
_GROWTH_WITH_RANKS, _GROWTH_WITH_SIZE = 1.35, 1.6
_GROWTH_WITH_SIZE_IN_PROFILES = 2.5
_DRIFT, _DRIFT_P_VALUE = 2.0, 0.001  # a rise that shapes the model even in a region too small for an alarm
_SUGGESTIVE_P_VALUE = 0.05  # alone, before the correction for many regions: worth a caveat
_FALLING = 0.5  # a unit of work that surely gets this much cheaper is not what takes the time
_RULED_OUT = 1.5  # time agrees with the work only if this multiple of that growth is outside the interval
_LARGE_SHARE = 0.05  # asked of waiting and of growth with size, which small regions show by chance
_SHORTEST = 1e-4  # seconds; below that, the clock and the instrumentation weigh too much
_GAINING_SHARE = 0.25  # of the run, that uncounted time must reach while its share doubles
_LEAST_LEFT = 1e-3  # of a time, when what was lost is taken off
_TIME_SLICES = 0.05  # seconds that other programs can take from a region, on a machine too small for the runs
_HOST_NOISE = (
    "Its time outgrows its calls and bytes, but jitter of the simulating machine could explain that."
)


@dataclass(frozen=True)
class Slowdown:
    """The time of a unit of work rises along a parameter, beyond chance."""

    trend: Trend
    false_discovery_rate: float


@dataclass(frozen=True)
class TimeView:
    """What a region's time says about its work."""

    agrees: bool = False
    slowdown: Slowdown | None = None
    caveat: str | None = None  # why it neither agrees nor disagrees, where that matters
    suspicious: bool = False  # the caveat is about p, so agreement of the other views does not settle it
    drifts: bool = False  # the cost of a unit of work surely grows, though that raises no alarm


class UnitCosts:
    def __init__(self, data: Measurements, fits: TimeFits, imbalances: Imbalances) -> None:
        self.data, self.fits, self._imbalances = data, fits, imbalances
        self.trends = find_trends(data.design, fits.samples, fits.work())
        self.views = [TimeView()] * len(data.regions)
        self.shares = self._shares()
        self.matters = self._matters()
        if not self.trends:
            return
        tested = np.array([trend.tested for trend in self.trends])
        family = np.flatnonzero(tested.any(axis=0) & self.matters)
        smallest = np.min([trend.p_value for trend in self.trends], axis=0)
        rates = np.ones(len(data.regions))
        rates[family] = adjusted(np.minimum(smallest * tested.sum(axis=0), 1)[family])
        for region in np.flatnonzero(tested.any(axis=0)).tolist():
            self.views[region] = self._view(region, float(rates[region]))

    def _shares(self) -> Array | None:
        """Of the run, where a region takes longest. None unless the input profiles a whole program."""
        times, mean = self.fits.samples.mean, self.data.statistic("time", "mean")
        if mean is None:
            return None
        largest = times >= 0.5 * times.max(axis=1, keepdims=True)
        shares: Array = (times * largest / np.maximum(np.nansum(mean, axis=0), 1e-300)).max(axis=1)
        return shares

    def _matters(self) -> Mask:
        """A region too short to time well raises no alarm."""
        regions = range(len(self.data.regions))
        if self.shares is None:
            return np.ones(len(regions), dtype=bool)
        least = np.array([_LARGE_SHARE if self.data.waits(region) else NOTABLE_SHARE for region in regions])
        matters: Mask = (self.shares >= least) & (self.fits.samples.mean.max(axis=1) >= _SHORTEST)
        return matters

    @cached_property
    def _surest_growth(self) -> dict[Axis, Array]:
        """If other work on the machine did its worst. It slows long runs most, but not all repetitions."""
        data, design, found = self.data, self.data.design, {}
        times = np.where(data.oversubscribed, np.nan, self.fits.measured)
        for trend in self.trends:
            # All of the time that the larger runs lost may have fallen into this one region.
            logs = design.logs[design.point_of_run, trend.axis.index]
            is_larger = logs > np.median(logs[~data.oversubscribed]) - 1e-9
            is_larger &= logs > logs[~data.oversubscribed].min()
            quickest = np.full(self.fits.samples.mean.shape[::-1], np.nan)
            np.fmin.at(
                quickest,
                design.point_of_run,
                np.maximum(times - data.delays * is_larger, _LEAST_LEFT * times).T,
            )
            samples = replace(self.fits.samples, mean=np.nan_to_num(quickest.T))
            trends = find_trends(design, samples, self.fits.work()) or self.trends
            found[trend.axis] = next(each.growth for each in trends if each.axis == trend.axis)
        return found

    def _least_growth(self, axis: Axis) -> float:
        if axis.is_ranks:
            return _GROWTH_WITH_RANKS
        return _GROWTH_WITH_SIZE if self.shares is None else _GROWTH_WITH_SIZE_IN_PROFILES

    def _view(self, region: int, rate: float) -> TimeView:
        if self.data.host_timed and not self.data.waits(region):
            return TimeView()
        trends = [trend for trend in self.trends if trend.tested[region]]
        rising = [trend for trend in trends if self._rises(region, trend)]
        if rising and self.matters[region] and (view := self._of_rise(region, rising, rate)):
            return view
        if any(self._drifts(region, trend) for trend in trends):
            return TimeView(drifts=True)
        if self.data.polls[region] or len(trends) < len(self.trends):
            return TimeView()
        return self._without_rise(region, trends)

    def _without_rise(self, region: int, trends: list[Trend]) -> TimeView:
        if any(
            max(t.high[region] / _RULED_OUT, t.growth[region]) > self._least_growth(t.axis) for t in trends
        ):
            caveat = "The times are too uneven to show that they follow the work."
            return TimeView(caveat=caveat if self.matters[region] else None)
        if not self.fits.fits_prior(region) and any(trend.high[region] < _FALLING for trend in trends):
            return TimeView(
                caveat="Time grows far more slowly than the work." if self.matters[region] else None
            )
        return TimeView(agrees=True)

    def _drifts(self, region: int, trend: Trend) -> bool:
        is_sure = trend.low[region] > _DRIFT and trend.p_value[region] < _DRIFT_P_VALUE
        return bool(is_sure and self._surest_growth[trend.axis][region] > 1)

    def _of_rise(self, region: int, rising: list[Trend], rate: float) -> TimeView | None:
        sure = [t for t in rising if t.axis.is_ranks and t.p_value[region] <= FALSE_DISCOVERY_RATE / 10]
        trend = min(sure or rising, key=lambda trend: trend.p_value[region])
        if rate <= FALSE_DISCOVERY_RATE and trend.p_value[region] <= max(rate, FALSE_DISCOVERY_RATE / 10):
            at = self.data.last_point(self.fits.samples.present[region])
            if self.data.host_timed and self._imbalances.culprit(region, at) is None:
                return TimeView(caveat=_HOST_NOISE, suspicious=True)
            return TimeView(slowdown=Slowdown(trend, rate))
        if trend.p_value[region] >= _SUGGESTIVE_P_VALUE:
            return None
        caveat = (
            f"The time of a unit of work may grow {trend.growth[region]:.2g}-fold with "
            f"{trend.axis.name}, but noise could explain that."
        )
        return TimeView(caveat=caveat, suspicious=trend.axis.is_ranks)

    def _rises(self, region: int, trend: Trend) -> bool:
        least = self._least_growth(trend.axis)
        if not trend.axis.is_ranks and self.shares is not None and self.shares[region] < _LARGE_SHARE:
            return False
        if trend.growth[region] < least or trend.growth_in_large_runs[region] < least**0.5:
            return False
        if self.data.oversubscribed.any() and self.fits.samples.mean[region].max() < _TIME_SLICES:
            return False
        if self._surest_growth[trend.axis][region] < least**0.5:
            return False
        # A message gets slower once, as its neighbours leave the rank and the node, and then no more.
        is_message = self.data.regions[region].kind == "mpi" and trend.axis.is_ranks
        if is_message and trend.growth_at_the_end[region] < min(trend.growth[region] ** 0.25, least):
            return False
        return not self._is_normal_for_its_work(region, trend)

    def _is_normal_for_its_work(self, region: int, trend: Trend) -> bool:
        guided, blocks = self.fits.guided[region], self.data.model("blocks", region)
        uncounted = self.data.waits(region) or (blocks is not None and not blocks.varying_terms)
        if uncounted and not trend.axis.is_ranks and not self._gains_on_computation(region, trend.axis):
            return True
        # One loop's blocks may simply cost more than another's, which also moves the time a block.
        if guided and guided.growing and blocks and len(blocks.varying_terms) > 1:
            return guided.growing.score >= guided.steady.score + 1
        return False

    def _gains_on_computation(self, region: int, axis: Axis) -> bool:
        """Waiting, allocation and page faults grow with the data, which is normal unless their share does."""
        mean = self.data.statistic("time", "mean")
        if mean is None:
            return True
        present, level = self.fits.samples.present[region], self.data.design.levels[axis.index]
        share = mean[region] / np.nansum(mean, axis=0)
        first, last = (np.median(share[present & (level == end(level[present]))]) for end in (np.min, np.max))
        return bool(last > _GAINING_SHARE and last > 2 * first)
