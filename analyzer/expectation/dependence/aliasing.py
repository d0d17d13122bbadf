"""Where each pointer may lead, which functions each call may reach, and what each call may write.

A function is analysed once for all its callers. A small one, such as a wrapper of malloc or of MPI, is
analysed again for each call, so that it does not mix what its callers give it.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from scalejudge.analyzer.data.program import Definition, Program, Symbol
from scalejudge.analyzer.expectation.dependence import effects
from scalejudge.analyzer.expectation.dependence.effects import Effect
from scalejudge.analyzer.expectation.dependence.pointers import AllocationSite, Bounds, Pointers
from scalejudge.passes.loops import reverse_postorder
from scalejudge.passes.operations import (
    PASSES_ON,
    AddressOp,
    BinaryOp,
    CallOp,
    GlobalAddress,
    InsertOp,
    LoadOp,
    LocalOp,
    NameOp,
    Operand,
    Operation,
    PartOp,
    ReturnOp,
    SelectOp,
    StoreOp,
    registers_in,
)
from scalejudge.passes.slicing import targets_of
from scalejudge.passes.structure import reachable

# Operations of a function with all that it calls, up to which each call gets a copy.
MAX_COPIED, MAX_COPIED_FROM_LIBRARY = 60, 600
EVERYTHING = -1  # as a mask of locations
_MAX_RECORD_IN_REGISTERS = 32
_MAX_CALLBACK_PARAMETERS = 6
Writer = tuple[Definition, StoreOp | CallOp]
_Reached = TypeVar("_Reached")


@dataclass(eq=False)
class Instance:
    """A function, for all its callers or for one."""

    definition: Definition
    parameters: list[int]
    result: int
    nodes: dict[str, int] = field(default_factory=dict)  # of the registers that may hold a pointer
    sites: dict[int, AllocationSite] = field(default_factory=dict)  # these three by the id of an operation
    callees: dict[int, dict[Definition, Instance]] = field(default_factory=dict)
    externals: dict[int, list[tuple[str, Effect]]] = field(default_factory=dict)
    open_calls: set[int] = field(default_factory=set)  # through merged memory, so to any escaped function

    def is_unresolved(self, call: CallOp) -> bool:
        """Whether it may reach a function that is not among its callees and externals."""
        return id(call) in self.open_calls or not (id(call) in self.callees or id(call) in self.externals)

    def addresses_written(self, operation: StoreOp | CallOp) -> list[Operand]:
        if isinstance(operation, StoreOp):
            return [operation.address]
        known = (effect for _, effect in self.externals.get(id(operation), ()))
        positions = (
            at for effect in known for at in (*effect.sets, *effect.fills, *effect.changes, *effect.keeps)
        )
        return [operation.arguments[at] for at in positions if at < len(operation.arguments)]


class _Calls(NamedTuple):
    """What a function's calls reach in any of its instances, by the id of the call."""

    callees: dict[int, list[Definition]]
    externals: dict[int, list[tuple[str, Effect]]]
    open_calls: set[int]
    all_callees: list[Definition]


def _by_call(tables: Iterable[Mapping[int, Iterable[_Reached]]]) -> dict[int, list[_Reached]]:
    joined: dict[int, list[_Reached]] = {}
    for table in tables:
        for call, reached in table.items():
            known = joined.setdefault(call, [])
            for each in reached:
                if each not in known:
                    known.append(each)
    return joined


class Aliasing:
    def __init__(self, program: Program, bounds: Bounds) -> None:
        self.program = program
        self.pointers = Pointers(bounds, self._on_merge)
        self.escaped: set[Definition] = (
            set()
        )  # merged memory holds their address, so not all callers are known
        self.instances: dict[Definition, list[Instance]] = {}
        self.outside = AllocationSite(is_flat=True, may_merge=False)
        self.outside_pointer = self.pointers.pointer_to(self.outside)
        self.pointers.store(self.outside_pointer, self.outside_pointer)
        self.shared_by_all: dict[Definition, Instance] = {}
        self._globals: dict[Symbol, AllocationSite] = {}
        self._addresses: dict[tuple[Symbol, int], int] = {}
        self._sizes: dict[Definition, int] = {}
        self._orders: dict[Definition, list[int]] = {}
        self._unread: list[Instance] = []
        self._calls: dict[Definition, _Calls] = {}
        self._writers_of_sets: dict[frozenset[int], list[Writer]] = {}
        self._locations: dict[tuple[Definition, Operand], frozenset[int]] = {}
        self.starters = [self.shared(definition) for definition in program.starters]
        for parameter in self.starters[-1].parameters:
            self.pointers.flow(self.outside_pointer, parameter)
        while self._unread or self.pointers.step():
            if self._unread:
                _Reader(self, self._unread.pop()).read()
        self.pointers.finish()
        tables: list[dict[Any, AllocationSite]] = [
            each.sites for found in self.instances.values() for each in found
        ]
        for sites in (self._globals, *tables):
            sites.update({key: self.pointers.merged_site for key, site in sites.items() if site.is_merged})

    def _on_merge(self, site: AllocationSite) -> None:
        """A call through merged memory leaves its arguments there, and finds its result there."""
        if isinstance(site.owner, tuple) and (definition := self.program.functions.get(site.owner)):
            if effects.is_modelled(definition.function):
                return
            self.escaped.add(definition)
            instance = self.shared(definition)
            for parameter in instance.parameters:
                self.pointers.flow(self.pointers.merged, parameter)
            self.pointers.flow(instance.result, self.pointers.merged)

    def shared(self, definition: Definition) -> Instance:
        if definition not in self.shared_by_all:
            self.shared_by_all[definition] = self._instantiate(definition)
        return self.shared_by_all[definition]

    def _instantiate(self, definition: Definition) -> Instance:
        parameters = [self.pointers.node() for _ in definition.function.parameters]
        instance = Instance(definition, parameters, self.pointers.node())
        self.instances.setdefault(definition, []).append(instance)
        self._unread.append(instance)
        return instance

    def for_call(self, definition: Definition) -> Instance:
        limit = MAX_COPIED_FROM_LIBRARY if definition.function.role == "library" else MAX_COPIED
        return self._instantiate(definition) if self._size(definition) <= limit else self.shared(definition)

    def _size(self, definition: Definition) -> int:
        if definition not in self._sizes:
            self._sizes[definition] = MAX_COPIED_FROM_LIBRARY + 1  # if it reaches itself
            total = 0
            for operation in definition.operations:
                total += not isinstance(operation, NameOp)
                if isinstance(operation, CallOp) and total <= MAX_COPIED_FROM_LIBRARY:
                    # A library may call a function that it is given, as a signal handler gives itself.
                    names = (
                        each[1:] for each in operation.operands if isinstance(each, str) and each[0] == "@"
                    )
                    for symbol in (self.program.resolve(name, definition.module) for name in names):
                        callee = self.program.functions.get(symbol)
                        total += (
                            self._size(callee) if callee and not effects.is_modelled(callee.function) else 0
                        )
                    total += MAX_COPIED_FROM_LIBRARY * len(registers_in([operation.target]))
            self._sizes[definition] = total
        return self._sizes[definition]

    def order(self, definition: Definition) -> list[int]:
        if definition not in self._orders:
            self._orders[definition] = reverse_postorder(
                [targets_of(b.end) for b in definition.function.blocks]
            )
        return self._orders[definition]

    def global_site(self, symbol: Symbol) -> AllocationSite:
        if symbol not in self._globals:
            self._globals[symbol] = AllocationSite(symbol)
            variable, module = self.program.globals.get(symbol, (None, 0))
            if variable is not None and variable.points_to and not self.pointers.is_finished:
                # Tables are short of cells, and their indices are constants that no type tells from fields.
                self._globals[symbol].is_flat = variable.is_constant or symbol[0].startswith("_ZTV")
                self._initialize(self._globals[symbol], variable.points_to, module)
        return self._globals[symbol]

    def _initialize(self, site: AllocationSite, pointees: list[str], module: int) -> None:
        anywhere = self.pointers.node()
        for name in pointees:
            self.pointers.flow(self.address(self.program.resolve(name, module), 0), anywhere)
        self.pointers.watch(site, lambda _, location: self.pointers.flow(anywhere, location))

    def address(self, symbol: Symbol, offset: int) -> int:
        if (symbol, offset) not in self._addresses:
            self._addresses[symbol, offset] = self.pointers.pointer_to(self.global_site(symbol), offset)
        return self._addresses[symbol, offset]

    def node(self, instance: Instance, operand: Operand) -> int | None:
        if type(operand) is str and operand[0] == "%":
            return instance.nodes.get(operand)
        if not isinstance(operand, str | GlobalAddress):
            return None
        name, offset = (operand, 0) if isinstance(operand, str) else (operand.symbol, operand.field_offset)
        return self.address(self.program.resolve(name[1:], instance.definition.module), offset)

    def targets(self, instance: Instance, operand: Operand) -> set[int]:
        node = self.node(instance, operand)
        return set() if node is None else self.pointers.targets[node]

    def locations(self, definition: Definition, operand: Operand) -> frozenset[int]:
        """In any of the function's instances."""
        if (key := (definition, operand)) not in self._locations:
            found = (self.targets(instance, operand) for instance in self.instances.get(definition, ()))
            self._locations[key] = frozenset().union(*found)
        return self._locations[key]

    def callees(self, definition: Definition, call: CallOp) -> list[Definition]:
        return self._of_all_instances(definition).callees.get(id(call), [])

    def is_open(self, definition: Definition, call: CallOp) -> bool:
        return id(call) in self._of_all_instances(definition).open_calls

    def externals(self, definition: Definition, call: CallOp) -> list[tuple[str, Effect]]:
        return self._of_all_instances(definition).externals.get(id(call), [])

    def all_callees(self, definition: Definition) -> list[Definition]:
        return self._of_all_instances(definition).all_callees

    def _of_all_instances(self, definition: Definition) -> _Calls:
        if definition not in self._calls:
            instances = self.instances.get(definition, [])
            every = (callee for each in instances for callees in each.callees.values() for callee in callees)
            self._calls[definition] = _Calls(
                _by_call([each.callees for each in instances]),
                _by_call([each.externals for each in instances]),
                set[int]().union(*(each.open_calls for each in instances)),
                list(dict.fromkeys(every)),
            )
        return self._calls[definition]

    @cached_property
    def calls_of(self) -> dict[Definition, list[tuple[Definition, CallOp]]]:
        callers: dict[Definition, list[tuple[Definition, CallOp]]] = {}
        for definition in self.instances:
            for call in definition.calls:
                for callee in self.callees(definition, call):
                    callers.setdefault(callee, []).append((definition, call))
        return callers

    @cached_property
    def _writers(self) -> dict[int, dict[int, Writer]]:
        writers: dict[int, dict[int, Writer]] = {}
        for definition, instances in self.instances.items():
            operations = [op for op in definition.operations if isinstance(op, StoreOp | CallOp)]
            for instance, operation in ((instance, op) for instance in instances for op in operations):
                for address in instance.addresses_written(operation):
                    for location in self.targets(instance, address):
                        writers.setdefault(location, {})[id(operation)] = definition, operation
        return writers

    def writers(self, locations: Iterable[int]) -> list[Writer]:
        """The stores to these, and the library calls that are given them as outputs."""
        if (key := frozenset(locations)) not in self._writers_of_sets:
            found: dict[int, Writer] = {}
            for location in sorted(key):
                found.update(self._writers.get(location, {}))
            self._writers_of_sets[key] = list(found.values())
        return self._writers_of_sets[key]

    @cached_property
    def _originals(self) -> dict[int, list[int]]:
        originals: dict[int, list[int]] = {}
        for source, to in self.pointers.copied:
            originals.setdefault(to, []).append(source)
        return originals

    def with_originals(self, locations: Iterable[int]) -> set[int]:
        """Also those whose values a block copy may have brought here."""
        return reachable(locations, lambda location: self._originals.get(location, ()))

    def passed(self, definition: Definition, call: CallOp, callee: Definition) -> list[Operand]:
        """The arguments by the callee's parameters, also where a library makes the call."""
        for _, effect in self.externals(definition, call):
            if effect.callbacks or effect.keeps:
                return []
            if effect.calls:
                return [*[None] * effect.calls[2], *call.arguments[effect.calls[1] :]]
        return list(call.arguments) if len(call.arguments) >= len(callee.function.parameters) else []


class _Reader:
    """States the constraints of one instance."""

    def __init__(self, aliasing: Aliasing, instance: Instance) -> None:
        self._aliasing, self._instance, self._pointers = aliasing, instance, aliasing.pointers
        self._nodes = instance.nodes
        # A record in a register, as the places that it was loaded from and the values put into it.
        self._records: dict[str, list[tuple[int, int | None, int]]] = {}

    def read(self) -> None:
        instance, pointers, nodes = self._instance, self._pointers, self._nodes
        function = instance.definition.function
        nodes.update(zip(function.parameters, instance.parameters, strict=True))
        blocks = [function.blocks[number] for number in self._aliasing.order(instance.definition)]
        for block in blocks:
            nodes.update((register, pointers.node()) for register, _ in block.phis)
            for operation in block.operations:
                if (node := self._operation(operation)) is not None and operation.result:
                    nodes[operation.result] = node
            if isinstance(block.end, ReturnOp):
                self._flow(block.end.value, instance.result)
        for register, incoming in (phi for block in blocks for phi in block.phis):
            for _, operand in incoming:
                self._flow(operand, nodes[register])

    def _node(self, operand: Operand) -> int | None:
        """A record counts as all the pointers in it."""
        if type(operand) is str and operand in self._records and operand not in self._nodes:
            whole = self._nodes[operand] = self._pointers.node()
            for _, size, node in self._records[operand]:
                offsets = range(0, min(size or 0, _MAX_RECORD_IN_REGISTERS), 8)
                for part in [self._pointers.loaded(self._shifted(node, at)) for at in offsets] or [node]:
                    self._pointers.flow(part, whole)
        return self._aliasing.node(self._instance, operand)

    def _flow(self, operand: Operand, to: int) -> None:
        if (node := self._node(operand)) is not None:
            self._pointers.flow(node, to)

    def _shifted(self, node: int, offset: int) -> int:
        return self._pointers.shifted(node, offset) if offset else node

    def _operation(self, operation: Operation) -> int | None:
        pointers = self._pointers
        if isinstance(operation, PASSES_ON):
            return self._node(operation.value)
        if isinstance(operation, AddressOp):
            base = self._node(operation.base)
            return None if base is None else self._shifted(base, operation.field_offset)
        if isinstance(operation, LoadOp):
            address = self._node(operation.address)
            if address is not None and operation.kind == "a":
                self._records[operation.result] = [(0, operation.size, address)]
            is_wide = operation.kind == "p" or (operation.size, operation.kind) == (8, "i")
            return pointers.loaded(address) if address is not None and is_wide else None
        if isinstance(operation, BinaryOp):
            aligns = operation.opcode in ("add", "and", "or") and operation.type in ("i64", "")
            return self._node(operation.left) if aligns else None
        if isinstance(operation, StoreOp):
            self._store(operation.address, operation.value, operation.size, operation.kind)
        elif isinstance(operation, CallOp):
            return self._call(operation)
        elif isinstance(operation, LocalOp):
            site = self._instance.sites[id(operation)] = AllocationSite(self._instance.definition)
            return pointers.pointer_to(site)
        elif isinstance(operation, PartOp):
            return self._node(operation.record)
        elif isinstance(operation, InsertOp):
            self._insert(operation.result, operation.record, operation.value, operation.offset)
        elif isinstance(operation, SelectOp):
            either = pointers.node()
            self._flow(operation.then, either)
            self._flow(operation.otherwise, either)
            return either
        return None

    def _insert(self, result: str, whole: Operand, value: Operand, offset: int) -> None:
        def parts(operand: Operand) -> list[tuple[int, int | None, int]]:
            if isinstance(operand, str) and operand in self._records:
                return self._records[operand]
            return [] if (node := self._node(operand)) is None else [(0, None, node)]

        self._records[result] = [
            *parts(whole),
            *((offset + at, size, node) for at, size, node in parts(value)),
        ]

    def _store(self, target: Operand, value: Operand, size: int, kind: str) -> None:
        address, pointers = self._node(target), self._pointers
        if address is None or kind == "f" or size < 8:
            return
        if isinstance(value, str) and value in self._records:
            for at, length, node in self._records[value]:
                if length is None:
                    pointers.store(self._shifted(address, at), node)
                else:
                    pointers.copy(self._shifted(address, at), node, length)
        elif (whole := self._node(value)) is not None:
            for at in range(0, min(size, _MAX_RECORD_IN_REGISTERS), 8):
                pointers.store(self._shifted(address, at), whole)

    def _call(self, call: CallOp) -> int:
        arguments, result = [self._node(operand) for operand in call.arguments], self._pointers.node()
        self._call_pointer(call, call.target, arguments, result, True)
        return result

    def _call_pointer(
        self, call: CallOp, target: Operand, arguments: list[int | None], result: int, is_exact: bool
    ) -> None:
        aliasing, pointers = self._aliasing, self._pointers
        if isinstance(target, str) and target[0] == "@":
            symbol = aliasing.program.resolve(target[1:], self._instance.definition.module)
            self._call_symbol(call, symbol, arguments, result, is_direct=True)
            return

        def call_each(locations: Iterable[int]) -> None:
            for site, _ in map(pointers.place.__getitem__, sorted(locations)):
                symbol: Any = site.owner
                if site is pointers.merged_site or site.is_merged:
                    self._call_escaped(call, arguments, result)
                    continue
                if not isinstance(symbol, tuple) or symbol in aliasing.program.globals:
                    continue
                callee = aliasing.program.functions.get(symbol)
                if callee is None or not is_exact or len(callee.function.parameters) == len(arguments):
                    self._call_symbol(call, symbol, arguments, result, is_direct=False)

        if (node := self._node(target)) is not None:
            pointers.for_targets(node, call_each)

    def _call_escaped(self, call: CallOp, arguments: list[int | None], result: int) -> None:
        self._instance.open_calls.add(id(call))
        for argument in arguments:
            if argument is not None:
                self._pointers.flow(argument, self._pointers.merged)
        self._pointers.flow(self._pointers.merged, result)

    def _call_symbol(
        self, call: CallOp, symbol: Symbol, arguments: list[int | None], result: int, is_direct: bool
    ) -> None:
        aliasing, pointers = self._aliasing, self._pointers
        definition = aliasing.program.functions.get(symbol)
        if definition is None or effects.is_modelled(definition.function):
            function = definition.function if definition else None
            effect = (
                effects.effect_of_model(function)
                if function
                else effects.effect_of(symbol[0], len(arguments))
            )
            known = self._instance.externals.setdefault(id(call), [])
            if (symbol[0], effect) not in known:
                known.append((symbol[0], effect))
                self._external(call, effect, arguments, result)
            return
        callees = self._instance.callees.setdefault(id(call), {})
        if definition not in callees:
            callee = callees[definition] = (aliasing.for_call if is_direct else aliasing.shared)(definition)
            for argument, parameter in zip(arguments, callee.parameters, strict=False):
                if argument is not None:
                    pointers.flow(argument, parameter)
            pointers.flow(callee.result, result)

    def _external(self, call: CallOp, effect: Effect, arguments: list[int | None], result: int) -> None:
        pointers, given = self._pointers, dict(enumerate(arguments))
        first = given.get(0)
        if effect.allocates is not None or effect.is_container:
            site = self._instance.sites[id(call)] = AllocationSite(is_flat=effect.is_container)
            made = pointers.pointer_to(site)
            if effect.allocates == -1:
                pointers.flow(made, result)
            elif (holder := given.get(effect.allocates or 0)) is not None and (
                effect.sets or effect.fills or effect.changes
            ):
                pointers.store(holder, made)
        if effect.is_container and first is not None:
            elements = pointers.loaded(first)
            pointers.flow(elements, result)
            for argument in filter(None, arguments[1:]):
                pointers.copy(elements, argument, _MAX_RECORD_IN_REGISTERS)
        elif first is not None and effect.size[:1] != (0,):  # as realloc, strchr and streams do
            pointers.flow(first, result)
        if effect.callbacks or effect.keeps:
            self._call_back(call, effect, arguments, result)
        if effect.allocates is None and not effect.is_container:
            pointers.flow(self._aliasing.outside_pointer, result)
        if effect.copies:
            to, source = given.get(effect.copies[0]), given.get(effect.copies[1])
            length = None if effect.copies[2] is None else call.arguments[effect.copies[2]]
            if to is not None and source is not None:
                pointers.copy(to, source, length if isinstance(length, int) else None)
        if effect.calls:
            position, start, parameter = effect.calls
            passed = [*[None] * parameter, *arguments[start:]]
            self._call_pointer(call, call.arguments[position], passed, pointers.node(), False)
        if effect.is_opaque:
            for operand in filter(self._is_function, call.arguments):
                self._call_pointer(call, operand, [], pointers.node(), False)

    def _call_back(self, call: CallOp, effect: Effect, arguments: list[int | None], result: int) -> None:
        """Any argument of the library's may reach any parameter of the function, or be its result."""
        given = self._pointers.node()
        for argument in filter(None, arguments if effect.callbacks else ()):
            self._pointers.flow(argument, given)
        self._pointers.flow(given, result)
        for position in (*effect.callbacks, *effect.keeps):
            for operand in call.arguments[position : position + 1]:
                is_buffer = isinstance(operand, str) and operand[0] == "@" and not self._is_function(operand)
                if not is_buffer:
                    passed: list[int | None] = [given] * _MAX_CALLBACK_PARAMETERS
                    self._call_pointer(call, operand, passed, self._pointers.node(), False)

    def _is_function(self, operand: Operand) -> bool:
        program, module = self._aliasing.program, self._instance.definition.module
        return isinstance(operand, str) and program.resolve(operand[1:], module) in program.functions
