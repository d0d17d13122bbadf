"""Puts a module into SSA form with llvmlite, keeping its blocks and the names of its variables.

What llvmlite prints is for analysis only: older compilers reject it.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from scalejudge.passes import llvm, probes
from scalejudge.passes.layout import Layouts
from scalejudge.passes.operands import read_operand
from scalejudge.passes.structure import ModuleStructure, Shape
from scalejudge.passes.text import (
    NAME,
    IrFunction,
    Module,
    debug_location,
    read_module,
    split_list,
    without_pointee_types,
)

NAME_MARK = "scalejudge.name."
PROBE_MARK = "scalejudge.probe."
SIZE_MARK = "scalejudge.size."
KEEP_MARK = "scalejudge.keep"
FAILURE_MARK = "scalejudge.failure"
_NAMED_TYPES = ("i16", "i32", "i64", "float", "double", "ptr")

_ATTACHMENT = re.compile(r",? ![\w.]+ !\d+")
_DECLARE = re.compile(r"(?:#dbg_declare\(|llvm\.dbg\.declare\(metadata )ptr (.*?), (?:metadata )?!(\d+)")
_ALLOCA = re.compile(rf"  (%{NAME}) = alloca (.)")
_HAS_LINE = re.compile(
    r"  (\S+ = ((add|sub|mul|shl|[su]div|trunc|fpto[su]i) |alloca .*, i\d+ %)|store (i\d+|ptr) )"
)
_LOAD = re.compile(rf"  (%{NAME}) = load (\w+), ptr (%{NAME}),")
# Constant expressions that older compilers print, and that llvmlite's LLVM no longer reads.
_RETIRED = re.compile(
    r"(?<= )(?:mul|shl|[la]shr|and|or|[usf](?:div|rem)|[zs]ext"
    r"|[if]cmp \w+|select|f(?:add|sub|mul|neg)|fpto[su]i"
    r"|[su]itofp|fpext|fptrunc|extractvalue)(?: nuw| nsw| exact)* \("
)
_NOISE = re.compile(r"call void @llvm\.(dbg|lifetime|experimental\.noalias|assume)")


class SsaModule(NamedTuple):
    module: Module
    declared: dict[str, list[str]]  # by function: the debug variables that its marks refer to

    def number(self, instruction: str, attachment: str) -> int | None:
        """The number attached to an instruction as `!line` or `!variable`."""
        _, found, rest = instruction.partition(f", !{attachment} !")
        return int(self.module.metadata[rest.partition(",")[0]][6:-1]) if found else None


class PromoteToSsa:
    def apply(self, structure: ModuleStructure) -> SsaModule:
        bare = _BareModule(structure)
        return SsaModule(read_module(llvm.promote_to_registers(bare.text())), bare.declared)


def _without_attachments(instruction: str) -> str:
    if "metadata" in instruction or '"' in instruction:
        return _ATTACHMENT.sub("", instruction)
    return instruction.partition(", !")[0]


def _failing_store(function: IrFunction, slots: dict[str, int]) -> re.Pattern[str] | None:
    """Matches the store with which `main` returns an exit status other than 0."""
    # Clang keeps main's result in its first slot, which has no variable.
    first = _ALLOCA.match(function.blocks[0].instructions[0]) if function.name == "main" else None
    if first is None or first[1] in slots:
        return None
    return re.compile(rf"  store i32 -?[1-9]\d*, \S+ {re.escape(first[1])},")


def _size_marks(shape: Shape | None) -> dict[tuple[int, int], list[str]]:
    """By the instruction that they stand before."""
    marks: dict[tuple[int, int], list[str]] = {}
    for number, size in enumerate(shape.sizes if shape else ()):
        mark = f"  call void @{SIZE_MARK}{size.kind}(i32 {number}, {size.kind} {size.operand})"
        marks.setdefault(size.before, []).append(mark)
    return marks


def _named_load(text: str, load: re.Match[str], variable: int, raw: str) -> str:
    """The load goes to `raw`, and its result passes through a mark that names the variable."""
    result, kind = load[1], load[2]
    loaded = text.replace(f"  {result} = ", f"  {raw} = ")
    return f"{loaded}\n  {result} = call {kind} @{NAME_MARK}{kind}(i32 {variable}, {kind} {raw})"


class _BareModule:
    """The module without debug metadata, which would take most of the time to parse and print."""

    def __init__(self, structure: ModuleStructure) -> None:
        self.structure = structure
        self.declared: dict[str, list[str]] = {}
        self._numbers: set[int] = set()
        self._layouts = Layouts(structure.module.types)
        self._untyped = without_pointee_types if structure.module.has_typed_pointers else str

    def text(self) -> str:
        lines = []
        for item in self.structure.module.items:
            if isinstance(item, IrFunction):
                lines += self._function(item)
            elif item.startswith("attributes "):
                lines.append(item.replace(" optnone", ""))
            elif not item.startswith(("!", ";", "source_filename", "module asm")):
                lines.append(self._untyped(_ATTACHMENT.sub("", re.sub(r' c"[^"]*"', " undef", item))))
        lines += [f"declare {kind} @{NAME_MARK}{kind}(i32, {kind})" for kind in _NAMED_TYPES]
        lines += [f"declare {kind} @{PROBE_MARK}{kind}(i64, {kind})" for kind in probes.TYPES]
        lines += [f"declare void @{SIZE_MARK}{kind}(i32, {kind})" for kind in ("i32", "i64")]
        lines += [f"declare void @{KEEP_MARK}(ptr)", f"declare void @{FAILURE_MARK}()"]
        lines += [f"!{number} = !{{i32 {number}}}" for number in sorted(self._numbers)]
        # C++ type names hold brackets and commas; plain ones keep later parsing simple.
        plain = {name: f"%type.{index}" for index, name in enumerate(self.structure.module.types)}
        text = "\n".join(map(self._modernised, lines))
        return re.sub(r'%"[^"\n]*"', lambda name: plain.get(name[0], name[0]), text)

    def _modernised(self, line: str) -> str:
        while " (" in line and (found := _RETIRED.search(line)):
            end = split_list(line, found.end())[1] + 1
            value = read_operand(line[found.start() : end], self._layouts) if found[0] == "mul (" else None
            line = line[: found.start()] + ("poison" if value is None else str(value)) + line[end:]
        return line.replace(", inrange i", ", i")

    def _attach(self, attachment: str, number: int) -> str:
        self._numbers.add(number)
        return f", !{attachment} !{number}"

    def _named_slots(self, function: IrFunction, shape: Shape | None) -> dict[str, int]:
        variables = self.declared[function.name] = []
        slots = {}
        if shape is not None and shape.role != "library":
            for block in function.blocks:
                for text in block.instructions:
                    declared = _DECLARE.search(self._untyped(text)) if "dbg" in text[:25] else None
                    name = self.structure.debug.node(declared[2]).get("name") if declared else None
                    if declared and name and not (declared[1][0] == "@" and name.startswith("mpi_")):
                        slots[declared[1]] = len(variables)
                        variables.append(declared[2])
        return slots

    def _function(self, function: IrFunction) -> list[str]:
        shape = self.structure.shapes.get(function.name)
        slots, recorded = self._named_slots(function, shape), probes.find_probes(shape) if shape else {}
        has_lines = shape is not None and shape.role != "library"
        lines = [self._untyped(_ATTACHMENT.sub("", function.heading))]
        failure, size_marks = _failing_store(function, slots), _size_marks(shape)
        for number, block in enumerate(function.blocks):
            lines.append(block.heading)
            if block is function.blocks[0]:
                lines += self._name_records_in_memory(function, slots)
            for position, original in enumerate(block.instructions):
                if original[3] == " " or (position in block.calls and _NOISE.search(original)):
                    continue
                lines += size_marks.get((number, position), ())
                text = self._untyped(_without_attachments(original))
                load = _LOAD.match(text)
                if position in block.calls or (has_lines and _HAS_LINE.match(text)):
                    text += self._attach("line", self.structure.debug.line(debug_location(original)))
                if probe := recorded.get((number, position)):
                    text = self._probed(text, probe, f"%probed.{len(lines)}")
                if alloca := _ALLOCA.match(text):
                    text += self._marks_of_alloca(alloca, slots)
                elif load and load[3] in slots and load[2] in _NAMED_TYPES:
                    text = _named_load(text, load, slots[load[3]], f"%raw.{len(lines)}")
                elif failure and failure.match(text):
                    text += f"\n  call void @{FAILURE_MARK}()"
                lines.append(text)
        return [*lines, "}"]

    def _marks_of_alloca(self, alloca: re.Match[str], slots: dict[str, int]) -> str:
        marks = self._attach("variable", slots[alloca[1]]) if alloca[1] in slots else ""
        if alloca[2] in "%[{<":
            # Left in memory, a record keeps its fields apart; SROA would pack them into bits.
            marks += f"\n  call void @{KEEP_MARK}(ptr {alloca[1]})"
        return marks

    def _probed(self, text: str, probe: probes.Probe, raw: str) -> str:
        kind, mark = probe.kind, f"call {probe.kind} @{PROBE_MARK}{probe.kind}(i64 {probe.number}"
        if probe.is_pointer:
            address = f"ptr {self._untyped(probe.operand)}"
            return f"{text}\n  {raw} = load {kind}, {address}\n  {raw}.seen = {mark}, {kind} {raw})"
        moved = text.replace(f"  {probe.operand} = ", f"  {raw} = ", 1)
        return f"{moved}\n  {probe.operand} = {mark}, {kind} {raw})"

    def _name_records_in_memory(self, function: IrFunction, slots: dict[str, int]) -> list[str]:
        """Reached through an address: records in memory, Fortran's arguments and common blocks."""
        marks = []
        for parameter in (*function.parameters, *(place for place in slots if "@" in place)):
            if (slot := slots.get(parameter)) is not None:
                marks.append(f"  %record.{slot} = call ptr @{NAME_MARK}ptr(i32 {slot}, ptr {parameter})")
        return marks
