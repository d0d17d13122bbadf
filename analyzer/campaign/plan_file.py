"""A plan as it is stored: the runs to make, and the command that makes them."""

from __future__ import annotations

import json
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from scalejudge.analyzer.campaign.recipe import Recipe
from scalejudge.analyzer.data.jobs import Job
from scalejudge.analyzer.data.metrics import rank_parameter
from scalejudge.analyzer.data.parameters import RANKS, check_name, parse_value
from scalejudge.analyzer.support import files
from scalejudge.analyzer.support.errors import InputError

FORMAT, VERSION = "scalejudge-plan", 2


@dataclass(frozen=True)
class PlannedRun:
    point: dict[str, float]
    repetition: int = 1
    purpose: str = ""
    core_hours: float | None = None  # an estimate


@dataclass(frozen=True)
class Plan:
    runs: list[PlannedRun]
    recipe: Recipe = field(default_factory=Recipe)
    binds: tuple[str, ...] = ()
    notes: list[str] = field(default_factory=list)  # the reasons for its shape

    @property
    def core_hours(self) -> float | None:
        known = [run.core_hours for run in self.runs if run.core_hours is not None]
        return sum(known) if len(known) == len(self.runs) else None

    def jobs(self) -> list[Job]:
        def with_ranks(point: dict[str, float]) -> dict[str, float]:
            return {RANKS: point.get(rank_parameter(list(point)) or RANKS, 1.0), **point}

        return [self.recipe.job(with_ranks(run.point), run.repetition) for run in self.runs]

    def text(self) -> str:
        """One run a line, so that it is easy to edit."""
        recipe = self.recipe
        header = {"format": FORMAT, "version": VERSION, "command": recipe.command, "bind": self.binds}
        header |= {"deck": recipe.decks, "link": recipe.links, "build": recipe.build}
        header |= {"core_hours": _rounded(self.core_hours), "notes": self.notes}
        runs = [
            {
                "point": {
                    name: int(value) if value.is_integer() else value for name, value in run.point.items()
                },
                "repetition": run.repetition,
                "purpose": run.purpose,
                "core_hours": _rounded(run.core_hours),
            }
            for run in self.runs
        ]
        fields = "".join(f" {json.dumps(name)}: {json.dumps(value)},\n" for name, value in header.items())
        return f'{{\n{fields} "runs": [\n  ' + ",\n  ".join(map(json.dumps, runs)) + "\n ]\n}\n"


def _rounded(value: float | None) -> float | None:
    return None if value is None else float(f"{value:.4g}")


def read_plan(path: Path) -> Plan:
    document = files.parse_json(files.decode(files.read_bytes(path), path), path)
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{path}: not a plan; `scalejudge plan -o FILE` writes one")
    if parse_value(str(document.get("version")), "the version", str(path)) > VERSION:
        raise InputError(f"{path}: this plan's format needs a newer scalejudge")
    if not isinstance(document.get("runs"), list):
        raise InputError(f"{path}: `runs` must be a list")
    runs: list[PlannedRun] = []
    numbers: dict[frozenset[tuple[str, float]], Counter[int]] = {}
    for number, entry in enumerate(document["runs"], 1):
        where = f"{path}: run {number}"
        point = _point(entry, where)
        if runs and point.keys() != runs[0].point.keys():
            raise InputError(f"{where} has the parameters {', '.join(point)}, unlike the first")
        repetition = parse_value(str(entry.get("repetition") or 1), "the repetition", where)
        if not repetition.is_integer():
            raise InputError(f"{where}: the repetition must be whole")
        taken = numbers.setdefault(frozenset(point.items()), Counter())
        while taken[int(repetition)]:  # a copied line asks for one more run
            repetition += 1
        taken[int(repetition)] += 1
        runs.append(PlannedRun(point, int(repetition), str(entry.get("purpose") or "")))
    if not isinstance(build := document.get("build") or "", str) or "\0" in build:
        raise InputError(f"{path}: `build` must be one command, in quotes")
    command, decks, links, binds = (
        _words(document, name, path) for name in ("command", "deck", "link", "bind")
    )
    return Plan(runs, Recipe(command, decks, links, build or None), binds)


def _point(entry: Any, where: str) -> dict[str, float]:
    if not isinstance(entry, dict) or not isinstance(entry.get("point"), dict) or not entry["point"]:
        raise InputError(f'{where} has no point, such as {{"point": {{"p": 4, "n": 100}}}}')
    point = {
        check_name(name, where): parse_value(str(value), name, where)
        for name, value in entry["point"].items()
    }
    if not point.get(RANKS, 1.0).is_integer():
        raise InputError(f"{where}: p is the number of ranks, and must be whole")
    return point


def _words(document: dict[str, Any], name: str, path: Path) -> tuple[str, ...]:
    words = document.get(name) or []
    if not isinstance(words, list) or not all(isinstance(word, str) and "\0" not in word for word in words):
        raise InputError(f"{path}: `{name}` must be a list of words, each in quotes")
    return tuple(words)
