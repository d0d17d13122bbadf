"""A signed value, or an MPI count, displacement or sum, leaves 32 bits."""

from __future__ import annotations

from scalejudge.analyzer.checks.common.limits import breaches
from scalejudge.analyzer.checks.common.peaks import modelled, of_mpi_calls, over_ranks
from scalejudge.analyzer.checks.common.rules import Case, CheckRule
from scalejudge.analyzer.data.findings import Finding
from scalejudge.analyzer.data.limits import LARGEST_INT
from scalejudge.analyzer.modeling.estimates import Estimate
from scalejudge.analyzer.prediction.measurements import Measurements

RULE = CheckRule(
    "integer-overflow",
    "A signed value, or an MPI count, displacement or sum, leaves 32 bits.",
    "Work it out in 64 bits from the first operand on, with an MPI datatype to match. "
    "For a count or displacement, use a larger datatype or send it in parts.",
    LARGEST_INT,
)


def check(case: Case) -> list[Finding]:
    counts = of_mpi_calls(case, RULE, "count", "the count")
    sums = [
        *of_mpi_calls(case, RULE, "displacement", "the largest displacement"),
        *of_mpi_calls(case, RULE, "sum", "the reduced sum"),
    ]
    measured = [*modelled(case, RULE, counts, _with_bytes), *modelled(case, RULE, sums, over_ranks)]
    return breaches(case, RULE, measured, either_sign=True)


def _with_bytes(data: Measurements, region: int, rising: Estimate, levelling: Estimate) -> bool:
    moved = data.estimate("bytes", region)
    return not rising.rises or (levelling.rises and moved is not None and moved.rises)
