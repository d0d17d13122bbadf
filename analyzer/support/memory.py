"""How much memory this machine offers, within any limit of a container or a batch job."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_GROUPS = Path("/sys/fs/cgroup")


def total() -> int:
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *(most for most, _ in _limits())])


def available() -> int:
    free = _figure(Path("/proc/meminfo"), "MemAvailable:") * 1024
    held = (
        (most, sum(_figure(group / "memory.stat", name) for name in ("anon", "shmem")))
        for most, group in _limits()
    )
    return min([free, *(most - used for most, used in held)])


def resident() -> int:
    """Of this process."""
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def _figure(path: Path, name: str) -> int:
    found = re.search(rf"(?m)^{name}\s+(\d+)", path.read_text())
    return int(found[1]) if found else 0


def control_groups() -> list[Path]:
    """This process's control group (version 2), and the groups around it."""
    own = Path(Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip())
    return [_GROUPS / each for each in (own, *own.parents)]


def _limits() -> Iterator[tuple[int, Path]]:
    for group in control_groups():
        with suppress(OSError, ValueError):  # it has no controller, or says `max`
            yield int((group / "memory.max").read_text()), group
