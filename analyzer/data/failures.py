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
from typing import Any, NamedTuple, get_args

from scalejudge.analyzer.data.campaign_record import read_record
from scalejudge.analyzer.support import files
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.processes import FailureKind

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


def write_failures(folder: Path, refused: Iterable[FailedRun], failed: Iterable[FailedRun]) -> None:
    document = {
        "format": FORMAT,
        "version": VERSION,
        "campaign": (read_record(folder) or {}).get("id"),
        "refused": list(map(asdict, refused)),
        "failed": list(map(asdict, failed)),
    }
    files.write_atomically(folder / RECORD, json.dumps(document, indent=1).encode())


def read_failures(folder: Path) -> Failures:
    """None are left once another campaign has taken the folder."""
    if not (path := folder / RECORD).is_file():
        return Failures([], [])
    try:
        document = json.loads(path.read_bytes())
        if document["version"] > VERSION:
            raise InputError(f"{path}: study format {document['version']} needs a newer scalejudge")
        if document["campaign"] != (read_record(folder) or {}).get("id"):
            return Failures([], [])
        if document["version"] == 1:
            document = _from_version_1(document)
        return Failures(*(list(map(_failed_run, document[name])) for name in Failures._fields))
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: damaged ({error}); delete it to go on in this folder") from None


def _failed_run(stored: dict[str, Any]) -> FailedRun:
    if stored["kind"] not in get_args(FailureKind):
        raise ValueError(f"the kind {stored['kind']!r} is unknown")
    point = {name: float(value) for name, value in stored["point"].items()}
    return FailedRun(
        str(stored["name"]), point, stored["kind"], str(stored["cause"]), stored["log"] and str(stored["log"])
    )


def _from_version_1(document: dict[str, Any]) -> dict[str, Any]:
    """It kept a line of text for each refusal, and took some crashes and hangs for refusals."""
    lists: dict[str, list[Any]] = {"refused": [], "failed": []}
    for name, stored in document["refused"].items():
        if not (parts := _LINE_OF_VERSION_1.fullmatch(stored["line"])):
            raise ValueError(f"{name} has no cause")
        run = {"name": name, "point": stored["point"], "kind": "exit", "cause": parts[1], "log": parts[2]}
        if parts[1].startswith("sbatch"):
            continue
        if not _FAULT_IN_VERSION_1.match(parts[1]):
            lists["refused"].append(run)
        else:
            lists["failed"].append(run | {"kind": "timeout" if "time" in parts[1] else "crash"})
    return lists
