"""What a function does, without its names and lines, so that it is known again after a move or a rename."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from scalejudge.analyzer.data.program import Definition, Program
from scalejudge.analyzer.data.regions import Region
from scalejudge.passes.summary import BINARY, Function

Fingerprint = tuple[str, ...]
_HELPER_DEPTH = 2
# How many fields come before those that hold a line, or the number of a name or a probe.
_MEANINGFUL = {"call": 3, "name": 2, "local": 3, "load": 4, "store": 6, "convert": 4, "probe": 2}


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

        def plain(operand: Any) -> Any:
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
            for opcode, *operands in block.operations:
                kept = operands[: _MEANINGFUL.get(opcode, 4 if opcode in BINARY else None)]
                kept[1:2] = [None] if opcode == "local" else kept[1:2]
                target = str(plain(operands[1])) if opcode == "call" else ""
                if target and operands[3]:
                    near = range(operands[3] - 4, operands[3] + 5)  # __LINE__, as in an assertion
                    kept[2] = [None if isinstance(each, int) and each in near else each for each in kept[2]]
                named = target if target.startswith("@") else ""
                yield f"{opcode}{named} {plain(kept)}"
                if opcode == "call" and depth < _HELPER_DEPTH and isinstance(operands[1], str):
                    callee = program.functions.get(program.resolve(operands[1][1:], definition.module))
                    if callee and callee.function.role in ("helper", "part"):
                        yield from self._steps(callee, depth + 1)
            yield f"{block.end[0]} {plain(block.end[1:])}"


def likeness(old: Fingerprint, new: Fingerprint) -> float:
    """1 for the same code, and otherwise up to 0.9 by the pairs of operations that the two share."""
    if old == new:
        return 1.0
    opcodes = [[step.partition(" ")[0] for step in steps] for steps in (old, new)]
    before, after = (Counter(zip(each, ["", *each], strict=False)) for each in opcodes)
    return 0.9 * 2 * (before & after).total() / max(before.total() + after.total(), 1)
