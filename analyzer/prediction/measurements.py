"""The runs, made ready for prediction: the role of each metric, and models of all but time."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from scalejudge.analyzer.data.arrays import Array, Mask
from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.metrics import COUNTS, THREAD_BLOCKS, is_count, roles
from scalejudge.analyzer.data.model import Model
from scalejudge.analyzer.data.prediction import Prediction
from scalejudge.analyzer.data.regions import Expectation, Expected
from scalejudge.analyzer.data.target import parse_target
from scalejudge.analyzer.data.thresholds import ROUGH_RESIDUAL
from scalejudge.analyzer.growth import mpi_costs
from scalejudge.analyzer.modeling import Axis, ExperimentDesign, fit, summarise
from scalejudge.analyzer.modeling.estimates import Estimate
from scalejudge.analyzer.prediction.call_tree import CallTree
from scalejudge.analyzer.prediction.communicators import smaller_communicators
from scalejudge.analyzer.prediction.counts import CountModels
from scalejudge.analyzer.support.errors import InputError

START_AND_END = ("MPI_Init", "MPI_Init_thread", "MPI_Finalize")  # regions in Score-P's profiles only
_STEADY_COST = 1.1  # a simulation that counts blocks prices them alike, but for rounding
_POLLS = {
    "test",
    "testall",
    "testany",
    "testsome",
    "iprobe",
    "improbe",
    "wtime",
    "request_get_status",
    "waitsome",
}
_IN_STEP = 1.1
_BUSY, _MOST_LOST = 0.2, 0.75  # parts of a run for which a rank waited for its core
_LONG_ENOUGH = 0.1  # seconds, for a run's delay to be more than a time slice or two
_FEWEST_RANK_COUNTS = 3  # with a core for each rank; two times lie on any curve


def _check(experiment: Experiment) -> None:
    if not experiment.runs or not experiment.regions or not experiment.metrics:
        raise InputError("the input holds no measurements")
    if not experiment.parameters:
        raise InputError("the runs have no parameter, so nothing can be said about growth")
    kinds = {run.simulated: run.origin for run in experiment.runs}
    if len(kinds) > 1:
        raise InputError(f"{kinds[True]} is simulated, but {kinds[False]} is not; analyse each kind apart")


class Measurements:
    """Metrics with a role go by its name: time, blocks, visits or bytes."""

    def __init__(self, experiment: Experiment, expectation: Expectation, at: str | None) -> None:
        _check(experiment)
        self.experiment = experiment
        self.regions, self.parameters = experiment.regions, experiment.parameters
        self.original_names = roles(experiment.metrics)
        renamed = {name: role for role, name in self.original_names.items()}
        self.metrics = {renamed.get(name, name): metric for name, metric in experiment.metrics.items()}
        others = [name for name in self.metrics if not is_count(name)]
        self.predicted = "time" if "time" in self.metrics else (others or list(self.metrics))[0]

        points = experiment.points()
        measured = ExperimentDesign(self.parameters, points)
        # The runs on the most ranks have the least sizes, which nobody means by leaving a size out.
        has_emulated = any(run.emulated for run in experiment.runs)
        usual = points.max(axis=0) if has_emulated else measured.largest
        self.at, self.at_formulas = parse_target(at, self.named(usual))
        targets = [list(self.at.values()), *measured.landmarks]
        self.design = ExperimentDesign(self.parameters, points, np.array(targets))
        self.ranks: Axis | None = self.design.rank_axis
        self.oversubscribed: Mask = np.array([run.oversubscribed for run in experiment.runs])
        self.rank_counts = np.ones(len(points)) if self.design.ranks is None else points[:, self.design.ranks]
        undisturbed = np.unique(self.rank_counts[~self.oversubscribed])
        # Whether the times are no evidence about p, so that they must be predicted from counts.
        self.counts_only = "time" in self.metrics and bool(self.oversubscribed.any())
        self.counts_only &= len(undisturbed) < _FEWEST_RANK_COUNTS
        self.expected: list[Expected | None] = [expectation.expected.get(each.id) for each in self.regions]
        self.guessed: list[Expected | None] = [expectation.guessed.get(each.id) for each in self.regions]
        self.index_of = {region.id: index for index, region in enumerate(self.regions)}

        self.over_ranks, self._repeats = expectation.over_ranks, expectation.repeats
        self.obligations, self.quantities = expectation.obligations, expectation.quantities
        self._statistics: dict[tuple[str, str], Array | None] = {}
        self.tree = CallTree(experiment)
        self.samples = {
            name: summarise(self.design, metric.maximum)
            for name, metric in self.metrics.items()
            if name != "time"
        }
        counts = {name: samples for name, samples in self.samples.items() if is_count(name)}
        self.counts = CountModels(experiment, expectation, self.design, counts, self.tree) if counts else None
        self.models: dict[str, list[Model | None]] = {
            name: self._count_models(name) if name in counts else fit(self.design, self.samples[name])
            for name in sorted(self.samples, key=lambda name: (name != "visits", name))
        }

    @property
    def target_ranks(self) -> float:
        return 1.0 if self.design.ranks is None else float(self.design.targets[0, self.design.ranks])

    @cached_property
    def wall_times(self) -> Array:
        """By run; NaN where unknown. If no run has one, as in a table, the regions add up to it."""
        walls = np.array([run.wall_time or np.nan for run in self.experiment.runs])
        if np.isfinite(walls).any():
            return walls
        time, is_running = self.metrics["time"], [region.name not in START_AND_END for region in self.regions]
        times = (time.maximum if time.mean is None else time.mean)[is_running]
        # A run that lacks a region which the others at its point have is no whole repetition.
        is_measured = np.isfinite(self.at_points(times))[:, self.design.point_of_run]
        is_whole = (np.isfinite(times) == is_measured).all(axis=0) & np.isfinite(times).any(axis=0)
        return np.where(is_whole, np.nansum(times, axis=0), np.nan)

    @cached_property
    def members(self) -> dict[int, Estimate]:
        """Of the collectives that not all ranks take part in, by region."""
        return smaller_communicators(self)

    @cached_property
    def delays(self) -> Array:
        """By run: the most seconds for which other work kept a rank from its core."""
        totals = (run.ranks for run in self.experiment.runs)
        return np.array(
            [0.0 if each is None or each.run_delay is None else each.run_delay.max() for each in totals]
        )

    def surely_own_times(self, region: int) -> Array:
        """By run, if all of the delay fell into this one region.

        In a short run, one time slice can do that.
        """
        return np.asarray(
            self.metrics["time"].maximum[region] - np.where(self.oversubscribed, 0, self.delays)
        )

    @cached_property
    def lost(self) -> Array:
        """By run: the part that other work took of it, where ranks had a core each and that part is large."""
        walls = np.array(
            [0.0 if run.oversubscribed else run.wall_time or 0.0 for run in self.experiment.runs]
        )
        parts = np.minimum(self.delays / np.where(walls > _LONG_ENOUGH, walls, np.inf), _MOST_LOST)
        return np.where(parts > _BUSY, parts, 0.0)

    @cached_property
    def own_times(self) -> Array:
        """Regions by runs: the busiest rank's, without what a busy machine took."""
        return self.metrics["time"].maximum * (1 - self.lost)

    @cached_property
    def nothing(self) -> Model:
        zero = Prediction(0.0, 0.0, 0.0)
        return Model(self.parameters, {}, (zero,) * len(self.design.targets), zero, exact=True)

    def _count_models(self, metric: str) -> list[Model | None]:
        samples = self.samples[metric]
        models: list[Model | None] = []
        for region, variance in enumerate(samples.variance.tolist()):
            if estimate := self.estimate(metric, region):
                models.append(
                    estimate.model(self.parameters, variance**0.5 if samples.freedom[region] else None)
                )
            else:
                models.append(self.nothing if samples.size[region] else None)
        return models

    def estimate(self, metric: str, region: int) -> Estimate | None:
        return self.counts.estimate(metric, region) if self.counts else None

    def named(self, point: Array) -> dict[str, float]:
        return dict(zip(self.parameters, point.tolist(), strict=True))

    def model(self, metric: str, region: int) -> Model | None:
        """None also where the metric is zero throughout."""
        model = self.models[metric][region] if metric in self.models else None
        return model if model and model.terms else None

    def counted(self, region: int) -> list[str]:
        """The metrics that count this region's own work or traffic."""
        kind = self.regions[region].kind
        names = {"function": ("blocks",), "mpi": ("visits", "bytes"), "library": ()}[kind]
        return [
            name for name in names if name in COUNTS and self.model(name, region) and not self.polls[region]
        ]

    def is_uncounted(self, region: int) -> bool:
        """A library call, of whose work only the visits are known."""
        return self.regions[region].kind == "library" and self.model("visits", region) is not None

    def is_threaded(self, region: int) -> bool:
        busiest = self.metrics.get(THREAD_BLOCKS)
        return busiest is not None and bool(
            (busiest.maximum[region] < self.metrics["blocks"].maximum[region]).any()
        )

    def work_metric(self, region: int) -> str:
        """A region lasts as long as its busiest thread works."""
        return THREAD_BLOCKS if self.is_threaded(region) else "blocks"

    @cached_property
    def host_timed(self) -> bool:
        """Whether SimGrid timed the computation on its own machine, so that a block's cost varies."""
        time, blocks = self.metrics.get("time"), self.metrics.get("blocks")
        if (
            not self.experiment.runs[0].simulated
            or not time
            or not blocks
            or time.mean is None
            or blocks.mean is None
        ):
            return False
        own = np.array([region.kind == "function" for region in self.regions])
        costs = np.nansum(time.mean[own], axis=0) / np.maximum(np.nansum(blocks.mean[own], axis=0), 1)
        return bool(costs.max() > _STEADY_COST * costs.min())

    @cached_property
    def is_polled(self) -> list[bool]:
        """Regions whose visits depend on timing: polls, their wrappers, and what else each round calls."""
        polled = [False] * len(self.regions)
        for index, region in enumerate(self.regions):
            if (
                region.kind == "mpi"
                and mpi_costs.operation(region.name) in _POLLS
                and self._is_erratic(index)
            ):
                polled[index] = polled[self.tree.outermost_wrapper(index)] = True
        for index, parent in enumerate(self.tree.parents):
            if parent is not None and not polled[index]:
                siblings = (other for other in self.tree.children[parent] if polled[other])
                polled[index] = polled[parent] or any(self._keeps_step(index, other) for other in siblings)
        return polled

    @cached_property
    def polls(self) -> list[bool]:
        """Regions that spin on MPI or a clock. Their counts measure waiting, not work."""
        polls = [bool(expected and expected.waits) for expected in self.expected]
        for index, parent in enumerate(self.tree.parents):
            if self.is_polled[index]:
                polls[index] = True
                # A library's own time is its work, whatever it also waits for.
                if parent is not None and self.regions[parent].kind != "library":
                    polls[parent] = True
        return polls

    def _is_erratic(self, region: int) -> bool:
        """A test that a loop repeats until it succeeds never gives an exact count; a timer may."""
        visits, name = self.model("visits", region), mpi_costs.operation(self.regions[region].name)
        if visits is None or ((expected := self.expected[region]) and expected.waits):
            return visits is not None
        if name == "wtime":
            return bool(visits.noise)
        is_in_loop = bool(self.tree.loops_around(self.tree.outermost_wrapper(region)))
        return bool(visits.noise) or visits.residual > (0 if is_in_loop else ROUGH_RESIDUAL)

    def _keeps_step(self, region: int, poll: int) -> bool:
        visits = self.samples["visits"].mean
        ratios = visits[region][visits[poll] > 0] / visits[poll][visits[poll] > 0]
        return bool(np.ptp(visits[region]) and ratios.max() < _IN_STEP * ratios.min())

    def proved_visits(self, region: int) -> str | None:
        repeats = self._repeats.get(self.regions[region].id, ())
        return next((each.expr for each in repeats if each.loop is None), None)

    def at_points(self, values: Array) -> Array:
        """The mean over repetitions; NaN where there are none."""
        samples = summarise(self.design, values)
        return np.where(samples.present, samples.mean, np.nan)

    def statistic(self, metric: str, name: str) -> Array | None:
        """Regions by points: the `minimum`, `mean` or `maximum` over ranks. None where the input lacks it."""
        if (metric, name) not in self._statistics:
            values = getattr(self.metrics.get(metric), name, None)
            self._statistics[metric, name] = None if values is None else self.at_points(values)
        return self._statistics[metric, name]

    def least_disturbed(self, values: Array) -> Array:
        """Each series in its undisturbed runs, or else in those with the fewest ranks."""
        load = np.where(np.isfinite(values), np.where(self.oversubscribed, self.rank_counts, 0), np.inf)
        return np.where(load == load.min(axis=-1, keepdims=True), values, np.nan)

    def waits(self, region: int) -> bool:
        """Whether a rank may wait for others in it."""
        return self.regions[region].kind == "mpi" or self.polls[region]

    @cached_property
    def last(self) -> int:
        return self.last_point(np.ones(self.design.size, dtype=bool))

    def last_point(self, present: Mask) -> int:
        """Of the given points, the largest of those with the most ranks."""
        size = self.design.logs.sum(axis=1)
        ranks = self.design.points[:, self.ranks.index] if self.ranks else size
        return int(np.lexsort((size, ranks, present))[-1])
