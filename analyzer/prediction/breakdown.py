"""The whole run at a list of points, from its regions: computation, wait states and transfer.

The regions' maxima belong to different ranks, so they do not add up to the run. How they combine is read from
the run that is most like each point, in its ranks and in the work that each has.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from scalejudge.analyzer.data.arrays import Array, Indices, Mask
from scalejudge.analyzer.data.critical_path import CriticalPath
from scalejudge.analyzer.data.model import Model
from scalejudge.analyzer.data.normal_form import Evaluator, combine
from scalejudge.analyzer.data.thresholds import WIDEST_COUNT
from scalejudge.analyzer.prediction.along import along
from scalejudge.analyzer.prediction.analysis import RunAnalysis
from scalejudge.analyzer.prediction.measurements import START_AND_END
from scalejudge.analyzer.prediction.regions import OwnCost

_OVERLAP = 0.2, 4.0  # the path's blocks over the sum of the regions' maxima, at least and at most
_WEIGHT_OF_WORK = 0.6  # in the likeness of a run and a point, beside that of the ranks


class Breakdown:
    """Arrays are regions by points unless they say otherwise. The last point is the target."""

    def __init__(
        self, analysis: RunAnalysis, costs: Sequence[OwnCost], points: Array, is_as_run: bool
    ) -> None:
        """`is_as_run` unless the real run has another length or machine than these runs."""
        self.is_as_run = is_as_run
        self.analysis, self.data, self.points = analysis, analysis.data, points
        data, self._path = self.data, analysis.path
        self.entries = entries = [cost.entry for cost in costs]
        self.ranks = np.ones(len(points)) if data.design.ranks is None else points[:, data.design.ranks]
        self.is_mpi = np.array([region.kind == "mpi" for region in data.regions])
        self.is_part = np.array(
            ["time" in each.models and each.region.name not in START_AND_END for each in entries]
        )
        # An undecided region still has a model, whose interval reaches as far as it may go.
        has_model = [
            bool(cost.entry.prediction or (cost.entry.is_undecided and not cost.reach.unseen))
            for cost in costs
        ]
        self.is_included = self.is_part & has_model
        self.lengthening = np.ones((len(entries), len(points)))  # by the real run's steps
        self.price = 1.0  # a factor on all computation

        self._own = np.zeros((3, len(entries), len(points)))
        included = np.flatnonzero(self.is_included).tolist()
        self._own[:, included] = along(data.design, [entries[r].models["time"] for r in included], points)
        for region in included:
            # The code may have carried the prediction over to a size that the runs did not vary.
            model, prediction = entries[region].models["time"].predictions[0], entries[region].prediction
            if prediction and prediction != model:
                self._own[:, region] *= np.divide(
                    prediction, model, where=np.array(model) > 0, out=np.ones(3)
                )[:, None]
        self._follow_observed_counts(included)
        # A region that is next to nothing at the target has a vast ratio there, which holds nowhere else.
        value, _, high = self._own
        total = value.sum(axis=0)
        as_at_target = high[:, -1:] * total / (total[-1] or 1)
        self._own[2] = np.minimum(high, np.maximum(WIDEST_COUNT * value, as_at_target))

    @cached_property
    def run_at(self) -> list[int | None]:
        """By point: its place among the design's points, if it was run."""
        found = (
            np.isclose(self.data.design.points, each, rtol=1e-9, atol=0).all(axis=1) for each in self.points
        )
        return [int(np.argmax(same)) if np.any(same) else None for same in found]

    def _follow_observed_counts(self, included: list[int]) -> None:
        """Where a point was run, its blocks are known, and not only their models."""
        data = self.data
        if not data.counts_only or "blocks" not in data.samples:
            return
        ran = [(column, point) for column, point in enumerate(self.run_at[:-1]) if point is not None]
        for region in included if ran else ():
            if blocks := data.model("blocks", region):
                modelled = data.design.evaluate(blocks.terms)
                for column, point in (pair for pair in ran if modelled[pair[1]] > 0):
                    self._own[:, region, column] *= (
                        data.samples["blocks"].mean[region, point] / modelled[point]
                    )

    @cached_property
    def blocks(self) -> Array:
        """By point: those of the regions' busiest ranks. Ones where none were counted."""
        models = (self.data.model("blocks", r) for r in range(len(self.entries)) if not self.data.polls[r])
        terms = combine((1.0, model.terms) for model in models if model)
        return np.maximum(Evaluator(self.data.parameters, self.points)(terms), 1)

    @cached_property
    def likest(self) -> Indices:
        """By point: the design's point that is most like it."""
        data, design = self.data, self.data.design
        ran_on = np.ones(design.size) if design.ranks is None else design.points[:, design.ranks]
        gaps = np.abs(np.log(np.maximum(ran_on, 1) / np.maximum(self.ranks, 1)[:, None]))
        # One rank shows nothing of how several combine.
        gaps += 1e3 * ((ran_on == 1) != (self.ranks == 1)[:, None])
        if "blocks" in data.samples:
            gaps += _WEIGHT_OF_WORK * np.abs(np.log(np.maximum(self._counted, 1) / self.blocks[:, None]))
        else:
            gaps += 1e-3 * np.abs(design.logs - design.logarithms(self.points)[:, None]).sum(axis=2)
        likest: Indices = (gaps + (1e6 * ~self.analysis.chains.is_known if self._path else 0)).argmin(axis=1)
        return likest

    @cached_property
    def _counted(self) -> Array:
        """By the design's points: the sum of the regions' busiest ranks' blocks."""
        counted: Array = self.data.samples["blocks"].mean[~np.array(self.data.polls)].sum(axis=0)
        return counted

    def path_like(self, column: int) -> CriticalPath | None:
        runs = np.flatnonzero(self.data.design.point_of_run == self.likest[column]).tolist()
        return next(filter(None, (self.analysis.chains.paths[run] for run in runs)), None)

    def _overlap(self, of_path: bool) -> Array:
        """What grows with p is taken to lie on the path wholly."""
        if self._path is None:
            return np.ones(self._own.shape[1:])
        lengths = self.analysis.chains.series(lambda path: path.lengths["blocks"][not of_path])
        overlap = np.clip(lengths / np.maximum(self._counted, 1), *_OVERLAP)[self.likest]
        is_whole = self.is_mpi | [entry.hazard for entry in self.entries]
        return np.where(is_whole[:, None] | (self.ranks == 1), 1.0, overlap)

    @cached_property
    def is_message(self) -> Mask:
        """By region: whether the path's hops, calls and bytes stand for its time."""
        path = self._path
        is_message = np.array([bool(path and path.is_message(region)) for region in range(len(self.entries))])
        # The path's messages rest on undecided calls too, which a sum that leaves them out must not.
        is_open = any(
            entry.is_undecided for entry, message in zip(self.entries, is_message, strict=True) if message
        )
        return np.asarray(is_message & (not is_open))

    def _of_path(self, model: Model) -> Array:
        return along(self.data.design, [model], self.points)[:, 0]

    @cached_property
    def message_lengthening(self) -> Array:
        """By point."""
        own = self._own[0] * self.is_message[:, None]
        lengthening: Array = np.divide(
            (own * self.lengthening).sum(axis=0),
            own.sum(axis=0),
            where=own.any(axis=0),
            out=np.ones(len(self.points)),
        )
        return lengthening

    @cached_property
    def chain_lengthening(self) -> Array:
        """By point."""
        return sum(
            (chain.share * self.lengthening[chain.region] for chain in self.analysis.chains.found),
            np.zeros(len(self.points)),
        )

    @property
    def scale(self) -> Array:
        """From the runs' length and machine to the real run's."""
        scale: Array = self.lengthening * np.where(self.is_mpi, 1.0, self.price)[:, None]
        return scale

    @cached_property
    def _on_path(self) -> Array:
        return self._overlap(of_path=not self.analysis.chains.found)

    @property
    def weights(self) -> Array:
        """The factor with which each region's own time enters the run's."""
        return self.scale * self._on_path

    @property
    def chains(self) -> Array:
        """What serialisation adds: in computation and in messages, by value, low and high, by point."""
        if self._path is None or not self.analysis.chains.found:
            return np.zeros((2, 3, len(self.points)))
        in_blocks, in_messages = map(self._of_path, self._path.chain_parts)
        return np.array([self.price * in_blocks, in_messages]) * self.chain_lengthening * (self.ranks > 1)

    @property
    def parts(self) -> Array:
        """The value, low and high of what each region adds to the run, but for the chains."""
        parts: Array = self._own * self.weights
        if self._path and self.is_message.any():
            own = self._own[0, self.is_message].sum(axis=0)
            parts[:, self.is_message] *= self._of_path(self._path.messages)[0] / np.where(
                own > 0, own, np.inf
            )
        # One rank sends no message over a network. Measured times say so themselves.
        parts[:, self.is_mpi] *= (self.ranks > 1) | (not self.data.counts_only)
        return parts

    @property
    def total(self) -> Array:
        """The value, low and high, by point."""
        total: Array = self.parts.sum(axis=1) + self.chains.sum(axis=0)
        return total

    @property
    def ideal(self) -> Array:
        """By point: the run's time on a network that costs nothing."""
        ideal: Array = self.parts[0, ~self.is_mpi].sum(axis=0) + self.chains[0, 0]
        return ideal

    @property
    def most(self) -> Array:
        """Each region's computation on its busiest rank."""
        most: Array = self._own[0] * self.scale * ~self.is_mpi[:, None]
        return most

    @property
    def busiest(self) -> Array:
        """By point: the computation of the rank that has the most."""
        return np.asarray(np.minimum((self.most * self._overlap(of_path=False)).sum(axis=0), self.ideal))

    @property
    def mean(self) -> Array:
        """Each region's computation, as the mean over ranks."""
        data, evenness = self.data, np.ones(self._own.shape[1:])
        # Oversubscribed ranks share cores, so their counts tell better than their times who does the work.
        for name in ("time", "visits", "blocks") if data.oversubscribed.any() else ("time",):
            mean, most = data.statistic(name, "mean"), data.statistic(name, "maximum")
            if mean is not None and most is not None:
                mean, most = mean[:, self.likest], most[:, self.likest]
                evenness = np.where(most > 0, mean / np.where(most > 0, most, 1), evenness)
        if data.design.ranks is not None:
            ran_on = data.design.points[self.likest, data.design.ranks]
            is_serial = (evenness * ran_on <= 2) & (ran_on >= 8)
            evenness = np.where(is_serial, evenness * ran_on / self.ranks, evenness)
        return np.asarray(self.most * np.clip(evenness, 1 / self.ranks, 1))
