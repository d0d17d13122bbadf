"""What a study has tried: its runs, from their profiles, and its failures, from study.json."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from scalejudge.analyzer.campaign.acceptance import Acceptance
from scalejudge.analyzer.campaign.folder import Campaign
from scalejudge.analyzer.campaign.footprint import Footprint
from scalejudge.analyzer.data.campaign_record import read_record
from scalejudge.analyzer.data.experiment import Run
from scalejudge.analyzer.data.jobs import Job
from scalejudge.analyzer.profiles.native import SUFFIX, read_profile
from scalejudge.analyzer.support import files
from scalejudge.analyzer.support.errors import InputError

RECORD, FORMAT, VERSION = "study.json", "scalejudge-study", 1


class Failure(NamedTuple):
    point: dict[str, float]
    line: str  # names the run, the cause and the log


class Trials:
    def __init__(self, campaign: Campaign, parameters: list[str], is_local: bool) -> None:
        self._campaign, self._path = campaign, campaign.folder / RECORD
        self.footprint = Footprint(is_local)
        self.runs: dict[str, Run] = {}  # by the job's name
        self.failures: dict[str, Failure] = {}
        for path in sorted(campaign.folder.glob("*" + SUFFIX)):
            try:
                run = read_profile(path).run
            except InputError:
                continue  # it is made again
            if run.point.keys() == set(parameters):
                self.runs[path.name.removesuffix(SUFFIX)] = run
                self.footprint.note(run)
        if self.runs:
            self.failures = {
                name: each for name, each in self._stored(parameters).items() if name not in self.runs
            }

    def note(self, job: Job, failure: str | None, elapsed: float | None) -> None:
        if failure:
            self.failures[job.name] = Failure(job.point, failure)
        else:
            self.runs[job.name] = read_profile(self._campaign.profile(job)).run
            self.footprint.note(self.runs[job.name], elapsed)
        self.__dict__.pop("_acceptance", None)
        if self.failures:
            self._store()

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
