"""The call paths that the code can take, each with its cost over quantities."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator

from scalejudge.analyzer.data.program import Definition
from scalejudge.analyzer.data.regions import Kind
from scalejudge.analyzer.expectation.summarising.costs import Arguments, Summaries, SummarisedCost
from scalejudge.passes import libraries
from scalejudge.passes.mpi import MPI_CALLS

Keys = tuple[str, ...]


def call_paths(
    summaries: Summaries, is_wanted: Callable[[Keys], bool]
) -> Iterator[tuple[Keys, Kind, SummarisedCost | None]]:
    """The shortest first. A path that is not wanted is left out with all below it."""
    aliasing = summaries.aliasing
    first = (
        d
        for starter in aliasing.program.starters
        for d in ([starter] if starter.function.role == "region" else summaries.callees(starter))
    )
    pending: deque[tuple[Keys, Definition, Arguments]] = deque(
        ((d.function.key,), d, ()) for d in dict.fromkeys(first)
    )
    leaves: dict[Definition, dict[str, Kind]] = {}
    while pending:
        keys, definition, arguments = pending.popleft()
        if not is_wanted(keys):
            continue
        yield keys, "function", summaries.cost(definition, arguments)
        if definition not in leaves:
            leaves[definition] = dict(_leaves(summaries, definition))
        yield from (
            ((*keys, key), kind, None) for key, kind in leaves[definition].items() if is_wanted((*keys, key))
        )
        for callee in summaries.callees(definition):
            if callee.function.key not in keys:
                pending.append(
                    ((*keys, callee.function.key), callee, summaries.arguments(definition, arguments, callee))
                )


def _leaves(summaries: Summaries, region: Definition) -> Iterator[tuple[str, Kind]]:
    for member in summaries.members(region):
        for call in member.calls:
            for symbol, _ in summaries.aliasing.externals(member, call):
                length = next((each for each in call.arguments[2:3] if isinstance(each, int)), None)
                if (name := libraries.plain_name(symbol)) in MPI_CALLS:
                    yield name, "mpi"
                elif costed := libraries.costed_name(symbol, length):
                    yield costed, "library"
