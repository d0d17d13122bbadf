"""At the target, the last rank has many times the work of another."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from scalejudge.analyzer.checks.common.observed import observed
from scalejudge.analyzer.checks.common.rules import Case, CheckRule
from scalejudge.analyzer.data.findings import HAZARD, Finding

RULE = CheckRule(
    "imbalance",
    "At the target, the last rank has many times the work of another, and all wait for it.",
    "Give no rank work that grows with its number. Spread a remainder by giving the first ranks"
    " one more each.",
)
_WORDINGS = {"work": "a loop makes at least {value} trips, where it makes {limit} on rank {text}"}


def check(case: Case) -> Iterator[Finding]:
    for finding in observed(case, RULE, _WORDINGS):
        yield replace(finding, severity="slows", breach=None, gates=(HAZARD, "bottleneck"))
