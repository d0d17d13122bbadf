"""The ways in which counts of I/O can grow with p that a file system does not survive.

One of these must hold at the target, or at eight times the largest run:

- One rank's bytes or calls grow with `p`, to 64 MiB or 10,000 calls.
- The files grow in number with `p`, to 1000.
- The bytes moved grow with `p`, to 64 MiB, and the files do not.
- Requests shrink as `p` grows, to 10,000 or more below 1 MiB.
- In four or more values of `p`, the same I/O takes longer at each step, and twice as long in all.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from scalejudge.analyzer.data.model import Model
from scalejudge.analyzer.data.thresholds import LEAST_SLOPE
from scalejudge.analyzer.profiles.darshan.campaign import PER_RANK
from scalejudge.analyzer.profiles.darshan.usage import MIB
from scalejudge.analyzer.support import phrases
from scalejudge.analyzer.support.units import size, whole

_MANY_CALLS, _MANY_FILES, _MANY_BYTES = 10_000, 1000, 64 * MIB
_NOUNS = {"operations": "Reads and writes", "bytes": "Bytes", "metadata_calls": "Metadata calls"}


class Fault(NamedTuple):
    metric: str
    message: str
    remedy: str


def faults(
    models: Mapping[str, Model], power: Mapping[str, float], far: Mapping[str, float]
) -> Iterator[Fault]:
    """`power` is each model's exponent of p at `far`. What is still little there is no fault."""
    at, value = f"at {phrases.point(far)}", {name: model.value(far) for name, model in models.items()}
    moved, requests = value["total_bytes"], value["total_operations"]
    for name in PER_RANK:
        # A line of log for each rank is many writes, and no data.
        is_much = value[name] >= (_MANY_BYTES if name == "bytes" else _MANY_CALLS)
        if power[name] >= LEAST_SLOPE and is_much and (name != "operations" or value["bytes"] >= MIB):
            amount = size(value[name]) if name == "bytes" else whole(value[name])
            growth = f"as {models[name].text(3)}, to {amount} {at}"
            told = f"{_NOUNS[name]} on the busiest rank grow with p, {growth}."
            if power[f"total_{name}"] < power[name] + LEAST_SLOPE:
                yield Fault(name, told, "Let each rank read or write its own part, with collective MPI-IO.")
            else:
                yield Fault(name, told, "Every rank touches all ranks' data. Let each touch only its own.")
            break
    if power["files"] >= LEAST_SLOPE and value["files"] >= _MANY_FILES:
        growth = f"as {models['files'].text(3)}, to {whole(value['files'])} {at}"
        told = f"The number of files grows with p, {growth}."
        yield Fault("files", told, "Write one shared file collectively, or one for each node.")
    is_repeated = value["file_bytes"] and moved >= max(_MANY_BYTES, 2 * value["file_bytes"])
    if is_repeated and power["total_bytes"] - power["file_bytes"] >= LEAST_SLOPE:
        told = f"All ranks move the same data: {size(moved)} {at}, in files of {size(value['file_bytes'])}."
        yield Fault("total_bytes", told, "Let one rank read the file, and pass it on with MPI_Bcast.")
    are_small = requests >= _MANY_CALLS and MIB <= moved < requests * MIB
    if are_small and power["total_operations"] - power["total_bytes"] >= LEAST_SLOPE:
        told = f"Requests shrink as p grows: there are {whole(requests)} of {size(moved / requests)} {at}."
        yield Fault("total_operations", told, "Use collective MPI-IO, which merges the ranks' pieces.")
