"""Tells the runtime what the program allocates and opens, and where it prints and calls MPI.

Only the program's own calls are edited. Replacing malloc would also count MPI's memory, and clash with a
program that brings its own.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cached_property

from scalejudge.instrument.interface import Interface
from scalejudge.passes.structure import ModuleStructure, Shape
from scalejudge.passes.text import IrCall, debug_location, parse_call, split_list, symbols_in

# By allocator, the arguments whose product is its bytes.
_ALLOCATORS = {
    "malloc": (0,), "calloc": (0, 1), "realloc": (1,), "aligned_alloc": (1,), "memalign": (1,),
    "valloc": (0,), "posix_memalign": (2,), "MPI_Alloc_mem": (0,),
}  # fmt: skip
_GIVEN_BACK_IN = {"posix_memalign": 0, "MPI_Alloc_mem": 2}  # the argument that gets the block
_NEW = r"_Zn[wa]m(?:St11align_val_t)?(?:RKSt9nothrow_t)?"
_FREE = r"free|MPI_Free_mem|_Zd[la]Pvm?(?:St11align_val_t)?(?:RKSt9nothrow_t)?"
_FORTRAN = r"_FortranA(?:Allocatable|Pointer)"
_STREAM = (
    r"_ZNSt1[34]basic_(?:filebuf|[io]?fstream)IcSt11char_traitsIcEE(?:C[12]|4open)E"
    r"(?:PKc|RKNSt7__cxx1112basic_stringIc\w+)St13_Ios_Openmode"
)
_OPEN = rf"fopen(?:64)?|freopen|open(?:64)?|creat|_FortranAioSetFile|{_STREAM}"
# These ask the file system's metadata server too. The path is the first argument, but for the last.
_LOOKS_UP = (
    r"l?stat(?:64)?|access|mkdir|opendir|_FortranAioBeginInquireFile"
    r"|_ZNSt10filesystem(?:6status|14symlink_status|1[68]create_director(?:y|ies))ERK\w+|__l?xstat(?:64)?"
)
_DATATYPES = {"MPI_Type_commit": 1, "MPI_Type_free": -1, "mpi_type_commit_": 1, "mpi_type_free_": -1}
_PRINT = r"v?printf|__v?printf_chk|puts|putchar|perror|_ZNSo(?:ls|5write)E\w+|_ZStlsI\w+"
_STANDARD_STREAM = re.compile(r"@_ZSt4c(?:out|err|log)\b")
# By function, the argument that is its stream or its Fortran unit.
_PRINTS_TO = {
    "fprintf": 0, "vfprintf": 0, "__fprintf_chk": 0, "__vfprintf_chk": 0,
    "fputs": 1, "fputc": 1, "putc": 1, "fwrite": 3,
    "_FortranAioBeginExternalListOutput": 0, "_FortranAioBeginExternalFormattedOutput": 3,
}  # fmt: skip
_ARRAYS = f"{_FORTRAN}(?:Allocate|AllocateSource|Deallocate)|_FortranAAssign"
_NOTED = re.compile(
    "|".join([*_ALLOCATORS, _NEW, _FREE, _ARRAYS, _OPEN, _LOOKS_UP, _PRINT, *_PRINTS_TO, *_DATATYPES])
)
_LINE_OF_CALLER = "@scalejudge_line_of_caller"
_CALLEE = re.compile(r" @(\w+)\(")
_CALLS_MPI = re.compile(
    r"(?:call|invoke) .* @(?:MPI_|mpi_)"
    r"(?!(?i:comm_rank|comm_size|wti|type_|get_|cart_(?:co|ra|sh)|pack|unpack))\w+\("
)
_STACK_ARRAY = re.compile(r"  \S+ = alloca (.+), i64 (%[^,\s]+)(?:,|$)")
_VALUE = re.compile(r"(\S+)((?: (?:no\w+|signext|zeroext|align \d+|dereferenceable\w*\(\d+\)))*) (.+)")
_FOR_THE_CALLER = -1  # in place of a line, inside a template
_WRITES_TO_STREAM = 16  # std::ios::out

_DECLARATIONS = """
declare void @scalejudge_allocated({word} {unused}, {bytes} {unused}, i64, i32) {quiet} inaccessiblememonly
declare void @scalejudge_allocated_on_stack({word} {unused}, i64, i32) {quiet} inaccessiblememonly
declare void @scalejudge_freed({bytes} {unused}) {quiet} inaccessiblememonly
declare void @scalejudge_allocated_array({word}, {bytes} nocapture, i32) {quiet}
declare void @scalejudge_assigned_array({word}, {bytes} nocapture, {bytes} {unused}, i32) {quiet}
declare void @scalejudge_counts_datatype({word} {unused}, i32) {quiet} inaccessiblememonly
declare void @scalejudge_opens({word}, {bytes}, i64, i32) {quiet}
declare void @scalejudge_opens_stream({word}, {bytes}, {bytes}) {quiet}
declare void @scalejudge_opens_descriptor({word}, {bytes}, i32) {quiet}
declare void @scalejudge_calls_mpi({word} {unused}, i32) {quiet} inaccessiblememonly
declare void @scalejudge_prints({word} {unused}, i32) {quiet} inaccessiblememonly
declare void @scalejudge_prints_to_stream({word} {unused}, {bytes} {unused}, i32) {quiet} inaccessiblememonly
declare void @scalejudge_prints_to_unit({word} {unused}, i32, i32) {quiet} inaccessiblememonly"""


def uses_files(symbol: str) -> bool:
    return symbol in _PRINTS_TO or re.fullmatch(f"{_OPEN}|{_PRINT}", symbol) is not None


class Resources:
    def __init__(self, structure: ModuleStructure, interface: Interface) -> None:
        self._structure, self._interface = structure, interface
        self._bytes = interface.pointer_to("i8")
        self._wrappers: dict[str, str] = {}
        self._temporaries = 0

    def noted(self, shape: Shape | None, lines: Iterable[str]) -> Iterable[str]:
        for text in lines:
            if " = alloca " in text and (array := _STACK_ARRAY.match(text)):
                yield text
                yield from self._on_stack(array[1], array[2], self._line(shape, text))
            elif "@" not in text:
                yield text
            elif (call := self._usable(text)) is not None:
                is_for_caller = (
                    shape is not None and shape.role == "library" and call.callee in self._allocators
                )
                yield from self._around(call, _FOR_THE_CALLER if is_for_caller else self._line(shape, text))
            elif "@_Z" in text and shape and shape.role != "library" and self._may_allocate(text):
                yield (
                    f"  store i32 {self._line(shape, text)}, {self._interface.pointer_to('i32')}"
                    f" {_LINE_OF_CALLER}"
                )
                yield text
            elif ("@MPI_" in text or "@mpi_" in text) and _CALLS_MPI.search(text):
                yield from self._tell("calls_mpi", f"i32 {self._line(shape, text)}")
                yield text
            else:
                yield text

    def definitions(self) -> list[str]:
        declared = _DECLARATIONS.format(
            word=self._interface.word,
            bytes=self._bytes,
            unused="nocapture readnone",
            quiet="nounwind willreturn",
        )
        line = f"{_LINE_OF_CALLER} = external{self._interface.storage} global i32"
        return [declared, *self._wrappers.values(), line]

    @cached_property
    def _allocators(self) -> set[str]:
        return {name for name in symbols_in("\n".join(self._declarations())) if re.fullmatch(_NEW, name)}

    def _declarations(self) -> Iterable[str]:
        return (item for item in self._structure.module.items if isinstance(item, str) and " @_Zn" in item)

    @cached_property
    def _allocating(self) -> set[str]:
        """The templates that lead to an allocation, such as a vector's `resize`."""
        shapes = self._structure.shapes
        reaching = self._structure.closure(
            lambda shape: (
                shape.role == "library"
                and any(call.callee in self._allocators for call in shape.function.calls)
            )
        )
        return {symbol for symbol in reaching if shapes[symbol].role == "library"}

    def _may_allocate(self, text: str) -> bool:
        return (
            bool(self._allocating)
            and (call := parse_call(text)) is not None
            and call.callee in self._allocating
        )

    def _usable(self, text: str) -> IrCall | None:
        """A function of the program's own may have one of these names, and any arguments."""
        named = _CALLEE.search(text)
        call = parse_call(text) if named and _NOTED.fullmatch(named[1]) else None
        if not call or not _NOTED.fullmatch(call.callee or "") or "musttail " in text or " bitcast (" in text:
            return None
        return call if all(map(_VALUE.fullmatch, call.arguments)) else None

    def _line(self, shape: Shape | None, text: str) -> int:
        """0 outside the region's own code, as in a template or in a wrapper of malloc."""
        is_own = shape is not None and shape.role in ("region", "part")
        return self._structure.debug.line(debug_location(text)) if is_own else 0

    def _fresh(self) -> str:
        self._temporaries += 1
        return f"%sj.resource.{self._temporaries}"

    def _tell(self, name: str, *arguments: str) -> list[str]:
        node = self._fresh()
        listed = ", ".join([f"{self._interface.word} {node}", *arguments])
        return [self._interface.load_current(node), f"  call void @scalejudge_{name}({listed})"]

    def _on_stack(self, kind: str, count: str, line: int) -> list[str]:
        end, pointer = self._fresh(), self._interface.pointer_to(kind)
        return [
            f"  {end} = getelementptr {kind}, {pointer} null, i64 {count}",
            f"  {end}.bytes = ptrtoint {pointer} {end} to i64",
            *self._tell("allocated_on_stack", f"i64 {end}.bytes", f"i32 {line}"),
        ]

    def _first_word(self, kind: str, address: str) -> tuple[list[str], str]:
        """A descriptor's elements, or a std::string's characters."""
        name, pointers = self._fresh(), self._interface.pointer_to(self._bytes)
        lines = [
            f"  {name}.at = bitcast {kind} {address} to {pointers}",
            f"  {name} = load {self._bytes}, {pointers} {name}.at",
        ]
        return lines, f"{self._bytes} {name}"

    def _around(self, call: IrCall, line: int) -> list[str]:
        name = call.callee or ""
        found = [match for match in map(_VALUE.fullmatch, call.arguments) if match]
        kinds, typed = [match[1] for match in found], [f"{match[1]} {match[3]}" for match in found]
        if re.fullmatch(_FREE, name) and kinds[:1] == [self._bytes]:
            return [f"  call void @scalejudge_freed({typed[0]})", call.text]
        if name.startswith("_FortranA") and not name.startswith("_FortranAio"):
            return self._of_array(call, typed[0], line)
        if name in _DATATYPES:
            return [*self._tell("counts_datatype", f"i32 {_DATATYPES[name]}"), call.text]
        if re.fullmatch(_LOOKS_UP, name):
            return [*self._looking_up(name, kinds, typed), call.text]
        if name in _PRINTS_TO or re.fullmatch(_PRINT, name):
            return [*self._printing(name, typed, line), call.text]
        if re.fullmatch(_OPEN, name):
            return [*self._opening(name, kinds, typed), call.text]
        return self._allocating_call(call, kinds, line)

    def _of_array(self, call: IrCall, descriptor: str, line: int) -> list[str]:
        if "Allocate" in (name := call.callee or ""):
            return [call.text, *self._tell("allocated_array", descriptor, f"i32 {line}")]
        lines, block = self._first_word(*descriptor.split(" ", 1))
        if name.endswith("Assign"):
            return [*lines, call.text, *self._tell("assigned_array", descriptor, block, f"i32 {line}")]
        return [*lines, f"  call void @scalejudge_freed({block})", call.text]

    def _looking_up(self, name: str, kinds: list[str], typed: list[str]) -> list[str]:
        """It counts as a read of that path."""
        if name.startswith("_ZN"):
            lines, path = self._first_word(*typed[0].split(" ", 1))
            return lines + self._tell("opens", path, "i64 -1", "i32 0")
        at = name.startswith("__")
        # Only these types tell the C library's from a function of the program's that has the same name.
        is_usual = kinds[at : at + 1] == [self._bytes] and name not in self._structure.shapes
        length = typed[1] if name.startswith("_Fortran") else "i64 -1"
        return self._tell("opens", typed[at], length, "i32 0") if is_usual else []

    def _allocating_call(self, call: IrCall, kinds: list[str], line: int) -> list[str]:
        name = call.callee or ""
        sizes = _ALLOCATORS.get(name, (0,))
        result = "i32" if name in _GIVEN_BACK_IN else self._bytes
        is_usual = kinds[sizes[-1] : sizes[-1] + 1] == ["i64"] == kinds[sizes[0] : sizes[0] + 1]
        is_usual &= name != "realloc" or kinds[0] == self._bytes
        if not is_usual or f" {result} @{name}(" not in call.text:
            return [call.text]
        # An allocator may throw, so the note goes into a function that is inlined in its place.
        self._wrappers.setdefault(name, self._wrapper(name, kinds, sizes, result))
        end = split_list(call.text, call.arguments_at)[1]
        return [f"{call.text[:end]}, i32 {line}{call.text[end:]}".replace(f"@{name}(", f"@sj.{name}(", 1)]

    def _printing(self, name: str, typed: list[str], line: int) -> list[str]:
        if name not in _PRINTS_TO:
            is_printed = not name.startswith("_Z") or bool(typed and _STANDARD_STREAM.search(typed[0]))
            return self._tell("prints", f"i32 {line}") if is_printed else []
        destination = "".join(typed[_PRINTS_TO[name] :][:1])
        if name.startswith("_Fortran"):
            return (
                self._tell("prints_to_unit", destination, f"i32 {line}")
                if destination.startswith("i32 ")
                else []
            )
        if not re.match(r"(ptr|\S+\*) ", destination):
            return []
        stream = self._fresh()
        cast = f"  {stream} = bitcast {destination} to {self._bytes}"
        return [cast, *self._tell("prints_to_stream", f"{self._bytes} {stream}", f"i32 {line}")]

    def _opening(self, name: str, kinds: list[str], typed: list[str]) -> list[str]:
        text = self._bytes
        if name.startswith("_ZN") and len(kinds) == 3:
            lines, path = ([], typed[1]) if "EPKc" in name else self._first_word(*typed[1].split(" ", 1))
            mode = self._fresh()
            lines.append(f"  {mode} = and {typed[2]}, {_WRITES_TO_STREAM}")
            return lines + self._tell(
                "opens", path, "i64 -1", "i32 1" if "ofstream" in name else f"i32 {mode}"
            )
        if name.startswith("_Fortran") and kinds[1:] == [text, "i64"]:
            return self._tell("opens", typed[1], typed[2], "i32 1")  # its action is not known yet
        if name.startswith("f") and kinds[:2] == [text, text]:
            return self._tell("opens_stream", *typed[:2])
        if name == "creat" and kinds[:1] == [text]:
            return self._tell("opens", typed[0], "i64 -1", "i32 1")
        return self._tell("opens_descriptor", *typed[:2]) if kinds[:2] == [text, "i32"] else []

    def _wrapper(self, name: str, kinds: list[str], sizes: tuple[int, ...], result: str) -> str:
        arguments = ", ".join(f"{kind} %argument{number}" for number, kind in enumerate(kinds))
        factor = f"%argument{sizes[1]}" if sizes[1:] else "1"
        lines = [
            f"define internal {result} @sj.{name}({arguments}, i32 %line) alwaysinline {{",
            *([f"  call void @scalejudge_freed({self._bytes} %argument0)"] if name == "realloc" else []),
            f"  %result = call {result} @{name}({arguments})",
            f"  %bytes = mul i64 %argument{sizes[0]}, {factor}",
        ]
        block = f"{self._bytes} %result"
        if (at := _GIVEN_BACK_IN.get(name)) is not None:
            read, stored = self._first_word(kinds[at], f"%argument{at}")
            lines += [*read, "  %is_made = icmp eq i32 %result, 0"]
            lines.append(f"  %block = select i1 %is_made, {stored}, {self._bytes} null")
            block = f"{self._bytes} %block"
        lines += [
            f"  %outer = load i32, {self._interface.pointer_to('i32')} {_LINE_OF_CALLER}",
            f"  %is_inner = icmp eq i32 %line, {_FOR_THE_CALLER}",
            "  %place = select i1 %is_inner, i32 %outer, i32 %line",
        ]
        lines += [*self._tell("allocated", block, "i64 %bytes", "i32 %place"), f"  ret {result} %result", "}"]
        return "\n".join(lines)
