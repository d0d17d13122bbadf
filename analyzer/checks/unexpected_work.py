"""Blocks, calls or bytes grow otherwise than the code, a declaration or the language model says."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from scalejudge.analyzer.checks.common.alarms import placed
from scalejudge.analyzer.checks.common.answers import by_answers
from scalejudge.analyzer.checks.common.rules import Case, CheckRule
from scalejudge.analyzer.data.findings import Finding
from scalejudge.analyzer.prediction.agreement import Mismatch
from scalejudge.analyzer.prediction.predictions import Predictions
from scalejudge.analyzer.prediction.regions import OwnCost
from scalejudge.analyzer.support.phrases import closeness

RULE = CheckRule("unexpected-work", "Blocks, calls or bytes grow differently from the expectation.")


def check(case: Case) -> Iterator[Finding]:
    predictions = case.predictions
    costs = [cost for cost in predictions.own_costs if cost.work.mismatches]
    guessed = [cost for cost in costs if cost.work.mismatches[0].claim.source == "llm"]
    for cost in costs:
        if cost.work.mismatches[0].claim.source != "llm":
            yield _placed(predictions, [cost])
    for group in by_answers(guessed):
        found = _placed(predictions, group)
        yield replace(found, title=f"{found.title}, if the language model is right")


def _placed(predictions: Predictions, costs: Sequence[OwnCost]) -> Finding:
    first, *others = map(_finding, costs[0].work.mismatches)
    message = " ".join(each.message for each in (first, *others))
    members = [predictions.by_id[cost.entry.region.id] for cost in costs]
    return placed(predictions, replace(first, message=message), members)


def _finding(mismatch: Mismatch) -> Finding:
    claim, model, name = mismatch.claim, mismatch.model, mismatch.parameter
    source = "from an LLM" if claim.source == "llm" else claim.source
    caution = "check the parameter's binding" if source == "proved" else "it may be the one that is wrong"
    return Finding(
        RULE.name,
        "slows",
        "",
        f"{claim.beside(model)}: {mismatch.direction} in {name}.",
        remedy=f"Find the loop or message whose size follows {name} otherwise than intended; "
        "`scalejudge expect --explain` shows how the expectation was derived.",
        certainty="Counts have no noise, and this formula fits them"
        f" {closeness(model.exact, model.residual)}. "
        f"The expectation is {source}; {caution}.",
        expr=model.expr,
        evidence={
            "metric": claim.metric,
            "parameter": name,
            "expected": claim.text,
            "source": claim.source,
            "measured": model.expr,
        },
    )
