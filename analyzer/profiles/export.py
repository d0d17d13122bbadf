"""Writes an experiment's measurements in other tools' formats. The values are the busiest rank's."""

from __future__ import annotations

import csv
import io
import json
import os
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.regions import Region
from scalejudge.analyzer.profiles.cube_writer import write_cubes
from scalejudge.analyzer.profiles.extrap_json import ARCHIVE_MEMBER
from scalejudge.analyzer.profiles.folder_names import misread_by_extrap
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.output import output_folder, write_bytes

_SUFFIXES = {".txt": "text", ".json": "json", ".jsonl": "jsonl", ".extra-p": "extra-p", ".csv": "csv"}
_Series = tuple[str, str, dict[tuple[float, ...], list[float]]]  # call path, metric, repetitions by point


def export(
    experiment: Experiment, destination: str | os.PathLike[str], format: str | None = None
) -> list[str]:
    """Returns warnings about what the format cannot hold. The default format is that of the suffix."""
    path = Path(destination)
    format = format or _SUFFIXES.get(path.suffix.lower())
    experiment = _with_distinct_names(experiment)
    if format not in (*_WRITERS, "cubex"):
        raise InputError(f"{path}: choose a --format: {', '.join(_WRITERS)} or cubex")
    notes = []
    if format != "csv" and any(run.oversubscribed for run in experiment.runs):
        notes.append(
            f"{format} cannot mark oversubscribed runs, whose times are no evidence about p; csv can"
        )
    if format == "cubex":
        write_cubes(experiment, output_folder(os.fspath(destination)))
        return notes + misread_by_extrap(experiment.parameters)
    series = list(_series(experiment))
    if format not in ("csv", "extra-p") and (gaps := _fill_gaps(experiment, series)):
        notes.append(f"Extra-P needs every region at every point, so {gaps} absent values are written as 0")
    write_bytes(os.fspath(destination), _WRITERS[format](experiment, series))
    return notes


def _with_distinct_names(experiment: Experiment) -> Experiment:
    """These formats know a region by its names alone, which overloads and static functions may share."""
    namesakes = Counter((region.parent, region.name) for region in experiment.regions)
    renamed: dict[str, Region] = {}
    taken: set[tuple[str, ...]] = set()
    for region in experiment.regions:
        above = renamed[region.parent].callpath if region.parent in renamed else region.callpath[:-1]
        name = region.name
        if namesakes[region.parent, name] > 1 and region.file:
            name += f" ({Path(region.file).name}:{region.line})"
        while (*above, name) in taken:  # a template's instances share a line too
            name += "'"
        taken.add((*above, name))
        renamed[region.id] = replace(region, callpath=(*above, name))
    return replace(experiment, regions=list(renamed.values()))


def _series(experiment: Experiment) -> Iterator[_Series]:
    points = list(map(tuple, experiment.points().tolist()))
    for row, region in enumerate(experiment.regions):
        for name, metric in experiment.metrics.items():
            if name == "time" and not region.is_timed:
                continue
            repetitions: dict[tuple[float, ...], list[float]] = {}
            for run in np.flatnonzero(np.isfinite(metric.maximum[row])):
                repetitions.setdefault(points[run], []).append(float(metric.maximum[row, run]))
            if repetitions:
                yield "->".join(region.callpath), name, dict(sorted(repetitions.items()))


def _fill_gaps(experiment: Experiment, series: list[_Series]) -> int:
    points = sorted(set(map(tuple, experiment.points().tolist())))
    gaps = sum(len(points) - len(values) for _, _, values in series)
    series[:] = [(path, metric, {p: values.get(p, [0.0]) for p in points}) for path, metric, values in series]
    return gaps


def _number(value: float) -> str:
    return repr(value).removesuffix(".0")


def _text(experiment: Experiment, series: list[_Series]) -> bytes:
    lines = [f"PARAMETER {name}" for name in experiment.parameters]
    lines.append("POINTS " + " ".join(f"({' '.join(map(_number, point))})" for point in series[0][2]))
    for callpath, metric, values in series:
        lines += [f"REGION {' '.join(callpath.split())}", f"METRIC {' '.join(metric.split())}"]
        lines += ["DATA " + " ".join(map(_number, repetitions)) for repetitions in values.values()]
    return "\n".join([*lines, ""]).encode(errors="replace")


def _json(experiment: Experiment, series: list[_Series]) -> bytes:
    measurements: dict[str, dict[str, object]] = {}
    for callpath, metric, values in series:
        entries = [{"point": point, "values": repetitions} for point, repetitions in values.items()]
        measurements.setdefault(callpath, {})[metric] = entries
    return json.dumps({"parameters": experiment.parameters, "measurements": measurements}).encode() + b"\n"


def _records(experiment: Experiment, series: list[_Series], key: str, separator: str) -> bytes:
    lines = []
    for callpath, metric, values in series:
        for point, repetitions in values.items():
            record = {
                key: dict(zip(experiment.parameters, point, strict=True)),
                "callpath": callpath,
                "metric": metric,
            }
            lines += [
                json.dumps(record | {"value": value}, separators=(separator, ":")) for value in repetitions
            ]
    return "\n".join([*lines, ""]).encode()


def _archive(experiment: Experiment, series: list[_Series]) -> bytes:
    measurements: dict[str, dict[str, object]] = {}
    for callpath, metric, values in series:
        measurements.setdefault(callpath, {})[metric] = [
            {
                "coordinate": point,
                "median": float(np.median(repetitions)),
                "mean": float(np.mean(repetitions)),
                "minimum": min(repetitions),
                "maximum": max(repetitions),
                "std": float(np.std(repetitions)) if len(set(repetitions)) > 1 else 0.0,
                "repetitions": len(repetitions),
            }
            for point, repetitions in values.items()
        ]
    document = {"Extra-P": "4.2.0", "parameters": experiment.parameters, "measurements": measurements}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(ARCHIVE_MEMBER, json.dumps(document))
    return buffer.getvalue()


def _as_text(cell: str) -> str:
    """Keeps a spreadsheet from running a name as a formula, and a reader from taking it for a comment."""
    return "'" + cell if re.match(r"'*[=+\-@#]", cell) else cell


def _csv(experiment: Experiment, series: list[_Series]) -> bytes:
    crowded = {
        tuple(point)
        for point, run in zip(experiment.points().tolist(), experiment.runs, strict=True)
        if run.oversubscribed
    }
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    header = ["region", *experiment.parameters, "metric", "value"]
    writer.writerow([*header, "oversubscribed"] if crowded else header)
    for callpath, metric, values in series:
        for point, repetitions in values.items():
            front = [_as_text(callpath.strip()), *map(_number, point), _as_text(metric.strip())]
            back = [int(point in crowded)] if crowded else []
            writer.writerows([*front, _number(value), *back] for value in repetitions)
    return buffer.getvalue().encode(errors="replace")


_WRITERS: dict[str, Callable[[Experiment, list[_Series]], bytes]] = {
    "text": _text,
    "json": _json,
    "jsonl": lambda experiment, series: _records(experiment, series, "params", ","),
    "talpas": lambda experiment, series: _records(experiment, series, "parameters", ";"),
    "extra-p": _archive,
    "csv": _csv,
}
