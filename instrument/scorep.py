"""Asks the site's Score-P how to compile and link against it."""

from __future__ import annotations

import shlex
import shutil
import subprocess
from typing import NamedTuple

from scalejudge.instrument.settings import SetupError
from scalejudge.instrument.toolchain import Mpi

# Regions come from the counters. To Score-P, OpenMP's threads are POSIX threads like any other.
_CHOICES = ["--mpp=mpi", "--thread=pthread", "--user", "--nocompiler", "--nomemory", "--io=none"]


class Scorep(NamedTuple):
    compile_flags: list[str]
    link_flags: list[str]
    libraries: list[str]
    start_up: str  # C source that names the parts of Score-P in use


def find_scorep(mpi: Mpi) -> Scorep:
    config = shutil.which("scorep-config")
    if config is None:
        raise SetupError(
            "SCALEJUDGE_BACKEND is scorep, but scorep-config is not on PATH; load your site's Score-P"
        )
    if mpi.is_simulated:
        raise SetupError("Score-P cannot measure under SimGrid; unset SCALEJUDGE_BACKEND or SCALEJUDGE_MPI")

    def ask(query: str) -> str:
        done = subprocess.run(
            [config, *_CHOICES, query], capture_output=True, text=True, stdin=subprocess.DEVNULL
        )
        if done.returncode != 0:
            raise SetupError(f"`{shlex.join([config, *_CHOICES, query])}` failed: {done.stderr.strip()}")
        return done.stdout

    compile_flags, flags, libraries = (
        shlex.split(ask(query)) for query in ("--cppflags", "--ldflags", "--libs")
    )
    start_up = "#pragma GCC visibility push(default)\n" + ask("--adapter-init")
    return Scorep(compile_flags, [*flags, "-Wl,--no-as-needed", *libraries], libraries, start_up)
