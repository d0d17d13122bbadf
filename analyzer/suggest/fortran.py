"""Fortran's statements, procedures and declarations, with their places. Flang prints no source ranges."""

from __future__ import annotations

import re
import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from scalejudge.analyzer.data.languages import is_fixed_form
from scalejudge.analyzer.suggest.edits import Edit, indent_at, source_of

_OPENS = re.compile(
    r"(?!end)(?:(?:pure|impure|elemental|recursive|double\s+precision|(?:integer|real|logical|type)\S*)\s+)*"
    r"(?:program|module(?!\s+procedure)|subroutine|function)\s+(\w+)\s*(?:\(([^)]*)\))?",
    re.I,
)
_CLOSES = re.compile(r"end\s*((program|module|subroutine|function)\b.*)?", re.I)
_DECLARES = re.compile(
    r"((?:integer|real|logical|double\s+precision|complex|character|type(?=\s*\())\s*(?:\([^()]*(?:\([^()]*\))?\)|\*\s*\d+)?)"
    r"(?:(.*?)::|\s(?=[^=]*$))\s*(.+)",
    re.I,
)
_SPECIFIES = re.compile(
    r"(use|implicit|include|parameter|save|common|data|external|dimension)\b(?!\s*=)", re.I
)
_USES_MPI = re.compile(r"use\s*(::)?\s*mpi(_f08)?\b", re.I)


def split(text: str) -> list[str]:
    """At the commas outside parentheses."""
    parts, depth = [""], 0
    for character in text:
        depth += (character in "([") - (character in ")]")
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts]


def name_of(text: str) -> str:
    found = re.match(r"\s*(\w+)", text)
    return found[1].lower() if found else ""


def after_condition(text: str) -> tuple[str, str]:
    """The test of an `if`, or nothing; and the rest of the statement."""
    if opening := re.match(r"(?:\w+\s*:\s*)?if\s*\(", text, re.I):
        depth = 1
        for at in range(opening.end(), len(text)):
            depth += (text[at] == "(") - (text[at] == ")")
            if depth == 0:
                return text[opening.end() : at], text[at + 1 :].strip()
    return "", text


def mentions(text: str, name: str) -> bool:
    return bool(re.search(rf"(?<![\w%]){name}\b", text, re.I))


class Declaration(NamedTuple):
    kind: str
    attributes: str  # with the comma before them
    entities: list[str]

    def written(self, entities: list[str], kind: str | None = None) -> str:
        return f"{kind or self.kind}{self.attributes} :: {', '.join(entities)}"


@dataclass(eq=False)
class FortranStatement:
    text: str  # on one line, without comments
    begin: int
    end: int
    lines: range

    @property
    def declaration(self) -> Declaration | None:
        found = None if _OPENS.match(self.text) else _DECLARES.fullmatch(self.text)
        return found and Declaration(found[1].strip(), (found[2] or "").rstrip(), split(found[3]))

    @property
    def call(self) -> tuple[str, str, list[str]] | None:
        """Any `if` before it, the name, and the arguments."""
        found = re.fullmatch(r"(.*?\bcall\s+)(\w+)\s*\((.*)\)", self.text, re.I)
        return found and (found[1], found[2], split(found[3]))


@dataclass(eq=False)
class Procedure:
    name: str
    dummies: list[str]
    host: Procedure | None
    statements: list[FortranStatement] = field(default_factory=list)  # without those of what it contains

    @property
    def last_specification(self) -> FortranStatement:
        found = [each for each in self.statements if each.declaration or _SPECIFIES.match(each.text)]
        return (found or self.statements[:1])[-1]

    @property
    def is_module(self) -> bool:
        return self.statements[0].text.lower().startswith("module")

    def shares_storage(self, name: str) -> bool:
        return any(
            re.match(r"(common|equivalence)\b", each.text, re.I) and mentions(each.text, name)
            for each in self.statements
        )

    def declaring(self, name: str) -> list[tuple[Procedure, FortranStatement]]:
        """Several, where the preprocessor chooses."""
        found = [
            (self, each)
            for each in self.statements
            if each.declaration and name in map(name_of, each.declaration.entities)
        ]
        return found or (self.host.declaring(name) if self.host else [])


class File:
    def __init__(self, path: Path) -> None:
        self.path, self.source = path, source_of(path)
        self.is_fixed = is_fixed_form(path)
        self.procedures: list[Procedure] = []
        scope: Procedure | None = None
        for statement in self._statements():
            if (opened := _OPENS.match(statement.text)) or scope is None:
                dummies = [each.lower() for each in split(opened[2] or "")] if opened else []
                scope = Procedure(opened[1].lower() if opened else "main", dummies, scope)
                self.procedures.append(scope)
            scope.statements.append(statement)
            if _CLOSES.fullmatch(statement.text):
                scope = scope.host

    def _statements(self) -> list[FortranStatement]:
        found: list[FortranStatement] = []
        goes_on = False
        for number, line in enumerate(re.finditer(r"[^\n]*\n?", self.source), 1):
            code = re.match(r"""(?:[^!'"]|'[^']*'|"[^"]*"|['"])*""", line[0])
            text = code[0].rstrip() if code else ""
            if not text or text.lstrip().startswith("#") or (self.is_fixed and text[0] in "cC*"):
                continue
            if self.is_fixed:
                goes_on = text[:5].isspace() and "\t" not in text[:6] and text[5:6] not in " 0"
            words = text[6:].strip() if self.is_fixed and goes_on else text.strip().strip("&").strip()
            end = line.start() + len(text)
            if goes_on and found:
                last = found[-1]
                found[-1] = FortranStatement(
                    f"{last.text} {words}", last.begin, end, range(last.lines.start, number + 1)
                )
            else:
                found.append(
                    FortranStatement(words, end - len(text.lstrip()), end, range(number, number + 1))
                )
            goes_on = text.endswith("&")
        return found

    def procedure_at(self, line: int) -> Procedure | None:
        around = (
            each
            for each in reversed(self.procedures)
            if each.statements[0].lines.start <= line < each.statements[-1].lines.stop
        )
        return next(around, None)

    def with_imports(self, edits: list[Edit]) -> list[Edit]:
        """A `use mpi, only:` must name what the edits use."""
        wanted: dict[FortranStatement, set[str]] = {}
        for edit in edits:
            procedure = self.procedure_at(self.source.count("\n", 0, edit.begin) + 1)
            while procedure and not (
                uses := [each for each in procedure.statements if _USES_MPI.match(each.text)]
            ):
                procedure = procedure.host
            if procedure and all("only" in each.text.lower() for each in uses):
                names = re.findall(r"\bMPI_\w+", edit.text)
                lacking = {name for name in names if not any(mentions(each.text, name) for each in uses)}
                wanted.setdefault(uses[-1], set()).update(lacking)
        return edits + [
            self.followed(use, [f"{use.text.partition(',')[0]}, only: {', '.join(sorted(names))}"])
            for use, names in wanted.items()
            if names
        ]

    def replaced(
        self, first: FortranStatement, statements: list[str], last: FortranStatement | None = None
    ) -> Edit:
        return Edit(self.path, first.begin, (last or first).end, self._laid_out(first, statements))

    def followed(self, statement: FortranStatement, statements: list[str]) -> Edit:
        at = len(self.source[: self.source.index("\n", statement.end)].removesuffix("\r"))
        return Edit(self.path, at, at, self._laid_out(statement, ["", *statements]))

    def _laid_out(self, like: FortranStatement, statements: list[str]) -> str:
        indent = indent_at(self.source, like.begin)
        joint = "\n     &  " if self.is_fixed else f" &\n{indent}    "
        width = max((70 if self.is_fixed else 110) - max(len(indent), 8), 30)
        wrapped = (
            textwrap.wrap(each, width, break_long_words=False, break_on_hyphens=False) for each in statements
        )
        return f"\n{indent}".join(map(joint.join, wrapped))
