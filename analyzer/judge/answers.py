"""Reads a model's answers. The text is parsed, never run.

About a quantity it first says what the loop counts, and then gives one of the words on offer. Its own phrase
all but settles the word, so the confidence is a mean over several samples: of the probability of that word's
order, where the server tells it, and otherwise of the votes.

A data set of format 1 asks for formulas instead. Such an answer is rejected if it names an unknown parameter,
costs less than the proved loops do, or more than its own holes allow; and it needs over half of the samples.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from scalejudge.analyzer.judge import MIN_BUDGET, Judge, orders
from scalejudge.analyzer.judge.choices import ANSWER, COUNTS, MEANINGS, UNKNOWN, chances
from scalejudge.analyzer.judge.orders import NoOrderError
from scalejudge.analyzer.judge.prompt import COUNTS_LENGTH, REASON_LENGTH, request_for
from scalejudge.analyzer.judge.question import Question
from scalejudge.analyzer.llm.client import Client, ServerError, json_object, likely_tokens
from scalejudge.analyzer.llm.prompts import estimate_tokens
from scalejudge.analyzer.support.phrases import one_line


@dataclass(frozen=True)
class Answer:
    reason: str = ""
    holes: dict[str, str] = field(default_factory=dict)  # by label
    cost: str | None = None
    votes: int = 1
    samples: int = 1
    confidence: float = 1.0


@dataclass(frozen=True)
class NoAnswer:
    """Why there is no answer."""

    cause: str
    is_fault: bool = False  # of the server, as against an answer that was rejected


def read_answer(question: Question, text: str) -> Answer:
    """Raises NoOrderError for an answer that must be rejected."""
    found = json_object(text)
    if found is None:
        raise NoOrderError("is cut off, or no JSON")
    given, reason = found.get("holes"), found.get("reason")
    holes = {
        hole.label: orders.read(given.get(hole.label) if isinstance(given, dict) else None, question.names)
        for hole in question.holes
    }
    cost = orders.read(found.get("cost"), question.names) if question.asks_cost else None
    answer = Answer(one_line(reason, REASON_LENGTH) if isinstance(reason, str) else "", holes, cost)
    if cost is not None and not _fits_proof(question, answer.holes, cost):
        raise NoOrderError("contradicts what is proved")
    return answer


def _fits_proof(question: Question, holes: dict[str, str], cost: str) -> bool:
    at_most = question.at_most and orders.filled(question.at_most, holes)
    return orders.is_within(question.at_least, cost) and (not at_most or orders.is_within(cost, at_most))


def vote(question: Question, texts: Sequence[str]) -> Answer | NoAnswer:
    """Each formula needs more than half of all samples, the rejected ones included."""
    answers, rejections = [], Counter[str]()
    for text in texts:
        try:
            answers.append(read_answer(question, text))
        except NoOrderError as error:
            rejections[str(error)] += 1
    if 2 * len(answers) <= len(texts):
        return NoAnswer(f"the model's answer {rejections.most_common(1)[0][0]}")
    tallies = []

    def majority(formulas: list[str]) -> str | None:
        best = max(formulas, key=lambda text: sum(orders.same(text, other) for other in formulas))
        votes = sum(orders.same(best, other) for other in formulas)
        if 2 * votes <= len(texts):
            return None
        tallies.append(votes)
        return best

    chosen = {
        hole.label: majority([answer.holes[hole.label] for answer in answers]) for hole in question.holes
    }
    holes = {label: text for label, text in chosen.items() if text}
    cost = majority([answer.cost or "" for answer in answers]) if question.asks_cost else None
    if not tallies:
        return NoAnswer("the model's samples disagree")
    if question.asks_cost and not (cost and _fits_proof(question, holes, cost)):
        cost = question.at_most and orders.filled(question.at_most, holes)
    nearest = max(answers, key=lambda a: (len(a.holes.items() & holes.items()), a.cost == cost))
    return replace(nearest, holes=holes, cost=cost or None, votes=min(tallies))


def choose(question: Question, reply: list[str], samples: int) -> Answer | NoAnswer:
    """Its `cost` is the quantity's order."""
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
    return Answer(reason, {}, formulas[word], len(agreeing), samples, support(word)[0])


def consult(judge: Judge, client: Client, questions: Sequence[Question]) -> list[Answer | NoAnswer]:
    """A prompt that is too long is halved."""
    results: dict[int, Answer | NoAnswer] = {}
    pending = dict.fromkeys(range(len(questions)), judge.budget)
    while pending:
        asked = {at: request_for(questions[at], budget, judge.samples) for at, budget in pending.items()}
        replies = client.ask([request for _, request in asked.values()])
        for (at, (question, request)), reply in zip(asked.items(), replies, strict=True):
            budget = pending.pop(at)
            if isinstance(reply, ServerError):
                results[at] = NoAnswer(str(reply), is_fault=True)
                if reply.is_too_long and budget > MIN_BUDGET:
                    used = min(budget, estimate_tokens(request.system + request.user))
                    pending[at] = max(used // 2, MIN_BUDGET)
            else:
                results[at] = (
                    choose(question, reply, judge.samples) if question.choices else vote(question, reply)
                )
    return [results[at] for at in range(len(questions))]
