"""The time of computation, from its blocks.

A function's blocks cost what they did in the undisturbed runs, or 3 times the program's usual cost if that is
less. Runs that are too short to show the usual cost leave it a guess.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.metrics import THREAD_BLOCKS
from scalejudge.analyzer.data.model import Model, weighted_sum
from scalejudge.analyzer.data.thresholds import SLOWEST_BLOCK
from scalejudge.analyzer.modeling.samples import quantile
from scalejudge.analyzer.prediction.measurements import Measurements

COUNTS_RANGE = 1.5  # the cost of a block changes at least this much between a laptop run and a large one
_GUESSED_BLOCK_COST, _GUESSED_RANGE = 1e-9, (0.1, 10.0)
# Fewer blocks take about as long as a run's first page faults and calls of the clock.
FEWEST_IN_A_RUN, _FEWEST_IN_A_REGION = 1e5, 1e3
_EXPENSIVE_BLOCK = (
    3.0  # times the usual cost; more is spent outside the blocks, in the C library or the kernel
)


class BlockCosts:
    def __init__(self, data: Measurements, given: float | None) -> None:
        """`given` is the cost of a block that came with the network."""
        self.data, self._given, self.measured = data, given, data.own_times

    def at_given_cost(self, region: int, cost: float) -> Model:
        blocks = self.data.model(
            THREAD_BLOCKS if self.data.model(THREAD_BLOCKS, region) else "blocks", region
        )
        assert blocks is not None
        return weighted_sum(self.data.parameters, [(cost, blocks)])

    def is_mostly_uncounted(self, region: int) -> bool:
        """Whether its longest time with a core for each rank is far more than its blocks could take."""
        times = np.nan_to_num(np.where(self.data.oversubscribed, 0, self.data.surely_own_times(region)))
        blocks = self.data.metrics["blocks"].maximum[region, times.argmax()]
        return bool(times.max() > SLOWEST_BLOCK * blocks)

    def time(self, region: int) -> Model:
        data = self.data
        metric = data.work_metric(region) if data.model(THREAD_BLOCKS, region) else "blocks"
        model, counts = data.model(metric, region), data.metrics[metric].maximum[region]
        assert model is not None
        costs = data.least_disturbed(self.measured[region] / np.where(counts > 0, counts, np.nan))
        known = np.isfinite(costs)
        if not known.any():
            return weighted_sum(data.parameters, [(_GUESSED_BLOCK_COST, model)], *_GUESSED_RANGE)
        # The larger runs have the least overhead in their cost a block.
        costs = costs[known & (counts >= np.median(counts[known]))]
        disturbed = bool(data.oversubscribed[known].any())
        cost = float(quantile(costs, 0.25 if disturbed else 0.5))
        low = min(costs.min() / cost if cost else 1.0, 1 / COUNTS_RANGE) / (3 if disturbed else 1)
        high = min(max(costs.max() / cost if cost else 1.0, COUNTS_RANGE), 4.0)
        parts, visits = [(cost, model)], data.model("visits", region)
        usual, measured = _EXPENSIVE_BLOCK * (self.usual_cost or _GUESSED_BLOCK_COST), counts[known]
        if visits and cost > usual and not self._follows(self.measured[region][known], measured):
            blocks_a_visit = float(np.median(measured / data.metrics["visits"].maximum[region][known]))
            parts = [(usual, model), ((cost - usual) * blocks_a_visit, visits)]
            low, high = (
                (low, high) if self.usual_cost else (_GUESSED_RANGE[0] / _EXPENSIVE_BLOCK, _GUESSED_RANGE[1])
            )
        return weighted_sum(data.parameters, parts, low, high)

    @property
    def cost(self) -> float:
        return self._given or self.usual_cost or _GUESSED_BLOCK_COST

    @cached_property
    def usual_cost(self) -> float:
        """Of a block, over the whole program; 0 unless a run was long enough and had its cores."""
        data = self.data
        if "blocks" not in data.metrics:
            return 0.0
        blocks = np.where(data.oversubscribed, np.nan, data.metrics["blocks"].maximum)
        blocks[~(blocks > 0) | ~np.isfinite(self.measured) | np.array(data.polls)[:, None]] = np.nan
        totals = np.nansum(blocks, axis=0)
        is_long = totals >= FEWEST_IN_A_RUN
        if not is_long.any():
            return 0.0
        largest = np.lexsort((totals, data.lost == 0, is_long))[-1]
        return float(np.nansum(self.measured[blocks[:, largest] > 0, largest]) / totals[largest])

    @staticmethod
    def _follows(times: Array, blocks: Array) -> bool:
        """Whether the runs show that the time rises with the blocks."""
        most, least = blocks.argmax(), blocks.argmin()
        return bool(
            blocks[most] > max(2 * blocks[least], _FEWEST_IN_A_REGION) and times[most] > 1.5 * times[least]
        )
