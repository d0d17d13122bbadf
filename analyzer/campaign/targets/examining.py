"""Runs a few ranks of the target, decides which checks to believe, and finds where each fault begins."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from os.path import basename

from scalejudge.analyzer.campaign.targets import imbalance
from scalejudge.analyzer.campaign.targets.bisection import Bisection, Probe, families, next_accepted
from scalejudge.analyzer.campaign.targets.controls import (
    MOST_REAL_RANKS,
    Controls,
    Point,
    Scale,
    steps_beyond,
)
from scalejudge.analyzer.campaign.targets.outcome import BOUNDS, LAST, MARKS, WRONG_VALUES, Event, Outcome
from scalejudge.analyzer.campaign.targets.running import CheckedRuns, Effort, first_inner_and_last
from scalejudge.analyzer.data.examination import Examination, Fault
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.data.regions import Site
from scalejudge.analyzer.growth.mpi_costs import is_named_after
from scalejudge.analyzer.support.phrases import counted, short, some

_TARGET_SECONDS, _PROBE_SECONDS, _DEADLOCK_SECONDS = 6.0, 4.0, 2.0  # of the processor
_ROUGHLY = 1.1  # to this factor a first rank count is sought before any is made exact
_EARLY = (
    0.7  # a run that ends elsewhere than the baseline, with less than this part of its lines, has given up
)


class Examiner:
    def __init__(
        self, runs: CheckedRuns, scale: Scale, known: Sequence[Point], dimensions: int, deadline: float
    ) -> None:
        """`dimensions` are those of the process grid that the command is given.

        `deadline` bounds the searches.
        """
        self._runs, self._scale, self._deadline, self._families = runs, scale, deadline, families(dimensions)
        self._made: dict[int, tuple[Outcome, float]] = {}  # by ranks, with the steps that it was allowed
        self._searches: dict[Hashable, tuple[Event, Outcome, Bisection, int]] = {}
        self._doubted: dict[Hashable, Event] = {}
        self._wanted = ranks = round(scale.at[RANKS])
        ranks = next((each for each in (ranks, *next_accepted(ranks)) if scale.allows(scale.on(each))), ranks)
        self._target = self._runs.run(scale.on(ranks), first_inner_and_last(ranks), Effort(_TARGET_SECONDS))
        self.controls = Controls(runs, scale, known, self._target.steps)

    def _played(self, ranks: int, steps: float, seconds: float = _PROBE_SECONDS) -> Outcome:
        if ranks not in self._made or self._made[ranks][1] < steps:
            outcome = self._runs.run(
                self._scale.on(ranks), first_inner_and_last(ranks), Effort(seconds, steps)
            )
            self._made[ranks] = self._with_quiet_stops(outcome), steps
        return self._made[ranks][0]

    def _with_quiet_stops(self, outcome: Outcome) -> Outcome:
        """Some programs print that they refuse their input, and then exit with 0."""
        baseline = self.controls.baseline
        if baseline is None or len(outcome.lines) > _EARLY * len(baseline.lines):
            return outcome
        usual = {each.site for each in baseline.events if each.kind == "end"}
        events = [
            replace(e, kind="stop") if e.kind == "end" and e.site not in usual else e for e in outcome.events
        ]
        return replace(outcome, events=events)

    def examination(self) -> Examination:
        target = self._with_quiet_stops(self._target)
        faults = []
        refusal = next((each for each in self._believed(target) if each.kind == "stop"), None)
        if refusal and (other := self._instead_of(target)):
            # The program minds the shape of the number and not its size, so there is nothing to search for.
            text = f"{_message(refusal, target)}\nIt does take {other.ranks:,} ranks."
            faults.append(replace(self._fault(refusal, target, Bisection(target.ranks, 1, []), 0), text=text))
            target = other
        self._made[target.ranks] = target, math.inf
        self._take_up(target)
        for factor in (_ROUGHLY, 1.0):
            self._search(factor)
        faults += self._faults()
        faults += self._extra_work(target)
        baseline = self.controls.baseline
        lines = {(block.file, line) for block in target.blocks for line in block.lines}
        return Examination(
            self._scale.at,
            ranks=target.ranks,
            present=target.present,
            ending=_ending(target),
            unreached=1 - len(target.lines) / max(len(lines), 1),
            faults=tuple(each for each in faults if each.first_p <= self._wanted),
            cleared=tuple(sorted(self._cleared(target))),
            on_few_ranks=tuple(dict.fromkeys(e.site for e in baseline.events if e.kind not in MARKS))
            if baseline
            else (),
            cautions=tuple(self._cautions()),
        )

    def why_it_never_works(self) -> str | None:
        """A program that fails alike at the target and on few ranks has been given a wrong command."""
        last = next((each for each in self._target.events if each.kind in LAST), None)
        if not self._target.counts and last is None:
            return self._target.failure or "the checked program did not start"
        if (
            last is None
            or self.controls.baseline
            or not all(each.find(last.key) for each in self.controls.refusals)
        ):
            return None
        said = " ".join(_message(last, self._target).split("\n"))
        where = f" at {_place(last.site)}" if last.stack else ""
        return f"the program fails{where} at every size that was tried" + (f": {said}" if said else "")

    def _instead_of(self, refused: Outcome) -> Outcome | None:
        for ranks in next_accepted(refused.ranks):
            outcome = self._played(ranks, math.inf, _TARGET_SECONDS)
            if (
                not any(each.kind == "stop" and refused.find(each.key) for each in outcome.events)
                and outcome.counts
            ):
                return outcome
        return None

    def _believed(self, outcome: Outcome) -> Iterator[Event]:
        """Those that are a matter of scale, and no consequence of another."""
        is_spoiled = False
        for event in outcome.events:
            if event.kind in MARKS or self.controls.fires_on_few_ranks(event):
                continue
            if event.kind in WRONG_VALUES or not is_spoiled:
                if not event.is_made_up or self.controls.clean_control(event):
                    yield event
                else:
                    self._doubted.setdefault(event.key, event)
            is_spoiled |= event.kind in (*WRONG_VALUES, *BOUNDS, *LAST)
            if event.kind == "stop" and not event.is_made_up:  # MPI would have ended the other ranks too
                return

    def _take_up(self, outcome: Outcome) -> None:
        for event in self._believed(outcome):
            if event.key not in self._searches:
                control = self.controls.clean_control(event) or 0 if event.is_made_up else 0
                bisection = Bisection(outcome.ranks, _excess(event), self._families)
                self._searches[event.key] = event, outcome, bisection, control

    def _search(self, factor: float) -> None:
        """A run below one fault's first rank count may show another, which the first had hidden."""
        done: set[Hashable] = set()
        while keys := [key for key in self._searches if key not in done]:
            done.add(keys[0])
            event, _, bisection, _ = self._searches[keys[0]]
            bisection.run(
                self._prober(event), lambda left: left > factor and time.monotonic() < self._deadline
            )

    def _prober(self, event: Event) -> Callable[[int], Probe]:
        def probe(ranks: int) -> Probe:
            if not self._scale.allows(self._scale.on(ranks)):
                return Probe(None)
            outcome = self._played(ranks, steps_beyond(event.steps))
            if found := outcome.find(event.key):
                return Probe(True, _excess(found))
            if outcome.has_passed(event) or not any(each.kind == "stop" for each in outcome.events):
                self._take_up(outcome)
            return Probe(False if outcome.has_passed(event) else None)

        return probe

    def _faults(self) -> Iterator[Fault]:
        for event, outcome, bisection, control in self._searches.values():
            # On so few ranks nothing need be made up.
            is_small = (
                event.is_made_up and event.kind not in WRONG_VALUES and 3 < bisection.first <= MOST_REAL_RANKS
            )
            if is_small and not self.controls.whole(self._scale.on(bisection.first)).find(event.key):
                self._doubted[event.key] = event
            else:
                yield self._fault(event, outcome, bisection, control)

    def _fault(self, event: Event, outcome: Outcome, bisection: Bisection, control: int) -> Fault:
        stack, text = event.stack, event.text
        if event.kind == "stop":
            # The line that decides to stop is in a function that a good run has too.
            usual = self.controls.baseline.functions if self.controls.baseline else set()
            while len(stack) > 1 and usual and (stack[-1].file, stack[-1].function) not in usual:
                stack = stack[:-1]
            text = _message(event, outcome)
        elif len(stack) > 1 and is_named_after(stack[-1].function, "MPI_"):
            stack = stack[:-1]
        found = bisection.first, bisection.clean, control
        return Fault(event.kind, stack, event.rank, outcome.point, event.value, event.limit, text, *found)

    def _extra_work(self, target: Outcome) -> Iterator[Fault]:
        if (found := imbalance.extra_work(target)) is None or any(self._believed(target)):
            return
        event, block = found
        if (
            control := self.controls.with_even_work(lambda run: imbalance.repeats_more(run, event, block))
        ) is None:
            return
        bisection = Bisection(target.ranks, 1, self._families)

        def probe(ranks: int) -> Probe:
            outcome = self._played(ranks, math.inf, _PROBE_SECONDS / 4)
            return Probe(
                None if outcome.is_stopped else imbalance.repeats_more(outcome, event, block) is not None
            )

        bisection.run(probe, lambda left: left > _ROUGHLY and time.monotonic() < self._deadline)
        fault, lines = self._fault(event, target, bisection, control), imbalance.own_lines(target)
        yield (
            replace(fault, stack=(lines[0],), related=fault.stack)
            if len(lines) == 1
            else replace(fault, related=tuple(lines))
        )

    def _cleared(self, target: Outcome) -> set[tuple[str, str]]:
        is_spoiled = any(
            e.kind not in MARKS and not self.controls.fires_on_few_ranks(e) for e in target.events
        )
        if not target.has_ended or is_spoiled or self._runs.program.unchecked:
            return set()
        is_made_up = any(each.is_made_up for each in target.events)
        return target.functions & self.controls.faithful_functions() if is_made_up else target.functions

    def deadlock(self) -> Outcome | None:
        """A send to an absent rank never waits, so this takes a small whole run at the target's sizes."""
        ranks = [each.ranks for each in (*self.controls.refusals, self.controls.baseline) if each]
        for count in ranks[-1:] if self.controls.baseline else ranks[:1]:
            outcome = self.controls.whole(self._scale.on(count), _DEADLOCK_SECONDS)
            if {each.kind for each in outcome.endings.values()} == {"waits"}:
                return outcome
        return None

    def _cautions(self) -> Iterator[str]:
        program = self._runs.program
        if doubted := [each for key, each in self._doubted.items() if each.stack]:
            places = some(list(dict.fromkeys(_place(each.site) for each in doubted)))
            yield (
                f"{counted(len(doubted), 'check')} fired on made-up data, and no control bears that"
                f" out: {places}"
            )
        if self.controls.baseline is None:
            yield "the program ran at no small size, so what fires at any scale could not be told apart"
        if not program.has_sanitizer:
            yield (
                "Clang's address sanitizer is not installed (libclang-rt), so only arrays of fixed"
                " length were checked"
            )
        if program.unchecked:
            yield f"these sources were run without checks: {some(program.unchecked)}"


def _excess(event: Event) -> float:
    return abs(event.value / event.limit) if event.limit else 1.0


def _message(stop: Event, outcome: Outcome) -> str:
    """Most often rank 0 says why, for all."""
    return next((each.text for each in outcome.events if each.kind == "stop" and each.text), stop.text)


def _place(site: Site) -> str:
    return f"{basename(site.file)}:{site.line}"


def _ending(outcome: Outcome) -> str | None:
    """Of the rank that got furthest."""
    if outcome.failure or outcome.has_ended:
        return outcome.failure
    early = [each for each in outcome.endings.values() if each.kind != "end"]
    if (event := max(early, key=lambda each: (each.steps, -each.rank), default=None)) is None:
        return "a rank ended without a word"
    how = {"limit": event.text, "stop": "it stopped itself", "waits": "no rank could go on"}.get(
        event.kind, "it failed"
    )
    where = f" in {short(event.site.function)} ({_place(event.site)})" if event.stack else ""
    return f"{how}{where}" + ", on made-up data" * (event.is_made_up and event.kind != "limit")
