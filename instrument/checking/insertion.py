"""The compiler's IR in; the same IR with checks, and a counter for each of the program's own blocks, out."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from scalejudge.instrument.checking import arithmetic, printing
from scalejudge.instrument.checking.hurrying import hurried
from scalejudge.instrument.checking.operands import Operands
from scalejudge.passes.layout import Layouts
from scalejudge.passes.structure import FindStructure, Shape
from scalejudge.passes.text import IrBlock, IrFunction, debug_location, read_module, split_list

_COUNTERS_A_PAGE = 512
_FIRST_IN_BLOCK = re.compile(r"  \S+ = (phi|landingpad) ")
_DESCRIBES_VARIABLE = ("    #dbg_", "  call void @llvm.dbg.", "  tail call void @llvm.dbg.")
_AFTER_ATTRIBUTES = re.compile(r" (?:#\d+|section |comdat|align |gc |prefix |personality |!\w|\{)")
# Every frame must be found again from inside a check.
_ATTRIBUTES = ' sanitize_address uwtable "disable-tail-calls"="true"'
_UNIT_LISTS = re.compile(r", (?:enums|retainedTypes|globals|imports|retainedNodes|templateParams): !\d+")
_COUNTERS = "@sj.counters"


class HurriedLoop(NamedTuple):
    """The first two are counters, by their distance from the loop's flag."""

    header: int
    latch: int
    first_line: int
    last_line: int


class CountedBlock(NamedTuple):
    function: str
    file: str
    lines: list[int]  # in the order of its instructions
    loop: HurriedLoop | None = None  # where this word is no counter, but the flag that hurries a loop


class InsertChecks:
    def __init__(self, ir: str, name: str, is_fortran: bool) -> None:
        """`name` tells this module from the others of its program."""
        self._structure = FindStructure().apply(read_module(ir))
        self._module, self._debug = self._structure.module, self._structure.debug
        self._name, self._is_fortran = name, is_fortran
        self._layouts = Layouts(self._module.types)
        blocks = sum(
            len(each.function.blocks) + len(each.forest.loops) for each in self._structure.shapes.values()
        )
        self._array = f"[{(blocks // _COUNTERS_A_PAGE + 1) * _COUNTERS_A_PAGE} x i64]"
        self._places: dict[str, tuple[str, int]] = {}
        self.blocks: list[CountedBlock] = []  # by counter

    def apply(self) -> str:
        lines: list[str] = []
        for item in self._module.items:
            lines += self._function(item) if isinstance(item, IrFunction) else [_of_module(item)]
        return "\n".join(
            [*lines, arithmetic.DEFINITIONS, printing.definitions(self._is_fortran), self._start()]
        )

    def _pointer(self, kind: str) -> str:
        return f"{kind}*" if self._module.has_typed_pointers else "ptr"

    def _first(self, array: str, name: str, index: int = 0) -> str:
        return f"getelementptr inbounds ({array}, {self._pointer(array)} {name}, i64 0, i64 {index})"

    def _function(self, function: IrFunction) -> Iterator[str]:
        shape, heading = self._structure.shapes.get(function.name), function.heading
        if shape and (
            end := _AFTER_ATTRIBUTES.search(heading, split_list(heading, function.parameters_at)[1])
        ):
            heading = heading[: end.start()] + _ATTRIBUTES + heading[end.start() :]
        yield heading
        operands = Operands(function, self._module, self._debug, self._layouts)
        checks = arithmetic.ValueChecks(operands, self._layouts, self._is_fortran)
        own = shape if shape and shape.role != "library" else None
        counters = [self._counter(own.name, block) if own else None for block in function.blocks]
        replaced = self._hurrying(own, operands, counters) if own else {}
        for number, (block, counter) in enumerate(zip(function.blocks, counters, strict=True)):
            yield block.heading
            counting = [] if counter is None else self._counting(counter)
            for position, text in enumerate(block.instructions):
                if text.startswith(_DESCRIBES_VARIABLE):
                    continue
                if counting and not _FIRST_IN_BLOCK.match(text):
                    yield from counting
                    counting = []
                yield from replaced.get((number, position)) or (checks.checked(text) if shape else [text])
                if shape and ("printf" in text or "_FortranAio" in text) and position in block.calls:
                    yield from printing.after(block.calls[position], operands)
        yield "}"

    def _counter(self, function: str, block: IrBlock) -> int | None:
        located = filter(None, map(debug_location, block.instructions))
        if not (places := [place for place in dict.fromkeys(map(self._place, located)) if place[1]]):
            return None
        file = places[0][0]
        self.blocks.append(CountedBlock(function, file, [line for own, line in places if own == file]))
        return len(self.blocks) - 1

    def _word(self, number: int) -> str:
        return f"{self._pointer('i64')} {self._first(self._array, _COUNTERS, number)}"

    def _counting(self, number: int) -> list[str]:
        """Volatile, so that the count is in memory when a rank is ended inside a loop."""
        return [
            f"  %sj.count.{number} = load i64, {self._word(number)}",
            f"  %sj.counted.{number} = add i64 %sj.count.{number}, 1",
            f"  store volatile i64 %sj.counted.{number}, {self._word(number)}",
        ]

    def _hurrying(
        self, shape: Shape, operands: Operands, counters: list[int | None]
    ) -> dict[tuple[int, int], list[str]]:
        """The instructions that replace others, by block and position."""
        replaced: dict[tuple[int, int], list[str]] = {}
        for loop in shape.forest.loops:
            number, header, latch = len(self.blocks), counters[loop.header], counters[loop.latches[0]]
            flag = f"%sj.hurries.{number}"
            if (
                header is None
                or latch is None
                or not (changes := hurried(shape.function, loop, operands, flag))
            ):
                continue
            changes[min(changes)][:0] = [
                f"  {flag}.word = load i64, {self._word(number)}",
                f"  {flag} = icmp ne i64 {flag}.word, 0",
            ]
            replaced |= {(loop.latches[0], position): lines for position, lines in changes.items()}
            file, inside = self.blocks[header].file, (counters[block] for block in loop.blocks)
            blocks = (self.blocks[each] for each in inside if each is not None)
            lines = [line for block in blocks if block.file == file for line in block.lines]
            self.blocks.append(
                CountedBlock(
                    shape.name, file, [], HurriedLoop(header - number, latch - number, min(lines), max(lines))
                )
            )
        return replaced

    def _place(self, location: str) -> tuple[str, int]:
        if location not in self._places:
            scope = re.search(r"scope: !(\d+)", self._module.metadata.get(location, ""))
            self._places[location] = self._debug.file(scope and scope[1]), self._debug.line(location)
        return self._places[location]

    def _start(self) -> str:
        text, name = f"[{len(self._name) + 1} x i8]", self._name
        characters, words, function = self._pointer("i8"), self._pointer("i64"), self._pointer("void ()")
        return f"""
@scalejudge_is_checked = weak global i8 1
{_COUNTERS} = internal global {self._array} zeroinitializer, align 4096
@sj.name = private constant {text} c"{name}\\00"
@sj.start.{name} = hidden global {function} @sj.start, section ".init_array", align 8
declare void @scalejudge_counts_in({characters}, {words}, i64)
define internal void @sj.start() {{
  call void @scalejudge_counts_in({characters} {self._first(text, "@sj.name")},
    {words} {self._first(self._array, _COUNTERS)}, i64 {len(self.blocks)})
  ret void
}}
"""


def _of_module(line: str) -> str:
    """Only lines are wanted of the debug information, in the form that every addr2line reads."""
    if line.startswith("attributes "):
        return line.replace(" optnone", "")
    if not line.startswith("!"):
        return line
    if "distinct !DI" in line:
        return _UNIT_LISTS.sub("", line).replace("emissionKind: FullDebug", "emissionKind: LineTablesOnly")
    return line.replace('!"Dwarf Version", i32 5', '!"Dwarf Version", i32 4')
