"""A run was ended by a signal, or by an error in MPI."""

from __future__ import annotations

from collections.abc import Iterator

from scalejudge.analyzer.checks.common.failed_runs import REMEDY, failures
from scalejudge.analyzer.checks.common.rules import Case, CheckRule
from scalejudge.analyzer.data.findings import Finding

RULE = CheckRule("crash", "A run was ended by a signal, or by an error in MPI.", REMEDY)


def check(case: Case) -> Iterator[Finding]:
    return failures(case, RULE, ["crash"], "a run crashed")
