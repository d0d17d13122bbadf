"""What code without a summary or a model may do."""

from __future__ import annotations

from functools import cached_property

from scalejudge.analyzer.data.program import Symbol
from scalejudge.analyzer.expectation.libraries.machine import Machine
from scalejudge.analyzer.expectation.state.contents import END
from scalejudge.analyzer.expectation.state.control import Invocation
from scalejudge.analyzer.expectation.state.work import Gap
from scalejudge.analyzer.expectation.symbolic.algebra import Poly
from scalejudge.analyzer.expectation.symbolic.values import Object, targets_of, unknown
from scalejudge.passes.operations import GlobalAddress, LoadOp


class UnseenCode:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._escaped: set[Object] = set()
        self._globals: dict[bool, frozenset[Object]] = {}  # that it sees, with a callback and without

    def given(self, call: Invocation) -> frozenset[Object]:
        return frozenset({self._machine.outside}).union(*map(targets_of, call.values))

    @cached_property
    def _exposed_statics(self) -> set[Symbol]:
        """Those that a library can change by calling a function of the program by its name."""
        program = self._machine.program
        pending = [
            each
            for each in program.functions.values()
            if each is not program.main and not each.function.is_local and each.function.role != "library"
        ]
        seen, found = set(pending), set[Symbol]()
        for definition in pending:
            for operation in definition.operations:
                if isinstance(operation, LoadOp) and operation.kind in "if":
                    continue
                for operand in operation.operands:
                    name = operand.symbol if isinstance(operand, GlobalAddress) else operand
                    if isinstance(name, str) and name[0] == "@":
                        found.add(program.resolve(name[1:], definition.module))
            callees = set(program.call_graph[definition]) - seen
            seen |= callees
            pending += callees
        return found

    def run(self, call: Invocation, reason: str, sees_globals: bool) -> Poly:
        """Code without a summary may write to all that it is given, was given before, or can name."""
        machine, memory = self._machine, self._machine.memory
        roots = self.given(call)
        callbacks = [target for target in roots if target.definition is not None]
        if sees_globals:
            self._escaped |= roots
            has_callback = any(target.definition for target in self._escaped)
            if has_callback not in self._globals:
                self._globals[has_callback] = frozenset(
                    machine.global_object(symbol)
                    for symbol in machine.program.globals
                    if has_callback or symbol[1] is None or symbol in self._exposed_statics
                )
            roots = self._globals[has_callback] | self._escaped
        reached = memory.reachable(roots)
        outside = frozenset([machine.outside])
        for target in reached:
            if not target.is_constant:
                memory.havoc(target, range(END), reason=reason)
                memory.note_pointers(target, None, outside)
        for target in (
            sorted(callbacks, key=lambda target: target.name)
            if call.name and not call.name.lower().startswith("mpi_")
            else ()
        ):
            callee = target.definition if target.definition.function.role == "region" else None
            machine.add(
                Gap(
                    call.site,
                    f"{call.name} may call {target.definition.function.name} any number of times",
                    callee,
                )
            )
        return unknown(f"the result of {call.name}" if call.name else reason, frozenset(reached))
