"""A run was ended by a signal, by an error in MPI, or by a full stack."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from scalejudge.analyzer.checks.common.failed_runs import REMEDY, failures
from scalejudge.analyzer.checks.common.observed import observed
from scalejudge.analyzer.checks.common.rules import Case, CheckRule
from scalejudge.analyzer.data.findings import Finding

RULE = CheckRule("crash", "A run was ended by a signal, by an error in MPI, or by a full stack.", REMEDY)
_ON_THE_STACK = "an array on the stack needs {bytes}, and the stack has {room}"
_ON_THE_HEAP = "Allocate the array on the heap, or keep only this rank's part of it."
_WORDINGS_AND_REMEDIES = {
    "signal": (
        "the program gets the signal {text}",
        "Look at the values on this line that depend on the ranks.",
    ),
    "error": ("{text}", "Look at the arguments of this call that depend on the ranks."),
    "divide": (
        "an integer is divided by zero",
        "Allow for a rank whose share is nothing, or stop with a message.",
    ),
    "stack": (_ON_THE_STACK, _ON_THE_HEAP),
    "automatic": (
        f"{_ON_THE_STACK}. Most Fortran compilers but gfortran put an automatic array there",
        _ON_THE_HEAP,
    ),
}


def check(case: Case) -> Iterator[Finding]:
    yield from failures(case, RULE, ["crash"], "a run crashed")
    for kind, (wording, remedy) in _WORDINGS_AND_REMEDIES.items():
        for finding in observed(case, replace(RULE, remedy=remedy), {kind: wording}):
            # A program that has such an array on one rank too is run with a larger stack already.
            is_usual = kind == "automatic" and finding.first_p == 1
            yield finding.as_note() if is_usual else finding
