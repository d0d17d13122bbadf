"""How a program divides its data, read off its runs. Proof often stops before it gets that far."""

from __future__ import annotations

from collections import Counter

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.growth.terms import Term, terms_in

_MANY = 0.2  # of the loops that follow any size
_FARTHEST, _MOST_DIMENSIONS = 0.4, 3  # the first in exponents, which halos lower


def _order_of(log_trips: Array, table: Array, names: list[str]) -> tuple[int, str] | None:
    """The number of dimensions and the formula, if the trips grow as a rank's share of a grid could."""
    known = np.isfinite(log_trips)
    fitted, _, rank, _ = np.linalg.lstsq(table[known], log_trips[known], rcond=None)
    powers = {name: round(power) for name, power in zip(names, fitted[1:], strict=True)}
    sizes = [power for name, power in powers.items() if name != RANKS]
    is_whole = np.abs(fitted[1:] - np.round(fitted[1:])).max() < _FARTHEST and rank == table.shape[1]
    if is_whole and powers[RANKS] in (0, -1) and min(sizes) >= 0 and 0 < sum(sizes) <= _MOST_DIMENSIONS:
        return sum(sizes), "*".join(f"{name}**({power})" for name, power in powers.items())
    return None


def counted_share(experiment: Experiment) -> Term | None:
    """The highest order that many loops, or most trips, follow in a call. Sides and halos are lower."""
    logs, names = np.log(experiment.points().clip(1e-9)), experiment.parameters
    varied = [at for at in range(len(names)) if np.ptp(logs[:, at]) > 0]
    if "visits" not in experiment.metrics or not {names[at] for at in varied} > {RANKS}:
        return None
    table, votes = np.column_stack([np.ones(len(logs)), logs[:, varied]]), Counter[tuple[int, str]]()
    weights = Counter[tuple[int, str]]()
    for loop in experiment.loops:
        with np.errstate(all="ignore"):
            trips = np.log(loop.trips / experiment.metrics["visits"].maximum[loop.region])
        if order := _order_of(trips, table, [names[at] for at in varied]):
            votes[order] += 1
            weights[order] += int(np.nanmax(loop.trips))
    heaviest = [order for order, _ in weights.most_common(1)]
    common = [order for order, count in votes.most_common() if count >= _MANY * votes.total()] + heaviest
    return next(iter(terms_in(max(common, key=lambda order: order[0])[1]) or ()), None) if common else None
