"""Sizes and field offsets of IR types, on 64-bit targets."""

from __future__ import annotations

import re
from typing import NamedTuple

from scalejudge.passes.text import NAME, split_list

_FLOAT_SIZES = {"half": 2, "bfloat": 2, "float": 4, "double": 8, "x86_fp80": 16, "fp128": 16, "ppc_fp128": 16}
_SIMPLE = re.compile(rf"%{NAME}|\w+")


class Layout(NamedTuple):
    size: int
    align: int
    kind: str  # "i", "f", "p", or "a" for an aggregate or vector
    fields: tuple[tuple[int, Layout], ...] = ()
    element: Layout | None = None
    names: tuple[str, ...] = ()  # of the fields of a Fortran derived type

    def member(self, index: int) -> tuple[int, Layout]:
        return (index * self.element.size, self.element) if self.element else self.fields[index]


def split_type(text: str) -> tuple[str, str]:
    """The type that `text` starts with, and the rest."""
    simple = _SIMPLE.match(text)
    end = simple.end() if simple else split_list(text, 1)[1] + 1
    return text[:end], text[end:].lstrip()


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


class Layouts:
    def __init__(
        self, named_types: dict[str, str], components: dict[str, tuple[str, ...]] | None = None
    ) -> None:
        self._named, self._components = named_types, components or {}
        self._known: dict[str, Layout] = {}

    def __getitem__(self, text: str) -> Layout:
        if text not in self._known:
            self._known[text] = self._compute(text)
        return self._known[text]

    def _compute(self, text: str) -> Layout:
        if text[0] == "%" and self._named[text] != "opaque":
            layout, names = self[self._named[text]], self._components.get(text, ())
            return layout._replace(names=names) if names and len(names) == len(layout.fields) else layout
        if text.startswith("ptr"):
            return Layout(8, 8, "p")
        if text in _FLOAT_SIZES:
            return Layout(_FLOAT_SIZES[text], _FLOAT_SIZES[text], "f")
        if text[0] == "i" and text[1:].isdigit():
            size = 1 << ((int(text[1:]) + 7) // 8 - 1).bit_length()
            return Layout(size, min(size, 16), "i")
        if text.startswith(("{", "<{")):
            return self._structure(text)
        if sequence := re.fullmatch(r"[\[<](?:vscale x )?(\d+) x (.*)[\]>]", text):
            element = self[sequence[2]]
            size = int(sequence[1]) * element.size
            if text[0] == "[":
                return Layout(size, element.align, "a", element=element)
            size = 1 << (size - 1).bit_length()
            return Layout(size, size, "a", element=element)
        return Layout(0, 1, "a")

    def _structure(self, text: str) -> Layout:
        packed = text[0] == "<"
        offset, align, fields = 0, 1, []
        for item in split_list(text, 1 + packed)[0]:
            member = self[item]
            if not packed:
                offset, align = _round_up(offset, member.align), max(align, member.align)
            fields.append((offset, member))
            offset += member.size
        return Layout(_round_up(offset, align), align, "a", tuple(fields))
