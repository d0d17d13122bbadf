"""The small runs against which a target run is read.

The baseline has all its ranks, and tells what fires whatever the scale, as a hash's overflow does. A control
is played as the target run is, on so few ranks that a real run can be made. What fires there alone is our own
doing.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from scalejudge.analyzer.campaign.targets.outcome import WRONG_VALUES, Event, Outcome
from scalejudge.analyzer.campaign.targets.running import CheckedRuns, Effort
from scalejudge.analyzer.data.parameters import RANKS, THREADS
from scalejudge.analyzer.data.target import parse_target

Point = dict[str, float]
MOST_REAL_RANKS = 128  # that are all run, to settle a doubt
_BASELINE_RANKS = (8, 4, 27, 16, 64, 2, 1)
# The first shares nothing evenly, which made-up sums get wrong. The last two are cubes, for codes that need
# one.
_CONTROL_RANKS = (60, 64, 125)
_SMALLER = ((1000, 8), (30, 16))  # a divisor of the target's sizes, and their least value
_PLAYED_RANKS, _MORE_STEPS = 3, 4
_SLOWER = 2  # times, that a rank of another run may be in coming to the same place
_MOMENT, _GENEROUS_MOMENT, _MOST_SECONDS = 0.05, 0.3, 6.0  # of the processor: for a rank, and for a run
_AGREES, _INFLATED = 1.25, 1.5


def effort_to_reach(event: Event, ranks: int, is_generous: bool = True) -> Effort:
    """Another run may need more collectives, and more time, to come to the same place."""
    steps = 1.25 * event.steps + _MORE_STEPS if is_generous else event.steps
    return Effort(ranks * (_SLOWER * event.seconds + (_GENEROUS_MOMENT if is_generous else _MOMENT)), steps)


class _Runs:
    """Keeps each run, and makes it again only where it must go further."""

    def __init__(self, run: Callable[[Point, Effort], Outcome]) -> None:
        self._run = run
        self._made: dict[tuple[float, ...], tuple[Outcome, Effort]] = {}

    def __call__(self, point: Point, effort: Effort) -> Outcome:
        key = tuple(point[name] for name in sorted(point))
        effort = effort._replace(seconds=min(effort.seconds, _MOST_SECONDS))
        if key in self._made:
            outcome, spent = self._made[key]
            limits = [each for each in outcome.endings.values() if each.kind == "limit"]
            lacks = (
                _SLOWER * spent.seconds < effort.seconds
                if each.is_out_of_time
                else spent.steps < effort.steps
                for each in limits
            )
            if not any(lacks):
                return outcome
            effort = Effort(*map(max, effort, spent))
        self._made[key] = self._run(point, effort), effort
        return self._made[key][0]


class TargetScale:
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


class Baseline:
    """The runs that have all their ranks."""

    def __init__(self, runs: CheckedRuns, scale: TargetScale, known: Sequence[Point]) -> None:
        """`known` are the points at which the program has worked, the smallest first."""
        self._scale, self._known = scale, known
        self.whole = _Runs(lambda point, effort: runs.run(point, range(round(point[RANKS])), effort))
        self._played = _Runs(runs.play)
        self.refusals: list[Outcome] = []  # of the points that were tried
        counts = dict.fromkeys([*_BASELINE_RANKS, *(round(point[RANKS]) for point in known[:1])])
        self._untried = (
            point for ranks in counts if ranks <= MOST_REAL_RANKS for point in self.points(ranks)
        )
        self._point = next(self._untried, None)
        self.outcome: Outcome | None = None  # that has gone furthest so far

    def points(self, ranks: int) -> list[Point]:
        """Those to try on that many ranks, the smallest first."""
        known = [point for point in self._known if point[RANKS] == ranks]
        alike = [point | {RANKS: float(ranks)} for point in self._known[:1]]
        points = (*known[:1], *alike, *self._scale.smaller(ranks))
        return list(
            filter(self._scale.allows, {tuple(sorted(each.items())): each for each in points}.values())
        )

    def as_far_as(self, event: Event) -> Outcome | None:
        """None if the program gets that far at no small point."""
        while self._point:
            outcome = self.whole(self._point, effort_to_reach(event, round(self._point[RANKS])))
            if not outcome.is_stopped:
                self.outcome = outcome
                return outcome
            self.refusals.append(outcome)
            self._point = next(self._untried, None)
        return self.outcome

    def has(self, event: Event) -> bool:
        """Whether it fires here too, or lies in a function that mostly wraps, as a random generator does."""
        if (outcome := self.as_far_as(event)) is None:
            return False
        function = event.site.function
        wrapping = {
            each.site
            for each in outcome.events
            if each.kind in WRONG_VALUES and each.site.function == function
        }
        lines = {line for block in outcome.executed if block.function == function for line in block.lines}
        is_generator = event.kind in WRONG_VALUES and len(wrapping) > max(len(lines) / 4, 1)
        return is_generator or outcome.find(event.key) is not None

    def _with_played(self, event: Event) -> tuple[Outcome, Outcome] | None:
        real = self.as_far_as(event)
        return (real, self._played(real.point, effort_to_reach(event, _PLAYED_RANKS))) if real else None

    def is_played_wrongly(self, event: Event) -> bool:
        """Whether it fires when the baseline is played, or a sum that may feed it comes out wrong there.

        The error in such a sum grows with the ranks, and so may any value that is made from it.
        """
        if (both := self._with_played(event)) is None:
            return False
        real, played = both
        sums = {each.key: each for each in reversed(played.events) if each.kind == "summed"}
        pairs = [(each, true.value) for key, each in sums.items() if (true := real.find(key))]
        if event.kind == "sum":
            own = replace(event, kind="summed").key
            is_wrong = any(each.key == own and each.value > _INFLATED * true for each, true in pairs)
        else:
            is_wrong = any(
                each.steps <= event.steps and max(each.value, true) > _INFLATED * min(each.value, true)
                for each, true in pairs
            )
        return is_wrong or played.find(event.key) is not None

    def faithful_functions(self, end: Event) -> set[tuple[str, str]]:
        """Those that do as much work when the baseline is played as when it is real."""
        if (both := self._with_played(end)) is None or not all(each.has_ended for each in both):
            return set()
        real, played = both
        numbers: dict[tuple[str, str], int] = {}
        owners = [numbers.setdefault((block.file, block.function), len(numbers)) for block in real.blocks]
        agrees = np.ones(len(numbers), dtype=bool)
        for rank, counts in played.counts.items():
            own, true = (np.bincount(owners, each, len(numbers)) for each in (counts, real.counts[rank]))
            agrees &= (own <= _AGREES * true) & (true <= _AGREES * own)
        return {function for function, number in numbers.items() if agrees[number]}


class Controls:
    def __init__(self, runs: CheckedRuns, baseline: Baseline) -> None:
        self._is_hurried, self._baseline, self._played = bool(runs.hurried), baseline, _Runs(runs.play)

    def _as_far_as(self, event: Event) -> list[Outcome]:
        """One for each rank count that the program takes, up to two."""
        found: list[Outcome] = []
        for ranks in _CONTROL_RANKS:
            for point in self._baseline.points(ranks) if len(found) < 2 else ():
                outcome = self._played(point, effort_to_reach(event, _PLAYED_RANKS))
                refusals = (each for each in outcome.events if each.kind in ("stop", "heap"))
                if all(each.is_made_up and each.steps for each in refusals):
                    found.append(outcome)
                    break
        return found

    def vouching_for(self, event: Event) -> int | None:
        """The ranks of a control that bears out an event after a made-up message."""
        if self._baseline.is_played_wrongly(event):
            return None
        controls = self._as_far_as(event)
        for control in (each for each in controls if each.find(event.key)):
            # A real fault may begin between the baseline and the control. Only a whole run there shows that.
            if self._is_hurried or control.ranks * event.seconds > _MOST_SECONDS:
                return None
            whole = self._baseline.whole(control.point, effort_to_reach(event, control.ranks))
            return control.ranks if whole.find(event.key) else None
        return max((each.ranks for each in controls if each.has_passed(event)), default=None)

    def have(self, event: Event) -> bool:
        """Whether it fires on few ranks too, once they are played."""
        controls = self._as_far_as(event)
        return self._baseline.is_played_wrongly(event) or any(each.find(event.key) for each in controls)

    def with_even_work(self, event: Event, is_uneven: Callable[[Outcome], bool]) -> int | None:
        """The ranks of a control, if the work is even in the controls and in the baseline."""
        runs = [
            each
            for each in (self._baseline.as_far_as(event), *self._as_far_as(event))
            if each and each.has_ended
        ]
        return runs[-1].ranks if len(runs) > 1 and not any(map(is_uneven, runs)) else None
