"""A count's formula with its predictions, and how such estimates multiply and add."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.model import Model
from scalejudge.analyzer.data.normal_form import (
    PmnfFactor,
    Polynomial,
    combine,
    multiply,
    polynomial_text,
    single,
)
from scalejudge.analyzer.data.prediction import Prediction
from scalejudge.analyzer.modeling.design import Axis, ExperimentDesign
from scalejudge.analyzer.modeling.forms import POWER_RATE
from scalejudge.analyzer.modeling.scoring import POOR_RESIDUAL, misfit

_NEGLIGIBLE = 0.002  # of the count, in every run and at every target
_MANY_TERMS = 6
_TINY = 1e-300


@dataclass(frozen=True, slots=True)
class Estimate:
    """Arrays hold the far point, then the targets."""

    terms: Polynomial
    value: Array
    low: Array
    high: Array  # if what has not been shown to grow with p levels off
    rising: Array  # if it goes on instead; never below `high`
    residual: float = 0.0
    exact: bool = False
    rate: float = 0.0  # of its steepest term along p
    grows_by: int | None = None  # the count whose growth with p this one owes its own to
    unsettled_by: int | None = None  # the count that makes `rising` larger than `high`

    @property
    def rises(self) -> bool:
        """As a power of p."""
        return self.rate > POWER_RATE

    @property
    def is_settled(self) -> bool:
        return self.rising is self.high or not (self.rising > self.high).any()

    def scaled(self, factor: float) -> Estimate:
        if factor == 1:
            return self
        high = self.high * factor
        return Estimate(
            {term: coefficient * factor for term, coefficient in self.terms.items()},
            self.value * factor,
            self.low * factor,
            high,
            high if self.rising is self.high else self.rising * factor,
            self.residual,
            self.exact,
            self.rate,
            self.grows_by,
            self.unsettled_by,
        )

    def capped(self, most: float, design: ExperimentDesign) -> Estimate:
        """For trips that the code lets rise to a number and no further."""
        if self.rising.max() <= most:
            return self
        value, low, high, rising = (
            np.minimum(each, most) for each in (self.value, self.low, self.high, self.rising)
        )
        capped = replace(self, value=value, low=low, high=high, rising=rising)
        if self.value.max() <= most or not design.has_plain_names:
            return capped
        shape = f"min(({polynomial_text(self.terms, design.parameters, 9)})/{most:.17g}, 1)"
        return replace(
            capped, terms={single(design.dimensions, 0, PmnfFactor(0.0, shapes=(shape,))): most}, rate=0.0
        )

    def _along(self, design: ExperimentDesign, ranks: Axis, power: float, reach: float) -> Array:
        """As it is on the most ranks that ran, times a power of p that holds for `reach` times as many."""
        columns = design.columns[design.size :].copy()
        beyond = np.maximum(columns[:, ranks.index] / ranks.values[-1], 1)
        columns[:, ranks.index] /= beyond
        last = np.maximum(design.evaluator_at(columns)(self.terms), 0)
        # The predictions were moved through the nearest run, and the terms were not.
        last *= self.value / np.maximum(design.evaluate(self.terms)[design.size :], _TINY)
        along: Array = last * np.minimum(beyond, reach) ** power
        return along

    def or_rising(self, design: ExperimentDesign, ranks: Axis, power: float) -> Estimate:
        return replace(self, rising=np.maximum(self.rising, self._along(design, ranks, power, np.inf)))

    def following(self, design: ExperimentDesign, ranks: Axis, power: float, reach: float) -> Estimate:
        """With one power of p, for `reach` times the most ranks, in place of its own forms.

        The interval spans both.
        """
        if not design.has_plain_names:
            return self
        most = ranks.values[-1]
        factor = PmnfFactor(0.0, shapes=(f"min({ranks.name}/{most * reach:.17g}, 1)**{power:.6g}",))
        largest = np.where(np.arange(design.dimensions) == ranks.index, most, design.largest)
        there = design.evaluator_at(largest[None])
        parts = []
        for term, coefficient in self.terms.items():
            moved = (*term[: ranks.index], factor, *term[ranks.index + 1 :])
            parts.append(
                (coefficient * float(there.term(term)[0] / (there.term(moved)[0] or 1)), {moved: 1.0})
            )
        value = self._along(design, ranks, power, reach)
        change = value / (self.value + _TINY)
        low, high = self.low * np.minimum(change, 1), np.maximum(self.high, value)
        rising = np.maximum(self.rising, high)
        return replace(self, terms=combine(parts), value=value, low=low, high=high, rising=rising, rate=0.0)

    def model(self, parameters: tuple[str, ...], noise: float | None = None) -> Model:
        far, *predictions = map(Prediction, self.value.tolist(), self.low.tolist(), self.rising.tolist())
        warning = misfit(self.residual) if self.residual > POOR_RESIDUAL else None
        return Model(
            parameters, self.terms, tuple(predictions), far, self.residual, noise, self.exact, warning
        )


def product(design: ExperimentDesign, outer: Estimate, each: Estimate) -> Estimate | None:
    """The two err independently. None if the normal form cannot hold it."""
    terms = multiply(outer.terms, each.terms)
    if terms is None:
        return None
    value = outer.value * each.value

    def reach(one: Array, other: Array) -> Array:
        """In logarithms."""
        gaps = (np.log((end + _TINY) / (own.value + _TINY)) for end, own in ((one, outer), (other, each)))
        spread: Array = np.minimum(np.hypot(*gaps), 200)
        return spread

    high = np.where(value > 0, value * np.exp(reach(outer.high, each.high)), outer.high * each.high)
    rising = high
    if not (outer.is_settled and each.is_settled):
        rising = np.maximum(high, np.maximum(outer.rising * each.value, outer.value * each.rising))
    exact = outer.exact and each.exact
    return Estimate(
        terms if exact else _pruned(design, terms),
        value,
        value * np.exp(-reach(outer.low, each.low)),
        high,
        rising,
        float(np.hypot(outer.residual, each.residual)),
        exact,
        outer.rate + each.rate,
        each.grows_by if each.rises else outer.grows_by,
        _most_unsettled([(outer, each.value), (each, outer.value)]),
    )


def total(design: ExperimentDesign, parts: Sequence[Estimate]) -> Estimate:
    """The parts err together."""
    if len(parts) == 1:
        return parts[0]
    value, low, high, rising = np.sum([(p.value, p.low, p.high, p.rising) for p in parts], axis=0)
    steepest = max(parts, key=lambda part: (part.rate, part.value[0]))
    terms, exact = combine((1.0, part.terms) for part in parts), all(part.exact for part in parts)
    return Estimate(
        terms if exact else _pruned(design, terms),
        value,
        low,
        high,
        rising,
        float(sum(part.residual * part.value[0] for part in parts) / (value[0] + _TINY)),
        exact,
        steepest.rate,
        steepest.grows_by,
        _most_unsettled([(part, 1.0) for part in parts]),
    )


def _most_unsettled(parts: Sequence[tuple[Estimate, Array | float]]) -> int | None:
    gaps = [
        (((part.rising - part.high) * by).max(), part.unsettled_by)
        for part, by in parts
        if not part.is_settled
    ]
    return max(gaps, key=lambda gap: gap[0])[1] if gaps else None


def _pruned(design: ExperimentDesign, terms: Polynomial) -> Polynomial:
    """Products of sums have many terms that never matter. One that rises with p is kept, however small."""
    if len(terms) <= _MANY_TERMS:
        return terms
    parts = np.abs(np.array(list(map(design.evaluate.term, terms))) * np.array(list(terms.values()))[:, None])
    shares = (parts / (parts.sum(axis=0) + _TINY)).max(axis=1)
    return {
        term: coefficient
        for (term, coefficient), share in zip(terms.items(), shares.tolist(), strict=True)
        if share > _NEGLIGIBLE or (design.ranks is not None and term[design.ranks].power > 0)
    }
