"""Spells each load of a size as the source does, such as `A.rows`, from the debug types."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from scalejudge.passes.debuginfo import INDIRECT, RECORDS, DebugInfo
from scalejudge.passes.layout import Layout
from scalejudge.passes.loops import reverse_postorder
from scalejudge.passes.operations import (
    AddressOp,
    CallOp,
    CopyOp,
    GlobalAddress,
    LoadOp,
    LocalOp,
    NameOp,
    Operand,
    Operation,
    StoreOp,
)
from scalejudge.passes.slicing import targets_of
from scalejudge.passes.summary import Block, Name

_DIMENSIONS, _DIMENSION_BYTES = 24, 24  # in a Fortran descriptor: lower bound, extent and stride


class _Place(NamedTuple):
    """An offset into something that has a name."""

    name: Name
    type: str | None
    offset: int = 0
    is_descriptor: bool = False


class Naming:
    """`globals_` gives each global's debug variable and layout."""

    def __init__(self, debug: DebugInfo, globals_: Mapping[str, tuple[str | None, Layout]]) -> None:
        self._debug, self._globals = debug, globals_
        self.names: dict[Name, int] = {}

    def label(self, blocks: list[Block], declared: list[str], records: Mapping[str, Layout]) -> None:
        """Gives loads and calls their names. `declared` holds the debug variables that marks refer to."""
        places: dict[str, _Place] = {}
        wholes: dict[str, _Place] = {}  # registers that hold a copy of a descriptor
        for number in reverse_postorder([targets_of(block.end) for block in blocks]):
            operations = blocks[number].operations
            for position, operation in enumerate(operations):
                found = None
                if isinstance(operation, LocalOp) and operation.variable is not None:
                    found = self._variable(declared[operation.variable])
                elif isinstance(operation, NameOp):
                    found = self._named(operation, declared[operation.variable], places)
                elif isinstance(operation, CopyOp):
                    found = self._place(operation.value, places)
                elif isinstance(operation, AddressOp) and (base := self._place(operation.base, places)):
                    found = _moved(base, operation.offset, records.get(operation.result))
                else:
                    operations[position] = self._access(operation, places, wholes)
                if found is not None and operation.result:
                    places[operation.result] = found

    def _place(self, operand: Operand, places: dict[str, _Place]) -> _Place | None:
        if isinstance(operand, GlobalAddress):
            return self._global(operand.symbol, operand.offset)
        if isinstance(operand, str):
            return places.get(operand) if operand[0] == "%" else self._global(operand, 0)
        return None

    def _named(self, mark: NameOp, variable: str, places: dict[str, _Place]) -> _Place | None:
        """What a mark that ties a value to a debug variable points to."""
        if mark.result.startswith("%record."):
            places[str(mark.value)] = self._variable(variable)
            return None
        own = self._pointee(self._variable(variable))
        # `rows = A.rows` is still A's array, unless a cast has changed its type.
        given = self._place(mark.value, places)
        is_array = own is not None and not self._is_record(own.type)
        return given if given and is_array and "." in given.name.path else own

    def _access(
        self, operation: Operation, places: dict[str, _Place], wholes: dict[str, _Place]
    ) -> Operation:
        """Follows a load, a store or a call of a container's method, and gives it with its name."""
        if isinstance(operation, LoadOp):
            return self._load(operation, places, wholes)
        if isinstance(operation, StoreOp) and isinstance(operation.value, str) and operation.value in wholes:
            places[str(operation.address)] = wholes[operation.value]
        elif isinstance(operation, CallOp) and operation.symbol.startswith(("_ZNSt", "_ZNKSt")):
            start = self._place(operation.arguments[0], places) if operation.arguments else None
            return operation._replace(name=self._number(self._inside(start).name)) if start else operation
        return operation

    def _load(self, load: LoadOp, places: dict[str, _Place], wholes: dict[str, _Place]) -> LoadOp:
        start = places.get(str(load.address)) or self._place(load.address, places)
        if start is None:
            return load
        if load.kind == "a":
            wholes[load.result] = start._replace(is_descriptor=True)
            return load
        inside = self._inside(start)
        if load.kind == "p":
            places[load.result] = self._pointee(inside) or _Place(inside.name, None)
        return load if load.kind == "f" else load._replace(name=self._number(inside.name))

    def _number(self, name: Name) -> int:
        return self.names.setdefault(name, len(self.names))

    def _variable(self, number: str) -> _Place:
        node = self._debug.node(number)
        name = Name(node.get("name", ""), self._debug.file(number), self._debug.line(number))
        is_descriptor = "dataLocation" in self._debug.node(node.get("type"))
        return _Place(name, node.get("type"), is_descriptor=is_descriptor)

    def _global(self, symbol: str, offset: int) -> _Place | None:
        variable, layout = self._globals.get(symbol[1:], (None, None))
        if variable is not None:
            return _moved(self._variable(variable), offset, layout)
        # A variable of another file has no debug information here, but its symbol is its name.
        plain = re.fullmatch(r"@(?:_QM\w+?E)?([A-Za-z]\w*)", symbol)
        return _moved(_Place(Name(plain[1], "", 0), None), offset, layout) if plain else None

    def _is_record(self, type_: str | None) -> bool:
        return self._debug.node(self._debug.underlying(type_)).get("tag") in RECORDS

    def _pointee(self, place: _Place) -> _Place | None:
        node = self._debug.node(self._debug.underlying(place.type))
        return _Place(place.name, node.get("baseType")) if node.get("tag") in INDIRECT else None

    def _inside(self, place: _Place) -> _Place:
        """The scalar, or the library's object, at that offset."""
        debug, (name, type_, offset, is_descriptor) = self._debug, place
        if is_descriptor:
            axis, part = divmod(offset - _DIMENSIONS, _DIMENSION_BYTES)
            word = {0: "lower", 8: "size"}.get(part) if axis >= 0 else None
            return _Place(name._replace(path=f"{name.path}.{word}{axis + 1}") if word else name, None)
        while True:
            type_ = debug.underlying(type_)
            node = debug.node(type_)
            if node.get("tag") == "DW_TAG_array_type":
                type_ = node.get("baseType")
                continue
            if node.get("tag") not in RECORDS:
                return _Place(name, type_)
            offset %= max(int(node.get("size", 0)) // 8, 1)
            if debug.qualified_name(type_).startswith("std::"):
                is_end = node.get("name", "").startswith("vector<") and offset == 8
                return _Place(name._replace(path=name.path + ".size") if is_end else name, None)
            if (member := debug.member_at(type_, offset)) is None:
                return _Place(name, None)
            described = debug.node(member)
            if "name" in described:
                owner = "" if name.path in ("this", "") else name.path + "."
                name = Name(owner + described["name"], debug.file(member), debug.line(member))
            type_, offset = described.get("baseType"), offset - int(described.get("offset", 0)) // 8


def _moved(place: _Place, offset: int, layout: Layout | None) -> _Place:
    """Flang describes no derived type, so there the names come with the layout."""
    while layout is not None and (layout.names or layout.element):
        offset %= max(layout.size, 1)
        if layout.element is not None:
            if not layout.element.names:
                break
            layout = layout.element
            continue
        index = max(index for index, (at, _) in enumerate(layout.fields) if at <= offset)
        name = place.name._replace(path=f"{place.name.path}.{layout.names[index]}")
        offset, layout = offset - layout.fields[index][0], layout.fields[index][1]
        place = _Place(name, None, is_descriptor=bool(layout.fields) and not layout.names)
    return place._replace(offset=place.offset + offset)
