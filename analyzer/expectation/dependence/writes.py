"""The locations that each store, call and loop may write, with all that it calls, as masks of bits.

Some writes show only at a later call: those of other threads where a thread synchronises, and those to the
buffers and by the callbacks that MPI keeps at any call that communicates. They count as that call's.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from scalejudge.analyzer.data.program import Definition
from scalejudge.analyzer.expectation.dependence.aliasing import EVERYTHING, Aliasing, Instance
from scalejudge.analyzer.expectation.dependence.effects import Effect, Source
from scalejudge.analyzer.expectation.dependence.pointers import AllocationSite
from scalejudge.passes.loops import immediate_dominators, reachable_blocks
from scalejudge.passes.operations import CallOp, LoadOp, Operand, Operation, StoreOp
from scalejudge.passes.slicing import targets_of

_CONTAINER_BYTES = 56  # the largest of libstdc++'s
_DESCRIPTOR_BYTES = 48  # every dimension is the first
_MASK_BITS = 1 << 15  # past these, locations share bits, so that memory stays linear


class Writes:
    def __init__(self, aliasing: Aliasing) -> None:
        self.aliasing, self._pointers = aliasing, aliasing.pointers
        self._bits = {location: at % _MASK_BITS for at, location in enumerate(self._pointers.place)}
        self._reachable: dict[frozenset[int], set[int]] = {}
        self._libraries: dict[tuple[Instance, int], set[int]] = {}
        self._touched: dict[int, Touched] = {}
        self._calls: dict[int, int] = {}
        self._whole: dict[Instance, int] = {}
        self.by_threads = self.by_mpi_callbacks = self._kept_by_mpi = 0
        groups = self._callees_first()
        self._summarise(groups)
        self._find_deferred()
        if self.by_threads or self._kept_by_mpi:
            self._summarise(groups)

    def _callees_first(self) -> list[set[Instance]]:
        """In groups that call one another."""
        import networkx  # late, since a cached proof needs none of it

        graph = networkx.DiGraph()
        for instance in (instance for found in self.aliasing.instances.values() for instance in found):
            graph.add_node(instance)
            graph.add_edges_from(
                (instance, to) for callees in instance.callees.values() for to in callees.values()
            )
        components = networkx.condensation(graph)
        order = reversed(list(networkx.topological_sort(components)))
        return [components.nodes[component]["members"] for component in order]

    def _summarise(self, groups: list[set[Instance]]) -> None:
        for members in groups:
            mask = 0
            for instance in members:
                mask |= self.by_all(instance, instance.definition.operations)
                mask |= EVERYTHING * instance.definition.function.catches  # handlers are in no summary
            self._whole.update(dict.fromkeys(members, mask))

    def _find_deferred(self) -> None:
        by_threads = by_callbacks = buffers = 0
        for instance in self._whole:
            for call in instance.definition.calls if instance.externals else ():
                for _, effect in instance.externals.get(id(call), ()):
                    if effect.starts_thread:
                        by_threads |= self.by_all(instance, [call])
                    if effect.keeps:
                        for callee in instance.callees.get(id(call), {}).values():
                            by_callbacks |= self._whole[callee]
                        kept = (call.arguments[at] for at in effect.keeps if at < len(call.arguments))
                        for operand in kept:
                            buffers |= self.mask(self.spans(self.aliasing.targets(instance, operand), None))
        self.by_threads, self.by_mpi_callbacks, self._kept_by_mpi = (
            by_threads,
            by_callbacks,
            by_callbacks | buffers,
        )

    def mask(self, locations: Iterable[int]) -> int:
        mask = 0
        for location in locations:
            mask |= 1 << self._bits[location]
        return mask

    def by_all(self, instance: Instance, operations: Iterable[Operation]) -> int:
        mask = 0
        for operation in operations:
            if isinstance(operation, (StoreOp, CallOp)):
                mask |= self.mask(self.directly(instance, operation))
            if isinstance(operation, CallOp):
                for callee in instance.callees.get(id(operation), {}).values():
                    mask |= self._whole.get(callee, 0)
                externals = instance.externals.get(id(operation), ())
                if instance.is_unresolved(operation) or any(effect.is_opaque for _, effect in externals):
                    return EVERYTHING
                for _, effect in externals:
                    mask |= self.by_threads if effect.synchronises else 0
                    mask |= self._kept_by_mpi if effect.source is Source.RECEIVED else 0
            elif isinstance(operation, LoadOp) and operation.address is None:
                mask |= self.by_threads
        return mask

    def after(self, definition: Definition, call: CallOp, with_earlier_code: bool) -> int:
        """What may be written once a call has returned, up to the end of the program.

        Without `with_earlier_code`, what always precedes the call is left out, though a loop runs it again.
        """
        mask, pending, seen = 0, [(definition, call)], {id(call)}
        for caller, start in pending:
            mask |= self.anywhere(caller, _operations_after(caller, start, with_earlier_code))
            above = [pair for pair in self.aliasing.calls_of.get(caller, ()) if id(pair[1]) not in seen]
            seen.update(id(each) for _, each in above)
            pending += above
        return mask

    def by_call(self, definition: Definition, call: CallOp) -> int:
        if id(call) not in self._calls:
            self._calls[id(call)] = self.anywhere(definition, [call])
        return self._calls[id(call)]

    def by_function(self, instance: Instance) -> int:
        return self._whole[instance]

    def anywhere(self, definition: Definition, operations: list[Operation]) -> int:
        """In any of the function's instances."""
        mask = 0
        for instance in self.aliasing.instances.get(definition, ()):
            mask |= self.by_all(instance, operations)
        return mask

    def directly(self, instance: Instance, operation: StoreOp | CallOp) -> set[int]:
        """The locations that a store or a library writes, without the functions that are called."""
        if isinstance(operation, StoreOp):
            starts = self.aliasing.targets(instance, operation.address)
            return (
                self.spans(starts, operation.size) if operation.size > 8 or operation.kind == "a" else starts
            )
        if (instance, id(operation)) not in self._libraries:
            externals = instance.externals.get(id(operation), ())
            found = (
                self._by_library(instance, operation.arguments, symbol, effect)
                for symbol, effect in externals
            )
            self._libraries[instance, id(operation)] = set().union(*found)
        return self._libraries[instance, id(operation)]

    def _by_library(
        self, instance: Instance, arguments: list[Operand], symbol: str, effect: Effect
    ) -> set[int]:
        def targets(positions: Iterable[int]) -> set[int]:
            given = (arguments[position] for position in positions if position < len(arguments))
            return set().union(*(self.aliasing.targets(instance, operand) for operand in given))

        is_memory = "mem" in symbol and len(arguments) > 2 and isinstance(arguments[2], int)
        length = _CONTAINER_BYTES if effect.is_container else arguments[2] if is_memory else None
        assert length is None or isinstance(length, int)
        found = targets(effect.sets) | self.spans(targets((*effect.fills, *effect.keeps)), length)
        if "SetBounds" in symbol or symbol.endswith("Allocate"):
            found |= self.spans(targets([0]), _DESCRIPTOR_BYTES)
        pending = self.spans(targets(effect.changes), None)
        if effect.is_container and effect.fills:
            pending = set().union(*(self._pointers.targets[location] for location in targets([0])))
        return found | self._reachable_from(frozenset(pending))

    def _reachable_from(self, starts: frozenset[int]) -> set[int]:
        if starts not in self._reachable:
            reached, pending = set[int](), set(starts)
            while pending := pending - reached:
                reached |= pending
                pending = self.spans(set().union(*(self._pointers.targets[at] for at in pending)), None)
            self._reachable[starts] = reached
        return self._reachable[starts]

    def spans(self, starts: Iterable[int], length: int | None) -> set[int]:
        return {
            location
            for site, start in map(self._pointers.place.__getitem__, starts)
            for offset, location in site.fields.items()
            if offset >= start and (length is None or offset < start + length)
        }

    def touched(self, mask: int) -> Touched:
        """A mask in the form that is quick to ask. Not for EVERYTHING."""
        if mask not in self._touched:
            self._touched[mask] = Touched(mask.to_bytes(_MASK_BITS // 8, "little"), self._bits, {})
        return self._touched[mask]


def _operations_after(definition: Definition, call: CallOp, with_earlier_code: bool) -> list[Operation]:
    blocks = definition.function.blocks
    successors = [targets_of(block.end) for block in blocks]
    number, position = next(
        (number, position)
        for number, block in enumerate(blocks)
        for position, operation in enumerate(block.operations)
        if operation is call
    )
    later: set[int] = set()
    for start in successors[number]:
        later |= reachable_blocks(successors, start, set())
    if not with_earlier_code:
        dominators, earlier = immediate_dominators(successors), number
        while earlier:
            later.discard(earlier)
            earlier = dominators[earlier]
    rest = blocks[number].operations[position + 1 :]
    return [*rest, *(operation for each in sorted(later) for operation in blocks[each].operations)]


class Touched(NamedTuple):
    mask: bytes
    bits: dict[int, int]  # of each location
    by_site: dict[AllocationSite, dict[int, int]]

    def _holds(self, location: int) -> bool:
        bit = self.bits.get(location)
        return bit is not None and bool(self.mask[bit >> 3] >> (bit & 7) & 1)

    def fields(self, site: AllocationSite) -> dict[int, int]:
        """The locations, by offset."""
        if site not in self.by_site:
            self.by_site[site] = {at: place for at, place in site.fields.items() if self._holds(place)}
        return self.by_site[site]
