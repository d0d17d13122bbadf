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

from scalejudge.analyzer.checks import bottleneck
from scalejudge.analyzer.checks.common.alarms import placed
from scalejudge.analyzer.checks.common.rules import Case
from scalejudge.analyzer.data.findings import Finding
from scalejudge.analyzer.data.model import Model
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.data.region_report import RegionPrediction
from scalejudge.analyzer.data.thresholds import LEAST_SLOPE
from scalejudge.analyzer.prediction.io import FEWEST_VALUES, MANY_BYTES, MANY_CALLS, IoGrowth
from scalejudge.analyzer.support import phrases
from scalejudge.analyzer.support.units import MIB, number, size, whole

RULE = bottleneck.RULE
_MANY_FILES = 1000
_NOUNS = {"operations": "Reads and writes", "bytes": "Bytes", "metadata_calls": "Metadata calls"}
_SATURATED = "The file system is saturated, or ranks wait for locks. Try `scalejudge io` on a large run."


class Fault(NamedTuple):
    metric: str
    message: str
    remedy: str


def check(case: Case) -> Iterator[Finding]:
    predictions = case.predictions
    for region, growth in predictions.io.items():
        entry = predictions.by_id[region]
        for finding in _findings(entry, growth) if growth.rank_counts >= FEWEST_VALUES else ():
            yield placed(predictions, finding, [entry])


def doubts(entry: RegionPrediction, growth: IoGrowth) -> list[str]:
    """Why the logs cannot decide, if they cannot."""
    if growth.rank_counts < FEWEST_VALUES:
        return [f"These files were seen at {growth.rank_counts} of the three values of p that a model needs."]
    misfits = ((fault, entry.models[fault.metric].misfit) for fault in _faults(entry.models, growth))
    return [f"{fault.message} But no model fits: {misfit}." for fault, misfit in misfits if misfit]


def _findings(entry: RegionPrediction, growth: IoGrowth) -> Iterator[Finding]:
    for fault in _faults(entry.models, growth):
        if not (model := entry.models[fault.metric]).misfit:
            fits = phrases.closeness(model.exact, model.residual)
            certainty = f"Darshan's counts at {growth.rank_counts} values of p fit the model {fits}."
            yield _finding(fault, certainty, model)
    if growth.slowdown:
        ranks, factor = growth.slowdown
        told = f"The same I/O takes {number(factor)} times as long at p={ranks[-1]:g} as at p={ranks[0]:g}."
        certainty = f"It rises at each of {len(ranks)} values of p, but other jobs share the file system."
        yield _finding(Fault("time", told, _SATURATED), certainty, entry.models["time"])


def _finding(fault: Fault, certainty: str, model: Model) -> Finding:
    evidence = {"metric": fault.metric, "parameter": RANKS, "measured": model.expr, "remedy": fault.remedy}
    return Finding(
        RULE.name,
        "slows",
        "",
        fault.message,
        remedy=fault.remedy,
        certainty=certainty,
        expr=model.expr,
        cause="io",
        evidence=evidence,
    )


def _faults(models: Mapping[str, Model], found: IoGrowth) -> Iterator[Fault]:
    at, value, power = f"at {phrases.point(found.far)}", found.value, found.power
    moved, requests = value["total_bytes"], value["total_operations"]
    if name := found.on_one_rank:
        amount = size(value[name]) if name == "bytes" else whole(value[name])
        told = f"{_NOUNS[name]} on the busiest rank grow with p, as {models[name].text(3)}, to {amount} {at}."
        if power[f"total_{name}"] < power[name] + LEAST_SLOPE:
            yield Fault(name, told, "Let each rank read or write its own part, with collective MPI-IO.")
        else:
            yield Fault(name, told, "Every rank touches all ranks' data. Let each touch only its own.")
    if power["files"] >= LEAST_SLOPE and value["files"] >= _MANY_FILES:
        growth = f"as {models['files'].text(3)}, to {whole(value['files'])} {at}"
        told = f"The number of files grows with p, {growth}."
        yield Fault("files", told, "Write one shared file collectively, or one for each node.")
    is_repeated = value["file_bytes"] and moved >= max(MANY_BYTES, 2 * value["file_bytes"])
    if is_repeated and power["total_bytes"] - power["file_bytes"] >= LEAST_SLOPE:
        told = f"All ranks move the same data: {size(moved)} {at}, in files of {size(value['file_bytes'])}."
        yield Fault("total_bytes", told, "Let one rank read the file, and pass it on with MPI_Bcast.")
    are_small = requests >= MANY_CALLS and MIB <= moved < requests * MIB
    if are_small and power["total_operations"] - power["total_bytes"] >= LEAST_SLOPE:
        told = f"Requests shrink as p grows: there are {whole(requests)} of {size(moved / requests)} {at}."
        yield Fault("total_operations", told, "Use collective MPI-IO, which merges the ranks' pieces.")
