"""Reads the profiles that the built-in runtime writes.

Version 1 is JSON with these fields:

- `format`, `version`: `scalejudge-profile`, and 1.
- `ranks`, `threads`: the number of ranks; the most threads that were in a region at once on any of them.
- `simulated`: whether the times are SimGrid's.
- `oversubscribed`: whether some host ran more threads than the processors that they could use.
- `wall_time`: seconds on the slowest rank, without `MPI_Init` and `MPI_Finalize`.
- `parameters`, `bind`, `command`: `SCALEJUDGE_PARAMS`, `SCALEJUDGE_BIND` and the command line, as rank 0
  had them.
- `setup`: `mpi_library`, `cpu`, `job`, and `environment`: the variables that tune MPI and OpenMP, from a
  list in `instrument/runtime/setup.c`.
- `regions[]`: `parent` (an earlier position, or -1), `kind` (`function`, `mpi`, `library`, or `brief` for
  an untimed function), `key`, `time`, `visits`, `bytes`, `blocks`, `thread_blocks`, `loops[]` with
  `entries` and `trips`, and any `peaks` (by name, for limits) and `waits` (by measure: `[waited, delay,
  turns]`).
- `per_rank[]`: `host`, `cpus` (those that it may run on), `compute_time`, `mpi_time`, `blocks`,
  `peak_memory` (resident) and `peak_allocated` in bytes, and `run_delay`: the seconds for which it waited
  for a processor. A profile may lack the last two.
- `clock`: if it was on: `[path, busiest rank]` in each measure, `events`, `unmatched`, and `replayed`
  (`[blocks replayed, executed]`); or a `failure`.
- `probes`: by probe number, the bits of the double that it saw, in hex; null where that varied. A profile
  may lack it.
- `summaries[]`: the summary of every source file in the program.

Each measurement of a region is `[minimum, sum, maximum, busiest rank]` over ranks, and a rank that never
ran it counts as zero. A `key` is a linkage name, with `@file` for a static function. A region's `id` is a
hash of the keys along its path. Two profiles are of one build if their summaries are the same.
"""

from __future__ import annotations

import json
import mmap
import struct
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.critical_path import MEASURES, TRACED, CriticalPath, Length, Measure, Wait
from scalejudge.analyzer.data.experiment import Experiment, LoopCounts, Metric, RankTotals, Run, Setup, Spread
from scalejudge.analyzer.data.metrics import THREAD_BLOCKS, names_ranks
from scalejudge.analyzer.data.parameters import RANKS, parse_point
from scalejudge.analyzer.data.program import Program, link
from scalejudge.analyzer.data.regions import Kind, Region, region_id
from scalejudge.analyzer.profiles.builds import DifferentBuildsError, Joined, join
from scalejudge.analyzer.profiles.folder_names import parse_names
from scalejudge.analyzer.profiles.table import formula_name
from scalejudge.analyzer.profiles.unseen import (
    about_foreign_code,
    about_unmeasured_mpi,
    about_unseen_code,
    in_foreign_code,
)
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.phrases import some

SUFFIX = ".sjprofile"
FORMAT, VERSION = "scalejudge-profile", 1
BESIDE_CUBEX = "scalejudge" + SUFFIX  # what the Score-P back end leaves in its folder
METRICS = ("time", "blocks", "visits", "bytes", THREAD_BLOCKS)
_KINDS: dict[str, Kind] = {"function": "function", "mpi": "mpi", "library": "library", "brief": "function"}


@dataclass(frozen=True)
class _Path:
    kind: Kind
    statistics: Array  # metrics by (minimum, sum, maximum, busiest rank)
    loops: Array  # loops by (entries, trips)
    is_brief: bool


@dataclass(frozen=True)
class Profile:
    run: Run
    paths: dict[tuple[str, ...], _Path]
    summaries: tuple[str, ...]
    binds: tuple[str, ...]


def is_profile(path: Path) -> bool:
    if path.suffix == SUFFIX:
        return True
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return path.suffix != ".partial" and data.find(f'"{FORMAT}"'.encode()) >= 0
    except (OSError, ValueError):
        return False


def read_profile(path: Path) -> Profile:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if not data.strip():
        raise InputError(f"{path}: the profile is empty")
    text = data.decode(json.detect_encoding(data), errors="replace")
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        cause = "damaged" if text.rstrip().endswith("}") and error.pos < len(text.rstrip()) else "truncated"
        raise InputError(f"{path}:{error.lineno}: the profile is {cause} ({error.msg})") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path}: not a scalejudge profile") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{path}: not a scalejudge profile")
    try:
        if int(document["version"]) > VERSION:
            raise InputError(f"{path}: profile format {document['version']} needs a newer scalejudge")
        return _profile(document, path)
    except KeyError as error:
        raise InputError(f"{path}: the profile is damaged (no field {error})") from None
    except (TypeError, ValueError, IndexError, AttributeError, OverflowError, struct.error) as error:
        raise InputError(f"{path}: the profile is damaged ({error})") from None


def _numbers(values: Any, *shape: int) -> Array:
    array = np.array(values, dtype=np.float64).reshape(shape)
    if not (np.isfinite(array).all() and (array >= 0).all()):
        raise ValueError("a measurement is negative or not a number")
    return array


def _probes(recorded: dict[str, str | None] | None) -> dict[int, float | None] | None:
    if recorded is None:
        return None
    return {
        int(probe): None if bits is None else struct.unpack(">d", bytes.fromhex(bits))[0]
        for probe, bits in recorded.items()
    }


def _profile(document: dict[str, Any], path: Path) -> Profile:
    ranks, per_rank = int(document["ranks"]), document["per_rank"]
    if ranks < 1 or len(per_rank) != ranks:
        raise ValueError(f"it lists {len(per_rank)} of {ranks} ranks")
    point = parse_point(document["parameters"], f"{path}: SCALEJUDGE_PARAMS")
    if point.setdefault(RANKS, ranks) != ranks:
        raise InputError(f"{path}: SCALEJUDGE_PARAMS says p={point[RANKS]:g}, but {ranks} ranks ran")
    columns = ("compute_time", "mpi_time", "blocks", "peak_memory")
    compute, mpi, blocks, memory = (
        _numbers([rank[column] for rank in per_rank], ranks) for column in columns
    )
    hosts, cpus = (tuple(str(rank.get(name, "")) for rank in per_rank) for name in ("host", "cpus"))
    optional = ([rank[name] for rank in per_rank if name in rank] for name in ("peak_allocated", "run_delay"))
    totals = RankTotals(
        hosts,
        compute,
        mpi,
        blocks,
        memory,
        cpus,
        *(_numbers(each, ranks) if each else None for each in optional),
    )
    paths, clock = _paths(document["regions"]), document.get("clock", {})
    marked = {
        region_id(keys): region
        for keys, region in zip(_keys(document["regions"]), document["regions"], strict=True)
        if "waits" in region or "peaks" in region
    }
    setup = document.get("setup", {})
    run = Run(
        origin=str(path),
        point={RANKS: float(ranks), **point},
        oversubscribed=bool(document["oversubscribed"]),
        command=tuple(map(str, document["command"])),
        wall_time=float(_numbers(document["wall_time"])),
        ranks=totals,
        simulated=bool(document.get("simulated")),
        threads=int(document["threads"]),
        probes=_probes(document.get("probes")),
        path=_critical_path(clock, marked) if "blocks" in clock else None,
        path_failure=str(clock["failure"]) if "failure" in clock else None,
        peaks=_peaks(marked),
        setup=Setup(
            mpi_library=str(setup.get("mpi_library", "")),
            cpu=str(setup.get("cpu", "")),
            job=str(setup.get("job", "")),
            environment=tuple(
                sorted((name, str(value)) for name, value in setup.get("environment", {}).items())
            ),
        ),
    )
    summaries = tuple(sorted(set(document["summaries"])))
    link(summaries)  # raises for a damaged one, which would otherwise pass for another build
    return Profile(run, paths, summaries, tuple(document["bind"].split()))


def _critical_path(clock: dict[str, Any], regions: dict[str, Any]) -> CriticalPath:
    replayed, executed = _numbers(clock["replayed"], 2).tolist()
    covered = min(replayed / executed, 1.0) if replayed and executed else 1.0
    lengths = {name: Length(*(_numbers(clock[name], 2) / covered).tolist()) for name in MEASURES}
    waits: dict[Measure, dict[str, Wait]] = {name: {} for name in TRACED}
    for identifier, region in regions.items():
        for name in TRACED if "waits" in region else ():
            waited, delay, turns = map(float, region["waits"][name])
            _numbers([waited, abs(delay), turns], 3)
            waits[name][identifier] = Wait(waited / covered, delay / covered, turns)
    return CriticalPath(lengths, waits, covered, int(clock["unmatched"]))


def _peaks(regions: dict[str, Any]) -> dict[str, dict[str, Spread]]:
    peaks: dict[str, dict[str, Spread]] = {}
    for identifier, region in regions.items():
        for name, values in region.get("peaks", {}).items():
            peaks.setdefault(name, {})[identifier] = Spread(*map(float, values[:3]))
    _numbers([spread for each in peaks.values() for spread in each.values()], -1)
    return peaks


def _keys(regions: list[dict[str, Any]]) -> list[tuple[str, ...]]:
    keys: list[tuple[str, ...]] = []
    for region in regions:
        parent = int(region["parent"])
        keys.append((*(keys[parent] if parent >= 0 else ()), str(region["key"])))
    return keys


def _paths(regions: list[dict[str, Any]]) -> dict[tuple[str, ...], _Path]:
    for region in regions:
        region.setdefault(THREAD_BLOCKS, region["blocks"])
    rows = [[region[metric] for metric in METRICS] for region in regions]
    statistics = _numbers(rows, len(regions), len(METRICS), 4)
    pairs = [(loop["entries"][2], loop["trips"][2]) for region in regions for loop in region["loops"]]
    loops, first = _numbers(pairs, len(pairs), 2), 0
    paths = {}
    for keys, region, own in zip(_keys(regions), regions, statistics, strict=True):
        kind, end = region["kind"], first + len(region["loops"])
        if kind not in _KINDS:
            raise ValueError(f"{region['key']} is of the unknown kind {kind!r}")
        paths[keys], first = _Path(_KINDS[kind], own, loops[first:end], kind == "brief"), end
    return paths


def read_profiles(paths: Iterable[Path]) -> Experiment:
    """Damaged profiles are left out with a warning, unless nothing else is there."""
    profiles, problems = [], []
    builds: dict[tuple[str, ...], tuple[str, ...]] = {}
    for path in paths:
        try:
            profile = read_profile(Path(path))
        except InputError as error:
            problems.append(str(error))
        else:
            shared = builds.setdefault(profile.summaries, profile.summaries)
            profiles.append(Profile(profile.run, profile.paths, shared, profile.binds))
    if not profiles:
        more = [f"and {len(problems) - 5} more"] if len(problems) > 5 else []
        raise InputError("\n".join(problems[:5] + more) or "no profiles were given")
    _name_by_folders(profiles)
    if pair := _disagreement(profiles, lambda profile: frozenset(profile.run.point)):
        odd, usual = pair
        raise InputError(
            f"{odd.run.origin} has the parameters {', '.join(odd.run.point)}, but {usual.run.origin} has"
            f" {', '.join(usual.run.point)}; give every run the same names in SCALEJUDGE_PARAMS"
        )
    warnings = [f"{problem}; this run is left out" for problem in problems]
    if not (pair := _disagreement(profiles, lambda profile: profile.summaries)):
        return _experiment(profiles, warnings)
    try:
        joined = join([(profile.run.point, profile.summaries) for profile in profiles])
    except DifferentBuildsError as error:
        raise InputError(
            f"{pair[0].run.origin} and {pair[1].run.origin} come from different builds ({error});"
            " analyse each build's profiles apart"
        ) from None
    if joined.unlike:
        warnings.append(
            f"the code of {joined.unlike} changes with the compiled-in size, so nothing is proved"
        )
    experiment = _experiment([_of_one_program(profile, joined) for profile in profiles], warnings)
    return replace(experiment, is_one_program=not joined.unlike)


def _of_one_program(profile: Profile, joined: Joined) -> Profile:
    run = profile.run
    probes = (run.probes or {}) | {probe: run.point[name] for probe, name in joined.probes.items()}
    return replace(profile, run=replace(run, probes=probes), summaries=joined.summaries)


def _name_by_folders(profiles: list[Profile]) -> None:
    """Users of Score-P give a run's parameters in the name of its folder."""
    origins = [Path(profile.run.origin).absolute() for profile in profiles]
    if all(origin.name == BESIDE_CUBEX for origin in origins) and all(
        len(p.run.point) == 1 for p in profiles
    ):
        points = parse_names([origin.parent.name for origin in origins])
        for profile, point in zip(profiles, points, strict=True):
            profile.run.point.update(
                (formula_name(n), value) for n, value in point.items() if not names_ranks(n)
            )


def _disagreement(
    profiles: list[Profile], key: Callable[[Profile], Hashable]
) -> tuple[Profile, Profile] | None:
    """A profile that differs from the majority, and one of the majority."""
    commonest = Counter(map(key, profiles)).most_common(1)[0][0]
    usual = next(profile for profile in profiles if key(profile) == commonest)
    return next(((profile, usual) for profile in profiles if key(profile) != commonest), None)


def _metrics(profiles: list[Profile], paths: list[tuple[str, ...]]) -> dict[str, Metric]:
    table = np.full((len(METRICS), 4, len(paths), len(profiles)), np.nan)
    for row, keys in enumerate(paths):
        for column, profile in enumerate(profiles):
            if (found := profile.paths.get(keys)) is not None:
                table[:, :, row, column] = found.statistics
    ranks = np.array([profile.run.point[RANKS] for profile in profiles])
    return {
        name: Metric(maximum=maximum, mean=total / ranks, minimum=minimum, busiest_rank=busiest)
        for name, (minimum, total, maximum, busiest) in zip(METRICS, table, strict=True)
    }


def _loop_counts(profiles: list[Profile], paths: list[tuple[str, ...]], program: Program) -> list[LoopCounts]:
    loops = []
    for row, keys in enumerate(paths):
        described = program.loops_of(keys[-1])
        counts = np.full((len(described), 2, len(profiles)), np.nan)
        for column, profile in enumerate(profiles):
            if (found := profile.paths.get(keys)) is not None:
                counts[: len(found.loops), :, column] = found.loops[: len(described)]
        loops += [
            LoopCounts(row, number, loop.parent, loop.line, counts[number, 0], counts[number, 1])
            for number, loop in sorted(described.items())
        ]
    return loops


def _experiment(profiles: list[Profile], warnings: list[str]) -> Experiment:
    parameters = tuple(profiles[0].run.point)
    profiles.sort(key=lambda profile: ([profile.run.point[name] for name in parameters], profile.run.origin))
    program = link(profiles[0].summaries)
    regions: dict[tuple[str, ...], Region] = {}
    for profile in profiles:
        for keys, path in profile.paths.items():
            if keys not in regions:
                regions[keys] = program.region(keys, path.kind, regions.get(keys[:-1]))

    metrics, loops = _metrics(profiles, list(regions)), _loop_counts(profiles, list(regions), program)
    last_keys, described_regions = [keys[-1] for keys in regions], list(regions.values())
    for row, calls in in_foreign_code(program, last_keys, metrics["time"], metrics["blocks"]).items():
        described_regions[row] = replace(described_regions[row], foreign_calls=tuple(calls))
    brief = {keys for profile in profiles for keys, path in profile.paths.items() if path.is_brief}
    for row, keys in enumerate(regions):
        if keys in brief:
            described_regions[row] = replace(described_regions[row], is_timed=False)
    experiment = Experiment(
        parameters=parameters,
        runs=[profile.run for profile in profiles],
        regions=described_regions,
        metrics=metrics,
        loops=loops,
        summaries=profiles[0].summaries,
        warnings=warnings,
        binds=max((profile.binds for profile in profiles), key=len),
    )
    if experiment.thread_parameter is None:
        del metrics[THREAD_BLOCKS]
    if names := sorted({regions[keys].name for keys in brief}):
        warnings.append(f"too short to time, so counted exactly but timed with the caller: {some(names)}")
    warnings += about_unseen_code(program, last_keys, metrics["time"])
    warnings += about_unmeasured_mpi(program)
    warnings += about_foreign_code(described_regions, metrics["time"])
    return experiment
