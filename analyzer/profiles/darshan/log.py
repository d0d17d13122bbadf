"""A Darshan log as both readers give it: the job, and a table of counters for each module."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Indices = NDArray[np.int64]

ALL_RANKS = -1  # the rank of a record that sums a file over every rank
COUNTED = ("POSIX", "MPI-IO", "STDIO", "H5F", "H5D")
TRACED = ("DXT_POSIX", "DXT_MPIIO")
# The upper ends of the bins of request sizes, in bytes, each inclusive.
BINS = {
    "0_100": 100, "100_1K": 1 << 10, "1K_10K": 10 << 10, "10K_100K": 100 << 10, "100K_1M": 1 << 20,
    "1M_4M": 4 << 20, "4M_10M": 10 << 20, "10M_100M": 100 << 20, "100M_1G": 1 << 30, "1G_PLUS": np.inf,
}  # fmt: skip
MAX_RANKS = 1 << 25
_WRAP = 1 << 29  # a smaller shortfall is a request that ended early


def counter_name(spelled: str) -> str:
    """Without the module's prefix, so that all modules share one vocabulary."""
    return spelled.partition("_")[2].replace("_AGG_", "_")


@dataclass(frozen=True)
class Records:
    """One row for each file and rank."""

    files: Indices  # positions in Log.names
    ranks: Indices
    counters: dict[str, Array]

    def __getitem__(self, name: str) -> Array:
        """Zero where the module has no such counter, or Darshan could not tell and wrote -1."""
        values = self.counters.get(name)
        if values is None:
            return np.zeros(len(self.files))
        return np.where(np.isfinite(values) & (values > 0), values, 0.0)


class LustreExtent(NamedTuple):
    """A part of a file that Lustre stripes in one way."""

    start: int
    end: int  # -1: to the end of the file
    stripe_size: int
    targets: tuple[int, ...]  # OSTs


@dataclass
class Log:
    path: str
    ranks: int
    run_time: float
    command: str = ""
    job: str = ""
    names: list[str] = field(default_factory=list)  # of files, and of HDF5 datasets
    modules: dict[str, Records] = field(default_factory=dict)
    layouts: dict[int, tuple[LustreExtent, ...]] = field(default_factory=dict)  # by file
    targets: int | None = None  # OSTs in the file system, which only older text logs tell
    partial: list[str] = field(default_factory=list)  # modules that ran out of room
    unread: list[str] = field(default_factory=list)  # modules with data that is not looked at
    warnings: list[str] = field(default_factory=list)
    _positions: dict[str, int] = field(default_factory=dict, repr=False)

    def file(self, identity: str, name: str) -> int:
        if identity not in self._positions:
            self._positions[identity] = len(self.names)
            self.names.append(name)
        return self._positions[identity]

    @property
    def wrapped(self) -> list[str]:
        """The counters of bytes that overflowed: they are negative, or less than their requests must hold."""
        found = []
        for module, records in self.modules.items():
            for verb, name in (("READ", "BYTES_READ"), ("WRITE", "BYTES_WRITTEN")):
                edges = zip(list(BINS)[1:], BINS.values(), strict=False)
                least = sum(records[f"SIZE_{verb}_{larger}"] * edge for larger, edge in edges)
                moved = records.counters.get(name)
                if moved is not None and ((moved < -1) | ((moved >= 0) & (moved + _WRAP <= least))).any():
                    found.append(f"{module}'s {name}")
        return found

    def records(self, module: str) -> Records:
        return self.modules.get(module) or Records(np.zeros(0, np.int64), np.zeros(0, np.int64), {})
