"""Integers of a given width and signedness. A value is kept as the signed number that its bits spell.

Signed arithmetic is taken not to overflow. What wraps in a correct program is followed: narrow types, and
negative numbers that are read as unsigned.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction

from scalejudge.analyzer.expectation.symbolic import algebra, paths, sums
from scalejudge.analyzer.expectation.symbolic.algebra import ADDRESS, CARRIED, ONE, RANK, UNKNOWN, ZERO, Poly
from scalejudge.analyzer.expectation.symbolic.paths import Literal, Path
from scalejudge.analyzer.expectation.symbolic.values import bounded, havoc, is_input, unknown_test

_MAX_CASE_TESTS = 5
_FINE = 1 << 20  # a real times this is below -1 if it is negative at all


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
        if not case.has(*algebra.ANY_SIGN):
            is_doubtful = _subtracts(case)
        else:
            open_ = [atom for atom in case.factors if atom.kind in algebra.ANY_SIGN]
            has_data = any(atom.kind == UNKNOWN and not is_input(atom) for atom in open_)
            doubts = doubts_data or (
                doubts_counters and not has_data and any(a.kind == CARRIED for a in open_)
            )
            signed = (atom for atom in open_ if not atom.info.is_natural)
            is_doubtful = doubts and (
                any(doubts_data or a.kind == CARRIED for a in signed) or _subtracts(case)
            )
        if is_doubtful:
            return True
    return False


def _subtracts(value: Poly) -> bool:
    """Rounding down is no subtraction: a fraction is less than 1, and at most the natural number it is of."""
    taken = Poly({monomial: c for monomial, c in value.terms.items() if c < 0})
    if not taken.terms:
        return False
    if (fraction := (-taken).atom) is not None and fraction.kind == algebra.FRAC:
        return False
    fractions = {
        a: a.argument for a in taken.factors if a.kind == algebra.FRAC and not _subtracts(a.argument)
    }
    return not fractions or _subtracts(value - taken + taken.substitute(fractions))


def use_sign(value: Poly) -> None:
    """The value is taken to be natural. Each loop then checks that for what it carries."""
    for atom in value.factors:
        if atom.kind == CARRIED:
            atom.info.is_sign_used = True


def passes_zero(value: Poly) -> bool:
    """Whether the code shows that it may be negative. Data does not count: that moves a quotient by 1."""
    carried = (atom for atom in value.factors if atom.kind == CARRIED)
    return may_be_negative(value, False, False) or any(atom.info.passes_zero for atom in carried)


def is_natural_under(value: Poly, guards: Iterable[Literal]) -> bool:
    known = frozenset(guards)
    is_small = len(paths.outer_tests(value)) <= _MAX_CASE_TESTS
    return all(
        any(not may_be_negative(case - slack, True, True) for slack in _naturals(path))
        for path, case in (paths.cases(value, known) if is_small else [(known, value)])
    )


def _naturals(path: Path) -> Iterator[Poly]:
    """Values that are not negative where the path holds."""
    yield ZERO
    for test, holds in sorted(path):
        if (slack := paths.inequality((test, holds))) is not None:
            yield slack
        elif not holds and not may_be_negative(test.argument, True, True):
            yield test.argument - 1


def as_unsigned(value: Poly, bits: int, doubts_counters: bool = False) -> Poly:
    if bits <= 16:
        return wrapped(value, bits, False) if bits > 1 else value
    if (constant := value.constant) is not None:
        return value + (1 << bits) if constant < 0 else value
    if not may_be_negative(value, False, doubts_counters):
        if doubts_counters:
            use_sign(value)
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


def _towards_zero(dividend: Poly, quotient: Poly, kind: str = algebra.GE) -> Poly:
    """1 where C's quotient lies above the floor."""
    return (ONE - algebra.at_least_zero(dividend, kind)) * (ONE - algebra.is_zero(algebra.frac(quotient)))


def _truncated(value: Poly) -> Poly:
    if (constant := value.constant) is not None:
        return algebra.number(math.trunc(constant))
    if not value.has(*algebra.ANY_SIGN, RANK) and sums.sign(value) < 0:
        return -algebra.floor(-value)
    return algebra.floor(value)


def truncate(real: Poly) -> Poly:
    if real.constant is None and may_be_negative(real * _FINE, False, False) and sums.sign(real) >= 0:
        return bounded(algebra.floor(real) + _towards_zero(real, real, algebra.REAL_GE))
    return _truncated(real)


def _is_surely_negative(value: Poly) -> bool:
    return _is_surely_natural(-value - 1) if value.constant is None else value.constant < 0


def divide(dividend: Poly, divisor: Poly) -> Poly:
    if not divisor.terms:
        return havoc()
    if _is_surely_negative(divisor):
        return -divide(dividend, -divisor)
    quotient = dividend / divisor
    if algebra.is_whole_quotient(quotient):
        return quotient
    if quotient.constant is None and passes_zero(dividend):
        return algebra.floor(quotient) + _towards_zero(dividend, quotient)
    for atom in dividend.factors:
        if atom.kind == CARRIED:
            atom.info.is_divided = True
    return _truncated(quotient)


def modulo(dividend: Poly, divisor: Poly) -> Poly:
    """Never negative."""
    if not divisor.terms:
        return havoc()
    quotient = dividend / divisor
    return ZERO if algebra.is_whole_quotient(quotient) else divisor * algebra.frac(quotient)


def remainder(dividend: Poly, divisor: Poly, is_real: bool = False) -> Poly:
    """With the sign of the dividend, as in C and Fortran."""
    kind, scale = (algebra.REAL_GE, _FINE) if is_real else (algebra.GE, 1)
    if _is_surely_negative(divisor):
        divisor = -divisor
    elif may_be_negative(divisor * scale, False, False):
        divisor = algebra.select(algebra.at_least_zero(divisor, kind), divisor, -divisor)
    result = modulo(dividend, divisor)
    if divisor.terms and result.terms and may_be_negative(dividend * scale, True, True):
        return result - divisor * _towards_zero(dividend, dividend / divisor, kind)
    use_sign(dividend)
    return result


def subtract(left: Poly, right: Poly) -> Poly:
    """`x - x/3*3` is a remainder too. A quotient of data is rounded down, which shows only here."""
    difference = left - right
    fractions = [atom for atom in difference.factors if atom.kind == algebra.FRAC and atom not in left.atoms]
    if len(fractions) != 1 or not left.has(*algebra.ANY_SIGN):
        return difference
    divisor = difference / fractions[0].poly
    if fractions[0] in divisor.atoms:
        return difference
    if may_be_negative(left, True, True):
        return difference - divisor * is_negative(left) * unknown_test().poly
    use_sign(left)
    return difference
