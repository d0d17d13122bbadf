"""Picks lines out of C, C++ and Fortran for a model to read, by their text and their indentation alone."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice, takewhile
from pathlib import PurePath
from typing import NamedTuple

from scalejudge.analyzer.data.languages import is_fortran
from scalejudge.analyzer.data.sources import Sources

_MAX_WIDTH, _MAX_CONTINUED, _MAX_BODY = 300, 4, 400
_COMMENT = re.compile(
    r'//.*|/\*.*?(?:\*/|$)|^\s*\*(?:[\s/*].*|$)|^\s*!.*|\s!\s(?!.*(?:;|\)\s*{?$)).*|"[^"]*"|\'[^\']*\''
)
_COMMENT_LINE = re.compile(r"\s*(?://|/\*|\*(?:[\s/*]|$)|!(?!\$))")
_LOOP = re.compile(r"\b(?:for|while)\s*\(|^[\s\d]*(?:\w+\s*:\s*)?do\b", re.I)
_CONTROL = re.compile(r"(?:}\s*)?(?:for|while|if|else|do)\b", re.I)
_LEAVES = re.compile(r"\b(?:break|return|goto)\b|\bexit\b(?!\s*\()", re.I)
_ENDLESS = re.compile(r"(?:\w+\s*:\s*)?do|while\s*\(\s*(?:1|true)\s*\)|for\s*\([^;]*;\s*;.*", re.I)
_CLOSING_TEST = re.compile(r"\s*}?\s*while\s*\(.*\)\s*;")


class FileLine(NamedTuple):
    file: str
    number: int


def code_of(text: str) -> str:
    """Without comments and strings."""
    return _COMMENT.sub("", text[:_MAX_WIDTH])


def is_comment(text: str) -> bool:
    return bool(_COMMENT_LINE.match(text))


def _indent(text: str) -> int:
    return len(text) - len(text.lstrip())


def _is_statement(text: str) -> bool:
    return bool(code := code_of(text).strip(" {}")) and not code.startswith("#")


def _goes_on(text: str) -> bool:
    code = code_of(text).rstrip()
    return code.count("(") > code.count(")") or code.endswith(("&", "=", "+", "*", "|", "?"))


class LoopExcerpts:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources

    def text(self, line: FileLine) -> str:
        lines = self._sources.lines(line.file)
        return lines[line.number] if 0 < line.number < len(lines) else ""

    def statement(self, line: FileLine) -> str:
        """With the lines that continue it."""
        text = self.text(line)
        for following in self._after(line, _MAX_CONTINUED):
            if not _goes_on(text):
                break
            text = (
                re.sub(r"(?<!&)&\s*$", "", code_of(text).rstrip()) + " " + self.text(following).lstrip(" &")
            )
        return text

    def _after(self, line: FileLine, count: int) -> Iterator[FileLine]:
        end = min(line.number + 1 + count, len(self._sources.lines(line.file)))
        return (FileLine(line.file, number) for number in range(line.number + 1, end))

    def loop(self, line: FileLine) -> FileLine:
        """A compiler places an OpenMP loop at its directive, or at the macro that holds one."""
        candidates = (line, *self._after(line, _MAX_CONTINUED))
        for each in candidates:
            if _LOOP.search(text := code_of(self.text(each))) and not text.lstrip().startswith("#"):
                return each
            if text.rstrip().endswith((";", "{")):
                break
        return line

    def is_implied(self, loop: FileLine) -> bool:
        """A Fortran statement on arrays or strings makes loops that no line of source tells apart."""
        text = self.text(self.loop(loop))
        return bool(text) and is_fortran(PurePath(loop.file)) and not _LOOP.search(code_of(text))

    def header(self, loop: FileLine) -> str:
        """Without a body on the same line."""
        code = code_of(self.statement(loop))
        found = re.search(r"\b(for|while)\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)", code)
        return " ".join((found[0] if found else code.strip(" {")).split())

    def comment_above(self, line: FileLine) -> list[FileLine]:
        """Its first line and its last, if they hold words."""
        above = (
            FileLine(line.file, number) for number in range(line.number - 1, max(line.number - 7, 0), -1)
        )
        block = takewhile(lambda each: not _is_statement(self.text(each)), above)
        worded = [
            each
            for each in block
            if is_comment(text := self.text(each)) and re.search("[A-Za-z]{3}", text) and text[-1] != ";"
        ]
        return sorted({*worded[:1], *worded[-1:]})

    def comment_of_declaration(self, line: FileLine) -> list[FileLine]:
        """Unless it has one of its own: one that goes on below it, further right, or else one right above."""
        text = self.text(line)
        if code_of(text) != text:
            return []
        below = takewhile(
            lambda each: is_comment(self.text(each)) and _indent(self.text(each)) > _indent(text),
            self._after(line, 2),
        )
        return list(below) or [
            each
            for each in self.comment_above(line)[-1:]
            if each.number == line.number - 1 and _indent(self.text(each)) <= _indent(text) + 1
        ]

    def around(self, line: FileLine) -> list[FileLine]:
        """The loops and tests that hold a line, the outermost first."""
        function, lines = self._sources.function_at(*line), self._sources.lines(line.file)
        depth, found = _indent(self.text(line)), list[FileLine]()
        for number in range(line.number - 1, function.line if function else line.number, -1):
            if _is_statement(lines[number]) and _indent(lines[number]) < depth:
                depth = _indent(lines[number])
                if _CONTROL.match(lines[number].strip()):
                    found.insert(0, FileLine(line.file, number))
        return found

    def body(self, loop: FileLine) -> list[FileLine]:
        """Its statements, and the test that closes a do-while."""
        if code_of(self.statement(loop)).rstrip().endswith((";", "}")):
            return []
        found, depth, is_continued = list[FileLine](), _indent(self.text(loop)), False
        for line in self._after(loop, _MAX_BODY):
            text, above = self.text(line), self.text(FileLine(line.file, line.number - 1))
            is_continued = _goes_on(above) or (is_continued and code_of(above).rstrip().endswith(","))
            if is_continued or not _is_statement(text):
                continue
            if _indent(text) <= depth and found:
                if self.header(loop) == "do" and _CLOSING_TEST.match(text):
                    found.append(line)
                return found
            found.append(line)
        return found

    def exits(self, loop: FileLine) -> list[FileLine]:
        """What ends a loop whose header does not: the first two ways out, each under its test."""
        if not _ENDLESS.fullmatch(self.header(loop)):
            return []
        body = self.body(loop)
        leaving = islice((line for line in body if _LEAVES.search(code_of(self.text(line)))), 2)
        found = {each for line in leaving for each in (*self.around(line)[-1:], line)} - {loop}
        return sorted(found | {line for line in body[-1:] if _CLOSING_TEST.match(self.text(line))})
