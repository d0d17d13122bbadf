"""Symbolic memory: cells at known offsets are exact, and any other write forgets what it may touch.

Types tell what that is: storing an int changes no double, pointer or long, as C's aliasing rule has it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from scalejudge.analyzer.expectation import algebra, paths
from scalejudge.analyzer.expectation.algebra import ADDRESS, ANY_SIGN, ONE, ZERO, Atom, Poly
from scalejudge.analyzer.expectation.paths import Choice
from scalejudge.analyzer.expectation.values import (
    Bundle,
    Cell,
    Object,
    Value,
    merge_numbers,
    noise,
    targets_of,
    unknown,
    unknown_test,
)

END = 1 << 62
_WIDEST_CELL = 16
_MAX_POINTER_TESTS = 4
ELEMENT = "an array element or a field that the analysis does not follow"


class Table(NamedTuple):
    """Elements that one loop filled with a formula of their index."""

    index: Atom
    first: Poly
    stride: int
    count: Poly
    size: int
    value: Poly


@dataclass(frozen=True, eq=False, slots=True)
class Contents:
    cells: dict[int, Cell] = field(default_factory=dict)
    zeros: range = range(0)  # offsets that are zero unless a cell says otherwise
    tables: tuple[Table, ...] = ()
    lost: str = ELEMENT  # why the rest is unknown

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

    def same_as(self, other: Contents) -> bool:
        return self is other or (self.cells, self.zeros, self.tables) == (
            other.cells,
            other.zeros,
            other.tables,
        )


EMPTY = Contents()


class Store:
    """The objects that one call or loop has changed, over those that it found."""

    __slots__ = ("base", "changes", "reads")

    def __init__(self, base: Store | None, changes: dict[Object, Contents] | None = None) -> None:
        self.base, self.changes = base, {} if changes is None else changes
        self.reads: dict[Object, Contents | None] | None = None  # where set, records what passes through

    def find(self, target: Object) -> Contents | None:
        store: Store | None = self
        recorders = []
        found = target.contents
        while store is not None:
            if target in store.changes:
                found = store.changes[target]
                break
            if store.reads is not None:
                recorders.append(store.reads)
            store = store.base
        for reads in recorders:
            reads[target] = found
        return found  # type: ignore[no-any-return]

    def fork(self) -> Store:
        return Store(self.base, dict(self.changes))


class Place(NamedTuple):
    """Where a pointer leads under one condition."""

    condition: Poly
    target: Object
    offset: Poly | None  # None: anywhere in it, or perhaps not in it at all

    @property
    def exact(self) -> int | None:
        constant = self.offset.constant if self.offset is not None else None
        return constant if isinstance(constant, int) else None


class Write(NamedTuple):
    target: Object
    offset: Poly | None = None  # only for a number stored at a varying offset
    cell: Cell | None = None
    guards: tuple[list[paths.Path], ...] = ()


def places(pointer: Poly) -> list[Place]:
    terms = pointer.terms
    if len(terms) == 1 + (() in terms):  # most are an object's address plus a constant
        monomial = max(terms)
        if len(monomial) == 1 and monomial[0][0].kind == ADDRESS and terms[monomial] == 1:
            return [Place(ONE, monomial[0][0].info, algebra.number(terms.get((), 0)))]
    found = []
    deciding = {
        atom
        for monomial in pointer.terms
        if len(monomial) > 1
        and any(a.kind == ADDRESS or (a.kind in ANY_SIGN and a.info.targets) for a, _ in monomial)
        for atom, _ in monomial
        if atom.kind in algebra.TESTS
    }
    if deciding and len(paths.outer_tests(pointer)) > _MAX_POINTER_TESTS:
        return [Place(ONE, target, None) for target in sorted(targets_of(pointer), key=_age)]
    for path, value in paths.cases(pointer) if deciding else [(paths.ALWAYS, pointer)]:
        condition = ONE
        for literal in path:
            condition = condition * paths.truth(literal)
        bases = [atom for atom in value.factors if atom.kind == ADDRESS]
        targets = targets_of(value)
        if len(bases) == 1 == len(targets) and value.terms.get(((bases[0], 1),)) == 1:
            found.append(Place(condition, bases[0].info, value - bases[0].poly))
        else:
            found += [Place(condition, target, None) for target in sorted(targets, key=_age)]
    if len({(place.target, place.offset) for place in found}) == 1:  # the other outcomes are null
        return [found[0]._replace(condition=ONE)]
    return found


def _age(target: Object) -> int:
    return min(target.address.factors)


def _is_worth_keeping(cell: Cell) -> bool:
    """Reals computed from unknown data are most of a simulation's state, and bound no loop."""
    value = cell.value
    return value is not None and (
        cell.kind != "f" or not any(a.kind == algebra.UNKNOWN and not a.info.is_input for a in value.factors)
    )


class Memory:
    def __init__(self) -> None:
        self.store = Store(None)
        self.version = 0  # changes when a set of pointers grows after it was relied on
        self.writes: list[Write] = []

    def contents(self, target: Object) -> Contents:
        return self.store.find(target) or EMPTY

    def put(self, target: Object, contents: Contents) -> None:
        self.store.changes[target] = contents

    def note_pointers(
        self, target: Object, offset: int | None, pointees: frozenset[Object] | set[Object]
    ) -> None:
        if pointees and not pointees <= (known := target.pointers.setdefault(offset, set())):
            known |= pointees
            self.version += target.pointers_read

    def pointees(self, target: Object, offsets: Iterable[int] | None = None) -> frozenset[Object]:
        target.pointers_read = True
        keys = target.pointers if offsets is None else (None, *offsets)
        return frozenset().union(*(target.pointers.get(key, ()) for key in keys))

    def reachable(self, roots: Iterable[Object]) -> list[Object]:
        seen, pending = set(), list(roots)
        while pending:
            if (target := pending.pop()) not in seen:
                seen.add(target)
                pending += self.pointees(target)
        return sorted(seen, key=_age)

    def load(self, found: Sequence[Place], size: int, kind: str) -> Value:
        if len(found) == 1:
            return self._load_at(found[0], size, kind)
        loaded = [self._load_at(place, size, kind) for place in found]
        numbers = [value for value in loaded if isinstance(value, Poly)]
        if not found or len(numbers) < len(found) or any(place.offset is None for place in found):
            return noise() if kind == "f" else unknown(ELEMENT, frozenset().union(*map(targets_of, loaded)))
        result = numbers[-1]
        for place, value in zip(found[:-1], numbers, strict=False):
            result = merge_numbers(place.condition, value, result)
        return result

    def _load_at(self, place: Place, size: int, kind: str) -> Value:
        target, offset = place.target, place.exact
        contents = self.contents(target)
        if offset is not None:
            cell = contents.cells.get(offset)
            value = contents.number_at(offset, size)
            if (
                value is not None
                and kind != "a"
                and (cell is None or not cell.size or (cell.kind == "f") == (kind == "f"))
            ):
                return value
            if kind == "a" or contents.overlapping(offset, offset + size) != [offset] * (
                cell is not None and cell.value is None
            ):
                return self._bundle(target, contents, offset, size)
        pointees = (
            self.pointees(target, None if offset is None else (offset,))
            if kind in "pa" or (size, kind) == (8, "i")
            else frozenset()
        )
        missing = noise() if kind == "f" else unknown(contents.lost, pointees)
        for table in contents.tables if place.offset is not None else ():
            index = (place.offset - table.first) / table.stride  # type: ignore[operator]
            if table.size == size and all(isinstance(c, int) or m for m, c in index.terms.items()):
                filled = algebra.at_least_zero(index) * algebra.at_least_zero(table.count - index - 1)
                return algebra.select(filled, table.value.substitute({table.index: index}), missing)
        return missing

    def _bundle(self, target: Object, contents: Contents, offset: int, size: int) -> Bundle:
        inside = {at: contents.cells[at] for at in contents.overlapping(offset, offset + size)}
        cells = [
            (at - offset, c) for at, c in inside.items() if offset <= at <= offset + size - (c.size or 4)
        ]
        cells += [
            (at - offset, Cell(4, "i", ZERO))
            for at in range(offset, offset + size, 4)
            if at not in inside and contents.number_at(at, 4) == ZERO
        ]
        return Bundle(tuple(cells), self.pointees(target, range(offset, offset + size)))

    def write(
        self, found: Sequence[Place], value: Value | None, size: int, kind: str, within: range | None = None
    ) -> None:
        """`within` is the array that a varying offset stays in."""
        for place in found:
            target, offset = place.target, place.exact
            self.note_pointers(target, offset, targets_of(value) if isinstance(value, Poly) else frozenset())
            if isinstance(value, Bundle):
                self.note_pointers(target, None, value.targets)
                self.forget(target, range(END) if offset is None else range(offset, offset + size))
                for at, cell in value.cells if offset is not None and len(found) == 1 else ():
                    self.set_cell(target, (offset or 0) + at, cell)
            elif place.offset is None and kind == "i" and value is not None and value.constant is not None:
                self._maybe_set(target, Cell(size, kind, value))
            elif offset is None:
                self.forget(
                    target,
                    within or range(END),
                    lambda cell: (cell.kind == kind and cell.size in (size, 0)) or kind == "a",
                )
            elif len(found) == 1:
                self.set_cell(target, offset, Cell(size, kind, value))
            else:
                old = self.contents(target).number_at(offset, size)
                sure = old is not None and value is not None and place.condition != ONE
                self.set_cell(
                    target,
                    offset,
                    Cell(size, kind, merge_numbers(place.condition, value, old) if sure else None),
                )  # type: ignore[arg-type]

    def _maybe_set(self, target: Object, written: Cell) -> None:
        """An option parser sets flags through a table of pointers; the options beside them stay inputs."""
        assert written.value is not None
        cells = self.contents(target).cells
        self.forget(target, range(END), lambda cell: cell.kind == "i" and cell.size in (written.size, 0))
        for offset, cell in cells.items():
            atom = cell.value.atom if cell.value is not None and cell[:2] == written[:2] else None
            if (atom is not None and atom.kind in ANY_SIGN) or (
                cell[:2] == written[:2] and cell.value and cell.value.constant is not None
            ):
                either = merge_numbers(unknown_test().poly, written.value, cell.value or ZERO)
                self.set_cell(target, offset, cell._replace(value=either))

    def set_cell(self, target: Object, offset: int, cell: Cell) -> None:
        old = self.contents(target)
        self.writes.append(Write(target))
        cells, zeros = dict(old.cells), old.zeros
        previous = cells.pop(offset, None)
        if previous is None or previous.size != cell.size:
            for at in old.overlapping(offset, offset + (cell.size or 4)):
                cells.pop(at, None)
                zeros = range(0)  # the rest of that cell is no longer known
        if _is_worth_keeping(cell):
            cells[offset] = cell
        elif zeros:
            cells[offset] = cell._replace(value=None)
        self.put(target, Contents(cells, zeros, (), old.lost))

    def forget(
        self,
        target: Object,
        span: range,
        affects: Callable[[Cell], bool] = lambda cell: True,
        reason: str | None = None,
    ) -> None:
        old = self.store.find(target)
        self.writes.append(Write(target))
        if old is None or not (old.cells or old.zeros or old.tables or (reason and reason != old.lost)):
            return
        gone = {at for at in old.overlapping(span.start, span.stop) if affects(old.cells[at])}
        keeps_zeros = old.zeros.stop <= span.start or span.stop <= old.zeros.start
        if gone or old.tables or not keeps_zeros or reason:
            cells = {at: cell for at, cell in old.cells.items() if at not in gone}
            self.put(target, Contents(cells, old.zeros if keeps_zeros else range(0), (), reason or old.lost))

    def forget_range(
        self,
        pointer: Poly,
        length: Poly,
        affects: Callable[[Cell], bool] = lambda cell: True,
        reason: str | None = None,
    ) -> None:
        for place in places(pointer):
            start, size = place.exact, length.constant
            span = range(END) if start is None else range(start, END if size is None else start + int(size))
            self.forget(place.target, span, affects, reason)

    def copy(self, to: Poly, source: Poly, length: Poly) -> None:
        origins, destinations = places(source), places(to)
        size = length.constant
        exact = len(origins) == 1 == len(destinations) and isinstance(size, int)
        start, at = (origins[0].exact, destinations[0].exact) if exact else (None, None)
        copied = self.contents(origins[0].target) if origins else EMPTY
        self.forget_range(to, length)
        if start is None or at is None or size is None:
            for destination in destinations:
                for origin in origins:
                    self.note_pointers(destination.target, None, self.pointees(origin.target))
            return
        origin_object, target, stop = origins[0].target, destinations[0].target, start + int(size)
        origin_object.pointers_read = True
        for offset, pointees in list(origin_object.pointers.items()):
            if offset is None or start <= offset < stop:
                self.note_pointers(target, offset if offset is None else offset - start + at, set(pointees))
        old = self.contents(target)
        moved = {o - start + at: copied.cells[o] for o in copied.overlapping(start, stop)}
        whole = {o: cell for o, cell in moved.items() if at <= o <= at + size - (cell.size or 4)}
        zeros = range(max(copied.zeros.start, start) - start + at, min(copied.zeros.stop, stop) - start + at)
        keep_zeros = zeros if zeros and len(whole) == len(moved) else old.zeros
        self.put(target, Contents({**old.cells, **whole}, keep_zeros, (), copied.lost))

    def clear(self, to: Poly, length: Poly) -> None:
        self.forget_range(to, length)
        found, size = places(to), length.constant
        if len(found) == 1 and (start := found[0].exact) is not None and isinstance(size, int):
            old = self.contents(found[0].target)
            self.put(found[0].target, Contents(old.cells, range(start, start + size), (), old.lost))


def join_stores(choice: Choice, stores: Sequence[Store]) -> Store:
    """The stores share their base."""
    first = stores[0]
    differing = {
        target for other in stores[1:] for target, _ in first.changes.items() ^ other.changes.items()
    }
    joined = Store(first.base, dict(first.changes))
    for target in sorted(differing, key=_age):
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
        if (a is None) != (b is None) and cell.kind == "i" and condition.has(algebra.RANK):
            a, b = a or unknown(other.lost), b or unknown(other.lost)  # a broadcast may yet settle it
        value = None if a is None or b is None else a if a == b else merge_numbers(condition, a, b)
        if value is not None or zeros:
            cells[offset] = cell._replace(value=value)
    tables = taken.tables if taken.tables == other.tables else ()
    return Contents(cells, zeros, tables, other.lost if taken.lost == ELEMENT else taken.lost)
