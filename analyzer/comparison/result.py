"""The changes between two versions, as plain data and as JSON."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any, Literal, get_args

from scalejudge.analyzer.comparison.version import VersionRegion
from scalejudge.analyzer.growth.terms import Term

SCHEMA = 1
Status = Literal["regression", "undecided", "improvement", "neutral"]
STATUSES: tuple[Status, ...] = get_args(Status)
GATES = ("regression", "undecided", "limit")


@dataclass(frozen=True)
class BlamedLine:
    file: str
    line: int
    text: str = ""  # empty unless the file is at hand as it was compiled


@dataclass(frozen=True)
class Opinion:
    """A language model's, which trips no gate."""

    answer: str
    reason: str
    votes: int
    samples: int
    model: str


@dataclass(eq=False)
class Change:
    status: Status
    kind: Literal["growth", "cost"]
    node: VersionRegion  # of the new version, unless it is gone
    quantity: str
    old: str
    new: str
    basis: str  # code, summary, counts, time or predictions
    message: str
    terms: tuple[Term, ...] = ()  # those that are new
    ratio: float | None = None
    loops: list[int] = field(default_factory=list)  # the lines of those to blame, where a summary tells them
    lines: list[BlamedLine] = field(default_factory=list)
    callees: dict[str, str] = field(default_factory=dict)  # the growth of those that it calls more often
    opinion: Opinion | None = None

    def to_json(self) -> dict[str, Any]:
        region = self.node.region
        named = ("status", "kind", "quantity", "old", "new", "ratio", "basis", "message", "callees")
        return {
            "id": region.id,
            "callpath": list(region.callpath),
            "file": region.file,
            "line": region.line,
            **{name: getattr(self, name) for name in named},
            "lines": [asdict(line) for line in self.lines],
            "llm": self.opinion and asdict(self.opinion),
        }


@dataclass(frozen=True)
class ChangedFunction:
    name: str
    file: str
    line: int
    change: str  # added, removed or edited
    old: str | None  # a visit's cost over quantities; None where it is not there, or nothing calls it
    new: str | None
    status: Status | None  # of its gravest change in growth or cost


@dataclass
class Comparison:
    old: str
    new: str
    parameters: tuple[str, ...]
    changes: list[Change]
    renamed: dict[str, str]  # old names by new
    regions: dict[str, int]  # how many are matched, added and removed
    scope: str  # what was compared
    warnings: list[str]
    functions: list[ChangedFunction]
    limits: list[dict[str, Any]]  # as in a report, each with its `status`: new, earlier or gone

    def count(self, status: str) -> int:
        """Of regions, and of the limits that now break sooner, which are regressions too."""
        counts_limits = status in ("regression", "limit")
        limits = sum(each["status"] != "gone" for each in self.limits) if counts_limits else 0
        return limits + len({change.node for change in self.changes if change.status == status})

    def to_json(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "old": self.old,
            "new": self.new,
            "parameters": list(self.parameters),
            "regression": self.count("regression") > 0,
            "warnings": self.warnings,
            "regions": self.regions,
            "renamed": [{"old": old, "new": new} for new, old in self.renamed.items()],
            "functions": [asdict(function) for function in self.functions],
            "limits": self.limits,
            "changes": [change.to_json() for change in self.changes],
        }
