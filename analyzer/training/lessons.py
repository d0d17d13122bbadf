"""What a model is taught: the judge's prompts with the answers that the counts gave, and a team's sources."""

from __future__ import annotations

import hashlib
import json
import random
from collections.abc import Sequence
from typing import NamedTuple

from scalejudge.analyzer.judge import BUDGET, orders
from scalejudge.analyzer.judge.choices import UNKNOWN
from scalejudge.analyzer.judge.excerpts import variables_in
from scalejudge.analyzer.judge.prompt import ANSWER, COUNTS, COUNTS_LENGTH, request_for
from scalejudge.analyzer.training.corpus import Sample
from scalejudge.analyzer.training.examples import Example


class Lesson(NamedTuple):
    messages: list[dict[str, str]]  # none for plain text
    answer: str

    @classmethod
    def of(cls, given: Example | Sample) -> Lesson:
        if isinstance(given, Sample):
            return cls(given.messages, given.text)
        return cls(request_for(given.question, BUDGET).messages, answer_text(given))

    @property
    def digest(self) -> str:
        return hashlib.sha256("".join(each["content"] for each in self.messages[-1:]).encode()).hexdigest()


def training_order(
    examples: Sequence[Example], samples: Sequence[Sample], epochs: float, seed: int
) -> list[Lesson]:
    """Everything that a training goes through, shuffled. A fraction of an epoch takes a random part."""
    chosen: list[Example | Sample] = [*_in_epochs(examples, epochs, seed)]
    if samples:
        rng, (whole, part) = random.Random(seed), divmod(max(1, round(epochs * len(samples))), len(samples))
        chosen += [*samples] * whole + rng.sample(samples, part)
        rng.shuffle(chosen)
    return list(map(Lesson.of, chosen))


def _in_epochs(examples: Sequence[Example], epochs: float, seed: int) -> list[Example]:
    rng, wanted = random.Random(seed), max(1, round(epochs * len(examples)))
    chosen: list[Example] = []
    while examples and len(chosen) < wanted:
        epoch = list(examples)
        rng.shuffle(epoch)
        chosen += epoch
    return chosen[:wanted]


def answer_text(example: Example) -> str:
    words = (each.answer for each in example.question.choices if orders.same(each.formula, example.cost))
    names = " ".join(dict.fromkeys(name for name, _ in variables_in(example.question.loop)))
    return json.dumps({ANSWER: next(words, UNKNOWN), COUNTS: names[:COUNTS_LENGTH]})
