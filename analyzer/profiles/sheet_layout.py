"""Finds the header and the values among a sheet's rows, past titles, notes and tables that are stacked."""

from __future__ import annotations

import re
from functools import lru_cache

from scalejudge.analyzer.profiles.numbers import SECONDS, is_number
from scalejudge.analyzer.profiles.table import MeasurementTable

REGION = re.compile(r"(region|call_?path|function|kernel|routine|phase|path|name)s?(_?name)?")
BOOKKEEPING = re.compile(
    r"|#|no|id|index|row|unnamed_?\d*|r|rep|repeat|repetition|run|trial|sample|(run|job)_?id|seed"
)
_ASSIGNMENT = re.compile(r"\b([A-Za-z]\w*) *[=:] *(\d[\d.]*(?:e\+?\d+)?)(?![\w:/-])")
_NAMES_A_REPETITION = re.compile(r"(?i)#? *(run|rep|repeat|repetition|trial|sample)\W*\d+\W*")

Row = tuple[int, list[str]]  # line, cells


@lru_cache(maxsize=1024)
def key_of(header: str) -> str:
    return re.sub(r"[\s:.-]+", "_", header.strip().lower().rstrip("*")).strip("_")


def _header_position(rows: list[Row], table: MeasurementTable) -> int:
    """The last row of names before the first row of numbers that it is wide enough for."""
    position = None
    for index, (_, cells) in enumerate(rows):
        numbers, filled = sum(map(is_number, cells)), sum(map(bool, cells))
        if not numbers and filled > 1 and not _is_units(cells):
            position = index
        elif (
            numbers > 1
            and position is not None
            and 2 * sum(map(bool, rows[position][1])) > filled
            and not _is_comment(cells, rows[position][1])
        ):
            return position
    if any(sum(map(is_number, cells)) > 1 for _, cells in rows):
        raise table.error(rows[0][0], "the columns have no names; add a header such as region,p,time")
    if len(rows) == 1 and len(rows[0][1]) > 1:
        raise table.error(rows[0][0], "no measurements follow this header")
    raise table.error(0, "holds no measurements in a known format (Extra-P text, JSON, CSV or a profile)")


def _is_comment(cells: list[str], header: list[str]) -> bool:
    """Under a heading such as `run`, #1 is a number."""
    is_numbering = BOOKKEEPING.fullmatch(key_of(header[0])) and re.fullmatch(r"# ?\d+", cells[0])
    return cells[0].startswith("#") and not is_numbering


def _title(cells: list[str]) -> str | None:
    filled = list(filter(None, cells))
    is_text = len(filled) == 1 and not is_number(filled[0])
    is_comment = cells[0].startswith("#") and not any(map(is_number, cells[1:]))
    return " ".join(filled) if is_text or is_comment or all(map(_ASSIGNMENT.fullmatch, filled)) else None


def split(rows: list[Row], table: MeasurementTable) -> tuple[int, list[str], list[Row]]:
    """The header's line, its names, and the rows of values. Notes and repeated headers go."""
    position = _header_position(rows, table)
    title = (_title(rows[position - 1][1]) if position else None) or ""
    (line, names), rows = rows[position], rows[position + 1 :]
    header, repeated = [names[0].lstrip("# "), *names[1:]], [key_of(name) for name in names]
    if _is_units(rows[0][1]):
        for column, unit in enumerate(rows.pop(0)[1][: len(header)]):
            header[column] += f" ({unit.strip('()[]')})" if unit.strip("()[]") in SECONDS else ""
    sections: dict[str, list[Row]] = {}
    commented = []
    for number, cells in rows:
        if key_of(cells[0]) == repeated[0] and [key_of(cell) for cell in cells] == repeated:
            continue
        if not is_number(cells[0]) and (found := _title(cells)):
            title = found
        elif _is_comment(cells, names):
            if len(cells) == len(header):
                commented.append(number)
        elif any(cells[len(header) :]):
            cause = f"{len(cells)} cells, but the header has {len(header)}"
            raise table.error(number, f"{cause}; quote a cell that holds the separator")
        else:
            sections.setdefault(title, []).append((number, (cells + [""] * len(header))[: len(header)]))
    if commented:
        more = f" and {len(commented) - 1} more" if len(commented) > 1 else ""
        table.warnings.append(
            f"{table.where(commented[0])}: left out this row{more} as a comment; if the # is part of a name,"
            " put ' before it"
        )
    added = _columns_from_titles(sections, header, table)
    body = [
        (number, [*added[title].values(), *cells]) for title in sections for number, cells in sections[title]
    ]
    return line, [*next(iter(added.values()), ()), *header], sorted(body)


def _share_points(sections: dict[str, list[Row]], width: int, has_regions: bool) -> bool:
    """Whether rows under different titles would be pooled as repetitions."""
    # The last column is a measurement. A row is known by its first cell, or with regions by its first two.
    leading = min(2 if has_regions else 1, width - 1)
    places = [{tuple(cells[:leading]) for _, cells in rows} for rows in sections.values()]
    return sum(map(len, places)) > len(set().union(*places))


def _columns_from_titles(
    sections: dict[str, list[Row]], header: list[str], table: MeasurementTable
) -> dict[str, dict[str, str]]:
    """Tables under titles such as `n = 100`, or under regions' names, are not repetitions of each other."""
    nothing: dict[str, dict[str, str]] = {title: {} for title in sections}
    if len(sections) < 2 or all(map(_NAMES_A_REPETITION.fullmatch, sections)):
        return nothing
    keys = list(map(key_of, header))
    assigned = {
        title: {name: value for name, value in sorted(_ASSIGNMENT.findall(title)) if key_of(name) not in keys}
        for title in sections
    }
    first = next(iter(assigned.values()))
    are_alike = all(each.keys() == first.keys() for each in assigned.values())
    if are_alike and len({tuple(each.values()) for each in assigned.values()}) == len(sections):
        return assigned
    has_regions = any(map(REGION.fullmatch, keys))
    if not _share_points(sections, len(header), has_regions):
        return nothing
    (one, _), (other, rows) = list(sections.items())[:2]
    where, titles = rows[0][0], f"{one or 'no title'!r} and {other!r}"
    if any(not title or title.startswith("#") for title in sections):
        table.warnings.append(f"{table.where(where)}: the rows under {titles} are taken as repetitions")
        return nothing
    if has_regions or any(assigned.values()):
        raise table.error(
            where, f"the tables under {titles} repeat points; add a column for what tells them apart"
        )
    table.warnings.append(
        f"{table.where(where)}: took the titles, such as {other!r}, for the names of regions"
    )
    return {title: {"region": title} for title in sections}


def _is_units(cells: list[str]) -> bool:
    bare = [cell.strip("()[]") for cell in cells]
    return any(cell in SECONDS for cell in bare) and all(
        cell in (*SECONDS, "", "-", "unit", "count") for cell in bare
    )
