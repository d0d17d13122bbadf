"""Inserts counters into the compiler's own unoptimised IR, against runtime/scalejudge.h.

Counts gather in locals, which the optimiser turns into closed forms, and reach memory only before a call
that may not return, after a loop nest, and on return.
"""

from __future__ import annotations

import re
from collections import defaultdict
from typing import NamedTuple

from scalejudge.instrument import debug_free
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
from scalejudge.instrument.resources import Resources
from scalejudge.instrument.sizes import SizeRecording
from scalejudge.instrument.tail_calls import find_tail, only_returns
from scalejudge.passes import libraries
from scalejudge.passes.counted_loops import own_counter, starts_at_constant
from scalejudge.passes.loops import NaturalLoop
from scalejudge.passes.probes import Probes, find_probes
from scalejudge.passes.sizes import Instruction
from scalejudge.passes.structure import ModuleStructure, Shape, tests_last
from scalejudge.passes.text import IrCall, IrFunction, Module

_FIRST_IN_BLOCK = re.compile(r"  \S+ = (phi|landingpad) ")
_CALLER, _NODE, _BLOCKS = "%sj.caller", "%sj.node", "%sj.blocks"
_RECURSIVE_COUNTDOWN = 1 << 60


class InsertCounters(NamedTuple):
    summary: str | None  # encoded; it travels in the object file. None leaves a section for it
    is_simulated: bool = False
    times_every_region: bool = False
    keeps_debug_info: bool = True

    def apply(self, structure: ModuleStructure) -> str:
        module = structure.module
        interface, placement = (
            Interface(module, self.is_simulated),
            Placement(structure, self.times_every_region),
        )
        handover, resources = Handover(placement, interface), Resources(structure, interface)
        kind, constructor = interface.constructor()
        lines: list[str] = []
        for item in module.items:
            if isinstance(item, IrFunction):
                counted = _function_lines(item, interface, placement, handover)
                text = "\n".join(resources.noted(structure.shapes.get(item.name), counted))
                lines.append(text if self.keeps_debug_info else debug_free.function_text(text))
            elif item.startswith("@llvm.global_ctors = ") and (
                listed := re.search(r"\[(\d+) x .*?\] \[", item)
            ):
                count = f"[{int(listed[1]) + 1} x {kind}]"
                lines.append(f"{item[: listed.start()]}{count} [{kind} {constructor}, {item[listed.end() :]}")
            elif line := item if self.keeps_debug_info else debug_free.line_of_module(item, module):
                lines.append(line)
        if "llvm.global_ctors" not in module.globals:
            lines.append(f"@llvm.global_ctors = appending global [1 x {kind}] [{kind} {constructor}]")
        definitions = interface.definitions(self.summary, _exported(module))
        text = "\n".join([*lines, *resources.definitions(), *definitions, ""])
        if "pthread_create" in module.functions or " @pthread_create(" not in text:
            return text
        return re.sub(r" @pthread_create\b(?![.$])", " @scalejudge_pthread_create", text)


def _exported(module: Module) -> list[str]:
    """Not inline functions, since a file that calls one has its own copy."""
    functions = (
        name
        for name, function in module.functions.items()
        if not function.is_local and function.linkage not in ("linkonce_odr", "available_externally")
    )
    return [*functions, *module.aliases]


def _function_lines(
    function: IrFunction, interface: Interface, placement: Placement, handover: Handover
) -> list[str]:
    shape = placement.structure.shapes.get(function.name)
    counters = None
    if shape and placement.has_counters(shape):
        counters = _FunctionCounters(shape, interface, placement, handover)
    recorded = find_probes(shape) if shape and not counters else {}
    lines = [handover.heading(function)]
    for number, block in enumerate(function.blocks):
        lines.append(block.heading)
        if counters:
            lines += counters.block_lines(number)
            continue
        for position, text in enumerate(block.instructions):
            lines += [text, *_record(recorded, number, position, interface)]
    return [*lines, "}"]


def _record(recorded: Probes, number: int, position: int, interface: Interface) -> list[str]:
    if (probe := recorded.get((number, position))) is None:
        return []
    kind, value, name, lines = probe.kind, probe.operand, f"%sj.probe.{probe.number}", []
    if probe.is_pointer:
        lines.append(f"  {name}.read = load {kind}, {interface.pointer_to(kind)} {value}")
        value = f"{name}.read"
    widen = {"double": "bitcast", "float": "fpext"}.get(kind, "sitofp")
    return [
        *lines,
        f"  {name} = {widen} {kind} {value} to double",
        f"  call void @scalejudge_record(i64 {probe.number}, double {name})",
    ]


class _FunctionCounters:
    def __init__(self, shape: Shape, interface: Interface, placement: Placement, handover: Handover) -> None:
        self._shape, self._function, self._structure = shape, shape.function, placement.structure
        self._interface, self._placement, self._handover = interface, placement, handover
        has_node = shape.role in ("region", "part")
        self._region = placement.describe(self._structure.shapes[shape.owner]) if has_node else None
        self._node = _NODE if has_node else _CALLER
        self._tag = interface.tag(self._region.key if self._region else "helpers")
        # Another part calls it directly, unless OpenMP's library has its address.
        self._is_joining = shape.function.name in placement.addresses_taken
        self._temporaries = 0
        self._locals = [_BLOCKS]
        self._phis: dict[int, list[str]] = defaultdict(list)
        self._at_start: dict[int, list[str]] = defaultdict(list)
        self._on_leaving: dict[int, list[str]] = defaultdict(list)
        self._at_end: dict[int, list[str]] = defaultdict(list)
        self._weights = placement.weights(shape)
        self._counts_blocks = any(
            map(any, (self._weights.at_block, self._weights.on_entering, self._weights.per_entry))
        )
        if shape.forest.loops:
            self._count_loops()
        self._sizes = SizeRecording(shape, self._structure.shapes[shape.owner], interface, self._node)
        self._probes = find_probes(shape)
        self._last_labels: dict[int, str] = {}  # of the blocks that are split at a tail call
        self._blocks = [self._rewrite(number) for number in range(len(self._function.blocks))]

    def block_lines(self, number: int) -> list[str]:
        instructions = self._function.blocks[number].instructions
        first = next(at for at, text in enumerate(instructions) if not _FIRST_IN_BLOCK.match(text))
        body = self._blocks[number]
        for source, label in self._last_labels.items() if first else ():
            old = f"%{self._function.blocks[source].label} ]"
            body[:first] = [text.replace(old, f"%{label} ]") for text in body[:first]]
        if number:
            return [
                *self._phis[number],
                *body[:first],
                *self._on_leaving[number],
                *self._sizes.at_start.get(number, ()),
                *self._at_start[number],
                *body[first:],
            ]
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

    def _flush(self, local: str, counter: int, blocks_each: int = 0) -> list[str]:
        pending, word = self._fresh(), self._interface.word
        return [
            f"  {pending} = load i64, {word} {local}, align 8",
            *self._add(counter, pending),
            *([f"  {pending}.blocks = mul i64 {pending}, {blocks_each}"] if blocks_each else []),
            *self._add(_BLOCKS, f"{pending}.blocks" if blocks_each else 0),
            f"  store i64 0, {word} {local}, align 8",
        ]

    def _flush_blocks(self) -> list[str]:
        counter = BLOCKS if self._region else HELPER_BLOCKS
        return self._flush(_BLOCKS, counter) if self._counts_blocks else []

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
        lines = [] if region.kind == Kind.BRIEF else timing
        return lines if region.is_leaf else [*lines, interface.set_current(parent)]

    def _prologue(self) -> list[str]:
        interface, region = self._interface, self._region
        lines = [f"  {name} = alloca i64, align 8" for name in self._locals]
        lines += [f"  store i64 0, {interface.word} {name}, align 8" for name in self._locals]
        lines += self._sizes.allocations
        lines += [*self._handover.on_entry(self._function), interface.load_current(_CALLER)]
        if region is None:
            return lines
        if self._shape.role == "part" and not self._is_joining:
            return [*lines, interface.load_current(_NODE)]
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
            return [*lines, self._interface.call("scalejudge_part", _CALLER)] if self._is_joining else lines
        return lines + self._end(self._region, _CALLER, _NODE) if self._region else lines

    def _count_loops(self) -> None:
        blocks, successors = self._function.blocks, self._function.successors
        predecessors, escaping = self._function.predecessors, self._placement.escaping_blocks(self._shape)
        for number, loop in enumerate(self._shape.forest.loops):
            on_entry: list[tuple[str | int, int]] = [(_BLOCKS, self._weights.on_entering[number])]
            if self._region:
                word = FIRST_LOOP + 2 * (self._shape.first_loop + number)
                trips = self._counter(word + 1, loop, escaping)
                surplus = 0
                if not (isinstance(trips, str) and self._count_by_own_counter(loop, trips, predecessors)):
                    self._at_start[loop.header] += self._add(trips, 1)
                    # A loop that tests first passes its header once more than its body.
                    surplus = not tests_last(loop, successors, self._shape)
                on_entry.append((trips, -surplus - self._weights.loops[number].trips_per_entry))
                if self._weights.loops[number].entered_with == WITH_NOTHING:
                    on_entry.append((self._counter(word, loop, escaping, self._weights.per_entry[number]), 1))
            sources = predecessors[loop.header]
            outside = [source for source in sources if source not in loop.blocks]
            for counter, amount in on_entry:
                if all(len(successors[source]) == 1 for source in outside):
                    for source in outside:
                        self._at_end[source] += self._add(counter, amount)
                elif amount:
                    edges = ", ".join(
                        f"[ {amount if s in outside else 0}, %{blocks[s].label} ]" for s in sources
                    )
                    self._phis[loop.header].append(f"  {(chosen := self._fresh())} = phi i64 {edges}")
                    self._at_start[loop.header] += self._add(counter, chosen)

    def _count_by_own_counter(self, loop: NaturalLoop, trips: str, predecessors: list[list[int]]) -> bool:
        """Its value after the loop less that before. A second counter would cost the loop a register."""
        successors = self._function.successors
        before = [source for source in predecessors[loop.header] if source not in loop.blocks]
        after = loop.exits(successors)
        is_enclosed = (
            len(before) == 1
            and len(successors[before[0]]) == 1
            and all(loop.blocks.issuperset(predecessors[n]) for n in after)
        )
        if not is_enclosed or not (counter := own_counter(self._function, loop)):
            return False
        kind, slot = counter

        def read(name: str) -> list[str]:
            load = f"  {name}.narrow = load {kind}, {self._interface.pointer_to(kind)} {slot}"
            return [load, f"  {name} = {'sext' if kind == 'i32' else 'bitcast'} {kind} {name}.narrow to i64"]

        self._at_end[before[0]] += read(first := self._fresh())
        # Hidden from the optimiser, which would turn the difference back into a second counter.
        hide = 'call i64 asm "", "=r,0"(i64 {}) nounwind readnone willreturn'
        hide = "add i64 {}, 0" if starts_at_constant(self._function, before[0], slot) else hide
        for number in after:
            name = self._fresh()
            self._on_leaving[number] += [
                *read(f"{name}.last"),
                f"  {name}.hidden = {hide.format(f'{name}.last')}",
                f"  {name} = sub i64 {name}.hidden, {first}",
                *self._add(trips, name),
            ]
        return True

    def _counter(self, word: int, loop: NaturalLoop, escaping: set[int], blocks_each: int = 0) -> str | int:
        """A local that joins the node's word after the nest, or the word itself if a call may escape."""
        loops, successors, local = self._shape.forest.loops, self._function.successors, f"%sj.local.{word}"
        if not escaping.isdisjoint(loop.blocks):
            return word
        while loop.parent is not None and escaping.isdisjoint(loops[loop.parent].blocks):
            loop = loops[loop.parent]
        self._locals.append(local)
        for after in loop.exits(successors):
            self._at_start[after][:0] = self._flush(local, word, blocks_each)
        return local

    def _restore(self) -> str:
        return self._interface.call("sj.restore", self._node)

    def _rewrite(self, number: int) -> list[str]:
        block = self._function.blocks[number]
        self._at_start[number] += self._add(_BLOCKS, self._weights.at_block[number])
        lines: list[str] = []
        has_left = False
        for position, text in enumerate(block.instructions):
            lines += self._sizes.before.get(Instruction(number, position), ())
            if position == len(block.instructions) - 1:
                lines += self._at_end[number]
            if "musttail call " in text:
                lines += self._epilogue()
                has_left = True
            elif call := block.calls.get(position):
                lines += self._jump_if_recursive(call, number, position)
                lines += self._around(call, number) + _record(self._probes, number, position, self._interface)
                continue
            elif text.startswith(("  ret ", "  resume ")) and not has_left:
                lines += self._epilogue()
            elif " = landingpad " in text and (
                not self._region.is_leaf if self._region else " catch " in text
            ):
                self._at_start[number].append(self._restore())
            lines += [text, *_record(self._probes, number, position, self._interface)]
        return lines

    def _jump_if_recursive(self, call: IrCall, number: int, position: int) -> list[str]:
        """See tail_calls.py. The runtime marks a recursive visit's node by a countdown that never ends."""
        block, callee = self._function.blocks[number], self._structure.callee(call)
        if not self._placement.may_recurse(self._shape, call) or position == len(block.instructions) - 1:
            return []
        tail = find_tail(self._function, number, position, name := self._fresh())
        if not tail or not (callee or only_returns(tail)):
            return []
        # A loop's trips may still be in locals, unless the call is one that needs them in the node.
        in_loop = any(not loop.blocks.isdisjoint([number, *tail.blocks]) for loop in self._shape.forest.loops)
        if in_loop and not self._placement.may_not_return(call):
            return []
        word, test = self._interface.word, []
        if self._region:
            test = [
                f"  {name}.at = getelementptr inbounds i64, {word} {_NODE}, i64 {COUNTDOWN}",
                f"  {name}.countdown = load i64, {word} {name}.at, align 8{self._tag}",
                f"  {name} = icmp sgt i64 {name}.countdown, {_RECURSIVE_COUNTDOWN}",
            ]
        self._last_labels[number] = f"{name[1:]}.call"
        return [
            *test,
            f"  br i1 {name if test else 'true'}, label {name}.jump, label {name}.call",
            f"{name[1:]}.jump:",
            *self._add(_BLOCKS, sum(self._weights.at_block[n] for n in tail.blocks)),
            *self._flush_blocks(),
            *([self._interface.set_current(_CALLER)] if test else []),
            *tail.lines,
            f"{name[1:]}.call:",
        ]

    def _around(self, call: IrCall, number: int) -> list[str]:
        callee, interface = call.callee or "", self._interface
        if callee.startswith("llvm.") and not callee.startswith("llvm.mem"):
            return [call.text]
        lines = self._flush_blocks() if self._placement.may_not_return(call) else []
        if replacement := self._handover.rewrite(call, self._node, self._fresh()):
            return lines + replacement
        if (
            self._region
            and (called := self._structure.callee(call))
            and called.role == "region"
            and self._placement.is_likely_inlined(called)
        ):
            lines.append(
                interface.set_current(_NODE)
            )  # it is so already, but other calls hide that from the optimiser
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
            return [*lines, call.text]
        return [*lines, call.text, self._restore()]
