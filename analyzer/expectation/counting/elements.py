"""Bounds on an element of an array whose index is not known, from all that is ever stored in the array."""

from __future__ import annotations

import math
from collections.abc import Mapping

from scalejudge.analyzer.expectation.state.work import Loop
from scalejudge.analyzer.expectation.symbolic import algebra, sums
from scalejudge.analyzer.expectation.symbolic.algebra import ONE, ZERO, Atom, Poly
from scalejudge.analyzer.expectation.symbolic.history import Read, Write
from scalejudge.analyzer.expectation.symbolic.values import Object

_MAX_DEPTH = 6
_MAX_TERMS = 40
Range = tuple[Poly, Poly]  # how far below zero a value can be, and how far above


def _read(atom: Atom) -> Read | None:
    found: Read | None = atom.info.read if atom.kind == algebra.UNKNOWN else None
    return found


class Elements:
    """`values` holds what inputs turned out to be, and `loops` every loop that was solved."""

    def __init__(self, values: Mapping[Atom, Poly], loops: list[Loop]) -> None:
        self._values = values
        self._forms = {atom: form for loop in loops for atom, form in loop.closed_forms.items()}
        self._loops = {loop.counter: loop for loop in loops}
        self._known: dict[object, Range | None] = {}

    def bounded(self, value: Poly, culprits: list[Atom]) -> Poly | None:
        """The value with a share of its range in place of each unknown."""
        culprits = list(dict.fromkeys(culprits))
        if len(culprits) == 2 and (step := self._step_between(*culprits)) is not None:
            value = value.substitute(step)
            culprits = [atom for atom in culprits if atom in value.atoms]
        ranges = {atom: found for atom in culprits if (found := self._atom(atom, 0)) is not None}
        if len(ranges) < len(culprits):
            return None
        return value.substitute({atom: _somewhere_in(found) for atom, found in ranges.items()})

    def _range(self, value: Poly, depth: int) -> Range | None:
        for _ in range(_MAX_DEPTH * 2):
            if (settled := value.substitute(self._forms).substitute(self._values)) == value:
                break
            value = settled
        below = above = ZERO
        for monomial, coefficient in value.terms.items():
            least, most = (ZERO, ONE * coefficient) if coefficient > 0 else (ONE * -coefficient, ZERO)
            for atom, exponent in monomial:
                if exponent < 0 and not atom.poly.has(
                    *algebra.ANY_SIGN, algebra.COUNTER, algebra.SHARE, algebra.RANK
                ):
                    found: Range | None = ZERO, atom.poly
                else:
                    found = self._atom(atom, depth) if exponent > 0 else None
                if found is None or (exponent != 1 and found[0].terms):
                    return None
                low, high = found[0], algebra.power(found[1], exponent)
                least, most = least * high + most * low, least * low + most * high
            below, above = below + least, above + most
        if len(above.terms) + len(below.terms) > _MAX_TERMS:
            return None
        return ZERO if below.terms and sums.sign(value + 1) > 0 else below, above

    def _atom(self, atom: Atom, depth: int) -> Range | None:
        kind = atom.kind
        if kind in algebra.BETWEEN_0_AND_1:
            return ZERO, ONE
        if kind == algebra.RANK:
            return ZERO, atom.info
        if depth > _MAX_DEPTH:
            return None
        if kind == algebra.COUNTER:
            most = self._loops[atom].most if atom in self._loops else None
            found = None if most is None else self._range(most, depth + 1)
            return found and (ZERO, found[1])
        if (read := _read(atom)) is not None:
            key = read.targets, read.size, read.phase, read.stride
            if key not in self._known:
                self._known[key] = None
                self._known[key] = self._stored(read, depth + 1)
            return self._known[key]
        is_open = atom.poly.has(
            *algebra.ANY_SIGN, algebra.COUNTER, algebra.RANK, algebra.ADDRESS, algebra.SHARE
        )
        return None if is_open else (ZERO, atom.poly)

    def _writes(self, read: Read) -> list[Write] | None:
        """Those of passes that were made again are left out; the last pass has them too."""
        found: list[Write] = []
        for target in read.targets:
            if (writes := target.history.writes_to(read)) is None:
                return None
            found += writes
        return [write for write in found if not write.is_superseded]

    def _stored(self, read: Read, depth: int) -> Range | None:
        writes = self._writes(read)
        below = above = ZERO
        for write in writes or ():
            earlier = [atom for atom in write.value.factors if _shares_array(_read(atom), read)]
            found = self._range(write.value - sum((atom.poly for atom in earlier), ZERO), depth)
            times = self._times(write, depth) if earlier else ONE
            if (
                found is None
                or times is None
                or len(earlier) > 1
                or not (write.value - sum((a.poly for a in earlier), ZERO)).atoms.isdisjoint(earlier)
            ):
                return None
            below, above = below + found[0] * times, above + found[1] * times
        return (below, above) if writes else None

    def _times(self, write: Write, depth: int) -> Poly | None:
        """How often an element may be added to."""
        ranges = [loop.most and self._range(loop.most, depth + 1) for loop in write.loops]
        return math.prod((found[1] + 1 for found in ranges if found), start=ONE) if all(ranges) else None

    def _step_between(self, one: Atom, other: Atom) -> dict[Atom, Poly] | None:
        """Neighbours in an array of offsets differ by what one trip of the loop that filled it adds."""
        first, second = _read(one), _read(other)
        if first is None or second is None or first.offset is None or second.offset is None:
            return None
        gap = (second.offset - first.offset).constant
        if first.targets != second.targets or gap not in (first.size, -first.size) or first.age != second.age:
            return None
        writes = self._writes(first) or []
        filling = [write for write in writes if write.offset is None or write.offset.terms]
        steps = [self._step(write, first) for write in filling]
        starts = [write.value for write in writes if write not in filling]
        if (
            len(steps) != 1
            or steps[0] is None
            or len(starts) > 1
            or (found := self._range(steps[0][0], 1)) is None
        ):
            return None
        if starts and steps[0][1] not in (None, starts[0]):
            return None
        low, high = (one, other) if gap == first.size else (other, one)
        return {high: low.poly + _somewhere_in(found)}

    def _step(self, write: Write, read: Read) -> tuple[Poly, Poly | None] | None:
        """What each element adds to the one before it, and what must stand before the first."""
        if write.offset is None or not write.loops:
            return None
        loop = write.loops[-1]
        ahead = {loop.counter: loop.counter.poly + 1}
        offset, value = (part.substitute(loop.closed_forms) for part in (write.offset, write.value))
        if offset not in (loop.counter.poly * read.size, (loop.counter.poly + 1) * read.size):
            return None
        for atom in write.value.factors:
            before = _read(atom)
            if before and before.targets == read.targets and before.offset == write.offset - read.size:
                return write.value - atom.poly, None
        if any(atom > loop.start and atom.kind == algebra.UNKNOWN for atom in value.atoms):
            return None
        return value.substitute(ahead) - value, value.substitute({loop.counter: -ONE})


def _shares_array(one: Read | None, other: Read) -> bool:
    targets: frozenset[Object] = one.targets if one else frozenset()
    return one is not None and targets == other.targets and one.overlaps(other.phase, other.stride)


def _somewhere_in(found: Range) -> Poly:
    below, above = found
    return algebra.symbol(algebra.SHARE).poly * (above + below) - below
