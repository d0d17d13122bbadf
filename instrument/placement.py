"""Decides how little each function has to count, and whether it is timed."""

from __future__ import annotations

from functools import cached_property

from scalejudge.instrument.interface import WITH_NOTHING, Description, Implied, Kind
from scalejudge.instrument.resources import uses_files
from scalejudge.instrument.selections import Selections
from scalejudge.instrument.weights import Weights
from scalejudge.passes import fortran, libraries
from scalejudge.passes.counted_loops import fixed_trips
from scalejudge.passes.loops import reverse_postorder
from scalejudge.passes.mpi import MPI_CALLS
from scalejudge.passes.structure import ModuleStructure, Shape
from scalejudge.passes.text import IrCall, IrFunction, debug_location, symbols_in

# In instructions before optimisation, which are about five times as many as after it.
BRIEF_INSTRUCTIONS, INLINED_INSTRUCTIONS = 2000, 250


def _is_short(call: IrCall) -> bool:
    name = call.callee or ""
    is_intrinsic = name.startswith("llvm.") and not name.startswith("llvm.mem")
    return is_intrinsic or name in libraries.MATH


def _escapes(call: IrCall) -> bool:
    """Whether a function outside the module may throw, jump or read the counts, as an MPI call does."""
    callee = libraries.plain_name(call.callee or "")
    harmless = (
        callee.startswith(("llvm.", "MPI_", "omp_", "__kmpc_", fortran.RUNTIME_PREFIX))
        and callee != "MPI_Finalize"
        and callee not in MPI_CALLS
    )
    return not (harmless or callee in libraries.READ_ONLY or callee in libraries.FAILURES)


def _on_every_path(function: IrFunction, weights: list[int]) -> int:
    """The weight of a way through a function without loops, if all ways have the same; otherwise 0."""
    if len(weights) == 1:
        return weights[0]
    before: dict[int, set[int]] = {0: {0}}
    totals: set[int] = set()
    for block in reverse_postorder(function.successors):
        through = {extreme(before[block]) + weights[block] for extreme in (min, max)}
        for target in function.successors[block]:
            before.setdefault(target, set()).update(through)
        if function.blocks[block].instructions[-1].startswith("  ret "):
            totals |= through
    return totals.pop() if len(totals) == 1 else 0


class Placement:
    def __init__(self, structure: ModuleStructure, times_every_region: bool) -> None:
        self.structure, self._times_every_region = structure, times_every_region
        self._weights: dict[str, int] = {}
        self._moved: dict[str, Weights] = {}
        self._lengths: dict[str, int | None] = {}
        self._descriptions: dict[str, Description] = {}
        self._may_not_return = structure.closure(
            lambda shape: any(_escapes(call) for call in shape.function.calls if not structure.callee(call))
        )
        module = structure.module
        self.addresses_taken = {s for function in module.functions.values() for s in function.addresses_taken}
        self.addresses_taken.update(s for text in module.globals.values() for s in symbols_in(text))

    def has_counters(self, shape: Shape) -> bool:
        attributes = self.structure.module.attributes_of(shape.function.heading)
        return not (self.folded_blocks(shape) or "naked" in attributes or "coroutine" in attributes)

    def may_not_return(self, call: IrCall) -> bool:
        callee = self.structure.callee(call)
        return callee.function.name in self._may_not_return if callee else _escapes(call)

    def may_recurse(self, shape: Shape, call: IrCall) -> bool:
        """Whether the call may lead back to the function, in a build that could make a jump of it."""
        function, callee = shape.function, self.structure.callee(call)
        if callee is None:
            may_lead_back = shape.role == "region" and not libraries.is_system(call.callee or "")
        else:
            may_lead_back = self.structure.are_in_one_cycle(shape, callee)
        return (
            may_lead_back
            and shape.role != "part"
            and "optnone" not in self.structure.module.attributes_of(function.heading)
        )

    def escaping_blocks(self, shape: Shape) -> set[int]:
        blocks = shape.function.blocks
        return {n for n, block in enumerate(blocks) if any(map(self.may_not_return, block.calls.values()))}

    def _block_weights(self, shape: Shape) -> list[int]:
        weights = [
            1 + sum(self.folded_blocks(self.structure.callee(call)) for call in block.calls.values())
            for block in shape.function.blocks
        ]
        if len(weights) > 2:
            selections = Selections(shape.function, self._is_arithmetic)
            for test, arms in selections.choices_of_value():
                weights[test] += min(weights[arm] for arm in arms) if len(arms) == 2 else 0
                for arm in arms:
                    weights[arm] = 0
            for operand in selections.later_operands():
                weights[operand] = 0
        return weights

    def _is_arithmetic(self, call: IrCall) -> bool:
        callee = self.structure.callee(call)
        return (
            bool(self.folded_blocks(callee)) and self._length(callee) is not None
            if callee
            else _is_short(call)
        )

    def folded_blocks(self, shape: Shape | None) -> int:
        """The blocks that callers count for a helper that runs as many on every path; otherwise 0."""
        if shape is None:
            return 0
        function = shape.function
        if function.name not in self._weights:
            self._weights[function.name] = 0
            if self._may_fold(shape):
                self._weights[function.name] = _on_every_path(function, self._block_weights(shape))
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
            return function.name not in self.addresses_taken
        # Every unit must decide alike for an inline function, whatever it knows of its uses.
        subprogram = self.structure.debug.node(debug_location(function.heading))
        declaration = self.structure.debug.node(subprogram.get("declaration"))
        return function.linkage == "linkonce_odr" and "virtualIndex" not in declaration

    def weights(self, shape: Shape) -> Weights:
        if (symbol := shape.function.name) not in self._moved:
            self._moved[symbol] = Weights(shape, self._block_weights(shape), self.escaping_blocks(shape))
        return self._moved[symbol]

    @cached_property
    def _count_in_current(self) -> set[str]:
        """The functions that call something which counts in the current node, or looks below it."""

        def does(call: IrCall) -> bool:
            if callee := self.structure.callee(call):
                return not self.folded_blocks(callee)
            name = libraries.plain_name(call.callee or "")
            is_inert = name.startswith("llvm.") or name in libraries.READ_ONLY or name in libraries.FAILURES
            return not is_inert or uses_files(name) or self.structure.costed_name(call) is not None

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
            if (trips := fixed_trips(shape.function, loop)) is None:
                return None
            for number in loop.blocks:
                repeats[number] *= trips + 1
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
        if any(call.callee == function.name for call in function.calls):
            return False
        size = sum(len(block.instructions) for block in function.blocks)
        return size <= INLINED_INSTRUCTIONS and function.name not in self._may_not_return

    def describe(self, owner: Shape) -> Description:
        symbol = owner.function.name
        if symbol not in self._descriptions:
            loops = [Implied(0, WITH_NOTHING)] * owner.region_loops
            for shape in (*owner.parts, owner):
                implied = self.weights(shape).loops
                loops[shape.first_loop : shape.first_loop + len(implied)] = implied
            length = None if self._times_every_region or owner.key == "main" else self._length(owner)
            kind = Kind.BRIEF if length is not None and length <= BRIEF_INSTRUCTIONS else Kind.FUNCTION
            is_leaf = symbol not in self._count_in_current
            self._descriptions[symbol] = Description(
                owner.key,
                kind,
                owner.name,
                owner.file,
                owner.line,
                is_leaf,
                self.weights(owner).per_visit,
                loops,
                sum(len(shape.sizes) for shape in (owner, *owner.parts)),
            )
        return self._descriptions[symbol]
