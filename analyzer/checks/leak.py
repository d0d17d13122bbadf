"""MPI's requests or datatypes are made, and never freed."""

from __future__ import annotations

from scalejudge.analyzer.checks.common.limits import breaches
from scalejudge.analyzer.checks.common.observed import observed
from scalejudge.analyzer.checks.common.peaks import modelled, of_mpi_calls, with_calls
from scalejudge.analyzer.checks.common.rules import Case, CheckRule
from scalejudge.analyzer.data.findings import Finding

RULE = CheckRule(
    "leak",
    "More of MPI's requests or datatypes are alive than an MPI is sure to have room for.",
    "Wait for each request, free each persistent one and each datatype, or make them once and"
    " use them again.",
    2**18,  # the requests in one of MPICH's pools
)
_WORDINGS = {
    "requests": "more than {limit} requests are alive",
    "datatypes": "more than {limit} datatypes are alive",
}


def check(case: Case) -> list[Finding]:
    alive = [
        *of_mpi_calls(case, RULE, "requests", "the number of live requests"),
        *of_mpi_calls(case, RULE, "datatypes", "the number of live datatypes"),
    ]
    return [*breaches(case, RULE, modelled(case, RULE, alive, with_calls)), *observed(case, RULE, _WORDINGS)]
