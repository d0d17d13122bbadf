"""The values that a plan may use: ranges, and conditions such as `cube(p)` or `n % p == 0`."""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from scalejudge.analyzer.campaign.grid import parse_grid
from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.parameters import parse_value
from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.support.errors import InputError

MAX_POINTS = 200_000
_VALUES_OF_A_RANGE = 8
_RANGE = re.compile(r"\s*(\w+)\s*=\s*([^,\s]+?)\s*\.\.\s*([^,\s]+)\s*")
_SHAPES: dict[str, Callable[[float], float]] = {
    "cube": math.cbrt,
    "square": math.sqrt,
    "power_of_two": math.log2,
}


def _is_whole(value: float) -> bool:
    return math.isfinite(value) and abs(value - round(value)) <= 1e-14 * max(abs(value), 100)


@dataclass(frozen=True)
class Constraint:
    text: str
    expression: str
    shape: str | None  # `expression` must be a number of this kind; without one, it must be true

    @classmethod
    def parse(cls, text: str, parameters: Sequence[str]) -> Constraint:
        if found := re.fullmatch(rf"\s*({'|'.join(_SHAPES)})\s*\((.*)\)\s*", text):
            constraint = cls(text, found[2], found[1])
        elif found := re.fullmatch(r"([^%]+)%\s*(\w+|\([^%]*\))\s*==\s*0\s*", text):
            constraint = cls(text, f"({found[1]})/({found[2]})", "whole")
        else:
            constraint = cls(text, text, None)
        try:
            is_comparison = isinstance(formula.parse(constraint.expression), ast.Compare)
        except InputError:
            is_comparison = None
        if is_comparison != (constraint.shape is None):
            raise InputError(
                f"--where {text}: write one condition, such as cube(p), square(p), power_of_two(p),"
                " 'n % p == 0' or 'n >= 10*p'"
            )
        if unknown := sorted(constraint.names - set(parameters)):
            raise InputError(
                f"--where {text}: unknown parameter {unknown[0]!r} (known: {', '.join(parameters)})"
            )
        return constraint

    @property
    def names(self) -> frozenset[str]:
        return formula.names(self.expression)

    def holds(self, point: Mapping[str, float]) -> bool:
        value = formula.evaluate(self.expression, point)
        if self.shape is None:
            return value == 1
        return _is_whole(value) and (
            self.shape == "whole" or (value > 0 and _is_whole(_SHAPES[self.shape](value)))
        )


def parse_ranges(options: Sequence[str]) -> dict[str, tuple[int, int]]:
    """The ends of those that are written as `p=8..512`."""
    ranges = {}
    for found in filter(None, map(_RANGE.fullmatch, options)):
        name, where = found[1], f"--param {found[0]}"
        low, high = (parse_value(text, name, where) for text in found.group(2, 3))
        if not (low < high < 1e15 and low.is_integer() and high.is_integer()):
            raise InputError(f"{where}: a range is two whole numbers, the smaller first")
        ranges[name] = int(low), int(high)
    return ranges


def parse_values(
    options: Sequence[str], conditions: Sequence[str], measured: Mapping[str, list[float]] | None = None
) -> dict[str, list[float]]:
    """As `--param` of `run`, and `p=8..512` for whole numbers that span a range.

    Given the `measured` values of earlier runs, a parameter that is left out keeps those.
    """
    ranges = {option: found for option in options if (found := _RANGE.fullmatch(option))}
    values = parse_grid([f"{ranges[o][1]}={ranges[o][2]}" if o in ranges else o for o in options])
    if measured:
        given = [option.partition("=")[0].strip() for option in options]
        if unknown := [name for name in given if name not in measured]:
            raise InputError(f"--param {unknown[0]}: the earlier runs have only {', '.join(measured)}")
        values = {name: values[name] if name in given else listed for name, listed in measured.items()}
    constraints = [Constraint.parse(text, list(values)) for text in conditions]
    for name, (low, high) in parse_ranges(options).items():
        own = [constraint for constraint in constraints if constraint.names == {name}]
        values[name] = _spread(name, low, high, own)
        if not values[name]:
            raise InputError(
                f"no {name} from {low} to {high} meets --where {' and '.join(c.text for c in own)}"
            )
    return {name: sorted(listed) for name, listed in values.items()}


def _likely_values(low: int, high: int) -> set[int]:
    """What a constraint may allow: numbers near even ratios, round ones, squares, cubes, powers of 2."""
    roots = {round(root) for root in np.geomspace(1, math.sqrt(high) + 1, 400)}
    marks = {round(value) for value in np.geomspace(low, high, 40)}
    near = {mark + step for mark in marks for step in range(-16, 17)}
    near |= {round(mark, 1 - len(str(mark)) + digits) for mark in marks for digits in (0, 1)}
    return near | {root**degree for root in roots for degree in (2, 3)} | {1 << step for step in range(50)}


def _spread(name: str, low: int, high: int, constraints: Sequence[Constraint]) -> list[float]:
    """Doublings of the lower end where they serve; or else the allowed numbers nearest to even ratios."""

    def allowed(values: set[int]) -> list[float]:
        inside = (float(value) for value in sorted(values) if low <= value <= high)
        return [value for value in inside if all(each.holds({name: value}) for each in constraints)]

    doublings = {low << step for step in range(50) if low << step < high} | {high}
    pool = allowed(doublings)
    if len(pool) < max(len(doublings), 5):
        pool = allowed(_likely_values(low, high) | doublings)
    if len(pool) <= _VALUES_OF_A_RANGE:
        return pool
    count = _VALUES_OF_A_RANGE if pool[-1] >= 32 * pool[0] else 5
    distances = np.abs(np.log(np.array(pool) / np.geomspace(pool[0], pool[-1], count)[:, None]))
    return sorted({pool[index] for index in distances.argmin(axis=1)})


def allowed_points(values: Mapping[str, Sequence[float]], constraints: Sequence[Constraint]) -> Array:
    """Points by parameters: the full grid, less what a constraint rules out."""
    if (size := math.prod(map(len, values.values()))) > MAX_POINTS:
        raise InputError(f"the values make {size} combinations, more than {MAX_POINTS}; give fewer of them")
    names = list(values)
    points = np.stack(np.meshgrid(*values.values(), indexing="ij"), axis=-1).reshape(-1, len(names))
    for constraint in constraints:
        used = [index for index, name in enumerate(names) if name in constraint.names] or [0]
        distinct, index = np.unique(points[:, used], axis=0, return_inverse=True)
        holds = [constraint.holds({names[i]: v for i, v in zip(used, row, strict=True)}) for row in distinct]
        points = points[np.array(holds, dtype=bool)[index.reshape(-1)]]
        if not len(points):
            raise InputError(f"--where {constraint.text}: no combination of the values meets it")
    return points.astype(np.float64)
