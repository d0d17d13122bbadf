"""Every integer that was ever stored in an object, whatever the order. It bounds a load that is not exact."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from scalejudge.analyzer.expectation.symbolic.algebra import Atom, Poly

MAX_WRITES = 200


def _lattice(offset: Poly | None) -> tuple[int, int]:
    """The offset is the first number, plus a multiple of the second."""
    if offset is None or not all(isinstance(coefficient, int) for coefficient in offset.terms.values()):
        return 0, 1
    stride = math.gcd(*(int(coefficient) for monomial, coefficient in offset.terms.items() if monomial))
    phase = int(offset.terms.get((), 0))
    return phase % stride if stride else phase, stride


class Cell(NamedTuple):
    size: int  # 0: as long as the next load says
    kind: str
    value: Poly | None


class Read(NamedTuple):
    targets: frozenset[Any]  # of objects
    size: int
    offset: Poly | None
    age: object  # two reads with the same one saw the same contents

    @property
    def phase(self) -> int:
        return _lattice(self.offset)[0]

    @property
    def stride(self) -> int:
        return _lattice(self.offset)[1]

    def overlaps(self, phase: int, stride: int) -> bool:
        common = math.gcd(stride, self.stride)
        return (phase - self.phase) % common == 0 if common else phase == self.phase


class Enclosing(Protocol):
    """A loop, as far as it bounds what is written in it."""

    counter: Atom
    closed_forms: dict[Atom, Poly]
    most: Poly | None
    start: int
    is_superseded: bool


class Write(NamedTuple):
    offset: Poly | None
    size: int
    value: Poly
    loops: tuple[Enclosing, ...]  # around it

    @property
    def is_superseded(self) -> bool:
        return self.value.constant is None and any(loop.is_superseded for loop in self.loops)


class History:
    __slots__ = ("_losses", "_writes")

    def __init__(self) -> None:
        self._writes: dict[Write, None] = {}
        self._losses: dict[Any, tuple[range, Callable[[Cell], bool]]] = {}

    def note(self, write: Write) -> None:
        if len(self._writes) >= MAX_WRITES // 2 and None in self._losses:
            return
        if len(self._writes) >= MAX_WRITES - 1:
            self._writes = {old: None for old in self._writes if not old.is_superseded}
        self._writes[
            write._replace(loops=())
            if write.value.constant is not None and not (write.offset and write.offset.atoms)
            else write
        ] = None
        if len(self._writes) >= MAX_WRITES:
            self.lose()

    def lose(self, span: range | None = None, affects: Callable[[Cell], bool] = lambda cell: True) -> None:
        """Something was written here that is not known."""
        self._losses[span and (span, affects.__code__)] = span or range(1 << 62), affects

    def writes_to(self, read: Read) -> list[Write] | None:
        exact = read.offset.constant if read.offset is not None else None
        for span, affects in self._losses.values():
            is_near = not isinstance(exact, int) or (exact < span.stop and span.start < exact + read.size)
            if is_near and affects(Cell(read.size, "i", None)):
                return None
        found = [write for write in self._writes if read.overlaps(*_lattice(write.offset))]
        return (
            None
            if any(write.size != read.size and write.offset is not None for write in found)
            else [w for w in found if w.size == read.size]
        )
