"""The words of the first screen, which the terminal, the page and Markdown each lay out in their own way."""

from __future__ import annotations

from scalejudge.analyzer.data.findings import Finding, Section
from scalejudge.analyzer.data.regions import Site
from scalejudge.analyzer.data.report import Report
from scalejudge.analyzer.data.sources import Sources
from scalejudge.analyzer.report import wording
from scalejudge.analyzer.support import phrases, units

HEADINGS = {
    Section.BREAKS: "Where this code breaks",
    Section.SLOWS: "What stops this code from scaling",
    Section.ALSO_GROWS: "What else grows with p",
    Section.NOTES: "Also found",
    Section.UNDECIDED: "What the runs cannot decide",
}
GROWTH_COLUMNS = (HEADINGS[Section.ALSO_GROWS], "as", "shown by", "where")
WARNINGS = "Notes"
OVER_THE_WHOLE = (
    ". That is more than the whole run, since it takes each call path's busiest rank and each"
    " message one after another, while in a run they overlap"
)
_SAME_COST = 1.05
_LINES_OF_A_STATEMENT, _WIDEST = 4, 160
_WHAT_GROWS = {
    "loop": "trips",
    "iterations": "trips",
    "message": "bytes",
    "all-to-all": "peers",
    "calls": "calls",
    "work": "work",
}


def call_path(finding: Finding) -> str:
    return " > ".join(map(phrases.short, finding.callpath))


def title(finding: Finding) -> str:
    """What is paid once is told from what is paid in every step."""
    is_once = finding.phase in ("setup", "end") and finding.severity != "breaks"
    return (
        f"{finding.title} ({'in set-up' if finding.phase == 'setup' else 'at the end'})"
        if is_once
        else finding.title
    )


def in_a_line(finding: Finding) -> str:
    where = f", {finding.site}" if finding.site.file else ""
    return f"{finding.title}{where}: {finding.message}"


def growth_cells(finding: Finding) -> tuple[str, str, str, str]:
    """Under GROWTH_COLUMNS."""
    how = f"{_WHAT_GROWS[finding.cause]}: {finding.expr or 'a few more'}" if finding.cause else ""
    where = ", ".join([str(finding.site), *(str(site.line) for site in finding.related)])
    return finding.title.removeprefix("hazard: "), how, finding.evidence.get("shown_by", ""), where


class Screen:
    def __init__(self, report: Report, source: bool) -> None:
        self._report, self._regions = report, {entry.region.id: entry for entry in report.regions}
        self._sources = Sources(report.program) if source and report.program else None

    def prose(self, finding: Finding) -> list[tuple[str, str]]:
        judged = wording.judgement(self._regions[finding.regions[0]]) if finding.regions else ""
        rows = [
            ("Why", finding.message),
            ("Cost", self._cost(finding)),
            ("How sure", phrases.joined(finding.certainty, judged)),
            ("Try", finding.remedy),
        ]
        return [row for row in rows if row[1]]

    def _cost(self, finding: Finding) -> str:
        report, cost = self._report, finding.cost
        if cost is None or report.at is None:
            return ""
        if (known := cost.total.known) is None:
            return f"unknown, since {cost.total.left_out[0].reason}"
        amount = units.amount(known.value, report.metric)
        if cost.total.left_out:
            amount = f"at least {amount}"
        if report.simulated:
            amount += ", simulated,"
        interval = wording.interval(known, report.metric)
        told = f"{amount} at {phrases.point(report.at)} (90%: {interval}), from {cost.basis}"
        if report.whole_run and known.value > _SAME_COST * report.whole_run.prediction.value:
            told += OVER_THE_WHOLE
        return told

    def region_names(self, finding: Finding) -> list[str]:
        """Each with its line."""
        names = []
        for entry in map(self._regions.__getitem__, finding.regions):
            name, where = phrases.short(entry.region.name), str(entry.region.site).rsplit("/", 1)[-1]
            names.append(f"{name} ({where})" if where else name)
        return list(dict.fromkeys(names))

    def statement(self, site: Site) -> str:
        """That line of the source, with the lines that close its brackets."""
        if self._sources is None or not site.line:
            return ""
        text = ""
        for part in self._sources.lines(site.file)[site.line :][:_LINES_OF_A_STATEMENT]:
            text = f"{text.removesuffix('&')} {part.strip()}"
            if text.count("(") <= text.count(")"):
                break
        return phrases.one_line(text, _WIDEST)
