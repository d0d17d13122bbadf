"""The orders of growth that a size can sensibly have in one program, each under a word."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import NamedTuple

from scalejudge.analyzer.growth.terms import RANKS, UNKNOWN_TRIPS, Term
from scalejudge.analyzer.judge import orders

UNKNOWN, COUNTS, ANSWER = "unknown", "counts", "kind"
_VALUE = re.compile(rf'"{ANSWER}"\s*:(.*)', re.S)
# No two start with the same letter, so an answer's first token tells them apart. None is a word such as
# "local" or "global", which a model takes for the scope of a variable.
MEANINGS = {
    "components": "a fixed few: fields, variables, materials, species, groups, dimensions, threads",
    "bookkeeping": (
        "arguments, options, names, characters, timers, samples, entries of a report or of settings"
    ),
    "iterations": "time steps, stages, repetitions or retries",
    "one": "what lies within one cell, box, row, stencil or chunk, such as the current one",
    "neighbours": "the ranks next to this one",
    "direction": "the positions along one direction of a grid: x, y or z",
    "halo": "ghost, external or boundary items, and what is sent or received",
    "subdomain": (
        "all that a rank owns: its cells, points, edges, boxes, rows or particles, or all their chunks"
    ),
    "levels": "the levels of a multigrid, a refinement or a tree",
    "axis": "the ranks along one side of their grid",
    "ranks": "all the ranks",
    "world": "the cells, rows or particles of all ranks together",
    UNKNOWN: "none of these, or the code does not tell",
}


class OfferedOrder(NamedTuple):
    word: str
    formula: str


def share_of(trips: Iterable[Term], nests: Iterable[Term] = ()) -> Term | None:
    """The items on a rank: the longest loop that is proved, of those that ranks divide, if any are.

    In a structured grid that loop is only a side, and the nests show how many sides there are.
    """
    sizes = [term for term in trips if term.bases - {RANKS} and not term.logs and term.power_of(RANKS) <= 0]
    divided = [term for term in sizes if term.power_of(RANKS) < 0]
    longest = max(sorted(divided or sizes, key=str), key=_degree, default=None)
    if longest is None or _degree(longest) != 1:
        return longest
    known = {
        Term(tuple(factor for factor in nest.powers if not factor[0].startswith(UNKNOWN_TRIPS)))
        for nest in nests
    }
    area = longest.times(longest)
    return next(
        (term for term in (area.times(longest), area) if term in known and term.power_of(RANKS) in (0, -1)),
        longest,
    )


def _degree(term: Term) -> Fraction:
    return sum((Fraction(power) for name, power in term.powers if name != RANKS), Fraction())


def choices_for(share: Term | None) -> tuple[OfferedOrder, ...]:
    formulas = dict.fromkeys(("components", "bookkeeping", "iterations", "one", "neighbours"), "1")
    formulas |= {"levels": f"log2({RANKS})", "ranks": RANKS}
    if share is not None:
        sides = 3 if _degree(share) == 3 else 2
        formulas |= {
            "direction": f"({share})**(1/{sides})",
            "halo": f"({share})**({sides - 1}/{sides})",
            "subdomain": str(share),
            "levels": " + ".join(f"log2({name})" for name in sorted(share.bases | {RANKS})),
            "axis": f"{RANKS}**(1/{sides})",
            "world": f"({share})*{RANKS}",
        }
    return tuple(
        OfferedOrder(word, orders.canonical(formulas[word])) for word in MEANINGS if word in formulas
    )


def chances(
    choices: Iterable[OfferedOrder], tokens: Iterable[tuple[str, Mapping[str, float]]]
) -> dict[str, float]:
    """By word, from the token at which the answer's value starts. Empty if none of them was likely."""
    words, before = [*(choice.word for choice in choices), UNKNOWN], ""
    for token, others in tokens:
        if _value_in(before + token):
            found: dict[str, float] = {}
            for other, logarithm in others.items():
                start = _value_in(before + other).lower()
                if (
                    start
                    and (word := next((w for w in words if w.startswith(start)), None))
                    and logarithm <= 0
                ):
                    found[word] = found.get(word, 0) + math.exp(logarithm)
            total = sum(found.values())
            return {word: chance / total for word, chance in found.items()} if total else {}
        before += token
    return {}


def _value_in(text: str) -> str:
    return found[1].strip(' \n"}') if (found := _VALUE.search(text)) else ""
