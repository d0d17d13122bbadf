"""The program, or its build, stopped itself at a size that no rule explains."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from scalejudge.analyzer.checks.common.failed_runs import REMEDY, failures
from scalejudge.analyzer.checks.common.observed import examination_of, finding_of
from scalejudge.analyzer.checks.common.rules import Case, CheckRule
from scalejudge.analyzer.data.findings import Finding

RULE = CheckRule(
    "refused", "The program, or its build, stopped itself at a size that no rule explains.", REMEDY
)
_AT_THE_TARGET = "Choose ranks and sizes that it takes, or lift the restriction."


def check(case: Case) -> Iterator[Finding]:
    yield from failures(case, RULE, ["exit", "build"], "a run failed")
    examination = examination_of(case)
    for fault in examination.faults if examination else ():
        if fault.kind == "stop":
            wording = "the program stops itself" + (". It says: {text}" if fault.text else "")
            yield finding_of(fault, replace(RULE, remedy=_AT_THE_TARGET), wording)
