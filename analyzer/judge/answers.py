"""Reads a model's answers. The text is parsed, never run.

About a quantity it first says what the loop counts, and then gives one of the words on offer. Its own phrase
all but settles the word, so the confidence is a mean over several samples: of the probability of that word's
order, where the server tells it, and otherwise of the votes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from scalejudge.analyzer.judge import MIN_BUDGET, Judge
from scalejudge.analyzer.judge.choices import ANSWER, COUNTS, MEANINGS, UNKNOWN, chances
from scalejudge.analyzer.judge.prompt import COUNTS_LENGTH, request_for
from scalejudge.analyzer.judge.question import Question
from scalejudge.analyzer.llm.client import Client, ServerError, json_object, likely_tokens
from scalejudge.analyzer.llm.prompts import estimate_tokens
from scalejudge.analyzer.support.phrases import one_line


@dataclass(frozen=True)
class Answer:
    reason: str
    order: str  # of the quantity's growth
    votes: int  # the samples that gave this order
    samples: int
    confidence: float


@dataclass(frozen=True)
class NoAnswer:
    """Why there is no answer."""

    cause: str
    is_fault: bool = False  # of the server, as against an answer that was rejected


def choose(question: Question, reply: list[str], samples: int) -> Answer | NoAnswer:
    """The order of growth that the samples of one reply support most."""
    formulas = dict(question.choices)
    given = [json_object(text) or {} for text in reply[:samples]]
    said = [each for each in given if each.get(ANSWER) in [*formulas, UNKNOWN]]
    if not said:
        return NoAnswer("the model's answer is cut off, or none of those on offer")
    likely = [found for tokens in likely_tokens(reply) if (found := chances(question.choices, tokens))]
    shares = defaultdict[str, float](float)
    for sample in likely if len(likely) == len(said) else ({each[ANSWER]: 1.0} for each in said):
        for word, chance in sample.items():
            shares[word] += chance / samples

    def support(word: str) -> tuple[float, float]:
        alike = (share for other, share in shares.items() if formulas.get(other) == formulas.get(word))
        return round(sum(alike), 9), shares[word]

    if (word := max(shares, key=support)) == UNKNOWN:
        return NoAnswer("the model does not know")
    agreeing = [each for each in said if formulas.get(each[ANSWER]) == formulas[word]]
    phrases = (
        one_line(text, COUNTS_LENGTH) for each in agreeing if isinstance(text := each.get(COUNTS), str)
    )
    reason = next(filter(None, phrases), MEANINGS[word].partition(":")[0])
    return Answer(reason, formulas[word], len(agreeing), samples, support(word)[0])


def consult(judge: Judge, client: Client, questions: Sequence[Question]) -> list[Answer | NoAnswer]:
    """A prompt that is too long is halved."""
    results: dict[int, Answer | NoAnswer] = {}
    pending = dict.fromkeys(range(len(questions)), judge.budget)
    while pending:
        asked = {at: request_for(questions[at], budget, judge.samples) for at, budget in pending.items()}
        replies = client.ask(list(asked.values()))
        for (at, request), reply in zip(asked.items(), replies, strict=True):
            budget = pending.pop(at)
            if isinstance(reply, ServerError):
                results[at] = NoAnswer(str(reply), is_fault=True)
                if reply.is_too_long and budget > MIN_BUDGET:
                    used = min(budget, estimate_tokens(request.system + request.user))
                    pending[at] = max(used // 2, MIN_BUDGET)
            else:
                results[at] = choose(questions[at], reply, judge.samples)
    return [results[at] for at in range(len(questions))]
