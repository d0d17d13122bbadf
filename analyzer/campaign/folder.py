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
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from scalejudge.analyzer.campaign.crashes import examined
from scalejudge.analyzer.campaign.recipe import Recipe
from scalejudge.analyzer.data import binaries
from scalejudge.analyzer.data.campaign_record import RECORD, RECORD_VERSION, read_record
from scalejudge.analyzer.data.failures import FailedRun
from scalejudge.analyzer.data.jobs import Job
from scalejudge.analyzer.profiles.builds import DifferentBuildsError, check_sources
from scalejudge.analyzer.profiles.folder_names import folder_name
from scalejudge.analyzer.profiles.native import SUFFIX, read_profile
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.files import write_atomically
from scalejudge.analyzer.support.processes import PLAIN, Failure, Surroundings
from scalejudge.analyzer.support.settings import setting

NO_PROFILE = "it ended without writing a profile"
_KEPT_INPUT = Path("logs", "standard-input")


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


def recorded_recipe(folder: Path) -> Recipe:
    record = read_record(folder) or {}
    command, decks, links = (tuple(map(str, record.get(name, ()))) for name in ("command", "deck", "link"))
    try:
        redirected = (folder / _KEPT_INPUT).read_bytes() if record.get("standard_input") else b""
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}; it held these runs' standard input") from None
    return Recipe(command, decks, links, record.get("build_command"), redirected)


def digest(texts: Sequence[str]) -> str:
    return hashlib.sha256(os.fsencode("".join(texts))).hexdigest()[:16]


@contextmanager
def holding(folder: Path, command: str) -> Iterator[None]:
    """Keeps a second command of that name out of the folder."""
    try:
        (folder / "logs").mkdir(parents=True, exist_ok=True)
        lock = open(folder / "logs" / (".lock" if command == "run" else f".{command}.lock"), "w")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"{folder}: cannot write there: {error.strerror}") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{folder}: another `scalejudge {command}` is writing there") from None
        except OSError:
            pass  # some parallel file systems have no locks
        yield


def _clock() -> str:
    chosen = setting("clock") or "on"
    if chosen not in ("on", "off") and not chosen.isdecimal():
        raise InputError(f"SCALEJUDGE_CLOCK={chosen}: give on, off, or the most events that a run may record")
    return chosen


@dataclass(frozen=True)
class Campaign:
    folder: Path
    recipe: Recipe
    jobs: list[Job]
    binds: tuple[str, ...] = ()
    surroundings: Surroundings = PLAIN  # of every job

    @property
    def logs(self) -> Path:
        return self.folder / "logs"

    def profile(self, job: Job) -> Path:
        return self.folder / (job.name + SUFFIX)

    def log(self, job: Job) -> Path:
        return self.logs / f"{job.name}.log"

    def working_folder(self, job: Job) -> Path | None:
        return self.folder / "work" / job.name if self.recipe.has_working_folders else None

    def prepare(self, job: Job) -> None:
        if folder := self.working_folder(job):
            self.recipe.prepare(job, folder)
        if self.recipe.has_input_deck:
            write_atomically(self._standard_input(job), self.recipe.standard_input(job.point))

    def _standard_input(self, job: Job) -> Path:
        path = self.logs / f"{job.name}.input" if self.recipe.has_input_deck else self.folder / _KEPT_INPUT
        return path.absolute()

    def placed(self, job: Job) -> Job:
        """With its input. Paths that no link in its working folder can stand for are made absolute."""
        given = self._standard_input(job) if self.recipe.has_input_deck or self.recipe.redirected else None
        job = replace(job, surroundings=self.surroundings._replace(standard_input=given))
        if not self.recipe.has_working_folders:
            return job
        words = (os.path.abspath(w) if w.startswith("../") and os.path.exists(w) else w for w in job.command)
        return replace(job, command=tuple(words))

    def builds(self) -> dict[str, tuple[str, ...]]:
        """The summaries of each program that the jobs start, by what tells it from the others."""
        found: dict[str, tuple[str, ...]] = {}
        for job in self.jobs:
            words = zip(job.command, self.recipe.command, strict=True)
            own = [word for word, template in words if word != template and shutil.which(word)]
            if (name := job.build or " ".join(own)) not in found:
                found[name] = summaries_of(job.command)
        return found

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
                self.folder / folder_name("scorep", job.sorted_point, job.repetition)
            ),
            **({"OMP_NUM_THREADS": str(job.threads)} if job.threads else {}),
        }

    def failure(self, job: Job, failure: Failure) -> FailedRun:
        log = self.log(job)
        kind, cause, _, waiting = examined(failure, log)
        return FailedRun(job.name, job.point, kind, cause, str(log) if log.exists() else None, waiting)

    @contextmanager
    def claim(
        self, launcher: str, is_queued: Callable[[str], bool], cluster: str | None = None
    ) -> Iterator[str]:
        """Holds the folder, after checking that what is in it belongs to this campaign. Gives its id.

        `is_queued` tells whether Slurm still holds jobs of the campaign with a given id.
        """
        builds, redirected = self.builds(), self.recipe.redirected
        try:
            if len(distinct := list(dict.fromkeys(builds.values()))) > 1:
                check_sources(distinct)
        except DifferentBuildsError as error:
            raise InputError(
                f"the programs differ in more than their sizes ({error}), so their runs could not be"
                " analysed together"
            ) from None
        with holding(self.folder, "run"):
            identity = {
                "command": list(self.recipe.command),
                "decks": {deck.name: digest([deck.text]) for deck in self.recipe.templates},
                "build_command": self.recipe.build,
                "parameters": sorted(self.jobs[0].point),
                "launcher": launcher,
                "cluster": cluster,
                "standard_input": digest([os.fsdecode(redirected)]) if redirected else None,
            }
            identifier = self._record(
                identity, {name: digest(each) for name, each in builds.items()}, is_queued
            )
            if redirected:
                write_atomically(self.folder / _KEPT_INPUT, redirected)
            yield identifier

    def _record(
        self, identity: dict[str, Any], builds: dict[str, str], is_queued: Callable[[str], bool]
    ) -> str:
        path, stored = self.folder / RECORD, read_record(self.folder) or {}
        # A record without `builds` knew only the program of its first run.
        earlier = stored.get("builds") or {}
        is_same_build = (
            all(earlier.get(name, build) == build for name, build in builds.items())
            if earlier
            else stored.get("build") in builds.values()
        )
        identity["build"] = stored.get("build") if is_same_build else next(iter(builds.values()))
        differing = [name for name, value in identity.items() if stored and stored.get(name) != value]
        if stored and not is_same_build:
            differing.append("build")
        # The queue is asked first, since a job that leaves it meanwhile leaves a profile.
        if differing and (
            (stored["launcher"] == "slurm" and is_queued(str(stored.get("id"))))
            or any(self.folder.glob("*" + SUFFIX))
        ):
            raise InputError(
                f"{path}: the runs in this folder differ in their {differing[0].replace('_', ' ')}"
                f" ({stored.get(differing[0])}); choose another folder with -o"
            )
        identifier = str(stored.get("id", ""))
        if differing or not identifier.isalnum():
            identifier = secrets.token_hex(4)
        header = {"format": "scalejudge-campaign", "version": RECORD_VERSION, "id": identifier}
        identity |= {"deck": self.recipe.decks, "link": self.recipe.links}
        identity["builds"] = builds if differing else earlier | builds
        write_atomically(path, json.dumps(header | identity).encode())
        return identifier
