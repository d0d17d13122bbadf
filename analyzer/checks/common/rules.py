"""What a check is given, what it declares, and how the checks are found."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

from scalejudge.analyzer import checks
from scalejudge.analyzer.data.findings import Finding

if TYPE_CHECKING:
    from scalejudge.analyzer.checks.common.allowances import Allowances
    from scalejudge.analyzer.prediction.predictions import Predictions

Check = Callable[["Case"], Iterable[Finding]]


@dataclass(frozen=True)
class CheckRule:
    name: str
    summary: str  # one sentence, for a reader who meets the name for the first time
    remedy: str = ""  # where one serves for all of its findings
    limit: float | None = None  # which `--limit NAME=VALUE` moves


@dataclass(frozen=True)
class Case:
    predictions: Predictions
    allowances: Allowances
    _found: dict[Check, list[Finding]] = field(default_factory=dict)

    def findings_of(self, check: Check) -> list[Finding]:
        """For a check that must not repeat what another has told. Each runs once."""
        if check not in self._found:
            self._found[check] = list(check(self))
        return self._found[check]


@cache
def all_checks() -> Mapping[Check, CheckRule]:
    names = sorted(each.name for each in pkgutil.iter_modules(checks.__path__) if not each.ispkg)
    modules = (importlib.import_module(f"{checks.__name__}.{name}") for name in names)
    return {module.check: module.RULE for module in modules}


def all_rules() -> dict[str, CheckRule]:
    return {rule.name: rule for rule in all_checks().values()}
