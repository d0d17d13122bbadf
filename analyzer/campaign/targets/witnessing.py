"""One way of running the target: which of the checks that fire to believe, and where each fault begins."""

from __future__ import annotations

import math
import time
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

from scalejudge.analyzer.campaign.targets import imbalance
from scalejudge.analyzer.campaign.targets.bisection import Bisection, Family, Probed
from scalejudge.analyzer.campaign.targets.controls import (
    MOST_REAL_RANKS,
    Baseline,
    Controls,
    TargetScale,
    effort_to_reach,
)
from scalejudge.analyzer.campaign.targets.outcome import (
    BOUNDS,
    LAST,
    MARKS,
    OUT_OF_STEP,
    WRONG_VALUES,
    Event,
    Outcome,
)
from scalejudge.analyzer.campaign.targets.running import CheckedRuns, Effort
from scalejudge.analyzer.data.examination import ObservedFault
from scalejudge.analyzer.growth.mpi_costs import is_named_after

ROUGHLY = 1.15  # to this factor every first rank count is sought, before any is made exact
_PROBE_SECONDS = 4.0  # of the processor
_STEPS_OF_A_START = 20
_EARLY = (
    0.7  # a run that ends elsewhere than the baseline, with less than this part of its lines, has given up
)
# The loops that are cut short leave data unset, so only a wrong value counts there, and not what it leads to.
_WHEN_HURRIED = {*WRONG_VALUES, "tag", "field", "cut", "printed", "rounded"}


@dataclass(frozen=True)
class _Pursuit:
    event: Event
    outcome: Outcome  # that it was first seen in
    bisection: Bisection
    control: int


class Witness:
    def __init__(
        self,
        runs: CheckedRuns,
        scale: TargetScale,
        baseline: Baseline,
        families: list[Family],
        target: Outcome,
    ) -> None:
        self._runs, self._scale, self._baseline, self._families = runs, scale, baseline, families
        self.target = self.with_quiet_stops(target)
        self._controls = Controls(runs, baseline)
        self._made = [(self.target, Effort(math.inf))]
        self._searches: dict[Hashable, _Pursuit] = {}
        self._settled: set[Hashable] = set()  # by another witness
        self.doubted: dict[Hashable, Event] = {}

    def take_up(self, *earlier: Witness) -> None:
        """The events of the target run, but for those that an earlier way of running it has shown."""
        self._settled = {key for witness in earlier for key in witness._searches}
        self._take_up(self.target)

    def with_quiet_stops(self, outcome: Outcome) -> Outcome:
        """Some programs print that they refuse their input, and then exit with 0."""
        end = next((each for each in outcome.events if each.kind == "end"), None)
        # The baseline may have far more to do than a run that has given up.
        usual = (
            self._baseline.as_far_as(replace(end, steps=2 * end.steps + _STEPS_OF_A_START)) if end else None
        )
        if usual is None or len(outcome.lines) > _EARLY * len(usual.lines):
            return outcome
        ends = {each.site for each in usual.events if each.kind == "end"}
        events = [
            replace(e, kind="stop") if e.kind == "end" and e.site not in ends else e for e in outcome.events
        ]
        return replace(outcome, events=events)

    def believed(self, outcome: Outcome) -> Iterator[Event]:
        """Those that are a matter of scale, and no consequence of another."""
        is_spoiled = False
        for event in outcome.events:
            if event.kind in MARKS or self._baseline.has(event):
                continue
            if event.is_made_up and self.target.failure == OUT_OF_STEP:
                continue  # the ranks disagree on what they were told, so the made-up data are nonsense
            counts = event.kind in _WHEN_HURRIED or not self._runs.hurried
            # A sum or a product that has wrapped mostly goes on as a negative number.
            is_own = event.kind in WRONG_VALUES and event.value > 0 and event.kind != "sub"
            if counts and (is_own or not is_spoiled):
                if not event.is_made_up or self._controls.vouching_for(event):
                    yield event
                else:
                    self.doubted.setdefault(event.key, event)
            is_spoiled |= event.kind in (*WRONG_VALUES, *BOUNDS, *LAST)
            if event.kind == "stop" and not event.is_made_up:  # MPI would have ended the other ranks too
                return

    def open_doubts(self) -> Iterator[Event]:
        """Those that no control got to. What a control has too is only our own doing."""
        doubts = (each for each in self.doubted.values() if each.stack and each.kind not in LAST)
        return (each for each in doubts if not self._controls.have(each))

    def _take_up(self, outcome: Outcome) -> None:
        for event in self.believed(outcome):
            is_new = event.key not in self._searches and event.key not in self._settled
            if is_new and (outcome is self.target or self._may_be_hidden(event)):
                control = (self._controls.vouching_for(event) or 0) if event.is_made_up else 0
                bisection = Bisection(outcome.ranks, _excess(event), self._families)
                self._searches[event.key] = _Pursuit(event, outcome, bisection, control)

    def _may_be_hidden(self, event: Event) -> bool:
        """A problem of fixed size may be too large for fewer ranks. That is no fault of the target."""
        spoiling = (each for each in self.target.events if each.kind in (*WRONG_VALUES, *BOUNDS))
        is_spoiled = any(each.steps <= event.steps and not self._baseline.has(each) for each in spoiling)
        return is_spoiled or not self.target.has_passed(event)

    def narrow_down(self, factor: float, deadline: float) -> None:
        """A run below one fault's first rank count may show another, which the first had hidden."""
        done: set[Hashable] = set()
        while pending := [search for key, search in self._searches.items() if key not in done]:
            # A run that reaches a late fault tells of the earlier ones too.
            search = max(pending, key=lambda each: each.event.steps)
            done.add(search.event.key)
            self._narrow_down(
                search, factor, time.monotonic() + (deadline - time.monotonic()) / math.sqrt(len(pending))
            )

    def look_below(self) -> bool:
        """A fault may spoil a run, and hide others that begin on fewer ranks.

        Whether a run below it showed any.
        """
        ranks, known = (
            min((each.bisection.clean for each in self._searches.values()), default=0),
            len(self._searches),
        )
        if ranks > 1 and not self.target.has_ended:
            self._take_up(self._played(ranks, Effort(_PROBE_SECONDS)))
        return len(self._searches) > known

    def _narrow_down(self, search: _Pursuit, factor: float, deadline: float) -> None:
        event, bisection = search.event, search.bisection
        for outcome, _ in sorted(self._made, key=lambda pair: -pair[0].ranks):
            if (found := _probed(outcome, event)).fires is not None:
                bisection.note(outcome.ranks, found)

        def probe(ranks: int) -> Probed:
            if not self._scale.allows(self._scale.on(ranks)):
                return Probed(None)
            # Just as far as the event, and further only if that tells nothing.
            present = len(search.outcome.present)
            outcome = self._played(ranks, effort_to_reach(event, present, False))
            if _probed(outcome, event).fires is None and not outcome.is_stopped:
                further = effort_to_reach(event, present)
                outcome = self._played(ranks, Effort(max(further.seconds, _PROBE_SECONDS), 2 * further.steps))
            if (found := _probed(outcome, event)).fires is False or not any(
                e.kind == "stop" for e in outcome.events
            ):
                self._take_up(outcome)
            return found

        bisection.run(probe, lambda left: left > factor and time.monotonic() < deadline)

    def _played(self, ranks: int, effort: Effort) -> Outcome:
        for outcome, spent in self._made:
            if outcome.ranks == ranks and spent.steps >= effort.steps and spent.seconds >= effort.seconds:
                return outcome
        outcome = self.with_quiet_stops(self._runs.play(self._scale.on(ranks), effort))
        self._made.append((outcome, effort))
        return outcome

    def faults(self) -> Iterator[ObservedFault]:
        for search in self._searches.values():
            event, first = search.event, search.bisection.first
            if search.outcome is not self.target and not search.bisection.clean:
                continue  # nothing shows that more ranks make it worse
            # On so few ranks nothing need be made up.
            is_small = event.is_made_up and event.kind not in _WHEN_HURRIED and 3 < first <= MOST_REAL_RANKS
            if is_small and not self._baseline.whole(
                self._scale.on(first), effort_to_reach(event, first)
            ).find(event.key):
                self.doubted[event.key] = event
            else:
                yield self.fault(event, search.outcome, search.bisection, search.control)

    def fault(self, event: Event, outcome: Outcome, bisection: Bisection, control: int) -> ObservedFault:
        stack, text = event.stack, event.text
        if event.kind == "stop":
            # The line that decides to stop is in a function that a good run has too.
            usual = self._baseline.outcome.functions if self._baseline.outcome else set()
            while len(stack) > 1 and usual and (stack[-1].file, stack[-1].function) not in usual:
                stack = stack[:-1]
            text = outcome.last_words(event)
        elif len(stack) > 1 and is_named_after(stack[-1].function, "MPI_"):
            stack = stack[:-1]
        found = bisection.first, bisection.clean, control, bool(self._runs.hurried)
        related = stack[-2:-1] if event.kind == "sum" else ()
        return ObservedFault(
            event.kind, stack, event.rank, outcome.point, event.value, event.limit, text, *found, related
        )

    def extra_work(self, deadline: float) -> Iterator[ObservedFault]:
        """After a wrong value, a rank's work means nothing."""
        if (found := imbalance.extra_work(self.target)) is None or self._searches:
            return
        event, block = found
        if (
            control := self._controls.with_even_work(event, lambda run: imbalance.repeats_more(run, block))
        ) is None:
            return

        def probe(ranks: int) -> Probed:
            outcome = self._played(ranks, Effort(_PROBE_SECONDS / 4))
            return Probed(None if outcome.is_stopped else imbalance.repeats_more(outcome, block))

        bisection = Bisection(self.target.ranks, 1, self._families)
        bisection.run(probe, lambda left: left > 1.05 and time.monotonic() < deadline)
        fault, lines = self.fault(event, self.target, bisection, control), imbalance.own_lines(self.target)
        yield (
            replace(fault, stack=(lines[0],), related=fault.stack)
            if len(lines) == 1
            else replace(fault, related=tuple(lines))
        )


def _excess(event: Event) -> float:
    return abs(event.value / event.limit) if event.limit else 1.0


def _probed(outcome: Outcome, event: Event) -> Probed:
    if found := outcome.find(event.key):
        return Probed(True, _excess(found))
    return Probed(False if outcome.has_passed(event) else None)
