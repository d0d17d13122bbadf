"""runtime/scalejudge.h, stated in IR: the declarations, the steps of a visit, and a module's descriptors."""

from __future__ import annotations

import re
import zlib
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from scalejudge.instrument.object_sections import SECTION
from scalejudge.passes.text import Module

SLOTS = 32
# A node's words, after its cache of children.
_REGION, COUNTDOWN, HELPER_BLOCKS, BLOCKS, FIRST_LOOP = range(SLOTS, SLOTS + 5)
WITH_VISITS, WITH_NOTHING = -1, -2
REGISTER = "scalejudge_runtime_is_missing__link_with_scalejudge_mpicc_mpicxx_or_mpifort"


class Kind(IntEnum):
    FUNCTION = 0
    LIBRARY = 2
    BRIEF = 4


class Implied(NamedTuple):
    """struct scalejudge_loop"""

    blocks_per_trip: int
    entered_with: int
    trips_per_entry: int = 0


class Description(NamedTuple):
    """struct scalejudge_region"""

    key: str
    kind: Kind
    name: str = ""
    file: str = ""
    line: int = 0
    is_leaf: bool = False
    blocks_per_visit: int = 0
    loops: Sequence[Implied] = ()
    sizes: int = 0


# Branches live in these functions, so that the program's own blocks are never split. The rare calls go
# through shims that save registers themselves, and the bonus keeps a function as easy to inline as it was.
_STEPS = """
declare void @{register}({word}) nounwind
declare nonnull {word} @scalejudge_find({word}, {word}) nounwind readnone willreturn speculatable
declare void @scalejudge_start({word}) nounwind
declare void @scalejudge_stop({word}) nounwind
declare void @scalejudge_return_to({word}) nounwind
declare void @scalejudge_enter_if_unseen({word}) nounwind
declare nonnull {word} @scalejudge_join({word}, {word}) nounwind
declare void @scalejudge_part({word}) nounwind
declare void @scalejudge_hand_over({word}) nounwind
declare void @scalejudge_take_over({word}) nounwind
declare void @scalejudge_record(i64, double) nounwind willreturn inaccessiblememonly
@scalejudge_found = external{storage} global {word}
define internal {saving} void @sj.find({word} %parent, {word} %region) noinline cold nounwind {{
  %node = call {word} @scalejudge_find({word} %parent, {word} %region)
  store {word} %node, {words} @scalejudge_found{cache}
  ret void
}}
define internal {saving} void @sj.start({word} %node) noinline cold nounwind {{
  call void @scalejudge_start({word} %node)
  ret void
}}
define internal {saving} void @sj.stop({word} %node) noinline cold nounwind {{
  call void @scalejudge_stop({word} %node)
  ret void
}}
define internal {word} @sj.child({word} %parent, {word} %region) alwaysinline nounwind {{
entry:
  %slot = load atomic i64, {word} %region unordered, align 8{cache}
  %word = getelementptr inbounds i64, {word} %parent, i64 %slot
  %at = bitcast {word} %word to {words}
  %cached = load {word}, {words} %at{cache}
  %field = getelementptr inbounds i64, {word} %cached, i64 {region}
  %holder = bitcast {word} %field to {words}
  %held = load {word}, {words} %holder{cache}
  %misses = icmp ne {word} %held, %region
  br i1 %misses, label %miss, label %done{rarely}
miss:
  call {saving} void @sj.find({word} %parent, {word} %region) {bonus}{cache}
  %found = load {word}, {words} @scalejudge_found{cache}
  br label %done
done:
  %node = phi {word} [ %cached, %entry ], [ %found, %miss ]
  ret {word} %node
}}
define internal void @sj.begin({word} %node, i64 %countdown) alwaysinline nounwind {{
  %is_due = icmp slt i64 %countdown, 0
  br i1 %is_due, label %due, label %done{rarely}
due:
  call {saving} void @sj.start({word} %node) {bonus}{counters}
  br label %done
done:
  ret void
}}
define internal void @sj.end({word} %node, i64 %countdown) alwaysinline nounwind {{
  %is_due = icmp slt i64 %countdown, 0
  br i1 %is_due, label %due, label %done{rarely}
due:
  call {saving} void @sj.stop({word} %node) {bonus}{counters}
  br label %done
done:
  ret void
}}
define internal void @sj.raise({word} %at, i64 %size) alwaysinline nounwind {{
  %largest = load i64, {word} %at, align 8{counters}
  %is_larger = icmp sgt i64 %size, %largest
  br i1 %is_larger, label %larger, label %done{rarely}
larger:
  store i64 %size, {word} %at, align 8{counters}
  br label %done
done:
  ret void
}}
define internal void @sj.restore({word} %node) alwaysinline nounwind {{
  %current = load {word}, {words} {current}{current_tag}
  %has_moved = icmp ne {word} %current, %node
  br i1 %has_moved, label %moved, label %done{rarely}
moved:
  call void @scalejudge_return_to({word} %node) cold {bonus}
  br label %done
done:
  ret void
}}
define internal void @sj.call_out({word} %callee) alwaysinline nounwind {{
  %field = getelementptr inbounds i64, {word} %callee, i64 1
  %state = load atomic i64, {word} %field unordered, align 8
  %is_open = icmp ne i64 %state, 0
  br i1 %is_open, label %open, label %done{rarely}
open:
  call void @scalejudge_enter_if_unseen({word} %callee) cold {bonus}
  br label %done
done:
  ret void
}}
define internal void @sj.register() nounwind {{
  call void @{register}({word} {module})
  ret void
}}"""
_BONUS = '"call-threshold-bonus"="70"'


def _string_constant(text: str) -> tuple[str, str]:
    data = text.encode(errors="surrogateescape") + b"\0"
    escaped = re.sub(rb"[^ !#-\[\]-~]", lambda byte: b"\\%02X" % byte[0][0], data)
    return f"[{len(data)} x i8]", f'c"{escaped.decode()}"'


class Interface:
    """Every pointer is one to 64-bit words, which also serves Clang 14, whose pointers have types."""

    def __init__(self, module: Module, is_simulated: bool) -> None:
        self._is_typed = module.has_typed_pointers
        self.word = self.pointer_to("i64")
        self.words = self.pointer_to(self.word)
        self._current = "@scalejudge_current_of_a_simgrid_rank" if is_simulated else "@scalejudge_current"
        self.storage = "" if is_simulated else " thread_local"
        self._lines = [f"{self._current} = external{self.storage} global {self.word}"]
        self._saves_registers = module.triple.startswith("x86_64")
        self._descriptors: dict[str, str] = {}
        self._tags: dict[str, str] = {}
        self._next_node = 1 + max((int(number) for number in module.metadata if number.isdigit()), default=0)
        # Types of their own tell the optimiser that counters alias neither the program's data nor each other.
        root = next((f"!{n}" for n, text in module.metadata.items() if text.startswith('!{!"Simple C')), None)
        self._root = root or self._metadata('!"scalejudge"')
        self._counters = self._metadata(f'!"scalejudge counters", {self._root}, i64 0')
        self._current_tag = self._access(self._metadata(f'!"scalejudge current", {self._root}, i64 0'))

    def pointer_to(self, pointee: str) -> str:
        return pointee + "*" if self._is_typed else "ptr"

    def _metadata(self, contents: str) -> str:
        self._next_node += 1
        self._lines.append(f"!{self._next_node} = !{{{contents}}}")
        return f"!{self._next_node}"

    def _access(self, kind: str) -> str:
        return ", !tbaa " + self._metadata(f"{kind}, {kind}, i64 0")

    def tag(self, key: str) -> str:
        """For the counters of one region."""
        if key not in self._tags:
            name = f"scalejudge {zlib.crc32(key.encode(errors='surrogateescape'))}"
            self._tags[key] = self._access(self._metadata(f'!"{name}", {self._counters}, i64 0'))
        return self._tags[key]

    def _global(self, qualifiers: str, kind: str, value: str) -> str:
        name = f"@sj.data.{len(self._lines)}"
        self._lines.append(f"{name} = {qualifiers} {kind} {value}, align 8")
        return f"bitcast ({kind}* {name} to i64*)" if self._is_typed else name

    def _string(self, text: str) -> str:
        return f"{self.word} {self._global('private constant', *_string_constant(text)) if text else 'null'}"

    def descriptor(self, region: Description) -> str:
        if region.key not in self._descriptors:
            implied = ", ".join(f"i32 {number}" for loop in region.loops for number in loop)
            table = f"[{len(Implied._fields) * len(region.loops)} x i32]"
            loops = self._global("private constant", table, f"[{implied}]") if implied else "null"
            fields = [
                f"i64 {zlib.crc32(region.key.encode(errors='surrogateescape')) % SLOTS}",
                "i64 1",  # SCALEJUDGE_UNDECIDED
                *map(self._string, (region.key, region.name, region.file)),
                f"{self.word} {loops}",
                f"i32 {region.kind:d}",
                f"i16 {region.is_leaf:d}",
                f"i16 {region.sizes}",
                f"i32 {region.line}",
                f"i32 {len(region.loops)}",
                f"i32 {region.blocks_per_visit}",
                "i32 0",
            ]
            self._descriptors[region.key] = self._record(fields)
        return self._descriptors[region.key]

    def _record(self, fields: list[str]) -> str:
        kinds = ", ".join(field.partition(" ")[0] for field in fields)
        return self._global("internal global", f"{{ {kinds} }}", f"{{ {', '.join(fields)} }}")

    def load_current(self, result: str) -> str:
        return f"  {result} = load {self.word}, {self.words} {self._current}{self._current_tag}"

    def set_current(self, node: str) -> str:
        return f"  store {self.word} {node}, {self.words} {self._current}{self._current_tag}"

    def call(self, name: str, *pointers: str, result: str = "") -> str:
        arguments = ", ".join(f"{self.word} {pointer}" for pointer in pointers)
        return (
            f"  {result} = call {self.word} @{name}({arguments})"
            if result
            else f"  call void @{name}({arguments})"
        )

    def constructor(self) -> tuple[str, str]:
        """The type and the value of an entry of llvm.global_ctors."""
        function, data = self.pointer_to("void ()"), self.pointer_to("i8")
        return f"{{ i32, {function}, {data} }}", f"{{ i32 101, {function} @sj.register, {data} null }}"

    def definitions(self, summary: str | None, counted: Sequence[str]) -> list[str]:
        """`counted` are the symbols by which other files reach this one's counters."""
        room = f'zeroinitializer, section "{SECTION}"'
        text = (
            self._string(summary)
            if summary
            else f"{self.word} {self._global('private constant', '[1 x i8]', room)}"
        )
        steps = _STEPS.format(
            register=REGISTER,
            module=self._record([text, self._string("\n".join(["", *counted, ""])), self._string("")]),
            storage=self.storage,
            word=self.word,
            words=self.words,
            region=_REGION,
            current=self._current,
            current_tag=self._current_tag,
            cache=self.tag("the cache of children"),
            counters=self._access(self._counters),
            rarely=", !prof " + self._metadata('!"branch_weights", i32 1, i32 4000'),
            saving="preserve_mostcc" if self._saves_registers else "ccc",
            bonus=_BONUS,
        )
        return [*self._lines, steps]
