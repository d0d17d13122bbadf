"""In an emulated run, no rank could go on."""

from __future__ import annotations

from collections.abc import Iterator

from scalejudge.analyzer.checks.common.rules import Case, CheckRule
from scalejudge.analyzer.data.failures import FailedRun
from scalejudge.analyzer.data.findings import FAILED_RUN, Finding
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.data.regions import Site
from scalejudge.analyzer.support.phrases import joined, point, sentence, short, some
from scalejudge.analyzer.support.processes import Waiting

RULE = CheckRule(
    "deadlock", "No rank can go on.", "See that every rank makes the calls that the others wait for."
)
_SENDS = "A large send waits for its receive. Post the receives first with MPI_Irecv, or use MPI_Sendrecv."


def check(case: Case) -> Iterator[Finding]:
    """Runs that stop on the same line are one finding, which stands on the smallest."""
    alike: dict[Site, list[FailedRun]] = {}
    for run in sorted(case.predictions.evidence.failed_runs, key=lambda run: tuple(run.point.values())):
        if run.kind == "deadlock" and run.waiting:
            alike.setdefault(_site(run.waiting[0]), []).append(run)
    for site, (first, *others) in alike.items():
        also = f"Also at {some([point(run.point) for run in others])}." if others else ""
        yield Finding(
            RULE.name,
            "breaks",
            f"deadlock in {short(site.function) or first.waiting[0].call} at {point(first.point)}",
            joined(sentence(first.cause), also),
            site,
            first.waiting[0].callpath,
            _SENDS if any(each.call == "MPI_Send" for each in first.waiting) else RULE.remedy,
            "It happened in an emulated run.",
            "observed",
            first_p=round(first.point[RANKS]),
            related=tuple(dict.fromkeys(_site(each) for each in first.waiting[1:] if each.file)),
            evidence={"runs": [run.point for run in (first, *others)], "log": first.log},
            gates=(FAILED_RUN,),
        )


def _site(waiting: Waiting) -> Site:
    return Site("".join(waiting.callpath[-1:]), waiting.file, waiting.line)
