"""The counts outgrow an answer of a language model that is not known to be right at that confidence."""

from __future__ import annotations

from collections.abc import Iterator

from scalejudge.analyzer.checks.common.answers import by_answers
from scalejudge.analyzer.checks.common.places import named, site_of
from scalejudge.analyzer.checks.common.rules import Case, CheckRule
from scalejudge.analyzer.data.findings import Finding

RULE = CheckRule(
    "llm-disagrees", "The counts grow faster than a language model guessed, but it may be wrong."
)
_WHY_A_NOTE = (
    "That is a finding only where it was measured to be right nine times in ten (--llm-trust),"
    " and where the counts differ by more than a logarithm."
)


def check(case: Case) -> Iterator[Finding]:
    for group in by_answers(cost for cost in case.predictions.own_costs if cost.work.doubt):
        entry, doubt = group[0].entry, group[0].work.doubt
        if doubt is not None and entry.expected and (said := entry.expected.judgement):
            yield Finding(
                RULE.name,
                "note",
                f"the language model expected less work: {named(entry.region, entry.site)}",
                f"{doubt.claim.beside(doubt.model)}: more in {doubt.parameter}.",
                site_of(case.predictions, entry.region),
                entry.region.callpath,
                certainty=f"The model is {said.confidence:.0%} sure. {_WHY_A_NOTE}",
                expr=doubt.model.expr,
                regions=tuple(cost.entry.region.id for cost in group),
            )
