"""Names what cannot be bounded, so that the rest of a formula can be kept around it."""

from __future__ import annotations

import os
from typing import NamedTuple

from scalejudge.analyzer.expectation.state.work import WorkSite
from scalejudge.analyzer.expectation.symbolic import algebra
from scalejudge.analyzer.expectation.symbolic.algebra import Atom, Poly
from scalejudge.analyzer.expectation.symbolic.values import Origin
from scalejudge.analyzer.growth.terms import UNKNOWN_TRIPS


class OpenHole(NamedTuple):
    name: str
    site: WorkSite
    reason: str
    value: Poly
    is_factor: bool  # one loop's trips or one call's size; otherwise it stands for a whole sum
    polls: bool

    def __str__(self) -> str:
        return f"{self.name} in {self.site.function}: {self.reason}"


def explain_unknown(culprit: Atom) -> str:
    if culprit.kind == algebra.ADDRESS:
        return "it depends on where two arrays lie in memory"
    origin = culprit.info
    if not isinstance(origin, Origin):
        return "it depends on a value that is not known"
    if origin.polls:
        return "it polls MPI or a clock, so its trips are waiting"
    if origin.is_input:
        subject = f"the input `{origin.name}`" if origin.name else origin.reason
        return f"it depends on {subject}, which is bound to no parameter"
    return (
        f"it depends on `{origin.name}`, {origin.reason}" if origin.name else f"it depends on {origin.reason}"
    )


class Holes:
    def __init__(self) -> None:
        self.by_base: dict[str, OpenHole] = {}
        self._by_site: dict[tuple[str, int, str, bool], str] = {}

    def at(self, site: WorkSite, cause: Atom | str, is_factor: bool = False) -> Poly:
        reason = cause if isinstance(cause, str) else explain_unknown(cause)
        reason = f"inside {site.inside}, {reason}" if site.inside else reason
        key = site.file, site.line, reason, is_factor
        if key not in self._by_site:
            base = self._by_site[key] = f"{UNKNOWN_TRIPS}{len(self._by_site) + 1}"
            name = f"{os.path.basename(site.file)}:{site.line}"
            polls = not isinstance(cause, str) and isinstance(cause.info, Origin) and cause.info.polls
            value = algebra.symbol(algebra.HOLE, base).poly
            self.by_base[base] = OpenHole(name, site, reason, value, is_factor, polls)
        return self.by_base[self._by_site[key]].value

    def among(self, bases: set[str]) -> list[OpenHole]:
        """In the order in which they were met."""
        return [
            self.by_base[base] for base in sorted(bases, key=lambda base: int(base[len(UNKNOWN_TRIPS) :]))
        ]
