"""Starts one job with mpirun."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.processes import Failure, Surroundings, execute
from scalejudge.analyzer.support.settings import setting
from scalejudge.instrument.toolchain import INSTALL_MPI

_KILL_DELAY = "OMPI_MCA_odls_base_sigkill_timeout"


class MpiJob(Protocol):
    @property
    def command(self) -> tuple[str, ...]: ...
    @property
    def ranks(self) -> int: ...
    @property
    def threads(self) -> int | None: ...
    @property
    def surroundings(self) -> Surroundings: ...


def setting_words(name: str, chosen: str | None) -> list[str]:
    """A setting that holds a command or options, split as a shell would split it."""
    try:
        return shlex.split(setting(name, chosen) or "")
    except ValueError as error:
        raise InputError(f"the {name} setting is not a command line: {error}") from None


@dataclass(frozen=True)
class Mpirun:
    command: tuple[str, ...]
    is_open_mpi: bool

    @classmethod
    def find(cls, chosen: str | None = None) -> Mpirun:
        """The setting `mpirun`, with any options; else the one beside the MPI wrapper, or on PATH."""
        words = setting_words("mpirun", chosen)
        wrapper = Path(shutil.which(setting("mpi") or "mpicc") or "mpicc")
        beside = wrapper.with_name("mpirun" + "".join(wrapper.suffixes[-1:]))
        names = words[:1] or [str(beside), "mpirun", "mpiexec"]
        program = next(filter(None, map(shutil.which, names)), None)
        if program is None:
            raise InputError(
                f"{words[0] if words else 'mpirun'} was not found. Install MPI with: {INSTALL_MPI}"
            )
        version = subprocess.run(
            [program, "--version"], capture_output=True, text=True, stdin=subprocess.DEVNULL
        )
        return cls(
            (os.path.abspath(program), *words[1:]),
            "Open MPI" in version.stdout or "OpenRTE" in version.stdout,
        )

    def words(self, job: MpiJob, variables: Iterable[str]) -> list[str]:
        """`variables` names those that every rank must see."""
        options = []
        if self.is_open_mpi:
            options = ["--oversubscribe", *(word for name in variables for word in ("-x", name))]
            # Left alone, Open MPI binds a rank of a small job to one core, with all its threads.
            is_placed = any(re.search("bind|map-by", word) for word in self.command[1:])
            options += ["--bind-to", "none"] if job.threads and not is_placed else []
            options += ["--allow-run-as-root"] if os.geteuid() == 0 else []
        return [*self.command, *options, "-n", str(job.ranks), *job.command]

    def run(
        self,
        job: MpiJob,
        variables: dict[str, str],
        log: Path,
        timeout: float | None,
        folder: Path | None = None,
    ) -> Failure | None:
        variables = with_threads(variables)
        # Open MPI would linger for seconds over an ended job, into the time of the next one.
        prompt = {_KILL_DELAY: os.environ.get(_KILL_DELAY, "0")} if self.is_open_mpi else {}
        return execute(self.words(job, variables), variables | prompt, log, timeout, folder, job.surroundings)


def with_threads(variables: dict[str, str]) -> dict[str, str]:
    """Unless told otherwise, every rank's OpenMP would take all the cores."""
    return {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", "1"), **variables}
