"""Models of the calls that turn text into numbers."""

from __future__ import annotations

from scalejudge.analyzer.expectation.libraries.machine import Machine, Model
from scalejudge.analyzer.expectation.state.contents import END, Contents
from scalejudge.analyzer.expectation.state.control import Invocation
from scalejudge.analyzer.expectation.state.memory import places
from scalejudge.analyzer.expectation.symbolic import algebra
from scalejudge.analyzer.expectation.symbolic.algebra import Poly
from scalejudge.analyzer.expectation.symbolic.values import (
    Cell,
    Object,
    Origin,
    Value,
    new_input,
    targets_of,
    unknown,
)
from scalejudge.passes import libraries

MAX_WORDS = 32
_COMPARISONS = {"strcmp", "strncmp", "strcasecmp", "strncasecmp"}


class Inputs:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self.vector = Object("argv")
        self.words = {Object("a word of the command line"): position for position in range(MAX_WORDS)}
        self.vector.pointers[None] = frozenset(self.words)
        for target in (self.vector, *self.words):
            target.history.lose()
        self.vector.is_constant = True
        self._count: Poly | None = None

    def command_line(self) -> list[Value]:
        machine = self._machine
        cells = {8 * position: Cell(8, "p", word.address) for word, position in self.words.items()}
        self.vector.contents = Contents(cells)
        machine.memory.note_pointers(machine.global_object(("optarg", None)), None, frozenset(self.words))
        return [self.word_count(), self.vector.address]

    def word_count(self) -> Poly:
        if self._count is None:
            command = self._machine.bindings.command
            self._count = (
                algebra.number(command.words) if command else self._input("the number of arguments", True)
            )
        return self._count

    def model(self, symbol: str) -> Model | None:
        if libraries.PARSER.fullmatch(symbol):
            return self._parse
        if scanner := libraries.SCANNER.fullmatch(symbol):
            return lambda call: self._scan(call, scanner[2])
        if libraries.EXTRACTOR.fullmatch(symbol):
            return self._extract
        if symbol in _COMPARISONS:
            return self._compare
        if symbol.startswith(("getopt", "__posix_getopt")):
            return self._next_option
        return None

    def _input(self, reason: str, from_arguments: bool, position: int | None = None) -> Poly:
        guards = self._machine.guards(outside_loops=True)
        origin = Origin(
            reason,
            is_input=True,
            from_arguments=from_arguments,
            position=position,
            guards=guards,
            all_inputs=self._machine.bindings.all_inputs,
        )
        return new_input(origin)

    def is_argument(self, text: Poly) -> bool:
        targets = targets_of(text)
        return bool(targets) and targets <= self.words.keys()

    def _read(self, call: Invocation, text: Poly | None) -> Poly:
        bindings, atom = self._machine.bindings, text.atom if text else None
        position = self.words.get(atom.info) if atom is not None and atom.kind == algebra.ADDRESS else None
        name = bindings.command.parameters.get(position) if bindings.command and position else None
        if name is not None:
            bindings.read_by_position.add(name)
            return bindings.parameters[name]
        return self._input(
            f"the input read at line {call.site.line}", text is not None and self.is_argument(text), position
        )

    def _parse(self, call: Invocation) -> Poly:
        if len(call.values) > 1:
            self._machine.store(call[1], unknown(targets=targets_of(call[0])), 8, "p")
        return self._read(call, call[0])

    def write(self, call: Invocation, pointer: Poly, text: Poly | None, size: int = 0) -> None:
        """A pointer that may lead anywhere in a record leaves an input in each of its numbers."""
        memory, found = self._machine.memory, places(pointer)
        for place in found:
            place.target.history.lose()
            cells = memory.contents(place.target).cells
            if place.exact is not None and len(found) == 1:
                known = place.target.fields.get(place.exact)
                cell = Cell(known.field.size, "f" if known.field.is_real else "i", None) if known else None
                cells = {place.exact: cell or cells.get(place.exact) or Cell(size, "i", None)}
            else:
                memory.havoc(place.target, range(END), lambda cell: cell.kind != "p")
            for offset, cell in cells.items():
                if cell.kind != "p" and not (
                    cell.value and cell.value.has(algebra.PARAMETER) and place.exact is None
                ):
                    memory.set_cell(place.target, offset, cell._replace(value=self._read(call, text)))
        self._machine.bindings.after_writing(memory, found, 4)

    def _scan(self, call: Invocation, source: str) -> Poly:
        outputs = range(2 if source else 1, len(call.values))
        # Several numbers from one word are no parameter's value, but they are still on the command line.
        text = call[0] if len(outputs) == 1 else unknown(targets=targets_of(call[0]))
        for position in outputs:
            self.write(call, call[position], text if source == "s" else None)
        return self.option("whether input could be read")

    def _extract(self, call: Invocation) -> Poly:
        self.write(call, call[1], None, call.extents[1])
        return call[0]

    def _compare(self, call: Invocation) -> Poly:
        if self.is_argument(call[0]) or self.is_argument(call[1]):
            return self._input("an option on the command line", True)
        return self.option("a comparison of strings")

    def option(self, reason: str) -> Poly:
        return self._input(reason, False)

    def from_text(self, call: Invocation) -> Poly:
        return self._read(call, None)

    def _next_option(self, call: Invocation) -> Poly:
        if len(call.values) > 4:  # long options may set flags of their own, and say which one matched
            flags = frozenset().union(*map(self._machine.memory.pointees, targets_of(call[3])))
            for pointer in (unknown(targets=frozenset(t for t in flags if not t.is_constant)), call[4]):
                self.write(call, pointer, unknown(targets=frozenset(self.words)))
        return self._input("an option on the command line", True)
