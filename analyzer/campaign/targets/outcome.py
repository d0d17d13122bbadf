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

# Each leaves a wrong value behind, which may be the cause of whatever else follows.
WRONG_VALUES = {
    "add",
    "sub",
    "mul",
    "power",
    "shift",
    "shifted",
    "widened",
    "convert",
    "sum",
    "narrow",
    "unrounded",
}
BOUNDS = {"index", "printed", "read", "write"}
LAST = {"stop", "signal", "error", "divide", "write", "printed"}  # the rank ends with it
# These only tell where a rank was.
MARKS = {"finalize", "exit", "limit", "waits", "end"}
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

    @property
    def site(self) -> Site:
        return self.stack[-1] if self.stack else Site("", "", 0)

    @property
    def key(self) -> Hashable:
        """The same for one fault in different runs."""
        if self.kind in _OF_A_WHOLE_RANK:  # any call may be the one too many
            return self.kind
        # One function often makes all of a program's sums, or ends it for whatever reason.
        places = self.stack[-2:] if self.kind in ("sum", "stop") else self.stack[-1:]
        return "bounds" if self.kind in BOUNDS else self.kind, tuple(site[1:] for site in places)


@dataclass(frozen=True)
class Outcome:
    point: dict[str, float]
    present: tuple[int, ...]
    blocks: Sequence[CountedBlock]
    events: list[Event] = field(default_factory=list)  # in their order. A rank's last says how it ended
    counts: dict[int, Array] = field(default_factory=dict)  # by rank: how often each block ran
    peers: dict[int, list[int]] = field(default_factory=dict)  # by rank: the first that it sent to
    failure: str | None = None  # of the emulator or of this machine

    @property
    def ranks(self) -> int:
        return round(self.point[RANKS])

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
        return [self.blocks[index] for index in np.flatnonzero(ran).tolist()]

    @cached_property
    def lines(self) -> set[tuple[str, int]]:
        return {(block.file, line) for block in self.executed for line in block.lines}

    @cached_property
    def functions(self) -> set[tuple[str, str]]:
        return {(block.file, block.function) for block in self.executed}

    def find(self, key: Hashable) -> Event | None:
        return next((event for event in self.events if event.key == key), None)

    def has_passed(self, event: Event) -> bool:
        """Whether it got beyond the place where another run had that event."""
        is_further = self.steps > event.steps or (self.steps == event.steps and not self.is_stopped)
        return self.has_ended or (is_further and (event.kind == "stop" or event.site[1:] in self.lines))
