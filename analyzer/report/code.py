"""What the code alone says, as plain text for every form of the report."""

from __future__ import annotations

import os
from collections import Counter

from scalejudge.analyzer.data.regions import Hole, KnownSize, OverRanks
from scalejudge.analyzer.data.report import Report
from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.support.phrases import counted, is_made_up, short, some

OVER_RANKS = "What grows with the number of ranks"
NONE_OVER_RANKS = "No loop, allocation or message was found whose size follows that of a communicator."
UNPROVED = "What the code does not tell"


def size(entry: OverRanks) -> str:
    return entry.expr or "rises with p"


def size_text(size: KnownSize) -> str:
    return f"{size.name} as {size.expr} ({os.path.basename(size.file)}:{size.line})"


def recorded_sizes(report: Report, most: int) -> str | None:
    """Those that grow, the ones behind the most call paths first."""
    used = [size for entry in report.regions if entry.expected for size in entry.expected.sizes]
    first: dict[tuple[str, str], KnownSize] = {}
    for size in (size for size in used if formula.names(size.expr)):
        first.setdefault((size.name, size.expr), size)
    uses = Counter((size.name, size.expr) for size in used)
    listed = [size_text(first[key]) for key in sorted(first, key=lambda key: -uses[key])]
    return f"Derived expectations rest on these recorded sizes: {some(listed, most)}." if listed else None


def causes(report: Report) -> list[str]:
    """Why proof stops, once for each cause; that with the most work behind it first."""
    listed = {entry.region.id for entry in report.regions}
    by_reason: dict[str, list[Hole]] = {}
    for hole in report.holes:
        if not listed.isdisjoint(hole.regions):
            by_reason.setdefault(hole.reason, []).append(hole)
    found, refuted = [], {each.name for each in report.quantities if each.borne_out is False}
    for reason, (first, *others) in by_reason.items():
        paths = listed.intersection(region for hole in (first, *others) for region in hole.regions)
        where = f"{first.file}:{first.line} in {short(first.function)}"
        if first.quantity and not is_made_up(first.quantity):
            where += f", the size {first.quantity}"
        if others:
            where += f", and {counted(len(others), 'other place')}"
        is_unanimous = first.llm and all(each.llm == first.llm for each in others)
        guess = f"; the model says {first.llm}" if is_unanimous else ""
        if guess and first.quantity in refuted:
            guess += ", but the counts do not"
        found.append(f"{where} ({counted(len(paths), 'call path')}): {reason}{guess}")
    return found
