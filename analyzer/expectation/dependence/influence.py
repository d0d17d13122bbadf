"""Which of the program's sources can change how often a function's blocks run.

Sources are the size of a communicator, the rank, each place that reads input, and data that is not followed.
They reach a branch through values and memory, or by deciding which store or call is made.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property

from scalejudge.analyzer.data.program import Definition
from scalejudge.analyzer.expectation.dependence.effects import Source
from scalejudge.analyzer.expectation.dependence.writes import Writes
from scalejudge.passes.loops import immediate_dominators, predecessors_of
from scalejudge.passes.mpi import MPI_CALLS, c_name
from scalejudge.passes.operations import (
    BinaryOp,
    BranchOp,
    CallOp,
    CopyOp,
    LoadOp,
    MathOp,
    Operand,
    Operation,
    ReturnOp,
    SelectOp,
    StoreOp,
    SwitchOp,
    registers_in,
)
from scalejudge.passes.slicing import targets_of
from scalejudge.passes.structure import reachable

# Bits of a label. Each higher one is a place that reads input.
RANKS, DATA, COMPUTED = 1, 2, 4
INPUTS = ~7
_INPUT_BITS = 512  # past these, places share bits, so that a label stays small


class Influence:
    def __init__(self, writes: Writes) -> None:
        self._writes, self._aliasing = writes, writes.aliasing
        self._numbers: dict[Hashable, int] = {}
        self._sources: dict[int, int] = {}
        self._computes: set[int] = set()
        self._flows: defaultdict[int, list[int]] = defaultdict(list)
        self._decisions: defaultdict[int, list[int]] = defaultdict(list)  # the edges that carry no value
        self._inputs = 0
        for definition in self._aliasing.instances:
            self._read(definition)
        for source, to in self._aliasing.pointers.copied:
            self._flows[self._node(source)].append(self._node(to))
        self._mark(self._node(self._aliasing.pointers.merged), DATA)
        for definition in self._aliasing.escaped:
            for part in ("entered", *definition.function.parameters):
                self._mark(self._node((definition, part)), DATA)

    def of_value(self, definition: Definition, register: str) -> int:
        """The sources that it is copied or computed from."""
        node = self._numbers.get((definition, register))
        return DATA if node is None else self._by_value[node]

    def of_branches(self, definition: Definition) -> int:
        """Those that decide how often its blocks run, and what it hands to libraries.

        Where DATA is among them, others may be missing.
        """
        own, entered = (self._numbers.get((definition, part)) for part in ("branches", "entered"))
        return DATA if own is None or entered is None else self._by_control[own] | self._by_control[entered]

    def _node(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def _flow(self, definition: Definition, operands: Iterable[Operand], to: int) -> None:
        for register in registers_in(operands):
            self._flows[self._node((definition, register))].append(to)

    def _mark(self, node: int, label: int) -> None:
        self._sources[node] = self._sources.get(node, 0) | label

    def _memory(self, locations: frozenset[int], is_read: bool) -> int:
        """One node for each set, so that the edges are not the product of accesses and locations."""
        is_new = (locations, is_read) not in self._numbers
        node = self._node((locations, is_read))
        for location in locations if is_new else ():
            ends = (self._node(location), node)
            self._flows[ends[not is_read]].append(ends[is_read])
            if is_read and self._aliasing.pointers.place[location][0] is self._aliasing.outside:
                self._mark(node, DATA)
        return node

    def _read(self, definition: Definition) -> None:
        blocks, branches = definition.function.blocks, self._node((definition, "branches"))
        runs = [self._node((definition, number)) for number in range(len(blocks))]
        entered = self._node((definition, "entered"))
        for number, deciders in _control_dependences([targets_of(block.end) for block in blocks]).items():
            for source in [entered, *(self._node((definition, "exit", decider)) for decider in deciders)]:
                self._decisions[source].append(runs[number])
        for number, block in enumerate(blocks):
            leaving = self._node((definition, "exit", number))
            self._decisions[runs[number]].append(leaving)
            if isinstance(block.end, BranchOp | SwitchOp):
                self._flow(definition, block.end.operands, leaving)
                self._flow(definition, block.end.operands, branches)
            elif isinstance(block.end, ReturnOp):
                self._flow(definition, block.end.operands, self._node((definition, "result")))
            for register, incoming in block.phis:
                node = self._node((definition, register))
                self._flow(definition, [operand for _, operand in incoming], node)
                for source, _ in incoming:
                    self._decisions[self._node((definition, "exit", source))].append(node)
            for operation in block.operations:
                self._operation(definition, operation, runs[number], branches)

    def _operation(self, definition: Definition, operation: Operation, runs: int, branches: int) -> None:
        if isinstance(operation, CallOp):
            self._call(definition, operation, runs, branches)
            return
        if isinstance(operation, (LoadOp, StoreOp)):
            self._access(definition, operation, runs)
            return
        node = self._node((definition, operation.result))
        if isinstance(operation, SelectOp):
            self._flow(definition, [operation.then, operation.otherwise], node)
            self._decide(definition, operation.condition, node)
        else:
            self._flow(definition, operation.operands, node)
        if isinstance(operation, (BinaryOp, MathOp)):
            self._computes.add(node)
        if isinstance(operation, CopyOp) and operation.value is None:
            self._mark(node, DATA)

    def _decide(self, definition: Definition, operand: Operand, node: int) -> None:
        for register in registers_in([operand]):
            self._decisions[self._node((definition, register))].append(node)

    def _access(self, definition: Definition, access: LoadOp | StoreOp, runs: int) -> None:
        locations = self._aliasing.locations(definition, access.address)
        if access.kind == "a":
            locations = frozenset(self._writes.spans(locations, access.size))
        node = memory = self._memory(locations, isinstance(access, LoadOp))
        if isinstance(access, LoadOp):
            node = self._node((definition, access.result))
            self._flows[memory].append(node)
            self._mark(node, 0 if locations else DATA)
        else:
            self._flow(definition, [access.value], node)
            self._decisions[runs].append(node)
            self._mark(node, DATA if access.value is None else 0)
        self._decide(definition, access.address, node)

    def _call(self, definition: Definition, call: CallOp, runs: int, branches: int) -> None:
        aliasing, result = self._aliasing, self._node((definition, call.result or id(call)))
        for callee in aliasing.callees(definition, call):
            for operand, parameter in zip(
                aliasing.passed(definition, call, callee), callee.function.parameters, strict=False
            ):
                self._flow(definition, [operand], self._node((callee, parameter)))
            self._flows[self._node((callee, "result"))].append(result)
            self._decisions[runs].append(self._node((callee, "entered")))
            if callee.function.role != "region":
                self._decisions[self._node((callee, "branches"))].append(branches)
        self._flow(definition, [call.target], branches)
        if aliasing.is_open(definition, call):
            self._mark(result, DATA)
            self._mark(branches, DATA)
        externals = aliasing.externals(definition, call)
        instances = aliasing.instances[definition] if externals else []
        written = frozenset().union(*[self._writes.directly(instance, call) for instance in instances])
        for symbol, effect in externals:
            name = c_name(symbol) or symbol
            if name == "MPI_Bcast":  # every rank holds the same variables, so no value moves between them
                self._decisions[runs].append(self._memory(written, False))
            elif not effect.copies:
                self._flows[result].append(self._memory(written, False))
            self._decisions[runs].append(result)
            self._mark(
                result,
                self._label(
                    effect.source, name, bool(effect.allocates is not None or not (call.result or written))
                ),
            )
            if effect.source is not Source.INPUT:
                self._flow(definition, call.arguments, result)
            if name in MPI_CALLS or effect.fills:
                self._flow(definition, call.arguments, branches)
                for operand in call.arguments if name != symbol else ():
                    self._flows[self._memory(aliasing.locations(definition, operand), True)].append(branches)

    def _label(self, source: Source, name: str, gives_nothing: bool) -> int:
        if source is Source.INPUT:
            self._inputs += 1
            return 8 << self._inputs % _INPUT_BITS
        if source in (Source.RANKS, Source.RANK):
            return RANKS
        return 0 if source is Source.ARGUMENTS or gives_nothing or name == "MPI_Bcast" else DATA

    @cached_property
    def _by_value(self) -> list[int]:
        return self._spread(self._flows, set())

    @cached_property
    def _by_control(self) -> list[int]:
        """Data decides most of a large program, and once that is known the other sources are of no use."""
        edges = self._decisions | {
            node: to + self._decisions.get(node, []) for node, to in self._flows.items()
        }
        data = (node for node, label in self._sources.items() if label & DATA)
        return self._spread(edges, reachable(data, lambda node: edges.get(node, ())))

    def _spread(self, edges: Mapping[int, list[int]], only_data: set[int]) -> list[int]:
        labels = [0] * len(self._numbers)
        for node, label in self._sources.items():
            labels[node] = label
        for node in only_data:
            labels[node] = DATA
        pending = {node for node, label in self._sources.items() if label} - only_data
        while pending:
            following = set()
            for node in sorted(pending):
                label = labels[node] = labels[node] | COMPUTED * (node in self._computes)
                for successor in edges.get(node, ()):
                    if label & ~labels[successor] and successor not in only_data:
                        labels[successor] |= label
                        following.add(successor)
            pending = following
        return labels


def _control_dependences(successors: list[list[int]]) -> dict[int, list[int]]:
    """For each block, those whose branch decides whether it runs."""
    end = len(successors)
    after = immediate_dominators(predecessors_of([*(targets or [end] for targets in successors), []]), end)
    deciders: dict[int, list[int]] = {number: [] for number in range(end)}
    for number, targets in enumerate(successors):
        for block in targets if len(set(targets)) > 1 else ():
            while block not in (after.get(number), end):
                deciders[block].append(number)
                block = after.get(block, end)
    return deciders
