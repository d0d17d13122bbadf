"""The findings as SARIF 2.1.0, which GitHub, GitLab and editors show at their lines."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from scalejudge.analyzer.checks.common.rules import CheckRule, all_rules
from scalejudge.analyzer.data.findings import Finding
from scalejudge.analyzer.data.regions import Site
from scalejudge.analyzer.data.report import Report
from scalejudge.analyzer.data.sources import Sources
from scalejudge.analyzer.report.screen import Screen
from scalejudge.analyzer.support import phrases

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_LEVELS = {"breaks": "error", "slows": "warning", "note": "note"}
_ROOT, _MOST_RELATED = "SRCROOT", 100


def render(runs: Sequence[dict[str, Any]]) -> str:
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": runs}, indent=1) + "\n"


def run_of(report: Report, name: str | None = None) -> dict[str, Any]:
    """`name` tells the runs of one file apart."""
    rules = list(all_rules().values())
    results = _Results(report, [rule.name for rule in rules])
    run: dict[str, Any] = {
        "tool": {
            "driver": {
                "name": "scalejudge",
                "version": version("scalejudge"),
                "rules": list(map(_rule, rules)),
            }
        },
        "originalUriBaseIds": {_ROOT: {"uri": f"{results.root.as_uri().rstrip('/')}/"}},
        "invocations": [
            {
                "executionSuccessful": True,
                "toolExecutionNotifications": [{"message": _message(each)} for each in report.warnings],
            }
        ],
        "results": list(map(results.of, report.findings)),
    }
    return run | {"automationDetails": {"id": f"{name}/"}} if name else run


def _message(text: str) -> dict[str, str]:
    """A brace would start a placeholder, and a bracket before a parenthesis would end a link."""
    text = re.sub(r"([{}])", r"\1\1", phrases.printable(phrases.nearby(text)))
    return {"text": re.sub(r"\](?=\()", "] ", text)}


def _rule(rule: CheckRule) -> dict[str, Any]:
    return {
        "id": rule.name,
        "shortDescription": {"text": rule.summary},
        "help": {"text": rule.remedy or rule.summary},
    }


class _Results:
    def __init__(self, report: Report, rules: list[str]) -> None:
        self._screen, self._rules = Screen(report, source=False), rules
        self._sources = Sources(report.program) if report.program else None
        # A forge knows a file by its path in the repository.
        self.root = next(
            (each for each in (Path.cwd(), *Path.cwd().parents) if (each / ".git").exists()), Path.cwd()
        )

    def of(self, finding: Finding) -> dict[str, Any]:
        (_, why), *rest = self._screen.prose(finding)
        text = " ".join([f"{finding.title}. {why}", *(f"{name}: {told.rstrip('.')}." for name, told in rest)])
        related = enumerate(finding.related[:_MOST_RELATED])
        return {
            "ruleId": finding.rule,
            "ruleIndex": self._rules.index(finding.rule),
            "level": _LEVELS[finding.severity],
            "message": _message(text),
            "locations": list(filter(None, [self._location(finding.site)])),
            "relatedLocations": [{"id": number, **self._location(site)} for number, site in related],
            "partialFingerprints": {"scalejudge/v1": finding.fingerprint},
            "properties": {"source": finding.source, "firstRankCount": finding.first_p},
        }

    def _location(self, site: Site) -> dict[str, Any]:
        location: dict[str, Any] = {}
        if site.file:
            location["physicalLocation"] = {"artifactLocation": self._artifact(site.file)}
        if site.file and site.line:
            location["physicalLocation"]["region"] = {"startLine": site.line}
        if site.function:
            location["logicalLocations"] = [{"fullyQualifiedName": site.function, "kind": "function"}]
        return location

    def _artifact(self, file: str) -> dict[str, str]:
        path = ((self._sources and self._sources.located(file)) or Path(file)).resolve()
        if not path.is_relative_to(self.root):
            return {"uri": path.as_uri()}
        return {"uri": quote(bytes(path.relative_to(self.root))), "uriBaseId": _ROOT}
