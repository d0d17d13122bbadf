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
from scalejudge.analyzer.campaign.targets.asking import TargetRuns
from scalejudge.analyzer.campaign.trials import Trials
from scalejudge.analyzer.checks.common.reporting import with_failed_runs
from scalejudge.analyzer.data.examination import Examination, write_examination
from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.failures import FailedRun
from scalejudge.analyzer.data.jobs import Job
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.data.region_report import RegionReport
from scalejudge.analyzer.data.report import Ending, Report
from scalejudge.analyzer.data.thresholds import NOTABLE_SHARE
from scalejudge.analyzer.support import units
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.phrases import counted, point, some
from scalejudge.analyzer.support.watchdog import OverBudgetError, bounded

# Parts of the whole time.
_FIRST_RUNS, _ONE_FIRST_RUN, _UNESTIMATED_RUN, _LEAST_PATIENCE = 0.5, 0.08, 0.25, 0.05
_CLIMB, _ONE_CLIMB, _ALL_RUNS = 0.6, 0.2, 0.8
_TARGET_RUNS, _MAKING_CHECKS = 0.1, 0.6  # for their searches; and of the time left, for all with their build
_CLIMB_A_ROUND = 4.1  # times the most ranks so far
_FIRST_CLIMB = 1448  # ranks. Most real jobs have fewer, and more are run only for what is then undecided
_PATIENCE = 6  # times its estimate, after which a run is taken to hang
_MOMENT = 10  # seconds that any run is given, since a start may take that long
_MARGIN = 1.6  # on the time of the last analysis, for the next
# The part of the time left that a proof may take: before the modelling has been timed, and afterwards.
_FIRST_PROOF, _LATER_PROOF, _LEAST_PROOF_SECONDS = 0.7, 0.9, 5
Analyse = Callable[[Experiment, float], Report]  # with the deadline of its proof


class Attempting(Protocol):
    name: str
    timeout: float | None
    emulates: bool

    @property
    def notes(self) -> list[str]: ...

    def attempt(self, campaign: Campaign, timeout: float, patience: float) -> dict[str, FailedRun]:
        """The failed jobs, by name."""

    def deadlock_at_target(self, campaign: Campaign, report: Report, timeout: float) -> FailedRun | None: ...


def open_regions(report: Report) -> list[RegionReport]:
    """Those that could change the answer: without a prediction, or inconclusive and costly or growing."""
    return [
        entry
        for entry in report.regions
        if any(finding.verdict == "inconclusive" for finding in entry.findings)
        and (entry.is_undecided or entry.hazard or (entry.share or 0) >= NOTABLE_SHARE)
        and not entry.is_slight
    ]


class Study:
    def __init__(
        self,
        campaign: Campaign,
        ladders: dict[str, Ladder],
        constraints: Sequence[Constraint],
        launch: Attempting,
        seconds: float,
        tell: Callable[[str], None],
        started: float,
        target: dict[str, float] | None = None,
        target_runs: TargetRuns | None = None,
    ) -> None:
        self._target_runs, self._deadlocks = target_runs, list[FailedRun]()
        self._started, self._seconds, self._target = started, seconds, target
        self._campaign, self._launch, self._tell = campaign, launch, tell
        self.trials = Trials(campaign, list(ladders), is_local=launch.name != "slurm")
        self._design = Design(ladders, constraints, self.trials)
        self._lacked_time = False  # for a run that the last round wanted
        # The seconds that each run was given, of those that outlasted the study's patience.
        self._waited: dict[str, tuple[Job, float]] = {}
        self._too_long: dict[str, dict[str, float]] = {}  # wanted points for which the time did not last
        self._too_large: dict[str, None] = {}  # wanted points that this machine's memory would not hold

    @property
    def _elapsed(self) -> float:
        return time.monotonic() - self._started

    @property
    def _left(self) -> float:
        return self._seconds - self._elapsed

    def run(self, analyse: Analyse) -> Report | None:
        """None if no run succeeded."""
        if self.trials.runs:
            # The folder may be another command's or build's, which only a claim on it tells.
            job = self._campaign.recipe.job(next(iter(self.trials.runs.values())).point)
            self._launch.attempt(replace(self._campaign, jobs=[job]), self._seconds, self._seconds)
            self._say(f"{counted(len(self.trials.runs), 'run')} already in {self._campaign.folder}")
            self._make("Again", self._design.failed_before, _FIRST_RUNS * self._seconds, math.inf)
        self._make("Pilot", self._design.pilot, _FIRST_RUNS * self._seconds, math.inf)
        if not self.trials.runs:
            return None
        self._make("Round 1", self._design.first, _FIRST_RUNS * self._seconds, _ONE_FIRST_RUN * self._seconds)
        self._examine()
        if self._launch.emulates:
            self._make(
                "Round 1",
                lambda: self._design.climb(_FIRST_CLIMB),
                _CLIMB * self._seconds,
                _ONE_CLIMB * self._seconds,
            )
            self._make(
                "Round 1",
                lambda: self._design.at_target(self._target),
                _ALL_RUNS * self._seconds,
                _UNESTIMATED_RUN * self._seconds,
            )
        rounds, before = 1, self._elapsed
        report = self._analysed(analyse, rounds, _FIRST_PROOF)
        while regions := open_regions(report):
            self._say(f"Round {rounds}: {counted(report.undecided, 'region')} undecided")
            until = self._seconds - _MARGIN * (self._elapsed - before) - 0.02 * self._seconds
            if not self._follow_up(f"Round {rounds + 1}", report, until):
                break
            rounds, before = rounds + 1, self._elapsed
            try:
                with bounded(self._left):
                    report = self._analysed(analyse, rounds, _LATER_PROOF)
            except OverBudgetError:
                report = report.with_warnings(
                    f"the time was up before the runs of round {rounds} were analysed"
                )
                self._lacked_time = True
                break
        if deadlock := next(iter(self._deadlocks), None) or self._launch.deadlock_at_target(
            self._campaign, report, max(self._left, 1)
        ):
            self.trials.note(Job(deadlock.point, 1, ()), deadlock, None)
        return self.concluded(report, self._ending(report.undecided if regions else 0, rounds))

    def _examine(self) -> None:
        """After the first runs, which show what the program takes.

        The analysis finds the result in the folder.
        """
        if (runs := self._target_runs) is None:
            return
        before, trials = self._elapsed, self.trials
        known = sorted(
            (run.point for run in trials.runs.values()),
            key=lambda each: (math.prod(each.values()) / each[RANKS], each[RANKS]),
        )
        try:
            deadline = time.monotonic() + max(_MAKING_CHECKS * self._left, _MOMENT)
            examination, self._deadlocks = runs.examine(
                _TARGET_RUNS * self._seconds, known, trials.may_take, True, deadline
            )
        except InputError as error:
            examination = Examination(dict(runs.at), dict(runs.formulas), str(error))
        write_examination(self._campaign.folder, examination)
        self._say(f"Target runs, {units.duration(self._elapsed - before)}: {examination.extent}")

    def concluded(self, report: Report, ending: Ending | None) -> Report:
        """With what only the study knows."""
        report = with_failed_runs(report, self.trials.faults).with_warnings(*self._notes())
        return replace(report, ending=ending)

    def _analysed(self, analyse: Analyse, number: int, part_for_proof: float) -> Report:
        self._say(f"Round {number}: analysing {counted(len(self.trials.runs), 'run')}")
        experiment = api.load(self._campaign.folder)
        return analyse(experiment, time.monotonic() + max(part_for_proof * self._left, _LEAST_PROOF_SECONDS))

    def _follow_up(self, title: str, report: Report, until: float) -> bool:
        """Whether it made a run. A refused one changes what is wanted."""
        experiment = report.experiment
        assert experiment is not None
        while True:
            failed = len(self.trials.failures)
            wanted = list(self._design.follow_up(experiment.without_io(), report, open_regions(report)))
            if self._make(title, wanted.__iter__, until, math.inf):
                return True
            if len(self.trials.failures) == failed:
                return self._launch.emulates and self._climb_on(title, until)

    def _climb_on(self, title: str, until: float) -> bool:
        lacked_time = self._lacked_time
        most = _CLIMB_A_ROUND * max(run.point[RANKS] for run in self.trials.runs.values())
        made = self._make(title, lambda: self._design.climb(most), until, math.inf)
        self._lacked_time |= lacked_time
        return made > 0

    def _make(self, title: str, wanted: Callable[[], Iterable[Wanted]], until: float, longest: float) -> int:
        """Makes the wanted runs that fit, and gives their number. Each informs the choice of the next."""
        made, self._lacked_time = set(self.trials.runs), False
        self._too_long.clear()
        while True:
            due = islice(self._due(wanted(), until, longest), None if self._launch.name == "slurm" else 1)
            jobs = list({job.name: (job, purpose) for job, purpose in due}.values())
            if not jobs or not self._attempt(title, jobs, until):
                return len(self.trials.runs.keys() - made)

    def _due(self, wanted: Iterable[Wanted], until: float, longest: float) -> Iterator[tuple[Job, str]]:
        trials = self.trials
        for values, repetition, purpose in wanted:
            name = Job(values, repetition, ()).name
            if name in trials.runs or name in trials.failures or not trials.allows(values):
                continue
            if not trials.footprint.fits_memory(values):
                self._too_large[point(values)] = None
                continue
            if trials.runs:
                is_late = trials.footprint.seconds(values) > min(longest, until - self._elapsed)
            else:  # a report needs one run, so the first is tried however short the time
                is_late = bool(trials.failures) and self._left < 0
            if is_late:
                self._lacked_time = True
                self._too_long[name] = values
            else:
                yield self._campaign.recipe.job(values, repetition), purpose

    def _attempt(self, title: str, jobs: list[tuple[Job, str]], until: float) -> bool:
        """Whether all have ended, which those in Slurm's queue may not have."""
        trials, before = self.trials, self._elapsed
        # A run may outlast its round: a queue may be slow, and a hang takes time to show.
        waiting = max(until, _ALL_RUNS * self._seconds) - before if trials.runs else max(self._left, _MOMENT)
        patience = self._patience([job for job, _ in jobs], waiting)
        campaign = replace(self._campaign, jobs=[job for job, _ in jobs])
        failures = self._launch.attempt(campaign, min(self._launch.timeout or math.inf, patience), waiting)
        elapsed = self._elapsed - before if len(jobs) == 1 and self._launch.name != "slurm" else None
        for job, _ in jobs:
            failure = failures.get(job.name)
            if failure and failure.kind == "timeout" and patience < (self._launch.timeout or math.inf):
                self._waited[job.name], failure = (job, patience), replace(failure, kind="unfinished")
            if failure or campaign.is_done(job):
                trials.note(job, failure, elapsed)
            else:
                self._lacked_time = True
        self._note_hangs()
        for job, purpose in jobs if elapsed is not None else ():
            done = f"{job.name}, for {purpose}: {units.duration(elapsed or 0)}"
            self._say(f"{title}: {trials.failures[job.name].line if job.name in trials.failures else done}")
        return all(job.name in trials.runs or job.name in trials.failures for job, _ in jobs)

    def _patience(self, jobs: list[Job], left: float) -> float:
        """The seconds that each of these runs may take."""
        if not self.trials.runs:
            return max(min(_UNESTIMATED_RUN * self._seconds, self._left), _MOMENT)
        estimate = max(self.trials.footprint.seconds(job.point) for job in jobs)
        patience = max(_PATIENCE * estimate, _LEAST_PATIENCE * self._seconds, _MOMENT)
        # Slurm's jobs may outlive this command, and the next one takes them up.
        return min(patience, self._seconds if self._launch.name == "slurm" else max(left, 1))

    def _note_hangs(self) -> None:
        """A run that was ended early hangs if the other runs, also later ones, show that it had time."""
        for name, (job, seconds) in list(self._waited.items()):
            if seconds >= max(_PATIENCE * (estimate := self.trials.footprint.seconds(job.point)), _MOMENT):
                cause = (
                    f"it had not ended after {units.duration(seconds)}, where the other runs suggest"
                    f" {units.duration(estimate)}; it hangs, or is far slower than they are"
                )
                self.trials.note(job, replace(self.trials.failures[name], kind="timeout", cause=cause), None)
                del self._waited[name]

    def _say(self, message: str) -> None:
        minutes, seconds = divmod(round(self._elapsed), 60)
        self._tell(f"[{minutes}:{seconds:02}] {message}")

    def _notes(self) -> Iterator[str]:
        yield from self._launch.notes
        refused: dict[str, list[str]] = {}
        faults = self.trials.faults
        for name, failure in self.trials.failures.items():
            if rule := self.trials.refusal(failure):
                refused.setdefault(rule, []).append(name.rpartition(".r")[0])
            elif failure.kind == "unfinished":
                yield f"a run was given up for lack of time: {failure.line}"
            elif failure not in faults and failure.kind != "emulator":
                yield f"a run could not be made, through no fault of the program: {failure.line}"
        if self._too_large:
            yield f"this machine's memory would not hold the runs at {some(list(self._too_large))}"
        for rule, names in refused.items():
            yield f"the program seems to need {rule}: it refused {some(names)}; see {self._campaign.logs}"

    def _next_run(self) -> str:
        """Explains a study that ends well before its time is up."""
        left_out = [values for name, values in self._too_long.items() if name not in self.trials.runs]
        if not left_out:
            return ""
        quickest = min(left_out, key=self.trials.footprint.seconds)
        seconds = self.trials.footprint.seconds(quickest)
        return f": the next run, at {point(quickest)}, would take about {units.duration(seconds)}"

    def _ending(self, undecided: int, rounds: int) -> Ending:
        took = f"after {counted(rounds, 'round')} and {units.duration(self._elapsed)}"
        rest = f"{counted(undecided, 'region')} undecided"
        if faults := self.trials.faults:
            message = f"{counted(len(faults), 'run')} failed. The rest is from those that ended, {took}."
            return Ending("failed", message, rounds, self._elapsed / 60)
        if unfinished := [each for each in self.trials.failures.values() if each.kind == "unfinished"]:
            message = (
                f"Out of time {took}: {some([each.name for each in unfinished])} had not ended, and may hang."
                " The same command with more --minutes tells."
            )
            return Ending("out-of-time", message, rounds, self._elapsed / 60)
        if not undecided:
            return Ending("settled", f"Settled {took}.", rounds, self._elapsed / 60)
        if self._lacked_time:
            message = (
                f"Out of time {took}, with {rest}{self._next_run()}. The same command goes on from here."
            )
            return Ending("out-of-time", message, rounds, self._elapsed / 60)
        message = f"Out of runs {took}, with {rest}: those would take other values of --param, or more cores."
        return Ending("out-of-runs", message, rounds, self._elapsed / 60)
