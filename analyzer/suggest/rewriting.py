"""Asks a language model for a function anew, or for a loop's directive. Its answer replaces nothing else."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from scalejudge.analyzer.data.findings import Finding
from scalejudge.analyzer.judge import Judge
from scalejudge.analyzer.knowledge.index import Index, open_notes
from scalejudge.analyzer.llm.client import ChatRequest, Client, ServerError, json_object
from scalejudge.analyzer.llm.prompts import estimate_tokens, inert, inert_lines, object_schema, reaches_out
from scalejudge.analyzer.suggest.edits import BYTES, CandidatePatch, Edit, NoRewriteError, source_of
from scalejudge.analyzer.suggest.observation import HOT_LOOP
from scalejudge.analyzer.support.output import warn

_SYSTEM = (
    "You mend MPI programs that do not scale. Rewrite the function so that the finding goes away. Keep its"
    " name, its signature and its results. Answer in JSON, with the whole new function as `function`."
)
_THREADS = "Add an OpenMP directive to the loop `{}`, with the private and reduction clauses that it needs."
_NOTES = 2


class Complaint(NamedTuple):
    answer: str
    cause: str


class Rewriter:
    def __init__(self, judge: Judge) -> None:
        self._judge, self._client = judge, Client(judge.endpoint)

    @cached_property
    def _notes(self) -> Index:
        return open_notes([], warn)

    def ask(self, target: Finding, place: Edit, growth: str, complaints: Sequence[Complaint]) -> str:
        """`place` holds the function as it is."""
        code = inert_lines(place.text.encode(BYTES).decode(errors="replace"))
        line = source_of(place.file).split("\n")[target.site.line - 1].strip()
        task = _THREADS.format(inert(line)) if target.rule == HOT_LOOP else f"At: {inert(line)}"
        parts = [
            f"Finding: {inert(target.title)}. {inert(target.message, 600)}\n{task}\nGrowth:"
            f" {inert(growth, 300)}",
            *([f"Advice: {target.remedy}"] if target.remedy else []),
            f"The function, in {inert(place.file.name)}:\n{code}",
        ]
        for number, complaint in enumerate(complaints, 1):
            parts.append(f"Answer {number} was rejected: {inert_lines(complaint.cause)}")
        if (room := self._judge.budget - estimate_tokens("\n".join([_SYSTEM, *parts]))) < 0:
            raise NoRewriteError("the function does not fit into a prompt; raise --llm-budget")
        extras = [f"Your last answer:\n{inert_lines(each.answer)}" for each in complaints[-1:] if each.answer]
        for extra in extras + [
            f"Note: {each.text}" for each in self._notes.search(f"{target.title} {target.message}", _NOTES)
        ]:
            if (room := room - estimate_tokens(extra)) >= 0:
                parts.insert(len(parts) if extra in extras else 1, extra)
        schema = object_schema({"function": {"type": "string"}})
        (reply,) = self._client.ask(
            [ChatRequest(_SYSTEM, "\n\n".join(parts), schema, 1, 2 * estimate_tokens(code) + 200)]
        )
        if isinstance(reply, ServerError):
            raise NoRewriteError(f"the language model gave no answer: {reply}")
        found = json_object(reply[0]) or {}
        fenced = re.search(
            r"```[\w+]*\n(.*?)```", text := str(found.get("function") or ("" if found else reply[0])), re.S
        )
        return (fenced[1] if fenced else text if found else "").strip()


def candidate_of(answer: str, place: Edit) -> CandidatePatch:
    if not answer:
        raise NoRewriteError("the answer holds no function")
    if new := sorted(reaches_out(answer) - reaches_out(place.text)):
        raise NoRewriteError(f"it reaches for other files or programs ({inert(new[0])}), so it was not built")
    text = answer.encode(errors="replace").decode(BYTES)
    return CandidatePatch.of("The language model's rewrite", [place._replace(text=text)], is_from_model=True)
