"""Reads a model's answers. The text is parsed, never run.

It first gives one of the answers on offer, and only then says what the loop counts. The other way round, its
own phrase would settle the answer, however unsure it is. The confidence is the probability of the answer's
order. A server that tells no probabilities is asked for several samples, which vote.
"""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from scalejudge.analyzer.judge import MIN_BUDGET, Judge
from scalejudge.analyzer.judge.choices import MEANINGS, UNKNOWN
from scalejudge.analyzer.judge.prompt import ANSWER, COUNTS, COUNTS_LENGTH, request_for, tokens_in
from scalejudge.analyzer.judge.question import Question
from scalejudge.analyzer.llm.client import Client, ServerError, json_object, likely_tokens
from scalejudge.analyzer.support.phrases import one_line

_VALUE = re.compile(rf'"{ANSWER}"\s*:\s*"(.*)', re.S)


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
    formulas = {choice.answer: choice.formula for choice in question.choices}
    given = [json_object(text) or {} for text in reply[:samples]]
    said = [each for each in given if each.get(ANSWER) in [*formulas, UNKNOWN]]
    if not said:
        return NoAnswer("the model's answer is cut off, or none of those on offer")
    likely = _likely(question, reply)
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
    reason = next(filter(None, phrases), MEANINGS[word.partition(" ")[0]].partition(":")[0])
    return Answer(reason, formulas[word], len(agreeing), samples, support(word)[0])


def _likely(question: Question, reply: list[str]) -> list[dict[str, float]]:
    """For each sample whose probabilities the server told."""
    answers = [*(choice.answer for choice in question.choices), UNKNOWN]
    return [found for tokens in likely_tokens(reply) if (found := _chances(answers, tokens))]


def _chances(answers: Sequence[str], tokens: Iterable[tuple[str, Mapping[str, float]]]) -> dict[str, float]:
    """By answer, from the tokens that spell one. Empty if none of them was likely.

    A token that was not taken gives its probability in equal parts to the answers that it could start.
    """

    def started_by(text: str) -> list[str]:
        said = found[1] if (found := _VALUE.search(text)) else ""
        return [each for each in answers if said and f'{each}"'.startswith(said[: len(each) + 1])]

    chances, before, left = defaultdict[str, float](float), "", 1.0
    for token, others in tokens:
        if possible := started_by(before + token):
            weights = {t: math.exp(min(log, 0)) for t, log in others.items() if started_by(before + t)}
            if not (total := sum(weights.values())):
                return {}
            for other, weight in weights.items():
                ends = started_by(before + other) if other != token or not possible[1:] else []
                for each in ends:
                    chances[each] += left * weight / total / len(ends)
            if not possible[1:]:
                return chances
            left *= weights.get(token, 0) / total
        before += token
    return {}


def consult(judge: Judge, client: Client, questions: Sequence[Question]) -> list[Answer | NoAnswer]:
    """A prompt that is too long is halved."""
    results: dict[int, Answer | NoAnswer] = {}
    pending = dict.fromkeys(range(len(questions)), (judge.budget, 1))  # with the number of samples
    while pending:
        asked = {at: request_for(questions[at], *terms) for at, terms in pending.items()}
        replies = client.ask(list(asked.values()))
        for (at, request), reply in zip(asked.items(), replies, strict=True):
            budget, samples = pending.pop(at)
            if isinstance(reply, ServerError):
                results[at] = NoAnswer(str(reply), is_fault=True)
                if reply.is_too_long and budget > MIN_BUDGET:
                    pending[at] = max(min(budget, tokens_in(request)) // 2, MIN_BUDGET), samples
            elif samples < judge.samples and not _likely(questions[at], reply):
                pending[at] = budget, judge.samples
            else:
                results[at] = choose(questions[at], reply, samples)
    return [results[at] for at in range(len(questions))]
