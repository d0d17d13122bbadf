"""What the regions of a finding cost at the target."""

from __future__ import annotations

from collections.abc import Sequence

from scalejudge.analyzer.data.findings import FindingCost
from scalejudge.analyzer.data.prediction import add_up
from scalejudge.analyzer.data.region_report import RegionPrediction
from scalejudge.analyzer.prediction.predictions import Predictions


def cost_of(predictions: Predictions, members: Sequence[RegionPrediction]) -> FindingCost | None:
    if not members or predictions.evidence.experiment is None:
        return None
    basis = f"the {len(members)} call paths that it drives" if len(members) > 1 else members[0].basis or ""
    return FindingCost(
        add_up(entry.outcome for entry in members),
        tuple(entry.region.id for entry in members),
        basis,
        sum(_least(entry, predictions.metric) for entry in members),
    )


def _least(entry: RegionPrediction, metric: str) -> float:
    if entry.prediction:
        return entry.prediction.value
    return entry.models[metric].predictions[0].low if entry.is_undecided and metric in entry.models else 0.0


def part_of_run(predictions: Predictions, members: Sequence[RegionPrediction]) -> float:
    """Work on one rank alone has a small share of all ranks' time, yet holds all of them up."""
    whole, share = (
        predictions.whole_run or predictions.regions[0],
        sum(entry.share or 0.0 for entry in members),
    )
    known = add_up(entry.outcome for entry in members).known
    if not (known and whole.prediction and whole.prediction.value):
        return share
    return max(share, known.value / whole.prediction.value)
