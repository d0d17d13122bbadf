"""Reads the profiles that the built-in runtime writes. `native_format` describes them."""

from __future__ import annotations

import json
import mmap
import struct
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.critical_path import MEASURES, TRACED, CriticalPath, Length, Measure, Wait
from scalejudge.analyzer.data.experiment import (
    Experiment,
    LoopCounts,
    Metric,
    RankTotals,
    RecordedSizes,
    Run,
    Setup,
    Spread,
)
from scalejudge.analyzer.data.metrics import THREAD_BLOCKS, names_ranks
from scalejudge.analyzer.data.parameters import RANKS, parse_point
from scalejudge.analyzer.data.program import Program, link
from scalejudge.analyzer.data.regions import Kind, Region, region_id
from scalejudge.analyzer.profiles.builds import DifferentBuildsError, Joined, join
from scalejudge.analyzer.profiles.folder_names import parse_names
from scalejudge.analyzer.profiles.native_format import StoredClock, StoredProfile, StoredRank, StoredRegion
from scalejudge.analyzer.profiles.table import formula_name
from scalejudge.analyzer.profiles.unseen import (
    about_foreign_code,
    about_libraries,
    about_unmeasured_mpi,
    about_unseen_code,
    in_foreign_code,
    telling_run,
)
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.phrases import some
from scalejudge.analyzer.support.schemas import Versioned, checked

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
    sizes: list[tuple[float, float, float]]  # as stored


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
        if (version := checked(document, Versioned).version) > VERSION:
            raise InputError(f"{path}: profile format {version:g} needs a newer scalejudge")
        return _profile(checked(document, StoredProfile), path)
    except KeyError as error:
        raise InputError(f"{path}: the profile is damaged (no field {error})") from None
    except (ValueError, IndexError, OverflowError, struct.error) as error:
        raise InputError(f"{path}: the profile is damaged ({error})") from None


def _probes(recorded: dict[str, str | None] | None) -> dict[int, float | None] | None:
    if recorded is None:
        return None
    return {
        int(probe): None if bits is None else struct.unpack(">d", bytes.fromhex(bits))[0]
        for probe, bits in recorded.items()
    }


def _profile(stored: StoredProfile, path: Path) -> Profile:
    ranks = stored.ranks
    if ranks < 1 or len(stored.per_rank) != ranks:
        raise ValueError(f"it lists {len(stored.per_rank)} of {ranks} ranks")
    point = parse_point(stored.parameters, f"{path}: SCALEJUDGE_PARAMS")
    if point.setdefault(RANKS, ranks) != ranks:
        raise InputError(f"{path}: SCALEJUDGE_PARAMS says p={point[RANKS]:g}, but {ranks} ranks ran")
    keys, clock, setup = _keys(stored.regions), stored.clock, stored.setup
    marked = {
        region_id(own): region
        for own, region in zip(keys, stored.regions, strict=True)
        if region.waits or region.peaks
    }
    run = Run(
        origin=str(path),
        point={RANKS: float(ranks), **point},
        oversubscribed=stored.oversubscribed,
        command=tuple(stored.command),
        wall_time=stored.wall_time,
        ranks=_rank_totals(stored.per_rank),
        simulated=stored.simulated,
        emulated=stored.emulated,
        threads=stored.threads,
        probes=_probes(stored.probes),
        path=_critical_path(checked(clock, StoredClock), marked) if "blocks" in clock else None,
        path_failure=str(clock["failure"]) if "failure" in clock else None,
        peaks=_peaks(marked),
        setup=Setup(setup.mpi_library, setup.cpu, setup.job, tuple(sorted(setup.environment.items()))),
    )
    summaries = tuple(sorted(set(stored.summaries)))
    link(summaries)  # raises for a damaged one, which would otherwise pass for another build
    return Profile(run, _paths(keys, stored.regions), summaries, tuple(stored.bind.split()))


def _rank_totals(ranks: list[StoredRank]) -> RankTotals:
    return RankTotals(
        hosts=tuple(rank.host for rank in ranks),
        compute_time=np.array([rank.compute_time for rank in ranks]),
        mpi_time=np.array([rank.mpi_time for rank in ranks]),
        blocks=np.array([rank.blocks for rank in ranks]),
        peak_memory=np.array([rank.peak_memory for rank in ranks]),
        cpus=tuple(rank.cpus for rank in ranks),
        peak_allocated=_optional_column([rank.peak_allocated for rank in ranks]),
        run_delay=_optional_column([rank.run_delay for rank in ranks]),
        emulation_memory=_optional_column([rank.emulation_memory for rank in ranks]),
    )


def _optional_column(values: list[float | None]) -> Array | None:
    if 0 < (missing := values.count(None)) < len(values):
        raise ValueError(f"{missing} of {len(values)} ranks lack a measurement that the others have")
    return None if missing else np.array(values)


def _critical_path(clock: StoredClock, regions: dict[str, StoredRegion]) -> CriticalPath:
    replayed, executed = clock.replayed
    covered = min(replayed / executed, 1.0) if replayed and executed else 1.0
    lengths = {name: Length(*(each / covered for each in getattr(clock, name))) for name in MEASURES}
    waits: dict[Measure, dict[str, Wait]] = {name: {} for name in TRACED}
    for identifier, region in regions.items():
        if region.waits:
            for name in TRACED:
                waited, delay, serialised = region.waits[name]
                waits[name][identifier] = Wait(waited / covered, delay / covered, serialised)
    return CriticalPath(lengths, waits, covered, clock.unmatched)


def _peaks(regions: dict[str, StoredRegion]) -> dict[str, dict[str, Spread]]:
    peaks: dict[str, dict[str, Spread]] = {}
    for identifier, region in regions.items():
        for name, values in (region.peaks or {}).items():
            peaks.setdefault(name, {})[identifier] = Spread(*values[:3])
    return peaks


def _keys(regions: list[StoredRegion]) -> list[tuple[str, ...]]:
    keys: list[tuple[str, ...]] = []
    for region in regions:
        keys.append((*(keys[region.parent] if region.parent >= 0 else ()), region.key))
    return keys


def _paths(keys: list[tuple[str, ...]], regions: list[StoredRegion]) -> dict[tuple[str, ...], _Path]:
    # In the order of METRICS.
    rows = [
        (each.time, each.blocks, each.visits, each.bytes, each.thread_blocks or each.blocks)
        for each in regions
    ]
    pairs = [(loop.entries[2], loop.trips[2]) for region in regions for loop in region.loops]
    loops, first = np.array(pairs).reshape(len(pairs), 2), 0
    paths = {}
    for own, region, statistics in zip(keys, regions, np.array(rows), strict=True):
        end = first + len(region.loops)
        paths[own] = _Path(
            _KINDS[region.kind], statistics, loops[first:end], region.kind == "brief", region.sizes
        )
        first = end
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
        described = program.loops_of(keys)
        counts = np.full((len(described), 2, len(profiles)), np.nan)
        for column, profile in enumerate(profiles):
            if (found := profile.paths.get(keys)) is not None:
                counts[: len(found.loops), :, column] = found.loops[: len(described)]
        loops += [
            LoopCounts(row, number, loop.parent, loop.line, counts[number, 0], counts[number, 1])
            for number, loop in sorted(described.items())
        ]
    return loops


def _recorded_sizes(profiles: list[Profile], paths: list[tuple[str, ...]]) -> dict[str, RecordedSizes]:
    found = {}
    for keys in paths:
        stored = [profile.paths[keys].sizes if keys in profile.paths else [] for profile in profiles]
        if count := max(map(len, stored)):
            unseen = [(0.0, 0.0, 0.0)] * count
            ranks, total, maximum = np.array([each if len(each) == count else unseen for each in stored]).T
            ranks = np.where(ranks > 0, ranks, np.nan)
            found[region_id(keys)] = RecordedSizes(total / ranks, np.where(ranks > 0, maximum, np.nan))
    return found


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
    telling = telling_run([profile.run for profile in profiles], metrics["time"])
    means = (metrics[name].mean for name in ("time", "blocks"))
    seconds, blocks = (np.nan_to_num(mean[:, telling]) for mean in means if mean is not None)
    for row, calls in in_foreign_code(program, last_keys, seconds, blocks).items():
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
        sizes=_recorded_sizes(profiles, list(regions)),
    )
    if experiment.thread_parameter is None:
        del metrics[THREAD_BLOCKS]
    if names := sorted({regions[keys].name for keys in brief}):
        warnings.append(f"too short to time, so counted exactly but timed with the caller: {some(names)}")
    warnings += about_unseen_code(program, last_keys, seconds)
    warnings += about_unmeasured_mpi(program)
    warnings += about_foreign_code(described_regions, seconds)
    warnings += about_libraries(program, last_keys, described_regions, seconds)
    return experiment
