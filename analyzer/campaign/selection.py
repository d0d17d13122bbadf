"""Picks runs from the allowed points: small ones that fix the counts, and large ones that price them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from scalejudge.analyzer.campaign.structure import ParameterStructure
from scalejudge.analyzer.data.arrays import Array, Mask
from scalejudge.analyzer.data.metrics import rank_parameter

Point = tuple[float, ...]
VALUES, FEWEST_VALUES = 5, 3
_LARGEST_CROSSED = 4  # of a larger group, only the pairs and the whole are crossed


def spread(values: list[float], count: int) -> list[float]:
    """Both ends, and evenly between them."""
    return sorted({values[round(position)] for position in np.linspace(0, len(values) - 1, count)})


def cheapest_basis(features: Array, costs: Array, given: Array) -> list[int]:
    """The cheapest rows that, with the `given` ones, determine a coefficient for every feature.

    Independent sets of rows form a matroid, so taking the cheapest useful row each time is optimal.
    """
    order = np.argsort(costs, kind="stable")
    rest = features[order].astype(float)
    if len(given):
        _, sizes, directions = np.linalg.svd(given, full_matrices=False)
        known = directions[sizes > 1e-9]
        rest -= rest @ known.T @ known
    chosen = []
    while (useful := np.flatnonzero(np.einsum("ij,ij->i", rest, rest) > 1e-14)).size:
        order, rest = order[useful], rest[useful]
        chosen.append(int(order[0]))
        direction = rest[0] / np.linalg.norm(rest[0])
        rest -= np.outer(rest @ direction, direction)
    return chosen


@dataclass(frozen=True)
class Selection:
    parameters: tuple[str, ...]
    points: Array  # the allowed ones, by parameters
    costs: Array
    structure: ParameterStructure
    earlier: Array  # runs by parameters
    timed: Mask  # the earlier runs that had a core for each rank
    cores: float  # the most ranks whose times count

    @cached_property
    def values(self) -> list[list[float]]:
        """By parameter. One rank sends no messages, so it stands in only where there are few others."""
        values = [np.unique(column).tolist() for column in self.points.T]
        if self._ranks is not None and len(values[self._ranks]) > FEWEST_VALUES:
            values[self._ranks] = [value for value in values[self._ranks] if value > 1]
        return values

    @cached_property
    def _ranks(self) -> int | None:
        name = rank_parameter(self.parameters)
        return self.parameters.index(name) if name else None

    def _wanted(self, index: int, pilot: bool) -> list[float]:
        name, values = self.parameters[index], self.values[index]
        if pilot:
            return values[:FEWEST_VALUES]
        if index == self._ranks:
            return spread(values, VALUES)
        count = FEWEST_VALUES if name == self.structure.linear or name in self.structure.idle else VALUES
        return sorted({*values[: count - 1], values[-1]})

    def _features(self, points: Array, wanted: list[list[float]]) -> Array:
        """A free effect for each wanted value, and products of the parameters that meet."""
        columns = [points[:, i] == value for i, values in enumerate(wanted) for value in values]
        lowest, highest = (np.array([values[end] for values in wanted]) for end in (0, -1))
        levels = np.log(points / lowest) / np.maximum(np.log(highest / lowest), 1e-9)
        subsets: set[tuple[int, ...]] = set()
        for group in self.structure.groups:
            members = [i for i, name in enumerate(self.parameters) if name in group and len(wanted[i]) > 1]
            sizes = range(2, len(members) + 1) if len(members) <= _LARGEST_CROSSED else (2, len(members))
            subsets |= {subset for size in sizes for subset in combinations(members, size)}
        for subset in sorted(subsets):
            product = levels[:, subset].prod(axis=1)
            curved = [i for i in subset if len(subset) == 2 and self.parameters[i] != self.structure.linear]
            columns += [product, *(product * levels[:, i] for i in curved)]
        return np.column_stack(columns).astype(float)

    def for_counts(self, pilot: bool = False) -> list[Point]:
        """Counts have no noise, so each point is run once, and as small as it can be."""
        wanted = [self._wanted(index, pilot) for index in range(len(self.parameters))]

        def on_grid(points: Array) -> Mask:
            return np.asarray(np.all([np.isin(points[:, i], v) for i, v in enumerate(wanted)], axis=0))

        # Ties go to the smaller values, which keeps the runs on sweeps through one corner.
        costs = self.costs * (1 + 1e-6 * np.log(self.points / self.points.min(axis=0)).sum(axis=1))
        if self._ranks is not None:
            costs = np.where(self.points[:, self._ranks] == 1, costs + costs.max(), costs)
        usable = on_grid(self.points)
        candidates, given = self.points[usable], self._features(self.earlier[on_grid(self.earlier)], wanted)
        chosen = [*candidates[cheapest_basis(self._features(candidates, wanted), costs[usable], given)]]
        for index, values in enumerate(wanted):  # a constraint may tie a value to others that are not wanted
            for value in values:
                if all(point[index] != value for point in (*self.earlier, *chosen)):
                    chosen.append(
                        self.points[np.where(self.points[:, index] == value, costs, np.inf).argmin()]
                    )
        return [tuple(point.tolist()) for point in chosen]

    def _timing_targets(self, ranks: list[float]) -> Iterator[tuple[float, int, tuple[float, ...]]]:
        """A rank count, steps down from the largest sizes, and how far up the linear parameter to go."""
        lowest, *higher = spread(ranks, FEWEST_VALUES)
        yield lowest, 0, (0, 0.5, 1)
        yield lowest, 1, (0, 0.5)
        for count in higher:
            yield count, 0, (0, 0.25)

    def _size(self, index: int, down: int, rise: float) -> float:
        name, values = self.parameters[index], self.values[index]
        if name == self.structure.linear:
            return values[math.ceil(rise * (len(values) - 1))]
        return values[0] if name in self.structure.idle else values[max(len(values) - 1 - down, 0)]

    def for_times(self, planned: list[Point]) -> list[Point]:
        """The largest problem on few, some and many ranks: caches and a shared node act only there."""
        names, ranks = self.parameters, self._ranks
        counts = [1.0] if ranks is None else [count for count in self.values[ranks] if count <= self.cores]
        if not counts:
            return []
        fits = np.ones(len(self.points), bool) if ranks is None else self.points[:, ranks] <= self.cores
        points = self.points[fits]
        span = np.maximum(np.ptp(np.log(self.points), axis=0), 1e-9)
        # Where a target is ruled out, the rank count gives way last.
        weight = np.array([4.0 if i == ranks else 1.0 for i in range(len(names))]) / span
        made = Counter([*map(tuple, self.earlier[self.timed].tolist()), *planned])
        chosen = []
        for count, down, rises in self._timing_targets(counts):
            for rise in rises:
                target = [count if i == ranks else self._size(i, down, rise) for i in range(len(names))]
                nearest = tuple(
                    points[((np.log(points / target) * weight) ** 2).sum(axis=1).argmin()].tolist()
                )
                made[nearest] -= 1
                if made[nearest] < 0:
                    chosen.append(nearest)
        return chosen
