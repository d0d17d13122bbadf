"""Closed forms of the values that a loop carries from trip to trip, and the trips that follow from them."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from scalejudge.analyzer.expectation.symbolic import algebra, paths, sums
from scalejudge.analyzer.expectation.symbolic.algebra import (
    CARRIED,
    FRAC,
    ONE,
    SHARE,
    UNKNOWN,
    ZERO,
    Atom,
    Number,
    Poly,
)
from scalejudge.analyzer.expectation.symbolic.paths import Literal, Path
from scalejudge.analyzer.expectation.symbolic.values import between, is_input

MAX_CASES = 32
# A larger factor belongs to a random number generator, which wraps around.
MAX_RATIO = 1024


class Carried(NamedTuple):
    first: Poly
    following: Poly | None  # in terms of this trip's values
    is_real: bool = False


class RecursionStep(NamedTuple):
    """One way in which a value changes: to ratio * value + offset, less at most `rounding`."""

    ratio: Number
    offset: Poly
    rounding: Poly = ZERO


def is_fresh(value: Poly, start: int) -> bool:
    """Whether it holds something unknown that differs from trip to trip."""
    return any(atom > start and atom.kind in (UNKNOWN, SHARE, CARRIED) for atom in value.atoms)


def alternatives(value: Poly) -> list[Poly] | None:
    found = list(itertools.islice(paths.cases(value), MAX_CASES + 1))
    return list(dict.fromkeys(case for _, case in found)) if len(found) <= MAX_CASES else None


def step_of(measure: Poly, following: Poly, variables: set[Atom]) -> RecursionStep | None:
    """How a linear form in the variables changes, if it depends on nothing else that does."""
    rounding = Poly(
        {
            m: c
            for m, c in following.terms.items()
            if len(m) == 1 and m[0][0].kind == FRAC and not m[0][0].inside.isdisjoint(variables)
        }
    )
    smooth = following - rounding
    monomial, coefficient = max(measure.terms.items())
    ratio = Fraction(smooth.terms.get(monomial, 0), 1) / coefficient
    offset = smooth - measure * ratio
    if not offset.atoms.isdisjoint(variables) or not 0 <= ratio <= MAX_RATIO:
        return None
    return RecursionStep(ratio.numerator if ratio.denominator == 1 else ratio, offset, rounding)


def scaled(ratio: Number, counter: Atom) -> Poly:
    """ratio ** counter"""
    return algebra.exp2(counter.poly * algebra.log2(algebra.number(ratio)))


def solve_recurrences(carried: Mapping[Atom, Carried], counter: Atom, start: int) -> dict[Atom, Poly]:
    """Each value at the start of trip `counter`. Those without a closed form are left out."""
    solved: dict[Atom, Poly] = {}
    pending = {atom: value for atom, value in carried.items() if value.following is not None}
    while ready := [
        atom
        for atom, value in pending.items()
        if value.following is not None
        and all(other == atom or other not in pending for other in value.following.atoms)
    ]:
        for atom in ready:
            first, following, is_real = pending.pop(atom)
            assert following is not None
            if (
                form := _closed_form(
                    atom,
                    first,
                    _by_first_trip(following.substitute(solved), counter),
                    counter,
                    start,
                    is_real,
                )
            ) is not None:
                solved[atom] = form
    # Values that steer one another, as the two indices of a merge do, still move by bounded steps.
    for atom, (first, following, _) in pending.items():
        if (
            following is not None
            and (form := _uneven_sum(first, following - atom.poly, counter, start)) is not None
        ):
            solved[atom] = form
    return solved


def _by_first_trip(value: Poly, counter: Atom) -> Poly:
    """Tests of a flag that is raised after the first trip become tests of the counter."""
    is_first = algebra.is_zero(counter.poly).atom
    if is_first is None or is_first not in value.atoms:
        return value
    return algebra.select(
        is_first.poly, value.substitute({is_first: ONE}), value.substitute({is_first: ZERO})
    )


def _closed_form(
    atom: Atom, first: Poly, following: Poly, counter: Atom, start: int, is_real: bool
) -> Poly | None:
    increment = following - atom.poly
    if not is_fresh(increment, start):
        if is_real and counter in increment.atoms:
            return None
        if (total := _sum_before(increment, counter)) is not None:
            return first + total
    second = following.substitute({atom: first})
    if second.constant is not None and following.substitute({atom: second}) == second:  # a flag, raised once
        return algebra.select(algebra.is_zero(counter.poly), first, second)
    if not is_fresh(following, start):
        earlier = following.substitute({counter: counter.poly - 1})
        return algebra.select(algebra.is_zero(counter.poly), first, earlier)
    is_first = algebra.is_zero(counter.poly).atom
    if is_first is not None and following.substitute({is_first: ZERO}) == atom.poly:  # set up on first use
        once = following.substitute({counter: ZERO, atom: first})
        return None if is_fresh(once, start) else algebra.select(is_first.poly, first, once)
    step = step_of(atom.poly, following, {atom})
    if (
        step
        and step.ratio not in (0, 1)
        and not is_fresh(step.offset, start)
        and counter not in step.offset.atoms
    ):
        resting = step.offset / (1 - step.ratio)
        exact = (first - resting) * scaled(step.ratio, counter) + resting
        return algebra.floor(exact) if step.rounding.terms else exact
    if not is_real and (form := _uneven_sum(first, increment, counter, start)) is not None:
        return form
    # A flag or a choice among constants.
    choices = [
        case.constant for case in [first, *(alternatives(following) or [following])] if case != atom.poly
    ]
    numbers = [choice for choice in choices if choice is not None]
    if any(is_input(inner) and inner > start for inner in following.atoms):
        return None  # an option, which stays an input
    return between(min(numbers), max(numbers)) if len(numbers) == len(choices) else None


def _sum_before(increment: Poly, counter: Atom) -> Poly | None:
    total = ZERO
    doubling = algebra.exp2(counter.poly).atom
    for monomial, coefficient in increment.collect({counter}).items():
        if len(monomial) == 1 and monomial[0][0] == doubling:
            ratio = algebra.rational(2.0 ** monomial[0][1])
            total += coefficient * (Poly({monomial: 1}) - 1) / (ratio - 1)
        elif (part := sums.polynomial_sum(Poly({monomial: 1}), counter, counter.poly)) is not None:
            total += coefficient * part
        else:
            return None
    return total


def _uneven_sum(first: Poly, increment: Poly, counter: Atom, start: int) -> Poly | None:
    """A value that grows by one amount or another, such as a count of matches."""
    varying = [a for a in increment.factors if a.kind in (FRAC, SHARE) and (a > start or counter in a.inside)]
    stand_ins = {atom: algebra.apply(algebra.EQ, algebra.symbol(SHARE).poly) for atom in varying}
    steps = alternatives(increment.substitute(stand_ins))
    if not steps or any(is_fresh(step, start) for step in steps):
        return None
    offsets = [(step - steps[0]).constant for step in steps]
    numbers = [offset for offset in offsets if offset is not None]
    totals = [_sum_before(step, counter) for step in steps]
    if totals[0] is not None and len(numbers) == len(steps):
        return first + totals[0] + counter.poly * between(min(numbers), max(numbers))
    if len(steps) == 2 and totals[0] is not None and totals[1] is not None:
        low, high = sorted((totals[0], totals[1]), key=lambda total: len(total.terms))
        return first + algebra.select(algebra.symbol(SHARE).poly, high, low)
    return None


def floor_of(literal: Literal, measure: Poly) -> Poly | None:
    slack = paths.inequality(literal)
    return slack and measure - slack


def measures_of(literal: Literal, variables: set[Atom]) -> list[Poly]:
    """The linear forms in the variables that the literal keeps from falling too low."""
    test, holds = literal
    slack = paths.inequality(literal)
    if slack is None and holds:
        return []
    moving = Poly(
        {
            m: c
            for m, c in (slack or test.argument).terms.items()
            if any(not a.inside.isdisjoint(variables) for a, _ in m)
        }
    )
    if not moving.terms or any(Poly({monomial: 1}).atom not in variables for monomial in moving.terms):
        return []
    return [moving] if slack is not None else [moving, -moving]


def steps_of(
    measure: Poly, followings: Iterable[Mapping[Atom, Poly]], variables: set[Atom], start: int
) -> list[RecursionStep] | None:
    steps = []
    for following in followings:
        if any(atom not in following for atom in measure.factors):
            return None
        if (cases := alternatives(measure.substitute(following))) is None:
            return None
        for case in cases:
            step = step_of(measure, case, variables)
            if step is None or is_fresh(step.offset, start):
                return None
            steps.append(step)
    return steps


def slowest_decline(
    steps: Sequence[RecursionStep], first: Poly, counter: Atom, floor: Poly | None
) -> tuple[Poly, bool] | None:
    """A measure at trip `counter` if it falls as slowly as it can, and whether it always falls so, roughly.

    The loop goes on while the measure is at least `floor`, or with None while it differs from a constant.
    """
    ratios = {step.ratio for step in steps}
    if ratios == {1}:
        offsets = {step.offset for step in steps}
        if len(offsets) == 1 and sums.sign(offset := min(offsets, key=hash)) < 0:
            return first + offset * counter.poly, True
        numbers = [offset.constant for offset in offsets]
        if all(number is not None and number < 0 for number in numbers):
            return first + counter.poly * max(filter(None, numbers)), True
        return None
    if any(step.offset.constant is None for step in steps):
        return None
    # Taking a fraction makes progress only from above zero, and only down to where the offset balances it.
    is_positive = sums.sign(first) >= 0 if floor is None else sums.sign(floor + 2) > 0
    if any(step.ratio < 1 and not (is_positive and (step.offset.constant or 0) <= 1) for step in steps):
        return None
    if max(ratios) < 1 and max(ratios) > 0:
        return (first + 1) * scaled(max(ratios), counter) - 1, min(ratios) > 0
    resting = Fraction(max(step.offset.constant or 0 for step in steps), 1) / (1 - min(ratios) or 1)
    if min(ratios) > 1 and sums.sign(first - resting) < 0:
        return (first - resting) * scaled(min(ratios), counter) + resting, True
    if max(ratios) == 1 and all(step.ratio < 1 or sums.sign(step.offset) < 0 for step in steps):
        return first - counter.poly, False
    return None


def forms_with_measure(
    measure: Poly, value: Poly, forms: Mapping[Atom, Poly], free: Iterable[Atom]
) -> dict[Atom, Poly]:
    """Sets one free variable so that the measure has this value; the others cancel wherever it is used."""
    chosen = max(free, key=lambda atom: measure.terms[((atom, 1),)])
    coefficient = measure.terms[((chosen, 1),)]
    rest = (measure - chosen.poly * coefficient).substitute(forms)
    return {**forms, chosen: (value - rest) / coefficient}


def trip_count(
    conditions: Path, counter: Atom, start: int, has_other_exits: bool
) -> tuple[Poly, bool] | None:
    """How often the loop goes round, and whether that is exact or only the most."""
    counts, starts, is_exact = [], ONE, not has_other_exits
    must_end = is_exact and len(conditions) == 1
    for literal in sorted(conditions):
        test, holds = literal
        slack = paths.inequality(literal)
        if slack is None and not holds and must_end and counter in test.inside:
            slack = sums.slack_of_unequal(test.argument, counter, True)
        if counter not in test.inside and not is_fresh(test.argument, start):
            starts = starts * paths.truth(literal)
            continue
        solvable = slack is not None and counter in slack.atoms and not is_fresh(slack, start)
        bound = sums.solve(slack, counter, must_end) if slack is not None and solvable else None
        if bound is None or not bound.is_upper:
            is_exact = False
        elif bound.is_whole and test.kind != algebra.REAL_GE:
            counts.append((bound.at + 1) * algebra.at_least_zero(bound.at + 1))
        else:
            is_strict = test.kind == algebra.REAL_GE and not holds
            count = -algebra.floor(-bound.at) if is_strict else algebra.floor(bound.at) + 1
            counts.append(count * paths.truth(literal).substitute({counter: ZERO}))
    if not counts:
        return None
    trips = counts[0]
    for other in counts[1:]:
        trips = algebra.select(algebra.at_least_zero(other - trips), trips, other)
    return trips * starts, is_exact
