"""Starts one job with mpirun, and ends all of it on a time-out or an interrupt."""

from __future__ import annotations

import os
import shlex
import shutil
import signal
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from scalejudge.analyzer.campaign.grid import Job
from scalejudge.analyzer.errors import InputError
from scalejudge.analyzer.settings import setting
from scalejudge.instrument.toolchain import INSTALL_MPI

GRACE_SECONDS = 5


@dataclass(frozen=True)
class Mpirun:
    command: tuple[str, ...]
    is_open_mpi: bool

    @classmethod
    def find(cls, chosen: str | None = None) -> Mpirun:
        """The setting `mpirun`, with any options; else the one beside the MPI wrapper, or on PATH."""
        try:
            words = shlex.split(setting("mpirun", chosen) or "")
        except ValueError as error:
            raise InputError(f"the mpirun setting is not a command: {error}") from None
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
        return cls((program, *words[1:]), "Open MPI" in version.stdout or "OpenRTE" in version.stdout)

    def run(self, job: Job, variables: dict[str, str], log: Path, timeout: float | None) -> str | None:
        """Why the job failed, or None."""
        # Unless told otherwise, every rank's OpenMP would take all the cores.
        variables = {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", "1"), **variables}
        options = []
        if self.is_open_mpi:
            options = ["--oversubscribe", *(word for name in variables for word in ("-x", name))]
            options += ["--allow-run-as-root"] if os.geteuid() == 0 else []
        with open(log, "wb") as output:
            process = subprocess.Popen(
                [*self.command, *options, "-n", str(job.ranks), *job.command],
                env={**os.environ, **variables},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            try:
                status = process.wait(timeout)
            except subprocess.TimeoutExpired:
                return f"timed out after {timeout:g} s"
            finally:
                _stop(process)
        return (
            None if status == 0 else f"exit status {status}" if status > 0 else f"killed by signal {-status}"
        )


def _stop(process: subprocess.Popen[bytes]) -> None:
    """mpirun ends its ranks when asked, but not when killed; so ask first."""
    for request in (signal.SIGTERM, signal.SIGKILL):
        if process.poll() is None:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, request)
                process.wait(GRACE_SECONDS)
