"""Symbolic memory: cells at known offsets are exact, and any other write havocs what it may touch.

Types tell what that is: storing an int changes no double, pointer or long, as C's aliasing rule has it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from scalejudge.analyzer.expectation.state.contents import (
    ELEMENT,
    EMPTY,
    END,
    UNSET,
    Contents,
    Element,
    Store,
    age,
)
from scalejudge.analyzer.expectation.state.work import Loop
from scalejudge.analyzer.expectation.symbolic import algebra, paths
from scalejudge.analyzer.expectation.symbolic.algebra import ADDRESS, ANY_SIGN, ONE, ZERO, Poly
from scalejudge.analyzer.expectation.symbolic.history import Read, Write
from scalejudge.analyzer.expectation.symbolic.values import (
    MANY_TARGETS,
    Bundle,
    Cell,
    Object,
    Value,
    interned,
    merge_numbers,
    noise,
    targets_of,
    targets_of_all,
    united,
    unknown,
    unknown_test,
)

_MAX_POINTER_TESTS = 4
_NOWHERE: frozenset[Object] = frozenset()


class Place(NamedTuple):
    """Where a pointer leads under one condition."""

    condition: Poly
    target: Object
    offset: Poly | None  # None: anywhere in it, or perhaps not in it at all
    exact: int | None = None  # the offset, if that is a whole number


def _place(condition: Poly, target: Object, offset: Poly) -> Place:
    constant = offset.constant
    return Place(condition, target, offset, constant if isinstance(constant, int) else None)


def _may_point(monomial: algebra.Monomial) -> bool:
    for atom, _ in monomial:  # noqa: SIM110 (a generator here doubles the cost of every load)
        if atom.kind == ADDRESS or (atom.kind in ANY_SIGN and atom.info.targets):
            return True
    return False


def places(pointer: Poly) -> list[Place]:
    terms = pointer.terms
    pointing = [monomial for monomial in terms if monomial and _may_point(monomial)]
    if (
        len(pointing) == 1 == len(pointing[0])
        and pointing[0][0][0].kind == ADDRESS
        and terms[pointing[0]] == 1
    ):
        offset = Poly({monomial: c for monomial, c in terms.items() if monomial is not pointing[0]})
        return [_place(ONE, pointing[0][0][0].info, offset)]
    deciding = any(atom.kind in algebra.TESTS for monomial in pointing for atom, _ in monomial)
    # A pointer that is not known is never exact.
    if not deciding or len(paths.outer_tests(pointer)) > _MAX_POINTER_TESTS:
        return list(_anywhere_in(targets_of(pointer)))
    return _places_by_case(pointer)


@algebra.memoized(256)
def _anywhere_in(targets: frozenset[Object]) -> tuple[Place, ...]:
    return tuple(Place(ONE, target, None) for target in sorted(targets, key=age))


@algebra.memoized(1 << 10)
def _places_by_case(pointer: Poly) -> list[Place]:
    found = []
    for path, value in paths.cases(pointer):
        if not targets_of(value):
            continue
        condition = _condition(path)
        bases = [atom for atom in value.factors if atom.kind == ADDRESS]
        targets = targets_of(value)
        if len(bases) == 1 == len(targets) and value.terms.get(((bases[0], 1),)) == 1:
            found.append(_place(condition, bases[0].info, value - bases[0].poly))
        else:
            found += [Place(condition, target, None) for target in sorted(targets, key=age)]
    if len({(place.target, place.offset) for place in found}) == 1:  # the other outcomes are null
        return [found[0]._replace(condition=ONE)]
    return found


@algebra.memoized(1 << 10)
def _condition(path: paths.Path) -> Poly:
    return math.prod(map(paths.truth, path), start=ONE)


def _is_worth_keeping(cell: Cell) -> bool:
    """Reals computed from unknown data are most of a simulation's state, and bound no loop."""
    value = cell.value
    return value is not None and (
        cell.kind != "f" or not any(a.kind == algebra.UNKNOWN and not a.info.is_input for a in value.factors)
    )


def _read_from(missing: Poly, read: Read) -> Poly:
    assert missing.atom is not None
    missing.atom.info.read = read
    return missing


class Memory:
    def __init__(self) -> None:
        self.store = Store(None)
        self.loops: list[Loop] = []  # around the code that is running
        self.additions = 0  # counts the stores whose effect may depend on how often they run
        self.version = 0  # changes when a set of pointers grows after it was relied on
        # Stands for storage whose allocation was not followed, so that pointers kept there are not lost.
        self._untracked = [Place(ONE, Object("untracked memory"), None)]

    def contents(self, target: Object) -> Contents:
        return self.store.find(target) or EMPTY

    def put(self, target: Object, contents: Contents) -> None:
        self.store.changes[target] = contents

    def note_pointers(
        self, target: Object, offset: int | None, pointees: frozenset[Object] | set[Object]
    ) -> None:
        known = target.pointers.get(offset, _NOWHERE)
        if pointees is known or (len(pointees) < MANY_TARGETS and pointees <= known):
            return
        if len(both := united(known, frozenset(pointees))) > len(known):
            target.pointers[offset], target.all_pointees = interned(both), None
            self.version += target.pointers_read

    def pointees(self, target: Object, offsets: Iterable[int] | None = None) -> frozenset[Object]:
        target.pointers_read = True
        if offsets is not None:
            return reduce(united, filter(None, map(target.pointers.get, (None, *offsets))), _NOWHERE)
        if target.all_pointees is None:
            target.all_pointees = reduce(united, target.pointers.values(), _NOWHERE)
        return target.all_pointees

    def _pointees_of_all(self, targets: Iterable[Object]) -> frozenset[Object]:
        distinct = {id(to): to for to in map(self.pointees, targets)}
        return reduce(united, sorted(distinct.values(), key=len, reverse=True), _NOWHERE)

    def reachable(self, roots: Iterable[Object]) -> list[Object]:
        seen, pending = set[Object](), set(roots)
        while pending:
            seen |= pending
            distinct = {id(to): to for to in map(self.pointees, pending)}
            pending = set[Object]().union(*distinct.values()) - seen
        return sorted(seen, key=age)

    def load(self, found: Sequence[Place], size: int, kind: str) -> Value:
        found = found or self._untracked
        if len(found) == 1:
            return self._load_at(found[0], size, kind)
        if any(place.offset is None for place in found):
            if kind == "f":
                return noise()
            targets = frozenset([place.target for place in found])
            missing = unknown(ELEMENT, self._pointees_of_all(targets if kind in "pa" or size == 8 else ()))
            return _read_from(missing, Read(targets, size, None, None))
        loaded = [self._load_at(place, size, kind) for place in found]
        numbers = [value for value in loaded if isinstance(value, Poly)]
        if len(numbers) < len(found):
            return unknown(ELEMENT, targets_of_all(loaded))
        result = numbers[-1]
        for place, value in zip(found[:-1], numbers, strict=False):
            result = merge_numbers(place.condition, value, result)
        return result

    def _load_at(self, place: Place, size: int, kind: str) -> Value:
        target, offset = place.target, place.exact
        contents = self.contents(target)
        if offset in target.raced:
            return unknown("a value that another thread sets", self.pointees(target))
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
        missing = noise() if kind == "f" else unknown(contents.after_loss(), pointees)
        if kind == "i":
            _read_from(missing, Read(frozenset([target]), size, place.offset, contents))
        return missing if place.offset is None else contents.look_up(place.offset, size, kind, missing)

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
        for place in found or self._untracked:
            target, offset = place.target, place.exact
            self.note_pointers(target, offset, targets_of(value) if isinstance(value, Poly) else frozenset())
            if kind == "i" and not isinstance(value, Bundle):
                self._remember(place, size, value)
            if isinstance(value, Bundle):
                self.note_pointers(target, None, value.targets)
                self.havoc(target, range(END) if offset is None else range(offset, offset + size))
                for at, cell in value.cells if offset is not None and len(found) == 1 else ():
                    self.set_cell(target, (offset or 0) + at, cell)
            elif place.offset is None and kind == "i" and value is not None and value.constant is not None:
                self._maybe_set(target, Cell(size, kind, value))
            elif offset is None:
                self._write_element(place, Cell(size, kind, value), within or range(END), len(found) == 1)
            elif len(found) == 1:
                self.set_cell(target, offset, Cell(size, kind, value))
            else:
                old = self.contents(target).number_at(offset, size)
                is_sure = place.condition != ONE
                either = merge_numbers(place.condition, value, old) if old and value and is_sure else None
                self.set_cell(target, offset, Cell(size, kind, either))

    def _remember(self, place: Place, size: int, value: Poly | None) -> None:
        target = place.target
        if value is None:
            target.history.lose(affects=lambda cell: cell.kind == "i")
            return
        self.additions += value.constant is None and place.exact is None
        target.history.note(Write(place.offset, size, value, tuple(self.loops)))

    def _write_element(self, place: Place, written: Cell, within: range, is_certain: bool) -> None:
        old = self.store.find(place.target)
        if old is None or (written.kind == "f" and not (old.cells or old.zeros or old.tables)):
            return  # reals are never kept at varying offsets, and overlap nothing that is
        size, kind, _ = written
        if size == 1 and place.offset is not None:  # bytes may be those of anything in this object
            self.drop(place.target, within)
        self.drop(
            place.target, within, lambda cell: (cell.kind == kind and cell.size in (size, 0)) or kind == "a"
        )
        new = self.contents(place.target)
        if kind == "f":
            self.put(place.target, Contents(new.cells, new.zeros, old.tables, new.lost, old.element))
        elif place.offset is not None and is_certain:
            shift = int(place.offset.terms.get((), 0))
            element = old.element
            if element is None or element.at != place.offset - shift:
                element = Element(place.offset - shift, {}, old)
            cells = {at: c for at, c in element.cells.items() if at + c.size <= shift or shift + size <= at}
            self.put(place.target, replace(new, element=element._replace(cells={**cells, shift: written})))

    def _maybe_set(self, target: Object, written: Cell) -> None:
        """An option parser sets flags through a table of pointers; the options beside them stay inputs."""
        assert written.value is not None
        cells = self.contents(target).cells
        self.drop(target, range(END), lambda cell: cell.kind == "i" and cell.size in (written.size, 0))
        for offset, cell in cells.items():
            atom = cell.value.atom if cell.value is not None and cell[:2] == written[:2] else None
            if (atom is not None and atom.kind in ANY_SIGN) or (
                cell[:2] == written[:2] and cell.value and cell.value.constant is not None
            ):
                either = merge_numbers(unknown_test().poly, written.value, cell.value or ZERO)
                self.set_cell(target, offset, cell._replace(value=either))

    def set_cell(self, target: Object, offset: int, cell: Cell) -> None:
        old = self.contents(target)
        cells, zeros, lost = dict(old.cells), old.zeros, old.lost
        previous = cells.pop(offset, None)
        if previous is None or previous.size != cell.size:
            for at in old.overlapping(offset, offset + (cell.size or 4)):
                cells.pop(at, None)
                zeros, lost = range(0), old.after_loss()  # the rest of that cell is no longer known
        if _is_worth_keeping(cell):
            cells[offset] = cell
        elif zeros or lost is UNSET:
            cells[offset] = cell._replace(value=None)
        self.put(target, Contents(cells, zeros, (), lost))

    def havoc(
        self,
        target: Object,
        span: range,
        affects: Callable[[Cell], bool] = lambda cell: True,
        reason: str | None = None,
    ) -> None:
        """Something that is not known has been written."""
        target.history.lose(span, affects)
        self.drop(target, span, affects, reason)

    def havoc_cells(self, target: Object, offsets: list[int], reason: str) -> None:
        """These, and all that lies between the cells."""
        target.history.lose()
        if (old := self.store.find(target)) is not None:
            kept = {at: cell for at, cell in old.cells.items() if at not in offsets}
            self.put(target, Contents(kept, lost=reason))

    def drop(
        self,
        target: Object,
        span: range,
        affects: Callable[[Cell], bool] = lambda cell: True,
        reason: str | None = None,
    ) -> None:
        old = self.store.find(target)
        if old is not None:
            cells = old.cells
            if cells and (
                gone := {at for at in old.overlapping(span.start, span.stop) if affects(cells[at])}
            ):
                cells = {at: cell for at, cell in cells.items() if at not in gone}
            keeps_zeros = old.zeros.stop <= span.start or span.stop <= old.zeros.start
            self.put(
                target, Contents(cells, old.zeros if keeps_zeros else range(0), (), old.after_loss(reason))
            )

    def havoc_range(
        self,
        pointer: Poly,
        length: Poly,
        affects: Callable[[Cell], bool] = lambda cell: True,
        reason: str | None = None,
    ) -> None:
        for place in places(pointer):
            start, size = place.exact, length.constant
            span = range(END) if start is None else range(start, END if size is None else start + int(size))
            self.havoc(place.target, span, affects, reason)

    def copy(self, to: Poly, source: Poly, length: Poly) -> None:
        origins, destinations = places(source) or self._untracked, places(to) or self._untracked
        size = length.constant
        exact = len(origins) == 1 == len(destinations) and isinstance(size, int)
        start, at = (origins[0].exact, destinations[0].exact) if exact else (None, None)
        copied = self.contents(origins[0].target)
        self.havoc_range(to, length)
        if start is None or at is None or size is None:
            carried = self._pointees_of_all(origin.target for origin in origins)
            for destination in destinations:
                self.note_pointers(destination.target, None, carried)
            return
        origin_object, target, stop = origins[0].target, destinations[0].target, start + int(size)
        origin_object.pointers_read = True
        for offset, pointees in list(origin_object.pointers.items()):
            if offset is None or start <= offset < stop:
                self.note_pointers(target, offset if offset is None else offset - start + at, pointees)
        old = self.contents(target)
        moved = {o - start + at: copied.cells[o] for o in copied.overlapping(start, stop)}
        whole = {o: cell for o, cell in moved.items() if at <= o <= at + size - (cell.size or 4)}
        zeros = range(max(copied.zeros.start, start) - start + at, min(copied.zeros.stop, stop) - start + at)
        keep_zeros = zeros if zeros and len(whole) == len(moved) else old.zeros
        self.put(target, Contents({**old.cells, **whole}, keep_zeros, (), copied.after_loss()))

    def clear(self, to: Poly, length: Poly) -> None:
        found, size = places(to), length.constant
        for place in found:
            first = place.exact or 0
            self.drop(
                place.target, range(first, END if size is None or place.exact is None else first + int(size))
            )
        if len(found) == 1 and (start := found[0].exact) is not None and isinstance(size, int):
            old = self.contents(found[0].target)
            self.put(found[0].target, Contents(old.cells, range(start, start + size), (), old.lost))
