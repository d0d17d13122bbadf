"""The time of a call into a library, whose work is not counted, from runs on too few rank counts to fit.

It takes the shape of its expectation, or else of the counted work that its times follow best: its visits, the
blocks around it, and those times the MPI calls that it makes, as a solver's iterations do. If its times grow
and follow none of these, they are fitted themselves, along the sizes.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.model import Model, weighted_sum
from scalejudge.analyzer.data.normal_form import PmnfFactor, Polynomial, combine, single
from scalejudge.analyzer.data.prediction import Prediction
from scalejudge.analyzer.growth import mpi_costs
from scalejudge.analyzer.modeling import fit, summarise
from scalejudge.analyzer.modeling.guided import Prior
from scalejudge.analyzer.prediction.basis import Basis
from scalejudge.analyzer.prediction.blocks import BlockCosts
from scalejudge.analyzer.prediction.measurements import Measurements

_UNCOUNTED_RANGE = (0.1, 3.0)  # since its size may change with p unseen
_FOLLOWED_RANGE = (0.4, 3.0)  # where its times were seen to rise with the shape
_LEAST_TIMED = 1e-3  # seconds, from which a growth is more than jitter
_OUTGROWS = 3.0  # the factor by which its time for a unit of a shape must rise, for that shape to be wrong
_SHARED = 0.75  # a time that falls so far on twice the ranks is shared among them


class _Shape(NamedTuple):
    """A count that may explain the times, with both in the runs that tell."""

    model: Model
    times: Array
    work: Array

    @property
    def scatter(self) -> float:
        return float(np.log(self.times / self.work).std())


class LibraryCosts:
    def __init__(self, data: Measurements, blocks: BlockCosts) -> None:
        self.data, self._blocks, self._measured = data, blocks, data.own_times

    def time(self, region: int, prior: Prior | None) -> tuple[Model, Basis] | None:
        data, design = self.data, self.data.design
        times, shapes = data.least_disturbed(self._measured[region]), []
        for model in (
            [self._exactly(combine((1.0, part) for part in prior.parts))] if prior else self._counts(region)
        ):
            work = design.evaluate(model.terms)[design.point_of_run]
            if (usable := np.isfinite(times) & (times > 0) & (work > 0)).any():
                shapes.append(_Shape(model, times[usable], work[usable]))
        if not shapes:
            return None
        best = min(shapes, key=lambda shape: shape.scatter)
        if not prior and self._outgrows(best) and (fitted := self._from_times(times)):
            return fitted, Basis.BY_SIZE
        return self._priced(region, best), Basis.NEARBY_WORK

    def _exactly(self, terms: Polynomial) -> Model:
        design = self.data.design
        far, *targets = (Prediction(v, v, v) for v in design.evaluate(terms)[design.size :].tolist())
        return Model(self.data.parameters, terms, tuple(targets), far)

    def _counts(self, region: int) -> Iterator[Model]:
        data, visits = self.data, self.data.model("visits", region)
        around = [
            data.model("blocks", r) for r in (data.tree.parents[region], self._heaviest) if r is not None
        ]
        yield from filter(None, [visits, *around])
        calls = (
            data.model("visits", child)
            for child in data.tree.children.get(region, ())
            if mpi_costs.is_collective(data.regions[child].name)
        )
        if rounds := max(filter(None, calls), key=lambda model: model.far.value, default=None):
            yield from filter(None, (work.times(rounds) for work in around if work and rounds.varying_terms))

    @cached_property
    def _heaviest(self) -> int | None:
        blocks = self.data.samples.get("blocks")
        return (
            None if blocks is None else int((blocks.mean.sum(axis=1) * ~np.array(self.data.polls)).argmax())
        )

    @staticmethod
    def _outgrows(shape: _Shape) -> bool:
        costs, longest, shortest = shape.times / shape.work, shape.times.argmax(), shape.times.argmin()
        return bool(shape.times[longest] >= _LEAST_TIMED and costs[longest] > _OUTGROWS * costs[shortest])

    def _priced(self, region: int, shape: _Shape) -> Model:
        data, usual = self.data, self._blocks.cost
        cost, visits = (
            float(shape.times[shape.work.argmax()] / shape.work.max()),
            data.model("visits", region),
        )
        if self._blocks.follows(shape.times, shape.work):
            return weighted_sum(data.parameters, [(cost, shape.model)], *_FOLLOWED_RANGE)
        parts = [(cost, shape.model)]
        if visits and cost > usual:
            # As yet the time is that of the call and of the clock.
            each = data.least_disturbed(self._measured[region] / data.metrics["visits"].maximum[region])
            parts = [(usual, shape.model), (float(np.nanmedian(each)), visits)]
        return weighted_sum(data.parameters, parts, *_UNCOUNTED_RANGE)

    def _from_times(self, times: Array) -> Model | None:
        """Along p, two rank counts can only tell whether the ranks share the work."""
        data, design = self.data, self.data.design
        is_shared = self._is_shared(times)
        allowed = np.arange(design.dimensions)[None] != design.ranks
        (model,) = fit(
            design, summarise(design, (times * data.rank_counts**is_shared)[None]), allowed=allowed
        )
        if model is None or not model.varying_terms:
            return None
        if is_shared and design.ranks is not None:
            model = model.times(self._exactly({single(design.dimensions, design.ranks, PmnfFactor(-1)): 1.0}))
        return model and replace(
            weighted_sum(data.parameters, [(1.0, model)], *_FOLLOWED_RANGE), misfit=model.misfit
        )

    def _is_shared(self, times: Array) -> bool:
        """With one rank count, it is taken to scale as the counted work does."""
        data = self.data
        if data.ranks is None:
            return False
        along = np.append(data.at_points(times[None])[0], np.nan)[data.design.sweeps(data.ranks.index)]
        first, second = np.flatnonzero(np.isfinite(along).any(axis=0))[[0, -1]]
        both = np.isfinite(along[:, [first, second]]).all(axis=1)
        if first == second or not both.any():
            return bool(data.counts and data.counts.is_strong)
        doublings = np.log2(data.ranks.values[second] / data.ranks.values[first])
        return bool(along[both, second].sum() < _SHARED**doublings * along[both, first].sum())
