"""Checks each of a model's answers against what is proved, and lets those that remain vote.

A JSON schema holds each answer to a short reason, and a sum of powers and logarithms for each hole and for
the function's cost.

- The text is parsed, never run. An answer is rejected if it names an unknown parameter, costs less than the
  proved loops do, or costs more than its own holes allow.
- A formula needs more than half of all samples. Otherwise the region stays `unknown`, and its reason says
  why.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from scalejudge.analyzer.judge import MIN_BUDGET, Judge, orders
from scalejudge.analyzer.judge.orders import NoOrderError
from scalejudge.analyzer.judge.prompt import REASON_LENGTH, request_for
from scalejudge.analyzer.judge.question import Question
from scalejudge.analyzer.llm.client import Client, ServerError, json_object
from scalejudge.analyzer.llm.prompts import estimate_tokens
from scalejudge.analyzer.support.phrases import one_line


@dataclass(frozen=True)
class Answer:
    reason: str = ""
    holes: dict[str, str] = field(default_factory=dict)  # by label
    cost: str | None = None
    votes: int = 1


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


def consult(judge: Judge, client: Client, questions: Sequence[Question]) -> list[Answer | NoAnswer]:
    """A prompt that is too long for the server is asked again at half the length."""
    results: dict[int, Answer | NoAnswer] = {}
    budgets = dict.fromkeys(range(len(questions)), judge.budget)
    while budgets:
        asked = {at: request_for(questions[at], budget, judge.samples) for at, budget in budgets.items()}
        replies = client.ask([request for _, request in asked.values()])
        for (at, (question, request)), reply in zip(asked.items(), replies, strict=True):
            budget = budgets.pop(at)
            if not isinstance(reply, ServerError):
                results[at] = vote(question, reply)
            elif reply.is_too_long and budget > MIN_BUDGET:
                used = min(budget, estimate_tokens(request.system + request.user))
                budgets[at] = max(used // 2, MIN_BUDGET)
            else:
                results[at] = NoAnswer(str(reply), is_fault=True)
    return [results[at] for at in range(len(questions))]
