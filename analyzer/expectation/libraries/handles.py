"""MPI's handles: the names of the predefined ones, and the making of new ones."""

from __future__ import annotations

import re
from functools import cached_property

from scalejudge.analyzer.expectation.libraries.machine import Machine
from scalejudge.analyzer.expectation.state.control import Invocation
from scalejudge.analyzer.expectation.symbolic import algebra
from scalejudge.analyzer.expectation.symbolic.algebra import ONE, Poly
from scalejudge.analyzer.expectation.symbolic.values import Object, unknown

_MAX_LIST = 16
# Open MPI's and SimGrid's handles are addresses of named globals; MPICH's are these numbers.
_MPICH = {
    0x44000000: "comm_world",
    0x44000001: "comm_self",
    0x58000001: "op_max",
    0x58000002: "op_min",
    0x58000003: "op_sum",
    0x4C000406: "unsigned",
    0x4C00043D: "uint32_t",
    0x4C00080B: "double",
    0x4C00040A: "float",
}


def handle_name(handle: Poly) -> str:
    atom = handle.atom
    if atom is not None and atom.kind == algebra.ADDRESS:
        found = re.fullmatch(r"(?:ompi_(?:mpi_)?|smpi_MPI_)(.*)", atom.info.name)
        return re.sub(r"^(max|min|sum)$", r"op_\1", found[1].lower()) if found else ""
    return _MPICH.get(handle.constant, "") if isinstance(handle.constant, int) else ""


class Handles:
    """Also reads and writes the integers that MPI's calls take by address."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self.in_fortran = False

    @cached_property
    def _are_pointers_in_c(self) -> bool:
        return self._machine.program.mentions(("@ompi_", "@smpi_MPI_"))

    @property
    def size(self) -> int:
        return 8 if self._are_pointers_in_c and not self.in_fortran else 4

    def new(self, call: Invocation, position: int, may_be_null: bool = False) -> Poly:
        made: Poly = call.context.setdefault("handle", Object("an MPI handle")).address
        handle = unknown("a communicator that some ranks do not get") if may_be_null else made
        self._machine.store(call[position], handle, self.size, "i" if self.size == 4 else "p")
        return handle

    def read(self, array: Poly, index: int) -> Poly:
        value = self._machine.load(array + self.size * index, self.size, "i" if self.size == 4 else "p")
        return value if isinstance(value, Poly) else unknown()

    def set(self, pointer: Poly, value: Poly) -> None:
        self._machine.store(pointer, value, 4, "i")

    def get(self, array: Poly, index: int | Poly) -> Poly:
        value = self._machine.load(array + ONE * index * 4, 4, "i")
        return value if isinstance(value, Poly) else unknown()

    def integers(self, array: Poly, length: Poly) -> list[Poly] | None:
        count = length.constant
        return (
            [self.get(array, at) for at in range(count)]
            if isinstance(count, int) and count <= _MAX_LIST
            else None
        )
