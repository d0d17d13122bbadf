"""Starts one job under the emulator (instrument/emulator), and reads what it reports."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from scalejudge.analyzer.campaign.folder import summaries_of
from scalejudge.analyzer.data import binaries
from scalejudge.analyzer.data.jobs import Job
from scalejudge.analyzer.data.program import link
from scalejudge.analyzer.data.regions import Region
from scalejudge.analyzer.support import machine
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.mpirun import with_threads
from scalejudge.analyzer.support.processes import Failure, Waiting, execute
from scalejudge.analyzer.support.settings import setup_errors
from scalejudge.instrument.emulator.library import library_for
from scalejudge.instrument.toolchain import find_mpi

_MPI_LIBRARY = re.compile(r"lib(mpi|mpich)\.so")
# The bytes from which a send waits for its receive, within one host.
_EAGER_LIMITS = {"libmpi.so.40": 4 << 10}
_USUAL_EAGER_LIMIT = 16 << 10
# The real MPI has one rank, so it needs no daemon and no network. Whatever it loads, every rank pays for.
_ONE_RANK_ALONE = {
    "OMPI_MCA_ess_singleton_isolated": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self",
    "OMPI_MCA_coll": "self,basic,libnbc",
    "OMPI_MCA_osc": "sm",
    "OMPI_MCA_io_ompio_priority": "0",
    "OMPI_MCA_sharedfp": "lockedfile",
    "PMIX_MCA_gds": "hash",
    "UCX_TLS": "self",
    "HWLOC_COMPONENTS": "-gl,-opencl,-pci,-linuxio",
    "HWLOC_PLUGINS_PATH": os.devnull,
}
# With these, MPI would look for the other ranks of a batch job.
_OF_A_LAUNCHER = re.compile(
    r"PMIX?_(RANK|SIZE|FD|PORT|NAMESPACE|SERVER_\w+)|SLURM_STEP_?ID|OMPI_COMM_WORLD_\w+"
)


def _mpi_libraries(path: Path) -> set[str]:
    return set(filter(_MPI_LIBRARY.match, binaries.dependencies(path)[0]))


@dataclass(frozen=True)
class Emulator:
    library: Path
    ranks_per_host: int
    # By the keys of a call path: the bytes from which its sends wait, whatever the eager limit.
    waiting_sends: Mapping[tuple[str, ...], int] = field(default_factory=dict)

    @classmethod
    def find(cls, command: Sequence[str], ranks_per_host: int, scratch: str) -> Emulator:
        with setup_errors():
            mpi = find_mpi("c")
            if mpi.is_simulated:
                raise InputError("the emulator needs a real MPI, and SCALEJUDGE_MPI names SimGrid")
            library = _for_preloading(library_for(mpi, scratch), scratch)
        for program in filter(None, map(shutil.which, command)):
            if other := _mpi_libraries(Path(program)) - _mpi_libraries(library):
                raise InputError(
                    f"{program} was built with another MPI ({min(other)}) than {mpi.wrapper};"
                    " name its mpicc in SCALEJUDGE_MPI"
                )
        return cls(library, ranks_per_host)

    @property
    def eager_limit(self) -> int:
        limits = (_EAGER_LIMITS.get(name, _USUAL_EAGER_LIMIT) for name in _mpi_libraries(self.library))
        return next(limits, _USUAL_EAGER_LIMIT)

    def variables(self, ranks: int) -> dict[str, str]:
        return {
            **_ONE_RANK_ALONE,
            "LD_PRELOAD": " ".join([*os.environ.get("LD_PRELOAD", "").split(), str(self.library)]),
            "SCALEJUDGE_EMULATOR_RANKS": str(ranks),
            "SCALEJUDGE_EMULATOR_RANKS_PER_HOST": str(self.ranks_per_host),
            "SCALEJUDGE_EMULATOR_EAGER_LIMIT": str(self.eager_limit),
        }

    def run(
        self,
        job: Job,
        variables: dict[str, str],
        log: Path,
        timeout: float | None,
        folder: Path | None = None,
    ) -> Failure | None:
        needed = job.ranks * (job.threads or 1)
        if needed > (spare := machine.spare_processes()):
            return Failure(
                "memory", f"it needs {needed:,} processes and threads, and {spare:,} may be started"
            )
        failure, report = self.start(job, variables, log, timeout, folder)
        return _outcome(failure, report, job)

    def start(
        self,
        job: Job,
        variables: dict[str, str],
        log: Path,
        timeout: float | None,
        folder: Path | None,
        also_preloaded: Sequence[Path] = (),
        prelude: str = "",
    ) -> tuple[Failure | None, list[list[str]]]:
        """Gives the fields of the emulator's report too.

        `prelude` is for the shell that starts the program.
        """
        with tempfile.TemporaryDirectory(prefix="scalejudge-", dir=variables.get("TMPDIR")) as scratch:
            report = Path(scratch, "report")
            own = self.variables(job.ranks) | {"SCALEJUDGE_EMULATOR_REPORT": str(report)}
            if self.waiting_sends:
                lines = ["\t".join([*keys, "", str(least)]) for keys, least in self.waiting_sends.items()]
                (listed := Path(scratch, "waiting-sends")).write_bytes(os.fsencode("\n".join(["", *lines])))
                own["SCALEJUDGE_EMULATOR_WAITING_SENDS"] = str(listed)
            # The real MPI is never finalized, so it leaves its files.
            own |= {"OMPI_MCA_orte_tmpdir_base": scratch, "PRTE_MCA_prte_tmpdir_base": scratch}
            preloaded = [
                own.pop("LD_PRELOAD"),
                *(str(_for_preloading(each, scratch)) for each in also_preloaded),
            ]
            # Through env, so that the library is not loaded into a sandbox's own program.
            unset = [f"--unset={name}" for name in os.environ if _OF_A_LAUNCHER.fullmatch(name)]
            words = [
                "env",
                *unset,
                f"LD_PRELOAD={' '.join(preloaded)}",
                "sh",
                "-c",
                f'{prelude}exec "$@"',
                "-",
            ]
            surroundings = job.surroundings._replace(guards_machine=True)
            failure = execute(
                [*words, *job.command], with_threads(variables) | own, log, timeout, folder, surroundings
            )
            lines = report.read_text(errors="replace").splitlines() if report.exists() else []
        return failure, [line.split("\t") for line in lines]


def _for_preloading(library: Path, scratch: str) -> Path:
    """A space or a colon would end its name in LD_PRELOAD."""
    return Path(shutil.copy(library, scratch)) if re.search(r"[\s:]", str(library)) else library


def _outcome(failure: Failure | None, report: list[list[str]], job: Job) -> Failure | None:
    """supervisor.c lists the lines of a report."""
    for kind, *fields in report:
        if kind == "lacks":
            return Failure("emulator", f"the emulator lacks {fields[0]}")
        if kind == "exhausted":
            return Failure("memory", f"the emulator ran out of {fields[0]}")
    if stuck := [fields for kind, *fields in report if kind in ("waits", "polls")]:
        waiting = tuple(_waiting(stuck, job))
        spins = any(kind == "polls" for kind, *_ in report)
        how = "for seconds, ranks only polled for what none had sent" if spins else "no rank can go on"
        return Failure("deadlock", f"{how}: {'; '.join(map(str, waiting[:3]))}", 0, waiting)
    if not report and not failure:
        return Failure("emulator", "the emulator saw no MPI_Init; is MPI linked statically?")
    return failure


def _waiting(stuck: list[list[str]], job: Job) -> Iterator[Waiting]:
    """Each kind of rank once. Those that have only come to their end are last."""
    counts, lowest = Counter[tuple[str, ...]](), dict[tuple[str, ...], int]()
    for rank, *position in stuck:
        counts[key := tuple(position)] += 1
        lowest[key] = min(lowest.get(key, job.ranks), int(rank))
    program = link(summaries) if (summaries := summaries_of(job.command)) else None
    for key in sorted(counts, key=lambda key: (key[-1] == "MPI_Finalize", lowest[key])):
        line, *keys, call = key
        region: Region | None = None
        for depth in range(1, len(keys) + 1) if program else ():
            assert program is not None
            region = program.region(tuple(keys[:depth]), "function", region)
        if region is None:
            yield Waiting(call, counts[key], lowest[key])
        else:
            yield Waiting(
                call,
                counts[key],
                lowest[key],
                region.file or "",
                int(line) or region.line or 0,
                region.callpath,
            )
