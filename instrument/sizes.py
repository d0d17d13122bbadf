"""Keeps the largest value of each size (`passes/sizes.py`) in the node of the call path.

Inside a loop nest a size waits in a local, so that the nest gains no store.
"""

from __future__ import annotations

from collections import defaultdict

from scalejudge.instrument.interface import FIRST_LOOP, Interface
from scalejudge.passes.sizes import Instruction, RecordedSize
from scalejudge.passes.structure import Shape

_UNSEEN = -(1 << 63)


class SizeRecording:
    """The instructions to add to one function."""

    def __init__(self, shape: Shape, owner: Shape, interface: Interface, node: str) -> None:
        self._successors, self._word, self._node = shape.function.successors, interface.word, node
        self._end_of_first_block = Instruction(0, len(shape.function.blocks[0].instructions) - 1)
        self.allocations: list[str] = []
        self.before: dict[Instruction, list[str]] = defaultdict(list)
        self.at_start: dict[int, list[str]] = defaultdict(list)  # by block
        members = [owner, *owner.parts]
        earlier = sum(len(member.sizes) for member in members[: members.index(shape)])
        for number, size in enumerate(shape.sizes):
            self._add(size, f"%sj.size.{number}", FIRST_LOOP + 2 * owner.region_loops + earlier + number)

    def _add(self, size: RecordedSize, name: str, word: int) -> None:
        # The first block may use a size before its allocations end, where the node is not found yet.
        lines = self.before[size.before if size.before.block else self._end_of_first_block]
        lines.append(
            f"  {name} = {'sext' if size.kind == 'i32' else 'bitcast'} {size.kind} {size.operand} to i64"
        )
        if size.nest is None:
            lines += self._into_node(name, word)
            return
        kept = last = self._local(f"{name}.last")
        lines.append(f"  store i64 {name}, {self._word} {last}, align 8")
        if size.differs_for is not None:
            kept = self._local(f"{name}.most")
            for after in size.differs_for.exits(self._successors):
                read = f"{name}.each.{after}"
                self.at_start[after] += [self._load(read, last), *self._raise(kept, read)]
        for after in size.nest.exits(self._successors):
            read = f"{name}.after.{after}"
            self.at_start[after] += [self._load(read, kept), *self._into_node(read, word)]

    def _local(self, name: str) -> str:
        self.allocations += [
            f"  {name} = alloca i64, align 8",
            f"  store i64 {_UNSEEN}, {self._word} {name}, align 8",
        ]
        return name

    def _load(self, name: str, address: str) -> str:
        return f"  {name} = load i64, {self._word} {address}, align 8"

    def _raise(self, local: str, value: str) -> list[str]:
        return [
            self._load(f"{value}.old", local),
            f"  {value}.more = icmp sgt i64 {value}, {value}.old",
            f"  {value}.new = select i1 {value}.more, i64 {value}, i64 {value}.old",
            f"  store i64 {value}.new, {self._word} {local}, align 8",
        ]

    def _into_node(self, value: str, word: int) -> list[str]:
        """Most visits bring no larger size, and then this is one comparison."""
        return [
            f"  {value}.at = getelementptr inbounds i64, {self._word} {self._node}, i64 {word}",
            f"  call void @sj.raise({self._word} {value}.at, i64 {value})",
        ]
