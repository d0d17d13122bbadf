"""What every form of the report says of a limit."""

from __future__ import annotations

from typing import NamedTuple

from scalejudge.analyzer.data.limits import Limit
from scalejudge.analyzer.support import phrases

TITLE = "Where this code breaks"
_PROVED = "Proved from the code, with no run."


class Told(NamedTuple):
    title: str
    where: str
    path: str
    why: str
    sure: str
    advice: str


def told(limit: Limit) -> Told:
    each, why = limit.obligation, limit.sentence if limit.first_p else limit.claim
    return Told(
        f"{limit.kind} in {phrases.short(each.function)}",
        f"{each.file}:{each.line}",
        " > ".join(map(phrases.short, each.callpath)),
        why[0].upper() + why[1:],
        each.certainty or _PROVED,
        limit.remedy,
    )
