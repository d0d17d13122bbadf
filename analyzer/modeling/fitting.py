"""Fits every series from its own values, allowing for a change of regime or one outlying point."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from scalejudge.analyzer.modeling.design import Design
from scalejudge.analyzer.modeling.model import Model
from scalejudge.analyzer.modeling.posterior import choose
from scalejudge.analyzer.modeling.samples import Samples
from scalejudge.analyzer.modeling.search import Hints, Hypotheses, Search
from scalejudge.analyzer.modeling.solver import orthonormalise
from scalejudge.analyzer.modeling.terms import UNIT, Array, Indices, Mask

_BATCH_POINTS = 6400
_REGIME_COST = 5.0
_OUTLIER_COST = 6.0
_MAX_CUTS = 6
_EXPONENT_DOUBT = np.array([0.0, 0.0, 0.4, 0.12, 0.03, 0.0])  # by the number of values measured


def fit(
    design: Design,
    samples: Samples,
    *,
    counts: bool = False,
    allowed: Mask | None = None,
    hints: Sequence[Hints] | None = None,
) -> list[Model | None]:
    """A model for each series, or None where it has no value.

    `counts` marks series without noise. `allowed` (series by parameters) keeps parameters out.
    """
    models: list[Model | None] = [None] * len(samples)
    measured = np.flatnonzero(samples.size > 0)
    if not len(measured):
        return models
    search = Search(design, counts)
    step = max(8, _BATCH_POINTS // max(design.size, 16))
    with np.errstate(all="ignore"):
        for start in range(0, len(measured), step):
            series = measured[start : start + step]
            permitted = (
                np.ones((len(series), design.dimensions), bool) if allowed is None else allowed[series]
            )
            suggested = None if hints is None else [hints[index] for index in series]
            batch = _Batch(search, samples.take(series), permitted, suggested)
            for index, model in zip(series.tolist(), batch.models(), strict=True):
                models[index] = model
    return models


@dataclass(frozen=True)
class _Attempt:
    """Some series of a batch, to be fitted again without some of their points."""

    series: Indices
    points: Mask
    cost: float
    regime: tuple[int, float] | None = None


class _Batch:
    def __init__(self, search: Search, samples: Samples, allowed: Mask, hints: list[Hints] | None) -> None:
        self.search, self.design = search, search.design
        self.samples, self.allowed, self.hints = samples, allowed, hints
        self.kept = samples.present.copy()
        self.regimes: dict[int, tuple[str, float]] = {}
        self.ignored: dict[int, int] = {}
        self.settled = np.zeros(len(samples), dtype=bool)  # no later regime can be better
        self.fitted, self.found = self._search(np.arange(len(samples)), self.kept)

    def _search(self, series: Indices, points: Mask) -> tuple[Mask, Hypotheses]:
        samples = self.samples.take(series).keeping(points)
        allowed = self.allowed[series] & (self.design.distinct_values(samples.present) > 1)
        samples, allowed = _without_copies(self.design, samples, allowed)
        hints = None if self.hints is None else [self.hints[index] for index in series]
        return samples.present.copy(), self.search.run(samples, allowed, hints)

    def models(self) -> list[Model]:
        exponential = self._exponential()
        self._try_subsets(~exponential)
        samples, solutions = self.samples.keeping(self.fitted), self.found.solutions
        distances = self.design.distances(self.kept)
        values = np.minimum(self.design.distinct_values(self.kept), len(_EXPONENT_DOUBT) - 1)
        doubt = np.sqrt(((distances * _EXPONENT_DOUBT[values][:, None, :]) ** 2).sum(axis=2))
        distance = np.sqrt((distances**2).sum(axis=2))
        doubt += 3 * distance * exponential[:, None]
        choice = choose(samples, self.search.counts, solutions, distance, doubt)
        rows = np.arange(len(samples))
        codes = self.found.codes[rows, choice.hypothesis].tolist()
        coefficients = (solutions.coefficients[rows, choice.hypothesis] * choice.correction[:, None]).tolist()
        unvarying = (samples.size == 1) & (self.kept.sum(axis=1) > 1)
        exact = (solutions.exact[rows, choice.hypothesis] | unvarying).tolist()
        noise = np.sqrt(samples.variance).tolist()
        unit = (UNIT,) * self.design.dimensions
        models = []
        for row, residual in enumerate(choice.residual.tolist()):
            terms = {unit: coefficients[row][-1]} if coefficients[row][-1] else {}
            terms.update((tuple(t), c) for t, c in zip(codes[row], coefficients[row], strict=False) if c)
            misfit = (
                f"the best formula is off by {residual:.0%} at a typical point" if choice.poor[row] else None
            )
            models.append(
                Model(
                    self.design.parameters,
                    terms,
                    tuple(choice.predictions[row][1:]),
                    choice.predictions[row][0],
                    residual,
                    noise[row] if samples.freedom[row] else None,
                    exact[row],
                    "the growth looks exponential" if exponential[row] else misfit,
                    self.regimes.get(row),
                    self.ignored.get(row),
                    float(solutions.score[row, 0]),
                )
            )
        return models

    def _exponential(self) -> Mask:
        """Series that grow steeply, and that `c**x` fits clearly better than any sum of powers."""
        samples, solutions = self.samples, self.found.solutions
        result = np.zeros(len(samples), dtype=bool)
        present = samples.present & (samples.mean > 0)
        logs = np.log(np.where(present, samples.mean, 1))
        enough = self.design.distinct_values(present) >= 4
        ones = present.astype(float)
        for axis in self.design.axes:
            columns = [ones.copy()] + [
                ones * self.design.logs[:, a.index] for a in self.design.axes if a != axis
            ]
            basis, recipes, _ = orthonormalise([*columns, ones * self.design.points[:, axis.index]])
            amounts = [(vector * logs).sum(axis=1) for vector in basis]
            squares = np.abs((logs**2).sum(axis=1) - sum(amount**2 for amount in amounts))
            growth = amounts[-1] * recipes[-1, :, -1] * (axis.values[-1] - axis.values[0])
            better = 4 * (squares + samples.noise * samples.size) < solutions.squares[:, 0]
            result |= enough[:, axis.index] & (growth > np.log(20)) & better & ~solutions.exact[:, 0]
        return result

    def _try_subsets(self, eligible: Mask) -> None:
        samples, solutions = self.samples.keeping(self.fitted), self.found.solutions
        variance = solutions.squares[:, 0] / np.maximum(solutions.spare[:, 0], 1)
        tolerated = 1e-7 if self.search.counts else 0.02
        terms = (self.found.codes[:, 0] != UNIT).any(axis=2).sum(axis=1)
        contrived = (terms > 1) & (solutions.coefficients[:, 0] < 0).any(axis=1)
        suspect = (variance > tolerated**2 + 3 * samples.noise) | contrived | (solutions.spare[:, 0] < 2)
        self.settled = solutions.exact[:, 0] & ~contrived
        series = np.flatnonzero(eligible & suspect & ~self.settled & (samples.size > 2))
        if not len(series):
            return
        best = solutions.score[:, 0].copy()
        for attempt in [*self._regimes(series), *self._outliers(series)]:
            if not len(attempt.series):
                continue
            fitted, found = self._search(attempt.series, attempt.points)
            score = found.solutions.score[:, 0] + attempt.cost
            wins = score < best[attempt.series]
            if attempt.regime is not None:
                wins = self._is_regime(attempt, fitted, found, wins, variance[attempt.series])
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

    def _is_regime(
        self, attempt: _Attempt, fitted: Mask, found: Hypotheses, likelier: Mask, variance: Array
    ) -> Mask:
        """A late regime needs three values, or two if a count has stopped changing altogether."""
        assert attempt.regime is not None
        parameter = attempt.regime[0]
        values = self.design.distinct_values(attempt.points)[:, parameter]
        level = self.design.distinct_values(fitted)[:, parameter] == 1
        plateau = level & (values >= 2) & self.search.counts
        inexact = ~self.found.solutions.exact[attempt.series, 0]
        exact = found.solutions.exact[:, 0] & (values >= 3)
        closer = found.solutions.squares[:, 0] / np.maximum(found.solutions.spare[:, 0], 1) < variance / 4
        result: Mask = plateau | inexact & (exact | likelier & closer & (values >= 3))
        result &= ~self.settled[attempt.series]
        self.settled[attempt.series[result & plateau]] = True
        return result

    def _regimes(self, series: Indices) -> Iterator[_Attempt]:
        for axis in self.design.axes:
            last = len(axis.values) - (2 if self.search.counts else 3)
            for cut in sorted({round(cut) for cut in np.linspace(1, last, _MAX_CUTS * (last >= 1))}):
                points = self.samples.present[series] & (self.design.levels[axis.index] >= cut)
                changed = (points != self.samples.present[series]).any(axis=1) & (points.sum(axis=1) > 1)
                yield _Attempt(series[changed], points[changed], _REGIME_COST, (axis.index, axis.values[cut]))

    def _outliers(self, series: Indices) -> Iterator[_Attempt]:
        """Leaves out the point that fits worst, and the next worst. Never the largest: that may be growth."""
        if self.search.counts:
            return
        series = series[self.samples.size[series] >= 5]
        codes, coefficients = self.found.codes[series, 0], self.found.solutions.coefficients[series, 0]
        values = (
            self.design.term_values(codes)[..., : self.design.size]
            * self.design.term_scales(codes)[..., None]
        )
        fitted = np.einsum("sk,skm->sm", coefficients[:, :-1], values) + coefficients[:, -1:]
        error = np.nan_to_num(np.abs(np.log(np.abs(self.samples.mean[series] / fitted)))) * self.kept[series]
        error[:, (self.design.points == self.design.largest).all(axis=1)] = 0
        for rank in (1, 2):
            worst = np.argsort(error, axis=1)[:, -rank] if len(series) else series
            large = error[np.arange(len(series)), worst] > np.log(1.3)
            points = self.samples.present[series] & (np.arange(self.design.size) != worst[:, None])
            yield _Attempt(series[large], points[large], _OUTLIER_COST)


def _without_copies(design: Design, samples: Samples, allowed: Mask) -> tuple[Samples, Mask]:
    """Where a parameter changes nothing at all, its runs repeat one fact, and must count as one."""
    noiseless = np.flatnonzero(samples.variance == 0)
    if not len(noiseless):
        return samples, allowed
    keep, allowed = samples.present.copy(), allowed.copy()
    for axis in design.axes:
        lines = design.lines(axis.index)
        present = keep[noiseless][:, lines] & (lines >= 0)
        values = samples.mean[noiseless][:, lines]
        high, low = (
            np.where(present, values, -np.inf).max(axis=2),
            np.where(present, values, np.inf).min(axis=2),
        )
        compared = present.sum(axis=2) > 1
        level = (~compared | (high - low <= 1e-12 * np.abs(high))).all(axis=1) & compared.any(axis=1)
        series, line, position = np.nonzero(present & (present.cumsum(axis=2) > 1) & level[:, None, None])
        keep[noiseless[series], lines[line, position]] = False
        allowed[noiseless[level], axis.index] = False
    return samples.keeping(keep), allowed
