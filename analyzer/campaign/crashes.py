"""Tells a crash from a program that stopped itself. An MPI launcher turns both into an exit status."""

from __future__ import annotations

import re
import signal
from contextlib import suppress
from pathlib import Path

from scalejudge.analyzer.support.processes import Failure

_END_OF_A_LOG = 1 << 16
# A launcher ends the other ranks with SIGKILL, SIGTERM or SIGHUP, so in a log those show nothing.
_FAULTS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT, signal.SIGTRAP)
# As Open MPI, MPICH, PETSc and srun write them.
_SIGNAL = re.compile(r"exited on signal (\d+)|\(signal (\d+)\)|Caught signal number (\d+)")
# What a sanitizer prints, or a program that handles the signal and then stops itself.
_HANDLED_FAULT = re.compile(
    r"\w+Sanitizer: [\w-]+|\bSIG(?:SEGV|BUS|FPE|ILL)\b|(?i:segmentation fault)|Bus error"
    r"|Floating point exception"
)
_MPI_ERROR = re.compile(r"An error occurred in (MPI_\w+)|Fatal error in (?:internal_|P?MPI_)(\w+)")
_ASSERTION = re.compile(r"Assertion [`'](.{1,200})' failed")


def examined(failure: Failure, log: Path) -> Failure:
    if failure.kind != "exit":
        return failure
    text = ""
    with suppress(OSError), open(log, "rb") as file:
        file.seek(max(log.stat().st_size - _END_OF_A_LOG, 0))
        text = file.read().decode(errors="replace")
    if assertion := _ASSERTION.search(text):  # many programs check their input so
        return Failure("exit", f"the assertion `{assertion[1]}` failed")
    named = [int("".join(found)) for found in _SIGNAL.findall(text)]
    faults = [number for number in (*named, failure.status - 128) if number in _FAULTS]
    if faults or failure.status == 128 + signal.SIGKILL:
        return Failure.by_signal(faults[0] if faults else signal.SIGKILL)
    if handled := _HANDLED_FAULT.search(text):
        return Failure("crash", f"{failure.cause}, after it printed `{handled[0]}`")
    if error := _MPI_ERROR.search(text):
        return Failure("crash", f"MPI ended it for an error in {error[1] or 'MPI_' + error[2]}")
    return failure
