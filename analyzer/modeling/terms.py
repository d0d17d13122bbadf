"""Factors `(x + shift)**power * log2(x)**log`, their products and sums, and how usual each is.

A factor is a small integer code, so that thousands of hypotheses fit in one array. A term has one code
a parameter. Costs are in nats: minus the logarithm of a prior probability.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]
Term = tuple[int, ...]
Polynomial = dict[Term, float]

_STEPS = 12  # powers are multiples of 1/12
_LOWEST, _HIGHEST = -4, 8
_LOGS = 4
_SHIFTS = (0, -1, 1, 2, -2)
CODES = ((_HIGHEST - _LOWEST) * _STEPS + 1) * _LOGS * len(_SHIFTS)


class Factor(NamedTuple):
    power: float
    log: int = 0
    shift: int = 0


def encode(power: float, log: int = 0, shift: int = 0) -> int | None:
    """None for a factor that has no code."""
    steps = round(power * _STEPS)
    if abs(steps - power * _STEPS) > 1e-6 or not _LOWEST <= power <= _HIGHEST or not 0 <= log < _LOGS:
        return None
    return ((steps - _LOWEST * _STEPS) * _LOGS + log) * len(_SHIFTS) + _SHIFTS.index(shift if steps else 0)


def code_of(power: float, log: int = 0, shift: int = 0) -> int:
    code = encode(power, log, shift)
    assert code is not None
    return code


UNIT = code_of(0)
_ALL = np.arange(CODES)
_POWER = (_ALL // (_LOGS * len(_SHIFTS)) + _LOWEST * _STEPS) / _STEPS
_LOG = _ALL // len(_SHIFTS) % _LOGS
_SHIFT = np.array(_SHIFTS)[_ALL % len(_SHIFTS)]


@cache
def decode(code: int) -> Factor:
    return Factor(float(_POWER[code]), int(_LOG[code]), int(_SHIFT[code]))


def factor_values(x: Array) -> Array:
    """Codes by values of `x`; not finite where a factor is undefined."""
    with np.errstate(all="ignore"):
        values: Array = (x + _SHIFT[:, None]) ** _POWER[:, None] * np.log2(x) ** _LOG[:, None]
    return values


_POWER_COSTS = {
    0: 0.0, 1: 1.0, 2: 1.5, 3: 2.0, -1: 1.7, 1 / 2: 2.3, 3 / 2: 2.7,
    1 / 3: 4.0, 2 / 3: 4.0, -1 / 2: 3.7, -1 / 3: 4.3, -2 / 3: 4.3, 5 / 2: 4.0, 4: 4.5, -2: 5.0,
    1 / 4: 5.0, 3 / 4: 5.0, 5 / 4: 5.0, 4 / 3: 5.0, 5 / 3: 5.0, 7 / 4: 5.0,
    9 / 4: 5.5, 7 / 3: 5.5, 8 / 3: 5.5, 11 / 4: 5.5, -3 / 2: 6.0, 7 / 2: 6.5, -3: 6.5, 5: 6.5, 6: 7.0,
}  # fmt: skip
_LOG_COSTS = (0.0, 1.3, 3.6)
_SHIFT_COST = 3.0
_FRACTION_COST = 4.0  # loops give whole powers, and the roots of process grids; hardly any other
UNUSUAL = 12.0


@cache
def factor_costs(counts: bool) -> Array:
    """By code; infinite for factors that are not searched. Counts also try halos and `p - 1`."""
    costs = np.full(CODES, np.inf)
    for power, cost in _POWER_COSTS.items():
        for log, log_cost in enumerate(_LOG_COSTS):
            if log == 0 or 0 <= power <= 3:
                costs[code_of(power, log)] = cost + log_cost
            elif log == 1 and power >= -1:
                costs[code_of(power, log)] = cost + log_cost + 1.0  # rare, and not even monotonic
    if counts:
        costs[(np.round(_POWER * _STEPS) % 2 == 1) | ((_POWER > 1.5) & (_POWER % 1 != 0))] += _FRACTION_COST
        costs[_POWER >= 4] += _FRACTION_COST / 2
        for power in (1, 2, 3):
            for shift in _SHIFTS[1:]:
                costs[code_of(power, 0, shift)] = _POWER_COSTS[power] + _SHIFT_COST + abs(shift) / 2
    return costs


def single(dimensions: int, parameter: int, code: int) -> Term:
    """The term with one factor."""
    return tuple(code if index == parameter else UNIT for index in range(dimensions))


def is_constant(term: Term) -> bool:
    return all(code == UNIT for code in term)


@lru_cache(maxsize=65536)
def multiply_terms(left: Term, right: Term) -> Term | None:
    """None if the product has no code. Where two powers of one parameter meet, unequal shifts go."""
    codes = []
    for a, b in zip(map(decode, left), map(decode, right), strict=True):
        shift = b.shift if not a.power else a.shift if not b.power or a.shift == b.shift else 0
        code = encode(a.power + b.power, a.log + b.log, shift)
        if code is None:
            return None
        codes.append(code)
    return tuple(codes)


def multiply(left: Polynomial, right: Polynomial) -> Polynomial | None:
    product: Polynomial = {}
    for a, a_coefficient in left.items():
        for b, b_coefficient in right.items():
            term = multiply_terms(a, b)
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


def without_shifts(polynomial: Polynomial) -> Polynomial:
    """With `(n + 1)**2` multiplied out, for readers of the strict normal form."""
    parts = []
    for term, coefficient in polynomial.items():
        expansions = [
            [(code_of(power - k, log), math.comb(int(power), k) * shift**k) for k in range(int(power) + 1)]
            if shift
            else [(code_of(power, log), 1)]
            for power, log, shift in map(decode, term)
        ]
        for choice in itertools.product(*expansions):
            codes, weights = zip(*choice, strict=True)
            parts.append((coefficient, {codes: float(math.prod(weights))}))
    return combine(parts)


def _power_text(base: str, power: float) -> str:
    fraction = Fraction(power).limit_denominator(_STEPS)
    if fraction == 1:
        return base
    if fraction == Fraction(1, 2):
        return f"sqrt({base})"
    return f"{base}**{fraction}" if fraction.denominator == 1 else f"{base}**({fraction})"


@cache
def term_text(term: Term, parameters: tuple[str, ...]) -> str:
    """What follows a coefficient, such as `*n**2/p`."""
    powers, logs, divisors = [], [], []
    for name, factor in sorted(zip(parameters, map(decode, term), strict=True)):
        base = f"({name} {'+' if factor.shift > 0 else '-'} {abs(factor.shift)})" if factor.shift else name
        if factor.power > 0:
            powers.append("*" + _power_text(base, factor.power))
        elif factor.power < 0:
            divisors.append("/" + _power_text(base, -factor.power))
        if factor.log:
            logs.append("*" + _power_text(f"log2({name})", factor.log))
    return "".join(powers + logs + divisors)


def polynomial_text(polynomial: Polynomial, parameters: Sequence[str], digits: int = 6) -> str:
    text = ""
    for term, coefficient in polynomial.items():
        part = f"{abs(coefficient):.{digits}g}{term_text(term, tuple(parameters))}"
        part = part[2:] if part.startswith("1*") else part
        text += f" - {part}" if coefficient < 0 else f" + {part}"
    return "0" if not text else text[3:] if text[1] == "+" else "-" + text[3:]
