"""How a value grows with the size of a communicator, through arguments, results and memory.

A variable counts as growing only if all that is ever put into it grows, constants aside. So a scratch
buffer that once held a rank says nothing.
"""

from __future__ import annotations

from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

from scalejudge.analyzer.data.program import Definition
from scalejudge.analyzer.expectation.dependence.effects import Effect
from scalejudge.analyzer.expectation.summarising.sizes import SIZE, AllSizes, Form, Size
from scalejudge.analyzer.expectation.summarising.trips import without_counters
from scalejudge.analyzer.expectation.symbolic import algebra
from scalejudge.analyzer.expectation.symbolic.algebra import Atom, Poly
from scalejudge.analyzer.growth.terms import RANKS, Exponent, Term
from scalejudge.passes import libraries
from scalejudge.passes.mpi import MPI_CALLS, c_name
from scalejudge.passes.operations import CallOp, Operand, ReturnOp, StoreOp

_MAX_DEPTH, _MAX_STEPS = 60, 5000  # for one value. The ways through its callers can multiply
_MAX_WRITERS = 40
# The numbers are those of MPICH and of the standard ABI.
_WORLD = ("@ompi_mpi_comm_world", "@smpi_MPI_COMM_WORLD", 0x44000000, 0x101)
# Calls, the innermost first. None in their place: any caller. When they run out, the arguments are not known.
Calls = tuple[tuple[Definition, CallOp], ...] | None


class Scale(NamedTuple):
    power: Exponent = 0
    log: Exponent = 0
    is_whole: bool = True  # it has no factor but these and constants
    is_rank: bool = False  # it is that large on some ranks only

    @property
    def grows(self) -> bool:
        return self[:2] > (0, 0)

    @property
    def expr(self) -> str | None:
        return str(Term.of(RANKS, self.power, self.log)) if self.is_whole else None

    def times(self, other: Scale, exponent: Exponent = 1) -> Scale:
        return Scale(
            self.power + other.power * exponent,
            self.log + other.log * exponent,
            self.is_whole and other.is_whole,
            self.is_rank or other.is_rank,
        )


CONSTANT, OTHER = Scale(), Scale(is_whole=False)


def _join(scales: Iterable[Scale | None]) -> Scale | None:
    """None stands for a value that is being worked out, such as x in x = x / 2."""
    found = list(scales)
    known = {scale for scale in found if scale not in (None, CONSTANT) and scale is not None}
    if not known:  # a count that starts at a constant is no constant
        return None if CONSTANT not in found and found else OTHER if None in found or not found else CONSTANT
    if len(known) == 1:
        return known.pop()
    nearest = min(known, key=lambda scale: (abs(Fraction(scale.power)), scale.log))
    is_one_sided = len({scale.grows for scale in known}) == 1
    return nearest._replace(is_whole=False) if is_one_sided else OTHER


class Scales:
    def __init__(self, sizes: AllSizes) -> None:
        self._sizes, self._aliasing = sizes, sizes.aliasing
        self._known: dict[object, Scale | None] = {}
        self._depth, self._steps_left = 0, _MAX_STEPS
        self.needed_arguments = False  # set whenever the calls ran out
        names = {
            libraries.plain_name(call.symbol) for each in self._aliasing.instances for call in each.calls
        }
        self._has_parts = any(
            name.startswith(("MPI_Comm_split", "MPI_Comm_create", "MPI_Cart_sub", "MPI_Interc"))
            for name in names
        )

    def of_communicator(self, definition: Definition, handle: Operand) -> Scale:
        places = map(self._aliasing.pointers.place.__getitem__, self._aliasing.locations(definition, handle))
        owners = {site.owner for site, _ in places if site is not self._aliasing.outside}
        is_world = handle in _WORLD or owners == {("ompi_mpi_comm_world", None)}
        return Scale(1, is_whole=is_world or not self._has_parts)

    def of(self, value: Poly, calls: Calls = None) -> Scale:
        self._steps_left = _MAX_STEPS
        return self._value(value, calls) or OTHER

    def _value(self, value: Poly, calls: Calls) -> Scale | None:
        terms: list[tuple[Scale, bool]] = []
        for monomial, coefficient in without_counters(value).terms.items():
            product = CONSTANT
            for atom, exponent in monomial:
                if (factor := self._atom(atom, calls)) is None:
                    return None
                product = product.times(factor, exponent)
            if monomial:
                terms.append((product, coefficient > 0))
        if not terms:
            return CONSTANT
        top = max(scale[:2] for scale, _ in terms)
        added, taken = (
            [s for s, is_added in terms if s[:2] == top and is_added == side] for side in (True, False)
        )
        # The end of a rank's share less its start is no larger for more ranks, but p - rank is.
        if (
            not added
            or (taken and not all(s.is_rank and s.is_whole for s in taken))
            or (taken and added[0].is_rank)
        ):
            return OTHER
        return added[0]._replace(is_whole=all(scale.is_whole for scale, _ in terms))

    def _atom(self, atom: Atom, calls: Calls) -> Scale | None:
        if atom.kind != SIZE:
            inner = self._value(atom.argument, calls)
            if atom.kind == algebra.LOG and inner is not None:
                return Scale(0, 1, inner.is_whole) if inner.power > 0 else inner._replace(power=0, log=0)
            return inner if atom.kind == algebra.GROUP or inner is None else OTHER
        key = atom, None if calls is None else tuple(id(call) for _, call in calls)
        if key in self._known and (calls is None or self._known[key] is None):
            return self._known[key]
        self._steps_left -= 1
        if self._depth > _MAX_DEPTH or self._steps_left < 0:
            return OTHER
        self._known[key] = None
        self._depth += 1
        found = self._size(atom.info, calls)
        self._depth -= 1
        if found is None or calls is not None:
            del self._known[key]
        else:
            self._known[key] = found
        return found

    def _size(self, size: Size, calls: Calls) -> Scale | None:
        owner, form = size.owner, size.form
        if form is Form.PARAMETER:
            return self._argument(size, calls, by_reference=False)
        if form is Form.LOAD:
            address = owner.value(size.parts[0]).atom
            if (
                address is not None
                and address.kind == SIZE
                and address.info.form is Form.PARAMETER
                and calls is not None
            ):
                locations = self._aliasing.locations(owner.definition, size.parts[0])
                if self._aliasing.pointers.merged not in locations and all(
                    writer is not owner.definition for writer, _ in self._aliasing.writers(locations)
                ):
                    return self._argument(address.info, calls, by_reference=True)
            return self._stored(self._aliasing.locations(owner.definition, size.parts[0]))
        if form is Form.CALL:
            return self._result(size, calls)
        if form is Form.OTHER:
            return OTHER
        parts = [self._value(part, calls) for part in owner.parts_of(size)]
        if form in (Form.EITHER, Form.COUNTER):
            return _join(parts)
        known = [part for part in parts if part is not None]
        if not known:
            return None
        chosen = (min if form is Form.LEAST else max)(known, key=lambda scale: scale[:2])
        return chosen._replace(is_whole=all(part.is_whole for part in known))

    def _argument(self, parameter: Size, calls: Calls, by_reference: bool) -> Scale | None:
        callee = parameter.owner.definition
        position = callee.function.parameters.index(parameter.register)
        if calls == ():
            self.needed_arguments = True
            return OTHER
        if not calls and callee in self._aliasing.escaped:
            return OTHER
        found = []
        for caller, call in calls[:1] if calls else self._aliasing.calls_of.get(callee, ()):
            passed, sizes = self._aliasing.passed(caller, call, callee), self._sizes[caller]
            operand = passed[position] if position < len(passed) else None
            value = sizes.load(operand, call) if by_reference else sizes.value(operand)
            found.append(self._value(value, calls and calls[1:]))
            if found[-1] == OTHER:
                break
        return _join(found)

    def _result(self, size: Size, calls: Calls) -> Scale | None:
        assert isinstance(size.operation, CallOp)
        caller = size.owner.definition
        callees = self._aliasing.callees(caller, size.operation)
        if len(callees) != 1 or len(calls or ()) > 4 or self._aliasing.is_open(caller, size.operation):
            return OTHER
        ends = [block.end.value for block in callees[0].function.blocks if isinstance(block.end, ReturnOp)]
        results = [self._sizes[callees[0]].value(end) for end in ends]
        if calls is not None:
            return _join(self._value(result, ((caller, size.operation), *calls)) for result in results)
        found = _join(self._value(result, ((caller, size.operation),)) for result in results)
        return _join(self._value(result, None) for result in results) if found == OTHER else found

    def _stored(self, locations: frozenset[int]) -> Scale | None:
        if self._aliasing.pointers.merged in locations:
            return OTHER
        if locations not in self._known:
            self._known[locations] = None
            writers = self._aliasing.writers(self._aliasing.with_originals(locations))
            found: list[Scale | None] = [OTHER] if len(writers) > _MAX_WRITERS else []
            for definition, operation in writers:
                if OTHER not in found:
                    found += self._written(definition, operation, locations)
            if (joined := _join(found)) is None:
                del self._known[locations]
                return None
            self._known[locations] = joined
        return self._known[locations]

    def _written(
        self, definition: Definition, operation: StoreOp | CallOp, locations: frozenset[int]
    ) -> list[Scale | None]:
        if isinstance(operation, StoreOp):
            return (
                []
                if operation.kind == "a"
                else [self._value(self._sizes[definition].value(operation.value), None)]
            )
        externals = self._aliasing.externals(definition, operation)
        return [
            s for symbol, effect in externals for s in self._by_library(definition, operation, symbol, effect)
        ]

    def _by_library(
        self, definition: Definition, call: CallOp, symbol: str, effect: Effect
    ) -> list[Scale | None]:
        name, sizes = c_name(symbol) or symbol, self._sizes[definition]
        if name == "MPI_Comm_size":
            return [self.of_communicator(definition, call.arguments[0])]
        if name == "MPI_Comm_rank":
            return [self.of_communicator(definition, call.arguments[0])._replace(is_rank=True)]
        if name == "MPI_Dims_create":
            given, dimensions = (sizes.argument(call, position) for position in (0, 1))
            whole, root = self._value(given, None), dimensions.constant
            return [whole and Scale(is_whole=bool(root)).times(whole, Fraction(1, root or 2))]
        if (
            name == "MPI_Bcast"
            or libraries.memory_routine(symbol)
            or (name in MPI_CALLS and not effect.fills)
        ):
            return []
        return [OTHER]
