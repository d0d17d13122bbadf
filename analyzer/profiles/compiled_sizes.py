"""Finds the formula of the parameters by which a constant differs between builds."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

Powers = tuple[tuple[str, int], ...]
_SHIFTS = (1, -1, 2, -2, 3, 4)  # ghost cells, and bounds that count from 0
_LARGEST_DENOMINATOR = 64


class Formula(NamedTuple):
    """factor * the product of (parameter + shift)**power, + offset: what a compiler folds a size into."""

    powers: Powers
    factor: Fraction
    shift: int = 0
    offset: int = 0


class CompiledSizes:
    def __init__(self, runs: Sequence[tuple[Mapping[str, float], int]]) -> None:
        """Takes each run's parameters, and the number of its build."""
        self._runs = runs
        self.parameters = [
            name
            for name in runs[0][0]
            if len(values := {point[name] for point, _ in runs}) > 1 and all(v == int(v) for v in values)
        ]
        self.used: set[str] = set()
        self._known: dict[tuple[int, ...], Formula | None] = {}

    @property
    def tell_builds_apart(self) -> bool:
        """Whether the parameters that were found in the code say which build a run used."""
        pairs = {(tuple(point[name] for name in self.used), build) for point, build in self._runs}
        return len(pairs) == len(dict(pairs))

    def formula(self, values: tuple[int, ...]) -> Formula | None:
        """The simplest that gives each build its value, if no other is as simple."""
        if values not in self._known:
            fitting = (self._fitting(values, *kind) for kind in self._kinds(len(set(values))))
            found = next(filter(None, fitting), [])
            self._known[values] = found[0] if len(found) == 1 else None
            self.used.update(name for each in found[: len(found) == 1] for name, _ in each.powers)
        return self._known[values]

    def _kinds(self, distinct: int) -> Iterator[tuple[list[Powers], Sequence[int], bool, bool]]:
        """Products, shifts, and whether the factor and the offset are free. One value is left to check."""
        plain: list[Powers] = [((name, 1),) for name in self.parameters]
        raised: list[Powers] = [((name, power),) for name in self.parameters for power in (2, 3, -1)]
        pairs: list[Powers] = [
            ((a, power), (b, sign))
            for a, b in itertools.permutations(self.parameters, 2)
            for power, sign in itertools.product((1, 2, 3), (1, -1))
            if (power, sign) != (1, 1) or a < b
        ]
        if distinct >= 2:
            yield from ((plain, [0], *free) for free in ((False, False), (False, True), (True, False)))
        if distinct >= 3:
            yield plain, [0], True, True
            yield raised + pairs, [0], True, False
            yield raised, _SHIFTS, True, False
            yield raised + pairs, [0], False, True

    def _fitting(
        self,
        values: tuple[int, ...],
        products: list[Powers],
        shifts: Sequence[int],
        scales: bool,
        moves: bool,
    ) -> list[Formula]:
        found = []
        for powers, shift in itertools.product(products, shifts):
            if any(point[name] + shift <= 0 for point, _ in self._runs for name, _ in powers):
                continue
            pairs = {
                (math.prod(Fraction(point[name] + shift) ** power for name, power in powers), values[build])
                for point, build in self._runs
            }
            (x, y), (far_x, far_y) = min(pairs), max(pairs)
            if x == far_x:
                continue
            factor = Fraction((far_y - y) / (far_x - x) if moves else y / x) if scales else Fraction(1)
            offset = round(y - factor * x) if moves else 0
            if factor.denominator <= _LARGEST_DENOMINATOR and all(factor * a + offset == b for a, b in pairs):
                found.append(Formula(powers, factor, shift, offset))
        return found
