"""The program, or its build, stopped itself at a size that no rule explains."""

from __future__ import annotations

from collections.abc import Iterator

from scalejudge.analyzer.checks.common.failed_runs import REMEDY, failures
from scalejudge.analyzer.checks.common.rules import Case, CheckRule
from scalejudge.analyzer.data.findings import Finding

RULE = CheckRule(
    "refused", "The program, or its build, stopped itself at a size that no rule explains.", REMEDY
)


def check(case: Case) -> Iterator[Finding]:
    return failures(case, RULE, ["exit", "build"], "a run failed")
