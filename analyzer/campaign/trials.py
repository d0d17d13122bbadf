"""What a study has tried: its runs, from their profiles, and its failures, from its record."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cached_property

from scalejudge.analyzer.campaign.acceptance import Acceptance
from scalejudge.analyzer.campaign.folder import Campaign
from scalejudge.analyzer.campaign.footprint import Footprint
from scalejudge.analyzer.data.experiment import Run
from scalejudge.analyzer.data.failures import FailedRun, read_failures, write_failures
from scalejudge.analyzer.data.jobs import Job
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.profiles.native import SUFFIX, Profile, read_profile
from scalejudge.analyzer.support.errors import InputError

_NEXT_TO_NOTHING, _STEEPEST = 0.02, 4  # a part of another run's work; a power of a size
_DELIBERATE = ("exit", "build")
_OF_THE_PROGRAM = (*_DELIBERATE, "crash", "timeout", "deadlock")


class Trials:
    def __init__(self, campaign: Campaign, parameters: list[str], is_local: bool) -> None:
        self._campaign = campaign
        self.footprint = Footprint(is_local)
        self.runs: dict[str, Run] = {}  # by the job's name
        self.failures: dict[str, FailedRun] = {}
        self._call_paths: dict[str, int] = {}  # how many each run took
        for path in sorted(campaign.folder.glob("*" + SUFFIX)):
            try:
                profile = read_profile(path)
            except InputError:
                continue  # it is made again
            if profile.run.point.keys() == set(parameters):
                self._keep(path.name.removesuffix(SUFFIX), profile, None)
        refused, failed = (
            [each for each in listed if each.name not in self.runs and each.point.keys() == set(parameters)]
            for listed in (read_failures(campaign.folder) if self.runs else ([], []))
        )
        self.failures = {each.name: each for each in refused}
        self.earlier_faults = failed  # these are tried again

    def note(self, job: Job, failure: FailedRun | None, elapsed: float | None) -> None:
        if failure:
            self.failures[job.name] = failure
        else:
            self._keep(job.name, read_profile(self._campaign.profile(job)), elapsed)
            for name in [name for name in self.runs if self._gave_up(name)]:
                self._set_aside(name)
        for name in ("_worth_trying", "_accepted"):
            self.__dict__.pop(name, None)
        if self.failures or self.earlier_faults:
            write_failures(self._campaign.folder, filter(self.refusal, self.failures.values()), self.faults)

    @property
    def faults(self) -> list[FailedRun]:
        """The failures that are the program's, and no refusal of its values."""
        return [
            each for each in self.failures.values() if each.kind in _OF_THE_PROGRAM and not self.refusal(each)
        ]

    def _keep(self, name: str, profile: Profile, elapsed: float | None) -> None:
        self.runs[name], self._call_paths[name] = profile.run, len(profile.paths)
        self.footprint.note(profile.run, elapsed)

    def _gave_up(self, name: str) -> bool:
        """Some programs print that they refuse their input, and then exit with 0."""
        run = self.runs[name]

        def least_work(other: Run) -> float:
            ratios = {key: min(value / other.point[key], 1) for key, value in run.point.items()}
            return _work(other) * math.prod(
                r ** (1 if key == RANKS else _STEEPEST) for key, r in ratios.items()
            )

        return any(
            self._call_paths[name] < self._call_paths[each]
            and _work(run) < _NEXT_TO_NOTHING * least_work(other)
            for each, other in self.runs.items()
        )

    def _set_aside(self, name: str) -> None:
        run, logs = self.runs.pop(name), self._campaign.logs
        self.footprint.forget(run)
        (self._campaign.folder / (name + SUFFIX)).replace(logs / f"{name}{SUFFIX}.set-aside")
        log = str(logs / f"{name}.log")
        self.failures[name] = FailedRun(name, dict(run.point), "exit", "it ended after next to no work", log)

    def has(self, point: Mapping[str, float]) -> bool:
        return any(run.point == point for run in self.runs.values())

    def allows(self, point: Mapping[str, float]) -> bool:
        if self.has(point):
            return True
        is_too_large = any(self._exceeds(point, each) for each in self.failures.values())
        return not is_too_large and self._worth_trying.allows(self._campaign.recipe.values(point))

    def may_take(self, point: Mapping[str, float]) -> bool:
        """Whether it meets the conditions that the program's refusals have shown, whatever its size."""
        return self._accepted.has_right_shape(self._campaign.recipe.values(point))

    def _exceeds(self, point: Mapping[str, float], failure: FailedRun) -> bool:
        """Whether the queue or the machine, which could not take that run, cannot take this one either."""
        if failure.kind in ("refused", "emulator"):
            most = max((run.point[RANKS] for run in self.runs.values()), default=0)
            return point[RANKS] >= failure.point[RANKS] > most
        return failure.kind == "memory" and all(point[name] >= failure.point[name] for name in point)

    def refusal(self, failure: FailedRun) -> str | None:
        """The condition of the program's that it broke, if it stopped itself for that reason."""
        if failure.kind not in _DELIBERATE:
            return None
        return self._accepted.refusal(self._campaign.recipe.values(failure.point))

    @cached_property
    def _accepted(self) -> Acceptance:
        return self._acceptance(_DELIBERATE)

    @cached_property
    def _worth_trying(self) -> Acceptance:
        """Crashes and hangs make no rule, but runs like them would only waste the time."""
        return self._acceptance((*_OF_THE_PROGRAM, "unfinished"))

    def _acceptance(self, kinds: tuple[str, ...]) -> Acceptance:
        values = self._campaign.recipe.values
        failures = (each for each in self.failures.values() if each.kind in kinds)
        failed = [values(each.point) for each in failures if not self.has(each.point)]
        return Acceptance([values(run.point) for run in self.runs.values()], failed)


def _work(run: Run) -> float:
    return float(run.ranks.blocks.sum()) if run.ranks else 0.0
