"""Whether an expectation covers a measured term, however the parameters grow within its assumptions.

One parameter at a time is not enough: `n + p` does not cover `n*p`, while `n**2/p` covers `p` if `p <= n`.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

import numpy as np

from scalejudge.analyzer.data.normal_form import Monomial
from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.modeling import Design
from scalejudge.analyzer.verdicts import shapes
from scalejudge.analyzer.verdicts.shapes import Order

Direction = tuple[float, ...]  # each parameter grows as this power of one large number
_LARGE = 2.0**60


def term_order(term: Monomial, direction: Sequence[float]) -> Order:
    pairs = list(zip(term, direction, strict=True))
    return sum(factor.power * u for factor, u in pairs), float(sum(factor.log for factor, u in pairs if u))


def formula_order(text: str, parameters: Sequence[str], direction: Sequence[float]) -> Order:
    return shapes.order(text, tuple((name, u) for name, u in zip(parameters, direction, strict=True) if u))


class Dominance:
    def __init__(self, design: Design) -> None:
        self.design = design
        self._allowed: dict[tuple[str, ...], list[Direction]] = {}

    def _directions(self, assumes: tuple[str, ...]) -> list[Direction]:
        design = self.design
        if assumes not in self._allowed:
            rates = (0, 1 / 3, 1 / 2, 1) if len(design.axes) <= 3 else (0, 1)
            axes = np.array([axis.direction for axis in design.axes])
            known = [text for text in assumes if shapes.is_over(text, design.parameters)]
            self._allowed[assumes] = []
            for mix in product(rates, repeat=len(design.axes)):
                direction = np.array(mix) @ axes
                point = dict(
                    zip(design.parameters, (design.largest * _LARGE**direction).tolist(), strict=True)
                )
                if max(mix) == 1 and all(formula.evaluate(text, point) == 1 for text in known):
                    self._allowed[assumes].append(tuple(direction.tolist()))
        return self._allowed[assumes]

    def excess(self, term: Monomial, text: str, assumes: tuple[str, ...]) -> Order | None:
        """By how much `term` can outgrow the formula and a constant; None if it cannot."""
        gaps = []
        for direction in self._directions(assumes):
            limit = max(
                (0.0, 0.0),
                *(formula_order(t, self.design.parameters, direction) for t in shapes.summands(text)),
            )
            own = term_order(term, direction)
            if shapes.exceeds(own, limit):
                gaps.append((own[0] - limit[0], own[1] - limit[1]))
        return max(gaps, default=None)
