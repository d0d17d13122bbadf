"""The limits that the user has set, and the findings that the user accepts."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from scalejudge.analyzer.checks.common.rules import CheckRule, all_rules
from scalejudge.analyzer.data.findings import FAILED_RUN, LIMIT, Finding
from scalejudge.analyzer.data.program import Program
from scalejudge.analyzer.support import settings, units
from scalejudge.analyzer.support.errors import InputError


@dataclass(frozen=True)
class Allowances:
    limits: Mapping[str, float] = field(default_factory=dict)  # by rule, where not the rule's own
    accepted: tuple[tuple[str, ...], ...] = ()  # each holds words that must all apply

    @classmethod
    def configured(cls, memory: str | None = None, flags: Iterable[str] = ()) -> Allowances:
        items = [*(settings.setting("limits") or "").split(","), *",".join(flags).split(",")]
        if size := settings.setting("memory", memory):
            items.append(f"memory={size}")
        entries = (tuple(entry.split()) for entry in (settings.setting("accept") or "").split(","))
        return cls(dict(map(_limit, filter(str.strip, items))), tuple(filter(None, entries)))

    def with_comments(self, program: Program | None) -> Allowances:
        """A comment such as `scalejudge: accept mpi-tag` holds for its line."""
        accepted = list(self.accepted)
        for comment in (each for module in (program.modules if program else ()) for each in module.comments):
            if (words := re.findall(r"[\w-]+", comment.text))[:1] == ["accept"]:
                place = f"{comment.file}:{comment.line}"
                rules: list[tuple[str, ...]] = [(word,) for word in words if word in all_rules()]
                accepted += [(place, *rule) for rule in rules or [()]]
        return replace(self, accepted=tuple(accepted))

    def limit_of(self, rule: CheckRule) -> float | None:
        return self.limits.get(rule.name, rule.limit)

    def accepts(self, finding: Finding) -> bool:
        """A word is a rule, a function, a file, or a file and line. With no rule, only limits are meant."""

        def applies(word: str) -> bool:
            places = (f"/{finding.site.file}", f"/{finding.site}")
            is_place = any(place.endswith(f"/{word}") for place in places)
            return is_place or word in (finding.rule, finding.site.function, *finding.callpath[-2:])

        if FAILED_RUN in finding.gates:
            return False
        is_limit = LIMIT in finding.gates
        return any(
            (is_limit or finding.rule in words) and all(map(applies, words)) for words in self.accepted
        )


def _limit(item: str) -> tuple[str, float]:
    usual = {name: rule.limit for name, rule in all_rules().items() if rule.limit is not None}
    name, _, text = (part.strip() for part in item.partition("="))
    if (rule := name.replace("_", "-")) not in usual:
        raise InputError(f"the limit {name!r} is not one of {', '.join(usual)}")
    if (value := units.figure(text, units.BYTES if rule == "memory" else {"": 1})) is None:
        example = "4GiB" if rule == "memory" else f"{usual[rule]:.0f}"
        raise InputError(f"the limit {name}={text} is not a figure such as {example}")
    return rule, value
