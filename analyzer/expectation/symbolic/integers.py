"""Integers of a given width and signedness. A value is kept as the signed number that its bits spell.

Signed arithmetic is taken not to overflow. What wraps in a correct program is followed: narrow types, and
negative numbers that are read as unsigned.
"""

from __future__ import annotations

import math
from fractions import Fraction

from scalejudge.analyzer.expectation.symbolic import algebra, paths, sums
from scalejudge.analyzer.expectation.symbolic.algebra import ADDRESS, CARRIED, ONE, RANK, UNKNOWN, ZERO, Poly
from scalejudge.analyzer.expectation.symbolic.values import bounded, havoc, is_input

_MAX_CASE_TESTS = 5


def bits_of(type_: str) -> int:
    """0 for a summary of version 1, which has no types."""
    return int(type_[1:] or 0)


def _cases(value: Poly) -> list[Poly]:
    is_small = 0 < len(paths.outer_tests(value)) <= _MAX_CASE_TESTS
    return [case for _, case in paths.cases(value)] if is_small else [value]


def is_negative(value: Poly) -> Poly:
    return ONE - algebra.at_least_zero(value)


def _is_surely_natural(value: Poly) -> bool:
    if (low := algebra.lower_bound(value)) is not None and low > -1:
        return True
    if value.has(*algebra.ANY_SIGN):
        return False
    rank = next((atom for atom in value.factors if atom.kind == RANK), None)
    if rank is None:
        return sums.sign(value + 1) > 0
    ends = (value.substitute({rank: end}) for end in (ZERO, rank.info - 1))
    return all(rank not in end.atoms and _is_surely_natural(end) for end in ends)


def may_be_negative(value: Poly, doubts_data: bool, doubts_counters: bool) -> bool:
    """Sizes that were read or loaded are taken to be sizes, unless `doubts_data`."""
    for case in _cases(value):
        if case.has(ADDRESS) or _is_surely_natural(case):
            continue
        open_ = [atom for atom in case.factors if atom.kind in algebra.ANY_SIGN]
        data = [atom for atom in open_ if atom.kind == UNKNOWN and not is_input(atom)]
        subtracts = any(
            c < 0 and all(atom.kind != algebra.FRAC for atom, _ in m) for m, c in case.terms.items()
        )
        if not case.has(*algebra.ANY_SIGN):
            is_doubtful = subtracts
        elif data:
            is_doubtful = doubts_data and (subtracts or not all(atom.info.is_natural for atom in data))
        else:
            carried = [atom for atom in open_ if atom.kind == CARRIED]
            is_doubtful = (
                doubts_counters
                and bool(carried)
                and (subtracts or not all(a.info.is_natural for a in carried))
            )
        if is_doubtful:
            return True
    return False


def as_unsigned(value: Poly, bits: int, doubts_counters: bool = False) -> Poly:
    if bits <= 16:
        return wrapped(value, bits, False) if bits > 1 else value
    if (constant := value.constant) is not None:
        return value + (1 << bits) if constant < 0 else value
    if not may_be_negative(value, False, doubts_counters):
        return value
    if len(cases := _cases(value)) > 1 and all(
        c.constant is not None or not may_be_negative(c, False, False) for c in cases
    ):
        below = (
            math.prod(map(paths.truth, path), start=ONE)
            for path, c in paths.cases(value)
            if (c.constant or 0) < 0
        )
        return value + sum(below, ZERO) * (1 << bits)
    return bounded(value + is_negative(value) * (1 << bits))


def wrapped(value: Poly, bits: int, is_signed: bool) -> Poly:
    """What a byte or a short holds."""
    size = 1 << bits
    low = -(size // 2) * is_signed
    if (constant := value.constant) is not None:
        return algebra.number((constant - low) % size + low)
    ends = algebra.lower_bound(value), algebra.lower_bound(-value)
    if is_input(value.atom) or (
        ends[0] is not None and ends[1] is not None and low <= ends[0] and -ends[1] < low + size
    ):
        return value
    if len(cases := _cases(value)) > 1 and all(case.constant is not None for case in cases):
        parts = (
            math.prod(map(paths.truth, path), start=wrapped(case, bits, is_signed))
            for path, case in paths.cases(value)
        )
        return sum(parts, ZERO)
    if bits > 8:  # small runs fit and large ones do not, so neither the value nor a constant would be true
        return (
            value
            if value.atom is not None and value.atom.kind == UNKNOWN
            else havoc(reason="a 16-bit number that may wrap")
        )
    return bounded(algebra.frac((value - low) * Fraction(1, size)) * size + low)


def _towards_zero(dividend: Poly, quotient: Poly) -> Poly:
    """1 where C's quotient lies above the floor."""
    return is_negative(dividend) * (ONE - algebra.is_zero(algebra.frac(quotient)))


def truncate(value: Poly) -> Poly:
    if (constant := value.constant) is not None:
        return algebra.number(math.trunc(constant))
    if not value.has(*algebra.ANY_SIGN, RANK) and sums.sign(value) < 0:
        return -algebra.floor(-value)
    return algebra.floor(value)


def divide(dividend: Poly, divisor: Poly) -> Poly:
    if not divisor.terms:
        return havoc()
    if (divisor.constant or 0) < 0:
        return -divide(dividend, -divisor)
    quotient = dividend / divisor
    if algebra.is_whole_quotient(quotient):
        return quotient
    if quotient.constant is None and may_be_negative(dividend, False, False):
        return algebra.floor(quotient) + _towards_zero(dividend, quotient)
    return truncate(quotient)


def modulo(dividend: Poly, divisor: Poly) -> Poly:
    """Never negative."""
    if not divisor.terms:
        return havoc()
    quotient = dividend / divisor
    return ZERO if algebra.is_whole_quotient(quotient) else divisor * algebra.frac(quotient)


def remainder(dividend: Poly, divisor: Poly) -> Poly:
    """With the sign of the dividend, as in C and Fortran."""
    divisor = -divisor if (divisor.constant or 0) < 0 else divisor
    result = modulo(dividend, divisor)
    if divisor.terms and result.terms and may_be_negative(dividend, True, True):
        return result - divisor * _towards_zero(dividend, dividend / divisor)
    return result
