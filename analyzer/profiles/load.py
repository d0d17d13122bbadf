"""Reads measurements in any supported format, which it tells from the content."""

from __future__ import annotations

import os
from collections.abc import Sequence
from enum import Enum
from pathlib import Path

from scalejudge.analyzer.data.examination import read_examination
from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.failures import FailedRun, read_failures
from scalejudge.analyzer.profiles import caliper, extrap_json, extrap_text, native, sharing, spreadsheet
from scalejudge.analyzer.profiles.darshan.recognition import is_log
from scalejudge.analyzer.profiles.table import MeasurementTable
from scalejudge.analyzer.support import files
from scalejudge.analyzer.support.errors import InputError

Inputs = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
_CUBE = ".cubex"
_TABLES = (".txt", ".json", ".jsonl", ".csv", ".tsv", ".extra-p", ".talpas")
_LOG_NAMES = ("[!.]*.darshan*", "[!.]*.txt")
_SEARCH_DEPTH = 3


class _Kind(Enum):
    NATIVE = "a scalejudge profile"
    CUBE = "a Cube profile"
    CALIPER = "a Caliper profile"
    TABLE = "a table of measurements"


def load(inputs: Inputs, cores: int | None = None) -> Experiment:
    """One experiment from files and folders. Over `cores` ranks a host make a run oversubscribed."""
    paths = [Path(inputs)] if isinstance(inputs, str | os.PathLike) else [Path(item) for item in inputs]
    if not paths:
        raise InputError("no input was given")
    try:
        logs = {log.resolve(): log for path in paths for log in _darshan_logs(path)}
        found = {file.resolve(): file for path in paths for file in _files(path)}
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from None
    measurements = [file for place, file in found.items() if place not in logs]
    experiment = _read(measurements, cores) if measurements else None
    if experiment is not None:
        experiment.failed_runs = _failed_runs(paths, measurements)
        experiment.examination = read_examination(paths[0]) if len(paths) == 1 and paths[0].is_dir() else None
    if logs or experiment is None:
        from scalejudge.analyzer.profiles.darshan.campaign import with_logs

        return with_logs(experiment, list(logs.values()))
    return experiment


def _failed_runs(paths: list[Path], measurements: list[Path]) -> list[FailedRun]:
    """Those that a study recorded in these folders, unless a later try left a profile."""
    made = {file.stem for file in measurements}
    failed = (each for path in paths if path.is_dir() for each in read_failures(path).failed)
    return [each for each in failed if each.name not in made]


def _darshan_logs(path: Path) -> list[Path]:
    """In a folder, only files that are named like one are opened."""
    if not path.is_dir():
        return [path] if is_log(path) else []
    patterns = ("[!.]*/" * depth + name for depth in range(_SEARCH_DEPTH + 1) for name in _LOG_NAMES)
    return sorted({file for pattern in patterns for file in path.glob(pattern) if is_log(file)})


def _read(paths: list[Path], cores: int | None) -> Experiment:
    kinds: dict[_Kind, list[Path]] = {}
    for file in paths:
        kinds.setdefault(_kind(file), []).append(file)
    if len(kinds) > 1:
        first, second, *_ = (f"{group[0]} is {kind.value}" for kind, group in kinds.items())
        raise InputError(f"{first}, but {second}; analyse each kind apart")
    ((kind, group),) = kinds.items()
    if kind is _Kind.NATIVE:
        experiment = native.read_profiles(group)
    elif kind is _Kind.CUBE:
        from scalejudge.analyzer.profiles.cube import read_cubes

        experiment = read_cubes(group)
    elif kind is _Kind.CALIPER:
        experiment = caliper.read_profiles(group)
    else:
        experiment = _read_tables(group)
    if cores is not None:
        sharing.mark_by_cores(experiment, cores)
    elif kind is _Kind.CUBE:
        sharing.mark_by_evidence(experiment)
    return experiment


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if not path.is_dir():
        beside = path.with_name(native.BESIDE_CUBEX)
        return [beside if path.name == "profile.cubex" and beside.is_file() else path]
    level = [path]
    for _ in range(_SEARCH_DEPTH):
        entries = _visible_entries(level)
        if profiles := _profiles_among(entries):
            return profiles
        level = [entry for entry in entries if entry.is_dir() and os.access(entry, os.R_OK | os.X_OK)]
    tables = _tables_in(path)
    if not tables and not _darshan_logs(path):
        raise InputError(
            f"{path}: holds no profiles (*{native.SUFFIX}, *{_CUBE}, *{caliper.SUFFIX}) and no"
            " other measurements"
        )
    return tables


def _visible_entries(folders: list[Path]) -> list[Path]:
    return sorted(entry for folder in folders for entry in folder.iterdir() if not entry.name.startswith("."))


def _profiles_among(entries: list[Path]) -> list[Path]:
    if profiles := [entry for entry in entries if entry.suffix == native.SUFFIX]:
        return profiles
    if profiles := [entry for entry in entries if entry.suffix.lower() == caliper.SUFFIX]:
        return profiles
    cubes = [entry for entry in entries if entry.suffix == _CUBE]
    # Scalasca and cube_remap2 leave further views of the same run beside the profile.
    primary = {cube.parent for cube in cubes if cube.stem == "profile"}
    return [cube for cube in cubes if cube.stem == "profile" or cube.parent not in primary]


def _tables_in(folder: Path) -> list[Path]:
    if (folder / "campaign.json").exists():
        return []  # the JSON and text files of a campaign are its records and logs
    return [
        entry for entry in _visible_entries([folder]) if entry.suffix.lower() in _TABLES and entry.is_file()
    ]


def _kind(path: Path) -> _Kind:
    if not path.is_file():
        return _Kind.TABLE  # a pipe, which can be read only once
    if native.is_profile(path):
        return _Kind.NATIVE
    try:
        with path.open("rb") as file:
            start = file.read(262)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if start.startswith(caliper.START) or path.suffix.lower() == caliper.SUFFIX:
        return _Kind.CALIPER
    return _Kind.CUBE if start[257:] == b"ustar" or path.suffix == _CUBE else _Kind.TABLE


def _read_tables(paths: list[Path]) -> Experiment:
    table = MeasurementTable()
    for path in paths:
        table.start(str(path))
        data = files.read_bytes(path)
        if data.startswith(b"PK\x03\x04"):
            extrap_json.read_archive(data, path, table)
            continue
        text = files.decode(data, path)
        del data
        if not text.strip():
            raise InputError(f"{path}: the file is empty")
        if extrap_json.is_json(text):
            extrap_json.read_json(text, table)
        elif extrap_text.is_extrap_text(text):
            extrap_text.read_extrap_text(text, table)
        else:
            spreadsheet.read_spreadsheet(text, table)
    return table.experiment()
