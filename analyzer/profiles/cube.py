"""Score-P's .cubex profiles, one a run."""

from __future__ import annotations

import gzip
import tarfile
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from operator import eq
from pathlib import Path
from typing import Any

import numpy as np
from pycubexr import CubexParser
from pycubexr.utils.custom_tarinfo import TarInfoWithoutCheck
from pycubexr.utils.exceptions import MissingMetricError, UnsupportedMetricFormatError

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.experiment import Experiment, Metric, RankTotals, Run
from scalejudge.analyzer.data.metrics import rank_parameter, roles
from scalejudge.analyzer.data.regions import Region
from scalejudge.analyzer.growth import mpi_costs
from scalejudge.analyzer.profiles.damaged import read_sound
from scalejudge.analyzer.profiles.folder_names import parse_names
from scalejudge.analyzer.profiles.table import MAX_DEPTH, MAX_PARAMETERS, formula_name, imported_region
from scalejudge.analyzer.support import files
from scalejudge.analyzer.support.errors import InputError

MAX_BYTES = 8 * 2**30  # of one profile, after unpacking
SUMMARY_LOCATION = "Busiest rank"  # stands for all ranks in the profiles that `export` writes
_NOT_ADDITIVE = ("MINDOUBLE", "MAXDOUBLE")
_COUNTED_FOR_EVERY_RANK = {"allreduce", "bcast", "reduce", "scan", "exscan"}
_SHRINKS = 0.75
_START_AND_END = {"init", "init_thread", "finalize"}


@dataclass(frozen=True)
class RankValues:
    """One profile: for each metric, exclusive values by region and rank."""

    regions: list[Region]
    values: dict[str, Array]
    hosts: tuple[str, ...]
    summarised: bool


@dataclass(frozen=True)
class _Profile:
    path: Path
    regions: list[Region]
    statistics: dict[str, Array]  # maximum, mean, minimum and busiest rank, by region
    ranks: RankTotals | None
    wall_time: float | None


def read_ranks(path: Path) -> RankValues:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # CubeW 4.8 wrote wrong checksums into sound files
            _check_size(path)
            with CubexParser(path) as parser:
                return _rank_values(parser, path)
    except InputError:
        raise
    except RecursionError:
        raise InputError(f"{path}: the call tree is nested more than {MAX_DEPTH} deep") from None
    except Exception as error:  # pycubexr reports damage by whatever fails first, assertions included
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0] or type(error).__name__
        raise InputError(f"{path}: not a readable Cube profile ({cause})") from None


def _check_size(path: Path) -> None:
    with tarfile.open(path, tarinfo=TarInfoWithoutCheck) as archive:
        total = 0
        for member in archive:
            total += member.size
            if total > MAX_BYTES:
                raise files.too_large(path, MAX_BYTES)
            if member.name == "anchor.xml" and (anchor := archive.extractfile(member)):
                packed = anchor.read(2) == b"\x1f\x8b"
                anchor.seek(0)
                size = len(gzip.GzipFile(fileobj=anchor).read(files.MAX_BYTES + 1)) if packed else member.size
                if size > files.MAX_BYTES:
                    raise files.too_large(f"{path}: anchor.xml")


def _processes(node: Any) -> Iterator[tuple[str, Any]]:
    for group in node._location_group_children:
        if group.type == "process":
            yield node.name.removeprefix("node "), group
    for child in node._system_tree_node_children:
        yield from _processes(child)


def _call_tree(
    parser: Any, path: Path
) -> tuple[dict[tuple[str, ...], Region], list[tuple[int, int, tuple[str, ...]]]]:
    """The region of each call path; and each node's id, the position of its parent, and its call path."""
    regions: dict[tuple[str, ...], Region] = {}
    nodes: list[tuple[int, int, tuple[str, ...]]] = []
    pending = [(root, -1) for root in parser.get_root_cnodes()]
    while pending:
        node, parent = pending.pop()
        code = parser.get_region(node)
        callpath = (*(nodes[parent][2] if parent >= 0 else ()), code.name or "?")
        if len(callpath) > MAX_DEPTH:
            raise InputError(f"{path}: the call tree is nested more than {MAX_DEPTH} deep")
        located = code.begin > 0 and code.mod
        regions.setdefault(callpath, imported_region(callpath, *((code.mod, code.begin) if located else ())))
        pending += [(child, len(nodes)) for child in reversed(node.get_children())]
        nodes.append((node.id, parent, callpath))
    return regions, nodes


def _additive_metrics(parser: Any) -> Iterator[tuple[Any, Any]]:
    """Each metric that holds plain numbers, with its stored values."""
    for metric in parser.all_metrics():
        if metric.data_type in _NOT_ADDITIVE:
            continue
        try:
            stored = parser.get_metric_values(metric, cache=False)
        except (MissingMetricError, UnsupportedMetricFormatError):
            continue  # declared, but never recorded
        if stored is not None and isinstance(stored.values, np.ndarray) and stored.values.dtype.kind in "iuf":
            yield metric, stored


def _rank_values(parser: Any, path: Path) -> RankValues:
    # pycubexr has no public way to the ranks and hosts of its locations.
    found = sorted(_processes(parser._anchor_result.system_tree_nodes[0]), key=lambda pair: int(pair[1].rank))
    threads = [
        [place.id for place in group.all_locations() if "thread" in place.type.lower()] for _, group in found
    ]
    locations, starts = np.concatenate(threads).astype(np.intp), np.cumsum([0, *map(len, threads[:-1])])

    regions, nodes = _call_tree(parser, path)
    row = {callpath: index for index, callpath in enumerate(regions)}
    parents = np.array([parent for _, parent, _ in nodes])

    values = {}
    for metric, stored in _additive_metrics(parser):
        matrix = stored.values.reshape(len(stored.cnode_indices), -1)
        positions = np.array([stored.cnode_indices.get(identity, -1) for identity, _, _ in nodes])
        own = matrix[positions][:, locations].astype(np.float64) * (positions >= 0)[:, None]
        if metric.metric_type == "INCLUSIVE":
            np.subtract.at(own, parents[parents >= 0], own[parents >= 0])
        merged = np.zeros((len(regions), len(locations)))
        np.add.at(merged, [row[callpath] for _, _, callpath in nodes], np.maximum(own, 0))
        # Threads run side by side: a rank's time is its slowest thread's, and its counts are their sum.
        values[metric.name] = (np.maximum if metric.units == "sec" else np.add).reduceat(
            merged, starts, axis=1
        )
    if not values:
        raise InputError(f"{path}: the profile holds no measurements")
    summarised = found[0][1].name == SUMMARY_LOCATION
    return RankValues(list(regions.values()), values, tuple(host for host, _ in found), summarised)


def _book_where_started(moved: Array, regions: list[Region], ranks: int) -> None:
    """Score-P books a non-blocking collective's bytes in the wait that completes it, which names no request.

    They go back to the call that is nearest in the tree. If several kinds are as near, they stay unknown.
    """
    starts = [
        row
        for row, region in enumerate(regions)
        if region.name.startswith("MPI_I") and mpi_costs.is_collective(region.name) and not moved[row].any()
        and mpi_costs.operation(region.name) not in ("barrier", "intercomm_create", "intercomm_merge")
    ]  # fmt: skip
    receives = [row for row, region in enumerate(regions) if region.name in ("MPI_Irecv", "MPI_Recv_init")]
    for row, region in enumerate(regions) if starts else ():
        if not (region.kind == "mpi" and mpi_costs.completes_requests(region.name) and moved[row].any()):
            continue
        shared = {
            other: sum(takewhile(bool, map(eq, region.callpath, regions[other].callpath)))
            for other in starts + receives
        }
        nearest = [other for other, depth in shared.items() if depth == max(shared.values())]
        if set(nearest).isdisjoint(starts):
            continue
        if len(nearest) == 1:
            is_multiplied = mpi_costs.operation(regions[nearest[0]].name) in _COUNTED_FOR_EVERY_RANK
            moved[nearest[0]] += moved[row] / (ranks if is_multiplied else 1)
        moved[row] = 0 if len(nearest) == 1 else np.nan


def _read(path: Path) -> _Profile:
    profile = read_ranks(path)
    values, regions, count = dict(profile.values), profile.regions, len(profile.hosts)
    is_mpi = np.array([region.kind == "mpi" for region in regions])
    operations = [mpi_costs.operation(region.name) if region.kind == "mpi" else "" for region in regions]
    moved = [values[name] for name in ("bytes_sent", "bytes_received") if name in values]
    if moved and "bytes" not in values and not profile.summarised:
        # Score-P counts a reduction's payload once for every rank, though a tree moves it only once a rank.
        divisors = np.array([count if name in _COUNTED_FOR_EVERY_RANK else 1 for name in operations])
        values["bytes"] = np.max(moved, axis=0) / divisors[:, None]
        _book_where_started(values["bytes"], regions, count)
    statistics = {
        name: np.stack([table.max(axis=1), table.mean(axis=1), table.min(axis=1), table.argmax(axis=1)])
        for name, table in values.items()
    }
    if profile.summarised:
        return _Profile(path, regions, statistics, None, None)
    named = roles(values)
    time, blocks = (
        values.get(named.get(role, ""), np.zeros((len(regions), count))) for role in ("time", "blocks")
    )
    running = np.array([name not in _START_AND_END for name in operations])
    compute, mpi = time[~is_mpi].sum(axis=0), time[is_mpi & running].sum(axis=0)
    totals = RankTotals(profile.hosts, compute, mpi, blocks.sum(axis=0), np.zeros(count))
    return _Profile(path, regions, statistics, totals, float((compute + mpi).max()) or None)


def _points_in_names(profiles: list[_Profile]) -> list[dict[str, float]]:
    """From the names of the folders, or else of the files. All have the same parameters."""
    folders = [profile.path.absolute().parent for profile in profiles]
    points = parse_names([folder.name for folder in folders])
    if len(set(folders)) < len(folders) or not any(points):
        by_file = parse_names([profile.path.stem for profile in profiles])
        points = by_file if all(by_file) else points
    usual = Counter(frozenset(point) for point in points).most_common(1)[0][0]
    for folder, point in zip(folders, points, strict=True):
        if point.keys() != usual or len(point) > MAX_PARAMETERS:
            raise InputError(
                f"{folder}: its name gives the parameters ({', '.join(point)}), but most folders give "
                f"({', '.join(sorted(usual))}); name each run like app.p8.n100.r1"
            )
    return points


def _points(profiles: list[_Profile], notes: list[str]) -> list[dict[str, float]]:
    points = _points_in_names(profiles)
    usual = list(points[0])
    counts = [float(len(profile.ranks.hosts)) if profile.ranks else None for profile in profiles]
    named = rank_parameter(usual)
    for profile, point, count in zip(profiles, points, counts, strict=True):
        if named and count and point[named] != count:
            notes.append(
                f"{profile.path}: the name says {named}={point[named]:g}, "
                f"but {count:g} ranks ran; the name is used"
            )
            break
    if not usual:
        notes.append(
            f"{profiles[0].path.absolute().parent}: the name holds no parameters, so p is taken from"
            " each profile and runs "
            "with the same p are repetitions; to give others, rename the folders like app.p8.n100.r1 "
            "or set SCOREP_EXPERIMENT_DIRECTORY"
        )
    covered = named or any([point[name] for point in points] == counts for name in usual)
    if not covered and (len(set(counts)) > 1 or not usual):
        points = [{"p": count or 1.0, **point} for point, count in zip(points, counts, strict=True)]
    return [{formula_name(name): point[name] for name in points[0]} for point in points]


def _with_least_bytes(
    regions: list[Region], tables: dict[str, Array], profiles: list[_Profile]
) -> list[Region]:
    """Marks the calls whose bytes were divided by more ranks than their communicator has.

    Their payload is then no whole number of bytes, or shrinks as ranks are added.
    """
    if not {"bytes", "visits", "bytes_sent"} <= tables.keys():
        return regions
    ranks = np.array([len(profile.ranks.hosts) if profile.ranks else 1 for profile in profiles])

    def is_least(row: int) -> bool:
        moved = tables["bytes"][0, row]
        if not (ran := moved > 0).any():
            return False
        payloads, counts = moved[ran] / tables["visits"][0, row, ran], ranks[ran]
        shrinks = payloads[counts == counts.max()].max() < _SHRINKS * payloads[counts == counts.min()].min()
        return bool(shrinks or (moved[ran] % 1).any())

    return [
        replace(region, bytes_are_least=True)
        if region.kind == "mpi"
        and mpi_costs.operation(region.name) in _COUNTED_FOR_EVERY_RANK
        and is_least(row)
        else region
        for row, region in enumerate(regions)
    ]


def read_cubes(paths: Sequence[Path]) -> Experiment:
    profiles, notes = read_sound(paths, _read)
    points = _points(profiles, notes)
    order = sorted(range(len(profiles)), key=lambda index: list(points[index].values()))
    profiles, points = [profiles[index] for index in order], [points[index] for index in order]

    regions = {region.id: region for profile in profiles for region in profile.regions}
    row = {identity: index for index, identity in enumerate(regions)}
    tables: dict[str, Array] = {}
    for column, profile in enumerate(profiles):
        rows = [row[region.id] for region in profile.regions]
        for name, statistics in profile.statistics.items():
            if name not in tables:
                tables[name] = np.full((4, len(regions), len(profiles)), np.nan)
            tables[name][:, rows, column] = statistics
    by_rank = all(profile.ranks for profile in profiles)
    return Experiment(
        tuple(points[0]),
        [
            Run(str(profile.path), point, wall_time=profile.wall_time, ranks=profile.ranks)
            for profile, point in zip(profiles, points, strict=True)
        ],
        _with_least_bytes(list(regions.values()), tables, profiles) if by_rank else list(regions.values()),
        {name: Metric(*table) if by_rank else Metric(table[0]) for name, table in tables.items()},
        warnings=notes,
    )
