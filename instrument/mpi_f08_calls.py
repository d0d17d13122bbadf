"""The code behind our `mpi_f08`: each routine is a stub in C that calls the one of mpif.h.

A stub supplies the `ierror` that a call may omit, and describes a strided section by a datatype
(runtime/sections.c). The passes know MPI by the names of mpif.h, so they are shown direct calls.
"""

from __future__ import annotations

import re

from scalejudge.instrument.mpi_interfaces import Routine
from scalejudge.passes.text import parse_call, split_list

STUB = "scalejudge_f08_"
_STUB_CALL = re.compile(rf"^  call void @{STUB}(?!sizeof_)(\w+)\(.*", re.MULTILINE)
_SHOWN_CALL = re.compile(r"^(  call void @)mpi_(\w+\(.*)", re.MULTILINE)
_BASE = re.compile(r'%"sj\.base\.\d+\.\d+\.([^"]+)"')
_WITH_SECTIONS = re.compile(r"sections_(\d+)_(\w+)")
# Buffers that the count and datatype after them cover whole, by `routine.buffer`.
_COVERED = re.compile(
    r".*\.(buf|buffer|origin_addr|result_addr)|isendrecv\..*|.*gather.*\.sendbuf|.*scatter.*\.recvbuf"
)
_TAKES_ONLY_THE_ADDRESS = re.compile(r"get_address|f_sync_reg|file_.*_end")
_PRELUDE = f"""#include "sections.h"
#define STUB __attribute__((visibility("hidden"), weak)) void
STUB {STUB}sizeof_(const struct sj_descriptor *array, int *size, int *ierror) {{
  *size = (int)array->element_bytes;
  if (ierror) *ierror = 0;
}}"""


def stub_of(routine: Routine) -> str:
    """Its name holds the positions of any sections as a mask, which is all that the IR then needs."""
    mask = sum(1 << at for at, dummy in enumerate(routine.dummies) if dummy.kind == "section")
    return f"{STUB}sections_{mask}_{routine.name}" if mask else STUB + routine.name


def profiling_stub_of(routine: Routine) -> str:
    """It leads to the `PMPI_` routine, which nothing measures."""
    return f"scalejudge_p08_{routine.name}"


def stubs(routines: list[Routine]) -> str:
    measured = (_stub(stub_of(each), f"mpi_{each.name}_", each) for each in routines)
    profiling = (_stub(profiling_stub_of(each), f"pmpi_{each.name}_", each) for each in routines)
    return "\n".join([_PRELUDE, *measured, *profiling, ""])


def _stub(symbol: str, called: str, routine: Routine) -> str:
    given = [f"a{at}" for at in range(len(routine.dummies))]
    lengths = [f"length{at}" for at, dummy in enumerate(routine.dummies) if dummy.kind == "text"]
    parameters = ", ".join([*(f"void *{a}" for a in (*given, "ierror")), *(f"size_t {n}" for n in lengths)])
    kinds = [dummy.kind for dummy in routine.dummies]
    before, after, passed = ["int error;"], [], list(given)
    for at, dummy in enumerate(routine.dummies):
        if dummy.kind != "section":
            continue
        name = f'"MPI_{routine.name.capitalize()}"'
        passed[at] = f"((struct sj_descriptor *)a{at})->base"
        if kinds[at + 1 : at + 3] == ["int", "datatype"] and _COVERED.fullmatch(
            f"{routine.name}.{dummy.name}"
        ):
            before.append(
                f"struct sj_section s{at} = scalejudge_section({name}, a{at}, a{at + 1}, a{at + 2});"
            )
            after.append(f"scalejudge_free_section(&s{at});")
            passed[at + 1 : at + 3] = f"&s{at}.count", f"&s{at}.datatype"
        elif not _TAKES_ONLY_THE_ADDRESS.fullmatch(routine.name):
            before.append(f"scalejudge_require_contiguous({name}, a{at});")
    call = f"{called}({', '.join([*passed, 'ierror ? ierror : &error', *lengths])});"
    # Weak, since a C prototype does not promise a Fortran routine. Calls with sections always need theirs.
    strength = "" if "section" in kinds else "__attribute__((weak)) "
    return (
        f"{strength}void {called}({parameters});\n"
        f"STUB {symbol}_({parameters}) {{ {' '.join([*before, call, *after])} }}"
    )


def with_direct_calls(ir: str) -> str:
    """What the passes read. A section stands for the address of its first element."""
    declarations = {}

    def direct(found: re.Match[str]) -> str:
        call = parse_call(found[0])
        assert call is not None
        sections = _WITH_SECTIONS.fullmatch(found[1])
        mask, name = (int(sections[1]), sections[2]) if sections else (0, found[1])
        arguments, end = split_list(call.text, call.arguments_at)
        loads = []
        for at, argument in enumerate(arguments):
            if mask >> at & 1:
                descriptor = argument.rpartition(" ")[2]
                base = f'%"sj.base.{found.start()}.{at}.{descriptor}"'
                loads.append(f"  {base} = load ptr, ptr {descriptor}, align 8\n")
                arguments[at] = f"ptr {base}"
        types = ", ".join(argument.partition(" ")[0] for argument in arguments)
        declarations[f"@mpi_{name}("] = f"declare void @mpi_{name}({types})\n"
        return f"{''.join(loads)}  call void @mpi_{name}({', '.join(arguments)}{call.text[end:]}"

    changed = _STUB_CALL.sub(direct, ir)
    return changed + "".join(line for symbol, line in declarations.items() if symbol not in ir)


def with_sections(ir: str) -> str:
    """Sends the calls that were given sections through their stubs again."""

    def through_stub(found: re.Match[str]) -> str:
        arguments = split_list(found[2], found[2].index("(") + 1)[0]
        mask = sum(1 << at for at, argument in enumerate(arguments) if _BASE.search(argument))
        return f"{found[1]}{STUB}sections_{mask}_" + _BASE.sub(r"\1", found[2]) if mask else found[0]

    return _SHOWN_CALL.sub(through_stub, ir) if "sj.base." in ir else ir
