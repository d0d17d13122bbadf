"""Predicts each region's own cost, without what it waits for."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from scalejudge.analyzer.data.critical_path import TRACED
from scalejudge.analyzer.data.metrics import COUNTS
from scalejudge.analyzer.data.model import Model
from scalejudge.analyzer.data.prediction import Prediction, Refusal
from scalejudge.analyzer.data.region_report import RegionPrediction
from scalejudge.analyzer.data.thresholds import WIDEST_TIME
from scalejudge.analyzer.prediction.agreement import WorkView
from scalejudge.analyzer.prediction.analysis import RunAnalysis
from scalejudge.analyzer.prediction.basis import Basis, Guide
from scalejudge.analyzer.prediction.coverage import SeriesCoverage, best_rank_count
from scalejudge.analyzer.prediction.refusals import Judged
from scalejudge.analyzer.prediction.time_models import TimeModel
from scalejudge.analyzer.prediction.unit_costs import TimeView


@dataclass(frozen=True)
class OwnCost:
    """A region's prediction, with what it rests on."""

    entry: RegionPrediction
    basis: Basis | None
    reach: SeriesCoverage
    time: TimeView
    work: WorkView


def own_cost(analysis: RunAnalysis, region: int) -> OwnCost:
    data, here = analysis.data, analysis.data.regions[region]
    time, work = analysis.time_view(region), analysis.agreement.compare(region)
    timed = _time_model(analysis, region, time)
    models, basis = _models(analysis, region, timed), timed.basis if timed else None
    reach = _reach(analysis, region, basis)
    counts = {name: analysis.refusals.count(name, region) for name in COUNTS if name in models}
    judged = _judged(analysis, region, models.get(data.predicted), counts, reach, basis)
    hazard_reason, causes = analysis.causes.of(region, analysis.agreement.denied(region, work))
    site = analysis.causes.site_of_call(region, causes) if here.kind == "mpi" else None
    has_number = isinstance(judged.outcome, Prediction)
    entry = RegionPrediction(
        replace(here, file=site.file, line=site.line) if site else here,
        data.guessed[region] or data.expected[region],
        models,
        judged.outcome,
        _basis_in_words(analysis, region, basis),
        best_p=best_rank_count(models[data.predicted], data.at) if has_number else None,
        views=_views(analysis, region, time, work),
        hazard_reason=hazard_reason,
        causes=causes,
        borne_out=work.borne_out,
        predicted={name: each.outcome for name, each in counts.items()},
        needed_runs=judged.runs,
        reach=analysis.refusals.reach(region),
        site=site,
        waited=_waited(analysis, region),
        unvaried=tuple(name for name, count in reach.values.items() if count < 2),
    )
    return OwnCost(entry, basis, reach, time, work)


def _time_model(analysis: RunAnalysis, region: int, time: TimeView) -> TimeModel | None:
    times, data, chains = analysis.times, analysis.data, analysis.chains.found
    if times is None:
        return None
    if times.fits.guides[region] is Guide.TRAFFIC:
        if chains:
            is_link = any(chain.region == region for chain in chains)
            return TimeModel(times.traffic.time(region, is_link), Basis.NETWORK)
        if times.traffic.is_simulators_own(region):
            return TimeModel(times.traffic.time(region), Basis.NOT_SIMULATED)
    # Waiting that is predicted from the culprit's blocks must not also be fitted to the times.
    counted = analysis.imbalances.counted
    may_wait = region in counted or data.regions[region].kind == "mpi"
    is_from_counts = data.counts_only and bool(counted) and may_wait
    return times.choose(region, (time.slowdown is not None or time.drifts) and not is_from_counts)


def _models(analysis: RunAnalysis, region: int, timed: TimeModel | None) -> dict[str, Model]:
    """By role, and also by the name that the input gave the metric."""
    models = {name: model for name, each in analysis.data.models.items() if (model := each[region])}
    if timed:
        models["time"] = timed.model
    for role, name in analysis.data.original_names.items():
        if role in models:
            models.setdefault(name, models[role])
    return models


def _basis_in_words(analysis: RunAnalysis, region: int, basis: Basis | None) -> str | None:
    if analysis.times is None:
        return f"{analysis.data.predicted} alone"
    return basis.text(analysis.times.fits.guides[region], analysis.times.network.name) if basis else None


def _waited(analysis: RunAnalysis, region: int) -> dict[str, float]:
    here, chains = analysis.data.regions[region], analysis.chains
    if not chains.is_usable or here.kind != "mpi":
        return {}
    return {measure: chains.last_path.wait(measure, here.id).waited for measure in TRACED}


def _reach(analysis: RunAnalysis, region: int, basis: Basis | None) -> SeriesCoverage:
    """Of the points that the model rests on."""
    data, counted = analysis.data, analysis.data.counted(region)
    is_guided = not (basis and basis.rests_on_time_alone)
    if basis is Basis.OWN_TIMES and analysis.times:
        runs = analysis.times.libraries.telling_runs(region)
        present = np.isin(np.arange(data.design.size), data.design.point_of_run[runs])
    elif counted and is_guided:
        present = data.samples[counted[0]].present[region]
    elif basis in (Basis.BY_VISIT, Basis.NEARBY_WORK) and data.counts_only:
        present = data.samples["visits"].present[region]
    elif analysis.times is None:
        present = data.samples[data.predicted].present[region]
    else:
        fits = analysis.times.fits
        present = fits.samples.present[region]
        if not present.any() or (fits.priors[region] and is_guided):
            present = np.isfinite(data.at_points(fits.measured[region : region + 1])[0])
    return analysis.coverage.reach(present)


def _judged(
    analysis: RunAnalysis,
    region: int,
    model: Model | None,
    counts: dict[str, Judged],
    reach: SeriesCoverage,
    basis: Basis | None,
) -> Judged:
    """The prediction of the report's metric, which may rest on those of the counts."""
    data = analysis.data
    if model is None:
        return Judged(Refusal(f"no run measured its {data.predicted}"))
    if data.predicted in counts:
        return counts[data.predicted]
    if analysis.chains.is_beyond_the_clock(region):
        return Judged(
            Refusal("the logical clock had reached its limit by then, so its wait states are unknown")
        )
    if data.counts_only and (reason := _why_counts_cannot_tell(analysis, region, model)):
        return Judged(Refusal(reason))
    is_guided = not (basis and basis.rests_on_time_alone)
    # Where only a parameter was not varied, the expectation of the time may still tell.
    if is_guided and not reach.unseen and (refused := _refused_guide(analysis, region, counts, basis)):
        return refused
    return analysis.refusals.judge(
        model, reach, data.expected[region], WIDEST_TIME, bool(data.counted(region))
    )


def _why_counts_cannot_tell(analysis: RunAnalysis, region: int, model: Model) -> str | None:
    data = analysis.data
    assert analysis.times is not None
    if data.polls[region]:
        return "it polls, so its time is that of waiting, which these runs do not show"
    is_timed_only = not analysis.times.fits.priors[region] and data.regions[region].kind != "library"
    if is_timed_only and model.terms and data.ranks and analysis.coverage.distances[data.ranks.index]:
        return "no count stands in for its time, and too few runs had a core for each rank"
    return None


def _refused_guide(
    analysis: RunAnalysis, region: int, counts: dict[str, Judged], basis: Basis | None
) -> Judged | None:
    """A count that shapes its time, and that further runs would have to decide."""
    data = analysis.data
    if analysis.times is None or data.polls[region]:
        return None
    names = [name for name in data.counted(region) or ["visits"] if name in counts]
    if basis is Basis.NETWORK and not analysis.times.traffic.is_bound_by_bytes(region):
        names = [name for name in names if name != "bytes"]
    guides = [counts[name] for name in names]
    carrier = analysis.times.traffic.carrier(region)
    if carrier is not None and carrier != region and basis not in (Basis.NETWORK, Basis.NOT_SIMULATED):
        guides.append(analysis.refusals.count("bytes", carrier))
    return next((each for each in guides if isinstance(each.outcome, Refusal) and each.runs), None)


def _views(analysis: RunAnalysis, region: int, time: TimeView, work: WorkView) -> tuple[str, ...]:
    """Those that were compared, or the one at hand."""
    times, is_counted = analysis.times, bool(analysis.data.counted(region))
    is_timed = time.agrees or time.slowdown is not None
    against_code = times is not None and times.fits.guides[region] is Guide.EXPECTATION
    views = {
        "expected": work.agrees or bool(work.mismatches) or (is_timed and against_code),
        "blocks": is_counted,
        "time": is_timed or (not is_counted and times is not None),
    }
    return tuple(name for name, used in views.items() if used)
