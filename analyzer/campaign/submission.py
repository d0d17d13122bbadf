"""Submits the runs that are neither finished nor queued, and follows them until they end."""

from __future__ import annotations

import os
import re
import time
from collections import Counter
from contextlib import suppress

from rich.console import Console

from scalejudge.analyzer.campaign.folder import Campaign
from scalejudge.analyzer.campaign.runner import Tally, not_one_profile, tallying
from scalejudge.analyzer.campaign.slurm import Entry, Slurm, SlurmError, outcome_file, read_queue
from scalejudge.analyzer.data.failures import FailedRun
from scalejudge.analyzer.data.jobs import Job
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.phrases import counted
from scalejudge.analyzer.support.processes import Failure

_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0  # seconds; squeue burdens a controller that many people share
_FILE_DELAY = 90.0  # for which a network file system may hide what a compute node wrote
# Every refusal by policy mentions a "job submit limit". Where Slurm names the limit, that name decides.
_QUEUE_IS_FULL = re.compile(r"MaxSubmit|GrpSubmit|^(?!.*(QOS|Assoc)[A-Z]).*job submit limit")
_ORDINARY_REASONS = ("None", "Priority", "Resources", "Dependency", "Prolog", "")
_FAULT_OF_ALL = re.compile(
    r"invalid (account|partition|qos)|unrecognized option|invalid option|--help|unable to contact",
    re.IGNORECASE,
)
_CAUSES = {
    "TIMEOUT": Failure("timeout", "it reached its time limit"),
    "CANCELLED": Failure("scheduler", "it was cancelled"),
    "OUT_OF_MEMORY": Failure("crash", "it ran out of memory"),
    "NODE_FAIL": Failure("scheduler", "a node failed"),
    "PREEMPTED": Failure("scheduler", "it was preempted"),
}


class Submission:
    def __init__(self, campaign: Campaign, slurm: Slurm, identifier: str, console: Console) -> None:
        self.campaign, self.slurm, self.identifier, self.console = campaign, slurm, identifier, console
        self.unsent: list[Job] = []
        self.queued: dict[str, tuple[Job, int]] = {}  # by name, with Slurm's number
        self._missed_since: dict[str, float] = {}
        self._reasons: set[str] = set()

    def run(self, patience: float) -> dict[str, FailedRun]:
        """The failed jobs. After `patience` seconds, what is left is in `queued` and `unsent`."""
        try:
            queue = read_queue(self.identifier, self.slurm.options)
        except SlurmError as error:
            raise InputError(f"cannot read Slurm's queue, so nothing was submitted: {error}") from None
        # Files are read after the queue: a job that ends in between is then seen in one or the other.
        for job in self.campaign.jobs:
            if self.campaign.is_done(job):
                continue
            if (entry := queue.get(job.name)) and entry.is_active:
                self.queued[job.name] = job, entry.number
            else:
                self.unsent.append(job)
        with tallying(self.campaign, len(self.queued) + len(self.unsent), self.console) as tally:
            if self.queued:
                self.console.print(f"{len(self.queued)} runs are still in the queue")
                self._tell_reasons(queue)
            self._submit(tally)
            started = time.monotonic()
            while self.queued and (waited := time.monotonic() - started) < patience:
                time.sleep(min(_FIRST_PAUSE + waited / 10, _LONGEST_PAUSE, patience - waited))
                if self._collect(tally):
                    self._submit(tally)
            if self.queued and not patience:
                with suppress(SlurmError):
                    self._tell_reasons(read_queue(self.identifier, self.slurm.options))
            return tally.failures

    def _submit(self, tally: Tally) -> None:
        before = len(self.queued)
        while self.unsent:
            job = self.unsent[0]
            if (damaged := self.campaign.profile(job)).exists() and not self.campaign.is_done(job):
                os.replace(damaged, self.campaign.logs / f"{job.name}.damaged")
            try:
                self.queued[job.name] = job, self.slurm.submit(self.campaign, job, self.identifier)
            except SlurmError as error:
                if _QUEUE_IS_FULL.search(str(error)) and self.queued:
                    break  # the rest follow as these end
                if _FAULT_OF_ALL.search(str(error)) and not self.queued:
                    raise InputError(f"sbatch refused {job.name}: {error}") from None
                tally.end(job, Failure("refused", f"sbatch refused it: {error}"))
            self.unsent.pop(0)
        if sent := len(self.queued) - before:
            held = f"; {len(self.unsent)} more wait for room in the queue" if self.unsent else ""
            self.console.print(f"Submitted {counted(sent, 'job')}{held}")

    def _collect(self, tally: Tally) -> bool:
        """Whether any job has ended."""
        try:
            queue = read_queue(self.identifier, self.slurm.options)
        except SlurmError as error:
            self._say_once(f"squeue failed, and will be asked again: {error}")
            return False
        before = len(self.queued)
        for name, (job, _) in list(self.queued.items()):
            entry = queue.get(name)
            if entry and entry.is_active:
                continue
            cause = None
            if not self.campaign.is_done(job) and not (cause := self._cause(job, entry)):
                continue
            del self.queued[name]
            tally.end(job, cause)
        self._tell_reasons(queue)
        states = Counter(queue[name].description for name in self.queued if name in queue)
        tally.show(", ".join(f"{count} {state}" for state, count in states.items()))
        return len(self.queued) < before

    def _cause(self, job: Job, entry: Entry | None) -> Failure | None:
        """Why a job that has left the queue has no profile; None while that may still appear."""
        if entry and entry.state in _CAUSES:
            return _CAUSES[entry.state]
        try:
            status, profiles = map(int, outcome_file(self.campaign, job).read_text().split())
        except (OSError, ValueError):
            if entry and entry.state != "COMPLETED":
                ending = f"Slurm ended it as {entry.state} ({entry.reason})"
                return Failure("scheduler", f"{ending}; can its node write this folder?")
        else:
            if status:
                return Failure.by_status(status)
            if profiles != 1:
                return not_one_profile(profiles, self.campaign.log(job))
        since = self._missed_since.setdefault(job.name, time.monotonic())
        is_lost = time.monotonic() - since > _FILE_DELAY
        return Failure("scheduler", "it left the queue without a profile") if is_lost else None

    def _tell_reasons(self, queue: dict[str, Entry]) -> None:
        for entry in filter(None, map(queue.get, self.queued)):
            if entry.is_waiting and entry.reason not in _ORDINARY_REASONS:
                self._say_once(f"Slurm holds jobs back, for the reason {entry.reason}")

    def _say_once(self, message: str) -> None:
        if message not in self._reasons:
            self._reasons.add(message)
            self.console.print(message)
