"""A loop that all ranks go through together makes steadily more trips on more ranks, yet by no power of p."""

from __future__ import annotations

from collections.abc import Iterator

from scalejudge.analyzer.checks.common import remedies
from scalejudge.analyzer.checks.common.costs import cost_of, part_of_run
from scalejudge.analyzer.checks.common.places import site_of
from scalejudge.analyzer.checks.common.rules import Case, CheckRule
from scalejudge.analyzer.data.findings import Finding
from scalejudge.analyzer.data.thresholds import NOTABLE_SHARE
from scalejudge.analyzer.support.phrases import short

RULE = CheckRule(
    "iterations", "A loop makes more iterations on more ranks, though by no power of their number."
)


def check(case: Case) -> Iterator[Finding]:
    predictions, told = case.predictions, set[str]()
    for entry in predictions.regions:
        for cause in entry.causes:
            # Once for a function, since it is given the whole function's cost.
            if cause.kind != "iterations" or cause.expr or cause.name in told:
                continue
            told.add(cause.name)
            driven = predictions.with_callees(entry)
            yield Finding(
                RULE.name,
                "slows" if part_of_run(predictions, driven) >= NOTABLE_SHARE else "note",
                f"more iterations on more ranks in {short(cause.name)}",
                "Its trips rise with p, though not as a power of it.",
                cause.site or site_of(predictions, entry.region),
                entry.region.callpath,
                remedies.ITERATIONS,
                cause.certainty,
                cost=cost_of(predictions, driven),
                regions=(entry.region.id,),
                cause=cause.kind,
                evidence={"shown_by": cause.shown_by},
            )
