"""Picks lines out of C, C++ and Fortran for a model to read, by their text and their indentation alone."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice, takewhile
from typing import NamedTuple

from scalejudge.analyzer.data.sources import Sources
from scalejudge.passes.summary import Function

_MAX_WIDTH, _MAX_CONTINUED, _MAX_BODY = 300, 4, 400
_COMMENT = re.compile(
    r'//.*|/\*.*?(?:\*/|$)|^\s*\*(?:[\s/*=-].*|$)|^\s*!.*|\s!\s(?!.*(?:;|\)\s*{?$)).*|"[^"]*"|\'[^\']*\''
)
_COMMENT_LINE = re.compile(r"\s*(?://|/\*|\*(?:[\s/*=-]|$)|!(?!\$))")
_LOOP = re.compile(r"\b(?:for|while)\s*\(|^[\s\d]*(?:\w+\s*:\s*)?do\b", re.I)
_CONTROL = re.compile(r"(?:}\s*)?(?:else\s*)?(?:for|while|if|do)\b", re.I)
_LEAVES = re.compile(r"\b(?:break|return|goto)\b|\bexit\b(?!\s*\()", re.I)
_ENDLESS = re.compile(r"(?:\w+\s*:\s*)?do|while\s*\(\s*(?:1|true)\s*\)|for\s*\([^;]*;\s*;.*", re.I)
_HEADER = re.compile(r"\b(for|while)\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)")
_BARE_DO = re.compile(r"\s*(?:\w+\s*:\s*)?do\s*", re.I)
_CLOSING_TEST = re.compile(r"\s*}?\s*while\s*\(.*\)\s*;")
_INDICES = r"(?:\[(?:[^\[\]]|\[[^\[\]]*\])*\]|\((?:[^()]|\([^()]*\))*\))*"
_USE = re.compile(rf"(->|\.|%)?\s*\b([A-Za-z_]\w*)\b(?!\s*(?:->|\.[A-Za-z_]|::|\(\))|{_INDICES}%)")
_DEFINE = re.compile(r"\s*#\s*define\s+(\w+)")
_RETURN = re.compile(r"\breturn\s+[^;\s]")
_MAX_ARGUMENT_LINES = 40


class FileLine(NamedTuple):
    file: str
    number: int


def code_of(text: str) -> str:
    """Without comments and strings."""
    return _COMMENT.sub("", text[:_MAX_WIDTH])


def is_comment(text: str) -> bool:
    return bool(_COMMENT_LINE.match(text))


def variables_in(text: str) -> list[tuple[str, bool]]:
    """Each name, and whether it is a field's."""
    return [(name, bool(member)) for member, name in _USE.findall(code_of(text))]


def assigns(code: str, name: str) -> bool:
    """To a variable, a field or an element of that name."""
    word = rf"\b{re.escape(name)}\b{_INDICES}"
    pattern = rf"{word}\s*(?:[-+*/|]?=(?![=>])|\+\+|--)|(?:\+\+|--)[\w.>-]*{word}"
    return bool(name and re.search(pattern, code, re.I))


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


def _indent(text: str) -> int:
    return len(text) - len(text.lstrip())


def _is_statement(text: str) -> bool:
    return bool(code := code_of(text).strip(" {}")) and not code.startswith("#")


def _goes_on(text: str) -> bool:
    code = code_of(text).rstrip()
    return code.count("(") > code.count(")") or code.endswith(("&", "=", "+", "*", "|", "?"))


class LoopExcerpts:
    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        self._code: dict[FileLine, str] = {}

    def text(self, line: FileLine) -> str:
        lines = self.sources.lines(line.file)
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

    def code(self, line: FileLine) -> str:
        """Of its statement."""
        if line not in self._code:
            self._code[line] = code_of(self.statement(line))
        return self._code[line]

    def _after(self, line: FileLine, count: int) -> Iterator[FileLine]:
        end = min(line.number + 1 + count, len(self.sources.lines(line.file)))
        return (FileLine(line.file, number) for number in range(line.number + 1, end))

    def loop(self, line: FileLine) -> FileLine:
        """A compiler places an OpenMP loop at its directive, and Fortran's bare DO at its first statement."""
        earlier = (FileLine(line.file, number) for number in range(line.number - 1, 0, -1))
        above = next((each for each in earlier if _is_statement(self.text(each))), line)
        if _BARE_DO.fullmatch(code_of(self.text(above))) and not _LOOP.search(code_of(self.text(line))):
            return above
        candidates = (line, *self._after(line, _MAX_CONTINUED))
        for each in candidates:
            if _LOOP.search(text := code_of(self.text(each))) and not text.lstrip().startswith("#"):
                return each
            if text.rstrip().endswith((";", "{")):
                break
        return line

    def headers(self, loop: FileLine) -> list[str]:
        """Those on its line, without a body."""
        code = self.code(loop)
        found = [each[0] for each in _HEADER.finditer(code)] or [code.strip(" {")]
        return [" ".join(each.split()) for each in found]

    def header(self, loop: FileLine) -> str:
        return self.headers(loop)[0]

    def comment_above(self, line: FileLine) -> list[FileLine]:
        """Its first line and its last, if they hold words."""
        above = (
            FileLine(line.file, number) for number in range(line.number - 1, max(line.number - 7, 0), -1)
        )
        block = takewhile(lambda each: not _is_statement(self.text(each)), above)
        worded = [
            each
            for each in block
            if is_comment(text := self.text(each)) and re.search("[A-Za-z]{3}", text) and ";" not in text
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
        function, lines = self.sources.function_at(*line), self.sources.lines(line.file)
        depth, found = _indent(self.text(line)), list[FileLine]()
        for number in range(line.number - 1, function.line if function else line.number, -1):
            if _is_statement(lines[number]) and _indent(lines[number]) < depth:
                depth = _indent(lines[number])
                if _CONTROL.match(lines[number].strip()):
                    found.insert(0, FileLine(line.file, number))
        return found

    def guard(self, line: FileLine) -> list[FileLine]:
        """The test that a line stands directly under."""
        return [each for each in self.around(line)[-1:] if not _LOOP.search(code_of(self.text(each)))]

    def body(self, loop: FileLine) -> list[FileLine]:
        """Its statements, and the test that closes a do-while."""
        if self.code(loop).rstrip().endswith((";", "}")):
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

    def last_assignment(self, name: str, use: FileLine, first: int) -> FileLine | None:
        """Of a function's own variable, from that line of the function up to its use."""
        assignment = re.compile(rf"(?<![\w.>%]){re.escape(name)}\s*(?:[-+*/]?=(?![=>])|:(?!:)\s*\w)", re.I)
        earlier = (FileLine(use.file, number) for number in range(use.number, first - 1, -1))
        return next((line for line in earlier if assignment.search(code_of(self.text(line)))), None)

    def returns(self, function: Function) -> list[FileLine]:
        lines = (FileLine(function.file, number) for number in self.sources.span(function))
        return [line for line in lines if _RETURN.search(code_of(self.text(line)))]

    def argument(self, call: FileLine, callee: Function, parameter: str) -> str:
        """As the call spells it; empty if that cannot be told."""
        name = re.sub(r"<.*>", "", callee.name).rpartition("::")[2]
        declared = _arguments(self._from_here(FileLine(callee.file, callee.line)), name)
        spelled = re.compile(rf"\b{re.escape(parameter)}\b", re.I)
        given = zip(declared, _arguments(self._from_here(call), name), strict=False)
        return next((text.strip(" &") for own, text in given if parameter and spelled.search(own)), "")

    def _from_here(self, line: FileLine) -> str:
        lines = self.sources.lines(line.file)[line.number :][:_MAX_ARGUMENT_LINES]
        return " ".join(" ".join(map(code_of, lines)).replace(" & ", " ").split())

    def macros(self, lines: Iterable[FileLine]) -> Iterator[str]:
        """The definitions of those that the lines use. One that reads a field or renames explains itself."""
        for name in dict.fromkeys(name for line in lines for name, _ in variables_in(self.statement(line))):
            if (line := self._defines.get(name)) is not None:
                text = self.text(line)
                for following in self._after(line, _MAX_CONTINUED):
                    text = (
                        f"{text[:-1].rstrip()} {self.text(following).strip()}"
                        if text.endswith("\\")
                        else text
                    )
                if _LOOP.search(text) or not re.search(r"->|define\s+\w+\s+[A-Za-z_]\w*$", text):
                    yield " ".join(text.split())

    @cached_property
    def _defines(self) -> dict[str, FileLine | None]:
        """None for a name with several definitions, since the text does not tell which was compiled."""
        found: dict[str, dict[str, FileLine]] = {}
        for file in (*sorted(self.sources.checksums), *self.sources.unchecked_headers):
            for number, text in enumerate(self.sources.lines(file)):
                if defined := _DEFINE.match(text):
                    found.setdefault(defined[1], {})[" ".join(text.split())] = FileLine(file, number)
        return {name: None if len(lines) > 1 else next(iter(lines.values())) for name, lines in found.items()}
