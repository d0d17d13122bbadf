"""Moves block counts to where they cost least, without changing their sum.

Blocks that run equally often share one addition. What every visit and every trip runs anyway is not added at
all: the runtime works it out from the visits and the trips. A plain loop nest then counts only its trips.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from scalejudge.instrument.interface import WITH_NOTHING, WITH_VISITS, Implied
from scalejudge.passes.counted_loops import fixed_trips
from scalejudge.passes.loops import (
    NaturalLoop,
    immediate_dominators,
    predecessors_of,
    reachable_blocks,
    reverse_postorder,
)
from scalejudge.passes.structure import Shape, tests_last


def _returns(shape: Shape, block: int) -> bool:
    return shape.function.blocks[block].instructions[-1].startswith("  ret ")


def path_weight(
    shape: Shape, weights: list[int], choose: Callable[[Iterable[int]], int], loop: NaturalLoop | None = None
) -> int:
    """Of the lightest or heaviest way through a function, or once round a loop."""
    if len(weights) == 1:
        return weights[0]
    start, successors = loop.header if loop else 0, shape.function.successors
    inside = {n: [t for t in successors[n] if t in loop.blocks] for n in loop.blocks} if loop else None
    before, through = {start: 0}, {}
    for block in reverse_postorder(inside or successors, start):
        through[block] = before[block] + weights[block]
        for target in successors[block]:
            before[target] = choose((before.get(target, through[block]), through[block]))
    ends = loop.latches if loop else [number for number in through if _returns(shape, number)]
    return choose([through[end] for end in ends] or [0])


class Weights:
    """`escaping` are the blocks with a call that may not return. At such a call the counts must be whole."""

    def __init__(self, shape: Shape, weights: list[int], escaping: set[int]) -> None:
        self._shape, self._successors, self._escaping = shape, shape.function.successors, escaping
        self._predecessors, self.at_block = shape.function.predecessors, weights
        loops = shape.forest.loops
        self.on_entering = [0] * len(loops)  # where no single block leads into the loop
        self.loops = [Implied(0, WITH_NOTHING)] * len(loops)
        self.per_entry = [0] * len(loops)  # of a loop whose entries are counted anyway
        self.per_visit = 0
        if shape.forest.irreducible:
            return
        self._innermost = {block: loop for loop in loops for block in loop.blocks}
        self._counted_entries: dict[int, int] = {}  # by the one block before it, such a loop's number
        for number, loop in reversed(list(enumerate(loops))):
            if escaping.isdisjoint(loop.blocks):
                self._clear_one_arm_of_each_branch(loop)
                self._gather_in_header(number, loop)
        returns = [number for number in range(1, len(weights)) if _returns(shape, number)]
        if returns and not escaping and all(number in self._dominator for number in returns):
            self._move(
                [block for block in self._above_all(returns) if block and block not in self._innermost], 0
            )
        if shape.role == "region":
            self.per_visit = path_weight(shape, weights, min)
            weights[0] -= self.per_visit

    @cached_property
    def _dominator(self) -> dict[int, int]:
        return immediate_dominators(self._successors)

    def _above_all(self, blocks: list[int]) -> list[int]:
        """The blocks that dominate each of these, from the entry down."""
        chain = [blocks[0]]
        while chain[-1]:
            chain.append(self._dominator[chain[-1]])
        chain.reverse()
        joins = {
            block: depth for depth, block in enumerate(chain)
        }  # where a block's own chain meets this one
        lowest = len(chain) - 1
        for block in blocks:
            walked = []
            while block not in joins:
                walked.append(block)
                block = self._dominator[block]
            joins.update(dict.fromkeys(walked, joins[block]))
            lowest = min(lowest, joins[block])
        return chain[: lowest + 1]

    @cached_property
    def _always_reached(self) -> set[int]:
        """Before the function returns, or makes a call that may not."""
        ends = [n for n in self._dominator if n in self._escaping or _returns(self._shape, n)]
        return set(self._above_all(ends) if ends else self._dominator)

    def _dominating(self, block: int, loop: NaturalLoop) -> Iterator[int]:
        """Those of the loop itself that every way to the block passes, without its header."""
        while block != loop.header:
            if self._innermost.get(block) is loop:
                yield block
            block = self._dominator[block]

    def _move(self, blocks: Iterable[int], to: int) -> int:
        moved = 0
        for block in blocks:
            moved += self.at_block[block]
            self.at_block[block] = 0
        self.at_block[to] += moved
        return moved

    def _exiting(self, loop: NaturalLoop) -> list[int]:
        return [block for block in loop.blocks if not loop.blocks.issuperset(self._successors[block])]

    def _may_leave_from(self, loop: NaturalLoop) -> set[int]:
        """The blocks after which the loop may end before it comes round again."""
        starts = (block for block in self._exiting(loop) if block != loop.header)
        return set().union(*(reachable_blocks(self._predecessors, block, {loop.header}) for block in starts))

    def _equals(self, loop: NaturalLoop) -> dict[int, int]:
        """For each of the loop's own blocks, the first one that runs just as often."""
        numbers = [-1, *loop.blocks]  # the first stands for the end of a trip
        local = {block: at for at, block in enumerate(numbers)} | {loop.header: 0}
        forwards = [[], *([local.get(t, 0) for t in self._successors[block]] for block in numbers[1:])]
        following = immediate_dominators(predecessors_of(forwards))
        first: dict[int, int] = {}
        inside = {n: [t for t in self._successors[n] if t in loop.blocks] for n in loop.blocks}
        own = [block for block in reverse_postorder(inside, loop.header) if self._innermost[block] is loop]
        for block in own:
            first.setdefault(block, block)
            at = following.get(local[block], 0)
            while at and self._innermost[numbers[at]] is not loop:
                at = following[at]
            above = numbers[at] if at else loop.header
            while above not in (block, loop.header):
                above = self._dominator[above]
            if at and above == block:
                first[numbers[at]] = first[block]
        return {block: first[block] for block in own}

    def _clear_one_arm_of_each_branch(self, loop: NaturalLoop) -> None:
        """What an arm adds is added before the branch, and taken off the other arms.

        An arm that enters an inner loop needs no addition of its own, since those entries are counted.
        """
        if sum(len(self._successors[block]) > 1 for block in loop.blocks) < 2:
            return
        first = self._equals(loop)
        free = {
            first[block]: self._counted_entries[block] for block in first if block in self._counted_entries
        }
        for block in reversed(first):
            arms = self._successors[block]
            if len(arms) > 1 and all(
                first.get(a) == a != loop.header and len(self._predecessors[a]) == 1 for a in arms
            ):
                common = min((self.at_block[arm] for arm in arms if arm not in free), default=0)
                for arm in arms:
                    self.at_block[arm] -= common
                self.at_block[block] += common
            if first[block] != block:
                self._move([block], first[block])
        for block, number in free.items():
            self.per_entry[number], self.at_block[block] = self.at_block[block], 0

    def _gather_in_header(self, number: int, loop: NaturalLoop) -> None:
        """A loop that tests first passes its header once for each trip, and once more for each entry."""
        shape, tests_first = self._shape, not tests_last(loop, self._successors, self._shape)
        always = set(self._dominating(loop.latches[0], loop)) if len(loop.latches) == 1 else set()
        on_entering = 0
        if tests_first:
            on_entering -= self._move(always - self._may_leave_from(loop), loop.header)
        elif self._exiting(loop) == list(loop.latches):
            self._move(always, loop.header)
        if shape.role in ("region", "part"):
            per_trip = path_weight(shape, self.at_block, min, loop)
            self.at_block[loop.header] -= per_trip
            on_entering += per_trip if tests_first else 0
            self.loops[number] = Implied(
                per_trip, self._entered_with(loop), fixed_trips(shape.function, loop) or 0
            )
        sources = [source for source in self._predecessors[loop.header] if source not in loop.blocks]
        if len(sources) == 1 and len(self._successors[sources[0]]) == 1 and sources[0] not in self._escaping:
            self.at_block[sources[0]] += on_entering
            if shape.role in ("region", "part") and self.loops[number].entered_with == WITH_NOTHING:
                self._counted_entries[sources[0]] = number
        else:
            self.on_entering[number] = on_entering

    def _entered_with(self, loop: NaturalLoop) -> int:
        """Whether the loop is entered exactly once for each visit, or for each trip of the loop around it."""
        shape = self._shape
        if loop.parent is None:
            return (
                WITH_VISITS if loop.header in self._always_reached and shape.role != "part" else WITH_NOTHING
            )
        outer = shape.forest.loops[loop.parent]
        if len(outer.latches) > 1 or not self._escaping.isdisjoint(outer.blocks):
            return WITH_NOTHING
        block = outer.latches[0]
        while block not in (loop.header, outer.header):
            block = self._dominator[block]
        if tests_last(outer, self._successors, shape):
            is_once = self._exiting(outer) == list(outer.latches)
        else:
            is_once = loop.header not in self._may_leave_from(outer)
        return shape.first_loop + loop.parent if is_once and block == loop.header else WITH_NOTHING
