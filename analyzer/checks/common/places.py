"""The name and the line under which a region's finding stands."""

from __future__ import annotations

from scalejudge.analyzer.data.regions import Region, Site
from scalejudge.analyzer.prediction.predictions import Predictions
from scalejudge.analyzer.support.phrases import short


def named(region: Region, site: Site | None = None) -> str:
    if region.kind == "function" or len(region.callpath) < 2:
        return short(region.name)
    return f"{short(region.name)} in {short(site.function if site else region.callpath[-2])}"


def site_of(predictions: Predictions, region: Region) -> Site:
    """Score-P gives an MPI call no line, so that of its caller stands in."""
    entry, caller = predictions.by_id.get(region.id), predictions.by_id.get(region.parent or "")
    if entry and entry.site:
        return entry.site
    return caller.region.site if caller and not region.file else region.site
