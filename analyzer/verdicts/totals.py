"""Models of the whole run. The regions' maxima belong to different ranks, so they do not add up to it."""

from __future__ import annotations

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.findings import RegionReport, Total
from scalejudge.analyzer.data.model import Model, weighted_sum
from scalejudge.analyzer.data.prediction import add_up, shares
from scalejudge.analyzer.data.thresholds import DECISIVE_SCORE, WIDEST_TIME
from scalejudge.analyzer.modeling import fit, summarise
from scalejudge.analyzer.modeling.guided import Prior, fit_guided
from scalejudge.analyzer.verdicts.critical_path import PathCosts
from scalejudge.analyzer.verdicts.measured_range import MeasuredRange, best_rank_count
from scalejudge.analyzer.verdicts.study import START_AND_END, Study
from scalejudge.analyzer.verdicts.timing import Timing, doubt

_CLOSE = 0.03  # a residual that a freer formula would lower only by terms that do not extrapolate


def _fitted(study: Study, values: Array, prior: Prior | None, is_firm: bool) -> Total | None:
    """`is_firm` if the prior holds a chain, which small runs' times may hide."""
    samples, basis = summarise(study.design, values[None]), "the runs' own times"
    (model,) = fit(study.design, samples)
    if model is None:
        return None
    (guided,) = fit_guided(study.design, samples, [prior])
    if guided and is_firm:
        model, basis = guided.steady, f"{basis}, shaped by the critical path"
    elif guided and (guided.steady.score < model.score + DECISIVE_SCORE or guided.steady.residual < _CLOSE):
        model, basis = guided.steady, f"{basis}, shaped by the regions' models"
    basis += f" ({model.misfit})" if model.misfit else ""
    return Total(model, model.predictions[0], basis, best_rank_count(model, study.at))


def _shapes(study: Study, entries: list[RegionReport], chain: PathCosts | None) -> Prior | None:
    """Computation, transfer and waiting, as parts of unknown weight. Counts make their growth trustworthy."""
    if "blocks" not in study.metrics:
        return None
    kinds: dict[tuple[bool, bool], list[tuple[float, Model]]] = {}
    for entry in entries:
        if "time" in entry.models and entry.region.name not in START_AND_END:
            kind = entry.region.kind == "mpi", entry.cause == "waiting"
            kinds.setdefault(kind, []).append((1.0, entry.models["time"]))
    if chain:  # its blocks cost what the others do, and its messages what the others do
        for is_mpi, part in zip((False, True), chain.chain_parts, strict=True):
            kinds.setdefault((is_mpi, False), []).append((1.0, part))
    parts = [weighted_sum(study.parameters, each) for each in kinds.values()]
    whole = weighted_sum(study.parameters, [(1.0, part) for part in parts])
    return Prior(tuple(part.terms for part in parts), doubt([whole])) if whole.terms else None


def whole_run(
    study: Study, measured: MeasuredRange, entries: list[RegionReport], timing: Timing, path: PathCosts | None
) -> Total | None:
    times = np.array([run.wall_time or np.nan for run in study.experiment.runs])
    if not np.isfinite(times).any():
        return None
    parts = [entry for entry in entries if entry.models and entry.region.name not in START_AND_END]
    times = np.where(study.oversubscribed, np.nan, times)
    is_seen = not measured.reach(np.isfinite(study.at_points(times[None])[0])).unseen
    is_timed = is_seen and not timing.counts_only and timing.network.source == "assumed"
    # The runs' times hold the regions that are undecided, and would hide that.
    if is_timed and not any(entry.is_undecided for entry in parts):
        chain = path if path and path.chains.found else None
        fitted = _fitted(study, times, _shapes(study, entries, chain), is_firm=chain is not None)
        if fitted and fitted.prediction.high <= WIDEST_TIME * fitted.prediction.value:
            return fitted
    total = add_up(entry.outcome for entry in parts)
    if total.known is None:
        return None
    if path:
        known = [(region, entry) for region, entry in enumerate(entries) if entry.prediction and entry.models]
        weighted = [(path.weight(region, entry), entry) for region, entry in known]
        along = [(weight, entry.models["time"]) for weight, entry in weighted if weight]
        calls = [(1.0, entry.models["time"]) for region, entry in known if path.is_message(region)]
        # The path's messages rest on undecided calls too, which a sum that leaves them out must not.
        is_open = any(entry.is_undecided and path.is_message(region) for region, entry in enumerate(entries))
        along += calls if is_open else [(1.0, path.messages)]
        model = weighted_sum(study.parameters, [*along, (1.0, path.chain)])
        prediction, basis, members = model.predictions[0], f"the critical path, on {timing.network.name}", []
        if any(call.predictions[0].value > prediction.value for _, call in calls):
            basis += "; there messages overlap, while a call's own cost takes them one by one"
    else:
        model = weighted_sum(
            study.parameters, [(1.0, each.models["time"]) for each in parts if each.prediction]
        )
        prediction, basis, members = total.known, "the sum of each region's busiest rank", parts
    best = None if any(entry.is_undecided for entry in parts) else best_rank_count(model, study.at)
    return Total(
        model, prediction, basis, best, len(total.left_out), tuple(each.region.id for each in members)
    )


def assign_shares(study: Study, entries: list[RegionReport]) -> None:
    """Shares of all ranks' time: each prediction, scaled from the busiest rank to the mean."""
    metric = study.metrics[study.predicted]
    evenness = np.ones(len(entries))
    # Oversubscribed ranks take turns, so their counts tell better than their times who does the work.
    for name in (study.predicted, "visits", "blocks") if study.oversubscribed.any() else (study.predicted,):
        source = study.metrics.get(name)
        if source is not None and source.mean is not None and metric.mean is not None:
            at = study.last_point(np.ones(study.design.size, dtype=bool))
            mean, most = study.at_points(source.mean)[:, at], study.at_points(source.maximum)[:, at]
            evenness = np.where(most > 0, mean / np.where(most > 0, most, 1), evenness)
    if study.ranks:
        ranks = study.design.points[:, study.ranks.index].max()
        is_serial = (evenness > 0) & (evenness * ranks <= 2) & (ranks >= 8)
        evenness = np.where(is_serial, np.minimum(evenness * ranks / study.at[study.ranks.name], 1), evenness)
        for entry, serial in zip(entries, is_serial.tolist(), strict=True):
            entry.is_serial = serial
    means = [entry.outcome.scaled(even) for entry, even in zip(entries, evenness.tolist(), strict=True)]
    for entry, share in zip(entries, shares(means), strict=True):
        entry.share = share
