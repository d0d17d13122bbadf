"""A comparison as text and as Markdown."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from scalejudge.analyzer.comparison.result import STATUSES, BlamedLine, Change, Comparison
from scalejudge.analyzer.comparison.version import VersionRegion
from scalejudge.analyzer.data import places
from scalejudge.analyzer.report import markdown
from scalejudge.analyzer.support import phrases

_SHOWN = 20


def verdict(comparison: Comparison) -> str:
    regressions, undecided = comparison.count("regression"), comparison.count("undecided")
    rest = f"{phrases.counted(undecided, 'change')} cannot be decided"
    if regressions:
        found = phrases.counted(regressions, "regression")
        return f"{found}, and {rest}." if undecided else f"{found}."
    return f"No regression was found, but {rest}." if undecided else "No regression was found."


@dataclass(frozen=True)
class _Item:
    """The changes of one status in one region."""

    status: str
    path: str
    sentences: list[str]
    lines: list[BlamedLine]


def _items(comparison: Comparison) -> list[_Item]:
    grouped: dict[tuple[str, VersionRegion], list[Change]] = {}
    for change in comparison.changes:
        grouped.setdefault((change.status, change.node), []).append(change)
    limits = [
        _Item(
            {"new": "a new limit", "earlier": "a limit that breaks earlier", "gone": "a limit that is gone"}[
                each["status"]
            ],
            " > ".join(each["callpath"][-3:]),
            [f"{each['file']}:{each['line']}: {each['message']}" if each["file"] else each["message"]],
            [],
        )
        for each in comparison.limits
    ]
    return limits + [
        _Item(
            status,
            places.path(node.region, 3),
            list(dict.fromkeys(sentence for change in changes for sentence in _sentences(change))),
            list(dict.fromkeys(line for change in changes for line in change.lines)),
        )
        for (status, node), changes in list(grouped.items())[:_SHOWN]
    ]


def _sentences(change: Change) -> Iterator[str]:
    yield change.message
    if callees := [f"{name} (now {growth})" for name, growth in change.callees.items()]:
        yield f"With it, through the number of calls alone: {phrases.some(callees, 5)}."
    if opinion := change.opinion:
        votes = f"{opinion.votes} of {opinion.samples} samples"
        yield f'The language model\'s opinion: {opinion.answer} ({votes}). It says: "{opinion.reason}"'


def _footer(comparison: Comparison) -> Iterator[str]:
    counts = {status: count for status in STATUSES if (count := comparison.count(status))}
    if (more := sum(counts.values()) - _SHOWN) > 0:
        yield f"{more} more are in the JSON. In all: {', '.join(f'{n} {s}' for s, n in counts.items())}."
    for what in ("edited", "added", "removed"):
        if names := [phrases.short(f.name) for f in comparison.functions if f.change == what]:
            yield f"{what.capitalize()}: {', '.join(dict.fromkeys(names))}."
    if comparison.renamed:
        yield f"Renamed: {phrases.some([f'{old} to {new}' for new, old in comparison.renamed.items()], 5)}."
    regions = ", ".join(f"{count} {what}" for what, count in comparison.regions.items() if count)
    yield f"Compared {comparison.scope}. Regions: {regions}."


def as_text(comparison: Comparison) -> str:
    lines = [f"{comparison.old} -> {comparison.new}: {verdict(comparison)}", ""]
    for number, item in enumerate(_items(comparison), 1):
        lines += [f"{number}. {item.status}: {item.path}", *(f"   {sentence}" for sentence in item.sentences)]
        lines += [*(f"   {line.file}:{line.line}  {line.text}".rstrip() for line in item.lines), ""]
    return "".join(phrases.printable(phrases.nearby(line)) + "\n" for line in [*lines, *_footer(comparison)])


def as_markdown(comparison: Comparison) -> str:
    code, text = markdown.code, markdown.text
    paragraphs = [
        f"## Scaling, from {code(comparison.old)} to {code(comparison.new)}",
        f"**{verdict(comparison)}**",
    ]
    for number, item in enumerate(_items(comparison), 1):
        places = (f"- {code(f'{line.file}:{line.line}')} {code(line.text)}".rstrip() for line in item.lines)
        paragraphs.append(f"**{number}\\. {item.status}:** {code(item.path)}")
        paragraphs += [*map(text, item.sentences), "\n".join(places)]
    paragraphs += [*markdown.bullets("Warnings", comparison.warnings), *map(text, _footer(comparison))]
    return "\n\n".join(filter(None, paragraphs)) + "\n"
