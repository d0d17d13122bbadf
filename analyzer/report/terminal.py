"""The report in a terminal. Every name goes through `Text`, so none is read as markup."""

from __future__ import annotations

import sys

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from scalejudge.analyzer.report import wording
from scalejudge.analyzer.report.headlines import notable_headlines
from scalejudge.analyzer.report.result import Report

_HEADLINES, _ROWS, _QUESTIONS = 5, 12, 3
_PIPED_WIDTH = 120
_STYLES = {
    "bottleneck": "bold red",
    "unexpected-work": "bold magenta",
    "hazard": "bold yellow",
    "corrected": "cyan",
    "inconclusive": "yellow",
    "confirmed": "green",
}


def _text(content: str, style: str = "") -> Text:
    return Text(wording.printable(wording.nearby(content)), style=style)


def print_report(report: Report) -> None:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = max(console.width, _PIPED_WIDTH)
    with console.capture() as captured:
        if report.at is None:
            _print_expectations(report, console)
        else:
            console.print(_text(wording.target(report), "dim"))
            _print_headlines(report, console)
            _print_regions(report, console)
        _print_judgements(report, console)
    text = "".join(line.rstrip(" ") + "\n" for line in captured.get().splitlines())
    sys.stdout.write(text.encode(console.encoding, errors="replace").decode(console.encoding))


def _labelled(rows: list[tuple[str, str]], indent: int = 0) -> Table:
    grid = Table.grid(padding=(0, 1))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for name, content in rows:
        if content:
            grid.add_row(_text(" " * indent + name, "dim"), _text(content))
    return grid


def _print_headlines(report: Report, console: Console) -> None:
    headlines = notable_headlines(report)
    console.print()
    console.print(
        _text("What stops this code from scaling" if headlines else wording.all_clear(report), "bold")
    )
    for number, headline in enumerate(headlines[:_HEADLINES], 1):
        console.print(_text(f"{number}. {headline.title}", _STYLES[headline.kind]))
        where = f"{headline.where}  ({headline.path})" if headline.where else headline.path
        rows = [("where", where), ("why", " ".join(headline.why)), ("cost", headline.cost)]
        console.print(_labelled([*rows, ("sure?", headline.sure), ("try", headline.advice)], indent=3))
    if len(headlines) > _HEADLINES:
        console.print(_text(f"{len(headlines) - _HEADLINES} more are in the JSON and HTML reports.", "dim"))
    if totals := wording.totals(report):
        console.print()
        console.print(_labelled(totals))


def _table(*headers: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for header in headers:
        table.add_column(_text(header), overflow="fold", justify="right" if header == "share" else "left")
    return table


def _print_regions(report: Report, console: Console) -> None:
    metric = wording.metric_name(report)
    table = _table("region", metric, "90% interval", "share", f"model of {report.metric}", "verdict")
    for entry in report.regions[:_ROWS]:
        region, prediction, model = entry.region, entry.prediction, entry.models.get(report.metric)
        name = _text(wording.path(region, 1 if region.kind == "function" else 2))
        if region.file:
            name += _text(" " + wording.place(region).rsplit("/", 1)[-1], "dim")
        table.add_row(
            name,
            _text(wording.amount(prediction.value, report.metric) if prediction else ""),
            _text(wording.interval(prediction, report.metric) if prediction else "", "dim"),
            _text("" if entry.share is None else f"{entry.share:.0%}"),
            _text(wording.outline(model, report.at or {}) if model else ""),
            _text(wording.label(entry), _STYLES.get(entry.verdict or "", "")),
        )
    console.print()
    console.print(table)
    count = len(report.regions)
    shown = (
        f"The {_ROWS} dearest of {count} regions" if count > _ROWS else f"{count} region{'s' * (count != 1)}"
    )
    console.print(_text(f"{shown}. In all: {wording.tally(report)}.", "dim"))
    if questions := wording.open_questions(report):
        console.print()
        console.print(_text("What the runs cannot decide", "bold"))
        for message, names in questions[:_QUESTIONS]:
            console.print(_labelled([("-", f"{wording.some(names)}: {message}")]))


def _print_judgements(report: Report, console: Console) -> None:
    judged = [entry for entry in report.regions if entry.expected and entry.expected.judgement]
    if judged:
        console.print()
        console.print(_text("What came from the language model", "bold"))
    for entry in judged[:_ROWS]:
        claim = f"{wording.path(entry.region, 2)}: {wording.expectation(entry.expected)}"
        console.print(_labelled([("-", f"{claim}. {wording.judgement(entry)}")]))
    if len(judged) > _ROWS:
        console.print(_text(f"{len(judged) - _ROWS} more are in the JSON and HTML reports.", "dim"))


def _print_expectations(report: Report, console: Console) -> None:
    table = _table("call path", "expected growth", "source", "where")
    for entry in report.regions:
        expected, region = entry.expected, entry.region
        growth = _text(wording.expectation(expected), "bold yellow" if entry.hazard else "")
        if expected and region.kind == "mpi" and expected.calls:
            growth += _text(f"  (calls {expected.calls}, bytes {expected.bytes or 'unknown'})", "dim")
        if expected and expected.assumes:
            growth += _text(f"  if {' and '.join(expected.assumes)}", "dim")
        if entry.hazard:
            growth += _text("  hazard", "yellow")
        name = _text("  " * min(len(region.callpath) - 1, 12) + region.name)
        table.add_row(name, growth, _text(wording.source(expected)), _text(wording.place(region), "dim"))
    console.print(table)
    if report.holes:
        console.print()
        console.print(_text("What the code does not tell", "bold"))
    for hole in report.holes:
        count = f"{len(hole.regions)} call path{'s' * (len(hole.regions) != 1)}"
        guess = f"; the model says {hole.llm}" if hole.llm else ""
        where = f"{hole.file}:{hole.line} in {hole.function} ({count})"
        console.print(_labelled([("-", f"{where}: {hole.reason}{guess}")]))
