"""The result of an analysis, and its three forms: terminal, JSON and HTML."""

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


def render_html(report: Report) -> str:
    """One page that needs no other file."""
    from scalejudge.analyzer.report import page

    return page.render(report)
