"""Collects values from the readers of flat formats, and lays them out as an experiment."""

from __future__ import annotations

import keyword
import math
import re
import unicodedata
from array import array
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from scalejudge.analyzer.data.experiment import Experiment, Metric, Run
from scalejudge.analyzer.data.metrics import COUNTS
from scalejudge.analyzer.data.regions import Region, region_id
from scalejudge.analyzer.growth.formula import FUNCTIONS
from scalejudge.analyzer.support.errors import InputError

MAX_PARAMETERS = 12
MAX_POINTS = 5000
MAX_DEPTH = 400  # of a call path
MAX_CELLS = 50_000_000  # regions times runs times metrics
DEFAULT_REGION, DEFAULT_METRIC = "main", "time"
_NAMED_PROBLEMS = 5
_ARROW = re.compile(r"(?<!operator)->")


def imported_region(callpath: tuple[str, ...], file: str | None = None, line: int | None = None) -> Region:
    is_mpi = callpath[-1].startswith("MPI_")
    parent = region_id(callpath[:-1]) if len(callpath) > 1 else None
    return Region(region_id(callpath), callpath, "mpi" if is_mpi else "function", file, line, parent)


def split_callpath(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in _ARROW.split(unicodedata.normalize("NFKC", text)))


@lru_cache(maxsize=1024)
def metric_name(name: str) -> str:
    name = unicodedata.normalize("NFKC", name).strip()
    plain = name.lower().rstrip(".")
    return (
        DEFAULT_METRIC
        if plain in ("", "<default>")
        else plain
        if plain in (DEFAULT_METRIC, *COUNTS)
        else name
    )


def formula_name(name: str) -> str:
    """Parameters appear in formulas, so they must be identifiers."""
    clean = re.sub(r"\W+", "_", unicodedata.normalize("NFKC", name).strip()).strip("_") or "x"
    clean = clean if clean.isidentifier() else "x_" + re.sub(r"[^A-Za-z0-9_]", "_", clean)
    return clean + "_" if keyword.iskeyword(clean) or clean in FUNCTIONS else clean


def repetitions_like(mean: float, deviation: float, count: int) -> list[float]:
    """Values with this mean and standard deviation, for formats that keep only those."""
    count = min(count, 100)
    if count < 2 or not deviation >= 0 or not mean >= 0:
        return [mean]
    steps = np.linspace(-1, 1, count)
    values: list[float] = (mean + steps * min(deviation / steps.std(), 0.9 * mean)).tolist()
    return values


class MeasurementTable:
    """Values of one series and point, from however many lines and files, are its repetitions."""

    def __init__(self) -> None:
        self.parameters: tuple[str, ...] = ()
        self.warnings: list[str] = []
        self.oversubscribed: set[int] = set()  # points
        self.source = ""  # the file being read
        self._sources: list[tuple[int, str]] = []  # the first record of each
        self._order: list[int] = []
        self._points: dict[tuple[float, ...], int] = {}
        self._series: dict[tuple[str, str], int] = {}
        self._values = array("d")
        self._records = array("q")  # series, point, line, and where its values end

    def start(self, source: str) -> None:
        self.source, self._order = source, []
        self._sources.append((len(self._records) // 4, source))

    def where(self, line: int) -> str:
        return f"{self.source}:{line}" if line else self.source

    def error(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.where(line)}: {cause}")

    def declare(self, names: Sequence[str], line: int) -> None:
        """The parameters of the current file, in the order in which its points list them."""
        clean = [formula_name(name) for name in names]
        if not clean:
            raise self.error(line, "no parameter is named")
        if len(clean) > MAX_PARAMETERS:
            raise self.error(line, f"{len(clean)} parameters are more than the limit of {MAX_PARAMETERS}")
        if len(set(clean)) < len(clean):
            raise self.error(line, f"the parameter {max(clean, key=clean.count)!r} is named twice")
        if self.parameters and set(clean) != set(self.parameters):
            theirs = f"{self._sources[0][1]} has {', '.join(self.parameters)}"
            raise self.error(line, f"the parameters are {', '.join(clean)}, but {theirs}")
        for name, new in zip(names, clean, strict=True):
            if new != name.strip():
                self.warnings.append(
                    f"{self.where(line)}: the parameter {name!r} is called {new} in formulas"
                )
        self.parameters = self.parameters or tuple(clean)
        self._order = [clean.index(name) for name in self.parameters]

    def point(self, values: Sequence[float], line: int) -> int:
        if len(values) != len(self._order):
            names = ", ".join(self.parameters)
            raise self.error(line, f"a point has {len(values)} values, but the parameters are {names}")
        key = tuple([values[index] for index in self._order])
        if key not in self._points:
            for name, value in zip(self.parameters, key, strict=True):
                if not (value == 0 or 1e-30 <= value <= 1e30):
                    problem = "has no value" if math.isnan(value) else f"is {value:g}, outside 0 to 1e30"
                    raise self.error(line, f"the parameter {name} {problem}")
            if len(self._points) == MAX_POINTS:
                raise self.error(line, f"more than the limit of {MAX_POINTS} different points")
            self._points[key] = len(self._points)
        return self._points[key]

    def series(self, callpath: str, metric: str, line: int) -> int:
        key = (callpath.strip() or DEFAULT_REGION, metric_name(metric))
        if key not in self._series:
            if callpath.count("->") >= MAX_DEPTH:
                raise self.error(line, f"a call path is nested more than {MAX_DEPTH} deep")
            self._series[key] = len(self._series)
        return self._series[key]

    def add(self, series: int, point: int, values: Iterable[float], line: int) -> None:
        self._values.extend(values)
        self._records.extend((series, point, line, len(self._values)))

    def _origin(self, record: int) -> str:
        return next(source for first, source in reversed(self._sources) if first <= record)

    def experiment(self) -> Experiment:
        sources = ", ".join(source for _, source in self._sources[:3])
        if not self._values:
            raise InputError(f"{sources}: holds no measurements")
        regions: dict[tuple[str, ...], int] = {}
        metrics: dict[str, int] = {}
        places = []
        for text, metric in self._series:
            callpath = split_callpath(text)
            if callpath not in regions:
                for depth in range(1, len(callpath) + 1):
                    regions.setdefault(callpath[:depth], len(regions))
            places.append((metrics.setdefault(metric, len(metrics)), regions[callpath]))
        self._warn_of_lookalikes(regions)
        rows = np.array(places) @ (len(regions), 1)

        series, point, line, end = np.array(self._records).reshape(-1, 4).T
        record = np.repeat(np.arange(len(end)), np.diff(end, prepend=0))
        values = np.array(self._values)
        self._drop_unusable(values, record, line)
        if np.isnan(values).all():
            raise InputError(f"{sources}: holds no usable value")
        row, point = rows[series][record], point[record]
        cell = row * len(self._points) + point
        order = np.argsort(cell, kind="stable")
        starts = np.flatnonzero(np.diff(cell[order], prepend=-1))
        repetition = np.empty(len(cell), dtype=np.intp)
        repetition[order] = np.arange(len(cell)) - np.repeat(starts, np.diff(starts, append=len(cell)))
        ends = order[np.append(starts[1:], len(cell)) - 1]
        repeats = np.zeros(len(self._points), dtype=np.intp)
        np.maximum.at(repeats, point[ends], repetition[ends] + 1)
        if len(metrics) * len(regions) * int(repeats.max()) * len(repeats) > MAX_CELLS:
            raise InputError(f"{sources}: regions x runs x metrics is more than the limit of {MAX_CELLS:,}")
        run = (np.cumsum(repeats) - repeats)[point] + repetition
        table = np.full((len(metrics) * len(regions), repeats.sum()), np.nan)
        table[row, run] = values
        first_record = np.zeros(repeats.sum(), dtype=np.intp)
        first_record[run[::-1]] = record[::-1]

        points = list(self._points)
        runs = [
            Run(
                self._origin(first),
                dict(zip(self.parameters, points[at], strict=True)),
                at in self.oversubscribed,
            )
            for at, first in zip(
                np.repeat(np.arange(len(points)), repeats).tolist(), first_record.tolist(), strict=True
            )
        ]
        blocks = table.reshape(len(metrics), len(regions), -1)
        return Experiment(
            self.parameters,
            runs,
            [imported_region(callpath) for callpath in regions],
            {name: Metric(blocks[index]) for name, index in metrics.items()},
            warnings=self.warnings,
        )

    def _warn_of_lookalikes(self, callpaths: Iterable[tuple[str, ...]]) -> None:
        """In C they are two functions, but in a typed file more often a slip."""
        spellings: dict[str, str] = {}
        for text in map("->".join, callpaths):
            if (first := spellings.setdefault(text.lower().rstrip("."), text)) != text:
                self.warnings.append(f"{self.source}: {first!r} and {text!r} are taken as different regions")
                return

    def _drop_unusable(self, values: np.ndarray, record: np.ndarray, line: np.ndarray) -> None:
        bad = np.flatnonzero(~((values >= 0) & (values <= 1e100)))
        for index in bad[:_NAMED_PROBLEMS]:
            origin, number = self._origin(record[index]), line[record[index]]
            what = (
                "a value is missing (nan)"
                if np.isnan(values[index])
                else f"{values[index]:g} is out of range"
            )
            place = f"{origin}:{number}: on line {number}," if number else f"{origin}:"
            self.warnings.append(f"{place} {what}; it is left out")
        if len(bad) > _NAMED_PROBLEMS:
            self.warnings.append(f"{len(bad) - _NAMED_PROBLEMS} more missing or negative values are left out")
        values[bad] = np.nan
