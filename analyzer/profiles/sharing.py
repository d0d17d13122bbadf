"""Marks the oversubscribed runs of imported data, which does not record the number of cores."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

import numpy as np

from scalejudge.analyzer.data.experiment import Experiment, Run
from scalejudge.analyzer.data.metrics import rank_parameter, roles
from scalejudge.analyzer.support.errors import InputError

_SLOWER = 2.0
_TIME_SLICE = 2e-3  # seconds


def _ranks_on_a_host(run: Run) -> float:
    if run.ranks:
        return max(Counter(run.ranks.hosts).values())
    return run.point.get(rank_parameter(list(run.point)) or "", 1.0)


def mark_by_cores(experiment: Experiment, cores: int) -> None:
    if cores < 1:
        raise InputError(f"--cores must be at least 1, not {cores}")
    experiment.runs = [
        replace(run, oversubscribed=True) if _ranks_on_a_host(run) > cores else run for run in experiment.runs
    ]


def mark_by_evidence(experiment: Experiment) -> None:
    """Ranks of one host that need very different times for the same blocks were taking turns on its cores."""
    named, runs = roles(experiment.metrics), experiment.runs
    if (
        "time" not in named
        or "blocks" not in named
        or any(not r.ranks or len(set(r.ranks.hosts)) > 1 for r in runs)
    ):
        return
    time, blocks = experiment.metrics[named["time"]], experiment.metrics[named["blocks"]]
    if time.minimum is None or blocks.minimum is None:
        return
    heaviest = np.nan_to_num(blocks.minimum).argmax(axis=0), np.arange(len(runs))
    quickest, slowest = time.minimum[heaviest], time.maximum[heaviest]
    even = blocks.maximum[heaviest] <= 1.1 * blocks.minimum[heaviest]
    disturbed = even & (slowest > _SLOWER * quickest) & (slowest > quickest + _TIME_SLICE)
    # A region that is slower on some rank in every run has a reason of its own, such as remote memory.
    if disturbed.sum() < 2 or disturbed.sum() > 0.75 * even.sum():
        return
    fewest = int(min(map(_ranks_on_a_host, runs)))
    mark_by_cores(experiment, fewest)
    worst = (slowest / quickest)[disturbed].max()
    experiment.warnings.append(
        f"in {disturbed.sum()} runs, ranks of one host took up to {worst:.2g} times "
        f"as long as each other for the same blocks, so the runs with more than {fewest} ranks are taken as "
        "oversubscribed; give the host's cores with --cores to overrule this"
    )
