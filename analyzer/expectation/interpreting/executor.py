"""What the code for loops, calls and recursion needs of the interpreter, which in turn calls that code."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping

from scalejudge.analyzer.expectation.binding.bindings import Bindings
from scalejudge.analyzer.expectation.binding.declarations import Declarations
from scalejudge.analyzer.expectation.binding.observed import Observed
from scalejudge.analyzer.expectation.interpreting.budget import Budget
from scalejudge.analyzer.expectation.interpreting.execution import Execution
from scalejudge.analyzer.expectation.interpreting.plan import Scope
from scalejudge.analyzer.expectation.interpreting.probing import Probing
from scalejudge.analyzer.expectation.interpreting.skipping import Skipping
from scalejudge.analyzer.expectation.state.control import Edge, Frame
from scalejudge.analyzer.expectation.state.work import Loop
from scalejudge.analyzer.expectation.summarising.whole import Dependence
from scalejudge.analyzer.expectation.symbolic.paths import Path
from scalejudge.passes.operations import Operation


class Executor(Execution, ABC):
    def __init__(
        self,
        dependence: Dependence,
        bindings: Bindings,
        declarations: Declarations,
        observed: Observed | None,
        on_progress: Callable[[float], None],
        work: Mapping[str, float] | None,
    ) -> None:
        super().__init__(dependence, bindings)
        self.declarations, self.on_progress = declarations, on_progress
        self.budget, self.skipping, self.probing = Budget(self, work), Skipping(self), Probing(self, observed)
        self.solved: list[Loop] = []
        self.dead_ends: list[Path] = []  # of the scope that ran last
        self.copies = 1  # of the current code, from unrolling

    @abstractmethod
    def run_scope(self, frame: Frame, scope: Scope, entry: Edge) -> tuple[list[Edge], list[Edge]]:
        """The edges back to the header, and those that leave."""

    @abstractmethod
    def run_operations(self, frame: Frame, operations: list[Operation]) -> None:
        """Sets their registers in the frame."""
