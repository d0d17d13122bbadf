"""Models the critical path's lengths like any other counts, and prices them on the network."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.critical_path import Measure
from scalejudge.analyzer.data.model import Model, weighted_sum
from scalejudge.analyzer.data.normal_form import PmnfFactor, single
from scalejudge.analyzer.growth import mpi_costs
from scalejudge.analyzer.modeling.constraints import Constraints
from scalejudge.analyzer.modeling.estimates import Estimate, product, total
from scalejudge.analyzer.prediction.blocks import COUNTS_RANGE
from scalejudge.analyzer.prediction.chains import Chains
from scalejudge.analyzer.prediction.measurements import Measurements
from scalejudge.analyzer.prediction.time_models import TimeModels

_CHANCE = 2.0  # the factor by which the order of polls can change a chain
_ON_THE_NETWORK: tuple[Measure, ...] = ("hops", "calls", "bytes")


class PathCosts:
    """The path in time is that of its blocks, its messages and its collectives, each at its longest."""

    def __init__(self, data: Measurements, chains: Chains, times: TimeModels) -> None:
        assert data.counts is not None
        self.data, self.chains, self.times = data, chains, times
        self._modeler, self._design = data.counts.modeler, data.design
        network = times.network
        self._prices: dict[Measure, float] = {
            "hops": network.hop,
            "calls": network.overhead,
            "bytes": 1 / network.bandwidth,
        }

    def is_message(self, region: int) -> bool:
        """Whether the path's hops, calls and bytes hold this region's time."""
        here = self.data.regions[region]
        return here.kind == "mpi" and mpi_costs.is_point_to_point(here.name)

    def _fit(self, values: Array, constraints: Constraints) -> Estimate | None:
        return self._modeler.fit(np.maximum(values, 0)[None], [constraints])[0]

    def _by_ratio(self, values: Array, outer: Estimate, outer_values: Array) -> Estimate | None:
        ratio = self._fit(values / np.where(outer_values > 0, outer_values, np.nan), Constraints())
        return ratio and product(self._design, outer, ratio)

    def _per_link(self, values: Array, depth: Estimate) -> Estimate | None:
        design, ranks, links = (
            self._design,
            self.data.ranks,
            self._design.evaluate(depth.terms)[: self._design.size],
        )
        found = self._by_ratio(values, depth, links)
        assert ranks is not None and self.data.counts is not None
        if not found or found.exact or self.data.counts.is_strong or abs(found.rate - depth.rate) < 1e-6:
            return found
        # Weakly scaled, a rank's step in the chain is as long on any number of ranks. The rest is the order
        # of its polls.
        last = self._by_ratio(values, depth, links * (design.points[:, ranks.index] == ranks.values[-1]))
        if last is None:
            return found
        high = last.high * _CHANCE
        return replace(
            last, low=last.low / _CHANCE, high=high, rising=high, residual=found.residual, exact=False
        )

    def _own(self, measure: Measure) -> Estimate | None:
        """Its length but for any chain. Unless it has an exact formula, it follows the calls that make it."""
        data, chains = self.data, self.chains
        values = chains.series(lambda path: path.lengths[measure][bool(chains.found)])
        metric = "bytes" if measure == "bytes" else "visits"
        calls = [r for r in range(len(data.regions)) if self.is_message(r) and not data.polls[r]]
        parts = [estimate for region in calls if (estimate := data.estimate(metric, region))]
        alone = self._fit(values, Constraints(follows_ranks=any(part.rises for part in parts)))
        if alone is None or not parts or (alone.exact and alone.rises <= any(part.rises for part in parts)):
            return alone
        return self._by_ratio(
            values, total(self._design, parts), data.samples[metric].mean[calls].sum(axis=0)
        )

    def _depth(self, more: int) -> Estimate:
        """The ranks in the longest chain, less one, and so many more."""
        design, ranks = self._design, self.data.ranks
        assert ranks is not None
        dimensions, is_factored = min(chain.growth for chain in self.chains.found)
        root = f"{ranks.name}**(1/{dimensions})"
        edges = [f"edge({ranks.name}, {dimensions}, {i})" if is_factored else root for i in range(dimensions)]
        shape = f"({' + '.join(edges)} + {more - dimensions})/({dimensions}*{root})"
        factor = (
            PmnfFactor(1 / dimensions, shapes=(shape,)) if dimensions > 1 else PmnfFactor(1.0, 0, more - 1)
        )
        terms = {single(design.dimensions, ranks.index, factor): float(dimensions)}
        values = np.maximum(design.evaluate(terms)[design.size :], 0)
        return Estimate(terms, values, values, values, values, exact=True, rate=1 / dimensions)

    def _excess(self, measure: Measure) -> Estimate | None:
        """What the chains add: their ranks, times what each of those adds."""
        if not self.chains.found:
            return None
        values = self.chains.series(lambda path: path.lengths[measure].excess)
        composed = [self._per_link(values, self._depth(more)) for more in (0, 1, -1)]
        best = min(filter(None, composed), key=lambda each: each.residual, default=None)
        alone = self._fit(values, Constraints(follows_ranks=True))
        # On a few ranks, a chain can look just like a number of neighbours that levels off.
        is_better = alone and best and alone.exact and not best.exact and abs(alone.rate - best.rate) < 1e-6
        return alone if is_better else best

    def _model(self, estimate: Estimate) -> Model:
        return replace(estimate, rising=estimate.high).model(self.data.parameters)

    def _priced(self, lengths: dict[Measure, Estimate | None]) -> Model:
        parts = [(self._prices[measure], self._model(each)) for measure, each in lengths.items() if each]
        return self._sum(parts, *self.times.network.interval_factors)

    def _sum(self, parts: list[tuple[float, Model]], low: float = 1.0, high: float = 1.0) -> Model:
        return weighted_sum(self.data.parameters, [(0.0, self.data.nothing), *parts], low, high)

    @cached_property
    def messages(self) -> Model:
        """The time of point-to-point calls, but for any chain."""
        return self._priced({measure: self._own(measure) for measure in _ON_THE_NETWORK})

    @cached_property
    def chain_parts(self) -> tuple[Model, Model]:
        """The time that the chains add: in blocks, and in messages."""
        blocks = self._excess("blocks")
        work = [(self.times.blocks.cost, self._model(blocks))] if blocks else []
        on_network = self._priced({measure: self._excess(measure) for measure in _ON_THE_NETWORK})
        return self._sum(work, 1 / COUNTS_RANGE, COUNTS_RANGE), on_network

    @cached_property
    def chain(self) -> Model:
        return self._sum([(1.0, part) for part in self.chain_parts])
