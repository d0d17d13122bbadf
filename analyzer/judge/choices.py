"""The answers on offer in one program: constant, p, each of its sizes whose growth is known, and products.

A word tells a size's role, since a small model names data far better than it picks a formula. The formula
and the names come from the program, so no shape of a rank's part is taken for granted.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import reduce
from itertools import combinations_with_replacement, cycle
from typing import NamedTuple

from scalejudge.analyzer.data.regions import Expectation, KnownSize, Quantity
from scalejudge.analyzer.growth.terms import EXPONENTIAL, RANKS, UNIT, Term, terms_in
from scalejudge.analyzer.judge import orders

UNKNOWN = "unknown"
# None is a word such as "local" or "global", which a model takes for the scope of a variable.
MEANINGS = {
    "components": "a fixed few: fields, variables, materials, species, groups, dimensions, layers, threads",
    "bookkeeping": "arguments, options, names, characters, timers, entries of a report or of settings",
    "iterations": "time steps, stages, repetitions or retries",
    "one": "what lies within one cell, box, row, stencil or chunk, such as the current one",
    "neighbours": "the ranks next to this one, or the messages to or from them",
    "steady": "any other number that stays the same when the sizes below grow",
    "levels": "the levels of a multigrid or a tree",
    "direction": "the positions along one direction of a grid",
    "face": "the items on a face or the boundary of a rank's part: ghosts, externals, values that are sent",
    "subdomain": "all that a rank owns, or a fixed part of it: cells, points, boxes, rows, particles, chunks",
    "tally": "as many as this size of the program",
    "axis": "the ranks along one side of their grid",
    "ranks": "all the ranks",
    "world": "the cells, rows or particles of all ranks together",
    UNKNOWN: "none of these, or the code does not tell",
}
_CONSTANT = "components", "bookkeeping", "iterations", "one", "neighbours", "steady"
_MOST_SIZES, _MOST_SIDES, _MOST_DIMENSIONS, _NAMES_A_SIZE = 6, 3, 4, 2
_ALL_RANKS = Term.of(RANKS)


class OfferedOrder(NamedTuple):
    answer: str  # a word of MEANINGS; where several orders share it, followed by a name
    formula: str
    sizes: str = ""  # of the program, that grow so

    @property
    def word(self) -> str:
        return self.answer.partition(" ")[0]


class KnownSizes(NamedTuple):
    names: dict[Term, list[str]]  # by growth; the most used first, in both
    nests: Counter[Term]  # the costs of one visit


def known_sizes(
    expectation: Expectation, name_of: Callable[[Quantity | KnownSize], str | None]
) -> KnownSizes:
    """Those that are proved, declared or derived. A name that stands for several growths tells nothing."""
    uses = Counter[tuple[str | None, Term]]()
    for quantity in expectation.quantities:
        for term in _powers_in(quantity.expr):
            uses[name_of(quantity), term] += len(quantity.loops)
    for size in {size for expected in expectation.expected.values() for size in expected.sizes}:
        uses.update((name_of(size), term) for term in _powers_in(size.expr))
    growths, totals, names = Counter(name for name, _ in uses), Counter[Term](), dict[Term, list[str]]()
    for (name, term), count in sorted(uses.items(), key=lambda item: (-item[1], str(item[0]))):
        totals[term] += count
        names.setdefault(term, []).extend([name] if name and growths[name] == 1 else [])
    functions = (expectation.expected.get(each.id) for each in expectation.regions if each.kind == "function")
    nests = Counter(term for each in functions if each for term in _powers_in(each.per_visit))
    return KnownSizes({term: names[term] for term, _ in totals.most_common()}, nests)


def _powers_in(text: str | None) -> list[Term]:
    """Its leading terms that are products of powers."""
    terms = terms_in(text) or ()
    return [
        term
        for term in terms
        if term.powers and not term.logs and _degree(term) == max(map(_degree, terms))
        if not any(base.startswith(EXPONENTIAL) for base, _ in term.powers)
    ]


def _degree(term: Term) -> Fraction:
    """In the parameters other than p."""
    return sum((Fraction(power) for name, power in term.powers if name != RANKS), Fraction())


def _others_than_ranks(parameters: Sequence[str]) -> list[Term]:
    return [Term.of(name) for name in parameters if name != RANKS]


def _products(sides: Sequence[Term], count: int) -> Iterator[tuple[Term, tuple[Term, ...]]]:
    for factors in combinations_with_replacement(sides, count):
        yield reduce(Term.times, factors, UNIT), factors


def share_of(known: KnownSizes, parameters: Sequence[str], counted: Term | None = None) -> Term | None:
    """The items on a rank: its largest size, of those that the ranks divide if there are any.

    A structured grid may name only its sides. Then the nests show how many of them make a rank's part.
    `counted` serves where the largest size follows no exact formula.
    """
    own = [term for term in known.names if _degree(term) > 0 and term.power_of(RANKS) <= 0]
    if not any(term.power_of(RANKS) == -1 for term in own):
        sides = [term for term in own if _degree(term) == 1] + _others_than_ranks(parameters)
        volumes = {term for count in range(2, _MOST_DIMENSIONS) for term, _ in _products(sides, count)}
        own += [term for term in known.nests if term in volumes and term.power_of(RANKS) in (0, -1)]
    largest = max([term for term in own if term.power_of(RANKS) == -1] or own, key=_degree, default=None)
    return max(filter(None, (largest, counted)), key=_degree, default=None)


class _Offer:
    def __init__(self, known: KnownSizes, parameters: Sequence[str], share: Term) -> None:
        self._names, self._share, self._dimensions = known.names, share, _degree(share)
        self._parameters = _others_than_ranks(parameters)

    def _spelled(self, term: Term) -> list[str]:
        return self._names.get(term, [])[:_NAMES_A_SIZE]

    def _product(self, factors: Sequence[Term]) -> list[str]:
        """Its spelling, if each factor has a name."""
        names = {factor: cycle(self._names.get(factor, ())) for factor in factors}
        spelled = [next(names[factor], "") for factor in factors]
        return ["*".join(spelled)] if all(spelled) else []

    def _sides(self) -> list[Term]:
        """Where the program names none that ranks divide as they do its share, a root stands in."""
        found = [term for term in self._names if _degree(term) == 1 and term.bases <= self._share.bases]
        found = [term for term in found if term.power_of(RANKS) <= 0][:_MOST_SIDES]
        for more in (
            [],
            [each for each in self._parameters if each.bases <= self._share.bases and each not in found],
        ):
            if self._share in dict(_products(found + more, int(self._dimensions))):
                return found + more
        return [*found, self._share.to_the(1 / self._dimensions)]

    def sizes(self) -> Iterator[tuple[str, Term, list[str]]]:
        """Each with its word, and the program's names for it."""
        share, dimensions, taken = self._share, self._dimensions, {self._share, self._share.times(_ALL_RANKS)}
        volume = self._spelled(share)
        if dimensions.denominator == 1 and 1 < dimensions <= _MOST_DIMENSIONS:
            sides = self._sides()
            yield from (("direction", side, self._spelled(side)) for side in sides)
            for face, factors in _products(sides, int(dimensions) - 1):
                if any(face.times(side) == share for side in sides):
                    yield "face", face, self._spelled(face) or self._product(factors)
                    taken.add(face)
            taken.update(sides)
            volume = volume or self._product(dict(_products(sides, int(dimensions)))[share])
        yield "subdomain", share, volume
        yield "world", share.times(_ALL_RANKS), self._spelled(share.times(_ALL_RANKS))
        others = [term for term in self._names if term not in taken and self._is_natural(term)]
        others += [each for each in self._parameters if not each.bases & share.bases]
        for term in others[:_MOST_SIZES]:
            if not _degree(term):
                yield "axis", term, self._spelled(term)
            elif self._spelled(term) or term in self._parameters:
                yield "tally", term, self._spelled(term)

    def _is_natural(self, term: Term) -> bool:
        """Some recorded sizes only bound a loop, with a power of p that no grid of ranks gives."""
        power = term.power_of(RANKS)
        return power.denominator <= max(int(self._dimensions), 3) and (_degree(term) > 0 or 0 < power < 1)


def _without_a_share(parameters: Sequence[str]) -> Iterator[tuple[str, Term, list[str]]]:
    """Any power of a parameter may be a rank's part. With none but p, that part does not grow."""
    sizes = _others_than_ranks(parameters)
    for size in sizes:
        yield "direction", size, []
        yield "face", size.to_the(2), []
        for term in (size.to_the(power) for power in (1, 2, 3)):
            yield from (("subdomain", each, []) for each in (term, term.times(Term.of(RANKS, -1))))
        yield "world", size.times(_ALL_RANKS), []
    if not sizes:
        yield from ((word, UNIT, []) for word in ("direction", "face", "subdomain"))
        yield "world", _ALL_RANKS, []


def choices_for(known: KnownSizes, parameters: Sequence[str], share: Term | None) -> tuple[OfferedOrder, ...]:
    sizes = list(_Offer(known, parameters, share).sizes() if share else _without_a_share(parameters))
    levels = " + ".join(f"log2({name})" for name in sorted((share.bases if share else set()) | {RANKS}))
    offered = [OfferedOrder(word, "1") for word in _CONSTANT]
    offered.append(OfferedOrder("levels", orders.canonical(levels)))
    offered.append(OfferedOrder("ranks", RANKS))
    words = Counter(word for word, _ in {(word, term) for word, term, _ in sizes})
    for word, term, names in sizes:
        answer = word if words[word] == 1 else f"{word} {names[0] if names else term}"
        offered.append(OfferedOrder(answer, orders.canonical(str(term)), ", ".join(names)))
    unique = {each.answer: each for each in offered}.values()
    return tuple(sorted(unique, key=lambda each: list(MEANINGS).index(each.word)))
