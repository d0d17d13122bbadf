"""The time of computation, from its blocks.

A function's blocks cost what they did in the undisturbed runs, or 3 times the program's usual cost if that is
less. A library call has no blocks. It follows its expectation, or else the counted work around it.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.metrics import THREAD_BLOCKS
from scalejudge.analyzer.data.model import Model, weighted_sum
from scalejudge.analyzer.data.normal_form import combine
from scalejudge.analyzer.data.prediction import Prediction
from scalejudge.analyzer.modeling.guided import Prior
from scalejudge.analyzer.modeling.samples import quantile
from scalejudge.analyzer.prediction.measurements import Measurements

COUNTS_RANGE = 1.5  # the cost of a block changes at least this much between a laptop run and a large one
_GUESSED_BLOCK_COST = 1e-9
_UNCOUNTED_RANGE = (0.1, 3.0)  # for a library call, whose size may change with p unseen
_EXPENSIVE_BLOCK = (
    3.0  # times the usual cost; more is spent outside the blocks, in the C library or the kernel
)


class BlockCosts:
    def __init__(self, data: Measurements, given: float | None) -> None:
        """`given` is the cost of a block that came with the network."""
        self.data, self._given, self.measured = data, given, data.metrics["time"].maximum

    def at_given_cost(self, region: int, cost: float) -> Model:
        blocks = self.data.model(
            THREAD_BLOCKS if self.data.model(THREAD_BLOCKS, region) else "blocks", region
        )
        assert blocks is not None
        return weighted_sum(self.data.parameters, [(cost, blocks)])

    def time(self, region: int) -> Model:
        data = self.data
        metric = data.work_metric(region) if data.model(THREAD_BLOCKS, region) else "blocks"
        model, counts = data.model(metric, region), data.metrics[metric].maximum[region]
        assert model is not None
        costs = data.least_disturbed(self.measured[region] / np.where(counts > 0, counts, np.nan))
        known = np.isfinite(costs)
        if not known.any():
            return weighted_sum(data.parameters, [(_GUESSED_BLOCK_COST, model)], 0.1, 10.0)
        # The larger runs have the least overhead in their cost a block.
        costs = costs[known & (counts >= np.median(counts[known]))]
        disturbed = bool(data.oversubscribed[known].any())
        cost = float(quantile(costs, 0.25 if disturbed else 0.5))
        low = min(costs.min() / cost if cost else 1.0, 1 / COUNTS_RANGE) / (3 if disturbed else 1)
        high = min(max(costs.max() / cost if cost else 1.0, COUNTS_RANGE), 4.0)
        parts, visits = [(cost, model)], data.model("visits", region)
        usual, measured = _EXPENSIVE_BLOCK * self.usual_cost, counts[known]
        if visits and cost > usual > 0 and not self._follows(self.measured[region][known], measured):
            blocks_a_visit = float(np.median(measured / data.metrics["visits"].maximum[region][known]))
            parts = [(usual, model), ((cost - usual) * blocks_a_visit, visits)]
        return weighted_sum(data.parameters, parts, low, high)

    @property
    def cost(self) -> float:
        return self._given or self.usual_cost or _GUESSED_BLOCK_COST

    @cached_property
    def usual_cost(self) -> float:
        """Of a block, over the whole program; 0 if none were counted."""
        if "blocks" not in self.data.metrics:
            return 0.0
        blocks = np.where(self.data.oversubscribed, np.nan, self.data.metrics["blocks"].maximum)
        blocks[~(blocks > 0) | ~np.isfinite(self.measured) | np.array(self.data.polls)[:, None]] = np.nan
        largest = np.nansum(blocks, axis=0).argmax()
        return float(
            np.nansum(self.measured[blocks[:, largest] > 0, largest]) / max(np.nansum(blocks[:, largest]), 1)
        )

    @staticmethod
    def _follows(times: Array, blocks: Array) -> bool:
        """Whether the runs show that the time rises with the blocks."""
        most, least = blocks.argmax(), blocks.argmin()
        return bool(blocks[most] > 2 * blocks[least] and times[most] > 1.5 * times[least])

    @cached_property
    def _heaviest(self) -> int | None:
        blocks = self.data.samples.get("blocks")
        return (
            None if blocks is None else int((blocks.mean.sum(axis=1) * ~np.array(self.data.polls)).argmax())
        )

    def like_counted_work(self, region: int, prior: Prior | None) -> Model | None:
        """A library call's size is not counted, and two rank counts cannot show its growth.

        So it takes the shape of its expectation, or else of the counted work that its times follow best.
        """
        data, design = self.data, self.data.design
        callers = (
            data.model("blocks", r) for r in (data.tree.parents[region], self._heaviest) if r is not None
        )
        shapes = [model for model in (data.model("visits", region), *callers) if model]
        if prior:
            terms = combine((1.0, part) for part in prior.parts)
            far, *targets = (Prediction(v, v, v) for v in design.evaluate(terms)[design.size :].tolist())
            shapes = [Model(data.parameters, terms, tuple(targets), far)]
        times = data.least_disturbed(self.measured[region])
        fits = []
        for number, shape in enumerate(shapes):
            work = design.evaluate(shape.terms)[design.point_of_run]
            usable = np.isfinite(times) & (times > 0) & (work > 0)
            if usable.any():
                costs = times[usable] / work[usable]
                fits.append((np.log(costs).std(), number, times[usable], work[usable]))
        if not fits:
            return None
        _, number, times, work = min(fits, key=lambda each: each[:2])
        cost, visits = float(times[work.argmax()] / work.max()), data.model("visits", region)
        parts = [(cost, shapes[number])]
        if visits and cost > self.usual_cost > 0 and not self._follows(times, work):
            # As yet the time is that of the call and of the clock.
            each = float(
                np.nanmedian(
                    data.least_disturbed(self.measured[region] / data.metrics["visits"].maximum[region])
                )
            )
            parts = [(self.usual_cost, shapes[number]), (each, visits)]
        return weighted_sum(data.parameters, parts, *_UNCOUNTED_RANGE)
