"""The finding of a bottleneck or of unexpected work. It also tells the hazard behind it, if there is one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from scalejudge.analyzer.checks.common.costs import cost_of
from scalejudge.analyzer.checks.common.places import named, site_of
from scalejudge.analyzer.data.findings import HAZARD, Finding
from scalejudge.analyzer.data.region_report import RegionPrediction
from scalejudge.analyzer.prediction.predictions import Predictions
from scalejudge.analyzer.support.phrases import joined, short


def placed(predictions: Predictions, finding: Finding, members: Sequence[RegionPrediction]) -> Finding:
    """`finding` says what is wrong in these regions. It is given their title, place and cost."""
    entry, culprit = members[0], finding.culprit
    title = f"{finding.rule} ({finding.cause})" if finding.cause else finding.rule
    title += f": {named(entry.region, entry.site)}"
    blamed, hazard = entry, entry.hazard_reason
    if culprit:
        title += f", caused by {short(culprit.name)}"
        blamed = predictions.by_id.get(culprit.id, RegionPrediction(culprit))
        if reason := blamed.hazard_reason:
            hazard = f"There: {reason[0].lower()}{reason[1:]}"
    cause = blamed.causes[0] if blamed.hazard and blamed.causes else None
    own_line = cause.site if cause and cause.kind != "calls" else None
    return replace(
        finding,
        title=title,
        message=joined(finding.message, hazard),
        site=own_line or site_of(predictions, blamed.region),
        callpath=blamed.region.callpath,
        expr=finding.expr or (cause.expr if cause else None),
        cost=cost_of(predictions, members),
        related=(site_of(predictions, entry.region),) if blamed is not entry else (),
        regions=tuple(each.region.id for each in members),
        gates=(finding.rule, HAZARD) if any(each.hazard for each in (blamed, *members)) else (finding.rule,),
    )
