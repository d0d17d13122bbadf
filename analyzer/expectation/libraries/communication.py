"""Models of MPI's calls: what each writes, and the bytes that it moves."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

from scalejudge.analyzer.expectation.libraries.collectives import RECEIVED, Collectives
from scalejudge.analyzer.expectation.libraries.communicators import Communicator, Communicators
from scalejudge.analyzer.expectation.libraries.datatypes import Datatypes, is_real, predefined_bytes
from scalejudge.analyzer.expectation.libraries.fortran_mpi import as_c_call
from scalejudge.analyzer.expectation.libraries.handles import Handles
from scalejudge.analyzer.expectation.libraries.inputs import Inputs
from scalejudge.analyzer.expectation.libraries.machine import ControlFlow, Machine, Model
from scalejudge.analyzer.expectation.libraries.unseen import UnseenCode
from scalejudge.analyzer.expectation.state.control import Invocation, NoReturnError
from scalejudge.analyzer.expectation.state.memory import places
from scalejudge.analyzer.expectation.state.work import Finalized, Item, Leaf, Loop
from scalejudge.analyzer.expectation.symbolic import algebra, paths
from scalejudge.analyzer.expectation.symbolic.algebra import ONE, ZERO, Poly, symbol
from scalejudge.analyzer.expectation.symbolic.values import (
    Cell,
    Object,
    bounded,
    natural,
    targets_of,
    unknown,
)
from scalejudge.passes.mpi import (
    MPI_CALLS,
    MpiCall,
    blocking_form,
    c_name,
    last_outputs,
    without_large_counts,
)

_POLLS = {
    f"MPI_{name}" for name in ["Test", "Testall", "Testany", "Testsome", "Iprobe", "Improbe", "Win_test"]
}
_WRITES_NOTHING = {
    f"MPI_{name}"
    for name in [
        "Init",
        "Comm_free",
        "Type_commit",
        "Type_free",
        "Op_free",
        "Free_mem",
        "Pcontrol",
        "Comm_set_errhandler",
    ]
}
_TAGS = {
    **{
        f"MPI_{name}": (4,)
        for name in ["Send", "Ssend", "Bsend", "Rsend", "Isend", "Issend", "Ibsend", "Irsend"]
    },
    "MPI_Recv": (4,),
    "MPI_Irecv": (4,),
    "MPI_Sendrecv": (4, 9),
    "MPI_Sendrecv_replace": (4, 6),
}
_NULL_REQUESTS = (0x2C000000, 0x180)  # MPICH's, and the standard ABI's
_MAX_REQUESTS = 64


class _Parts(NamedTuple):
    """The bytes of one call."""

    once: Poly
    listed: Poly | None = None  # what each element of an array of counts stands for
    is_upper: bool = False


class Communication:
    def __init__(self, machine: Machine, control: ControlFlow, inputs: Inputs, unseen: UnseenCode) -> None:
        self._machine, self._control, self._unseen = machine, control, unseen
        self._handles = handles = Handles(machine)
        self._datatypes, self._communicators = Datatypes(handles), Communicators(machine, handles)
        self._collectives = Collectives(machine, inputs)
        self._exposed: dict[Poly, Poly] = {}  # lengths by buffer, of those that MPI may write at a later call
        self._addressed: set[Poly] = set()  # a datatype may reach these from any buffer
        self._persistent: dict[Poly, Poly] = {}  # bytes by request
        self._local: dict[str, Callable[[Invocation], None]] = {
            **self._datatypes.models,
            **self._communicators.models,
            **dict.fromkeys(_WRITES_NOTHING, lambda call: None),
            **dict.fromkeys(("MPI_Get_address", "MPI_Address"), self._take_address),
            "MPI_Init_thread": lambda call: handles.set(call[3], unknown()),
            "MPI_Finalize": self._finalize,
            "MPI_Win_attach": lambda call: self._exposed.update({call[1]: unknown()}),
            "MPI_Get_count": lambda call: handles.set(call[2], natural("the length of a received message")),
        }

    def model(self, name: str) -> Model | None:
        """None for what is no call of MPI."""
        if (in_c := c_name(name)) and (in_c in MPI_CALLS or in_c in self._local):
            return lambda call: self._from_fortran(as_c_call(self._machine, call, in_c))
        if name in MPI_CALLS or name in self._local:
            return self._call
        return self._unmodelled if name.lower().startswith(("mpi_", "mpix_", "pmpi_")) else None

    def _from_fortran(self, call: Invocation) -> None:
        self._handles.in_fortran = True
        try:
            self._call(call)
        finally:
            self._handles.in_fortran = False

    def _unmodelled(self, call: Invocation) -> Poly:
        """It may change whatever it is given, and one that makes a request may do so at any later call."""
        if "_init" in call.name.lower() and "initialized" not in call.name.lower():
            self._exposed.update(
                (call[at], unknown()) for at, value in enumerate(call.values) if targets_of(value)
            )
        self._call_back()
        return self._unseen.run(call, f"a value that {call.name} may change", False)

    def _call_back(self) -> None:
        """Such as the function of a reduction, or one that copies an attribute."""
        self._control.havoc(
            self._machine.writes.by_mpi_callbacks, (), "a value that a callback of MPI may change"
        )

    def _take_address(self, call: Invocation) -> None:
        self._addressed.add(call[0])
        self._machine.store(call[1], unknown("an address"), 8, "i")

    def _finalize(self, call: Invocation) -> None:
        """Under a condition, this is a program giving up, and its run is not one to predict."""
        facts = self._machine.bindings.facts
        if any(test not in facts for test, _ in self._machine.guards()):
            self._control.leave_loops_early()
            raise NoReturnError
        self._machine.add(Finalized())

    def _call(self, call: Invocation) -> Poly:
        if call.name in self._local:
            self._local[call.name](call)
            return ZERO
        described, communicators = MPI_CALLS[call.name], self._communicators
        group = (
            communicators.world
            if described.communicator is None
            else communicators[call[described.communicator]]
        )
        parts = self._parts(call, described, group)
        self._record(call, described, group, parts)
        call = replace(call, name=without_large_counts(call.name))
        self._note_limits(call, described, group)
        # The program may read a buffer only once the request is complete, and then it holds the same.
        if (blocking := blocking_form(call.name)) == "MPI_Bcast":
            self._collectives.broadcast(call, group, partial(self._receive, call, described, 0))
        elif blocking in ("MPI_Allreduce", "MPI_Scan", "MPI_Exscan"):
            self._collectives.reduce(call, group, partial(self._receive, call, described, 1))
        else:
            for position in described.writes:
                self._receive(call, described, position)
        if described.makes is not None:
            communicators.make(call, group, described.makes)
        self._expose(call, described)
        self._call_back()
        self._complete(call)
        if described.is_persistent:
            is_known = parts.listed is None and not parts.is_upper
            self._persistent[self._handles.new(call, len(call.values) - 1)] = (
                parts.once if is_known else unknown("the size of a persistent request")
            )
        return ZERO

    def _note_limits(self, call: Invocation, described: MpiCall, group: Communicator) -> None:
        machine, conditions = self._machine, self._machine.conditions
        for position in _TAGS.get(call.name.removesuffix("_init"), ()):
            tag = machine.load(call[position], 4, "i") if targets_of(call[position]) else call[position]
            conditions.note(
                "mpi-tag", "the tag", tag if isinstance(tag, Poly) else unknown(), call.site, call=call.name
            )
        if described.elements is None or described.datatype is None or described.spread.startswith("listed"):
            return
        count, element = call[described.elements], predefined_bytes(call[described.datatype])
        if not described.is_large:
            conditions.note("integer-overflow", "the count", count, call.site, call=call.name)
        # A receive's count is only the most that it takes.
        if (
            element
            and described.writes
            and described.spread in ("once", "each", "root")
            and "recv" not in call.name
        ):
            is_root = described.root is None or algebra.is_zero(group.rank - call[described.root])
            fills_all = described.spread != "once" and "catter" not in call.name
            length = count * element * (group.size if fills_all else ONE)
            if "ather" in call.name or "educe" in call.name:
                length *= is_root if isinstance(is_root, Poly) else ONE
            into = described.writes[0]
            room = call.extents[into] if into < len(call.extents) else 0
            conditions.buffer(call[into], length, element, call, room)

    def _expose(self, call: Invocation, described: MpiCall) -> None:
        machine = self._machine
        if call.name in ("MPI_Win_create", "MPI_Recv_init"):
            self._exposed[call[0]] = call[1] * (ONE if "Win" in call.name else self._datatypes.bytes(call[2]))
        elif described.is_persistent:
            self._exposed.update((call[position], unknown()) for position in described.writes)
        elif call.name.startswith("MPI_Win_allocate"):
            machine.conditions.note("memory", "the window", call[0], call.site, call=call.name)
            memory = machine.allocate(call.context.setdefault("window", Object("a window")))
            machine.store(call[4], memory, 8, "p")
            self._exposed[memory] = unknown()
        for pointer, length in self._exposed.items():
            machine.memory.havoc_range(pointer, length, lambda cell: cell.kind != "p", RECEIVED)

    def _parts(self, call: Invocation, described: MpiCall, group: Communicator) -> _Parts:
        spread = described.spread
        size = ZERO if described.datatype is None else self._datatypes.bytes(call[described.datatype])
        count = ZERO if described.elements is None else call[described.elements]
        if spread == "started":
            return _Parts(self._started(call))
        if spread == "unknown" and group.dims and described.elements is not None:
            return _Parts(count * 2 * len(group.dims) * size)
        if spread == "unknown" or (described.is_large and spread.startswith("listed")):
            return _Parts(unknown(f"the size of what {call.name} moves"))
        if spread in ("once", "at most", "element"):
            return _Parts((ONE if spread == "element" else count) * size, is_upper=spread == "at most")
        whole = _Parts(ZERO, size) if spread.startswith("listed") else _Parts(count * size * group.size)
        if described.own is None or described.root is None:
            return whole
        # Elsewhere than at the root, a rank moves its own part, and the other arguments may hold anything.
        own = call[described.own[0]] * self._datatypes.bytes(call[described.own[1]])
        if call[0 if "catter" in call.name else 3] == ZERO:  # the root's buffer is null
            return _Parts(own)
        if group.rank != self._machine.rank.poly:
            return whole._replace(is_upper=call[described.root].has(*algebra.ANY_SIGN))
        is_root = algebra.is_zero(group.rank - call[described.root])
        if paths.restrict(is_root, self._machine.guards()) == ZERO:
            return _Parts(own)
        if not call[described.root].has(*algebra.ANY_SIGN):
            return whole
        if whole.listed is not None:
            return whole._replace(is_upper=True)
        return _Parts(algebra.select(is_root, whole.once, own))

    def _record(self, call: Invocation, described: MpiCall, group: Communicator, parts: _Parts) -> None:
        machine = self._machine
        once = ZERO if described.is_persistent else bounded(parts.once)
        machine.add(
            Leaf("mpi", call.name, call.site, once, group.size, parts.is_upper and parts.listed is None)
        )
        if parts.listed is None or described.elements is None or described.is_persistent:
            return
        peer = symbol(algebra.COUNTER)
        moved = self._handles.get(call[described.elements], peer.poly) * parts.listed
        part = Leaf("mpi", call.name, call.site, moved, group.size, parts.is_upper, is_call=False)
        limits, body = [group.size - peer.poly - 1], [Item([paths.ALWAYS], part)]
        machine.add(Loop(call.site, peer, body, limits=limits, start=algebra.now(), is_modelled=True))

    def _started(self, call: Invocation) -> Poly:
        count, requests = (1, call[0]) if call.name == "MPI_Start" else (call[0].constant, call[1])
        missing = unknown("the size of a persistent request")
        if not isinstance(count, int) or count > _MAX_REQUESTS:
            return missing
        return sum(
            (self._persistent.get(self._handles.read(requests, at), missing) for at in range(count)), ZERO
        )

    def _receive(self, call: Invocation, described: MpiCall, position: int) -> None:
        memory = self._machine.memory
        if described.elements is None or described.datatype is None:
            memory.havoc_range(call[position], unknown(), reason=RECEIVED)
            return
        is_single = described.spread in ("once", "at most")
        is_second = call.name in ("MPI_Sendrecv", "MPI_Isendrecv")
        count, datatype = (
            (position + 1, position + 2) if is_second else (described.elements, described.datatype)
        )
        element = predefined_bytes(call[datatype])
        length = call[count] * element if element and is_single else unknown()
        # A buffer of numbers is taken to hold those numbers, wherever in a record it may lie.
        is_typed = element is not None and element > 1 and length.constant is None
        kind = "f" if is_real(call[datatype]) else "i"
        affects = {"f": _is_real_cell, "i": _is_integer_cell}[kind] if is_typed else lambda cell: True
        memory.havoc_range(call[position], length, affects, RECEIVED)
        for pointer in self._addressed if element is None else ():
            memory.havoc_range(pointer, unknown(), lambda cell: cell.kind != "p", RECEIVED)

    @cached_property
    def _null_requests(self) -> set[Poly]:
        in_open_mpi = self._machine.global_object(("ompi_request_null", None)).address
        return {in_open_mpi, *map(algebra.number, _NULL_REQUESTS), ZERO}

    def _complete(self, call: Invocation) -> None:
        """Writes the requests, flags, indices and statuses that a call's last arguments point to."""
        machine, outputs = self._machine, last_outputs(call.name)
        for position, kind in enumerate(outputs, len(call.values) - len(outputs)):
            if kind == "f":
                self._handles.set(call[position], unknown("MPI's progress", polls=call.name in _POLLS))
            elif kind != "r":
                count = call[0] if kind.isupper() else ONE
                size = self._handles.status_bytes if kind in "sS" else 4
                # At a varying offset it is one of an array of statuses, in which no number of ours lies.
                if kind == "I" or all(place.exact is not None for place in places(call[position])):
                    machine.memory.havoc_range(call[position], count * size, _is_integer_cell)
            for place in places(call[position]) if kind == "r" else ():
                for offset, cell in machine.memory.contents(place.target).cells.items():
                    if cell.value in self._null_requests and (cell.value != ZERO or offset == place.exact):
                        machine.memory.set_cell(place.target, offset, cell._replace(value=None))


def _is_real_cell(cell: Cell) -> bool:
    return cell.kind == "f"


def _is_integer_cell(cell: Cell) -> bool:
    return cell.kind == "i"
