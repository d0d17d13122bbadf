"""Turns verification conditions into formulas over the parameters, each with the guards that it is under.

A limit is claimed only with a witness: a rank and a trip of each loop at which every guard is known to hold.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import cache

from scalejudge.analyzer.data.limits import Obligation
from scalejudge.analyzer.data.program import Definition
from scalejudge.analyzer.expectation.state.conditions import VerificationCondition, VerificationConditions
from scalejudge.analyzer.expectation.state.work import Loop
from scalejudge.analyzer.expectation.symbolic import algebra, paths
from scalejudge.analyzer.expectation.symbolic.algebra import ONE, ZERO, Atom, Poly
from scalejudge.analyzer.expectation.symbolic.paths import Path
from scalejudge.analyzer.growth.assumptions import Assumption

_MOST_TRIED, _LONGEST = 6000, 2000
_FUNCTIONS = {
    algebra.FRAC: "({0} + ceil(-{0}))",
    algebra.WHOLE: "(-ceil(-{0}))",
    algebra.LOG: "log2({0})",
    algebra.EXP: "(2**{0})",
    algebra.GROUP: "{0}",
    algebra.GE: "min(max(ceil({0} + 0.5), 0), 1)",
    algebra.REAL_GE: "(1 - min(max(ceil(-{0}), 0), 1))",
    algebra.EQ: "(1 - min(ceil(max({0}, -{0})), 1))",
}


def _is_formula(value: Poly) -> bool:
    return all(atom.kind == algebra.PARAMETER or atom.kind in _FUNCTIONS for atom in value.atoms)


def text_of(value: Poly) -> str:
    """The terms that grow come first."""
    text = ""
    for monomial, coefficient in sorted(value.terms.items(), key=lambda term: (-len(term[0]), term[1] < 0)):
        size = Fraction(algebra.magnitude(coefficient))
        above = [str(size.numerator)] * (size.numerator != 1) + [_power(a, e) for a, e in monomial if e > 0]
        below = [str(size.denominator)] * (size.denominator != 1) + [
            _power(a, -e) for a, e in monomial if e < 0
        ]
        text += (" - " if coefficient < 0 else " + ") + "/".join(["*".join(above) or "1", *below])
    return (text[3:] if text[1:2] == "+" else "-" + text[3:]) if text else "0"


@algebra.memoized(256)
def _power(atom: Atom, exponent: algebra.Number) -> str:
    is_name = atom.kind == algebra.PARAMETER
    base = atom.info if is_name else _FUNCTIONS[atom.kind].format(f"({text_of(atom.argument)})")
    return (
        str(base)
        if exponent == 1
        else f"{base}**{exponent if isinstance(exponent, int) else f'({exponent})'}"
    )


def _readable(value: Poly) -> Poly:
    """Without its rounding, unless that is all there is to it."""
    rounded = [atom for atom in value.factors if atom.kind in (algebra.FRAC, algebra.WHOLE)]
    plain = value.substitute({atom: _on_many_ranks(atom) for atom in rounded})
    return plain if plain.atoms else value


def _on_many_ranks(rounded: Atom) -> Poly:
    root = rounded.argument
    if rounded.kind == algebra.WHOLE:
        return root - root.terms.get((), 0)
    # A neighbour in a ring, such as (rank - 1) % p, leaves a fraction that shrinks as 1/p.
    if len(root.terms) == 1:
        ((monomial, coefficient),) = root.terms.items()
        if monomial and all(exponent < 0 for _, exponent in monomial):
            return root + 1 if coefficient < 0 else root
    return ZERO


class Obligations:
    def __init__(
        self,
        noted: VerificationConditions,
        values: Mapping[Atom, Poly],
        rank: Atom,
        assumes: set[Assumption],
        was_run: Callable[[tuple[Definition, ...]], bool],
    ) -> None:
        """`was_run` says whether the runs reached a call path, which settles the tests on data above it."""
        self._noted, self._values, self._rank, self._was_run = noted, values, rank, was_run
        self._assumed = tuple(filter(None, map(_as_condition, sorted(assumes, key=str))))
        self._stops: list[str] = []  # each is 0 where the program has given up by now
        self._witnesses: dict[object, Callable[[Poly], Poly]] = {}  # many conditions share their guards

    def found(self) -> list[Obligation]:
        found: dict[tuple[object, ...], Obligation] = {}
        tried: set[tuple[object, ...]] = set()
        for condition in self._noted.found:
            key = condition.site, condition.value, condition.kind or id(condition)
            if any(loop.is_superseded for loop in condition.loops) or key in tried:
                continue
            if condition.kind == "integer-overflow" and len(tried) > _MOST_TRIED:
                continue
            tried.add(key)
            try:
                for each in self._of(condition):
                    found.setdefault((each.kind, each.file, each.line, each.form, each.conditions), each)
            except (ArithmeticError, RecursionError):
                continue
        return list(found.values())

    def _of(self, condition: VerificationCondition) -> Iterator[Obligation]:
        if condition.kind is None:
            self._note_stop(condition)
            return
        names = tuple(
            each.function.name for each in condition.callers if each.function.role in ("region", "helper")
        )
        site = condition.site
        settled = Obligation(condition.kind, names, site.file, site.line, condition.what, None)
        if condition.kind == "integer-overflow" and not self._noted.careful.isdisjoint(
            condition.callers[-1:]
        ):
            yield settled
            return
        for ranks_end, is_last in ((True, True), (False, True), (True, False)):
            if not is_last and not condition.loops:
                continue
            put = self._witness(condition, ranks_end, is_last)
            value = put(condition.value)
            if not _is_formula(value) or (not value.atoms and condition.limit is None):
                is_clamped = any(atom.kind in algebra.BETWEEN_0_AND_1 for atom in value.factors)
                yield from [settled] * (condition.kind == "mpi-tag" and is_clamped)
                continue
            conditions = self._conditions(condition, put)
            if conditions is not None and len(form := text_of(value)) < _LONGEST:
                assumed = self._assumed if value.has(algebra.FRAC) else ()
                yield Obligation(
                    condition.kind, names, site.file, site.line, condition.what, text_of(_readable(value)),
                    form, (*conditions, *assumed, *self._stops), condition.limit,
                )  # fmt: skip

    def _witness(
        self, condition: VerificationCondition, ranks_end: bool, is_last: bool
    ) -> Callable[[Poly], Poly]:
        """Puts in the last rank or the first, and each loop's last trip, or its first if that is unknown."""
        key = tuple(map(id, condition.loops)), ranks_end, is_last
        if key not in self._witnesses:
            self._witnesses[key] = cache(self._new_witness(condition.loops, ranks_end, is_last))
        return self._witnesses[key]

    def _new_witness(self, loops: Sequence[Loop], ranks_end: bool, is_last: bool) -> Callable[[Poly], Poly]:
        steps: list[Mapping[Atom, Poly]] = []
        for loop in reversed(loops):
            knows_end = is_last and loop.trips is not None and not loop.ends_early
            steps += [loop.closed_forms, {loop.counter: loop.trips - 1 if loop.trips and knows_end else ZERO}]
        steps += [self._values, {self._rank: self._rank.info - 1 if ranks_end else ZERO}]

        def put(value: Poly) -> Poly:
            for step in steps:
                value = value.substitute(step)
            even = {
                a: a.info.grows_like for a in value.atoms if a.kind == algebra.GRID and not a.info.may_be_less
            }
            return value.substitute(even).substitute(self._values) if even else value

        return put

    def _conditions(self, condition: VerificationCondition, put: Callable[[Poly], Poly]) -> list[str] | None:
        """None unless it is known when they all hold."""
        conditions = []
        for depth, reaching in enumerate(condition.guards):
            is_given = depth < condition.own_guards and self._was_run(condition.callers)
            truths = [truth for path in reaching if (truth := _truth(path, put, is_given)) is not None]
            if not any(truth.terms for truth in truths):
                return None
            if ONE not in truths:
                conditions.append(f"min({text_of(sum(truths, ZERO))}, 1)")
        for loop in condition.loops:  # its last trip must be one
            if loop.trips is not None and _is_formula(made := put(algebra.at_least_zero(loop.trips - 1))):
                conditions += [text_of(made)] * (made != ONE)
        return None if any(len(each) > _LONGEST for each in conditions) else list(dict.fromkeys(conditions))

    def _note_stop(self, condition: VerificationCondition) -> None:
        """A test for equality refuses some rank counts, not all that are larger."""
        for ranks_end in (True, False) if not condition.loops else ():
            put = self._witness(condition, ranks_end, True)
            truths = [_truth(paths.common(reaching), put, False) for reaching in condition.guards[:-1]]
            if not _is_formula(holds := put(condition.value)):
                continue
            for path in condition.guards[-1]:
                known = [each for each in (*truths, _truth(path, put, False)) if each is not None]
                stops = math.prod(known, start=holds) if len(known) == len(condition.guards) else ZERO
                if stops.atoms and not stops.has(algebra.EQ) and len(text := text_of(ONE - stops)) < _LONGEST:
                    self._stops += [text] * (text not in self._stops)


def _truth(path: Path, put: Callable[[Poly], Poly], skips_data: bool) -> Poly | None:
    truth = ONE
    for literal in sorted(path):
        each = put(paths.truth(literal))
        if not each.terms:
            return ZERO
        if _is_formula(each):
            truth *= each
        elif not skips_data or each.has(algebra.PARAMETER):
            return None
    return truth


def _as_condition(assumption: Assumption) -> str | None:
    small, _, large = str(assumption).partition(" <= ")
    return _FUNCTIONS[algebra.REAL_GE].format(f"({large} - {small})") if large else None
