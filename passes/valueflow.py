"""Lowers an SSA function to the few operations that loop bounds and message sizes can flow through."""

from __future__ import annotations

import re
from typing import Any

from scalejudge.passes import fortran, libraries
from scalejudge.passes.layout import Layout, Layouts, split_type
from scalejudge.passes.operands import element_offset, initial_cells, read_operand
from scalejudge.passes.ssa import KEEP_MARK, NAME_MARK, SsaModule
from scalejudge.passes.summary import Block, Operand, Operation
from scalejudge.passes.text import NAME, Call, Function, split_list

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
_SAME_VALUE = {"zext", "sext", "sitofp", "uitofp", "fpext", "fptrunc", "ptrtoint", "inttoptr", "bitcast",
               "addrspacecast", "freeze", "trunc"}  # fmt: skip
_TRANSPARENT_INTRINSICS = ("llvm.expect", "llvm.threadlocal.address", "llvm.launder", "llvm.strip.invariant")
_CHECKED_ARITHMETIC = re.compile(r"llvm\.[su](add|sub|mul)\.with\.overflow")
# Multipliers this large belong to hashes and random numbers, which wrap around on purpose.
_WRAPPING_MULTIPLIER = 1 << 16


class Lowering:
    def __init__(self, ssa: SsaModule, layouts: Layouts, function: Function) -> None:
        self._ssa, self._layouts, self._function = ssa, layouts, function
        self._operations: list[Operation] = []
        self._arrays: dict[str, list[Any]] = {}  # address -> [start, bytes] of the array that it is in
        self._checked: set[str] = set()
        self._records: list[str] = []

    def blocks(self) -> list[Block]:
        blocks = []
        for number, source in enumerate(self._function.blocks):
            phis, self._operations = [], []
            for position, text in enumerate(source.instructions):
                parsed = _INSTRUCTION.match(text)
                assert parsed is not None, text
                result, opcode, rest = parsed.groups()
                if call := source.calls.get(position):
                    self._call(result, call)
                elif opcode == "phi":
                    phis.append((result, self._incoming(rest)))
                elif result or opcode == "store":
                    self._instruction(result, opcode, rest, text)
            blocks.append(Block(phis, self._operations, self._end(number, opcode, rest)))
        return blocks

    def _operand(self, text: str) -> Operand:
        return read_operand(text, self._layouts)

    def _record(self, name: str, text: str) -> Operand:
        """A constant record, such as the start of a Fortran descriptor, is put together field by field."""
        if text[-1] not in "}]" or split_type(text)[1][:1] not in ("{", "["):
            return self._operand(text)
        self._records.append(name)
        whole = None
        for offset, size, kind, value in initial_cells(text, self._layouts):
            self._emit("insert", f"{name}.{offset}", whole, value, offset, size, kind)
            whole = f"{name}.{offset}"
        return whole

    def _emit(self, *operation: Any) -> None:
        self._operations.append(list(operation))

    def _incoming(self, rest: str) -> list[tuple[int, Operand]]:
        pairs = [split_list(item, item.rindex("[ ") + 1)[0] for item in split_list(rest)[0] if "[ " in item]
        return [(self._function.block_numbers[label[1:]], self._operand(value)) for value, label in pairs]

    def _end(self, number: int, opcode: str, rest: str) -> list[Any]:
        targets = self._function.successors[number]
        if opcode == "ret":
            return ["return", self._operand(rest)]
        if opcode == "invoke" or len(targets) == 1:
            return ["jump", targets[0]]
        if opcode == "br":
            return ["branch", self._operand(split_list(rest)[0][0]), *targets]
        if opcode == "switch":
            cases = map(int, re.findall(r"i\d+ (-?\d+), label", rest[rest.index(" [") :]))
            value = self._operand(split_list(rest)[0][0])
            return [
                "switch",
                value,
                targets[0],
                [list(pair) for pair in zip(cases, targets[1:], strict=True)],
            ]
        if targets:  # a computed goto
            return ["switch", None, targets[0], [list(pair) for pair in enumerate(targets[1:])]]
        return ["stop"]

    def _instruction(self, result: str, opcode: str, rest: str, text: str) -> None:
        flags = _FLAGS.match(rest)
        assert flags is not None
        items = split_list(rest, flags.end())[0] or [""]
        if opcode == "load" and items[1].endswith(" @MPI_COMM_WORLD"):  # a variable in SimGrid
            self._emit("copy", result, "@smpi_MPI_COMM_WORLD")
        elif opcode == "load":
            layout = self._layouts[items[0]]
            # Another thread may change an atomic; the guard of a static variable is the exception.
            is_shared = "atomic" in flags[0] and "_ZGV" not in items[1]
            address = None if is_shared else self._operand(items[1].removesuffix(" acquire"))
            self._emit("load", result, address, layout.size, layout.kind)
        elif opcode == "store":
            layout = self._layouts[split_type(items[0])[0]]
            address = self._operand(re.sub(r" (monotonic|release|seq_cst|unordered)$", "", items[1]))
            array = self._arrays.get(address) if isinstance(address, str) else None
            value = self._record(f"%stored.{len(self._records)}", items[0])
            self._emit("store", None, address, value, layout.size, layout.kind, array)
        elif opcode == "getelementptr":
            self._address(result, items)
        elif opcode == "alloca":
            self._emit("local", result, self._ssa.number(text, "variable"))
        elif opcode in ("atomicrmw", "cmpxchg"):
            layout = self._layouts[split_type(items[1])[0]]
            self._emit("store", None, self._operand(items[0]), None, layout.size, layout.kind, None)
            self._emit("copy", result, None)
        elif opcode == "insertvalue":
            offset, member = self._member(items[0], items[2:])
            whole, part = self._record(f"{result}.whole", items[0]), self._record(f"{result}.part", items[1])
            self._emit("insert", result, whole, part, offset, member.size, member.kind)
        elif opcode == "extractvalue":
            self._extract(result, items)
        elif items[0].startswith("<") or " <" in items[0]:
            self._emit("copy", result, None)
        else:
            self._scalar(result, opcode, items, flags[0])

    def _scalar(self, result: str, opcode: str, items: list[str], flags: str) -> None:
        if opcode in _ARITHMETIC:
            left, right = self._operand(items[0]), self._operand(items[1])
            constants = [abs(side) for side in (left, right) if isinstance(side, int)]
            if items[0].startswith("i1 "):
                self._emit(_LOGIC.get(opcode, "ne"), result, left, right)
            elif opcode == "and" and left is None:  # the unset half of a value that OpenMP widens
                self._emit("copy", result, 0)
            elif opcode == "mul" and "nsw" not in flags and _is_hash_multiplier(max(constants, default=0)):
                self._emit("copy", result, None)
            else:
                exact = "exact" in flags and opcode.endswith("div")
                self._emit("ratio" if exact else _ARITHMETIC[opcode], result, left, right)
        elif opcode in ("icmp", "fcmp"):
            self._compare(result, opcode, items)
        elif opcode == "select":
            self._emit("select", result, *map(self._operand, items[:3]))
        elif opcode == "fneg":
            self._emit("sub", result, 0, self._operand(items[0]))
        elif opcode in _SAME_VALUE or opcode in ("fptosi", "fptoui"):
            self._convert(result, opcode, items[0])
        else:
            self._emit("copy", result, None)

    def _convert(self, result: str, opcode: str, text: str) -> None:
        source, _, target = text.rpartition(" to ") if " to " in text else (text, "", "")
        value = self._operand(source)
        if source.endswith(" undef"):
            self._emit("copy", result, 0)
        elif opcode.startswith("fpto") and opcode != "fptrunc":
            self._emit("floor", result, value)
        elif opcode == "sext" and source.startswith("i1 "):
            self._emit("sub", result, 0, value)
        elif opcode == "trunc" and target in ("i8", "i16"):
            self._emit("rem", result, value, 1 << int(target[1:]))
        elif opcode == "trunc" and target == "i32":
            self._emit("part", result, value, 0, 4, "i")
        else:
            self._emit("copy", result, None if opcode == "bitcast" and target != "ptr" else value)

    def _compare(self, result: str, opcode: str, items: list[str]) -> None:
        predicate, typed = items[0].split(" ", 1)
        left, right = self._operand(typed), self._operand(items[1])
        relation = predicate[-2:]
        if opcode == "icmp" and predicate[0] == "u":
            wrap = 1 << 8 * self._layouts[split_type(typed)[0]].size
            left, right = (side % wrap if isinstance(side, int) else side for side in (left, right))
        if relation in ("gt", "ge"):
            left, right, relation = right, left, "l" + relation[1]
        if relation in ("eq", "ne"):
            self._emit(relation, result, left, right)
        elif relation in ("lt", "le"):
            self._emit(relation if opcode == "icmp" else "f" + relation, result, left, right)
        else:
            self._emit("copy", result, None)

    def _address(self, result: str, items: list[str]) -> None:
        base = self._operand(items[1])
        indices = [self._operand(item) for item in items[2:]]
        offset, variable, array = element_offset(self._layouts[items[0]], indices)
        if isinstance(base, str) and base in self._arrays:
            self._arrays[result] = self._arrays[base]
        elif array:
            self._emit("address", result + ".array", base, array[0], [])
            self._arrays[result] = [result + ".array", array[1]]
        self._emit("address", result, base, offset, [list(pair) for pair in variable])

    def _extract(self, result: str, items: list[str]) -> None:
        whole = self._operand(items[0])
        if isinstance(whole, str) and whole in self._checked:
            self._emit("copy", result, whole if items[1] == "0" else 0)
            return
        offset, member = self._member(items[0], items[1:])
        self._emit("part", result, whole, offset, member.size, member.kind)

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

    def _call(self, result: str | None, call: Call) -> None:
        callee, texts = call.callee or "", call.arguments
        arguments = [self._operand(text) for text in texts]
        if callee.startswith(NAME_MARK):
            self._emit("name", result, arguments[1], arguments[0])
        elif callee.startswith(_TRANSPARENT_INTRINSICS):
            self._emit("copy", result, arguments[0])
        elif checked := _CHECKED_ARITHMETIC.match(callee):
            self._checked.add(result or "")
            self._emit(checked[1], result, *arguments)
        elif callee.startswith("llvm.fmuladd"):
            self._emit("mul", f"{result}.product", *arguments[:2])
            self._emit("add", result, f"{result}.product", arguments[2])
        elif callee == "smpi_process_comm_self":
            self._emit("copy", result, "@smpi_MPI_COMM_SELF")
        elif callee.startswith("llvm.is.constant"):
            self._emit("copy", result, 0)
        elif routine := _math_routine(callee, self._ssa):
            self._emit("math", result, routine, arguments)
        elif callee != KEEP_MARK:
            line = self._ssa.number(call.text, "line") or 0
            is_renamed = callee.startswith(("smpi_", "omp_")) or callee in fortran.STOPS
            target = "@" + libraries.plain_name(callee) if is_renamed else self._operand(call.target)
            self._emit("call", result, target, arguments, line, list(map(self._extent, texts)))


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
    if callee in ssa.module.functions or callee.startswith(("frexp", "modf", "sincos")):
        return None
    if callee in ("abs", "labs", "llabs"):
        return "fabs"
    if callee not in libraries.MATH:
        return None
    return callee[:-1] if callee[-1] in "fl" and callee[:-1] in libraries.MATH else callee
