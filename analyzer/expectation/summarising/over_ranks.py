"""The loops, allocations and messages whose size grows with the size of a communicator."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from scalejudge.analyzer.data.program import Definition
from scalejudge.analyzer.data.regions import OverRanks, OverRanksKind
from scalejudge.analyzer.expectation.dependence.aliasing import MAX_COPIED
from scalejudge.analyzer.expectation.dependence.standard import standard
from scalejudge.analyzer.expectation.summarising.scales import CONSTANT, Scale, Scales
from scalejudge.analyzer.expectation.summarising.sizes import SIZE, AllSizes, Form, Sizes
from scalejudge.analyzer.expectation.summarising.trips import trips_of
from scalejudge.analyzer.expectation.symbolic import algebra
from scalejudge.analyzer.expectation.symbolic.algebra import ONE, Poly
from scalejudge.passes.mpi import MPI_CALLS, c_name
from scalejudge.passes.operations import CallOp, LocalOp, NameOp, Operand

_MAX_CALLERS_UP = 4
_WITH_EACH_PEER = ("each", "root", "listed", "listed at root")


class _Use(NamedTuple):
    kind: OverRanksKind
    line: int
    size: Poly
    factor: Scale = CONSTANT  # that a collective brings of itself
    buffer: Operand = None


def find_over_ranks(sizes: AllSizes, scales: Scales) -> list[OverRanks]:
    found: dict[tuple[str, int, str], OverRanks] = {}
    for definition in sizes.aliasing.instances:
        if definition.function.role != "library":
            for use in _uses(sizes[definition], scales):
                for entry in _Search(sizes, scales, definition, use).entries():
                    found.setdefault((entry.file, entry.line, entry.kind), entry)
    return [found[place] for place in sorted(found)]


def _uses(sizes: Sizes, scales: Scales) -> Iterator[_Use]:
    lines = {loop.header: loop.line for loop in sizes.function.loops}
    for loop in sizes.loops:
        size, is_geometric, *_ = trips_of(sizes, loop)
        if size is not None and size.atoms:
            yield _Use(
                "loop",
                lines.get(loop.header, sizes.function.line),
                algebra.log2(size) if is_geometric else size,
            )
    for operation in sizes.definition.operations:
        if isinstance(operation, LocalOp) and not isinstance(operation.elements, int):
            declared = (
                None if operation.variable is None else sizes.function.variables[operation.variable].line
            )
            line = operation.line or declared or sizes.function.line
            yield _Use("allocation", line, sizes.value(operation.elements))
        elif isinstance(operation, CallOp):
            yield from _call_uses(sizes, scales, operation)


def _call_uses(sizes: Sizes, scales: Scales, call: CallOp) -> Iterator[_Use]:
    arguments, line = call.arguments, call.line
    callee = sizes.aliasing.program.callee(sizes.definition, call)
    described = standard(callee.function) if callee else None
    is_sized = described and described.name in ("new", "resize", "reserve", "assign") and len(arguments) > 1
    if described and is_sized and described.owner in ("vector", "deque", "valarray"):
        yield _Use("allocation", line, sizes.value(arguments[1]))
    for symbol, effect in sizes.aliasing.externals(sizes.definition, call):
        if effect.size:
            size = ONE
            for position in effect.size:
                size = size * sizes.argument(call, position)
            yield _Use("allocation", line, size)
        elif symbol.endswith("SetBounds"):
            yield _Use("allocation", line, sizes.value(arguments[3]) - sizes.value(arguments[2]))
        elif (message := MPI_CALLS.get(c_name(symbol) or symbol)) and message.elements is not None:
            count = (
                sizes.value(None)
                if message.spread.startswith("listed")
                else sizes.argument(call, message.elements)
            )
            has_peers = message.spread in _WITH_EACH_PEER and message.communicator is not None
            peers = (
                scales.of_communicator(sizes.definition, arguments[message.communicator or 0])
                if has_peers
                else CONSTANT
            )
            yield _Use("message", line, count, peers, arguments[0])


class _Search:
    """Goes up through the callers until it finds the line that forms the size."""

    def __init__(self, sizes: AllSizes, scales: Scales, definition: Definition, use: _Use) -> None:
        self._sizes, self._scales, self._definition, self._use = sizes, scales, definition, use

    def entries(self) -> Iterator[OverRanks]:
        is_wrapper = self._use.kind != "loop" and self._is_thin(self._definition)
        if (
            (is_wrapper or "MPI_" in self._definition.function.name)
            and self._use.factor.grows
            and self._is_parameter(self._use.buffer)
        ):
            for call in self._sizes.aliasing.calls_of.get(self._definition, ()):
                yield from self._from((call,), is_last=True)
        elif not is_wrapper and (everywhere := self._scale(None)).grows:
            yield self._entry(self._definition, self._use.line, everywhere)
        else:
            yield from self._from(())

    def _is_thin(self, definition: Definition) -> bool:
        operations = (operation for operation in definition.operations if not isinstance(operation, NameOp))
        return not definition.function.loops and not any(islice(operations, MAX_COPIED, None))

    def _is_parameter(self, operand: Operand) -> bool:
        atom = self._sizes[self._definition].value(operand).atom
        return atom is not None and atom.kind == SIZE and atom.info.form is Form.PARAMETER

    def _scale(self, calls: tuple[tuple[Definition, CallOp], ...] | None) -> Scale:
        scale = self._scales.of(self._use.size, calls)
        # Each peer's part may be a share, and the whole then does not grow.
        return scale.times(self._use.factor)

    def _from(
        self, calls: tuple[tuple[Definition, CallOp], ...], is_last: bool = False
    ) -> Iterator[OverRanks]:
        definition, line = (calls[-1][0], calls[-1][1].line) if calls else (self._definition, self._use.line)
        self._scales.needed_arguments = False
        scale = self._scale(calls)
        if scale.grows and definition.function.role != "library":
            yield self._entry(definition, line, scale)
        elif self._scales.needed_arguments and not is_last and len(calls) < _MAX_CALLERS_UP:
            callers = self._sizes.aliasing.calls_of.get(definition, ())
            above = [
                list(self._from((*calls, (caller, call))))
                for caller, call in callers
                if all(call is not earlier for _, earlier in calls)
            ]
            if (
                above
                and all(above)
                and definition.function.role != "library"
                and not self._is_thin(definition)
            ):
                sizes = {entry.expr for entries in above for entry in entries}
                yield replace(
                    self._entry(definition, line, scale), expr=sizes.pop() if len(sizes) == 1 else None
                )
            else:
                yield from (entry for entries in above for entry in entries)

    def _entry(self, definition: Definition, line: int, scale: Scale) -> OverRanks:
        function = definition.function
        return OverRanks(self._use.kind, function.name, function.file, line, scale.expr)
