"""Runs a program's summaries from `main` on symbolic values, and records the work that it meets."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TypeVar

from scalejudge.analyzer.expectation.binding.bindings import Bindings
from scalejudge.analyzer.expectation.binding.declarations import Declarations
from scalejudge.analyzer.expectation.binding.observed import Observed
from scalejudge.analyzer.expectation.interpreting.calls import Calls
from scalejudge.analyzer.expectation.interpreting.executor import Executor
from scalejudge.analyzer.expectation.interpreting.looping import run_loop
from scalejudge.analyzer.expectation.interpreting.plan import Scope
from scalejudge.analyzer.expectation.state.control import RETURN, Edge, Frame, NoReturnError, join
from scalejudge.analyzer.expectation.state.memory import places
from scalejudge.analyzer.expectation.summarising.whole import Dependence
from scalejudge.analyzer.expectation.symbolic import algebra, arithmetic, paths
from scalejudge.analyzer.expectation.symbolic.algebra import ONE, ZERO, Poly
from scalejudge.analyzer.expectation.symbolic.asymptotics import growth_of, sign_of
from scalejudge.analyzer.expectation.symbolic.paths import Path
from scalejudge.analyzer.expectation.symbolic.values import (
    Bundle,
    Cell,
    Noise,
    Object,
    Value,
    havoc,
    merge,
    noise,
    polls,
    targets_of,
    unknown,
    unknown_test,
)
from scalejudge.analyzer.growth.assumptions import Assumption
from scalejudge.analyzer.growth.terms import UNIT
from scalejudge.passes.operations import (
    AddressOp,
    BinaryOp,
    BranchOp,
    CallOp,
    ConvertOp,
    CopyOp,
    InsertOp,
    JumpOp,
    LoadOp,
    LocalOp,
    MathOp,
    NameOp,
    Operation,
    PartOp,
    ProbeOp,
    ReturnOp,
    SelectOp,
    StopOp,
    StoreOp,
    SwitchOp,
)

MAX_PATHS = 24
_MAX_BRANCH_TESTS = 6
_REAL_ARITHMETIC = frozenset({"add", "sub", "mul", "ratio"})
_Kind = TypeVar("_Kind", bound=Operation)
_ON_INTEGERS = frozenset({"lt", "le", "eq", "ne"})


class Interpreter(Executor):
    def __init__(
        self,
        dependence: Dependence,
        bindings: Bindings,
        declarations: Declarations,
        observed: Observed | None,
        on_progress: Callable[[float], None],
        work: Mapping[str, float] | None,
    ) -> None:
        super().__init__(dependence, bindings, declarations, observed, on_progress, work)
        self.assumes: set[Assumption] = set()
        self.calls = Calls(self)
        self._results: dict[tuple[str, Poly, Poly, str], Poly] = {}
        self._handlers: dict[type, Callable[..., Value | None]] = {}
        self._register(BinaryOp, self._arithmetic)
        self._register(AddressOp, self._address)
        self._register(LoadOp, self._load)
        self._register(StoreOp, self._store)
        self._register(CallOp, self.calls.call)
        self._register(LocalOp, self._local)
        self._register(NameOp, self._name)
        self._register(CopyOp, lambda frame, copy: self.value(frame, copy.value))
        self._register(SelectOp, self._select)
        self._register(ConvertOp, self._convert)
        self._register(ProbeOp, self.probing.probe)
        self._register(PartOp, self._part)
        self._register(InsertOp, self._insert)
        self._register(MathOp, self._math)

    def _register(self, kind: type[_Kind], handler: Callable[[Frame, _Kind], Value | None]) -> None:
        self._handlers[kind] = handler

    def run_scope(self, frame: Frame, scope: Scope, entry: Edge) -> tuple[list[Edge], list[Edge]]:
        pending = {scope.header: [entry]}
        around: list[Edge] = []
        leaving: list[Edge] = []
        dead_ends: list[Path] = []
        reached: dict[int, list[Path]] = {}
        for block in scope.order:
            arrivals = self.bindings.taken(pending.pop(block, []))
            if not arrivals:
                continue
            edge = join(arrivals)
            if len(edge.paths) > 1 or dead_ends:
                found = paths.simplify(edge.paths, dead_ends)
                if len(found) > 1:
                    found = reached.get(scope.runs_with.get(block, -1), found)
                if len(found) > MAX_PATHS:
                    found = [paths.common(found) | {(unknown_test(), True)}]
                edge = edge._replace(paths=found)
            reached[block] = edge.paths
            try:
                inner = scope.inner.get(block)
                following = (
                    run_loop(self, frame, inner, edge) if inner else self._run_block(frame, block, edge)
                )
            except NoReturnError:
                following = []
            if not following:
                dead_ends += edge.paths
                self.paths = edge.paths
                self.conditions.note(None, "", ONE, frame.site(0))
            for edge in following:
                if edge.target == scope.header:
                    around.append(edge)
                elif edge.target in scope.blocks:
                    pending.setdefault(edge.target, []).append(edge)
                else:
                    leaving.append(edge)
        self.dead_ends = dead_ends
        return around, leaving

    def run_operations(self, frame: Frame, operations: list[Operation]) -> None:
        self.steps += len(operations) + 1
        self.budget.look_at_clock()
        registers, handlers = frame.registers, self._handlers
        for operation in operations:
            result = handlers[type(operation)](frame, operation)
            if operation.result is not None:
                registers[operation.result] = result or unknown()

    def _arithmetic(self, frame: Frame, operation: BinaryOp) -> Poly:
        left, right = self.number(frame, operation.left), self.number(frame, operation.right)
        result = self._binary(operation.opcode, left, right, operation.type)
        if operation.opcode in ("div", "rem"):  # the loop's own test often settles the sign
            result = paths.restrict(result, paths.common(self.paths))
        self.conditions.arithmetic(frame, operation, left, right, result)
        return result

    def _math(self, frame: Frame, call: MathOp) -> Poly:
        return arithmetic.math_function(call.function, [self.number(frame, each) for each in call.arguments])

    def _binary(self, opcode: str, left: Poly, right: Poly, type_: str) -> Poly:
        if type_[:1] == "f" and opcode in arithmetic.COMPARISONS and arithmetic.may_be_unordered(left, right):
            return ONE - algebra.is_zero(havoc(left, right))  # a new test each time
        if Noise in (type(left), type(right)) and not (polls(left) or polls(right)):
            return unknown_test().poly if opcode in arithmetic.COMPARISONS else noise()
        if Noise in (type(left), type(right)) and opcode in _REAL_ARITHMETIC:
            return havoc(left, right)
        key = opcode, left, right, type_
        result = self._results.get(key)
        if result is None:
            self.steps += (len(left.terms) + len(right.terms)) // 2
            result = arithmetic.compute(opcode, left, right, type_)
            if opcode in arithmetic.COMPARISONS and result.atoms and self.probing.numbers:
                result = self.probing.decided(result)
            result = self._in_usual_regime(result) if opcode in _ON_INTEGERS and result.atoms else result
            self._results[key] = result
        return result

    def _in_usual_regime(self, test: Poly) -> Poly:
        """Takes n/p > 0 for true at once; left open, it would burden every container of that size."""
        atom, *others = test.factors
        value = atom.argument
        if others or not value.has(algebra.FRAC) or algebra.magnitude(value.terms.get((), 0)) > 1:
            return test
        sign, assumes = sign_of(value)
        if (
            not sign
            or len(assumes) != 1
            or not all(term.shrinks for term in growth_of(value * sign).upper - {UNIT})
        ):
            return test
        self.assumes |= assumes
        return test.substitute({atom: ONE if sign > 0 and atom.kind != algebra.EQ else ZERO})

    def _run_block(self, frame: Frame, number: int, arrival: Edge) -> list[Edge]:
        blocks = frame.definition.function.blocks
        block = blocks[number]
        self.memory.store, self.paths = arrival.store, arrival.paths
        for (register, _), value in zip(block.phis, arrival.values, strict=False):
            frame.registers[register] = value or unknown()
        self.run_operations(frame, block.operations)
        end, store = block.end, self.memory.store
        if isinstance(end, StopOp):
            return []
        if isinstance(end, ReturnOp):
            return [
                Edge(
                    RETURN,
                    arrival.paths,
                    store,
                    [None if end.value is None else self.value(frame, end.value)],
                )
            ]
        edges: list[Edge] = []
        for target, found in self._outcomes(frame, end, arrival.paths).items():
            values: list[Value | None] = []
            if phis := blocks[target].phis:
                shared, operands = paths.common(found), [dict(incoming)[number] for _, incoming in phis]
                values = [None if operand is None else self.value(frame, operand) for operand in operands]
                values = [paths.restrict(each, shared) if isinstance(each, Poly) else each for each in values]
            edges.append(Edge(target, found, store.fork() if edges else store, values))
        return edges

    def _outcomes(
        self, frame: Frame, end: JumpOp | BranchOp | SwitchOp, reaching: list[Path]
    ) -> dict[int, list[Path]]:
        if isinstance(end, JumpOp):
            return {end.target: reaching}
        if isinstance(end, BranchOp):
            tests, default = [(self.number(frame, end.condition), end.then)], end.otherwise
        else:
            value, default = self.number(frame, end.value), end.default
            tests = [(arithmetic.BINARY["eq"](value, algebra.number(case)), to) for case, to in end.cases]
        outcomes: dict[int, list[Path]] = {}
        for condition, target in tests:
            factors = condition.factors
            if len(factors) > _MAX_BRANCH_TESTS or any(atom.kind not in algebra.TESTS for atom in factors):
                condition = ONE - algebra.is_zero(condition)
            split = [case for path in reaching for case in paths.cases(condition, path)]
            outcomes.setdefault(target, []).extend(path for path, holds in split if holds.terms)
            reaching = paths.simplify(path for path, holds in split if not holds.terms)
        outcomes.setdefault(default, []).extend(reaching)
        return {target: paths.simplify(found) for target, found in outcomes.items() if found}

    def _address(self, frame: Frame, operation: AddressOp) -> Poly:
        address = self.number(frame, operation.base) + operation.offset
        for index, stride in operation.indices:
            address += self.number(frame, index) * stride
        return address

    def _load(self, frame: Frame, load: LoadOp) -> Value:
        if load.address is None:
            self.calls.externals.threads.synchronise()
        pointer = self.number(frame, load.address)
        frame.last_load = load.result, pointer, load.size, load.kind
        found = places(pointer)
        self.conditions.access(frame, load, found, load.size)
        return self.load_from(found, load.size, load.kind)

    def _store(self, frame: Frame, store: StoreOp) -> None:
        value, within = None if store.value is None else self.value(frame, store.value), None
        if store.array is not None:
            first, length = store.array
            starts = places(self.number(frame, first))
            if len(starts) == 1 and (start := starts[0].exact) is not None:
                within = range(start, start + length)
        found = places(self.number(frame, store.address))
        self.conditions.access(frame, store, found, store.size, within)
        self.store_at(found, value, store.size, store.kind, within)

    def _local(self, frame: Frame, local: LocalOp) -> Poly:
        target: Object | None = frame.context.get(local.result)
        if target is None:
            target = frame.context[local.result] = Object("a local variable")
            target.site = frame.instance and frame.instance.sites.get(id(local))
            if isinstance(local.elements, int):
                target.size = local.elements * local.element_size or None
            if (index := local.variable) is not None:
                variable = frame.definition.function.variables[index]
                if not variable.indirect:
                    self.bindings.place(target, 0, frame, variable, (frame.definition, index))
        frame.locals.append(target)
        return self.allocate(target)

    def _name(self, frame: Frame, mark: NameOp) -> Value:
        value = self.bindings.settled(self.value(frame, mark.value))
        return self.bindings.name(frame, mark.variable, value) if isinstance(value, Poly) else value

    def _select(self, frame: Frame, select: SelectOp) -> Value:
        condition = self.number(frame, select.condition)
        if any(atom.kind not in algebra.TESTS for atom in condition.factors):
            condition = ONE - algebra.is_zero(condition)
        if condition.constant is not None:
            return self.value(frame, select.then if condition.terms else select.otherwise)
        return merge(condition, self.value(frame, select.then), self.value(frame, select.otherwise))

    def _part(self, frame: Frame, part: PartOp) -> Value:
        return self._member(self.value(frame, part.record), part.offset, part.size, part.kind)

    def _convert(self, frame: Frame, operation: ConvertOp) -> Value:
        value, before, after = self.value(frame, operation.value), operation.before, operation.after
        if before[0] == "f" and after == "s32" and isinstance(value, Poly) and type(value) is not Noise:
            self.conditions.note("integer-overflow", "the rounded value", value, frame.site(operation.line))
        if (before, after) == ("i64", "i32") and (isinstance(value, Bundle) or value.constant is None):
            self.conditions.narrow(frame, operation, value)
            return self._member(value, 0, 4, "i")
        if before == "s32":
            self.conditions.use_as_signed(value)
        if isinstance(value, Bundle) or type(value) is Noise:
            return havoc(value)
        return value if (before, after) == ("s32", "s64") else arithmetic.convert(value, before, after)

    @staticmethod
    def _member(whole: Value, offset: int, size: int, kind: str) -> Value:
        if not isinstance(whole, Bundle):
            if offset != 0:
                return havoc(whole)
            wraps = [
                term
                for term in whole.split()
                if size == 4 and all(c % (1 << 32) == 0 for c in term.terms.values())
            ]
            return whole - sum(wraps, ZERO)
        cells = tuple(
            (at - offset, cell) for at, cell in whole.cells if offset <= at <= offset + size - cell.size
        )
        if len(cells) == 1 and cells[0][1].size == size and (cells[0][1].kind == "f") == (kind == "f"):
            return cells[0][1].value or havoc(whole)
        return Bundle(cells, whole.targets)

    def _insert(self, frame: Frame, insert: InsertOp) -> Bundle:
        whole, value = self.value(frame, insert.record), self.value(frame, insert.value)
        offset, size, kind = insert.offset, insert.size, insert.kind
        added = value.cells if isinstance(value, Bundle) else ((0, Cell(size, kind, value)),)
        kept = (
            [pair for pair in whole.cells if not 0 <= pair[0] - offset < size]
            if isinstance(whole, Bundle)
            else []
        )
        cells = (*kept, *((offset + at, cell) for at, cell in added))
        return Bundle(cells, targets_of(whole) | targets_of(value))
