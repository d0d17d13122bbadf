"""A study: a pilot, then runs and analyses in rounds, until the answer is settled or the time is spent."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Protocol

from scalejudge.analyzer import api
from scalejudge.analyzer.campaign.constraints import Constraint
from scalejudge.analyzer.campaign.design import Design, Wanted
from scalejudge.analyzer.campaign.folder import Campaign
from scalejudge.analyzer.campaign.ladders import Ladder
from scalejudge.analyzer.campaign.trials import Trials
from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.findings import RegionReport
from scalejudge.analyzer.data.jobs import Job
from scalejudge.analyzer.data.report import Ending, Report
from scalejudge.analyzer.data.thresholds import NOTABLE_SHARE
from scalejudge.analyzer.support import units
from scalejudge.analyzer.support.phrases import counted, some
from scalejudge.analyzer.support.processes import TIMED_OUT

# Parts of the whole time.
_FIRST_RUNS, _ONE_FIRST_RUN, _UNESTIMATED_RUN, _LEAST_PATIENCE = 0.5, 0.08, 0.25, 0.05
_PATIENCE = 6  # times its estimate, after which a run is taken to hang
_MARGIN = 1.3  # on the time of the last analysis, for the next


class Launch(Protocol):
    name: str
    timeout: float | None

    def attempt(self, campaign: Campaign, timeout: float, patience: float) -> dict[str, str]:
        """A line for each failed job, by its name."""


def open_regions(report: Report) -> list[RegionReport]:
    """Those that could change the answer: without a prediction, or inconclusive and costly or growing."""
    return [
        entry
        for entry in report.regions
        if any(finding.verdict == "inconclusive" for finding in entry.findings)
        and (entry.is_undecided or entry.hazard or (entry.share or 0) >= NOTABLE_SHARE)
        and not report.is_slight(entry)
    ]


class Study:
    def __init__(
        self,
        campaign: Campaign,
        ladders: dict[str, Ladder],
        constraints: Sequence[Constraint],
        launch: Launch,
        seconds: float,
        tell: Callable[[str], None],
    ) -> None:
        self._started, self._seconds = time.monotonic(), seconds
        self._campaign, self._launch, self._tell = campaign, launch, tell
        self.trials = Trials(campaign, list(ladders), is_local=launch.name != "slurm")
        self._design = Design(ladders, constraints, self.trials)
        self._lacked_time = False  # for a run that the last round wanted
        self._ended_early: set[str] = set()  # runs that outlasted the study's own patience

    @property
    def _elapsed(self) -> float:
        return time.monotonic() - self._started

    @property
    def faults(self) -> list[str]:
        """A line for each run that failed, and not because the program refuses its values."""
        failures = self.trials.failures.items()
        return [
            each.line
            for name, each in failures
            if not self.trials.refusal(each) and not (name in self._ended_early and self.trials.runs)
        ]

    def run(self, analyse: Callable[[Experiment], Report]) -> Report | None:
        """None if no run succeeded."""
        if self.trials.runs:
            # The folder may be another command's or build's, which only a claim on it tells.
            job = self._campaign.recipe.job(next(iter(self.trials.runs.values())).point)
            self._launch.attempt(replace(self._campaign, jobs=[job]), self._seconds, self._seconds)
            self._say(f"{counted(len(self.trials.runs), 'run')} already in {self._campaign.folder}")
        self._make("Pilot", self._design.pilot, _FIRST_RUNS * self._seconds, math.inf)
        if not self.trials.runs:
            return None
        self._make("Round 1", self._design.first, _FIRST_RUNS * self._seconds, _ONE_FIRST_RUN * self._seconds)
        rounds = 1
        while True:
            self._say(f"Round {rounds}: analysing {counted(len(self.trials.runs), 'run')}")
            before = self._elapsed
            report = analyse(experiment := api.load(self._campaign.folder))
            until = self._seconds - _MARGIN * (self._elapsed - before) - 0.02 * self._seconds
            if not (regions := open_regions(report)):
                break
            self._say(f"Round {rounds}: {counted(len(regions), 'region')} undecided")
            if not self._follow_up(f"Round {rounds + 1}", experiment, report, until):
                break
            rounds += 1
        report.warnings += self.notes()
        report.ending = self._ending(len(regions), rounds)
        return report

    def _follow_up(self, title: str, experiment: Experiment, report: Report, until: float) -> bool:
        """Whether it made a run. A refused one changes what is wanted."""
        while True:
            failed = len(self.trials.failures)
            wanted = list(self._design.follow_up(experiment.without_io(), report, open_regions(report)))
            if self._make(title, wanted.__iter__, until, math.inf):
                return True
            if len(self.trials.failures) == failed:
                return False

    def _make(self, title: str, wanted: Callable[[], Iterable[Wanted]], until: float, longest: float) -> int:
        """Makes the wanted runs that fit, and gives their number. Each informs the choice of the next."""
        made, self._lacked_time = set(self.trials.runs), False
        while True:
            due = islice(self._due(wanted(), until, longest), None if self._launch.name == "slurm" else 1)
            jobs = list({job.name: (job, purpose) for job, purpose in due}.values())
            if not jobs or not self._attempt(title, jobs, until):
                return len(self.trials.runs.keys() - made)

    def _due(self, wanted: Iterable[Wanted], until: float, longest: float) -> Iterator[tuple[Job, str]]:
        trials = self.trials
        for point, repetition, purpose in wanted:
            name = Job(point, repetition, ()).name
            if name in trials.runs or name in trials.failures or not trials.allows(point):
                continue
            if not trials.footprint.fits_memory(point):
                continue
            # A report needs one run, however short the time.
            if trials.runs and trials.footprint.seconds(point) > min(longest, until - self._elapsed):
                self._lacked_time = True
            else:
                yield self._campaign.recipe.job(point, repetition), purpose

    def _attempt(self, title: str, jobs: list[tuple[Job, str]], until: float) -> bool:
        """Whether all have ended, which those in Slurm's queue may not have."""
        trials, left, before = self.trials, until - self._elapsed, self._elapsed
        estimate = max(trials.footprint.seconds(job.point) for job, _ in jobs)
        patience = max(_PATIENCE * estimate, _LEAST_PATIENCE * self._seconds, 10)
        patience = min(patience, max(left, 1)) if trials.runs else max(_UNESTIMATED_RUN * self._seconds, 10)
        campaign = replace(self._campaign, jobs=[job for job, _ in jobs])
        # A queue may be slow, and the first runs are of no use alone.
        waiting = (
            max(left, 0.8 * self._seconds - self._elapsed) if trials.runs else self._seconds - self._elapsed
        )
        failures = self._launch.attempt(campaign, min(self._launch.timeout or math.inf, patience), waiting)
        elapsed = self._elapsed - before if len(jobs) == 1 and self._launch.name != "slurm" else None
        for job, purpose in jobs:
            if (
                (failure := failures.get(job.name))
                and TIMED_OUT in failure
                and patience < (self._launch.timeout or math.inf)
            ):
                self._ended_early.add(job.name)
            if failure or campaign.is_done(job):
                trials.note(job, failure, elapsed)
            else:
                self._lacked_time = True
            if elapsed is not None:
                failure = trials.failures[job.name].line if job.name in trials.failures else None
                self._say(f"{title}: {failure or f'{job.name}, for {purpose}: {units.duration(elapsed)}'}")
        return all(job.name in trials.runs or job.name in trials.failures for job, _ in jobs)

    def _say(self, message: str) -> None:
        minutes, seconds = divmod(round(self._elapsed), 60)
        self._tell(f"[{minutes}:{seconds:02}] {message}")

    def notes(self) -> Iterator[str]:
        refused: dict[str, list[str]] = {}
        for name, failure in self.trials.failures.items():
            if rule := self.trials.refusal(failure):
                refused.setdefault(rule, []).append(name.rpartition(".r")[0])
            elif name in self._ended_early:
                yield f"a run was given up as too slow, or hanging: {failure.line}"
            else:
                yield f"a run failed, which may be a fault that larger runs have too: {failure.line}"
        for rule, names in refused.items():
            yield f"the program seems to need {rule}: it refused {some(names)}; see {self._campaign.logs}"

    def _ending(self, undecided: int, rounds: int) -> Ending:
        took = f"after {counted(rounds, 'round')} and {units.duration(self._elapsed)}"
        rest = f"{counted(undecided, 'region')} undecided"
        if not undecided:
            return Ending("settled", f"Settled {took}.", rounds, self._elapsed / 60)
        if self._lacked_time or self._ended_early:
            message = f"Out of time {took}, with {rest}. The same command goes on from here."
            return Ending("out-of-time", message, rounds, self._elapsed / 60)
        message = f"Out of runs {took}, with {rest}: those would take other values of --param, or more cores."
        return Ending("out-of-runs", message, rounds, self._elapsed / 60)
