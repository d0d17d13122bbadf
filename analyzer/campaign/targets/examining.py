"""Leads the target runs: the first, a further one where that may get further, and what they add up to."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from os.path import basename

from scalejudge.analyzer.campaign.targets.bisection import Bisection, families, next_accepted
from scalejudge.analyzer.campaign.targets.controls import Baseline, Point, TargetScale
from scalejudge.analyzer.campaign.targets.hurrying import loops_to_hurry
from scalejudge.analyzer.campaign.targets.outcome import LAST, MARKS, Event, Outcome
from scalejudge.analyzer.campaign.targets.running import CheckedRuns, Effort
from scalejudge.analyzer.campaign.targets.witnessing import ROUGHLY, Witness
from scalejudge.analyzer.data.examination import Examination, ObservedFault
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.data.regions import Site
from scalejudge.analyzer.support.phrases import counted, short, some

_TARGET_SECONDS, _FURTHER_SECONDS, _WITH_NEIGHBOURS_SECONDS = 4.5, 3.0, 6.0  # of the processor
_FOR_A_DEADLOCK = Effort(1.6, 1000)
_MOST_FURTHER_RUNS = 2
_START = Event("start", 0, False, 0, 0, 0, "", ())


class Examiner:
    def __init__(
        self, runs: CheckedRuns, scale: TargetScale, known: Sequence[Point], dimensions: int, seconds: float
    ) -> None:
        """`dimensions` are those of the process grid that the command is given.

        `seconds` bound the searches.
        """
        self._started, self._seconds = time.monotonic(), seconds
        self._runs, self._scale, self._families = runs, scale, families(dimensions)
        self._wanted = ranks = round(scale.at[RANKS])
        ranks = next((each for each in (ranks, *next_accepted(ranks)) if scale.allows(scale.on(each))), ranks)
        self._target = runs.play(scale.on(ranks), Effort(_TARGET_SECONDS))
        self._baseline = Baseline(runs, scale, known)

    def _after(self, part: float) -> float:
        return self._started + part * self._seconds

    def _witness(self, runs: CheckedRuns, target: Outcome) -> Witness:
        return Witness(runs, self._scale, self._baseline, self._families, target)

    def why_it_never_works(self) -> str | None:
        """A program that fails alike at the target and on few ranks has been given a wrong command."""
        target, baseline = self._target, self._baseline
        if (last := next((each for each in target.events if each.kind in LAST), None)) is None:
            return None if target.counts else target.failure or "the checked program did not start"
        if baseline.as_far_as(last) or not all(each.find(last.key) for each in baseline.refusals):
            return None
        said, where = (
            " ".join(target.last_words(last).split("\n")) or target.failure,
            f" at {_place(last.site)}" if last.stack else "",
        )
        return f"the program fails{where} at every size that was tried" + (f": {said}" if said else "")

    def deadlock(self) -> Outcome | None:
        """A send to an absent rank never waits, so this takes small whole runs at the target's sizes."""
        found, first = None, self._baseline.as_far_as(_START) or next(iter(self._baseline.refusals), None)
        for ranks in (first.ranks, first.ranks // 2, 2) if first and first.ranks > 1 else ():
            outcome = self._baseline.whole(self._scale.on(max(ranks, 2)), _FOR_A_DEADLOCK)
            if {each.kind for each in outcome.endings.values()} != {"waits"}:
                break
            found = outcome
        return found

    def examination(self) -> Examination:
        first, faults = self._with_accepted_ranks()
        first.take_up()
        witnesses = [first]
        for runs, target in self._further_runs(first):
            witnesses.append(self._witness(runs, target))
            witnesses[-1].take_up(*witnesses[:-1])
        for witness in witnesses:
            witness.narrow_down(ROUGHLY, self._after(1))
        while time.monotonic() < self._after(0.7) and first.look_below():
            first.narrow_down(ROUGHLY, self._after(1))
        for witness in witnesses:
            witness.narrow_down(1, self._after(1))
        faults += [fault for witness in witnesses for fault in witness.faults()]
        faults += first.extra_work(self._after(1))
        target, baseline = first.target, self._baseline.outcome
        lines = {(block.file, line) for block in target.blocks for line in block.lines}
        reached = set().union(*(witness.target.lines for witness in witnesses))
        furthest = max(
            (each.target for each in witnesses), key=lambda each: (each.has_ended, len(each.lines))
        )
        return Examination(
            self._scale.at,
            ranks=target.ranks,
            present=furthest.present,
            ending=_ending(furthest),
            is_hurried=furthest.is_hurried,
            unreached=1 - len(reached) / max(len(lines), 1),
            faults=tuple(each for each in faults if each.first_p <= self._wanted),
            cleared=tuple(sorted(self._cleared(target))),
            on_few_ranks=tuple({e.site: 0 for e in baseline.events if e.kind not in MARKS})
            if baseline
            else (),
            cautions=tuple(self._cautions(first, witnesses[-1].target)),
        )

    def _with_accepted_ranks(self) -> tuple[Witness, list[ObservedFault]]:
        """Where the program minds the shape of the number and not its size, a number nearby is examined."""
        witness = self._witness(self._runs, self._target)
        refused = witness.target
        if refusal := next((each for each in witness.believed(refused) if each.kind == "stop"), None):
            for ranks in next_accepted(refused.ranks):
                other = witness.with_quiet_stops(
                    self._runs.play(self._scale.on(ranks), Effort(_TARGET_SECONDS))
                )
                if (
                    other.counts
                    and not any(e.kind == "stop" and not e.is_made_up for e in other.events)
                    and not other.find(refusal.key)
                ):
                    fault = witness.fault(refusal, refused, Bisection(refused.ranks, 1, []), 0)
                    fault = replace(fault, text=f"{fault.text}\nIt does take {ranks:,} ranks.")
                    return self._witness(self._runs, other), [fault]
        return witness, []

    def _further_runs(self, first: Witness) -> Iterator[tuple[CheckedRuns, Outcome]]:
        """With the loops cut short that took all the time, or with the neighbours whose data was missed."""
        runs, outcome = self._runs, first.target
        for made in range(_MOST_FURTHER_RUNS):
            is_misled = any(each.key in first.doubted for each in outcome.events)
            with_peers = outcome.seconds * len(outcome.with_peers) / len(outcome.present)
            if made and time.monotonic() > self._after(0.5):
                return
            if loops := loops_to_hurry(outcome) - runs.hurried:
                runs = runs.varied(runs.hurried | loops, runs.with_neighbours)
                outcome = runs.play(outcome.point, Effort(_FURTHER_SECONDS))
            elif (
                is_misled
                and not runs.with_neighbours
                and outcome.seconds < with_peers < _WITH_NEIGHBOURS_SECONDS
            ):
                runs = runs.varied(runs.hurried, True)
                outcome = runs.run(outcome.point, outcome.with_peers, Effort(_WITH_NEIGHBOURS_SECONDS))
            else:
                return
            yield runs, outcome

    def _cleared(self, target: Outcome) -> set[tuple[str, str]]:
        is_spoiled = any(each.kind not in MARKS and not self._baseline.has(each) for each in target.events)
        if not target.has_ended or is_spoiled or self._runs.program.unchecked:
            return set()
        is_made_up = any(each.is_made_up for each in target.events)
        return (
            target.functions & self._baseline.faithful_functions(target.events[-1])
            if is_made_up
            else target.functions
        )

    def _cautions(self, first: Witness, last: Outcome) -> Iterator[str]:
        """`last` may have had the neighbours, and so have settled a doubt."""
        program = self._runs.program
        doubted = [
            each
            for each in first.open_doubts()
            if last.is_hurried or not last.has_passed(each) or last.find(each.key)
        ]
        if doubted:
            places = some(list(dict.fromkeys(_place(each.site) for each in doubted)))
            yield (
                f"{counted(len(doubted), 'check')} fired on made-up data, where no control got to: {places}"
            )
        if self._baseline.refusals and self._baseline.outcome is None:
            yield "the program ran at no small size, so what fires at any scale could not be told apart"
        if not program.has_sanitizer:
            yield (
                "Clang's address sanitizer is not installed (libclang-rt), so only arrays of fixed"
                " length were checked"
            )
        if program.unchecked:
            yield f"these sources were run without checks: {some(program.unchecked)}"


def _place(site: Site) -> str:
    return f"{basename(site.file)}:{site.line}"


def _ending(outcome: Outcome) -> str | None:
    """Of the rank that got furthest."""
    if outcome.failure or outcome.has_ended:
        return outcome.failure
    early = [each for each in outcome.endings.values() if each.kind != "end"]
    if (event := max(early, key=lambda each: (each.steps, -each.rank), default=None)) is None:
        return "a rank ended without a word"
    ways = {"limit": event.text, "stop": "it stopped itself", "waits": "no rank could go on"}
    where = f" in {short(event.site.function)} ({_place(event.site)})" if event.stack else ""
    why = ", after a made-up message" if event.is_made_up and event.kind != "limit" else ""
    return f"{ways.get(event.kind, 'it failed')}{where}{why}"
