"""The values that a broadcast or a reduction leaves on each rank."""

from __future__ import annotations

from collections.abc import Callable

from scalejudge.analyzer.expectation.libraries.communicators import Communicator
from scalejudge.analyzer.expectation.libraries.datatypes import is_real, predefined_bytes
from scalejudge.analyzer.expectation.libraries.handles import handle_name
from scalejudge.analyzer.expectation.libraries.inputs import Inputs
from scalejudge.analyzer.expectation.libraries.machine import Machine
from scalejudge.analyzer.expectation.state.contents import END
from scalejudge.analyzer.expectation.state.control import Invocation
from scalejudge.analyzer.expectation.state.memory import places
from scalejudge.analyzer.expectation.symbolic import algebra, paths, sums
from scalejudge.analyzer.expectation.symbolic.algebra import ONE, RANK, SHARE, ZERO, Atom, Poly
from scalejudge.analyzer.expectation.symbolic.values import (
    Cell,
    Object,
    is_uniform,
    polls,
    unknown,
    with_ranges,
)
from scalejudge.passes.mpi import blocking_form

RECEIVED = "data that came from another rank"
_MAX_ELEMENTS = 64
_Message = dict[int, Cell]  # by the offset in the buffer


class Collectives:
    def __init__(self, machine: Machine, inputs: Inputs) -> None:
        self._machine, self._inputs = machine, inputs
        # The root and the others may call MPI_Bcast in two arms of a branch. These wait for their twins.
        self._sent: list[_Message] = []
        self._awaited: list[_Message] = []

    def _is_divided(self) -> bool:
        return any(self._machine.rank in test.inside for test, _ in self._machine.guards())

    def broadcast(self, call: Invocation, group: Communicator, havoc: Callable[[], None]) -> None:
        """Every rank gets the root's value: that is the value here with the root's rank put in."""
        machine, memory = self._machine, self._machine.memory
        element, found = predefined_bytes(call[2]), places(call[0])
        length = (call[1] * element).constant if element else None
        if len(found) != 1 or (start := found[0].exact) is None:
            havoc()
            return
        target, span = found[0].target, range(start, END if length is None else start + int(length))
        is_world = group.rank == machine.rank.poly and not call[3].has(RANK, *algebra.ANY_SIGN, SHARE)
        root = call[3] if is_world else None
        contents = memory.contents(target)
        before = {at: contents.cells[at] for at in contents.overlapping(span.start, span.stop)}
        if length is not None and element == 4 and length <= 4 * _MAX_ELEMENTS:
            before |= {
                at: Cell(4, "i", ZERO) for at in span[::4] if at not in before and contents.number_at(at, 4)
            }
        if element is None:
            havoc()
        memory.havoc(target, span, reason=RECEIVED)
        if self._is_divided():
            is_whole = element in (4, 8) and len(span) <= 8 * _MAX_ELEMENTS and not is_real(call[2])
            self._in_one_arm(target, span[:: element or 1] if is_whole else range(0), before, root)
            return
        for offset, cell in before.items():
            if cell.value is None or cell.kind == "p":
                if length is None:
                    memory.set_cell(target, offset, cell)
                continue
            is_inside = length is not None or offset == start
            value = self._at_root(cell.value, root) if is_inside else self._perhaps_covered(cell.value, root)
            memory.set_cell(target, offset, cell._replace(value=value))

    def _at_root(self, value: Poly, root: Poly | None) -> Poly:
        value = value if root is None else value.substitute({self._machine.rank: root})
        return value if is_uniform(value) else unknown(RECEIVED, polls=polls(value))

    def _perhaps_covered(self, value: Poly, root: Poly | None) -> Poly:
        """By a broadcast of unknown extent. Input that only the root read is taken to be."""
        at_root = self._at_root(value, root)
        others = [case for _, case in paths.cases(value) if case != at_root]
        was_unset = all(
            case.constant is not None or (case.atom and case.has(algebra.UNKNOWN)) for case in others
        )
        return at_root if was_unset or at_root == value else unknown(RECEIVED)

    def _in_one_arm(self, target: Object, offsets: range, before: _Message, root: Poly | None) -> None:
        machine = self._machine
        test = ZERO if root is None else algebra.is_zero(machine.rank.poly - root)
        is_root = None if root is None else paths.restrict(test, machine.guards()).constant
        message: _Message = {}
        if is_root != 0:
            for offset, cell in before.items():
                value = cell.value and (
                    cell.value if is_root else algebra.select(test, cell.value, unknown(RECEIVED))
                )
                machine.memory.set_cell(target, offset, cell._replace(value=value))
                if value is not None and offset in offsets:
                    message[offset - offsets.start] = cell._replace(value=self._at_root(value, root))
        if is_root is None or machine.loops:
            return
        if is_root and self._awaited:
            for at, awaited in self._awaited.pop(0).items():
                if (
                    at in message
                    and message[at].size == awaited.size
                    and awaited.value
                    and awaited.value.atom
                ):
                    machine.bindings.aliases.setdefault(awaited.value.atom, message[at].value or unknown())
        elif is_root:
            self._sent.append(message)
        else:
            if self._sent:
                message = self._sent.pop(0)
            else:
                message = {
                    at - offsets.start: Cell(offsets.step, "i", self._inputs.option(RECEIVED))
                    for at in offsets
                }
                self._awaited.append(message)
            for at, cell in message.items():
                if at + offsets.start in offsets:
                    machine.memory.set_cell(target, at + offsets.start, cell)

    def reduce(self, call: Invocation, group: Communicator, havoc: Callable[[], None]) -> None:
        """MPI_Allreduce, MPI_Scan and MPI_Exscan, of a few numbers."""
        machine, size, count = self._machine, predefined_bytes(call[3]), call[2].constant
        kind = "f" if is_real(call[3]) else "i"
        source = call[1] if call[0].constant is not None else call[0]  # MPI_IN_PLACE is a small number
        is_short = size in (4, 8) and isinstance(count, int) and count <= 4 and not self._is_divided()
        offsets = range(0, int(count or 0) * (size or 0), size or 1) if is_short else range(0)
        operands = [machine.load(source + offset, offsets.step, kind) for offset in offsets]
        havoc()
        for offset, own in zip(offsets, operands, strict=True):
            if isinstance(own, Poly) and (result := self._reduced(call, group, own)) is not None:
                machine.store(call[1] + offset, result, offsets.step, kind)
                is_signed = "unsigned" not in (name := handle_name(call[3]) or "") and "uint" not in name
                if (kind, size) == ("i", 4) and handle_name(call[4]) == "op_sum":
                    most = None if is_signed else 2**32 - 1
                    machine.conditions.note(
                        "integer-overflow", "the reduced sum", result, call.site, most, call.name
                    )

    def _reduced(self, call: Invocation, group: Communicator, own: Poly) -> Poly | None:
        rank, operation, name = self._machine.rank, handle_name(call[4]), blocking_form(call.name)
        if polls(own):
            return unknown(RECEIVED, polls=True)
        if operation not in ("op_max", "op_min", "op_sum") or not is_uniform(own.substitute({rank: ONE})):
            return None
        among = {"MPI_Allreduce": group.size, "MPI_Scan": group.rank + 1, "MPI_Exscan": group.rank}[name]
        if rank not in own.atoms:
            return own * among if operation == "op_sum" else own if name != "MPI_Exscan" else None
        if group.rank != rank.poly:
            return None
        if operation == "op_sum":
            return _sum_over_ranks(own, rank, among, group.size)
        rough = with_ranges(own)
        return None if rank in rough.atoms or name == "MPI_Exscan" else rough


def _sum_over_ranks(own: Poly, rank: Atom, among: Poly, size: Poly) -> Poly | None:
    """Also of a share with its remainder, such as n/p + (rank < n % p)."""
    total = ZERO
    for monomial, coefficient in own.collect({rank}).items():
        part = sums.polynomial_sum(Poly({monomial: 1}), rank, among)
        if part is None and len(monomial) == 1 and monomial[0][0].kind == algebra.GE:
            slopes = monomial[0][0].argument.collect({rank})
            slope, rest = slopes.pop(((rank, 1),), ZERO).constant, slopes.pop((), ZERO)
            edge = rest + 1 if slope == -1 else -rest  # the first rank on the other side
            is_remainder = (edge / size).atom is not None and (edge / size).has(algebra.FRAC)
            if not slopes and slope in (1, -1) and is_remainder:
                below = (
                    edge
                    if among == size
                    else algebra.select(algebra.at_least_zero(among - edge), edge, among)
                )
                part = below if slope == -1 else among - below
        if part is None:
            return None
        total += coefficient * part
    return total
