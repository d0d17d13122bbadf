"""The report as Markdown, short enough for a comment on a merge request."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from scalejudge.analyzer.data import places
from scalejudge.analyzer.data.report import Report
from scalejudge.analyzer.report import limits, wording
from scalejudge.analyzer.report.code import UNPROVED, causes
from scalejudge.analyzer.report.headlines import ALSO_GROWS, also_growing, headlines
from scalejudge.analyzer.support import phrases, units

_HEADLINES, _ROWS, _NOTES, _LONGEST = 8, 15, 6, 600
# Words that Markdown reads as markup, or a forge as a mention, a link or an emoji.
_SPECIAL = re.compile(r"[\\`*_\[\]<>&|~$@#!^{}]|://|www\.|:[\w+-]+:|%[\w\"]")


def _line(content: str) -> str:
    line = " ".join(phrases.printable(phrases.nearby(content)).split())
    return line if len(line) <= _LONGEST else line[: _LONGEST - 3] + "..."


def code(content: str) -> str:
    line = _line(content)
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    padding = " " * ("`" in line)
    return line and f"{fence}{padding}{line}{padding}{fence}"


def text(content: str) -> str:
    """Special words become code, the one place where no forge reads anything into them."""

    def word(found: re.Match[str]) -> str:
        bare = found[0].rstrip(".,;:") or found[0]
        return code(bare) + found[0][len(bare) :] if _SPECIAL.search(found[0]) else found[0]

    line = re.sub(r"\S+", word, _line(content))
    return re.sub(r"^(\d+(?=[.)])|(?=[-+=]))", r"\1\\", line)  # which would start a list or a rule


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The cells are Markdown already."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def bullets(title: str, notes: Sequence[str]) -> Iterator[str]:
    if notes:
        more = [f"and {len(notes) - _NOTES} more"] * (len(notes) > _NOTES)
        yield f"**{title}**"
        yield "\n".join(f"- {text(note)}" for note in [*notes[:_NOTES], *more])


def folded(summary: str, body: str) -> str:
    """`summary` is our own text."""
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def findings(report: Report, most: int = _HEADLINES) -> Iterator[str]:
    """Paragraphs."""
    for limit in report.limits[:most]:
        told = limits.told(limit)
        yield f"**Breaks: {text(told.title)}**"
        said = {"Why": told.why, "How sure": told.sure, "Try": told.advice}
        where = f"- Where: {code(told.where)} ({code(told.path)})"
        yield "\n".join([where, *(f"- {name}: {text(value)}" for name, value in said.items())])
    if len(report.limits) > most:
        yield f"{len(report.limits) - most} more limits are in the HTML report."
    every = headlines(report)
    found = [headline for headline in every if headline.is_notable]
    for number, headline in enumerate(found[:most], 1):
        rows = {
            "Where": " ".join(filter(None, [code(headline.where), f"({code(headline.path)})"])),
            "Why": text(" ".join(headline.why)),
            "Cost": text(headline.cost),
            "How sure": text(f"{headline.sure} {wording.judgement(headline.entry)}"),
            "Try": text(headline.advice),
        }
        yield f"**{number}\\. {text(headline.title)}**"
        yield "\n".join(f"- {name}: {value}" for name, value in rows.items() if value)
    if len(found) > most:
        yield f"{len(found) - most} more are in the HTML report."
    if not found:
        yield wording.all_clear(report)
    if others := also_growing([headline for headline in every if not headline.is_notable]):
        rows_of_others = [[text(what), text(how), code(where)] for what, how, where in others]
        yield folded(f"{ALSO_GROWS} ({len(others)})", table(["what", "as", "where"], rows_of_others))


def render(report: Report) -> str:
    paragraphs = [
        "## What stops this code from scaling",
        text(wording.target(report)) + ".",
        *findings(report),
    ]
    paragraphs += [text(f"{name}: {value}.") for name, value in wording.totals(report)]
    paragraphs += map(text, wording.refusals(report))
    questions = [f"{phrases.some(names)}: {message}" for message, names in wording.open_questions(report)]
    paragraphs += bullets("What the runs cannot decide", questions)
    paragraphs += bullets(UNPROVED, causes(report))
    judged = [
        f"{places.path(entry.region, 2)}: {wording.expectation(entry.expected)}. {said}"
        for entry in report.regions
        if (said := wording.judgement(entry))
    ]
    paragraphs += bullets("What came from the language model", judged)
    paragraphs += bullets("Warnings", report.warnings)
    rows = [
        [
            code(places.path(entry.region, 2)),
            units.amount(entry.prediction.value, report.metric) if entry.prediction else "unknown",
            wording.interval(entry.prediction, report.metric) if entry.prediction else "",
            "" if entry.share is None else f"{entry.share:.0%}",
            wording.label(entry),
        ]
        for entry in report.regions[:_ROWS]
    ]
    header = ["region", text(wording.metric_name(report)), "90% interval", "share", "verdict"]
    summary = f"The dearest of {phrases.counted(len(report.regions), 'region')} ({wording.tally(report)})"
    return "\n\n".join([*paragraphs, folded(summary, table(header, rows))]) + "\n"
