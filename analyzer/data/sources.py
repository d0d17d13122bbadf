"""The source files of a program, where they are still as they were compiled."""

from __future__ import annotations

import hashlib
import re
from functools import cached_property
from pathlib import Path

from scalejudge.analyzer.data.program import Program
from scalejudge.passes.summary import Function

_MAX_BYTES = 16 << 20
_COMMENT_STARTS = ("//", "/*", "*", "!")
_MAX_COMMENT_LINES = 6
_INCLUDE = re.compile(r'\s*#\s*include\s*"([\w./+-]+\.(?:h|hh|hpp|hxx|H))"')


def _content(path: Path) -> bytes | None:
    try:
        return path.read_bytes() if path.is_file() and path.stat().st_size <= _MAX_BYTES else None
    except (OSError, ValueError):
        return None


def _numbered(content: bytes) -> list[str]:
    lines = content.removeprefix(b"\xef\xbb\xbf").splitlines()
    return ["", *(line.decode(errors="replace").expandtabs(4).rstrip() for line in lines)]


class Sources:
    """A file is read only if its checksum matches, so a summary cannot point at any other file."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self.checksums = {file: md5 for module in program.modules for file, md5 in module.checksums.items()}
        self._lines: dict[str, list[str]] = {}
        self._folders: dict[str, Path] = {}

    def lines(self, file: str) -> list[str]:
        """Indexed by line number; empty where the file is gone or has changed."""
        if file not in self._lines:
            self._lines[file] = self._read(file)
        return self._lines[file]

    def short_name(self, file: str) -> str:
        """The fewest last parts of its path that no other file of the program ends in."""
        parts, others = Path(file).parts, [Path(each).parts for each in self.checksums if each != file]
        unique = (n for n in range(1, len(parts)) if all(each[-n:] != parts[-n:] for each in others))
        return str(Path(*parts[-next(unique, len(parts)) :]))

    def located(self, file: str) -> Path | None:
        """Where it lies now."""
        return self._folders[file] / Path(file).name if self.lines(file) else None

    def is_as_compiled(self, file: str, content: bytes) -> bool:
        return hashlib.md5(content, usedforsecurity=False).hexdigest() == self.checksums.get(file)

    def _read(self, file: str) -> list[str]:
        if file not in self.checksums:
            return []
        parts = Path(file).parts
        # Profiles are often analysed in another checkout than the one that was built.
        for path in (Path(*parts[start:]) for start in range(len(parts))):
            if (content := _content(path)) is not None and self.is_as_compiled(file, content):
                self._folders[file] = path.parent
                return _numbered(content)
        return []

    def readable_as(self, file: str) -> str | None:
        """The name under which `lines` gives a file that the debug information names."""
        if self.lines(file):
            return file
        return next((each for each in self.unchecked_headers if Path(each).name == Path(file).name), None)

    @cached_property
    def unchecked_headers(self) -> list[str]:
        """Those without a function, which have no checksum. From now on `lines` gives them too.

        Each is included by name, from a checked file on, and lies in a folder that holds a checked file.
        """
        pending = [file for file in sorted(self.checksums) if self.lines(file)]
        folders = list(dict.fromkeys(folder.resolve() for folder in self._folders.values()))
        taken, found = {Path(file).name for file in self.checksums}, []
        for file in pending:
            for name in (Path(match[1]).name for match in map(_INCLUDE.match, self._lines[file]) if match):
                for folder in (self._folders[file], *folders) if name not in taken else ():
                    if (content := _content(folder / name)) is not None:
                        header = str(folder / name)
                        self._lines[header], self._folders[header] = _numbered(content), folder
                        pending.append(header)
                        found.append(header)
                        break
                taken.add(name)
        return found

    def span(self, function: Function) -> range:
        """The function's lines, with the comment above it."""
        lines, start = self.lines(function.file), function.line
        if not 0 < start < len(lines):
            return range(0)
        earliest = max(1, start - _MAX_COMMENT_LINES)
        while start > earliest and lines[start - 1].lstrip().startswith(_COMMENT_STARTS):
            start -= 1
        return range(start, min(max(function.end_line, function.line) + 1, len(lines)))

    @cached_property
    def _functions(self) -> dict[str, list[Function]]:
        by_file: dict[str, list[Function]] = {}
        for definition in self._program.functions.values():
            if definition.function.role in ("region", "helper"):
                by_file.setdefault(definition.function.file, []).append(definition.function)
        return by_file

    def function_at(self, file: str, line: int) -> Function | None:
        """The outermost, since a lambda shares its variables with the function around it."""
        around = [f for f in self._functions.get(file, ()) if f.line <= line <= f.end_line]
        return min(around, key=lambda function: function.line, default=None)
