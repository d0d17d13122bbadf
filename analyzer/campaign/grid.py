"""The runs of a campaign: every combination of the parameters, each with its command line."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence

from scalejudge.analyzer.data.jobs import Job, plain
from scalejudge.analyzer.data.parameters import RANKS, check_name, parse_value
from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.support.errors import InputError

# Shell variables such as ${HOME}, and braces around anything but a formula, stay as they are.
_PLACEHOLDER = re.compile(r"\{\{(.*?)\}\}|(?<!\$)\{([\w*/+\-^(). ]*[A-Za-z_][\w*/+\-^(). ]*)\}")


def parse_grid(options: Sequence[str]) -> dict[str, list[float]]:
    grid: dict[str, list[float]] = {}
    for option in options:
        where = f"--param {option}"
        name, _, listed = (part.strip() for part in option.partition("="))
        values = [parse_value(text, name, where) for text in re.split(r"[,\s]+", listed) if text]
        if not values:
            raise InputError(f"{where}: give a name and its values, such as n=100,200")
        if check_name(name, where) in grid:
            raise InputError(f"{where}: {name} is given twice")
        if name == RANKS and not all(value.is_integer() for value in values):
            raise InputError(f"{where}: p is the number of ranks, and must be whole")
        grid[name] = list(dict.fromkeys(values))
    return {RANKS: [1.0], **grid}


def _fill(word: str, point: dict[str, float]) -> str:
    def replacement(found: re.Match[str]) -> str:
        if found[2] is None:
            return "{" + found[1] + "}"
        try:
            formula.parse(found[2])
        except InputError:
            return found[0]
        try:
            return plain(formula.evaluate(found[2], point))
        except InputError as error:
            raise InputError(f"in the command, {error}; add a --param, or write {{{found[0]}}}") from None
        except (ValueError, OverflowError):
            raise InputError(f"in the command, {found[0]} has no value at {point}") from None

    return _PLACEHOLDER.sub(replacement, word)


def unused_parameters(grid: dict[str, list[float]], command: Sequence[str]) -> list[str]:
    used = " ".join(found[2] or "" for word in command for found in _PLACEHOLDER.finditer(word))
    return [
        name
        for name, values in grid.items()
        if name != RANKS and len(values) > 1 and name not in re.findall(r"\w+", used)
    ]


def job_at(point: dict[str, float], repetition: int, command: Sequence[str]) -> Job:
    return Job(point, repetition, tuple(_fill(word, point) for word in command))


def jobs_of(grid: dict[str, list[float]], repetitions: int, command: Sequence[str]) -> list[Job]:
    """One whole grid after another, so that a passing disturbance does not hit all repetitions of a point."""
    points = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    return [
        job_at(point, repetition, command) for repetition in range(1, repetitions + 1) for point in points
    ]
