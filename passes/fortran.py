"""What is known about Flang's names and its run-time library."""

from __future__ import annotations

import re

MAIN = "_QQmain"
REDUCTION = re.compile(
    r"_FortranA(?:Sum|Any|All|Count|Maxval|Minval)\w*?x(\d+)\w*_simplified"
)  # over so many dimensions
RUNTIME_PREFIX = "_Fortran"
HANDLE_MODULE = "mpi_f08_types"
COMPARES_HANDLES = re.compile(rf"_QM{HANDLE_MODULE}P(same|other)_\w+")
STOPS = {
    "_FortranAStopStatement": "exit",
    "_FortranAStopStatementText": "exit",
    "_FortranAExit": "exit",
    "_FortranAAbort": "abort",
    "_FortranAReportFatalUserError": "abort",
}
CLOCKS = re.compile(r"_FortranA(CpuTime|SystemClockCount)|p?mpi_wtime_|omp_get_wtime_")
RETURNS_A_NUMBER = re.compile(
    r"(Cpp)?(Integer|Real|Complex|Logical|Unsigned)\d+$|_Fortran.(Any|All|Count|Norm2_\d+)$"
)
_ARRAY_ROUTINE = re.compile(
    r"_FortranA(Assign|CopyOutAssign|CopyInAssign|Matmul|DotProduct|Transpose|Sum|Product|Maxval|Minval|Maxloc"
    r"|Minloc|Findloc|Norm2|Count|Any|All|Cshift|Eoshift|Pack|Unpack|Reshape|Spread)(?![a-z])(\w*)"
)


def component_names(globals_: dict[str, str]) -> dict[str, tuple[str, ...]]:
    """By IR type, from the tables that describe derived types to the run-time library."""
    tables = ((re.fullmatch(r"(_Q\w+)E[.X]c[.X](\w+)", symbol), text) for symbol, text in globals_.items())
    return {
        f"%{table[1]}T{table[2]}": tuple(re.findall(r"@_Q\w+E[.X]n[.X](\w+)", text))
        for table, text in tables
        if table
    }


def array_routine(symbol: str) -> str | None:
    """The name of the `library` region for an array operation that the run-time library carries out."""
    found = _ARRAY_ROUTINE.fullmatch(symbol)
    if found is None or found[2].endswith("_simplified"):
        return None
    return "array assignment" if "Assign" in found[1] else found[1].lower().replace("dotp", "dot_p")
