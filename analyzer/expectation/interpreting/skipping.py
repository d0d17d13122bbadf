"""What is left to say of code that is not interpreted: what it may write, and which regions it may call."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import cache

from scalejudge.analyzer.expectation.dependence.aliasing import EVERYTHING, Instance
from scalejudge.analyzer.expectation.interpreting.execution import Execution
from scalejudge.analyzer.expectation.state.contents import END
from scalejudge.analyzer.expectation.state.control import Frame
from scalejudge.analyzer.expectation.symbolic.values import Object, interned
from scalejudge.passes import libraries
from scalejudge.passes.operations import CallOp, Operand, Operation


def _by_site(objects: list[Object]) -> dict[object, list[Object]]:
    found: dict[object, list[Object]] = {}
    for target in objects:
        found.setdefault(target.site, []).append(target)
    return found


class Skipping:
    def __init__(self, machine: Execution) -> None:
        self._machine, self._writes, self._aliasing = machine, machine.writes, machine.writes.aliasing
        # Version 1 does not tell fields from elements, so there a mask could miss a write.
        self._is_typed = all(module.version > 1 for module in machine.program.modules)
        self._below: dict[Instance, frozenset[str] | None] = {}
        self._globals: dict[int, list[Object]] = {}
        self._interned_sites: dict[frozenset[object], frozenset[object]] = {}
        self._held_at: dict[int, frozenset[object]] = {}

    def havoc(
        self, frame: Frame, operations: list[Operation] | None, roots: Iterable[Object], reason: str
    ) -> list[Object]:
        """Havocs what the operations may write; with None, everything. Gives what they can reach."""
        if frame.instance is None or operations is None:
            return self.havoc_locations(EVERYTHING, roots, reason)
        return self.havoc_locations(self._writes.by_all(frame.instance, operations), roots, reason)

    def havoc_locations(self, mask: int, roots: Iterable[Object], reason: str) -> list[Object]:
        """In the globals and all that the roots lead to."""
        machine, memory, outside = self._machine, self._machine.memory, self._machine.outside
        mask = mask if self._is_typed else EVERYTHING
        touched = None if mask == EVERYTHING else self._writes.touched(mask)
        if mask not in self._globals:
            self._globals[mask] = [
                machine.global_object(symbol)
                for symbol in machine.program.globals
                if touched is None or touched.fields(self._aliasing.global_site(symbol))
            ]
        reached = memory.reachable([outside, *roots, *self._globals[mask], *machine.globals_with_pointers()])
        machine.steps += 2 * len(reached)
        by_site, held = _by_site(reached), dict[frozenset[object], frozenset[Object]]()
        for target in (target for target in reached if not target.is_constant):
            if (site := target.site) is None or touched is None:
                memory.havoc(target, range(END), reason=reason)
                memory.note_pointers(target, None, {outside})
            elif fields := touched.fields(site):
                cells = memory.contents(target).cells
                # An offset that is no field's lies in some array of the object.
                memory.havoc_cells(
                    target, [at for at in cells if at in fields or at not in site.fields], reason
                )
                for offset, location in fields.items():
                    if sites := self._sites_held_at(location):
                        if sites not in held:
                            held[sites] = self._among(by_site, sites)
                        memory.note_pointers(target, offset if offset in cells else None, held[sites])
        return reached

    def _sites(self, locations: set[int]) -> frozenset[object]:
        sites = frozenset(self._aliasing.pointers.place[location][0] for location in locations)
        return self._interned_sites.setdefault(sites, sites)

    def _sites_held_at(self, location: int) -> frozenset[object]:
        if location not in self._held_at:
            self._held_at[location] = self._sites(self._aliasing.pointers.targets[location])
        return self._held_at[location]

    def _among(self, objects: Mapping[object, list[Object]], sites: frozenset[object]) -> frozenset[Object]:
        found = [target for site in sites.intersection(objects) for target in objects[site]]
        return interned(frozenset([*found, self._machine.outside] if sites else ()))

    def pointees(self, frame: Frame, reached: list[Object]) -> Callable[[Operand], frozenset[Object]]:
        """Of the objects that skipped code could reach, those that each of its results may point into."""
        if (instance := frame.instance) is None or not self._is_typed:
            every = frozenset(reached)
            return lambda operand: every
        by_site, unplaced = _by_site(reached), [target for target in reached if target.site is None]

        @cache
        def at(sites: frozenset[object]) -> frozenset[Object]:
            return self._among(by_site, sites).union(unplaced if sites else ())

        return lambda operand: at(self._sites(self._aliasing.targets(instance, operand)))

    def regions_below(
        self, instance: Instance | None, operations: Iterable[Operation]
    ) -> frozenset[str] | None:
        """The keys of the regions that these calls may open first. None if that may be any."""
        if instance is None:
            return None
        keys: set[str] = set()
        for call in (operation for operation in operations if isinstance(operation, CallOp)):
            callees, externals = instance.callees.get(id(call), {}), instance.externals.get(id(call), [])
            if instance.is_unresolved(call):
                return None
            for symbol, _ in externals:
                keys.add(libraries.costed_name(symbol, None) or libraries.plain_name(symbol))
            for definition, callee in callees.items():
                if definition.function.role == "region":
                    keys.add(definition.function.key)
                    continue
                if callee not in self._below:
                    self._below[callee] = frozenset()
                    self._below[callee] = self.regions_below(callee, definition.operations)
                if (below := self._below[callee]) is None:
                    return None
                keys |= below
        return frozenset(keys)
