"""Source names, lines and variable layouts, read on demand from a module's debug metadata."""

from __future__ import annotations

import os
import re
from functools import cached_property

from scalejudge.passes import fortran
from scalejudge.passes.summary import Field, Variable
from scalejudge.passes.text import Module

_ATTRIBUTE = re.compile(r'(\w+): ("[^"]*"|[^,)]*)')
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|\\)")
_TRANSPARENT = ("DW_TAG_typedef", "DW_TAG_const_type", "DW_TAG_volatile_type", "DW_TAG_restrict_type",
                "DW_TAG_atomic_type", "DW_TAG_enumeration_type")  # fmt: skip
INDIRECT = ("DW_TAG_pointer_type", "DW_TAG_reference_type", "DW_TAG_rvalue_reference_type")
RECORDS = ("DW_TAG_structure_type", "DW_TAG_class_type")
MAX_FIELDS = 200
MAX_ARRAY_FIELDS = 4

Node = dict[str, str]


def _text(value: str) -> str:
    if not value.startswith('"'):
        return value.removeprefix("!")
    if "\\" not in value:
        return value[1:-1]
    raw = _ESCAPE.sub(lambda m: b"\\" if m[1] == b"\\" else bytes([int(m[1], 16)]), value[1:-1].encode())
    return raw.decode(errors="replace")


def _path(file: Node) -> str:
    return os.path.normpath(os.path.join(file.get("directory", ""), file["filename"])) if file else ""


def _is_data(member: Node) -> bool:
    is_member = member.get("tag") in ("DW_TAG_member", "DW_TAG_inheritance")
    return is_member and not re.search("StaticMember|BitField|Virtual", member.get("flags", ""))


class DebugInfo:
    def __init__(self, module: Module) -> None:
        self._metadata = module.metadata
        self._nodes: dict[str | None, Node] = {}
        self._members: dict[str | None, list[tuple[int, str]]] = {}
        self._fields: dict[str | None, tuple[Field, ...]] = {}

    def node(self, number: str | None) -> Node:
        """A node's attributes, with its class under "". Empty for a missing node."""
        if number not in self._nodes:
            kind, _, body = self._metadata.get(number or "", "").removeprefix("distinct ").partition("(")
            attributes = {name: _text(value) for name, value in _ATTRIBUTE.findall(body)}
            self._nodes[number] = {"": kind[1:], **attributes} if body else {}
        return self._nodes[number]

    def elements(self, number: str | None) -> list[str]:
        return re.findall(r"!(\d+)", self._metadata.get(number or "", ""))

    def line(self, number: str | None) -> int:
        text = self._metadata.get(number or "", "")
        if text.startswith("!DILocation(line: "):  # the commonest, and not worth reading whole
            return int(text[18 : text.index(",")])
        return int(self.node(number).get("line", 0))

    def file(self, number: str | None) -> str:
        return _path(self.node(self.node(number).get("file")))

    @cached_property
    def checksums(self) -> dict[str, str]:
        files = (self.node(number) for number, text in self._metadata.items() if text.startswith("!DIFile("))
        return {_path(file): file["checksum"] for file in files if file.get("checksumkind") == "CSK_MD5"}

    @property
    def producer(self) -> str:
        units = self.elements("llvm.dbg.cu")
        return self.node(units[0]).get("producer", "") if units else ""

    def has_code(self, file: str, line: int) -> bool:
        """Whether anything was compiled from this line or the next, which an #if may have left out."""
        here, below = f"line: {line},", f"line: {line + 1},"
        near = (number for number, text in self._metadata.items() if here in text or below in text)
        return any(file in (self.file(number), self.file(self.node(number).get("scope"))) for number in near)

    def qualified_name(self, number: str | None) -> str:
        names = []
        while node := self.node(number):
            if node[""] == "DINamespace":
                names.append(node.get("name", "(anonymous namespace)"))
            elif node[""] == "DICompositeType":
                names.append(node.get("name", "(lambda)"))
            elif node.get("linkageName") == fortran.MAIN:
                names.append("main")
            elif (
                node[""] == "DIModule"
                or node[""] == "DISubprogram"
                or (node[""] == "DIGlobalVariable" and not names)
            ):
                names.append(node.get("name", ""))
            number = node.get("scope")
        return "::".join(reversed(names))

    def variable(self, number: str | None, name: str | None = None) -> Variable | None:
        """A variable that holds numbers, or points to a record that does."""
        node = self.node(number)
        if "name" not in node:
            return None
        target = self.underlying(node.get("type"))
        indirect = self.node(target).get("tag") in INDIRECT
        if indirect:
            is_pointer = self.node(target)["tag"] == "DW_TAG_pointer_type"
            target = self.underlying(self.node(target).get("baseType"))
            if is_pointer and self.node(target).get("tag") not in RECORDS:
                return None
        fields = self._numbers_in(target)
        return Variable(name or node["name"], self.line(number), indirect, fields) if fields else None

    def underlying(self, number: str | None) -> str | None:
        while self.node(number).get("tag") in _TRANSPARENT:
            number = self.node(number).get("baseType")
        return number

    def member_at(self, record: str | None, offset: int) -> str | None:
        """The field or base class that holds this byte."""
        if record not in self._members:
            self._members[record] = [
                (int(node.get("offset", 0)) // 8, member)
                for member in self.elements(self.node(record).get("elements"))
                if self._metadata[member].startswith("!DIDerivedType") and _is_data(node := self.node(member))
            ]
        return next((member for at, member in reversed(self._members[record]) if at <= offset), None)

    def _numbers_in(self, number: str | None) -> tuple[Field, ...]:
        number = self.underlying(number)
        if number not in self._fields:
            self._fields[number] = tuple(self._collect(number)[:MAX_FIELDS])
        return self._fields[number]

    def _collect(self, number: str | None) -> list[Field]:
        node = self.node(number)
        size = int(node["size"]) // 8 if node.get("size", "").isdigit() else 0
        if node.get("") == "DIBasicType":
            is_number = node.get("encoding") in ("DW_ATE_signed", "DW_ATE_unsigned", "DW_ATE_float")
            return [Field("", 0, size, node.get("encoding") == "DW_ATE_float")] if is_number else []
        if node.get("tag") == "DW_TAG_array_type":
            inner = self._numbers_in(node.get("baseType"))
            if len(inner) != 1 or inner[0].path or not 0 < size <= MAX_ARRAY_FIELDS * inner[0].size:
                return []
            step = inner[0].size
            return [inner[0]._replace(path=f"[{at // step}]", offset=at) for at in range(0, size, step)]
        if node.get("tag") not in RECORDS or self.qualified_name(number).startswith(("std::", "_IO_")):
            return []
        fields = []
        for member in map(self.node, self.elements(node.get("elements"))):
            if _is_data(member):
                prefix = "." + member["name"] if "name" in member else ""
                offset = int(member.get("offset", 0)) // 8
                fields += [
                    inner._replace(path=prefix + inner.path, offset=offset + inner.offset)
                    for inner in self._numbers_in(member.get("baseType"))
                ]
        return fields
