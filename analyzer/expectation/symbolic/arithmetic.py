"""The summary's arithmetic on symbolic values. Signed integers are taken not to overflow."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from fractions import Fraction

from scalejudge.analyzer.expectation.symbolic import algebra, integers, paths, sums
from scalejudge.analyzer.expectation.symbolic.algebra import GE, ONE, REAL_GE, SHARE, ZERO, Poly
from scalejudge.analyzer.expectation.symbolic.values import (
    Noise,
    bounded,
    havoc,
    is_input,
    may_be_nan,
    merge_numbers,
    noise,
    polls,
    targets_of,
    unknown_test,
)

_MAX_CASE_TESTS = 5
_HALF = Fraction(1, 2)
_UNREACHABLE = 1 << 56  # no size of a run comes near this
_LARGEST_INT = (1 << 31) - 3


def _ceil(value: Poly) -> Poly:
    rounded = algebra.floor(value)
    if rounded.atom is not None and rounded.atom.kind == algebra.WHOLE:
        return algebra.floor(value + Fraction(999, 1000)) if () not in value.terms else rounded + 1
    return -algebra.floor(-value)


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
        return _by_cases(left, right, operation) or havoc(left, right, reason="bit operations")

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
        return (
            value if mask < 0 or mask >= (1 << 31) - 1 else integers.modulo(value, algebra.number(mask + 1))
        )
    if mask < 0 and -mask & (-mask - 1) == 0:
        return value - integers.modulo(value, algebra.number(-mask))
    return algebra.symbol(SHARE).poly * mask if mask > 0 else None


def _compare(value: Poly, kind: str) -> Poly:
    """value >= 0, or value == 0."""

    def test(side: Poly) -> Poly:
        offset = side.terms.get((), 0)
        if (
            algebra.magnitude(offset) > 1 << 63
            and side.has(algebra.PARAMETER)
            and not paths.outer_tests(side)
        ):
            return ONE if kind != algebra.EQ and offset > 0 else ZERO
        return algebra.is_zero(side) if kind == algebra.EQ else algebra.at_least_zero(side, kind)

    if 0 < len(paths.outer_tests(value)) <= _MAX_CASE_TESTS:
        outcomes = [(path, test(case)) for path, case in paths.cases(value)]
        if all(outcome.constant is not None for _, outcome in outcomes):
            holding = paths.simplify(path for path, outcome in outcomes if outcome.terms)
            return sum((math.prod(map(paths.truth, path), start=ONE) for path in holding), ZERO)
        # A size that wraps around in some of the cases says nothing of the others.
        if any(algebra.magnitude(coefficient) > 1 << 63 for coefficient in value.terms.values()):
            return sum((math.prod(map(paths.truth, path), start=outcome) for path, outcome in outcomes), ZERO)
    return test(value)


def _multiply(left: Poly, right: Poly) -> Poly:
    return bounded(left * right) if len(left.terms) * len(right.terms) <= 256 else havoc(left, right)


def _ratio(dividend: Poly, divisor: Poly) -> Poly:
    if len(divisor.terms) > 1 and not divisor.has(*algebra.ANY_SIGN):
        divisor = algebra.over_one_divisor(divisor)
        if sums.sign(divisor) < 0:
            dividend, divisor = -dividend, -divisor
    return bounded(_snapped(dividend / divisor)) if divisor.terms else havoc()


def _snapped(value: Poly) -> Poly:
    """log(n)/log(2.0) is log2(n), although the compiler has rounded log(2.0)."""
    if not value.has(algebra.LOG):
        return value
    near = {monomial: Fraction(c).limit_denominator(12) for monomial, c in value.terms.items()}
    is_near = all(abs(near[monomial] - c) <= abs(Fraction(c)) * 1e-6 for monomial, c in value.terms.items())
    return sum((Poly({monomial: 1}) * c for monomial, c in near.items()), ZERO) if is_near else value


def _logarithm(value: Poly) -> Poly:
    """Of a sum that may lie below 1, not even the sign is known."""
    is_plain = len(value.terms) <= 1 or value.has(*algebra.ANY_SIGN, algebra.RANK) or sums.sign(value - 1) > 0
    return algebra.log2(value) if is_plain else havoc(value, reason="the logarithm of a small number")


def compute(opcode: str, left: Poly, right: Poly, type_: str) -> Poly:
    bits = integers.bits_of(type_)
    if opcode in COMPARISONS:
        if type_[:1] == "u":
            left, right = (integers.as_unsigned(side, bits, doubts_counters=True) for side in (left, right))
        elif 1 < bits <= 16:
            left, right = (integers.wrapped(side, bits, True) for side in (left, right))
        if (outcome := _against_limit(opcode, right - left, bits if type_[:1] != "f" else 64)) is not None:
            return outcome
    elif type_[:1] == "u" and opcode in ("div", "rem", "shr"):
        left = integers.as_unsigned(left, bits)
        return bounded(integers.modulo(left, right)) if opcode == "rem" else BINARY[opcode](left, right)
    return BINARY[opcode](left, right)


def _against_limit(opcode: str, gap: Poly, bits: int) -> Poly | None:
    """A size never reaches the end of its type. Data may: it is the usual mark for `not set`."""
    offset = gap.terms.get((), 0)
    is_far = algebra.magnitude(offset) >= (_LARGEST_INT if bits in (0, 32) else _UNREACHABLE)
    if not is_far or gap.constant is not None or gap.has(*algebra.TESTS):
        return None
    is_beyond = algebra.magnitude(offset) > 1 << 63 and opcode in ("lt", "le")
    if not is_beyond and any(atom.kind in algebra.ANY_SIGN and not is_input(atom) for atom in gap.factors):
        return unknown_test().poly
    return ONE if opcode == "ne" or (opcode != "eq" and offset > 0) else ZERO


def may_be_unordered(left: Poly, right: Poly) -> bool:
    """A NaN fails both x < y and x >= y, and differs from itself. A program tests for it in those ways."""
    if left == right:
        return left.has(*algebra.ANY_SIGN, algebra.GROUP, algebra.LOG)
    return may_be_nan(left) or may_be_nan(right)


def convert(value: Poly, before: str, after: str) -> Poly:
    source, target = integers.bits_of(before), integers.bits_of(after)
    if before[0] == "f":
        value = integers.truncate(value)
    elif before[0] == "u":
        value = integers.as_unsigned(value, source)
    elif before[0] == "s" and source <= 16:
        value = integers.wrapped(value, source, True)
    if after[0] == "f" or target == 1 or (before[0] != "f" and target > source):
        return value
    # A narrow value is wrapped where it is read, since only that says whether it has a sign.
    return integers.wrapped(value, target, True) if value.constant is not None else value


COMPARISONS = frozenset({"lt", "le", "flt", "fle", "eq", "ne"})
BINARY: dict[str, Callable[[Poly, Poly], Poly]] = {
    "add": lambda a, b: bounded(a + b),
    "sub": lambda a, b: bounded(integers.subtract(a, b)),
    "mul": _multiply,
    "ratio": _ratio,
    "div": lambda a, b: bounded(integers.divide(a, b)),
    "rem": lambda a, b: bounded(integers.remainder(a, b)),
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


def _pow(base: Poly, exponent: Poly) -> Poly:
    if (constant := exponent.constant) is not None and algebra.magnitude(constant) <= 8:
        return algebra.power(base, constant)
    return algebra.exp2(exponent * algebra.log2(base)) if base.constant is not None else havoc(base, exponent)


_MATH: dict[str, Callable[..., Poly]] = {
    "sqrt": lambda x: algebra.power(x, _HALF),
    "cbrt": lambda x: algebra.power(x, Fraction(1, 3)),
    "pow": _pow,
    "exp2": algebra.exp2,
    "log2": _logarithm,
    "log": lambda x: _logarithm(x) * algebra.rational(math.log(2)),
    "log10": lambda x: _logarithm(x) * algebra.rational(math.log10(2)),
    "floor": algebra.floor,
    "trunc": integers.truncate,
    "ceil": _ceil,
    **dict.fromkeys(
        ("round", "lround", "llround", "rint", "lrint", "nearbyint"), lambda x: algebra.floor(x + _HALF)
    ),
    "fabs": lambda x: merge_numbers(_compare(x, REAL_GE), x, -x),
    "fmin": lambda x, y: merge_numbers(_compare(y - x, REAL_GE), x, y),
    "fmax": lambda x, y: merge_numbers(_compare(x - y, REAL_GE), x, y),
    "fmod": lambda x, y: integers.remainder(x, y, is_real=True),
}


def math_function(name: str, arguments: list[Poly]) -> Poly:
    function = _MATH.get(name)
    if function is None or any(type(argument) is Noise for argument in arguments):
        return havoc(*arguments) if any(map(polls, arguments)) else noise()
    return bounded(function(*(arguments[:1] if name == "fabs" else arguments)))
