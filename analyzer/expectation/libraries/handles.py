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
_MPICH_WORLD, _STANDARD_WORLD = 0x44000000, 0x101
# In the standard ABI of MPI 5 they are small numbers, cast to pointers. Fortran's types go by C's names here.
_STANDARD = {
    _STANDARD_WORLD: "comm_world", 0x102: "comm_self", 0x21: "op_sum", 0x22: "op_min", 0x23: "op_max",
    0x207: "packed", 0x208: "short", 0x209: "int", 0x20A: "long", 0x20B: "long_long", 0x20C: "unsigned_short",
    0x20D: "unsigned", 0x20E: "unsigned_long", 0x20F: "unsigned_long_long", 0x210: "float", 0x214: "double",
    0x218: "int", 0x219: "int", 0x21A: "float", 0x21C: "double", 0x21E: "char", 0x238: "c_bool",
    0x240: "int8_t", 0x241: "uint8_t", 0x243: "char", 0x244: "signed_char", 0x245: "unsigned_char",
    0x247: "byte", 0x248: "int16_t", 0x249: "uint16_t", 0x250: "int32_t", 0x251: "uint32_t", 0x258: "int64_t",
    0x259: "uint64_t", 0x2D1: "int32_t", 0x2D2: "float", 0x2D9: "int64_t", 0x2DA: "double",
}  # fmt: skip
_NUMBERED = _MPICH | _STANDARD


def handle_name(handle: Poly) -> str:
    atom = handle.atom
    if atom is not None and atom.kind == algebra.ADDRESS:
        found = re.fullmatch(r"(?:ompi_(?:mpi_)?|smpi_MPI_)(.*)", atom.info.name)
        return re.sub(r"^(max|min|sum)$", r"op_\1", found[1].lower()) if found else ""
    return _NUMBERED.get(handle.constant, "") if isinstance(handle.constant, int) else ""


class Handles:
    """Also reads and writes the integers that MPI's calls take by address."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self.in_fortran = False

    @cached_property
    def _are_pointers_in_c(self) -> bool:
        return self._has_named_handles or self._is_standard_abi

    @cached_property
    def _has_named_handles(self) -> bool:
        return self._machine.program.mentions(("@ompi_", "@smpi_MPI_"))

    @cached_property
    def _is_standard_abi(self) -> bool:
        if self._has_named_handles:
            return False
        definitions = self._machine.program.functions.values()
        operations = (each for definition in definitions for each in definition.operations)
        operands = {operand for operation in operations for operand in operation.operands}
        return _STANDARD_WORLD in operands and _MPICH_WORLD not in operands

    @property
    def status_bytes(self) -> int:
        """MPICH's are shorter than Open MPI's."""
        return 32 if self._is_standard_abi else 24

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
