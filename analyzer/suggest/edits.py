"""Changes to source files, and the patch that they make.

Source is held as Latin-1, so that an index is the compiler's byte offset and every byte is kept.
"""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

BYTES = "latin-1"
Mentioning = Callable[[str], dict[Path, str]]  # gives the text of each source file that holds a name


class NoRewriteError(Exception):
    """The code is not of a form that the rewrite can keep the meaning of. The message says why."""


class Edit(NamedTuple):
    file: Path
    begin: int
    end: int
    text: str


def source_of(path: Path) -> str:
    return path.read_bytes().decode(BYTES)


def indent_at(text: str, offset: int) -> str:
    line = text[text.rfind("\n", 0, offset) + 1 : offset]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _applied(text: str, edits: Iterable[Edit]) -> str:
    newline, pieces, at = "\r\n" if "\r\n" in text else "\n", [], 0
    for edit in sorted(dict.fromkeys(edits), key=lambda edit: (edit.begin, edit.end)):
        if edit.begin < at:
            raise NoRewriteError("two of its changes overlap")
        pieces += [text[at : edit.begin], re.sub(r"\r?\n", newline, edit.text)]
        at = edit.end
    return "".join([*pieces, text[at:]])


@dataclass(frozen=True)
class CandidatePatch:
    title: str
    changes: dict[Path, tuple[str, str]]  # each file before and after
    is_from_model: bool = False

    @classmethod
    def of(cls, title: str, edits: list[Edit], is_from_model: bool = False) -> CandidatePatch:
        before = {edit.file: source_of(edit.file) for edit in edits}
        after = {
            file: _applied(text, (each for each in edits if each.file == file))
            for file, text in before.items()
        }
        changes = {file: (before[file], after[file]) for file in before if before[file] != after[file]}
        if not changes:
            raise NoRewriteError("it changes nothing")
        return cls(title, changes, is_from_model)

    @property
    def changes_threads(self) -> bool:
        """Whether the change adds a directive, or lies near enough to one that it may be inside it."""
        return any(re.search(r"pragma\s+omp|[!cC*]\$omp", text, re.I) for text in self._hunks(40))

    @property
    def adds_threads(self) -> bool:
        directive = re.compile(r"(?:pragma\s+|\$)omp\s+(?:parallel|teams)", re.I)
        return any(len(directive.findall(b)) > len(directive.findall(a)) for a, b in self.changes.values())

    def _hunks(self, context: int) -> Iterable[str]:
        for before, after in self.changes.values():
            yield from difflib.unified_diff(_lines(before), _lines(after), n=context)

    def line_before(self, file: Path, line: int) -> int:
        """Where a line of the changed file stood."""
        before, after = map(_lines, self.changes.get(file, ("", "")))
        for _, first, last, begin, end in difflib.SequenceMatcher(None, before, after, False).get_opcodes():
            if begin < line <= end:
                return min(first + line - begin, last)
        return line

    def diff(self, tree: Path) -> bytes:
        lines: list[str] = []
        for file, (before, after) in sorted(self.changes.items()):
            name = bytes(file.relative_to(tree)).decode(BYTES)
            if " " in name:  # the tab tells patch where a name with spaces ends
                name += "\t"
            lines += difflib.unified_diff(_lines(before), _lines(after), f"a/{name}", f"b/{name}")
        unended = "\n\\ No newline at end of file\n"
        return "".join(line if line.endswith("\n") else line + unended for line in lines).encode(BYTES)


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)
