"""Chooses the basis of each region's model of time: the times themselves, its blocks, or the network."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from scalejudge.analyzer.data.model import Model, weighted_sum
from scalejudge.analyzer.data.network import Network
from scalejudge.analyzer.data.prediction import Prediction
from scalejudge.analyzer.data.thresholds import DECISIVE_SCORE
from scalejudge.analyzer.modeling import cluster_laws, fit, summarise
from scalejudge.analyzer.modeling.guided import fit_guided
from scalejudge.analyzer.prediction.basis import Basis, Guide
from scalejudge.analyzer.prediction.blocks import BlockCosts
from scalejudge.analyzer.prediction.libraries import LibraryCosts
from scalejudge.analyzer.prediction.measurements import Measurements
from scalejudge.analyzer.prediction.network import Traffic
from scalejudge.analyzer.prediction.times import NEAR_SCORE, TimeFits


class TimeModel(NamedTuple):
    model: Model
    basis: Basis


class TimeModels:
    def __init__(self, data: Measurements, network: Network) -> None:
        self.data, self.traffic = data, Traffic(data, network)
        self.network = self.traffic.network
        self.fits, self.blocks = TimeFits(data, self.traffic), BlockCosts(data, self.network.block)
        self.libraries = LibraryCosts(data, self.blocks.cost)

    def choose(self, region: int, cost_grows: bool) -> TimeModel | None:
        """`cost_grows` if a unit of its work takes ever longer, which no fixed price would show."""
        return (
            (None if cost_grows else self._at_known_prices(region))
            or (self._with_growing_cost(region) if cost_grows else None)
            or (self._from_counts(region) if self.data.counts_only else None)
            or (None if cost_grows else self._shaped_by_work(region))
            or self._from_times(region)
        )

    def _at_known_prices(self, region: int) -> TimeModel | None:
        guide = self.fits.guides[region]
        if self.network.source == "assumed":
            return None
        if guide is Guide.TRAFFIC:
            return TimeModel(self.traffic.time(region), Basis.NETWORK)
        if guide is Guide.BLOCKS and self.network.block:
            return TimeModel(self.blocks.at_given_cost(region, self.network.block), Basis.GIVEN_BLOCK_COST)
        return None

    def _with_growing_cost(self, region: int) -> TimeModel | None:
        alone, guided = self.fits.alone[region], self.fits.guided[region]
        if guided is None or guided.growing is None or (self.data.counts_only and guided.growing.misfit):
            return None
        if self.data.counts_only or alone is None or guided.growing.score < alone.score + NEAR_SCORE:
            return TimeModel(guided.growing, Basis.GROWING_COST)
        return None

    def _from_counts(self, region: int) -> TimeModel | None:
        prior = self.fits.priors[region]
        if prior and self.data.regions[region].kind == "mpi":
            return TimeModel(self.traffic.time(region), Basis.NETWORK)
        if self.fits.guides[region] is Guide.BLOCKS:
            # Time that its blocks do not explain may follow other work, as that of copies and page faults
            # does.
            uncounted = self.libraries.time(region) if self.blocks.is_mostly_uncounted(region) else None
            if uncounted and uncounted.grows:
                counted = self.blocks.at_given_cost(region, self.blocks.cost)
                return TimeModel(
                    weighted_sum(self.data.parameters, [(1.0, counted), (1.0, uncounted.model)]),
                    uncounted.basis,
                )
            return TimeModel(self.blocks.time(region), Basis.BLOCK_COST)
        if self.data.is_uncounted(region) and (found := self.libraries.time(region, prior)):
            return TimeModel(found.model, found.basis)
        return None

    def _shaped_by_work(self, region: int) -> TimeModel | None:
        guided, unguided = self.fits.guided[region], self.fits.unguided[region]
        if guided is None:
            return None
        if self.fits.fits_prior(region) or self.data.counts_only:
            return TimeModel(guided.steady, Basis.GUIDED)
        if unguided is None:
            return None
        # Time does not follow the work, yet no trend is proved: either model may be the right one.
        free, basis = unguided
        if self.fits.guides[region] is Guide.BLOCKS and free.far.value > guided.steady.far.value:
            return TimeModel(_spanning(guided.steady, free), Basis.GUIDED)
        return TimeModel(_spanning(free, guided.steady), basis)

    def _from_times(self, region: int) -> TimeModel | None:
        fits = self.fits
        restricted, alone, unguided = fits.restricted[region], fits.alone[region], fits.unguided[region]
        if restricted and alone and restricted.score < alone.score + DECISIVE_SCORE:
            return TimeModel(restricted, Basis.RESTRICTED)
        if unguided is None:
            return self._from_disturbed_runs(region)
        model, basis = unguided
        if basis.rests_on_time_alone and cluster_laws.applies(self.data.design) and not self.data.counts_only:
            model = cluster_laws.as_clusters_go(self.data.design, fits.samples, region, model)
            basis = Basis.LAW if model.measured else basis
        return TimeModel(model, basis)

    def _from_disturbed_runs(self, region: int) -> TimeModel | None:
        """Only an upper limit: the ranks shared the cores."""
        design = self.data.design
        samples = summarise(design, self.data.least_disturbed(self.fits.measured[region : region + 1]))
        (guided,) = fit_guided(design, samples, [self.fits.priors[region]])
        model = guided.steady if guided else fit(design, samples)[0]
        if model is None:
            return None
        predictions = tuple(prediction._replace(low=0.0) for prediction in model.predictions)
        return TimeModel(replace(model, predictions=predictions, misfit=None), Basis.DISTURBED)


def _spanning(model: Model, second: Model) -> Model:
    pairs = zip(model.predictions, (other.value for other in second.predictions), strict=True)
    spans = (Prediction(own.value, min(own.low, other), max(own.high, other)) for own, other in pairs)
    return replace(model, predictions=tuple(spans))
