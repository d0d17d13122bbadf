"""What one function's unoptimised IR says of its values: where they come from and go, and their signs."""

from __future__ import annotations

import re
from functools import cached_property

from scalejudge.passes.debuginfo import INDIRECT, RECORDS, DebugInfo
from scalejudge.passes.layout import Layout, Layouts
from scalejudge.passes.text import (
    NAME,
    IrFunction,
    Module,
    debug_location,
    parse_call,
    split_list,
    unquote,
    without_pointee_types,
)

_VALUE = re.compile(rf"[%@]{NAME}")
_DECLARED = re.compile(rf"dbg.declare\((?:metadata )?ptr (%{NAME}), (?:metadata )?!(\d+)")
_ADDRESS = re.compile(r"getelementptr (?:inbounds |nuw |nusw )*\(?")
_USES_SIGN = re.compile(r"(?:\S+ = )?(?:\w+ nsw|sext|sitofp|sdiv|srem|icmp s[lg][te]) ")
_SIGNED = ("DW_ATE_signed", "DW_ATE_signed_char")
_DEEPEST = 12


def value_of(typed: str) -> str:
    """`%5` of `i32 noundef %5`. A pointer may be a constant expression."""
    start = typed.find("getelementptr ")
    return typed[start:] if start >= 0 else typed.rpartition(" ")[2]


class Operands:
    def __init__(self, function: IrFunction, module: Module, debug: DebugInfo, layouts: Layouts) -> None:
        self._function, self._module, self._debug, self._layouts = function, module, debug, layouts

    @cached_property
    def _instructions(self) -> list[str]:
        lines = (text.strip() for block in self._function.blocks for text in block.instructions)
        return list(map(without_pointee_types, lines) if self._module.has_typed_pointers else lines)

    @cached_property
    def _definitions(self) -> dict[str, str]:
        return dict(text.split(" = ", 1) for text in self._instructions if text[0] == "%")

    @cached_property
    def _users(self) -> dict[str, list[str]]:
        users: dict[str, list[str]] = {}
        for text in self._instructions:
            if not text.startswith(("#dbg", "call void @llvm.dbg")):
                for register in _VALUE.findall(text)[text[0] == "%" :]:
                    users.setdefault(register, []).append(text)
        return users

    @cached_property
    def _variables(self) -> dict[str, str]:
        found = (_DECLARED.search(text) for text in self._instructions if "dbg" in text)
        return {each[1]: each[2] for each in found if each}

    def definition(self, value: str) -> str:
        """Empty for a constant, a global or a parameter."""
        return value if value.startswith("getelementptr") else self._definitions.get(value, "")

    def users(self, register: str) -> list[str]:
        return self._users.get(register, [])

    def user(self, register: str) -> str:
        """The first, without its result."""
        text = "".join(self.users(register)[:1])
        return text.partition(" = ")[2] if text.startswith("%") else text

    def is_variable(self, register: str) -> bool:
        return register in self._variables

    def copies(self, value: str) -> list[str]:
        """All that is loaded from the same variable as this value."""
        if not (source := self._source_of(self.definition(value))):
            return [value]
        return [text.partition(" = ")[0] for text in self.users(source) if " = load " in text] or [value]

    def source_of(self, value: str) -> str:
        """The pointer that it was loaded from, and perhaps then made wider; or nothing."""
        definition = self.definition(value)
        if definition.startswith(("sext ", "zext ")):
            definition = self.definition(definition.partition(" to ")[0].rpartition(" ")[2])
        return self._source_of(definition)

    def _source_of(self, load: str) -> str:
        return value_of(split_list(load)[0][1]) if load.startswith("load ") else ""

    def is_read_as_signed(self, register: str) -> bool:
        """By what is done with it. False also where that is unknown."""
        user = self.user(register)
        if user.startswith("store "):
            return self._holds_signed(value_of(split_list(user)[0][1]))
        if user.startswith("ret "):
            return self._is_signed(self._signature(self._function)[0])
        if (call := parse_call(user)) is None:
            return bool(_USES_SIGN.match(user))
        callee = self._module.functions.get(call.callee or "")
        types = self._signature(callee)[1:] if callee else []
        for position, argument in enumerate(call.arguments):
            if value_of(argument) == register and len(types) == len(call.arguments):
                return self._is_signed(types[position])
        return (call.callee or "").startswith("MPI_") or f"signext {register}" in user

    def is_signed(self, value: str) -> bool:
        """By where it comes from. False also where that is unknown."""
        definition = self.definition(value)
        source = self._source_of(definition)
        return self._holds_signed(source) if source else bool(_USES_SIGN.match(definition))

    def array_at(self, pointer: str) -> int:
        """The bytes of the array of fixed length that starts there, or 0."""
        definition, layout = self.definition(pointer), None
        if pointer.startswith("@"):
            found = re.search(
                r"\b(?:global|constant) (\[.*)", self._module.globals.get(unquote(pointer[1:]), "")
            )
            layout = found and self._layouts[found[1][: split_list(found[1], 1)[1] + 1]]
        elif definition.startswith("alloca ") and not re.search(r", i\d+ (?!1\b)", definition):
            layout = self._layouts[split_list(definition, len("alloca "))[0][0]]
        elif (address := self._address(definition)) and address[3] > 1:
            layout = address[2]
        return layout.size if layout and layout.element else 0

    def _address(self, text: str) -> tuple[str, int, Layout, int] | None:
        """The base, the offset with each unknown index as 0, what lies there, and the number of indices."""
        if not (opening := _ADDRESS.match(text)):
            return None
        kind, base, *rest = split_list(text, opening.end())[0]
        indices = [value_of(each) for each in rest if not each.startswith("!")]
        layout, offset = self._layouts[kind], 0
        if kind == "i8" and indices and indices[0].isdigit():
            offset = int(indices[0])
        for index in indices[1:]:
            step, layout = layout.member(int(index) if index.isdigit() else 0)
            offset += step
        return value_of(base), offset, layout, len(indices)

    def _signature(self, function: IrFunction) -> list[str | None]:
        """The debug types of its result and its parameters."""
        types = self._debug.node(self._debug.node(debug_location(function.heading)).get("type")).get("types")
        listed = re.findall(r"null|!(\d+)", self._module.metadata.get(types or "", ""))
        return [each or None for each in listed] or [None]

    def _is_signed(self, kind: str | None) -> bool:
        return self._debug.node(self._debug.underlying(kind)).get("encoding") in _SIGNED

    def _holds_signed(self, pointer: str) -> bool:
        return self._is_signed(self._scalar(*self._pointee(pointer, 0)))

    def _pointee(self, pointer: str, depth: int) -> tuple[str | None, int]:
        """A debug type, and an offset into it."""
        debug, definition, kind = self._debug, self.definition(pointer), None
        if pointer in self._variables:
            return debug.node(self._variables[pointer]).get("type"), 0
        if pointer.startswith("@"):
            expression = debug_location(self._module.globals.get(unquote(pointer[1:]), ""))
            return debug.node(debug.node(expression).get("var")).get("type"), 0
        if depth > _DEEPEST:
            return None, 0
        if address := self._address(definition):
            kind, offset = self._pointee(address[0], depth + 1)
            return kind, offset + address[1]
        if source := self._source_of(definition):
            kind = self._scalar(*self._pointee(source, depth + 1))
        elif (call := parse_call(definition)) and (callee := self._module.functions.get(call.callee or "")):
            kind = self._signature(callee)[0]
        node = debug.node(debug.underlying(kind))
        return (node.get("baseType") if node.get("tag") in INDIRECT else None), 0

    def _scalar(self, kind: str | None, offset: int) -> str | None:
        debug = self._debug
        while (tag := debug.node(kind := debug.underlying(kind)).get("tag")) in (
            *RECORDS,
            "DW_TAG_array_type",
        ):
            if tag in RECORDS:
                offset %= max(int(debug.node(kind).get("size", 0)) // 8, 1)
                kind = debug.member_at(kind, offset)
                offset -= int(debug.node(kind).get("offset", 0)) // 8
            kind = debug.node(kind).get("baseType")
        return kind
