"""Findings from a study's runs that did not end well."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from scalejudge.analyzer.checks.common.rules import Case, CheckRule
from scalejudge.analyzer.data.failures import FailedRun
from scalejudge.analyzer.data.findings import FAILED_RUN, Finding
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.support.phrases import joined, point, sentence, some

REMEDY = "Mend it, and study the new build. If these values need not work, rule them out with --where."


def failures(case: Case, rule: CheckRule, kinds: Collection[str], happened: str) -> Iterator[Finding]:
    """Runs that failed alike are one finding, which stands on the smallest."""
    alike: dict[str, list[FailedRun]] = {}
    for run in sorted(case.predictions.evidence.failed_runs, key=lambda run: tuple(run.point.values())):
        if run.kind in kinds:  # the cause of a timeout holds its own seconds
            alike.setdefault(run.kind if run.kind == "timeout" else run.cause, []).append(run)
    for first, *others in alike.values():
        also = f"Also at {some([point(run.point) for run in others])}." if others else ""
        yield Finding(
            rule.name,
            "breaks",
            f"{happened} at {point(first.point)}",
            joined(sentence(first.cause), also, first.log and f"Its output is in {first.log}"),
            remedy=rule.remedy,
            certainty="It happened. It may be a fault that larger runs have too, and no prediction"
            " allows for it.",
            source="observed",
            first_p=round(first.point[RANKS]),
            evidence={"runs": [run.point for run in (first, *others)], "log": first.log},
            gates=(FAILED_RUN,),
        )
