"""One answer of a language model shows in a loop's function and in all that the loop calls."""

from __future__ import annotations

from collections.abc import Iterable

from scalejudge.analyzer.data.region_report import by_cost
from scalejudge.analyzer.prediction.regions import OwnCost


def by_answers(costs: Iterable[OwnCost]) -> list[list[OwnCost]]:
    """Those that rest on the same answers, the costliest first."""
    by_id = {cost.entry.region.id: cost for cost in costs}
    groups: dict[frozenset[tuple[str, str]], list[OwnCost]] = {}
    for entry in by_cost(cost.entry for cost in by_id.values()):
        said = entry.expected and entry.expected.judgement
        groups.setdefault(frozenset(said.holes if said else ()), []).append(by_id[entry.region.id])
    return list(groups.values())
