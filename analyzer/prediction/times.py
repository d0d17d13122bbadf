"""Models that are fitted to the measured times: to those alone, and shaped by the work."""

from __future__ import annotations

import math

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.model import Model
from scalejudge.analyzer.data.normal_form import PmnfFactor, combine, multiply, single
from scalejudge.analyzer.data.prediction import Prediction
from scalejudge.analyzer.data.thresholds import DECISIVE_SCORE, ROUGH_RESIDUAL
from scalejudge.analyzer.growth.formula import is_over
from scalejudge.analyzer.modeling import fit, summarise
from scalejudge.analyzer.modeling.expansion import expand
from scalejudge.analyzer.modeling.guided import Prior, fit_guided
from scalejudge.analyzer.prediction.basis import Basis, Guide
from scalejudge.analyzer.prediction.measurements import START_AND_END, Measurements
from scalejudge.analyzer.prediction.network import Traffic

# Nats by which a model with more evidence behind it may lose to time alone, and still be chosen.
NEAR_SCORE = 2.0


class TimeFits:
    def __init__(self, data: Measurements, traffic: Traffic) -> None:
        self.data, self._traffic, design = data, traffic, data.design
        self.measured = data.metrics["time"].maximum
        self.samples = summarise(design, np.where(data.oversubscribed, np.nan, self.measured))

        self.priors: list[Prior | None] = []
        self.guides: list[Guide | None] = []
        for region in range(len(data.regions)):
            prior, guide = self._prior(region)
            self.priors.append(prior)
            self.guides.append(guide)
        self.allowed = np.ones((len(data.regions), design.dimensions), dtype=bool)
        is_free = np.ones((len(data.regions), 1), dtype=bool)
        if data.counts_only:
            is_free[:, 0] = [
                guide not in (Guide.BLOCKS, Guide.TRAFFIC) and not data.is_uncounted(region)
                for region, guide in enumerate(self.guides)
            ]
            if design.ranks is not None:
                self.allowed[:, design.ranks] = False
        self.alone = fit(design, self.samples.keeping(is_free), allowed=self.allowed)
        self.guided = fit_guided(design, self.samples, self.priors)
        self.unguided = self._unguided()
        self.restricted = self._without_irrelevant_parameters()

    def _prior(self, region: int) -> tuple[Prior | None, Guide | None]:
        data, expected = self.data, self.data.expected[region]
        here = data.regions[region]
        if data.polls[region] or here.name in START_AND_END or here.foreign_calls:
            return None, None
        if data.regions[region].kind == "mpi" and data.counted(region):
            return self._traffic_prior(region), Guide.TRAFFIC
        if blocks := data.model("blocks", region):
            if data.is_threaded(region) and (name := data.experiment.thread_parameter):
                each = {single(len(data.parameters), data.parameters.index(name), PmnfFactor(-1)): 1.0}
                if shared := multiply(blocks.terms, each):  # Amdahl's law
                    return Prior((shared, blocks.terms), log_error([blocks])), Guide.BLOCKS
            return Prior((blocks.terms,), log_error([blocks])), Guide.BLOCKS
        if expected and expected.expr and is_over(expected.expr, data.parameters):
            expanded = expand(expected.expr, data.parameters)
            if expanded and all(np.isfinite(data.design.evaluate(part)).all() for part in expanded):
                return Prior(expanded, (0.0,) * (1 + len(data.design.targets))), Guide.EXPECTATION
        return None, None

    def _traffic_prior(self, region: int) -> Prior:
        # A wait for a non-blocking collective takes that collective's steps.
        messages = self._traffic.messages(region, self._traffic.carrier(region))
        traffic = self._traffic.bytes(region)
        calls = self.data.model("visits", region)
        parts = [messages, combine((1.0, model.terms) for model in traffic)]
        if calls and calls.terms != messages:
            parts.append(calls.terms)
        return Prior(
            tuple(part for part in parts if part), log_error([*traffic, calls] if calls else traffic)
        )

    def _without_prior(self, values: Array, alone: list[Model | None]) -> list[tuple[Model, Basis] | None]:
        """Where the work was not counted the visits still were, and the time of one may be simpler."""
        data = self.data
        results: list[tuple[Model, Basis] | None] = [
            (model, Basis.ALONE) if model else None for model in alone
        ]
        visits = [
            None if prior or data.polls[r] or alone[r] is None else data.model("visits", r)
            for r, prior in enumerate(self.priors)
        ]
        useful = [
            bool(m and (data.counts_only or (m.residual < ROUGH_RESIDUAL and m.varying_terms)))
            for m in visits
        ]
        if not any(useful):
            return results
        counts = data.metrics["visits"].maximum
        usable = np.array(useful)[:, None] & (counts > 0) & ~data.oversubscribed
        fitted = fit(
            data.design,
            summarise(data.design, np.where(usable, values / counts, np.nan)),
            allowed=self.allowed,
        )
        for region, (each, count, other) in enumerate(zip(fitted, visits, alone, strict=True)):
            model = each.times(count) if each and count else None
            if model and other and (data.counts_only or model.score < other.score + NEAR_SCORE):
                results[region] = model, Basis.BY_VISIT
        return results

    def _unguided(self) -> list[tuple[Model, Basis] | None]:
        """The slowest rank's time is erratic; the mean over ranks shows the same shape with less noise."""
        design, mean = self.data.design, self.data.metrics["time"].mean
        if mean is None or self.data.counts_only or not (self.measured > 1.001 * mean).any():
            return self._without_prior(self.measured, self.alone)
        mean = np.where(self.data.oversubscribed, np.nan, mean)
        shapes = self._without_prior(mean, fit(design, summarise(design, mean)))
        priors = [
            Prior((shape[0].terms,), log_error([shape[0]])) if shape and not shape[0].misfit else None
            for shape in shapes
        ]
        results: list[tuple[Model, Basis] | None] = [
            (model, Basis.ALONE) if model else None for model in self.alone
        ]
        for region, (guided, alone) in enumerate(
            zip(fit_guided(design, self.samples, priors), self.alone, strict=True)
        ):
            if guided and alone:
                best = min(guided.steady, guided.growing or guided.steady, key=lambda model: model.score)
                if best.score < alone.score + NEAR_SCORE:
                    results[region] = best, Basis.BY_MEAN
        return results

    def _without_irrelevant_parameters(self) -> list[Model | None]:
        """For regions without a prior, where the code proves that some parameter cannot matter."""
        data = self.data
        allowed = np.ones((len(data.regions), len(data.parameters)), dtype=bool)
        for region, expected in enumerate(data.expected if not data.counts_only else ()):
            if expected and expected.affected_by is not None and not self.priors[region]:
                waits = data.regions[region].kind == "mpi" or data.polls[region]
                allowed[region] = [waits or name in expected.affected_by for name in data.parameters]
        return fit(
            data.design, self.samples.keeping((~allowed).sum(axis=1, keepdims=True) > 0), allowed=allowed
        )

    def work(self) -> Array:
        """Regions by points: what each region's time should be proportional to; NaN where unknown."""
        data, size = self.data, self.data.design.size
        work = np.full(self.samples.mean.shape, np.nan)
        for region, guided in enumerate(self.guided):
            if data.polls[region]:
                work[region] = 1.0
            elif self.guides[region] is Guide.BLOCKS:
                work[region] = data.samples[data.work_metric(region)].mean[region]
            elif guided:
                work[region] = data.design.evaluate(guided.steady.terms)[:size]
        return work

    def fits_prior(self, region: int) -> bool:
        alone, guided = self.alone[region], self.guided[region]
        return guided is not None and (alone is None or guided.steady.score < alone.score + DECISIVE_SCORE)


def log_error(models: list[Model]) -> tuple[float, ...]:
    """The standard deviation, in logarithms, of the least certain count: far out, and at the targets."""

    def width(prediction: Prediction) -> float:
        if not prediction.value:
            return 0.0
        return (
            math.log(max(prediction.high / prediction.value, prediction.value / max(prediction.low, 1e-300)))
            / 1.645
        )

    places = zip(*((model.far, *model.predictions) for model in models), strict=True)
    return tuple(min(max(map(width, predictions)), 3.0) for predictions in places)
