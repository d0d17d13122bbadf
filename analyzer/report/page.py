"""The report as one HTML file."""

from __future__ import annotations

from importlib import resources

import jinja2

from scalejudge.analyzer.report import wording
from scalejudge.analyzer.report.result import Report


def render(report: Report) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    source = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    return environment.from_string(source).render(report=report, say=wording)
