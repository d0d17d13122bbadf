"""Builds the program for each size that is compiled in, and keeps one build from replacing another."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from scalejudge.analyzer.campaign.folder import Campaign, digest, summaries_of
from scalejudge.analyzer.data import binaries
from scalejudge.analyzer.data.failures import FailedRun
from scalejudge.analyzer.data.jobs import Job
from scalejudge.analyzer.data.program import link
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.files import drafted
from scalejudge.analyzer.support.processes import Failure, FailureKind, execute, with_wrappers


class _Program(NamedTuple):
    code: tuple[str, ...]  # the digest of each file's IR, which a flag without effect leaves alone
    summaries: str
    file: str


def _program_at(word: str) -> _Program:
    summaries = summaries_of([word])
    code = tuple(sorted(str(module.build.get("digest")) for module in link(summaries).modules))
    with open(shutil.which(word) or word, "rb") as file:
        return _Program(code, digest(summaries), hashlib.file_digest(file, "sha256").hexdigest())


class Builder:
    """Each command builds anew, so that runs never come from a source that has since changed."""

    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell
        self._failures: dict[str, Failure] = {}  # by the build's command
        self._programs: dict[str, tuple[int, str, str]] = {}  # position in the command, path and digest
        self._read: dict[str, _Program] = {}  # by path
        self._by_code: dict[
            tuple[tuple[str, ...], tuple[str, ...]], tuple[str, _Program]
        ] = {}  # and by input

    def built(
        self, campaign: Campaign, seconds: float | None = None
    ) -> tuple[Campaign, dict[str, FailedRun]]:
        """The jobs that can run, and the others. `seconds` is for each build."""
        jobs, failures = [], {}
        for job in campaign.jobs:
            if job.build and job.build not in self._programs and job.build not in self._failures:
                self._build(campaign, job, job.build, seconds)
            if job.build in self._failures:
                failures[job.name] = FailedRun(job.name, job.point, *self._failures[job.build][:2])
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
        for job in jobs:
            self._refuse_same_program(campaign, job)
        return replace(campaign, jobs=jobs), failures

    def _refuse_same_program(self, campaign: Campaign, job: Job) -> None:
        """Runs of one program on one input would pass for sizes that cost nothing."""
        words = zip(job.command, campaign.recipe.command, strict=True)
        position = next(
            (at for at, (word, template) in enumerate(words) if word != template and shutil.which(word)), None
        )
        if position is None:
            return
        name, path = job.build or job.command[position], job.command[position]
        program = self._read[path] = self._read.get(path) or _program_at(path)
        inputs = (*job.command[position + 1 :], *campaign.recipe.filled_decks(job.point).values())
        other_name, other = self._by_code.setdefault((program.code, inputs), (name, program))
        # Equal summaries in different files mean that the size went into code without counters.
        if (
            program.code
            and other_name != name
            and (program.file == other.file or program.summaries != other.summaries)
        ):
            raise InputError(
                f"`{other_name}` and `{name}` give the same program, so the size has no effect on it."
                " make does not rebuild for a new variable, so clean first; and check the macro's name"
            )

    def _build(self, campaign: Campaign, job: Job, command: str, seconds: float | None) -> None:
        folder = campaign.folder / "builds"
        log = folder / f"{hashlib.sha256(os.fsencode(command)).hexdigest()[:8]}.log"
        self._tell(f"$ {command}")
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if failure := execute(
                ["sh", "-ec", command], with_wrappers(), log, seconds, None, campaign.surroundings
            ):
                kind: FailureKind = "unfinished" if failure.kind == "timeout" else "build"
                self._failures[command] = Failure(
                    kind, f"its build ended with {failure}; the output is in {log}"
                )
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
