"""One function's integers as polynomials over what it is given: its arguments, and what it loads.

No branch is decided and no array is followed, so it takes one pass. Rounding is dropped, and two loads of one
address are one value unless the function sets it in between.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

from scalejudge.analyzer.data.program import Definition
from scalejudge.analyzer.expectation.dependence.standard import standard
from scalejudge.analyzer.expectation.dependence.writes import Writes
from scalejudge.analyzer.expectation.symbolic import algebra
from scalejudge.analyzer.expectation.symbolic.algebra import Atom, Poly
from scalejudge.passes.loops import NaturalLoop, find_loops, immediate_dominators, predecessors_of
from scalejudge.passes.mpi import c_name
from scalejudge.passes.operations import (
    AddressOp,
    BinaryOp,
    BranchOp,
    CallOp,
    ConvertOp,
    CopyOp,
    GlobalAddress,
    InsertOp,
    LoadOp,
    LocalOp,
    MathOp,
    NameOp,
    Operand,
    Operation,
    PartOp,
    ProbeOp,
    SelectOp,
    StoreOp,
)
from scalejudge.passes.slicing import targets_of
from scalejudge.passes.summary import Name

SIZE = "size"  # the kind of every atom made here
_MAX_TERMS = 12
_MAX_BLOCKS_BACK = 200
_FIRST_EXTENT, _AXIS_BYTES = 32, 24  # in a Fortran descriptor
_END = 1 << 30
_ROOTS = {"sqrt": Fraction(1, 2), "cbrt": Fraction(1, 3)}
_ROUNDINGS = frozenset({"floor", "ceil", "trunc", "round", "lround", "llround", "rint", "lrint", "fabs"})


class Form(Enum):
    PARAMETER = "parameter"
    LOAD = "load"
    CALL = "call"
    COUNTER = "a value that a loop carries"
    EITHER = "one of its parts"
    LEAST = "the least of its parts"
    LARGEST = "the largest of its parts"
    RECORDED = "a size whose value the runs recorded"
    OTHER = "other"


@dataclass(eq=False, slots=True)
class Size:
    """What an atom stands for."""

    form: Form
    owner: Sizes
    register: str = ""
    parts: list[Operand] = field(default_factory=list)  # of a load its address; of a call its arguments
    operation: Operation | None = None
    block: int = 0
    by_reference: bool = False  # the parts are addresses of the values

    @property
    def name(self) -> Name | None:
        number = self.operation.name if isinstance(self.operation, LoadOp) else None
        return None if number is None else self.owner.names[number]


class Trips(NamedTuple):
    size: Poly | None  # the trips, or with `is_geometric` what they are the logarithm of
    is_geometric: bool = False
    is_exact: bool = False  # no other exit ends it sooner
    is_certain: bool = False  # the bound rests on no value in memory, and every trip is tested


def sizes_in(value: Poly) -> list[Atom]:
    return sorted([atom for atom in value.atoms if atom.kind == SIZE])


class Sizes:
    def __init__(self, writes: Writes, definition: Definition) -> None:
        self.writes, self.aliasing = writes, writes.aliasing
        self.definition, self.function = definition, definition.function
        self.names = self.aliasing.program.modules[definition.module].names
        self.successors = [targets_of(block.end) for block in self.function.blocks]
        self.loops = find_loops(self.successors).loops
        self.spelled: dict[Poly, Name] = {}  # values that a variable holds
        self.trips: dict[int, Trips] = {}  # by header, as they are worked out
        self.operations: dict[str, tuple[Operation, int]] = {}
        self.phis: dict[str, tuple[list[tuple[int, Operand]], int]] = {}
        self._values: dict[str, Poly] = {}
        self._started: set[str] = set()
        self._loads: dict[tuple[Poly, tuple[int, ...]], Poly] = {}
        self._predecessors = predecessors_of(self.successors)
        for number, block in enumerate(self.function.blocks):
            self.phis.update((register, (incoming, number)) for register, incoming in block.phis)
            self.operations.update((op.result, (op, number)) for op in block.operations if op.result)

    def defining(self, operand: Operand) -> Operation | None:
        """The operation whose result it is."""
        found = self.operations.get(operand) if isinstance(operand, str) else None
        return None if found is None else found[0]

    @cached_property
    def dominators(self) -> dict[int, int]:
        return immediate_dominators(self.successors)

    @cached_property
    def headers(self) -> dict[int, NaturalLoop]:
        return {loop.header: loop for loop in self.loops}

    def _new(self, form: Form, register: str = "", parts: list[Operand] | None = None) -> Poly:
        operation, block = self.operations.get(register) or (None, self.phis.get(register, ([], 0))[1])
        return algebra.symbol(SIZE, Size(form, self, register, parts or [], operation, block)).poly

    def value(self, operand: Operand) -> Poly:
        if not isinstance(operand, str):
            if isinstance(operand, GlobalAddress):
                return self.value(operand.symbol) + operand.offset
            return self._new(Form.OTHER) if operand is None else algebra.number(operand)
        if operand not in self._values and operand not in self._started:  # it may depend on itself
            self._started.add(operand)
            found = self._compute(operand)
            if found is not None and len(found.terms) <= _MAX_TERMS:
                self._values[operand] = found
        if operand not in self._values:
            self._values[operand] = self._new(Form.OTHER, operand)
        return self._values[operand]

    def _compute(self, register: str) -> Poly | None:
        if register in self.function.parameters:
            return self._new(Form.PARAMETER, register)
        if register in self.phis:
            return self._phi(register)
        match operation := self.defining(register):
            case NameOp():
                value, variable = self.value(operation.value), self.function.variables[operation.variable]
                self.spelled.setdefault(value, Name(variable.name, self.function.file, variable.line))
                return value
            case CopyOp() | ConvertOp() | ProbeOp():
                return self.value(operation.value)
            case PartOp():
                return self._member(operation)
            case AddressOp():
                steps = (self.value(index) * stride for index, stride in operation.indices)
                return sum(steps, self.value(operation.base) + operation.offset)
            case LoadOp():
                return self.load(operation.address, operation)
            case CallOp():
                return self._new(Form.CALL, register, operation.arguments)
            case SelectOp():
                return self._choice(register, operation.condition, operation.then, operation.otherwise)
            case MathOp():
                return self._math(register, operation.function, operation.arguments)
            case BinaryOp(opcode="rem"):
                return self._new(Form.LEAST, register, operation.operands)
            case BinaryOp():
                return self._arithmetic(operation.opcode, operation.left, operation.right)
        return None

    def _member(self, part: PartOp) -> Poly | None:
        insert = self.defining(part.record)
        while isinstance(insert, InsertOp):
            if (insert.offset, insert.size) == (part.offset, part.size):
                return self.value(insert.value)
            if insert.offset < part.offset + part.size and part.offset < insert.offset + insert.size:
                return None
            insert = self.defining(insert.record)
        return self.value(part.record) if part.offset == 0 else None

    def elements(self, call: CallOp, rank: int) -> Poly | None:
        """Of the Fortran array whose descriptor is filled in just before the call that it is passed to."""
        number, position = self._positions[id(call)]
        earlier = self.function.blocks[number].operations[:position]
        stored = {self.value(op.address): op.value for op in earlier if isinstance(op, StoreOp)}
        product = algebra.ONE
        for axis in range(rank):
            extent = stored.get(self.value(call.arguments[0]) + _FIRST_EXTENT + _AXIS_BYTES * axis)
            if extent is None:
                return None
            product = product * self.value(extent)
        return product

    def _arithmetic(self, opcode: str, one: Operand, other: Operand) -> Poly | None:
        if opcode not in ("add", "sub", "mul", "div", "ratio", "shl", "shr"):
            return None
        left, right = self.value(one), self.value(other)
        if opcode in ("add", "sub"):
            return left + right if opcode == "add" else left - right
        if opcode in ("shl", "shr"):
            if not isinstance(other, int) or not 0 <= other < 64:
                return None
            right = algebra.number(1 << other)
        if opcode in ("mul", "shl"):
            return left * right
        return left / right if right.terms else None

    def _math(self, register: str, name: str, arguments: list[Operand]) -> Poly | None:
        if name in ("fmin", "fmax"):
            return self._extreme(register, name == "fmin", arguments)
        first = self.value(arguments[0])
        exponent = self.value(arguments[1]).constant if name == "pow" else _ROOTS.get(name)
        if exponent is not None and algebra.magnitude(exponent) <= 8:
            return algebra.power(first, exponent)
        return first if name in _ROUNDINGS else algebra.log2(first) if name.startswith("log") else None

    def _extreme(self, register: str, is_least: bool, parts: list[Operand]) -> Poly:
        """Fortran clamps every extent at 0, which changes no size."""
        others = [part for part in parts if part != 0]
        if not is_least and len(others) == 1:
            return self.value(others[0])
        return self._new(Form.LEAST if is_least else Form.LARGEST, register, parts)

    def _choice(self, register: str, condition: Operand, taken: Operand, otherwise: Operand) -> Poly:
        test = self.defining(condition)
        if isinstance(test, BinaryOp) and test.opcode in ("lt", "le", "flt", "fle"):
            gap = self.value(test.right) - self.value(test.left)
            spread = self.value(otherwise) - self.value(taken)
            for is_least, difference in ((True, gap - spread), (False, gap + spread)):
                if gap.atoms and difference.constant is not None:
                    return self._extreme(register, is_least, [taken, otherwise])
        return self._new(Form.EITHER, register, [taken, otherwise])

    def _phi(self, register: str) -> Poly:
        incoming, block = self.phis[register]
        operands: list[Operand] = [operand for _, operand in incoming if operand is not None]
        if block in self.headers:
            return self._new(Form.COUNTER, register, operands)
        if len({self.value(operand) for operand in operands}) == 1:
            return self.value(operands[0])
        above = self.dominators.get(block, 0)
        end = self.function.blocks[above].end
        sides = {block if source == above else source: operand for source, operand in incoming}
        if isinstance(end, BranchOp) and sides.keys() == {end.then, end.otherwise}:
            return self._choice(register, end.condition, sides[end.then], sides[end.otherwise])
        return self._new(Form.EITHER, register, operands)

    def load(self, address: Operand, at: Operation | None) -> Poly:
        """What is at an address just before an operation."""
        place, register = self.value(address), at.result if isinstance(at, LoadOp) else ""
        stores = self._reaching(place, address, at) if at and place in self._stored else []
        key = place, tuple(map(id, stores))
        if key not in self._loads:
            self._loads[key] = self._new(Form.LOAD, register, [address])
            if len(stores) == 1:
                self._loads[key] = self.value(stores[0].value)
            elif stores:
                self._loads[key] = self._new(
                    self._selection(stores), register, [store.value for store in stores]
                )
            else:
                self._loads[key] = self._chosen(place, register) or self._loads[key]
        return self._loads[key]

    @cached_property
    def _positions(self) -> dict[int, tuple[int, int]]:
        blocks = enumerate(self.function.blocks)
        return {id(op): (number, at) for number, block in blocks for at, op in enumerate(block.operations)}

    @cached_property
    def _stored(self) -> set[Poly]:
        """The variables that the function sets, where their address takes no load."""
        stores = (each for each in self.definition.operations if isinstance(each, StoreOp))
        return {
            self.value(each.address) for each in stores if each.kind in "if" and self._is_fixed(each.address)
        }

    def _is_fixed(self, address: Operand) -> bool:
        operation = self.defining(address)
        if operation is None:
            return address is not None and address not in self.phis
        if isinstance(operation, NameOp):
            return self._is_fixed(operation.value)
        if isinstance(operation, AddressOp) and not operation.indices:
            return self._is_fixed(operation.base)
        return isinstance(operation, LocalOp)

    def _reaching(self, place: Poly, address: Operand, at: Operation) -> list[StoreOp]:
        """The stores that the value must come from; none if it may be older, or carried round a loop."""
        start, end = self._positions[id(at)]
        mask = self.writes.mask(self.aliasing.locations(self.definition, address))
        found, pending, seen = [], [(start, end)], set[int]()
        while pending:
            number, stop = pending.pop()
            for operation in reversed(self.function.blocks[number].operations[:stop]):
                if (
                    isinstance(operation, StoreOp)
                    and self._is_fixed(operation.address)
                    and self.value(operation.address) == place
                ):
                    found.append(operation)
                    break
                if isinstance(operation, StoreOp) and not self._is_fixed(operation.address):
                    if self.writes.mask(self.aliasing.locations(self.definition, operation.address)) & mask:
                        return []
                elif (
                    isinstance(operation, LoadOp)
                    and operation.address is None
                    and self.writes.by_threads & mask
                ):
                    return []
                # OpenMP only narrows a loop's bounds to one thread's share.
                if (
                    isinstance(operation, CallOp)
                    and not operation.symbol.startswith("__kmpc_for")
                    and self.writes.by_call(self.definition, operation) & mask
                ):
                    return []
            else:
                sources = self._predecessors[number]
                if number == 0 or len(seen) > _MAX_BLOCKS_BACK:
                    return []
                pending += [(source, _END) for source in sources if source not in seen]
                seen.update(sources)
        is_carried = any(self._positions[id(store)] > (start, end) for store in found)
        return [] if is_carried or any(store.value is None for store in found) else found

    def _selection(self, stores: list[StoreOp]) -> Form:
        """`if (a > most) most = a` is a maximum."""
        for store in stores:
            number = self._positions[id(store)][0]
            end = self.function.blocks[self.dominators.get(number, 0)].end
            test = self.defining(end.condition) if isinstance(end, BranchOp) and end.then == number else None
            if isinstance(test, BinaryOp) and test.opcode in ("lt", "le"):
                for side, form in ((test.left, Form.LEAST), (test.right, Form.LARGEST)):
                    if self.value(side) == self.value(store.value):
                        return form
        return Form.EITHER

    def _chosen(self, place: Poly, register: str) -> Poly | None:
        """std::min and std::max give a reference."""
        source = place.atom.info if place.atom is not None and place.atom.kind == SIZE else None
        callee = (
            source
            and source.form is Form.CALL
            and self.aliasing.program.callee(self.definition, source.operation)
        )
        described = standard(callee.function) if callee else None
        if source is None or described is None or described[:2] not in (("", "min"), ("", "max")):
            return None
        chosen = self._new(
            Form.LEAST if described.name == "min" else Form.LARGEST, register, source.parts[:2]
        )
        assert chosen.atom is not None
        chosen.atom.info.by_reference = True
        return chosen

    def argument(self, call: CallOp, position: int) -> Poly:
        """Of a call of MPI, to which Fortran passes every number by reference."""
        operand = call.arguments[position]
        return self.load(operand, call) if c_name(call.symbol) else self.value(operand)

    def parts_of(self, size: Size) -> list[Poly]:
        return [
            self.load(part, size.operation) if size.by_reference else self.value(part) for part in size.parts
        ]

    def is_element(self, size: Size) -> bool:
        """Whether a load reads from an array at a varying index, or from what such an element points to."""
        address = self.value(size.parts[0])
        sources: list[Size] = [atom.info for atom in sizes_in(address)]
        return len(sources) != 1 or (
            sources[0].form is Form.COUNTER or (sources[0].form is Form.LOAD and self.is_element(sources[0]))
        )


class AllSizes(dict[Definition, Sizes]):
    """Each function's, made when first asked for."""

    def __init__(self, writes: Writes) -> None:
        self.writes, self.aliasing = writes, writes.aliasing

    def __missing__(self, definition: Definition) -> Sizes:
        self[definition] = Sizes(self.writes, definition)
        return self[definition]
