"""A signed value, or an MPI count, displacement or sum, leaves 32 bits."""

from __future__ import annotations

from scalejudge.analyzer.checks.common.limits import breaches
from scalejudge.analyzer.checks.common.observed import observed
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
_PASSES = "is {value}, and passes {limit}"
_WORDINGS = {
    "add": f"the sum {_PASSES}",
    "sub": f"the difference {_PASSES}",
    "mul": f"the product {_PASSES}",
    "power": f"the power {_PASSES}",
    "shifted": f"the shifted value {_PASSES}",
    "sum": f"the sum over all ranks {_PASSES}",
    "widened": f"the unsigned product {_PASSES} before it is made wider",
    "convert": f"the number that is made an integer {_PASSES}",
    "shift": "a value is shifted by {value} bits, where its type allows {limit}",
}


def check(case: Case) -> list[Finding]:
    counts = of_mpi_calls(case, RULE, "count", "the count")
    sums = [
        *of_mpi_calls(case, RULE, "displacement", "the largest displacement"),
        *of_mpi_calls(case, RULE, "sum", "the reduced sum"),
    ]
    measured = [*modelled(case, RULE, counts, _with_bytes), *modelled(case, RULE, sums, over_ranks)]
    return [*breaches(case, RULE, measured, either_sign=True), *observed(case, RULE, _WORDINGS)]


def _with_bytes(data: Measurements, region: int, rising: Estimate, levelling: Estimate) -> bool:
    moved = data.estimate("bytes", region)
    return not rising.rises or (levelling.rises and moved is not None and moved.rises)
