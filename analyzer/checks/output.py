"""Every rank prints. The launcher passes all of that through one process."""

from __future__ import annotations

import re
from collections.abc import Iterator

from scalejudge.analyzer.checks.common.limits import breaches
from scalejudge.analyzer.checks.common.peaks import (
    Peak,
    first_call,
    modelled,
    over_ranks,
    regions_with,
    runs_of,
    series,
)
from scalejudge.analyzer.checks.common.rules import Case, CheckRule
from scalejudge.analyzer.data.findings import Finding
from scalejudge.analyzer.prediction.measurements import Measurements

RULE = CheckRule(
    "output",
    "More ranks print than the launcher can pass on.",
    "Print from one rank, after a reduction if need be. Keep each rank's lines for a debugging option.",
    limit=10000,
)
_PRINTS = re.compile(r"^(__)?v?f?printf|^f?put[sc]|^_ZNSols|^_ZStls|^_FortranAioBeginExternal\w+Output")


def check(case: Case) -> list[Finding]:
    data = runs_of(case)
    return breaches(case, RULE, modelled(case, RULE, _printing(case, data) if data else (), over_ranks))


def _printing(case: Case, data: Measurements) -> Iterator[Peak]:
    for region in regions_with(data, "prints"):
        here = data.regions[region]
        # Each rank keeps the last of its lines that printed, and rank 0 may have further ones.
        line = int(series(data, "print_line", region, "least").max())
        site = here.site._replace(line=line) if line else first_call(case, here, _PRINTS)
        yield Peak("the number of ranks that print", region, series(data, "prints", region, "total"), site)
