"""Inserts counters into the compiler's own unoptimised IR, against runtime/scalejudge.h.

Counts gather in locals, which the optimiser turns into closed forms, and reach memory only before a call
that may not return, after a loop nest, and on return.
"""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass

from scalejudge.passes import libraries
from scalejudge.passes.loops import predecessors_of
from scalejudge.passes.structure import Shape, Structure
from scalejudge.passes.summarize import tests_last
from scalejudge.passes.text import Call, Function, debug_location, symbols_in

_FUNCTION, _LIBRARY = 0, 2  # enum scalejudge_kind
_DECLARATIONS = """
@scalejudge_blocks = external thread_local global i64
@scalejudge_current = external thread_local global ptr
declare void @scalejudge_register(ptr) nounwind
declare nonnull ptr @scalejudge_enter(ptr) nounwind
declare nonnull ptr @scalejudge_join(ptr) nounwind
declare void @scalejudge_return_to(ptr) nounwind
declare void @scalejudge_fork() nounwind
define internal void @scalejudge.start() nounwind {
  call void @scalejudge_register(ptr @scalejudge.module)
  ret void
}
@scalejudge.module = internal global { ptr, ptr } { ptr @scalejudge.summary, ptr null }"""
_CONSTRUCTOR = "{ i32, ptr, ptr } { i32 101, ptr @scalejudge.start, ptr null }"
_FIRST_IN_BLOCK = re.compile(r"  \S+ = (phi|landingpad) ")


def _string_constant(text: str) -> str:
    data = text.encode(errors="surrogateescape") + b"\0"
    escaped = re.sub(rb"[^ !#-\[\]-~]", lambda byte: b"\\%02X" % byte[0][0], data)
    return f'[{len(data)} x i8] c"{escaped.decode()}"'


@dataclass(frozen=True)
class InsertCounters:
    summary: str  # encoded; it travels in the object file

    def apply(self, structure: Structure) -> str:
        unit = _Unit(structure)
        lines, has_constructors = [], False
        for item in structure.module.items:
            if isinstance(item, Function):
                lines += unit.function_lines(item)
            elif item.startswith("@llvm.global_ctors = ") and (
                listed := re.search(r"\[(\d+) x .*?\] \[", item)
            ):
                count = f"[{int(listed[1]) + 1} x {{ i32, ptr, ptr }}]"
                lines.append(f"{item[: listed.start()]}{count} [{_CONSTRUCTOR}, {item[listed.end() :]}")
                has_constructors = True
            else:
                lines.append(item)
        if not has_constructors:
            lines.append(f"@llvm.global_ctors = appending global [1 x {{ i32, ptr, ptr }}] [{_CONSTRUCTOR}]")
        lines += [_DECLARATIONS, f"@scalejudge.summary = private constant {_string_constant(self.summary)}"]
        return "\n".join([*lines, *unit.definitions, ""])


class _Unit:
    """What the functions of one module share."""

    def __init__(self, structure: Structure) -> None:
        self.structure = structure
        self.definitions: list[str] = []
        self._descriptors: dict[str, str] = {}
        self._weights: dict[str, int] = {}
        self._may_not_return = structure.closure(
            lambda shape: any(
                self._escapes(call) for call in shape.function.calls if not structure.callee(call)
            )
        )
        module = structure.module
        self._addresses_taken = {
            s for function in module.functions.values() for s in function.addresses_taken
        }
        self._addresses_taken.update(s for text in module.globals.values() for s in symbols_in(text))
        self.alias_tag = self._define_alias_tag()

    def _define_alias_tag(self) -> str:
        """A type of their own tells the optimiser that counters alias none of the program's data."""
        metadata = self.structure.module.metadata
        root = next((n for n, text in metadata.items() if text.startswith('!{!"Simple C')), None)
        if root is None:
            return ""
        first = 1 + max(int(number) for number in metadata if number.isdigit())
        self.definitions += [
            f'!{first} = !{{!"scalejudge counter", !{root}, i64 0}}',
            f"!{first + 1} = !{{!{first}, !{first}, i64 0}}",
        ]
        return f", !tbaa !{first + 1}"

    def descriptor(self, key: str, loops: int, kind: int) -> str:
        if key not in self._descriptors:
            name = self._descriptors[key] = f"@scalejudge.region.{len(self._descriptors)}"
            self.definitions += [
                f"{name}.key = private constant {_string_constant(key)}",
                f"{name} = internal constant {{ ptr, i32, i32 }}"
                f" {{ ptr {name}.key, i32 {loops}, i32 {kind} }}",
            ]
        return self._descriptors[key]

    @staticmethod
    def _escapes(call: Call) -> bool:
        """Whether a function outside the module may throw, jump or write the profile."""
        callee = call.callee or ""
        harmless = callee.startswith(("llvm.", "MPI_", "omp_", "__kmpc_")) and callee != "MPI_Finalize"
        return not (harmless or callee in libraries.READ_ONLY or callee in libraries.FAILURES)

    def may_not_return(self, call: Call) -> bool:
        callee = self.structure.callee(call)
        return callee.function.name in self._may_not_return if callee else self._escapes(call)

    def folded_blocks(self, shape: Shape | None) -> int:
        """The blocks that callers count on behalf of a one-block helper; 0 for any other function."""
        if shape is None:
            return 0
        function = shape.function
        if function.name not in self._weights:
            self._weights[function.name] = 0
            is_plain = len(function.blocks) == 1 and not any(map(self.structure.costed_name, function.calls))
            if is_plain and shape.role in ("helper", "library") and self._called_by_name(shape):
                callees = map(self.structure.callee, function.calls)
                self._weights[function.name] = 1 + sum(map(self.folded_blocks, callees))
        return self._weights[function.name]

    def _called_by_name(self, shape: Shape) -> bool:
        function = shape.function
        if function.is_local:
            return function.name not in self._addresses_taken
        # Every unit must decide alike for an inline function, whatever it knows of its uses.
        subprogram = self.structure.debug.node(debug_location(function.heading))
        declaration = self.structure.debug.node(subprogram.get("declaration"))
        return function.linkage == "linkonce_odr" and "virtualIndex" not in declaration

    def function_lines(self, function: Function) -> list[str]:
        shape = self.structure.shapes.get(function.name)
        attributes = self.structure.module.attributes_of(function.heading)
        counters = None
        if shape and not self.folded_blocks(shape) and not re.search("naked|presplitcoroutine", attributes):
            counters = _FunctionCounters(self, shape)
        lines = [function.heading]
        for number, block in enumerate(function.blocks):
            lines.append(block.heading)
            lines += counters.block_lines(number) if counters else block.instructions
        return [*lines, "}"]


class _FunctionCounters:
    def __init__(self, unit: _Unit, shape: Shape) -> None:
        self._unit, self._shape, self._function = unit, shape, shape.function
        self._is_region = shape.role in ("region", "part")
        self._temporaries = 0
        self._locals = ["%sj.blocks"]
        self._slots = [0]
        self._phis: dict[int, list[str]] = defaultdict(list)
        self._at_start: dict[int, list[str]] = defaultdict(list)
        self._at_end: dict[int, list[str]] = defaultdict(list)
        self._restores = False
        if self._is_region:
            self._count_loops()
        self._blocks = [self._rewrite(number) for number in range(len(self._function.blocks))]

    def block_lines(self, number: int) -> list[str]:
        instructions = self._function.blocks[number].instructions
        first = next(at for at, text in enumerate(instructions) if not _FIRST_IN_BLOCK.match(text))
        opening = self._prologue() if number == 0 else []
        body = self._blocks[number]
        return [*self._phis[number], *body[:first], *opening, *self._at_start[number], *body[first:]]

    def _add(self, counter: str, amount: int | str) -> list[str]:
        self._temporaries += 1
        old, new = f"%sj.old.{self._temporaries}", f"%sj.new.{self._temporaries}"
        tag = self._unit.alias_tag
        return [
            f"  {old} = load i64, ptr {counter}{tag}",
            f"  {new} = add i64 {old}, {amount}",
            f"  store i64 {new}, ptr {counter}{tag}",
        ]

    def _flush(self, local: str, counter: str) -> list[str]:
        self._temporaries += 1
        pending = f"%sj.pending.{self._temporaries}"
        return [
            f"  {pending} = load i64, ptr {local}",
            *self._add(counter, pending),
            f"  store i64 0, ptr {local}",
        ]

    def _flush_blocks(self) -> list[str]:
        return self._flush("%sj.blocks", "%sj.slot.0" if self._is_region else "@scalejudge_blocks")

    def _prologue(self) -> list[str]:
        lines = [f"  {name} = alloca i64\n  store i64 0, ptr {name}" for name in self._locals]
        if self._is_region:
            owner = self._unit.structure.shapes[self._shape.owner]
            descriptor = self._unit.descriptor(owner.key, owner.region_loops, _FUNCTION)
            entry = "scalejudge_join" if self._shape.role == "part" else "scalejudge_enter"
            lines += [
                "  %sj.caller = load ptr, ptr @scalejudge_current",
                f"  %sj.counters = call ptr @{entry}(ptr {descriptor})",
                *(f"  %sj.slot.{at} = getelementptr i64, ptr %sj.counters, i64 {at}" for at in self._slots),
            ]
        if self._restores:
            lines.append("  %sj.self = load ptr, ptr @scalejudge_current")
        return lines

    def _count_loops(self) -> None:
        blocks, successors = self._function.blocks, self._function.successors
        predecessors = predecessors_of(successors)
        loops = self._shape.forest.loops
        escaping = {
            n for n, block in enumerate(blocks) if any(map(self._unit.may_not_return, block.calls.values()))
        }
        for number, loop in enumerate(loops):
            slots = [1 + 2 * (self._shape.first_loop + number) + which for which in (0, 1)]
            self._slots += slots
            entries, trips = counters = [f"%sj.slot.{slot}" for slot in slots]
            if escaping.isdisjoint(loop.blocks):
                entries, trips = local = [f"%sj.local.{slot}" for slot in slots]
                self._locals += local
                nest = loop
                while nest.parent is not None and escaping.isdisjoint(loops[nest.parent].blocks):
                    nest = loops[nest.parent]
                for after in sorted({target for n in nest.blocks for target in successors[n]} - nest.blocks):
                    self._at_start[after][:0] = self._flush(entries, counters[0]) + self._flush(
                        trips, counters[1]
                    )
            self._at_start[loop.header] += self._add(trips, 1)
            # A loop that tests first passes its header once more than its body.
            surplus = 0 if tests_last(loop, successors, self._shape) else -1
            sources = predecessors[loop.header]
            outside = [source for source in sources if source not in loop.blocks]
            if all(len(successors[source]) == 1 for source in outside):
                for source in outside:
                    self._at_end[source] += self._add(entries, 1) + self._add(trips, surplus)
                continue
            for name, counter, amount in (("entered", entries, 1), ("surplus", trips, surplus)):
                edges = ", ".join(f"[ {amount * (s in outside)}, %{blocks[s].label} ]" for s in sources)
                self._phis[loop.header].append(f"  %sj.{name}.{number} = phi i64 {edges}")
                self._at_start[loop.header] += self._add(counter, f"%sj.{name}.{number}")

    def _restore(self) -> str:
        self._restores = True
        return "  call void @scalejudge_return_to(ptr %sj.self)"

    def _epilogue(self) -> list[str]:
        leave = ["  call void @scalejudge_return_to(ptr %sj.caller)"] if self._is_region else []
        return self._flush_blocks() + leave

    def _rewrite(self, number: int) -> list[str]:
        block, unit = self._function.blocks[number], self._unit
        weight = 1 + sum(unit.folded_blocks(unit.structure.callee(call)) for call in block.calls.values())
        self._at_start[number] += self._add("%sj.blocks", weight)
        lines: list[str] = []
        has_left = False
        for position, text in enumerate(block.instructions):
            after: list[str] = []
            if position == len(block.instructions) - 1:
                lines += self._at_end[number]
            if "musttail call " in text:
                lines += self._epilogue()
                has_left = True
            elif call := block.calls.get(position):
                before, after = self._around(call, number)
                lines += before
            elif text.startswith(("  ret ", "  resume ")) and not has_left:
                lines += self._epilogue()
            elif " = landingpad " in text and (self._is_region or " catch " in text):
                self._at_start[number].append(self._restore())
            lines += [text, *after]
        return lines

    def _around(self, call: Call, number: int) -> tuple[list[str], list[str]]:
        unit = self._unit
        before = self._flush_blocks() if unit.may_not_return(call) else []
        if (call.callee or "").startswith("__kmpc_fork"):
            before.append("  call void @scalejudge_fork()")
        if name := unit.structure.costed_name(call):
            self._temporaries += 1
            descriptor = unit.descriptor(name, 0, _LIBRARY)
            before.append(f"  %sj.unused.{self._temporaries} = call ptr @scalejudge_enter(ptr {descriptor})")
        elif "setjmp" not in (call.callee or ""):
            return before, []
        if " unwind label " in call.text:
            self._at_start[self._function.successors[number][0]].append(self._restore())
            return before, []
        return before, [self._restore()]
