"""All that is predicted from the evidence, as the checks read it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from scalejudge.analyzer.data.evidence import Evidence
from scalejudge.analyzer.data.network import Network
from scalejudge.analyzer.data.prediction import Refusal
from scalejudge.analyzer.data.region_report import RegionPrediction, Total
from scalejudge.analyzer.data.regions import Quantity
from scalejudge.analyzer.data.scaling import MainLoop, Scaling
from scalejudge.analyzer.data.thresholds import NOTABLE_SHARE
from scalejudge.analyzer.prediction.analysis import RunAnalysis
from scalejudge.analyzer.prediction.io import IoGrowth
from scalejudge.analyzer.prediction.phases import Phases
from scalejudge.analyzer.prediction.regions import OwnCost


@dataclass(frozen=True)
class Predictions:
    evidence: Evidence
    regions: tuple[RegionPrediction, ...]  # the most expensive first; with no runs, as the call tree has them
    at: dict[str, float] | None = None
    at_formulas: dict[str, str] = field(default_factory=dict)
    metric: str = "time"
    whole_run: Total | None = None
    peak_memory: Total | Refusal | None = None
    network: Network | None = None  # on which MPI calls were priced, if any were
    quantities: tuple[Quantity, ...] = ()
    warnings: tuple[str, ...] = ()
    analysis: RunAnalysis | None = None  # of the profiles, where there are any
    own_costs: tuple[OwnCost, ...] = ()  # in the order of those profiles' regions
    io: Mapping[str, IoGrowth] = field(default_factory=dict)  # by region id
    scaling: Scaling | None = None
    main_loop: MainLoop | None = None
    phases: Phases | None = None

    @cached_property
    def by_id(self) -> dict[str, RegionPrediction]:
        return {entry.region.id: entry for entry in self.regions}

    @cached_property
    def has_run_target(self) -> bool:
        experiment = self.evidence.experiment
        return experiment is not None and any(run.point == self.at for run in experiment.runs)

    def with_callees(self, entry: RegionPrediction) -> list[RegionPrediction]:
        path = entry.region.callpath
        return [other for other in self.regions if other.region.callpath[: len(path)] == path]

    def is_slight(self, entry: RegionPrediction) -> bool:
        """Whether even the top of its interval, too wide for a prediction, is no notable part of the run."""
        model, at, experiment = entry.models.get(self.metric), self.at or {}, self.evidence.experiment
        if not (model and model.predictions and self.whole_run and experiment) or entry.unvaried:
            return False
        if any(values != [at[name]] for name, values in self._values.items() if len(values) == 1):
            return False
        return bool(model.predictions[0].high < NOTABLE_SHARE * self.whole_run.prediction.value)

    @cached_property
    def _values(self) -> dict[str, list[float]]:
        return self.evidence.experiment.values() if self.evidence.experiment else {}
