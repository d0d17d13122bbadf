"""Verification conditions: each value that has a limit, with the guards under which it is formed."""

from __future__ import annotations

from pathlib import PurePath
from typing import NamedTuple, Protocol

from scalejudge.analyzer.data.languages import is_fortran
from scalejudge.analyzer.data.limits import LARGEST_INT
from scalejudge.analyzer.data.program import Definition
from scalejudge.analyzer.expectation.state.control import Frame, Invocation
from scalejudge.analyzer.expectation.state.memory import Place, places
from scalejudge.analyzer.expectation.state.work import Loop, WorkSite
from scalejudge.analyzer.expectation.symbolic import algebra
from scalejudge.analyzer.expectation.symbolic.algebra import Poly
from scalejudge.analyzer.expectation.symbolic.paths import Path
from scalejudge.analyzer.expectation.symbolic.values import Noise, Value, is_input
from scalejudge.analyzer.growth import mpi_costs
from scalejudge.passes.operations import GIVES_UP, BinaryOp, CallOp, ConvertOp, Operation, StoreOp

_MOST = 60_000
_NOUNS = {"mul": "the product", "shl": "the shifted value", "add": "the sum", "sub": "the difference"}
_CUT, _RECENT = "the value cut to 32 bits", 8


class VerificationCondition(NamedTuple):
    kind: str | None  # None: the program stops here, where `value` is 1
    what: str
    value: Poly
    limit: float | None
    site: WorkSite
    guards: tuple[list[Path], ...]  # one of each list's paths holds
    own_guards: int  # where those of the innermost region start
    loops: tuple[Loop, ...]
    callers: tuple[Definition, ...]


class Position(Protocol):
    """Where execution stands."""

    paths: list[Path]
    enclosing: list[list[Path]]
    loops: list[Loop]


class Caller(NamedTuple):
    definition: Definition
    outer_guards: int  # how many lie outside it
    called_at: WorkSite


def _is_known(value: Poly) -> bool:
    """A carried value or an input may yet turn out to be a formula."""
    return not any(atom.kind == algebra.UNKNOWN and not is_input(atom) for atom in value.factors)


class VerificationConditions:
    def __init__(self, machine: Position) -> None:
        self._machine = machine
        self.found: list[VerificationCondition] = []
        self.callers: list[Caller] = []
        self.careful: set[Definition] = set()  # those that compare a number with the end of its type
        self._narrowed: dict[Poly, WorkSite] = {}

    def note(
        self,
        kind: str | None,
        what: str,
        value: Poly,
        site: WorkSite,
        limit: float | None = None,
        call: str = "",
    ) -> None:
        """`call` is the MPI call that takes the value, if one does."""
        if len(self.found) >= _MOST:
            return
        machine, callers = self._machine, self.callers
        regions = (each for each in reversed(callers) if each.definition.function.role == "region")
        own = next((each.outer_guards for each in regions), 0)
        if call and callers and mpi_costs.is_named_after(callers[-1].definition.function.name, call):
            site, callers = callers[-1].called_at, callers[:-1]
        guards, path = (*machine.enclosing, machine.paths), tuple(each.definition for each in callers)
        self.found.append(
            VerificationCondition(kind, what, value, limit, site, guards, own, tuple(machine.loops), path)
        )

    def narrow(self, frame: Frame, operation: ConvertOp, value: Value) -> None:
        """IR does not say whether the result has a sign. Its first use does."""
        if frame.definition.function.role == "library":
            return
        if isinstance(value, Poly) and type(value) is not Noise and _is_known(value):
            self._narrowed[value] = frame.site(operation.line)

    def use_as_signed(self, value: Value) -> None:
        if self._narrowed and isinstance(value, Poly) and (site := self._narrowed.pop(value, None)):
            self.note("integer-overflow", _CUT, value, site)

    def arithmetic(self, frame: Frame, operation: BinaryOp, left: Poly, right: Poly, result: Poly) -> None:
        opcode, type_, function = operation.opcode, operation.type, frame.definition.function
        if type_ == "s32":
            self.use_as_signed(left)
            self.use_as_signed(right)
        if operation.result.startswith(GIVES_UP):
            self.note(None, "", result, frame.site(0))
        elif (
            opcode in ("eq", "ne") and left == right
        ):  # the program tests whether its cut value is still whole
            self.found[-_RECENT:] = (
                each for each in self.found[-_RECENT:] if (each.what, each.value) != (_CUT, left)
            )
        elif opcode in ("lt", "le"):
            if any(algebra.magnitude(side.terms.get((), 0)) >= LARGEST_INT - 2 for side in (left, right)):
                self.careful.add(frame.definition)
        elif opcode in _NOUNS and result.atoms and function.role != "library" and type(result) is not Noise:
            # Fortran has no unsigned integers, so Flang does not mark its own as signed.
            is_signed = type_ == "s32" or (type_ == "i32" and is_fortran(PurePath(function.file)))
            is_step = opcode in ("add", "sub") and not (left.atoms and right.atoms)
            if is_signed and not is_step and _is_known(result):
                self.note("integer-overflow", _NOUNS[opcode], result, frame.site(operation.line))

    def access(
        self, frame: Frame, operation: Operation, found: list[Place], size: int, array: range | None = None
    ) -> None:
        offset = found[0].offset if len(found) == 1 else None
        if offset is None or not offset.atoms or not size or not _is_known(offset):
            return
        # A record's last array may be declared with one element, and allocated with more.
        span = array if array is not None and len(array) > size else range(found[0].target.size or 0)
        if span:
            site = frame.site(_line_of(frame, operation))
            self.note(
                "array-bound",
                "the last element used",
                (offset - span.start) / size + 1,
                site,
                len(span) // size,
            )

    def buffer(self, pointer: Poly, length: Poly, element: int, call: Invocation, room: int) -> None:
        """MPI writes `length` bytes there. `room` is those of a record's array that starts there, or 0."""
        found = places(pointer)
        if room <= 0:
            if len(found) != 1 or (offset := found[0].offset) is None or not (size := found[0].target.size):
                return
            start = found[0].exact or 0
            length, room = offset - start + length, size - start
        if length.atoms and _is_known(length):
            self.note(
                "array-bound",
                "the last element received",
                length / element,
                call.site,
                room // element,
                call.name,
            )


def _line_of(frame: Frame, operation: Operation) -> int:
    """A load has no line, so that of the next operation with one stands for it."""
    lines = frame.context.get("lines")
    if lines is None:
        lines = frame.context["lines"] = {}
        for block in frame.definition.function.blocks:
            own = [_own_line(each) for each in block.operations]
            line = next(filter(None, reversed(own)), 0)
            for each, known in zip(reversed(block.operations), reversed(own), strict=True):
                lines[id(each)] = line = known or line
    found: int = lines.get(id(operation), 0)
    return found


def _own_line(operation: Operation) -> int:
    return operation.line if isinstance(operation, (BinaryOp, StoreOp, CallOp, ConvertOp)) else 0
