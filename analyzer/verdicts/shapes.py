"""The shape of an expected formula: its terms, and how fast each grows."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

from scalejudge.analyzer.data.regions import Expected
from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.support.errors import InputError

Order = tuple[float, float]  # of a power, then of a logarithm
_TOLERANCE = 0.04


@lru_cache(maxsize=4096)
def summands(text: str) -> tuple[str, ...]:
    """The formula's additive terms, with products of sums multiplied out."""
    return tuple(dict.fromkeys(_summands(formula.parse(text))))


def _summands(node: ast.expr) -> list[str]:
    match node:
        case ast.BinOp(left, ast.Add(), right):
            return _summands(left) + _summands(right)
        case ast.BinOp(left, ast.Mult(), right):
            lefts, rights = _summands(left), _summands(right)
            if 1 < len(lefts) * len(rights) <= 64:
                return [f"({a})*({b})" for a in lefts for b in rights]
        case ast.BinOp(left, ast.Div(), right) if len(lefts := _summands(left)) > 1:
            return [f"({a})/({ast.unparse(right)})" for a in lefts]
    return [ast.unparse(node)]


def is_over(text: str | None, parameters: Sequence[str]) -> bool:
    """Whether this is a formula in these parameters alone."""
    try:
        return text is not None and formula.names(text) <= set(parameters)
    except InputError:
        return False


@lru_cache(maxsize=16384)
def order(text: str, direction: tuple[tuple[str, float], ...]) -> Order:
    """How one term grows when each parameter grows as its given power of one large number."""
    powers = dict(direction)
    steps = (16.0, 24.0, 40.0)
    # The others stay far larger, so that log2(n/p) is constant while p grows, as it is in practice.
    others = {name: 2.0**120 if "p" in powers and name != "p" else 2.0 for name in formula.names(text)}

    def logarithm(start: Mapping[str, float], step: float) -> float:
        point = {**start, **{name: 2 ** (step * power) for name, power in powers.items()}}
        return math.log2(abs(formula.evaluate(text, point)) or math.nan)

    for start in (others, dict.fromkeys(others, 3.0)):
        a, b, c = (logarithm(start, step) for step in steps)
        if math.isfinite(a + b + c):
            break
    else:
        return (math.inf, 0.0) if math.inf in (a, b, c) else (0.0, 0.0)
    (x1, l1), (x2, l2) = ((step - steps[0], math.log2(step / steps[0])) for step in steps[1:])
    determinant = x1 * l2 - x2 * l1
    power, log = ((b - a) * l2 - (c - a) * l1) / determinant, (x1 * (c - a) - x2 * (b - a)) / determinant
    return round(power, 2), float(round(log))


def exceeds(left: Order, right: Order) -> bool:
    return left[0] > right[0] + _TOLERANCE or (left[0] >= right[0] - _TOLERANCE and left[1] > right[1])


def slope(
    value: Callable[[Mapping[str, float]], float], a: Mapping[str, float], b: Mapping[str, float], name: str
) -> float:
    """The exponent of `name` that leads from point `a` to point `b`; NaN where there is none."""
    low, high = value(a), value(b)
    if not (low > 0 and high > 0 and a[name] > 0):
        return math.nan
    return math.log(high / low) / math.log(b[name] / a[name])


def grows_with_ranks(text: str | None) -> bool:
    """Whether a term grows as a power of p."""
    return text is not None and any(order(term, (("p", 1.0),))[0] > 0.1 for term in summands(text))


def expected_hazard(expected: Expected | None) -> str | None:
    """A hazard that the code itself shows. An upper bound shows none."""
    if expected is None or expected.waits:
        return None
    if expected.expr:
        text, source, bound, unit = expected.expr, expected.source, expected.bound, ""
    else:
        text, source = expected.per_visit or "1", expected.per_visit_source
        bound, unit = expected.per_visit_bound, " a visit"
    if expected.per_visit_bound == "tight" and bound != "tight" and expected.per_visit:
        text, source, bound, unit = expected.per_visit, expected.per_visit_source, "tight", " a visit"
    if bound != "tight" or not grows_with_ranks(text):
        return None
    return f"By the code ({source}), one rank's cost grows with p, as {text}{unit}."
