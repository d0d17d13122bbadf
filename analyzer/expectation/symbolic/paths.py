"""The conditions under which code runs, and the values that depend on them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from scalejudge.analyzer.expectation.symbolic import algebra
from scalejudge.analyzer.expectation.symbolic.algebra import (
    EQ,
    GE,
    ONE,
    TESTS,
    ZERO,
    Atom,
    Poly,
)
from scalejudge.analyzer.expectation.symbolic.values import unknown_test

Literal = tuple[Atom, bool]
Path = frozenset[Literal]  # all of them hold
ALWAYS: Path = frozenset()
# Which of several arrivals was taken: its position, or a test and the choice on either side.
Choice = int | tuple[Poly, "Choice", "Choice"]
T = TypeVar("T")


def truth(literal: Literal) -> Poly:
    return literal[0].poly if literal[1] else ONE - literal[0].poly


def as_literal(test: Poly) -> Literal | bool:
    """For what the test constructors return: 0, 1, an atom, or 1 minus an atom."""
    if test.constant is not None:
        return bool(test.constant)
    (atom,) = test.factors
    return atom, () not in test.terms


def inequality(literal: Literal) -> Poly | None:
    """The value that the literal says is at least zero; None for = and !=."""
    test, holds = literal
    if test.kind == EQ:
        return None
    return test.argument if holds else -test.argument - (test.kind == GE)


def restrict(value: Poly, path: Iterable[Literal]) -> Poly:
    if not (atoms := value.atoms):
        return value
    outcomes = {test: ONE if holds else ZERO for test, holds in path if test in atoms}
    return value.substitute(outcomes) if outcomes else value


def substitute_path(path: Iterable[Literal], values: Mapping[Atom, Poly]) -> Path | None:
    """None if it can no longer hold."""
    result = set()
    for test, holds in path:
        if values and not values.keys().isdisjoint(test.inside):
            replaced = as_literal(truth((test, holds)).substitute(values))
            if replaced is False:
                return None
            if replaced is True:
                continue
            test, holds = replaced
        if (test, not holds) in result:
            return None
        result.add((test, holds))
    return frozenset(result)


def extend(path: Path, test: Poly) -> Path | None:
    literal = as_literal(test)
    if isinstance(literal, bool):
        return path if literal else None
    return None if (literal[0], not literal[1]) in path else path | {literal}


def outer_tests(value: Poly) -> list[Atom]:
    return sorted({atom for monomial in value.terms for atom, _ in monomial if atom.kind in TESTS})


def cases(value: Poly, path: Path = ALWAYS) -> Iterator[tuple[Path, Poly]]:
    """The value under each outcome of the tests at its top level, the oldest test first."""
    tests = outer_tests(value)
    if not tests:
        yield path, value
        return
    for holds in (True, False):
        if (tests[0], not holds) not in path:
            yield from cases(with_outcome(value, tests[0], holds), path | {(tests[0], holds)})


def with_outcome(value: Poly, test: Atom, holds: bool) -> Poly:
    """Leaves other tests as they are, even those built on this one, so that paths keep naming them."""
    without: dict[algebra.Monomial, algebra.Number] = {}
    taken: dict[algebra.Monomial, algebra.Number] = {}
    for monomial, coefficient in value.terms.items():
        if (test, 1) not in monomial:
            without[monomial] = coefficient
        elif holds:
            taken[tuple(factor for factor in monomial if factor[0] != test)] = coefficient
    return Poly(without) + Poly(taken)


def simplify(paths: Iterable[Path], impossible: Sequence[Path] = ()) -> list[Path]:
    """Joins paths that differ in one outcome. One that cannot continue may complete a pair."""
    remaining = list(dict.fromkeys(paths))
    while len(remaining) + len(impossible) > 1 and (pair := _twins(remaining, impossible)):
        shorter = pair[0] & pair[1]
        remaining = [other for other in remaining if other not in (*pair, shorter)] + [shorter]
    return remaining


def _twins(remaining: list[Path], impossible: Sequence[Path]) -> tuple[Path, Path] | None:
    """The first path that has one which differs only in an outcome, the latest such."""
    known = {*remaining, *impossible}
    for path in remaining:
        found = []
        for other in known:
            if len(other) == len(path) and len(own := path - other) == 1:
                ((test, holds),) = own
                if (test, not holds) in other:
                    found.append((test, other))
        if found:
            return path, max(found, key=lambda twin: twin[0])[1]
    return None


def common(paths: Iterable[Path]) -> Path:
    return frozenset.intersection(*paths)


def decision_tree(arrivals: Sequence[tuple[Path, int]]) -> Choice:
    """The paths exclude one another, and one of them holds."""
    if len({position for _, position in arrivals}) == 1:
        return arrivals[0][1]
    shared = common(path for path, _ in arrivals)
    deciding = set.intersection(*({test for test, _ in path - shared} for path, _ in arrivals))
    if deciding:
        test = min(deciding)
        taken, other = ([a for a in arrivals if (test, holds) in a[0]] for holds in (True, False))
        return test.poly, decision_tree(taken), decision_tree(other)
    (path, position), *rest = sorted(arrivals, key=lambda arrival: len(arrival[0]))
    condition = ONE
    for literal in sorted(path - shared)[:4]:
        condition = condition * truth(literal)
    if not 0 < len(path - shared) <= 4:
        condition = unknown_test().poly
    return condition, position, decision_tree(rest)


def choose(choice: Choice, values: Sequence[T], merge: Callable[[Poly, T, T], T]) -> T:
    if isinstance(choice, int):
        return values[choice]
    taken, other = choose(choice[1], values, merge), choose(choice[2], values, merge)
    return taken if taken is other or taken == other else merge(choice[0], taken, other)
