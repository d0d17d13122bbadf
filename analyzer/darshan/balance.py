"""Findings on load imbalance: among ranks, and among Lustre's storage targets."""

from __future__ import annotations

import math
from collections import defaultdict

import numpy as np

from scalejudge.analyzer.darshan import remedies
from scalejudge.analyzer.darshan.findings import Stake
from scalejudge.analyzer.data.io_report import IoFinding
from scalejudge.analyzer.profiles.darshan.log import Array, LustreExtent
from scalejudge.analyzer.profiles.darshan.usage import Usage
from scalejudge.analyzer.support.units import MIB, duration, size, whole

_UNEVEN = 1.5  # the slowest rank's time over the mean
_RANKS_PER_AGGREGATOR = 256  # more than a node has, so that fewer aggregators are no design
_BYTES_PER_TARGET = 128 * MIB  # less is not worth another OST
_ASSUMED_TARGETS, _MOST_TARGETS = 4, 64
_SLOW, _FILES_PER_TARGET = 3.0, 3


class RankLoad:
    """Each rank's I/O, as MPI-IO sees it where it can: aggregators are uneven by design."""

    def __init__(self, usage: Usage) -> None:
        posix, ranks = usage.posix, usage.log.ranks
        is_starved = (posix.sharers > 0) & (posix.sharers * _RANKS_PER_AGGREGATOR < usage.mpi.sharers)
        self.is_funnelled = is_starved & (usage.collective() >= 0.5)
        above = (usage.mpi.has > 0) & ~self.is_funnelled
        self._layers = [(posix, ~above), (usage.mpi, above), (usage.stdio, np.ones(len(above), bool))]
        self.seconds, self.moved = np.zeros(ranks), np.zeros(ranks)
        for layer, files in self._layers:
            rows, records = files[layer.records.files].astype(float), layer.records
            slowest = np.maximum(records["F_SLOWEST_RANK_TIME"], layer.record_seconds / ranks)
            self.seconds += layer.by_rank(layer.record_seconds, slowest, rows)
            is_known = records["F_SLOWEST_RANK_TIME"] > 0
            its_bytes = np.where(is_known, records["SLOWEST_RANK_BYTES"], layer.record_bytes / ranks)
            self.moved += layer.by_rank(layer.record_bytes, its_bytes, rows)

    def files_of(self, rank: int) -> Array:
        """The rank's seconds in each file, where it is alone or the slowest."""
        found = []
        for layer, files in self._layers:
            records = layer.records
            as_slowest = records["F_SLOWEST_RANK_TIME"] * (records["SLOWEST_RANK"] == rank)
            found.append(
                layer.summed(
                    np.where(layer.is_summed, as_slowest, layer.record_seconds * (records.ranks == rank))
                )
                * files
            )
        return np.asarray(sum(found))


def rank_imbalance(usage: Usage) -> IoFinding | None:
    load = RankLoad(usage)
    rank = int(load.seconds.argmax())
    slowest, mean, own = load.seconds[rank], load.seconds.mean(), load.files_of(rank)
    moved, mean_moved = load.moved[rank], load.moved.mean()
    is_long = slowest - mean >= usage.notable_seconds
    is_loaded = moved >= _UNEVEN * mean_moved and moved - mean_moved >= 8 * MIB
    if slowest < _UNEVEN * mean or not own.any() or not (is_long or is_loaded):
        return None
    # The others wait for this rank, so what is at stake is a part of its time, and not of the sum.
    stake = Stake(usage, own / own.sum() * (1 - mean / slowest) * usage.total_seconds, own * 0)
    if load.is_funnelled[stake.worst]:
        remedy = "Collective calls go through too few aggregators. Raise the hint cb_nodes"
        remedy += (
            "; on Lustre their number follows the stripe count." if stake.worst in usage.log.layouts else "."
        )
    elif moved >= _UNEVEN * mean_moved:
        remedy = "Let each rank read or write its own part, with collective MPI-IO or in a file of its own."
    else:
        remedy = (
            "The bytes are even, so look for a slow node or storage target, or for ranks that wait for locks."
        )
    return stake.finding(
        "rank-imbalance",
        usage.posix.module
        if usage.posix.has[stake.worst]
        else "MPI-IO"
        if usage.mpi.has[stake.worst]
        else "STDIO",
        f"Rank {rank} spends {duration(slowest)} on I/O and moves {size(moved)}; "
        f"the mean of the {whole(usage.log.ranks)} ranks is {duration(mean)} and {size(mean_moved)}.",
        remedy,
        rank=rank,
        seconds=slowest,
        mean_seconds=mean,
        bytes=moved,
        mean_bytes=mean_moved,
    )


def _spread(extents: tuple[LustreExtent, ...], length: float) -> dict[int, float]:
    """The part of a file on each OST."""
    parts: dict[int, float] = defaultdict(float)
    for extent in extents:
        held = (length if extent.end < 0 else min(extent.end, length)) - max(extent.start, 0)
        used = [target for target in extent.targets if target >= 0]
        if held > 0 and used:
            used = used[: math.ceil(held / max(extent.stripe_size, 1))]
            for target in used:
                parts[target] += held / len(used)
    total = sum(parts.values())  # mirrors hold the same bytes twice
    return {target: part / total for target, part in parts.items()}


class TargetLoad:
    def __init__(self, usage: Usage) -> None:
        self.file_bytes = usage.moved + usage.stdio.moved
        self.file_seconds = usage.transfer_seconds + usage.streamed_seconds
        self.files: dict[int, dict[int, float]] = defaultdict(dict)  # by OST: each file's part on it
        for file, extents in usage.log.layouts.items():
            if self.file_bytes[file]:
                for target, part in _spread(extents, usage.lengths[file]).items():
                    self.files[target][file] = part
        self.moved = {
            target: sum(self.file_bytes[file] * part for file, part in files.items())
            for target, files in self.files.items()
        }

    def on(self, target: int) -> Array:
        chosen = np.zeros(len(self.file_bytes))
        chosen[list(self.files[target])] = 1
        return chosen


def server_imbalance(usage: Usage) -> IoFinding | None:
    load = TargetLoad(usage)
    found = (
        [finding for finding in (_crowded(usage, load), _slow(usage, load)) if finding] if load.moved else []
    )
    return max(found, key=lambda finding: finding.share, default=None)


def _crowded(usage: Usage, load: TargetLoad) -> IoFinding | None:
    log, busiest = usage.log, max(sorted(load.moved), key=load.moved.__getitem__)
    total, most = sum(load.moved.values()), load.moved[busiest]
    seen = {target for extents in log.layouts.values() for extent in extents for target in extent.targets}
    available = log.targets or max(len(seen), _ASSUMED_TARGETS)
    useful = int(min(available, log.ranks, total / _BYTES_PER_TARGET, _MOST_TARGETS))
    if useful < 2 or most < 2 * total / useful:
        return None
    part = load.on(busiest) * (1 - total / useful / most)
    stake = Stake(usage, load.file_seconds * part, load.file_bytes * part)
    if not stake.matters():
        return None
    width = sum(stake.worst in files for files in load.files.values())
    used = f"{len(load.moved)} of {log.targets} OSTs" if log.targets else whole(len(load.moved), "OST")
    advised = int(min(log.targets or _MOST_TARGETS, _MOST_TARGETS, log.ranks, total / _BYTES_PER_TARGET))
    is_one_file = load.file_bytes[stake.worst] * load.files[busiest][stake.worst] >= most / 2
    return stake.finding(
        "server-imbalance",
        "LUSTRE",
        f"OST {busiest} carries {size(most)} of {size(total)}. The job uses {used}"
        + (f", and its busiest file has a stripe count of {width}." if is_one_file else "."),
        remedies.stripe(stake, advised)
        if is_one_file
        else "Let Lustre place the files, with a stripe offset of -1: lfs setstripe -i -1 on their folder.",
        ost=busiest,
        bytes=most,
        total_bytes=total,
        osts_used=len(load.moved),
        osts=log.targets,
        stripe_count=width,
    )


def _slow(usage: Usage, load: TargetLoad) -> IoFinding | None:
    """Seen only where several files lie on each OST, or a slow node would look the same."""
    rates = {}
    for target, files in load.files.items():
        large = [file for file in files if load.file_bytes[file] >= MIB and load.file_seconds[file]]
        if len(large) >= _FILES_PER_TARGET:
            rates[target] = float(np.median(load.file_bytes[large] / load.file_seconds[large]))
    if len(rates) < _FILES_PER_TARGET:
        return None
    target, usual = min(rates, key=rates.__getitem__), float(np.median(list(rates.values())))
    part = load.on(target) * (1 - rates[target] / usual)
    stake = Stake(usage, load.file_seconds * part, load.file_bytes * part)
    if usual < _SLOW * rates[target] or not stake.matters():
        return None
    return stake.finding(
        "server-imbalance",
        "LUSTRE",
        f"Files on OST {target} move at {size(rates[target])} a second, against {size(usual)} on a "
        f"typical one of {len(rates)} OSTs.",
        f"Report OST {target} to the file system's administrators, and run again to see whether it lasts.",
        ost=target,
        bytes_per_second=rates[target],
        typical_bytes_per_second=usual,
    )
