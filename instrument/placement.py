"""Decides how little each function has to count. No decision here changes a count, only what it costs."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property

from scalejudge.instrument.interface import WITH_NOTHING, WITH_VISITS, Description, Implied, Kind
from scalejudge.passes import fortran, libraries
from scalejudge.passes.loops import Loop, reachable_blocks, reverse_postorder
from scalejudge.passes.structure import Shape, Structure
from scalejudge.passes.summarize import tests_last
from scalejudge.passes.text import Call, debug_location, symbols_in

# In instructions before optimisation, which are about five times as many as after it.
BRIEF_INSTRUCTIONS, INLINED_INSTRUCTIONS = 2000, 250
_UPPER_LIMIT = re.compile(r" = icmp (?:[su]l[te]|ne) i\d+ %\S+, (\d+)\b")
_FLANG_HEADER = (
    r"(?:.* = phi .*\n)*  (%\d+) = phi i64 \[ %\d+, \S+ \], \[ (\d+), .*\n"
    r".* = icmp sgt i64 \1, 0\b.*\n  br .*"
)
_CONSTANT_START = re.compile(r"  store i\d+ \d+,")


def _escapes(call: Call) -> bool:
    """Whether a function outside the module may throw, jump or write the profile."""
    callee = libraries.plain_name(call.callee or "")
    harmless = (
        callee.startswith(("llvm.", "MPI_", "omp_", "__kmpc_", fortran.RUNTIME_PREFIX))
        and callee != "MPI_Finalize"
    )
    return not (harmless or callee in libraries.READ_ONLY or callee in libraries.FAILURES)


class Placement:
    def __init__(self, structure: Structure, times_every_region: bool) -> None:
        self.structure, self._times_every_region = structure, times_every_region
        self._weights: dict[str, int] = {}
        self._lengths: dict[str, int | None] = {}
        self._descriptions: dict[str, Description] = {}
        self._may_not_return = structure.closure(
            lambda shape: any(_escapes(call) for call in shape.function.calls if not structure.callee(call))
        )
        module = structure.module
        self._addresses_taken = {
            s for function in module.functions.values() for s in function.addresses_taken
        }
        self._addresses_taken.update(s for text in module.globals.values() for s in symbols_in(text))

    def may_not_return(self, call: Call) -> bool:
        callee = self.structure.callee(call)
        return callee.function.name in self._may_not_return if callee else _escapes(call)

    def escaping_blocks(self, shape: Shape) -> set[int]:
        blocks = shape.function.blocks
        return {n for n, block in enumerate(blocks) if any(map(self.may_not_return, block.calls.values()))}

    def block_weights(self, shape: Shape) -> list[int]:
        return [
            1 + sum(self.folded_blocks(self.structure.callee(call)) for call in block.calls.values())
            for block in shape.function.blocks
        ]

    def folded_blocks(self, shape: Shape | None) -> int:
        """The blocks that callers count for a helper that runs as many on every path; otherwise 0."""
        if shape is None:
            return 0
        function = shape.function
        if function.name not in self._weights:
            self._weights[function.name] = 0
            if self._may_fold(shape):
                shortest, longest = (self._path(shape, choose) for choose in (min, max))
                self._weights[function.name] = shortest if shortest == longest else 0
        return self._weights[function.name]

    def _may_fold(self, shape: Shape) -> bool:
        function = shape.function
        if shape.role not in ("helper", "library") or shape.forest.loops or shape.forest.irreducible:
            return False
        if len(function.blocks) > 1 and function.name in self._may_not_return:
            return False
        if any(map(self.structure.costed_name, function.calls)) or libraries.starts_thread(function):
            return False
        if function.is_local:
            return function.name not in self._addresses_taken
        # Every unit must decide alike for an inline function, whatever it knows of its uses.
        subprogram = self.structure.debug.node(debug_location(function.heading))
        declaration = self.structure.debug.node(subprogram.get("declaration"))
        return function.linkage == "linkonce_odr" and "virtualIndex" not in declaration

    def _path(
        self,
        shape: Shape,
        choose: Callable[[Iterable[int]], int],
        loop: Loop | None = None,
        weights: list[int] | None = None,
    ) -> int:
        """The blocks on the shortest or longest way through a function, or once round a loop."""
        function, weights = shape.function, weights or self.block_weights(shape)
        start, successors = loop.header if loop else 0, function.successors
        if loop:
            successors = [
                [t for t in targets if t in loop.blocks] if n in loop.blocks else []
                for n, targets in enumerate(successors)
            ]
        before, through = {start: 0}, {}
        for block in reverse_postorder(successors, start):
            through[block] = before[block] + weights[block]
            for target in successors[block]:
                before[target] = choose((before.get(target, through[block]), through[block]))
        ends = (
            loop.latches if loop else [n for n in through if len(function.blocks) == 1 or _returns(shape, n)]
        )
        return choose([through[end] for end in ends] or [0])

    @cached_property
    def _count_in_current(self) -> set[str]:
        """The functions that call something which counts in the current node, or looks below it."""

        def does(call: Call) -> bool:
            if callee := self.structure.callee(call):
                return not self.folded_blocks(callee)
            name = libraries.plain_name(call.callee or "")
            is_inert = name.startswith("llvm.") or name in libraries.READ_ONLY or name in libraries.FAILURES
            return not is_inert or self.structure.costed_name(call) is not None

        return self.structure.closure(lambda shape: any(map(does, shape.function.calls)))

    def _length(self, shape: Shape) -> int | None:
        """The most instructions that a call can run, if its loops are fixed and it calls only the like."""
        function = shape.function
        if function.name not in self._lengths:
            self._lengths[function.name] = None
            self._lengths[function.name] = None if shape.forest.irreducible else self._add_up_length(shape)
        return self._lengths[function.name]

    def _add_up_length(self, shape: Shape) -> int | None:
        blocks = shape.function.blocks
        repeats = [1] * len(blocks)
        for loop in shape.forest.loops:
            if (trips := _fixed_trips(shape, loop)) is None:
                return None
            for number in loop.blocks:
                repeats[number] *= trips
        total = 0
        for block, times in zip(blocks, repeats, strict=True):
            total += times * len(block.instructions)
            for call in block.calls.values():
                callee, name = self.structure.callee(call), call.callee or ""
                is_short = name.startswith("llvm.") or name in libraries.MATH or name in libraries.FAILURES
                length = self._length(callee) if callee else 0 if is_short else None
                if length is None or self.structure.costed_name(call):
                    return None
                total += times * length
        return total

    @cached_property
    def _called(self) -> set[str | None]:
        return {call.callee for shape in self.structure.shapes.values() for call in shape.function.calls}

    def is_likely_inlined(self, shape: Shape) -> bool:
        function = shape.function
        if function.name not in self._called or "noinline" in self.structure.module.attributes_of(
            function.heading
        ):
            return False
        size = sum(len(block.instructions) for block in function.blocks)
        return size <= INLINED_INSTRUCTIONS and function.name not in self._may_not_return

    def describe(self, owner: Shape) -> Description:
        symbol = owner.function.name
        if symbol not in self._descriptions:
            loops = [Implied(0, WITH_NOTHING)] * owner.region_loops
            per_visit = 0
            for shape in (*owner.parts, owner):
                per_visit, implied = self._implied(shape)
                loops[shape.first_loop : shape.first_loop + len(implied)] = implied
            length = None if self._times_every_region or owner.key == "main" else self._length(owner)
            kind = Kind.BRIEF if length is not None and length <= BRIEF_INSTRUCTIONS else Kind.FUNCTION
            is_leaf = symbol not in self._count_in_current
            self._descriptions[symbol] = Description(
                owner.key, kind, owner.name, owner.file, owner.line, is_leaf, per_visit, loops
            )
        return self._descriptions[symbol]

    def _implied(self, shape: Shape) -> tuple[int, list[Implied]]:
        """Chosen so that a plain loop nest leaves nothing to count but its trips."""
        weights, escaping = self.block_weights(shape), self.escaping_blocks(shape)
        implied: list[Implied] = []
        for loop in reversed(shape.forest.loops):
            if not escaping.isdisjoint(loop.blocks):
                implied.append(Implied(0, WITH_NOTHING))
                continue
            per_trip = self._path(shape, min, loop, weights)
            if tests_last(loop, shape.function.successors, shape):
                weights[loop.header] -= per_trip
            implied.append(Implied(per_trip, _entered_with(shape, loop, escaping)))
        return self._path(shape, min, None, weights), implied[::-1]


def _returns(shape: Shape, block: int) -> bool:
    return shape.function.blocks[block].instructions[-1].startswith("  ret ")


def _fixed_trips(shape: Shape, loop: Loop) -> int | None:
    """At most, for `for (i = 0; i < 8; i++)`."""
    blocks, successors = shape.function.blocks, shape.function.successors
    if counted := re.fullmatch(_FLANG_HEADER, "\n".join(blocks[loop.header].instructions)):
        return int(counted[2])
    tests = [found for text in blocks[loop.header].instructions if (found := _UPPER_LIMIT.search(text))]
    entering = [n for n, targets in enumerate(successors) if loop.header in targets and n not in loop.blocks]
    stores = [text for n in entering for text in blocks[n].instructions if text.startswith("  store ")]
    if len(tests) != 1 or len(entering) != 1 or not stores or not _CONSTANT_START.match(stores[-1]):
        return None
    counter = stores[-1].split(", ")[1].rpartition(" ")[2]
    steps = [
        blocks[n].instructions[at - 1]
        for n in loop.blocks
        for at, text in enumerate(blocks[n].instructions)
        if text.startswith("  store ") and f" {counter}, align" in text
    ]
    header = blocks[loop.header].instructions
    is_counted = (
        len(steps) == 1 and re.search(r" = add .*, [1-9]\d*\b", steps[0]) and f" {counter}," in header[0]
    )
    leaves = not loop.blocks.issuperset(successors[loop.header])
    return int(tests[0][1]) + 1 if is_counted and leaves and len(header) <= 4 else None


def _entered_with(shape: Shape, loop: Loop, escaping: set[int]) -> int:
    """Whether the loop is entered exactly once for each visit, or for each trip of the loop around it."""
    successors = shape.function.successors
    if shape.forest.irreducible:
        return WITH_NOTHING
    if loop.parent is None:
        avoiding = reachable_blocks(successors, 0, {loop.header})
        may_end = any(n in escaping or _returns(shape, n) for n in avoiding)
        return WITH_NOTHING if may_end or shape.role == "part" else WITH_VISITS
    outer = shape.forest.loops[loop.parent]
    outside = set(_exits(outer.blocks, successors))
    before = reachable_blocks(successors, outer.header, {loop.header, *outside})
    after = reachable_blocks(successors, loop.header, {outer.header, *outside})
    # A trip ends at the back edge, and that of a do-while loop wherever it leaves.
    must_stay = before if tests_last(outer, successors, shape) else after
    may_leave = any(target in outside for number in must_stay for target in successors[number])
    if may_leave or not before.isdisjoint(outer.latches) or not escaping.isdisjoint(outer.blocks):
        return WITH_NOTHING
    return shape.first_loop + loop.parent


def _exits(blocks: Collection[int], successors: list[list[int]]) -> Iterator[int]:
    return (target for number in blocks for target in successors[number] if target not in blocks)
