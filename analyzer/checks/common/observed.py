"""Findings from the target runs, and what those runs make of the limits that were proved or extrapolated."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from scalejudge.analyzer.checks.common.rules import Case, CheckRule
from scalejudge.analyzer.data.examination import Examination, ObservedFault
from scalejudge.analyzer.data.findings import LIMIT, Finding
from scalejudge.analyzer.data.limits import Breach, Obligation
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.support import units
from scalejudge.analyzer.support.phrases import joined, point, sentence, short

# The rules whose every breach a target run would show, in a function that it clears.
_CHECKED = ("integer-overflow", "array-bound", "mpi-tag", "memory", "communicators")
_OF_A_WHOLE_RANK = ("memory", "communicators", "leak")
_SAME_START = 1.25


def examination_of(case: Case) -> Examination | None:
    """That of another target says nothing of this one."""
    predictions = case.predictions
    found = predictions.evidence.examination
    return (
        found
        if found and (found.at, found.at_formulas) == (predictions.at, predictions.at_formulas)
        else None
    )


def observed(case: Case, rule: CheckRule, wordings: Mapping[str, str]) -> Iterator[Finding]:
    """`wordings` has a sentence for each kind of fault that belongs to the rule."""
    examination = examination_of(case)
    for fault in examination.faults if examination else ():
        if fault.kind in wordings:
            yield finding_of(fault, rule, wordings[fault.kind])


def finding_of(fault: ObservedFault, rule: CheckRule, wording: str) -> Finding:
    """`wording` may name `value`, `limit` and `text`, and the first two as `bytes` and `room` too."""
    figures = {
        "value": f"{fault.value:,.0f}",
        "limit": f"{fault.limit:,.0f}",
        "text": " ".join(fault.text.split("\n")),
    }
    sizes = {"bytes": units.size(abs(fault.value)), "room": units.size(abs(fault.limit))}
    what, site = wording.format(**figures, **sizes), fault.site
    who = f"rank {fault.rank:,}" if fault.rank >= 0 else "every rank"
    callpath = tuple(each.function for each in fault.stack)
    obligation = Obligation(rule.name, callpath, site.file, site.line, what, None)
    return Finding(
        rule.name,
        "breaks",
        f"{rule.name} in {short(site.function)}" if site.function else rule.name,
        joined(sentence(f"on {who} at {point(fault.seen_at)}, {what}".removesuffix(".")), _start(fault)),
        site,
        callpath,
        rule.remedy,
        _certainty(fault),
        "observed",
        first_p=fault.first_p,
        related=fault.related,
        breach=Breach(obligation, fault.limit, fault.value) if fault.limit else None,
        evidence={
            "check": fault.kind,
            "rank": fault.rank,
            "at": fault.seen_at,
            "clean_p": fault.clean_p or None,
        },
        gates=(LIMIT,),
    )


def _start(fault: ObservedFault) -> str:
    if fault.first_p == 1:
        return "It happens even on one rank."
    # A program may refuse some counts, and take larger ones.
    if fault.clean_p == fault.first_p - 1 and fault.kind != "stop":
        return f"It begins at {fault.first_p:,} ranks."
    if fault.clean_p:
        return f"It happens on {fault.first_p:,} ranks, and not on {fault.clean_p:,}."
    return f"It happens on {fault.first_p:,} ranks too." if fault.first_p < fault.seen_at[RANKS] else ""


def _certainty(fault: ObservedFault) -> str:
    if not fault.control_p:
        return "It happened in a target run, before any message was made up."
    if fault.is_hurried:
        return (
            "It happened in a target run, in which a long loop skipped to its last trip. A control"
            f" on {fault.control_p} ranks bears that out."
        )
    return (
        "It happened in a target run, in which the absent ranks were taken to be like the present ones."
        f" A control on {fault.control_p} ranks bears that out."
    )


def put_to_the_test(case: Case, findings: list[Finding]) -> list[Finding]:
    """A limit that fired joins its observation. One that a trusted run passed through is withdrawn."""
    if (examination := examination_of(case)) is None:
        return findings
    seen = [each for each in findings if "check" in each.evidence and each.severity == "breaks"]
    claims: dict[int, Finding] = {}
    kept = []
    for finding in findings:
        if finding.breach is None or "check" in finding.evidence:
            kept.append(finding)
        elif twin := next((each for each in seen if _is_same(finding, each)), None):
            claims.setdefault(id(twin), finding)
        elif not _is_withdrawn(finding, examination, seen):
            kept.append(finding)
    return [_joined(each, claims[id(each)]) if id(each) in claims else each for each in kept]


def _joined(observation: Finding, claim: Finding) -> Finding:
    if (
        observation.rule in _OF_A_WHOLE_RANK
    ):  # any call may be the one too many, and the counts know which makes most
        observation = replace(observation, title=claim.title, site=claim.site, callpath=claim.callpath)
    if observation.site[1:] != claim.site[1:]:
        return observation
    if (
        (observation.evidence["clean_p"] or 0)
        < (claim.first_p or 0)
        < (observation.first_p or 0) / _SAME_START
    ):
        # The search for the first rank count was cut short.
        observation = replace(
            observation, first_p=claim.first_p, message=joined(observation.message, claim.message)
        )
    return replace(
        observation,
        expr=claim.expr,
        breach=claim.breach,
        message=joined(observation.message, claim.expr and f"It grows as {claim.expr}."),
    )


def _is_same(claim: Finding, observation: Finding) -> bool:
    """A count that overflows where it is worked out is also too large where MPI is given it."""
    if claim.rule in _OF_A_WHOLE_RANK or observation.rule in _OF_A_WHOLE_RANK:
        return claim.rule == observation.rule
    first, other = claim.first_p or 1, observation.first_p or 1
    starts_alike = max(first, other) <= _SAME_START * min(first, other)
    is_near = (
        claim.site.function in observation.callpath or claim.rule == observation.rule == "integer-overflow"
    )
    is_checked = claim.rule in _CHECKED and observation.rule != "refused"
    return is_checked and (claim.site[1:] == observation.site[1:] or (starts_alike and is_near))


def _is_withdrawn(claim: Finding, examination: Examination, seen: list[Finding]) -> bool:
    refusals = (each for each in seen if each.rule == "refused" and each.evidence["clean_p"])
    if any((each.first_p or 0) <= (claim.first_p or 0) for each in refusals):
        return True
    if any(site[1:] == claim.site[1:] for site in examination.on_few_ranks):
        return claim.rule == "integer-overflow"
    # The sanitizer does not see MPI write past an array inside a record.
    is_seen = (
        claim.rule in _CHECKED and claim.breach is not None and "received" not in claim.breach.obligation.what
    )
    return is_seen and (claim.site.file, claim.site.function) in examination.cleared
