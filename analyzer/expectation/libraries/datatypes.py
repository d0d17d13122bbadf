"""The sizes of MPI's datatypes."""

from __future__ import annotations

import math
import re
from collections.abc import Callable

from scalejudge.analyzer.expectation.libraries.handles import Handles, handle_name
from scalejudge.analyzer.expectation.state.control import Invocation
from scalejudge.analyzer.expectation.symbolic import algebra, paths
from scalejudge.analyzer.expectation.symbolic.algebra import ZERO, Poly
from scalejudge.analyzer.expectation.symbolic.values import bounded, unknown

_DERIVED = "the size of a derived datatype"
_TYPE_BYTES = [
    (r"char|byte|int8|bool|packed", 1),
    (r"short|int16", 2),
    (r"int32|^int$|^unsigned$|^float$", 4),
    (r"int64|^(unsigned_)?long(_long(_int)?)?$|^double$", 8),
]


def predefined_bytes(datatype: Poly) -> int | None:
    number = datatype.constant
    if isinstance(number, int) and number >> 16 == 0x4C00:  # MPICH's hold their size
        return (number >> 8) & 0xFF
    return next((size for pattern, size in _TYPE_BYTES if re.search(pattern, handle_name(datatype))), None)


def is_real(datatype: Poly) -> bool:
    return handle_name(datatype) in ("double", "float")


class Datatypes:
    def __init__(self, handles: Handles) -> None:
        self._handles = handles
        self._sizes: dict[Poly, Poly] = {}
        self.models: dict[str, Callable[[Invocation], None]] = {
            "MPI_Type_size": lambda call: handles.set(call[1], self.bytes(call[0])),
            "MPI_Type_contiguous": lambda call: self._new(call, call[0] * self.bytes(call[1]), 2),
            "MPI_Type_vector": self._vector,
            "MPI_Type_create_hvector": self._vector,
            "MPI_Type_create_resized": lambda call: self._new(call, self.bytes(call[0]), 3),
            "MPI_Type_create_subarray": self._subarray,
            "MPI_Type_create_struct": self._struct,
        }

    def bytes(self, datatype: Poly) -> Poly:
        total = ZERO
        for path, case in paths.cases(datatype):
            size = self._sizes.get(case)
            if size is None and (known := predefined_bytes(case)):
                size = algebra.number(known)
            elif size is None:
                is_predefined = bool(handle_name(case)) or case.constant is not None
                size = algebra.symbol(algebra.CONSTANT).poly if is_predefined else unknown(_DERIVED)
            total += math.prod(map(paths.truth, path), start=size)
        return total

    def _new(self, call: Invocation, size: Poly, position: int) -> None:
        self._sizes[self._handles.new(call, position)] = bounded(size)

    def _vector(self, call: Invocation) -> None:
        self._new(call, call[0] * call[1] * self.bytes(call[3]), 4)

    def _subarray(self, call: Invocation) -> None:
        extents = self._handles.integers(call[2], call[0]) or [unknown(_DERIVED)]
        self._new(call, math.prod(extents, start=self.bytes(call[5])), 6)

    def _struct(self, call: Invocation) -> None:
        lengths = enumerate(self._handles.integers(call[1], call[0]) or [unknown(_DERIVED)])
        parts = (length * self.bytes(self._handles.read(call[3], index)) for index, length in lengths)
        self._new(call, sum(parts, ZERO), 4)
