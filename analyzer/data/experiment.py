"""A call tree and one table of measurements: what every reader gives, and the modeler takes."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.critical_path import CriticalPath
from scalejudge.analyzer.data.examination import Examination
from scalejudge.analyzer.data.failures import FailedRun
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.data.regions import Region


@dataclass(frozen=True)
class RankTotals:
    """What each rank of one run did, indexed by rank."""

    hosts: tuple[str, ...]
    compute_time: Array
    mpi_time: Array
    blocks: Array
    peak_memory: Array  # bytes
    cpus: tuple[str, ...] = ()  # those that each rank was bound to, such as "0-3,8"; empty if unknown
    peak_allocated: Array | None = None  # bytes that the program's own code held at once
    run_delay: Array | None = None  # seconds for which it could have run, while other work had the processors
    emulation_memory: Array | None = None  # bytes that an emulated rank cost this machine


@dataclass(frozen=True)
class Setup:
    """What a run ran on. A text is empty where it is unknown."""

    mpi_library: str = ""
    cpu: str = ""
    job: str = ""
    environment: tuple[tuple[str, str], ...] = ()  # the variables that tune MPI and OpenMP, sorted


class Spread(NamedTuple):
    """Over ranks."""

    least: float
    total: float
    most: float


@dataclass(frozen=True)
class Run:
    """One execution, or one repetition of a point in imported data."""

    origin: str  # the file, for messages
    point: dict[str, float]
    oversubscribed: bool = False
    command: tuple[str, ...] = ()
    wall_time: float | None = None  # slowest rank, without MPI start-up
    ranks: RankTotals | None = None
    simulated: bool = False  # its times are SimGrid's
    threads: int = 1  # the most that ran at once on a rank
    setup: Setup = Setup()
    # What each probe that rank 0 ran has seen, or None if that was not one value. None if none was recorded.
    probes: dict[int, float | None] | None = None
    path: CriticalPath | None = None
    path_failure: str | None = None  # why the logical clock was on, yet gave no path
    peaks: dict[str, dict[str, Spread]] = field(default_factory=dict)  # by name, then by region id
    emulated: bool = False  # its ranks took turns, so it is oversubscribed too


@dataclass(frozen=True)
class Metric:
    """Arrays of regions by runs: exclusive, summed over visits, NaN where a run lacks the region.

    The statistics are over ranks; formats without ranks give `maximum` alone.
    """

    maximum: Array
    mean: Array | None = None
    minimum: Array | None = None
    busiest_rank: Array | None = None


@dataclass(frozen=True)
class LoopCounts:
    """One loop of one region. Arrays hold a value a run: the maximum over ranks, or NaN."""

    region: int  # index into Experiment.regions
    number: int  # among the region's loops
    parent: int | None  # `number` of the enclosing loop
    line: int
    entries: Array
    trips: Array  # summed over all entries


@dataclass(frozen=True)
class RecordedSizes:
    """Of one region. Arrays of sizes by runs, over each rank's largest value; NaN where no rank saw it."""

    mean: Array
    maximum: Array


@dataclass
class Experiment:
    """Runs of one program. Its own profiles have the metrics time, blocks, visits and bytes."""

    parameters: tuple[str, ...]
    runs: list[Run]
    regions: list[Region]  # callers before callees
    metrics: dict[str, Metric]
    loops: list[LoopCounts] = field(default_factory=list)
    summaries: tuple[str, ...] = ()  # encoded module summaries of the build that ran
    warnings: list[str] = field(default_factory=list)
    binds: tuple[str, ...] = ()  # what `run --bind` recorded
    io: Experiment | None = None  # what Darshan logs of the same campaign hold
    is_one_program: bool = True  # if not, the summaries name the regions, but are true of one size only
    failed_runs: list[FailedRun] = field(default_factory=list)  # that a study left in the same folder
    examination: Examination | None = None  # its target runs
    sizes: dict[str, RecordedSizes] = field(default_factory=dict)  # by region id

    @property
    def thread_parameter(self) -> str | None:
        """The one that varies with the number of threads: those that OpenMP was given, or those that ran."""

        def counts(run: Run) -> set[float]:
            given = dict(run.setup.environment).get("OMP_NUM_THREADS", "")
            return {run.threads, run.threads - 1 or 1, *([int(given)] if given.isdecimal() else [])}

        varied = (name for name in self.parameters if len({run.point[name] for run in self.runs}) > 1)
        return next(
            (n for n in varied if n != RANKS and all(run.point[n] in counts(run) for run in self.runs)), None
        )

    def without_io(self) -> Experiment:
        """For an analysis whose regions must all be rows of this experiment."""
        return replace(self, io=None)

    def values(self) -> dict[str, list[float]]:
        return {name: sorted({float(run.point[name]) for run in self.runs}) for name in self.parameters}

    def points(self) -> Array:
        """Runs by parameters."""
        rows = [[run.point[name] for name in self.parameters] for run in self.runs]
        return np.array(rows, dtype=np.float64).reshape(len(self.runs), len(self.parameters))
