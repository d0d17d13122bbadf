"""Joins runs, and ranks, whose blocks take alike times. What stays apart from the many is odd.

A block's time also depends on the parameters, through caches and shared nodes. That part is taken out first.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from scalejudge.analyzer.data.arrays import Array, Mask
from scalejudge.analyzer.data.experiment import Experiment, Run
from scalejudge.analyzer.data.metrics import roles
from scalejudge.analyzer.modeling import ExperimentDesign
from scalejudge.analyzer.modeling.samples import quantile

SHORTEST = 0.01  # seconds; a run below this is all start-up effects
_LEAST_APART = np.log(1.25)  # a shared cache or a lower clock explains less
_RADII, _DEVIATIONS = 3.0, 6.0  # of the usual runs, and of a run's ranks, within which they are joined
_WHOLE_RUN = 3.0  # its weight against all regions: a rank may also lose its core inside MPI
_LEAST_SHARE, _MOST_REGIONS = 0.03, 12
_PEERS = 3  # runs at a value of a parameter, from which its effect is told from a disturbance


@dataclass(frozen=True)
class RunGraph:
    """Arrays are by run."""

    is_judged: Mask
    slowdown: Array  # against the usual runs, in logarithms
    groups: list[list[int]]  # the odd runs, joined where they are alike
    reach: float  # the distance within which runs are joined


def _profiles(experiment: Experiment) -> tuple[Array, Array]:
    """Features by runs: the logarithm of a block's time in each large region and in all; their weights."""
    named = roles(experiment.metrics)
    time = np.nan_to_num(experiment.metrics[named["time"]].maximum)
    blocks = (
        np.nan_to_num(experiment.metrics[named["blocks"]].maximum)
        if "blocks" in named
        else np.ones_like(time)
    )
    computes = np.array([region.kind == "function" for region in experiment.regions])
    spent = time * computes[:, None] * (blocks > 0)
    share = (spent / np.maximum(spent.sum(axis=0), 1e-300)).mean(axis=1)
    rows = [row for row in np.argsort(-share)[:_MOST_REGIONS].tolist() if share[row] >= _LEAST_SHARE]
    wall = [run.wall_time or total for run, total in zip(experiment.runs, time.sum(axis=0), strict=True)]
    with np.errstate(all="ignore"):
        costs = np.log(
            np.vstack(
                [spent[rows] / blocks[rows], wall / np.maximum((blocks * computes[:, None]).sum(axis=0), 1)]
            )
        )
    return np.where(np.isfinite(costs), costs, np.nan), np.append(
        share[rows] / max(share[rows].sum(), 1e-300), _WHOLE_RUN
    )


def _without_parameters(costs: Array, design: ExperimentDesign) -> tuple[Array, Mask]:
    """What is left beside each point's usual cost, and the runs that have peers to show what is usual."""
    known = np.isfinite(costs[-1])
    levels = [design.levels[axis.index][design.point_of_run] for axis in design.axes]
    has_peers = known.copy()
    left = costs - quantile(costs, 0.5)[:, None]
    for level in levels * 3:  # a median polish
        for value in np.unique(level):
            left[:, level == value] -= quantile(left[:, level == value], 0.5)[:, None]
            has_peers &= (level != value) | ((known & (level == value)).sum() >= _PEERS)
    has_peers &= bool(levels)
    for point in range(design.size):
        if (runs := known & (design.point_of_run == point)).sum() > 1:
            left[:, runs] -= quantile(left[:, runs], 0.5)[:, None]  # of two, the quicker
            has_peers |= runs
    return left, has_peers


def run_graph(experiment: Experiment) -> RunGraph:
    costs, weights = _profiles(experiment)
    costs[:, [run.oversubscribed or is_short(run) for run in experiment.runs]] = np.nan
    left, is_judged = _without_parameters(costs, ExperimentDesign(experiment.parameters, experiment.points()))
    runs, slowdown = np.flatnonzero(is_judged), np.zeros(len(is_judged))
    if len(runs) < _PEERS:
        return RunGraph(np.zeros_like(is_judged), slowdown, [], 0.0)
    left, weights = np.nan_to_num(left[:, runs]), weights / weights.sum()
    # Not squares: one lost time slice makes a short region many times slower, and says little of the run.
    distance = np.zeros((len(runs), len(runs)))
    for feature, weight in zip(left, weights, strict=True):
        distance += weight * np.abs(feature[:, None] - feature)
    # The tightest part of the runs is taken for usual. Runs that are their point's yardstick show no noise.
    measured = left.any(axis=0) if left.any(axis=0).sum() >= 2 * _PEERS else np.ones(len(runs), bool)
    radii = quantile(distance[:, measured], 0.4)
    centre = int(np.argmin(radii + 1e-3 * left[-1]))
    reach = max(float(_LEAST_APART), _RADII * float(radii[centre]))
    joined, usual = distance <= reach, distance[centre] <= radii[centre]
    slowdown[runs] = left[-1] - np.median(left[-1, usual])
    odd = np.flatnonzero((joined[:, usual].mean(axis=1) < 0.5) & (np.abs(slowdown[runs]) > _LEAST_APART))
    return RunGraph(
        is_judged,
        slowdown,
        [runs[odd[each]].tolist() for each in _components(joined[np.ix_(odd, odd)])],
        reach,
    )


def _components(joined: Mask) -> list[list[int]]:
    if not len(joined):
        return []
    import networkx

    return [sorted(each) for each in networkx.connected_components(networkx.from_numpy_array(joined))]


def is_short(run: Run) -> bool:
    return run.wall_time is not None and run.wall_time < SHORTEST


def rank_slowdowns(run: Run) -> Array:
    """By rank, in logarithms: 0 for one that is joined to its run's usual ranks, NaN for one without peers.

    Only ranks that execute about as many blocks are compared, since others run other code.
    """
    totals = run.ranks
    if totals is None or run.oversubscribed or is_short(run):
        return np.empty(0)
    typical = np.median(totals.blocks)
    alike = (np.abs(totals.blocks - typical) < 0.2 * typical) & (totals.compute_time >= SHORTEST / 2)
    if alike.sum() < 2:
        return np.full(len(alike), np.nan)
    costs = np.where(
        alike, np.log(np.maximum(totals.compute_time, 1e-300) / np.maximum(totals.blocks, 1)), np.nan
    )
    costs -= quantile(costs, 0.5)
    reach = max(float(_LEAST_APART), _DEVIATIONS * float(quantile(np.abs(costs), 0.5)))
    return np.where(np.abs(costs) <= reach, 0.0, costs)
