"""Models of the whole run. The regions' maxima belong to different ranks, so they do not add up to it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.model import Model, weighted_sum
from scalejudge.analyzer.data.prediction import add_up, shares
from scalejudge.analyzer.data.region_report import RegionPrediction, Total
from scalejudge.analyzer.data.thresholds import DECISIVE_SCORE, WIDEST_TIME
from scalejudge.analyzer.modeling import cluster_laws, fit, summarise
from scalejudge.analyzer.modeling.guided import Prior, fit_guided
from scalejudge.analyzer.prediction.breakdown import Breakdown
from scalejudge.analyzer.prediction.coverage import best_rank_count
from scalejudge.analyzer.prediction.critical_path import PathCosts
from scalejudge.analyzer.prediction.measurements import START_AND_END, Measurements
from scalejudge.analyzer.prediction.times import log_error

_CLOSE = 0.03  # a residual that a freer formula would lower only by terms that do not extrapolate


def _fitted(data: Measurements, values: Array, prior: Prior | None, is_firm: bool) -> Total | None:
    """`is_firm` if the prior holds a chain, which small runs' times may hide."""
    samples, basis = summarise(data.design, values[None]), "the runs' own times"
    (model,) = fit(data.design, samples)
    if model is None:
        return None
    if prior is None and cluster_laws.applies(data.design):
        model = cluster_laws.as_clusters_go(data.design, samples, 0, model)
    (guided,) = fit_guided(data.design, samples, [prior])
    if guided and is_firm:
        model, basis = guided.steady, f"{basis}, shaped by the critical path"
    elif guided and (guided.steady.score < model.score + DECISIVE_SCORE or guided.steady.residual < _CLOSE):
        model, basis = guided.steady, f"{basis}, shaped by the regions' models"
    basis += f" ({model.misfit})" if model.misfit else ""
    return Total(model, model.predictions[0], basis, best_rank_count(model, data.at))


def _shapes(
    data: Measurements,
    entries: list[RegionPrediction],
    waiters: Collection[int | None],
    chain: PathCosts | None,
) -> Prior | None:
    """Computation, transfer and waiting, as parts of unknown weight. Counts make their growth trustworthy."""
    if "blocks" not in data.metrics:
        return None
    kinds: dict[tuple[bool, bool], list[tuple[float, Model]]] = {}
    for region, entry in enumerate(entries):
        if "time" in entry.models and entry.region.name not in START_AND_END:
            kind = entry.region.kind == "mpi", region in waiters
            kinds.setdefault(kind, []).append((1.0, entry.models["time"]))
    if chain:  # its blocks cost what the others do, and its messages what the others do
        for is_mpi, part in zip((False, True), chain.chain_parts, strict=True):
            kinds.setdefault((is_mpi, False), []).append((1.0, part))
    parts = [weighted_sum(data.parameters, each) for each in kinds.values()]
    whole = weighted_sum(data.parameters, [(1.0, part) for part in parts])
    return Prior(tuple(part.terms for part in parts), log_error([whole])) if whole.terms else None


def whole_run(breakdown: Breakdown, waiters: Collection[int | None]) -> Total | None:
    """In the regions that are `waiters`, ranks wait for others."""
    analysis, data, entries = breakdown.analysis, breakdown.data, breakdown.entries
    assert analysis.times is not None
    parts = [entry for entry in entries if entry.models and entry.region.name not in START_AND_END]
    is_undecided = any(entry.is_undecided for entry in parts)
    times = np.where(data.oversubscribed, np.nan, data.wall_times)
    is_seen = not analysis.coverage.reach(np.isfinite(data.at_points(times[None])[0])).unseen
    is_timed = (
        breakdown.is_as_run
        and is_seen
        and not data.counts_only
        and analysis.times.network.source == "assumed"
    )
    # The runs' times hold the regions that are undecided, and would hide that.
    if is_timed and not is_undecided:
        chain = analysis.path if analysis.chains.found else None
        fitted = _fitted(data, times, _shapes(data, entries, waiters, chain), is_firm=chain is not None)
        if fitted and fitted.prediction.high <= WIDEST_TIME * fitted.prediction.value:
            return replace(fitted, is_fitted=True)
    total = add_up(entry.outcome for entry in parts)
    if total.known is None:
        return None
    found = _from_regions(breakdown)
    best = None if is_undecided else best_rank_count(found.model, data.at)
    return replace(found, best_p=best, left_out=len(total.left_out))


def _from_regions(breakdown: Breakdown) -> Total:
    data, path, entries = breakdown.data, breakdown.analysis.path, breakdown.entries
    weights = breakdown.weights[:, -1].tolist()
    known = [r for r, entry in enumerate(entries) if entry.prediction and breakdown.is_part[r]]
    own = [(weights[r], entries[r].models["time"]) for r in known if not breakdown.is_message[r]]
    if path is None:
        total = add_up(entries[r].outcome.scaled(weights[r]) for r in known).known
        assert total is not None
        ids = tuple(
            each.region.id for each in entries if each.models and each.region.name not in START_AND_END
        )
        return Total(
            weighted_sum(data.parameters, own), total, "the sum of each region's busiest rank", parts=ids
        )
    if breakdown.is_message.any():
        own.append((float(breakdown.message_lengthening[-1]), path.messages))
    (in_blocks, in_messages), lengthening = path.chain_parts, float(breakdown.chain_lengthening[-1])
    model = weighted_sum(
        data.parameters, [*own, (lengthening * breakdown.price, in_blocks), (lengthening, in_messages)]
    )
    return Total(model, model.predictions[0], f"the critical path, on {path.times.network.name}")


def with_shares(data: Measurements, entries: list[RegionPrediction]) -> list[RegionPrediction]:
    """Shares of all ranks' time: each prediction, scaled from the busiest rank to the mean."""
    balance, is_serial = np.ones(len(entries)), np.zeros(len(entries), dtype=bool)
    # Oversubscribed ranks share cores, so their counts tell better than their times who does the work.
    for name in (data.predicted, "visits", "blocks") if data.oversubscribed.any() else (data.predicted,):
        mean, most = data.statistic(name, "mean"), data.statistic(name, "maximum")
        if mean is not None and most is not None and data.metrics[data.predicted].mean is not None:
            mean, most = mean[:, data.last], most[:, data.last]
            balance = np.where(most > 0, mean / np.where(most > 0, most, 1), balance)
    if data.ranks:
        ranks = data.ranks.values[-1]
        is_serial = (balance > 0) & (balance * ranks <= 2) & (ranks >= 8)
        balance = np.where(is_serial, np.minimum(balance * ranks / data.at[data.ranks.name], 1), balance)
    means = [entry.outcome.scaled(each) for entry, each in zip(entries, balance.tolist(), strict=True)]
    return [
        replace(entry, share=share, is_serial=serial)
        for entry, share, serial in zip(entries, shares(means), is_serial.tolist(), strict=True)
    ]
