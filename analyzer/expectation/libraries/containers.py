"""Models of C++'s maps, sets and algorithms, by the costs that the standard promises.

A container keeps two cells: the address of its elements and their number. An iterator is an address among
those elements, so that walking from begin() to end() counts as any pointer loop does.
"""

from __future__ import annotations

import re

from scalejudge.analyzer.data.program import Definition
from scalejudge.analyzer.expectation.dependence import standard
from scalejudge.analyzer.expectation.dependence.effects import ALLOCATORS
from scalejudge.analyzer.expectation.dependence.standard import Standard
from scalejudge.analyzer.expectation.libraries.heap import Heap
from scalejudge.analyzer.expectation.libraries.machine import ControlFlow, Machine, Model
from scalejudge.analyzer.expectation.state.contents import END
from scalejudge.analyzer.expectation.state.control import Invocation
from scalejudge.analyzer.expectation.state.work import Leaf
from scalejudge.analyzer.expectation.symbolic import algebra
from scalejudge.analyzer.expectation.symbolic.algebra import ONE, ZERO, Poly
from scalejudge.analyzer.expectation.symbolic.values import Bundle, Cell, Value, bounded, targets_of, unknown
from scalejudge.passes.operations import AddressOp, CallOp, LocalOp, NameOp, StoreOp

_ELEMENTS, _COUNT = 0, 8
_STRIDE = 1 << 12
_LOOKUPS = frozenset({"find", "lower_bound", "upper_bound", "at"})
_INSERTIONS = frozenset(
    {"insert", "emplace", "try_emplace", "insert_or_assign", "emplace_hint", "operator[]"}
)
_COMPARES_RANGES = re.compile(r"lexicographical_compare|__equal|memcmp")
_HOLDS_CONTAINERS = re.compile(r"std::(__1::|__cxx11::)?(vector|map|set|list|deque|unordered_\w+)<")
_STEPS = {"_Rb_tree_increment": _STRIDE, "_Rb_tree_decrement": -_STRIDE}


def _share() -> Poly:
    return algebra.symbol(algebra.SHARE).poly


class Containers:
    def __init__(self, machine: Machine, control: ControlFlow, heap: Heap) -> None:
        self._machine, self._control, self._heap = machine, control, heap
        self._reached: dict[Definition, set[Definition | str]] = {}

    def external(self, symbol: str) -> Model | None:
        step = next((step for name, step in _STEPS.items() if name in symbol), None)
        return None if step is None else lambda call: call[0] + step

    def model(self, definition: Definition) -> Model | None:
        described = standard.standard(definition.function)
        if described is None:
            return None
        owner, name, _ = described
        if described.is_container:
            return lambda call: self._member(call, definition, described)
        if described.is_iterator and "_Node" in owner and name == "operator++":
            return self._next_in_table if len(definition.function.parameters) == 1 else None
        if not owner and name in standard.SORTS | standard.REORDERS | standard.SEARCHES:
            return lambda call: self._algorithm(call, definition, name)
        if owner == "vector" and name in ("push_back", "emplace_back"):
            return lambda call: self._append(call, definition)
        if owner == "vector" and name == "insert" and len(definition.function.parameters) == 4:
            return lambda call: self._insert_range(call, definition)
        return None

    def _reaches(self, definition: Definition) -> set[Definition | str]:
        """The functions below it, also those without a summary. A call through a pointer is `?`."""
        if definition not in self._reached:
            program = self._machine.program
            found: set[Definition | str] = set()
            pending = [definition]
            while pending:
                caller = pending.pop()
                for call in caller.calls:
                    callee = program.callee(caller, call) or call.symbol or "?"
                    if callee not in found:
                        found.add(callee)
                        is_code = isinstance(callee, Definition) and not standard.STRINGS.match(
                            callee.function.symbol
                        )
                        pending += [callee] if is_code and isinstance(callee, Definition) else []
            self._reached[definition] = found
        return self._reached[definition]

    def _is_plain(self, definition: Definition, call: Invocation) -> bool:
        """Whether what it calls for each element takes constant time, and changes nothing else."""
        for callee in self._reaches(definition):
            if callee == "?":
                if not all(
                    self._is_pure(t.definition) for v in call.values for t in targets_of(v) if t.definition
                ):
                    return False
            elif isinstance(callee, Definition):
                is_own = callee.function.role != "library"
                if (is_own and not self._is_pure(callee)) or (
                    not is_own and _COMPARES_RANGES.search(callee.function.name)
                ):
                    return False
        return True

    def _is_pure(self, definition: Definition) -> bool:
        """It may set its own locals, and the element that it is the constructor or the assignment of."""
        function = definition.function
        if function.role == "region" or "?" in self._reaches(definition):
            return False
        if any(
            isinstance(callee, str) and ALLOCATORS.fullmatch(callee) for callee in self._reaches(definition)
        ):
            return False
        makes_element = re.search(r"C[12]E|aSE|D[012]Ev", function.symbol) is not None
        own = {op.result for op in definition.operations if isinstance(op, LocalOp)} | set(
            function.parameters[:makes_element]
        )
        for operation in definition.operations:
            if (isinstance(operation, AddressOp) and operation.base in own) or (
                isinstance(operation, NameOp) and operation.value in own
            ):
                own.add(operation.result)
            elif isinstance(operation, StoreOp) and operation.address not in own:
                return False
            elif isinstance(operation, CallOp) and (
                callee := self._machine.program.callee(definition, operation)
            ):
                is_text = standard.STRINGS.match(callee.function.symbol)
                if callee is not definition and not is_text and not self._is_pure(callee):
                    return False
        return True

    def _field(self, container: Poly, offset: int, kind: str) -> Poly:
        value = self._machine.load(container + offset, 8, kind)
        return value if isinstance(value, Poly) else unknown()

    def _charge(self, call: Invocation, what: str, cost: Poly, is_upper: bool = False) -> None:
        self._machine.add(Leaf("function", f"std::{what}", call.site, cost, is_upper=is_upper))

    def _member(self, call: Invocation, definition: Definition, described: Standard) -> Value | None:
        machine, (owner, name, arguments) = self._machine, described
        if name == "new" and len(call.values) == 1:
            machine.store(call[0] + _ELEMENTS, self._heap.allocate(call), 8, "p")
            machine.store(call[0] + _COUNT, ZERO, 8, "i")
            for target in targets_of(self._field(call[0], _ELEMENTS, "p")):
                target.history.lose()
            return None
        first, count = self._field(call[0], _ELEMENTS, "p"), self._field(call[0], _COUNT, "i")
        if name in ("size", "empty", "begin", "cbegin", "end", "cend"):
            ends = {"size": count, "empty": algebra.is_zero(count), "end": first + count * _STRIDE}
            return ends.get(name.removeprefix("c"), first)
        is_nested = _HOLDS_CONTAINERS.search(arguments) is not None
        is_single = (
            len(call.values) == 2 or name != "insert" or "const_iterator" in definition.function.symbol
        )
        if name in ("delete", "clear"):
            self._charge(
                call, owner, unknown("the elements of a container of containers") if is_nested else count
            )
            machine.store(call[0] + _COUNT, ZERO, 8, "i")
            return None
        is_known = name in _LOOKUPS | {"count", "contains", "erase", "reserve"} or (
            name in _INSERTIONS and is_single
        )
        copies_container = is_nested and name in _INSERTIONS - {"operator[]"}
        if not is_known or copies_container or not self._is_plain(definition, call):
            return self._control.skip(call, f"std::{owner}::{name} is not modelled for these elements", None)
        # A hash table takes constant time on average.
        self._charge(call, owner, algebra.log2(count + 2) if owner in standard.TREES else ONE)
        if name in ("count", "contains", "reserve"):
            return unknown() if "multi" in owner else algebra.is_zero(unknown())
        if name in _LOOKUPS:
            return self._element(first, count, name == "at")
        grown = count * _share() if name == "erase" else count + _share()
        machine.store(call[0] + _COUNT, bounded(grown), 8, "i")
        pointees = (
            machine.memory.pointees(target) for value in call.values[1:] for target in targets_of(value)
        )
        held = frozenset().union(*pointees)
        for target in targets_of(first):
            machine.memory.havoc(target, range(END))
            machine.memory.note_pointers(target, None, held)
        position = self._element(first, count, True)
        is_pair = name in ("insert", "emplace", "try_emplace", "insert_or_assign") and "multi" not in owner
        return Bundle(((0, Cell(8, "p", position)),), targets_of(first)) if is_pair else position

    @staticmethod
    def _element(first: Poly, count: Poly, is_reference: bool) -> Poly:
        """Which one is data, and the fraction keeps it between begin() and end()."""
        return first + (unknown() if is_reference else algebra.frac(unknown()) * (count + 1)) * _STRIDE

    def _next_in_table(self, call: Invocation) -> Poly:
        self._machine.store(call[0], self._field(call[0], 0, "p") + _STRIDE, 8, "p")
        return call[0]

    def _algorithm(self, call: Invocation, definition: Definition, name: str) -> Value | None:
        """Lengths are in bytes, which is a constant factor. Selection takes linear time on average."""
        is_search = name in standard.SEARCHES
        if (
            not self._is_plain(definition, call)
            or not targets_of(call[0])
            or targets_of(call[0]) != targets_of(call[1])
        ):
            return self._control.skip(call, f"std::{name} is not modelled for these elements", None)
        length = call[2 if name in ("nth_element", "rotate") else 1] - call[0]
        self._charge(
            call, name, length * algebra.log2(length + 1) if name in standard.SORTS else length, is_search
        )
        if not is_search:
            self._heap.shuffle_elements(call[0])
        return call[0] + length * _share()

    def _append(self, call: Invocation, definition: Definition) -> Value | None:
        """The path that moves the elements is not followed, so the capacity is no longer known."""
        result = self._control.enter(definition, call)
        start = self._field(call[0], 0, "p")
        self._machine.store(call[0] + 16, start + unknown("the capacity of a vector"), 8, "p")
        return result

    def _insert_range(self, call: Invocation, definition: Definition) -> Value | None:
        machine = self._machine
        start, end = self._field(call[0], 0, "p"), self._field(call[0], 8, "p")
        own, given = (
            re.search(r"vector<([\w ]+),", text)
            for text in (definition.function.name, definition.function.name.partition("::insert<")[2])
        )
        is_alike = (
            own is not None and given is not None and own[1] == given[1] and own[1].split()[-1] in _SCALARS
        )
        if not is_alike or not targets_of(call[2]) or not targets_of(start):
            return self._control.enter(definition, call)
        length, position = call[3] - call[2], call[1]
        machine.add(Leaf("library", "memmove", call.site, length + end - position))
        self._heap.shuffle_elements(start)
        for target in targets_of(start):
            target.history.lose()
        machine.store(call[0] + 8, end + length, 8, "p")
        machine.store(call[0] + 16, start + unknown("the capacity of a vector"), 8, "p")
        return position


_SCALARS = frozenset({"int", "long", "short", "char", "float", "double"})
