"""MPI's requests or datatypes are made, and never freed."""

from __future__ import annotations

import re
from collections.abc import Iterator

from scalejudge.analyzer.checks.common.limits import breaches
from scalejudge.analyzer.checks.common.observed import observed
from scalejudge.analyzer.checks.common.peaks import (
    Peak,
    first_call,
    modelled,
    of_mpi_calls,
    regions_with,
    runs_of,
    series,
)
from scalejudge.analyzer.checks.common.rules import Case, CheckRule
from scalejudge.analyzer.data.findings import Finding
from scalejudge.analyzer.modeling.estimates import Estimate
from scalejudge.analyzer.prediction.measurements import Measurements

RULE = CheckRule(
    "leak",
    "More of MPI's requests or datatypes are alive than an MPI is sure to have room for.",
    "Wait for each request, free each persistent one and each datatype, or make them once and"
    " use them again.",
    2**18,  # the requests in one of MPICH's pools
)
_COMMITS = re.compile(r"(?i)^mpi_type_commit")
_WORDINGS = {
    "requests": "more than {limit} requests are alive",
    "datatypes": "more than {limit} datatypes are alive",
}


def _datatypes(case: Case) -> Iterator[Peak]:
    data = runs_of(case)
    for region in regions_with(data, "datatypes") if data else ():
        assert data is not None
        site = first_call(case, data.regions[region], _COMMITS)
        yield Peak("the number of live datatypes", region, series(data, "datatypes", region), site)


def check(case: Case) -> list[Finding]:
    alive = [
        *of_mpi_calls(case, RULE, "requests", "the number of live requests"),
        *of_mpi_calls(case, RULE, "persistent_requests", "the number of persistent requests"),
        *_datatypes(case),
    ]
    return [
        *breaches(case, RULE, modelled(case, RULE, alive, _never_levels_off)),
        *observed(case, RULE, _WORDINGS),
    ]


def _never_levels_off(data: Measurements, region: int, rising: Estimate, levelling: Estimate) -> bool:
    """A rank has a request or a datatype for each neighbour, and those level off."""
    return levelling.rises or not rising.rises
