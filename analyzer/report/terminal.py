"""The report in a terminal."""

from __future__ import annotations

import math

from rich import box
from rich.console import Console
from rich.table import Table

from scalejudge.analyzer.data import places
from scalejudge.analyzer.data.findings import Finding, Section
from scalejudge.analyzer.data.report import Report
from scalejudge.analyzer.report import code, curve, wording
from scalejudge.analyzer.report.console import labelled, plain, printing
from scalejudge.analyzer.report.screen import (
    GROWTH_COLUMNS,
    HEADINGS,
    Screen,
    call_path,
    growth_cells,
    in_a_line,
    title,
)
from scalejudge.analyzer.support import phrases, units

_CARDS, _LINES, _ROWS, _QUESTIONS, _CALL_PATHS = 5, 15, 12, 3, 300
_LABELS = {"How sure": "sure?"}
_STYLES = {
    "bottleneck": "bold red",
    "unexpected-work": "bold magenta",
    "hazard": "bold yellow",
    "iterations": "bold yellow",
    "corrected": "cyan",
    "inconclusive": "yellow",
    "confirmed": "green",
}


def print_report(report: Report, source: bool) -> None:
    screen = Screen(report, source)
    with printing() as console:
        if report.experiment is None and report.examination:
            _print_from_target_runs(report, screen, console)
        elif report.experiment is None:
            _print_from_code(report, screen, console)
        else:
            _print_from_runs(report, screen, console)
        _print_judgements(report, console)


def _print_from_target_runs(report: Report, screen: Screen, console: Console) -> None:
    for section in (Section.BREAKS, Section.SLOWS, Section.NOTES):
        if findings := report.section(section):
            console.print(plain(HEADINGS[section], "bold"))
            if section is Section.NOTES:
                _print_lines(findings, console)
            else:
                _print_cards(findings, screen, console)
            console.print()
    nothing = None if report.limits else f"Nothing was seen to break at {phrases.point(report.at or {})}."
    console.print(plain(phrases.joined(nothing, wording.examined(report))))


def _print_from_code(report: Report, screen: Screen, console: Console) -> None:
    if report.limits:
        console.print(plain(HEADINGS[Section.BREAKS], "bold"))
        _print_cards(report.limits, screen, console)
        console.print()
    elif report.at:
        console.print(plain(f"The code shows no limit that breaks by {phrases.point(report.at)}."))
        console.print()
    if hazards := report.section(Section.SLOWS):
        console.print(plain(HEADINGS[Section.SLOWS], "bold"))
        _print_lines(hazards, console)
        console.print()
    _print_over_ranks(report, console)
    _print_causes(report, console, _ROWS)
    _print_expectations(report, console)


def _print_from_runs(report: Report, screen: Screen, console: Console) -> None:
    console.print(plain(f"{wording.target(report)}. {wording.ending(report)}".rstrip(), "dim"))
    if report.limits:
        _print_heading(console, HEADINGS[Section.BREAKS])
        _print_cards(report.limits, screen, console)
    _print_curve(report, console)
    slowing = report.section(Section.SLOWS)
    _print_heading(console, HEADINGS[Section.SLOWS] if slowing else wording.all_clear(report))
    _print_cards(slowing, screen, console)
    _print_growth(report.section(Section.ALSO_GROWS), console)
    if notes := report.section(Section.NOTES):
        _print_heading(console, HEADINGS[Section.NOTES])
        _print_lines(notes, console, _QUESTIONS)
    if totals := wording.totals(report):
        console.print()
        console.print(labelled(totals))
    _print_undecided(report, screen, console)
    _print_regions(report, console)
    if sizes := code.recorded_sizes(report, _QUESTIONS):
        console.print()
        console.print(plain(phrases.nearby(sizes), "dim"))
    _print_causes(report, console, _QUESTIONS)


def _print_curve(report: Report, console: Console) -> None:
    if scaling := report.scaling:
        _print_heading(console, curve.HEADING)
        console.print(plain(phrases.joined(curve.sentence(scaling), curve.caveats(scaling))))
        # The factors have their own lines, since the table would not fit a terminal with them.
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
        for header in curve.columns(scaling)[: curve.WITHOUT_FACTORS]:
            table.add_column(
                plain(header), overflow="fold", justify="left" if header in curve.WORDS else "right"
            )
        for row in curve.telling_rows(scaling):
            style = "bold" if row.ranks == scaling.efficient_up_to else ""
            table.add_row(*(plain(cell, style) for cell in curve.cells(row)[: curve.WITHOUT_FACTORS]))
        console.print(table)
    if lines := curve.explained(report):
        console.print()
        console.print(labelled(lines))


def _print_heading(console: Console, heading: str) -> None:
    console.print()
    console.print(plain(heading, "bold"))


def _print_rest(console: Console, count: int, hint: str = "") -> None:
    if count > 0:
        console.print(plain(phrases.joined(f"{count} more: see the JSON or HTML report.", hint), "dim"))


def _print_cards(findings: list[Finding], screen: Screen, console: Console) -> None:
    for number, finding in enumerate(findings[:_CARDS], 1):
        console.print(plain(f"{number}. {title(finding)}", _STYLES.get(finding.rule, "bold red")))
        where = f"{finding.site}  ({call_path(finding)})" if finding.site.file else call_path(finding)
        rows = [("where", where), ("code", screen.statement(finding.site))]
        rows += [(_LABELS.get(name, name.lower()), content) for name, content in screen.prose(finding)]
        console.print(labelled(rows, indent=3))
    _print_lines(findings[_CARDS:], console)


def _print_lines(findings: list[Finding], console: Console, most: int = _LINES) -> None:
    for finding in findings[:most]:
        console.print(labelled([("-", in_a_line(finding))]))
    _print_rest(console, len(findings) - most)


def _print_growth(findings: list[Finding], console: Console) -> None:
    if not findings:
        return
    table = _table(*GROWTH_COLUMNS)
    for *cells, where in map(growth_cells, findings[:_LINES]):
        table.add_row(*map(plain, cells), plain(where, "dim"))
    console.print()
    console.print(table)
    _print_rest(console, len(findings) - _LINES)


def _print_undecided(report: Report, screen: Screen, console: Console) -> None:
    findings, refusals = report.section(Section.UNDECIDED), wording.refusals(report)
    if findings or refusals:
        _print_heading(console, HEADINGS[Section.UNDECIDED])
    for finding in findings[:_QUESTIONS]:
        names = phrases.some(screen.region_names(finding))
        console.print(labelled([("-", finding.message), ("", f"In {names}.")]))
    hint = "" if report.ending else "`scalejudge plan --runs` plans for all."
    _print_rest(console, len(findings) - _QUESTIONS, hint)
    for sentence in refusals:
        console.print(labelled([("-", sentence)]))


def _table(*headers: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for header in headers:
        table.add_column(plain(header), overflow="fold", justify="right" if header == "share" else "left")
    return table


def _print_regions(report: Report, console: Console) -> None:
    metric = wording.metric_name(report)
    table = _table("region", metric, "90% interval", "share", f"model of {report.metric}", "verdict")
    for entry in report.regions[:_ROWS]:
        region, prediction, model = entry.region, entry.prediction, entry.models.get(report.metric)
        name = plain(places.path(region, 1 if region.kind == "function" else 2))
        if region.file:
            name += plain(" " + places.place(region).rsplit("/", 1)[-1], "dim")
        table.add_row(
            name,
            plain(units.amount(prediction.value, report.metric) if prediction else "unknown"),
            plain(wording.interval(prediction, report.metric) if prediction else "", "dim"),
            plain("" if entry.share is None else f"{entry.share:.0%}"),
            plain(wording.outline(model, report.at or {}) if model and prediction else ""),
            plain(wording.label(entry), _STYLES.get(entry.verdict or "", "")),
        )
    console.print()
    console.print(table)
    count = len(report.regions)
    shown = phrases.counted(count, "region")
    if count > _ROWS:
        shown = f"The {_ROWS} most expensive of {shown}"
    console.print(plain(f"{shown}. In all: {wording.tally(report)}.", "dim"))


def _print_judgements(report: Report, console: Console) -> None:
    judged = [entry for entry in report.regions if entry.expected and entry.expected.judgement]
    if judged:
        _print_heading(console, "What came from the language model")
    for entry in judged[:_ROWS]:
        calls = entry.expected and not entry.expected.expr and entry.expected.calls
        growth = f"at most {calls} calls" if calls else wording.expectation(entry.expected)
        claim = f"{places.path(entry.region, 2)}: {growth}"
        console.print(labelled([("-", f"{claim}. {wording.judgement(entry)}")]))
    if len(judged) > _ROWS:
        console.print(plain(f"{len(judged) - _ROWS} more are in the JSON and HTML reports.", "dim"))
    if lines := wording.declarations(report):
        console.print(plain("The counts bear these out. If you agree, paste them into scalejudge.toml:"))
    for line in lines:
        console.print(plain(line), soft_wrap=True)


def _print_over_ranks(report: Report, console: Console) -> None:
    console.print(plain(code.OVER_RANKS, "bold"))
    table = _table("what", "size", "in", "where")
    for entry in report.over_ranks:
        cells = entry.kind, code.size(entry), phrases.short(entry.function)
        table.add_row(*map(plain, cells), plain(f"{entry.file}:{entry.line}", "dim"))
    console.print(table if report.over_ranks else plain(code.NONE_OVER_RANKS))


def _print_causes(report: Report, console: Console, most: int) -> None:
    if causes := code.causes(report):
        _print_heading(console, code.UNPROVED)
        console.print(labelled([("-", cause) for cause in causes[:most]]))
    if len(causes) > most:
        console.print(plain(f"{len(causes) - most} more causes are in the JSON and HTML reports.", "dim"))


def _print_expectations(report: Report, console: Console) -> None:
    table = _table("call path", "expected growth", "source", "where")
    depths = sorted(len(entry.region.callpath) for entry in report.regions)
    too_deep = max(depths[_CALL_PATHS], 3) if len(depths) > _CALL_PATHS else math.inf
    for entry in (entry for entry in report.regions if len(entry.region.callpath) < too_deep):
        expected, region = entry.expected, entry.region
        growth = plain(wording.expectation(expected), "bold yellow" if entry.hazard else "")
        if expected and region.kind == "mpi" and expected.calls:
            growth += plain(f"  (calls {expected.calls}, bytes {expected.bytes or 'unknown'})", "dim")
        if expected and expected.assumes:
            growth += plain(f"  if {' and '.join(expected.assumes)}", "dim")
        if entry.hazard:
            growth += plain("  hazard", "yellow")
        name = plain("  " * min(len(region.callpath) - 1, 12) + phrases.short(region.name))
        table.add_row(name, growth, plain(wording.source(expected)), plain(places.place(region), "dim"))
    console.print()
    console.print(table)
    if deeper := len(depths) - table.row_count:
        console.print(plain(f"{deeper} deeper call paths are in the JSON and HTML reports.", "dim"))
