"""The checks after a call that writes text: of the room for it in C, and of its field in Fortran."""

from __future__ import annotations

import re
from collections.abc import Iterator

from scalejudge.instrument.checking.operands import Operands, value_of
from scalejudge.passes.text import IrCall, debug_location

_FORTRAN = "_FortranAio"
_NO_UNIT = -1


def definitions(is_fortran: bool) -> str:
    if not is_fortran:
        return "declare void @scalejudge_printed(i32, i64, i32) nounwind nomerge\n"
    return (
        "declare void @scalejudge_begins_output(ptr, ptr, i64, i32) nounwind\n"
        "declare void @scalejudge_writes_item(ptr, double) nounwind nomerge\n"
        "declare void @scalejudge_writes_array(ptr, ptr) nounwind nomerge\n"
    )


def after(call: IrCall, operands: Operands) -> Iterator[str]:
    result, _, text = call.text.strip().partition(" = ")
    if not text.startswith("call ") or not (location := debug_location(text)):
        return
    name = call.callee or ""
    if name.startswith(_FORTRAN):
        lines = _in_fortran(name.removeprefix(_FORTRAN), call.arguments, result)
    elif re.fullmatch(r"(__)?v?sn?printf(_chk)?", name) and text.startswith("call i32"):
        lines = _in_c(name, call.arguments, result, operands)
    else:
        return
    yield from (f"  {line}, !dbg !{location}" for line in lines)


def _in_c(name: str, arguments: list[str], result: str, operands: Operands) -> Iterator[str]:
    if "snprintf" in name:
        # A program that looks at the result may try again with more room.
        if arguments[1].startswith("i64 ") and not operands.users(result):
            yield f"call void @scalejudge_printed(i32 {result}, i64 {value_of(arguments[1])}, i32 1)"
        return
    # The address sanitizer does not see the end of an array inside a record.
    start = operands.definition(value_of(arguments[0]))
    if (array := re.match(r"getelementptr inbounds \(?\[(\d+) x i8\], .*, i64 0, i64 0\b", start)) and int(
        array[1]
    ) > 1:
        yield f"call void @scalejudge_printed(i32 {result}, i64 {array[1]}, i32 0)"


def _in_fortran(name: str, arguments: list[str], result: str) -> Iterator[str]:
    """The result of a statement's first call names it in the others."""
    if name.startswith("Begin") and name.endswith("Output"):
        at = {"BeginExternalFormattedOutput": 0, "BeginInternalArrayFormattedOutput": 1}.get(name, 2)
        format_ = ", ".join(arguments[at : at + 2]) if "Formatted" in name else "ptr null, i64 0"
        unit = arguments[3] if at == 0 else f"i32 {_NO_UNIT}"
        yield f"call void @scalejudge_begins_output(ptr {result}, {format_}, {unit})"
    elif name == "OutputDescriptor":
        yield f"call void @scalejudge_writes_array({', '.join(arguments)})"
    elif re.fullmatch(r"Output(Integer(8|16|32|64)|Real(32|64))", name):
        value = f"%sj.item.{result[1:]}"
        opcode = {"Real32": "fpext", "Real64": "bitcast"}.get(name.removeprefix("Output"), "sitofp")
        yield f"{value} = {opcode} {arguments[1]} to double"
        yield f"call void @scalejudge_writes_item({arguments[0]}, double {value})"
    elif name.startswith("Output"):
        yield from [f"call void @scalejudge_writes_item({arguments[0]}, double 0.0)"] * (
            1 + ("Complex" in name)
        )
