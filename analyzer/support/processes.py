"""The one way to start a child with all its descendants as a group, and to end them."""

from __future__ import annotations

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

Process = subprocess.Popen[bytes]
_GRACE_SECONDS, _SERVER_GRACE_SECONDS = 5, 20  # a server has a model to unload
_PR_SET_PDEATHSIG = 1
TIMED_OUT = "timed out"


@contextmanager
def process_group(
    words: Sequence[str],
    variables: Mapping[str, str],
    output: IO[bytes],
    folder: Path | None = None,
    is_server: bool = False,
) -> Iterator[Process]:
    """The process has ended when the block is left, whatever the reason.

    It is also asked to end if this process is killed outright. A server leaves no worker behind, so a GPU is
    freed.
    """
    prctl = ctypes.CDLL(None).prctl
    process = subprocess.Popen(
        words,
        cwd=folder,
        env={**os.environ, **variables},
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=subprocess.STDOUT,
        start_new_session=True,
        preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM),
    )
    try:
        yield process
    finally:
        # mpirun ends its ranks when asked, but not when killed; so ask first.
        for request in (signal.SIGTERM, signal.SIGKILL):
            if process.poll() is None:
                signal_group(process, request)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_SERVER_GRACE_SECONDS if is_server else _GRACE_SECONDS)
        if is_server:
            signal_group(process, signal.SIGKILL)


def signal_group(process: Process, request: signal.Signals = signal.SIGTERM) -> None:
    """Does not wait, so it serves a thread that did not start the group."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, request)


def execute(
    words: Sequence[str],
    variables: Mapping[str, str],
    log: Path,
    timeout: float | None,
    folder: Path | None = None,
) -> str | None:
    """Why the command failed, or None."""
    with open(log, "wb") as output, process_group(words, variables, output, folder) as process:
        try:
            status = process.wait(timeout)
        except subprocess.TimeoutExpired:
            return f"{TIMED_OUT} after {timeout:g} s"
    return None if status == 0 else f"exit status {status}" if status > 0 else f"killed by signal {-status}"


def with_wrappers() -> dict[str, str]:
    """A PATH that finds them. They lie beside this Python, whose environment need not be active."""
    return {"PATH": os.pathsep.join([os.environ.get("PATH", os.defpath), os.path.dirname(sys.executable)])}
