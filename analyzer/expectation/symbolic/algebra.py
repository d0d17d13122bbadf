"""Exact symbolic values: polynomials with rational exponents over atoms.

Rounding and branching stay inside the polynomial, so that they cancel where the program's do:
floor(x) is x - frac(x), and `c ? a : b` is b + test(c)*(a - b) with a test that is 0 or 1. An analysis
does millions of these operations, which is why they are not sympy's.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar, cast

from scalejudge.analyzer.growth.terms import RANKS

Number = int | Fraction

# Symbols.
PARAMETER = "parameter"  # at least 1
RANK = "rank"  # `info` is the number of ranks
COUNTER = "counter"  # of a loop's trips, from 0
CARRIED = "carried"  # a variable's value at the start of a trip, until its recurrence is solved
UNKNOWN = "unknown"
ADDRESS = "address"
CONSTANT = "constant"  # not known, but the same in every run
SHARE = "share"  # somewhere from 0 to 1
HOLE = "hole"
GRID = "grid"  # an edge of a process grid; `info` is a GridEdge
# Functions of one polynomial.
FRAC, LOG, EXP, GROUP, WHOLE = "frac", "log", "exp", "group", "whole"
GE, REAL_GE, EQ = "ge", "real_ge", "eq"

TESTS = frozenset({GE, REAL_GE, EQ})
BETWEEN_0_AND_1 = TESTS | {FRAC, SHARE}
AT_LEAST_1 = frozenset({PARAMETER, ADDRESS, HOLE, GRID, WHOLE})
ANY_SIGN = frozenset({CARRIED, UNKNOWN})
_INTEGRAL = TESTS | {PARAMETER, RANK, COUNTER, ADDRESS, GRID, WHOLE}
_MAX_DENOMINATOR = 1 << 44
_MAX_DIVISION_STEPS = 24
_MAX_PLAIN_TERMS = 6
_MAX_EXPANDED_POWER = 8

# Only the order of two atoms' numbers is ever used, so analyses cannot disturb one another through it.
_next_serial = itertools.count(1).__next__
_Function = TypeVar("_Function", bound=Callable[..., Any])
_memos: list[Any] = []


def memoized(size: int) -> Callable[[_Function], _Function]:
    """For a function of atoms. One atom can keep a whole analysis alive, so `forget_memos` empties these."""

    def decorate(function: _Function) -> _Function:
        _memos.append(lru_cache(maxsize=size)(function))
        return cast(_Function, _memos[-1])

    return decorate


def forget_memos() -> None:
    for memo in _memos:
        memo.cache_clear()


class Atom(int):
    """An int, so that monomials hash and sort at C speed. Later atoms are larger."""

    kind: str
    argument: Poly
    info: Any
    inside: frozenset[Atom]  # itself and all that it is built from
    poly: Poly
    # The functions of polynomials whose newest atom this is, so that each exists once and goes with it.
    applications: dict[tuple[str, Poly], Atom] | None = None

    def __repr__(self) -> str:
        if len(self.inside) > 1:
            return f"{self.kind}({self.argument})"
        return self.info if self.kind == PARAMETER else f"{self.kind}{int(self)}"


Monomial = tuple[tuple[Atom, Number], ...]


def symbol(kind: str, info: Any = None) -> Atom:
    atom = Atom(_next_serial())
    atom.kind, atom.info, atom.inside = kind, info, frozenset((atom,))
    atom.poly = Poly({((atom, 1),): 1})
    return atom


def _applications(argument: Poly) -> dict[tuple[str, Poly], Atom]:
    if not argument.atoms:
        return {}
    newest = max(argument.atoms)
    if newest.applications is None:
        newest.applications = {}
    return newest.applications


def apply(kind: str, argument: Poly) -> Poly:
    """The atom as it stands; the functions below simplify first."""
    known = _applications(argument)
    atom = known.get((kind, argument))
    if atom is None:
        atom = known[kind, argument] = symbol(kind)
        atom.argument, atom.inside = argument, argument.atoms | {atom}
    return atom.poly


class GridEdge(NamedTuple):
    grows_like: Poly
    quotient: Poly  # the whole number that is left of what it divides
    may_be_less: bool = False  # down to 1


def grid_edge(grows_like: Poly, divides: Poly) -> Poly:
    atom = symbol(GRID)
    atom.info = GridEdge(grows_like, divides / atom.poly)
    return atom.poly


def any_divisor(whole: Poly) -> Poly:
    atom = symbol(GRID)
    atom.info = GridEdge(whole, whole / atom.poly, may_be_less=True)
    return atom.poly


def is_whole_quotient(value: Poly) -> bool:
    return len(value.terms) == 1 and any(a.kind == GRID and a.info.quotient == value for a in value.factors)


def now() -> int:
    """Atoms made after this call are larger than its result."""
    return _next_serial()


def magnitude(value: Number) -> Number:
    """abs, with the type that mypy loses."""
    return value if value >= 0 else -value


def _tidy(value: Number) -> Number:
    if type(value) is int:
        return value
    if value.denominator == 1:
        return value.numerator
    return value if value.denominator < _MAX_DENOMINATOR else _shortened(value.numerator, value.denominator)


@lru_cache(maxsize=1 << 12)
def _shortened(numerator: int, denominator: int) -> Number:
    """Only logarithms get this long, and log2(9)/log2(3) must come out as 2."""
    value = Fraction(numerator, denominator)
    if not 1e-300 < magnitude(value) < 1e300:
        return value
    near = value.limit_denominator(1000)
    return _tidy(near) if magnitude(near - value) < magnitude(value) * 1e-12 else Fraction(float(value))


def _product(left: Monomial, right: Monomial) -> Monomial:
    if not left or not right:
        return left or right
    if left[-1][0] < right[0][0]:
        return left + right
    if right[-1][0] < left[0][0]:
        return right + left
    exponents = dict(left)
    for atom, exponent in right:
        if atom not in exponents:
            exponents[atom] = exponent
        elif atom.kind not in TESTS:
            if total := exponents[atom] + exponent:
                exponents[atom] = _tidy(total)
            else:
                del exponents[atom]
    return tuple(sorted(exponents.items()))


_NO_ATOMS: frozenset[Atom] = frozenset()


class Poly:
    __slots__ = ("_atoms", "_hash", "terms")

    def __init__(self, terms: dict[Monomial, Number]) -> None:
        self.terms = terms
        self._atoms: frozenset[Atom] | None = None
        self._hash: int | None = None

    @property
    def atoms(self) -> frozenset[Atom]:
        """At any depth."""
        if self._atoms is None:
            found = _NO_ATOMS
            for monomial in self.terms:
                for atom, _ in monomial:
                    if atom not in found:
                        found = found | atom.inside if found else atom.inside
            self._atoms = found
        return self._atoms

    @property
    def factors(self) -> set[Atom]:
        """At the top level."""
        return {atom for monomial in self.terms for atom, _ in monomial}

    @property
    def constant(self) -> Number | None:
        terms = self.terms
        return 0 if not terms else terms.get(()) if len(terms) == 1 else None

    @property
    def atom(self) -> Atom | None:
        """The atom that this is, if it is just one."""
        if len(self.terms) == 1:
            ((monomial, coefficient),) = self.terms.items()
            if coefficient == 1 and len(monomial) == 1 and monomial[0][1] == 1:
                return monomial[0][0]
        return None

    def has(self, *kinds: str) -> bool:
        for atom in self.atoms:  # noqa: SIM110 (a generator would double the cost)
            if atom.kind in kinds:
                return True
        return False

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Poly) and self.terms == other.terms)

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(frozenset(self.terms.items()))
        return self._hash

    def __add__(self, other: Poly | Number) -> Poly:
        addends = other.terms if isinstance(other, Poly) else {(): other} if other else {}
        if not addends:
            return self
        terms = self.terms.copy()
        for monomial, coefficient in addends.items():
            if total := terms.get(monomial, 0) + coefficient:
                terms[monomial] = total if type(total) is int else _tidy(total)
            else:
                del terms[monomial]
        return Poly(terms)

    def __neg__(self) -> Poly:
        return Poly({monomial: -coefficient for monomial, coefficient in self.terms.items()})

    def __sub__(self, other: Poly | Number) -> Poly:
        if not isinstance(other, Poly):
            return self + -other
        if other is self or not other.terms:
            return ZERO if other.terms else self
        terms = self.terms.copy()
        for monomial, coefficient in other.terms.items():
            if total := terms.get(monomial, 0) - coefficient:
                terms[monomial] = total if type(total) is int else _tidy(total)
            else:
                del terms[monomial]
        return Poly(terms)

    def __mul__(self, other: Poly | Number) -> Poly:
        scale = other.constant if isinstance(other, Poly) else other
        if scale is not None:
            if scale == 1:
                return self
            return _scaled(self, scale) if scale else ZERO
        assert isinstance(other, Poly)
        terms: dict[Monomial, Number] = {}
        for left, a in self.terms.items():
            for right, b in other.terms.items():
                monomial = _product(left, right)
                terms[monomial] = terms.get(monomial, 0) + a * b
        return Poly({monomial: c if type(c) is int else _tidy(c) for monomial, c in terms.items() if c})

    def __truediv__(self, divisor: Poly | Number) -> Poly:
        if not isinstance(divisor, Poly):
            return self * Fraction(1, divisor)
        exact = _exact_quotient(self, divisor) if len(divisor.terms) > 1 else None
        return exact or self * power(divisor, -1)

    def split(self) -> Iterator[Poly]:
        return (Poly({monomial: coefficient}) for monomial, coefficient in self.terms.items())

    def collect(self, varying: frozenset[Atom] | set[Atom]) -> dict[Monomial, Poly]:
        """The coefficient of each product of factors that depend on `varying`."""
        groups: dict[Monomial, dict[Monomial, Number]] = {}
        for monomial, coefficient in self.terms.items():
            moving = tuple(factor for factor in monomial if not factor[0].inside.isdisjoint(varying))
            fixed = tuple(factor for factor in monomial if factor not in moving) if moving else monomial
            groups.setdefault(moving, {})[fixed] = coefficient
        return {moving: Poly(terms) for moving, terms in groups.items()}

    def substitute(self, values: Mapping[Atom, Poly]) -> Poly:
        """All at once. A key may be any atom, at any depth."""
        keys = values.keys() & self.atoms
        return self._replaced(keys, {atom: values[atom] for atom in keys}) if keys else self

    def _replaced(self, keys: set[Atom], known: dict[Atom, Poly]) -> Poly:
        """`known` gains each function of the keys, which is thus rebuilt once."""
        untouched: dict[Monomial, Number] = {}
        total = ZERO
        for monomial, coefficient in self.terms.items():
            moving = [factor for factor in monomial if not factor[0].inside.isdisjoint(keys)]
            if not moving:
                untouched[monomial] = coefficient
                continue
            kept = tuple([f for f in monomial if f not in moving]) if len(moving) < len(monomial) else ()
            term = Poly({kept: coefficient})
            for atom, exponent in moving:
                if atom not in known:
                    known[atom] = _REBUILD[atom.kind](atom.argument._replaced(keys, known))
                term = term * power(known[atom], exponent)
            total = total + term
        return total + Poly(untouched)

    def __repr__(self) -> str:
        def factor(atom: Atom, exponent: Number) -> str:
            return repr(atom) if exponent == 1 else f"{atom!r}**({exponent})"

        terms = (
            "*".join([str(c)] * (c != 1 or not m) + [factor(*f) for f in m]) for m, c in self.terms.items()
        )
        return " + ".join(terms) or "0"


ZERO, ONE = Poly({}), Poly({(): 1})


def _scaled(value: Poly, scale: Number) -> Poly:
    terms = {}
    for monomial, coefficient in value.terms.items():
        product = coefficient * scale
        terms[monomial] = product if type(product) is int else _tidy(product)
    return Poly(terms)


def rational(value: float) -> Number:
    """0.333... is 1/3, so that pow(p, 1.0/3) is a cube root."""
    exact = Fraction(value)
    near = exact.limit_denominator(10_000)
    return _tidy(near if abs(near - exact) <= abs(exact) * 1e-7 else exact)


def number(value: Number | float) -> Poly:
    return Poly({(): rational(value) if isinstance(value, float) else _tidy(value)}) if value else ZERO


def _constant_power(base: Number, exponent: Number) -> Number:
    if base == 1:
        return 1
    if isinstance(exponent, int) and abs(exponent) <= 128:
        return _tidy(Fraction(base) ** int(exponent))
    return rational(2.0 ** max(-1000.0, min(float(exponent) * _log2(magnitude(base)), 1000.0)))


def _log2(value: Number) -> float:
    return math.log2(value.numerator) - math.log2(value.denominator)


def power(base: Poly, exponent: Number) -> Poly:
    if exponent == 1:
        return base
    if exponent == 0 or not base.terms:
        return ZERO if exponent > 0 else ONE  # a run that divides by zero has no cost to predict
    if len(base.terms) == 1:
        ((monomial, coefficient),) = base.terms.items()
        raised = tuple((atom, 1 if atom.kind in TESTS else _tidy(e * exponent)) for atom, e in monomial)
        return Poly({raised: _constant_power(coefficient, exponent)})
    if isinstance(exponent, int) and 0 < exponent <= _MAX_EXPANDED_POWER:
        return math.prod([base] * (exponent - 1), start=base)
    scale = magnitude(max(base.terms.items())[1])
    return power(apply(GROUP, base / scale) * scale, exponent)


def _exact_quotient(dividend: Poly, divisor: Poly) -> Poly | None:
    """By long division, so that (n*q + n)/(q + 1) does not hide in a group."""
    if not divisor.factors <= dividend.factors or any(atom.kind in TESTS for atom in divisor.factors):
        return None
    atoms = sorted(dividend.factors)

    def leading(value: Poly) -> Poly:
        monomial = max(value.terms, key=lambda m: [dict(m).get(atom, 0) for atom in atoms])
        return Poly({monomial: value.terms[monomial]})

    quotient, inverse = ZERO, power(leading(divisor), -1)
    for _ in range(min(len(dividend.terms), _MAX_DIVISION_STEPS)):
        term = leading(dividend) * inverse
        quotient, dividend = quotient + term, dividend - term * divisor
        if not dividend.terms:
            return quotient
    return None


def cancel_groups(value: Poly) -> Poly:
    """Substituting x/(a + b) into a multiple of a + b leaves a quotient that is exact after all."""
    for group in [atom for atom in value.factors if atom.kind == GROUP]:
        for exponent in (-2, -1):
            over = Poly({m: c for m, c in value.terms.items() if (group, exponent) in m})
            if over.terms and (quotient := _exact_quotient(over * group.poly, group.argument)):
                value = value - over + quotient
    return value


def over_one_divisor(value: Poly) -> Poly:
    """1 - (n - 2)/(n - 1) as 1/(n - 1), whose size can be seen."""
    groups = {
        atom
        for monomial in value.terms
        for atom, exponent in monomial
        if atom.kind == GROUP and exponent == -1
    }
    if len(groups) != 1:
        return value
    (group,) = groups
    return (value * group.poly).substitute({group: group.argument}) * power(group.poly, -1)


def _is_integral(monomial: Monomial) -> bool:
    return all(
        isinstance(exponent, int)
        and exponent > 0
        and (atom.kind in _INTEGRAL or (atom.kind == EXP and _is_whole_and_positive(atom.argument)))
        for atom, exponent in monomial
    )


def _is_whole_and_positive(value: Poly) -> bool:
    return all(isinstance(c, int) and c > 0 and _is_integral(m) for m, c in value.terms.items())


def frac(value: Poly) -> Poly:
    """value - floor(value)"""
    if is_whole_quotient(value):
        return ZERO
    for monomial, coefficient in value.terms.items():
        if isinstance(coefficient, int) and len(monomial) == 1 and monomial[0][1] == 1:
            inner = monomial[0][0]
            if inner.kind == FRAC:  # frac(y) and y differ by a whole number
                return frac(value + (inner.argument - inner.poly) * coefficient)
    rest = {m: c % 1 if _is_integral(m) and not m else c for m, c in value.terms.items()}
    remainder = Poly({m: c for m, c in rest.items() if c and not (isinstance(c, int) and _is_integral(m))})
    if remainder.constant is not None:
        return remainder
    return _boxed(remainder, FRAC) if _is_tangled(remainder) else apply(FRAC, remainder)


def _is_tangled(value: Poly) -> bool:
    """Too involved ever to be solved or decided, so that carrying its parts along would only cost time."""
    return len(value.terms) > _MAX_PLAIN_TERMS and value.has(*TESTS) and not value.has(COUNTER, *ANY_SIGN)


def _boxed(value: Poly, role: str) -> Poly:
    known = _applications(value)
    if (f"boxed {role}", value) not in known:
        known[f"boxed {role}", value] = symbol(SHARE, role)
    return known[f"boxed {role}", value].poly


def floor(value: Poly) -> Poly:
    """A root of the parameters becomes one atom, so that dividing by a process grid's edge can cancel."""
    growing = [monomial for monomial in value.terms if monomial]
    if len(growing) == 1 and len(growing[0]) == 1 and value.terms[growing[0]] == 1:
        ((atom, exponent),) = growing[0]
        is_root = 0 < exponent < 1 and 0 <= value.terms.get((), 0) < 1
        if is_root and atom.kind == PARAMETER:
            return apply(WHOLE, value)
    return value - frac(value)


def log2(value: Poly) -> Poly:
    if (constant := value.constant) is not None:
        return number(Fraction(_log2(constant))) if constant > 0 else ZERO
    monomial, coefficient = max(value.terms.items())
    if coefficient != 1 and coefficient > 0:
        return log2(value / coefficient) + log2(number(coefficient))
    if len(value.terms) == 1 and coefficient == 1 and _is_below_one(monomial):
        return -log2(power(value, -1))
    if len(value.terms) == 1 and coefficient == 1 and len(monomial) == 1 and monomial[0][0].kind == EXP:
        return monomial[0][0].argument * monomial[0][1]
    return apply(LOG, value)


def _is_below_one(monomial: Monomial) -> bool:
    """1/n is, and so is p/n, since problems outgrow the rank count."""
    rising = [atom for atom, exponent in monomial if exponent > 0]
    return len(rising) < len(monomial) and all(atom.info == RANKS for atom in rising)


def exp2(value: Poly) -> Poly:
    result = ONE
    for monomial, coefficient in value.terms.items():
        unit = Poly({monomial: 1})
        inner = unit.atom
        base = number(2) if not monomial else inner.argument if inner and inner.kind == LOG else None
        if base is None and (test := next((atom for atom, _ in monomial if atom.kind in TESTS), None)):
            taken = exp2(unit.substitute({test: ONE}) * coefficient)
            result = result * select(test.poly, taken, ONE)
        else:
            result = result * power(base or apply(EXP, unit), coefficient)
    return result


def select(condition: Poly, taken: Poly, otherwise: Poly) -> Poly:
    return otherwise + condition * (taken - otherwise)


def lower_bound(value: Poly) -> Number | None:
    """A number that the value never falls below, from the ranges of its atoms alone."""
    total: Number = 0
    for monomial, coefficient in value.terms.items():
        counts = True  # a positive term adds nothing to the bound if it can be below its coefficient
        for atom, exponent in monomial:
            if coefficient > 0:
                if _has_any_sign(atom):
                    return None
                counts = counts and exponent > 0 and _is_at_least_1(atom)
            elif not (atom.kind in BETWEEN_0_AND_1 if exponent > 0 else _is_at_least_1(atom)):
                return None
        if counts:
            total += coefficient
    return total


def _has_any_sign(atom: Atom) -> bool:
    return atom.kind in ANY_SIGN or (atom.kind in (LOG, GROUP) and atom.argument.has(*ANY_SIGN))


def _is_at_least_1(atom: Atom) -> bool:
    return atom.kind in AT_LEAST_1 or (atom.kind == EXP and not atom.argument.has(*ANY_SIGN))


def at_least_zero(value: Poly, kind: str = GE) -> Poly:
    """The test value >= 0. Under GE the value is whole, so its opposite is value <= -1."""
    low = lower_bound(value)
    if low is not None and (low >= 0 or (kind == GE and low > -1 and value.constant is None)):
        return ONE
    negated = lower_bound(-value)
    if negated is not None and negated > 0:
        return ZERO
    if kind == GE and max(value.terms.items())[1] < 0:
        return ONE - apply(GE, -value - 1)  # i < n and i >= n share one atom
    return apply(kind, value)


def is_zero(value: Poly) -> Poly:
    if not value.terms:
        return ONE
    if any((low := lower_bound(side)) is not None and low > 0 for side in (value, -value)):
        return ZERO
    kinds = {atom.kind for atom in value.factors}
    if ADDRESS in kinds and kinds.isdisjoint(ANY_SIGN | TESTS):
        return ZERO  # different objects, or an object and null
    value = value if max(value.terms.items())[1] > 0 else -value
    return apply(EQ, _boxed(value, EQ) if _is_tangled(value) else value)


_REBUILD = {
    FRAC: frac,
    LOG: log2,
    EXP: exp2,
    GROUP: lambda value: value,
    WHOLE: floor,
    GE: at_least_zero,
    REAL_GE: lambda value: at_least_zero(value, REAL_GE),
    EQ: is_zero,
}
