"""Allocates, copies and reorders memory, for the models of all languages."""

from __future__ import annotations

from scalejudge.analyzer.expectation.libraries.machine import Machine
from scalejudge.analyzer.expectation.state.contents import EMPTY, FRESH, Contents
from scalejudge.analyzer.expectation.state.control import Invocation
from scalejudge.analyzer.expectation.state.memory import places
from scalejudge.analyzer.expectation.state.work import WorkSite
from scalejudge.analyzer.expectation.symbolic.algebra import Poly
from scalejudge.analyzer.expectation.symbolic.values import Object, targets_of, unknown

MAX_OBJECTS_A_SITE = 12


class Heap:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._allocated: dict[tuple[WorkSite, WorkSite], list[Object]] = {}

    def allocate(self, call: Invocation) -> Poly:
        made = self._allocated.setdefault((call.site, call.frame.caller), [])
        if "heap" not in call.context:
            call.context["heap"] = Object("allocated memory") if len(made) <= MAX_OBJECTS_A_SITE else made[-1]
            made += [call.context["heap"]] if len(made) <= MAX_OBJECTS_A_SITE else []
        target = call.context["heap"]
        instance = call.frame.instance
        if len(made) <= MAX_OBJECTS_A_SITE:
            target.site = instance and instance.sites.get(id(call.operation))
        if call.name not in ("malloc", "calloc") and not call.name.startswith("_Zn"):
            target.history.lose(affects=lambda cell: call.name in ("realloc", "strdup"))
        size = (call[0] * call[1]).constant if call.name == "calloc" else None
        if call.name in ("malloc", "calloc", "realloc") or call.name.startswith("_Zn"):
            asked = call[0] * call[1] if call.name == "calloc" else call[call.name == "realloc"]
            self._machine.conditions.note("memory", "the allocation", asked, call.site)
            if (
                len(made) <= MAX_OBJECTS_A_SITE
                and isinstance(asked.constant, int)
                and not self._machine.loops
            ):
                target.size = asked.constant or None
        if call.name == "realloc":
            for old in targets_of(call[0]):
                self._machine.memory.note_pointers(target, None, self._machine.memory.pointees(old))
        if (
            len(made) > MAX_OBJECTS_A_SITE and target is made[-1]
        ):  # it stands for many, so nothing in it is exact
            self._machine.allocate(target, EMPTY)
            return unknown("allocated memory", frozenset({target}))
        is_unset = call.name == "malloc" or call.name.startswith("_Zn")
        return self._machine.allocate(
            target, Contents({}, range(size)) if isinstance(size, int) else FRESH if is_unset else EMPTY
        )

    def copy(self, to: Poly, source: Poly, length: Poly) -> None:
        machine, size = self._machine, length.constant
        if isinstance(size, int):
            machine.bindings.after_writing(machine.memory, places(source), size)
        machine.memory.copy(to, source, length)
        if isinstance(size, int):
            machine.bindings.after_writing(machine.memory, places(to), size)

    def shuffle_elements(self, pointer: Poly) -> None:
        memory = self._machine.memory
        memory.havoc_range(pointer, unknown())
        for target in targets_of(pointer):
            memory.note_pointers(target, None, memory.pointees(target))
