"""An order of growth: a sum of products of powers and logarithms, with exact exponents, and its text."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterable, Mapping
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple, TypeVar

from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.support.errors import InputError

RANKS = "p"
EXPONENTIAL = "2**"  # the prefix of a base such as 2**n
UNKNOWN_TRIPS = "?"  # the prefix of a base that stands for an unknown trip count
MAX_TERMS = 256
_MAX_EXPANDED_POWER = 16
_BEYOND_POWERS = 1 << 40  # stands for the rate of an exponential

Exponent = int | Fraction
Powers = tuple[tuple[str, Exponent], ...]
_Base = TypeVar("_Base", str, Powers)


class NoNormalFormError(ValueError):
    """The formula is no sum of products of powers and logarithms."""


def _combine(
    left: Iterable[tuple[_Base, Exponent]], right: Iterable[tuple[_Base, Exponent]]
) -> tuple[tuple[_Base, Exponent], ...]:
    total = dict(left)
    for base, exponent in right:
        total[base] = total.get(base, 0) + exponent
    return tuple(sorted((base, exponent) for base, exponent in total.items() if exponent))


class Term(NamedTuple):
    """A product of powers of the parameters, and of powers of logarithms of such products."""

    powers: Powers = ()
    logs: tuple[tuple[Powers, Exponent], ...] = ()

    @staticmethod
    def of(name: str, power: Exponent = 1, log: Exponent = 0) -> Term:
        """name**power * log2(name)**log"""
        return Term(((name, power),) if power else (), ((((name, 1),), log),) if log else ())

    def times(self, other: Term) -> Term:
        logs = _combine(self.logs, other.logs) if self.logs or other.logs else ()
        return Term(_combine(self.powers, other.powers), logs)

    def to_the(self, exponent: Exponent) -> Term:
        return Term(
            tuple((base, e * exponent) for base, e in self.powers if exponent),
            tuple((of, e * exponent) for of, e in self.logs if exponent),
        )

    def power_of(self, name: str) -> Exponent:
        return dict(self.powers).get(name, 0)

    def along(self, rates: Mapping[str, Exponent]) -> tuple[Exponent, Exponent]:
        """Its power and its power of a logarithm, when each parameter is this power of one large number."""

        def rate(powers: Powers) -> Exponent:
            return sum(
                exponent
                * rates.get(base.removeprefix(EXPONENTIAL), 0)
                * (_BEYOND_POWERS if base.startswith(EXPONENTIAL) else 1)
                for base, exponent in powers
            )

        return rate(self.powers), sum(exponent for of, exponent in self.logs if rate(of) > 0)

    def substituted(self, values: Mapping[str, Powers]) -> Term:
        """With each name replaced by a product of others. A name that has no value stays constant."""

        def replaced(powers: Powers) -> Powers:
            factors: list[tuple[str, Exponent]] = []
            for base, exponent in powers:
                prefix = EXPONENTIAL if base.startswith(EXPONENTIAL) else ""
                value = values.get(base.removeprefix(EXPONENTIAL), ())
                factors += [(prefix + name, exponent * e) for name, e in value if e > 0 or not prefix]
            return _combine((), factors)

        logs = [(replaced(of), exponent) for of, exponent in self.logs]
        rising = [(of, exponent) for of, exponent in logs if any(e > 0 for _, e in of)]
        return Term(replaced(self.powers), _combine((), rising))

    @property
    def bases(self) -> set[str]:
        """Parameters and unknown trip counts."""
        named = [*self.powers, *(factor for of, _ in self.logs for factor in of)]
        return {base.removeprefix(EXPONENTIAL) for base, _ in named}

    @property
    def shrinks(self) -> bool:
        """Some parameter makes it smaller."""
        return any(exponent < 0 for _, exponent in self.powers)

    def __str__(self) -> str:
        factors = [(f"({b})" if b.startswith(EXPONENTIAL) and abs(e) != 1 else b, e) for b, e in self.powers]
        factors.sort(key=lambda factor: factor[0] == RANKS)
        factors += [(f"log2({Term(of)})", exponent) for of, exponent in self.logs]
        above = "*".join(_raised(base, e) for base, e in factors if e > 0) or "1"
        return above + "".join("/" + _raised(base, -e) for base, e in factors if e < 0)


UNIT = Term()
Order = frozenset[Term]  # their sum


def _raised(base: str, exponent: Exponent) -> str:
    if exponent == 1:
        return base
    if exponent.denominator > 12:
        return f"{base}**{float(exponent):.4g}"
    return f"{base}**{exponent}" if exponent.denominator == 1 else f"{base}**({exponent})"


def format_terms(terms: Iterable[Term]) -> str:
    return _formatted(tuple(terms))


@lru_cache(maxsize=1 << 12)
def _formatted(terms: tuple[Term, ...]) -> str:
    def size(term: Term) -> tuple[Exponent, Exponent, str]:
        return -sum(e for base, e in term.powers if base != RANKS), -sum(e for _, e in term.powers), str(term)

    return " + ".join(map(str, sorted(terms, key=size))) or "1"


@lru_cache(maxsize=4096)
def parse_terms(text: str) -> Order:
    """The terms of a formula without their factors and signs. Raises InputError or NoOrderError."""
    return frozenset(weighted_terms(formula.parse(text)))


@lru_cache(maxsize=4096)
def terms_in(text: str | None) -> tuple[Term, ...] | None:
    """As `parse_terms`, in the order of the text; None where there is no such sum."""
    try:
        return None if text is None else tuple(weighted_terms(formula.parse(text)))
    except (InputError, NoNormalFormError):
        return None


def weighted_terms(node: ast.expr) -> dict[Term, float]:
    """Multiplied out. Under a root or a logarithm of a sum, the weights are only roughly right."""
    match node:
        case ast.Name(name):
            return {Term.of(name): 1.0}
        case ast.Constant(value=int() | float() as number):
            return {UNIT: float(number)} if number else {}
        case ast.UnaryOp(sign, operand):
            return _product(weighted_terms(operand), {UNIT: -1.0 if isinstance(sign, ast.USub) else 1.0})
        case ast.Call(ast.Name("sqrt"), [argument]):
            return _power(weighted_terms(argument), Fraction(1, 2))
        case ast.Call(ast.Name("log2"), [argument]):
            return _logarithm(weighted_terms(argument))
        case ast.BinOp(left, ast.Add() | ast.Sub() as operator, right):
            total, direction = weighted_terms(left), -1 if isinstance(operator, ast.Sub) else 1
            for term, weight in weighted_terms(right).items():
                total[term] = total.get(term, 0) + direction * weight
            return {term: weight for term, weight in total.items() if weight}
        case ast.BinOp(left, ast.Mult(), right):
            return _product(weighted_terms(left), weighted_terms(right))
        case ast.BinOp(left, ast.Div(), right):
            return _product(weighted_terms(left), _power(weighted_terms(right), -1))
        case ast.BinOp(left, ast.Pow(), right):
            return _general_power(weighted_terms(left), weighted_terms(right))
    raise NoNormalFormError


def _product(left: Mapping[Term, float], right: Mapping[Term, float]) -> dict[Term, float]:
    if len(left) * len(right) > MAX_TERMS:
        raise NoNormalFormError
    total: dict[Term, float] = {}
    for one, a in left.items():
        for other, b in right.items():
            term = one.times(other)
            total[term] = total.get(term, 0) + a * b
    return {term: weight for term, weight in total.items() if weight}


def _power(base: Mapping[Term, float], exponent: Exponent) -> dict[Term, float]:
    if len(base) > 1 and exponent.denominator == 1 and 0 <= exponent <= _MAX_EXPANDED_POWER:
        result = {UNIT: 1.0}
        for _ in range(int(exponent)):
            result = _product(result, base)
        return result
    if exponent < 0:
        # 1/(p + 1) is 1/p, but 1/(n + p) is no sum of terms.
        rising = {term: weight for term, weight in base.items() if term != UNIT and not term.shrinks}
        base = rising if len(base) == 2 and UNIT in base and rising else base
        if len(base) != 1:
            raise NoNormalFormError
    try:
        return {term.to_the(exponent): abs(weight) ** float(exponent) for term, weight in base.items()}
    except (OverflowError, ZeroDivisionError):
        raise NoNormalFormError from None


def _general_power(base: Mapping[Term, float], exponent: Mapping[Term, float]) -> dict[Term, float]:
    if exponent.keys() <= {UNIT}:
        return _power(base, _exact(exponent.get(UNIT, 0)))
    if base.keys() != {UNIT} or base[UNIT] <= 0:
        raise NoNormalFormError
    result = UNIT
    for term, weight in exponent.items():
        if term != UNIT and (term.logs or [e for _, e in term.powers] != [1]):
            raise NoNormalFormError
        for name in term.bases:
            result = result.times(Term.of(EXPONENTIAL + name, _exact(weight * math.log2(base[UNIT]))))
    return {result: 1.0}


def _exact(value: float) -> Fraction:
    """0.3333 is a third, as `format_terms` and other tools round it."""
    try:
        exact = Fraction(value)
    except (OverflowError, ValueError):
        raise NoNormalFormError from None
    simple = exact.limit_denominator(12)
    return simple if abs(simple - exact) < 1e-4 else exact.limit_denominator(10_000)


def _logarithm(argument: Mapping[Term, float]) -> dict[Term, float]:
    """log2(n*p) is log2(n) + log2(p), but log2(n/p) is a factor of its own."""
    found: dict[Term, float] = {}
    for term in argument:
        if any(base.startswith(EXPONENTIAL) for base, _ in term.powers) or (term.logs and not term.powers):
            raise NoNormalFormError
        if term.shrinks and any(e > 0 for _, e in term.powers):
            scale = 1 / Fraction(min(abs(Fraction(e)) for _, e in term.powers))
            found[Term((), ((Term(term.powers).to_the(scale).powers, 1),))] = 1.0
        else:
            found.update((Term.of(base, 0, 1), float(e)) for base, e in term.powers if e > 0)
    return found or {UNIT: 1.0}
