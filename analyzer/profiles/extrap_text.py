"""Extra-P's text format: PARAMETER, POINTS, REGION, METRIC and DATA lines."""

from __future__ import annotations

import math
import re
from functools import cached_property

from scalejudge.analyzer.profiles.numbers import decimal_mark, parse_number
from scalejudge.analyzer.profiles.table import MeasurementTable

_KEYWORDS = {
    "PARAMETER": "PARAMETER", "PARAMETERS": "PARAMETER", "POINTS": "POINTS", "POINT": "POINTS",
    "REGION": "REGION", "CALLPATH": "REGION", "METRIC": "METRIC", "DATA": "DATA",
}  # fmt: skip
_LINE = re.compile(r"\s*([A-Za-z]+)(?:\s*[:=](?=\s)|[:=])?\s*(.*)")
_COMMENT = re.compile(r"\s#(?:\s.*|$)")


def is_extrap_text(text: str) -> bool:
    head = text[:100_000]
    return bool(
        re.search(
            r"(?im)^[^\S\n]*(POINTS?|DATA)\b[^\S\n]*[:=]?[^\S\n]*[\d(]|^[^\S\n]*PARAMETER[^\S\n]+\w+$", head
        )
    )


def read_extrap_text(text: str, table: MeasurementTable) -> None:
    _ExtrapTextReader(text, table).read()


def _cells(rest: str) -> list[str]:
    """Blanks, semicolons and commas all separate numbers; a lone comma between digits does not."""
    cells: list[str] = []
    for word in re.split(r"[ \t;]+|,(?=\s|$)", rest.partition("#")[0].strip()):
        is_list = word.count(",") > 1 and decimal_mark([word]) is None
        cells += word.split(",") if is_list or re.search(r"\.\d*,\d+\.", word) else word.split("\xa0")
    return [cell for cell in cells if cell.strip()]


class _ExtrapTextReader:
    def __init__(self, text: str, table: MeasurementTable) -> None:
        self.lines, self.table = text.split("\n"), table
        self.has_commas = bool(re.search(r"\d,\d", text)) if "," in text else False
        self.names: list[str] = []
        self.points: list[int] = []
        self.region = self.metric = ""
        self.series: int | None = None
        self.position = 0  # of the next DATA line among the points
        self.block_line = 0

    @cached_property
    def mark(self) -> str | None:
        if not self.has_commas:
            return "."
        rests = (line.strip()[4:] for line in self.lines if line.strip()[:4].upper() == "DATA")
        return decimal_mark(cell for rest in rests for cell in _cells(rest))

    def read(self) -> None:
        add = self.table.add
        for number, line in enumerate(self.lines, 1):
            if line.startswith("DATA ") and self.series is not None and self.position < len(self.points):
                try:  # nearly every line of a large file
                    values = list(map(float, line[5:].split()))
                except ValueError:
                    values = []
                if values:
                    add(self.series, self.points[self.position], values, number)
                    self.position += 1
                    continue
            if line.strip() and not line.lstrip().startswith(("#", "//")):
                self._statement(line, number)
        self._end_block()

    def _statement(self, line: str, number: int) -> None:
        match = _LINE.fullmatch(line)
        keyword = _KEYWORDS.get(match[1].upper()) if match else None
        if match is None or keyword is None:
            if not self.names:
                self.table.warnings.append(f"{self.table.where(number)}: ignored the text before PARAMETER")
                return
            word = line.split()[0][:40]
            raise self.table.error(number, f"{word!r} is not PARAMETER, POINTS, REGION, METRIC or DATA")
        rest = _COMMENT.sub("", match[2]).strip()
        if keyword == "PARAMETER":
            if self.points:
                raise self.table.error(number, f"PARAMETER {rest} comes after the POINTS")
            self.names += re.split(r"[\s,;]+", rest) if rest else []
        elif keyword == "POINTS":
            self._points(rest, number)
        elif keyword == "DATA":
            self._data(rest, number)
        else:
            self._end_block()
            if keyword == "REGION":
                self.region = rest
            else:
                self.metric = rest

    def _numbers(self, cells: list[str], number: int) -> list[float]:
        try:
            return [
                parse_number(cell, self.mark if "," in cell or self.mark == "," else ".") for cell in cells
            ]
        except ValueError as error:
            raise self.table.error(number, str(error)) from None

    def _points(self, rest: str, number: int) -> None:
        if not self.points:
            self.table.declare(self.names, number)
        rest = rest.partition("#")[0]
        if rest.count("(") != rest.count(")"):
            raise self.table.error(number, "a bracket of the POINTS is not closed")
        width = len(self.names)
        if width == 1:
            groups = [[cell] for cell in _cells(re.sub(r"[()]", " ", rest))]
        elif "(" not in rest:
            raise self.table.error(number, "with several parameters, write each point in brackets: (4 100)")
        else:
            groups = []
            for group in re.findall(r"\(((?:[^()]|\([^()]*\))*+)\)|([^\s(),;]+)", rest):
                inner = re.sub(r"[()]", " ", "".join(group))
                cells = _cells(inner)
                groups.append(cells if len(cells) == width else _cells(inner.replace(",", " ")))
        self.points += [self.table.point(self._numbers(group, number), number) for group in groups]

    def _data(self, rest: str, number: int) -> None:
        if not self.points:
            raise self.table.error(number, "DATA comes before any POINTS")
        if self.position == len(self.points):
            raise self.table.error(number, f"more DATA lines than the {len(self.points)} POINTS")
        if self.series is None:
            self.series, self.block_line = self.table.series(self.region, self.metric, number), number
        try:
            values = list(map(float, rest.split())) or [math.nan]
        except ValueError:
            values = self._numbers(_cells(rest) or ["nan"], number)
        self.table.add(self.series, self.points[self.position], values, number)
        self.position += 1

    def _end_block(self) -> None:
        """With a line missing, the later values would land on the wrong points."""
        if self.series is not None and self.position < len(self.points):
            raise self.table.error(
                self.block_line,
                f"{self.position} DATA lines follow for {len(self.points)} POINTS; "
                "write DATA nan for a point that was not measured",
            )
        self.series, self.position = None, 0
