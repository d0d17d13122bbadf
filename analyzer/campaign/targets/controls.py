"""The small runs against which a target run is read.

The baseline has all its ranks, and tells what fires whatever the scale, as a hash's overflow does. A control
is played as the target run is, on so few ranks that a real run can be made. What fires there alone is our own
doing.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from scalejudge.analyzer.campaign.targets.outcome import MARKS, Event, Outcome
from scalejudge.analyzer.campaign.targets.running import CheckedRuns, Effort, first_inner_and_last
from scalejudge.analyzer.data.parameters import RANKS, THREADS
from scalejudge.analyzer.data.target import parse_target

Point = dict[str, float]
MOST_REAL_RANKS = 128  # that are all run, to settle a doubt
_BASELINE_RANKS = (8, 4, 27, 16, 64, 2, 1)
# The first shares nothing evenly, which made-up sums get wrong. The last two are cubes, for codes that need
# one.
_CONTROL_RANKS = (60, 64, 125)
_SMALLER = ((1000, 8), (30, 16))  # a divisor of the target's sizes, and their least value
_BASELINE_SECONDS, _CONTROL_SECONDS, _WHOLE_SECONDS = 4.0, 4.0, 12.0
_MORE_STEPS = 20
_AGREES = 1.25


def steps_beyond(steps: int) -> int:
    """Another run may need more collectives to come to the same place."""
    return 2 * steps + _MORE_STEPS


class Scale:
    """The points between a run on one rank and the target."""

    def __init__(
        self, at: Mapping[str, float], formulas: Mapping[str, str], allows: Callable[[Point], bool]
    ) -> None:
        self.at, self.allows = dict(at), allows
        self._ties = ",".join(f"{name}={text}" for name, text in formulas.items() if name != RANKS)

    def on(self, ranks: int) -> Point:
        """With the sizes as the target gives them. One that is whole at the target is whole here."""
        point = parse_target(self._ties, self.at | {RANKS: float(ranks)})[0]
        return {
            name: max(float(round(value)), 1.0) if self.at[name].is_integer() else value
            for name, value in point.items()
        }

    def smaller(self, ranks: int) -> Iterator[Point]:
        """Ever larger sizes, up to the target's."""
        point = self.on(ranks)
        sizes = [name for name in point if name not in (RANKS, THREADS) and point[name].is_integer()]
        for divisor, least in _SMALLER:
            yield point | {
                name: min(point[name], max(point[name] // divisor // least, 1) * least) for name in sizes
            }
        yield point


class Controls:
    def __init__(self, runs: CheckedRuns, scale: Scale, known: Sequence[Point], steps: int) -> None:
        """`known` are the points at which the program has worked, the smallest first."""
        self._runs, self._scale, self._known, self._steps = runs, scale, known, steps_beyond(steps)
        self._made: dict[tuple[object, ...], Outcome] = {}
        self.refusals: list[Outcome] = []  # of the points that were tried for the baseline

    def _run(self, point: Point, present: Sequence[int], seconds: float) -> Outcome:
        if (key := (*point.values(), *present)) not in self._made:
            self._made[key] = self._runs.run(point, present, Effort(seconds, self._steps))
        return self._made[key]

    def whole(self, point: Point, seconds: float = _WHOLE_SECONDS) -> Outcome:
        return self._run(point, range(round(point[RANKS])), seconds)

    def _played(self, point: Point) -> Outcome:
        return self._run(point, first_inner_and_last(round(point[RANKS])), _CONTROL_SECONDS)

    def _points(self, ranks: int) -> list[Point]:
        known = [point for point in self._known if point[RANKS] == ranks]
        alike = [point | {RANKS: float(ranks)} for point in self._known[:1]]
        points = {
            tuple(sorted(each.items())): each for each in (*known[:1], *alike, *self._scale.smaller(ranks))
        }
        return list(filter(self._scale.allows, points.values()))

    @cached_property
    def baseline(self) -> Outcome | None:
        """None if the program works at no small point."""
        counts = dict.fromkeys([*_BASELINE_RANKS, *(round(point[RANKS]) for point in self._known[:1])])
        for point in (each for ranks in counts if ranks <= MOST_REAL_RANKS for each in self._points(ranks)):
            if not (outcome := self.whole(point, _BASELINE_SECONDS)).is_stopped:
                return outcome
            self.refusals.append(outcome)
        return None

    def fires_on_few_ranks(self, event: Event) -> bool:
        return self.baseline is not None and self.baseline.find(event.key) is not None

    @cached_property
    def _controls(self) -> list[Outcome]:
        """One for each rank count that the program takes, up to two."""
        found: list[Outcome] = []
        for ranks in _CONTROL_RANKS:
            for outcome in map(self._played, self._points(ranks)) if len(found) < 2 else ():
                is_refused = any(
                    each.kind in ("stop", "heap") and not each.is_made_up for each in outcome.events
                )
                if not is_refused:
                    found.append(outcome)
                    break
        return found

    def clean_control(self, event: Event) -> int | None:
        """The ranks of a control that vouches for an event after a made-up message."""
        vouching = None
        for control in self._controls:
            if control.find(event.key) is None:
                vouching = control.ranks if control.has_passed(event) else vouching
            elif not self._points_to_real_fault(control, event):
                return None
            else:
                return control.ranks
        return vouching

    def _points_to_real_fault(self, control: Outcome, event: Event) -> bool:
        """A real fault may begin between the baseline and the control. Only a whole run there shows that."""
        if self.baseline and self.baseline.ranks > 3 and self._played(self.baseline.point).find(event.key):
            return False
        return self.whole(control.point).find(event.key) is not None

    def with_even_work(self, is_uneven: Callable[[Outcome], object]) -> int | None:
        """The ranks of a control, if the work is even in the controls and in the baseline."""
        runs = [each for each in (self.baseline, *self._controls) if each and not each.is_stopped]
        return runs[-1].ranks if len(runs) > 1 and not any(map(is_uneven, runs)) else None

    def faithful_functions(self) -> set[tuple[str, str]]:
        """Those that do as much work when the baseline is played as when it is real."""
        if (real := self.baseline) is None or (played := self._played(real.point)).is_stopped:
            return set()
        if any(each.kind not in MARKS and not real.find(each.key) for each in played.events):
            return set()
        numbers: dict[tuple[str, str], int] = {}
        owners = [numbers.setdefault((block.file, block.function), len(numbers)) for block in real.blocks]
        agrees = np.ones(len(numbers), dtype=bool)
        for rank, counts in played.counts.items():
            own, true = (np.bincount(owners, each, len(numbers)) for each in (counts, real.counts[rank]))
            agrees &= (own <= _AGREES * true) & (true <= _AGREES * own)
        return {function for function, number in numbers.items() if agrees[number]}
