"""Tells the runtime what the program allocates and opens, and where it prints and calls MPI.

Only the program's own calls are edited. Replacing malloc would also count MPI's memory, and clash with a
program that brings its own.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from scalejudge.instrument.interface import Interface
from scalejudge.passes.structure import ModuleStructure, Shape
from scalejudge.passes.text import IrCall, debug_location, parse_call, split_list

# By allocator, the arguments whose product is its bytes.
_ALLOCATORS = {
    "malloc": (0,), "calloc": (0, 1), "realloc": (1,), "aligned_alloc": (1,), "memalign": (1,),
    "valloc": (0,), "posix_memalign": (2,),
}  # fmt: skip
_NEW = r"_Zn[wa]m(?:St11align_val_t)?(?:RKSt9nothrow_t)?"
_FREE = r"free|_Zd[la]Pvm?(?:St11align_val_t)?(?:RKSt9nothrow_t)?"
_FORTRAN = r"_FortranA(?:Allocatable|Pointer)"
_STREAM = (
    r"_ZNSt1[34]basic_(?:filebuf|[io]?fstream)IcSt11char_traitsIcEE(?:C[12]|4open)E"
    r"(?:PKc|RKNSt7__cxx1112basic_stringIc\w+)St13_Ios_Openmode"
)
_OPEN = rf"fopen(?:64)?|freopen|open(?:64)?|creat|_FortranAioSetFile|{_STREAM}"
_PRINT = r"v?printf|__v?printf_chk|puts|putchar|perror|_ZNSo(?:ls|5write)E\w+|_ZStlsI\w+"
_STANDARD_STREAM = re.compile(r"@_ZSt4c(?:out|err|log)\b")
# By function, the argument that is its stream or its Fortran unit.
_PRINTS_TO = {
    "fprintf": 0, "vfprintf": 0, "__fprintf_chk": 0, "__vfprintf_chk": 0,
    "fputs": 1, "fputc": 1, "putc": 1, "fwrite": 3,
    "_FortranAioBeginExternalListOutput": 0, "_FortranAioBeginExternalFormattedOutput": 3,
}  # fmt: skip
_NOTED = re.compile(
    "|".join([*_ALLOCATORS, _NEW, _FREE, f"{_FORTRAN}(?:A|Dea)llocate", _OPEN, _PRINT, *_PRINTS_TO])
)
_MAY_BE_NOTED = re.compile(rf" @(?:{_NOTED.pattern})\(")
_CALLS_MPI = re.compile(
    r"(?:call|invoke) .* @(?:MPI_|mpi_)"
    r"(?!(?i:comm_rank|comm_size|wti|type_|get_|cart_(?:co|ra|sh)|pack|unpack))\w+\("
)
_STACK_ARRAY = re.compile(r"  \S+ = alloca (.+), i64 (%[^,\s]+)(?:,|$)")
_VALUE = re.compile(r"(\S+)((?: (?:no\w+|signext|zeroext|align \d+|dereferenceable\w*\(\d+\)))*) (.+)")
_WRITES_TO_STREAM = 16  # std::ios::out

_DECLARATIONS = """
declare void @scalejudge_allocated({word} {unused}, {bytes} {unused}, i64, i32) {quiet} inaccessiblememonly
declare void @scalejudge_allocated_on_stack({word} {unused}, i64, i32) {quiet} inaccessiblememonly
declare void @scalejudge_freed({bytes} {unused}) {quiet} inaccessiblememonly
declare void @scalejudge_allocated_array({word}, {bytes} nocapture, i32) {quiet}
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
            elif _MAY_BE_NOTED.search(text) and (call := self._usable(text)):
                yield from self._around(call, self._line(shape, text))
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
        return [declared, *self._wrappers.values()]

    def _usable(self, text: str) -> IrCall | None:
        """A function of the program's own may have one of these names, and any arguments."""
        call = parse_call(text)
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
        if name.endswith("Deallocate"):
            lines, block = self._first_word(*typed[0].split(" ", 1))
            return [*lines, f"  call void @scalejudge_freed({block})", call.text]
        if name.endswith("Allocate"):
            return [call.text, *self._tell("allocated_array", typed[0], f"i32 {line}")]
        if name in _PRINTS_TO or re.fullmatch(_PRINT, name):
            return [*self._printing(name, typed, line), call.text]
        if re.fullmatch(_OPEN, name):
            return [*self._opening(name, kinds, typed), call.text]
        sizes = _ALLOCATORS.get(name, (0,))
        result = "i32" if name == "posix_memalign" else self._bytes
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
        if name == "posix_memalign":
            read, stored = self._first_word(kinds[0], "%argument0")
            lines += [*read, "  %is_made = icmp eq i32 %result, 0"]
            lines.append(f"  %block = select i1 %is_made, {stored}, {self._bytes} null")
            block = f"{self._bytes} %block"
        lines += [*self._tell("allocated", block, "i64 %bytes", "i32 %line"), f"  ret {result} %result", "}"]
        return "\n".join(lines)
