"""The way in to the target runs, for `check`, `study` and `suggest`."""

from __future__ import annotations

import math
import tempfile
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from scalejudge.analyzer.campaign.constraints import Constraint
from scalejudge.analyzer.campaign.recipe import Recipe
from scalejudge.analyzer.campaign.targets.controls import Point, TargetScale
from scalejudge.analyzer.campaign.targets.examining import Examiner
from scalejudge.analyzer.campaign.targets.outcome import Outcome
from scalejudge.analyzer.campaign.targets.running import CheckedRuns, Limits
from scalejudge.analyzer.checks.common.allowances import Allowances
from scalejudge.analyzer.checks.common.rules import all_rules
from scalejudge.analyzer.data.examination import Examination
from scalejudge.analyzer.data.failures import FailedRun
from scalejudge.analyzer.data.jobs import Job
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.data.placeholders import EDGES
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.processes import PLAIN, Surroundings, Waiting

MOST_RANKS = 1 << 24


@dataclass(frozen=True)
class TargetRuns:
    recipe: Recipe
    at: Mapping[str, float]
    formulas: Mapping[str, str]
    allowances: Allowances
    ranks_per_host: int
    constraints: Sequence[Constraint] = ()
    surroundings: Surroundings = PLAIN
    folder: Path | None = None  # for its scratch files, where a sandbox lets it write

    def examine(
        self,
        seconds: float,
        known: Sequence[Point] = (),
        allows: Callable[[Point], bool] = lambda point: True,
        seeks_deadlock: bool = False,
        deadline: float = math.inf,
    ) -> tuple[Examination, list[FailedRun]]:
        """`seconds` are for the runs. `known` are points at which the program works, the smallest first.

        Raises InputError where no target run can be made, or the checked program is not made by `deadline`.
        """
        if self.recipe.build:
            raise InputError("each size has a build of its own")
        if not (self.at[RANKS].is_integer() and self.at[RANKS] <= MOST_RANKS):
            raise InputError(f"a target run takes a whole number of ranks, up to {MOST_RANKS:,}")
        rules = all_rules()
        limits = Limits(
            *(
                self.allowances.limit_of(rules[name]) or 0
                for name in ("memory", "mpi-tag", "communicators", "leak")
            )
        )
        with tempfile.TemporaryDirectory(prefix="scalejudge-", dir=self.folder) as scratch:
            scale = TargetScale(
                self.at,
                self.formulas,
                lambda point: allows(point) and all(each.holds(point) for each in self.constraints),
            )
            runs = CheckedRuns(
                self.recipe,
                scale.on(round(self.at[RANKS])),
                limits,
                self.ranks_per_host,
                scratch,
                deadline,
                self.surroundings,
            )
            dimensions = len(self.recipe.names.intersection(EDGES))
            examiner = Examiner(runs, scale, known, dimensions, seconds)
            stuck = examiner.deadlock() if seeks_deadlock else None
            if stuck is None and (cause := examiner.why_it_never_works()):
                raise InputError(cause)
            examination = replace(examiner.examination(), at_formulas=dict(self.formulas))
        return examination, [_as_failure(stuck)] if stuck else []


def _as_failure(stuck: Outcome) -> FailedRun:
    places = Counter((each.text, each.stack) for each in stuck.endings.values())
    waiting = []
    for (call, stack), count in sorted(places.items(), key=lambda item: item[0][0] == "MPI_Finalize"):
        lowest = min(each.rank for each in stuck.endings.values() if (each.text, each.stack) == (call, stack))
        file, line = stack[-1][1:] if stack else ("", 0)
        waiting.append(Waiting(call, count, lowest, file, line, tuple(site.function for site in stack)))
    cause = f"no rank can go on: {'; '.join(map(str, waiting[:3]))}"
    return FailedRun(Job(stuck.point, 1, ()).name, stuck.point, "deadlock", cause, None, tuple(waiting))
