"""A campaign's folder. A job's profile gets its name there only once the job has succeeded."""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scalejudge.analyzer.data import binaries
from scalejudge.analyzer.data.campaign_record import RECORD, RECORD_VERSION, read_record
from scalejudge.analyzer.data.jobs import Job
from scalejudge.analyzer.profiles.native import SUFFIX, read_profile
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.files import write_atomically
from scalejudge.analyzer.support.settings import setting

NO_PROFILE = "it ended without writing a profile"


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


def _clock() -> str:
    chosen = setting("clock") or "on"
    if chosen not in ("on", "off") and not chosen.isdecimal():
        raise InputError(f"SCALEJUDGE_CLOCK={chosen}: give on, off, or the most events that a run may record")
    return chosen


@dataclass(frozen=True)
class Campaign:
    folder: Path
    template: tuple[str, ...]
    jobs: list[Job]
    binds: tuple[str, ...] = ()

    @property
    def logs(self) -> Path:
        return self.folder / "logs"

    def profile(self, job: Job) -> Path:
        return self.folder / (job.name + SUFFIX)

    def log(self, job: Job) -> Path:
        return self.logs / f"{job.name}.log"

    def is_done(self, job: Job) -> bool:
        try:
            read_profile(self.profile(job))
        except InputError:
            return False
        return True

    def variables(self, job: Job, staging: str | Path) -> dict[str, str]:
        return {
            "SCALEJUDGE_PARAMS": job.parameters,
            "SCALEJUDGE_BIND": " ".join(self.binds),
            "SCALEJUDGE_CLOCK": _clock(),
            "SCALEJUDGE_DIR": os.path.abspath(staging),
            # Named as Extra-P reads it. Only a build with the Score-P back end makes this folder.
            "SCOREP_EXPERIMENT_DIRECTORY": os.path.abspath(
                self.logs.with_name("scorep." + job.name.replace("=", ""))
            ),
            **({"OMP_NUM_THREADS": str(job.threads)} if job.threads else {}),
        }

    def failure(self, job: Job, cause: str) -> str:
        log = self.log(job)
        return f"{job.name}: {cause}" + (f"; its output is in {log}" if log.exists() else "")

    @contextmanager
    def claim(
        self, launcher: str, is_queued: Callable[[str], bool], cluster: str | None = None
    ) -> Iterator[str]:
        """Holds the folder, after checking that what is in it belongs to this campaign. Gives its id.

        `is_queued` tells whether Slurm still holds jobs of the campaign with a given id.
        """
        build = hashlib.sha256("".join(summaries_of(self.jobs[0].command)).encode()).hexdigest()[:16]
        try:
            self.logs.mkdir(parents=True, exist_ok=True)
            lock = open(self.logs / ".lock", "w")  # noqa: SIM115
        except OSError as error:
            raise InputError(f"{self.folder}: cannot write there: {error.strerror}") from None
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"{self.folder}: another `scalejudge run` is writing there") from None
            except OSError:
                pass  # some parallel file systems have no locks
            identity = {
                "command": list(self.template),
                "build": build,
                "parameters": sorted(self.jobs[0].point),
                "launcher": launcher,
                "cluster": cluster,
            }
            yield self._record(identity, is_queued)

    def _record(self, identity: dict[str, Any], is_queued: Callable[[str], bool]) -> str:
        path, stored = self.folder / RECORD, read_record(self.folder) or {}
        differing = [name for name, value in identity.items() if stored and stored.get(name) != value]
        # The queue is asked first, since a job that leaves it meanwhile leaves a profile.
        if differing and (
            (stored["launcher"] == "slurm" and is_queued(str(stored.get("id"))))
            or any(self.folder.glob("*" + SUFFIX))
        ):
            raise InputError(
                f"{path}: the runs in this folder differ in their {differing[0]}"
                f" ({stored.get(differing[0])}); choose another folder with -o"
            )
        identifier = str(stored.get("id", ""))
        if differing or not identifier.isalnum():
            identifier = secrets.token_hex(4)
        header = {"format": "scalejudge-campaign", "version": RECORD_VERSION, "id": identifier}
        write_atomically(path, json.dumps(header | identity).encode())
        return identifier
