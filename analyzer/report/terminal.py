"""The report in a terminal."""

from __future__ import annotations

import math

from rich import box
from rich.console import Console
from rich.table import Table

from scalejudge.analyzer.data import places
from scalejudge.analyzer.data.report import Report
from scalejudge.analyzer.report import code, limits, wording
from scalejudge.analyzer.report.console import labelled, plain, printing
from scalejudge.analyzer.report.headlines import ALSO_GROWS, also_growing, headlines
from scalejudge.analyzer.support import phrases, units

_HEADLINES, _ROWS, _QUESTIONS, _CALL_PATHS = 5, 12, 3, 300
_STYLES = {
    "bottleneck": "bold red",
    "unexpected-work": "bold magenta",
    "hazard": "bold yellow",
    "corrected": "cyan",
    "inconclusive": "yellow",
    "confirmed": "green",
}


def print_report(report: Report) -> None:
    with printing() as console:
        if report.at is None:
            _print_limits(report, console)
            _print_over_ranks(report, console)
            _print_causes(report, console, _ROWS)
            _print_expectations(report, console)
        else:
            console.print(plain(wording.target(report), "dim"))
            _print_limits(report, console)
            _print_headlines(report, console)
            _print_regions(report, console)
            _print_causes(report, console, _QUESTIONS)
        _print_judgements(report, console)


def _print_limits(report: Report, console: Console) -> None:
    if report.at is None and report.limits_at and not report.limits:
        console.print(plain(f"The code shows no limit that breaks by {phrases.point(report.limits_at)}.\n"))
    if not report.limits:
        return
    console.print(plain("\n" * bool(report.at) + limits.TITLE, "bold"))
    for number, told in enumerate(map(limits.told, report.limits[:_HEADLINES]), 1):
        console.print(plain(f"{number}. {told.title}", "bold red"))
        rows = [("where", f"{told.where}  ({told.path})"), ("why", told.why), ("sure?", told.sure)]
        console.print(labelled([*rows, ("try", told.advice)], indent=3))
    for told in map(limits.told, report.limits[_HEADLINES:]):
        console.print(labelled([("-", f"{told.title}, {told.where}: {told.why}")]))
    if report.at is None:
        console.print()


def _print_headlines(report: Report, console: Console) -> None:
    found = headlines(report)
    leading = [headline for headline in found if headline.is_notable][:_HEADLINES]
    console.print()
    console.print(
        plain("What stops this code from scaling" if leading else wording.all_clear(report), "bold")
    )
    for number, headline in enumerate(leading, 1):
        console.print(plain(f"{number}. {headline.title}", _STYLES[headline.kind]))
        where = f"{headline.where}  ({headline.path})" if headline.where else headline.path
        rows = [("where", where), ("why", " ".join(headline.why)), ("cost", headline.cost)]
        console.print(labelled([*rows, ("sure?", headline.sure), ("try", headline.advice)], indent=3))
    rest = [headline for headline in found if all(headline is not other for other in leading)]
    if alarms := sum(headline.kind != "hazard" for headline in rest):
        console.print(plain(f"{alarms} more are in the JSON and HTML reports.", "dim"))
    if others := also_growing([headline for headline in rest if headline.kind == "hazard"]):
        table = _table(ALSO_GROWS, "as", "where")
        for what, how, where in others:
            table.add_row(plain(what), plain(how), plain(where, "dim"))
        console.print()
        console.print(table)
    if totals := wording.totals(report):
        console.print()
        console.print(labelled(totals))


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
    shown = (
        f"The {_ROWS} dearest of {count} regions" if count > _ROWS else f"{count} region{'s' * (count != 1)}"
    )
    console.print(plain(f"{shown}. In all: {wording.tally(report)}.", "dim"))
    for sentence in wording.refusals(report):
        console.print(plain(sentence, "yellow"))
    if questions := wording.open_questions(report):
        console.print()
        console.print(plain("What the runs cannot decide", "bold"))
        for message, names in questions[:_QUESTIONS]:
            console.print(labelled([("-", f"{phrases.some(names)}: {message}")]))
        if len(questions) > _QUESTIONS:
            more = len(questions) - _QUESTIONS
            console.print(
                plain(
                    f"{more} more are in the JSON and HTML reports. `scalejudge plan --runs` plans for all.",
                    "dim",
                )
            )


def _print_judgements(report: Report, console: Console) -> None:
    judged = [entry for entry in report.regions if entry.expected and entry.expected.judgement]
    if judged:
        console.print()
        console.print(plain("What came from the language model", "bold"))
    for entry in judged[:_ROWS]:
        claim = f"{places.path(entry.region, 2)}: {wording.expectation(entry.expected)}"
        console.print(labelled([("-", f"{claim}. {wording.judgement(entry)}")]))
    if len(judged) > _ROWS:
        console.print(plain(f"{len(judged) - _ROWS} more are in the JSON and HTML reports.", "dim"))


def _print_over_ranks(report: Report, console: Console) -> None:
    console.print(plain(code.OVER_RANKS, "bold"))
    table = _table("what", "size", "in", "where")
    for entry in report.over_ranks:
        cells = entry.kind, code.size(entry), phrases.short(entry.function)
        table.add_row(*map(plain, cells), plain(f"{entry.file}:{entry.line}", "dim"))
    console.print(table if report.over_ranks else plain(code.NONE_OVER_RANKS))


def _print_causes(report: Report, console: Console, most: int) -> None:
    if causes := code.causes(report):
        console.print()
        console.print(plain(code.UNPROVED, "bold"))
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
        name = plain("  " * min(len(region.callpath) - 1, 12) + region.name)
        table.add_row(name, growth, plain(wording.source(expected)), plain(places.place(region), "dim"))
    console.print()
    console.print(table)
    if deeper := len(depths) - table.row_count:
        console.print(plain(f"{deeper} deeper call paths are in the JSON and HTML reports.", "dim"))
