"""Models of MPI: sizes and ranks, what a call writes, and the bytes that it moves."""

from __future__ import annotations

import re
from collections.abc import Callable
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from scalejudge.analyzer.expectation.interpreting.contents import END
from scalejudge.analyzer.expectation.interpreting.control import Invocation, NoReturnError
from scalejudge.analyzer.expectation.interpreting.memory import places
from scalejudge.analyzer.expectation.interpreting.work import Item, Leaf, Loop
from scalejudge.analyzer.expectation.libraries.fortran_mpi import as_c_call
from scalejudge.analyzer.expectation.libraries.inputs import Model
from scalejudge.analyzer.expectation.symbolic import algebra, paths, sums
from scalejudge.analyzer.expectation.symbolic.algebra import ONE, RANK, SHARE, ZERO, Poly, symbol
from scalejudge.analyzer.expectation.symbolic.values import Cell, Object, bounded, polls, targets_of, unknown
from scalejudge.passes.mpi import MPI_CALLS, MpiCall, c_name

if TYPE_CHECKING:
    from scalejudge.analyzer.expectation.interpreting.interpreter import Interpreter

RECEIVED = "data that came from another rank"
_POLLS = {
    f"MPI_{name}" for name in ["Test", "Testall", "Testany", "Testsome", "Iprobe", "Improbe", "Win_test"]
}
_WRITES_NOTHING = {
    "MPI_Init",
    "MPI_Comm_free",
    "MPI_Type_commit",
    "MPI_Type_free",
    "MPI_Op_free",
    "MPI_Free_mem",
}
# Open MPI's and SimGrid's handles are addresses of named globals; MPICH's are these numbers.
_MPICH = {
    0x44000000: "comm_world",
    0x44000001: "comm_self",
    0x58000001: "op_max",
    0x58000002: "op_min",
    0x58000003: "op_sum",
    0x4C00080B: "double",
    0x4C00040A: "float",
}
_TYPE_BYTES = [
    (r"char|byte|int8|bool|packed", 1),
    (r"short|int16", 2),
    (r"int32|^int$|^unsigned$|^float$", 4),
    (r"int64|^(unsigned_)?long(_long(_int)?)?$|^double$", 8),
]
_MPICH_NULL_REQUEST = 0x2C000000
_STATUS_BYTES = 24  # Open MPI's; MPICH's is shorter
# A call's last arguments: request, flag, status; capitals are arrays of indices and statuses.
_OUTPUTS = {
    "Recv": "s",
    "Sendrecv": "s",
    "Sendrecv_replace": "s",
    "Probe": "s",
    "Iprobe": "fs",
    "Improbe": "frs",
    "Mprobe": "rs",
    "Mrecv": "rs",
    "Wait": "rs",
    "Waitall": "rS",
    "Waitany": "rfs",
    "Waitsome": "rfIS",
    "Win_test": "f",
    "Test": "rfs",
    "Testall": "rfS",
    "Testany": "rffs",
    "Testsome": "rfIS",
}
_GIVES_REQUEST = re.compile(r"I(?!nter)|R(put|get|accumulate)|File_i|Comm_idup|.*_init$")
_GIVES_STATUS = re.compile(r"File_(read|write)(?!.*_begin$)")


class _Communicator(NamedTuple):
    size: Poly
    rank: Poly
    dims: tuple[Poly, ...] = ()


def _handle_name(handle: Poly) -> str:
    atom = handle.atom
    if atom is not None and atom.kind == algebra.ADDRESS:
        found = re.fullmatch(r"(?:ompi_(?:mpi_)?|smpi_MPI_)(.*)", atom.info.name)
        return re.sub(r"^(max|min|sum)$", r"op_\1", found[1].lower()) if found else ""
    return _MPICH.get(handle.constant, "") if isinstance(handle.constant, int) else ""


def _predefined_bytes(datatype: Poly) -> int | None:
    number = datatype.constant
    if isinstance(number, int):
        return (number >> 8) & 0xFF if number >> 16 == 0x4C00 else None
    return next((size for pattern, size in _TYPE_BYTES if re.search(pattern, _handle_name(datatype))), None)


def _is_real(datatype: Poly) -> bool:
    return _handle_name(datatype) in ("double", "float")


class Communication:
    def __init__(self, machine: Interpreter) -> None:
        self._machine = machine
        self._world = _Communicator(machine.ranks, machine.rank.poly)
        self._communicators: dict[Poly, _Communicator] = {}
        self._datatypes: dict[Poly, Poly] = {}
        self._exposed: set[Poly] = set()  # windows and persistent receives: other ranks write there later
        self._coordinates: dict[tuple[Poly, Poly], Poly] = {}
        self._special: dict[str, Callable[[Invocation], None]] = {
            "MPI_Comm_size": lambda call: self._set(call[1], self._communicator(call[0]).size),
            "MPI_Comm_rank": lambda call: self._set(call[1], self._communicator(call[0]).rank),
            "MPI_Init_thread": lambda call: self._set(call[3], unknown()),
            "MPI_Finalize": self._finalize,
            "MPI_Dims_create": self._create_dims,
            "MPI_Cart_coords": self._cart_coordinates,
            "MPI_Cart_get": self._cart_get,
            "MPI_Win_attach": lambda call: self._exposed.add(call[1]),
            "MPI_Cart_shift": lambda call: self._set_unknown(call[3], call[4]),
            "MPI_Cart_rank": lambda call: self._set_unknown(call[2]),
            "MPI_Get_count": lambda call: self._set(call[2], unknown("the length of a received message")),
            "MPI_Type_size": lambda call: self._set(call[1], self._type_bytes(call[0])),
            "MPI_Type_contiguous": lambda call: self._new_type(call, call[0] * self._type_bytes(call[1]), 2),
            "MPI_Type_vector": self._vector_type,
            "MPI_Type_create_hvector": self._vector_type,
            "MPI_Type_create_resized": lambda call: self._new_type(call, self._type_bytes(call[0]), 3),
            "MPI_Type_create_subarray": self._subarray_type,
            "MPI_Type_create_struct": self._struct_type,
        }
        self._effects: dict[str, Callable[[Invocation], None]] = {
            "MPI_Cart_sub": self._cart_sub,
            "MPI_Comm_split": self._split,
            "MPI_Cart_create": self._cart_create,
            "MPI_Bcast": self._broadcast,
            "MPI_Allreduce": self._allreduce,
        }

    def model(self, name: str) -> Model | None:
        """None for a call that is not known, which may then change whatever it is given."""
        if (in_c := c_name(name)) and (model := self.model(in_c)):
            return lambda call: self._from_fortran(model, as_c_call(self._machine, call, in_c))
        if name in MPI_CALLS:
            return self._leaf
        if name in _WRITES_NOTHING or name in self._special:
            return self._local
        return None

    def _from_fortran(self, model: Model, call: Invocation) -> None:
        """Every handle there is an integer."""
        in_c, self._handle_bytes = self._handle_bytes, 4
        try:
            model(call)
        finally:
            self._handle_bytes = in_c

    def _local(self, call: Invocation) -> Poly:
        if call.name in self._special:
            self._special[call.name](call)
        return ZERO

    def _finalize(self, call: Invocation) -> None:
        """Under a condition, this is a program giving up, and its run is not one to predict."""
        facts = self._machine.bindings.facts
        if any(test not in facts for test, _ in self._machine.guards()):
            self._machine.calls.externals.leave_loops_early()
            raise NoReturnError

    def _set(self, pointer: Poly, value: Poly) -> None:
        self._machine.store(pointer, value, 4, "i")

    def _set_unknown(self, *pointers: Poly) -> None:
        for pointer in pointers:
            self._set(pointer, unknown("a neighbour's rank"))

    def _get(self, array: Poly, index: int | Poly) -> Poly:
        value = self._machine.load(array + algebra.ONE * index * 4, 4, "i")
        return value if isinstance(value, Poly) else unknown()

    def _list(self, array: Poly, length: Poly) -> list[Poly] | None:
        count = length.constant
        return (
            [self._get(array, at) for at in range(count)] if isinstance(count, int) and count <= 16 else None
        )

    def _new_handle(self, call: Invocation, position: int) -> Poly:
        handle: Poly = call.context.setdefault("handle", Object("an MPI handle")).address
        size = self._handle_bytes
        self._machine.store(call[position], handle, size, "i" if size == 4 else "p")
        return handle

    @cached_property
    def _null_requests(self) -> set[Poly]:
        return {
            self._machine.global_object(("ompi_request_null", None)).address,
            algebra.number(_MPICH_NULL_REQUEST),
        }

    @cached_property
    def _handle_bytes(self) -> int:
        return 8 if self._machine.program.mentions(("@ompi_", "@smpi_MPI_")) else 4

    def _communicator(self, handle: Poly) -> _Communicator:
        name = _handle_name(handle)
        if name in ("comm_world", "comm_self"):
            return self._world if name == "comm_world" else _Communicator(ONE, ZERO)
        if handle not in self._communicators:
            self._communicators[handle] = self._part_of_world()
        return self._communicators[handle]

    def _part_of_world(self) -> _Communicator:
        return self._of_size(symbol(SHARE).poly * (self._world.size - 1) + 1)

    @staticmethod
    def _of_size(size: Poly) -> _Communicator:
        return _Communicator(size, symbol(SHARE).poly * (size - 1))

    def _new_communicator(self, call: Invocation, made: _Communicator, position: int) -> None:
        self._communicators[self._new_handle(call, position)] = made

    def _split(self, call: Invocation) -> None:
        """Colours rank / q and rank % q make the rows and columns of a grid."""
        parent, colour = self._communicator(call[0]), call[1]
        made = self._part_of_world()
        if not colour.has(RANK, SHARE, *algebra.ANY_SIGN):
            made = self._of_size(parent.size)
        for fraction in (atom for atom in colour.factors if atom.kind == algebra.FRAC and parent.rank.atom):
            width = parent.rank / fraction.argument
            if not width.has(RANK, *algebra.ANY_SIGN) and colour == fraction.argument - fraction.poly:
                made = self._of_size(width)
            elif not width.has(RANK, *algebra.ANY_SIGN) and colour == width * fraction.poly:
                made = self._of_size(parent.size / width)
        for index, coordinate in enumerate(self._coordinates_of(parent)):
            if colour == coordinate:
                made = self._of_size(parent.size / parent.dims[index])
        self._new_communicator(call, made, 3)

    def _create_dims(self, call: Invocation) -> None:
        given = self._list(call[2], call[1])
        if given is None or any(entry.constant is None for entry in given):
            self._machine.memory.forget_range(call[2], call[1] * 4)
            return
        free = [index for index, entry in enumerate(given) if not entry.terms]
        share = call[0]
        for entry in given:
            share = share / entry if entry.terms else share
        for index in free:
            edge = algebra.power(share, Fraction(1, len(free)))
            self._set(
                call[2] + 4 * index,
                share
                if len(free) == 1
                else symbol(algebra.GRID, edge).poly
                if not edge.has(*algebra.ANY_SIGN, SHARE)
                else unknown(),
            )

    def _cart_create(self, call: Invocation) -> None:
        dims = self._list(call[2], call[1]) or []
        self._new_communicator(call, self._communicator(call[0])._replace(dims=tuple(dims)), 5)

    def _coordinates_of(self, grid: _Communicator, rank: Poly | None = None) -> list[Poly]:
        keys = [(rank or grid.rank, edge * (index + 1)) for index, edge in enumerate(grid.dims)]
        return [
            self._coordinates.setdefault(key, symbol(SHARE).poly * (edge - 1))
            for key, edge in zip(keys, grid.dims, strict=True)
        ]

    def _write_list(self, array: Poly, length: Poly, values: list[Poly]) -> None:
        self._machine.memory.forget_range(array, length * 4)
        for index, value in enumerate(values):
            self._set(array + 4 * index, value)

    def _cart_coordinates(self, call: Invocation) -> None:
        self._write_list(call[3], call[2], self._coordinates_of(self._communicator(call[0]), call[1]))

    def _cart_get(self, call: Invocation) -> None:
        grid = self._communicator(call[0])
        for position, values in ((2, list(grid.dims)), (3, []), (4, self._coordinates_of(grid))):
            self._write_list(call[position], call[1], values)

    def _cart_sub(self, call: Invocation) -> None:
        grid = self._communicator(call[0])
        kept = self._list(call[1], algebra.number(len(grid.dims))) or []
        made = self._part_of_world()
        if kept and all(flag.constant is not None for flag in kept):
            size = ONE
            for edge, flag in zip(grid.dims, kept, strict=True):
                size = size * edge if flag.terms else size
            made = self._of_size(size)
        self._new_communicator(call, made, 2)

    def _type_bytes(self, datatype: Poly) -> Poly:
        total = ZERO
        for path, case in paths.cases(datatype):
            size = self._datatypes.get(case)
            if size is None:
                known = _predefined_bytes(case)
                is_predefined = bool(_handle_name(case)) or case.constant is not None
                size = (
                    algebra.number(known)
                    if known
                    else symbol(algebra.CONSTANT).poly
                    if is_predefined
                    else unknown("the size of a derived datatype")
                )
            for literal in path:
                size = size * paths.truth(literal)
            total += size
        return total

    def _new_type(self, call: Invocation, size: Poly, position: int) -> None:
        self._datatypes[self._new_handle(call, position)] = bounded(size)

    def _vector_type(self, call: Invocation) -> None:
        self._new_type(call, call[0] * call[1] * self._type_bytes(call[3]), 4)

    def _subarray_type(self, call: Invocation) -> None:
        size = self._type_bytes(call[5])
        for extent in self._list(call[2], call[0]) or [unknown("the size of a derived datatype")]:
            size = size * extent
        self._new_type(call, size, 6)

    def _struct_type(self, call: Invocation) -> None:
        step, size = self._handle_bytes, ZERO
        for index, length in enumerate(
            self._list(call[1], call[0]) or [unknown("the size of a derived datatype")]
        ):
            member = self._machine.load(call[3] + step * index, step, "i" if step == 4 else "p")
            size += length * (self._type_bytes(member) if isinstance(member, Poly) else unknown())
        self._new_type(call, size, 4)

    def _leaf(self, call: Invocation) -> Poly:
        described = MPI_CALLS[call.name]
        group = (
            self._world
            if described.communicator is None
            else self._communicator(call[described.communicator])
        )
        self._record(call, described, group)
        if call.name in self._effects:
            self._effects[call.name](call)
            return ZERO
        for position in described.writes:
            self._receive(call, described, position)
        if described.makes is not None:
            is_same = call.name.startswith(("MPI_Win", "MPI_File")) or call.name.endswith("dup")
            self._new_communicator(call, group if is_same else self._part_of_world(), described.makes)
        self._expose(call)
        return self._complete(call)

    def _expose(self, call: Invocation) -> None:
        machine = self._machine
        if call.name in ("MPI_Win_create", "MPI_Recv_init"):
            self._exposed.add(call[0])
        elif call.name.startswith("MPI_Win_allocate"):
            memory = machine.allocate(call.context.setdefault("window", Object("a window")))
            machine.store(call[4], memory, 8, "p")
            self._exposed.add(memory)
        for pointer in self._exposed:
            machine.memory.forget_range(pointer, unknown(), lambda cell: cell.kind != "p", RECEIVED)

    def _record(self, call: Invocation, described: MpiCall, group: _Communicator) -> None:
        machine = self._machine
        size = ZERO if described.datatype is None else self._type_bytes(call[described.datatype])
        count = ZERO if described.elements is None else call[described.elements]
        if described.spread in ("started", "unknown"):
            what = "a persistent request" if described.spread == "started" else f"what {call.name} moves"
            count, size = unknown(f"the size of {what}"), ONE
        elif described.spread in ("later", "element"):
            count = ONE if described.spread == "element" else ZERO
        if not described.spread.startswith("listed"):
            peers = group.size if described.spread in ("each", "root") else ONE
            machine.add(
                Leaf(
                    "mpi",
                    call.name,
                    call.site,
                    bounded(count * size * peers),
                    group.size,
                    described.spread == "at most",
                )
            )
            return
        machine.add(Leaf("mpi", call.name, call.site, ZERO, group.size))
        peer = symbol(algebra.COUNTER)
        part = Leaf(
            "mpi", call.name, call.site, self._get(count, peer.poly) * size, group.size, is_call=False
        )
        over_peers = Loop(
            call.site,
            peer,
            [Item([paths.ALWAYS], part)],
            limits=[group.size - peer.poly - 1],
            start=algebra.now(),
            is_modelled=True,
        )
        machine.add(over_peers)

    def _receive(self, call: Invocation, described: MpiCall, position: int) -> None:
        if described.elements is None or described.datatype is None:
            self._machine.memory.forget_range(call[position], unknown(), reason=RECEIVED)
            return
        is_single = described.spread in ("once", "at most", "later")
        count, datatype = (
            (position + 1, position + 2)
            if call.name == "MPI_Sendrecv"
            else (described.elements, described.datatype)
        )
        element = _predefined_bytes(call[datatype])
        length = call[count] * element if element and is_single else unknown()
        # A buffer of numbers is taken to hold those numbers, wherever in a record it may lie.
        is_typed = element is not None and element > 1 and length.constant is None

        def affects(cell: Cell) -> bool:
            return not is_typed or cell.kind == ("f" if _is_real(call[datatype]) else "i")

        self._machine.memory.forget_range(call[position], length, affects, RECEIVED)

    def _complete(self, call: Invocation) -> Poly:
        """Writes the requests, flags, indices and statuses that a call's last arguments point to."""
        machine, bare = self._machine, call.name.removeprefix("MPI_")
        outputs = (
            _OUTPUTS.get(bare)
            or "r" * bool(_GIVES_REQUEST.match(bare))
            or "s" * bool(_GIVES_STATUS.match(bare))
        )
        for position, kind in enumerate(outputs, len(call.values) - len(outputs)):
            if kind == "f":
                self._set(call[position], unknown("MPI's progress", polls=call.name in _POLLS))
            elif kind != "r":
                count = call[0] if kind.isupper() else ONE
                size = _STATUS_BYTES if kind in "sS" else 4
                # At a varying offset it is one of an array of statuses, in which no number of ours lies.
                if all(place.exact is not None for place in places(call[position])):
                    machine.memory.forget_range(call[position], count * size, lambda cell: cell.kind == "i")
            for target in targets_of(call[position]) if kind == "r" else ():
                for offset, cell in machine.memory.contents(target).cells.items():
                    if cell.value in self._null_requests:
                        machine.memory.set_cell(target, offset, cell._replace(value=None))
        return ZERO

    def _broadcast(self, call: Invocation) -> None:
        """Every rank gets the root's value: that is the value here with the root's rank put in."""
        machine, memory = self._machine, self._machine.memory
        element, found = _predefined_bytes(call[2]), places(call[0])
        length = (call[1] * element).constant if element else None
        start = found[0].exact if len(found) == 1 else None
        if start is None:
            self._receive(call, MPI_CALLS[call.name], 0)
            return
        target, rank = found[0].target, machine.rank
        is_world = self._communicator(call[4]).rank == rank.poly and not call[3].has(
            RANK, *algebra.ANY_SIGN, SHARE
        )
        is_divided = any(rank in test.inside for test, _ in machine.guards())
        contents = memory.contents(target)
        kept = {
            at: contents.cells[at]
            for at in contents.overlapping(start, END if length is None else start + int(length))
        }
        memory.forget(target, range(start, END if length is None else start + int(length)), reason=RECEIVED)
        for offset, cell in kept.items():
            value = cell.value
            if value is None or cell.kind == "p":
                if length is None:
                    memory.set_cell(target, offset, cell)
                continue
            is_inside = (
                length is not None
                or offset == start
                or (element is None and call[1] == ONE and not value.has(RANK))
            )
            if is_divided:
                at_root = algebra.is_zero(rank.poly - call[3]) if is_world else ZERO
                value = algebra.select(at_root, value, unknown(RECEIVED))
            elif value.has(RANK, SHARE):
                value = (
                    value.substitute({rank: call[3]})
                    if is_world and is_inside
                    else self._either(value, call[3], is_world)
                )
            memory.set_cell(target, offset, cell._replace(value=value))

    def _either(self, value: Poly, root: Poly, is_world: bool) -> Poly:
        """A cell that a broadcast of unknown extent may cover: input that only the root read is covered."""
        at_root = value.substitute({self._machine.rank: root})
        others = [case for _, case in paths.cases(value) if case != at_root]
        was_unset = all(
            case.constant is not None or (case.atom and case.has(algebra.UNKNOWN)) for case in others
        )
        return at_root if is_world and was_unset and not value.has(SHARE) else unknown(RECEIVED)

    def _allreduce(self, call: Invocation) -> None:
        size = _predefined_bytes(call[3])
        is_integer = size in (4, 8) and not _is_real(call[3])
        source = call[1] if call[0].constant is not None else call[0]  # MPI_IN_PLACE is a small number
        own = self._machine.load(source, size or 0, "i") if is_integer and call[2] == ONE else None
        self._receive(call, MPI_CALLS[call.name], 1)
        group, rank = self._communicator(call[5]), self._machine.rank
        if (
            not isinstance(own, Poly)
            or size is None
            or any(rank in test.inside for test, _ in self._machine.guards())
        ):
            return
        if own.has(algebra.UNKNOWN, SHARE):
            self._machine.store(call[1], unknown(RECEIVED, polls=polls(own)), size, "i")
            return
        operation, result = _handle_name(call[4]), None
        if own.has(algebra.CARRIED):
            return
        if rank not in own.atoms and operation in ("op_max", "op_min", "op_sum"):
            result = own * group.size if operation == "op_sum" else own
        elif operation == "op_sum" and group.rank == rank.poly:
            result = sums.polynomial_sum(own, rank, group.size)
        if result is not None:
            self._machine.store(call[1], result, size, "i")
