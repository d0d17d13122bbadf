"""Makes Flang's IR do two things that programs written for other compilers count on."""

from __future__ import annotations

import re
from collections.abc import Container

from scalejudge.passes.text import NAME, parse_call, split_list

_MPI_CALL = re.compile(r"^  call .*@p?mpi_(\w+)_\(.*", re.MULTILINE)
_ALLOCATION = re.compile(rf"^  (%{NAME}) = alloca (.+), (i64 \S+), align \d+.*", re.MULTILINE)
_MEMSET = "@llvm.memset.p0.i64(ptr"


def with_error_codes(ir: str, routines: Container[str]) -> str:
    """Our modules let a call omit `ierror`, and the routines behind them write to it.

    `routines` are MPI's. A program's own `mpi_...` must still see which arguments are absent.
    """

    def completed(found: re.Match[str]) -> str:
        call = parse_call(found[0])
        if call is None or found[1] not in routines:
            return found[0]
        arguments, end = split_list(call.text, call.arguments_at)
        last = max((at for at, text in enumerate(arguments) if text.startswith("ptr ")), default=None)
        if last is None:
            return call.text
        given, name = arguments[last].rpartition(" ")[2], f"%sj.error.{found.start()}"
        arguments[last] = f"ptr {name}"
        return (
            f"  {name}.is_absent = icmp eq ptr {given}, null\n"
            f"  {name} = select i1 {name}.is_absent, ptr @sj.error, ptr {given}\n"
            f"{call.text[: call.arguments_at]}{', '.join(arguments)}{call.text[end:]}"
        )

    changed = _MPI_CALL.sub(completed, ir)
    return ir if changed == ir else changed + "@sj.error = internal global i32 0\n"


def with_zeroed_locals(ir: str) -> str:
    """As gfortran's -finit-local-zero."""

    def zeroed(found: re.Match[str]) -> str:
        name = f"%sj.zeroed.{found.start()}"
        return (
            f"{found[0]}\n  {name}.end = getelementptr {found[2]}, ptr null, {found[3]}\n"
            f"  {name} = ptrtoint ptr {name}.end to i64\n"
            f"  call void {_MEMSET} {found[1]}, i8 0, i64 {name}, i1 false)"
        )

    declaration = "" if f"declare void {_MEMSET}" in ir else f"declare void {_MEMSET}, i8, i64, i1)\n"
    return _ALLOCATION.sub(zeroed, ir) + declaration
