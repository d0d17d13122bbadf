"""Runs the jobs that a folder still lacks. A job's profile gets its name only once the job has succeeded."""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from scalejudge.analyzer import binaries
from scalejudge.analyzer.campaign.grid import Job
from scalejudge.analyzer.campaign.mpirun import Mpirun
from scalejudge.analyzer.errors import InputError
from scalejudge.analyzer.profiles.native import SUFFIX, read_profile

RECORD, RECORD_VERSION = "campaign.json", 1
_NO_PROFILE = "it ended without writing a profile"


def summaries_of(command: Sequence[str]) -> tuple[str, ...]:
    """Those of the program in a command, which may come after env or numactl; none behind a script."""
    if shutil.which(command[0]) is None:
        hint = f"; did you mean ./{command[0]}?" if shutil.which(f"./{command[0]}") else ""
        raise InputError(f"{command[0]}: not found, or not executable{hint}")
    for program in map(Path, filter(None, map(shutil.which, command))):
        if summaries := binaries.summaries_in(program):
            return summaries
        if any(library.startswith("libmpi") for library in binaries.dependencies(program)[0]):
            raise InputError(
                f"{program}: built without the wrapper, so it measures nothing; {binaries.REBUILD}"
            )
    return ()


@dataclass(frozen=True)
class Campaign:
    folder: Path
    template: tuple[str, ...]
    jobs: list[Job]
    launcher: Mpirun
    binds: tuple[str, ...] = ()
    timeout: float | None = None

    def run(self, console: Console) -> list[str]:
        """A line for each failed job."""
        with self._claim():
            pending = [job for job in self.jobs if not self._is_done(job)]
            if done := len(self.jobs) - len(pending):
                console.print(f"{done} of {len(self.jobs)} runs are already in {self.folder}")
            failures = []
            columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn())
            with Progress(
                *columns, TimeElapsedColumn(), console=console, disable=not console.is_terminal
            ) as bar:
                task = bar.add_task("", total=len(self.jobs), completed=done)
                for number, job in enumerate(pending, done + 1):
                    bar.update(task, description=job.name)
                    cause = self._run_job(job)
                    if cause:
                        failures.append(f"{job.name}: {cause}; its output is in {self._log(job)}")
                    if cause or not console.is_terminal:
                        console.print(f"[{number}/{len(self.jobs)}] {job.name}: {cause or 'done'}")
                    if cause == _NO_PROFILE and number == 1:
                        raise InputError(
                            f"{self.template[0]}: {cause}. The program must reach MPI_Finalize; if it was"
                            f" built without the wrapper, {binaries.REBUILD}."
                            f" Its output is in {self._log(job)}"
                        )
                    bar.advance(task)
            return failures

    def _profile(self, job: Job) -> Path:
        return self.folder / (job.name + SUFFIX)

    def _log(self, job: Job) -> Path:
        return self.folder / "logs" / f"{job.name}.log"

    def _is_done(self, job: Job) -> bool:
        try:
            read_profile(self._profile(job))
        except InputError:
            return False
        return True

    def _run_job(self, job: Job) -> str | None:
        with tempfile.TemporaryDirectory(dir=self.folder / "logs", prefix=".running-") as staging:
            variables = {
                "SCALEJUDGE_PARAMS": job.parameters,
                "SCALEJUDGE_BIND": " ".join(self.binds),
                "SCALEJUDGE_DIR": os.path.abspath(staging),
            }
            if cause := self.launcher.run(job, variables, self._log(job), self.timeout):
                return cause
            written = list(Path(staging).glob("*" + SUFFIX))
            if len(written) > 1:
                return f"it ran as {len(written)} programs; was it built with another MPI than mpirun's?"
            if not written:
                return _NO_PROFILE
            os.replace(written[0], self._profile(job))
            return None

    @contextmanager
    def _claim(self) -> Iterator[None]:
        """Holds the folder, after checking that what is in it belongs to this campaign."""
        build = hashlib.sha256("".join(summaries_of(self.jobs[0].command)).encode()).hexdigest()[:16]
        try:
            (self.folder / "logs").mkdir(parents=True, exist_ok=True)
            lock = open(self.folder / "logs" / ".lock", "w")  # noqa: SIM115
        except OSError as error:
            raise InputError(f"{self.folder}: cannot write there: {error.strerror}") from None
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"{self.folder}: another `scalejudge run` is writing there") from None
            except OSError:
                pass  # some parallel file systems have no locks
            parameters = sorted(self.jobs[0].point)
            self._record({"command": list(self.template), "build": build, "parameters": parameters})
            yield

    def _record(self, identity: dict[str, object]) -> None:
        path = self.folder / RECORD
        if path.exists() and any(self.folder.glob("*" + SUFFIX)):
            try:
                stored = json.loads(path.read_bytes())
                differing = [name for name, value in identity.items() if stored[name] != value]
            except (ValueError, KeyError, TypeError) as error:
                raise InputError(f"{path}: damaged ({error}); delete it to go on in this folder") from None
            if differing:
                raise InputError(
                    f"{path}: the runs in this folder differ in their {differing[0]}"
                    f" ({stored[differing[0]]}); choose another folder with -o"
                )
        draft = self.folder / "logs" / RECORD
        draft.write_text(json.dumps({"format": "scalejudge-campaign", "version": RECORD_VERSION, **identity}))
        os.replace(draft, path)
