"""Adds to a call's own cost the time for which it waits: for a busier rank, or for a chain of ranks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from scalejudge.analyzer.data.model import weighted_sum
from scalejudge.analyzer.data.places import place
from scalejudge.analyzer.data.prediction import Refusal, add_up, finite
from scalejudge.analyzer.data.region_report import RegionPrediction
from scalejudge.analyzer.prediction.analysis import RunAnalysis


def with_waits(analysis: RunAnalysis, own: Sequence[RegionPrediction]) -> list[RegionPrediction]:
    """`own` is in the order of the experiment's regions."""
    return [
        _with_chain(analysis, own, region, _with_imbalance(analysis, own, region))
        for region in range(len(own))
    ]


def _with_imbalance(analysis: RunAnalysis, own: Sequence[RegionPrediction], region: int) -> RegionPrediction:
    """Counts give only a call's transfer. It also waits while the culprit's busiest rank is ahead."""
    waiter, imbalance = own[region], analysis.imbalances.counted.get(region)
    if not analysis.data.counts_only or imbalance is None or imbalance.region == region:
        return waiter
    culprit, lead = own[imbalance.region], 1 - 1 / imbalance.ratio
    outcome = add_up([waiter.outcome, culprit.outcome.scaled(lead, lead, 1.0)]).whole
    if isinstance(outcome, Refusal):
        return replace(waiter, outcome=outcome)
    parts = [(1.0, waiter.models["time"]), (lead, culprit.models["time"])]
    return replace(
        waiter,
        outcome=outcome,
        models={**waiter.models, "time": weighted_sum(analysis.data.parameters, parts)},
        basis=f"the lead of the busiest rank in {culprit.region.name}",
        best_p=None,
    )


def _with_chain(
    analysis: RunAnalysis, own: Sequence[RegionPrediction], region: int, entry: RegionPrediction
) -> RegionPrediction:
    made = next((chain for chain in analysis.chains.found if chain.region == region), None)
    if (found := (made, made.share) if made else analysis.chains.waits_for(region)) is None:
        return entry
    (chain, part), path = found, analysis.path
    waits_for = None if made else own[chain.region].region
    if path is None or "time" not in entry.models:
        refusal = Refusal("the runs do not show how long its chain is at the target")
        return replace(entry, waits_for=waits_for, outcome=refusal)
    parts = [(part, path.chain)]
    if entry.prediction:
        parts.append((1.0, entry.models["time"]))
    model = weighted_sum(analysis.data.parameters, parts)
    basis = f"the critical path, on {path.times.network.name}"
    if waits_for:
        basis = f"waiting for the chain at {place(waits_for) or waits_for.name}"
    return replace(
        entry,
        waits_for=waits_for,
        models={**entry.models, "time": model},
        outcome=finite(model.predictions[0]),
        basis=basis,
        best_p=None,
    )
