"""Answers questions from a report's facts and the notes. Without a model, the passages are the answer."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from scalejudge.analyzer.judge import Judge
from scalejudge.analyzer.judge.client import Client, Request, ServerError, json_object
from scalejudge.analyzer.judge.prompt import estimate_tokens, inert
from scalejudge.analyzer.knowledge import grounding
from scalejudge.analyzer.knowledge.grounding import Statement, UngroundedError
from scalejudge.analyzer.knowledge.index import Index
from scalejudge.analyzer.knowledge.passages import Passage

_SYSTEM = (
    "Answer a question about a performance report of an HPC job, in a few sentences. If the facts and notes "
    f"do not answer it, say so. {grounding.RULES}"
)
_FACTS, _NOTES = 3, 2
_EMBEDDED_FACTS = 400  # the dearest regions; any other is still found by its name
_REFERS_BACK = re.compile(
    r"\b(it|its|that|this|these|those|they|them|there)\b|^\W*(and|why|how)\W*$|^and\b", re.I
)
_RANKS_PROBLEMS = re.compile(
    r"\b(first|worst|biggest|main|most important|wrong|problems?|slow|bottlenecks?)\b", re.I
)


@dataclass(frozen=True)
class Reply:
    passages: list[Passage]  # those that were cited; without a statement, all that were found
    statement: Statement | None = None
    warning: str | None = None


class Conversation:
    def __init__(self, facts: Sequence[Passage], notes: Index, judge: Judge | None) -> None:
        self._all, self._notes, self._judge = list(facts), notes, judge
        self._facts = Index([facts[:_EMBEDDED_FACTS]], notes.embedder)
        self._earlier = ""  # the last question that stood on its own

    def _named(self, question: str) -> list[Passage]:
        """The facts on a function or a finding that the question names."""
        words = set(re.findall(r"[\w:~-]*\w", question))
        return [
            fact
            for fact in self._all[1:]
            for name in fact.title.partition(" at ")[0].removeprefix("Finding ").split(" > ")[-1:]
            if name in words or name.rpartition("::")[2] in words
        ]

    def _retrieve(self, query: str) -> list[Passage]:
        named, found = self._named(query), self._facts.search(query, _FACTS)
        leading = [self._all[0], *self._worst()] if _RANKS_PROBLEMS.search(query) and not named else []
        facts = list(dict.fromkeys([*named, *leading, *found]))[:_FACTS]
        notes = self._notes.search(query, _NOTES)
        if named or leading:  # the question may hold none of the words of its subject
            subject = facts[-1 if leading and len(facts) == 1 else int(bool(leading))]
            notes = list(dict.fromkeys([*self._notes.search(f"{subject.title} {subject.text}", 1), *notes]))[
                :_NOTES
            ]
        return facts + notes

    def _worst(self) -> list[Passage]:
        return [fact for fact in self._all if "To fix it:" in fact.text][:1]

    def ask(self, question: str) -> Reply:
        follows = bool(self._earlier and _REFERS_BACK.search(question) and not self._named(question))
        context = self._earlier if follows else ""
        self._earlier = context or question
        passages = self._retrieve(f"{context} {question}".strip())
        if not (self._judge and passages):
            return Reply(passages)
        asked = f"earlier question: {inert(context, 300)}\n" * follows + f"question: {inert(question, 500)}"
        offered = grounding.fitting(passages, self._judge.budget - estimate_tokens(_SYSTEM + asked) - 40)
        prompt = "\n".join(["facts and notes:", *map(grounding.quoted, offered), asked])
        request = Request(_SYSTEM, prompt, grounding.statement_schema(offered), 1, grounding.LENGTH)
        (reply,) = Client(self._judge.endpoint).ask([request])
        if isinstance(reply, ServerError):
            return Reply(passages, warning=f"--llm: {self._judge.endpoint.url} failed: {reply}")
        try:
            # A number in the question is no evidence: the user may have it wrong.
            statement = grounding.read_statement(json_object(reply[0]), "", offered)
        except UngroundedError as error:
            return Reply(passages, warning=f"the model's answer was rejected: it {error}")
        return Reply([passage for passage in offered if f"[{passage.id}]" in statement.cited], statement)
