"""Reads the region profiles that Caliper writes (.cali), one for each run, with LLNL's own reader."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from scalejudge.analyzer.data.experiment import Experiment, Metric, Run
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.profiles.damaged import read_sound
from scalejudge.analyzer.profiles.table import MAX_DEPTH, MAX_PARAMETERS, formula_name, imported_region
from scalejudge.analyzer.support import files
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.phrases import some

SUFFIX, START = ".cali", b"__rec="
_STATISTICS = ("max", "avg", "min")  # over ranks, in the order of a Metric
# A statistic of the time, as Caliper's configurations name it. One in nanoseconds has been scaled to seconds.
_TIME = re.compile(r"(max|avg|min)#(inclusive#)?(scale#)?(sum#)*time\.duration(\.ns)?")
_RANK_COUNTS = ("mpi.world.size", "jobsize")
_NO_PARAMETERS = re.compile(
    r"(cali|spot|mpi)[.:].*|jobsize|numhosts|launchda(te|y)|uid|.*(wall|cpu|sys|start|end)_?time"
)
CallPath = tuple[str, ...]


@dataclass(frozen=True)
class _CaliperRun:
    path: Path
    ranks: float
    times: dict[CallPath, list[float]]  # exclusive, by statistic
    wall_time: float
    numbers: dict[str, float]  # the whole numbers that the program recorded of its run


def _records(path: Path) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    from caliperreader import CaliperStreamReader

    reader, records = CaliperStreamReader(), list[dict[str, Any]]()
    import_node = reader.db.import_node

    def import_if_sound(node: int, attribute: int, data: str, parent: int) -> None:
        if node == parent:  # the reader would follow that for ever
            raise ValueError(f"node {node} is its own parent")
        import_node(node, attribute, data, parent)

    reader.db.import_node = import_if_sound
    lines = files.decode(files.read_bytes(path), path).split("\n")
    try:
        reader.read(filter(str.strip, lines), records.append)
    except Exception as error:  # the reader has no error of its own for most kinds of damage
        raise InputError(f"{path}: the Caliper file is damaged ({type(error).__name__}: {error})") from None
    return records, reader.globals


def _times(record: dict[str, Any], is_inclusive: bool) -> list[float] | None:
    found = {
        named[1]: float(value) * (1e-9 if named[5] and not named[3] else 1)
        for key, value in record.items()
        if (named := _TIME.fullmatch(key)) and bool(named[2]) == is_inclusive
    }
    return [found[name] for name in _STATISTICS] if len(found) == len(_STATISTICS) else None


def _read(path: Path) -> _CaliperRun:
    records, described = _records(path)
    records = [record for record in records if record.get("path")]
    try:
        exclusive, inclusive = (
            {tuple(each["path"]): own for each in records if (own := _times(each, is_inclusive))}
            for is_inclusive in (False, True)
        )
        ranks = next((float(described[name]) for name in _RANK_COUNTS if name in described), None)
    except (TypeError, ValueError) as error:
        raise InputError(f"{path}: the Caliper file is damaged ({error})") from None
    if not exclusive and not inclusive:
        raise InputError(f"{path}: holds no regions with times over ranks; write it with CALI_CONFIG=spot")
    if not ranks or ranks < 1:
        raise InputError(f"{path}: does not say how many ranks ran, or was cut short; build Caliper with MPI")
    times = exclusive or _without_callees(inclusive)
    if max(map(len, times)) > MAX_DEPTH or not all(
        0 <= each < 1e100 for own in times.values() for each in own
    ):
        raise InputError(
            f"{path}: a call path is nested more than {MAX_DEPTH} deep, or a time is out of range"
        )
    outermost = [most for callpath, (most, _, _) in inclusive.items() if len(callpath) == 1]
    numbers = {
        name: float(value)
        for name, value in described.items()
        if isinstance(value, str) and value.isdecimal() and not _NO_PARAMETERS.fullmatch(name)
    }
    wall_time = outermost[0] if len(outermost) == 1 else sum(mean for _, mean, _ in times.values())
    return _CaliperRun(path, ranks, times, wall_time, numbers)


def _without_callees(inclusive: dict[CallPath, list[float]]) -> dict[CallPath, list[float]]:
    """Only the means add up, so the other ranks keep their distance from the mean as a share."""
    own = {callpath: mean for callpath, (_, mean, _) in inclusive.items()}
    for callpath, (_, mean, _) in inclusive.items():
        if callpath[:-1] in own:
            own[callpath[:-1]] -= mean
    return {
        callpath: [each * max(own[callpath], 0) / (times[1] or 1) for each in times]
        for callpath, times in inclusive.items()
    }


def _parameters(profiles: Sequence[_CaliperRun]) -> list[str]:
    """The fewest recorded numbers that tell apart the runs on one rank count. Others only follow p."""
    shared = sorted(set.intersection(*(set(profile.numbers) for profile in profiles)))

    def points(names: Sequence[str]) -> int:
        return len({(profile.ranks, *(profile.numbers[name] for name in names)) for profile in profiles})

    telling = [name for name in shared if points([name]) > points([])][: MAX_PARAMETERS - 1]
    choices = (names for count in range(len(telling) + 1) for names in combinations(telling, count))
    return list(next(names for names in choices if points(names) == points(telling)))


def read_profiles(paths: Sequence[Path]) -> Experiment:
    profiles, notes = read_sound(paths, _read)
    names = _parameters(profiles)
    if names:
        notes.append(
            f"runs on as many ranks differ in {some(names)}, which is therefore taken as a parameter"
        )
    profiles.sort(key=lambda profile: (profile.ranks, *(profile.numbers[name] for name in names)))
    ever = (
        callpath[:depth]
        for each in profiles
        for callpath in each.times
        for depth in range(1, len(callpath) + 1)
    )
    callpaths, missing = list(dict.fromkeys(ever)), [np.nan] * len(_STATISTICS)
    table = np.array(
        [[profile.times.get(callpath, missing) for profile in profiles] for callpath in callpaths]
    )
    runs = [
        Run(
            str(profile.path),
            {RANKS: profile.ranks, **{formula_name(name): profile.numbers[name] for name in names}},
            wall_time=profile.wall_time,
        )
        for profile in profiles
    ]
    metrics = {"time": Metric(*table.transpose(2, 0, 1))}
    return Experiment(
        tuple(runs[0].point), runs, list(map(imported_region, callpaths)), metrics, warnings=notes
    )
