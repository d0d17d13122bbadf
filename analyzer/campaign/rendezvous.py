"""Finds the sends that are buffered in a study's runs, but will wait for their receive at the target.

A small run in which just those wait shows whether the program deadlocks there.
"""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from scalejudge.analyzer.data.experiment import Run
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.data.prediction import Prediction
from scalejudge.analyzer.data.region_report import RegionReport
from scalejudge.analyzer.data.regions import region_id
from scalejudge.analyzer.data.report import Report
from scalejudge.analyzer.profiles.native import read_profile

_STANDARD_SENDS = ("MPI_Send", "MPI_Isend")
_MOST_RANKS = 64


class WaitingSends(NamedTuple):
    run: Run  # to be made again
    # By the keys of a call path: the bytes from which its sends wait. It may send small headers too.
    least_bytes: dict[tuple[str, ...], int]


def _bytes_a_call(entry: RegionReport) -> float:
    sent, calls = entry.predicted.get("bytes"), entry.predicted.get("visits")
    if isinstance(sent, Prediction) and isinstance(calls, Prediction) and calls.value:
        return sent.value / calls.value
    return 0.0


def waiting_sends(report: Report, eager_limit: int) -> WaitingSends | None:
    experiment = report.experiment
    assert experiment is not None
    large = {
        entry.region.id
        for entry in report.regions
        if entry.region.name in _STANDARD_SENDS and _bytes_a_call(entry) >= eager_limit
    }
    small_runs = [at for at, run in enumerate(experiment.runs) if 1 < run.point[RANKS] <= _MOST_RANKS]
    if not large or not small_runs:
        return None
    column = min(
        small_runs, key=lambda at: (-experiment.runs[at].point[RANKS], experiment.runs[at].wall_time)
    )
    run, metrics = experiment.runs[column], experiment.metrics
    keys = {region_id(path): path for path in read_profile(Path(run.origin)).paths}
    least_bytes = {
        keys[region.id]: max(int(sent / calls / 2), 1)
        for region, sent, calls in zip(
            experiment.regions,
            metrics["bytes"].maximum[:, column],
            metrics["visits"].maximum[:, column],
            strict=True,
        )
        if region.id in large and sent > 0 and sent / calls < eager_limit
    }
    return WaitingSends(run, least_bytes) if least_bytes else None
