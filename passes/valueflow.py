"""Lowers an SSA function to the few operations that loop bounds and message sizes can flow through."""

from __future__ import annotations

import re

from scalejudge.passes import fortran, libraries
from scalejudge.passes.layout import Layout, Layouts, split_type
from scalejudge.passes.operands import (
    as_integer,
    element_offset,
    initial_cells,
    member_array_bytes,
    member_offset,
    read_operand,
)
from scalejudge.passes.operations import (
    AddressOp,
    BinaryOp,
    BranchOp,
    CallOp,
    ConvertOp,
    CopyOp,
    InsertOp,
    JumpOp,
    LoadOp,
    LocalOp,
    MathOp,
    NameOp,
    Operand,
    Operation,
    PartOp,
    ProbeOp,
    ReturnOp,
    SelectOp,
    StopOp,
    StoreOp,
    SwitchOp,
    Terminator,
)
from scalejudge.passes.ssa import KEEP_MARK, NAME_MARK, PROBE_MARK, SIZE_MARK, SsaModule
from scalejudge.passes.summary import Block
from scalejudge.passes.text import NAME, IrCall, IrFunction, split_list

_INSTRUCTION = re.compile(rf"  (?:(%{NAME}) = )?(\w+) ?(.*)")
_FLAGS = re.compile(
    r"(?:(?:nsw|nuw|nusw|exact|inbounds|nneg|disjoint|samesign|fast|nnan|ninf|nsz|arcp|contract|afn|reassoc"
    r"|volatile|atomic|weak) )*"
)
_ARITHMETIC = {
    "add": "add", "fadd": "add", "sub": "sub", "fsub": "sub", "mul": "mul", "fmul": "mul", "fdiv": "ratio",
    "sdiv": "div", "udiv": "div", "srem": "rem", "urem": "rem", "shl": "shl", "lshr": "shr", "ashr": "shr",
    "and": "and", "or": "or", "xor": "xor",
}  # fmt: skip
_LOGIC = {"and": "mul", "or": "either", "xor": "ne"}
_SAME_VALUE = {"fpext", "fptrunc", "ptrtoint", "inttoptr", "bitcast", "addrspacecast", "freeze"}
# How the operand is read, and how the result is.
_CONVERSIONS = {"zext": "uu", "sext": "ss", "trunc": "ii", "sitofp": "sf", "uitofp": "uf", "fptosi": "fs",
                "fptoui": "fu"}  # fmt: skip
_SIGNEDNESS = {"sdiv": "s", "srem": "s", "ashr": "s", "udiv": "u", "urem": "u", "lshr": "u"}
_TRANSPARENT_INTRINSICS = ("llvm.expect", "llvm.threadlocal.address", "llvm.launder", "llvm.strip.invariant")
_CHECKED_ARITHMETIC = re.compile(r"llvm\.([su])(add|sub|mul)\.with\.overflow")
# Multipliers this large belong to hashes and random numbers, which wrap around on purpose.
_WRAPPING_MULTIPLIER = 1 << 16


class Lowering:
    def __init__(self, ssa: SsaModule, layouts: Layouts, function: IrFunction) -> None:
        self._ssa, self._layouts, self._function = ssa, layouts, function
        self._operations: list[Operation] = []
        self._arrays: dict[str, tuple[Operand, int]] = {}  # address -> start and bytes of its array
        self._member_arrays: dict[str, int] = {}  # address -> bytes of the record's array that starts there
        self._checked: set[str] = set()
        self._records: list[str] = []
        self._untracked: list[Operation] = []  # a register for each constant that is no number, such as NaN
        self._line = 0  # of the current instruction
        self.indexed: dict[str, Layout] = {}  # address -> the type that it was computed in
        self.sizes: dict[int, Operand] = {}  # that a run records, by their numbers

    def blocks(self) -> list[Block]:
        blocks = []
        for number, source in enumerate(self._function.blocks):
            phis, self._operations = [], []
            for position, text in enumerate(source.instructions):
                parsed = _INSTRUCTION.match(text)
                assert parsed is not None, text
                result, opcode, rest = parsed.groups()
                self._line = self._ssa.number(text, "line") or 0
                if call := source.calls.get(position):
                    self._call(result or "", call)
                elif opcode == "phi":
                    phis.append((result, self._incoming(rest)))
                elif result or opcode == "store":
                    self._instruction(result, opcode, rest, text)
            blocks.append(Block(phis, self._operations, self._end(number, opcode, rest)))
        blocks[0].operations[:0] = self._untracked
        return blocks

    def _defined(self, text: str) -> Operand:
        """For a phi or a return, where None says that there is no value, so that any will do."""
        operand = self._operand(text)
        if operand is not None or text.endswith(("undef", "poison", "void")):
            return operand
        register = f"%untracked.{len(self._untracked)}"
        self._untracked.append(CopyOp("copy", register, None))
        return register

    def _operand(self, text: str) -> Operand:
        return read_operand(text, self._layouts)

    def _record(self, name: str, text: str) -> Operand:
        """A constant record, such as the start of a Fortran descriptor, is put together field by field."""
        if text[-1] not in "}]" or split_type(text)[1][:1] not in ("{", "["):
            return self._operand(text)
        self._records.append(name)
        whole = None
        for offset, size, kind, value in initial_cells(text, self._layouts):
            self._emit(InsertOp("insert", f"{name}.{offset}", whole, value, offset, size, kind))
            whole = f"{name}.{offset}"
        return whole

    def _emit(self, operation: Operation) -> None:
        self._operations.append(operation)

    def _copy(self, result: str, value: Operand) -> None:
        self._emit(CopyOp("copy", result, value))

    def _binary(self, opcode: str, result: str, left: Operand, right: Operand, type_: str) -> None:
        self._emit(BinaryOp(opcode, result, left, right, type_, self._line))

    def _type(self, typed: str, sign: str) -> str:
        name = split_type(typed)[0]
        layout = self._layouts[name]
        return "u1" if name == "i1" else f"{'f' if layout.kind == 'f' else sign}{8 * layout.size}"

    def _incoming(self, rest: str) -> list[tuple[int, Operand]]:
        pairs = [split_list(item, item.rindex("[ ") + 1)[0] for item in split_list(rest)[0] if "[ " in item]
        return [(self._function.block_numbers[label[1:]], self._defined(value)) for value, label in pairs]

    def _end(self, number: int, opcode: str, rest: str) -> Terminator:
        targets = self._function.successors[number]
        if opcode == "ret":
            return ReturnOp("return", self._defined(rest))
        if opcode == "invoke" or len(targets) == 1:
            return JumpOp("jump", targets[0])
        if opcode == "br":
            return BranchOp("branch", self._operand(split_list(rest)[0][0]), *targets)
        if opcode == "switch":
            cases = map(int, re.findall(r"i\d+ (-?\d+), label", rest[rest.index(" [") :]))
            value = self._operand(split_list(rest)[0][0])
            return SwitchOp("switch", value, targets[0], list(zip(cases, targets[1:], strict=True)))
        if targets:  # a computed goto
            return SwitchOp("switch", None, targets[0], list(enumerate(targets[1:])))
        return StopOp()

    def _instruction(self, result: str, opcode: str, rest: str, text: str) -> None:
        flags = _FLAGS.match(rest)
        assert flags is not None
        items = split_list(rest, flags.end())[0] or [""]
        if opcode == "load" and items[1].endswith(" @MPI_COMM_WORLD"):  # a variable in SimGrid
            self._copy(result, "@smpi_MPI_COMM_WORLD")
        elif opcode == "load":
            layout = self._layouts[items[0]]
            # Another thread may change an atomic; the guard of a static variable is the exception.
            is_shared = "atomic" in flags[0] and "_ZGV" not in items[1]
            address = None if is_shared else self._operand(items[1].removesuffix(" acquire"))
            self._emit(LoadOp("load", result, address, layout.size, layout.kind, None))
        elif opcode == "store":
            layout = self._layouts[split_type(items[0])[0]]
            address = self._operand(re.sub(r" (monotonic|release|seq_cst|unordered)$", "", items[1]))
            array = self._arrays.get(address) if isinstance(address, str) else None
            value = self._record(f"%stored.{len(self._records)}", items[0])
            self._emit(StoreOp("store", None, address, value, layout.size, layout.kind, array, self._line))
        elif opcode == "getelementptr":
            self._address(result, items)
        elif opcode == "alloca":
            count = self._operand(items[1]) if len(items) > 1 and items[1][0] == "i" else 1
            size = self._layouts[items[0]].size
            self._emit(LocalOp("local", result, self._ssa.number(text, "variable"), count, self._line, size))
        elif opcode in ("atomicrmw", "cmpxchg"):
            layout = self._layouts[split_type(items[1])[0]]
            self._emit(
                StoreOp("store", None, self._operand(items[0]), None, layout.size, layout.kind, None, 0)
            )
            self._emit(LoadOp("load", result, None, layout.size, layout.kind))
        elif opcode == "insertvalue":
            offset, member = self._member(items[0], items[2:])
            whole, part = self._record(f"{result}.whole", items[0]), self._record(f"{result}.part", items[1])
            self._emit(InsertOp("insert", result, whole, part, offset, member.size, member.kind))
        elif opcode == "extractvalue":
            self._extract(result, items)
        elif items[0].startswith("<") or " <" in items[0]:
            self._copy(result, None)
        else:
            self._scalar(result, opcode, items, flags[0])

    def _scalar(self, result: str, opcode: str, items: list[str], flags: str) -> None:
        if opcode in _ARITHMETIC:
            left, right = self._operand(items[0]), self._operand(items[1])
            constants = [abs(side) for side in (left, right) if isinstance(side, int)]
            if items[0].startswith("i1 "):
                self._binary(_LOGIC.get(opcode, "ne"), result, left, right, "u1")
            elif opcode == "and" and left is None:  # the unset half of a value that OpenMP widens
                self._copy(result, 0)
            elif opcode == "mul" and "nsw" not in flags and _is_hash_multiplier(max(constants, default=0)):
                self._copy(result, None)
            else:
                exact = "exact" in flags and opcode.endswith("div")
                type_ = self._type(items[0], _SIGNEDNESS.get(opcode, "s" if "nsw" in flags else "i"))
                self._binary("ratio" if exact else _ARITHMETIC[opcode], result, left, right, type_)
        elif opcode in ("icmp", "fcmp"):
            self._compare(result, opcode, items)
        elif opcode == "select":
            self._emit(SelectOp("select", result, *map(self._operand, items[:3])))
        elif opcode == "fneg":
            self._binary("sub", result, 0, self._operand(items[0]), self._type(items[0], "f"))
        elif opcode in _SAME_VALUE or opcode in _CONVERSIONS:
            self._convert(result, opcode, items[0])
        else:
            self._copy(result, None)

    def _convert(self, result: str, opcode: str, text: str) -> None:
        source, _, target = text.rpartition(" to ") if " to " in text else (text, "", "")
        value = self._operand(source)
        if source.endswith(" undef"):
            self._copy(result, 0)
        elif signs := _CONVERSIONS.get(opcode):
            types = (self._type(typed, sign) for typed, sign in zip((source, target), signs, strict=True))
            before, after = types
            if before == "u1" and signs[0] == "s":
                self._binary("sub", result, 0, value, after)
            elif before == "u1":
                self._copy(result, value)
            else:
                self._emit(ConvertOp("convert", result, value, before, after, self._line))
        else:
            self._copy(result, None if opcode == "bitcast" and target != "ptr" else value)

    def _compare(self, result: str, opcode: str, items: list[str]) -> None:
        predicate, typed = items[0].split(" ", 1)
        left, right = self._operand(typed), self._operand(items[1])
        relation = predicate[-2:]
        is_address = typed.startswith("ptr")
        type_ = self._type(typed, predicate[0] if predicate[0] in "su" and not is_address else "i")
        if relation in ("gt", "ge"):
            left, right, relation = right, left, "l" + relation[1]
        if relation in ("eq", "ne"):
            self._binary(relation, result, left, right, type_)
        elif relation in ("lt", "le"):
            self._binary(relation if opcode == "icmp" else "f" + relation, result, left, right, type_)
        else:
            self._copy(result, None)

    def _address(self, result: str, items: list[str]) -> None:
        base = self._operand(items[1])
        indices = [self._operand(item) for item in items[2:]]
        layout = self.indexed[result] = self._layouts[items[0]]
        offset, variable, array = element_offset(layout, indices)
        if room := member_array_bytes(layout, indices):
            self._member_arrays[result] = room
        elif isinstance(base, str) and base in self._member_arrays and all(each == 0 for each in indices):
            self._member_arrays[result] = self._member_arrays[base]
        if isinstance(base, str) and base in self._arrays:
            self._arrays[result] = self._arrays[base]
        elif array:
            self._emit(AddressOp("address", result + ".array", base, array[0], [], 0))
            self._arrays[result] = result + ".array", array[1]
        self._emit(AddressOp("address", result, base, offset, variable, member_offset(layout, indices)))

    def _extract(self, result: str, items: list[str]) -> None:
        whole = self._operand(items[0])
        if isinstance(whole, str) and whole in self._checked:
            self._copy(result, whole if items[1] == "0" else 0)
            return
        offset, member = self._member(items[0], items[1:])
        self._emit(PartOp("part", result, whole, offset, member.size, member.kind))

    def _member(self, aggregate: str, indices: list[str]) -> tuple[int, Layout]:
        offset, layout = 0, self._layouts[split_type(aggregate)[0]]
        for index in indices:
            step, layout = layout.member(int(index))
            offset += step
        return offset, layout

    def _extent(self, argument: str) -> int:
        """Bytes known to lie behind a pointer argument: 0 if unknown, negative if passed by value."""
        if record := re.search(r"\b(byval|sret)\(", argument):
            size = self._layouts[split_list(argument, record.end())[0][0]].size
            return -size if record[1] == "byval" else size
        found = re.search(r"dereferenceable\((\d+)\)", argument)
        return int(found[1]) if found else 0

    def _call(self, result: str, call: IrCall) -> None:
        callee, texts = call.callee or "", call.arguments
        arguments = [self._operand(text) for text in texts]
        if callee.startswith(NAME_MARK):
            self._emit(NameOp("name", result, arguments[1], as_integer(arguments[0])))
        elif callee.startswith(PROBE_MARK):
            self._emit(ProbeOp("probe", result, arguments[1], as_integer(arguments[0])))
        elif callee.startswith(SIZE_MARK):
            self.sizes[as_integer(arguments[0])] = arguments[1]
        elif callee.startswith(_TRANSPARENT_INTRINSICS):
            self._copy(result, arguments[0])
        elif checked := _CHECKED_ARITHMETIC.match(callee):
            self._checked.add(result)
            # With no sign, since the program itself tests for the overflow.
            self._binary(
                checked[2],
                result,
                arguments[0],
                arguments[1],
                self._type(texts[0], checked[1].replace("s", "i")),
            )
        elif callee.startswith("llvm.fmuladd"):
            self._binary("mul", f"{result}.product", arguments[0], arguments[1], "f64")
            self._binary("add", result, f"{result}.product", arguments[2], "f64")
        elif callee == "smpi_process_comm_self":
            self._copy(result, "@smpi_MPI_COMM_SELF")
        elif callee.startswith("llvm.is.constant"):
            self._copy(result, 0)
        elif routine := _math_routine(callee, self._ssa):
            self._emit(MathOp("math", result, routine, arguments))
        elif callee != KEEP_MARK:
            is_renamed = (
                callee.startswith("smpi_") or libraries.OPENMP.fullmatch(callee) or callee in fortran.STOPS
            )
            target = "@" + libraries.plain_name(callee) if is_renamed else self._operand(call.target)
            extents = list(map(self._extent, texts))
            if libraries.plain_name(callee).lower().startswith("mpi_"):
                extents = [
                    self._member_arrays.get(each, 0) if isinstance(each, str) else 0 for each in arguments
                ]
            self._emit(CallOp("call", result or None, target, arguments, self._line, extents))


def _is_hash_multiplier(constant: int) -> bool:
    is_unit = constant & (constant - 1) == 0 or constant % 1000 == 0
    return constant >= _WRAPPING_MULTIPLIER and not is_unit


def _math_routine(callee: str, ssa: SsaModule) -> str | None:
    """The plain name of a function that only computes a number."""
    if callee.startswith("llvm."):
        name = callee.split(".")[1]
        name = {"smax": "fmax", "umax": "fmax", "maxnum": "fmax", "smin": "fmin", "umin": "fmin",
                "minnum": "fmin", "abs": "fabs", "powi": "pow"}.get(name, name)  # fmt: skip
        return name if name in libraries.MATH else None
    if callee.startswith(("__mlir_math_ipowi", "__mlir_math_fpowi")):
        return "pow"
    if callee in ssa.module.functions:
        return None
    if callee in ("abs", "labs", "llabs"):
        return "fabs"
    if callee not in libraries.MATH:
        return None
    return callee[:-1] if callee[-1] in "fl" and callee[:-1] in libraries.MATH else callee
