"""The orders of growth that a size can sensibly have in one program, each under a word."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import NamedTuple

from scalejudge.analyzer.growth.terms import HOLE, RANKS, Term
from scalejudge.analyzer.judge import orders

UNKNOWN, COUNTS, ANSWER = "unknown", "counts", "answer"
_VALUE = re.compile(rf'"{ANSWER}"\s*:(.*)', re.S)
# No two start with the same letter, so an answer's first token tells them apart.
MEANINGS = {
    "constant": "a fixed few: fields, components, materials, options, names, entries of a report",
    "steps": "time steps, stages or retries",
    "item": "the parts of one item: the entries of one row, the particles of one cell, one chunk",
    "neighbours": "the ranks next to this one: those that it sends to",
    "edge": "the positions along one direction of a grid: x, y or z",
    "face": "the surface of a rank's part: halo, ghost or external items, what is sent or received",
    "local": "all the items that one rank owns: cells, rows, particles, vertices, or all their chunks",
    "depth": "the levels of a tree or a hierarchy",
    "axis": "the ranks along one side of their grid",
    "ranks": "all the ranks",
    "global": "the items of all ranks together",
    UNKNOWN: "none of these, or the code does not tell",
}


class Choice(NamedTuple):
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
        Term(tuple(factor for factor in nest.powers if not factor[0].startswith(HOLE))) for nest in nests
    }
    area = longest.times(longest)
    return next(
        (term for term in (area.times(longest), area) if term in known and term.power_of(RANKS) in (0, -1)),
        longest,
    )


def _degree(term: Term) -> Fraction:
    return sum((Fraction(power) for name, power in term.powers if name != RANKS), Fraction())


def choices_for(share: Term | None) -> tuple[Choice, ...]:
    formulas = dict.fromkeys(("constant", "steps", "item", "neighbours"), "1")
    formulas |= {"depth": f"log2({RANKS})", "ranks": RANKS}
    if share is not None:
        whole, degree = f"({share})*{RANKS}", _degree(share)
        formulas |= {"local": str(share), "global": whole}
        formulas["depth"] = " + ".join(f"log2({name})" for name in sorted(share.bases | {RANKS}))
        if degree == 3:
            formulas |= {"edge": f"({share})**(1/3)", "face": f"({share})**(2/3)", "axis": f"{RANKS}**(1/3)"}
        else:
            formulas |= {"edge": f"({share})**(1/2)", "face": f"({share})**(1/2)", "axis": f"{RANKS}**(1/2)"}
    return tuple(Choice(word, orders.canonical(formulas[word])) for word in MEANINGS if word in formulas)


def chances(choices: Iterable[Choice], tokens: Iterable[tuple[str, Mapping[str, float]]]) -> dict[str, float]:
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
