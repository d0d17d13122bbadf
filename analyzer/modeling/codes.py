"""The basis for times: factors `x**i * log2(x)**j`, and how usual each is.

A factor is a small integer code, so that thousands of hypotheses fit in one array. Codes never leave this
package. Costs are in nats: minus the logarithm of a prior probability.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.normal_form import (
    HIGHEST_POWER,
    LOG_POWERS,
    LOWEST_POWER,
    STEPS,
    PmnfFactor,
    normal_factor,
)

TermCodes = tuple[int, ...]  # one code for each parameter

CODES = ((HIGHEST_POWER - LOWEST_POWER) * STEPS + 1) * LOG_POWERS


def code_of(power: float, log: int = 0) -> int:
    factor = normal_factor(power, log)
    assert factor is not None
    steps = round((factor.power - LOWEST_POWER) * STEPS)
    return steps * LOG_POWERS + log


UNIT = code_of(0)
_ALL = np.arange(CODES)
_POWER = (_ALL // LOG_POWERS + LOWEST_POWER * STEPS) / STEPS
_LOG = _ALL % LOG_POWERS


@cache
def decode(code: int) -> PmnfFactor:
    return PmnfFactor(float(_POWER[code]), int(_LOG[code]))


def factor_values(x: Array) -> Array:
    """Codes by values of `x`; not finite where a factor is undefined."""
    with np.errstate(all="ignore"):
        values: Array = x ** _POWER[:, None] * np.log2(x) ** _LOG[:, None]
    return values


_POWER_COSTS = {
    0: 0.0, 1: 1.0, 2: 1.5, 3: 2.0, -1: 1.7, 1 / 2: 2.3, 3 / 2: 2.7,
    1 / 3: 4.0, 2 / 3: 4.0, -1 / 2: 3.7, -1 / 3: 4.3, -2 / 3: 4.3, 5 / 2: 4.0, 4: 4.5, -2: 5.0,
    1 / 4: 5.0, 3 / 4: 5.0, 5 / 4: 5.0, 4 / 3: 5.0, 5 / 3: 5.0, 7 / 4: 5.0,
    9 / 4: 5.5, 7 / 3: 5.5, 8 / 3: 5.5, 11 / 4: 5.5, -3 / 2: 6.0, 7 / 2: 6.5, -3: 6.5, 5: 6.5, 6: 7.0,
}  # fmt: skip
_LOG_COSTS = (0.0, 1.3, 3.6)
UNUSUAL = 12.0


@cache
def factor_costs() -> Array:
    """By code; infinite for factors that are not searched."""
    costs = np.full(CODES, np.inf)
    for power, cost in _POWER_COSTS.items():
        for log, log_cost in enumerate(_LOG_COSTS):
            if log == 0 or 0 <= power <= 3:
                costs[code_of(power, log)] = cost + log_cost
            elif log == 1 and power >= -1:
                costs[code_of(power, log)] = cost + log_cost + 1.0  # rare, and not even monotonic
    return costs
