"""Values that must not pass a limit, and the rank counts at which they do."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, get_args

from scalejudge.analyzer.support import units

LimitKind = Literal["integer-overflow", "mpi-tag", "memory", "array-bound", "communicators", "peers", "files"]
LIMIT_KINDS: tuple[LimitKind, ...] = get_args(LimitKind)
LARGEST_INT = 2**31 - 1
_REMEDIES = {
    "integer-overflow": "Work it out in 64 bits from the first operand on, with an MPI datatype to match. "
    "For a count or displacement, use a larger datatype or send it in parts.",
    "mpi-tag": "A receive names its sender, and messages keep their order, so a few fixed tags will do. "
    "Otherwise reduce the tag modulo MPI_TAG_UB.",
    "memory": "Keep only what this rank needs: its own rows, or its neighbours' entries. "
    "If a rank has more memory, say so with --memory.",
    "array-bound": "Allocate the array once its length is known, or stop with a message if it is too short.",
    "communicators": "Free each one after use, or tell messages apart by tags within a few communicators.",
    "peers": "Use a collective, or pass the messages along a tree or by way of one rank on each node.",
    "files": "Let one rank read and broadcast. Write one file with MPI-IO, or one for each node.",
}


@dataclass(frozen=True)
class Obligation:
    """A value that the program forms on some rank, whatever the target. Formulas are as in `shapes`."""

    kind: LimitKind
    callpath: tuple[str, ...]
    file: str
    line: int
    what: str  # such as "the tag"
    expr: str | None  # to read. None where the code bounds the value itself, so that the runs cannot tell
    form: str | None = None  # exact, with its rounding
    conditions: tuple[str, ...] = ()  # it is formed where all of these are 1
    limit: float | None = None  # an array's length; the others are settings
    source: Literal["proved", "measured"] = "proved"
    certainty: str = ""
    doubt: float = 1.0  # the value may be smaller by this factor

    @property
    def function(self) -> str:
        return self.callpath[-1] if self.callpath else ""


@dataclass(frozen=True)
class Limit:
    obligation: Obligation
    limit: float
    first_p: int | None  # None if it holds at the target
    value: float  # at the target

    @property
    def kind(self) -> LimitKind:
        return self.obligation.kind

    @property
    def claim(self) -> str:
        """Without the rank count."""
        each, bound = self.obligation, f"{self.limit:,.0f}"
        if self.kind == "memory":
            return f"{each.what} is {each.expr} bytes, and passes {units.size(self.limit)}"
        return (
            f"{each.what} is {each.expr}, and passes " + "the array's " * (self.kind == "array-bound") + bound
        )

    @property
    def sentence(self) -> str:
        return f"{self.claim} " + (
            f"at {self.first_p:,} ranks." if self.first_p != 1 else "even on one rank."
        )

    @property
    def remedy(self) -> str:
        return _REMEDIES[self.kind]
