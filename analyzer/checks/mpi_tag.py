"""A tag passes what MPI allows."""

from __future__ import annotations

from scalejudge.analyzer.checks.common.limits import breaches
from scalejudge.analyzer.checks.common.peaks import modelled, of_mpi_calls
from scalejudge.analyzer.checks.common.rules import Case, CheckRule
from scalejudge.analyzer.data.findings import Finding
from scalejudge.analyzer.modeling.estimates import Estimate
from scalejudge.analyzer.prediction.measurements import Measurements

RULE = CheckRule(
    "mpi-tag",
    "A message's tag passes what MPI allows.",
    "A receive names its sender, and messages keep their order, so a few fixed tags will do. "
    "Otherwise reduce the tag modulo MPI_TAG_UB.",
    32767,  # all that the standard promises
)
_NEIGHBOURS_SLOPE = 8  # a value that rises by more for each rank is no count of neighbours


def check(case: Case) -> list[Finding]:
    return breaches(case, RULE, modelled(case, RULE, of_mpi_calls(case, RULE, "tag", "the tag"), _may_rise))


def _may_rise(data: Measurements, region: int, rising: Estimate, levelling: Estimate) -> bool:
    if not rising.rises or levelling.rises:
        return True
    slope = rising.value[1] / data.at[data.ranks.name] if data.ranks else 0
    return bool(rising.exact and slope > _NEIGHBOURS_SLOPE)
