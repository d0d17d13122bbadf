"""Accuracy against measured counts: of models, and of guesses that need none."""

from __future__ import annotations

import random
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import TypeVar

import numpy as np

from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.judge import Judge, orders
from scalejudge.analyzer.judge.answers import Answer, NoAnswer, consult
from scalejudge.analyzer.judge.question import Question
from scalejudge.analyzer.llm.client import Client
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.progress import counting
from scalejudge.analyzer.training.examples import Example, require_current

_RESAMPLES, _FEWEST_ANSWERS = 2000, 20
_RIGHT_ENOUGH = 0.9  # the share of a model's answers that must be right before one of them makes a finding
_THRESHOLDS = 0.0, 0.5, 0.7, 0.8, 0.9, 0.95
_Item = TypeVar("_Item")
Guesses = list[str | None]  # a cost for each example


@dataclass(frozen=True)
class Accuracy:
    right: int
    of: int
    low: float  # of a 95% interval
    high: float

    def __str__(self) -> str:
        return f"{self.right / self.of:.0%} ({self.low:.0%} to {self.high:.0%})" if self.of else "none"


@dataclass(frozen=True)
class MethodScore:
    method: str
    all: Accuracy
    open: Accuracy  # on those that proof cannot settle
    answered: Accuracy  # on those of them for which it gave an answer
    share: Accuracy  # of the open ones, those that it answered
    best_guess: Accuracy | None = None  # what needs no model, on the very ones that it answered
    confidence: float | None = None  # the least at which a model's answer was kept


def accuracy(outcomes: Sequence[tuple[str, bool]]) -> Accuracy:
    """Examples of one code or family stand or fall together, so whole families are resampled.

    Where that gives less than Wilson's interval, as with few families or no miss, Wilson's is used.
    """
    if not outcomes:
        return Accuracy(0, 0, 0.0, 1.0)
    sizes, rights = Counter(name for name, _ in outcomes), Counter(name for name, hit in outcomes if hit)
    table = np.array([(rights[name], sizes[name]) for name in sorted(sizes)])
    draws = table[np.random.default_rng(0).integers(len(table), size=(_RESAMPLES, len(table)))].sum(axis=1)
    low, high = np.quantile(draws[:, 0] / draws[:, 1], [0.025, 0.975])
    right, count, z = rights.total(), len(outcomes), 1.96
    centre, reach = right + z * z / 2, z * (right * (count - right) / count + z * z / 4) ** 0.5
    wilson = max(0.0, (centre - reach) / (count + z * z)), min(1.0, (centre + reach) / (count + z * z))
    return Accuracy(right, count, min(float(low), wilson[0]), max(float(high), wilson[1]))


def scored(method: str, examples: Sequence[Example], guesses: Guesses) -> MethodScore:
    def among(is_counted: Callable[[Example, str | None], object]) -> Accuracy:
        pairs = zip(examples, guesses, strict=True)
        return accuracy(
            [(e.family, bool(g and orders.same_powers(g, e.cost))) for e, g in pairs if is_counted(e, g)]
        )

    return MethodScore(
        method,
        among(lambda example, guess: True),
        among(lambda example, guess: not example.function.proved),
        among(lambda example, guess: not example.function.proved and guess),
        accuracy(
            [(e.family, bool(g)) for e, g in zip(examples, guesses, strict=True) if not e.function.proved]
        ),
    )


def sample(examples: Sequence[_Item], limit: int | None) -> list[_Item]:
    if limit is None or limit >= len(examples):
        return list(examples)
    return [examples[at] for at in sorted(random.Random(0).sample(range(len(examples)), limit))]


def evaluate(
    examples: Sequence[Example], known: Sequence[Example], tuned: Judge | None, base: Judge | None
) -> list[MethodScore]:
    """`known` are the examples from which the commonest answer is taken."""
    questions = [example.question for example in examples]
    guesses: dict[str, Guesses] = {
        "constant": ["1"] * len(questions),
        "the commonest answer": _commonest(questions, known),
        "always a rank's share of the data": [question.share for question in questions],
        "a rank's share, or 1 inside another loop": [
            (not example.is_nested and example.question.share) or "1" for example in examples
        ],
    }
    if any(proved := [example.function.proved for example in examples]):
        guesses["proof alone"] = proved
    rows = [scored(method, examples, each) for method, each in guesses.items()]
    best = guesses[max(rows, key=lambda row: row.open.right).method]
    if base:
        rows += _by_confidence("the base model", base, examples, best)
    if tuned:
        rows += _by_confidence("the tuned model" if base else "the model", tuned, examples, best)
    return rows


def _by_confidence(
    name: str, judge: Judge, examples: Sequence[Example], baseline: Guesses
) -> Iterator[MethodScore]:
    """A row for each threshold of confidence, with the baseline's accuracy on the same examples."""
    require_current(examples, "measuring a model")
    answers = _consult(judge, [example.question for example in examples])
    for least in sorted({*_THRESHOLDS, judge.confidence or 0.0}):
        said = [a.order if isinstance(a, Answer) and a.confidence >= least else None for a in answers]
        same_ones = [(guess or "0") if own else None for guess, own in zip(baseline, said, strict=True)]
        row = scored(f"{name}, from {least:.0%} sure" if least else f"{name} on the summary", examples, said)
        yield replace(row, best_guess=scored("", examples, same_ones).answered, confidence=least)


def trusted_from(rows: Sequence[MethodScore]) -> float | None:
    """The least confidence from which the last model of these rows is right often enough for a finding."""
    own = list(takewhile(lambda row: row.confidence, reversed(rows)))
    good = [
        row.confidence
        for row in own
        if row.answered.of >= _FEWEST_ANSWERS and row.answered.right >= _RIGHT_ENOUGH * row.answered.of
    ]
    return min(filter(None, good), default=None)


def _consult(judge: Judge, questions: Sequence[Question]) -> list[Answer | NoAnswer]:
    with counting("asking the language model", len(questions)) as advance:
        answers = consult(judge, Client(judge.endpoint, advance, checks_name=True), questions)
    if fault := next((each for each in answers if isinstance(each, NoAnswer) and each.is_fault), None):
        raise InputError(f"{judge.endpoint.url}: {fault.cause}. The answers so far are cached")
    return answers


def _commonest(questions: Sequence[Question], known: Sequence[Example]) -> Guesses:
    """Whatever each program calls its size."""

    def renamed(text: str, name: str) -> str:
        return re.sub(rf"\b(?!{RANKS}\b|log2\b)[A-Za-z_]\w*", name, text)

    ((commonest, _),) = Counter(orders.coarse(renamed(e.cost, "n")) for e in known).most_common(1)
    return [renamed(commonest, next((name for name in q.names if name != RANKS), "1")) for q in questions]
