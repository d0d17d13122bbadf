"""The record in a campaign's folder: which command, build and launcher its runs belong to."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, Required, TypedDict

from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.schemas import Versioned, checked

RECORD, RECORD_VERSION = "campaign.json", 1
# What a record without these fields means.
_UNRECORDED: dict[str, Any] = {
    "launcher": "mpirun",
    "cluster": None,
    "decks": {},
    "builds": {},
    "build_command": None,
    "standard_input": None,
}


class _Record(TypedDict, total=False):
    """The fields that are put to use. Any other is only compared with that of a new campaign."""

    id: str
    command: Required[list[str]]
    launcher: str
    cluster: str | None
    deck: list[str]
    link: list[str]
    builds: dict[str, str]
    build_command: str | None


def read_record(folder: Path) -> dict[str, Any] | None:
    path = folder / RECORD
    if not path.is_file():
        return None
    try:
        stored: dict[str, Any] = json.loads(path.read_bytes())
        if (version := checked(stored, Versioned).version) > RECORD_VERSION:
            raise InputError(f"{path}: campaign format {version:g} needs a newer scalejudge")
        checked(stored, _Record)
    except (ValueError, OSError) as error:
        raise InputError(f"{path}: damaged ({error}); delete it to go on in this folder") from None
    return _UNRECORDED | stored
