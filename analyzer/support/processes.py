"""Runs one job on this machine, and ends all of it on a time-out or an interrupt."""

from __future__ import annotations

import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

GRACE_SECONDS = 5


def with_threads(variables: dict[str, str]) -> dict[str, str]:
    """Unless told otherwise, every rank's OpenMP would take all the cores."""
    return {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", "1"), **variables}


def execute(words: Sequence[str], variables: dict[str, str], log: Path, timeout: float | None) -> str | None:
    """Why the command failed, or None."""
    with open(log, "wb") as output:
        process = subprocess.Popen(
            words,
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
            stop(process)
    return None if status == 0 else f"exit status {status}" if status > 0 else f"killed by signal {-status}"


def stop(process: subprocess.Popen[bytes], grace: float = GRACE_SECONDS) -> None:
    """mpirun ends its ranks when asked, but not when killed; so ask first."""
    for request in (signal.SIGTERM, signal.SIGKILL):
        if process.poll() is None:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, request)
                process.wait(grace)
