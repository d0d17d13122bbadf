"""Values that must not pass a limit."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

LARGEST_INT = 2**31 - 1


@dataclass(frozen=True)
class Obligation:
    """A value that the program forms on some rank, whatever the target. Formulas are as in `shapes`."""

    kind: str  # the rule that checks it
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
    lower_factor: float = 1.0  # the foot of the value's interval, over the value

    @property
    def function(self) -> str:
        return self.callpath[-1] if self.callpath else ""


@dataclass(frozen=True)
class Breach:
    """An obligation that does not hold at the target."""

    obligation: Obligation
    limit: float
    value: float
