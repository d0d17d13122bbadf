"""What the parts of the interpreter hand one another."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from scalejudge.analyzer.data.program import Definition
from scalejudge.analyzer.expectation.dependence.aliasing import Instance
from scalejudge.analyzer.expectation.state.contents import Store, join_stores
from scalejudge.analyzer.expectation.state.work import WorkSite
from scalejudge.analyzer.expectation.symbolic import paths
from scalejudge.analyzer.expectation.symbolic.algebra import ZERO, Poly
from scalejudge.analyzer.expectation.symbolic.paths import Path
from scalejudge.analyzer.expectation.symbolic.values import Object, Value, havoc, merge
from scalejudge.passes.operations import CallOp

RETURN = -1  # the target of an edge that leaves the function


class NoReturnError(Exception):
    """The path being followed ends here: the program exits, or fails."""


class OutOfBudgetError(Exception):
    """The current call is too costly to follow."""


@dataclass(eq=False, slots=True)
class Frame:
    definition: Definition
    # Outlives the call, so that objects and what a loop has learnt are the same at the next pass.
    context: dict[Any, Any]
    depth: int
    deadline: int
    caller: WorkSite
    instance: Instance | None = None  # what the analysis of dependence knows it as
    last_load: tuple[str, Poly, int, str] = ("", ZERO, 0, "")  # its register, address, size and kind
    registers: dict[str, Value] = field(default_factory=dict)
    locals: list[Object] = field(default_factory=list)

    def site(self, line: int) -> WorkSite:
        """Work inside a library template is placed at the user's call of it."""
        function = self.definition.function
        if function.role != "library":
            return WorkSite(function.name, function.file, line or function.line)
        return self.caller if self.caller.inside else self.caller._replace(inside=function.name.split("<")[0])


class Edge(NamedTuple):
    target: int
    paths: list[Path]
    store: Store
    values: list[Value | None]  # for the target's phis, or the one that is returned; None if undefined


@dataclass(frozen=True)
class Invocation:
    """A call of a function that is modelled, not interpreted."""

    name: str
    values: list[Value]
    extents: list[int]
    site: WorkSite
    frame: Frame
    context: dict[Any, Any]
    operation: CallOp | None = None

    def __getitem__(self, position: int) -> Poly:
        value = self.values[position] if position < len(self.values) else None
        return value if isinstance(value, Poly) else havoc(value)


def _merge_defined(condition: Poly, taken: Value | None, otherwise: Value | None) -> Value | None:
    if taken is None or otherwise is None:
        return otherwise if taken is None else taken
    return merge(condition, taken, otherwise)


def join(edges: list[Edge]) -> Edge:
    if len(edges) == 1:
        return edges[0]
    choice = paths.decision_tree([(path, index) for index, edge in enumerate(edges) for path in edge.paths])
    columns = zip(*(edge.values for edge in edges), strict=True)
    return Edge(
        edges[0].target,
        [path for edge in edges for path in edge.paths],
        join_stores(choice, [edge.store for edge in edges]),
        [paths.choose(choice, column, _merge_defined) for column in columns],
    )
