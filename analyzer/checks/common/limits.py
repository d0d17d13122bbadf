"""Turns the values that pass a rule's limit by the target into findings, each with its first rank count."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import numpy as np

from scalejudge.analyzer.checks.common.rules import Case, CheckRule
from scalejudge.analyzer.data.arrays import Array, Mask
from scalejudge.analyzer.data.findings import LIMIT, Finding
from scalejudge.analyzer.data.limits import Breach, Obligation
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.data.regions import Site
from scalejudge.analyzer.data.shapes import shape_values
from scalejudge.analyzer.data.target import at_ranks
from scalejudge.analyzer.support.phrases import sentence, short

_STEPS_AN_OCTAVE = 8
_AGREES = 1.25  # a measured first rank count within this factor of a proved one is the same limit
_FEW_RANKS = 64
_ON_PURPOSE = "It does so in the smallest runs too, so it may be a hash or a random generator."
_PROVED = "Proved from the code, with no run."


def passing(obligation: Obligation, limit: float) -> str:
    return f"{obligation.what} is {obligation.expr}, and passes {limit:,.0f}"


def breaches(
    case: Case,
    rule: CheckRule,
    measured: Iterable[Obligation] = (),
    wording: Callable[[Obligation, float], str] = passing,
    either_sign: bool = False,
) -> list[Finding]:
    """Of the values that the prover states for this rule, and of the `measured` ones."""
    predictions, found = case.predictions, []
    if predictions.at is None or RANKS not in predictions.at:
        return []
    sweep = _Sweep(predictions.at, predictions.at_formulas, either_sign)
    proved = (each for each in predictions.evidence.expectation.obligations if each.kind == rule.name)
    for each in (*proved, *measured):
        limit = case.allowances.limit_of(rule) if each.limit is None else each.limit
        if each.form is None or limit is None or (value := sweep.value_past(each, limit)) is None:
            continue
        first = sweep.first_past(each, limit)
        when = "even on one rank" if first == 1 else f"at {first:,} ranks"
        finding = Finding(
            rule.name,
            "breaks",
            f"{rule.name} in {short(each.function)}",
            sentence(f"{wording(each, limit)} {when}"),
            Site(each.function, each.file, each.line),
            each.callpath,
            rule.remedy,
            each.certainty or _PROVED,
            each.source,
            each.expr,
            first,
            breach=Breach(each, limit, value),
            gates=(LIMIT,),
        )
        if either_sign and sweep.is_past_in_any_run(each, limit):
            finding = replace(finding.as_note(), message=f"{finding.message} {_ON_PURPOSE}")
        if not case.allowances.accepts(finding):  # now, since it would hide the next in its function
            found.append(finding)
    return _without_consequences(found)


def _without_consequences(findings: list[Finding]) -> list[Finding]:
    """A value that has passed its limit spoils those made from it, which pass theirs soon after."""

    def earliest(finding: Finding) -> tuple[float, int]:
        return (finding.first_p or 0) * (_AGREES if finding.source == "measured" else 1), finding.site.line

    def follows(finding: Finding, earlier: Finding) -> bool:
        one, other = ((each.site.file, each.site.function.partition("<")[0]) for each in (finding, earlier))
        is_alike = finding.site.line == earlier.site.line or (finding.first_p or 0) <= _AGREES * (
            earlier.first_p or 0
        )
        return one == other and is_alike

    kept: list[Finding] = []
    for finding in sorted(findings, key=earliest):
        if not any(follows(finding, earlier) for earlier in kept):
            kept.append(finding)
    return kept


class _Sweep:
    """Follows p up to the target, with the sizes as the target gives them."""

    def __init__(self, at: Mapping[str, float], formulas: Mapping[str, str], either_sign: bool) -> None:
        self._at, self._either_sign = dict(at), either_sign
        self._ties = formulas
        self._points: dict[float, dict[str, float]] = {}

    def _check(self, obligation: Obligation, limit: float, ranks: Array) -> tuple[Array, Mask]:
        assert obligation.form is not None
        for count in set(ranks.tolist()) - self._points.keys():
            self._points[count] = at_ranks(self._at | {RANKS: count}, self._ties)
        columns = {name: np.array([self._points[p][name] for p in ranks.tolist()]) for name in self._at}
        ones = np.ones(len(ranks))
        with np.errstate(all="ignore"):
            values = np.round(shape_values(obligation.form, columns) * ones, 3)
            is_broken = (np.abs(values) if self._either_sign else values) > limit
            for condition in obligation.conditions if is_broken.any() else ():
                is_broken &= shape_values(condition, columns) * ones > 0.5
        return values, is_broken

    def value_past(self, obligation: Obligation, limit: float) -> float | None:
        """At the target, if even the foot of its interval passes the limit there."""
        (value,), (is_broken,) = self._check(obligation, limit, np.array([self._at[RANKS]]))
        return float(value) if is_broken and abs(value) * obligation.lower_factor > limit else None

    def is_past_in_any_run(self, obligation: Obligation, limit: float) -> bool:
        """On a few ranks, with every size at 1."""
        assert obligation.form is not None
        columns = {name: np.array([_FEW_RANKS if name == RANKS else 1.0]) for name in self._at}
        with np.errstate(all="ignore"):
            return bool(np.abs(shape_values(obligation.form, columns)).max() > limit)

    def first_past(self, obligation: Obligation, limit: float) -> int:
        most = max(round(self._at[RANKS]), 1)
        counts = np.unique(np.round(np.geomspace(1, most, 2 + int(np.log2(most) * _STEPS_AN_OCTAVE))))
        while True:
            is_broken = self._check(obligation, limit, counts)[1]
            first = int(is_broken.argmax()) if is_broken.any() else len(counts) - 1
            if first == 0 or counts[first] - counts[first - 1] <= max(1, counts[first] * 1e-12):
                return int(counts[first])
            counts = np.unique(np.round(np.linspace(counts[first - 1], counts[first], 33)))
