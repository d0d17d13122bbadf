"""Finds the source lines behind a change, and tells it once for all the callees that it carries along."""

from __future__ import annotations

from scalejudge.analyzer.comparison.matching import Matching
from scalejudge.analyzer.comparison.new_terms import NewTerms
from scalejudge.analyzer.comparison.result import BlamedLine, Change
from scalejudge.analyzer.comparison.version import VersionRegion
from scalejudge.analyzer.data.sources import Sources
from scalejudge.analyzer.support.phrases import short

_MOST_LINES, _WIDEST = 6, 200


class Blame:
    def __init__(self, matching: Matching, new_terms: NewTerms) -> None:
        self.matching, self.new_terms = matching, new_terms
        self.sources = Sources(matching.new.program) if matching.new.program else None

    def fold(self, changes: list[Change]) -> list[Change]:
        """A callee that costs the same a visit has changed only in how often it is called."""
        kept: list[Change] = []
        by_cause: dict[tuple[VersionRegion, str], Change] = {}
        for change in changes:
            node, before = change.node, self.matching.before.get(change.node)
            causes = (by_cause.get((caller, change.status)) for caller in node.callers())
            cause = next(filter(None, causes), None)
            if cause and before and node.per_visit and node.per_visit == before.per_visit:
                cause.callees.setdefault(short(node.region.name), change.new)
            else:
                kept.append(change)
                by_cause.setdefault((node, change.status), change)
        return kept

    def lines(self, change: Change) -> list[BlamedLine]:
        """Its own loops, and the call in the nearest edited caller if its own code is as it was."""
        node = change.node
        if node not in self.matching.before and node in self.matching.old.nodes:
            return []
        places = [(node.region.file, line) for line in self._own_lines(change)]
        path = [node, *node.callers()]
        edited = next((index for index, each in enumerate(path) if self.matching.is_changed(each)), 0)
        if edited:
            caller, callee = path[edited], path[edited - 1]
            lines = sorted({*self._grown_loops(caller), *self._calls(caller, callee)})
            places = [*((caller.region.file, line) for line in lines), *places[:1]]
        known = [(file, line) for file, line in dict.fromkeys(places) if file and line]
        return [BlamedLine(file, line, self._text(file, line)) for file, line in known[:_MOST_LINES]]

    def _own_lines(self, change: Change) -> list[int | None]:
        node = change.node
        function = self.matching.new_code.function(node.region)
        loops = change.loops or self._loops(node, change)
        if not loops and function and not (change.terms and node.loops):
            loops = sorted({loop.line for loop in function.loops})
        return [*loops] or [node.region.line]

    def _loops(self, node: VersionRegion, change: Change) -> list[int]:
        """Those whose cost holds one of the new terms."""
        return [
            line for line, cost in node.loops if any(not self.new_terms.is_new(cost, t) for t in change.terms)
        ]

    def _grown_loops(self, node: VersionRegion) -> list[int]:
        before = self.matching.before.get(node)
        was = [term for _, cost in before.loops for term in cost] if before else []
        return [line for line, cost in node.loops if self.new_terms.beyond(was, cost)]

    def _calls(self, caller: VersionRegion, callee: VersionRegion) -> list[int]:
        function, called = (self.matching.new_code.function(node.region) for node in (caller, callee))
        target = "@" + (called.symbol if called else callee.region.name)
        calls = (call for block in (function.blocks if function else ()) for call in block.calls)
        return [call.line for call in calls if call.target == target and call.line]

    def _text(self, file: str, line: int) -> str:
        lines = self.sources.lines(file) if self.sources else []
        return lines[line].strip()[:_WIDEST] if 0 < line < len(lines) else ""
