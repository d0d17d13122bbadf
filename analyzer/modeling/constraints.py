"""What the code says of a count, and which terms that rules out."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from scalejudge.analyzer.data.arrays import Mask
from scalejudge.analyzer.growth.assumptions import Assumption
from scalejudge.analyzer.growth.terms import RANKS, UNIT, Term
from scalejudge.analyzer.modeling.forms import Forms, rate_of
from scalejudge.analyzer.modeling.visible_growth import VisibleGrowth


class Constraints(NamedTuple):
    order: tuple[Term, ...] | None = None  # it grows no faster than their sum
    is_tight: bool = False
    assuming: frozenset[Assumption] = frozenset()
    follows_ranks: bool = False  # a size in it grows with that of a communicator
    is_collective: bool = False  # all ranks take each of these steps together, so they are no neighbours
    is_firm: bool = False  # the order follows from the program's structure, so no fit can overrule it
    may_be_chance: bool = False  # many ranks share the work, and their mean has stopped rising with p

    @property
    def is_loose(self) -> bool:
        """Whether it is only an upper bound, and no constant."""
        return not self.is_tight and any(term != UNIT for term in self.order or ())

    @property
    def shows_growth(self) -> bool:
        return self.is_tight and any(term.along({RANKS: 1}) > (0, 0) for term in self.order or ())


UNCONSTRAINED = Constraints()


class Rulings:
    """Constraints as they apply to the terms of one design."""

    def __init__(self, forms: Forms) -> None:
        self._growth, self._ranks = VisibleGrowth(forms.design), forms.design.rank_axis
        self._sizes = [axis.name for axis in forms.design.axes if not axis.is_ranks]
        self._reaching: dict[tuple[tuple[Term, ...] | None, bool], list[Mask]] = {}
        numbers: dict[Term, int] = {}
        self._order_of_term = np.array([numbers.setdefault(order, len(numbers)) for order in forms.orders])
        self._orders = list(numbers)
        self._outside: dict[tuple[tuple[Term, ...], frozenset[Assumption]], Mask] = {}
        self._rates: dict[tuple[Term, ...], float] = {}

    def outside(self, constraints: Constraints) -> Mask:
        """The terms that can outgrow what the code allows."""
        if constraints.order is None:
            return np.zeros(len(self._order_of_term), dtype=bool)
        key = constraints.order, constraints.assuming
        if key not in self._outside:
            beyond = [self._growth.outgrows(order, *key) for order in self._orders]
            self._outside[key] = np.array(beyond)[self._order_of_term]
        return self._outside[key]

    def reaching(self, constraints: Constraints) -> list[Mask]:
        """For each size with which it is proved to grow, the terms that grow as fast."""
        key = constraints.order, constraints.is_tight
        if key in self._reaching:
            return self._reaching[key]
        found = self._reaching[key] = []
        for name in self._sizes if constraints.is_tight else ():
            power = max((term.along({name: 1})[0] for term in constraints.order or ()), default=0)
            if power > 0:
                reaches = [order.along({name: 1})[0] >= power for order in self._orders]
                found.append(np.array(reaches)[self._order_of_term])
        return found

    def rate(self, constraints: Constraints) -> float:
        """How fast the code lets it grow with p."""
        if constraints.order is None or self._ranks is None:
            return np.inf
        if constraints.order not in self._rates:
            rates = (rate_of(*self._growth.rate(term, self._ranks)) for term in constraints.order)
            self._rates[constraints.order] = max(rates)
        return self._rates[constraints.order]
