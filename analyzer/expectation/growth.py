"""How a polynomial in the parameters grows as they all become large."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.expectation import algebra
from scalejudge.analyzer.expectation.algebra import Atom, Number, Poly

Powers = tuple[tuple[str, Number], ...]
EXPONENTIAL = "2**"  # the prefix of a base such as 2**n
HOLE = "?"  # the prefix of a base that stands for a hole


class NotSupportedError(Exception):
    """The value has a form whose growth or sum is not worked out here."""


def _combine(left: Iterable[tuple[object, Number]], right: Iterable[tuple[object, Number]]) -> tuple:  # type: ignore[type-arg]
    total: dict[object, Number] = dict(left)
    for base, exponent in right:
        total[base] = total.get(base, 0) + exponent
    return tuple(sorted((base, exponent) for base, exponent in total.items() if exponent))


class Term(NamedTuple):
    """A product of powers of the parameters, and of powers of logarithms of such products."""

    powers: Powers = ()
    logs: tuple[tuple[Powers, Number], ...] = ()

    def times(self, other: Term) -> Term:
        return Term(_combine(self.powers, other.powers), _combine(self.logs, other.logs))

    def to_the(self, exponent: Number) -> Term:
        return Term(
            tuple((base, e * exponent) for base, e in self.powers),
            tuple((of, e * exponent) for of, e in self.logs),
        )

    @property
    def bases(self) -> set[str]:
        """Parameters and holes."""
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


def _raised(base: str, exponent: Number) -> str:
    if exponent == 1:
        return base
    if exponent.denominator > 12:
        return f"{base}**{float(exponent):.4g}"
    return f"{base}**{exponent}" if exponent.denominator == 1 else f"{base}**({exponent})"


@lru_cache(maxsize=1 << 16)
def dominates(large: Term, small: Term) -> bool:
    """`small` is O(`large`), however the parameters grow."""
    ratio = large.times(small.to_the(-1))
    powers = dict(ratio.powers)
    rising = {base for base, exponent in powers.items() if exponent > 0}
    if any(exponent < 0 and EXPONENTIAL + base not in rising for base, exponent in powers.items()):
        return False
    rising = {base.removeprefix(EXPONENTIAL) for base in rising}
    spare = {of: exponent for of, exponent in ratio.logs if exponent > 0}
    for of, exponent in ratio.logs:
        # log2(n/p) is at most log2(n), and any power of n outgrows that.
        for base in (base for base, e in of if e > 0 and exponent < 0 and base not in rising):
            plain = ((base, 1),)
            spare[plain] = spare.get(plain, 0) + exponent
            if spare[plain] < 0:
                return False
    return True


def regime(large: Term, small: Term) -> str | None:
    """The assumption, such as `p <= n`, under which `large` dominates: problems outgrow the rank count."""
    ratio = large.times(small.to_the(-1))
    above = tuple((base, e) for base, e in ratio.powers if e > 0 and not base.startswith(HOLE))
    below = tuple((base, -e) for base, e in ratio.powers if e < 0)
    if not above or [base for base, _ in below] != [RANKS] or any(e < 0 for _, e in ratio.logs):
        return None
    scale = 1 / Fraction(min(exponent for _, exponent in (*above, *below)))
    return f"{Term(below).to_the(scale)} <= {Term(above).to_the(scale)}"


def _demand(assumption: str) -> tuple[str, float] | None:
    """For `p**a <= n**b` and for `c <= n`: what it is about, and how much it asks."""
    if found := re.fullmatch(rf"{RANKS}(?:\*\*(\d+))? <= (\w+)(?:\*\*(\d+))?", assumption):
        return f"{RANKS} <= {found[2]}", int(found[1] or 1) / int(found[3] or 1)
    if found := re.fullmatch(r"([\d.]+) (<=?) (\w+)", assumption):
        return found[3], float(found[1]) + (found[2] == "<") / 2
    return None


def weakest(assumptions: Iterable[str | None]) -> str | None:
    return min(filter(None, assumptions), key=lambda text: (_demand(text) or ("", 1))[1], default=None)


def without_implied(assumptions: Iterable[str]) -> tuple[str, ...]:
    demands = {text: _demand(text) or (text, 0) for text in sorted(assumptions)}
    strongest = {demands[text][0]: text for text in sorted(demands, key=lambda text: demands[text][1])}
    return tuple(sorted(strongest.values()))


def leading(terms: Iterable[Term]) -> frozenset[Term]:
    distinct = set(terms)
    return frozenset(t for t in distinct if not any(other != t and dominates(other, t) for other in distinct))


def format_terms(terms: Iterable[Term]) -> str:
    def size(term: Term) -> tuple[Number, Number, str]:
        return -sum(e for base, e in term.powers if base != RANKS), -sum(e for _, e in term.powers), str(term)

    return " + ".join(map(str, sorted(terms, key=size))) or "1"


@dataclass(frozen=True)
class Growth:
    """At least every term of `lower`, and at most the sum of `upper`. Both are empty for no cost at all."""

    lower: frozenset[Term] = frozenset()
    upper: frozenset[Term] = frozenset()
    assumes: frozenset[str] = frozenset()
    declared: bool = False

    def __add__(self, other: Growth) -> Growth:
        return Growth(
            leading(self.lower | other.lower),
            leading(self.upper | other.upper),
            self.assumes | other.assumes,
            self.declared or other.declared,
        )

    @property
    def is_tight(self) -> bool:
        return all(any(dominates(low, high) for low in self.lower) for high in self.upper)

    @property
    def holes(self) -> set[str]:
        return {base for term in self.upper for base in term.bases if base.startswith(HOLE)}

    def loosened(self) -> Growth:
        return Growth(frozenset(), self.upper, self.assumes, self.declared)

    def assuming(self, assumptions: Iterable[str]) -> Growth:
        return Growth(self.lower, self.upper, self.assumes.union(assumptions), self.declared)


class _Part(NamedTuple):
    """One term of a polynomial: its coefficient lies between `low` and `high`."""

    term: Term
    low: float
    high: float
    is_rounding: bool = False


def _atom_parts(atom: Atom, exponent: Number, assumes: set[str]) -> list[_Part]:
    kind = atom.kind
    if kind == algebra.PARAMETER:
        return [_Part(Term(((atom.info, exponent),)), 1, 1)]
    if kind == algebra.HOLE:
        return [_Part(Term(((atom.info, max(exponent, 0)),)) if exponent > 0 else UNIT, 1, 1)]
    if kind in algebra.BETWEEN_0_AND_1 and exponent > 0:
        return [_Part(UNIT, 0, 1, is_rounding=kind == algebra.FRAC or atom.info == algebra.FRAC)]
    if kind == algebra.CONSTANT:
        return [_Part(UNIT, 1e-9, 1e9)]
    if kind == algebra.EXP:
        inner = atom.argument.atom
        if inner is not None and inner.kind == algebra.PARAMETER:
            return [_Part(Term(((EXPONENTIAL + inner.info, exponent),)), 1, 1)]
        if growth_of(atom.argument).upper <= {UNIT}:
            return [_Part(UNIT, 1e-9, 1e9)]
    if kind in (algebra.GROUP, algebra.WHOLE, algebra.GRID, algebra.LOG):
        inside = growth_of(atom.info if kind == algebra.GRID else atom.argument)
        assumes |= inside.assumes
        if (
            kind != algebra.LOG
            and kind != algebra.GRID
            and (near := _leading_part(atom.argument, inside, exponent))
        ):
            return [near]
        return (
            _log_parts(inside, exponent, assumes) if kind == algebra.LOG else _group_parts(inside, exponent)
        )
    raise NotSupportedError


def _leading_part(value: Poly, growth: Growth, exponent: Number) -> _Part | None:
    """(2*n + 1)**-1 is nearly 1/(2*n); only nearly, so that it never cancels another term for sure."""
    if len(growth.upper) != 1 or growth.upper != growth.lower or UNIT in growth.upper:
        return None
    (term,) = growth.upper
    ranges = _parts(value, set())
    if (term, True) in ranges or not 1e-30 < ranges[term, False][0] <= ranges[term, False][1] < 1e30:
        return None
    low, high = sorted(end ** float(exponent) for end in ranges[term, False])
    return _Part(term.to_the(exponent), low * 0.999, high * 1.001)


def _group_parts(inside: Growth, exponent: Number) -> list[_Part]:
    if exponent > 0:
        return [_Part(t.to_the(exponent), 1e-9 * (t in inside.lower), 1e9) for t in inside.upper]
    # A divisor is at least any one of its terms; without one, it is still a whole number.
    divisor = max(inside.lower, key=str, default=UNIT)
    return [_Part(divisor.to_the(exponent), 1e-9 * (inside.upper == {divisor}), 1e9)]


def _log_parts(inside: Growth, exponent: Number, assumes: set[str]) -> list[_Part]:
    parts = []
    for term in inside.upper:
        low = 1e-9 * (term in inside.lower)
        if any(base.startswith(EXPONENTIAL) for base, _ in term.powers) or (term.logs and not term.powers):
            raise NotSupportedError
        if term.shrinks and any(e > 0 for _, e in term.powers):
            if assumption := regime(term, UNIT):
                assumes.add(assumption)
                scale = 1 / Fraction(min(algebra.magnitude(e) for _, e in term.powers))
                parts.append(_Part(Term((), ((Term(term.powers).to_the(scale).powers, exponent),)), low, 1e9))
                continue
            low = 0
        parts += [_Part(Term((), ((((base, 1),), exponent),)), low, 1e9) for base, e in term.powers if e > 0]
    if exponent < 0 and len(parts) > 1:
        raise NotSupportedError
    return parts or [_Part(UNIT, 1e-9, 1e9)]


def _parts(value: Poly, assumes: set[str]) -> dict[tuple[Term, bool], tuple[float, float]]:
    """The range of each term's coefficient, with terms that come from rounding kept apart."""
    ranges: dict[tuple[Term, bool], tuple[float, float]] = {}
    for monomial, coefficient in value.terms.items():
        parts = [_Part(UNIT, 1, 1)]
        for atom, exponent in monomial:
            parts = [
                _Part(a.term.times(b.term), a.low * b.low, a.high * b.high, a.is_rounding or b.is_rounding)
                for a in parts
                for b in _atom_parts(atom, exponent, assumes)
            ]
        scale = float(max(-(10**200), min(coefficient, 10**200)))
        for part in parts:
            key = part.term, part.is_rounding and part.term != UNIT
            low, high = ranges.get(key, (0.0, 0.0))
            ends = part.low * scale, part.high * scale
            ranges[key] = low + min(ends), high + max(ends)
    return {
        key: ends for key, ends in ranges.items() if not all(math.isclose(e, 0, abs_tol=1e-100) for e in ends)
    }


def _outweighed(term: Term, sure: Iterable[Term], assumes: set[str]) -> bool:
    """Whether a larger term is certainly there, if need be where problems outgrow the rank count."""
    others = sorted((other for other in sure if other != term), key=str)
    if any(dominates(other, term) for other in others):
        return True
    if assumption := weakest(regime(other, term) for other in others):
        assumes.add(assumption)
    return assumption is not None


def _certain_terms(ranges: dict[tuple[Term, bool], tuple[float, float]]) -> set[Term]:
    return {
        term
        for (term, is_rounding), (low, _) in ranges.items()
        if not is_rounding and low + ranges.get((term, True), (0, 0))[0] > 0
    }


@lru_cache(maxsize=1 << 14)
def growth_of(value: Poly) -> Growth:
    """For a value that is known not to be negative."""
    assumes: set[str] = set()
    ranges = _parts(value, assumes)
    sure = _certain_terms(ranges)
    upper = {
        term
        for (term, is_rounding), (_, high) in ranges.items()
        if high > 0 and not (is_rounding and _outweighed(term, sure, assumes))
    }
    upper = set(leading(upper))
    # In n**2/p + n from one nest, the n is the rounding of n/p.
    dividing = [term for term in sure if term.shrinks]
    for term in sorted(upper, key=str):
        if dict(term.powers).get(RANKS, 0) <= 0 and _outweighed(term, dividing, assumes):
            upper.remove(term)
    doubts = {term for (term, _), (low, _) in ranges.items() if low < 0 and term not in sure}
    certain = all(_outweighed(term, sure, assumes) for term in sorted(leading(doubts), key=str))
    declared = any(atom.kind == algebra.CONSTANT and atom.info == "declared" for atom in value.atoms)
    return Growth(leading(sure) if certain else frozenset(), frozenset(upper), frozenset(assumes), declared)


@lru_cache(maxsize=1 << 14)
def sign_of(value: Poly) -> tuple[int, frozenset[str]]:
    """1 or -1 where the sign is certain for large parameters, otherwise 0; and what that assumes."""
    for sign in (1, -1):
        assumes: set[str] = set()
        try:
            ranges = _parts(value * sign, assumes)
        except NotSupportedError:
            break
        sure = _certain_terms(ranges)
        doubts = leading(term for (term, _), (low, _) in ranges.items() if low < 0 and term not in sure)
        if sure and all(_outweighed(term, sure, assumes) for term in sorted(doubts, key=str)):
            return sign, frozenset(assumes)
    return 0, frozenset()
