"""Chooses the sizes that a run records: the variables, fields and extents that a function's loops run up to.

A size is recorded as the function gets it, on each call path. Matching a load to the store that set it would
need the points-to analysis, which merges the elements of an array and the objects of a large C++ program.
No arithmetic on a size is recorded, and no counter: the summary says how the trips follow from it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from scalejudge.passes.fortran import REDUCTION
from scalejudge.passes.loops import NaturalLoop
from scalejudge.passes.text import NAME, IrFunction

_REGISTER = re.compile(rf"%{NAME}")
_VALUE = r"([^\s,]+)"
_FLAGS = r"(?:(?:nsw|nuw|exact|nneg|samesign) )*"
_COMPARISON = re.compile(rf"icmp {_FLAGS}(\w+) (i32|i64) {_VALUE}, {_VALUE}")
_ARITHMETIC = re.compile(rf"(add|sub|mul|[su]div|shl|[al]shr) {_FLAGS}(i32|i64) {_VALUE}, {_VALUE}")
_CONVERSION = re.compile(rf"(?:[sz]ext|trunc) {_FLAGS}(i32|i64) {_VALUE} to ")
_LOGIC = re.compile(r"(?:phi|and|or|xor) i1 |icmp \w+ i(?:1|8) |(?:zext i1|trunc i\d+) ")
_INCOMING = re.compile(rf"\[ {_VALUE}, %({NAME}) \]")
_LOAD = re.compile(rf"load [^,]+, \S+ ([%@]{NAME}),")
_STORE = re.compile(rf"  store \S+ {_VALUE}, \S+ ([%@]{NAME}),")
_NARROW = re.compile(rf"[sz]ext {_FLAGS}i(?:8|16) (%{NAME}) to ")
_SIZES_A_VECTOR = re.compile(r"_ZNSt6vectorI.*E(C[12]|6resize|6assign)Em")
_TAKES_A_RANGE = re.compile(r"_ZSt\d+(fill|copy|accumulate|transform|iota|m(in|ax)_element|inner_product)IP")
_ELEMENT = re.compile(rf"getelementptr .*, i64 (%{NAME})(?:, !|$)")
_EXTENT = re.compile(rf"insertvalue .*, i64 (%{NAME}), 7, \d+, 1\b")  # into a descriptor
_BLOCKS_BACK = 3  # from a loop to the store that starts its counter
_DEEPEST = 12
_MOST_SIZES = 1000  # of one function


class Instruction(NamedTuple):
    """Where one stands in its function."""

    block: int
    position: int


class RecordedSize(NamedTuple):
    operand: str  # a register
    kind: str  # i32 or i64
    before: Instruction  # an instruction that uses it
    nest: NaturalLoop | None  # the loops around that place, after which it goes into the node
    # A loop of that nest in which it has one value, if it may have another the next time.
    differs_for: NaturalLoop | None


class _SlotStore(NamedTuple):
    place: Instruction
    value: str


class _BoundUse(NamedTuple):
    operand: str
    kind: str
    place: Instruction
    is_start: bool  # the counter starts from it, or it is subtracted


def find_sizes(function: IrFunction, loops: Sequence[NaturalLoop], is_shared: bool) -> list[RecordedSize]:
    """With `is_shared`, OpenMP gives each thread a part of the outermost loops."""
    code, found = _Code(function, loops), dict[str, RecordedSize]()
    for loop in loops:
        uses = _Bounds(code, loop).uses()
        if is_shared and loop.parent is None:
            uses = [use for use in uses if not use.is_start]
        # The largest start and the largest end say no more of a row's length than the last ones do.
        has_moving_start = any(use.is_start and code.varies(use.operand, use.place) for use in uses)
        for operand, kind, place, _ in uses:
            nest = code.nest_of(place.block)
            is_inner = nest is not None and nest is not loop and loop.header in nest.blocks
            differs = is_inner and not has_moving_start and code.varies(operand, place)
            differs_for = code.outermost_with_one_value(operand, loop) if differs else None
            found.setdefault(operand, RecordedSize(operand, kind, place, nest, differs_for))
    for operand, place in _lengths_given_to_loops(code):
        found.setdefault(operand, RecordedSize(operand, "i64", place, None, None))
    return list(found.values())[:_MOST_SIZES]


def _lengths_given_to_loops(code: _Code) -> Iterator[tuple[str, Instruction]]:
    """The loops in C++'s templates and in Fortran's reductions have no counters of their own."""
    for number, block in enumerate(code.function.blocks):
        for position, call in block.calls.items():
            if _SIZES_A_VECTOR.match(call.callee or ""):
                lengths = _REGISTER.findall(call.arguments[1])
            elif _TAKES_A_RANGE.match(call.callee or ""):
                ends = (
                    code.definitions.get(end.rpartition(" ")[2], (None, "")) for end in call.arguments[:2]
                )
                lengths = [index[1] for _, text in ends if (index := _ELEMENT.match(text))]
            elif REDUCTION.fullmatch(call.callee or ""):
                after = max((at for at in block.calls if at < position), default=0)
                lengths = _EXTENT.findall("\n".join(block.instructions[after:position]))
            else:
                continue
            yield from ((length, Instruction(number, position)) for length in lengths)


class _Code:
    def __init__(self, function: IrFunction, loops: Sequence[NaturalLoop]) -> None:
        self.function, self._loops = function, loops

    def _starting_with(self, start: str) -> Iterator[tuple[Instruction, str]]:
        for number, block in enumerate(self.function.blocks):
            for position, text in enumerate(block.instructions):
                if text.startswith(start):
                    yield Instruction(number, position), text

    @cached_property
    def definitions(self) -> dict[str, tuple[Instruction, str]]:
        parts = ((place, text[2:].partition(" = ")) for place, text in self._starting_with("  %"))
        return {register: (place, rest) for place, (register, _, rest) in parts}

    @cached_property
    def stores(self) -> dict[str, list[_SlotStore]]:
        """By address."""
        found: dict[str, list[_SlotStore]] = {}
        for place, text in self._starting_with("  store "):
            if store := _STORE.match(text):
                found.setdefault(store[2], []).append(_SlotStore(place, store[1]))
        return found

    @cached_property
    def _nests(self) -> dict[int, NaturalLoop]:
        return {block: loop for loop in self._loops if loop.parent is None for block in loop.blocks}

    def nest_of(self, block: int) -> NaturalLoop | None:
        return self._nests.get(block)

    def stores_in(self, loop: NaturalLoop, address: str) -> list[_SlotStore]:
        return [store for store in self.stores.get(address, ()) if store.place.block in loop.blocks]

    def outermost_with_one_value(self, operand: str, loop: NaturalLoop) -> NaturalLoop:
        """`loop`, or one around it that does not set the local which the operand is read from."""
        load = _LOAD.match(self.definitions[operand][1])
        if load and load[1] in self.function.plain_slots:
            while loop.parent is not None and not self.stores_in(self._loops[loop.parent], load[1]):
                loop = self._loops[loop.parent]
        return loop

    def varies(self, operand: str, use: Instruction) -> bool:
        """Whether it is worked out from a variable that the loops around its use set."""
        nest, pending, seen = self.nest_of(use.block), [operand], {operand}
        while nest is not None and pending:
            place, text = self.definitions.get(pending.pop(), (None, ""))
            if place is None or place.block not in nest.blocks:
                continue
            load = _LOAD.match(text)
            if text.startswith("phi ") or (load and self.stores_in(nest, load[1])):
                return True
            pending += (used := set(_REGISTER.findall(text)) - seen)
            seen |= used
        return False


class _Bounds:
    """Follows one loop's tests back to the values that they are worked out from."""

    def __init__(self, code: _Code, loop: NaturalLoop) -> None:
        self._code, self._loop = code, loop
        self._counters: set[str] = set()

    def uses(self) -> list[_BoundUse]:
        function, found = self._code.function, []
        for number in sorted(self._loop.blocks):
            end = function.blocks[number].instructions[-1]
            if end.startswith("  br i1 %") and not self._loop.blocks.issuperset(function.successors[number]):
                for place, test in self._comparisons(_REGISTER.findall(end)[0], 0):
                    self._counters = set()
                    sides = [self._follow(side, test[2], place, False, 0) for side in (test[3], test[4])]
                    uses = [use for side in sides for use in side]
                    found += uses if self._counters else []
        return found

    def _comparisons(self, condition: str, depth: int) -> Iterator[tuple[Instruction, re.Match[str]]]:
        place, text = self._code.definitions.get(condition, (None, ""))
        if place is not None and (test := _COMPARISON.match(text)):
            yield place, test
        elif _LOGIC.match(text) and depth < _DEEPEST:
            for operand in _REGISTER.findall(text):
                yield from self._comparisons(operand, depth + 1)

    def _follow(
        self, operand: str, kind: str, user: Instruction, is_start: bool, depth: int
    ) -> Iterator[_BoundUse]:
        if operand[0] != "%" or depth > _DEEPEST:
            return
        place, text = self._code.definitions.get(operand, (user, ""))
        if arithmetic := _ARITHMETIC.match(text):
            yield from self._follow(arithmetic[3], kind, place, is_start, depth + 1)
            yield from self._follow(
                arithmetic[4], kind, place, is_start != (arithmetic[1] == "sub"), depth + 1
            )
        elif conversion := _CONVERSION.match(text):
            yield from self._follow(conversion[2], conversion[1], place, is_start, depth + 1)
        elif (narrow := _NARROW.match(text)) and self._is_counter(narrow[1]):
            self._counters.add(narrow[1])
        elif text.startswith("phi ") and place.block == self._loop.header:
            yield from self._from_phi(operand, text, kind, depth + 1)
        elif (load := _LOAD.match(text)) and self._code.stores_in(self._loop, load[1]):
            yield from self._from_counter(load[1], kind, depth + 1)
        elif load and (store := self._only_store(load[1])):
            yield from [_BoundUse(store.value, kind, store.place, is_start)] if store.value[0] == "%" else ()
        elif place != user or not text:  # the result of an invoke is not at hand before the invoke
            yield _BoundUse(operand, kind, user, is_start)

    def _is_counter(self, register: str) -> bool:
        _, text = self._code.definitions.get(register, (None, ""))
        return bool((load := _LOAD.match(text)) and self._code.stores_in(self._loop, load[1]))

    def _only_store(self, address: str) -> _SlotStore | None:
        """Of a local that is set once, such as an argument. It is recorded there, outside the loops."""
        stores = self._code.stores.get(address, [])
        is_once = len(stores) == 1 and self._code.nest_of(stores[0].place.block) is None
        return stores[0] if is_once and address in self._code.function.plain_slots else None

    def _from_phi(self, register: str, text: str, kind: str, depth: int) -> Iterator[_BoundUse]:
        """Flang counts the trips that are left down to 0."""
        if register not in self._counters:
            self._counters.add(register)
            function = self._code.function
            for value, label in _INCOMING.findall(text):
                if (source := function.block_numbers[label]) not in self._loop.blocks:
                    end = Instruction(source, len(function.blocks[source].instructions) - 1)
                    yield from self._follow(value, kind, end, False, depth)

    def _from_counter(self, address: str, kind: str, depth: int) -> Iterator[_BoundUse]:
        if address in self._counters:
            return
        self._counters.add(address)
        for step in self._code.stores_in(self._loop, address):
            if step.place.block in self._loop.latches:
                yield from self._follow(step.value, kind, step.place, False, depth)
        predecessors = self._code.function.predecessors
        sources = [source for source in predecessors[self._loop.header] if source not in self._loop.blocks]
        for _ in range(_BLOCKS_BACK):
            if len(sources) != 1:
                return
            if starts := [store for store in self._code.stores[address] if store.place.block == sources[0]]:
                yield from self._follow(starts[-1].value, kind, starts[-1].place, True, depth)
                return
            sources = predecessors[sources[0]]
