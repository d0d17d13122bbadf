"""The report as Markdown, short enough for a comment on a merge request."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from scalejudge.analyzer.data import places
from scalejudge.analyzer.data.report import Report
from scalejudge.analyzer.report import wording
from scalejudge.analyzer.report.code import UNPROVED, causes
from scalejudge.analyzer.report.headlines import ALSO_GROWS, also_growing
from scalejudge.analyzer.report.screen import FINDINGS, NOTES, UNDECIDED, Card, Screen
from scalejudge.analyzer.support import phrases, units

_CARDS, _ROWS, _NOTES, _LONGEST = 8, 15, 6, 600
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


def _card(label: str, card: Card) -> Iterator[str]:
    rows = [("Where", f"{code(card.where)} ({code(card.path)})".strip()), ("Code", code(card.source))]
    rows += [(name, text(content)) for name, content in card.prose]
    yield f"**{label} {text(card.title)}**"
    yield "\n".join(f"- {name}: {value}" for name, value in rows if value)


def findings(report: Report, source: bool, most: int = _CARDS) -> Iterator[str]:
    """Paragraphs."""
    screen = Screen(report, source)
    for card in screen.failures[:most]:
        yield from _card("Failed:", card)
    for card in screen.limits[:most]:
        yield from _card("Breaks:", card)
    if len(screen.limits) > most:
        yield f"{len(screen.limits) - most} more limits are in the HTML report."
    for number, card in enumerate(screen.findings[:most], 1):
        yield from _card(f"{number}\\.", card)
    if len(screen.findings) > most:
        yield f"{len(screen.findings) - most} more are in the HTML report."
    if not screen.findings:
        yield wording.all_clear(report)
    if others := also_growing(screen.lesser_hazards()):
        rows = [[*map(text, cells), code(where)] for *cells, where in others]
        yield folded(f"{ALSO_GROWS[0]} ({len(others)})", table(["what", *ALSO_GROWS[1:]], rows))


def render(report: Report, source: bool = True) -> str:
    paragraphs = [
        f"## {FINDINGS}",
        text(f"{wording.target(report)}. {wording.ending(report)}"),
        *findings(report, source),
    ]
    paragraphs += [text(f"{name}: {value}.") for name, value in wording.totals(report)]
    questions = [f"{message} In {phrases.some(names)}." for message, names in wording.open_questions(report)]
    paragraphs += bullets(UNDECIDED, questions)
    paragraphs += map(text, wording.refusals(report))
    paragraphs += bullets(UNPROVED, causes(report))
    judged = [
        f"{places.path(entry.region, 2)}: {wording.expectation(entry.expected)}. {said}"
        for entry in report.regions
        if (said := wording.judgement(entry))
    ]
    paragraphs += bullets("What came from the language model", judged)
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
    return (
        "\n\n".join([*paragraphs, folded(summary, table(header, rows)), *bullets(NOTES, report.warnings)])
        + "\n"
    )
