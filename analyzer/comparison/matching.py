"""Pairs the regions of two versions, across moved lines, renames and new callers.

Regions are paired from `main` down: by call path, then by the likeness of their code for a rename, then by
name under another caller. Lines play no part. Reports hold no code, so there a rename is told by name, line
and growth.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable
from difflib import SequenceMatcher

from scalejudge.analyzer.comparison.fingerprints import Fingerprints, likeness
from scalejudge.analyzer.comparison.version import Version, VersionRegion
from scalejudge.analyzer.support.phrases import short

_ALIKE = 0.6
_MOST_PAIRS = 40_000  # that are weighed for renames under one caller


class Matching:
    def __init__(self, old: Version, new: Version) -> None:
        self.old, self.new = old, new
        self.before: dict[VersionRegion, VersionRegion] = {}  # by new region
        self.after: dict[VersionRegion, VersionRegion] = {}
        self.old_code, self.new_code = Fingerprints(old.program), Fingerprints(new.program)
        self._old_names, self._new_names = ({n.region.name for n in v.nodes} for v in (old, new))
        self._pending: deque[tuple[list[VersionRegion], list[VersionRegion]]] = deque()
        self._pending.append(([n for n in old.nodes if not n.caller], [n for n in new.nodes if not n.caller]))
        self._descend()
        for node in new.nodes:
            if node not in self.before and (moved := self._under_another_caller(node)):
                self._pair(moved, node)
                self._descend()

    def _pair(self, old: VersionRegion, new: VersionRegion) -> None:
        self.before[new], self.after[old] = old, new
        self._pending.append((old.callees, new.callees))

    def _descend(self) -> None:
        keys: list[Callable[[VersionRegion], Hashable]] = [
            lambda node: node.region.id,
            lambda node: node.region.name,
            lambda node: short(node.region.name),
        ]
        while self._pending:
            olds, news = self._pending.popleft()
            for key in keys:
                unpaired: dict[Hashable, list[VersionRegion]] = {}
                for node in olds:
                    if node not in self.after:
                        unpaired.setdefault(key(node), []).append(node)
                for node in news:
                    if node not in self.before and unpaired.get(key(node)):
                        self._pair(unpaired[key(node)].pop(0), node)
            self._pair_renamed(olds, news)

    def _pair_renamed(self, olds: list[VersionRegion], news: list[VersionRegion]) -> None:
        gone = [n for n in olds if n.region.kind == "function" and n.region.name not in self._new_names]
        come = [n for n in news if n.region.kind == "function" and n.region.name not in self._old_names]
        if len(gone) * len(come) > _MOST_PAIRS:
            return
        scored = [(self._likeness(old, new), old, new) for old in gone for new in come]
        for score, old, new in sorted(scored, key=lambda each: -each[0]):
            if score >= _ALIKE and old not in self.after and new not in self.before:
                self._pair(old, new)

    def _likeness(self, old: VersionRegion, new: VersionRegion) -> float:
        names = SequenceMatcher(None, old.region.name[:200], new.region.name[:200]).ratio()
        before, after = self.old_code.of(old.region), self.new_code.of(new.region)
        if before is not None and after is not None:
            return likeness(before, after) + 0.1 * names
        callees = [{callee.region.name for callee in node.callees} for node in (old, new)]
        same_growth = bool(old.claims) and old.claims == new.claims
        same_line = old.region.line is not None and old.region.line == new.region.line
        return 0.45 * names + 0.45 * same_growth + 0.15 * (callees[0] == callees[1]) + 0.3 * same_line

    def _under_another_caller(self, node: VersionRegion) -> VersionRegion | None:
        """The same function, below what was the nearest caller that is still there."""
        anchor = self.anchor(node)
        near = self.before[anchor].subtree() if anchor else self.old.nodes
        same = (old for old in near if old not in self.after and old.region.name == node.region.name)
        return min(same, key=lambda old: len(old.region.callpath), default=None)

    def anchor(self, node: VersionRegion) -> VersionRegion | None:
        """The region itself, or its nearest caller, that both versions have. `node` is of either."""
        return next((n for n in (node, *node.callers()) if n in self.before or n in self.after), None)

    def is_changed(self, new: VersionRegion) -> bool | None:
        """Whether a function's code is new or differs; None where the code is not at hand."""
        if (after := self.new_code.of(new.region)) is None or self.old.program is None:
            return None
        return new not in self.before or self.old_code.of(self.before[new].region) != after

    def renamed(self) -> dict[str, str]:
        """Old names by new."""
        names = ((new.region.name, old.region.name) for new, old in self.before.items())
        return {new: old for new, old in names if short(new) != short(old)}
