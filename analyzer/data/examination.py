"""What the target runs showed, and the record of it that a study keeps in its folder.

Version 1 of target-runs.json holds `campaign`, the id in campaign.json, and `examination`, as the class
below.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from scalejudge.analyzer.data.campaign_record import read_record
from scalejudge.analyzer.data.regions import Site
from scalejudge.analyzer.support import files
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.phrases import joined
from scalejudge.analyzer.support.schemas import Versioned, checked

RECORD, FORMAT, VERSION = "target-runs.json", "scalejudge-target-runs", 1


@dataclass(frozen=True)
class ObservedFault:
    """A check that fired, and is believed."""

    kind: str  # as the checks name it, such as `mul` or `heap`
    stack: tuple[Site, ...]  # from `main` down to the line that causes it
    rank: int
    seen_at: dict[str, float]  # the run that the rank and the value are from
    value: float
    limit: float
    text: str  # such as the program's own message
    first_p: int  # the fewest ranks on which it was seen
    clean_p: int  # the most ranks below that on which it was not; 0 if no such run was made
    control_p: int = 0  # where it followed a made-up message: the ranks of the control that was clean
    is_hurried: bool = False  # it was seen in a run whose long loops were cut short
    related: tuple[Site, ...] = ()

    @property
    def site(self) -> Site:
        return self.stack[-1] if self.stack else Site("", "", 0)


@dataclass(frozen=True)
class Examination:
    at: dict[str, float]
    at_formulas: dict[str, str] = field(default_factory=dict)
    failure: str | None = None  # why there is no target run
    ranks: int = 0  # of the job: the target's, or the next that the program accepts
    present: tuple[int, ...] = ()  # the ranks that ran
    ending: str | None = None  # why they did not all reach the end
    is_hurried: bool = False
    unreached: float = 1.0  # the share of the program's lines that none of them executed
    faults: tuple[ObservedFault, ...] = ()
    # Functions that ran to the end with no fault, and as they do in a real run.
    cleared: tuple[tuple[str, str], ...] = ()  # each a file and a name
    on_few_ranks: tuple[Site, ...] = ()  # where a check fires in the smallest runs too
    cautions: tuple[str, ...] = ()

    @property
    def extent(self) -> str:
        """What was examined, in a sentence or two."""
        if self.failure:
            return f"No rank of the target was run, since {self.failure}."
        how_far = f"until {self.ending}" if self.ending else "to the end"
        return joined(
            f"Ran as {len(self.present)} of {self.ranks:,} ranks, with checks on, {how_far}.",
            "A loop that took too long made only its first and last trips." if self.is_hurried else None,
            f"{self.unreached:.0%} of the program's lines were never reached.",
        )


class _Stored(msgspec.Struct):
    campaign: str | None
    examination: Examination


def write_examination(folder: Path, examination: Examination) -> None:
    stored = msgspec.to_builtins(_Stored((read_record(folder) or {}).get("id"), examination))
    document = {"format": FORMAT, "version": VERSION, **stored}
    files.write_atomically(folder / RECORD, json.dumps(document, indent=1).encode())


def read_examination(folder: Path) -> Examination | None:
    """None is left once another campaign has taken the folder."""
    if not (path := folder / RECORD).is_file():
        return None
    try:
        document = json.loads(path.read_bytes())
        if (version := checked(document, Versioned).version) > VERSION:
            raise InputError(f"{path}: format {version:g} needs a newer scalejudge")
        stored = checked(document, _Stored)
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: damaged ({error}); delete it to go on in this folder") from None
    return stored.examination if stored.campaign == (read_record(folder) or {}).get("id") else None
