"""The candidate models of each region's time: from time alone, and shaped by the work.

Where times must come from counts:

- function: blocks, at their cost in the undisturbed runs, or 3 times the program's usual cost if that is
  less; at least 1.5 times either way.
- library call: its expectation; or else the work around it, at the ratio of the undisturbed runs; a tenth
  to 3 times, without an expectation.
- MPI call: its calls and bytes on the network, plus any waiting that the blocks prove; the network's.
- whole run: the critical path; without a clock, the sum of each region's busiest rank, which overstates it;
  the sum of theirs.
"""

from __future__ import annotations

import math
import re
from dataclasses import replace
from functools import cached_property

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.metrics import THREAD_BLOCKS
from scalejudge.analyzer.data.model import Model, weighted_sum
from scalejudge.analyzer.data.network import Network
from scalejudge.analyzer.data.normal_form import UNIT, Factor, Polynomial, combine, multiply, single
from scalejudge.analyzer.data.prediction import Prediction
from scalejudge.analyzer.data.thresholds import DECISIVE_SCORE, ROUGH_RESIDUAL
from scalejudge.analyzer.growth import mpi_costs
from scalejudge.analyzer.growth.formula import is_over
from scalejudge.analyzer.modeling import fit, summarise
from scalejudge.analyzer.modeling.guided import Prior, fit_guided
from scalejudge.analyzer.modeling.samples import quantile
from scalejudge.analyzer.verdicts.basis import Basis, Guide
from scalejudge.analyzer.verdicts.expansion import expand
from scalejudge.analyzer.verdicts.refining import refined
from scalejudge.analyzer.verdicts.study import START_AND_END, Study

COUNTS_RANGE = 1.5  # the cost of a block changes at least this much between a laptop run and a large one
_GUESSED_BLOCK_COST = 1e-9
_UNCOUNTED_RANGE = (0.1, 3.0)  # for a library call, whose size may change with p unseen
_SIMPLER = 0.1  # scatter, in logarithms, by which a later shape must win
_DEAR_BLOCK = 3.0  # times the usual cost; more is spent outside the blocks, in the C library or the kernel
# Nats by which a model with more evidence behind it may lose to time alone, and still be chosen.
_NEAR_SCORE, _NEAR_SCORE_OF_MEANS = 2.0, 3.0
_FEWEST_RANK_COUNTS = 3  # with a core for each rank; two times lie on any curve
_LATENCY_FACTORS = {"1": UNIT, "log2(p)": Factor(0, 1), "p": Factor(1)}


class Timing:
    def __init__(self, study: Study, network: Network) -> None:
        self.study, design = study, study.design
        self.network = refined(network, study)
        self.measured = study.metrics["time"].maximum
        self.samples = summarise(design, np.where(study.oversubscribed, np.nan, self.measured))
        points = study.experiment.points()
        self.rank_counts = np.ones(len(points)) if design.ranks is None else points[:, design.ranks]
        undisturbed = np.unique(self.rank_counts[~study.oversubscribed])
        self.counts_only = bool(study.oversubscribed.any()) and len(undisturbed) < _FEWEST_RANK_COUNTS

        self.priors: list[Prior | None] = []
        self.guides: list[Guide | None] = []
        for region in range(len(study.regions)):
            prior, guide = self._prior(region)
            self.priors.append(prior)
            self.guides.append(guide)
        self.allowed = np.ones((len(study.regions), design.dimensions), dtype=bool)
        is_free = np.ones((len(study.regions), 1), dtype=bool)
        if self.counts_only:
            is_free[:, 0] = [
                guide not in (Guide.BLOCKS, Guide.TRAFFIC) and not self._is_uncounted(region)
                for region, guide in enumerate(self.guides)
            ]
            if design.ranks is not None:
                self.allowed[:, design.ranks] = False
        self.alone = fit(design, self.samples.keeping(is_free), allowed=self.allowed)
        self.guided = fit_guided(design, self.samples, self.priors)
        self.unguided = self._unguided()
        self.restricted = self._without_irrelevant_parameters()

    def _prior(self, region: int) -> tuple[Prior | None, Guide | None]:
        study, expected = self.study, self.study.expected[region]
        here = study.regions[region]
        if study.polls[region] or here.name in START_AND_END or here.foreign_calls:
            return None, None
        if study.regions[region].kind == "mpi" and study.counted(region):
            messages, traffic = self._messages(region), self._traffic(region)
            calls = study.model("visits", region)
            parts = [messages, combine((1.0, model.terms) for model in traffic)]
            if calls and calls.terms != messages:
                parts.append(calls.terms)
            error = doubt(traffic + ([calls] if calls else []))
            return Prior(tuple(part for part in parts if part), error), Guide.TRAFFIC
        if blocks := study.model("blocks", region):
            if self._is_threaded(region) and (name := study.experiment.thread_parameter):
                each = {single(len(study.parameters), study.parameters.index(name), Factor(-1)): 1.0}
                if shared := multiply(blocks.terms, each):  # Amdahl's law
                    return Prior((shared, blocks.terms), doubt([blocks])), Guide.BLOCKS
            return Prior((blocks.terms,), doubt([blocks])), Guide.BLOCKS
        if expected and expected.expr and is_over(expected.expr, study.parameters):
            expanded = expand(expected.expr, study.parameters)
            if expanded and all(np.isfinite(study.design.evaluate(part)).all() for part in expanded):
                return Prior(expanded, (0.0,) * (1 + len(study.design.targets))), Guide.EXPECTATION
        return None, None

    def _is_threaded(self, region: int) -> bool:
        busiest = self.study.metrics.get(THREAD_BLOCKS)
        return busiest is not None and bool(
            (busiest.maximum[region] < self.study.metrics["blocks"].maximum[region]).any()
        )

    def _work_metric(self, region: int) -> str:
        """A region lasts as long as its busiest thread works."""
        return THREAD_BLOCKS if self._is_threaded(region) else "blocks"

    def _messages(self, region: int) -> Polynomial:
        study = self.study
        calls = study.model("visits", region)
        if calls is None or study.design.ranks is None:
            return calls.terms if calls else {}
        # A wait for a non-blocking collective takes that collective's steps.
        carrier = self.carrier(region)
        factor = _LATENCY_FACTORS[
            mpi_costs.latency(study.regions[region if carrier is None else carrier].name)
        ]
        latency = {single(len(study.parameters), study.design.ranks, factor): 1.0}
        return multiply(calls.terms, latency) or calls.terms

    def carrier(self, region: int) -> int | None:
        """Whose bytes a call moves. A wait moves those of the nearest non-blocking calls in the tree."""
        study = self.study
        if study.model("bytes", region):
            return region
        above = (
            study.tree.parents[region] if mpi_costs.completes_requests(study.regions[region].name) else None
        )
        while above is not None and above not in self._posted:
            above = study.tree.parents[above]
        return None if above is None else self._posted[above]

    def is_simulators_own(self, region: int) -> bool:
        """SimGrid has no tree for scans and non-blocking collectives: every rank messages every other."""
        study, carrier = self.study, self.carrier(region)
        if study.regions[region].kind != "mpi" or not any(run.simulated for run in study.experiment.runs):
            return False
        calls, parent = [region], study.tree.parents[region]
        if mpi_costs.completes_requests(study.regions[region].name) and parent is not None:
            near = [*study.tree.children[parent], *filter(None, [carrier])]
            calls = [call for call in near if study.regions[call].name.startswith("MPI_I")]
        names = (study.regions[call].name for call in calls)
        return any(
            mpi_costs.latency(n) == "log2(p)" and re.match("MPI_(I(?!nter)|Scan|Exscan)", n) for n in names
        )

    @cached_property
    def _posted(self) -> dict[int, int]:
        """For each region, the non-blocking call below it that moves most."""
        study, found = self.study, dict[int, int]()
        calls = [
            (model.far.value, index)
            for index, region in enumerate(study.regions)
            if region.name.startswith("MPI_I") and (model := study.model("bytes", index))
        ]
        for _, index in sorted(calls, reverse=True):
            above = study.tree.parents[index]
            while above is not None and above not in found:
                found[above], above = index, study.tree.parents[above]
        return found

    def _traffic(self, region: int) -> list[Model]:
        carrier = self.carrier(region)
        return [] if carrier is None else list(filter(None, [self.study.model("bytes", carrier)]))

    def _without_prior(self, values: Array, alone: list[Model | None]) -> list[tuple[Model, Basis] | None]:
        """Where the work was not counted the visits still were, and the time of one may be simpler."""
        study = self.study
        results: list[tuple[Model, Basis] | None] = [
            (model, Basis.ALONE) if model else None for model in alone
        ]
        visits = [
            None if prior or study.polls[r] or alone[r] is None else study.model("visits", r)
            for r, prior in enumerate(self.priors)
        ]
        useful = [
            bool(m and (self.counts_only or (m.residual < ROUGH_RESIDUAL and m.varying_terms)))
            for m in visits
        ]
        if not any(useful):
            return results
        counts = study.metrics["visits"].maximum
        usable = np.array(useful)[:, None] & (counts > 0) & ~study.oversubscribed
        fitted = fit(
            study.design,
            summarise(study.design, np.where(usable, values / counts, np.nan)),
            allowed=self.allowed,
        )
        for region, (each, count, rival) in enumerate(zip(fitted, visits, alone, strict=True)):
            model = each.times(count) if each and count else None
            if model and rival and (self.counts_only or model.score < rival.score + _NEAR_SCORE):
                results[region] = model, Basis.BY_VISIT
        return results

    def _unguided(self) -> list[tuple[Model, Basis] | None]:
        """The slowest rank's time is erratic; the mean over ranks shows the same shape with less noise."""
        design, mean = self.study.design, self.study.metrics["time"].mean
        if mean is None or self.counts_only or not (self.measured > 1.001 * mean).any():
            return self._without_prior(self.measured, self.alone)
        mean = np.where(self.study.oversubscribed, np.nan, mean)
        shapes = self._without_prior(mean, fit(design, summarise(design, mean)))
        priors = [
            Prior((shape[0].terms,), doubt([shape[0]])) if shape and not shape[0].misfit else None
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
                if best.score < alone.score + _NEAR_SCORE_OF_MEANS:
                    results[region] = best, Basis.BY_MEAN
        return results

    def _without_irrelevant_parameters(self) -> list[Model | None]:
        """For regions without a prior, where the code proves that some parameter cannot matter."""
        study = self.study
        allowed = np.ones((len(study.regions), len(study.parameters)), dtype=bool)
        for region, expected in enumerate(study.expected if not self.counts_only else ()):
            if expected and expected.affected_by is not None and not self.priors[region]:
                waits = study.regions[region].kind == "mpi" or study.polls[region]
                allowed[region] = [waits or name in expected.affected_by for name in study.parameters]
        return fit(
            study.design, self.samples.keeping((~allowed).sum(axis=1, keepdims=True) > 0), allowed=allowed
        )

    def work(self) -> Array:
        """Regions by points: what each region's time should be proportional to; NaN where unknown."""
        study, size = self.study, self.study.design.size
        work = np.full(self.samples.mean.shape, np.nan)
        for region, guided in enumerate(self.guided):
            if study.polls[region]:
                work[region] = 1.0
            elif self.guides[region] is Guide.BLOCKS:
                work[region] = study.samples[self._work_metric(region)].mean[region]
            elif guided:
                work[region] = study.design.evaluate(guided.steady.terms)[:size]
        return work

    def fits_prior(self, region: int) -> bool:
        alone, guided = self.alone[region], self.guided[region]
        return guided is not None and (alone is None or guided.steady.score < alone.score + DECISIVE_SCORE)

    def choose(self, region: int, bottleneck: bool) -> tuple[Model, Basis] | None:
        """The model to report, and what it rests on."""
        alone, guided, guide = self.alone[region], self.guided[region], self.guides[region]
        unguided = self.unguided[region]
        if self.network.source != "assumed" and not bottleneck and self.priors[region]:
            if guide is Guide.TRAFFIC:
                return self.on_network(region), Basis.NETWORK
            if guide is Guide.BLOCKS and self.network.block:
                return self._at_given_cost(region, self.network.block), Basis.GIVEN_BLOCK_COST
        growing = guided.growing if guided and bottleneck else None
        if growing and (self.counts_only or alone is None or growing.score < alone.score + _NEAR_SCORE):
            return growing, Basis.GROWING_COST
        if self.counts_only and self.priors[region]:
            if self.study.regions[region].kind == "mpi":
                return self.on_network(region), Basis.NETWORK
            if guide is Guide.BLOCKS:
                return self._from_blocks(region), Basis.BLOCK_COST
        if self.counts_only and self._is_uncounted(region) and (model := self._like_counted_work(region)):
            return model, Basis.NEARBY_WORK
        if guided and not bottleneck and (self.fits_prior(region) or self.counts_only):
            return guided.steady, Basis.GUIDED
        if guided and unguided and not bottleneck:
            # Time does not follow the work, yet no trend is proved: either model may be the right one.
            if guide is Guide.BLOCKS and unguided[0].far.value > guided.steady.far.value:
                return _spanning(guided.steady, unguided[0]), Basis.GUIDED
            return _spanning(unguided[0], guided.steady), unguided[1]
        restricted = self.restricted[region]
        if restricted and alone and restricted.score < alone.score + DECISIVE_SCORE:
            return restricted, Basis.RESTRICTED
        return unguided or self._from_disturbed_runs(region)

    def _at_given_cost(self, region: int, cost: float) -> Model:
        blocks = self.study.model(
            THREAD_BLOCKS if self.study.model(THREAD_BLOCKS, region) else "blocks", region
        )
        assert blocks is not None
        return weighted_sum(self.study.parameters, [(cost, blocks)])

    def on_network(self, region: int, is_in_chain: bool = False) -> Model:
        """A chain's own length holds its messages' time on the wire."""
        study, price = self.study, self.network.price(self.study.regions[region].name)
        if is_in_chain and mpi_costs.is_point_to_point(study.regions[region].name):
            price = price._replace(step=self.network.overhead)
        calls, messages = study.model("visits", region), self._messages(region)
        parts = [(price.byte, model) for model in self._traffic(region) if price.byte]
        if calls:
            factors = study.design.evaluate(messages) / np.maximum(study.design.evaluate(calls.terms), 1e-300)
            far, *targets = np.maximum(factors[study.design.size :], 0).tolist()
            predictions = tuple(each.scaled(by) for each, by in zip(calls.predictions, targets, strict=True))
            steps = replace(calls, terms=messages, far=calls.far.scaled(far))
            parts.append((price.step, replace(steps, predictions=predictions)))
        return weighted_sum(study.parameters, parts, *self.network.doubt)

    def _least_disturbed(self, values: Array) -> Array:
        """Each series in its undisturbed runs, or else in those with the fewest ranks."""
        load = np.where(np.isfinite(values), np.where(self.study.oversubscribed, self.rank_counts, 0), np.inf)
        return np.where(load == load.min(axis=-1, keepdims=True), values, np.nan)

    def _from_blocks(self, region: int) -> Model:
        study = self.study
        metric = self._work_metric(region) if study.model(THREAD_BLOCKS, region) else "blocks"
        model, counts = study.model(metric, region), study.metrics[metric].maximum[region]
        assert model is not None
        costs = self._least_disturbed(self.measured[region] / np.where(counts > 0, counts, np.nan))
        known = np.isfinite(costs)
        if not known.any():
            return weighted_sum(study.parameters, [(_GUESSED_BLOCK_COST, model)], 0.1, 10.0)
        # The larger runs have the least overhead in their cost a block.
        costs = costs[known & (counts >= np.median(counts[known]))]
        disturbed = bool(study.oversubscribed[known].any())
        cost = float(quantile(costs, 0.25 if disturbed else 0.5))
        low = min(costs.min() / cost if cost else 1.0, 1 / COUNTS_RANGE) / (3 if disturbed else 1)
        high = min(max(costs.max() / cost if cost else 1.0, COUNTS_RANGE), 4.0)
        parts, visits = [(cost, model)], study.model("visits", region)
        usual, measured = _DEAR_BLOCK * self.usual_cost, counts[known]
        if visits and cost > usual > 0 and not self._follows(self.measured[region][known], measured):
            blocks_a_visit = float(np.median(measured / study.metrics["visits"].maximum[region][known]))
            parts = [(usual, model), ((cost - usual) * blocks_a_visit, visits)]
        return weighted_sum(study.parameters, parts, low, high)

    @property
    def block_cost(self) -> float:
        return self.network.block or self.usual_cost or _GUESSED_BLOCK_COST

    @cached_property
    def usual_cost(self) -> float:
        """Of a block, over the whole program; 0 if none were counted."""
        if "blocks" not in self.study.metrics:
            return 0.0
        blocks = np.where(self.study.oversubscribed, np.nan, self.study.metrics["blocks"].maximum)
        blocks[~(blocks > 0) | ~np.isfinite(self.measured) | np.array(self.study.polls)[:, None]] = np.nan
        largest = np.nansum(blocks, axis=0).argmax()
        return float(
            np.nansum(self.measured[blocks[:, largest] > 0, largest]) / max(np.nansum(blocks[:, largest]), 1)
        )

    @staticmethod
    def _follows(times: Array, blocks: Array) -> bool:
        """Whether the runs show that the time rises with the blocks."""
        most, least = blocks.argmax(), blocks.argmin()
        return bool(blocks[most] > 2 * blocks[least] and times[most] > 1.5 * times[least])

    def _is_uncounted(self, region: int) -> bool:
        study = self.study
        return study.regions[region].kind == "library" and study.model("visits", region) is not None

    @cached_property
    def _heaviest(self) -> int | None:
        blocks = self.study.samples.get("blocks")
        return (
            None if blocks is None else int((blocks.mean.sum(axis=1) * ~np.array(self.study.polls)).argmax())
        )

    def _like_counted_work(self, region: int) -> Model | None:
        """A library call's size is not counted, and two rank counts cannot show its growth.

        So it takes the shape of its expectation, or else of the counted work that its times follow best.
        """
        study, design = self.study, self.study.design
        callers = (
            study.model("blocks", r) for r in (study.tree.parents[region], self._heaviest) if r is not None
        )
        shapes = [model for model in (study.model("visits", region), *callers) if model]
        if prior := self.priors[region]:
            terms = combine((1.0, part) for part in prior.parts)
            far, *targets = (Prediction(v, v, v) for v in design.evaluate(terms)[design.size :].tolist())
            shapes = [Model(study.parameters, terms, tuple(targets), far)]
        times = self._least_disturbed(self.measured[region])
        fits = []
        for number, shape in enumerate(shapes):
            work = design.evaluate(shape.terms)[design.point_of_run]
            usable = np.isfinite(times) & (times > 0) & (work > 0)
            if usable.any():
                costs = times[usable] / work[usable]
                fits.append((np.log(costs).std() + _SIMPLER * number, number, times[usable], work[usable]))
        if not fits:
            return None
        _, number, times, work = min(fits, key=lambda each: each[:2])
        cost, visits = float(times[work.argmax()] / work.max()), study.model("visits", region)
        parts = [(cost, shapes[number])]
        if visits and cost > self.usual_cost > 0 and not self._follows(times, work):
            # As yet the time is that of the call and of the clock.
            each = float(
                np.nanmedian(
                    self._least_disturbed(self.measured[region] / study.metrics["visits"].maximum[region])
                )
            )
            parts = [(self.usual_cost, shapes[number]), (each, visits)]
        return weighted_sum(study.parameters, parts, *_UNCOUNTED_RANGE)

    def _from_disturbed_runs(self, region: int) -> tuple[Model, Basis] | None:
        """Only an upper limit: the ranks took turns on the cores."""
        design = self.study.design
        samples = summarise(design, self._least_disturbed(self.measured[region : region + 1]))
        (guided,) = fit_guided(design, samples, [self.priors[region]])
        model = guided.steady if guided else fit(design, samples)[0]
        if model is None:
            return None
        predictions = tuple(prediction._replace(low=0.0) for prediction in model.predictions)
        return replace(model, predictions=predictions, misfit=None), Basis.DISTURBED


def _spanning(model: Model, rival: Model) -> Model:
    pairs = zip(model.predictions, (other.value for other in rival.predictions), strict=True)
    spans = (Prediction(own.value, min(own.low, other), max(own.high, other)) for own, other in pairs)
    return replace(model, predictions=tuple(spans))


def doubt(models: list[Model]) -> tuple[float, ...]:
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
