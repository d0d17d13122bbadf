"""The summary's arithmetic on symbolic values. Integers are taken not to overflow."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from fractions import Fraction

from scalejudge.analyzer.expectation.symbolic import algebra, paths
from scalejudge.analyzer.expectation.symbolic.algebra import GE, ONE, REAL_GE, SHARE, ZERO, Poly
from scalejudge.analyzer.expectation.symbolic.values import (
    Noise,
    blur,
    bounded,
    merge_numbers,
    noise,
    polls,
    targets_of,
)

_MAX_CASE_TESTS = 5
_HALF = Fraction(1, 2)
# Limits of the integer types, which programs compare against but never reach.
_TYPE_LIMITS = (1 << 31, 1 << 32)
_UNREACHABLE = 1 << 56


def _truncate(value: Poly) -> Poly:
    constant = value.constant
    return algebra.floor(value) if constant is None else algebra.number(math.trunc(constant))


def _ceil(value: Poly) -> Poly:
    rounded = algebra.floor(value)
    if rounded.atom is not None and rounded.atom.kind == algebra.WHOLE:
        return algebra.floor(value + Fraction(999, 1000)) if () not in value.terms else rounded + 1
    return -algebra.floor(-value)


def _divide(dividend: Poly, divisor: Poly) -> Poly:
    return _truncate(dividend / divisor) if divisor.terms else blur()


def _remainder(dividend: Poly, divisor: Poly) -> Poly:
    if not divisor.terms:
        return blur()
    quotient = dividend / divisor
    return divisor * (
        quotient - _truncate(quotient) if quotient.constant is not None else algebra.frac(quotient)
    )


def _bitwise(
    operation: Callable[[int, int], int], symbolic: Callable[[Poly, int], Poly | None]
) -> Callable[[Poly, Poly], Poly]:
    def compute(left: Poly, right: Poly) -> Poly:
        if left.constant is not None:
            left, right = right, left
        a, b = left.constant, right.constant
        if isinstance(b, int):
            result = algebra.number(operation(a, b)) if isinstance(a, int) else symbolic(left, b)
            if result is not None:
                return result
        return _by_cases(left, right, operation) or blur(left, right, reason="bit operations")

    return compute


def _by_cases(left: Poly, right: Poly, operation: Callable[[int, int], int]) -> Poly | None:
    """Flags built from tests alone."""
    factors = left.factors | right.factors
    if len(factors) > _MAX_CASE_TESTS or any(atom.kind not in algebra.TESTS for atom in factors):
        return None
    total = ZERO
    for path, a in paths.cases(left):
        for both, b in paths.cases(right, path):
            outcome = operation(int(a.constant or 0), int(b.constant or 0))
            total += math.prod(map(paths.truth, both), start=algebra.number(outcome))
    return total


def _mask(value: Poly, mask: int) -> Poly | None:
    if all(atom.kind in algebra.TESTS for atom in value.factors):
        return None
    if mask == 1 and (targets := targets_of(value)) and all(target.definition for target in targets):
        return ZERO  # C++ marks a pointer to a virtual member by an odd value
    if mask & (mask + 1) == 0:
        return value if mask < 0 or mask >= (1 << 31) - 1 else _remainder(value, algebra.number(mask + 1))
    if mask < 0 and -mask & (-mask - 1) == 0:
        return value - _remainder(value, algebra.number(-mask))
    return algebra.symbol(SHARE).poly * mask if mask > 0 else None


def _compare(value: Poly, kind: str) -> Poly:
    """value >= 0, or value == 0."""
    offset = value.terms.get((), 0)
    if algebra.magnitude(offset) > _UNREACHABLE or any(
        algebra.magnitude(algebra.magnitude(offset) - limit) <= 2 for limit in _TYPE_LIMITS
    ):
        return ONE if kind != algebra.EQ and offset > 0 else ZERO

    def test(side: Poly) -> Poly:
        return algebra.is_zero(side) if kind == algebra.EQ else algebra.at_least_zero(side, kind)

    if 0 < len(paths.outer_tests(value)) <= _MAX_CASE_TESTS:
        outcomes = [(path, test(case).constant) for path, case in paths.cases(value)]
        if all(outcome is not None for _, outcome in outcomes):
            holding = paths.simplify(path for path, outcome in outcomes if outcome)
            return sum((math.prod(map(paths.truth, path), start=ONE) for path in holding), ZERO)
    return test(value)


def _multiply(left: Poly, right: Poly) -> Poly:
    return bounded(left * right) if len(left.terms) * len(right.terms) <= 256 else blur(left, right)


BINARY: dict[str, Callable[[Poly, Poly], Poly]] = {
    "add": lambda a, b: bounded(a + b),
    "sub": lambda a, b: bounded(a - b),
    "mul": _multiply,
    "ratio": lambda a, b: bounded(a / b) if b.terms else blur(),
    "div": lambda a, b: bounded(_divide(a, b)),
    "rem": lambda a, b: bounded(_remainder(a, b)),
    "shl": lambda a, b: _multiply(a, algebra.exp2(b)),
    "shr": lambda a, b: bounded(algebra.floor(a / algebra.exp2(b))),
    "and": _bitwise(operator.and_, _mask),
    "or": _bitwise(
        operator.or_, lambda a, b: a + algebra.symbol(SHARE, algebra.FRAC).poly * b if 0 <= b < 8 else None
    ),
    "xor": _bitwise(operator.xor, lambda a, b: -a - 1 if b == -1 else None),
    "either": lambda a, b: bounded(a + b - a * b),
    "lt": lambda a, b: _compare(b - a - 1, GE),
    "le": lambda a, b: _compare(b - a, GE),
    "flt": lambda a, b: ONE - _compare(a - b, REAL_GE),
    "fle": lambda a, b: _compare(b - a, REAL_GE),
    "eq": lambda a, b: _compare(a - b, algebra.EQ),
    "ne": lambda a, b: ONE - _compare(a - b, algebra.EQ),
}
floor = _truncate


def _pow(base: Poly, exponent: Poly) -> Poly:
    if (constant := exponent.constant) is not None and algebra.magnitude(constant) <= 8:
        return algebra.power(base, constant)
    return algebra.exp2(exponent * algebra.log2(base)) if base.constant is not None else blur(base, exponent)


_MATH: dict[str, Callable[..., Poly]] = {
    "sqrt": lambda x: algebra.power(x, _HALF),
    "cbrt": lambda x: algebra.power(x, Fraction(1, 3)),
    "pow": _pow,
    "exp2": algebra.exp2,
    "log2": algebra.log2,
    "log": lambda x: algebra.log2(x) * algebra.rational(math.log(2)),
    "log10": lambda x: algebra.log2(x) * algebra.rational(math.log10(2)),
    "floor": algebra.floor,
    "trunc": _truncate,
    "ceil": _ceil,
    **dict.fromkeys(
        ("round", "lround", "llround", "rint", "lrint", "nearbyint"), lambda x: algebra.floor(x + _HALF)
    ),
    "fabs": lambda x: merge_numbers(_compare(x, REAL_GE), x, -x),
    "fmin": lambda x, y: merge_numbers(_compare(y - x, REAL_GE), x, y),
    "fmax": lambda x, y: merge_numbers(_compare(x - y, REAL_GE), x, y),
    "fmod": _remainder,
}


def math_function(name: str, arguments: list[Poly]) -> Poly:
    function = _MATH.get(name)
    if function is None or any(type(argument) is Noise for argument in arguments):
        return blur(*arguments) if any(map(polls, arguments)) else noise()
    return bounded(function(*(arguments[:1] if name == "fabs" else arguments)))
