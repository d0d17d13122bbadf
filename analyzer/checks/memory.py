"""A rank allocates more than it has."""

from __future__ import annotations

from scalejudge.analyzer.checks.common.limits import breaches
from scalejudge.analyzer.checks.common.observed import observed
from scalejudge.analyzer.checks.common.peaks import obligation, runs_of
from scalejudge.analyzer.checks.common.rules import Case, CheckRule
from scalejudge.analyzer.data.findings import Finding
from scalejudge.analyzer.data.limits import Obligation
from scalejudge.analyzer.support import units

RULE = CheckRule(
    "memory",
    "A rank allocates more memory than it has.",
    "Keep only what this rank needs: its own rows, or its neighbours' entries. "
    "If a rank has more memory, say so with --memory.",
    2**31,
)
_WORDINGS = {"heap": "this allocation takes the rank to {bytes}, past {room}"}


def check(case: Case) -> list[Finding]:
    data, analysis, measured = runs_of(case), case.predictions.analysis, []
    if data and analysis and (held := analysis.allocations).are_known and not held.capped:
        measured.append(obligation(data, RULE, held.peak, "what a rank holds", *held.largest))
    return [*breaches(case, RULE, measured, _wording), *observed(case, RULE, _WORDINGS)]


def _wording(obligation: Obligation, limit: float) -> str:
    return f"{obligation.what} is {obligation.expr} bytes, and passes {units.size(limit)}"
