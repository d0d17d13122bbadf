"""The lines of source that the page quotes. Each is stored once, however many call paths reach it."""

from __future__ import annotations

from typing import Any

from scalejudge.analyzer.data.program import Program
from scalejudge.analyzer.data.regions import Region
from scalejudge.analyzer.data.sources import Sources
from scalejudge.analyzer.support.phrases import nearby

_LONGEST, _BEFORE, _AFTER, _WIDEST = 18, 4, 2, 300


class SourceQuotes:
    def __init__(self, program: Program) -> None:
        self._sources = Sources(program)
        self.quoted: dict[str, dict[int, str]] = {}

    def of(self, region: Region) -> dict[str, Any] | None:
        """A function with its loops marked, or the lines around a call."""
        if (
            not region.file
            or not region.line
            or region.line >= len(lines := self._sources.lines(region.file))
        ):
            return None
        function = self._sources.function_at(region.file, region.line)
        span = self._sources.span(function) if function else range(1, len(lines))
        marked = [region.line]
        if region.kind == "function" and function and function.line == region.line:
            marked = sorted({loop.line for loop in function.loops if loop.line in span})
            shown = set(span[:_LONGEST])
            if len(span) > _LONGEST and marked:
                shown = {region.line, *sorted({line + step for line in marked for step in (0, 1)})[:_LONGEST]}
        else:
            shown = set(range(region.line - _BEFORE, region.line + _AFTER + 1))
        numbers, file = sorted(number for number in shown if number in span), nearby(region.file)
        self.quoted.setdefault(file, {}).update((number, lines[number][:_WIDEST]) for number in numbers)
        return {"file": file, "lines": numbers, "marked": marked}
