"""Models of Flang's run-time library: input, allocation and whole-array operations."""

from __future__ import annotations

import re

from scalejudge.analyzer.expectation.dependence.effects import FORTRAN_HARMLESS
from scalejudge.analyzer.expectation.libraries.heap import Heap
from scalejudge.analyzer.expectation.libraries.inputs import Inputs
from scalejudge.analyzer.expectation.libraries.machine import Machine, Model
from scalejudge.analyzer.expectation.libraries.unseen import UnseenCode
from scalejudge.analyzer.expectation.state.contents import EMPTY, END
from scalejudge.analyzer.expectation.state.control import Invocation
from scalejudge.analyzer.expectation.state.work import Leaf
from scalejudge.analyzer.expectation.symbolic import algebra, arithmetic
from scalejudge.analyzer.expectation.symbolic.algebra import ONE, ZERO, Poly
from scalejudge.analyzer.expectation.symbolic.values import Object, targets_of, unknown
from scalejudge.passes import fortran

# A descriptor starts with the address of the data. A dimension is its lower bound, extent and stride.
_ELEMENT_BYTES, _RANK, _ATTRIBUTE, _DIMENSIONS, _DIMENSION_BYTES = 8, 20, 22, 24, 24
_ALLOCATABLE = 2
_TYPE, _INTEGERS = 21, (9, 10)  # of 4 and of 8 bytes
_MAX_COPIED_BYTES = 1024


class FortranRuntime:
    def __init__(self, machine: Machine, inputs: Inputs, heap: Heap, unseen: UnseenCode) -> None:
        self._machine, self._inputs, self._heap, self._unseen = machine, inputs, heap, unseen

    def model(self, symbol: str) -> Model | None:
        if fortran.CLOCKS.fullmatch(symbol):
            return lambda call: unknown("a clock", polls=True)
        if not symbol.startswith(fortran.RUNTIME_PREFIX):
            return None
        if fortran.array_routine(symbol):
            return self._assign if "Assign" in symbol else self._array_operation
        models: dict[str, Model] = {
            r"ArgumentCount": lambda call: self._inputs.word_count() - 1,
            r"GetCommandArgument": self._get_argument,
            r"ioBeginInternal(List|Formatted)Input": self._begin_reading_text,
            r"ioBeginInternal(List|Formatted)Output": lambda call: self._havoc_data(call[0]),
            r"ioInput(Integer|Real(32|64))": self._read_number,
            r"ioInput(Descriptor)": self._read_array,
            r"ioInputNamelist": self._read_namelist,
            r"ioInput(Ascii|Logical)": self._read_text,
            r"CharacterCompareScalar\d": lambda call: self._inputs.option("a comparison of strings"),
            r"MoveAlloc": self._move_allocation,
            r"PointerAssociate": lambda call: self._copy_descriptor(call[0], call[1]),
            r"Size": lambda call: self._elements(call[0]),
            r"Trim|Adjust[lr]|Repeat": self._new_result,
            r"(Allocatable|Pointer)SetBounds": self._set_bounds,
            r"(Allocatable|Pointer)Allocate": self._allocate,
            r"(Allocatable|Pointer)AllocateSource": self._allocate_and_fill,
        }
        name = symbol[len(fortran.RUNTIME_PREFIX) + 1 :]
        found = next((model for pattern, model in models.items() if re.fullmatch(pattern, name)), None)
        if found is None and FORTRAN_HARMLESS.match(name):
            return lambda call: unknown("a result of Fortran's run-time library")
        return found

    def _field(self, descriptor: Poly, offset: int, size: int = 8, kind: str = "i") -> Poly:
        value = self._machine.load(descriptor + offset, size, kind)
        return value if isinstance(value, Poly) else unknown()

    def _data(self, descriptor: Poly) -> Poly:
        return self._field(descriptor, 0, kind="p")

    def _extents(self, descriptor: Poly) -> list[Poly] | None:
        rank = self._field(descriptor, _RANK, 1).constant
        if not isinstance(rank, int):
            return None
        return [self._field(descriptor, _DIMENSIONS + _DIMENSION_BYTES * axis + 8) for axis in range(rank)]

    def _elements(self, descriptor: Poly) -> Poly:
        extents, count = self._extents(descriptor), ONE
        for extent in [unknown("the size of an array")] if extents is None else extents:
            count = count * extent
        return count

    def _havoc_data(self, pointer: Poly) -> None:
        for target in targets_of(pointer):
            self._machine.memory.havoc(target, range(END))

    def _get_argument(self, call: Invocation) -> Poly:
        """The buffer is left holding the word's address, so that a read can tell which word it is."""
        words = self._inputs.words
        word = next((word for word, position in words.items() if position == call[0].constant), None)
        for descriptor in (call[1], call[2], call[3]):
            if targets_of(descriptor):
                self._machine.memory.havoc_range(
                    self._data(descriptor), self._field(descriptor, _ELEMENT_BYTES)
                )
        length = self._field(call[1], _ELEMENT_BYTES).constant if targets_of(call[1]) else None
        if isinstance(length, int) and length >= 8:
            text = word.address if word else unknown("an argument", frozenset(words))
            self._machine.store(self._data(call[1]), text, 8, "p")
        return unknown("whether an argument is there")

    def _begin_reading_text(self, call: Invocation) -> Poly:
        text = self._field(call[0], 0, kind="p")
        return text if self._inputs.is_argument(text) else unknown("text")

    def _read_number(self, call: Invocation) -> Poly:
        size = call[2].constant if call.name.endswith("Integer") else int(call.name[-2:]) // 8
        inputs = self._inputs
        inputs.write(call, call[1], call[0] if inputs.is_argument(call[0]) else None, int(size or 4))
        return unknown("whether input could be read")

    def _read_array(self, call: Invocation) -> Poly:
        length = self._field(call[1], _ELEMENT_BYTES) if self._extents(call[1]) == [] else unknown()
        self._machine.memory.havoc_range(self._data(call[1]), length, reason="data read from a file")
        return unknown("whether input could be read")

    def _read_text(self, call: Invocation) -> Poly:
        self._machine.memory.havoc_range(call[1], call[2] if call.name.endswith("Ascii") else ONE * 4)
        return unknown("whether input could be read")

    def _read_namelist(self, call: Invocation) -> Poly:
        """A group is its name, a count, and that many pairs of a name and a descriptor."""
        count, items = self._field(call[1], 8).constant, self._field(call[1], 16, kind="p")
        descriptors = [self._field(items, 16 * index + 8, kind="p") for index in range(int(count or 0))]
        if count is None or not all(self._data(item).has(algebra.ADDRESS) for item in descriptors):
            return self._unseen.run(call, "a value read from a namelist", False)
        for descriptor in descriptors:
            size, elements = self._field(descriptor, _ELEMENT_BYTES), self._elements(descriptor)
            self._machine.memory.havoc_range(
                self._data(descriptor), size * elements, reason="a value read from a namelist"
            )
            if self._field(descriptor, _TYPE, 1).constant in _INTEGERS and elements == ONE:
                self._inputs.write(call, self._data(descriptor), None, int(size.constant or 4))
        return unknown("whether input could be read")

    def _copy_descriptor(self, to: Poly, source: Poly) -> None:
        extents = self._extents(source)
        length = unknown() if extents is None else algebra.number(_DIMENSION_BYTES * len(extents))
        self._machine.store(to, self._data(source), 8, "p")
        self._machine.memory.copy(to + _DIMENSIONS, source + _DIMENSIONS, length)

    def _move_allocation(self, call: Invocation) -> Poly:
        self._copy_descriptor(call[0], call[1])
        self._machine.store(call[1], ZERO, 8, "p")
        return ZERO

    def _set_bounds(self, call: Invocation) -> None:
        dimension = call[0] + call[1] * _DIMENSION_BYTES + _DIMENSIONS
        extent = arithmetic.math_function("fmax", [call[3] - call[2] + 1, ZERO])
        for offset, value in ((0, call[2]), (8, extent), (16, unknown("a stride"))):
            self._machine.store(dimension + offset, value, 8, "i")

    def _allocate(self, call: Invocation) -> Poly:
        """As with malloc, a run that has no memory is not one to predict."""
        self._machine.store(call[0], self._heap.allocate(call), 8, "p")
        stride = self._field(call[0], _ELEMENT_BYTES)
        for axis, extent in enumerate(self._extents(call[0]) or ()):
            self._machine.store(call[0] + (_DIMENSIONS + _DIMENSION_BYTES * axis + 16), stride, 8, "i")
            stride = stride * extent
        self._machine.conditions.note("memory", "the allocation", stride, call.site)
        return ZERO

    def _allocate_and_fill(self, call: Invocation) -> Poly:
        """Only its size is followed. A source that is an array may bring its own shape."""
        if self._extents(call[1]) == []:
            asked = self._elements(call[0]) * self._field(call[0], _ELEMENT_BYTES)
            self._machine.conditions.note("memory", "the allocation", asked, call.site)
        return self._unseen.run(call, f"a value that {call.name} may change", False)

    def _new_result(self, call: Invocation) -> None:
        self._machine.memory.havoc_range(call[0], unknown())
        self._machine.store(call[0], self._heap.allocate(call), 8, "p")

    def _add_cost(self, call: Invocation, cost: Poly, is_upper: bool = False) -> None:
        name = fortran.array_routine(call.name) or ""
        self._machine.add(Leaf("library", name, call.site, cost, is_upper=is_upper))

    def _assign(self, call: Invocation) -> None:
        """An allocatable array takes the shape of what is assigned to it."""
        machine, to, source = self._machine, call[0], call[1]
        extents = self._extents(source) if targets_of(source) else []
        is_plain = call.name.endswith(("AAssign", "Temporary"))
        self._add_cost(call, self._elements(to if extents == [] else source), is_upper=not is_plain)
        if not targets_of(source):
            return
        may_reshape = self._field(to, _ATTRIBUTE, 1).constant in (None, _ALLOCATABLE) and extents != []
        if "CopyIn" in call.name or (may_reshape and extents != self._extents(to)):
            fresh: Object = call.context.setdefault("reallocated", Object("allocated memory"))
            machine.allocate(fresh, EMPTY)
            holders = targets_of(self._data(to)) | {fresh}
            known = self._extents(to) if extents is None else extents
            machine.memory.havoc_range(
                to + _DIMENSIONS, algebra.number(_DIMENSION_BYTES * (15 if known is None else len(known)))
            )
            machine.store(to, unknown("allocated memory", holders), 8, "p")
            for axis, extent in enumerate(extents or ()):
                machine.store(to + (_DIMENSIONS + _DIMENSION_BYTES * axis + 8), extent, 8, "i")
        elif self._field(to, _ATTRIBUTE, 1).constant != 0 and self._field(to, _ELEMENT_BYTES) != self._field(
            source, _ELEMENT_BYTES
        ):
            machine.store(to + _ELEMENT_BYTES, unknown("the length of a string"), 8, "i")
        self._overwrite(to, source)

    def _overwrite(self, to: Poly, source: Poly) -> None:
        memory, data = self._machine.memory, self._data(to)
        # A section lies anywhere in its array, and one of a few elements lies just there.
        is_dense = self._extents(to) == [] or self._field(to, _DIMENSIONS + 16) == self._field(
            to, _ELEMENT_BYTES
        )
        length = self._elements(to) * self._field(to, _ELEMENT_BYTES)
        if is_dense and length.constant is not None and len(self._extents(to) or ()) <= 1:
            shapes = [
                [self._field(side, at) for at in (_ELEMENT_BYTES, _DIMENSIONS + 8, _DIMENSIONS + 16)]
                for side in (to, source)
            ]
            is_alike = len(self._extents(source) or ()) == 1 and shapes[0] == shapes[1]
            if (
                is_alike
                and length.constant <= _MAX_COPIED_BYTES
                and self._field(to, _TYPE, 1).constant in _INTEGERS
            ):
                self._heap.copy(data, self._data(source), length)
            else:
                memory.havoc_range(data, length)
        else:
            self._havoc_data(data)
        held = frozenset().union(*map(memory.pointees, targets_of(self._data(source))))
        for target in targets_of(data):
            memory.note_pointers(target, None, held)

    def _array_operation(self, call: Invocation) -> Poly:
        """One that gives an array, or a location, takes a descriptor for its result first."""
        name, is_number = fortran.array_routine(call.name), bool(fortran.RETURNS_A_NUMBER.search(call.name))
        first = 0 if is_number and name != "matmul" and not re.search("loc|Cpp", call.name) else 1
        cost = self._elements(call[first])
        if name == "matmul":
            other = self._extents(call[2])
            columns = (
                unknown("the size of an array") if other is None else other[-1] if len(other) == 2 else ONE
            )
            is_vector = len(self._extents(call[1]) or ()) == 1
            cost = self._elements(call[2]) if is_vector else cost * columns
        elif name in ("spread", "reshape", "unpack"):
            cost = unknown(f"the size of what {name} makes")
        self._add_cost(call, cost, is_upper=name in ("any", "all", "findloc"))
        if first:
            self._havoc_data(self._data(call[0]))
            self._new_result(call)
        return unknown(f"the result of {name}")
