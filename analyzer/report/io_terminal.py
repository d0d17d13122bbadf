"""An I/O report in a terminal."""

from __future__ import annotations

from collections.abc import Sequence

from rich.console import Console

from scalejudge.analyzer.data.io_report import IoFinding, LogReport
from scalejudge.analyzer.report.console import labelled, plain, printing
from scalejudge.analyzer.support.units import percent

_FILES = 3


def print_logs(reports: Sequence[LogReport]) -> None:
    with printing() as console:
        for position, report in enumerate(reports):
            if position:
                console.print()
            _print_log(report, console)


def _files(finding: IoFinding) -> str:
    rest = finding.file_count - _FILES
    names = ", ".join(file.name for file in finding.files[:_FILES])
    return f"{names} and {rest:,} more" if rest > 0 else names


def _print_log(report: LogReport, console: Console) -> None:
    console.print(plain(report.path, "bold"))
    console.print(plain(f"{report.overview} The data are incomplete." if report.partial else report.overview))
    if report.modules and not report.findings:
        console.print(
            plain("No finding: nothing that is checked for takes a notable part of the I/O.", "bold")
        )
    for number, finding in enumerate(report.findings, 1):
        console.print()
        console.print(
            plain(f"{number}. {finding.label}: {percent(finding.share)} of the I/O time", "bold yellow")
        )
        rows = [("why", finding.message), ("files", _files(finding)), ("try", finding.remedy)]
        if report.diagnosis and (point := report.diagnosis.points[finding.label]).by_model:
            rows.append(("model", point.cited))
        console.print(labelled(rows, indent=3))
    if report.modules:
        console.print()
        console.print(labelled([(summary.module, " ".join(summary.sentences)) for summary in report.modules]))
    if report.diagnosis:
        console.print()
        console.print(plain(f"From the language model ({report.diagnosis.model})", "bold"))
        console.print(plain(report.diagnosis.account))
        console.print(
            labelled([(f"[{id_}]", note.reference) for id_, note in report.diagnosis.notes.items()])
        )
