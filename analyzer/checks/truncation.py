"""A value loses bits in a narrower integer or a float, or digits in a field of text."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from scalejudge.analyzer.checks.common.observed import observed
from scalejudge.analyzer.checks.common.rules import Case, CheckRule
from scalejudge.analyzer.data.findings import Finding

RULE = CheckRule(
    "truncation",
    "A value loses bits in a narrower integer or a float, or digits in a field of text.",
    "Keep it in a wider type from where it is made to where it is used.",
)
_NARROWER = {"narrow": "{value} is put into an integer that holds no more than {limit}"}
_ROUNDED = {"rounded": "{value} is kept in a float, which holds whole numbers exactly only up to {limit}"}
_UNROUNDED = {
    "unrounded": "a whole number is taken from the float {value}, which is exact only up to {limit}"
}
_TEXT = {
    "cut": "a text of {value} bytes is cut to fit {limit}",
    "field": "{value} does not fit the field {text}, and is written as asterisks",
}
_ON_SCREEN = {"shown": "{value} does not fit the field {text}, and is printed as asterisks"}
_WIDER_FIELD = (
    "Make the field or the buffer wide enough for any rank count. In Fortran, I0 takes the digits"
    " that it needs."
)


def check(case: Case) -> Iterator[Finding]:
    yield from observed(case, RULE, _NARROWER)
    yield from (replace(each, remedy=_WIDER_FIELD) for each in observed(case, RULE, _TEXT))
    yield from (replace(each, remedy=_WIDER_FIELD).as_note() for each in observed(case, RULE, _ON_SCREEN))
    # A float may well stand for a large number roughly. The fault is to take it for exact again.
    uses = list(observed(case, RULE, _UNROUNDED))
    for rounding in observed(case, RULE, _ROUNDED):
        own = [each for each in uses if 0.8 < (each.first_p or 1) / (rounding.first_p or 1) < 1.25]
        uses = [each for each in uses if each not in own]
        yield replace(rounding, related=tuple(each.site for each in own)) if own else rounding.as_note()
    yield from uses
