"""The values that a study may give a parameter, as rungs: each has a first choice, and others near it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from scalejudge.analyzer.campaign.constraints import parse_ranges, parse_values
from scalejudge.analyzer.data.parameters import RANKS

Rung = tuple[float, ...]
Ladder = list[Rung]
_SIZES = 5
# Each rung's first choice, and its last rank count. Cubes are what most 3-D codes accept, and where a rank
# has all its neighbours.
_RANK_RUNGS = (
    (1, 1),
    (2, 3),
    (4, 6),
    (8, 12),
    (16, 22),
    (27, 31),
    (36, 48),
    (64, 90),
    (125, 170),
    (216, 300),
    (512, 724),
    (1000, 1448),
    (1728, 2896),
    (4096, 5792),
    (8000, 11585),
)
_LARGEST_TRIED_IN_TURN = 4096


def ladders(options: Sequence[str], conditions: Sequence[str], most_ranks: int) -> dict[str, Ladder]:
    """From `--param` and `--where`. Without a `p`, ranks go up to `most_ranks`."""
    is_ranked = any(option.partition("=")[0].strip() == RANKS for option in options)
    if not is_ranked:
        options = [*options, f"{RANKS}=1..{most_ranks}"]
    values, ranges = parse_values(options, conditions), parse_ranges(options)
    found: dict[str, Ladder] = {}
    for name, listed in values.items():
        if name not in ranges:
            found[name] = [(value,) for value in listed]
        else:
            rungs = _ranks(*ranges[name], listed) if name == RANKS else _sizes(*ranges[name], listed)
            found[name] = [tuple(map(float, rung)) for rung in rungs if rung]
    return found


def _is_power(value: float, degree: int) -> bool:
    return bool(round(value ** (1 / degree)) ** degree == value)


def _ranks(low: int, high: int, allowed: Sequence[float]) -> Iterator[list[float]]:
    first = 1
    for choice, last in (*_RANK_RUNGS, *((16384 << step, 23170 << step) for step in range(40))):
        inside = range(max(first, low), min(last, high) + 1)
        counts = {*inside[:_LARGEST_TRIED_IN_TURN], *(v for v in (choice, *allowed) if int(v) in inside)}
        ranked = [
            (n != choice, not math.log2(n).is_integer(), not _is_power(n, 2), abs(n - choice), n)
            for n in counts
        ]
        yield [entry[-1] for entry in sorted(ranked)]
        first = last + 1


def _sizes(low: int, high: int, allowed: Sequence[float]) -> Iterator[list[float]]:
    """Round ones first, since programs halve their sizes and divide them among ranks."""
    marks = np.geomspace(low, high, _SIZES).tolist()
    steps = {1 << k for k in range(50)} | {low // k for k in range(1, 11) if low % k == 0}
    pool = {step * side(mark / step) for step in steps for mark in marks for side in (math.floor, math.ceil)}
    rungs: list[list[float]] = [[] for _ in marks]
    for size in sorted(
        (size for size in {*pool, *map(int, allowed), low, high} if low <= size <= high),
        key=lambda size: (size not in (low, high), -math.gcd(size, low), -(size & -size), size),
    ):
        rungs[round((_SIZES - 1) * math.log(size / low) / math.log(high / low))].append(size)
    yield from rungs
