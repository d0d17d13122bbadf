"""Builds and runs a generated program. What an earlier attempt finished is kept."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.jobs import Job
from scalejudge.analyzer.profiles.native import SUFFIX, read_profiles
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.files import write_atomically
from scalejudge.analyzer.support.mpirun import Mpirun
from scalejudge.analyzer.training.generator import MAIN, GeneratedProgram

_RUN_SECONDS = 600


def measure(program: GeneratedProgram, folder: Path, launcher: Mpirun) -> Experiment:
    binary = (folder / "program").absolute()
    jobs = [Job(point, 1, (str(binary), str(int(point[program.parameter])))) for point in program.points]
    profiles = [folder / (job.name + SUFFIX) for job in jobs]
    if not (binary.exists() and all(_holds(folder / name, text) for name, text in program.files.items())):
        for stale in (binary, *profiles):
            stale.unlink(missing_ok=True)
        _build(program, binary)
    for job, profile in zip(jobs, profiles, strict=True):
        if not profile.exists():
            _run(job, launcher, profile)
    return read_profiles(profiles)


def _holds(path: Path, text: str) -> bool:
    return path.is_file() and path.read_bytes() == text.encode()


def _build(program: GeneratedProgram, binary: Path) -> None:
    for name, text in program.files.items():
        write_atomically(binary.parent / name, text.encode())
    done = subprocess.run(
        [sys.executable, "-m", "scalejudge.instrument", "c", "-O1", MAIN, "-o", binary.name, "-lm"],
        cwd=binary.parent,
        env={**os.environ, "SCALEJUDGE_BACKEND": "builtin"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise InputError(f"{binary.parent}: the build failed; try `scalejudge doctor`\n{done.stderr[-2000:]}")


def _run(job: Job, launcher: Mpirun, profile: Path) -> None:
    log = profile.with_name("output.log")
    with tempfile.TemporaryDirectory(dir=profile.parent.absolute(), prefix=".running-") as staging:
        variables = {"SCALEJUDGE_PARAMS": job.parameters, "SCALEJUDGE_DIR": staging, "SCALEJUDGE_BIND": ""}
        cause = launcher.run(job, variables, log, _RUN_SECONDS)
        written = list(Path(staging).glob("*" + SUFFIX))
        if cause or len(written) != 1:
            raise InputError(f"{job.name} failed ({cause or 'no profile'}); its output is in {log}")
        written[0].replace(profile)
