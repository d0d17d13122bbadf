"""The report: the predictions and the findings, as every output reads them."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from scalejudge.analyzer.data.examination import Examination
from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.failures import FailedRun
from scalejudge.analyzer.data.findings import Finding, Section
from scalejudge.analyzer.data.network import Network
from scalejudge.analyzer.data.program import Program
from scalejudge.analyzer.data.region_report import RegionReport, Total
from scalejudge.analyzer.data.regions import Hole, OverRanks, Quantity
from scalejudge.analyzer.data.scaling import MainLoop, Scaling
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.extras import installing

if TYPE_CHECKING:
    import pandas


class Ending(NamedTuple):
    """Why a study stopped."""

    outcome: Literal["settled", "out-of-time", "out-of-runs", "failed"]
    message: str
    rounds: int
    minutes: float


@dataclass(frozen=True)
class Report:
    parameters: tuple[str, ...]
    regions: list[RegionReport]
    findings: list[Finding] = field(default_factory=list)  # in the order of the first screen
    at: dict[str, float] | None = None  # the target. The code alone needs none
    at_formulas: dict[str, str] = field(default_factory=dict)  # such as n = 1000*p
    warnings: list[str] = field(default_factory=list)
    metric: str = "time"  # the one that is predicted
    whole_run: Total | None = None
    peak_memory: Total | None = None
    memory_refusal: str | None = None  # why `peak_memory` is None, though the runs recorded it
    network: Network | None = None  # on which MPI calls were priced, if any were
    holes: list[Hole] = field(default_factory=list)
    over_ranks: list[OverRanks] = field(default_factory=list)
    quantities: list[Quantity] = field(default_factory=list)
    experiment: Experiment | None = field(default=None, repr=False, compare=False)
    program: Program | None = field(default=None, repr=False, compare=False)
    failed_runs: tuple[FailedRun, ...] = ()
    ending: Ending | None = None
    examination: Examination | None = None  # the target runs
    scaling: Scaling | None = None
    main_loop: MainLoop | None = None
    memory_limit: float | None = None  # the bytes that a rank may hold

    @property
    def runs(self) -> int:
        return len(self.experiment.runs) if self.experiment else 0

    @property
    def measured(self) -> dict[str, list[float]]:
        """Each parameter's values."""
        return self.experiment.values() if self.experiment else {}

    @property
    def emulated_runs(self) -> int:
        return sum(run.emulated for run in self.experiment.runs) if self.experiment else 0

    @property
    def simulated(self) -> bool:
        """Whether the times come from SimGrid."""
        return self.experiment is not None and any(run.simulated for run in self.experiment.runs)

    @property
    def refused(self) -> list[RegionReport]:
        """The regions that were measured, yet have no prediction. Shares and the ranking leave them out."""
        return [entry for entry in self.regions if entry.refusal] if self.experiment else []

    @property
    def undecided(self) -> int:
        """The number of regions on which the runs cannot decide."""
        return sum(entry.verdict == "inconclusive" for entry in self.regions)

    @property
    def limits(self) -> list[Finding]:
        return self.section(Section.BREAKS)

    def section(self, section: Section) -> list[Finding]:
        return [finding for finding in self.findings if finding.section is section]

    def with_warnings(self, *warnings: str) -> Report:
        return replace(self, warnings=list(dict.fromkeys([*self.warnings, *warnings])))

    def to_json(self) -> dict[str, Any]:
        from scalejudge.analyzer.data.report_json import report_json

        return report_json(self)

    def json_text(self) -> str:
        """One region a line: quick to write, and still fit for grep and diff."""
        document = self.to_json()
        encode = json.JSONEncoder(allow_nan=False, check_circular=False).encode
        regions = ",\n  ".join(map(encode, document.pop("regions")))
        fields = "".join(f" {encode(name)}: {encode(value)},\n" for name, value in document.items())
        return f'{{\n{fields} "regions": [\n  {regions}\n ]\n}}\n'

    def to_dataframe(self) -> pandas.DataFrame:
        """One row a region, indexed by id."""
        try:
            import pandas
        except ImportError:
            raise InputError(f"a DataFrame needs pandas: {installing('pandas')}") from None
        rows = [
            {
                "id": entry.region.id,
                "callpath": entry.region.callpath,
                "name": entry.region.name,
                "kind": entry.region.kind,
                "file": entry.region.file,
                "line": entry.region.line,
                "verdict": entry.verdict,
                "cause": entry.cause,
                "hazard": entry.hazard,
                "expected": entry.expected and entry.expected.expr,
                **dict(zip(("prediction", "low", "high"), entry.prediction or (math.nan,) * 3, strict=True)),
                "share": entry.share,
                **{f"model.{metric}": model.expr for metric, model in entry.models.items()},
            }
            for entry in self.regions
        ]
        return pandas.DataFrame(rows, columns=None if rows else ["id"]).set_index("id")
