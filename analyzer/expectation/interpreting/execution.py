"""The state of a symbolic execution: its memory, the place that it has reached, and the work so far."""

from __future__ import annotations

from scalejudge.analyzer.data.program import Symbol
from scalejudge.analyzer.expectation.binding.bindings import Bindings
from scalejudge.analyzer.expectation.state.conditions import VerificationConditions
from scalejudge.analyzer.expectation.state.contents import EMPTY, END, FRESH, Contents
from scalejudge.analyzer.expectation.state.control import Frame
from scalejudge.analyzer.expectation.state.memory import Memory, Place, places
from scalejudge.analyzer.expectation.state.work import Activity, Item
from scalejudge.analyzer.expectation.summarising.whole import Dependence
from scalejudge.analyzer.expectation.symbolic import algebra, paths
from scalejudge.analyzer.expectation.symbolic.algebra import ONE, Atom, Poly
from scalejudge.analyzer.expectation.symbolic.history import Write
from scalejudge.analyzer.expectation.symbolic.paths import ALWAYS, Path
from scalejudge.analyzer.expectation.symbolic.values import Cell, Object, Value, havoc, unknown
from scalejudge.passes.operands import MAX_CELLS
from scalejudge.passes.operations import GlobalAddress, Operand


class Execution:
    def __init__(self, dependence: Dependence, bindings: Bindings) -> None:
        self.program, self.bindings = dependence.program, bindings
        self.dependence, self.writes = dependence, dependence.writes
        self.rank, self.ranks = algebra.symbol(algebra.RANK, bindings.ranks), bindings.ranks
        self.memory = Memory()
        self.outside = Object("memory of a library")
        self.outside.history.lose()
        self.items: list[Item] = []  # where work is being recorded
        self.paths: list[Path] = [ALWAYS]  # to the current block, within its loop or function
        self.enclosing: list[list[Path]] = []  # the same, for each call and loop around it
        self.loops = self.memory.loops
        self.next_loop_weight = ONE  # the share of its trips that one thread of a team makes
        self.steps = 0
        self.conditions = VerificationConditions(self)
        self._objects: dict[Symbol, Object] = {}
        self._constants: dict[object, Poly] = {}

    def add(self, work: Activity) -> None:
        self.items.append(Item(self.paths, work))

    def allocate(self, target: Object, contents: Contents = FRESH) -> Poly:
        self.memory.put(target, contents)
        return target.address

    def global_object(self, symbol: Symbol) -> Object:
        if symbol not in self._objects:
            target = self._objects[symbol] = Object(symbol[0])
            target.definition = self.program.functions.get(symbol)
            target.contents, target.site = EMPTY, self.writes.aliasing.global_site(symbol)
            if symbol not in self.program.globals:
                target.history.lose()
            if symbol in self.program.globals:
                self._initialize(target, symbol)
        return self._objects[symbol]

    def globals_with_pointers(self) -> list[Object]:
        return [target for target in self._objects.values() if target.pointers and not target.is_constant]

    def _initialize(self, target: Object, symbol: Symbol) -> None:
        variable, module = self.program.globals[symbol]
        cells = {
            at: Cell(size, kind, self._constant(value, module)) for at, size, kind, value in variable.cells
        }
        target.contents = Contents(cells, range(END if variable.is_zero else 0))
        if not variable.is_zero and len(cells) >= MAX_CELLS:
            target.history.lose()
        for at, cell in cells.items():
            if cell.kind == "i" and cell.value is not None:
                target.history.note(Write(algebra.number(at), cell.size, cell.value, ()))
        target.is_constant, target.size = variable.is_constant, variable.size or None
        if variable.points_to:
            pointees = (self.global_object(self.program.resolve(s, module)) for s in variable.points_to)
            self.memory.note_pointers(target, None, frozenset(pointees))
        if variable.variable:
            self.bindings.place(target, 0, None, variable.variable, symbol)

    def _constant(self, operand: Operand, module: int) -> Poly:
        if operand is None:
            return unknown()
        if isinstance(operand, GlobalAddress):
            return self._constant(operand.symbol, module) + operand.offset
        key = (operand, module) if isinstance(operand, str) else operand
        if key not in self._constants:
            if isinstance(operand, str):
                self._constants[key] = self.global_object(self.program.resolve(operand[1:], module)).address
            else:
                self._constants[key] = algebra.number(operand)
        return self._constants[key]

    def value(self, frame: Frame, operand: Operand) -> Value:
        if type(operand) is str and operand[0] == "%":
            return frame.registers.get(operand) or unknown()
        return self._constant(operand, frame.definition.module)

    def number(self, frame: Frame, operand: Operand) -> Poly:
        value = frame.registers.get(operand) if type(operand) is str else None
        value = value or self.value(frame, operand)
        return value if isinstance(value, Poly) else havoc(value)

    def load(self, pointer: Poly, size: int, kind: str) -> Value:
        return self.load_from(places(pointer), size, kind)

    def load_from(self, found: list[Place], size: int, kind: str) -> Value:
        self.steps += len(found) // 2
        self.bindings.before_reading(self.memory, found, size)
        return self.bindings.settled(self.memory.load(found, size, kind))

    def store(
        self, pointer: Poly, value: Value | None, size: int, kind: str, within: range | None = None
    ) -> None:
        self.store_at(places(pointer), value, size, kind, within)

    def store_at(
        self, found: list[Place], value: Value | None, size: int, kind: str, within: range | None = None
    ) -> None:
        self.steps += len(found)
        self.memory.write(found, value, size, kind, within)
        self.bindings.after_writing(self.memory, found, size)

    def guards(self, outside_loops: bool = False) -> tuple[tuple[Atom, bool], ...]:
        """All that is known to hold here; `outside_loops` leaves out what may differ from trip to trip."""
        literals = (literal for found in (*self.enclosing, self.paths) for literal in paths.common(found))
        start = self.loops[0].start if outside_loops and self.loops else algebra.now()
        return tuple(literal for literal in literals if literal[0] < start)
