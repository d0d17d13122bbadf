"""The runs of a campaign: every combination of the parameters, each with its command line."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping, Sequence

from scalejudge.analyzer.campaign.recipe import Recipe
from scalejudge.analyzer.data.jobs import Job
from scalejudge.analyzer.data.parameters import RANKS, THREADS, check_name, parse_value
from scalejudge.analyzer.support.errors import InputError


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


def unused_parameters(grid: Mapping[str, Sequence[float]], recipe: Recipe) -> list[str]:
    return [
        name
        for name, values in grid.items()
        if name not in (RANKS, THREADS) and len(values) > 1 and name not in recipe.names
    ]


def jobs_of(grid: dict[str, list[float]], repetitions: int, recipe: Recipe) -> list[Job]:
    """One whole grid after another, so that a passing disturbance does not hit all repetitions of a point."""
    points = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    return [recipe.job(point, repetition) for repetition in range(1, repetitions + 1) for point in points]
