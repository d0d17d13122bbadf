"""One side of a comparison: a call tree, with what the code and the counts say of each region's growth."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.prediction import Outcome, Refusal
from scalejudge.analyzer.data.program import Program
from scalejudge.analyzer.data.regions import Region
from scalejudge.analyzer.growth.assumptions import Assumption
from scalejudge.analyzer.growth.terms import Order, Term

Quantity = Literal["work", "messages", "bytes"]  # messages are those that a rank waits for, one after another
Basis = Literal["code", "counts"]
QUANTITIES: tuple[Quantity, ...] = ("work", "messages", "bytes")
_UNPREDICTED = Refusal("this side holds no prediction for it")


@dataclass(frozen=True)
class GrowthClaim:
    """A sum of terms without constant factors."""

    terms: tuple[Term, ...]
    sure: tuple[Term, ...]  # those that are reached; the rest are upper bounds
    model: str | None = None  # the formula of a count that fits only roughly


@dataclass(frozen=True)
class UnknownTripCount:
    symbol: str
    function: str
    line: int
    reason: str


@dataclass(eq=False)
class VersionRegion:
    region: Region
    claims: dict[tuple[Basis, Quantity], GrowthClaim] = field(default_factory=dict)
    per_visit: Order = frozenset()
    is_proved: bool = False  # the cost of a visit is
    is_declared: bool = False  # a comment states its cost, whatever its loops do
    outcome: Outcome = _UNPREDICTED
    loops: list[tuple[int, tuple[Term, ...]]] = field(
        default_factory=list
    )  # each line, with its cost's terms
    caller: VersionRegion | None = None
    callees: list[VersionRegion] = field(default_factory=list)

    def subtree(self) -> Iterator[VersionRegion]:
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending += node.callees

    def callers(self) -> Iterator[VersionRegion]:
        """The nearest first."""
        node = self.caller
        while node:
            yield node
            node = node.caller


@dataclass
class Version:
    path: str
    kind: Literal["binary", "experiment", "report"]
    parameters: tuple[str, ...]
    nodes: list[VersionRegion]  # callers first
    assumes: frozenset[Assumption] = frozenset()
    unknown_trips: list[UnknownTripCount] = field(default_factory=list)
    at: dict[str, float] | None = None
    measured: dict[str, list[float]] = field(default_factory=dict)
    simulated: bool = False
    warnings: list[str] = field(default_factory=list)
    program: Program | None = None
    experiment: Experiment | None = None
    limits: list[dict[str, Any]] = field(default_factory=list)  # as in a report's JSON

    def __post_init__(self) -> None:
        self.nodes.sort(key=lambda node: len(node.region.callpath))
        by_id = {node.region.id: node for node in self.nodes}
        by_path: dict[tuple[str, ...], VersionRegion] = {}
        for node in self.nodes:
            path = node.region.callpath
            above = (by_path.get(path[:depth]) for depth in range(len(path) - 1, 0, -1))
            node.caller = by_id.get(node.region.parent or "") or next(filter(None, above), None)
            if node.caller:
                node.caller.callees.append(node)
            by_path.setdefault(path, node)
