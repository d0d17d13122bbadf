"""Inlines accessors into the summary, so that those whose results go unused can be sliced away."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from scalejudge.passes.summary import Block, Operation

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
                has_effect = any(
                    operation[0] in ("store", "call", "local", "probe") for operation in operations
                )
                self._bodies[symbol] = None if has_effect or len(operations) > MAX_OPERATIONS else operations
        return self._bodies[symbol]

    def _expand(self, call: Operation) -> list[Operation]:
        symbol = call[2][1:] if call[0] == "call" and isinstance(call[2], str) and call[2][0] == "@" else ""
        body = self._body(symbol) if symbol else None
        if body is None or len(call[3]) != len(self._candidates[symbol][0]):
            return [call]
        if call[1] is None:
            return []
        parameters, block = self._candidates[symbol]
        known = dict(zip(parameters, call[3], strict=True))

        def renamed(item: Any) -> Any:
            if isinstance(item, list):
                return [renamed(inner) for inner in item]
            return (
                known.get(item, f"{call[1]}.{item[1:]}")
                if isinstance(item, str) and item[:1] == "%"
                else item
            )

        inlined = []
        for operation in body:
            if operation[0] in ("name", "copy") and operation[2] is not None:
                known[operation[1]] = renamed(operation[2])
            else:
                inlined.append(renamed(operation))
        return [*inlined, ["copy", call[1], renamed(block.end[1])]]
