"""The report where there are no runs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from scalejudge.analyzer.data.limits import Limit
from scalejudge.analyzer.data.regions import Expectation
from scalejudge.analyzer.data.target import parse_target
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.verdicts.advice import advice
from scalejudge.analyzer.verdicts.hazards import expected_hazard
from scalejudge.analyzer.verdicts.limits import Allowances, Limits

if TYPE_CHECKING:
    from scalejudge.analyzer.data.program import Program
from scalejudge.analyzer.data.findings import RegionReport
from scalejudge.analyzer.data.report import Report


def expectation_report(expectation: Expectation, program: Program | None = None) -> Report:
    """What the code alone says, in the order of the call tree."""
    regions = []
    for region in expectation.regions:
        proved = expectation.expected.get(region.id)
        expected = expectation.guessed.get(region.id, proved)
        views = ("expected",) if expected and (expected.expr or expected.per_visit) else ()
        entry = RegionReport(region, expected, views=views, hazard_reason=expected_hazard(proved))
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


def proved_limits(
    expectation: Expectation, program: Program | None, at: str, allowances: Allowances
) -> tuple[list[Limit], dict[str, float], dict[str, str]]:
    """With the target, and its formulas."""
    point, formulas = parse_target(at, dict.fromkeys(expectation.parameters, 1.0))
    given = {item.partition("=")[0].strip() for item in at.split(",")}
    if missing := [name for name in expectation.parameters if name not in given]:
        raise InputError(f"--at: give {missing[0]} too, since no run says how large it is")
    return Limits(point, formulas, allowances).judge(expectation.obligations, program), point, formulas
