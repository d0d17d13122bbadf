"""What is known of a cost's growth: an order below it, an order above it, and what both assume."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from scalejudge.analyzer.growth.assumptions import Assumption, regime, weakest
from scalejudge.analyzer.growth.covering import dominates, leading
from scalejudge.analyzer.growth.terms import UNIT, UNKNOWN_TRIPS, Order


@dataclass(frozen=True)
class Growth:
    """At least every term of `lower`, and at most the sum of `upper`. Both are empty for no cost at all."""

    lower: Order = frozenset()
    upper: Order = frozenset()
    assumes: frozenset[Assumption] = frozenset()
    declared: bool = False

    def __add__(self, other: Growth) -> Growth:
        return Growth(
            leading(self.lower | other.lower),
            leading(self.upper | other.upper),
            self.assumes | other.assumes,
            self.declared or other.declared,
        )

    @property
    def is_tight(self) -> bool:
        return all(any(dominates(low, high) for low in self.lower) for high in self.upper)

    @property
    def holes(self) -> set[str]:
        return {base for term in self.upper for base in term.bases if base.startswith(UNKNOWN_TRIPS)}

    def loosened(self) -> Growth:
        return Growth(frozenset(), self.upper, self.assumes, self.declared)

    def assuming(self, assumptions: Iterable[Assumption]) -> Growth:
        return Growth(self.lower, self.upper, self.assumes.union(assumptions), self.declared)


def tidied(growth: Growth) -> Growth:
    """A constant is no term beside n/p, given that p <= n."""
    shrinking = [term for term in growth.upper if term.shrinks] if UNIT in growth.upper else []
    assumption = weakest(regime(term, UNIT) for term in sorted(shrinking, key=str))
    if assumption is None:
        return growth
    return Growth(
        growth.lower - {UNIT}, growth.upper - {UNIT}, growth.assumes | {assumption}, growth.declared
    )
