"""Runs that failed, and the record of them that a study keeps in its folder.

Version 2 of study.json holds `campaign`, the id in campaign.json, and two lists of failed runs. `refused` are
those whose values the program does not take, and `failed` those that show a fault.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec

from scalejudge.analyzer.data.campaign_record import read_record
from scalejudge.analyzer.support import files
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.processes import FailureKind, Waiting
from scalejudge.analyzer.support.schemas import Versioned, checked

RECORD, FORMAT, VERSION = "study.json", "scalejudge-study", 2
_LINE_OF_VERSION_1 = re.compile(r"[^:]*: (.*?)(?:; its output is in (.*))?", re.DOTALL)
_FAULT_IN_VERSION_1 = re.compile(r"timed out|killed by signal|exit status (13[2-9]|11)$|it reached its time")


@dataclass(frozen=True)
class FailedRun:
    name: str
    point: dict[str, float]
    kind: FailureKind
    cause: str
    log: str | None = None
    waiting: tuple[Waiting, ...] = ()  # in a deadlock

    @property
    def repetition(self) -> int:
        number = self.name.rpartition(".r")[2]
        return int(number) if number.isdecimal() else 1

    @property
    def line(self) -> str:
        return f"{self.name}: {self.cause}" + (f"; its output is in {self.log}" if self.log else "")


class Failures(NamedTuple):
    refused: list[FailedRun]
    failed: list[FailedRun]


class _StudyHeader(msgspec.Struct):
    campaign: str | None


class _StoredStudy(msgspec.Struct):
    refused: list[FailedRun]
    failed: list[FailedRun]


class _RefusalOfVersion1(msgspec.Struct):
    point: dict[str, float]
    line: str


class _StudyOfVersion1(msgspec.Struct):
    refused: dict[str, _RefusalOfVersion1]


def write_failures(folder: Path, refused: Iterable[FailedRun], failed: Iterable[FailedRun]) -> None:
    document = {
        "format": FORMAT,
        "version": VERSION,
        "campaign": (read_record(folder) or {}).get("id"),
        "refused": list(map(asdict, refused)),
        "failed": list(map(asdict, failed)),
    }
    files.write_atomically(folder / RECORD, json.dumps(document, indent=1).encode())


def add_failures(folder: Path, failed: list[FailedRun]) -> None:
    if failed:
        earlier, names = read_failures(folder), {each.name for each in failed}
        write_failures(
            folder, earlier.refused, [*(each for each in earlier.failed if each.name not in names), *failed]
        )


def read_failures(folder: Path) -> Failures:
    """None are left once another campaign has taken the folder."""
    if not (path := folder / RECORD).is_file():
        return Failures([], [])
    try:
        document = json.loads(path.read_bytes())
        if (version := checked(document, Versioned).version) > VERSION:
            raise InputError(f"{path}: study format {version:g} needs a newer scalejudge")
        if checked(document, _StudyHeader).campaign != (read_record(folder) or {}).get("id"):
            return Failures([], [])
        if version == 1:
            return _from_version_1(checked(document, _StudyOfVersion1))
        stored = checked(document, _StoredStudy)
        return Failures(stored.refused, stored.failed)
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: damaged ({error}); delete it to go on in this folder") from None


def _from_version_1(stored: _StudyOfVersion1) -> Failures:
    """It kept a line of text for each refusal, and took some crashes and hangs for refusals."""
    failures = Failures([], [])
    for name, refusal in stored.refused.items():
        if not (parts := _LINE_OF_VERSION_1.fullmatch(refusal.line)):
            raise ValueError(f"{name} has no cause")
        cause, log = parts.groups()
        if cause.startswith("sbatch"):
            continue
        if _FAULT_IN_VERSION_1.match(cause):
            kind: FailureKind = "timeout" if "time" in cause else "crash"
            failures.failed.append(FailedRun(name, refusal.point, kind, cause, log))
        else:
            failures.refused.append(FailedRun(name, refusal.point, "exit", cause, log))
    return failures
