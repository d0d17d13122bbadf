"""What joins a batch's reports: a page, Markdown and JUnit XML."""

from __future__ import annotations

from scalejudge.analyzer.batch.judging import Result
from scalejudge.analyzer.report import junit, markdown
from scalejudge.analyzer.report.web import render_page
from scalejudge.analyzer.support import phrases


def tally(outcomes: list[Result]) -> str:
    counts = {
        "with findings": sum(bool(outcome.findings) for outcome in outcomes),
        "tripped a gate": sum(bool(outcome.tripped) for outcome in outcomes),
        "failed or incomplete": sum(bool(outcome.fault) for outcome in outcomes),
    }
    parts = [f"{count} {what}" for what, count in counts.items() if count]
    return f"{phrases.counted(len(outcomes), 'experiment')}: {', '.join(parts) or 'no finding'}."


def page(outcomes: list[Result]) -> str:
    return render_page("scalejudge.analyzer.batch", "index.html", outcomes=outcomes, tally=tally(outcomes))


def as_markdown(outcomes: list[Result]) -> str:
    def result(outcome: Result) -> str:
        more = f" (and {len(outcome.findings) - 1} more)" if outcome.findings[1:] else ""
        said = outcome.findings[0].title + more if outcome.findings else outcome.summary
        return "; ".join(filter(None, [outcome.fault, said]))

    rows = [
        [markdown.text(cell) for cell in (o.entry.name, o.status, result(o), o.whole_run)] for o in outcomes
    ]
    table = markdown.table(["experiment", "status", "first finding", "whole run"], rows)
    paragraphs = ["## Scaling", tally(outcomes), table]
    for outcome in (outcome for outcome in outcomes if outcome.markdown):
        paragraphs += [
            f"### {markdown.text(outcome.entry.name)}",
            markdown.text(outcome.scope),
            outcome.markdown,
        ]
    return "\n\n".join(paragraphs) + "\n"


def as_junit(outcomes: list[Result]) -> str:
    suites = [outcome.suite for outcome in outcomes if outcome.suite is not None]
    return junit.render(suites + [junit.broken_suite(o.entry.name, o.fault) for o in outcomes if o.fault])
