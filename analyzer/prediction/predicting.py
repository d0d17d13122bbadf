"""Puts the stages of prediction together."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from scalejudge.analyzer.data.evidence import Evidence
from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.network import Network
from scalejudge.analyzer.data.prediction import Prediction
from scalejudge.analyzer.data.region_report import RegionPrediction, by_cost
from scalejudge.analyzer.data.scaling import MainLoop, RealRun
from scalejudge.analyzer.data.target import parse_target
from scalejudge.analyzer.modeling import ExperimentDesign
from scalejudge.analyzer.prediction import cautions, curve, losses, memory, totals
from scalejudge.analyzer.prediction.analysis import RunAnalysis
from scalejudge.analyzer.prediction.basis import Basis
from scalejudge.analyzer.prediction.breakdown import Breakdown
from scalejudge.analyzer.prediction.hazards import expected_hazard
from scalejudge.analyzer.prediction.io import IoModels
from scalejudge.analyzer.prediction.phases import Phases
from scalejudge.analyzer.prediction.predictions import Predictions
from scalejudge.analyzer.prediction.regions import OwnCost, own_cost
from scalejudge.analyzer.prediction.waits import with_waits


def from_code(
    evidence: Evidence, at: dict[str, float] | None = None, at_formulas: dict[str, str] | None = None
) -> Predictions:
    """What the code alone says."""
    expectation, regions = evidence.expectation, []
    for region in expectation.regions:
        proved = expectation.expected.get(region.id)
        expected = expectation.guessed.get(region.id, proved)
        views = ("expected",) if expected and (expected.expr or expected.per_visit) else ()
        regions.append(RegionPrediction(region, expected, views=views, hazard_reason=expected_hazard(proved)))
    return Predictions(
        evidence,
        tuple(regions),
        at,
        at_formulas or {},
        quantities=tuple(expectation.quantities),
        warnings=tuple(expectation.warnings),
    )


def from_runs(
    evidence: Evidence, at: str | None = None, network: Network | None = None, real: RealRun | None = None
) -> Predictions:
    """`at` is text such as `p=4096,n=1000*p`."""
    experiment = evidence.experiment
    assert experiment is not None
    with np.errstate(all="ignore"):
        if experiment.io is None and any(region.kind == "io" for region in experiment.regions):
            return _with_io(_of_logs_alone(evidence, experiment, at), experiment, experiment)
        analysis = RunAnalysis.of(experiment, evidence.expectation, at, network or Network())
        predictions = _of_profiles(evidence, analysis, real or RealRun())
        return _with_io(predictions, experiment, experiment.io) if experiment.io else predictions


def _of_profiles(evidence: Evidence, analysis: RunAnalysis, real: RealRun) -> Predictions:
    data, times, allocations = analysis.data, analysis.times, analysis.allocations
    costs = tuple(own_cost(analysis, region) for region in range(len(data.regions)))
    phases, entries = Phases(data, real), with_waits(analysis, [cost.entry for cost in costs])
    entries = (
        [replace(entry, phase=phases.of(r)) for r, entry in enumerate(entries)] if phases.loop else entries
    )
    breakdown = whole_run = scaling = None
    if times:
        # Without the waits, since the whole run holds the time of what is waited for already.
        breakdown = curve.breakdown_of(analysis, costs, phases, real)
        whole_run = totals.whole_run(breakdown, _waiters(analysis, costs))
        scaling = curve.Curve(breakdown, real, whole_run).scaling()
        if real.known_time and scaling and whole_run:
            value, (last, low, high) = whole_run.prediction.value, scaling.rows[-1].time
            whole_run = replace(
                whole_run, prediction=Prediction(value, value * low / last, value * high / last)
            )
        if real.steps or real.known_time:
            scale = (breakdown.scale if real.known_time else breakdown.lengthening)[:, -1]
            entries = list(map(_in_the_real_run, entries, scale.tolist()))
    entries = totals.with_shares(data, entries)
    # The sum of a table's regions serves the curve, but was not measured as one run.
    has_wall_times = any(run.wall_time for run in data.experiment.runs)
    # A caller that imported data names but never measured is no region of the report.
    ranked = by_cost(entry for entry in entries if entry.models)
    is_priced = any(cost.basis in (Basis.NETWORK, Basis.NOT_SIMULATED) for cost in costs)
    return Predictions(
        evidence,
        tuple(ranked),
        data.at,
        data.at_formulas,
        data.predicted,
        whole_run if has_wall_times else None,
        allocations.total() if allocations.are_known else memory.peak_memory(data, analysis.coverage),
        times.network if times and is_priced else None,
        tuple(data.counts.measured(evidence.expectation.quantities) if data.counts else ()),
        (*data.experiment.warnings, *evidence.expectation.warnings, *_cautions(analysis, costs, entries)),
        analysis,
        costs,
        scaling=scaling,
        main_loop=_main_loop(phases, breakdown, real),
        phases=phases,
    )


def _in_the_real_run(entry: RegionPrediction, factor: float) -> RegionPrediction:
    """Its formula stays that of the runs, which the plots show."""
    if (model := entry.models.get("time")) is None:
        return entry
    model = replace(model, predictions=tuple(each.scaled(factor) for each in model.predictions))
    return replace(entry, outcome=entry.outcome.scaled(factor), models={**entry.models, "time": model})


def _main_loop(phases: Phases, breakdown: Breakdown | None, real: RealRun) -> MainLoop | None:
    if phases.loop is None or phases.site is None:
        return None
    fewest, most = (float(end(phases.loop.trips)) + phases.last_pass for end in (np.nanmin, np.nanmax))
    times = losses.by_phase(breakdown, phases) if breakdown else ()
    return MainLoop(phases.site, (fewest, most), real.steps, phases.real_trips, times)


def _waiters(analysis: RunAnalysis, costs: Sequence[OwnCost]) -> set[int | None]:
    slowed = (region for region, cost in enumerate(costs) if cost.time.slowdown)
    counted = analysis.imbalances.counted or [analysis.chains.uneven_phases()]
    return {*filter(analysis.data.waits, slowed), *counted}


def _cautions(
    analysis: RunAnalysis, costs: Sequence[OwnCost], entries: list[RegionPrediction]
) -> Iterator[str]:
    data = analysis.data
    yield from cautions.about_design(data)
    if analysis.times:
        yield from cautions.about_prices(data, analysis.times)
    yield from cautions.about_clock(data)
    if not data.counts_only:
        samples = analysis.times.fits.samples if analysis.times else data.samples[data.predicted]
        yield from cautions.about_outliers(data, samples, entries)
    bases = {cost.entry.region.id: cost.basis for cost in costs}
    yield from cautions.about_models(data, by_cost(entry for entry in entries if entry.models), bases)


def _of_logs_alone(evidence: Evidence, logs: Experiment, at: str | None) -> Predictions:
    largest = ExperimentDesign(logs.parameters, logs.points()).largest.tolist()
    target, formulas = parse_target(at, dict(zip(logs.parameters, largest, strict=True)))
    return Predictions(evidence, (), target, formulas, warnings=tuple(logs.warnings))


def _with_io(predictions: Predictions, runs: Experiment, logs: Experiment) -> Predictions:
    assert predictions.at is not None
    models = IoModels(logs, predictions.at, ExperimentDesign(runs.parameters, runs.points()).landmarks)
    found = [models.predict(row) for row in range(len(logs.regions))]
    return replace(
        predictions,
        regions=tuple(by_cost([*predictions.regions, *(entry for entry, _ in found)])),
        io={entry.region.id: growth for entry, growth in found},
    )
