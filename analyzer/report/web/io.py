"""The I/O report as a page."""

from __future__ import annotations

from collections.abc import Sequence

from scalejudge.analyzer.data.io_report import LogReport
from scalejudge.analyzer.report.web import render_page
from scalejudge.analyzer.support.units import percent


def render(reports: Sequence[LogReport], refused: Sequence[tuple[str, str]]) -> str:
    """`refused` holds each log that could not be read, with the cause."""
    return render_page(__package__, "io.html", reports=reports, refused=refused, percent=percent)
