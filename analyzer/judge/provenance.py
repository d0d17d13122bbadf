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
from scalejudge.analyzer.judge.excerpts import FileLine, LoopExcerpts, code_of, is_comment
from scalejudge.passes.summary import Function

_MAX_HOPS, _WRITES_PER_NAME, _MAX_ARGUMENT_LINES, _WIDEST_DECLARATION, _WIDEST_CALL = 4, 2, 40, 120, 80
_INDICES = r"(?:\[(?:[^\[\]]|\[[^\[\]]*\])*\]|\((?:[^()]|\([^()]*\))*\))*"
_USE = re.compile(rf"(->|\.|%)?\s*\b([A-Za-z_]\w*)\b(?!\s*(?:->|\.[A-Za-z_]|::)|{_INDICES}%)(\s*[\[(])?")
_EXTENT = re.compile(r"(?:\.|->)(?:size|length|c?begin|c?end|empty)\(\)")
_COUNTER = re.compile(r"\s*(?:for\s*\([^;=]*?|(?:\w+\s*:\s*)?do\s+(?:\d+\s+)?)\b(\w+)\s*[=:](?!:)", re.I)
_WRITE = re.compile(
    rf"\b([A-Za-z_]\w*)(?={_INDICES}\s*(?:[-+*/|]?=(?![=>])|\+\+|--|\.(?:push_back|emplace_back|resize|insert)\b))"
    r"|(?:\+\+|--)(?:\w+(?:->|\.))*([A-Za-z_]\w*)"
    r"|#\s*define\s+(\w+)"
)
_RECEIVES = re.compile(
    r"MPI_I?(all)?(reduce|gather|toall|bcast|recv|scan|exscan|scatter|sendrecv|get_count)", re.I
)
_RETURN = re.compile(r"\breturn\s+([^;\s][^;]*)")
_CLASS = re.compile(r"^[^(]*\b(?:struct|class)\b[^(]*$")
_ALLOCATION = re.compile(r"\b(?:[mc]alloc|realloc|new|NULL|nullptr|allocate)\b|alloc\s*[(<]", re.I)
_SUBSCRIPT = re.compile(r"\[(?:[^\[\]]|\[[^\[\]]*\])*\]|\([^()]*\)(?=%)")
_TALLY = re.compile(r"\+\+|\+=|push_back|emplace_back|insert")
# It tells nothing of how far the value goes.
_RESET = re.compile(r"[^=;]*(?:=\s*-?[01]|\.resize\(0\))\s*;?\s*")
_DECLARES = re.compile(
    r"\s*(?!return|delete|else)(?:[\w:]+(?:<.*>)?[\s*&]+)+([\w\s,*\[\]]+);|[^=]*::([\w\s,():]+)$"
)
_GLOSSARY = re.compile(r"\W*(?:param\S*\s+(\w+)\s|(\w+)(?:\([\w,]*\))?(?:\s+-+\s|\s{3,})\s*[A-Za-z]+ )")
_KEYWORD = re.compile(
    "for|while|if|else|do|then|call|return|break|exit|continue|int|long|short|char|float|double|unsigned|const"
    r"|auto|static|size_t|sizeof|std|void|bool|integer|min|max|true|false|and|or|not|this|\w+_t|MPI_\w+",
    re.I,
)


class _NameUse(NamedTuple):
    name: str
    is_shared: bool  # a field or an array, which other functions may set under the same name
    line: FileLine
    hops: int


class Found(NamedTuple):
    what: str  # "declared" or "set"
    lines: list[FileLine]
    hops: int
    abridged: str = ""  # to show in place of a long call


def variables_in(text: str) -> list[tuple[str, bool]]:
    """Each name, and whether it is a field's."""
    return [
        (name, bool(member))
        for member, name, _ in _USE.findall(code_of(text))
        if not _KEYWORD.fullmatch(name)
    ]


def _written_by(text: str) -> Iterator[str]:
    code = code_of(text)
    if not (_ALLOCATION.search(code) or _RESET.fullmatch(code) or _COUNTER.match(code)):
        yield from (name for found in _WRITE.findall(code) for name in found if name)
    if _RECEIVES.search(code):
        yield from (name for name, _ in variables_in(code))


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


def _plain_name(function: Function) -> str:
    return re.sub(r"<.*>", "", function.name).rpartition("::")[2]


class Provenance:
    def __init__(self, sources: Sources, is_known: Callable[[Function | None, str, bool], object]) -> None:
        self._sources, self._excerpts, self._is_known = sources, LoopExcerpts(sources), is_known

    @cached_property
    def _index(self) -> dict[tuple[str, str], list[FileLine]]:
        """By "set" or "declared", and a name."""
        index: dict[tuple[str, str], list[FileLine]] = {}
        for file in (*sorted(self._sources.checksums), *self._sources.unchecked_headers()):
            for number, text in enumerate(self._sources.lines(file)):
                keys = [("set", name) for name in _written_by(text)]
                keys += [("declared", name) for name in self._explained_by(FileLine(file, number), text)]
                if _RETURN.search(code_of(text)) and (function := self._sources.function_at(file, number)):
                    keys.append(("set", _plain_name(function)))
                for key in dict.fromkeys(keys):
                    index.setdefault(key, []).append(FileLine(file, number))
        return index

    def trace(self, loop: FileLine, callers: list[Function]) -> Iterator[Found]:
        """The most direct first. `callers` starts at main."""
        excerpts, header = self._excerpts, self._excerpts.header(loop)
        counter = found[1] if (found := _COUNTER.match(header)) else None
        texts = [header, *map(excerpts.statement, excerpts.exits(loop))]
        queue = deque(
            use for use in self._uses(" ".join(map(code_of, texts)), loop, 0) if use.name != counter
        )
        seen_uses, seen_lines = set(), {(excerpts.text(loop).strip(), "")}
        while queue:
            use = queue.popleft()
            scope = self._sources.function_at(*use.line)
            key = use.name, "" if use.is_shared or scope is None else scope.key
            if key in seen_uses or use.hops >= _MAX_HOPS:
                continue
            seen_uses.add(key)
            passed = list(self._passed(use, callers))
            is_own = not use.is_shared and bool(passed or self._nearest("set", use, is_own=True))
            for line in self._nearest("declared", use, is_own)[:1]:
                yield Found("declared", sorted([*excerpts.comment_of_declaration(line), line]), use.hops)
            written = [(line, self._value_in(line, use)) for line in self._nearest("set", use, is_own)]
            for line, value in [*passed, *written[:_WRITES_PER_NAME]]:
                text = excerpts.text(line).strip()
                if (key := (text, value if (line, value) in passed else "")) not in seen_lines:
                    seen_lines.add(key)
                    around = excerpts.around(line)[-3:] if _TALLY.search(text) else []
                    is_long = (line, value) in passed and len(excerpts.statement(line)) > _WIDEST_CALL
                    abridged = f"{use.name} = {value.strip(' &')}" if is_long else ""
                    yield Found("set", [*around, line], use.hops, abridged)
                    queue += self._uses(value, line, use.hops + 1)

    def _explained_by(self, line: FileLine, text: str) -> list[str]:
        """The names of a declaration that has a comment, or the one that a comment lists."""
        if is_comment(text):
            return [name for name in found.groups() if name] if (found := _GLOSSARY.match(text)) else []
        code = code_of(text).rstrip()
        found = _DECLARES.match(code) if len(code) < _WIDEST_DECLARATION else None
        if not found or (code == text and not self._excerpts.comment_of_declaration(line)):
            return []
        return re.findall(r"(?<![\w\[(])[A-Za-z_]\w*", found[1] or found[2])

    def _value_in(self, line: FileLine, use: _NameUse) -> str:
        """The part of a statement that gives the value."""
        code = code_of(self._excerpts.statement(line))
        found = re.search(rf"\b{use.name}{_INDICES}\s*(?:[-+*/|]?=(?!=)|\.(?:push_back|resize))([^;]*)", code)
        found = found or _RETURN.search(code)
        return found[1] if found else ""

    def _uses(self, text: str, line: FileLine, hops: int) -> list[_NameUse]:
        scope, counters = (
            self._sources.function_at(*line),
            map(self._excerpts.text, self._excerpts.around(line)),
        )
        skipped = {found[1] for each in counters if (found := _COUNTER.match(each))}
        return [
            _NameUse(name, bool(member or indexed), line, hops)
            for member, name, indexed in _USE.findall(_SUBSCRIPT.sub("[]", _EXTENT.sub("[]", text)))
            if not (_KEYWORD.fullmatch(name) or name in skipped or self._is_known(scope, name, bool(member)))
        ]

    def _nearest(self, what: str, use: _NameUse, is_own: bool) -> list[FileLine]:
        """A function's own variable is looked for there alone. Another's own is no match for a short name."""
        scope, here = self._sources.function_at(*use.line), use.line
        span = self._sources.span(scope) if scope else range(0)
        stem = here.file.rpartition(".")[0]

        def distance(line: FileLine) -> tuple[bool, bool, int]:
            if line.file == here.file:
                return False, False, abs(line.number - here.number)
            return True, not line.file.startswith(stem), 0

        return sorted(
            (
                line
                for line in self._index.get((what, use.name), ())
                if (line.file == here.file and line.number in span)
                or not (is_own or self._is_anothers(line, use.name))
            ),
            key=distance,
        )

    def _is_anothers(self, line: FileLine, name: str) -> bool:
        code = code_of(self._excerpts.text(line))
        declares = re.match(rf"\s*(?!return|else)(?:[\w:<>]+[\s*&]+)+{name}\b", code)
        scope = self._sources.function_at(*line) if declares else None
        # A constructor that the compiler wrote starts at its class, and so seems to hold the fields.
        return scope is not None and not _CLASS.search(self._excerpts.text(FileLine(scope.file, scope.line)))

    def _passed(self, use: _NameUse, callers: list[Function]) -> Iterator[tuple[FileLine, str]]:
        scope = self._sources.function_at(*use.line)
        if scope is None or scope not in callers[1:]:
            return
        name, caller = _plain_name(scope), callers[callers.index(scope, 1) - 1]
        declared = _arguments(self._whole(FileLine(scope.file, scope.line)), name)
        position = next(
            (at for at, text in enumerate(declared) if (use.name, False) in variables_in(text)), None
        )
        if position is None:
            return
        for number in self._sources.span(caller):
            line = FileLine(caller.file, number)
            if number > caller.line and _arguments(code_of(self._excerpts.text(line)) + " ", name) != [""]:
                yield line, "".join(_arguments(self._whole(line), name)[position : position + 1])
                return

    def _whole(self, line: FileLine) -> str:
        return " ".join(map(code_of, self._sources.lines(line.file)[line.number :][:_MAX_ARGUMENT_LINES]))
