"""A fitted model: one formula to read, and predictions whose intervals weigh all candidate models."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from scalejudge.analyzer.data.normal_form import (
    Monomial,
    Polynomial,
    combine,
    is_constant,
    multiply,
    polynomial_text,
    without_shapes,
)
from scalejudge.analyzer.data.prediction import Prediction
from scalejudge.analyzer.data.shapes import shape_values


@dataclass(frozen=True, slots=True)
class Model:
    parameters: tuple[str, ...]
    terms: Polynomial
    predictions: tuple[Prediction, ...]  # at the design's targets
    far: Prediction  # at eight times the largest measured values
    residual: float = 0.0  # typical relative error at the measured points
    noise: float | None = None  # relative standard deviation between repetitions
    exact: bool = False  # passes through more points than it has coefficients
    misfit: str | None = None  # why the formula is not to be trusted
    regime: tuple[str, float] | None = None  # holds from this value of this parameter on
    ignored_point: int | None = None  # an outlying point of the design
    score: float = 0.0
    # Pairs of the regime's parameter and a value, where the formula holds only from the last of them on.
    measured: tuple[tuple[float, float], ...] = ()

    @property
    def expr(self) -> str:
        return self.text(6)

    def text(self, digits: int) -> str:
        """In the normal form, to which a model with shapes tends in large runs."""
        return polynomial_text(without_shapes(self.terms), self.parameters, digits)

    @property
    def form(self) -> str:
        """With its shapes."""
        return polynomial_text(self.terms, self.parameters, 9)

    @property
    def constant(self) -> float:
        return sum(coefficient for term, coefficient in self.terms.items() if is_constant(term))

    @property
    def varying_terms(self) -> list[Monomial]:
        return [term for term in self.terms if not is_constant(term)]

    def times(self, other: Model) -> Model | None:
        """The product, with this model's measures of fit; None if the normal form cannot hold it."""
        terms = multiply(self.terms, other.terms)
        if terms is None:
            return None
        return replace(
            self,
            terms=terms,
            predictions=tuple(a.scaled(*b) for a, b in zip(self.predictions, other.predictions, strict=True)),
            far=self.far.scaled(*other.far),
            exact=self.exact and other.exact,
            regime=self.regime or other.regime,
        )

    def value(self, point: Mapping[str, float]) -> float:
        """The formula at any point; NaN where it is undefined."""
        if self.regime and self.measured and 0 < point[self.regime[0]] < self.regime[1]:
            return self._between_runs(point[self.regime[0]])
        total = 0.0
        try:
            for term, coefficient in self.terms.items():
                for name, (power, log, shift, shapes) in zip(self.parameters, term, strict=True):
                    if power:
                        coefficient *= math.pow(point[name] + shift, power)
                    if log:
                        coefficient *= math.log2(point[name]) ** log
                    for shape in shapes:
                        columns = {name: np.array([float(point[name])]) for name in self.parameters}
                        with np.errstate(all="ignore"):
                            coefficient *= float(shape_values(shape, columns)[0])
                total += coefficient
        except (ValueError, OverflowError):
            return math.nan
        return max(total, 0.0)

    def _between_runs(self, place: float) -> float:
        """Straight in log-log. Before the first run, the first slope goes on."""
        places, values = np.log(self.measured).T
        slope = np.clip((values[1] - values[0]) / (places[1] - places[0]), -1, 1)
        before = min(math.log(place) - places[0], 0)
        return float(np.exp(np.interp(math.log(place), places, values) + slope * before))


def weighted_sum(
    parameters: tuple[str, ...], parts: list[tuple[float, Model]], low: float = 1.0, high: float = 1.0
) -> Model:
    """Models with known weights; `low` and `high` multiply the ends of the interval."""
    parts = [part for part in parts if part[1].terms] or parts[:1]

    def total(predictions: list[Prediction]) -> Prediction:
        sums = (
            sum(weight * p[end] for (weight, _), p in zip(parts, predictions, strict=True))
            for end in range(3)
        )
        return Prediction(*sums).scaled(1.0, low, high)

    return Model(
        parameters,
        combine((weight, model.terms) for weight, model in parts),
        tuple(total(list(each)) for each in zip(*(model.predictions for _, model in parts), strict=True))
        or (Prediction(0.0, 0.0, 0.0),),
        total([model.far for _, model in parts]),
        max((model.residual for _, model in parts), default=0.0),
        regime=next((model.regime for _, model in parts if model.regime), None),
    )
