"""Whether one order of growth covers another, however the parameters grow within some assumptions.

In logarithms a term is linear. With x the logarithm of each parameter and y that of each logarithm, a term
outgrows a sum exactly if some direction makes it larger than every summand, which is a linear program. That
y is log(x) is not linear, but it comes down to a few cases that are: see `_cases`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import combinations, product

from scalejudge.analyzer.growth.assumptions import Assumption
from scalejudge.analyzer.growth.terms import EXPONENTIAL, Exponent, Order, Powers, Term

Variable = str | Powers  # a parameter, or the argument of a logarithm
Row = Mapping[Variable, Exponent]  # a linear form that must not be negative
_NEGLIGIBLE = Fraction(1, 1 << 40)  # a logarithm beside any power that a formula can hold
# With more logarithms than this, their order is left open, and "not covered" may be too cautious.
_MAX_ORDERED_LOGS = 4


def covers(larger: Iterable[Term], smaller: Iterable[Term], assuming: Iterable[Assumption] = ()) -> bool:
    """Whether the sum `smaller` is O(the sum `larger`), for all parameters of 1 or more that are assumed."""
    larger, assuming = frozenset(larger), frozenset(assuming)
    return all(term in larger or _covers_term(larger, term, assuming) for term in smaller)


@lru_cache(maxsize=1 << 16)
def dominates(large: Term, small: Term) -> bool:
    return covers([large], [small])


def leading(terms: Iterable[Term]) -> Order:
    """Without those that another one covers alone. `n*p` stays beside `n**2 + p**2`, since it says more."""
    return _leading(frozenset(terms))


@lru_cache(maxsize=1 << 12)
def _leading(distinct: Order) -> Order:
    return frozenset(
        term
        for term in distinct
        if not any(
            other != term and dominates(other, term) and (other < term or not dominates(term, other))
            for other in distinct
        )
    )


@lru_cache(maxsize=1 << 16)
def _covers_term(larger: Order, term: Term, assuming: frozenset[Assumption]) -> bool:
    gaps = [term.times(limit.to_the(-1)) for limit in larger]
    if any(all(e < 0 for _, e in (*gap.powers, *gap.logs)) for gap in gaps):
        return True
    if (
        len(gaps) == 1
        and not assuming
        and not any(base.startswith(EXPONENTIAL) for base, _ in gaps[0].powers)
    ):
        is_power = any(e > 0 for _, e in gaps[0].powers)
        if is_power or not gaps[0].logs:
            return not is_power
    # A sum is as large as its largest term, so each choice of that term is a case.
    choices = [
        [[large.times(small.to_the(-1)) for _, small in assumption.smaller] for _, large in assumption.larger]
        for assumption in assuming
    ]
    for choice in product(*choices):
        assumed = [ratio for ratios in choice for ratio in ratios]
        for case in _cases([*gaps, *assumed]):
            if _has_direction(list(map(_row, gaps)), [*map(_row, assumed), *case]):
                return False
    return True


def _row(term: Term) -> Row:
    return {**dict(term.powers), **dict(term.logs)}


def _far_below(small: Row, large: Row) -> Row:
    return {key: _NEGLIGIBLE * large.get(key, 0) - small.get(key, 0) for key in {*small, *large}}


def _cases(terms: Sequence[Term]) -> Iterator[list[Row]]:
    """A logarithm is negligible beside its argument, and constant once that falls to 1. Of two logarithms,
    either both are of one order, or the argument of the smaller is negligible beside that of the larger."""
    bases = {base for term in terms for base, _ in term.powers if base.startswith(EXPONENTIAL)}
    always = [_far_below({base.removeprefix(EXPONENTIAL): 1}, {base: 1}) for base in bases]
    logs = sorted({of for term in terms for of, _ in term.logs})
    for large in product(*([True, False] if Term(of).shrinks else [True] for of in logs)):
        rows, rising = list(always), [of for of, is_large in zip(logs, large, strict=True) if is_large]
        for of in logs:
            if of in rising:
                rows.append(_far_below({of: 1}, dict(of)))
            else:
                rows += [{of: -1}, {base: -exponent for base, exponent in of}]
        pairs = combinations(rising, 2) if len(rising) <= _MAX_ORDERED_LOGS else ()
        orders: list[list[list[Row]]] = [
            [
                [{a: 1, b: -1}, {a: -1, b: 1}],
                [{a: 1, b: -1}, _far_below(dict(b), dict(a))],
                [{a: -1, b: 1}, _far_below(dict(a), dict(b))],
            ]
            for a, b in pairs
        ]
        for order in product(*orders):
            yield rows + [row for pair in order for row in pair]


def _has_direction(positive: Sequence[Row], not_negative: Sequence[Row]) -> bool:
    """By the simplex method, in exact numbers: whether the least of `positive` can rise without end.

    All constraints pass through the origin, so it is the only vertex, and Bland's rule prevents cycling.
    """
    variables = list(dict.fromkeys(key for row in (*positive, *not_negative) for key in row))
    # Each row gives a basic variable in the others. The first column is that least value.
    table = [
        [Fraction(-(index < len(positive))), *(Fraction(row.get(key, 0)) for key in variables)]
        for index, row in enumerate((*positive, *not_negative))
    ]
    goal = [Fraction(1), *(Fraction(0) for _ in variables)]
    free, basic = list(range(len(goal))), [len(goal) + index for index in range(len(table))]
    while rising := [column for column, gain in enumerate(goal) if gain > 0]:
        column = min(rising, key=free.__getitem__)
        blocking = [index for index, row in enumerate(table) if row[column] < 0]
        if not blocking:
            return True
        index = min(blocking, key=basic.__getitem__)
        pivot = table[index][column]
        solved = [1 / pivot if at == column else -entry / pivot for at, entry in enumerate(table[index])]
        for row in (*table, goal):
            if factor := row[column]:
                row[column] = Fraction(0)
                row[:] = [entry + factor * part for entry, part in zip(row, solved, strict=True)]
        table[index], free[column], basic[index] = solved, basic[index], free[column]
    return False
