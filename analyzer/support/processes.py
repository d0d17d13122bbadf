"""The one way to start a child with all its descendants as a group, and to end them."""

from __future__ import annotations

import ctypes
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal, NamedTuple

from scalejudge.analyzer.support import memory, units

Process = subprocess.Popen[bytes]
_GRACE_SECONDS, _SERVER_GRACE_SECONDS = 5, 20  # a server has a model to unload
_PR_SET_PDEATHSIG = 1
_LOOK_SECONDS = 0.1  # between two looks at the machine
_SPARE_MEMORY, _SPARE_DISK = 0.05, 1 << 30  # what must stay free: a part; bytes
# The first four are the program's doing. The others are that of its build, of Slurm, of this machine's
# memory, disk or processes, of the emulator, or of a study whose time was up.
FailureKind = Literal[
    "exit",
    "crash",
    "timeout",
    "deadlock",
    "build",
    "refused",
    "scheduler",
    "memory",
    "emulator",
    "unfinished",
]


@dataclass(frozen=True)
class Waiting:
    """The ranks of a deadlock that wait in one place."""

    call: str
    ranks: int
    lowest_rank: int
    file: str = ""
    line: int = 0
    callpath: tuple[str, ...] = ()

    def __str__(self) -> str:
        who = f"rank {self.lowest_rank} waits"
        if self.ranks > 1:
            who = f"{self.ranks:,} ranks, from rank {self.lowest_rank}, wait"
        return f"{who} in {self.call}" + (
            f" at {os.path.basename(self.file)}:{self.line}" if self.file else ""
        )


class Failure(NamedTuple):
    kind: FailureKind
    cause: str
    status: int = 0  # of an exit
    waiting: tuple[Waiting, ...] = ()

    def __str__(self) -> str:
        return self.cause

    @classmethod
    def by_status(cls, status: int) -> Failure:
        return cls("exit", f"exit status {status}", status) if status > 0 else cls.by_signal(-status)

    @classmethod
    def by_signal(cls, number: int) -> Failure:
        return cls("crash", f"killed by signal {number:d} ({signal.strsignal(number)})")


class Surroundings(NamedTuple):
    standard_input: Path | None = None
    confinement: tuple[str, ...] = ()  # the words before the command that put it in a sandbox
    guards_machine: bool = False  # it is ended before the memory or the disk is full
    most_written: int | None = None  # bytes of the disk in the folder of its log, after which it is ended


PLAIN = Surroundings()


@contextmanager
def process_group(
    words: Sequence[str],
    variables: Mapping[str, str],
    output: IO[bytes],
    folder: Path | None = None,
    is_server: bool = False,
    surroundings: Surroundings = PLAIN,
) -> Iterator[Process]:
    """The process has ended when the block is left, whatever the reason.

    It is also asked to end if this process is killed outright. A server leaves no worker behind, so a GPU is
    freed.
    """
    prctl = ctypes.CDLL(None).prctl
    with open(surroundings.standard_input or os.devnull, "rb") as given:
        process = subprocess.Popen(
            [*surroundings.confinement, *words],
            cwd=folder,
            env={**os.environ, **variables},
            stdin=given,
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


class _Guard:
    """A machine that was already short gives half of what it had left."""

    def __init__(self, *folders: Path) -> None:
        self._spare_memory = min(_SPARE_MEMORY * memory.total(), memory.available() / 2)
        self._spare_disk = {each: min(_SPARE_DISK, shutil.disk_usage(each).free / 2) for each in folders}

    def running_out(self) -> str | None:
        if memory.available() < self._spare_memory:
            return "memory"
        is_full = any(shutil.disk_usage(folder).free < spare for folder, spare in self._spare_disk.items())
        return "disk" if is_full else None


def execute(
    words: Sequence[str],
    variables: Mapping[str, str],
    log: Path,
    timeout: float | None,
    folder: Path | None = None,
    surroundings: Surroundings = PLAIN,
) -> Failure | None:
    started = time.monotonic()
    guard = _Guard(folder or Path.cwd(), log.parent) if surroundings.guards_machine else None
    with (
        open(log, "wb") as output,
        process_group(words, variables, output, folder, surroundings=surroundings) as process,
    ):
        while (status := _status_within(process, _LOOK_SECONDS)) is None:
            if timeout is not None and time.monotonic() - started > timeout:
                return Failure("timeout", f"timed out after {round(timeout, 1):g} s")
            if guard and (lacking := guard.running_out()):
                return Failure("memory", f"it was ended as this machine's {lacking} ran out")
            if (most := surroundings.most_written) and _taken_by(log.parent) > most:
                return Failure("memory", f"it had written {units.size(most)}")
    return Failure.by_status(status) if status else None


def _taken_by(folder: Path) -> int:
    """By blocks, since a rank may write a few bytes far out in a file that all ranks share."""
    blocks = 0
    for root, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                blocks += os.lstat(os.path.join(root, name)).st_blocks
    return 512 * blocks


def _status_within(process: Process, seconds: float) -> int | None:
    with suppress(subprocess.TimeoutExpired):
        return process.wait(seconds)
    return None


def with_wrappers() -> dict[str, str]:
    """A PATH that finds them. They lie beside this Python, whose environment need not be active."""
    return {"PATH": os.pathsep.join([os.environ.get("PATH", os.defpath), os.path.dirname(sys.executable)])}
