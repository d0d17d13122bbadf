"""Fits times to their own values, allowing for a change of regime or one outlying point."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from scalejudge.analyzer.data.arrays import Array, Indices, Mask
from scalejudge.analyzer.data.model import Model
from scalejudge.analyzer.data.normal_form import Polynomial
from scalejudge.analyzer.modeling.codes import UNIT, code_of, decode
from scalejudge.analyzer.modeling.design import ExperimentDesign
from scalejudge.analyzer.modeling.learning import pilot_of
from scalejudge.analyzer.modeling.posterior import averaged
from scalejudge.analyzer.modeling.reach import held_out_error
from scalejudge.analyzer.modeling.samples import Samples
from scalejudge.analyzer.modeling.search import NEARLY, Hypotheses, TermSearch
from scalejudge.analyzer.modeling.solver import regress
from scalejudge.analyzer.modeling.sweeps import Sweeps

EXPONENTIAL = "the growth looks exponential"
_BATCH_POINTS = 6400
_REGIME_COST = 5.0
_OUTLIER_COST = 6.0
_TOLERATED = 0.02  # a residual that needs no explanation
_MAX_CUTS = 6
_EXPONENT_ERROR = np.array([0.0, 0.0, 0.4, 0.12, 0.03, 0.0])  # by the number of values measured


def fit(design: ExperimentDesign, samples: Samples, *, allowed: Mask | None = None) -> list[Model | None]:
    """A model for each series, or None where it has no value.

    `allowed` (series by parameters) keeps parameters out.
    """
    models: list[Model | None] = [None] * len(samples)
    measured = np.flatnonzero(samples.size > 0)
    if not len(measured):
        return models
    search = TermSearch(design)
    step = max(8, _BATCH_POINTS // max(design.size, 16))
    with np.errstate(all="ignore"):
        if len(pilot := pilot_of(measured)[:step]):
            search = _adapted(search, samples.take(pilot))
        for start in range(0, len(measured), step):
            series = measured[start : start + step]
            permitted = (
                np.ones((len(series), design.dimensions), bool) if allowed is None else allowed[series]
            )
            batch = _Batch(search, samples.take(series), permitted)
            for index, model in zip(series.tolist(), batch.models(), strict=True):
                models[index] = model
    return models


def _adapted(search: TermSearch, pilot: Samples) -> TermSearch:
    design = search.design
    pilot, allowed = _without_copies(design, pilot, design.distinct_values(pilot.present) > 1)
    return search.learnt_from(search.run(pilot, allowed, rounds=1))


@dataclass(frozen=True)
class _Attempt:
    """Some series of a batch, to be fitted again without some of their points."""

    series: Indices
    points: Mask
    cost: float
    regime: tuple[int, float] | None = None


class _Batch:
    def __init__(self, search: TermSearch, samples: Samples, allowed: Mask) -> None:
        self.search, self.design = search, search.design
        self.samples, self.allowed = samples, allowed
        self.kept = samples.present.copy()
        self.regimes: dict[int, tuple[str, float]] = {}
        self.ignored: dict[int, int] = {}
        self.fitted, self.found = self._search(np.arange(len(samples)), self.kept)

    def _search(self, series: Indices, points: Mask) -> tuple[Mask, Hypotheses]:
        samples = self.samples.take(series).keeping(points)
        allowed = self.allowed[series] & (self.design.distinct_values(samples.present) > 1)
        samples, allowed = _without_copies(self.design, samples, allowed)
        return samples.present.copy(), self.search.run(samples, allowed)

    def models(self) -> list[Model]:
        explosive = self._exponential()
        exponential = explosive >= 0
        self._try_subsets(~exponential)
        self._follow_the_end(np.flatnonzero(exponential), explosive[exponential])
        samples, solutions = self.samples.keeping(self.fitted), self.found.solutions
        distances = self.design.distances(self.kept)
        values = np.minimum(self.design.distinct_values(self.kept), len(_EXPONENT_ERROR) - 1)
        standard_error = np.sqrt(((distances * _EXPONENT_ERROR[values][:, None, :]) ** 2).sum(axis=2))
        distance = np.sqrt((distances**2).sum(axis=2))
        if self.search.diffuse:  # more candidates are plausible than were kept
            standard_error = np.hypot(standard_error, 0.5 * np.sqrt(samples.noise)[:, None] * distance)
        standard_error += 3 * distance * exponential[:, None]
        standard_error = np.hypot(standard_error, held_out_error(self.design, samples, self._columns()))
        models = averaged(self.design, samples, solutions, distance, standard_error, self._formula)
        for row in np.flatnonzero((samples.size == 1) & (self.kept.sum(axis=1) > 1) & ~exponential).tolist():
            models[row] = replace(models[row], exact=True)  # the same value in every run
        for row in np.flatnonzero(exponential).tolist():
            models[row] = replace(models[row], misfit=EXPONENTIAL)
        for row in self.regimes.keys() | self.ignored.keys():
            models[row] = replace(
                models[row], regime=self.regimes.get(row), ignored_point=self.ignored.get(row)
            )
        return models

    def _formula(self, row: int, hypothesis: int, coefficients: list[float]) -> Polynomial:
        terms = [[UNIT] * self.design.dimensions, *self.found.codes[row, hypothesis].tolist()]
        amounts = [coefficients[-1], *coefficients[:-1]]
        return {
            tuple(map(decode, term)): amount for term, amount in zip(terms, amounts, strict=True) if amount
        }

    def _columns(self) -> Array:
        """Series by terms by points: those of the likeliest hypothesis, and then its constant."""
        codes, is_used = self.found.codes[:, 0], self.found.solutions.coefficients[:, 0] != 0
        width = max(int((is_used[:, :-1].any(axis=0)).nonzero()[0].max(initial=0)) + 1, 1)
        values = self.design.term_values(codes[:, :width])[..., : self.design.size] * is_used[:, :width, None]
        return np.concatenate([values, is_used[:, -1:, None] * np.ones(self.design.size)], axis=1)

    def _exponential(self) -> Indices:
        """The parameter in which `c**x` fits a steep series clearly better than any powers; else -1."""
        samples, solutions = self.samples, self.found.solutions
        result = np.full(len(samples), -1)
        present = samples.present & (samples.mean > 0)
        logs = np.log(np.where(present, samples.mean, 1))
        enough = self.design.distinct_values(present) >= 4
        ones = present.astype(float)
        for axis in self.design.axes:
            slope, _, squares, _ = regress(self.design, axis, logs, ones, self.design.points[:, axis.index])
            growth = slope * (axis.values[-1] - axis.values[0])
            better = 4 * (squares + samples.noise * samples.size) < solutions.squares[:, 0]
            result[enough[:, axis.index] & (growth > np.log(20)) & better & ~solutions.exact[:, 0]] = (
                axis.index
            )
        return result

    def _try_subsets(self, eligible: Mask) -> None:
        samples, solutions = self.samples.keeping(self.fitted), self.found.solutions
        variance = solutions.squares[:, 0] / np.maximum(solutions.spare[:, 0], 1)
        terms = (self.found.codes[:, 0] != UNIT).any(axis=2).sum(axis=1)
        contrived = (terms > 1) & (solutions.coefficients[:, 0] < 0).any(axis=1)
        suspect = (variance > _TOLERATED**2 + 3 * samples.noise) | contrived | (solutions.spare[:, 0] < 2)
        suspect &= variance > NEARLY**2
        series = np.flatnonzero(eligible & suspect & (samples.size > 2))
        if not len(series):
            return
        best = solutions.score[:, 0].copy()
        for attempt in chain(self._regimes(series), list(self._outliers(series))):
            if not len(attempt.series):
                continue
            fitted, found = self._search(attempt.series, attempt.points)
            score = found.solutions.score[:, 0] + attempt.cost
            wins = score < best[attempt.series]
            if attempt.regime is not None:
                wins = self._is_regime(attempt, found, wins, variance[attempt.series])
            winners = attempt.series[wins]
            best[winners] = np.minimum(score[wins], best[winners])
            self.found.put(winners, found.take(np.flatnonzero(wins)))
            self.fitted[winners], self.kept[winners] = fitted[wins], attempt.points[wins]
            for row in winners.tolist():
                self.regimes.pop(row, None)
                if attempt.regime is not None:
                    self.regimes[row] = (self.design.parameters[attempt.regime[0]], attempt.regime[1])
                else:
                    self.ignored[row] = int(np.argmax(self.samples.present[row] & ~self.kept[row]))

    def _is_regime(self, attempt: _Attempt, found: Hypotheses, likelier: Mask, variance: Array) -> Mask:
        """A late regime needs three values."""
        assert attempt.regime is not None
        is_long = self.design.distinct_values(attempt.points)[:, attempt.regime[0]] >= 3
        closer = found.solutions.squares[:, 0] / np.maximum(found.solutions.spare[:, 0], 1) < variance / 4
        inexact = ~self.found.solutions.exact[attempt.series, 0]
        result: Mask = inexact & is_long & (found.solutions.exact[:, 0] | likelier & closer)
        return result

    def _regimes(self, series: Indices) -> Iterator[_Attempt]:
        for axis in self.design.axes:
            last = len(axis.values) - 3
            for cut in sorted({round(cut) for cut in np.linspace(1, last, _MAX_CUTS * (last >= 1))}):
                points = self.samples.present[series] & (self.design.levels[axis.index] >= cut)
                changed = (points != self.samples.present[series]).any(axis=1) & (points.sum(axis=1) > 1)
                yield _Attempt(series[changed], points[changed], _REGIME_COST, (axis.index, axis.values[cut]))

    def _fitted_values(self, series: Indices) -> Array:
        """Of the best hypothesis, at each point."""
        codes, coefficients = self.found.codes[series, 0], self.found.solutions.coefficients[series, 0]
        amounts = coefficients[:, :-1] * self.design.term_scales(codes)
        terms = self.design.term_values(codes)[..., : self.design.size] * amounts[..., None]
        return np.asarray(terms.sum(axis=1) + coefficients[:, -1:])

    def _outliers(self, series: Indices) -> Iterator[_Attempt]:
        """Leaves out the worst point, or the next. Never a parameter's only largest: that may be growth."""
        series = series[self.samples.size[series] >= 5]
        if not len(series):
            return
        error = np.abs(np.log(np.abs(self.samples.mean[series] / self._fitted_values(series))))
        error = np.nan_to_num(error, posinf=50) * self.kept[series]
        for axis in self.design.axes:
            level = np.where(self.samples.present[series], self.design.levels[axis.index], -1)
            last = level == level.max(axis=1, keepdims=True)
            error[last & (last.sum(axis=1, keepdims=True) < 3)] = 0
        for rank in (1, 2):
            worst = np.argsort(error, axis=1)[:, -rank]
            large = error[np.arange(len(series)), worst] > np.log(1.3) + 2 * np.sqrt(
                self.samples.noise[series]
            )
            points = self.samples.present[series] & (np.arange(self.design.size) != worst[:, None])
            yield _Attempt(series[large], points[large], _OUTLIER_COST)

    def _follow_the_end(self, series: Indices, axes: Indices) -> None:
        """The best that a power can do for an exponential is its slope between the last two values."""
        for row, axis in zip(series.tolist(), axes.tolist(), strict=True):
            level = self.design.levels[axis]
            points = self.kept[row] & (level >= np.unique(level[self.kept[row]])[-2])
            logs = np.log(np.maximum(self.samples.mean[row, points], 1e-300))
            powers = np.linalg.lstsq(
                np.column_stack([logs * 0 + 1, self.design.logs[points]]), logs, rcond=None
            )[0]
            term = tuple(
                code_of(np.clip(round(power), -3, 8) * free)
                for power, free in zip(powers[1:], self.design.free, strict=True)
            )
            last = (level == level[points].max()) & points
            self.kept[row] = self.fitted[row] = last
            chosen = np.array([row])
            self.found.put(chosen, self.search.only(self.samples.take(chosen).keeping(last[None]), term))


def _without_copies(design: ExperimentDesign, samples: Samples, allowed: Mask) -> tuple[Samples, Mask]:
    """Where a parameter changes nothing at all, its runs repeat one fact, and must count as one."""
    noiseless = np.flatnonzero(samples.variance == 0)
    if not len(noiseless):
        return samples, allowed
    keep, allowed = samples.present.copy(), allowed.copy()
    for axis in design.axes:
        values = np.where(keep[noiseless], samples.mean[noiseless], np.nan)
        series = noiseless[Sweeps(design).is_level(values, axis.index)]
        sweeps = design.sweeps(axis.index)
        present = keep[series][:, sweeps] & (sweeps >= 0)
        row, sweep, position = np.nonzero(present & (present.cumsum(axis=2) > 1))
        keep[series[row], sweeps[sweep, position]] = False
        allowed[series, axis.index] = False
    return samples.keeping(keep), allowed
