"""A tag passes what MPI allows."""

from __future__ import annotations

from dataclasses import replace

from scalejudge.analyzer.checks.common.limits import breaches
from scalejudge.analyzer.checks.common.observed import observed
from scalejudge.analyzer.checks.common.peaks import modelled, of_mpi_calls
from scalejudge.analyzer.checks.common.rules import Case, CheckRule
from scalejudge.analyzer.data.findings import Finding
from scalejudge.analyzer.data.limits import Obligation
from scalejudge.analyzer.modeling.estimates import Estimate
from scalejudge.analyzer.prediction.measurements import Measurements

RULE = CheckRule(
    "mpi-tag",
    "A message's tag passes what MPI allows.",
    "A receive names its sender, and messages keep their order, so a few fixed tags will do. "
    "Otherwise reduce the tag modulo MPI_TAG_UB.",
    524287,  # the least bound of a real MPI that we know: Intel MPI's, over mlx
)
_PROMISED = 32767  # by the standard
_WORDINGS = {"tag": "the tag is {value}, and passes {limit}"}
_NEIGHBOURS_SLOPE = 8  # a value that rises by more for each rank is no count of neighbours


def check(case: Case) -> list[Finding]:
    measured = list(modelled(case, RULE, of_mpi_calls(case, RULE, "tag", "the tag"), _may_rise))
    found = [*breaches(case, RULE, measured), *observed(case, RULE, _WORDINGS)]
    if RULE.name not in case.allowances.limits:
        places = {each.site for each in found}
        unportable = breaches(case, replace(RULE, limit=_PROMISED), measured, _beyond_the_standard)
        found += [each.as_note() for each in unportable if each.site not in places]
    return found


def _beyond_the_standard(obligation: Obligation, limit: float) -> str:
    return f"{obligation.what} is {obligation.expr}, and passes the {limit:,.0f} that the standard promises"


def _may_rise(data: Measurements, region: int, rising: Estimate, levelling: Estimate) -> bool:
    if not rising.rises or levelling.rises:
        return True
    slope = rising.value[1] / data.at[data.ranks.name] if data.ranks else 0
    return bool(rising.exact and slope > _NEIGHBOURS_SLOPE)
