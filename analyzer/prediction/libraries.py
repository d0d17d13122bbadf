"""The time of work that no block counts: that of a library, or of the kernel and the C library in a function.

It is put down to the count that its times follow best, beside a cost for each call: the expectation, the
blocks around it, or those times the collectives that it makes, as a solver's iterations do. If its times
still rise with a parameter, that power is added.

An emulated rank has the core to itself between two MPI calls, so those runs' times tell here too. Their
caches are cold, which makes the cost of a call too high.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scalejudge.analyzer.data.arrays import Array, Mask
from scalejudge.analyzer.data.model import Model, weighted_sum
from scalejudge.analyzer.data.normal_form import PmnfFactor, Polynomial, combine, without_shapes
from scalejudge.analyzer.data.prediction import Prediction
from scalejudge.analyzer.growth import mpi_costs
from scalejudge.analyzer.modeling.guided import Prior
from scalejudge.analyzer.prediction.basis import Basis
from scalejudge.analyzer.prediction.measurements import Measurements

_UNCOUNTED_RANGE = (0.1, 3.0)  # since its size may change with p unseen
_FOLLOWED_RANGE = (0.4, 2.5)  # where its times were seen to rise with a count
LEAST_TIMED = 1e-3  # seconds, from which a growth is more than jitter
_RISES = 3.0  # the factor by which times must rise for that to be a growth
_OUTGROWS = 4.0  # the same against a count, which must be more than leaving a cache explains
_STEADY = 0.85  # the least correlation of such a rise with a parameter
_LEAST_OWN = 0.5  # of the times that show such a power, the part that no other work can have taken
_POWER_ERROR = 0.25  # of a power that only the times show


class UncountedTime(NamedTuple):
    model: Model
    basis: Basis
    grows: bool  # its times were seen to follow more than its calls


class _Fit(NamedTuple):
    parts: list[tuple[float, Model]]  # the work, and then the calls
    misses: Array  # by run, in logarithms
    grows: bool


class LibraryCosts:
    def __init__(self, data: Measurements, block_cost: float) -> None:
        self.data, self._block_cost = data, block_cost
        self._is_emulated = np.array([run.emulated for run in data.experiment.runs])

    def telling_runs(self, region: int) -> Mask:
        times = self.data.own_times[region]
        return np.asarray((times > 0) & (np.isfinite(self.data.least_disturbed(times)) | self._is_emulated))

    def time(self, region: int, prior: Prior | None = None) -> UncountedTime | None:
        data, runs, visits = self.data, self.telling_runs(region), self.data.model("visits", region)
        if visits is None or not runs.any():
            return None
        times = data.own_times[region, runs]
        expected = [self._exactly(combine((1.0, part) for part in prior.parts))] if prior else []
        if times.max() < LEAST_TIMED:
            # As yet the time is that of the call and of the clock.
            each = np.nanmedian(
                data.least_disturbed(data.own_times[region] / data.metrics["visits"].maximum[region])
            )
            parts = [(float(each), visits)]
            for work in expected:
                most = self._in_runs(work, runs).max()
                parts.append((min(self._block_cost, float(times.max() / most)) if most > 0 else 0.0, work))
            return UncountedTime(
                weighted_sum(data.parameters, parts, *_UNCOUNTED_RANGE), Basis.NEARBY_WORK, False
            )
        fits = [self._fit(times, runs, *pair) for pair in self._pairs(region, visits, expected)]
        # The short runs' times are mostly those of the calls, and say little of the work.
        best = min(fits, key=lambda fit: float(np.average(fit.misses**2, weights=np.sqrt(times))))
        is_long = times >= np.median(times)
        is_undisturbed = np.median((data.surely_own_times(region)[runs] / times)[is_long]) > _LEAST_OWN
        if not expected and is_undisturbed and (steeper := self._with_power(best, times, runs, is_long)):
            return UncountedTime(steeper, Basis.OWN_TIMES, True)
        ends = _FOLLOWED_RANGE if best.grows else _UNCOUNTED_RANGE
        return UncountedTime(weighted_sum(data.parameters, best.parts, *ends), Basis.NEARBY_WORK, best.grows)

    def _exactly(self, terms: Polynomial) -> Model:
        design = self.data.design
        far, *targets = (Prediction(v, v, v) for v in design.evaluate(terms)[design.size :].tolist())
        return Model(self.data.parameters, terms, tuple(targets), far)

    def _in_runs(self, model: Model, runs: Mask) -> Array:
        design = self.data.design
        return np.maximum(design.evaluate(model.terms)[design.point_of_run[runs]], 0)

    def _pairs(self, region: int, visits: Model, expected: list[Model]) -> Iterator[tuple[Model, Model]]:
        """Of a count of work and one of calls."""
        data = self.data
        if expected:
            yield expected[0], visits
            return
        around = [
            data.model("blocks", r) for r in (data.tree.parents[region], self._heaviest) if r is not None
        ]
        yield from ((work, visits) for work in (visits, *around) if work)
        calls = (
            data.model("visits", child)
            for child in data.tree.children.get(region, ())
            if mpi_costs.is_collective(data.regions[child].name)
        )
        if rounds := max(filter(None, calls), key=lambda model: model.far.value, default=None):
            # A library leaves its collectives out on one rank, and iterates all the same.
            rounds = replace(rounds, terms=without_shapes(rounds.terms))
            yield from ((each, rounds) for work in around if work and (each := work.times(rounds)))

    @cached_property
    def _heaviest(self) -> int | None:
        blocks = self.data.samples.get("blocks")
        return (
            None if blocks is None else int((blocks.mean.sum(axis=1) * ~np.array(self.data.polls)).argmax())
        )

    def _fit(self, times: Array, runs: Mask, work: Model, calls: Model) -> _Fit:
        """The calls' cost is read where they weigh most, and the work's in the longest runs."""
        amounts, made = self._in_runs(work, runs), np.maximum(self._in_runs(calls, runs), 1)
        per_call, is_light = times / made, amounts / made <= np.quantile(amounts / made, 0.25)
        is_heavy = amounts / made >= np.quantile(amounts / made, 0.75)
        grows = bool(
            np.median(amounts[is_heavy] / made[is_heavy])
            > _RISES * np.median(amounts[is_light] / made[is_light])
            and np.median(per_call[is_heavy]) > _RISES**0.5 * np.median(per_call[is_light])
        )
        cost, each = 0.0, float(np.median(per_call))
        if grows:
            each = 0.0
            for _ in range(3):
                cost = float(np.median((times - each * made)[is_heavy] / amounts[is_heavy]))
                each = max(float(np.median((times - cost * amounts)[is_light] / made[is_light])), 0.0)
        return _Fit(
            [(cost, work), (each, calls)], np.log(times / (cost * amounts + each * made + 1e-12)), grows
        )

    def _with_power(self, fit: _Fit, times: Array, runs: Mask, is_long: Mask) -> Model | None:
        """If the fit falls ever further behind along some parameter. The longer runs show the power."""
        data, design = self.data, self.data.design
        logs = design.logs[design.point_of_run[runs]]
        model, powers = weighted_sum(data.parameters, fit.parts), np.zeros(design.dimensions)
        varied = [axis.index for axis in design.axes if np.ptp(logs[is_long, axis.index]) > 0]
        columns = np.column_stack([logs[is_long][:, varied], np.ones(is_long.sum())])
        slopes = np.linalg.lstsq(columns, fit.misses[is_long], rcond=None)[0]
        if not varied or np.ptp(fit.misses) < np.log(_OUTGROWS) or slopes[:-1].max() < 0.5:
            return None
        explained = np.column_stack([logs[:, varied], np.ones(len(logs))]) @ slopes
        if np.corrcoef(explained, fit.misses)[0, 1] < _STEADY:
            return None
        powers[varied] = np.clip(np.round(slopes[:-1] * 2) / 2, -1, 6)
        steeper = model.times(self._exactly({tuple(PmnfFactor(power) for power in powers.tolist()): 1.0}))
        if steeper is None:
            return None
        cost = float(np.median(times[is_long] / np.maximum(self._in_runs(steeper, runs)[is_long], 1e-300)))
        spread = float(
            np.exp(_POWER_ERROR * np.linalg.norm(design.distances(np.ones((1, design.size), bool))[0, 1]))
        )
        return weighted_sum(
            data.parameters, [(cost, steeper)], _FOLLOWED_RANGE[0] / spread, _FOLLOWED_RANGE[1] * spread
        )
