"""Solves a loop's conditions for its counter, and sums a cost over the range that they leave."""

from __future__ import annotations

import math
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from scalejudge.analyzer.expectation.symbolic import algebra
from scalejudge.analyzer.expectation.symbolic.algebra import (
    EXP,
    FRAC,
    GROUP,
    LOG,
    ONE,
    ZERO,
    Atom,
    Number,
    Poly,
)
from scalejudge.analyzer.expectation.symbolic.asymptotics import NotSupportedError, sign_of

_MAY_BE_ZERO = algebra.BETWEEN_0_AND_1 | {algebra.COUNTER, algebra.RANK}


class Bound(NamedTuple):
    """`slack >= 0`, read as a bound on a counter."""

    slack: Poly
    at: Poly
    is_upper: bool
    is_whole: bool  # the counter can equal `at`


def sign(value: Poly) -> int:
    """1 or -1 where the value is certainly positive or negative, otherwise 0."""
    for direction in (1, -1):
        side = value * direction
        if (low := algebra.lower_bound(side)) is not None and low > 0:
            return direction
        has_floor = any(all(atom.kind not in _MAY_BE_ZERO for atom, _ in monomial) for monomial in side.terms)
        if has_floor and not side.has(*algebra.ANY_SIGN) and min(side.terms.values()) > 0:
            return direction
    return sign_of(value)[0]


def without_rounding(value: Poly, counter: Atom) -> Poly:
    """Drops the fractions that change with the counter; they move a bound by less than a trip."""
    return Poly(
        {
            monomial: coefficient
            for monomial, coefficient in value.terms.items()
            if not (len(monomial) == 1 and monomial[0][0].kind == FRAC and counter in monomial[0][0].inside)
        }
    )


def _smoothed(slack: Poly, counter: Atom) -> Poly:
    """`i / width <= k` holds for a whole width of trips after i/width has passed k."""
    smooth = without_rounding(slack, counter)
    for ((atom, _),), coefficient in (slack - smooth).terms.items():
        step = atom.argument.collect({counter}).get(((counter, 1),))
        if coefficient > 0 and step is not None and step.constant not in (1, -1) and sign(step):
            smooth += (ONE - _grain(atom.argument, step)) * coefficient
    return smooth


def _grain(quotient: Poly, step: Poly) -> Poly:
    """One over the divisor, however far the dividend moves in a trip. A fraction stays that far below 1."""
    denominator = math.lcm(*(coefficient.denominator for coefficient in quotient.terms.values()))
    divisors = tuple(factor for factor in max(step.terms) if factor[1] < 0)
    return Poly({divisors: 1}) / denominator


def _coefficients(value: Poly, counter: Atom) -> tuple[dict[Number, Poly], bool] | None:
    """By the power of the counter, or by the power of 2**counter if the second result is true."""
    by_power: dict[Number, Poly] = {}
    bases: set[Atom] = set()
    for monomial, coefficient in value.collect({counter}).items():
        if len(monomial) > 1:
            return None
        bases.update(atom for atom, _ in monomial)
        by_power[monomial[0][1] if monomial else 0] = coefficient
    if bases == {counter}:
        return by_power, False
    return (by_power, True) if [atom.poly for atom in bases] == [algebra.exp2(counter.poly)] else None


def solve(slack: Poly, counter: Atom, must_end: bool = False) -> Bound | None:
    """With `must_end`, a step of unknown sign is taken to lead out of the loop."""
    slack = _smoothed(slack, counter)
    found = _coefficients(slack, counter)
    if found is None:
        return None
    by_power, is_geometric = found
    if is_geometric:
        return _solve_geometric(slack, by_power, must_end)
    degree = max(by_power)
    step, rest = by_power.pop(degree), by_power.pop(0, ZERO)
    if any(power < 0 or lower.constant is None for power, lower in by_power.items()) or degree < 0:
        return None
    direction = sign(step) or (-1 if must_end and not step.has(algebra.SHARE, *algebra.TESTS) else 0)
    if not direction:
        return None
    at = algebra.power(rest * -direction / (step * direction), Fraction(1, degree) if degree != 1 else 1)
    return Bound(slack, at, direction < 0, degree == 1 and step.constant in (1, -1))


def _solve_geometric(slack: Poly, by_power: dict[Number, Poly], must_end: bool) -> Bound | None:
    if len(by_power) != 2:
        return None
    (low_power, low), (high_power, high) = sorted(by_power.items(), key=lambda item: item[0])
    direction = sign(high) or (-1 if must_end and high.constant is None else 0)
    if not direction or sign(low) == direction:
        return None
    ratio = low * -direction / (high * direction)
    return Bound(slack, algebra.log2(ratio) / (high_power - low_power), direction < 0, False)


def slack_of_unequal(difference: Poly, counter: Atom, must_end: bool) -> Poly | None:
    """`difference != 0` as an inequality, for a loop that ends only by reaching zero."""
    for side in (difference, -difference):
        bound = solve(side - 1, counter)
        # With another exit at hand, a step that could jump over zero bounds nothing.
        root = solve(side, counter) if not must_end else None
        lands = must_end or (
            root is not None
            and all(isinstance(c, int) for c in root.at.terms.values())
            and not root.at.has(GROUP, LOG, EXP)
            and all(e > 0 for m in root.at.terms for _, e in m)
        )
        if bound and bound.is_upper and lands:
            return side - 1
    return (
        None
        if not must_end
        else next(
            (side - 1 for side in (difference, -difference) if sign(side.substitute({counter: ZERO})) > 0),
            None,
        )
    )


@cache
def _power_sum(degree: int) -> list[Fraction]:
    """Coefficients, by power of m, of the sum of k**degree for k below m."""
    if degree == 1:  # by far the commonest, and importing sympy takes a third of a second
        return [Fraction(0), Fraction(-1, 2), Fraction(1, 2)]
    import sympy

    m, k = sympy.symbols("m k")
    polynomial = sympy.Poly(sympy.summation(k**degree, (k, 0, m - 1)), m)
    return [Fraction(int(c.p), int(c.q)) for c in reversed(polynomial.all_coeffs())]


def polynomial_sum(value: Poly, counter: Atom, count: Poly) -> Poly | None:
    """The exact sum for counter = 0 .. count - 1; None unless the value is a polynomial in it."""
    total = ZERO
    for monomial, coefficient in value.collect({counter}).items():
        if not monomial:
            total += coefficient * count
            continue
        (atom, degree), *others = monomial
        if others or atom != counter or not isinstance(degree, int) or not 0 < degree < 8:
            return None
        for power, factor in enumerate(_power_sum(degree)):
            total += coefficient * algebra.power(count, power) * factor
    return total


def estimate_sum(value: Poly, counter: Atom, low: Poly, high: Poly) -> Poly:
    """Within a constant factor of the sum from `low` to `high`, for a value that is never negative there."""
    doubling = algebra.exp2(counter.poly).atom
    assert doubling is not None
    if doubling in value.atoms:
        return _geometric_sum(value, counter, doubling, low, high)
    moving = {(atom, e) for monomial in value.terms for atom, e in monomial if counter in atom.inside}
    # A logarithm or root at the middle of the range is within a constant factor of its mean.
    middle = {counter: (low + high) / 2}
    divisors = {atom for atom, exponent in moving if exponent < 0 and atom.kind != LOG}
    slow = {atom for atom, exponent in moving if atom != counter and atom not in divisors}
    if any(atom.kind not in (LOG, GROUP) for atom in slow):
        raise NotSupportedError
    value = value.substitute({atom: atom.poly.substitute(middle) for atom in slow})
    if len(divisors) == 1:
        return _harmonic_sum(value, counter, divisors.pop(), low, high)
    if any(atom == counter and not isinstance(exponent, int) for atom, exponent in moving):
        return _harmonic_sum(value, counter, counter, low, high)
    total = polynomial_sum(value.substitute({counter: counter.poly + low}), counter, high - low + 1)
    if total is None:
        raise NotSupportedError
    return total


def _geometric_sum(value: Poly, counter: Atom, doubling: Atom, low: Poly, high: Poly) -> Poly:
    groups = [atom for atom in value.factors if atom.kind == GROUP and counter in atom.inside]
    value = value.substitute({atom: _varying_part(atom.argument, counter) for atom in groups})
    total = ZERO
    by_rate: dict[Number, Poly] = {}
    for monomial, coefficient in value.terms.items():
        rate = dict(monomial).get(doubling, 0)
        rest = tuple(factor for factor in monomial if factor[0] != doubling)
        if any(atom.kind in (EXP, GROUP) and counter in atom.inside for atom, _ in rest):
            raise NotSupportedError
        by_rate[rate] = by_rate.get(rate, ZERO) + Poly({rest: coefficient})
    for rate, factor in by_rate.items():
        if rate == 0:
            logs = {
                a: a.poly.substitute({counter: (low + high) / 2}) for a in factor.factors if a.kind == LOG
            }
            total += estimate_sum(factor.substitute(logs), counter, low, high)
            continue
        # The series is its largest term over 1 - ratio, less a tail. Slower factors count at its centre.
        ratio = algebra.rational(2.0 ** -algebra.magnitude(rate))
        largest, smallest, inwards = (high, low, -1) if rate > 0 else (low, high, 1)
        centre = largest + Fraction(ratio, 1 - ratio) * inwards
        series = algebra.exp2(largest * rate) - algebra.exp2(smallest * rate) * ratio
        total += factor.substitute({counter: centre}) * series / (1 - ratio)
    return total


def _varying_part(value: Poly, counter: Atom) -> Poly:
    """2*g + 1 as 2*g."""
    parts = without_rounding(value, counter).collect({counter})
    fixed = parts.pop((), ZERO)
    if len(parts) != 1 or None in (algebra.lower_bound(fixed), algebra.lower_bound(-fixed)):
        raise NotSupportedError
    ((monomial, coefficient),) = parts.items()
    return Poly({monomial: 1}) * coefficient


def _harmonic_sum(value: Poly, counter: Atom, divisor: Atom, low: Poly, high: Poly) -> Poly:
    """By the integral over u = a*counter + b, the linear form that the value divides by."""
    form = counter.poly if divisor == counter else divisor.argument if divisor.kind == GROUP else ZERO
    parts = form.collect({counter})
    slope, offset = parts.pop(((counter, 1),), ZERO), parts.pop((), ZERO)
    if parts or not sign(slope):
        raise NotSupportedError
    u = algebra.symbol(algebra.COUNTER)
    value = value.substitute({counter: (u.poly - offset) / slope, divisor: u.poly})
    first, last = (form.substitute({counter: end}) for end in (low, high)[:: sign(slope)])
    first, width = first if first.terms else ONE, slope * sign(slope)
    total = value.substitute({u: first})
    for monomial, coefficient in value.collect({u}).items():
        if any(atom != u for atom, _ in monomial):
            raise NotSupportedError
        raised = 1 + (monomial[0][1] if monomial else 0)
        if raised:
            integral = (algebra.power(last, raised) - algebra.power(first, raised)) / raised
        else:
            integral = algebra.log2(last / first) * algebra.rational(math.log(2))
        total += coefficient * integral / width
    return total
