"""What the names of metrics and parameters mean: which is the time, a count, or the number of ranks."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

COUNTS = ("blocks", "visits", "bytes")
COUNT_NOUNS = {"blocks": "Blocks", "visits": "Calls", "bytes": "Bytes"}
IO_PER_RANK = ("bytes", "operations", "metadata_calls")  # of I/O, on the busiest rank; each also has a total_
THREAD_BLOCKS = "thread_blocks"  # of the busiest thread; there where the number of threads is a parameter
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
    return role_of(name) in COUNTS or name.lower().startswith("bytes_") or name == THREAD_BLOCKS


def names_ranks(parameter: str) -> bool:
    """Whether imported data means the number of ranks by this name."""
    return bool(
        re.fullmatch(r"p|np|(n|num|number_of|mpi)?_?(ranks|procs?|processes|tasks)", parameter.lower())
    )


def names_size(parameter: str) -> bool:
    pattern = r"[nmkxyzs]|n[xyz]|(\w+_)?size|(n|num)?_?(nodes|cores|threads|steps|iterations|elements|cells)"
    return bool(re.fullmatch(pattern, parameter.lower()))


def rank_parameter(parameters: Sequence[str]) -> str | None:
    return "p" if "p" in parameters else next(filter(names_ranks, parameters), None)
