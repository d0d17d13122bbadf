"""What is known of each object's bytes, and how that knowledge merges after a branch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from scalejudge.analyzer.expectation.symbolic import algebra, paths
from scalejudge.analyzer.expectation.symbolic.algebra import ZERO, Atom, Poly
from scalejudge.analyzer.expectation.symbolic.paths import Choice
from scalejudge.analyzer.expectation.symbolic.values import Cell, Object, merge_numbers, unknown

END = 1 << 62
_WIDEST_CELL = 16
ELEMENT = "an array element or a field that the analysis does not follow"
UNSET = "memory that nothing has set"  # no correct program reads it, so it may stand for any value


class Table(NamedTuple):
    """Elements that one loop filled with a formula of their index."""

    position: Atom
    first: Poly
    stride: int
    length: Poly
    cell: Cell


class Element(NamedTuple):
    """The fields of the one array element that was written last, at a varying offset."""

    at: Poly
    cells: dict[int, Cell]
    before: Contents  # the object before the first of these writes


@dataclass(eq=False, slots=True)
class Contents:
    """Never changed once it is made. Freezing it would double the time that making one takes."""

    cells: dict[int, Cell] = field(default_factory=dict)
    zeros: range = range(0)  # offsets that are zero unless a cell says otherwise
    tables: tuple[Table, ...] = ()
    lost: str = ELEMENT  # why the rest is unknown
    element: Element | None = None

    def overlapping(self, start: int, stop: int) -> list[int]:
        cells = self.cells
        near = cells if stop - start > len(cells) - _WIDEST_CELL else range(start - _WIDEST_CELL + 1, stop)
        return [at for at in near if at < stop and at in cells and at + (cells[at].size or 4) > start]

    def number_at(self, offset: int, size: int) -> Poly | None:
        cell = self.cells.get(offset)
        if cell is not None and cell.size in (size, 0):
            return cell.value
        if cell is not None and (cell.size, cell.kind, size) == (8, "i", 4):  # the low half
            return cell.value
        is_zero = offset in self.zeros and offset + size - 1 in self.zeros
        return ZERO if is_zero and not self.overlapping(offset, offset + size) else None

    def look_up(self, offset: Poly, size: int, kind: str, missing: Poly) -> Poly:
        """What the last element or a table says of an offset that has no cell."""
        shift = offset.terms.get((), 0)
        if self.element and self.element.at == offset - shift:
            cell = self.element.cells.get(int(shift))
            return (cell.value if cell and cell[:2] == (size, kind) else None) or missing
        for table in self.tables:
            index = (offset - table.first) / table.stride
            if (
                table.cell[:2] == (size, kind)
                and table.cell.value
                and isinstance(index.terms.get((), 0), int)
            ):
                filled = algebra.at_least_zero(index) * algebra.at_least_zero(table.length - index - 1)
                if not all(isinstance(coefficient, int) for coefficient in index.terms.values()):
                    filled = filled * algebra.is_zero(algebra.frac(index))
                return algebra.select(filled, table.cell.value.substitute({table.position: index}), missing)
        return missing

    def is_unset(self, offset: int, size: int) -> bool:
        return self.lost is UNSET and not self.overlapping(offset, offset + size)

    def after_loss(self, reason: str | None = None) -> str:
        return reason or (ELEMENT if self.lost is UNSET else self.lost)

    def same_as(self, other: Contents) -> bool:
        known = [
            (side.cells, side.zeros, side.tables, side.element, side.lost is UNSET) for side in (self, other)
        ]
        return self is other or known[0] == known[1]


EMPTY, FRESH = Contents(), Contents(lost=UNSET)


class Store:
    """The objects that one call or loop has changed, over those that it found."""

    __slots__ = ("base", "changes", "reads")

    def __init__(self, base: Store | None, changes: dict[Object, Contents] | None = None) -> None:
        self.base, self.changes = base, {} if changes is None else changes
        self.reads: dict[Object, Contents | None] | None = None  # where set, records what passes through

    def find(self, target: Object) -> Contents | None:
        store: Store | None = self
        recorders = []
        found: Contents | None = target.contents
        while store is not None:
            if target in store.changes:
                found = store.changes[target]
                break
            if store.reads is not None:
                recorders.append(store.reads)
            store = store.base
        for reads in recorders:
            reads[target] = found
        return found

    def fork(self) -> Store:
        return Store(self.base, dict(self.changes))


age: Callable[[Object], int] = attrgetter("serial")


def join_stores(choice: Choice, stores: Sequence[Store]) -> Store:
    """The stores share their base."""
    first = stores[0]
    differing = {
        target for other in stores[1:] for target, _ in first.changes.items() ^ other.changes.items()
    }
    joined = Store(first.base, dict(first.changes))
    for target in sorted(differing, key=age):
        merged = paths.choose(choice, [store.find(target) for store in stores], _merge_contents)
        if merged is not None:
            joined.changes[target] = merged
    return joined


def _merge_contents(condition: Poly, taken: Contents | None, other: Contents | None) -> Contents | None:
    if taken is None or other is None:  # the object exists on one side only
        return taken or other
    zeros = taken.zeros if taken.zeros == other.zeros else range(0)
    cells = {}
    for offset, cell in {**other.cells, **taken.cells}.items():
        if taken.cells.get(offset) is other.cells.get(offset):
            cells[offset] = cell
            continue
        a, b = (side.number_at(offset, cell.size or 4) for side in (taken, other))
        if cell.kind != "f" and any(side.is_unset(offset, cell.size or 4) for side in (taken, other)):
            cells[offset] = cell
            continue
        if (a is None) != (b is None) and cell.kind == "i" and condition.has(algebra.RANK):
            a, b = (
                a or unknown(other.after_loss()),
                b or unknown(other.after_loss()),
            )  # a broadcast may yet settle it
        value = None if a is None or b is None else a if a == b else merge_numbers(condition, a, b)
        if value is not None or zeros or taken.lost is UNSET:
            cells[offset] = cell._replace(value=value)
    tables = taken.tables if taken.tables == other.tables else ()
    lost = (
        other.lost
        if taken.lost is UNSET or (taken.lost == ELEMENT and other.lost is not UNSET)
        else taken.lost
    )
    return Contents(cells, zeros, tables, lost, _merge_elements(condition, taken.element, other.element))


def _merge_elements(condition: Poly, taken: Element | None, other: Element | None) -> Element | None:
    if taken is None or other is None or taken.at != other.at or taken.before is not other.before:
        return None
    cells = {
        at: cell if cell == twin else cell._replace(value=merge_numbers(condition, cell.value, twin.value))
        for at, cell in taken.cells.items()
        if (twin := other.cells.get(at)) and twin.size == cell.size and cell.value and twin.value
    }
    return taken._replace(cells=cells) if cells.keys() == taken.cells.keys() == other.cells.keys() else None
