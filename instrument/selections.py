"""Finds the blocks that are only part of an expression, and so are not counted on their own.

The optimiser turns them into a few instructions without a branch, or into one test. A counter in each would
keep the branches, and cost a tight loop up to half its speed again.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator

from scalejudge.passes.text import IrCall, IrFunction

_MOST_INSTRUCTIONS = 16


class Selections:
    def __init__(self, function: IrFunction, is_arithmetic: Callable[[IrCall], bool]) -> None:
        self._blocks, self._successors, self._is_arithmetic = (
            function.blocks,
            function.successors,
            is_arithmetic,
        )
        self._entered = Counter(target for targets in self._successors for target in targets)

    def _is_short(self, number: int) -> bool:
        block = self._blocks[number]
        is_small = self._entered[number] == 1 and len(block.instructions) <= _MOST_INSTRUCTIONS
        return (
            is_small
            and block.instructions[-1].startswith("  br ")
            and all(map(self._is_arithmetic, block.calls.values()))
        )

    def choices_of_value(self) -> Iterator[tuple[int, list[int]]]:
        """The test and the arms of the like of `if (x < cutoff) x = 0`, on reals."""
        successors = self._successors
        for number, block in enumerate(self._blocks):
            if len(successors[number]) == 2 and " = fcmp " in block.instructions[-2:][0]:
                arms = [t for t in successors[number] if len(successors[t]) == 1 and self._is_short(t)]
                if arms and len({successors[t][0] if t in arms else t for t in successors[number]}) == 1:
                    yield number, arms

    def later_operands(self) -> Iterator[int]:
        """Of `&&` and `||`: each stores nothing, and may go on where the operand before it does."""
        targets = [set(listed) for listed in self._successors]
        for number in reversed(range(len(targets))):
            while len(targets[number]) == 2:
                operand = next(
                    (
                        t
                        for t in sorted(targets[number])
                        if t > number and self._is_operand(t, targets[t] & targets[number])
                    ),
                    None,
                )
                if operand is None:
                    break
                targets[number] = targets[number] - {operand} | targets[operand]
                yield operand

    def _is_operand(self, number: int, shared_targets: set[int]) -> bool:
        if not shared_targets or not self._is_short(number):
            return False
        texts, following = self._blocks[number].instructions, self._successors[number]
        gives_truth = len(following) == 2 or " = phi i1 " in self._blocks[following[0]].instructions[0]
        return gives_truth and not any(text.startswith("  store ") for text in texts)
