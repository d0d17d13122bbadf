"""The report as JUnit XML: a test for each finding, and one for each region that has none."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from scalejudge.analyzer.data import places
from scalejudge.analyzer.data.findings import Section
from scalejudge.analyzer.data.regions import Site
from scalejudge.analyzer.data.report import Report
from scalejudge.analyzer.report import gates
from scalejudge.analyzer.report.screen import Screen, call_path
from scalejudge.analyzer.support import phrases

_NOT_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")


class _Test(NamedTuple):
    name: str
    identity: str  # tells it from others of that name
    site: Site
    message: str
    details: list[str]
    tripped: list[str]
    is_skipped: bool


def _clean(text: str) -> str:
    return _NOT_XML.sub("?", phrases.printable(phrases.nearby(text)))


def _tests(report: Report, chosen: Sequence[str]) -> Iterator[_Test]:
    screen = Screen(report, source=False)
    for each in report.findings:
        details = [str(each.site), call_path(each), *(f"{name}: {text}" for name, text in screen.prose(each))]
        tripped, is_open = gates.tripped_by(each, chosen), each.section is Section.UNDECIDED
        yield _Test(each.title, each.fingerprint, each.site, each.message, details, tripped, is_open)
    told = {region for each in report.findings for region in each.regions}
    for entry in report.regions:
        region, tripped = entry.region, gates.tripped_by_region(entry, chosen)
        if tripped or region.id not in told:
            verdict = entry.verdict or ""
            yield _Test(
                places.path(region), region.id, region.site, verdict, [], tripped, verdict == "unchecked"
            )


def suite(name: str, report: Report, chosen: Sequence[str]) -> Element:
    """A test fails if it trips one of the `chosen` gates."""
    element, seen = Element("testsuite", name=_clean(name)), Counter[str]()
    for test in _tests(report, chosen):
        # CI servers keep one test of each name.
        seen[title := _clean(test.name)] += 1
        if seen[title] > 1:
            title += f" [{test.identity}]"
        case = SubElement(element, "testcase", classname=_clean(name), name=title, time="0")
        if test.site.file:
            case.attrib |= {"file": _clean(test.site.file), "line": str(test.site.line)}
        if test.tripped:
            failure = SubElement(case, "failure", type=",".join(test.tripped), message=_clean(test.message))
            failure.text = "\n".join(map(_clean, filter(None, test.details)))
        elif test.is_skipped:
            SubElement(case, "skipped", message=_clean(test.message))
        elif test.details:
            SubElement(case, "system-out").text = _clean(test.message)
    return element


def broken_suite(name: str, cause: str) -> Element:
    element = Element("testsuite", name=_clean(name))
    case = SubElement(element, "testcase", classname=_clean(name), name="analysis", time="0")
    SubElement(case, "error", message=_clean(cause))
    return element


def render(suites: Sequence[Element]) -> str:
    root = Element("testsuites", name="scalejudge")
    root.extend(suites)
    tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for element in (root, *suites):
        element.attrib |= {name: str(len(list(element.iter(tag)))) for name, tag in tags.items()}
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'
