"""Says how much of a run lay in code without counters."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.experiment import Metric, Run
from scalejudge.analyzer.data.program import Program
from scalejudge.analyzer.data.regions import Region
from scalejudge.analyzer.data.thresholds import SLOWEST_BLOCK
from scalejudge.analyzer.support.phrases import short
from scalejudge.passes.libraries import plain_name

OUTSIDE = "(outside all regions)"  # the runtime's name for the time of a `main` without counters
_NAMED_FILES = 3
_NOTABLE_SHARE = 0.05
_UNMEASURED_MPI = {
    r"(?i)@mpi_comm_spawn\w*": "the processes that it starts are not measured",
    r"@mpi_\w+_f08\w*|@MPIX_\w+_init": "such calls are not measured, and their time counts as their callers'",
}


def telling_run(runs: Sequence[Run], time: Metric) -> int:
    """The longest of those with a core for each rank. In the others, ranks mostly wait for their turn."""
    assert time.mean is not None
    totals = np.nansum(time.mean, axis=0)
    return max(range(len(runs)), key=lambda run: (not runs[run].oversubscribed, totals[run]))


def in_foreign_code(
    program: Program, keys: Sequence[str], seconds: Array, blocks: Array
) -> dict[int, list[str]]:
    """The regions that take far longer than their blocks could, with their foreign calls that are no regions.

    Such a call is made from inline code, or by a program that was built before libraries were regions.
    """
    is_slow = (seconds > SLOWEST_BLOCK * blocks) & (seconds > 0.1 * _NOTABLE_SHARE * seconds.sum())
    timed = {*keys, *program.unseen_functions}
    found = {
        row: [call for call in program.foreign_calls(keys[row]) if call not in timed]
        for row in np.flatnonzero(is_slow).tolist()
    }
    return {row: calls for row, calls in found.items() if calls}


def about_foreign_code(regions: Sequence[Region], seconds: Array) -> Iterator[str]:
    rows = sorted(
        (row for row, region in enumerate(regions) if region.foreign_calls), key=lambda row: -seconds[row]
    )
    if rows and (share := seconds[rows].sum() / seconds.sum()) >= _NOTABLE_SHARE:
        named = (f"{regions[row].name} calls {regions[row].foreign_calls[0]}" for row in rows[:_NAMED_FILES])
        yield (
            f"up to {share:.0%} of the longest run's time lies in libraries without counters"
            f" ({'; '.join(named)}); build them with the wrapper"
        )


def about_libraries(
    program: Program, keys: Sequence[str], regions: Sequence[Region], seconds: Array
) -> Iterator[str]:
    by_name, key_of = Counter[str](), {region.id: key for key, region in zip(keys, regions, strict=True)}
    for key, region, spent in zip(keys, regions, seconds.tolist(), strict=True):
        caller = key_of.get(region.parent or "") if region.kind == "library" else None
        if caller and key in program.foreign_calls(caller) and key not in program.unseen_functions:
            by_name[short(region.name)] += spent
    if (share := sum(by_name.values()) / (seconds.sum() or 1)) >= _NOTABLE_SHARE:
        yield (
            f"{share:.0%} of the longest run's time lies in libraries that the wrapper never saw"
            f" ({', '.join(name for name, _ in by_name.most_common(_NAMED_FILES))}); their loops"
            " are not counted,"
            " so work in them that grows with p may be missed"
        )


def about_unmeasured_mpi(program: Program) -> Iterator[str]:
    calls = {
        call.target
        for each in program.functions.values()
        if each.function.role != "library"
        for block in each.function.blocks
        for call in block.calls
        if isinstance(call.target, str)
    }
    for pattern, what in _UNMEASURED_MPI.items():
        if names := sorted(call[1:] for call in calls if re.fullmatch(pattern, call)):
            yield f"the program may call {plain_name(names[0])}; {what}"


def about_unseen_code(program: Program, keys: Sequence[str], seconds: Array) -> Iterator[str]:
    """`keys` holds the last key of each region."""
    files = sorted(
        (module.source, module.build["unseen"]) for module in program.modules if "unseen" in module.build
    )
    if not files and OUTSIDE not in keys:
        return
    is_unseen = np.array([key == OUTSIDE or key in program.unseen_functions for key in keys])
    share = seconds[is_unseen].sum() / (seconds.sum() or 1)
    causes = [f"{source} ({reason})" for source, reason in files[:_NAMED_FILES]] or [
        "the file that holds main"
    ]
    more = f" and {len(files) - _NAMED_FILES} more" if len(files) > _NAMED_FILES else ""
    yield (
        f"at least {share:.0%} of the longest run's time lies in code that was compiled without counters,"
        f" and has no blocks or expectation: {'; '.join(causes)}{more}"
    )
