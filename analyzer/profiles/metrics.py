"""Which metric of an experiment is the time, and which are counts."""

from __future__ import annotations

import re
from collections.abc import Iterable

COUNTS = ("blocks", "visits", "bytes")
_NAMES = {
    "time": (
        "time", "runtime", "walltime", "wallclock", "wallclocktime", "elapsed", "elapsedtime",
        "executiontime", "seconds", "duration", "times",
    ),
    "blocks": ("blocks", "basicblocks"),
    "visits": ("visits", "calls", "ncalls"),
    "bytes": ("bytes",),
}  # fmt: skip


def _bare(name: str) -> str:
    return re.sub(r"\(s(ec)?\)|\[s(ec)?\]|_s(ec|econds)?$|[^a-z]", "", name.lower())


def role_of(name: str) -> str | None:
    return next((role for role, names in _NAMES.items() if _bare(name) in names), None)


def roles(names: Iterable[str]) -> dict[str, str]:
    """The metric that plays each role. One that bears the role's very name goes first."""
    found: dict[str, str] = {}
    for name in sorted(names, key=lambda name: name not in _NAMES):
        if role := role_of(name):
            found.setdefault(role, name)
    return found


def is_count(name: str) -> bool:
    """Whether a metric repeats exactly from run to run."""
    return role_of(name) in COUNTS or name.lower().startswith("bytes_")
