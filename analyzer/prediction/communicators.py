"""The number of ranks that take part in each collective call, where that is not all of them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from scalejudge.analyzer.growth import mpi_costs
from scalejudge.analyzer.modeling.constraints import Constraints
from scalejudge.analyzer.modeling.estimates import Estimate

if TYPE_CHECKING:
    from scalejudge.analyzer.prediction.measurements import Measurements


def smaller_communicators(data: Measurements) -> dict[int, Estimate]:
    """By region, the size of its largest communicator. Imported profiles do not tell, and have none."""
    runs = data.experiment.runs
    regions, sizes = [], []
    for index, region in enumerate(data.regions):
        if region.kind == "mpi" and mpi_costs.is_collective(region.name):
            seen = (run.peaks.get("members", {}).get(region.id) for run in runs)
            members = np.array([each.most if each else np.nan for each in seen])
            if (members < data.rank_counts).any() or _is_by_host(data, region.id):
                regions.append(index)
                sizes.append(members)
    if not regions or data.counts is None:
        return {}
    constraints = [Constraints(follows_ranks=True)] * len(regions)
    fitted = data.counts.modeler.fit(data.at_points(np.array(sizes)), constraints)
    return {
        region: estimate.capped(data.counts.ranks_on_a_host, data.design)
        if _is_by_host(data, data.regions[region].id)
        else estimate
        for region, estimate in zip(regions, fitted, strict=True)
        if estimate
    }


def _is_by_host(data: Measurements, region: str) -> bool:
    """On one host such a communicator is the world, and only how it was made tells."""
    peaks = [run.peaks for run in data.experiment.runs if region in run.peaks.get("members", {})]
    return bool(peaks) and all(
        each.get("members_on_host", {}).get(region) == each["members"][region] for each in peaks
    )
