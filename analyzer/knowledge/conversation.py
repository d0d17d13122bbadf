"""Answers questions from a report's facts and the notes. Without a model, the passages are the answer."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from scalejudge.analyzer.data.citations import CitedStatement, Passage
from scalejudge.analyzer.judge import Judge
from scalejudge.analyzer.knowledge import grounding
from scalejudge.analyzer.knowledge.facts import Fact
from scalejudge.analyzer.knowledge.grounding import UngroundedError
from scalejudge.analyzer.knowledge.index import Index
from scalejudge.analyzer.llm.client import ChatRequest, Client, ServerError, json_object
from scalejudge.analyzer.llm.prompts import estimate_tokens, inert

_SYSTEM = (
    "Answer a question about a performance report of an HPC job, in a few sentences. If the facts and notes "
    f"do not answer it, say so. {grounding.RULES}"
)
_FACTS, _NOTES = 3, 3
_EMBEDDED_FACTS = 400  # the most expensive regions; any other is still found by its name
_REFERS_BACK = re.compile(
    r"\b(it|its|that|this|these|those|they|them|there)\b|^\W*(and|why|how)\W*$|^and\b", re.I
)
_MAIN_PROBLEM = re.compile(r"\bthe main (?!function)")
_RANKS_PROBLEMS = re.compile(
    r"\b(first|worst|biggest|main|most important|wrong|problems?|slow|bottlenecks?)\b", re.I
)


@dataclass(frozen=True)
class Reply:
    passages: list[Passage]  # those that were cited; without a statement, all that were found
    statement: CitedStatement | None = None
    warning: str | None = None


class Conversation:
    def __init__(self, facts: Sequence[Fact], notes: Index, judge: Judge | None) -> None:
        self._all, self._notes, self._judge = list(facts), notes, judge
        self._facts = Index([facts[:_EMBEDDED_FACTS]], notes.embedder)
        self._earlier = ""  # the last question that stood on its own

    def _named(self, question: str) -> list[Passage]:
        """The facts on a function, a file or a finding that the question names."""
        words = set(re.findall(r"[\w:~-]*\w", _MAIN_PROBLEM.sub("", question)))

        def names(fact: Fact) -> set[str]:
            name = fact.subject
            return {name, name.rpartition("::")[2], re.split("[.#]", name)[0].rstrip("_-")}

        return [fact for fact in self._all[1:] if names(fact) & words]

    def _retrieve(self, query: str) -> list[Passage]:
        subjects = self._named(query)[:_FACTS]
        facts = subjects or self._facts.search(query, _FACTS)
        if not subjects and _RANKS_PROBLEMS.search(query):
            subjects += [fact for fact in self._all if fact.has_remedy][:1]
            facts = list(dict.fromkeys([self._all[0], *subjects, *facts]))[:_FACTS]
            if not subjects:  # nothing is wrong, so no note applies
                return facts
        # The question may hold none of the words of its subject.
        about = "".join(f" {fact.title} {fact.text}" for fact in subjects[:1])
        return facts + self._notes.search(query + about, _NOTES)

    def ask(self, question: str) -> Reply:
        follows = bool(self._earlier and _REFERS_BACK.search(question) and not self._named(question))
        context = self._earlier if follows else ""
        self._earlier = context or question
        passages = self._retrieve(f"{context} {question}".strip())
        if not (self._judge and passages):
            return Reply(passages)
        asked = f"question: {inert(question, 500)}"
        if follows:
            asked = f"earlier question: {inert(context, 300)}\n{asked}"
        offered = grounding.fitting(passages, self._judge.budget - estimate_tokens(_SYSTEM + asked) - 40)
        prompt = "\n".join(["facts and notes:", *map(grounding.quoted, offered), asked])
        request = ChatRequest(_SYSTEM, prompt, grounding.statement_schema(offered), 1, grounding.LENGTH)
        (reply,) = Client(self._judge.endpoint).ask([request])
        if isinstance(reply, ServerError):
            return Reply(passages, warning=f"--llm: {self._judge.endpoint.url} failed: {reply}")
        try:
            # A number in the question is no evidence: the user may have it wrong.
            statement = grounding.read_statement(json_object(reply[0]), "", offered)
        except UngroundedError as error:
            return Reply(passages, warning=f"the model's answer was rejected: it {error}")
        return Reply([passage for passage in offered if f"[{passage.id}]" in statement.cited], statement)
