"""All that the model may be told about one quantity. Only a rank's share may come from runs."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NamedTuple

from scalejudge.analyzer.judge.choices import Choice

FORMAT = 2  # of the summary that the model reads; described in prompt.py


class Quoted(NamedTuple):
    """A line of source. Those of a lower rank are kept when not all fit."""

    text: str
    rank: int
    number: int = 0  # counted from the function's first line, so that moving the function changes nothing
    place: str = ""  # for a line elsewhere: the function that holds it


class Unknown(NamedTuple):
    label: str  # ?1, ?2, ... within this question
    what: str
    why: str


@dataclass(frozen=True)
class Question:
    """Without `choices` it is of format 1, which asks about a whole function; only data sets hold those."""

    function: str  # or the quantity's name
    parameters: tuple[tuple[str, str], ...]  # each with what it stands for
    source: tuple[Quoted, ...] = ()
    elsewhere: tuple[Quoted, ...] = ()
    callers: tuple[str, ...] = ()
    division: str = ""
    values: tuple[str, ...] = ()
    loops: tuple[str, ...] = ()
    calls: tuple[str, ...] = ()
    holes: tuple[Unknown, ...] = ()
    # The cost of one call as far as it is proved: it lies between these two.
    at_least: str = "1"
    at_most: str | None = None  # over the holes; None where even its form is unknown
    asks_cost: bool = True
    choices: tuple[Choice, ...] = ()

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self.parameters]

    @property
    def share(self) -> str | None:
        """The items on one rank."""
        found = re.match(r"a rank holds (\S+) items", self.division)
        return found[1] if found else None

    def source_only(self) -> Question:
        """For comparison: what a model is given without the analysis."""
        return Question(self.function, self.parameters, self.source, choices=self.choices)
