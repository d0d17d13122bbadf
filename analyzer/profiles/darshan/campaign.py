"""Turns the logs of a scaling campaign into an experiment: one region for each family of files."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from scalejudge.analyzer.data.experiment import Experiment, Metric, Run
from scalejudge.analyzer.data.metrics import IO_PER_RANK
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.data.regions import Region, region_id
from scalejudge.analyzer.profiles.darshan.log import Log
from scalejudge.analyzer.profiles.darshan.reading import read_log
from scalejudge.analyzer.profiles.darshan.usage import READ, WRITE, Usage, ratio
from scalejudge.analyzer.profiles.native import SUFFIX
from scalejudge.analyzer.support.errors import InputError

ROOT = "I/O"
_FAMILIES, _NAMED = 20, 3
_OTHERS = "other files"
_OWN_FILES = re.compile(rf"{re.escape(SUFFIX)}|/(ompi|openmpi-sessions|pmix|vader_segment|sm_segment)[._-]")
_Figures = dict[str, float]


def _family(name: str) -> str:
    """Files that differ only in a rank's, a step's or a run's number."""
    stem, suffix = posixpath.splitext(posixpath.basename(name.rstrip("/")) or name)
    return re.sub(r"\d+", "#", stem) + re.sub(r"(?<![a-z])\d+|\d{2,}", "#", suffix)


def _figures(log: Log) -> dict[str, _Figures]:
    usage, members = Usage(log), defaultdict(list)
    for file, name in enumerate(log.names):
        if usage.ranks[file] and not _OWN_FILES.search(name):
            members[_family(name)].append(file)
    weight = usage.transfer_seconds + usage.metadata_seconds + usage.stdio.summed(usage.stdio.record_seconds)
    ranked = sorted(members, key=lambda family: -weight[members[family]].sum())
    groups = {family: members[family] for family in ranked[: 10 * _FAMILIES]}
    groups[_OTHERS] = [file for family in ranked[10 * _FAMILIES :] for file in members[family]]
    return {family: _of_files(usage, files) for family, files in groups.items() if files}


def _of_files(usage: Usage, files: list[int]) -> _Figures:
    chosen, ranks = np.zeros(len(usage.log.names)), usage.log.ranks
    chosen[files] = 1
    loads = {name: np.zeros(ranks) for name in (*IO_PER_RANK, "time")}
    below = usage.posix.has > 0

    # Counts are those that reach the file system, and times those that the program waits.
    for layer, counted, timed in (
        (usage.posix, below, usage.mpi.has == 0),
        (usage.mpi, ~below, usage.mpi.has > 0),
        (usage.stdio, chosen, chosen),
    ):
        rows, seconds = (chosen * counted)[layer.records.files], layer.record_seconds
        busiest = np.maximum(ratio(layer.record_busiest_bytes, layer.record_bytes), 1 / ranks)
        requests = layer.record_requests(READ) + layer.record_requests(WRITE)
        calls = layer.record_metadata - layer.records["SEEKS"]  # a seek stays on the node
        loads["bytes"] += layer.by_rank(layer.record_bytes, layer.record_busiest_bytes, rows)
        loads["operations"] += layer.by_rank(requests, requests * busiest, rows)
        loads["metadata_calls"] += layer.by_rank(calls, calls / ranks, rows)
        slowest = np.maximum(layer.records["F_SLOWEST_RANK_TIME"], seconds / ranks)
        loads["time"] += layer.by_rank(seconds, slowest, (chosen * timed)[layer.records.files])
    return {
        **{name: float(load.max()) for name, load in loads.items()},
        **{f"total_{name}": float(round(loads[name].sum())) for name in IO_PER_RANK},
        "files": len(files),
        # What is written is new, wherever it lands.
        "file_bytes": float(
            np.maximum(usage.lengths, usage.bytes(WRITE) + usage.stdio.bytes(WRITE))[files].sum()
        ),
    }


def _arguments(words: Sequence[str]) -> tuple[str, ...]:
    return tuple(" ".join(words).split()[1:])


def _point_in_name(path: Path) -> dict[str, float]:
    found = re.findall(r"\b([A-Za-z]\w*)=(\d+(?:\.\d+)?(?:e[-+]?\d+)?)", f"{path.parent.name}/{path.name}")
    return {name: float(value) for name, value in found}


def _points_of_profiles(
    named: list[dict[str, float]], commands: list[tuple[str, ...]], profiles: Experiment
) -> Iterator[dict[str, float] | None]:
    known = defaultdict(set)
    for run in profiles.runs:
        known[run.point.get(RANKS), _arguments(run.command)].add(tuple(run.point.items()))
    for point, command in zip(named, commands, strict=True):
        if point.keys() >= set(profiles.parameters):
            yield {name: point[name] for name in profiles.parameters}
        else:
            matches = known[point[RANKS], command]
            yield dict(*matches) if len(matches) == 1 else None


def _points(
    logs: Sequence[tuple[Path, int, str]], profiles: Experiment | None
) -> list[dict[str, float] | None]:
    """From the log's name; else from the profile with its command line; else from the arguments that vary."""
    named = [_point_in_name(path) | {RANKS: float(ranks)} for path, ranks, _ in logs]
    commands = [_arguments([command]) for _, _, command in logs]
    if profiles:
        return list(_points_of_profiles(named, commands, profiles))
    if len({frozenset(point) for point in named}) > 1:
        raise InputError("the logs' names give different parameters; name them all like p=4.n=100.darshan")
    varying = [column for column in zip(*commands, strict=False) if len(set(column)) > 1]
    if len(named[0]) > 1 or len(set(commands)) == 1:
        return list(named)
    if (
        len(set(map(len, commands))) > 1
        or len(set(varying)) > 1
        or not all(re.fullmatch(r"\d+(\.\d+)?", word) for word in varying[0])
    ):
        raise InputError(
            "the logs' command lines differ in more than one number; name them like p=4.n=100.darshan"
        )
    return [point | {"n": float(word)} for point, word in zip(named, varying[0], strict=True)]


def with_logs(profiles: Experiment | None, paths: Sequence[Path]) -> Experiment:
    """Without profiles, the logs' own experiment."""
    causes: list[str] = []
    measured = _read_campaign(paths, profiles, causes.append)
    rest = f"; and {len(causes) - _NAMED} more" if len(causes) > _NAMED else ""
    told = f"{len(causes)} of {len(paths)} Darshan logs are left out: {'; '.join(causes[:_NAMED])}{rest}"
    warnings = [told] if causes else []
    if profiles:
        profiles.io = measured
    if (experiment := profiles or measured) is None:
        raise InputError("\n".join(warnings) or "the logs hold no I/O, so there is nothing to model")
    experiment.warnings += warnings
    return experiment


def _read_campaign(
    paths: Sequence[Path], profiles: Experiment | None, warn: Callable[[str], None]
) -> Experiment | None:
    """A log that is damaged, incomplete or of no known run is left out, with a warning."""
    kept, figures = [], []
    for path in paths:
        try:
            log = read_log(path)
        except InputError as error:
            warn(str(error))
            continue
        if log.partial:
            warn(f"{path}: its {', '.join(log.partial)} data are incomplete")
        elif log.wrapped:
            warn(f"{path}: {log.wrapped[0]} has overflowed")
        else:
            kept.append((path, log.ranks, log.command))
            figures.append(_figures(log))
    runs, columns = [], []
    crowded = [run.point for run in profiles.runs if run.oversubscribed or run.simulated] if profiles else []
    for (path, _, command), point, found in zip(
        kept, _points(kept, profiles) if kept else (), figures, strict=True
    ):
        if point is None:
            warn(f"{path}: no run has its ranks and command line")
        else:
            runs.append(Run(str(path), point, point in crowded, tuple(command.split())))
            columns.append(found)
    return _experiment(runs, columns, profiles.parameters if profiles else None) if any(columns) else None


def _experiment(
    runs: list[Run], columns: list[dict[str, _Figures]], parameters: tuple[str, ...] | None
) -> Experiment:
    families = {family for column in columns for family in column}
    ranked = sorted(
        families, key=lambda family: (-sum(c[family]["time"] for c in columns if family in c), family)
    )
    rows = list(dict.fromkeys(family if at < _FAMILIES else _OTHERS for at, family in enumerate(ranked)))
    metrics: dict[str, Metric] = {}
    for run, column in enumerate(columns):
        for family, figures in column.items():
            for name, value in figures.items():
                values = metrics.setdefault(name, Metric(np.full((len(rows), len(runs)), np.nan))).maximum
                row = rows.index(family if family in rows else _OTHERS)
                values[row, run] = np.nan_to_num(values[row, run]) + value
    regions = [Region(region_id((ROOT, family)), (ROOT, family), "io") for family in rows]
    return Experiment(
        parameters or tuple(sorted(runs[0].point, key=lambda name: name != RANKS)), runs, regions, metrics
    )
