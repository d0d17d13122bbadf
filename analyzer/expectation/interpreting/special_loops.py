"""Loops that no counter ends: a flag, a search for a divisor, a walk round a ring."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from scalejudge.analyzer.expectation.symbolic import algebra, paths, recurrences
from scalejudge.analyzer.expectation.symbolic.algebra import EQ, FRAC, ONE, Atom, Poly
from scalejudge.analyzer.expectation.symbolic.asymptotics import NotSupportedError, growth_of
from scalejudge.analyzer.expectation.symbolic.paths import Path
from scalejudge.analyzer.expectation.symbolic.recurrences import Carried
from scalejudge.analyzer.growth.terms import UNIT

_MAX_TESTS = 6


def tests_for_another_trip(
    stays: Path, carried: Mapping[Atom, Carried], irregular: set[Atom]
) -> tuple[Path, bool]:
    """What a trip must find for the next one to start, where it decides that by setting a variable.

    The second result says whether that is all that the variable depends on.
    """
    needed: set[paths.Literal] = set()
    is_all = True
    for literal in sorted(stays):
        flags = irregular & literal[0].inside
        following = {atom: value for atom in flags if (value := carried[atom].following) is not None}
        deciding = {test for value in following.values() for test in paths.outer_tests(value)}
        if len(flags) != 1 or not 0 < len(deciding) <= _MAX_TESTS:
            continue
        ((flag, value),) = following.items()
        outcomes = [
            (path, paths.restrict(paths.truth(literal).substitute({flag: case}), [literal]))
            for path, case in paths.cases(value)
        ]
        going_on = paths.simplify(path for path, holds in outcomes if holds.terms)
        if going_on:
            needed |= paths.common(going_on)
            is_all &= len(going_on) == 1
    return frozenset(needed), is_all


class Divisor(NamedTuple):
    atom: Atom  # the carried value
    found: Poly
    most_trips: Poly


def divisor_test(test: Atom, carried: Mapping[Atom, Carried]) -> tuple[Atom, Poly] | None:
    """Of `size % candidate == 0`: the candidate, and a size that is the same on every rank."""
    fractions = [atom for atom in test.argument.factors if atom.kind == FRAC]
    candidates = [atom for atom in test.inside if atom in carried]
    if test.kind != EQ or len(fractions) != 1 or len(candidates) != 1:
        return None
    (atom,) = candidates
    whole = fractions[0].argument * atom.poly
    return None if test.argument != atom.poly * fractions[0].poly or _is_open(whole) else (atom, whole)


def _is_open(value: Poly) -> bool:
    return value.has(*algebra.ANY_SIGN, algebra.RANK, algebra.SHARE)


def divisor_search(stays: Path, carried: Mapping[Atom, Carried]) -> Divisor | None:
    """From a root of a number down or up to the nearest divisor, as a process grid is made by hand."""
    for atom, whole in filter(
        None, (divisor_test(test, carried) for test, holds in sorted(stays) if not holds)
    ):
        first, following, _ = carried[atom]
        step = following and (following - atom.poly).constant
        if step not in (1, -1) or _is_open(first):
            continue
        try:
            start, other = growth_of(first), growth_of(whole / first)
        except (NotSupportedError, ArithmeticError):
            continue
        if all(growth.lower - {UNIT} for growth in (start, other)):
            edge = algebra.grid_edge(first, whole)
            return Divisor(atom, edge, first if step == -1 else whole)
    return None


def ring_size(stays: Path, carried: Mapping[Atom, Carried], start: int) -> Poly | None:
    """A loop that one remainder steers ends before that repeats, or never."""
    steering = {atom for test, _ in stays for atom in test.inside if atom in carried}
    if len(steering) != 1:
        return None
    (atom,) = steering
    following = carried[atom].following
    values = [following or ONE, *(test.argument for test, _ in stays)]
    fractions = [inner for inner in (following or ONE).factors if inner.kind == FRAC]
    if following is None or len(fractions) != 1:
        return None
    modulus = following.collect({fractions[0]}).get(((fractions[0], 1),), ONE)
    if following != modulus * fractions[0].poly or atom in modulus.atoms:
        return None
    return (
        None
        if any(recurrences.is_fresh(value.substitute({atom: ONE}), start) for value in values)
        else modulus
    )
