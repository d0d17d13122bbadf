"""Finds the lines that set what a loop's length depends on.

The analysis has lost track of these values, so this goes by names in the text. A wrong line costs tokens,
and nothing is proved from it.
"""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from scalejudge.analyzer.data.sources import Sources
from scalejudge.passes.summary import Function

_MAX_HOPS, _WRITES_PER_NAME, _MAX_WIDTH = 4, 3, 300
_COMMENT = re.compile(r'//.*|/\*.*?(?:\*/|$)|^\s*\*\s.*|(?:^\s*|\s)!\s.*|"[^"]*"')
_USE = re.compile(r"(->|\.|%)?\s*\b([A-Za-z_]\w*)\b(?!\s*(?:->|\.[A-Za-z_]))(\s*[\[(])?")
_INDICES = r"(?:\[(?:[^\[\]]|\[[^\[\]]*\])*\]|\((?:[^()]|\([^()]*\))*\))*"
_WRITE = re.compile(
    rf"\b([A-Za-z_]\w*)(?={_INDICES}\s*(?:[-+*/|]?=(?!=)|\+\+|--|\.(?:push_back|emplace_back|resize|insert)\b))"
    r"|(?:\+\+|--)(?:\w+(?:->|\.))*([A-Za-z_]\w*)"
    r"|#\s*define\s+(\w+)"
)
_RECEIVES = re.compile(
    r"MPI_I?(all)?(reduce|gather|toall|bcast|recv|scan|exscan|scatter|sendrecv|get_count)", re.I
)
_DOCUMENTED = re.compile(r"^\s*(?:[\w:<>]+[\s*&]+)+(\w+)(?:\[[^\]]*\])*;\s*(?://|/\*)")
_RETURN = re.compile(r"\breturn\s+[^;\s]")
_ALLOCATION = re.compile(r"\b(?:[mc]alloc|realloc|new|NULL|nullptr|allocate)\b")
_CONTROL = re.compile(r"(?:}\s*)?(?:for|while|if|else|do)\b", re.I)
_KEYWORD = re.compile(
    "for|while|if|else|do|then|call|return|break|continue|int|long|short|char|float|double|unsigned|const|auto"
    r"|static|size_t|sizeof|std|void|bool|integer|MPI_\w+",
    re.I,
)


class Line(NamedTuple):
    file: str
    number: int


class _Use(NamedTuple):
    name: str
    is_shared: bool  # a field or an array, which other functions may set under the same name
    scope: Function | None
    hops: int


def _code(text: str) -> str:
    return _COMMENT.sub("", text[:_MAX_WIDTH])


def variables_in(text: str) -> list[tuple[str, bool]]:
    """Each name, and whether it is a field's."""
    return [
        (name, bool(member)) for member, name, _ in _USE.findall(_code(text)) if not _KEYWORD.fullmatch(name)
    ]


def _written_by(text: str) -> Iterator[str]:
    code = _code(text)
    if not _ALLOCATION.search(code):
        yield from (name for found in _WRITE.findall(code) for name in found if name)
    if _RECEIVES.search(code):
        yield from (name for name, _ in variables_in(code))
    if documented := _DOCUMENTED.match(text[:_MAX_WIDTH]):
        yield documented[1]


def _indent(text: str) -> int:
    return len(text) - len(text.lstrip())


def _arguments(text: str, function: str) -> list[str]:
    """Those of the first call or definition of the function in the text."""
    found = re.search(rf"\b{re.escape(function)}\s*\(", text, re.I)
    arguments, depth = [""], 0
    for character in text[found.end() :] if found else "":
        depth += (character in "([") - (character in ")]")
        if depth < 0:
            break
        if character == "," and not depth:
            arguments.append("")
        else:
            arguments[-1] += character
    return arguments


def loop_header(text: str) -> str:
    """Without a body on the same line."""
    found = re.search(r"\b(for|while)\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)", _code(text))
    return found[0] if found else _code(text).strip(" {")


def _plain_name(function: Function) -> str:
    return re.sub(r"<.*>", "", function.name).rpartition("::")[2]


class Provenance:
    def __init__(self, sources: Sources, is_known: Callable[[Function | None, str, bool], object]) -> None:
        self._sources, self._is_known = sources, is_known

    @cached_property
    def _writes(self) -> dict[str, list[Line]]:
        writes: dict[str, list[Line]] = {}
        for file in sorted(self._sources.checksums):
            for number, text in enumerate(self._sources.lines(file)):
                for name in dict.fromkeys(_written_by(text)):
                    writes.setdefault(name, []).append(Line(file, number))
                if _RETURN.search(_code(text)) and (function := self._sources.function_at(file, number)):
                    writes.setdefault(_plain_name(function), []).append(Line(file, number))
        return writes

    def _text(self, line: Line, following: int = 0) -> str:
        return " ".join(map(_code, self._sources.lines(line.file)[line.number : line.number + 1 + following]))

    def trace(self, starts: list[Line], callers: list[Function]) -> Iterator[list[Line]]:
        """Each line with the loops and tests around it, the most direct first. `callers` starts at main."""
        queue = deque(use for line in starts for use in self._uses(loop_header(self._text(line)), line, 0))
        seen_uses, seen_lines = set(), set(starts)
        while queue:
            use = queue.popleft()
            key = use.name, use.scope and use.scope.key, use.is_shared
            if key in seen_uses or use.hops >= _MAX_HOPS:
                continue
            seen_uses.add(key)
            for line, relevant in self._setters(use, callers):
                if line not in seen_lines:
                    seen_lines.add(line)
                    around = self.around(line)
                    yield [*around, line]
                    queue += self._uses(relevant, line, use.hops + 1)

    def _uses(self, text: str, line: Line, hops: int) -> list[_Use]:
        scope = self._sources.function_at(*line)
        return [
            _Use(name, bool(member or indexed), scope, hops)
            for member, name, indexed in _USE.findall(text)
            if not _KEYWORD.fullmatch(name) and not self._is_known(scope, name, bool(member))
        ]

    def _setters(self, use: _Use, callers: list[Function]) -> Iterator[tuple[Line, str]]:
        """Lines that set the name, each with the part of it that gives the value."""
        scope, everywhere = use.scope, self._writes.get(use.name, [])
        inside = [
            w
            for w in everywhere
            if scope and w.file == scope.file and scope.line <= w.number <= scope.end_line
        ]
        passed = list(self._passed(use, callers))
        yield from passed
        if use.is_shared or not (inside or passed):
            here = Line(scope.file, scope.line) if scope else Line("", 0)
            nearby = sorted(
                (w for w in everywhere if w.file == here.file), key=lambda w: abs(w.number - here.number)
            )
            inside = nearby if nearby or passed else everywhere
        # A loop's counter is set by a line that is shown with its body anyway.
        counts = re.compile(rf"\s*(?:for\s*\([^;]*\b{use.name}\s*=|do\s+{use.name}\s*=)", re.I)
        for line in [line for line in inside if not counts.match(self._text(line))][:_WRITES_PER_NAME]:
            text = self._text(line)
            yield line, re.sub(rf"\b{use.name}{_INDICES}", "", text)

    def _passed(self, use: _Use, callers: list[Function]) -> Iterator[tuple[Line, str]]:
        scope = use.scope
        if scope is None or scope not in callers[1:]:
            return
        name, caller = _plain_name(scope), callers[callers.index(scope, 1) - 1]
        declared = _arguments(self._text(Line(scope.file, scope.line), 6), name)
        position = next(
            (at for at, text in enumerate(declared) if (use.name, False) in variables_in(text)), None
        )
        if position is None:
            return
        for number in self._sources.span(caller):
            line = Line(caller.file, number)
            if number > caller.line and _arguments(self._text(line), name) != [""]:
                yield line, "".join(_arguments(self._text(line, 6), name)[position : position + 1])
                return

    def around(self, line: Line) -> list[Line]:
        function, lines = self._sources.function_at(*line), self._sources.lines(line.file)
        depth, found = _indent(lines[line.number]), list[Line]()
        for number in range(line.number - 1, function.line if function else line.number, -1):
            text = lines[number].strip()
            if text not in ("", "{") and not text.startswith("#") and _indent(lines[number]) < depth:
                depth = _indent(lines[number])
                if _CONTROL.match(text):
                    found.insert(0, Line(line.file, number))
        return found
