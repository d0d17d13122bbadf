"""The report as Markdown, short enough for a comment on a merge request."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from scalejudge.analyzer.data import places
from scalejudge.analyzer.data.findings import Finding, Section
from scalejudge.analyzer.data.report import Report
from scalejudge.analyzer.report import curve, wording
from scalejudge.analyzer.report.code import UNPROVED, causes
from scalejudge.analyzer.report.screen import (
    GROWTH_COLUMNS,
    HEADINGS,
    WARNINGS,
    Screen,
    call_path,
    growth_cells,
    in_a_line,
    title,
)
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
    padding = " " if "`" in line else ""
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


def bullets(heading: str, notes: Sequence[str]) -> Iterator[str]:
    if notes:
        more = [f"and {len(notes) - _NOTES} more"] if len(notes) > _NOTES else []
        yield f"**{heading}**"
        yield "\n".join(f"- {text(note)}" for note in [*notes[:_NOTES], *more])


def folded(summary: str, body: str) -> str:
    """`summary` is our own text."""
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def _card(label: str, finding: Finding, screen: Screen) -> Iterator[str]:
    path = f"({code(call_path(finding))})" if finding.callpath else None
    rows = [
        ("Where", phrases.joined(code(str(finding.site)), path)),
        ("Code", code(screen.statement(finding.site))),
    ]
    rows += [(name, text(content)) for name, content in screen.prose(finding)]
    yield f"**{label} {text(title(finding))}**"
    yield "\n".join(f"- {name}: {value}" for name, value in rows if value)


def findings(report: Report, source: bool, most: int = _CARDS) -> Iterator[str]:
    """Paragraphs."""
    screen, slowing = Screen(report, source), report.section(Section.SLOWS)
    for finding in report.limits[:most]:
        yield from _card("Breaks:", finding, screen)
    if len(report.limits) > most:
        yield f"{len(report.limits) - most} more limits are in the HTML report."
    if scaling := report.scaling:
        yield f"**{curve.HEADING}.** {text(phrases.joined(curve.sentence(scaling), curve.caveats(scaling)))}"
        yield table(curve.columns(scaling), map(curve.cells, curve.telling_rows(scaling)))
    if lines := curve.explained(report):
        yield "\n".join(f"- {label}: {text(content)}" for label, content in lines)
    for number, finding in enumerate(slowing[:most], 1):
        yield from _card(f"{number}\\.", finding, screen)
    if len(slowing) > most:
        yield f"{len(slowing) - most} more are in the HTML report."
    if not slowing:
        yield wording.all_clear(report)
    if growing := report.section(Section.ALSO_GROWS):
        rows = [[*map(text, cells), code(where)] for *cells, where in map(growth_cells, growing)]
        yield folded(f"{GROWTH_COLUMNS[0]} ({len(rows)})", table(["what", *GROWTH_COLUMNS[1:]], rows))
    yield from bullets(HEADINGS[Section.NOTES], list(map(in_a_line, report.section(Section.NOTES))))


def render(report: Report, source: bool = True) -> str:
    paragraphs = [
        f"## {HEADINGS[Section.SLOWS]}",
        text(f"{wording.target(report)}. {wording.ending(report)}"),
        *findings(report, source),
    ]
    paragraphs += [text(f"{name}: {value}.") for name, value in wording.totals(report)]
    screen, undecided = Screen(report, source), report.section(Section.UNDECIDED)
    questions = [f"{each.message} In {phrases.some(screen.region_names(each))}." for each in undecided]
    paragraphs += bullets(HEADINGS[Section.UNDECIDED], questions)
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
    summary = (
        f"The most expensive of {phrases.counted(len(report.regions), 'region')} ({wording.tally(report)})"
    )
    return (
        "\n\n".join([*paragraphs, folded(summary, table(header, rows)), *bullets(WARNINGS, report.warnings)])
        + "\n"
    )
