"""Reads `--at`: the point for which times are predicted."""

from __future__ import annotations

import math
from collections.abc import Mapping

from scalejudge.analyzer.data.jobs import plain
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.units import without_separators


def _items(text: str | None) -> list[str]:
    return [item for item in without_separators(text or "").split(",") if item.strip()]


def parse_target(text: str | None, largest: dict[str, float]) -> tuple[dict[str, float], dict[str, str]]:
    """The point, and the formulas that tie a parameter to others.

    A parameter that is left out keeps its largest measured value, which `p=8*p` also refers to.
    """
    known = ", ".join(largest)
    pending: dict[str, str] = {}
    for item in _items(text):
        name, equals, value = (part.strip() for part in item.partition("="))
        if not equals or not value:
            raise InputError(f"--at: {item.strip()!r} is not NAME=VALUE; write, say, p=4096,n=1000*p")
        for word in (name, *sorted(formula.names(value))):
            if word not in largest:
                raise InputError(f"--at: unknown parameter {word!r} (the runs have: {known})")
        if name in pending:
            raise InputError(f"--at: {name!r} is given twice")
        pending[name] = value
    point = dict(largest)
    ties = {
        name: text for name, text in pending.items() if (used := formula.names(text)) and name not in used
    }
    while pending:
        ready = [
            name for name, value in pending.items() if not formula.names(value) & pending.keys() - {name}
        ]
        if not ready:
            raise InputError(f"--at: {' and '.join(pending)} are defined by each other")
        for name in ready:
            value = pending.pop(name)
            point[name] = formula.evaluate(value, point)
            if not math.isfinite(point[name]) or not 0 < point[name] <= 1e30:
                raise InputError(f"--at: {name}={value} is not a positive number up to 1e30")
    return point, ties


def at_ranks(point: Mapping[str, float], ties: Mapping[str, str], ranks: str = RANKS) -> dict[str, float]:
    """A point whose number of ranks was changed, with the sizes that the target ties to it following."""
    return parse_target(
        ",".join(f"{name}={text}" for name, text in ties.items() if name != ranks), dict(point)
    )[0]


def names_in(text: str | None) -> list[str]:
    """The parameters to which a target gives a value, in its order."""
    return [item.partition("=")[0].strip() for item in _items(text)]


def completed(text: str | None, sizes: Mapping[str, float]) -> str:
    """A target with a value for each of the sizes that it leaves out."""
    given = _items(text)
    named = {RANKS, *names_in(text)}
    return ",".join(given + [f"{name}={plain(sizes[name])}" for name in sizes if name not in named])
