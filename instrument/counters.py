"""Inserts counters into the compiler's own unoptimised IR, against runtime/scalejudge.h.

Counts gather in locals, which the optimiser turns into closed forms, and reach memory only before a call
that may not return, after a loop nest, and on return.
"""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass

from scalejudge.instrument.handover import Handover
from scalejudge.instrument.interface import (
    BLOCKS,
    COUNTDOWN,
    FIRST_LOOP,
    HELPER_BLOCKS,
    WITH_NOTHING,
    Description,
    Interface,
    Kind,
)
from scalejudge.instrument.placement import Placement
from scalejudge.passes import libraries
from scalejudge.passes.loops import predecessors_of
from scalejudge.passes.structure import Shape, Structure
from scalejudge.passes.summarize import tests_last
from scalejudge.passes.text import Call, Function

_FIRST_IN_BLOCK = re.compile(r"  \S+ = (phi|landingpad) ")
_CALLER, _NODE, _BLOCKS = "%sj.caller", "%sj.node", "%sj.blocks"


@dataclass(frozen=True)
class InsertCounters:
    summary: str  # encoded; it travels in the object file
    is_simulated: bool = False
    times_every_region: bool = False

    def apply(self, structure: Structure) -> str:
        module = structure.module
        interface, placement = (
            Interface(module, self.is_simulated),
            Placement(structure, self.times_every_region),
        )
        handover = Handover(structure, interface)
        kind, constructor = interface.constructor()
        lines = []
        for item in module.items:
            if isinstance(item, Function):
                lines += _function_lines(item, interface, placement, handover)
            elif item.startswith("@llvm.global_ctors = ") and (
                listed := re.search(r"\[(\d+) x .*?\] \[", item)
            ):
                count = f"[{int(listed[1]) + 1} x {kind}]"
                lines.append(f"{item[: listed.start()]}{count} [{kind} {constructor}, {item[listed.end() :]}")
            else:
                lines.append(item)
        if "llvm.global_ctors" not in module.globals:
            lines.append(f"@llvm.global_ctors = appending global [1 x {kind}] [{kind} {constructor}]")
        text = "\n".join([*lines, *interface.definitions(self.summary), ""])
        if "pthread_create" in module.functions or " @pthread_create(" not in text:
            return text
        return re.sub(r" @pthread_create\b(?![.$])", " @scalejudge_pthread_create", text)


def _function_lines(
    function: Function, interface: Interface, placement: Placement, handover: Handover
) -> list[str]:
    shape = placement.structure.shapes.get(function.name)
    attributes = placement.structure.module.attributes_of(function.heading)
    counters = None
    if shape and not placement.folded_blocks(shape) and not re.search("naked|coroutine", attributes):
        counters = _FunctionCounters(shape, interface, placement, handover)
    lines = [handover.heading(function)]
    for number, block in enumerate(function.blocks):
        lines.append(block.heading)
        lines += counters.block_lines(number) if counters else block.instructions
    return [*lines, "}"]


class _FunctionCounters:
    def __init__(self, shape: Shape, interface: Interface, placement: Placement, handover: Handover) -> None:
        self._shape, self._function, self._structure = shape, shape.function, placement.structure
        self._interface, self._placement, self._handover = interface, placement, handover
        has_node = shape.role in ("region", "part")
        self._region = placement.describe(self._structure.shapes[shape.owner]) if has_node else None
        self._node = _NODE if has_node else _CALLER
        self._tag = interface.tag(self._region.key if self._region else "helpers")
        self._temporaries = 0
        self._locals = [_BLOCKS]
        self._phis: dict[int, list[str]] = defaultdict(list)
        self._at_start: dict[int, list[str]] = defaultdict(list)
        self._at_end: dict[int, list[str]] = defaultdict(list)
        self._weights = placement.block_weights(shape)
        if self._region:
            self._weights[0] -= self._region.blocks_per_visit if shape.role == "region" else 0
            self._count_loops(self._region)
        self._blocks = [self._rewrite(number) for number in range(len(self._function.blocks))]

    def block_lines(self, number: int) -> list[str]:
        instructions = self._function.blocks[number].instructions
        first = next(at for at, text in enumerate(instructions) if not _FIRST_IN_BLOCK.match(text))
        body = self._blocks[number]
        if number:
            return [*self._phis[number], *body[:first], *self._at_start[number], *body[first:]]
        # Inlining a step splits the block, and only the first block's allocations are fixed ones.
        calls = self._function.blocks[0].calls
        first_call = min((at for at, call in calls.items() if "llvm.dbg" not in call.target), default=None)
        allocations = [at + 1 for at, text in enumerate(instructions[:first_call]) if " = alloca " in text]
        first = max(allocations, default=0)
        return [*body[:first], *self._prologue(), *self._at_start[0], *body[first:]]

    def _fresh(self) -> str:
        self._temporaries += 1
        return f"%sj.{self._temporaries}"

    def _add(self, counter: str | int, amount: int | str, node: str = "", tag: str = "") -> list[str]:
        """To a local, or to a word of a node. The sum is in the register that the last line but one sets."""
        if amount == 0:
            return []
        name, word, lines = self._fresh(), self._interface.word, []
        if isinstance(counter, int):
            lines.append(
                f"  {name}.at = getelementptr inbounds i64, {word} {node or self._node}, i64 {counter}"
            )
            counter, tag = f"{name}.at", tag or self._tag
        return [
            *lines,
            f"  {name}.old = load i64, {word} {counter}, align 8{tag}",
            f"  {name} = add i64 {name}.old, {amount}",
            f"  store i64 {name}, {word} {counter}, align 8{tag}",
        ]

    def _flush(self, local: str, counter: int) -> list[str]:
        pending, word = self._fresh(), self._interface.word
        return [
            f"  {pending} = load i64, {word} {local}, align 8",
            *self._add(counter, pending),
            f"  store i64 0, {word} {local}, align 8",
        ]

    def _flush_blocks(self) -> list[str]:
        return self._flush(_BLOCKS, BLOCKS if self._region else HELPER_BLOCKS)

    def _begin(self, region: Description, parent: str, node: str, lookup: str = "sj.child") -> list[str]:
        interface = self._interface
        lines = [interface.call(lookup, parent, interface.descriptor(region), result=node)]
        lines += self._add(COUNTDOWN, -1, node, interface.tag(region.key))
        if region.kind != Kind.BRIEF:
            lines.append(f"  call void @sj.begin({interface.word} {node}, i64 {lines[-2].split()[0]})")
        return lines if region.is_leaf else [*lines, interface.set_current(node)]

    def _end(self, region: Description, parent: str, node: str) -> list[str]:
        interface, name = self._interface, self._fresh()
        timing = [
            f"  {name}.at = getelementptr inbounds i64, {interface.word} {node}, i64 {COUNTDOWN}",
            f"  {name} = load i64, {interface.word} {name}.at, align 8{interface.tag(region.key)}",
            f"  call void @sj.end({interface.word} {node}, i64 {name})",
        ]
        return timing * (region.kind != Kind.BRIEF) + [interface.set_current(parent)] * (not region.is_leaf)

    def _prologue(self) -> list[str]:
        interface, region = self._interface, self._region
        lines = [f"  {name} = alloca i64, align 8" for name in self._locals]
        lines += [f"  store i64 0, {interface.word} {name}, align 8" for name in self._locals]
        lines += [*self._handover.on_entry(self._function), interface.load_current(_CALLER)]
        if region is None:
            return lines
        if self._shape.role == "part":
            fetch, origin = self._handover.origin(self._shape, _CALLER)
            return [
                *lines,
                *fetch,
                interface.call("scalejudge_join", interface.descriptor(region), origin, result=_NODE),
            ]
        # As a call of a pure function, the look-up leaves the loop that this function is inlined into.
        lookup = "scalejudge_find" if self._placement.is_likely_inlined(self._shape) else "sj.child"
        return lines + self._begin(region, _CALLER, _NODE, lookup)

    def _epilogue(self) -> list[str]:
        lines = self._flush_blocks()
        if self._shape.role == "part":
            return [*lines, self._interface.call("scalejudge_part", _CALLER)]
        return lines + self._end(self._region, _CALLER, _NODE) if self._region else lines

    def _count_loops(self, region: Description) -> None:
        blocks, successors = self._function.blocks, self._function.successors
        predecessors = predecessors_of(successors)
        loops, escaping = self._shape.forest.loops, self._placement.escaping_blocks(self._shape)
        for number, loop in enumerate(loops, self._shape.first_loop):
            per_trip, entered_with = region.loops[number]
            words = [FIRST_LOOP + 2 * number + which for which in (0, 1)]
            counters: list[str | int] = list(words)
            if escaping.isdisjoint(loop.blocks):
                local = [f"%sj.local.{word}" for word in words]
                counters, nest = list(local), loop
                kept = list(zip(local, words, strict=True))[entered_with != WITH_NOTHING :]
                self._locals += [name for name, _ in kept]
                while nest.parent is not None and escaping.isdisjoint(loops[nest.parent].blocks):
                    nest = loops[nest.parent]
                for after in sorted({target for n in nest.blocks for target in successors[n]} - nest.blocks):
                    self._at_start[after][:0] = [line for pair in kept for line in self._flush(*pair)]
            entries, trips = counters
            self._at_start[loop.header] += self._add(trips, 1)
            self._weights[loop.header] -= per_trip
            # A loop that tests first passes its header once more than its body.
            surplus = int(not tests_last(loop, successors, self._shape))
            on_entry = [
                (entries, int(entered_with == WITH_NOTHING)),
                (trips, -surplus),
                (_BLOCKS, surplus * per_trip),
            ]
            sources = predecessors[loop.header]
            outside = [source for source in sources if source not in loop.blocks]
            for counter, amount in on_entry:
                if all(len(successors[source]) == 1 for source in outside):
                    for source in outside:
                        self._at_end[source] += self._add(counter, amount)
                elif amount:
                    edges = ", ".join(f"[ {amount * (s in outside)}, %{blocks[s].label} ]" for s in sources)
                    self._phis[loop.header].append(f"  {(chosen := self._fresh())} = phi i64 {edges}")
                    self._at_start[loop.header] += self._add(counter, chosen)

    def _restore(self) -> str:
        return self._interface.call("sj.restore", self._node)

    def _rewrite(self, number: int) -> list[str]:
        block = self._function.blocks[number]
        self._at_start[number] += self._add(_BLOCKS, self._weights[number])
        lines: list[str] = []
        has_left = False
        for position, text in enumerate(block.instructions):
            if position == len(block.instructions) - 1:
                lines += self._at_end[number]
            if "musttail call " in text:
                lines += self._epilogue()
                has_left = True
            elif call := block.calls.get(position):
                lines += self._around(call, number)
                continue
            elif text.startswith(("  ret ", "  resume ")) and not has_left:
                lines += self._epilogue()
            elif " = landingpad " in text and (
                not self._region.is_leaf if self._region else " catch " in text
            ):
                self._at_start[number].append(self._restore())
            lines.append(text)
        return lines

    def _around(self, call: Call, number: int) -> list[str]:
        callee, interface = call.callee or "", self._interface
        if callee.startswith("llvm.") and not callee.startswith("llvm.mem"):
            return [call.text]
        lines = self._flush_blocks() if self._placement.may_not_return(call) else []
        if replacement := self._handover.rewrite(call, self._node, self._fresh()):
            return lines + replacement
        is_invoke = " unwind label " in call.text
        if name := self._structure.costed_name(call):
            is_leaf = libraries.memory_routine(callee) is not None and not is_invoke
            region, node = Description(name, Kind.LIBRARY, is_leaf=is_leaf), self._fresh()
            lines += self._begin(region, self._node, node)
            if is_leaf:
                return [*lines, call.text, *self._end(region, self._node, node)]
        elif self._region and callee and not self._structure.callee(call) and not libraries.is_system(callee):
            lines.append(
                interface.call("sj.call_out", interface.descriptor(Description(callee, Kind.LIBRARY)))
            )
        elif "setjmp" not in callee:
            return [*lines, call.text]
        if is_invoke:
            self._at_start[self._function.successors[number][0]].append(self._restore())
        return [*lines, call.text, *[self._restore()] * (not is_invoke)]
