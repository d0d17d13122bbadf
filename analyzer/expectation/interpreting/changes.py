"""What the body of a loop or a recursion is known to change in memory."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from scalejudge.analyzer.expectation.state.contents import UNSET, Contents, Store
from scalejudge.analyzer.expectation.state.memory import Memory
from scalejudge.analyzer.expectation.symbolic.values import Cell, Object

MAX_PASSES = 24  # over one body, until no more is found to change
Slot = int | tuple[Object, int]  # a phi's position, or a cell


@dataclass
class Changes:
    """What a body is known to change. It only grows, and is kept for the next pass."""

    cells: dict[tuple[Object, int], Cell] = field(default_factory=dict)
    erased: set[tuple[Object, int]] = field(default_factory=set)
    havocked: set[Object] = field(default_factory=set)  # their zeros and tables do not last
    written: set[Object] = field(default_factory=set)
    divergent: set[Slot] = field(default_factory=set)  # not the same on all ranks, where that matters
    signed: set[Slot] = field(default_factory=set)  # may turn negative, where that matters
    falling: set[Slot] = field(default_factory=set)  # count down past zero, and are divided
    targets: dict[Any, frozenset[Object]] = field(default_factory=dict)

    def size(self) -> int:
        kinds = self.cells, self.erased, self.havocked, self.divergent, self.signed, self.falling
        return sum(map(len, (*kinds, *self.targets.values())))

    def learn(self, before: Store, after: Store) -> None:
        for target, new in after.changes.items():
            old = before.find(target)
            if old is None or old is new:
                continue
            self.written.add(target)
            if (
                old.element
                or old.lost is UNSET
                or (old.zeros and old.zeros != new.zeros)
                or (old.tables and old.tables != new.tables)
            ):
                self.havocked.add(target)
            for offset, cell in {**old.cells, **new.cells}.items():
                was, now = (side.number_at(offset, cell.size or 4) for side in (old, new))
                is_first_set = now is not None and cell.kind == "i" and old.is_unset(offset, cell.size or 4)
                if is_first_set or (was is not None and was != now):
                    self.cells.setdefault((target, offset), cell)
                    if now is None:
                        self.erased.add((target, offset))

    def havoc(self, memory: Memory) -> None:
        for target in self.havocked:
            if (old := memory.store.find(target)) is not None:
                memory.put(target, Contents(old.cells, range(0), (), old.after_loss()))

    def erase_all(self, memory: Memory) -> None:
        for (target, offset), cell in self.cells.items():
            memory.set_cell(target, offset, cell._replace(value=None))
        self.havoc(memory)
        for target in self.written:  # new contents, so that no enclosing loop takes it for untouched
            memory.drop(target, range(0))
