"""Reads the profiles of many runs, of which some may be damaged."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from scalejudge.analyzer.support.errors import InputError

_Profile = TypeVar("_Profile")


def read_sound(paths: Sequence[Path], read: Callable[[Path], _Profile]) -> tuple[list[_Profile], list[str]]:
    """The profiles, and a warning for each damaged one. It is an error if nothing else is there."""
    profiles, problems = [], []
    for path in paths:
        try:
            profiles.append(read(path))
        except InputError as error:
            problems.append(str(error))
    if not profiles:
        raise InputError("\n".join(problems))
    return profiles, [f"{problem}; this run is left out" for problem in problems]
