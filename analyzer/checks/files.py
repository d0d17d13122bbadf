"""Every rank opens or looks up one path, or makes files of its own, outside MPI-IO."""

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
    "files",
    "More ranks open or look up one path, or make files of their own, than a file system's"
    " metadata server takes.",
    "Let one rank read or make the folder, and broadcast. Write one file with MPI-IO, or one for each node.",
    10000,
)
_OPENS = re.compile(
    r"^(f?open(64)?|freopen|creat|_FortranAioSetFile)$|basic_(filebuf|[io]?fstream)I.*Openmode$"
    r"|^(l?stat(64)?|access|mkdir|opendir|_FortranAioBeginInquireFile)$|^_ZNSt10filesystem"
)


def check(case: Case) -> list[Finding]:
    data = runs_of(case)
    return breaches(case, RULE, modelled(case, RULE, _opened(case, data) if data else (), over_ranks))


def _opened(case: Case, data: Measurements) -> Iterator[Peak]:
    for opened, path in (("reads", "path_read"), ("writes", "path_written")):
        for region in regions_with(data, opened):
            ranks, site = (
                series(data, opened, region, "total"),
                first_call(case, data.regions[region], _OPENS),
            )
            # A rank's largest hash stands for its path, so the sum shows whether all had the same.
            is_one_path = (series(data, path, region, "total") == ranks * series(data, path, region)).all()
            if is_one_path and (opened == "reads" or (ranks > 1).any()):
                yield Peak("the number of ranks that open or look up one path", region, ranks, site)
            elif opened == "writes":
                files = series(data, "files_written", region, "total")
                yield Peak("the number of files that the job opens or creates", region, files, site)
