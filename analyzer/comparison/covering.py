"""Whether some terms cover another, however the parameters grow within the code's assumptions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import product

from scalejudge.analyzer.comparison.version import HOLE
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.verdicts import shapes

Direction = tuple[tuple[str, float], ...]  # each parameter grows as this power of one large number
_LARGE = 2.0**60
_MOST_NAMES = 8


def holes_in(term: str) -> set[str]:
    return {name for name in formula.names(term) if name.startswith(HOLE)}


def _is_comparison(text: str) -> bool:
    try:
        return "<" in text and bool(formula.names(text))
    except InputError:
        return False


class Covering:
    def __init__(self, assumes: Iterable[str]) -> None:
        self._assumes = [text for text in sorted(assumes) if _is_comparison(text)]
        self._directions = cache(lambda names: list(self._find_directions(names)))

    def _find_directions(self, names: frozenset[str]) -> Iterator[Direction]:
        # More ranks on the same problem is always a question, even where proof assumed p <= n.
        yield ((RANKS, 1.0),)
        assumed = [text for text in self._assumes if RANKS in formula.names(text)]
        varied = sorted(names.union([RANKS], *map(formula.names, assumed)))[:_MOST_NAMES]
        for rates in product((0, 0.5, 1) if len(varied) <= 4 else (0, 1), repeat=len(varied)):
            point = {
                name: (1 if name == RANKS else 2**20) * _LARGE**rate
                for name, rate in zip(varied, rates, strict=True)
            }
            known = (text for text in assumed if formula.names(text) <= point.keys())
            if max(rates) == 1 and all(formula.evaluate(text, point) == 1 for text in known):
                yield tuple((name, float(rate)) for name, rate in zip(varied, rates, strict=True) if rate)

    def covers(self, terms: Iterable[str], term: str) -> bool:
        """A constant is always covered."""
        terms = set(terms)
        return term in terms or not any(
            shapes.exceeds(shapes.order(term, way), max([(0.0, 0.0), *(shapes.order(t, way) for t in terms)]))
            for way in self._directions(frozenset(formula.names(term)))
        )

    def beyond(self, terms: Iterable[str], candidates: Iterable[str]) -> list[str]:
        terms = set(terms)
        return [term for term in candidates if not self.covers(terms, term)]

    def leading(self, terms: Iterable[str]) -> list[str]:
        kept = list(dict.fromkeys(terms))
        for term in list(kept):
            if len(kept) > 1 and self.covers((other for other in kept if other != term), term):
                kept.remove(term)
        return kept
