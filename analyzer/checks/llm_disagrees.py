"""The counts outgrow an answer of a language model that is not known to be right at that confidence."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from scalejudge.analyzer.checks.common.alarms import placed
from scalejudge.analyzer.checks.common.answers import by_answers
from scalejudge.analyzer.checks.common.places import named
from scalejudge.analyzer.checks.common.rules import Case, CheckRule
from scalejudge.analyzer.data.findings import Finding

RULE = CheckRule(
    "llm-disagrees", "The counts grow faster than a language model guessed, but it may be wrong."
)
_WHY_A_NOTE = (
    "This is a note. It is a finding only where the model was measured to be right nine times in"
    " ten (--llm-trust), and where the counts differ by more than a logarithm."
)


def check(case: Case) -> Iterator[Finding]:
    predictions = case.predictions
    for group in by_answers(cost for cost in predictions.own_costs if cost.work.doubt):
        members = [predictions.by_id[cost.entry.region.id] for cost in group]
        if doubt := group[0].work.doubt:
            message = f"{doubt.claim.beside(doubt.model)}: more in {doubt.parameter}."
            bare = Finding(RULE.name, "note", "", message, certainty=_WHY_A_NOTE, expr=doubt.model.expr)
            title = f"more work than the language model expects: {named(members[0].region, members[0].site)}"
            yield replace(placed(predictions, bare, members), title=title, message=message).as_note()
