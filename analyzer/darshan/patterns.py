"""Findings on the requests themselves: small, misaligned, random and repeated."""

from __future__ import annotations

import numpy as np

from scalejudge.analyzer.darshan import remedies
from scalejudge.analyzer.darshan.findings import Stake
from scalejudge.analyzer.data.io_report import IoFinding
from scalejudge.analyzer.profiles.darshan.log import Array
from scalejudge.analyzer.profiles.darshan.usage import (
    DIRECTIONS,
    READ,
    WRITE,
    Direction,
    Layer,
    Usage,
    ratio,
)
from scalejudge.analyzer.support.units import MIB, percent, size, whole

_LEAST_REQUESTS = 100
_SMALL_SHARE = _MISALIGNED_SHARE = 0.1  # of a file's requests
_BACKWARD_SHARE = 0.2
_REREAD = 1.5


def small_requests(usage: Usage, way: Direction) -> IoFinding | None:
    """As the file system sees them: MPI-IO may have made large requests of small ones."""
    layer = usage.posix if usage.posix.moved.any() else usage.mpi
    small, moved = layer.small(way)
    if layer is usage.mpi:
        small, moved = (values * (usage.collective_share(way) < 0.5) for values in (small, moved))
    requests = layer.requests(way)
    is_typical = small >= _SMALL_SHARE * requests
    small, moved = small * is_typical, moved * is_typical
    seconds = usage.posix_seconds(way) if layer is usage.posix else usage.seconds(way)
    stake = Stake(usage, seconds * layer.overhead(way, small), moved)
    if small.sum() < _LEAST_REQUESTS or not stake.matters():
        return None
    mean = moved.sum() / small.sum()
    return stake.finding(
        f"small-{way.verb}s",
        layer.module,
        f"{whole(small.sum())} of {whole(requests.sum())} {way.verb}s are smaller than 1 MiB, "
        f"at about {size(mean)} each.",
        remedies.larger_requests(stake, way),
        small=small.sum(),
        requests=requests.sum(),
        mean_bytes=mean,
    )


def _off_boundary(posix: Layer, boundary: Array) -> tuple[dict[Direction, Array], Array]:
    """Darshan has one counter for reads and writes. Also gives the files where it was split blindly."""
    requests = {way: posix.requests(way) for way in DIRECTIONS}
    left = np.minimum(posix["FILE_NOT_ALIGNED"], requests[READ] + requests[WRITE])
    sizes = {way: ratio(posix.bytes(way), requests[way]) for way in DIRECTIONS}
    # Requests that tile a stripe start inside it, yet cross no boundary.
    tiles = {
        way: (sizes[way] > 0) & (np.fmod(boundary, np.maximum(sizes[way], 1)) == 0) for way in DIRECTIONS
    }
    on_boundary = sum(requests[way] * tiles[way] * ratio(sizes[way], boundary) for way in DIRECTIONS)
    is_tiled = requests[READ] + requests[WRITE] - left >= on_boundary / 2
    inside = sum(requests[way] * tiles[way] for way in DIRECTIONS) - on_boundary
    left = (left - inside * is_tiled).clip(0)
    is_odd = {way: ~tiles[way] & (np.fmod(sizes[way], np.maximum(boundary, 1)) != 0) for way in DIRECTIONS}
    odd = np.asarray(sum(requests[way] * is_odd[way] for way in DIRECTIONS))
    to_odd = np.minimum(left, odd)
    even = requests[READ] + requests[WRITE] - odd
    found = {
        way: requests[way] * np.where(is_odd[way], ratio(to_odd, odd), ratio(left - to_odd, even))
        for way in DIRECTIONS
    }
    is_blind = (is_odd[READ] == is_odd[WRITE]) & (left < 0.9 * (odd + even))
    return found, is_blind * np.minimum(requests[READ], requests[WRITE])


def misaligned_requests(usage: Usage, way: Direction) -> IoFinding | None:
    posix = usage.posix
    boundary, requests = posix.greatest(posix.records["FILE_ALIGNMENT"]), posix.requests(way)
    found, is_blind = _off_boundary(posix, boundary)
    misaligned = found[way] * (found[way] >= _MISALIGNED_SHARE * requests) * (usage.lengths >= MIB)
    # Only the two ends of a long request share their stripes.
    part = ratio(misaligned, requests) * np.minimum(ratio(2 * boundary * requests, posix.bytes(way) + 1), 1)
    stake = Stake(usage, usage.posix_seconds(way) * part, posix.bytes(way) * part)
    if misaligned.sum() < _LEAST_REQUESTS or not stake.matters():
        return None
    step, is_estimate = int(boundary[stake.worst]), bool(is_blind[stake.worst])
    return stake.finding(
        f"misaligned-{way.verb}s",
        posix.module,
        f"{'About ' if is_estimate else ''}{whole(misaligned.sum())} of {whole(requests.sum())} {way.verb}s "
        f"do not start on a {size(step)} boundary of the file system."
        + (" Darshan counts reads and writes together, so the split is an estimate." if is_estimate else ""),
        remedies.alignment(stake, way, step),
        misaligned=misaligned.sum(),
        requests=requests.sum(),
        alignment=step,
        estimated=is_estimate,
    )


def random_requests(usage: Usage, way: Direction) -> IoFinding | None:
    posix = usage.posix
    requests = posix.requests(way)
    # Each pass over a file starts with a request that Darshan does not count as sequential.
    backward = (requests - posix[f"SEQ_{way.name}S"] - np.maximum(posix["OPENS"], posix.openers)).clip(0)
    backward *= backward >= _BACKWARD_SHARE * requests
    part = np.minimum(2 * ratio(backward, requests), 1)  # in a random order, half the requests go forward
    stake = Stake(usage, usage.posix_seconds(way) * part, posix.bytes(way) * part)
    concerned = requests[backward > 0].sum()
    if concerned < _LEAST_REQUESTS or not stake.matters():
        return None
    return stake.finding(
        f"random-{way.verb}s",
        posix.module,
        f"{whole(backward.sum())} of {whole(concerned, way.verb)} ({percent(backward.sum() / concerned)}) "
        "go back to an earlier offset. In a random order, half would.",
        remedies.order(stake, way),
        backward=backward.sum(),
        requests=concerned,
    )


def repeated_reads(usage: Usage) -> IoFinding | None:
    count = len(usage.log.names)
    seconds, again, read = np.zeros(count), np.zeros(count), np.zeros(count)
    written = usage.posix.bytes(WRITE) + usage.stdio.bytes(WRITE)  # what is written anew must be read anew
    extent = np.maximum(usage.posix.extent(READ), usage.stdio.extent(READ))
    # Offsets of a file that is used through both layers are not to be trusted.
    is_plain = usage.is_file & ((usage.posix.moved == 0) | (usage.stdio.moved == 0)) & (extent > 1)
    for layer, waited in ((usage.posix, usage.posix_seconds(READ)), (usage.stdio, usage.stdio.seconds(READ))):
        fresh, moved = np.maximum(extent, written), layer.bytes(READ)
        repeated = (moved - fresh) * (moved >= _REREAD * fresh) * is_plain
        seconds, again, read = (
            seconds + waited * ratio(repeated, moved),
            again + repeated,
            read + moved * (repeated > 0),
        )
    stake = Stake(usage, seconds, again)
    if not stake.matters():
        return None
    layer = usage.posix if usage.posix.moved[stake.worst] else usage.stdio
    is_by_all = layer.sharers[stake.worst] >= _REREAD
    return stake.finding(
        "repetitive-reads",
        layer.module,
        f"{size(read.sum())} are read from files that hold {size((read - again).sum())}"
        + (", by several ranks." if is_by_all else "."),
        "Let one rank read the file, and pass it on with MPI_Bcast."
        if is_by_all
        else "Keep the data in memory after the first read, or copy the file to the node's own storage.",
        bytes_read=read.sum(),
        distinct_bytes=(read - again).sum(),
    )
