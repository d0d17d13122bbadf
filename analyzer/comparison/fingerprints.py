"""What a function does, without its names and lines, so that it is known again after a move or a rename."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from scalejudge.analyzer.data.program import Definition, Program
from scalejudge.analyzer.data.regions import Region
from scalejudge.passes.operations import CallOp, Operation, Terminator
from scalejudge.passes.summary import Function

Fingerprint = tuple[str, ...]
_HELPER_DEPTH = 2
# Lines, the numbers of names and probes, and sizes of memory that no operation reads.
_INCIDENTAL = frozenset({"opcode", "line", "name", "variable", "number", "extents", "element_size"})
_NEAR_LINES = 4


class Fingerprints:
    """A summary keeps only what can steer a branch, a call or a store; other edits leave no mark."""

    def __init__(self, program: Program | None) -> None:
        self.program = program
        regions = program.regions_by_key.values() if program else ()
        self._definitions = {(d.function.name, d.function.file, d.function.line): d for d in regions}
        self._known: dict[Definition, Fingerprint] = {}

    def function(self, region: Region) -> Function | None:
        definition = self.definition(region)
        return definition.function if definition else None

    def definition(self, region: Region) -> Definition | None:
        return self._definitions.get((region.name, region.file or "", region.line or 0))

    def of(self, region: Region) -> Fingerprint | None:
        return self.of_definition(definition) if (definition := self.definition(region)) else None

    def of_definition(self, definition: Definition) -> Fingerprint:
        if definition not in self._known:
            self._known[definition] = tuple(self._steps(definition, 0))
        return self._known[definition]

    def _steps(self, definition: Definition, depth: int) -> Iterator[str]:
        program, registers = self.program, dict[str, int]()
        assert program is not None

        def plain(operand: object) -> object:
            if isinstance(operand, list | tuple):
                return [plain(each) for each in operand]
            if isinstance(operand, str) and operand.startswith("%"):
                return f"%{registers.setdefault(operand, len(registers))}"
            if isinstance(operand, str) and operand.startswith("@"):
                symbol = program.resolve(operand[1:], definition.module)
                is_own = symbol in program.functions or symbol in program.globals or operand.startswith("@.")
                return "@" if is_own else operand
            return operand

        plain(definition.function.parameters)
        for block in definition.function.blocks:
            yield from (f"phi {plain(phi)}" for phi in block.phis)
            for operation in block.operations:
                if not isinstance(operation, CallOp):
                    yield f"{operation.opcode} {plain(_meaningful(operation))}"
                    continue
                named = plain(operation.target) if operation.symbol else ""
                yield f"call{named} {plain(_meaningful(_without_own_line(operation)))}"
                callee = program.callee(definition, operation) if depth < _HELPER_DEPTH else None
                if callee and callee.function.role in ("helper", "part"):
                    yield from self._steps(callee, depth + 1)
            yield f"{block.end.opcode} {plain(_meaningful(block.end))}"


def _meaningful(operation: Operation | Terminator) -> list[object]:
    fields = zip(operation._fields, operation, strict=True)
    return [value for name, value in fields if name not in _INCIDENTAL]


def _without_own_line(call: CallOp) -> CallOp:
    """An assertion passes __LINE__."""
    near = range(call.line - _NEAR_LINES, call.line + _NEAR_LINES + 1) if call.line else ()
    return call.mapped(lambda operand: None if isinstance(operand, int) and operand in near else operand)


def likeness(old: Fingerprint, new: Fingerprint) -> float:
    """1 for the same code, and otherwise up to 0.9 by the pairs of operations that the two share."""
    if old == new:
        return 1.0
    opcodes = [[step.partition(" ")[0] for step in steps] for steps in (old, new)]
    before, after = (Counter(zip(each, ["", *each], strict=False)) for each in opcodes)
    return 0.9 * 2 * (before & after).total() / max(before.total() + after.total(), 1)
