"""The result of an analysis, and its forms: terminal, JSON, HTML, Markdown and JUnit XML."""

from scalejudge.analyzer.report.result import (
    VERDICTS,
    Finding,
    RegionReport,
    Report,
    Total,
    expectation_report,
)

__all__ = [
    "VERDICTS",
    "Finding",
    "RegionReport",
    "Report",
    "Total",
    "expectation_report",
    "print_report",
    "render_html",
]


def print_report(report: Report) -> None:
    """Writes the report to standard output, without its warnings."""
    from scalejudge.analyzer.report import terminal

    terminal.print_report(report)


def render_html(report: Report, source: bool = True, name: str | None = None) -> str:
    """One page that needs no other file. With `source`, it quotes the lines of the code that it speaks of."""
    from scalejudge.analyzer.report.web import scaling

    return scaling.render(report, source, name)
