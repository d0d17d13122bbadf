"""All that the model may be told about one quantity. None of its own counts is among that."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NamedTuple

from scalejudge.analyzer.judge.choices import OfferedOrder

FORMAT = 3  # of the summary that the model reads; described in prompt.py


class Quoted(NamedTuple):
    """A line of source. Those of a lower rank are kept when not all fit."""

    text: str
    rank: int
    number: int = 0  # within its function; only stored data sets have one, and no prompt shows it
    place: str = ""  # the heading above it, such as "set in main:"


@dataclass(frozen=True)
class Question:
    loop: str  # the header of the loop that is asked about
    parameters: tuple[tuple[str, str], ...]  # each with what it stands for
    source: tuple[Quoted, ...] = ()  # that loop, inside those around it
    elsewhere: tuple[Quoted, ...] = ()  # the lines that declare and set the bound
    division: str = ""  # how the data is divided among ranks, in words
    values: tuple[str, ...] = ()
    choices: tuple[OfferedOrder, ...] = ()
    structure: tuple[str, ...] = ()  # its call path, and the MPI calls nearby

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self.parameters]

    @property
    def share(self) -> str | None:
        """The items on one rank."""
        found = re.match(r"a rank holds (\S+) items", self.division)
        return found[1] if found else None
