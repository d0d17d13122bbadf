"""Findings on how files are reached: metadata calls, sharing, and the library that is used."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from scalejudge.analyzer.darshan import remedies
from scalejudge.analyzer.darshan.findings import Stake
from scalejudge.analyzer.data.io_report import IoFinding
from scalejudge.analyzer.profiles.darshan.usage import DIRECTIONS, WRITE, Direction, Layer, Usage
from scalejudge.analyzer.support.units import MIB, duration, percent, size, whole

_METADATA_SHARE = 0.25
_MANY_CALLS, _MANY_ON_A_RANK = 1000, 100
_SEVERAL = 1.5  # ranks, counted by their part of the bytes
_STREAMED_BYTES, _STREAMED_SHARE = 8 * MIB, 0.1


def metadata_load(usage: Usage) -> IoFinding | None:
    seconds, posix, stdio = usage.metadata_seconds * usage.is_file, usage.posix, usage.stdio
    stake = Stake(usage, seconds, np.zeros(len(seconds)))
    below = posix.summed(posix.record_opens) + stdio.summed(stdio.record_opens)
    opens = np.maximum.reduce(
        [below, usage.mpi.summed(usage.mpi.record_metadata), Layer(usage.log, "H5F")["OPENS"]]
    )
    calls = {"opens": opens, "stats": posix["STATS"], "seeks": posix["SEEKS"] + stdio["SEEKS"]}
    counts = {name: float(values[usage.is_file].sum()) for name, values in calls.items()}
    # A log that ran out of room times only the first files, so many calls count however short they were.
    are_many = counts["opens"] + counts["stats"] >= max(_MANY_CALLS, _MANY_ON_A_RANK * usage.log.ranks)
    if stake.shares.sum() < _METADATA_SHARE or not (are_many or stake.holds_up_the_run):
        return None
    # A seek stays on the node, and costs far less than the others.
    commonest = max(counts, key=lambda name: counts[name] / (100 if name == "seeks" else 1))
    told = ", ".join(whole(count, name[:-1]) for name, count in counts.items() if count) or "Metadata calls"
    return stake.finding(
        "high-metadata-load",
        "STDIO" if stdio["F_META_TIME"].sum() > seconds.sum() / 2 else posix.module,
        f"{told} take {duration(seconds.sum())} over all ranks, "
        f"which is {percent(stake.shares.sum())} of the I/O time.",
        remedies.metadata(stake, commonest),
        **counts,
        seconds=seconds.sum(),
    )


def shared_file(usage: Usage) -> IoFinding | None:
    """Collective calls are the way to share a file, and no finding."""
    sharers = np.maximum(usage.posix.sharers, usage.mpi.sharers)
    part = (sharers >= _SEVERAL) * (usage.collective() < 0.5) * ~usage.is_small_input
    streams = (usage.stdio.sharers >= _SEVERAL) * usage.is_file * ~usage.is_small_input
    stake = Stake(
        usage,
        usage.transfer_seconds * part + usage.streamed_seconds * streams,
        usage.moved * part + usage.stdio.moved * streams,
    )
    if not stake.matters():
        return None
    file = stake.worst
    is_written = bool(usage.bytes(WRITE)[file] + usage.stdio.bytes(WRITE)[file])
    return stake.finding(
        "shared-file",
        "MPI-IO" if usage.mpi.has[file] else usage.posix.module if part[file] else "STDIO",
        f"{whole(usage.ranks[file])} ranks move {size(stake.moved[file])} through one file, each on its own"
        + (", and may have to wait for each other's locks." if is_written else "."),
        remedies.collective(stake, "write" if is_written else "read"),
        ranks=usage.ranks[file],
        bytes=stake.moved[file],
        written=is_written,
    )


def without_mpi(usage: Usage) -> IoFinding | None:
    part = usage.is_file * (usage.mpi.has == 0) * ~usage.is_small_input
    seconds = usage.transfer_seconds + usage.streamed_seconds
    stake = Stake(usage, seconds * part, (usage.moved + usage.stdio.moved) * part)
    by_rank = sum(
        layer.by_rank(layer.record_bytes, layer.record_busiest_bytes, part[layer.records.files])
        for layer in (usage.posix, usage.stdio)
    )
    is_by_several = np.sum(by_rank) >= _SEVERAL * np.max(by_rank)
    is_hidden = "MPI-IO" in usage.log.partial or "MPI-IO" in usage.log.unread
    if (
        is_hidden
        or usage.mpi.moved.sum() > 0.1 * usage.total_bytes
        or not (is_by_several and stake.matters(_STREAMED_BYTES))
    ):
        return None
    # Large requests to a file of one rank's own would gain nothing.
    is_shared = np.maximum(usage.posix.sharers, usage.stdio.sharers) >= _SEVERAL
    overhead = sum(
        usage.seconds(way) * usage.posix.overhead(way, usage.posix.small(way)[0]) for way in DIRECTIONS
    )
    stake = replace(stake, seconds=np.where(is_shared, seconds, overhead) * part)
    return stake.finding(
        "multi-process-without-mpi",
        usage.posix.module if usage.posix.moved.sum() >= usage.stdio.moved.sum() else "STDIO",
        f"The job has {whole(usage.log.ranks)} processes, and moves {size(stake.moved.sum())} without "
        "MPI-IO, so nothing merges or orders their requests.",
        "Use collective MPI-IO, or parallel HDF5 or PnetCDF on top of it. A file for each rank may be as "
        "fast, until there are thousands of them.",
        processes=usage.log.ranks,
        bytes=stake.moved.sum(),
    )


def no_collective(usage: Usage, way: Direction) -> IoFinding | None:
    """In a file of one rank's own, a collective call would have nothing to merge."""
    mpi, independent = usage.mpi, usage.independent(way)
    part = (1 - usage.collective_share(way)) * (mpi.sharers >= _SEVERAL) * (independent > 0)
    part *= part >= 0.5
    stake = Stake(usage, usage.seconds(way) * part, mpi.bytes(way) * part)
    if not stake.matters():
        return None
    alone, requests = independent[part > 0].sum(), mpi.requests(way)[part > 0].sum()
    return stake.finding(
        f"no-collective-{way.verb}s",
        "MPI-IO",
        f"{whole(alone)} of {whole(requests)} MPI-IO {way.verb}s of shared files are independent, "
        f"and move {size(stake.moved.sum())}.",
        remedies.collective(stake, way.verb),
        independent=alone,
        requests=requests,
        bytes=stake.moved.sum(),
    )


def low_level_library(usage: Usage, way: Direction) -> IoFinding | None:
    stdio = usage.stdio
    stake = Stake(usage, stdio.seconds(way), stdio.bytes(way))
    moved, all_moved = stake.moved.sum(), stake.moved.sum() + usage.bytes(way).sum()
    is_much = moved >= _STREAMED_SHARE * all_moved or stake.shares.sum() >= _STREAMED_SHARE
    if not (is_much and stake.matters(_STREAMED_BYTES)):
        return None
    return stake.finding(
        f"low-level-library-{way.verb}s",
        "STDIO",
        f"{size(moved)} of {size(all_moved)} are {way.done.lower()} through the C library's streams, "
        f"in {whole(stdio.requests(way).sum())} calls.",
        f"{way.verb.capitalize()} bulk data in binary with MPI-IO or HDF5. Until then, give the stream a "
        f"buffer of a few MiB with setvbuf{', and flush it seldom' if way.verb == 'write' else ''}.",
        bytes=moved,
        calls=stdio.requests(way).sum(),
    )
