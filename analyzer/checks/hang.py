"""A run did not end in its time."""

from __future__ import annotations

from collections.abc import Iterator

from scalejudge.analyzer.checks.common.failed_runs import REMEDY, failures
from scalejudge.analyzer.checks.common.rules import Case, CheckRule
from scalejudge.analyzer.data.findings import Finding

RULE = CheckRule("hang", "A run did not end in its time.", REMEDY)


def check(case: Case) -> Iterator[Finding]:
    return failures(case, RULE, ["timeout"], "a run did not end")
