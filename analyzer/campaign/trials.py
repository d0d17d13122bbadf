"""What a study has tried: its runs, from their profiles, and its failures, from study.json."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from scalejudge.analyzer.campaign.acceptance import Acceptance
from scalejudge.analyzer.campaign.folder import Campaign
from scalejudge.analyzer.campaign.footprint import Footprint
from scalejudge.analyzer.data.campaign_record import read_record
from scalejudge.analyzer.data.experiment import Run
from scalejudge.analyzer.data.jobs import Job
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.profiles.native import SUFFIX, Profile, read_profile
from scalejudge.analyzer.support import files
from scalejudge.analyzer.support.errors import InputError

RECORD, FORMAT, VERSION = "study.json", "scalejudge-study", 1
_NEXT_TO_NOTHING, _STEEPEST = 0.02, 4  # a part of another run's work; a power of a size


class Failure(NamedTuple):
    point: dict[str, float]
    line: str  # names the run, the cause and the log


class Trials:
    def __init__(self, campaign: Campaign, parameters: list[str], is_local: bool) -> None:
        self._campaign, self._path = campaign, campaign.folder / RECORD
        self.footprint = Footprint(is_local)
        self.runs: dict[str, Run] = {}  # by the job's name
        self.failures: dict[str, Failure] = {}
        self._call_paths: dict[str, int] = {}  # how many each run took
        for path in sorted(campaign.folder.glob("*" + SUFFIX)):
            try:
                profile = read_profile(path)
            except InputError:
                continue  # it is made again
            if profile.run.point.keys() == set(parameters):
                self._keep(path.name.removesuffix(SUFFIX), profile, None)
        if self.runs:
            self.failures = {
                name: each for name, each in self._stored(parameters).items() if name not in self.runs
            }

    def note(self, job: Job, failure: str | None, elapsed: float | None) -> None:
        if failure:
            self.failures[job.name] = Failure(job.point, failure)
        else:
            self._keep(job.name, read_profile(self._campaign.profile(job)), elapsed)
            for name in [name for name in self.runs if self._gave_up(name)]:
                self._set_aside(name)
        self.__dict__.pop("_acceptance", None)
        if self.failures:
            self._store()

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
        line = f"{name}: it ended after next to no work; its output is in {logs / name}.log"
        self.failures[name] = Failure(dict(run.point), line)

    def has(self, point: Mapping[str, float]) -> bool:
        return any(run.point == point for run in self.runs.values())

    def allows(self, point: Mapping[str, float]) -> bool:
        return self.has(point) or self._acceptance.allows(self._campaign.recipe.values(point))

    def refusal(self, failure: Failure) -> str | None:
        """The condition of the program's that it broke, if that is why it failed."""
        return self._acceptance.refusal(self._campaign.recipe.values(failure.point))

    @cached_property
    def _acceptance(self) -> Acceptance:
        values = self._campaign.recipe.values
        failed = [values(each.point) for each in self.failures.values() if not self.has(each.point)]
        return Acceptance([values(run.point) for run in self.runs.values()], failed)

    def _store(self) -> None:
        """Only refusals, since any other failure is tried again."""
        refused = {name: each._asdict() for name, each in self.failures.items() if self.refusal(each)}
        identifier = (read_record(self._campaign.folder) or {}).get("id")
        document = {"format": FORMAT, "version": VERSION, "campaign": identifier, "refused": refused}
        files.write_atomically(self._path, json.dumps(document, indent=1).encode())

    def _stored(self, parameters: list[str]) -> dict[str, Failure]:
        if not self._path.exists():
            return {}
        try:
            document = json.loads(self._path.read_bytes())
            if document["version"] > VERSION:
                raise InputError(f"{self._path}: study format {document['version']} needs a newer scalejudge")
            if document["campaign"] != (read_record(self._campaign.folder) or {}).get("id"):
                return {}
            return {
                name: Failure({key: float(each["point"][key]) for key in parameters}, str(each["line"]))
                for name, each in document["refused"].items()
            }
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"{self._path}: damaged ({error}); delete it to go on in this folder") from None


def _work(run: Run) -> float:
    return float(run.ranks.blocks.sum()) if run.ranks else 0.0
