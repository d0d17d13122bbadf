"""An index or a receive passes the end of an array."""

from __future__ import annotations

from scalejudge.analyzer.checks.common.limits import breaches
from scalejudge.analyzer.checks.common.observed import observed
from scalejudge.analyzer.checks.common.rules import Case, CheckRule
from scalejudge.analyzer.data.findings import Finding
from scalejudge.analyzer.data.limits import Obligation

RULE = CheckRule(
    "array-bound",
    "An index or a receive passes the end of an array.",
    "Allocate the array once its length is known, or stop with a message if it is too short.",
)
_WORDINGS = {
    "index": "the index is {value}, and the array ends at {limit}",
    "printed": "a text of {value} bytes is written into an array of {limit}",
    "read": "memory is read outside its array ({text})",
    "write": "memory is written outside its array ({text})",
}


def check(case: Case) -> list[Finding]:
    return [*breaches(case, RULE, wording=_wording), *observed(case, RULE, _WORDINGS)]


def _wording(obligation: Obligation, limit: float) -> str:
    return f"{obligation.what} is {obligation.expr}, and passes the array's {limit:,.0f}"
