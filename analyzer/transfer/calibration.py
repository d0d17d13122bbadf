"""How much longer computation, latency and bandwidth take on the other machine, with intervals."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.prediction import Prediction
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.transfer.composition import RESOURCES, Snapshot, TimeComposition, mean_times

# Standard deviations, in logarithms.
_BETWEEN_MACHINES = 1.0  # of a resource's factor, before any run
_BETWEEN_REGIONS = 0.15  # of a region's own factor, beside its resources'
_LEAST_NOISE = 0.05  # of one region in one run
_FORM = 0.03  # what three factors leave out, at a point that was not run
_DRIFT = 0.15  # the same for each e-fold in p beyond the new runs, since no two networks fill up alike
_STAND_IN = 0.1  # the same where the study's models stood in for a run
_LEAST_SHARE, _MOST_REGIONS, _DRAWS = 0.002, 100, 1000


@dataclass(frozen=True)
class _Observations:
    """One for each region that matters, in each run."""

    region: list[int]
    fractions: Array
    log_ratio: Array
    share: Array


class Calibration:
    def __init__(self, composition: TimeComposition, runs: Experiment) -> None:
        self.composition, self.warnings = composition, list[str]()
        self._snapshots: list[Snapshot] = []  # of the study, where the new runs were made
        seen = self._observe(runs)
        self._own = sorted(set(seen.region))
        member = np.array(seen.region)[:, None] == np.array(self._own)
        prior = np.array([_BETWEEN_MACHINES] * len(RESOURCES) + [_BETWEEN_REGIONS] * len(self._own))

        def errors(logs: Array) -> Array:
            resources, own = np.split(logs, [len(RESOURCES)])
            return np.asarray(np.log(seen.fractions @ np.exp(resources)) + member @ own - seen.log_ratio)

        spread = np.sqrt(1 + 0.02 / seen.share)  # a short region's time is less sure
        noise, logs = _LEAST_NOISE, np.zeros(len(prior))
        for _ in range(3):
            sigma = noise * spread
            fit = least_squares(lambda x, s=sigma: np.concatenate([errors(x) / s, x / prior]), logs)
            covariance = np.linalg.inv(fit.jac.T @ fit.jac)
            data = fit.jac[: len(sigma)]
            freedom, logs = len(sigma) - np.trace(data @ covariance @ data.T), fit.x
            # One pseudo-observation at twice the least noise keeps a single run from looking exact.
            squares = ((errors(logs) / spread) ** 2).sum() + (2 * _LEAST_NOISE) ** 2
            noise = max(float(np.sqrt(squares / (freedom + 1))), _LEAST_NOISE)
        random = np.random.default_rng(0)
        draws = np.vstack([logs, random.multivariate_normal(logs, covariance, _DRAWS)])  # the likeliest first
        self._resources = np.exp(draws[:, : len(RESOURCES)])
        self._own_factors = np.exp(draws[:, len(RESOURCES) :])
        self._normal = np.vstack([np.zeros(2), random.standard_normal((_DRAWS, 2))])
        self.noise = noise

    def _observe(self, runs: Experiment) -> _Observations:
        composition, times = self.composition, mean_times(runs)
        by_id = {region.id: row for row, region in enumerate(runs.regions)}
        by_path = {region.callpath: row for row, region in enumerate(runs.regions)}
        rows = [by_id.get(region.id, by_path.get(region.callpath, -1)) for region in composition.regions]
        found = []
        for column, run in enumerate(runs.runs):
            if run.oversubscribed:
                self.warnings.append(f"{run.origin} had more ranks than cores, so its times are not used")
                continue
            self._snapshots.append(before := composition.at(run.point))
            after, fractions = np.append(times[:, column], 0.0)[rows], composition.fractions(before)
            if after.sum() < 0.8 * times[:, column].sum():
                raise InputError(
                    f"{run.origin}: much of its time is in regions that the study lacks; is it the same code?"
                )
            if not before.is_measured:
                self.warnings.append(f"the study has no run like {run.origin}, so its models stand in there")
            share = np.minimum(before.mean / max(before.mean.sum(), 1e-300), after / max(after.sum(), 1e-300))
            found += [
                (row, fractions[row], np.log(after[row] / before.mean[row]), share[row])
                for row in np.argsort(-share)[:_MOST_REGIONS].tolist()
                if share[row] >= _LEAST_SHARE
            ]
        if not found:
            raise InputError(f"{runs.runs[0].origin}: no run on the new machine has a time that can be used")
        region, *columns = zip(*found, strict=True)
        return _Observations(list(region), *map(np.array, columns))

    def factors(self) -> dict[str, Prediction | None]:
        """None for a resource about which the runs say next to nothing."""
        return {
            name: _summary(draws) if np.log(draws).std() < 0.6 * _BETWEEN_MACHINES else None
            for name, draws in zip(RESOURCES, self._resources.T, strict=True)
        }

    def _draws(self, at: Snapshot) -> Array:
        """Draws by regions, of the factor on each one's time."""
        own = np.repeat(np.exp(_BETWEEN_REGIONS * self._normal[:, :1]), len(at.mean), axis=1)
        own[:, self._own] = self._own_factors
        ranks = [each.ranks for each in self._snapshots]
        beyond = max(math.log(at.ranks / max(ranks)), math.log(min(ranks) / at.ranks), 0)
        stood_in = 0.0 if all(each.is_measured for each in self._snapshots) else _STAND_IN
        form = np.exp(math.hypot(_FORM, self.noise / 2, _DRIFT * beyond, stood_in) * self._normal[:, 1:])
        return np.asarray(self._resources @ self.composition.fractions(at).T * own * form)

    def whole_factor(self, at: Snapshot) -> Prediction:
        return _summary(self._draws(at) @ at.mean / max(at.mean.sum(), 1e-300))

    def region_factors(self, at: Snapshot) -> list[Prediction]:
        return [_summary(draws) for draws in self._draws(at).T]


def _summary(draws: Array) -> Prediction:
    low, high = np.quantile(draws, [0.05, 0.95]).tolist()
    return Prediction(float(draws[0]), min(low, float(draws[0])), max(high, float(draws[0])))
