"""How long a run will keep a study waiting, and whether it fits this machine, going by the runs so far."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from itertools import permutations

from scalejudge.analyzer.data.experiment import Run
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.support import memory

Point = Mapping[str, float]
_UNSEEN_POWER, _STEEPEST = 3.0, 4.0  # a size is often the edge of a cube
_START_POWER = 1.4  # mpirun's start and end, on shared cores
_PART_OF_MEMORY = 0.6
_FORK = 300 << 10  # bytes that the kernel keeps for a process
_RESIDENT = "resident"


class Footprint:
    def __init__(self, is_local: bool) -> None:
        self._is_local = is_local
        self._runs: dict[tuple[float, ...], Run] = {}
        self._seconds: dict[tuple[float, ...], float] = {}
        self._starts: dict[float, float] = {}  # by rank count: the seconds outside the program
        self._powers: dict[tuple[str, str], float] = {}

    def note(self, run: Run, elapsed: float | None = None) -> None:
        key, wall = _key(run.point), run.wall_time or 0.0
        self._runs[key] = run
        self._powers.clear()
        if run.simulated:  # its wall time is the simulated cluster's
            wall = elapsed or 0.0
        elif elapsed is not None and self._is_local:
            ranks = run.point[RANKS]
            self._starts[ranks] = min(self._starts.get(ranks, math.inf), max(elapsed - wall, 0))
        self._seconds[key] = min(self._seconds.get(key, math.inf), max(wall, 1e-3))

    def forget(self, run: Run) -> None:
        self._runs.pop(_key(run.point), None)
        self._powers.clear()

    def seconds(self, point: Point) -> float:
        """Infinite if nothing has run."""
        ranks = point[RANKS]
        known = max((count for count in self._starts if count <= ranks), default=None)
        start = self._starts[known] * (ranks / known) ** (_START_POWER * (ranks > 8)) if known else 0.0
        # Start-up on few ranks is mostly a constant, which must not be scaled up.
        start = min(start, self._starts[known] + 0.02 * ranks**_START_POWER) if known else start
        if known and any(run.emulated for run in self._runs.values()):
            start = min(start, self._starts[known] * ranks / known)
        return start + self._scaled("seconds", lambda run: self._seconds[_key(run.point)], point)

    def fits_memory(self, point: Point) -> bool:
        if emulated := [run for run in self._runs.values() if run.emulated]:
            return self._emulated_memory(emulated, point) < _PART_OF_MEMORY * memory.total()
        is_here = all(
            (run.ranks and len(set(run.ranks.hosts)) == 1) or run.simulated for run in self._runs.values()
        )
        if not (self._is_local and is_here and self._runs):
            return True
        # Resident memory holds static arrays, libraries and MPI, but it is mostly a constant in small runs.
        # Allocations show the growth sooner.
        least_a_rank = min(_resident(run) / run.point[RANKS] for run in self._runs.values())
        allocated = self._scaled("allocated", _allocated, point) + point[RANKS] * least_a_rank
        return max(allocated, self._scaled(_RESIDENT, _resident, point)) < _PART_OF_MEMORY * memory.total()

    def _emulated_memory(self, runs: list[Run], point: Point) -> float:
        """Forks share most of their pages, so a rank's own part is known best from the run with the most."""
        largest = max(runs, key=lambda run: (run.point[RANKS], -_allocated(run)))
        costs = largest.ranks.emulation_memory if largest.ranks else None
        a_rank = _FORK if costs is None else float(costs.mean()) + _FORK
        more = (
            self._scaled("allocated", _allocated, point) / point[RANKS]
            - _allocated(largest) / largest.point[RANKS]
        )
        return point[RANKS] * (a_rank + max(more, 0))

    def _scaled(self, what: str, of: Callable[[Run], float], point: Point) -> float:
        def distance(run: Run) -> float:
            steps = (math.log(point[name] / run.point[name]) for name in point)
            return sum(abs(step) * (1 if step > 0 else 3) for step in steps)  # rather scale up than down

        if (nearest := min(self._runs.values(), key=distance, default=None)) is None:
            return math.inf
        ratios = {name: point[name] / nearest.point[name] for name in point}
        return of(nearest) * math.prod(
            r ** self._power(what, of, name) for name, r in ratios.items() if r > 1
        )

    def _power(self, what: str, of: Callable[[Run], float], name: str) -> float:
        """The slope between the two dearest runs that differ in this parameter alone."""
        if (what, name) not in self._powers:
            pairs = [
                (a, b)
                for a, b in permutations(self._runs.values(), 2)
                if a.point[name] < b.point[name] and {**a.point, name: b.point[name]} == b.point
            ]
            least = float(self._is_local) if name == RANKS else float(what != _RESIDENT)
            power = least if name == RANKS or what == _RESIDENT else _UNSEEN_POWER
            if pairs:
                a, b = max(pairs, key=lambda pair: (pair[1].point[name], pair[0].point[name], of(pair[1])))
                slope = math.log(of(b) / of(a)) / math.log(b.point[name] / a.point[name])
                power = min(max(slope, least), 2 if name == RANKS else _STEEPEST)
            self._powers[what, name] = power
        return self._powers[what, name]


def _key(point: Point) -> tuple[float, ...]:
    return tuple(point[name] for name in sorted(point))


def _resident(run: Run) -> float:
    return max(float(run.ranks.peak_memory.sum()), 1.0) if run.ranks else 1.0


def _allocated(run: Run) -> float:
    held = run.ranks.peak_allocated if run.ranks else None
    return 1.0 if held is None else max(float(held.sum()), 1.0)
