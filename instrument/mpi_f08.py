"""Writes the source of an `mpi_f08` module whose routines lead to those of mpif.h (`mpi_f08_calls.py`).

A handle is a type that holds one integer, so its address is what the older routines take, and their wrappers
measure the calls. The constants come from the text of the `mpi` module.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from scalejudge.instrument.mpi_f08_calls import STUB, profiling_stub_of, stub_of
from scalejudge.instrument.mpi_interfaces import Dummy, Routine, Spelling, interface
from scalejudge.passes.fortran import HANDLE_MODULE

# The predefined handles of each type.
_HANDLES = {
    "comm": r"comm_(world|self|null)",
    "group": r"group_(empty|null)",
    "request": r"request_null",
    "info": r"info_(null|env)",
    "win": r"win_null",
    "file": r"file_null",
    "message": r"message_(null|no_proc)",
    "session": r"session_null",
    "errhandler": r"errors_\w+|errhandler_null",
    "op": r"(max|min)(loc)?|sum|prod|[lb](and|x?or)|replace|no_op|op_null",
    "datatype": r"2\w+|(integer|real|complex|logical)\d*|u?int(\d+_t)?|(c|cxx|long|short|unsigned|signed)_\w+"
    r"|(double|float)(_\w+)?|long|short|unsigned|w?char|character|byte|packed|[lu]b|aint|offset|count|datatype_null",
}
# These use a buffer after they return, or take its address, so a temporary copy of it will not do.
_NEEDS_THE_BUFFER_ITSELF = re.compile(
    r"i(?!nit|nfo|nter).*|.*_init|r?(put|get|accumulate|get_accumulate)|fetch_and_op|compare_and_swap"
    r"|file_i.*|file_.*_(begin|end)|get_address|f_sync_reg"
)
_SUPPORTS_SECTIONS = re.compile(r"(::mpi_(subarrays_supported|async_protects_nonblocking)=)\.false\.")
SIZEOF = f"""interface mpi_sizeof
subroutine {STUB}sizeof(x, size, ierror)
type(*) :: x(..)
integer :: size
integer, optional :: ierror
end subroutine
end interface"""
_BESIDE_THE_ROUTINES = f"""abstract interface
subroutine mpi_user_function(invec, inoutvec, len, datatype)
use, intrinsic :: iso_c_binding, only: c_ptr
import
type(c_ptr), value :: invec, inoutvec
integer :: len
type(mpi_datatype) :: datatype
end subroutine
end interface
{SIZEOF}
external :: mpi_pcontrol"""
_PARAMETER = re.compile(r"integer\(4\),parameter::mpi_(\w+)=(.*)")
_KEPT = re.compile(r"common/|(?!procedure\(mpi_)\w+\(.+\)(,parameter)?::[po]?mpi_|procedure\(\)::mpi_\w+_fn")


def types_module(constants: str) -> str:
    values = {name: value.removesuffix("_4") for name, value in _PARAMETER.findall(constants)}
    public = {int(values[name]): f"mpi_{name}" for name in ("source", "tag", "error")}
    fields = [public.get(at, f"internal_{at}") for at in range(1, int(values["status_size"]) + 1)]
    lines = [
        f"module {HANDLE_MODULE}",
        "type, bind(c) :: mpi_status",
        f"integer :: {', '.join(fields)}",
        "end type",
    ]
    bodies = []
    for kind in _HANDLES:
        lines += [f"type, bind(c) :: mpi_{kind}", "integer :: mpi_val", "end type"]
        for name, operator in ((f"same_{kind}", "=="), (f"other_{kind}", "/=")):
            lines += [
                f"interface operator({operator})",
                f"module procedure {name}",
                "end interface",
                f"private {name}",
            ]
            bodies += [
                f"elemental logical function {name}(a, b)",
                f"type(mpi_{kind}), intent(in) :: a, b",
                f"{name} = a%mpi_val {operator} b%mpi_val",
                "end function",
            ]
    return "\n".join([*lines, "contains", *bodies, "end module\n"])


def _declarations(constants: str) -> Iterator[str]:
    for line in filter(_KEPT.match, constants.splitlines()):
        found = _PARAMETER.fullmatch(line)
        kind = found and next((k for k, names in _HANDLES.items() if re.fullmatch(names, found[1])), None)
        if found and kind:
            yield f"type(mpi_{kind}), parameter :: mpi_{found[1]} = mpi_{kind}({found[2]})"
        elif ignored := re.search(r"::(mpi_status(es)?_ignore)\(", line):
            yield f"type(mpi_status) :: {ignored[1]}{'(1)' if ignored[2] else ''}"
        else:
            yield line


def with_sections(routine: Routine) -> Routine:
    if not _NEEDS_THE_BUFFER_ITSELF.fullmatch(routine.name):
        return routine
    dummies = (Dummy(name, "section" if kind == "buffer" else kind) for name, kind in routine.dummies)
    return Routine(routine.name, tuple(dummies))


def module(constants: str, routines: list[Routine], spelling: Spelling, takes_sections: bool) -> str:
    """`takes_sections` is the site's MPI_SUBARRAYS_SUPPORTED."""
    if takes_sections:
        constants = _SUPPORTS_SECTIONS.sub(r"\1.true.", constants)
    lines = ["module mpi_f08", f"use {HANDLE_MODULE}"]
    for routine in routines:
        # The standard makes them generic, so a program may add its own routines to them.
        stub, profiling = stub_of(routine), profiling_stub_of(routine)
        lines += [f"interface mpi_{routine.name}", *interface(stub, routine, spelling, is_f08=True)]
        lines += ["end interface", f"procedure({stub}) :: {profiling}"]
        lines += [f"interface pmpi_{routine.name}", f"procedure {profiling}", "end interface"]
    return "\n".join([*lines, *_declarations(constants), _BESIDE_THE_ROUTINES, "end module\n"])
