"""Work that only the last rank has, such as the remainder of a division among ranks."""

from __future__ import annotations

import numpy as np

from scalejudge.analyzer.campaign.targets.outcome import Event, Outcome
from scalejudge.analyzer.data.regions import Site

_MANY_TIMES, _LEAST_BLOCKS = (
    4,
    1e6,
)  # of all that the last rank does, against another rank that came to the end
_TWICE = 2  # for one loop, in the search for the first rank count
_MOST_RELATED = 3


def _site(outcome: Outcome, index: int) -> Site:
    block = outcome.blocks[index]
    return Site(block.function, block.file, block.lines[0])


def _against(outcome: Outcome) -> tuple[int, int] | None:
    """The last rank, and the one with the least work of those that ended."""
    last = outcome.ranks - 1
    ended = [rank for rank, ending in outcome.endings.items() if ending.kind == "end" and rank != last]
    if last not in outcome.counts or not ended:
        return None
    return last, min(ended, key=lambda rank: outcome.counts[rank].sum())


def extra_work(outcome: Outcome) -> tuple[Event, int] | None:
    """With the block in which the last rank does most of it."""
    if (pair := _against(outcome)) is None:
        return None
    most, least = (outcome.counts[rank] for rank in pair)
    if most.sum() < _MANY_TIMES * least.sum() + _LEAST_BLOCKS:
        return None
    index = int((most - least).argmax())
    stack = (_site(outcome, index),)
    return Event(
        "work",
        pair[0],
        True,
        outcome.steps,
        float(most[index]),
        float(least[index]),
        str(pair[1]),
        stack,
        outcome.endings[pair[1]].seconds,
    ), index


def repeats_more(outcome: Outcome, index: int) -> bool:
    """Whether the last rank has more than twice as much of that block."""
    if (pair := _against(outcome)) is None:
        return False
    most, least = (outcome.counts[rank][index] for rank in pair)
    return bool(most > _TWICE * least)


def own_lines(outcome: Outcome) -> list[Site]:
    """Those that the last rank alone executes. A single one is where it is given its share."""
    last = outcome.ranks - 1
    others = np.sum([counts for rank, counts in outcome.counts.items() if rank != last], axis=0)
    alone = np.flatnonzero((outcome.counts[last] > 0) & (others == 0))
    return list(dict.fromkeys(_site(outcome, index) for index in alone.tolist()))[:_MOST_RELATED]
