"""Models of time that take their shape from noise-free evidence: blocks, calls, bytes or the code.

Time is fitted as a multiple of the work, with each term of the work free to cost more or less than the
others. Other candidates let the cost of a unit of work grow, so that the prior cannot hide a bottleneck.

By what is at hand, time is fitted as:

- blocks: a multiple of the block model; each term may also cost more or less than the others.
- an MPI call's counts: calls times the operation's latency term, plus bytes.
- an expectation, without counts: its terms; or, if it is unknown, any terms in the parameters that can
  affect the region.
- visits only: visits times a model of one visit, where that fits as well.
- times by rank only: the model of the mean over ranks, scaled to the slowest rank.
- a bottleneck: the work times a growing cost, or time alone.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.model import Model
from scalejudge.analyzer.data.normal_form import (
    UNIT,
    Monomial,
    PmnfFactor,
    Polynomial,
    combine,
    is_constant,
    multiply,
    single,
)
from scalejudge.analyzer.modeling.design import ExperimentDesign
from scalejudge.analyzer.modeling.posterior import averaged
from scalejudge.analyzer.modeling.reach import held_out_error
from scalejudge.analyzer.modeling.samples import Samples
from scalejudge.analyzer.modeling.solver import regress
from scalejudge.analyzer.modeling.time_scores import solve

_MAX_COLUMNS = 4
_RISE = 0.1  # in logarithms, over the measured range
_BATCH_POINTS = 3200
# How the cost of a unit of work may grow: power, logarithm, and the prior cost of each.
_GROWTHS = (
    (0, 1, 1.0), (1 / 6, 0, 2.0), (1 / 4, 0, 1.5), (1 / 3, 0, 1.5), (1 / 2, 0, 1.0), (2 / 3, 0, 2.0),
    (1, 0, 1.0), (1, 1, 2.5), (3 / 2, 0, 2.5), (2, 0, 2.0),
)  # fmt: skip


@dataclass(frozen=True)
class Prior:
    """Kinds of work that each take an unknown time a unit, such as messages and bytes."""

    parts: tuple[Polynomial, ...]
    standard_error: tuple[float, ...]  # of the work itself, in logs: at the far point, then at the targets


@dataclass(frozen=True)
class Guided:
    steady: Model  # a unit of work always costs the same
    growing: Model | None  # it costs more as a parameter grows


_Hypothesis = tuple[float, list[Polynomial]]  # prior cost, columns


def fit_guided(
    design: ExperimentDesign, samples: Samples, priors: Sequence[Prior | None]
) -> list[Guided | None]:
    """None where a series has no prior or no values, or where the prior is zero at all of them."""
    results: list[Guided | None] = [None] * len(priors)
    wanted = [i for i, prior in enumerate(priors) if prior and any(prior.parts) and samples.size[i]]
    step = max(4, _BATCH_POINTS // max(design.size, 16))
    for start in range(0, len(wanted), step):
        series = wanted[start : start + step]
        batch = [prior for i in series if (prior := priors[i])]
        part = samples.take(np.array(series))
        with np.errstate(all="ignore"):
            steady = _fit(design, part, batch, [_steady(prior) for prior in batch])
            growing = _fit(design, part, batch, _growing(design, part, steady, batch))
        for i, model, other in zip(series, steady, growing, strict=True):
            results[i] = None if model is None else Guided(model, other)
    return results


def _steady(prior: Prior) -> list[_Hypothesis]:
    parts = [part for part in prior.parts if part]
    if len(parts) > 1:
        sizes = range(1, min(len(parts), _MAX_COLUMNS - 1) + 1)
        return [(0.0, list(subset)) for size in sizes for subset in combinations(parts[:5], size)]
    (work,) = parts
    varying = {term: coefficient for term, coefficient in work.items() if not is_constant(term)}
    hypotheses: list[_Hypothesis] = [(0.0, [work])]
    if varying and varying != work:
        hypotheses.append((1.5, [varying]))
    if 1 < len(varying) <= _MAX_COLUMNS and min(varying.values()) > 0:
        hypotheses.append((1.0, [{term: coefficient} for term, coefficient in varying.items()]))
    return hypotheses


def _growing(
    design: ExperimentDesign, samples: Samples, steady: list[Model | None], priors: list[Prior]
) -> list[list[_Hypothesis]]:
    """Hypotheses for each axis along which the time of a unit of work rises at all."""
    works = [
        prior.parts[0] if len(prior.parts) == 1 or model is None else model.terms
        for model, prior in zip(steady, priors, strict=True)
    ]
    amounts = np.array([design.evaluate(work)[: design.size] for work in works])
    valid = samples.present & (samples.mean > 0) & (amounts > 0)
    ratio, varied = np.log(np.where(valid, samples.mean / amounts, 1)), design.distinct_values(valid) > 2
    candidates: list[list[_Hypothesis]] = [[] for _ in works]
    for axis in design.axes:
        rise = regress(design, axis, ratio, valid.astype(np.float64))[0] * np.ptp(design.logs[:, axis.index])
        for row in np.flatnonzero(varied[:, axis.index] & (rise > _RISE)):
            for power, log, cost in _GROWTHS:
                if grown := multiply(
                    works[row], {single(design.dimensions, axis.index, PmnfFactor(power, log)): 1.0}
                ):
                    candidates[row] += [(cost, [grown]), (cost, [works[row], grown])]
    return candidates


def _fit(
    design: ExperimentDesign, samples: Samples, priors: list[Prior], hypotheses: list[list[_Hypothesis]]
) -> list[Model | None]:
    most = max(map(len, hypotheses))
    if not most:
        return [None] * len(hypotheses)
    width = max(len(columns) for series in hypotheses for _, columns in series)
    cost = np.full((len(samples), most), np.inf)
    places: list[int] = []
    terms: list[Monomial] = []
    amounts: list[float] = []
    for row, series in enumerate(hypotheses):
        cost[row, : len(series)] = [prior_cost for prior_cost, _ in series]
        for number, (_, polynomials) in enumerate(series):
            for slot, polynomial in enumerate(polynomials):
                places += [(row * most + number) * width + slot] * len(polynomial)
                terms += polynomial.keys()
                amounts += polynomial.values()
    values = np.array(list(map(design.evaluate.term, terms))) * np.array(amounts)[:, None]
    filled, starts = np.unique(places, return_index=True)
    flat = np.zeros((cost.size * width, len(design.columns)))
    flat[filled] = np.add.reduceat(values, starts, axis=0)
    columns: Array = flat.reshape(*cost.shape, width, -1)
    solutions = solve(samples, columns, (columns != 0).any(axis=3), cost)
    solutions.score[(solutions.coefficients < 0).any(axis=2)] = np.inf  # no work takes negative time

    distance = np.sqrt((design.distances(samples.present) ** 2).sum(axis=2))
    standard_error = np.array([prior.standard_error for prior in priors])
    rows, likeliest = np.arange(len(samples)), solutions.score.argmin(axis=1)
    constant = (solutions.coefficients[rows, likeliest, -1] != 0)[:, None, None] * np.ones(design.size)
    own = np.concatenate([columns[rows, likeliest, :, : design.size], constant], axis=1)
    standard_error = np.hypot(standard_error, held_out_error(design, samples, own))

    def formula(row: int, hypothesis: int, coefficients: list[float]) -> Polynomial:
        *factors, offset = coefficients
        parts = hypotheses[row][hypothesis][1] if hypothesis < len(hypotheses[row]) else []
        return combine(
            [(offset, {single(design.dimensions, 0, UNIT): 1.0}), *zip(factors, parts, strict=False)]
        )

    models = averaged(design, samples, solutions, distance, standard_error, formula)
    return [model if np.isfinite(model.score) else None for model in models]
