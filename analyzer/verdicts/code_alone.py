"""The report where there are no runs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scalejudge.analyzer.data.regions import Expectation
from scalejudge.analyzer.verdicts.advice import advice
from scalejudge.analyzer.verdicts.hazards import expected_hazard

if TYPE_CHECKING:
    from scalejudge.analyzer.data.program import Program
from scalejudge.analyzer.data.findings import RegionReport
from scalejudge.analyzer.data.report import Report


def expectation_report(expectation: Expectation, program: Program | None = None) -> Report:
    """What the code alone says, in the order of the call tree."""
    regions = []
    for region in expectation.regions:
        expected = expectation.expected.get(region.id)
        views = ("expected",) if expected and (expected.expr or expected.per_visit) else ()
        entry = RegionReport(region, expected, views=views, hazard_reason=expected_hazard(expected))
        entry.advice = advice(entry)
        regions.append(entry)
    warnings, holes = list(expectation.warnings), list(expectation.holes)
    return Report(
        expectation.parameters,
        regions,
        None,
        warnings,
        holes,
        program=program,
        over_ranks=expectation.over_ranks,
        quantities=expectation.quantities,
    )
