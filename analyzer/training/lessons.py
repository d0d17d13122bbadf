"""What a model is taught: the judge's prompts with the answers that the counts gave, and a team's sources."""

from __future__ import annotations

import hashlib
import json
import random
from collections.abc import Sequence
from typing import NamedTuple

from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.judge import BUDGET, orders
from scalejudge.analyzer.judge.choices import ANSWER, COUNTS, UNKNOWN
from scalejudge.analyzer.judge.prompt import COUNTS_LENGTH, REASON_LENGTH, request_for
from scalejudge.analyzer.judge.provenance import variables_in
from scalejudge.analyzer.judge.question import Question
from scalejudge.analyzer.training.corpus import Sample
from scalejudge.analyzer.training.examples import Example

_SETTLED_PER_OPEN = 0.25


class Lesson(NamedTuple):
    messages: list[dict[str, str]]  # none for plain text
    answer: str

    @classmethod
    def of(cls, given: Example | Sample) -> Lesson:
        if isinstance(given, Sample):
            return cls(given.messages, given.text)
        asked, request = request_for(given.question, BUDGET)
        return cls(request.messages, answer_text(given, asked))

    @property
    def digest(self) -> str:
        return hashlib.sha256("".join(each["content"] for each in self.messages[-1:]).encode()).hexdigest()


def course(examples: Sequence[Example], samples: Sequence[Sample], epochs: float, seed: int) -> list[Lesson]:
    chosen: list[Example | Sample] = [*syllabus(examples, epochs, seed)]
    if samples:
        rng, (whole, part) = random.Random(seed), divmod(max(1, round(epochs * len(samples))), len(samples))
        chosen += [*samples] * whole + rng.sample(samples, part)
        rng.shuffle(chosen)
    return list(map(Lesson.of, chosen))


def syllabus(examples: Sequence[Example], epochs: float, seed: int) -> list[Example]:
    """Mostly the functions that proof leaves open, since the judge is asked about no others."""
    rng = random.Random(seed)
    open_ = [example for example in examples if example.question.holes or not example.proved]
    settled = [example for example in examples if example.proved and not example.question.holes]
    count = min(len(settled), round(len(open_) * _SETTLED_PER_OPEN)) if open_ else len(settled)
    wanted = max(1, round(epochs * (len(open_) + count)))
    chosen: list[Example] = []
    while examples and len(chosen) < wanted:
        epoch = open_ + rng.sample(settled, count)
        rng.shuffle(epoch)
        chosen += epoch
    return chosen[:wanted]


def answer_text(example: Example, asked: Question) -> str:
    if asked.choices:
        words = (word for word, text in asked.choices if orders.same(text, example.cost))
        # A phrase that gave the kind away would make the kind's probability 1, however unsure the model is.
        names = " ".join(dict.fromkeys(name for name, _ in variables_in(asked.function)))
        return json.dumps({COUNTS: names[:COUNTS_LENGTH], ANSWER: next(words, UNKNOWN)})
    holes = {hole.label: example.holes[hole.label] for hole in asked.holes}
    clauses = [f"{name} {_in_words(text, asked)}" for name, text in (holes or {"it": example.cost}).items()]
    while len("; ".join(clauses)) > REASON_LENGTH:
        clauses.pop()
    answer: dict[str, object] = {"reason": "; ".join(clauses)}
    answer |= {"holes": holes} if holes else {}
    answer |= {"cost": example.cost} if asked.asks_cost else {}
    return json.dumps(answer)


def _in_words(text: str, question: Question) -> str:
    """Naming the kind of growth first leaves a small model only the spelling to do."""
    kinds = {"1": "stays small", RANKS: "follows the number of ranks"}
    if share := question.share:
        kinds |= {
            share: "follows a rank's share",
            f"({share})*{RANKS}": "follows the whole problem",
            f"sqrt({share})": "follows the side of a rank's share",
            f"({share})/{RANKS}": "is a rank's share, split among all ranks",
        }
    words = next((words for kind, words in kinds.items() if orders.same(kind, text)), None)
    if words is None and not any(term.powers for term in orders.growth(text).upper):
        return "grows by doubling or halving"
    return words or "grows in a way of its own"
