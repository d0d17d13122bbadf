"""Says how much of a run lay in files that were compiled without counters."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from scalejudge.analyzer.data.experiment import Metric
from scalejudge.analyzer.data.program import Program

OUTSIDE = "(outside all regions)"  # the runtime's name for the time of a `main` without counters
_NAMED_FILES = 3


def about_unseen_code(program: Program, keys: Sequence[str], time: Metric) -> Iterator[str]:
    """`keys` holds the last key of each region."""
    files = sorted(
        (module.source, module.build["unseen"]) for module in program.modules if "unseen" in module.build
    )
    if not files and OUTSIDE not in keys:
        return
    assert time.mean is not None
    is_unseen = np.array([key == OUTSIDE or key in program.unseen_functions for key in keys])
    totals = np.nansum(time.mean, axis=0)
    longest = int(totals.argmax())
    share = np.nansum(time.mean[is_unseen, longest]) / (totals[longest] or 1)
    causes = [f"{source} ({reason})" for source, reason in files[:_NAMED_FILES]] or [
        "the file that holds main"
    ]
    more = f" and {len(files) - _NAMED_FILES} more" if len(files) > _NAMED_FILES else ""
    yield (
        f"at least {share:.0%} of the longest run's time lies in code that was compiled without counters,"
        f" and has no blocks or expectation: {'; '.join(causes)}{more}"
    )
