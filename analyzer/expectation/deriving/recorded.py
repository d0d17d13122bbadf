"""A function's integers as polynomials over the recorded sizes, and their values in each run."""

from __future__ import annotations

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.program import Definition
from scalejudge.analyzer.expectation.summarising.sizes import SIZE, AllSizes, Form, Size, Sizes, sizes_in
from scalejudge.analyzer.expectation.summarising.trips import without_counters
from scalejudge.analyzer.expectation.symbolic import algebra
from scalejudge.analyzer.expectation.symbolic.algebra import Atom, Number, Poly
from scalejudge.passes.operations import NameOp


class NotRecordedError(Exception):
    """A value depends on something that no run recorded."""


class OverRecordedSizes(Sizes):
    """It follows no value further back than a recorded one."""

    def __init__(self, plain: Sizes) -> None:
        super().__init__(plain.writes, plain.definition)
        self._plain = plain
        self._first = self.aliasing.program.first_size(self.definition)
        self._numbers: dict[str, list[int]] = {}
        for number, operand in enumerate(self.function.sizes):
            if isinstance(operand, str):
                self._numbers.setdefault(operand, []).append(self._first + number)

    def _compute(self, register: str) -> Poly | None:
        if register in self._numbers and not self._follows_a_counter(register):
            return self._new(Form.RECORDED, register)
        return super()._compute(register)

    def _follows_a_counter(self, register: str) -> bool:
        """Of a loop around it. The summary knows that counter's range."""
        value = self._plain.value(register)
        _, block = self.operations.get(register) or self.phis.get(register) or (None, 0)
        counters = [atom.info for atom in sizes_in(value) if atom.info.form is Form.COUNTER]
        is_inside = any(block in self.headers[counter.block].blocks for counter in counters)
        return is_inside and without_counters(value) != value

    def recorded(self, size: Size, table: Array) -> Array:
        """`table` is the region's sizes by runs."""
        rows = [number for number in self._numbers[size.register] if number < len(table)]
        if not rows:
            raise NotRecordedError
        largest: Array = np.fmax.reduce(table[rows])
        return largest

    def name_of(self, size: Size) -> str | None:
        operation = self.defining(size.register)
        if isinstance(operation, NameOp):
            return self.function.variables[operation.variable].name
        value = self._plain.value(size.register)
        source = value.atom.info if value.atom is not None and value.atom.kind == SIZE else None
        name = (source and source.name) or self._plain.spelled.get(value)
        return name.path if name else None


class AllOverRecordedSizes(AllSizes):
    def __init__(self, plain: AllSizes) -> None:
        super().__init__(plain.writes)
        self._plain = plain

    def __missing__(self, definition: Definition) -> Sizes:
        self[definition] = OverRecordedSizes(self._plain[definition])
        return self[definition]


def evaluate(value: Poly, table: Array) -> Array:
    """In each run. Raises NotRecordedError."""
    total = np.zeros(table.shape[1])
    for monomial, coefficient in value.terms.items():
        product = np.full(table.shape[1], float(coefficient))
        for atom, exponent in monomial:
            product = product * _evaluate_atom(atom, table) ** float(exponent)
        total = total + product
    return total


def _evaluate_atom(atom: Atom, table: Array) -> Array:
    if atom.kind == algebra.GROUP:
        return evaluate(atom.argument, table)
    size = atom.info if atom.kind == SIZE else None
    if size is not None and size.form is Form.RECORDED:
        values: Array = size.owner.recorded(size, table)
        return values
    if size is not None and size.form in (Form.LEAST, Form.LARGEST):
        parts = [evaluate(part, table) for part in size.owner.parts_of(size)]
        return np.asarray((np.min if size.form is Form.LEAST else np.max)(parts, axis=0), dtype=np.float64)
    raise NotRecordedError


def spelled(value: Poly) -> str:
    """As in the source, without constants."""
    added: list[str] = []
    subtracted: list[str] = []
    for monomial, coefficient in value.terms.items():
        above, below = (
            [
                _spelled_power(atom, algebra.magnitude(exponent))
                for atom, exponent in monomial
                if (exponent > 0) == is_above
            ]
            for is_above in (True, False)
        )
        if monomial:
            (added if coefficient > 0 else subtracted).append("/".join(["*".join(above) or "1", *below]))
    return " - ".join([" + ".join(added), *subtracted]).strip()


def _spelled_power(atom: Atom, exponent: Number) -> str:
    if atom.kind != SIZE:
        name = f"({spelled(atom.argument)})"
    else:
        name = (atom.info.form is Form.RECORDED and atom.info.owner.name_of(atom.info)) or "its bound"
    return name if exponent == 1 else f"{name}**{exponent}"
