"""Finds the fewest ranks on which a check fires, with as few runs as it can."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import combinations_with_replacement
from typing import NamedTuple

_UNEVEN = 1.35  # the most by which the edges of a process grid differ
_LEAST_POWER, _NEAR, _JUST_PAST = 0.1, 1.03, 1.001
_FEW = 12  # up to these ranks, every count is tried
Family = Callable[[float], list[int]]  # its members that are next to a number, on both sides


class Probed(NamedTuple):
    fires: bool | None  # None if the run ended before it could tell
    excess: float = 1.0  # the value over its limit


def _powers(degree: int) -> Family:
    return lambda near: [
        side(near ** (1 / degree) + bias) ** degree for side, bias in ((math.floor, 1e-9), (math.ceil, -1e-9))
    ]


def _powers_of_two(near: float) -> list[int]:
    return [2 ** side(math.log2(near)) for side in (math.floor, math.ceil)]


def _even_grids(dimensions: int) -> Family:
    def members(near: float) -> list[int]:
        edge = near ** (1 / dimensions)
        edges = range(max(int(edge / _UNEVEN), 1), int(edge * _UNEVEN) + 3)[:200]
        grids = combinations_with_replacement(edges, dimensions)
        counts = {math.prod(grid) for grid in grids if grid[-1] <= _UNEVEN * grid[0] + 1}
        return [
            max((each for each in counts if each <= near), default=1),
            min(each for each in counts if each >= near),
        ]

    return members


def families(dimensions: int) -> list[Family]:
    """Ever fewer rank counts, for a program that refuses the others.

    `dimensions` are those of its grid, if given.
    """
    return [_even_grids(dimensions) if dimensions > 1 else _powers(1), _powers(2), _powers(3), _powers_of_two]


def next_accepted(ranks: int) -> Iterator[int]:
    """The rank counts that a program may take in place of one that it refuses."""
    counts = (family(ranks)[1] for family in (_powers(3), _powers(2), _powers_of_two))
    return (count for count in dict.fromkeys(counts) if count != ranks)


class Bisection:
    """`first` fires, and `clean` is the most ranks below it that are known not to."""

    def __init__(self, first: int, excess: float, usable: list[Family]) -> None:
        """It drops from `usable` the families that the program refuses, which other searches may share."""
        self.first, self.clean, self._families = first, 0, usable
        self._below = 0  # nothing is looked for up to here
        self._excesses = [(first, excess)]

    def run(self, probe: Callable[[int], Probed], may_go_on: Callable[[float], bool]) -> None:
        """`may_go_on` is told by what factor the answer is still uncertain."""
        guesses = True
        while self.first - self._below > 1 and may_go_on(self.first / max(self._below, 0.5)):
            guess = self._guess() if guesses else None
            if (tried := self._tried(guess or self._middle(), probe, guess is None)) is None:
                return
            ranks, (fires, excess) = tried
            # A guess that only nibbles at the end gives way to halving.
            guesses = guess is None or not fires or ranks < 0.9 * self.first or len(self._excesses) < 3
            self.note(ranks, Probed(fires, excess))

    def note(self, ranks: int, probe: Probed) -> None:
        if self._below < ranks < self.first and probe.fires:
            self.first = ranks
            self._excesses.append((ranks, probe.excess))
        elif self._below < ranks < self.first:
            self._below, self.clean = ranks, self.clean if probe.fires is None else ranks

    def _guess(self) -> float | None:
        """Just below where the value meets its limit, if it is a power of p."""
        ranks, excess = self._excesses[-1]
        power = 1.0
        if len(self._excesses) > 1 and (before := self._excesses[-2])[1] > 0 < excess:
            power = math.log(before[1] / excess) / math.log(before[0] / ranks)
        # A count that has just passed its limit tells nothing, and may not depend on the ranks at all.
        is_mute = len(self._excesses) == 1 and excess < _JUST_PAST
        if (is_mute or abs(power) < _LEAST_POWER) and not self._below:
            return 1
        if not 1 < excess < math.inf or power < _LEAST_POWER:
            return None
        guess = min(math.floor(ranks / excess ** (1 / power)) + 1, self.first - 1)
        return max(guess, 1) if guess > self._below or not self._below else None

    def _middle(self) -> float:
        """After a good guess the answer is near, so the steps down start small."""
        middle = math.sqrt(max(self._below, 0.5) * self.first)
        return max(middle, self.first / _NEAR ** len(self._excesses)) if self._is_near else middle

    @property
    def _is_near(self) -> bool:
        return self._excesses[0][1] > _NEAR > self._excesses[-1][1]

    def _tried(
        self, near: float, probe: Callable[[int], Probed], is_coarse: bool
    ) -> tuple[int, Probed] | None:
        """While any lie between the ends it takes powers of two, which few programs object to."""
        is_coarse &= self.first > _FEW and not self._is_near
        undecided, refused = None, []
        first = [_powers_of_two] if is_coarse and len(self._families) > 2 else []
        for family in [*first, *self._families]:
            inside = [each for each in family(max(near, 1)) if self._below < each < self.first]
            if not inside:
                continue
            ranks = min(inside, key=lambda each: abs(math.log(each / near)))
            if (result := probe(ranks)).fires is not None:
                self._families[:] = [each for each in self._families if each not in refused or ranks <= _FEW]
                return ranks, result
            undecided = undecided or (ranks, result)
            refused.append(family)
        # Between two cubes there is no other, and the search is over.
        return undecided if len(refused) > 1 else None
