"""Makes the runs that a folder still lacks, one after another on this machine."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from scalejudge.analyzer.campaign.folder import NO_PROFILE, Campaign
from scalejudge.analyzer.data import binaries
from scalejudge.analyzer.data.failures import FailedRun
from scalejudge.analyzer.data.jobs import Job
from scalejudge.analyzer.profiles.native import SUFFIX
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.processes import Failure

_COMPLAINT = re.compile(r"scalejudge: ((?:no profile is written|cannot write the profile).*)")


class Launcher(Protocol):
    def run(
        self,
        job: Job,
        variables: dict[str, str],
        log: Path,
        timeout: float | None,
        folder: Path | None = None,
    ) -> Failure | None: ...


class Tally:
    """Shows a campaign's progress, and keeps the failed jobs."""

    def __init__(self, campaign: Campaign, bar: Progress, done: int) -> None:
        self.campaign, self.bar, self.ended = campaign, bar, done
        self.task = bar.add_task("", total=len(campaign.jobs), completed=done)
        self.failures: dict[str, FailedRun] = {}  # by the job's name

    def show(self, text: str) -> None:
        self.bar.update(self.task, description=text)

    def end(self, job: Job, failure: Failure | None) -> None:
        self.ended += 1
        self.bar.advance(self.task)
        cause = None
        if failure:
            self.failures[job.name] = self.campaign.failure(job, failure)
            cause = self.failures[job.name].cause
        if cause or not self.bar.console.is_terminal:
            self.bar.console.print(f"[{self.ended}/{len(self.campaign.jobs)}] {job.name}: {cause or 'done'}")


@contextmanager
def tallying(campaign: Campaign, pending: int, console: Console) -> Iterator[Tally]:
    if done := len(campaign.jobs) - pending:
        console.print(f"{done} of {len(campaign.jobs)} runs are already in {campaign.folder}")
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn())
    with Progress(*columns, TimeElapsedColumn(), console=console, disable=not console.is_terminal) as bar:
        yield Tally(campaign, bar, done)


def run_here(
    campaign: Campaign, launcher: Launcher, timeout: float | None, console: Console
) -> dict[str, FailedRun]:
    pending = [job for job in campaign.jobs if not campaign.is_done(job)]
    with tallying(campaign, len(pending), console) as tally:
        for job in pending:
            tally.show(job.name)
            failure = run_job(campaign, launcher, job, timeout)
            tally.end(job, failure)
            if failure and failure.cause == NO_PROFILE and tally.ended == 1:
                raise unmeasured(campaign, job)
        return tally.failures


def unmeasured(campaign: Campaign, job: Job) -> InputError:
    return InputError(
        f"{job.command[0]}: {NO_PROFILE}. The program must reach MPI_Finalize; if it was"
        f" built without the wrapper, {binaries.REBUILD}. Its output is in {campaign.log(job)}"
    )


def _runtimes_complaint(log: Path) -> str | None:
    with suppress(OSError), open(log, errors="replace") as lines:
        return next((found[1] for line in lines if (found := _COMPLAINT.search(line))), None)
    return None


def not_one_profile(count: int, log: Path) -> Failure:
    if count == 0:
        return Failure("exit", _runtimes_complaint(log) or NO_PROFILE)
    return Failure("build", f"it ran as {count} programs; was it built with another MPI than mpirun's?")


def run_job(campaign: Campaign, launcher: Launcher, job: Job, timeout: float | None) -> Failure | None:
    campaign.prepare(job)
    with tempfile.TemporaryDirectory(dir=campaign.logs, prefix=".running-") as staging:
        variables, folder = campaign.variables(job, staging), campaign.working_folder(job)
        if failure := launcher.run(campaign.placed(job), variables, campaign.log(job), timeout, folder):
            return failure
        written = list(Path(staging).glob("*" + SUFFIX))
        if len(written) != 1:
            return not_one_profile(len(written), campaign.log(job))
        os.replace(written[0], campaign.profile(job))
        return None
