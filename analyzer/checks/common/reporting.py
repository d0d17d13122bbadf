"""Runs every check, and makes the report from their findings and the predictions."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import PurePath

from scalejudge.analyzer.checks.common.allowances import Allowances
from scalejudge.analyzer.checks.common.observed import examination_of, put_to_the_test
from scalejudge.analyzer.checks.common.rules import Case, all_checks, all_rules
from scalejudge.analyzer.data.evidence import Evidence
from scalejudge.analyzer.data.failures import FailedRun
from scalejudge.analyzer.data.findings import FAILED_RUN, HAZARD, VERDICTS, Finding
from scalejudge.analyzer.data.prediction import Refusal
from scalejudge.analyzer.data.region_report import RegionPrediction, RegionReport
from scalejudge.analyzer.data.regions import Expectation
from scalejudge.analyzer.data.report import Report
from scalejudge.analyzer.prediction.predictions import Predictions


def checked(predictions: Predictions, allowances: Allowances) -> Report:
    evidence, memory = predictions.evidence, predictions.peak_memory
    case = Case(predictions, allowances.with_comments(evidence.program))
    found = _listed(
        put_to_the_test(case, [each for check in all_checks() for each in case.findings_of(check)])
    )
    found = _with_phases(predictions, found)
    examination = examination_of(case)
    kept = [each for each in found if not case.allowances.accepts(each)]
    all_by_region, kept_by_region = _by_region(found), _by_region(kept)
    return Report(
        evidence.experiment.parameters if evidence.experiment else evidence.expectation.parameters,
        [
            _with_findings(
                predictions,
                entry,
                all_by_region.get(entry.region.id, []),
                kept_by_region.get(entry.region.id, []),
            )
            for entry in predictions.regions
        ],
        kept,
        predictions.at,
        predictions.at_formulas,
        list(dict.fromkeys([*predictions.warnings, *(examination.cautions if examination else ())])),
        predictions.metric,
        predictions.whole_run,
        None if isinstance(memory, Refusal) else memory,
        memory.reason if isinstance(memory, Refusal) else None,
        predictions.network,
        list(evidence.expectation.holes),
        list(evidence.expectation.over_ranks),
        list(predictions.quantities),
        evidence.experiment,
        evidence.program,
        evidence.failed_runs,
        examination=examination,
        scaling=predictions.scaling,
        main_loop=predictions.main_loop,
        memory_limit=allowances.limit_of(all_rules()["memory"]),
    )


def _listed(findings: Iterable[Finding]) -> list[Finding]:
    """The runs that failed, then what breaks first, then what costs most."""

    def place(finding: Finding) -> tuple[int, bool, float]:
        weight = finding.first_p or -(finding.cost.least if finding.cost else 0.0)
        return finding.section, FAILED_RUN not in finding.gates, weight

    return _with_fingerprints(sorted(findings, key=place))


def _with_phases(predictions: Predictions, findings: list[Finding]) -> list[Finding]:
    if (phases := predictions.phases) is None or phases.loop is None:
        return findings
    regions = phases.data.regions
    by_path = {region.callpath: index for index, region in enumerate(regions)}

    def with_phase(finding: Finding) -> Finding:
        """A finding's line may lie in a caller of its region, as that of a loop does."""
        path, function = finding.callpath, finding.site.function
        holds_line = function in path
        path = path[: len(path) - path[::-1].index(function)] if holds_line else path
        if (region := by_path.get(path)) is None:
            return finding
        is_own_line = holds_line and finding.site.line != regions[region].line
        return replace(finding, phase=phases.of(region, finding.site.line if is_own_line else 0))

    return list(map(with_phase, findings))


def _with_fingerprints(findings: list[Finding]) -> list[Finding]:
    """Findings that differ only in their lines are numbered from the top of the file."""
    seen, marks = Counter[str](), dict[int, str]()
    for index, each in sorted(enumerate(findings), key=lambda pair: (pair[1].site.line, pair[1].callpath)):
        # A loop is the same whichever call path below it costs most.
        subject = "" if each.cause in ("loop", "iterations") else "".join(each.callpath[-1:])
        name = ascii((each.rule, each.cause, PurePath(each.site.file).name, each.site.function, subject))
        seen[name] += 1
        marks[index] = hashlib.sha256(f"{name}{seen[name]}".encode()).hexdigest()[:16]
    return [replace(each, fingerprint=marks[index]) for index, each in enumerate(findings)]


def _by_region(findings: Iterable[Finding]) -> dict[str, list[Finding]]:
    found: dict[str, list[Finding]] = {}
    for finding in findings:
        for region in finding.regions:
            found.setdefault(region, []).append(finding)
    return found


def _with_findings(
    predictions: Predictions, entry: RegionPrediction, found: Sequence[Finding], kept: Sequence[Finding]
) -> RegionReport:
    """A finding that the user accepts still gives the verdict."""
    verdict = min(filter(None, (each.verdict for each in found)), key=VERDICTS.index, default=None)
    if verdict is None and predictions.evidence.experiment:
        verdict = "confirmed" if len(entry.views) > 1 and not entry.region.foreign_calls else "unchecked"
    verdicts = [each for name in VERDICTS for each in kept if each.rule == name] if kept else []
    remedies = [each.remedy for each in verdicts]
    if entry.hazard:
        remedies += [each.remedy for each in kept if HAZARD in each.gates]
    return RegionReport(
        **vars(entry),
        verdict=verdict,
        findings=verdicts,
        advice=next(filter(None, remedies), None),
        is_slight=bool(verdicts) and predictions.is_slight(entry),
    )


def with_failed_runs(report: Report, failed_runs: Sequence[FailedRun]) -> Report:
    """For runs that failed after the others were analysed."""
    evidence = Evidence(Expectation(report.parameters), failed_runs=tuple(failed_runs))
    failures = checked(Predictions(evidence, ()), Allowances()).findings
    others = [each for each in report.findings if FAILED_RUN not in each.gates]
    return replace(report, findings=[*failures, *others], failed_runs=evidence.failed_runs)
