"""What one run of a checked program showed. instrument/checking/checking.h has the form of its report."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.data.regions import Site
from scalejudge.instrument.checking.insertion import CountedBlock

_ARITHMETIC = {"add", "sub", "mul", "power", "shift", "shifted", "widened"}
# Each leaves a wrong value behind, which may be the cause of whatever else follows.
WRONG_VALUES = {*_ARITHMETIC, "convert", "sum", "narrow", "unrounded"}
BOUNDS = {"index", "printed", "read", "write"}
LAST = {"stop", "signal", "error", "divide", "write", "printed"}  # the rank ends with it
# These are no faults.
MARKS = {"finalize", "exit", "limit", "waits", "end", "summed"}
OUT_OF_STEP = "made-up data led the ranks into different reductions"
_OF_A_WHOLE_RANK = {"heap", "requests", "datatypes", "communicators"}


@dataclass(frozen=True)
class Event:
    kind: str
    rank: int
    is_made_up: bool  # the rank's data may depend on a made-up message
    steps: int  # the collectives that the rank has passed
    value: float
    limit: float
    text: str
    stack: tuple[Site, ...]
    seconds: float = 0.0  # of the rank's processor time

    @property
    def site(self) -> Site:
        return self.stack[-1] if self.stack else Site("", "", 0)

    @property
    def is_out_of_time(self) -> bool:
        return self.kind == "limit" and self.text == "its time was up"

    @property
    def key(self) -> Hashable:
        """The same for one fault in different runs."""
        if self.kind in _OF_A_WHOLE_RANK:  # any call may be the one too many
            return self.kind
        # One function often makes all of a program's sums, or ends it for whatever reason.
        places = self.stack[-2:] if self.kind in ("sum", "summed", "stop") else self.stack[-1:]
        family = "bounds" if self.kind in BOUNDS else "integers" if self.kind in _ARITHMETIC else self.kind
        return family, tuple(site[1:] for site in places)


@dataclass(frozen=True)
class Outcome:
    point: dict[str, float]
    present: tuple[int, ...]
    blocks: Sequence[CountedBlock]
    events: list[Event] = field(default_factory=list)  # in their order. A rank's last says how it ended
    counts: dict[int, Array] = field(default_factory=dict)  # by rank: how often each block ran
    peers: dict[int, list[int]] = field(default_factory=dict)  # by rank: the first that it named in a message
    seconds: float = 0.0
    is_hurried: bool = False  # some loops were cut short
    failure: str | None = None  # of the emulator or of this machine

    @property
    def ranks(self) -> int:
        return round(self.point[RANKS])

    @property
    def with_peers(self) -> list[int]:
        return sorted({*self.present, *(peer for peers in self.peers.values() for peer in peers)})

    @cached_property
    def endings(self) -> dict[int, Event]:
        return {event.rank: event for event in self.events if event.kind in (*LAST, "limit", "waits", "end")}

    @property
    def has_ended(self) -> bool:
        """Whether all ranks came to the program's end."""
        return all(rank in self.endings and self.endings[rank].kind == "end" for rank in self.present)

    @property
    def is_stopped(self) -> bool:
        """By the program, a fault or the machine, and not by the limits of time and steps."""
        kinds = {event.kind for event in self.events}
        return bool(self.failure or kinds & {*LAST, "waits", "heap"} or not self.counts)

    @property
    def steps(self) -> int:
        return max((event.steps for event in self.events), default=0)

    @cached_property
    def executed(self) -> list[CountedBlock]:
        ran = np.sum(list(self.counts.values()), axis=0) if self.counts else np.zeros(0)
        return [block for index in np.flatnonzero(ran).tolist() if (block := self.blocks[index]).lines]

    @cached_property
    def lines(self) -> set[tuple[str, int]]:
        return {(block.file, line) for block in self.executed for line in block.lines}

    @cached_property
    def functions(self) -> set[tuple[str, str]]:
        return {(block.file, block.function) for block in self.executed}

    def find(self, key: Hashable) -> Event | None:
        return next((event for event in self.events if event.key == key), None)

    def last_words(self, ending: Event) -> str:
        """Most often rank 0 says why, for all."""
        return next((each.text for each in self.events if each.kind == "stop" and each.text), ending.text)

    def _repeats(self, site: Site) -> bool:
        own = [
            at for at, block in enumerate(self.blocks) if site.line in block.lines and block.file == site.file
        ]
        return any((counts[own] > 1).any() for counts in self.counts.values())

    def has_passed(self, event: Event) -> bool:
        """Whether it got beyond the place where another run had that event."""
        cut_off = (site for each in self.endings.values() if each.is_out_of_time for site in each.stack)
        is_still_there = any(site.function == event.site.function for site in cut_off) and self._repeats(
            event.site
        )
        is_further = self.steps > event.steps or (
            self.steps == event.steps and not (self.is_stopped or is_still_there)
        )
        return self.has_ended or (is_further and (event.kind == "stop" or event.site[1:] in self.lines))
