"""Decides where the runs and the code support a number, and names the runs that would where they do not."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from scalejudge.analyzer.data.model import Model
from scalejudge.analyzer.data.prediction import Outcome, Prediction, Refusal, finite
from scalejudge.analyzer.data.region_report import Runs
from scalejudge.analyzer.data.regions import Expected
from scalejudge.analyzer.data.thresholds import WIDEST_COUNT
from scalejudge.analyzer.modeling import Axis
from scalejudge.analyzer.modeling.estimates import Estimate
from scalejudge.analyzer.prediction.coverage import Coverage, SeriesCoverage
from scalejudge.analyzer.prediction.measurements import Measurements
from scalejudge.analyzer.support.phrases import short

_POLLS = Refusal("it polls, so its counts depend on timing")
_TARGET = 1  # among an estimate's columns
_CHANGES = 2.0  # the factor by which a growth that goes on must raise the interval, to be the reason


def _is_open(model: Model, widest: float) -> bool:
    """A cost that stays near that of the largest run is bounded, however far below that it may fall."""
    target, largest = model.predictions[:2]
    return target.high > widest * max(target.value, largest.value) > 0


@dataclass(frozen=True)
class Judged:
    outcome: Outcome
    runs: Runs = ()  # that would turn a refusal into a number


class Refusals:
    def __init__(self, data: Measurements, coverage: Coverage) -> None:
        self.data, self.coverage = data, coverage

    def count(self, metric: str, region: int) -> Judged:
        data = self.data
        if data.polls[region] and (metric != "visits" or data.is_polled[region]):
            return Judged(_POLLS)
        if metric == "blocks" and data.counts and (idle := data.counts.idle_loops.get(region)):
            place = f"{data.regions[region].file}:{idle.line}"
            return Judged(
                Refusal(
                    f"the loop at {place} made no trip in these runs, but its trips are proved to grow with p"
                ),
                self.coverage.further_runs(data.ranks, for_counts=True) if data.ranks else (),
            )
        if metric == "blocks" and (broken := self._broken_assumption(region)):
            return Judged(
                Refusal(f"the runs have {broken}, and show nothing of what happens where that fails")
            )
        if metric == "bytes" and data.regions[region].bytes_are_least:
            return Judged(
                Refusal("Score-P does not record its communicator, so its bytes are only a lower bound")
            )
        model, estimate = data.model(metric, region), data.estimate(metric, region)
        if model is None or estimate is None:
            return Judged(Prediction(0.0, 0.0, 0.0))
        rising = model.predictions[0].high
        if _is_open(model, WIDEST_COUNT) and rising > _CHANGES * estimate.high[_TARGET] and data.ranks:
            return Judged(
                Refusal(self._unsettled(estimate, data.ranks)), self.coverage.runs_past_neighbours()
            )
        # Our own profiles lack a region only where it was never entered, which is a count too.
        present = data.samples[metric].present[region] | bool(data.experiment.summaries)
        expected = data.expected[region] if metric == "blocks" else None
        if (claims := data.expected[region]) and metric != "blocks":
            text = {"visits": claims.calls or data.proved_visits(region), "bytes": claims.bytes}.get(metric)
            expected = Expected(text, None, claims.source if claims.expr else "proved", claims.bound)
        return self.judge(model, self.coverage.reach(present), expected, WIDEST_COUNT, is_count=True)

    def _broken_assumption(self, region: int) -> str | None:
        """Such as p**2 <= n, without which the remainder on the last rank outweighs its share."""
        data, expected = self.data, self.data.expected[region]
        for each in expected.assumptions if expected and not expected.sizes else ():
            if (
                each.is_over(data.parameters)
                and not each.holds_at(data.at)
                and all(each.holds_at(run.point) for run in data.experiment.runs)
            ):
                return str(each)
        return None

    def judge(
        self, model: Model, reach: SeriesCoverage, expected: Expected | None, widest: float, is_count: bool
    ) -> Judged:
        """`widest` is how many times its value the top of a prediction's interval may be."""
        prediction = self.coverage.extended(model.predictions[0], reach, expected)
        if prediction is None:
            name = reach.unseen[0]
            reason = f"neither the runs nor the code show its growth with {name}"
            return Judged(Refusal(reason), self.coverage.runs_varying(name, is_count))
        axis = self._least_certain_axis(model)
        if axis and _is_open(model, widest):
            reason = f"its growth with {axis.name} is too irregular to follow that far"
            return Judged(Refusal(reason), self.coverage.further_runs(axis, for_counts=is_count))
        return Judged(finite(prediction))

    def reach(self, region: int) -> dict[str, float]:
        """The number of ranks at which a count that may go on rising would be refused."""
        data, most = self.data, np.inf
        if data.ranks is None:
            return {}
        column = 3 + data.design.axes.index(data.ranks)  # the landmark along p
        step = np.log(
            data.design.columns[data.design.size + column, data.ranks.index] / data.ranks.values[-1]
        )
        for estimate in (data.estimate(metric, region) for metric in data.counted(region)):
            if estimate and estimate.rising[column] > estimate.high[column] > 0 < estimate.value[column]:
                power = np.log(estimate.rising[column] / estimate.value[column]) / step
                most = min(most, data.ranks.values[-1] * WIDEST_COUNT ** min(1 / power, 30))
        return {data.ranks.name: max(float(most), data.at[data.ranks.name])} if most < 1e12 else {}

    def _least_certain_axis(self, model: Model) -> Axis | None:
        """Of the axes along which the target lies beyond the runs, the one that widens the interval most."""
        distances = self.coverage.distances
        if not distances.any() or not model.terms:
            return None
        widths = [
            np.log((high + 1e-300) / (value + 1e-300)) + 1e-9 for value, _, high in model.predictions[2:]
        ]
        pairs = zip(self.data.design.axes, widths, strict=True)
        return max(pairs, key=lambda pair: pair[1] * distances[pair[0].index])[0]

    def _unsettled(self, estimate: Estimate, ranks: Axis) -> str:
        data, what = self.data, "its counts"
        if data.counts is not None and estimate.unsettled_by is not None:
            subject = data.counts.subjects[estimate.unsettled_by]
            here = data.regions[subject.region]
            if subject.loop is not None and here.file:
                what = f"the trips of the loop at {here.file}:{subject.loop.line}"
            else:
                called = data.regions[data.tree.outermost_wrapper(subject.region)]
                noun = "calls" if subject.what == "visits" else subject.what
                what = f"the {noun} of {short(here.name)}"
                if here.kind != "function" and len(called.callpath) > 1:
                    what += f" in {short(called.callpath[-2])}"
        return f"{what} still rise at {ranks.name}={ranks.values[-1]:.10g}, and may level off or go on"
