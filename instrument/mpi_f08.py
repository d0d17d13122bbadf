"""Writes the source of an `mpi_f08` module whose routines are those of mpif.h.

A handle is a type that holds one integer, so its address is what the older routines take, and their wrappers
measure the calls. The constants come from the text of the `mpi` module, and the arguments' names from mpi.h.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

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
_ONLY_IN_C = re.compile(r"t_.*|.*_[cf](08)?2[cf](08)?|.*_c|.*_fn(_null)?|pcontrol|.*_(from|to)int")
_PARAMETER = re.compile(r"integer\(4\),parameter::mpi_(\w+)=(.*)")
_KEPT = re.compile(r"common/|\w+\(.+\)(,parameter)?::[po]?mpi_|procedure\(\)::mpi_\w+_fn")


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


def _interface(name: str, parameters: list[str]) -> Iterator[str]:
    """It checks the number of arguments, and leaves their types alone."""
    names, declared = [], []
    for parameter in parameters:
        argument = re.findall(r"\w+", re.sub(r"\[.*", "", parameter))[-1]
        if argument in ("argc", "void") or (argument == "argv" and "spawn" not in name):
            continue
        names.append(argument)
        if re.search(r"_function\b", parameter):
            declared.append(f"external :: {argument}")
        else:
            kind = "character(*)" if re.search(r"\bchar\b", parameter) else "type(*)"
            declared += [
                f"{kind} :: {argument}(*)",
                f"!dir$ ignore_tkr({'r' if 'char' in kind else 'tkr'}) {argument}",
            ]
    yield f"subroutine mpi_{name}(" + ", &\n".join([*names, "ierror"]) + ")"
    yield from (*declared, "integer, optional :: ierror", "end subroutine")


def module(constants: str, prototypes: str) -> str:
    prototypes = re.sub(r"/\*.*?\*/", "", prototypes, flags=re.DOTALL)
    found = re.findall(r"\bint\s+MPI_(\w+)\s*\(([^()]*)\)", prototypes)
    routines = {name.lower(): parameters.lower().split(",") for name, parameters in found}
    lines = ["module mpi_f08", f"use {HANDLE_MODULE}", *_declarations(constants), "interface"]
    for name, parameters in routines.items():
        is_named = all(len(re.findall(r"\w+", text)) > 1 or text.strip() == "void" for text in parameters)
        if is_named and not _ONLY_IN_C.fullmatch(name):
            lines += _interface(name, parameters)
    lines += [*_interface("f_sync_reg", ["void *buf"]), "end interface", "external :: mpi_pcontrol"]
    return "\n".join([*lines, "end module\n"])
