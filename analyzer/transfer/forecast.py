"""The study's times as they would be on the other machine: as data, as JSON and as text."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from scalejudge.analyzer.data import places
from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.prediction import Prediction, add_up
from scalejudge.analyzer.data.regions import Region
from scalejudge.analyzer.report import wording
from scalejudge.analyzer.support import phrases, units
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.transfer.calibration import Calibration
from scalejudge.analyzer.transfer.composition import RESOURCES, TimeComposition

SCHEMA = 1
_REGIONS, _POINTS = 8, 30


@dataclass(frozen=True)
class ForecastRow:
    point: dict[str, float]
    before: float
    after: Prediction
    shares: dict[str, float]  # of the time before, by resource
    region: Region | None = None  # None for the whole run

    def to_json(self) -> dict[str, Any]:
        named = (
            {"id": self.region.id, "callpath": self.region.callpath} if self.region else {"point": self.point}
        )
        return named | {"study": self.before, "prediction": self.after._asdict(), "shares": self.shares}


@dataclass(frozen=True)
class Forecast:
    factors: dict[str, Prediction | None]
    target: ForecastRow
    regions: list[ForecastRow]  # at the target, the most expensive first
    grid: list[ForecastRow]
    runs: int
    simulated: bool
    warnings: list[str]

    def to_json(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "at": self.target.point,
            "simulated": self.simulated,
            "warnings": self.warnings,
            "factors": {name: factor and factor._asdict() for name, factor in self.factors.items()},
            "whole_run": self.target.to_json(),
            "regions": [row.to_json() for row in self.regions],
            "grid": [row.to_json() for row in self.grid],
        }

    def text(self) -> str:
        lines = [f"From {phrases.counted(self.runs, 'run')} on the new machine, against the study's:"]
        for name, factor in self.factors.items():
            told = factor and f"{factor.value:.3g} times as long (90%: {factor.low:.3g} to {factor.high:.3g})"
            lines.append(f"  {name:12}{told or 'unknown: it weighs too little in these runs'}")
        step = math.ceil(len(self.grid) / _POINTS)
        target = [self.target, *self.regions[:_REGIONS]]
        for title, rows in (
            (f"At {phrases.point(self.target.point)}", target),
            ("Whole runs", self.grid[::-step][::-1]),
        ):
            cells = [[title, "study", "new machine", "90% interval", "bound by"]]
            for row in rows:
                name = (
                    places.path(row.region, 2)
                    if row.region
                    else "whole run"
                    if rows is target
                    else phrases.point(row.point)
                )
                times = [
                    units.amount(row.before),
                    units.amount(row.after.value),
                    wording.interval(row.after),
                ]
                cells.append([name, *times, self._bound_by(row)])
            lines += ["", *phrases.columns(cells)]
        if step > 1:
            lines.append(f"Of {len(self.grid)} points; --json has them all.")
        if self.simulated:
            lines += ["", "Times are simulated by SimGrid."]
        return "".join(phrases.printable(line) + "\n" for line in lines)

    def _bound_by(self, row: ForecastRow) -> str:
        """On the new machine."""
        return max(RESOURCES, key=lambda name: row.shares[name] * (self.factors[name] or (1.0,))[0])


def _times(before: Prediction, factor: Prediction) -> Prediction:
    """The two errors are independent, so their logarithms add in squares."""
    value = before.value * factor.value
    if not value > 0:
        return Prediction(0.0, 0.0, before.high * factor.high)
    low, high = (
        math.hypot(*(math.log(max(each[end], 1e-300) / each.value) for each in (before, factor)))
        for end in (1, 2)
    )
    return Prediction(value, value / math.exp(min(low, 700)), value * math.exp(min(high, 300)))


def forecast(composition: TimeComposition, runs: Experiment) -> Forecast:
    study, report = composition.experiment, composition.report
    if set(runs.parameters) != set(study.parameters):
        raise InputError(
            f"{runs.runs[0].origin} has the parameters {', '.join(runs.parameters)}, but the study has"
            f" {', '.join(study.parameters)}"
        )
    calibration, point = Calibration(composition, runs), report.at or {}

    def whole(where: dict[str, float], known: Prediction | None = None) -> ForecastRow:
        at = composition.at(where)
        before = Prediction(at.wall, at.wall, at.wall) if at.is_measured or known is None else known
        shares = dict(zip(RESOURCES, composition.shares(at).tolist(), strict=True))
        return ForecastRow(where, before.value, _times(before, calibration.whole_factor(at)), shares)

    at = composition.at(point)
    factors, fractions = calibration.region_factors(at), composition.fractions(at).tolist()
    rows = {region.id: row for row, region in enumerate(study.regions)}
    regions = [
        ForecastRow(
            point,
            e.prediction.value,
            _times(e.prediction, factors[row]),
            dict(zip(RESOURCES, fractions[row], strict=True)),
            e.region,
        )
        for e in report.regions
        if e.prediction and at.mean[row := rows[e.region.id]] > 0
    ]
    summed = add_up(entry.outcome for entry in report.regions).known
    simulated = [experiment.runs[0].simulated for experiment in (study, runs)]
    mixed = ["only one of the two machines is simulated"] if simulated[0] != simulated[1] else []
    return Forecast(
        calibration.factors(),
        whole(point, report.whole_run.prediction if report.whole_run else summed),
        sorted(regions, key=lambda row: -row.after.value),
        [whole(composition.named(each)) for each in composition.grid],
        sum(not run.oversubscribed for run in runs.runs),
        any(simulated),
        [*report.warnings, *runs.warnings, *calibration.warnings, *mixed, *wording.refusals(report)],
    )
