"""The record in a campaign's folder: which command, build and launcher its runs belong to."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from scalejudge.analyzer.support.errors import InputError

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


def read_record(folder: Path) -> dict[str, Any] | None:
    path = folder / RECORD
    if not path.is_file():
        return None
    try:
        stored = _UNRECORDED | json.loads(path.read_bytes())
        if stored["version"] > RECORD_VERSION:
            raise InputError(f"{path}: campaign format {stored['version']} needs a newer scalejudge")
        if not all(isinstance(word, str) for word in stored["command"]):
            raise ValueError("the command is not text")
        stored["builds"] = dict(stored["builds"])
    except (ValueError, KeyError, TypeError, OSError) as error:
        raise InputError(f"{path}: damaged ({error}); delete it to go on in this folder") from None
    return dict(stored)
