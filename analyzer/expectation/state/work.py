"""The tree of work that interpreting a program yields, before anything is summed."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from scalejudge.analyzer.data.program import Definition
from scalejudge.analyzer.data.regions import Kind
from scalejudge.analyzer.expectation.symbolic.algebra import ONE, Atom, Poly
from scalejudge.analyzer.expectation.symbolic.paths import Literal, Path
from scalejudge.analyzer.expectation.symbolic.values import Value


class WorkSite(NamedTuple):
    """A place in the user's code; `inside` names the library function that it calls, if the work is there."""

    function: str
    file: str
    line: int
    inside: str = ""


class Item(NamedTuple):
    """Work, and the paths through its parent that reach it."""

    paths: list[Path]
    work: Activity


@dataclass(eq=False)
class Loop:
    """A loop, or the levels of a recursion."""

    site: WorkSite
    counter: Atom
    body: list[Item]
    closed_forms: dict[Atom, Poly] = field(default_factory=dict)  # of carried values, by the counter
    stays: Path = frozenset()  # needed to go round again
    limits: list[Poly] = field(default_factory=list)  # further slacks that are needed, in the counter
    ends_early: bool = False  # it has exits besides these
    weight: Poly = ONE  # the calls at one level of a recursion, or one thread's share
    trips: Poly | None = None
    most: Poly | None = None  # its trips at most
    is_superseded: bool = True  # the pass that made it was not the last
    declared: Poly | None = None
    polls: bool = False
    is_recursion: bool = False
    is_modelled: bool = False  # a sum inside a library call: its trips cost the caller nothing
    start: int = 0  # unknowns newer than this change from trip to trip
    number: int | None = None  # among its region's loops, as profiles count them


@dataclass(eq=False)
class Call:
    definition: Definition
    body: list[Item]


@dataclass(eq=False)
class Leaf:
    """An MPI or library call, or with kind `function` a modelled template that runs in its caller."""

    kind: Kind
    name: str
    site: WorkSite
    cost: Poly  # bytes for MPI, otherwise operations
    ranks: Poly = ONE  # in the communicator
    is_upper: bool = False
    is_call: bool = True  # otherwise further bytes of the call before it


@dataclass(eq=False)
class Gap:
    """A call or a loop that was not followed."""

    site: WorkSite
    reason: str
    callee: Definition | None = None
    is_over_budget: bool = False
    below: frozenset[str] | None = None  # the keys of the regions that it may open; None: any


@dataclass(eq=False)
class Recurse:
    """A function's call of itself; the Loop around the function's body accounts for it."""

    arguments: list[Value]
    guards: tuple[Literal, ...]


@dataclass(eq=False)
class Unrolled:
    """A loop that was run trip by trip. Its body's work stands beside it."""

    number: int  # among its region's loops
    most: int  # of its trips


class Finalized:
    """MPI_Finalize, after which no run counts anything."""


Activity = Loop | Call | Leaf | Gap | Recurse | Unrolled | Finalized
