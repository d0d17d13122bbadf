"""What the runs' probes saw, as a parameter, a formula of the parameters, or a constant of the campaign.

Only inputs are matched. What the program computes from them is proved, or stays unknown.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from fractions import Fraction

from scalejudge.analyzer.data.experiment import Run
from scalejudge.analyzer.expectation.symbolic import algebra
from scalejudge.analyzer.expectation.symbolic.algebra import Poly
from scalejudge.analyzer.growth.terms import RANKS, Exponent

_POWERS: tuple[Exponent, ...] = (0, 1, -1, 2, 3, Fraction(1, 2), Fraction(1, 3))
_MAX_DENOMINATOR = 64
_MAX_PLAIN_COUNT = 32  # levels, variables and options are this small, and sizes are not
_ENOUGH_VALUES = 3  # two fit any factor and any power


@dataclass(frozen=True)
class Match:
    """factor * the product of the parameters' powers, or the logarithm of that."""

    powers: tuple[tuple[str, Exponent], ...]
    factor: float
    is_logarithm: bool = False

    def value(self, parameters: Mapping[str, Poly]) -> Poly:
        if not self.powers:
            # A count that the runs held fixed still has an order of its own beside p.
            is_count = self.factor > _MAX_PLAIN_COUNT and self.factor == int(self.factor)
            return (
                algebra.symbol(algebra.CONSTANT, int(self.factor)).poly
                if is_count
                else algebra.number(self.factor)
            )
        factors = (algebra.power(parameters[name], exponent) for name, exponent in self.powers)
        product = math.prod(factors, start=algebra.number(self.factor))
        return algebra.log2(product) if self.is_logarithm else product


@dataclass(frozen=True)
class Observed:
    matches: Mapping[int, Match]  # by probe
    executed: frozenset[int]  # in any run

    def without(self, parameters: Set[str]) -> Observed:
        kept = {probe: m for probe, m in self.matches.items() if parameters.isdisjoint(dict(m.powers))}
        return Observed(kept, self.executed)


def observe(runs: Sequence[Run], parameters: Sequence[str]) -> Observed | None:
    recorded = [run.probes for run in runs if run.probes is not None]
    if len(recorded) < len(runs):
        return None
    points = [run.point for run in runs]
    varied = [name for name in parameters if len({point[name] for point in points}) > 1]
    matches: dict[int, Match] = {}
    known: dict[tuple[float, ...], Match | None] = {}
    for probe in recorded[0]:
        values = tuple(value for seen in recorded if (value := seen.get(probe)) is not None)
        if len(values) == len(runs):
            if values not in known:
                known[values] = _match(values, points, varied, parameters)
            if match := known[values]:
                matches[probe] = match
    return Observed(matches, frozenset().union(*recorded))


def _match(
    values: Sequence[float],
    points: Sequence[Mapping[str, float]],
    varied: list[str],
    parameters: Sequence[str],
) -> Match | None:
    if len(set(values)) == 1:
        # A parameter that the runs never varied cannot be told from another input of that value.
        is_ambiguous = any(
            points[0][name] == values[0] for name in parameters if name not in (*varied, RANKS)
        )
        return None if is_ambiguous else Match((), values[0])
    if not varied or not all(0 < abs(value) < 2**63 for value in values if value):
        return None
    for simplest in _candidates(varied):
        found = [match for powers in simplest for match in _fits(powers, values, points)]
        if found:
            return found[0] if len(found) == 1 else None  # the runs moved two parameters in step
    return None


def _candidates(varied: list[str]) -> Iterator[list[tuple[tuple[str, Exponent], ...]]]:
    yield [((name, 1),) for name in varied]
    yield [((name, power),) for name in varied for power in _POWERS[2:]]
    pairs = itertools.combinations(varied, 2)
    yield [((a, x), (b, y)) for a, b in pairs for x, y in itertools.product(_POWERS[1:], repeat=2)]


def _fits(
    powers: tuple[tuple[str, Exponent], ...], values: Sequence[float], points: Sequence[Mapping[str, float]]
) -> Iterator[Match]:
    products = [math.prod(point[name] ** float(power) for name, power in powers) for point in points]
    is_plain = [power for _, power in powers] == [1]
    for is_logarithm in (False, True) if is_plain and max(values) < 64 else (False,):
        ratios = [
            (2**value if is_logarithm else value) / of for value, of in zip(values, products, strict=True)
        ]
        factor = Fraction(ratios[0]).limit_denominator(_MAX_DENOMINATOR)
        is_evident = (is_plain and factor == 1 and not is_logarithm) or len(set(values)) >= _ENOUGH_VALUES
        if is_evident and factor > 0 and all(math.isclose(ratio, factor, rel_tol=1e-6) for ratio in ratios):
            yield Match(powers, float(factor), is_logarithm)
            return
