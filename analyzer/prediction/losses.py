"""Traces each of POP's factors, and each phase, to the lines that cause most of its time."""

from __future__ import annotations

from collections import Counter

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.prediction import Prediction
from scalejudge.analyzer.data.region_report import RegionPrediction
from scalejudge.analyzer.data.regions import Site
from scalejudge.analyzer.data.scaling import PHASES, Culprit, Factors, Loss, PhaseTime
from scalejudge.analyzer.prediction.breakdown import Breakdown
from scalejudge.analyzer.prediction.phases import Phases
from scalejudge.analyzer.support.phrases import short

_WORTH_TELLING = 0.97  # a factor above this costs less than runs vary
_MOST_CULPRITS, _LEAST_SHARE = 3, 0.05


def at(breakdown: Breakdown, column: int, factors: Factors, ideal: float) -> tuple[Loss, ...]:
    """The worst first.

    `ideal` is a rank's computation there over that of the first row, if none were added.
    """
    mean = breakdown.mean
    lost = (
        breakdown.most[:, column] - mean[:, column],
        _serialised(breakdown, column),
        breakdown.parts[0, :, column] * breakdown.is_mpi + _in_chains(breakdown, column, 1),
        mean[:, column] - ideal * mean[:, 0],
    )
    found = (
        Loss(name, value, _culprits(breakdown, seconds))
        for name, value, seconds in zip(Factors._fields, factors, lost, strict=True)
        if value < _WORTH_TELLING
    )
    return tuple(sorted(found, key=lambda loss: loss.value))


def _in_chains(breakdown: Breakdown, column: int, part: int) -> Array:
    seconds = np.zeros(len(breakdown.entries))
    for chain in breakdown.analysis.chains.found:
        seconds[chain.region] = chain.share * breakdown.chains[part, 0, column]
    return seconds


def _serialised(breakdown: Breakdown, column: int) -> Array:
    """The calls at which the critical path changes ranks; with no clock, those in which ranks wait."""
    data = breakdown.data
    if (chained := _in_chains(breakdown, column, 0)).any():
        return chained
    if path := breakdown.path_like(column):
        delays = [path.wait("blocks", each.id).delay for each in data.regions]
        return np.asarray(delays * breakdown.lengthening[:, column])
    mean, least = (data.statistic("time", name) for name in ("mean", "minimum"))
    if mean is None or least is None:
        return np.zeros(len(data.regions))
    waited = np.nan_to_num((mean - least)[:, breakdown.likest[column]])
    return np.asarray(waited * (breakdown.is_mpi & breakdown.is_part))


def by_phase(breakdown: Breakdown, phases: Phases) -> tuple[PhaseTime, ...]:
    """At the target."""
    parts, lengthening = breakdown.parts[:, :, -1], breakdown.lengthening[:, -1]
    for chain in breakdown.analysis.chains.found:
        parts[:, chain.region] += chain.share * breakdown.chains[:, :, -1].sum(axis=0)
    outside = (1 - phases.step_part) / lengthening
    others = np.array([phases.outside(region) for region in range(len(outside))])
    found = []
    for phase in PHASES:
        times = parts * (1 - outside if phase == "step" else outside * (others == phase))
        if times[0].any():
            found.append(
                PhaseTime(phase, Prediction(*times.sum(axis=1).tolist()), _culprits(breakdown, times[0]))
            )
    return tuple(found)


def _culprits(breakdown: Breakdown, seconds: Array) -> tuple[Culprit, ...]:
    """`seconds` is by region. The call paths that end at one line count as one."""
    by_place = Counter[tuple[str, Site]]()
    for region in np.flatnonzero(seconds > 0).tolist():
        by_place[_place(breakdown.entries[region])] += seconds[region]
    total = sum(by_place.values())
    ranked = [Culprit(*place, float(each / total)) for place, each in by_place.most_common(_MOST_CULPRITS)]
    return tuple(each for number, each in enumerate(ranked) if number == 0 or each.share >= _LEAST_SHARE)


def _place(entry: RegionPrediction) -> tuple[str, Site]:
    """The loop that makes a function grow is more to the point than its first line."""
    cause = entry.causes[0] if entry.hazard and entry.causes else None
    if cause and cause.site and cause.kind == "loop" and entry.region.kind == "function":
        return f"a loop in {short(cause.name)}", cause.site
    name, site = short(entry.region.name), entry.site or entry.region.site
    return name if site.line or entry.region.kind == "function" else f"{name} in {short(site.function)}", site
