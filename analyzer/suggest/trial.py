"""Builds, checks and runs a version of the program, and says which gate a candidate fails at."""

from __future__ import annotations

import math
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import chdir, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from scalejudge.analyzer.campaign.folder import Campaign
from scalejudge.analyzer.campaign.rounds import Attempting
from scalejudge.analyzer.campaign.targets.asking import TargetRuns
from scalejudge.analyzer.data.examination import Examination
from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.findings import Finding
from scalejudge.analyzer.data.jobs import Job
from scalejudge.analyzer.data.languages import is_fortran
from scalejudge.analyzer.data.parameters import RANKS, THREADS
from scalejudge.analyzer.data.report import Report
from scalejudge.analyzer.profiles.load import load
from scalejudge.analyzer.suggest.edits import CandidatePatch
from scalejudge.analyzer.suggest.observation import HOT_LOOP, Observation, key
from scalejudge.analyzer.suggest.outputs import PRINTED, Output, difference, read_output, stamps
from scalejudge.analyzer.suggest.workspace import StepResult, Workspace, with_variables
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.phrases import counted, one_line
from scalejudge.instrument.toolchain import find_clang

_OPENMP, _SANITIZER = "-fopenmp", "-g -fopenmp -fsanitize=thread"
# MPI's library is not instrumented, and Archer tells the sanitizer how OpenMP orders things.
_DETECTING = {"TSAN_OPTIONS": "ignore_noninstrumented_modules=1 exitcode=0", "ARCHER_OPTIONS": "verbose=1"}
_TIMINGS, _LEAST_GAIN = 3, 1.15
_SAMPLES, _ODD_RANKS, _LEAST_PATIENCE = 2, (3, 5, 9, 27), 60
_RUNS, _TARGET_RUN_SECONDS = "runs-", 10
_GRAVE = re.compile(
    r"warning: .*\[-W(incompatible-pointer-types|format|int-conversion|return-type|uninitialized)\]"
)


class RejectedError(Exception):
    """The message says at which gate; `complaint` is what the tool there printed, and `left` any findings."""

    def __init__(self, cause: str, complaint: str = "", left: Sequence[Finding] = ()) -> None:
        super().__init__(cause)
        self.complaint, self.left = complaint, left


@dataclass(frozen=True)
class Passed:
    after: Observation
    speedup: float | None  # on two threads, where it adds them
    compared_on: list[int]  # the rank counts on which its output is the same


@dataclass
class PatchTrials:
    workspace: Workspace
    build: str
    check: str
    campaign: Campaign  # the small runs, with the copy's paths
    launcher: Callable[[], Attempting]  # a new one, which has built nothing yet
    analyse: Callable[[Experiment], Report]
    target_runs: TargetRuns | None = None  # its recipe is replaced by that of the copy

    def start(self) -> Observation:
        """The program as it is must pass, or no failure would mean anything."""
        try:
            built = self._require(
                self.workspace.build(self.build, "unchanged-build", is_first=True), "--build"
            )
            if not self.campaign.recipe.build:
                jobs = [
                    replace(job, command=self.workspace.as_built(job.command)) for job in self.campaign.jobs
                ]
                self.campaign = replace(self.campaign, jobs=jobs)
            self._warnings = Counter(_GRAVE.findall(built.output))
            self._require(self.workspace.shell(self.check, "unchanged-check", {}), "--check")
            self.before = self._observe("unchanged")
            self._samples = self._sample_jobs()
        except RejectedError as error:
            raise InputError(
                f"in a copy of the unchanged source, {error}\n{error.complaint}".strip()
            ) from None
        self.workspace.reset()
        self._serial: float | None = None
        # Of the unchanged program, by whether it has threads.
        self._outputs: dict[bool, list[list[Output]]] = {}
        return self.before

    def _sample_jobs(self) -> list[Job]:
        """The runs whose output is compared: the smallest, and some on odd rank counts."""
        by_ranks = {
            job.ranks: job
            for job in sorted(self.campaign.jobs, key=lambda job: tuple(job.point.values()), reverse=True)
        }
        samples = [by_ranks[ranks] for ranks in sorted(by_ranks)[:_SAMPLES]]
        recipe, first = self.campaign.recipe, samples[0]
        odd = [job for job in samples if job.ranks % 2 and job.ranks > 1]
        for ranks in (ranks for ranks in _ODD_RANKS if ranks not in (job.ranks for job in samples)):
            if len(odd) >= (2 if ranks < 9 else 1):
                break
            with suppress(RejectedError, InputError):
                job = (
                    recipe.job(first.point | {RANKS: ranks})
                    if recipe.names
                    else replace(first, point=first.point | {RANKS: ranks})
                )
                job = job if recipe.build else replace(job, command=self.workspace.as_built(job.command))
                self._run(job, "unchanged-odd", self.launcher(), self._patience)
                odd.append(job)
        return list({job.ranks: job for job in (*samples, *odd)}.values())

    @property
    def _patience(self) -> float:
        """For a small run, which hangs where a collective lacks a rank."""
        longest = max(run.wall_time or 0.0 for run in self.before.experiment.runs)
        return min(self.workspace.seconds, _LEAST_PATIENCE + 10 * longest)

    def _sample_outputs(self, name: str, with_threads: bool) -> list[Output]:
        outputs, launch, copy = [], self.launcher(), self.workspace.copy.folder
        for job in self._samples:
            job = replace(job, point={**job.point, THREADS: 2}) if with_threads else job
            if job.build:  # its build is no output of the run
                self._run(job, name, launch, self._patience)
            before = stamps(copy)
            campaign = self._run(job, name, launch, self._patience)
            files = {
                str(path.relative_to(copy)): path
                for path, stamp in stamps(copy).items()
                if before.get(path) != stamp
            }
            if folder := campaign.working_folder(job):
                files |= {str(path.relative_to(folder)): path for path in stamps(folder)}
            outputs.append(read_output({PRINTED: campaign.log(job), **files}))
        return outputs

    def _unchanged_outputs(self, with_threads: bool, count: int) -> list[list[Output]]:
        """It leaves the copy as it was first built."""
        known = self._outputs.setdefault(with_threads, [])
        while len(known) < count:
            self.workspace.reset()
            if with_threads:
                self._require(self.workspace.build(self.build, "unchanged-threads", _OPENMP), "--build")
            known.append(self._sample_outputs("unchanged-output", with_threads))
        self.workspace.reset()
        return known

    def _require_same_output(self, outputs: list[Output], with_threads: bool) -> None:
        # A time with few digits may have repeated by chance, so a difference is put to further runs.
        if self._departure(outputs, with_threads, 2) and (how := self._departure(outputs, with_threads, 4)):
            raise RejectedError(one_line(how, 300))

    def _departure(self, outputs: list[Output], with_threads: bool, count: int) -> str | None:
        unchanged = self._unchanged_outputs(with_threads, count)
        for at, job in enumerate(self._samples):
            if how := difference([each[at] for each in unchanged], outputs[at]):
                return f"its output on {counted(job.ranks, 'rank')} differs: {how}"
        return None

    def attempt(self, candidate: CandidatePatch, target: Finding, name: str) -> Passed:
        workspace, adds_threads = self.workspace, candidate.adds_threads
        try:
            if adds_threads and any(map(is_fortran, candidate.changes)):
                raise RejectedError("it adds OpenMP, and Flang has no race detector")
            if adds_threads and self._serial is None:
                self._serial = self._fastest(1, name)
            workspace.apply(candidate)
            built = self._require(
                workspace.build(self.build, f"{name}-build", _OPENMP if adds_threads else ""), "--build"
            )
            if new := Counter(_GRAVE.findall(built.output)) - self._warnings:
                raise RejectedError(f"the compiler warns of {', '.join(new)}", built.complaint)
            # Before the check, whose files the runs might add to.
            outputs = self._sample_outputs(name, adds_threads)
            threads = {"OMP_NUM_THREADS": "2"} if adds_threads else {}
            self._require(workspace.shell(self.check, f"{name}-check", threads), "--check")
            after = self._compared(target, name)
            speedup = self._speedup(name) if adds_threads else None
            if candidate.changes_threads and not any(map(is_fortran, candidate.changes)):
                self._detect_races(name, adds_threads)
            self._require_same_output(outputs, adds_threads)
            return Passed(after, speedup, sorted(job.ranks for job in self._samples))
        finally:
            workspace.reset()

    def _require(self, step: StepResult, what: str) -> StepResult:
        if step.failure:
            raise RejectedError(f"{what} fails ({step.failure}; see {step.log})", step.complaint)
        return step

    def _run(self, job: Job, name: str, launch: Attempting, seconds: float) -> Campaign:
        """In a folder of its own, in which no earlier run can have left a link."""
        folder = Path(tempfile.mkdtemp(prefix=_RUNS, dir=self.workspace.open))
        campaign = replace(self.campaign, folder=folder, jobs=[job], surroundings=self.workspace.surroundings)
        with chdir(self.workspace.running_in):
            try:
                failure = launch.attempt(campaign, seconds, math.inf).get(job.name)
            except InputError as error:
                raise RejectedError(f"it cannot be run: {error}") from None
        if failure or not campaign.is_done(job):
            log = self.workspace.logs / f"{name}-run.log"
            log.write_bytes(campaign.log(job).read_bytes() if campaign.log(job).exists() else b"")
            cause = f"{job.name}: {failure.cause}" if failure else job.name
            raise RejectedError(f"a run fails ({cause}; see {log})", StepResult(cause, log).complaint)
        return campaign

    def _measured(self, jobs: list[Job], name: str) -> Experiment:
        for earlier in self.workspace.open.glob(f"{_RUNS}*"):
            shutil.rmtree(earlier, ignore_errors=True)
        launch = self.launcher()
        return load([self._run(job, name, launch, self.workspace.seconds).profile(job) for job in jobs])

    def _observe(self, name: str) -> Observation:
        experiment = self._measured(self.campaign.jobs, name)
        with chdir(self.workspace.running_in):
            experiment.examination = self._examined()
            try:
                return Observation(self.analyse(experiment))
            except InputError as error:
                raise RejectedError(f"its runs cannot be analysed: {error}") from None

    def _examined(self) -> Examination | None:
        """Where no target run can be made, the small runs decide alone."""
        if self.target_runs is None:
            return None
        workspace, recipe = self.workspace, self.campaign.recipe
        recipe = replace(recipe, command=workspace.as_built(recipe.command))
        runs = replace(
            self.target_runs, recipe=recipe, surroundings=workspace.surroundings, folder=workspace.open
        )
        with suppress(InputError):
            return runs.examine(
                _TARGET_RUN_SECONDS,
                sorted((job.point for job in self.campaign.jobs), key=lambda point: tuple(point.values())),
            )[0]
        return None

    def _compared(self, target: Finding, name: str) -> Observation:
        before, after = self.before, self._observe(name)
        if before.experiment.examination and not after.experiment.examination:
            raise RejectedError("no rank of the target can be run with it")
        if target.rule != HOT_LOOP and not after.mends(target, before):
            left = [each for each in after.targets if key(each) == key(target)]
            raise RejectedError("the finding is still there", left[0].message, left)
        if target.rule != HOT_LOOP and after.unknowns_in(target.site.function) > before.unknowns_in(
            target.site.function
        ):
            raise RejectedError(
                "the analysis no longer follows the function, so the finding may only be hidden"
            )
        if after.added_since(before) or after.slower_than(before):
            after = self._observe(name)  # once may have been noise
        if added := after.added_since(before):
            raise RejectedError(f"it adds a finding: {added[0].title}", added[0].message, added)
        if slower := after.slower_than(before):
            raise RejectedError(f"it is slower: {slower}")
        return after

    def _threaded(self, threads: int, repetition: int = 1) -> Job:
        point = self.before.experiment.runs[self.before.timed_run].point
        job = next(job for job in self.campaign.jobs if job.point == point)
        return replace(job, point={**job.point, THREADS: threads}, repetition=repetition)

    def _fastest(self, threads: int, name: str) -> float:
        runs = self._measured([self._threaded(threads, at + 1) for at in range(_TIMINGS)], name).runs
        return min(run.wall_time or 1e-9 for run in runs)

    def _speedup(self, name: str) -> float:
        speedup = (self._serial or 0.0) / self._fastest(2, name)
        if speedup < _LEAST_GAIN:
            raise RejectedError(
                f"on two threads it runs {speedup:.2f} times as fast, and {_LEAST_GAIN} is asked"
            )
        return speedup

    def _detect_races(self, name: str, must_run_threads: bool) -> None:
        built = self.workspace.build(self.build, f"{name}-sanitizer", _SANITIZER)
        self._require(built, "the build with ThreadSanitizer")
        job, log = self._threaded(2), self.workspace.logs / f"{name}-races.log"
        # LLVM's OpenMP does not look beside itself for Archer.
        archer = subprocess.run(
            [find_clang(), "-print-file-name=libarcher.so"], capture_output=True, text=True
        )
        with with_variables({**_DETECTING, "OMP_TOOL_LIBRARIES": archer.stdout.strip()}):
            shutil.copy(self._run(job, name, self.launcher(), self.workspace.seconds).log(job), log)
        output = StepResult(None, log).output
        races = re.findall(r"SUMMARY: ThreadSanitizer: (data race.*)", output)
        if (must_run_threads or races) and "Archer detected OpenMP application with TSan" not in output:
            raise RejectedError(
                "Archer did not start, so races cannot be ruled out; it comes with LLVM's libomp"
            )
        if races:
            raise RejectedError(f"ThreadSanitizer finds a data race (see {log})", races[0])
