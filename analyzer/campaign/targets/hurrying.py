"""Chooses the loops in which a rank's time ran out, to be cut short in a further run."""

from __future__ import annotations

from scalejudge.analyzer.campaign.targets.outcome import Outcome

_UNDER_WAY = 3  # trips, after which a loop's body is taken to be short enough


def loops_to_hurry(outcome: Outcome) -> set[int]:
    """As the numbers of their flags among the blocks.

    Of each rank, the innermost nest that it entered just once.
    """
    flags = [(number, block) for number, block in enumerate(outcome.blocks) if block.loop]
    chosen = set()
    for ending in (each for each in outcome.endings.values() if each.is_out_of_time):
        counts = outcome.counts[ending.rank]
        for site in reversed(ending.stack):
            around = (
                (number, *(counts[number + offset] for offset in block.loop[:2]))
                for number, block in flags
                if block.loop
                and block.file == site.file
                and block.loop.first_line <= site.line <= block.loop.last_line
            )
            # The outermost comes first.
            nest = [(number, tests, trips) for number, tests, trips in around if tests > trips]
            if nest and nest[0][1] - nest[0][2] == 1:
                depth = next((at for at, (_, _, trips) in enumerate(nest) if trips >= _UNDER_WAY), len(nest))
                chosen |= {number for number, _, _ in nest[: depth + 1]}
                break
    return chosen
