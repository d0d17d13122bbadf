"""Reads IR constants and registers as the summary's operands."""

from __future__ import annotations

import math
import re
import struct

from scalejudge.passes.layout import Layout, Layouts, split_type
from scalejudge.passes.operations import GlobalAddress, Operand
from scalejudge.passes.text import split_list, unquote

_WORDS = {"true": 1, "false": 0, "null": 0}
_CONSTANT_EXPRESSION = re.compile(
    r"\b(getelementptr|inttoptr|ptrtoint|bitcast|mul|add|sub|shl|xor|trunc)\b(?:[\w ]|\([-\d, ]+\))* \("
)
MAX_CELLS = 96


def read_operand(text: str, layouts: Layouts) -> Operand:
    """The value that `text` ends with, after any type and attributes."""
    if text[-1] == ")":
        return _constant_expression(text, layouts)
    if text[-1] == '"':
        name = text[text.rindex('"', 0, -1) - 1 :]
        return "@" + unquote(name[1:]) if name[0] == "@" else name
    word = text[text.rfind(" ") + 1 :]
    if word[0] in "%@":
        return word
    if word in _WORDS:
        return _WORDS[word]
    if re.fullmatch(r"-?\d+", word):
        return int(word)
    if re.fullmatch(r"0x[0-9A-F]{1,16}", word):
        real = struct.unpack(">d", int(word, 16).to_bytes(8))[0]
        return None if math.isnan(real) else max(-1e308, min(real, 1e308))
    return float(word) if re.fullmatch(r"-?[\d.]+e[-+]\d+", word) else None


def _constant_expression(text: str, layouts: Layouts) -> Operand:
    found = _CONSTANT_EXPRESSION.search(text)
    if found is None:
        return None
    items = split_list(text, found.end())[0]
    if found[1] in ("mul", "add", "sub", "shl", "xor"):  # Flang multiplies sizes so
        left, right = (read_operand(item, layouts) for item in items)
        return (
            left * right if found[1] == "mul" and isinstance(left, int) and isinstance(right, int) else None
        )
    if found[1] != "getelementptr":
        return read_operand(items[0].rpartition(" to ")[0], layouts)
    base = read_operand(items[1], layouts)
    indices = [read_operand(item, layouts) for item in items[2:]]
    offset, variable, _ = element_offset(layouts[items[0]], indices)
    if base == 0 and not variable:  # the size of a type
        return offset
    if variable or not isinstance(base, str | GlobalAddress):
        return None
    symbol, start, member = GlobalAddress(base, 0, 0) if isinstance(base, str) else base
    return GlobalAddress(symbol, start + offset, member + member_offset(layouts[items[0]], indices))


def as_integer(operand: Operand) -> int:
    """For an operand that IR requires to be a constant, such as the number of a field."""
    if not isinstance(operand, int):
        raise ValueError(f"{operand} stands where a constant is needed")
    return operand


def member_offset(layout: Layout, indices: list[Operand]) -> int:
    """The offset of a getelementptr with every array index at 0. Whole words in bytes stand for a field."""
    if layout.size == 1 and len(indices) == 1:
        return indices[0] if isinstance(indices[0], int) and indices[0] % 4 == 0 else 0
    offset = 0
    for index in indices[1:]:
        step, layout = (0, layout.element) if layout.element else layout.member(as_integer(index))
        offset += step
    return offset


def element_offset(
    layout: Layout, indices: list[Operand]
) -> tuple[int, list[tuple[Operand, int]], tuple[int, int] | None]:
    """A getelementptr as a fixed offset, (index, stride) pairs, and the array that they stay within."""
    offset, array = 0, None
    variable: list[tuple[Operand, int]] = []
    for position, index in enumerate(indices):
        if position and layout.element is None:
            step, layout = layout.member(as_integer(index))
            offset += step
            continue
        whole = layout
        layout = layout.element if position and layout.element else layout
        if isinstance(index, int):
            offset += index * layout.size
        else:
            # One element or none is the C idiom for a trailing array of any length.
            if position and not variable and whole.size > layout.size:
                array = (offset, whole.size)
            variable.append((index, layout.size))
    return offset, variable, array


def member_array_bytes(layout: Layout, indices: list[Operand]) -> int:
    """The size of the record's array that a getelementptr names, or 0. One element stands for any number."""
    is_member = False
    for index in indices[1:]:
        is_member = layout.element is None
        layout = layout.element or layout.member(as_integer(index))[1]
    return layout.size if is_member and layout.element and layout.size > layout.element.size else 0


def initial_cells(text: str, layouts: Layouts, offset: int = 0) -> list[tuple[int, int, str, Operand]]:
    """The scalars of a typed constant. Long arrays are cut short, and the rest is then unknown."""
    type_text, value = split_type(text)
    layout = layouts[type_text]
    if value == "zeroinitializer":
        return _zero_cells(layout, offset)
    if layout.kind != "a":
        operand = read_operand(value, layouts)
        return [] if operand is None else [(offset, layout.size, layout.kind, operand)]
    if value[0] not in "[{<":
        return []
    cells = []
    for index, item in enumerate(split_list(value, 1 + value.startswith("<{"))[0][:MAX_CELLS]):
        cells += initial_cells(item, layouts, offset + layout.member(index)[0])
    return cells[:MAX_CELLS]


def _zero_cells(layout: Layout, offset: int) -> list[tuple[int, int, str, Operand]]:
    if layout.kind != "a":
        return [(offset, layout.size, layout.kind, 0)]
    count = layout.size // max(layout.element.size, 1) if layout.element else len(layout.fields)
    members = map(layout.member, range(count if count <= MAX_CELLS else 0))
    return [cell for at, member in members for cell in _zero_cells(member, offset + at)][:MAX_CELLS]
