"""What a register or a memory cell can hold, and what is remembered about a value that is not known."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

from scalejudge.analyzer.expectation.symbolic import algebra
from scalejudge.analyzer.expectation.symbolic.algebra import (
    ADDRESS,
    CARRIED,
    RANK,
    UNKNOWN,
    Atom,
    Poly,
    symbol,
)
from scalejudge.analyzer.expectation.symbolic.history import Cell as Cell
from scalejudge.analyzer.expectation.symbolic.history import History, Read

MAX_TERMS = 48
MAX_ATOMS = 64
MAX_TESTS = 10
MANY_TARGETS = 32
_MAX_UNKNOWN_MIX = 3
DATA = "data that the program computes"


class Object:
    """A global, a function, or what one allocation site makes in one calling context."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.serial = symbol(ADDRESS, self)
        self.address = self.serial.poly
        self.contents: Any = None  # a global's, before the program runs
        self.definition: Any = None  # a function's
        self.is_constant = False
        self.size: int | None = None  # in bytes, if that is fixed
        self.fields: dict[int, Any] = {}  # by offset: the source variables that live here
        # Every object whose address was ever stored here, by offset, or under None at an unknown one.
        self.pointers: dict[int | None, frozenset[Object]] = {}
        self.all_pointees: frozenset[Object] | None = None  # their union, until they change
        self.pointers_read = False
        self.site: Any = None  # what the analysis of dependence knows it as
        self.history = History()
        self.raced: set[int] = set()  # offsets that another thread of the team sets


@dataclass(eq=False, slots=True)
class Origin:
    """Where an unknown or carried value comes from."""

    reason: str = DATA
    targets: frozenset[Object] = frozenset()  # what it may point into
    polls: bool = False  # MPI progress or a clock
    is_input: bool = False  # a number read from text
    from_arguments: bool = False  # the text is a word of the command line
    is_natural: bool = False  # it is never negative
    passes_zero: bool = False  # of a carried value: it starts below zero, or counts down past it
    is_divided: bool = False  # of a carried value: some quotient is right only if it does not pass zero
    is_sign_used: bool = False  # of a carried value: some result is right only if it stays natural
    # Of a carried value: True once a collective relies on all ranks having the same; False if they differ.
    is_uniform: bool | None = None
    observed: Any = None  # the frame of a probe that recorded it, and the value
    read: Read | None = None  # where it was loaded from
    position: int | None = None  # that word's, where it is known
    sources: frozenset[Atom] = frozenset()  # other values that it may equal
    guards: tuple[tuple[Atom, bool], ...] = ()  # what held when it was read
    all_inputs: list[Atom] = field(default_factory=list)  # of its analysis, which an input joins
    names: list[tuple[int, str]] = field(default_factory=list)  # (call depth, variable that holds it)

    @property
    def name(self) -> str | None:
        return min(self.names, key=lambda named: named[0])[1] if self.names else None


class Bundle(NamedTuple):
    """Several cells in one register: a small record passed or returned by value."""

    cells: tuple[tuple[int, Cell], ...]
    targets: frozenset[Object]


Value = Poly | Bundle


def interned(targets: frozenset[Object]) -> frozenset[Object]:
    """For a large set, an equal one that was seen before. They then compare at once."""
    return targets if len(targets) < MANY_TARGETS else _first_seen(targets)


@algebra.memoized(1 << 10)
def _first_seen(targets: frozenset[Object]) -> frozenset[Object]:
    return targets


def united(one: frozenset[Object], other: frozenset[Object]) -> frozenset[Object]:
    """Objects that were merged all point to each other, so they must share one set."""
    if not one or not other or one is other:
        return one or other
    return one | other if len(one) + len(other) < MANY_TARGETS else _large_union(one, other)


@algebra.memoized(1 << 10)
def _large_union(one: frozenset[Object], other: frozenset[Object]) -> frozenset[Object]:
    return interned(one | other)


def unknown(reason: str = DATA, targets: frozenset[Object] = frozenset(), polls: bool = False) -> Poly:
    return symbol(UNKNOWN, Origin(reason, targets and interned(targets), polls)).poly


class Noise(Poly):
    """An unknown real. Arithmetic on it gives another at once, which spares most of a simulation's."""

    __slots__ = ()


def natural(reason: str = DATA) -> Poly:
    return symbol(UNKNOWN, Origin(reason, is_natural=True)).poly


def noise(reason: str = DATA) -> Noise:
    return Noise(unknown(reason).terms)


def unknown_test() -> Atom:
    (test,) = algebra.is_zero(unknown()).factors
    return test


def targets_of(value: Value | None) -> frozenset[Object]:
    if value is None or isinstance(value, Bundle):
        return value.targets if value else frozenset()
    found: frozenset[Object] = frozenset()
    for monomial in value.terms:
        for atom, _ in monomial:
            if atom.kind == ADDRESS:
                if atom.info not in found:
                    found = united(found, frozenset([atom.info]))
            elif atom.kind in algebra.ANY_SIGN and (targets := atom.info.targets):
                found = united(found, targets)
    return found


def targets_of_all(values: Iterable[Value | None]) -> frozenset[Object]:
    return reduce(united, map(targets_of, values), frozenset())


def is_input(atom: Atom | None) -> bool:
    return atom is not None and atom.kind == UNKNOWN and atom.info.is_input


def may_be_nan(value: Poly) -> bool:
    """Of a real that comes from data. A clock gives a number."""
    return _is_data(value) and not polls(value)


def differs_by_rank(atom: Atom) -> bool:
    """Every rank is taken to read the same input."""
    if atom.kind == CARRIED:
        return atom.info.is_uniform is False
    return atom.kind in (RANK, algebra.SHARE) or (atom.kind == UNKNOWN and not atom.info.is_input)


def is_uniform(value: Poly) -> bool:
    """Whether all ranks have it. A loop checks that afterwards, for what it carries."""
    if any(map(differs_by_rank, value.atoms)):
        return False
    for atom in value.atoms:
        if atom.kind == CARRIED:
            atom.info.is_uniform = True
    return True


def havoc(*values: Value | None, reason: str = DATA) -> Poly:
    """An unknown that stands for something computed from these."""
    return unknown(reason, targets_of_all(values), any(map(polls, values)))


def polls(value: Value | None) -> bool:
    """Whether it depends on MPI's progress or a clock."""
    return isinstance(value, Poly) and any(atom.kind == UNKNOWN and atom.info.polls for atom in value.atoms)


def bounded(value: Poly) -> Poly:
    """Keeps the analysis fast: no loop bound is a polynomial this large."""
    if _is_small(value):
        return value
    if not targets_of(value) and _is_small(rough := with_ranges(value)):
        return rough
    return havoc(value, reason="arithmetic too involved to follow")


def _is_small(value: Poly) -> bool:
    if len(value.terms) > MAX_TERMS or len(value.atoms) > MAX_ATOMS:
        return False
    return (
        len(value.atoms) <= MAX_TESTS or sum(atom.kind in algebra.TESTS for atom in value.atoms) <= MAX_TESTS
    )


def with_ranges(value: Poly) -> Poly:
    """Keeps each term's size, and of the tests and fractions in its coefficient only their range."""
    ranges: dict[algebra.Monomial, list[algebra.Number]] = {}
    for monomial, coefficient in value.terms.items():
        sure = tuple(f for f in monomial if f[0].kind not in algebra.BETWEEN_0_AND_1 or f[1] < 0)
        ends = ranges.setdefault(sure, [0, 0])
        ends[0] += coefficient if sure == monomial else min(coefficient, 0)
        ends[1] += coefficient if sure == monomial else max(coefficient, 0)
    terms = (Poly({sure: 1}) * between(low, high) for sure, (low, high) in ranges.items())
    return sum(terms, algebra.ZERO)


def between(low: algebra.Number, high: algebra.Number) -> Poly:
    return symbol(algebra.SHARE).poly * (high - low) + low


def new_input(origin: Origin) -> Poly:
    origin.all_inputs.append(symbol(UNKNOWN, origin))
    return origin.all_inputs[-1].poly


def one_of_inputs(atoms: Iterable[Atom]) -> Poly:
    """An input that equals one of these, or a default."""
    sources = frozenset().union(
        *({atom} | (atom.info.sources if is_input(atom) else set()) for atom in atoms)
    )
    inputs = [atom.info for atom in sorted(sources) if is_input(atom)]
    positions = {origin.position for origin in inputs}
    origin = Origin(
        inputs[0].reason,
        is_input=True,
        from_arguments=all(origin.from_arguments for origin in inputs),
        position=positions.pop() if len(positions) == 1 else None,
        sources=sources,
        all_inputs=inputs[0].all_inputs,
    )
    return new_input(origin)


def merge(condition: Poly, taken: Value, otherwise: Value) -> Value:
    """The value after a branch."""
    if isinstance(taken, Poly) and isinstance(otherwise, Poly):
        return merge_numbers(condition, taken, otherwise)
    if isinstance(taken, Poly) or isinstance(otherwise, Poly):
        return havoc(taken, otherwise)
    others = dict(otherwise.cells)
    cells = tuple(
        (offset, cell._replace(value=merge_numbers(condition, cell.value, other.value)))
        for offset, cell in taken.cells
        if (other := others.get(offset)) and other.size == cell.size and cell.value and other.value
    )
    return Bundle(cells, taken.targets | otherwise.targets)


def merge_numbers(condition: Poly, taken: Poly, otherwise: Poly) -> Poly:
    """An input and its default merge into one input, so that binding it covers all derived from it."""
    if Noise in (type(taken), type(otherwise)) and not (polls(taken) or polls(otherwise)):
        return noise()
    atoms = [side.atom for side in (taken, otherwise) if side.constant is None]
    if any(map(is_input, atoms)) and not condition.has(RANK):
        plain = [atom for atom in atoms if atom is not None and (is_input(atom) or atom.kind == CARRIED)]
        if len(plain) == len(atoms) and taken != otherwise:
            return one_of_inputs(plain)
    merged = algebra.select(condition, taken, otherwise)
    # A mix that is unknown in some outcome is worth keeping only while it is as plain as min(x, 100).
    is_mix = len(merged.terms) > _MAX_UNKNOWN_MIX and _is_data(taken - otherwise) and not condition.has(RANK)
    if is_mix and _is_data(merged):  # the condition may rule out every outcome that holds the datum
        return havoc(taken, otherwise, reason=min(filter(_is_datum, merged.factors)).info.reason)
    return bounded(merged)


def _is_datum(atom: Atom) -> bool:
    return atom.kind == UNKNOWN and not atom.info.is_input


def _is_data(value: Poly) -> bool:
    return any(map(_is_datum, value.factors))
