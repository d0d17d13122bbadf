"""Builds the program for each size that is compiled in, and keeps one build from replacing another."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from scalejudge.analyzer.campaign.folder import Campaign, digest, summaries_of
from scalejudge.analyzer.data import binaries
from scalejudge.analyzer.data.jobs import Job
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.files import drafted
from scalejudge.analyzer.support.processes import execute, with_wrappers


class Builder:
    """Each command builds anew, so that runs never come from a source that has since changed."""

    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell
        self._failures: dict[str, str] = {}  # by the build's command
        self._programs: dict[str, tuple[int, str, str]] = {}  # position in the command, path and digest

    def built(self, campaign: Campaign) -> tuple[Campaign, dict[str, str]]:
        """The jobs that can run, and a line for each of the others."""
        jobs, failures = [], {}
        for job in campaign.jobs:
            if job.build and job.build not in self._programs and job.build not in self._failures:
                self._build(campaign, job, job.build)
            if job.build in self._failures:
                failures[job.name] = f"{job.name}: {self._failures[job.build]}"
            elif job.build:
                position, path, _ = self._programs[job.build]
                jobs.append(
                    replace(job, command=(*job.command[:position], path, *job.command[position + 1 :]))
                )
            else:
                jobs.append(job)
        for _, path, built in self._programs.values():
            if digest(summaries_of([path])) != built:
                raise InputError(
                    f"{path}: a later build replaced it, or a library that it loads; link statically,"
                    " or build each size in a folder of its own"
                )
        return replace(campaign, jobs=jobs), failures

    def _build(self, campaign: Campaign, job: Job, command: str) -> None:
        folder = campaign.folder / "builds"
        log = folder / f"{hashlib.sha256(os.fsencode(command)).hexdigest()[:8]}.log"
        self._tell(f"$ {command}")
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if cause := execute(["sh", "-ec", command], with_wrappers(), log, None):
                self._failures[command] = f"its build ended with {cause}; the output is in {log}"
                return
            summaries = summaries_of(job.command)
            programs = [shutil.which(word) for word in job.command]
            position = next((i for i, p in enumerate(programs) if p and binaries.summaries_in(Path(p))), None)
            if position is None:
                raise InputError(
                    "with --build, name the program itself after --, not a script that starts it"
                )
            path = job.command[position]
            if path == campaign.recipe.command[position] and command != campaign.recipe.build:
                # The next size is built under the same name.
                with drafted(kept := folder / digest(summaries) / Path(path).name) as draft:
                    shutil.copy2(str(programs[position]), draft)
                path = os.path.abspath(kept)
        except OSError as error:
            raise InputError(f"{error.filename}: {error.strerror}") from None
        self._programs[command] = position, path, digest(summaries)
