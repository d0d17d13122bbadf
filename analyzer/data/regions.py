"""Regions, and what the code says about them: the types that every stage shares."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from scalejudge.analyzer.data.limits import Obligation
from scalejudge.analyzer.growth.assumptions import Assumption

Kind = Literal["function", "mpi", "library", "io"]
Source = Literal["proved", "derived", "declared", "llm", "unknown"]
Bound = Literal["tight", "upper"]
OverRanksKind = Literal["loop", "allocation", "message"]


def region_id(keys: Iterable[str]) -> str:
    """Names a call path by its linkage names alone, so that it survives rebuilds and moved lines."""
    return hashlib.sha256("\0".join(keys).encode()).hexdigest()[:16]


class Site(NamedTuple):
    """A line of the source. Imported data may give no file, and then the line is 0."""

    function: str
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.file and self.line else self.file


@dataclass(frozen=True)
class Region:
    """One call path."""

    id: str
    callpath: tuple[str, ...]
    kind: Kind = "function"
    file: str | None = None
    line: int | None = None
    parent: str | None = None  # the caller's id
    # Each call of it in its caller: the file, the line, and the number of the loop around it.
    sites: tuple[tuple[str, int, int | None], ...] = ()
    # Recursion or templates may repeat its blocks, beside the loops that are counted.
    hides_loops: bool = True
    foreign_calls: tuple[str, ...] = ()  # into libraries without counters, where its time seems to lie
    bytes_are_least: bool = False  # they are only a lower bound, as Score-P's on a smaller communicator
    is_timed: bool = True  # one that is too short has its time in its caller's, and 0 as its own

    @property
    def name(self) -> str:
        return self.callpath[-1]

    @property
    def site(self) -> Site:
        """A call stands in the function that makes it."""
        function = self.name if self.kind in ("function", "io") else self.callpath[-2:][0]
        return Site(function, self.file or "", self.line or 0)


@dataclass(frozen=True)
class Judgement:
    """What a language model contributed to an expectation."""

    model: str
    reason: str
    votes: int  # of `samples`, for the least agreed of the answers that were used
    samples: int
    holes: tuple[tuple[str, str], ...] = ()  # each quantity's name, and the formula put in its place
    confidence: float | None = None  # in the least sure of them
    # Whether the model is known to be right at that confidence, and at that of the answers about one visit.
    trusted: bool = False
    trusted_per_visit: bool = False


class KnownSize(NamedTuple):
    """What the runs recorded of the variables that bound a loop, at the line of that loop."""

    name: str
    file: str
    line: int
    expr: str  # how it grows, or its value if it is constant


@dataclass(frozen=True)
class Expected:
    """A region's growth on the busiest rank. Formulas are sums of products, without constant factors."""

    expr: str | None
    per_visit: str | None
    source: Source
    bound: Bound = "tight"
    assumptions: tuple[Assumption, ...] = ()  # comparisons over the parameters, such as p <= n
    reason: str | None = None  # why `expr` is unknown
    per_visit_source: Source = "unknown"
    per_visit_bound: Bound = "tight"
    # MPI regions only. There `expr` is for time, and `bound` holds for these too.
    calls: str | None = None
    bytes: str | None = None
    bytes_per_call: str | None = None
    affected_by: tuple[str, ...] | None = None  # None: any parameter may
    interactions: tuple[tuple[str, ...], ...] | None = None  # parameters that share a term
    waits: bool = False  # holds, or runs inside, a loop that polls MPI or a clock
    judgement: Judgement | None = None  # set where any of the formulas rests on a language model
    symbolic: str | None = None  # one visit's cost at most, over quantities and p
    sizes: tuple[KnownSize, ...] = ()  # that a derived formula rests on

    @property
    def assumes(self) -> tuple[str, ...]:
        """The assumptions as text, for a reader."""
        return tuple(map(str, self.assumptions))


@dataclass(frozen=True)
class Hole:
    """An unknown trip count: a loop or call whose cost cannot be read from the code."""

    name: str
    function: str
    file: str
    line: int
    reason: str
    regions: tuple[str, ...]  # ids of the regions whose `expr` it leaves unknown
    llm: str | None = None  # what a language model put in its place
    quantity: str | None = None  # the size that it stands for


@dataclass(frozen=True)
class OverRanks:
    """Something whose size grows with the size of a communicator, at the line that forms that size."""

    kind: OverRanksKind
    function: str
    file: str
    line: int
    expr: str | None


class BoundedLoop(NamedTuple):
    """A loop that makes `scale * quantity + offset` trips each time that it is entered."""

    region: str
    number: int  # among the region's loops
    scale: float = 1
    offset: float = 0


class Repeats(NamedTuple):
    """What the code proves of a region's visits, or of one loop's trips each time that it is entered."""

    loop: int | None  # its number among the region's loops; None for the visits
    expr: str
    bound: Bound = "upper"
    assumptions: tuple[Assumption, ...] = ()
    most: float | None = None  # a number that a loop's trips never pass


@dataclass(frozen=True)
class Quantity:
    """A size that the program itself names. One that differs from use to use stands for its mean."""

    name: str
    file: str
    line: int
    expr: str | None = None
    source: Source | Literal["measured"] = "unknown"
    loops: tuple[BoundedLoop, ...] = ()
    regions: tuple[str, ...] = ()  # ids of those whose `symbolic` holds it
    # Of a language model's answer: its loops, as a declaration names them, and whether their counts agree.
    places: tuple[str, ...] = ()
    borne_out: bool | None = None


@dataclass(frozen=True)
class Expectation:
    """What the code says about a whole program. A stage that learns more returns a new one."""

    parameters: tuple[str, ...]
    regions: tuple[Region, ...] = ()  # callers before callees
    expected: Mapping[str, Expected] = field(default_factory=dict)  # by region id
    holes: tuple[Hole, ...] = ()  # the one that most depends on first
    warnings: tuple[str, ...] = ()
    over_ranks: tuple[OverRanks, ...] = ()
    quantities: tuple[Quantity, ...] = ()
    repeats: Mapping[str, tuple[Repeats, ...]] = field(default_factory=dict)  # by region id
    obligations: tuple[Obligation, ...] = ()
    # By region id, completed by a language model. Kept apart, so that no prediction or hazard rests on them.
    guessed: Mapping[str, Expected] = field(default_factory=dict)
    is_hurried: bool = False  # the clock cut it short, so another try may prove more

    def with_warnings(self, *warnings: str) -> Expectation:
        return replace(self, warnings=(*self.warnings, *warnings))
