"""How the job used each file, through each layer."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scalejudge.analyzer.profiles.darshan.log import ALL_RANKS, BINS, Array, Log, Records
from scalejudge.analyzer.support.units import MIB

_REQUEST_WEIGHT = 256 << 10  # a request's fixed cost, as the bytes that would take as long
_SMALL_BINS = 4  # those wholly below 1 MiB
_LEAST_SECONDS, _LEAST_RUN_SHARE = 0.1, 0.01
_STREAMS = ("<STDIN>", "<STDOUT>", "<STDERR>")
_METADATA = ("STATS", "SEEKS", "RENAME_SOURCES", "INDEP_OPENS", "COLL_OPENS")


class Direction(NamedTuple):
    name: str  # as in the counters
    done: str

    @property
    def verb(self) -> str:
        return self.name.lower()


READ, WRITE = Direction("READ", "READ"), Direction("WRITE", "WRITTEN")
DIRECTIONS = (READ, WRITE)


def ratio(above: Array, below: Array) -> Array:
    """Zero where nothing is below."""
    return np.asarray(np.divide(above, below, out=np.zeros(len(below)), where=below > 0))


class Layer:
    """One module. Its arrays have a value for each name in the log, summed over ranks."""

    def __init__(self, log: Log, *modules: str) -> None:
        self.module = next((module for module in modules if module in log.modules), modules[0])
        self.records: Records = log.records(self.module)
        self._count, self._ranks = len(log.names), log.ranks
        self.is_summed = self.records.ranks == ALL_RANKS

    def __getitem__(self, counter: str) -> Array:
        return self.summed(self.records[counter])

    def summed(self, values: Array) -> Array:
        return np.bincount(self.records.files, values, self._count).astype(float)

    def greatest(self, values: Array) -> Array:
        found = np.zeros(self._count)
        np.maximum.at(found, self.records.files, values)
        return found

    @cached_property
    def has(self) -> Array:
        return self.greatest(np.ones(len(self.records.files)))

    def record_requests(self, way: Direction) -> Array:
        kinds = ("", "INDEP_", "COLL_", "SPLIT_", "NB_")
        return np.asarray(sum(self.records[f"{kind}{way.name}S"] for kind in kinds))

    def requests(self, way: Direction) -> Array:
        return self.summed(self.record_requests(way))

    def bytes(self, way: Direction) -> Array:
        return self[f"BYTES_{way.done}"]

    def seconds(self, way: Direction) -> Array:
        return self[f"F_{way.name}_TIME"]

    def extent(self, way: Direction) -> Array:
        return self.greatest(self.records[f"MAX_BYTE_{way.done}"]) + 1

    @property
    def record_metadata(self) -> Array:
        return np.asarray(sum((self.records[counter] for counter in _METADATA), self.record_opens))

    @property
    def record_opens(self) -> Array:
        """Darshan counts fileno, dup and fdopen among the opens, though they reach no file system."""
        local = sum(self.records[counter] for counter in ("FILENOS", "DUPS", "FDOPENS"))
        return np.maximum(self.records["OPENS"] - local, 0)

    @cached_property
    def may_append(self) -> NDArray[np.bool_]:
        """Darshan starts at offset 0 after every open, so appended pieces look like one that is rewritten."""
        written, extent = self.bytes(WRITE), self.extent(WRITE)
        return np.asarray((written > extent) & (written <= extent * self.summed(self.record_opens)))

    @cached_property
    def record_bytes(self) -> Array:
        return self.records["BYTES_READ"] + self.records["BYTES_WRITTEN"]

    @cached_property
    def record_seconds(self) -> Array:
        return self.records["F_READ_TIME"] + self.records["F_WRITE_TIME"] + self.records["F_META_TIME"]

    @cached_property
    def moved(self) -> Array:
        return self.summed(self.record_bytes)

    @cached_property
    def record_busiest_bytes(self) -> Array:
        """Of a record that sums all ranks, only the fastest and the slowest are known."""
        known = np.maximum(self.records["SLOWEST_RANK_BYTES"], self.records["FASTEST_RANK_BYTES"])
        within = np.clip(known, self.record_bytes / self._ranks, self.record_bytes)
        return np.where(self.is_summed, within, self.record_bytes)

    @cached_property
    def sharers(self) -> Array:
        """How many ranks as busy as the busiest would have moved the file's bytes."""
        return ratio(self.moved, self.greatest(self.record_busiest_bytes))

    @cached_property
    def openers(self) -> Array:
        return self.summed(np.where(self.is_summed, self._ranks, 1.0))

    def by_rank(self, values: Array, on_slowest: Array, rows: Array | None = None) -> Array:
        """A summed record gives its slowest rank `on_slowest`, and the others equal parts of the rest."""
        ranks, weights = self._ranks, np.ones(len(values)) if rows is None else rows
        own = np.where(self.is_summed, np.clip(on_slowest, 0, values), values) * weights
        rest = (values * weights - own) / max(ranks - 1, 1)
        holder = np.where(
            self.is_summed, np.minimum(self.records["SLOWEST_RANK"], ranks - 1), self.records.ranks
        )
        return np.asarray(np.bincount(holder.astype(np.int64), own - rest, ranks) + rest.sum(), float)

    def histogram(self, way: Direction) -> list[Array]:
        return [self[f"SIZE_{way.name}_{name}"] for name in BINS]

    def common_sizes(self) -> list[tuple[Array, Array]]:
        """By record: sizes, with how often a read or a write had each."""
        return [(self.records[f"ACCESS{n}_ACCESS"], self.records[f"ACCESS{n}_COUNT"]) for n in range(1, 5)]

    def small(self, way: Direction) -> tuple[Array, Array]:
        """The requests below 1 MiB, and their bytes. Darshan bins those of exactly 1 MiB with them."""
        counts, edges, moved = self.histogram(way), list(BINS.values()), self.bytes(way)
        last, lowest = counts[_SMALL_BINS], edges[_SMALL_BINS - 1]
        known = self.summed(np.asarray(sum(count * (size == MIB) for size, count in self.common_sizes())))
        exact = np.clip(np.minimum(known, np.ceil((moved - last * lowest) / (MIB - lowest))), 0, last)
        small = np.asarray(sum(counts[:_SMALL_BINS])) + last - exact
        at_most = sum(count * edge for count, edge in zip(counts[:_SMALL_BINS], edges, strict=False))
        others = exact * MIB + sum(
            count * edge for count, edge in zip(counts[_SMALL_BINS + 1 :], edges[_SMALL_BINS:], strict=False)
        )
        return small, np.clip(moved - others, 0, at_most + (last - exact) * MIB)

    def overhead(self, way: Direction, requests: Array) -> Array:
        """The part of each file's time that is the fixed cost of so many of its requests."""
        whole = self.requests(way) * _REQUEST_WEIGHT + self.bytes(way)
        return ratio(requests * _REQUEST_WEIGHT, whole).clip(0, 1)


class Usage:
    def __init__(self, log: Log) -> None:
        self.log = log
        self.posix, self.mpi = Layer(log, "POSIX", "DXT_POSIX"), Layer(log, "MPI-IO", "DXT_MPIIO")
        self.stdio = Layer(log, "STDIO")
        self.is_file = np.array([name not in _STREAMS for name in log.names], bool)

    def _waited(self, counter: str) -> Array:
        """MPI-IO calls POSIX, and keeps all ranks waiting while a few of them do."""
        return np.maximum(self.posix[counter], self.mpi[counter])

    def seconds(self, way: Direction) -> Array:
        return self._waited(f"F_{way.name}_TIME")

    def posix_seconds(self, way: Direction) -> Array:
        """The wait for what POSIX recorded: a partial log may lack a file's aggregators."""
        covered = ratio(self.posix.bytes(way), self.bytes(way))
        return np.maximum(self.seconds(way) * covered, self.posix.seconds(way))

    @cached_property
    def lengths(self) -> Array:
        """As far as each file was read or written."""
        ends = [layer.extent(way) for layer in (self.posix, self.stdio) for way in DIRECTIONS]
        ends += [layer.bytes(WRITE) * layer.may_append for layer in (self.posix, self.stdio)]
        known = np.maximum.reduce(ends)
        return np.where(known > 1, known, self.moved + self.stdio.moved)

    @cached_property
    def is_small_input(self) -> NDArray[np.bool_]:
        """Such as scripts and settings, which no parallel library would read faster."""
        return np.asarray((self.lengths < MIB) & (self.bytes(WRITE) + self.stdio.bytes(WRITE) == 0))

    def bytes(self, way: Direction) -> Array:
        return np.maximum(self.posix.bytes(way), self.mpi.bytes(way))

    @cached_property
    def transfer_seconds(self) -> Array:
        return self.seconds(READ) + self.seconds(WRITE)

    @cached_property
    def moved(self) -> Array:
        return self.bytes(READ) + self.bytes(WRITE)

    @cached_property
    def metadata_seconds(self) -> Array:
        """HDF5's own time for a file counts only where it can hold no reads or writes."""
        in_hdf5 = Layer(self.log, "H5F")["F_META_TIME"] * (self.moved == 0)
        return np.asarray(np.maximum(self._waited("F_META_TIME"), in_hdf5) + self.stdio["F_META_TIME"])

    @cached_property
    def streamed_seconds(self) -> Array:
        return self.stdio.seconds(READ) + self.stdio.seconds(WRITE)

    @cached_property
    def total_seconds(self) -> float:
        return float((self.transfer_seconds + self.metadata_seconds + self.streamed_seconds).sum())

    @property
    def notable_seconds(self) -> float:
        """A rank's delay from which the run is said to be held up."""
        return max(_LEAST_SECONDS, _LEAST_RUN_SHARE * self.log.run_time)

    @cached_property
    def total_bytes(self) -> float:
        return float(self.moved.sum() + self.stdio.moved.sum())

    @cached_property
    def ranks(self) -> Array:
        """Those that opened each file."""
        return np.maximum(np.maximum(self.posix.openers, self.mpi.openers), self.stdio.openers)

    def collective(self) -> Array:
        """The part of each file's bytes that collective calls moved."""
        parts = (self.collective_share(way) * self.mpi.bytes(way) for way in DIRECTIONS)
        return ratio(np.asarray(sum(parts)), self.mpi.moved)

    def independent(self, way: Direction) -> Array:
        return self.mpi[f"INDEP_{way.name}S"]

    def maybe_collective(self, way: Direction) -> Array:
        """Non-blocking calls of both kinds share a counter. A collective need not merge its requests."""
        return self.mpi[f"NB_{way.name}S"]

    def collective_share(self, way: Direction) -> Array:
        """Of the bytes. Darshan only counts each kind, so collective calls are taken for the largest."""
        if self.mpi.module != "MPI-IO":  # a trace does not tell, so no fault is found
            return self.mpi.has
        left = self.mpi[f"COLL_{way.name}S"] + self.mpi[f"SPLIT_{way.name}S"] + self.maybe_collective(way)
        collective, whole = np.zeros(len(left)), np.zeros(len(left))
        for counts, edge in reversed(list(zip(self.mpi.histogram(way), BINS.values(), strict=True))):
            taken, size = np.minimum(left, counts), min(edge, 4 << 30)
            left, collective, whole = left - taken, collective + taken * size, whole + counts * size
        by_calls = 1 - ratio(self.independent(way), self.mpi.requests(way))
        return np.where(whole > 0, ratio(collective, whole), by_calls * (self.mpi.requests(way) > 0))
