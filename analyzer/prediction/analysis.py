"""What the runs show, stage by stage. Each part is worked out once, from the parts before it."""

from __future__ import annotations

from dataclasses import dataclass

from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.network import Network
from scalejudge.analyzer.data.regions import Expectation
from scalejudge.analyzer.prediction.agreement import Agreement
from scalejudge.analyzer.prediction.allocations import Allocations
from scalejudge.analyzer.prediction.chains import Chains
from scalejudge.analyzer.prediction.coverage import Coverage
from scalejudge.analyzer.prediction.critical_path import PathCosts
from scalejudge.analyzer.prediction.growth import GrowthCauses
from scalejudge.analyzer.prediction.imbalance import Imbalances
from scalejudge.analyzer.prediction.measurements import Measurements
from scalejudge.analyzer.prediction.refusals import Refusals
from scalejudge.analyzer.prediction.time_models import TimeModels
from scalejudge.analyzer.prediction.unit_costs import TimeView, UnitCosts


@dataclass(frozen=True)
class RunAnalysis:
    """Regions go by their position in the experiment.

    The parts about time are None where none was measured.
    """

    data: Measurements
    coverage: Coverage
    agreement: Agreement
    causes: GrowthCauses
    refusals: Refusals
    chains: Chains
    imbalances: Imbalances
    allocations: Allocations
    times: TimeModels | None
    unit_costs: UnitCosts | None
    path: PathCosts | None

    @staticmethod
    def of(experiment: Experiment, expectation: Expectation, at: str | None, network: Network) -> RunAnalysis:
        data = Measurements(experiment, expectation, at)
        coverage, chains = Coverage(data), Chains(data)
        imbalances = Imbalances(data, chains.last_path.waits["blocks"] if chains.is_usable else None)
        times = TimeModels(data, network) if "time" in data.metrics else None
        has_path = chains.is_usable and not coverage.reach(chains.is_known).unseen
        return RunAnalysis(
            data,
            coverage,
            Agreement(data),
            GrowthCauses(data),
            Refusals(data, coverage),
            chains,
            imbalances,
            Allocations(data, coverage),
            times,
            UnitCosts(data, times.fits, imbalances) if times else None,
            PathCosts(data, chains, times) if has_path and times else None,
        )

    def time_view(self, region: int) -> TimeView:
        # A chain's time would otherwise be an alarm at every call that waits for it.
        is_in_chains = bool(self.chains.found) and self.data.regions[region].kind == "mpi"
        return self.unit_costs.views[region] if self.unit_costs and not is_in_chains else TimeView()
