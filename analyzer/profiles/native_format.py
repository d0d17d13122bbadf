"""The format of the profiles that the built-in runtime writes.

Version 1 is JSON with these fields:

- `format`, `version`: `scalejudge-profile`, and 1.
- `ranks`, `threads`: the number of ranks; the most threads that were in a region at once on any of them.
- `simulated`: whether the times are SimGrid's.
- `emulated`: there, and true, if the ranks took turns in the emulator. Such a run is `oversubscribed`,
  and each rank has `emulation_memory`: the bytes that it cost the machine, where most pages are shared.
- `oversubscribed`: whether some host ran more threads than the processors that they could use.
- `wall_time`: seconds on the slowest rank, without `MPI_Init` and `MPI_Finalize`.
- `parameters`, `bind`, `command`: `SCALEJUDGE_PARAMS`, `SCALEJUDGE_BIND` and the command line, as rank 0
  had them.
- `setup`: `mpi_library`, `cpu`, `job`, and `environment`: the variables that tune MPI and OpenMP, from a
  list in `instrument/runtime/setup.c`.
- `regions[]`: `parent` (an earlier position, or -1), `kind` (`function`, `mpi`, `library`, or `brief` for
  an untimed function), `key`, `time`, `visits`, `bytes`, `blocks`, `thread_blocks`, `loops[]` with
  `entries` and `trips`, and any `peaks` (by name, for limits) and `waits` (by measure: `[waited, delay,
  serialised ranks]`). Any `sizes[]` follow those of the region's summary and then of its OpenMP parts. Each
  is `[ranks that saw it, sum, maximum]` of the largest value on each rank.
- `per_rank[]`: `host`, `cpus` (those that it may run on), `compute_time`, `mpi_time`, `blocks`,
  `peak_memory` (resident) and `peak_allocated` in bytes, and `run_delay`: the seconds for which it waited
  for a processor. A profile may lack the last two.
- `clock`: if it was on: `[path, busiest rank]` in each measure, `events`, `unmatched`, and `replayed`
  (`[blocks replayed, executed]`); or a `failure`.
- `probes`: by probe number, the bits of the double that it saw, in hex; null where that varied. A profile
  may lack it.
- `summaries[]`: the summary of every source file in the program.

Each measurement of a region is `[minimum, sum, maximum, busiest rank]` over ranks, and a rank that never
ran it counts as zero. A `key` is a linkage name, with `@file` for a static function. A region's `id` is a
hash of the keys along its path. Two profiles are of one build if their summaries are the same.
"""

from __future__ import annotations

from typing import Literal

from msgspec import Struct, field

from scalejudge.analyzer.support.schemas import NonNegative

OverAllRanks = tuple[NonNegative, NonNegative, NonNegative, NonNegative]
Pair = tuple[NonNegative, NonNegative]
WaitState = tuple[
    NonNegative, float, NonNegative
]  # waited, delay (which may be negative), and the ranks that were serialised


# A profile has many of these, and none is part of a cycle, so the garbage collector need not track them.
class StoredLoop(Struct, gc=False):
    entries: OverAllRanks
    trips: OverAllRanks


class StoredRegion(Struct, gc=False):
    parent: int
    kind: Literal["function", "mpi", "library", "brief"]
    key: str
    time: OverAllRanks
    visits: OverAllRanks
    bytes: OverAllRanks
    blocks: OverAllRanks
    loops: list[StoredLoop]
    thread_blocks: OverAllRanks | None = None
    peaks: dict[str, OverAllRanks] | None = None
    waits: dict[str, WaitState] | None = None
    sizes: list[tuple[NonNegative, float, float]] = field(default_factory=list)


class StoredRank(Struct, gc=False):
    compute_time: NonNegative
    mpi_time: NonNegative
    blocks: NonNegative
    peak_memory: NonNegative
    host: str = ""
    cpus: str = ""
    peak_allocated: NonNegative | None = None
    run_delay: NonNegative | None = None
    emulation_memory: NonNegative | None = None


class StoredSetup(Struct):
    mpi_library: str = ""
    cpu: str = ""
    job: str = ""
    environment: dict[str, str] = field(default_factory=dict)


class StoredClock(Struct):
    """One that ran to its end."""

    blocks: Pair
    rounds: Pair
    hops: Pair
    calls: Pair
    bytes: Pair
    replayed: Pair
    unmatched: int


class StoredProfile(Struct):
    ranks: int
    threads: int
    oversubscribed: bool
    wall_time: NonNegative
    parameters: str
    bind: str
    command: list[str]
    regions: list[StoredRegion]
    per_rank: list[StoredRank]
    summaries: list[str]
    simulated: bool = False
    emulated: bool = False
    setup: StoredSetup = field(default_factory=StoredSetup)
    clock: dict[str, object] = field(default_factory=dict)  # a StoredClock, or its failure
    probes: dict[str, str | None] | None = None
