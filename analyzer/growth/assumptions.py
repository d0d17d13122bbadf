"""The comparisons of parameters that a statement of growth rests on, such as p <= n."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction

from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.growth.terms import (
    EXPONENTIAL,
    RANKS,
    UNIT,
    UNKNOWN_TRIPS,
    NoNormalFormError,
    Powers,
    Term,
    weighted_terms,
)
from scalejudge.analyzer.support.errors import InputError

Side = tuple[tuple[float, Term], ...]  # a sum of terms, each with a positive factor


@dataclass(frozen=True, order=True)
class Assumption:
    smaller: Side
    larger: Side
    is_strict: bool = False

    @staticmethod
    def at_most(smaller: Term, larger: Term) -> Assumption:
        return Assumption(((1, smaller),), ((1, larger),))

    @staticmethod
    def parse(text: str) -> Assumption | None:
        """None for text that is no comparison of sums of terms."""
        try:
            match formula.parse(text):
                case ast.Compare(left, [ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE() as relation], [right]):
                    sides = [weighted_terms(left), weighted_terms(right)]
                case _:
                    return None
        except (InputError, NoNormalFormError):
            return None
        if not all(side and min(side.values()) > 0 for side in sides):
            return None
        smaller, larger = (tuple((weight, term) for term, weight in side.items()) for side in sides)
        if isinstance(relation, ast.Gt | ast.GtE):
            smaller, larger = larger, smaller
        return Assumption(smaller, larger, isinstance(relation, ast.Lt | ast.Gt))

    def substituted(self, values: Mapping[str, Powers]) -> Assumption:
        smaller, larger = (
            tuple((factor, term.substituted(values)) for factor, term in side)
            for side in (self.smaller, self.larger)
        )
        return Assumption(smaller, larger, self.is_strict)

    @property
    def bases(self) -> set[str]:
        return {base for _, term in (*self.smaller, *self.larger) for base in term.bases}

    def is_over(self, parameters: Iterable[str]) -> bool:
        """Whether it names these parameters alone, and no unknown trip count."""
        return self.bases <= set(parameters)

    def holds_at(self, point: Mapping[str, float]) -> bool:
        smaller, larger = (
            sum(factor * _value(term, point) for factor, term in side) for side in (self.smaller, self.larger)
        )
        # Roots are rounded, so 27**(1/3) must still count as equal to 3.
        return not self.is_strict if math.isclose(smaller, larger) else smaller < larger

    def __str__(self) -> str:
        return f"{_text(self.smaller)} {'<' if self.is_strict else '<='} {_text(self.larger)}"

    @property
    def strength(self) -> tuple[str, float] | None:
        """For `p**a <= n**b` and for `c <= n`: what it is about, and how much it asks."""
        if len(self.smaller) != 1 or len(self.larger) != 1:
            return None
        (factor, small), (scale, large) = self.smaller[0], self.larger[0]
        if scale != 1 or large.logs or len(large.powers) != 1:
            return None
        ((name, power),) = large.powers
        if small == UNIT and power == 1:
            return name, factor + self.is_strict / 2
        if factor == 1 and not self.is_strict and small == Term.of(RANKS, small.power_of(RANKS)) != UNIT:
            return f"{RANKS} <= {name}", float(small.power_of(RANKS) / power)
        return None


def _value(term: Term, point: Mapping[str, float]) -> float:
    def product(powers: Powers) -> float:
        return math.prod(math.pow(value_of(base), exponent) for base, exponent in powers)

    def value_of(base: str) -> float:
        value = point[base.removeprefix(EXPONENTIAL)]
        return math.exp2(value) if base.startswith(EXPONENTIAL) else value

    try:
        logs = math.prod(math.pow(math.log2(product(of)), exponent) for of, exponent in term.logs)
        return product(term.powers) * logs
    except OverflowError:
        return math.inf
    except ValueError:  # a logarithm or a root outside its domain, with which no comparison holds
        return math.nan


def _text(side: Side) -> str:
    return " + ".join(
        f"{factor:.10g}" if term == UNIT else str(term) if factor == 1 else f"{factor:.10g}*{term}"
        for factor, term in side
    )


def parse_assumptions(texts: Iterable[str]) -> frozenset[Assumption]:
    """For those of a stored report. Leaving one out only makes what is concluded from them more cautious."""
    return frozenset(filter(None, map(Assumption.parse, texts)))


def regime(large: Term, small: Term) -> Assumption | None:
    """The assumption, such as `p <= n`, under which `large` dominates: problems outgrow the rank count."""
    ratio = large.times(small.to_the(-1))
    above = tuple((base, e) for base, e in ratio.powers if e > 0 and not base.startswith(UNKNOWN_TRIPS))
    below = tuple((base, -e) for base, e in ratio.powers if e < 0)
    if not above or [base for base, _ in below] != [RANKS] or any(e < 0 for _, e in ratio.logs):
        return None
    scale = 1 / Fraction(min(exponent for _, exponent in (*above, *below)))
    return Assumption.at_most(Term(below).to_the(scale), Term(above).to_the(scale))


def weakest(assumptions: Iterable[Assumption | None]) -> Assumption | None:
    return min(filter(None, assumptions), key=lambda one: (one.strength or ("", 1))[1], default=None)


def strongest(assumptions: Iterable[Assumption]) -> tuple[Assumption, ...]:
    """Without those that another implies, in the order of their text."""
    kept: dict[str, tuple[float, Assumption]] = {}
    for one in sorted(assumptions, key=lambda one: (str(one), one)):
        subject, amount = one.strength or (str(one), 0)
        if subject not in kept or amount >= kept[subject][0]:
            kept[subject] = amount, one
    return tuple(sorted((one for _, one in kept.values()), key=str))
