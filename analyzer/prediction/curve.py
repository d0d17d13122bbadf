"""Follows the whole run from the fewest ranks to the target, with the sizes as the target gives them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import compress, pairwise

import numpy as np

from scalejudge.analyzer.data.arrays import Array, Mask
from scalejudge.analyzer.data.experiment import Run
from scalejudge.analyzer.data.prediction import Prediction
from scalejudge.analyzer.data.region_report import Total
from scalejudge.analyzer.data.scaling import Factors, RealRun, RowSource, Scaling, ScalingKind, ScalingRow
from scalejudge.analyzer.data.target import at_ranks
from scalejudge.analyzer.prediction import losses
from scalejudge.analyzer.prediction.along import along
from scalejudge.analyzer.prediction.analysis import RunAnalysis
from scalejudge.analyzer.prediction.breakdown import Breakdown
from scalejudge.analyzer.prediction.measurements import Measurements
from scalejudge.analyzer.prediction.phases import Phases
from scalejudge.analyzer.prediction.regions import OwnCost
from scalejudge.analyzer.support import units
from scalejudge.analyzer.support.errors import InputError

_APART = 1.3  # the least factor between a row that is filled in and its neighbours
# Powers of p. A rank's work that falls faster is shared, and so is a time, which falls more slowly.
_SHARED_WORK, _SHARED_TIME = -0.4, -0.2
_CACHE_DRIFT = 0.07  # the power of p by which the cost of a block may change
_LONG_ENOUGH = 0.02  # seconds of computation, for a run to price more than its own start
_MOSTLY = 0.5  # of the runs' time. If so much has no model, no row is predicted


def _point(data: Measurements, ranks: float) -> list[float]:
    """A size that only ever moved with p in the runs goes on doing so."""
    assert data.ranks is not None
    name, factor = data.ranks.name, ranks / data.target_ranks
    moved = {
        each: value * factor**power
        for (each, value), power in zip(data.at.items(), data.ranks.direction, strict=True)
    }
    return list(at_ranks(moved | {name: ranks}, data.at_formulas, name).values())


def points_of(data: Measurements, real: RealRun) -> Array:
    """The rank counts that were run at those sizes, doublings in the gaps, and last the target."""
    if data.ranks is None:
        if real.known_time:
            raise InputError("--known-time: the runs did not vary the number of ranks")
        return data.design.targets[:1]
    target = data.target_ranks
    if real.known_time and real.known_time.ranks > target:
        raise InputError(f"--known-time: its {real.known_time.ranks:,} ranks are more than those of --at")
    first = float(real.known_time.ranks if real.known_time else max(data.ranks.values[0], 1))
    ran = (
        count
        for count in (() if real.known_time else data.ranks.values)
        if first < count < target and np.isclose(data.design.points, _point(data, count)).all(axis=1).any()
    )
    counts = [first, *ran, target] if first < target else [target]
    doublings = first * 2.0 ** np.arange(1, np.log2(max(target / first, 1)))
    filled = [
        p for low, high in pairwise(counts) for p in doublings.tolist() if _APART * low < p < high / _APART
    ]
    return np.array(
        [*(_point(data, count) for count in sorted([*counts[:-1], *filled])), data.design.targets[0]]
    )


def breakdown_of(analysis: RunAnalysis, costs: Sequence[OwnCost], phases: Phases, real: RealRun) -> Breakdown:
    """Computation is priced so that the curve passes through a time that is known."""
    data, points = analysis.data, points_of(analysis.data, real)
    is_this_machine = not (real.known_time or (analysis.times and analysis.times.network.block))
    breakdown = Breakdown(analysis, costs, points, is_this_machine and not real.steps)
    timed = [(column, runs) for column in range(len(points)) if (runs := _timed_runs(breakdown, column))]
    if data.counts_only and timed and is_this_machine:
        column, runs = timed[-1]
        computed = [run.ranks.compute_time.max() for run in runs if run.ranks]
        is_whole = (breakdown.is_included | ~breakdown.is_part).all()
        if computed and is_whole and np.median(computed) >= _LONG_ENOUGH and breakdown.busiest[column] > 0:
            breakdown.price = float(np.median(computed) / breakdown.busiest[column])
    breakdown.lengthening = phases.lengthening(points)
    if real.known_time:
        ideal, messages = breakdown.ideal[0], breakdown.total[0, 0] - breakdown.ideal[0]
        if messages >= real.known_time.seconds or not ideal > 0:
            raise InputError(
                f"--known-time: on {real.known_time.ranks:,} ranks the MPI calls alone are predicted to take"
                f" {units.duration(messages)}, and computation {units.duration(ideal)}; check"
                " --steps and --network"
            )
        breakdown.price = float((real.known_time.seconds - messages) / ideal)
    return breakdown


def _times_there(breakdown: Breakdown, column: int) -> Mask:
    """By run: whether it gives the time at that point."""
    data, point = breakdown.data, breakdown.run_at[column]
    mask: Mask = (data.design.point_of_run == point) & ~data.oversubscribed & np.isfinite(data.wall_times)
    return mask


def _timed_runs(breakdown: Breakdown, column: int) -> list[Run]:
    return list(compress(breakdown.data.experiment.runs, _times_there(breakdown, column)))


class Curve:
    def __init__(self, breakdown: Breakdown, real: RealRun, whole: Total | None) -> None:
        """`whole` is the model of the whole run at the target, if there is one."""
        self.breakdown, self.data, self._real, self._whole = breakdown, breakdown.data, real, whole
        self._fitted = whole.model if whole and whole.is_fitted else None

    def _source(self, column: int) -> RowSource:
        if self._real.known_time:
            return "predicted" if column else "measured"
        if self._is_timed[column]:
            return "emulated" if self.data.experiment.runs[0].simulated else "measured"
        return "predicted" if self.breakdown.run_at[column] is None or not self.data.counts else "emulated"

    @cached_property
    def _is_timed(self) -> list[bool]:
        """By point: whether its time is that of the runs there."""
        return [
            self.breakdown.is_as_run and bool(_timed_runs(self.breakdown, column))
            for column in range(len(self.breakdown.points))
        ]

    @cached_property
    def _times(self) -> Array:
        """The value, low and high, by point."""
        breakdown, data, whole = self.breakdown, self.data, self._whole
        times = (
            along(data.design, [self._fitted], breakdown.points)[:, 0] if self._fitted else breakdown.total
        )
        if whole and not whole.left_out:
            times[:, -1] = whole.prediction
        for column in np.flatnonzero(self._is_timed).tolist():
            walls = data.wall_times[_times_there(breakdown, column)]
            times[:, column] = np.median(walls), walls.min(), walls.max()
        if self._real.known_time:
            times[1:] = times[0] * self._against_the_first()
            times[:, 0] = self._real.known_time.seconds
        return times

    def _kind(self) -> ScalingKind:
        breakdown = self.breakdown
        growth = breakdown.ranks / breakdown.ranks[0]

        def falls(values: Array, power: float, least_growth: float) -> bool:
            return bool(
                ((values < values[0] * growth**power) & (growth >= min(least_growth, growth[-1]))).any()
            )

        if "blocks" in self.data.metrics:
            is_strong = falls(breakdown.blocks, _SHARED_WORK, 4) or falls(
                breakdown.mean.sum(axis=0), _SHARED_WORK, 4
            )
        else:
            is_strong = falls(self._times[0], _SHARED_TIME, 1.5)
        return "strong" if is_strong else "weak"

    def _efficiency_ends(self, with_undecided: bool) -> Array:
        """The low and the high factor on each row's time, without what holds for the first row too."""
        relative: Array = self._times[1:] / self._times[0]
        if self._fitted:
            return relative
        return np.where(self._is_timed, relative, self._against_the_first(with_undecided))

    def _against_the_first(self, with_undecided: bool = True) -> Array:
        """Of the regions' models. What a block costs is as unsure in every row, and cancels."""
        breakdown = self.breakdown
        parts, chains = breakdown.parts, breakdown.chains.sum(axis=0)
        at_first = np.nan_to_num(parts[1:, :, :1] / parts[0, :, :1], nan=1, posinf=1)
        ends = parts[1:] / np.where(breakdown.is_mpi[:, None] | (at_first == 0), 1, at_first)
        if not with_undecided:
            is_undecided = np.array([entry.is_undecided for entry in breakdown.entries])
            ends[:, is_undecided] = parts[0, is_undecided]
        total = parts[0].sum(axis=0) + chains[0]
        low, high = (ends.sum(axis=1) + chains[1:]) / np.where(total > 0, total, 1)
        # A rank's data fits the caches otherwise than it did in the first row.
        drift = (breakdown.ranks / breakdown.ranks[0]) ** _CACHE_DRIFT if self._real.known_time else 1
        return np.array([np.minimum(low, 1) / drift, np.maximum(high, 1) * drift])

    def _shown(self) -> Mask:
        """By point: whether it gets a row. Too little may be known to predict any."""
        breakdown, measured = self.breakdown, np.nan_to_num(self.data.metrics["time"].maximum)
        spent = (
            np.nansum(self.data.least_disturbed(measured), axis=1)
            * breakdown.is_part
            * ~np.array(self.data.polls)
        )
        can_predict = self._fitted or spent[~breakdown.is_included].sum() <= _MOSTLY * spent.sum()
        is_usable = np.isfinite(self._times).all(axis=0) & (self._times[0] > 0)
        return np.asarray(is_usable & (np.array(self._is_timed) | bool(can_predict)))

    def scaling(self) -> Scaling | None:
        breakdown, real, shown = self.breakdown, self._real, self._shown()
        if shown.sum() < 2 or not shown[0]:
            return None
        kind, ranks, times = real.kind or self._kind(), breakdown.ranks, self._times
        # What the time would be at an efficiency of 1, over that of the first row.
        ideal = ranks[0] / ranks if kind == "strong" else np.ones(len(ranks))
        efficiency = times[0, 0] * ideal / times[0]
        factors = self._factors(ideal)

        def efficient_up_to(values: Array) -> int:
            return round(float(ranks[shown & ((values >= real.threshold) | (ranks == ranks[0]))].max()))

        rows = tuple(
            ScalingRow(
                round(ranks[column]),
                Prediction(*times[:, column].tolist()),
                self._source(column),
                float(efficiency[column] * ranks[column]),
                float(efficiency[column]),
                float(times[0, column] * ranks[column] * self._threads(column) / 3600),
                factors[column] if factors else None,
            )
            for column in np.flatnonzero(shown).tolist()
        )
        most, (low, high) = efficient_up_to(efficiency), self._efficiency_ends(with_undecided=False)
        focus = next(iter(np.flatnonzero(shown & (ranks.round() > most))), np.flatnonzero(shown)[-1])
        is_open = np.array([entry.prediction is None for entry in breakdown.entries]) & breakdown.is_part
        is_open &= not self._fitted and not all(self._is_timed)
        return Scaling(
            kind,
            real.threshold,
            rows,
            most,
            (efficient_up_to(efficiency / high), efficient_up_to(efficiency / low)),
            efficient_up_to(efficiency / self._efficiency_ends(with_undecided=True)[1]),
            round(ranks[focus]),
            losses.at(breakdown, int(focus), factors[focus], float(ideal[focus])) if factors else (),
            real.kind is None and "blocks" not in self.data.metrics,
            int((is_open & breakdown.is_included).sum()),
            int((is_open & ~breakdown.is_included & ~np.array(self.data.polls)).sum()),
        )

    def _threads(self, column: int) -> float:
        data, breakdown = self.data, self.breakdown
        if name := data.experiment.thread_parameter:
            return float(breakdown.points[column, data.parameters.index(name)])
        return data.experiment.runs[
            int((data.design.point_of_run == breakdown.likest[column]).argmax())
        ].threads

    def _factors(self, ideal: Array) -> list[Factors] | None:
        """`ideal` is by point: a rank's computation over that of the first row, if none were added."""
        if self.data.metrics["time"].mean is None:
            return None
        stages = np.array([self._stages(column) for column in range(len(ideal))])
        stages = np.minimum.accumulate(np.maximum(stages, 1e-300)[:, ::-1], axis=1)[:, ::-1]
        ratios, computation = stages[:, :-1] / stages[:, 1:], stages[0, 0] * ideal / stages[:, 0]
        return [Factors(*row) for row in np.column_stack([ratios, computation]).tolist()]

    @cached_property
    def _modelled_stages(self) -> Array:
        breakdown = self.breakdown
        return np.column_stack([breakdown.mean.sum(axis=0), breakdown.busiest, breakdown.ideal])

    def _stages(self, column: int) -> tuple[float, float, float, float]:
        """The mean computation, the busiest rank's, the time on an ideal network, and the time."""
        breakdown, time = self.breakdown, float(self._times[0, column])
        mean, busiest, ideal = self._modelled_stages[column].tolist()
        if self._is_timed[column]:
            runs = [run.ranks for run in _timed_runs(breakdown, column) if run.ranks]
            if runs:
                mean, busiest = np.median(
                    [(each.compute_time.mean(), each.compute_time.max()) for each in runs], axis=0
                ).tolist()
        if self._is_timed[column] or self._fitted:
            ideal = busiest + max(time - busiest, 0) * (1 - self._part_in_transfer(column, busiest, time))
        return mean, busiest, ideal, time

    def _part_in_transfer(self, column: int, busiest: float, time: float) -> float:
        """Of the time for which even the busiest rank is in MPI.

        The logical clock tells, or else the quickest.
        """
        data, point = self.data, self.breakdown.likest[column]
        if (path := self.breakdown.path_like(column)) and time > busiest:
            blocks = path.lengths["blocks"]
            return max(1 - busiest * blocks.excess / max(blocks.busiest, 1) / (time - busiest), 0.0)
        least, wall = data.statistic("time", "minimum"), data.at_points(data.wall_times[None])[0, point]
        run = data.experiment.runs[int((data.design.point_of_run == point).argmax())]
        if least is None or run.ranks is None or not (in_mpi := wall - run.ranks.compute_time.max()) > 0:
            return 1.0
        return min(
            float(np.nansum(least[self.breakdown.is_mpi & self.breakdown.is_part, point]) / in_mpi), 1.0
        )
