"""Checks bindings against the runs: names mislead, and a loop's trips are known exactly on both sides."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from scalejudge.analyzer.data.experiment import Experiment, LoopCounts
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.data.regions import Expected
from scalejudge.analyzer.expectation.analysis import Analysis
from scalejudge.analyzer.expectation.binding.bindings import CommandLine
from scalejudge.analyzer.expectation.symbolic import algebra
from scalejudge.analyzer.expectation.symbolic.algebra import Atom, Poly

_SLACK = 1e-9
_FUNCTIONS: dict[str, Callable[[float], float]] = {
    algebra.FRAC: lambda x: x - math.floor(x + _SLACK),
    algebra.WHOLE: lambda x: math.floor(x + _SLACK),
    algebra.LOG: lambda x: math.log2(x) if x > 0 else 0,
    algebra.EXP: lambda x: 2.0**x,
    algebra.GROUP: lambda x: x,
    algebra.GE: lambda x: x > -0.5,
    algebra.REAL_GE: lambda x: x > -_SLACK,
    algebra.EQ: lambda x: abs(x) < 1e-6,
}
# A loop that tests last, or one whose real bound is rounded, can be off by this much.
_TOLERANCE = 1.5


class Check(NamedTuple):
    """One loop's proved trips against the runs."""

    region: str
    parameters: frozenset[str]
    failure: str | None


def _number(word: str) -> float | None:
    try:
        return float(word)
    except ValueError:
        return None


def command_line(experiment: Experiment) -> CommandLine | None:
    commands = [run.command for run in experiment.runs]
    if len({len(command) for command in commands}) != 1 or not commands[0]:
        return None
    columns = {name: [run.point[name] for run in experiment.runs] for name in experiment.parameters}
    parameters, fixed, varying = {}, set(), 0
    for position, words in list(enumerate(zip(*commands, strict=True)))[1:]:
        equal = [name for name, values in columns.items() if list(map(_number, words)) == values]
        if len(set(words)) > 1:
            varying += 1
            if len(equal) == 1:
                parameters[position] = equal[0]
        elif not set(equal) - {RANKS}:
            fixed.add(position)
    return CommandLine(len(commands[0]), parameters, frozenset(fixed), varying)


def is_evaluable(value: Poly) -> bool:
    return all(atom.kind in (*_FUNCTIONS, algebra.PARAMETER, algebra.RANK) for atom in value.atoms)


def evaluate(value: Poly, point: Mapping[str, float], rank: float) -> float:
    def of(atom: Atom) -> float:
        if atom.kind == algebra.PARAMETER:
            return point[atom.info]
        return (
            rank if atom.kind == algebra.RANK else _FUNCTIONS[atom.kind](evaluate(atom.argument, point, rank))
        )

    return sum(
        float(coefficient) * math.prod(math.pow(of(atom), exponent) for atom, exponent in monomial)
        for monomial, coefficient in value.terms.items()
    )


def _failure(trips: Poly, counts: LoopCounts, experiment: Experiment, is_shared: bool) -> str | None:
    """OpenMP shares a loop's trips among its threads, so there only the ratio between runs is known."""
    scales: dict[int, int] = {}  # by the number of threads
    runs = sorted(zip(counts.trips, counts.entries, range(len(experiment.runs)), strict=True), reverse=True)
    for total, entries, index in (run for run in runs if run[1] > 0):
        run = experiment.runs[index]
        ranks = run.point[RANKS]
        try:
            expected = [evaluate(trips, run.point, rank) for rank in {0, 1 % ranks, ranks // 2, ranks - 1}]
        except (ValueError, OverflowError, ZeroDivisionError):
            continue
        measured = total / entries
        sharers = max(1, round(max(expected) / measured)) if is_shared and measured else 1
        scale = scales.setdefault(run.threads, sharers)
        if scale > 1 and counts.parent is not None:
            return None  # a chunk, whose size the schedule chooses
        if not min(expected) - _TOLERANCE * scale <= measured * scale <= max(expected) + _TOLERANCE * scale:
            file = experiment.regions[counts.region].file or ""
            return (
                f"the loop at {file.rpartition('/')[2]}:{counts.line} should make {max(expected):.0f} trips"
                f" in {run.origin}, but made {measured * scale:.0f}"
            )
    return None


def check_trips(analysis: Analysis, experiment: Experiment) -> Iterator[Check]:
    accounts = {analysis.regions[keys].id: (keys, account) for keys, account in analysis.accounts.items()}
    for counts in experiment.loops:
        region = experiment.regions[counts.region].id
        if region not in accounts:
            continue
        keys, account = accounts[region]
        (trips, *others) = account.trips.get(counts.number) or [None]
        if (
            others
            or account.omits_small_runs
            or not account.is_complete
            or trips is None
            or (analysis.expectation.expected[region].per_visit is None and not trips.atoms)
        ):
            continue
        if is_evaluable(trips):
            names = frozenset(atom.info for atom in trips.atoms if atom.kind == algebra.PARAMETER)
            is_shared = analysis.program.is_shared_loop(keys, counts.number)
            yield Check(region, names, _failure(trips, counts, experiment, is_shared))


def mismatched_parameters(checks: list[Check]) -> dict[str, str]:
    """Those for which most loops disagree, each with an example."""
    found = {}
    for name in sorted({name for check in checks for name in check.parameters} - {RANKS}):
        involved = [check for check in checks if name in check.parameters]
        failures = [check.failure for check in involved if check.failure]
        if 2 * len(failures) > len(involved):
            found[name] = failures[0]
    return found


def without_contradicted(analysis: Analysis, checks: list[Check]) -> Analysis:
    """A proof that a run contradicts is withdrawn, with all that was counted under that loop."""
    proved = analysis.expectation
    reasons = {check.region: check.failure for check in checks if check.failure}
    warnings = [f"a proof is withdrawn: {reason}" for reason in dict.fromkeys(reasons.values())]
    withdrawn = {}
    for region in proved.regions:
        if (reason := reasons.get(region.id) or reasons.get(region.parent or "")) is not None:
            reasons[region.id], old = reason, proved.expected[region.id]
            withdrawn[region.id] = Expected(
                None, None, "unknown", reason=reason, waits=old.waits, symbolic=old.symbolic
            )
    remaining = replace(
        proved.with_warnings(*warnings),
        expected={**proved.expected, **withdrawn},
        repeats={region: found for region, found in proved.repeats.items() if region not in withdrawn},
    )
    return replace(analysis, expectation=remaining, withdrawn=frozenset(withdrawn))
