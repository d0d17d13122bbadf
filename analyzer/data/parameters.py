"""Parameter names and values, as given in `--param` and SCALEJUDGE_PARAMS."""

from __future__ import annotations

import keyword
import math
import re

from scalejudge.analyzer.growth.formula import FUNCTIONS
from scalejudge.analyzer.growth.terms import RANKS as RANKS
from scalejudge.analyzer.support.errors import InputError

THREADS = "threads"  # `run` gives its value to OpenMP


def check_name(name: str, where: str) -> str:
    """Names appear in formulas, so they must be Python identifiers."""
    if not (name.isascii() and name.isidentifier()) or keyword.iskeyword(name) or name in FUNCTIONS:
        raise InputError(f"{where}: {name!r} cannot name a parameter; use letters, digits and _, such as n")
    return name


def parse_value(text: str, name: str, where: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not (math.isfinite(value) and value > 0):
        raise InputError(f"{where}: {name} must be a positive number, not {text!r}")
    return value


def parse_point(text: str, where: str) -> dict[str, float]:
    """`n=100,steps=5`; blanks and semicolons separate too."""
    point: dict[str, float] = {}
    for item in filter(None, re.split(r"[,;\s]+", re.sub(r"\s*=\s*", "=", text))):
        name, equals, value = item.partition("=")
        if not equals:
            raise InputError(f"{where}: {item!r} is not name=value")
        if check_name(name, where) in point:
            raise InputError(f"{where}: {name} is given twice")
        point[name] = parse_value(value, name, where)
    return point
