"""Inlines accessors into the summary, so that those whose results go unused can be sliced away."""

from __future__ import annotations

from collections.abc import Mapping

from scalejudge.passes.operations import HAS_EFFECT, CallOp, CopyOp, NameOp, Operand, Operation, ReturnOp
from scalejudge.passes.summary import Block

MAX_OPERATIONS = 16


class Accessors:
    """`candidates` gives the parameters and the only block of each function that may be one."""

    def __init__(self, candidates: Mapping[str, tuple[list[str], Block]]) -> None:
        self._candidates = candidates
        self._bodies: dict[str, list[Operation] | None] = {}

    def inline_into(self, block: Block) -> Block:
        return block._replace(operations=[new for old in block.operations for new in self._expand(old)])

    def _body(self, symbol: str) -> list[Operation] | None:
        """Its operations, if it is short and only reads."""
        if symbol not in self._bodies:
            self._bodies[symbol] = None
            if symbol in self._candidates:
                operations = self.inline_into(self._candidates[symbol][1]).operations
                has_effect = any(isinstance(operation, HAS_EFFECT) for operation in operations)
                self._bodies[symbol] = None if has_effect or len(operations) > MAX_OPERATIONS else operations
        return self._bodies[symbol]

    def _expand(self, call: Operation) -> list[Operation]:
        if not isinstance(call, CallOp) or (body := self._body(call.symbol)) is None:
            return [call]
        parameters, block = self._candidates[call.symbol]
        if len(call.arguments) != len(parameters):
            return [call]
        if call.result is None:
            return []
        known = dict(zip(parameters, call.arguments, strict=True))

        def own(register: str) -> str:
            return f"{call.result}.{register[1:]}"

        def renamed(operand: Operand) -> Operand:
            if isinstance(operand, str) and operand[0] == "%":
                return known.get(operand, own(operand))
            return operand

        inlined: list[Operation] = []
        for operation in body:
            if isinstance(operation, NameOp | CopyOp) and operation.value is not None:
                known[operation.result] = renamed(operation.value)
            elif not isinstance(operation, HAS_EFFECT):
                inlined.append(operation.mapped(renamed)._replace(result=own(operation.result)))
        assert isinstance(block.end, ReturnOp)
        return [*inlined, CopyOp("copy", call.result, renamed(block.end.value))]
