"""More communicators and windows are alive than MPI has context ids for."""

from __future__ import annotations

from scalejudge.analyzer.checks.common.limits import breaches
from scalejudge.analyzer.checks.common.observed import observed
from scalejudge.analyzer.checks.common.peaks import modelled, of_mpi_calls, with_calls
from scalejudge.analyzer.checks.common.rules import Case, CheckRule
from scalejudge.analyzer.data.findings import Finding

RULE = CheckRule(
    "communicators",
    "More communicators and windows are alive than MPI has context ids for.",
    "Free each one after use, or tell messages apart by tags within a few communicators.",
    2046,  # MPICH's 2,048, less the two that MPI starts with
)
_WORDINGS = {"communicators": "more than {limit} communicators are alive"}


def check(case: Case) -> list[Finding]:
    alive = of_mpi_calls(case, RULE, "communicators", "the number of live communicators and windows")
    return [*breaches(case, RULE, modelled(case, RULE, alive, with_calls)), *observed(case, RULE, _WORDINGS)]
