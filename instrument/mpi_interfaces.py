"""Writes Fortran interfaces for MPI's routines, from the C prototypes in the site's mpi.h.

Flang needs an explicit interface for an ASYNCHRONOUS or VOLATILE argument, and for a call by keyword.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

_ONLY_IN_C = re.compile(r"t_.*|.*_[cf](08)?2[cf](08)?|.*_c|.*_fn(_null)?|pcontrol|.*_(from|to)int")
# The standard fixes the arguments' names in Fortran only, and Open MPI's mpi.h departs from them.
_STANDARD_NAMES = {
    "array_of_block_lengths": "array_of_blocklengths",
    "attr_val": "attribute_val",
    "bridge_comm": "peer_comm",
    "darg_array": "array_of_dargs",
    "distrib_array": "array_of_distribs",
    "erhandler": "errhandler",
    "gsize_array": "array_of_gsizes",
    "ibuf": "buf",
    "inneighbors": "indegree",
    "mtype": "datatype",
    "new_comm": "newcomm",
    "nodes": "sources",
    "old_comm": "comm_old",
    "outneighbors": "outdegree",
    "psize_array": "array_of_psizes",
    "size_array": "array_of_sizes",
    "start_array": "array_of_starts",
    "subsize_array": "array_of_subsizes",
    "target_cout": "target_count",
    "targets": "destinations",
    "type": "datatype",
}
_STANDARD_NAMES_IN_ONE_ROUTINE = {
    ("buffer_detach", "buffer"): "buffer_addr",
    ("comm_create_errhandler", "function"): "comm_errhandler_fn",
    ("dist_graph_create", "newcomm"): "comm_dist_graph",
    ("file_create_errhandler", "function"): "file_errhandler_fn",
    ("intercomm_merge", "newintercomm"): "newintracomm",
    ("op_create", "function"): "user_fn",
    ("type_dup", "type"): "oldtype",
    ("win_create_errhandler", "function"): "win_errhandler_fn",
}

# An `int` of C is a default integer or logical. A `section` is a buffer that comes with its strides.
Kind = Literal["buffer", "section", "int", "datatype", "text", "procedure", "other"]
_KINDS: dict[str, Kind] = {
    r"_(function|fn)\b[\s*]*\w+$": "procedure",
    r"\bchar\b": "text",
    r"\bvoid\b": "buffer",
    r"\bint\b": "int",
    r"\bmpi_datatype\s+\w+$": "datatype",
}


class Dummy(NamedTuple):
    name: str
    kind: Kind


class Spelling(NamedTuple):
    """Of a dummy that takes an argument of any rank."""

    shape: str
    ignored: str  # further letters of `ignore_tkr`

    def declared(self, name: str, ignored: str = "tkr", attributes: str = "") -> Iterator[str]:
        # Flang turns a C_PTR into the integer that it holds if the dummy is an integer.
        kind = "real" if "k" in ignored else "integer"
        yield f"      {kind}{attributes} :: {name}{self.shape}"
        yield f"!dir$ ignore_tkr({ignored}{self.ignored}) {name}"


# The first suits Flang 19 and the second Flang 22; in the other, each loses a strided section's data.
# The last is safe in all, but takes no element of an assumed-shape array.
SPELLINGS = (Spelling("(*)", "c"), Spelling("", ""), Spelling("(*)", ""))


class Routine(NamedTuple):
    name: str  # in lower case, without `mpi_`
    dummies: tuple[Dummy, ...]  # without `ierror`


def routines_in(prototypes: str) -> list[Routine]:
    prototypes = re.sub(r"/\*.*?\*/", "", prototypes, flags=re.DOTALL).lower()
    declared = dict(re.findall(r"\bint\s+mpi_(\w+)\s*\(([^()]*)\)", prototypes))
    routines = [Routine("f_sync_reg", (Dummy("buf", "buffer"),))]  # which C has no need of
    for name, listed in declared.items():
        parameters = [text.strip() for text in listed.split(",") if text.strip() != "void"]
        is_named = all(len(re.findall(r"\w+", text)) > 1 for text in parameters)
        if is_named and not _ONLY_IN_C.fullmatch(name):
            dummies = (_dummy(name, text) for text in parameters)
            in_c_alone = ("argc",) if "spawn" in name else ("argc", "argv")
            routines.append(Routine(name, tuple(each for each in dummies if each.name not in in_c_alone)))
    return routines


def _dummy(routine: str, parameter: str) -> Dummy:
    name = re.findall(r"\w+", parameter.partition("[")[0])[-1]
    name = _STANDARD_NAMES_IN_ONE_ROUTINE.get((routine, name)) or _STANDARD_NAMES.get(name, name)
    kinds = (kind for pattern, kind in _KINDS.items() if re.search(pattern, parameter))
    return Dummy(name, next(kinds, "other"))


def interface(symbol: str, routine: Routine, spelling: Spelling, is_f08: bool = False) -> Iterator[str]:
    """In lines that fixed and free form read alike. It leaves the arguments' types alone."""
    names = [*(dummy.name for dummy in routine.dummies), "ierror"]
    yield f"      subroutine {symbol}(".ljust(72) + "&"
    for name in names[:-1]:
        yield f"     &{name},".ljust(72) + "&"
    yield "     &ierror)"
    for name, kind in routine.dummies:
        if kind == "procedure":
            yield f"      external {name}"
        elif kind == "text":
            yield from (f"      character(*) {name}(*)", f"!dir$ ignore_tkr(r) {name}")
        elif kind == "section":
            yield f"      type(*) {name}(..)"
        elif kind == "int" and is_f08:
            # The size is checked, since the routine behind would read half of a large count.
            yield from spelling.declared(name, "tr")
        else:
            yield from spelling.declared(name)
    yield from spelling.declared("ierror", attributes=", optional")
    yield "      end subroutine"
