"""`--fail-on`: which regions trip a gate, and that as JUnit XML with a test for each region."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from scalejudge.analyzer.data import places
from scalejudge.analyzer.data.findings import VERDICTS, RegionReport
from scalejudge.analyzer.data.report import Report
from scalejudge.analyzer.report import wording
from scalejudge.analyzer.report.screen import Screen
from scalejudge.analyzer.support import phrases, units
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.settings import setting

GATES = (*VERDICTS, "hazard", "limit")
FAILED_RUN = "failed run"
_SETTABLE = (*GATES, "regression", "undecided")  # one setting serves `diff` too
_NOT_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")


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


def _tripped_by(entry: RegionReport, gates: Sequence[str]) -> list[str]:
    """A finding trips its gate even where a graver one is the verdict."""
    held = {entry.verdict, *(finding.verdict for finding in entry.findings), "hazard" * entry.hazard}
    return [gate for gate in gates if gate in held]


def tripped(report: Report, gates: Sequence[str]) -> dict[str, int]:
    """The number of regions or limits, for each gate that any trips. A failed run trips any gate."""
    by_regions = [gate for entry in report.regions for gate in _tripped_by(entry, gates)]
    failed = [FAILED_RUN for _ in report.failed_runs if gates]
    return dict(Counter([*failed, *("limit" for _ in report.limits if "limit" in gates), *by_regions]))


def _clean(text: str) -> str:
    return _NOT_XML.sub("?", phrases.printable(phrases.nearby(text)))


def suite(name: str, report: Report, gates: Sequence[str]) -> Element:
    element = Element("testsuite", name=_clean(name))
    for run in report.failed_runs:
        case = SubElement(
            element, "testcase", classname=_clean(name), name=_clean(f"run {run.name}"), time="0"
        )
        SubElement(case, "failure", type=run.kind, message=_clean(run.line))
    for limit, told in zip(report.limits, Screen(report, source=False).limits, strict=True):
        title = _clean(f"limit: {told.title}, {told.where}")
        case = SubElement(element, "testcase", classname=_clean(name), name=title, time="0")
        case.attrib |= {"file": _clean(limit.obligation.file), "line": str(limit.obligation.line)}
        if "limit" in gates:
            SubElement(case, "failure", type="limit", message=_clean(told.why)).text = told.advice
        else:
            SubElement(case, "system-out").text = _clean(told.why)
    seen: Counter[str] = Counter()
    for entry in report.regions:
        # CI servers keep one test of each name, and overloads share a call path.
        seen[path := _clean(places.path(entry.region))] += 1
        title = path if seen[path] == 1 else f"{path} [{entry.region.id}]"
        case = SubElement(element, "testcase", classname=_clean(name), name=title, time="0")
        if entry.region.file:
            case.attrib |= {"file": _clean(entry.region.file), "line": str(entry.region.line or 0)}
        notes = [*(finding.message for finding in entry.findings), entry.hazard_reason or ""]
        message = _clean(" ".join(filter(None, notes)) or wording.label(entry))
        if failed := _tripped_by(entry, gates):
            lines = [places.place(entry.region), message, wording.judgement(entry), entry.advice or ""]
            if entry.prediction:
                cost = units.amount(entry.prediction.value, report.metric)
                lines.append(
                    f"Predicted {wording.metric_name(report)}: {cost} at {phrases.point(report.at or {})}"
                )
            failure = SubElement(case, "failure", type=",".join(failed), message=message)
            failure.text = "\n".join(map(_clean, filter(None, lines)))
        elif entry.verdict in ("inconclusive", "unchecked"):
            SubElement(case, "skipped", message=message)
        elif entry.findings or entry.hazard:
            SubElement(case, "system-out").text = message
    return element


def broken_suite(name: str, cause: str) -> Element:
    element = Element("testsuite", name=_clean(name))
    case = SubElement(element, "testcase", classname=_clean(name), name="analysis", time="0")
    SubElement(case, "error", message=_clean(cause))
    return element


def junit(suites: Sequence[Element]) -> str:
    root = Element("testsuites", name="scalejudge")
    root.extend(suites)
    tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for element in (root, *suites):
        element.attrib |= {name: str(len(list(element.iter(tag)))) for name, tag in tags.items()}
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'
