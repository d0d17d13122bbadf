"""Learns from the runs that failed which rank counts and sizes a program accepts."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from scalejudge.analyzer.campaign.constraints import Constraint
from scalejudge.analyzer.data.jobs import plain
from scalejudge.analyzer.data.parameters import RANKS
from scalejudge.analyzer.data.placeholders import EDGES

Values = Mapping[str, float]  # a run's parameters, and the edges of its process grid
_MOST_RULES = 3


class Rule(NamedTuple):
    text: str  # as `--where` takes it
    holds: Callable[[Values], bool]
    is_ceiling: bool = False  # larger runs fail: more likely a fault, or the machine, than a choice


class Acceptance:
    """Keeps every smallest set of rules that explains the runs. A run is worth trying if one allows it."""

    def __init__(self, accepted: Sequence[Values], failed: Sequence[Values]) -> None:
        self._accepted, self._failed = accepted, failed
        rules = [rule for rule in self._rules() if all(map(rule.holds, accepted))] if failed else []
        excluded = {rule: {i for i, run in enumerate(failed) if not rule.holds(run)} for rule in rules}
        useful, explicable = [rule for rule in rules if excluded[rule]], set().union(*excluded.values())
        self._explanations: list[tuple[Rule, ...]] = []
        for count in range(_MOST_RULES + 1):
            self._explanations = self._explanations or [
                chosen
                for chosen in itertools.combinations(useful, count)
                if set().union(*(excluded[rule] for rule in chosen)) == explicable
            ]

    def allows(self, run: Values) -> bool:
        return run not in self._failed and any(
            all(rule.holds(run) for rule in rules) for rules in self._explanations or [()]
        )

    def has_right_shape(self, run: Values) -> bool:
        return any(
            all(rule.is_ceiling or rule.holds(run) for rule in rules) for rules in self._explanations or [()]
        )

    def refusal(self, run: Values) -> str | None:
        """The condition that a failed run breaks. None where its size alone explains the failure too."""
        if all(run[RANKS] > other[RANKS] for other in self._accepted):
            return None
        broken = [
            next((rule.text for rule in rules if not rule.is_ceiling and not rule.holds(run)), None)
            for rules in self._explanations
        ]
        return broken[0] if broken and all(broken) else None

    def _rules(self) -> Iterator[Rule]:
        names = list(self._failed[0])
        sizes = [name for name in names if name not in (RANKS, *EDGES)]
        parts = [name for name in names if name not in sizes] + ["(sqrt(p))", "(p**(1/3))"]
        texts = ["cube(p)", "square(p)", "power_of_two(p)", "p % 2 == 0"]
        for size in sizes:
            texts += [f"{size} % {part} == 0" for part in (16, 8, 4, 2, *parts)] + [f"power_of_two({size})"]
        yield from (Rule(text, Constraint.parse(text, names).holds) for text in texts)
        for name in (RANKS, *sizes):
            yield from self._thresholds(name, partial(_scaled, name, 0))
        for size in sizes:
            yield from self._thresholds(f"{size}/p", partial(_scaled, size, -1))
            yield from (r for r in self._thresholds(f"{size}*p", partial(_scaled, size, 1)) if r.is_ceiling)

    def _thresholds(self, text: str, of: Callable[[Values], float]) -> Iterator[Rule]:
        worked, failed = list(map(of, self._accepted)), list(map(of, self._failed))
        if below := [value for value in failed if value < min(worked, default=math.inf)]:
            yield Rule(f"{text} > {plain(round(max(below), 3))}", lambda run: of(run) > max(below))
        if worked and (above := [value for value in failed if value > max(worked)]):
            yield Rule(f"{text} < {plain(round(min(above), 3))}", lambda run: of(run) < min(above), True)


def _scaled(name: str, power: int, run: Values) -> float:
    return float(run[name] * run[RANKS] ** power)
