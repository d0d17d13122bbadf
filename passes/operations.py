"""The operations of a summary, with named operands. Each is stored as a JSON array of its fields.

A `kind` is `i`, `f`, `p` or `a`: integer, real, pointer or aggregate. A type is a width in bits after `s`
(signed), `u` (unsigned), `i` (either, and it may wrap) or `f` (real). Sizes and offsets are in bytes.

Every operation lists the values that it reads as `operands`, and `mapped` gives a copy with those changed.
Two equal operations may stand in one function, so analyses tell them apart by `id`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

GIVES_UP = "%stops."  # the start of a register that is 1 where the program stops with an error
BINARY = frozenset(
    {"add", "sub", "mul", "ratio", "div", "rem", "shl", "shr", "and", "or", "xor", "either"}
    | {"lt", "le", "flt", "fle", "eq", "ne"}
)


class GlobalAddress(NamedTuple):
    symbol: str  # with its "@"
    offset: int
    field_offset: int  # with every array index at 0


# A number, "%register", "@symbol", a place in a global, or None where the value is not tracked.
Operand = int | float | str | GlobalAddress | None
Mapper = Callable[[Operand], Operand]


class BinaryOp(NamedTuple):
    """`ratio` is an exact division, `either` a logical or, and `flt` and `fle` compare reals."""

    opcode: str  # one of BINARY
    result: str
    left: Operand
    right: Operand
    type: str
    line: int

    @property
    def operands(self) -> list[Operand]:
        return [self.left, self.right]

    def mapped(self, change: Mapper) -> BinaryOp:
        return BinaryOp(self.opcode, self.result, change(self.left), change(self.right), self.type, self.line)


class ConvertOp(NamedTuple):
    opcode: Literal["convert"]
    result: str
    value: Operand
    before: str  # a type
    after: str
    line: int

    @property
    def operands(self) -> list[Operand]:
        return [self.value]

    def mapped(self, change: Mapper) -> ConvertOp:
        return ConvertOp("convert", self.result, change(self.value), self.before, self.after, self.line)


class CopyOp(NamedTuple):
    """A copy of None is one unknown value, however often it is used."""

    opcode: Literal["copy"]
    result: str
    value: Operand

    @property
    def operands(self) -> list[Operand]:
        return [self.value]

    def mapped(self, change: Mapper) -> CopyOp:
        return CopyOp("copy", self.result, change(self.value))


class NameOp(NamedTuple):
    """A copy that says which source variable is being read."""

    opcode: Literal["name"]
    result: str
    value: Operand
    variable: int  # among the function's

    @property
    def operands(self) -> list[Operand]:
        return [self.value]

    def mapped(self, change: Mapper) -> NameOp:
        return NameOp("name", self.result, change(self.value), self.variable)


class ProbeOp(NamedTuple):
    """A copy whose value the runs record."""

    opcode: Literal["probe"]
    result: str
    value: Operand
    number: int  # in a profile's `probes`

    @property
    def operands(self) -> list[Operand]:
        return [self.value]

    def mapped(self, change: Mapper) -> ProbeOp:
        return ProbeOp("probe", self.result, change(self.value), self.number)


class SelectOp(NamedTuple):
    opcode: Literal["select"]
    result: str
    condition: Operand
    then: Operand
    otherwise: Operand

    @property
    def operands(self) -> list[Operand]:
        return [self.condition, self.then, self.otherwise]

    def mapped(self, change: Mapper) -> SelectOp:
        return SelectOp("select", self.result, *map(change, self.operands))


class MathOp(NamedTuple):
    opcode: Literal["math"]
    result: str
    function: str  # as C names it for doubles
    arguments: list[Operand]

    @property
    def operands(self) -> list[Operand]:
        return self.arguments

    def mapped(self, change: Mapper) -> MathOp:
        return MathOp("math", self.result, self.function, list(map(change, self.arguments)))


class LocalOp(NamedTuple):
    """Memory on the stack."""

    opcode: Literal["local"]
    result: str
    variable: int | None  # among the function's
    elements: Operand
    line: int
    element_size: int = 0  # 0 if unknown

    @property
    def operands(self) -> list[Operand]:
        return [self.elements]

    def mapped(self, change: Mapper) -> LocalOp:
        return self._replace(elements=change(self.elements))


class AddressOp(NamedTuple):
    opcode: Literal["address"]
    result: str
    base: Operand
    offset: int
    indices: list[tuple[Operand, int]]  # each with its stride
    field_offset: int  # with every array index at 0

    @property
    def operands(self) -> list[Operand]:
        return [self.base, *(index for index, _ in self.indices)]

    def mapped(self, change: Mapper) -> AddressOp:
        indices = self.indices and [(change(index), stride) for index, stride in self.indices]
        return AddressOp("address", self.result, change(self.base), self.offset, indices, self.field_offset)


class LoadOp(NamedTuple):
    """An atomic load has no address, since another thread may change what is there."""

    opcode: Literal["load"]
    result: str
    address: Operand
    size: int
    kind: str
    name: int | None = None  # among the summary's `names`

    @property
    def operands(self) -> list[Operand]:
        return [self.address]

    def mapped(self, change: Mapper) -> LoadOp:
        return LoadOp("load", self.result, change(self.address), self.size, self.kind, self.name)


class StoreOp(NamedTuple):
    opcode: Literal["store"]
    result: None
    address: Operand
    value: Operand
    size: int
    kind: str
    array: tuple[Operand, int] | None = None  # the start and the size of the array that it stays in
    line: int = 0

    @property
    def operands(self) -> list[Operand]:
        if self.array is None:
            return [self.address, self.value]
        start, _ = self.array
        return [self.address, self.value, start]

    def mapped(self, change: Mapper) -> StoreOp:
        array = None
        if self.array is not None:
            start, length = self.array
            array = change(start), length
        address, value = change(self.address), change(self.value)
        return StoreOp("store", None, address, value, self.size, self.kind, array, self.line)


class PartOp(NamedTuple):
    """Takes a member out of a record in a register."""

    opcode: Literal["part"]
    result: str
    record: Operand
    offset: int
    size: int
    kind: str

    @property
    def operands(self) -> list[Operand]:
        return [self.record]

    def mapped(self, change: Mapper) -> PartOp:
        return self._replace(record=change(self.record))


class InsertOp(NamedTuple):
    """Puts a member into a record in a register."""

    opcode: Literal["insert"]
    result: str
    record: Operand
    value: Operand
    offset: int
    size: int
    kind: str

    @property
    def operands(self) -> list[Operand]:
        return [self.record, self.value]

    def mapped(self, change: Mapper) -> InsertOp:
        return self._replace(record=change(self.record), value=change(self.value))


class CallOp(NamedTuple):
    opcode: Literal["call"]
    result: str | None
    target: Operand
    arguments: list[Operand]
    line: int
    # The bytes known to lie behind each argument: negative if it is passed by value, and for MPI those of a
    # record's array.
    extents: list[int]
    name: int | None = None  # of its first argument, among the summary's `names`

    @property
    def symbol(self) -> str:
        """What it calls by name; empty for a call through a pointer."""
        target = self.target
        return target[1:] if isinstance(target, str) and target[0] == "@" else ""

    @property
    def operands(self) -> list[Operand]:
        return [self.target, *self.arguments]

    def mapped(self, change: Mapper) -> CallOp:
        arguments = list(map(change, self.arguments))
        return CallOp("call", self.result, change(self.target), arguments, self.line, self.extents, self.name)


class ReturnOp(NamedTuple):
    opcode: Literal["return"]
    value: Operand

    @property
    def operands(self) -> list[Operand]:
        return [self.value]

    def mapped(self, change: Mapper) -> ReturnOp:
        return ReturnOp("return", change(self.value))


class JumpOp(NamedTuple):
    opcode: Literal["jump"]
    target: int

    @property
    def operands(self) -> list[Operand]:
        return []

    def mapped(self, change: Mapper) -> JumpOp:
        return self


class BranchOp(NamedTuple):
    opcode: Literal["branch"]
    condition: Operand
    then: int
    otherwise: int

    @property
    def operands(self) -> list[Operand]:
        return [self.condition]

    def mapped(self, change: Mapper) -> BranchOp:
        return BranchOp("branch", change(self.condition), self.then, self.otherwise)


class SwitchOp(NamedTuple):
    opcode: Literal["switch"]
    value: Operand
    default: int
    cases: list[tuple[int, int]]  # each value with its block

    @property
    def operands(self) -> list[Operand]:
        return [self.value]

    def mapped(self, change: Mapper) -> SwitchOp:
        return SwitchOp("switch", change(self.value), self.default, [(case, to) for case, to in self.cases])


class StopOp(NamedTuple):
    opcode: Literal["stop"] = "stop"

    @property
    def operands(self) -> list[Operand]:
        return []

    def mapped(self, change: Mapper) -> StopOp:
        return self


Operation = (
    BinaryOp | ConvertOp | CopyOp | NameOp | ProbeOp | SelectOp | MathOp
    | LocalOp | AddressOp | LoadOp | StoreOp | PartOp | InsertOp | CallOp
)  # fmt: skip
Terminator = ReturnOp | JumpOp | BranchOp | SwitchOp | StopOp
# These give the value that they are given, as far as its size and what it points to go.
PASSES_ON = (NameOp, CopyOp, ConvertOp, ProbeOp)
HAS_EFFECT = (StoreOp, CallOp, LocalOp, ProbeOp)

_OPERATIONS: dict[str, Callable[..., Operation]] = {
    **dict.fromkeys(BINARY, BinaryOp),
    "convert": ConvertOp, "copy": CopyOp, "name": NameOp, "probe": ProbeOp, "select": SelectOp,
    "math": MathOp, "local": LocalOp, "address": AddressOp, "load": LoadOp, "store": StoreOp,
    "part": PartOp, "insert": InsertOp, "call": CallOp,
}  # fmt: skip
_TERMINATORS: dict[str, Callable[..., Terminator]] = {
    "return": ReturnOp, "jump": JumpOp, "branch": BranchOp, "switch": SwitchOp, "stop": StopOp,
}  # fmt: skip


def registers_in(operands: Iterable[Operand]) -> list[str]:
    return [operand for operand in operands if type(operand) is str and operand[0] == "%"]


def stored_operand(stored: Any) -> Operand:
    """Version 1 gives a place in a global one offset only."""
    return GlobalAddress(stored[0], stored[1], stored[-1]) if type(stored) is list else stored


def stored_operation(fields: list[Any]) -> Operation:
    operation = _OPERATIONS[fields[0]](*fields)
    return operation.mapped(stored_operand) if list in map(type, fields) else operation


def stored_terminator(fields: list[Any]) -> Terminator:
    end = _TERMINATORS[fields[0]](*fields)
    return end.mapped(stored_operand) if list in map(type, fields) else end
