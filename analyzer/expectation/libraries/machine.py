"""All that a model of a library may ask of symbolic execution."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Protocol

from scalejudge.analyzer.data.program import Definition, Program, Symbol
from scalejudge.analyzer.expectation.binding.bindings import Bindings
from scalejudge.analyzer.expectation.dependence.writes import Writes
from scalejudge.analyzer.expectation.state.conditions import VerificationConditions
from scalejudge.analyzer.expectation.state.contents import Contents
from scalejudge.analyzer.expectation.state.control import Invocation
from scalejudge.analyzer.expectation.state.memory import Memory
from scalejudge.analyzer.expectation.state.work import Activity, Item, Loop
from scalejudge.analyzer.expectation.symbolic.algebra import Atom, Poly
from scalejudge.analyzer.expectation.symbolic.paths import Literal, Path
from scalejudge.analyzer.expectation.symbolic.values import Object, Value

Model = Callable[[Invocation], Value | None]


class Machine(Protocol):
    """Memory, and the work that is being recorded."""

    program: Program
    writes: Writes
    bindings: Bindings
    memory: Memory
    conditions: VerificationConditions
    outside: Object  # stands for all memory that libraries own
    rank: Atom
    ranks: Poly
    items: list[Item]
    paths: list[Path]
    loops: list[Loop]
    next_loop_weight: Poly

    def add(self, work: Activity) -> None: ...

    def allocate(self, target: Object, contents: Contents = ...) -> Poly: ...

    def global_object(self, symbol: Symbol) -> Object: ...

    def load(self, pointer: Poly, size: int, kind: str) -> Value: ...

    def store(self, pointer: Poly, value: Value | None, size: int, kind: str) -> None: ...

    def guards(self, outside_loops: bool = ...) -> tuple[Literal, ...]: ...


class ControlFlow(Protocol):
    """The ways in which a library hands control back to the program, or takes it away."""

    def enter(self, definition: Definition, call: Invocation) -> Value | None: ...

    def call_pointer(self, pointer: Poly, call: Invocation) -> Value | None: ...

    def skip(self, call: Invocation, reason: str, callee: Definition | None) -> Value: ...

    def havoc(self, mask: int, roots: Iterable[Object], reason: str) -> None: ...

    def call_back(self, call: Invocation) -> None: ...

    def throw(self) -> None: ...

    def leave_loops_early(self) -> None: ...
