"""An experiment made ready for judging: the role of each metric, and models of all but time."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from scalejudge.analyzer.data.arrays import Array, Mask
from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.metrics import COUNTS, is_count, roles
from scalejudge.analyzer.data.model import Model
from scalejudge.analyzer.data.regions import Expectation, Expected
from scalejudge.analyzer.data.target import parse_target
from scalejudge.analyzer.data.thresholds import ROUGH_RESIDUAL
from scalejudge.analyzer.growth import mpi_costs
from scalejudge.analyzer.modeling import Axis, Design, Samples, fit, summarise
from scalejudge.analyzer.modeling.erratic import steadied
from scalejudge.analyzer.modeling.loops import LoopModel, fit_loops, suggested_terms, with_hidden_loops
from scalejudge.analyzer.support.errors import InputError

START_AND_END = ("MPI_Init", "MPI_Init_thread", "MPI_Finalize")  # regions in Score-P's profiles only
_STEADY_COST = 1.1  # a simulation that counts blocks prices them alike, but for rounding
_POLLS = {"test", "testall", "testany", "testsome", "iprobe", "improbe", "wtime", "request_get_status"}


class Study:
    """Metrics with a role go by its name: time, blocks, visits or bytes."""

    def __init__(self, experiment: Experiment, expectation: Expectation | None, at: str | None) -> None:
        if not experiment.runs or not experiment.regions or not experiment.metrics:
            raise InputError("the input holds no measurements")
        if not experiment.parameters:
            raise InputError("the runs have no parameter, so nothing can be said about growth")
        kinds = {run.simulated: run.origin for run in experiment.runs}
        if len(kinds) > 1:
            raise InputError(
                f"{kinds[True]} is simulated, but {kinds[False]} is not; analyse each kind apart"
            )
        self.experiment = experiment
        self.regions, self.parameters = experiment.regions, experiment.parameters
        self.original_names = roles(experiment.metrics)
        renamed = {name: role for role, name in self.original_names.items()}
        self.metrics = {renamed.get(name, name): metric for name, metric in experiment.metrics.items()}
        others = [name for name in self.metrics if not is_count(name)]
        self.predicted = "time" if "time" in self.metrics else (others or list(self.metrics))[0]

        points = experiment.points()
        measured = Design(self.parameters, points)
        self.at, self.at_formulas = parse_target(at, self.named(measured.largest))
        targets = [list(self.at.values()), *measured.landmarks]
        self.design = Design(self.parameters, points, np.array(targets))
        self.ranks: Axis | None = next((axis for axis in self.design.axes if axis.is_ranks), None)
        self.oversubscribed: Mask = np.array([run.oversubscribed for run in experiment.runs])
        known = expectation.expected if expectation else {}
        self.expected: list[Expected | None] = [known.get(region.id) for region in self.regions]

        self.loops: list[list[LoopModel]] = [[] for _ in self.regions]
        self.samples: dict[str, Samples] = {}
        self.models: dict[str, list[Model | None]] = {}
        for name in sorted(self.metrics.keys() - {"time"}, key=lambda name: (name != "visits", name)):
            self.samples[name] = summarise(self.design, self.metrics[name].maximum)
            hints = None
            if name == "blocks" and experiment.loops:
                visits = self.models.get("visits") or [None] * len(self.regions)
                self.loops = fit_loops(self.design, experiment.loops, visits)
                hints = [suggested_terms(*pair) for pair in zip(self.loops, visits, strict=True)]
            self.models[name] = fit(self.design, self.samples[name], counts=is_count(name), hints=hints)
        if "blocks" in self.metrics:
            blocks = self.metrics["blocks"]
            models = steadied(self.design, blocks.maximum, blocks.mean, self.models["blocks"])
            self.models["blocks"] = with_hidden_loops(self.design, blocks.maximum, models, self.loops)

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
    def children(self) -> dict[str | None, list[int]]:
        children: dict[str | None, list[int]] = {}
        for index, region in enumerate(self.regions):
            children.setdefault(region.parent, []).append(index)
        return children

    @cached_property
    def polls(self) -> list[bool]:
        """Regions that spin on MPI or a clock. Their counts measure waiting, not work."""
        polls = [bool(expected and expected.waits) for expected in self.expected]
        position = {region.id: index for index, region in enumerate(self.regions)}
        for index, region in enumerate(self.regions):
            if region.kind == "mpi" and mpi_costs.operation(region.name) in _POLLS and self._erratic(index):
                polls[index] = True
                if region.parent in position:
                    polls[position[region.parent]] = True
        return polls

    def _erratic(self, region: int) -> bool:
        visits = self.model("visits", region)
        return visits is not None and (bool(visits.noise) or visits.residual > ROUGH_RESIDUAL)

    def at_points(self, values: Array) -> Array:
        """The mean over repetitions; NaN where there are none."""
        samples = summarise(self.design, values)
        return np.where(samples.present, samples.mean, np.nan)

    def last_point(self, present: Mask) -> int:
        """Of the given points, the largest of those with the most ranks."""
        size = self.design.logs.sum(axis=1)
        ranks = self.design.points[:, self.ranks.index] if self.ranks else size
        return int(np.lexsort((size, ranks, present))[-1])
