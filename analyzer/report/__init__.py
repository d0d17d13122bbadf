"""All rendering: terminal, HTML, Markdown, JUnit XML and SARIF. Nothing here makes or groups findings."""

from scalejudge.analyzer.data.report import Report

__all__ = ["print_report", "render_html"]


def print_report(report: Report, source: bool = True) -> None:
    """Writes the report to standard output, without its warnings. With `source`, it quotes code."""
    from scalejudge.analyzer.report import terminal

    terminal.print_report(report, source)


def render_html(report: Report, source: bool = True, name: str | None = None) -> str:
    """One page that needs no other file. With `source`, it quotes the lines of the code that it speaks of."""
    from scalejudge.analyzer.report.web import scaling

    return scaling.render(report, source, name)
