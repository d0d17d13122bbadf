"""Tells which terms one version has beyond those of the other."""

from __future__ import annotations

from collections.abc import Iterable

from scalejudge.analyzer.growth.assumptions import Assumption
from scalejudge.analyzer.growth.covering import covers
from scalejudge.analyzer.growth.terms import RANKS, UNIT, UNKNOWN_TRIPS, Term

_RANKS_ALONE = {RANKS: ((RANKS, 1),)}


def unknowns_in(term: Term) -> set[str]:
    return {base for base in term.bases if base.startswith(UNKNOWN_TRIPS)}


class NewTerms:
    def __init__(self, assumes: Iterable[Assumption]) -> None:
        # What one region assumes of a size alone is no limit on the others.
        self._assumes = frozenset(assumption for assumption in assumes if RANKS in assumption.bases)

    def is_new(self, terms: Iterable[Term], term: Term) -> bool:
        """A constant never is."""
        known = {UNIT, *terms}
        # More ranks on the same problem is always a question, even where proof assumed p <= n.
        with_ranks = (each.substituted(_RANKS_ALONE) for each in known)
        return not (
            covers(with_ranks, [term.substituted(_RANKS_ALONE)]) and covers(known, [term], self._assumes)
        )

    def beyond(self, terms: Iterable[Term], candidates: Iterable[Term]) -> list[Term]:
        terms = set(terms)
        return [term for term in candidates if self.is_new(terms, term)]

    def needed(self, terms: Iterable[Term]) -> list[Term]:
        """Without those that add nothing to the rest."""
        kept = list(dict.fromkeys(terms))
        for term in list(kept):
            if len(kept) > 1 and not self.is_new((other for other in kept if other != term), term):
                kept.remove(term)
        return kept
