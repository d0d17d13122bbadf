"""The first screen, which the terminal, the page and Markdown each lay out in their own way."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

from scalejudge.analyzer.data.failures import FailedRun
from scalejudge.analyzer.data.limits import Limit
from scalejudge.analyzer.data.report import Report
from scalejudge.analyzer.data.sources import Sources
from scalejudge.analyzer.report import wording
from scalejudge.analyzer.report.headlines import Headline, headlines
from scalejudge.analyzer.support import phrases

FAILURES, LIMITS, FINDINGS = "Runs that failed", "Where this code breaks", "What stops this code from scaling"
UNDECIDED, NOTES = "What the runs cannot decide", "Notes"
_PROVED = "Proved from the code, with no run."
_FAILED_AS = {"crash": "a run crashed", "timeout": "a run did not end"}
_LINES_OF_A_STATEMENT, _WIDEST = 4, 160


class Card(NamedTuple):
    """A limit or a finding."""

    kind: str  # "limit", "hazard" or a verdict
    title: str
    where: str
    path: str
    source: str
    why: str
    cost: str
    sure: str
    advice: str

    @property
    def prose(self) -> list[tuple[str, str]]:
        rows = [("Why", self.why), ("Cost", self.cost), ("How sure", self.sure), ("Try", self.advice)]
        return [row for row in rows if row[1]]


def _of_failed_runs(runs: list[FailedRun]) -> Card:
    first, others = runs[0], [phrases.point(run.point) for run in runs[1:]]
    why = f"{first.cause[0].upper()}{first.cause[1:]}."
    return Card(
        "limit",
        f"{_FAILED_AS.get(first.kind, 'a run failed')} at {phrases.point(first.point)}",
        first.log or "",
        "the run's output" if first.log else "",
        "",
        f"{why} Also at {phrases.some(others)}." if others else why,
        "",
        "It happened. It may be a fault that larger runs have too, and no prediction below allows for it.",
        "Mend it, and study the new build. If these values need not work, rule them out with --where.",
    )


class Screen:
    def __init__(self, report: Report, source: bool) -> None:
        self._report = report
        self._sources = Sources(report.program) if source and report.program else None

    @cached_property
    def headlines(self) -> list[Headline]:
        return headlines(self._report)

    @cached_property
    def failures(self) -> list[Card]:
        """Runs that failed alike share a card, which stands on the smallest."""
        alike: dict[str, list[FailedRun]] = {}
        for run in sorted(self._report.failed_runs, key=lambda run: tuple(run.point.values())):
            alike.setdefault(run.kind if run.kind == "timeout" else run.cause, []).append(run)
        return list(map(_of_failed_runs, alike.values()))

    @cached_property
    def limits(self) -> list[Card]:
        return list(map(self.of_limit, self._report.limits))

    @cached_property
    def findings(self) -> list[Card]:
        return [self.of_headline(headline) for headline in self.headlines if headline.is_notable]

    def lesser_hazards(self, shown: int | None = None) -> list[Headline]:
        """Those that get no card, where only the first `shown` findings do."""
        later = [each for each in self.headlines if each.is_notable][shown:] if shown else []
        return [each for each in later if each.kind == "hazard"] + [
            each for each in self.headlines if not each.is_notable
        ]

    def of_limit(self, limit: Limit) -> Card:
        each, why = limit.obligation, limit.sentence if limit.first_p else limit.claim
        where = f"{each.file}:{each.line}"
        return Card(
            "limit",
            f"{limit.kind} in {phrases.short(each.function)}",
            where,
            " > ".join(map(phrases.short, each.callpath)),
            self._statement(where),
            why[0].upper() + why[1:],
            "",
            each.certainty or _PROVED,
            limit.remedy,
        )

    def of_headline(self, headline: Headline) -> Card:
        return Card(
            headline.kind,
            headline.title,
            headline.where,
            headline.path,
            self._statement(headline.where),
            " ".join(headline.why),
            headline.cost,
            f"{headline.sure} {wording.judgement(headline.entry)}".strip(),
            headline.advice,
        )

    def _statement(self, where: str) -> str:
        """That line of the source, with the lines that close its brackets."""
        file, _, line = where.rpartition(":")
        if self._sources is None or not line.isdecimal():
            return ""
        text = ""
        for part in self._sources.lines(file)[int(line) :][:_LINES_OF_A_STATEMENT]:
            text = f"{text.removesuffix('&')} {part.strip()}"
            if text.count("(") <= text.count(")"):
                break
        return phrases.one_line(text, _WIDEST)
