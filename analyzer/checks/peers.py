"""A rank has more partners or open requests than a network holds."""

from __future__ import annotations

import numpy as np

from scalejudge.analyzer.checks import leak
from scalejudge.analyzer.checks.common.limits import breaches
from scalejudge.analyzer.checks.common.peaks import modelled, of_mpi_calls, with_calls
from scalejudge.analyzer.checks.common.rules import Case, CheckRule
from scalejudge.analyzer.data.findings import Finding

RULE = CheckRule(
    "peers",
    "One rank has more partners or open requests than a network holds.",
    "Use a collective, or pass the messages along a tree or by way of one rank on each node.",
    10000,
)


def check(case: Case) -> list[Finding]:
    # In the smallest runs, earlier calls have met all of a rank's peers, and this one adds none.
    peers = (
        peak._replace(values=np.where(peak.values > 0, peak.values, np.nan))
        for peak in of_mpi_calls(case, RULE, "peers", "the number of a rank's peers")
    )
    requests = of_mpi_calls(case, RULE, "requests", "the number of a rank's open requests")
    found = breaches(case, RULE, modelled(case, RULE, [*peers, *requests], with_calls))
    # Requests that pile up even on one rank have nothing to do with peers.
    leaking = {each.site for each in case.findings_of(leak.check) if each.first_p == 1}
    return [each for each in found if each.site not in leaking]
