"""Says how much of a run lay in code without counters."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import numpy as np

from scalejudge.analyzer.data.experiment import Metric
from scalejudge.analyzer.data.program import Program
from scalejudge.analyzer.data.regions import Region
from scalejudge.passes.libraries import plain_name

OUTSIDE = "(outside all regions)"  # the runtime's name for the time of a `main` without counters
_NAMED_FILES = 3
_SLOWEST_BLOCK = 1e-7  # seconds; one that misses every cache takes about as long
_NOTABLE_SHARE = 0.05
_UNMEASURED_MPI = {
    r"(?i)@mpi_comm_spawn\w*": "the processes that it starts are not measured",
    r"@mpi_\w+_f08\w*|@MPIX_\w+_init": "such calls are not measured, and their time counts as their callers'",
}


def in_foreign_code(
    program: Program, keys: Sequence[str], time: Metric, blocks: Metric
) -> dict[int, list[str]]:
    """The regions that call foreign code and take far longer than their blocks could, with those calls."""
    assert time.mean is not None and blocks.mean is not None
    longest = int(np.nansum(time.mean, axis=0).argmax())
    seconds = np.nan_to_num(time.mean[:, longest])
    is_slow = (seconds > _SLOWEST_BLOCK * blocks.mean[:, longest]) & (
        seconds > 0.1 * _NOTABLE_SHARE * seconds.sum()
    )
    return {
        row: calls for row in np.flatnonzero(is_slow).tolist() if (calls := program.foreign_calls(keys[row]))
    }


def about_foreign_code(regions: Sequence[Region], time: Metric) -> Iterator[str]:
    assert time.mean is not None
    seconds = np.nan_to_num(time.mean[:, np.nansum(time.mean, axis=0).argmax()])
    rows = sorted(
        (row for row, region in enumerate(regions) if region.foreign_calls), key=lambda row: -seconds[row]
    )
    if rows and (share := seconds[rows].sum() / seconds.sum()) >= _NOTABLE_SHARE:
        named = (f"{regions[row].name} calls {regions[row].foreign_calls[0]}" for row in rows[:_NAMED_FILES])
        yield (
            f"up to {share:.0%} of the longest run's time lies in libraries without counters"
            f" ({'; '.join(named)}); build them with the wrapper"
        )


def about_unmeasured_mpi(program: Program) -> Iterator[str]:
    calls = {
        call[2]
        for each in program.functions.values()
        if each.function.role != "library"
        for block in each.function.blocks
        for call in block.operations
        if call[0] == "call" and isinstance(call[2], str)
    }
    for pattern, what in _UNMEASURED_MPI.items():
        if names := sorted(call[1:] for call in calls if re.fullmatch(pattern, call)):
            yield f"the program may call {plain_name(names[0])}; {what}"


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
