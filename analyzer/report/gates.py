"""`--fail-on`: which findings trip a gate."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from scalejudge.analyzer.data.findings import FAILED_RUN, HAZARD, LIMIT, VERDICTS, Finding
from scalejudge.analyzer.data.region_report import RegionReport
from scalejudge.analyzer.data.report import Report
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.phrases import counted
from scalejudge.analyzer.support.settings import setting

GATES = (*VERDICTS, HAZARD, LIMIT)
_WITHOUT_FINDING = ("confirmed", "unchecked")
_SETTABLE = (*GATES, "regression", "undecided")  # one setting serves `diff` too


def parse_gates(text: str | None, known: Sequence[str] = GATES, where: str = "--fail-on") -> list[str]:
    gates = [gate.strip().lower() for gate in (text or "").split(",") if gate.strip()]
    for gate in gates:
        if gate not in known:
            raise InputError(f"{where}: {gate!r} is not one of {', '.join(known)}")
    return list(dict.fromkeys(gates))


def chosen_gates(flag: str | None, known: Sequence[str] = GATES) -> list[str]:
    if flag is not None:
        return parse_gates(flag, known)
    return [gate for gate in parse_gates(setting("fail_on"), _SETTABLE) if gate in known]


def tripped_by(finding: Finding, gates: Sequence[str]) -> list[str]:
    """A failed run trips any gate."""
    return [gate for gate in (*gates, FAILED_RUN) if gate in finding.gates]


def tripped_by_region(entry: RegionReport, gates: Sequence[str]) -> list[str]:
    """Two verdicts say that nothing was found."""
    return [gate for gate in gates if gate == entry.verdict and gate in _WITHOUT_FINDING]


def tripped(report: Report, gates: Sequence[str]) -> dict[str, int]:
    """The number of findings or regions, for each gate that any trips."""
    by_findings = (gate for finding in report.findings if gates for gate in tripped_by(finding, gates))
    by_regions = (gate for entry in report.regions for gate in tripped_by_region(entry, gates))
    return dict(Counter([*by_findings, *by_regions]))


def told(counts: dict[str, int]) -> Iterator[str]:
    for gate, count in counts.items():
        if gate == FAILED_RUN:
            yield f"--fail-on: {counted(count, gate)}"
        else:
            yield f"--fail-on {gate}: {counted(count, 'region' if gate in _WITHOUT_FINDING else 'finding')}"
