"""The performance model normal form: sums of products of `(x + shift)**power * log2(x)**log`.

These are fitted functions, with coefficients, shifts and `shapes`. An order is a `growth.terms.Term`.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.shapes import shape_values
from scalejudge.analyzer.growth.terms import Term

STEPS = 12  # powers are multiples of 1/12
LOWEST_POWER, HIGHEST_POWER = -4, 8
LOG_POWERS = 4  # from 0 on


class PmnfFactor(NamedTuple):
    power: float
    log: int = 0
    shift: int = 0
    shapes: tuple[str, ...] = ()  # further factors, which do not change how fast it grows


UNIT = PmnfFactor(0.0)
Monomial = tuple[PmnfFactor, ...]  # one factor for each parameter
Polynomial = dict[Monomial, float]


def normal_factor(power: float, log: int = 0, shift: int = 0) -> PmnfFactor | None:
    """None where the normal form has no such factor."""
    steps = round(power * STEPS)
    is_in_range = LOWEST_POWER <= power <= HIGHEST_POWER and 0 <= log < LOG_POWERS
    if abs(steps - power * STEPS) > 1e-6 or not is_in_range:
        return None
    return PmnfFactor(steps / STEPS, log, shift if steps else 0)


@lru_cache(maxsize=65536)
def order_of(monomial: Monomial, parameters: tuple[str, ...]) -> Term:
    """How fast it grows, which a shift does not change."""
    order = Term()
    for name, (power, log, *_) in zip(parameters, monomial, strict=True):
        order = order.times(Term.of(name, Fraction(round(power * STEPS), STEPS), log))
    return order


def single(dimensions: int, parameter: int, factor: PmnfFactor) -> Monomial:
    """The term with one factor."""
    return tuple(factor if index == parameter else UNIT for index in range(dimensions))


def is_constant(term: Monomial) -> bool:
    return all(factor == UNIT for factor in term)


@lru_cache(maxsize=65536)
def multiply_monomials(left: Monomial, right: Monomial) -> Monomial | None:
    """None if the normal form cannot hold it. Where two powers of one parameter meet, unequal shifts go."""
    factors = []
    for a, b in zip(left, right, strict=True):
        shift = b.shift if not a.power else a.shift if not b.power or a.shift == b.shift else 0
        factor = normal_factor(a.power + b.power, a.log + b.log, shift)
        if factor is None:
            return None
        factors.append(factor._replace(shapes=tuple(sorted(a.shapes + b.shapes))))
    return tuple(factors)


def multiply(left: Polynomial, right: Polynomial) -> Polynomial | None:
    product: Polynomial = {}
    for a, a_coefficient in left.items():
        for b, b_coefficient in right.items():
            term = multiply_monomials(a, b)
            if term is None:
                return None
            product[term] = product.get(term, 0.0) + a_coefficient * b_coefficient
    return product


def combine(parts: Iterable[tuple[float, Polynomial]]) -> Polynomial:
    """The weighted sum."""
    total: Polynomial = {}
    for weight, polynomial in parts:
        for term, coefficient in polynomial.items():
            total[term] = total.get(term, 0.0) + weight * coefficient
    return {term: coefficient for term, coefficient in total.items() if coefficient}


def has_shapes(polynomial: Polynomial) -> bool:
    return any(factor.shapes for term in polynomial for factor in term)


@lru_cache(maxsize=65536)
def _plain(term: Monomial) -> Monomial:
    return tuple(factor._replace(shapes=()) for factor in term)


def without_shapes(polynomial: Polynomial) -> Polynomial:
    """What it tends to in large runs."""
    return combine((1.0, {_plain(term): coefficient}) for term, coefficient in polynomial.items())


class Evaluator:
    """Values at fixed points. Each term is worked out once, and is 0 where it is undefined."""

    def __init__(self, parameters: Sequence[str], points: Array) -> None:
        self._size, self._columns = len(points), dict(zip(parameters, points.T, strict=True))
        self._terms: dict[Monomial, Array] = {}
        self._shapes: dict[str, Array] = {}

    def term(self, term: Monomial) -> Array:
        if (values := self._terms.get(term)) is None:
            values = np.ones(self._size)
            with np.errstate(all="ignore"):
                for column, (power, log, shift, shapes) in zip(self._columns.values(), term, strict=True):
                    if power or log:
                        values = values * (column + shift) ** power * np.log2(column) ** log
                    for shape in shapes:
                        if shape not in self._shapes:
                            self._shapes[shape] = shape_values(shape, self._columns)
                        values = values * self._shapes[shape]
            self._terms[term] = values = np.where(np.isfinite(values), values, 0.0)
        return values

    def __call__(self, polynomial: Polynomial) -> Array:
        if not polynomial:
            return np.zeros(self._size)
        values: Array = np.array(list(polynomial.values())) @ np.array(list(map(self.term, polynomial)))
        return values


def without_shifts(polynomial: Polynomial) -> Polynomial:
    """With `(n + 1)**2` multiplied out, for readers of the strict normal form."""
    parts = []
    for term, coefficient in polynomial.items():
        expansions = [
            [(PmnfFactor(power - k, log), math.comb(int(power), k) * shift**k) for k in range(int(power) + 1)]
            if shift
            else [(PmnfFactor(power, log), 1)]
            for power, log, shift, _ in term
        ]
        for choice in itertools.product(*expansions):
            factors, weights = zip(*choice, strict=True)
            parts.append((coefficient, {factors: float(math.prod(weights))}))
    return combine(parts)


def _power_text(base: str, power: float) -> str:
    fraction = Fraction(power).limit_denominator(STEPS)
    if fraction == 1:
        return base
    if fraction == Fraction(1, 2):
        return f"sqrt({base})"
    return f"{base}**{fraction}" if fraction.denominator == 1 else f"{base}**({fraction})"


@cache
def monomial_text(term: Monomial, parameters: tuple[str, ...]) -> str:
    """What follows a coefficient, such as `*n**2/p`."""
    powers, logs, divisors = [], [], []
    for name, factor in sorted(zip(parameters, term, strict=True)):
        base = f"({name} {'+' if factor.shift > 0 else '-'} {abs(factor.shift)})" if factor.shift else name
        if factor.power > 0:
            powers.append("*" + _power_text(base, factor.power))
        elif factor.power < 0:
            divisors.append("/" + _power_text(base, -factor.power))
        if factor.log:
            logs.append("*" + _power_text(f"log2({name})", factor.log))
    shapes = [f"*({shape})" for factor in term for shape in factor.shapes]
    return "".join(powers + logs + divisors + shapes)


def polynomial_text(polynomial: Polynomial, parameters: Sequence[str], digits: int = 6) -> str:
    text = ""
    for term, coefficient in polynomial.items():
        part = f"{abs(coefficient):.{digits}g}{monomial_text(term, tuple(parameters))}"
        part = part[2:] if part.startswith("1*") else part
        text += f" - {part}" if coefficient < 0 else f" + {part}"
    return "0" if not text else text[3:] if text[1] == "+" else "-" + text[3:]
