"""Restates a call of MPI's Fortran interface as the C call that it stands for."""

from __future__ import annotations

import re
from dataclasses import replace

from scalejudge.analyzer.expectation.libraries.machine import Machine
from scalejudge.analyzer.expectation.state.control import Invocation
from scalejudge.analyzer.expectation.symbolic import algebra, paths
from scalejudge.analyzer.expectation.symbolic.algebra import ZERO, Poly
from scalejudge.analyzer.expectation.symbolic.values import targets_of, unknown
from scalejudge.passes.mpi import MPI_CALLS

# What C passes by value: a number, a communicator, a type or an operation. A dot stays a pointer.
_BY_VALUE = {
    "Comm_size": "c", "Comm_rank": "c", "Comm_split": "cnn", "Dims_create": "nn", "Cart_create": "cn",
    "Cart_coords": "cnn", "Cart_get": "cn", "Type_size": "t", "Type_contiguous": "nt", "Type_vector": "nnnt",
    "Type_create_hvector": "nn.t", "Type_create_resized": "t", "Type_create_subarray": "n...nt",
    "Type_create_struct": "n", "Allreduce": "....o", "Scan": "....o", "Exscan": "....o", "Startall": "n",
    "Sendrecv": "......nt", "Waitall": "n", "Waitany": "n",
    "Waitsome": "n", "Testall": "n", "Testany": "n", "Testsome": "n",
}  # fmt: skip
_IN_PLACE = re.compile(r"mpi_fortran_in_place_|mpipriv\w_|mpifcmb\w_")
_TEXT_ARGUMENTS = {"MPI_File_open": 1, "MPI_File_set_view": 1}
# Open MPI numbers its Fortran handles from 0. Each is mapped to MPICH's number for it in C.
_DOUBLE, _FLOAT = 0x4C00080B, 0x4C00040A
_OPEN_MPI = {
    "c": {0: 0x44000000, 1: 0x44000001},
    "o": {1: 0x58000001, 2: 0x58000002, 3: 0x58000003},
    "t": {
        **dict.fromkeys((1, 2, 5, 8), 0x4C00010D),
        **dict.fromkeys((6, 7, 10), 0x4C000405),
        **dict.fromkeys((13, 14), _FLOAT),
        **dict.fromkeys((15, 17), _DOUBLE),
        11: 0x4C000807,
    },
}
_MPICH = {"t": {0x4C00041C: _FLOAT, 0x4C000427: _FLOAT, 0x4C00081F: _DOUBLE, 0x4C000829: _DOUBLE}}


def _kinds(name: str) -> dict[int, str]:
    kinds = {at: kind for at, kind in enumerate(_BY_VALUE.get(name[4:], "")) if kind != "."}
    if described := MPI_CALLS.get(name):
        count = None if described.spread.startswith("listed") else described.elements
        places = (
            (count, "n"),
            (described.datatype, "t"),
            (described.communicator, "c"),
            (described.root, "n"),
            *zip(described.own or (), "nt", strict=False),
        )
        kinds.update((at, kind) for at, kind in places if at is not None)
    return kinds


def as_c_call(machine: Machine, call: Invocation, name: str) -> Invocation:
    """Also sets the error code to success, which the C models return."""
    values = call.values[: len(call.values) - _TEXT_ARGUMENTS.get(name, 0)]
    if values:
        machine.store(call[len(values) - 1], ZERO, 4, "i")
    values = values[:-1]
    handles = _OPEN_MPI if ("mpi_fortran_in_place_", None) in machine.program.globals else _MPICH
    kinds = _kinds(name)
    for position in range(len(values)):
        if kind := kinds.get(position):
            value = machine.load(call[position], 4, "i")
            values[position] = (
                _translated(value, handles.get(kind, {})) if isinstance(value, Poly) else unknown()
            )
        elif position < 2 and any(_IN_PLACE.fullmatch(target.name) for target in targets_of(call[position])):
            values[position] = algebra.ONE
    return replace(call, name=name, values=[ZERO, ZERO, *values] if name == "MPI_Init_thread" else values)


def _translated(value: Poly, handles: dict[int, int]) -> Poly:
    if not handles:
        return value
    total = ZERO
    for path, case in paths.cases(value):
        number = case.constant
        result = algebra.number(handles.get(number, number)) if isinstance(number, int) else case
        for literal in path:
            result = result * paths.truth(literal)
        total += result
    return total
