"""What a model of time rests on. Code compares the members; their values are the report's words."""

from __future__ import annotations

from enum import Enum


class Guide(Enum):
    """The evidence without noise that gives a model its shape."""

    BLOCKS = "blocks"
    TRAFFIC = "calls and bytes"
    EXPECTATION = "the expectation"


class Basis(Enum):
    ALONE = "time alone"
    LAW = "the last times, carried on as clusters go"
    BY_MEAN = "time, shaped by its mean over ranks"
    BY_VISIT = "visits, and the time of each"
    DISTURBED = "oversubscribed runs alone"
    RESTRICTED = "time, without the parameters that cannot matter"
    GUIDED = "time, shaped by {guide}"
    GROWING_COST = "{guide}, and the growing cost of each"
    NETWORK = "calls and bytes on {network}"
    NOT_SIMULATED = "its calls and bytes on the network, since SimGrid has no tree for this operation"
    GIVEN_BLOCK_COST = "blocks, at the cost that came with the network"
    NEARBY_WORK = "the counted work around it, at its cost in the runs"
    OWN_TIMES = "its own times, since its work is not counted"
    BLOCK_COST = "blocks, at their cost in the smallest runs"

    @property
    def rests_on_time_alone(self) -> bool:
        return self in (Basis.ALONE, Basis.LAW, Basis.BY_MEAN)

    def text(self, guide: Guide | None, network: str) -> str:
        return self.value.format(guide=guide.value if guide else "", network=network)
