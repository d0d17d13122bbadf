"""CSV and its relatives: a column for each metric, or `metric` and `value` columns."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice

from scalejudge.analyzer.data.metrics import names_ranks, names_size, role_of
from scalejudge.analyzer.profiles.numbers import MISSING, SECONDS, decimal_mark, is_number, parse_number
from scalejudge.analyzer.profiles.table import DEFAULT_METRIC, Table

_DELIMITERS = ("\t", ";", ",", "|", " ")
_REGION = re.compile(r"(region|call_?path|function|kernel|routine|phase|path|name)s?(_?name)?")
_BOOKKEEPING = re.compile(
    r"|#|no|id|index|row|unnamed_?\d*|r|rep|repeat|repetition|run|trial|sample|(run|job)_?id|seed"
)
_REPEATED = re.compile(r"(?:time|t|run|rep|trial|value)_?\d+")
_MEASURED = re.compile(r".*(time|energy|power|memory|flop|bandwidth|bytes|cycles|misses|papi|latency).*")
_DERIVED = re.compile(r".*(speed_?up|efficiency|std|stdev|deviation|variance|percent).*")
_SIZES_OF_TIME = re.compile(r".*time_?steps?")
_SUMMARY = re.compile(r"(grand |sub ?)?(totals?|sum|summe|gesamt|mean|average)\b.*", re.I)
_UNIT = re.compile(rf"(.+?)(?:\s*[(\[]\s*(?:in )?({'|'.join(SECONDS)})\s*[)\]]|[_ /]({'|'.join(SECONDS)}))")
_FORMULA_GUARD = re.compile(r"^'(?='*[=+\-@#])")

_YES = ("1", "true", "yes")

_Row = tuple[int, list[str]]  # line, cells


@dataclass
class _Columns:
    region: int | None = None
    metric: int | None = None
    oversubscribed: int | None = None
    parameters: list[int] = field(default_factory=list)
    values: list[int] = field(default_factory=list)


@lru_cache(maxsize=1024)
def _key(header: str) -> str:
    return re.sub(r"[\s:.-]+", "_", header.strip().lower().rstrip("*")).strip("_")


def _rows(text: str, delimiter: str, table: Table, limit: int | None = None) -> list[_Row]:
    lines = (re.sub(r"^#\s+", "#", line.strip()) if delimiter == " " else line for line in io.StringIO(text))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = []
    try:
        for cells in islice(reader, limit):
            cells = [cell.strip() for cell in cells]
            if "".join(cells).strip("-=:+"):
                rows.append((reader.line_num, cells))
    except csv.Error as error:
        raise table.error(reader.line_num, f"cannot be read as CSV ({error})") from None
    return rows


def _delimiter(text: str, table: Table) -> str:
    """The one that cuts most lines into the same number of cells, with numbers among them."""

    def merit(delimiter: str) -> int:
        rows = [cells for _, cells in _rows(text[:65_000], delimiter, table, 200)]
        named = {len(cells) for cells in rows if sum(bool(c) and not is_number(c) for c in cells) > 1}
        widths = Counter(len(cells) for cells in rows if sum(map(is_number, cells)) > 1)
        return max((count * (1 + (width in named)) for width, count in widths.items()), default=0)

    return max(_DELIMITERS, key=lambda mark: (merit(mark), mark != " " and mark in text[:1000]))


def read_spreadsheet(text: str, table: Table) -> None:
    delimiter = _delimiter(text, table)
    rows = _rows(text, delimiter, table)
    header_line, header, body = _split(rows, table)
    columns = _classify(header, body, header_line, table)
    table.declare([_parameter_name(header[column]) for column in columns.parameters], header_line)
    numeric = columns.parameters + columns.values
    own = {column: decimal_mark(cells[column] for _, cells in body) for column in numeric}
    found = set(filter(None, own.values()))
    marks = {column: mark or (min(found) if len(found) == 1 else None) for column, mark in own.items()}
    if delimiter == ",":
        marks = {column: mark or "." for column, mark in marks.items()}
    for column in columns.parameters if delimiter == ";" else ():
        _refuse_unclear_dots(body, column, marks[column], table)

    def number(cells: list[str], column: int, line: int, unit: float | None = None) -> float:
        try:
            return parse_number(cells[column], marks[column], unit)
        except ValueError as error:
            raise table.error(line, f"column {header[column]!r}: {error}") from None

    region = metric = ""
    regions: set[str] = set()
    points: dict[tuple[str, ...], int] = {}
    for line, cells in body:
        # An empty cell under a name is a merged cell.
        region = _FORMULA_GUARD.sub("", cells[columns.region]) or region if columns.region is not None else ""
        metric = _FORMULA_GUARD.sub("", cells[columns.metric]) or metric if columns.metric is not None else ""
        given = tuple([cells[column] for column in columns.parameters])
        if given not in points and not all(map(is_number, given)):
            empty = all(cell.lower() in MISSING for cell in given)
            if empty or any(_SUMMARY.fullmatch(cell) for cell in cells):
                table.warnings.append(
                    f"{table.where(line)}: left out a row without {', '.join(table.parameters)}"
                )
                continue
        if line == body[-1][0] and _SUMMARY.fullmatch(region) and region not in regions:
            table.warnings.append(f"{table.where(line)}: left out the row {region!r}")
            continue
        regions.add(region)
        if given not in points:
            points[given] = table.point([number(cells, column, line) for column in columns.parameters], line)
        point = points[given]
        if columns.oversubscribed is not None and cells[columns.oversubscribed].lower() in _YES:
            table.oversubscribed.add(point)
        for column in columns.values:
            name, unit = _metric(metric or header[column])
            if cells[column] or name == DEFAULT_METRIC or len(columns.values) == 1:
                table.add(table.series(region, name, line), point, [number(cells, column, line, unit)], line)


def _refuse_unclear_dots(body: list[_Row], column: int, mark: str | None, table: Table) -> None:
    """Where semicolons separate, 1.000 is usually a thousand; nothing here proves it."""
    for line, cells in body if mark is None else ():
        if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", cell := cells[column]):
            raise table.error(
                line,
                f"{cell!r} could be {cell.replace('.', '')} or {float(cell):g}; write it as one of these",
            )


def _header_position(rows: list[_Row], table: Table) -> int:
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
            and cells[0][:1] != "#"
        ):
            return position
    if any(sum(map(is_number, cells)) > 1 for _, cells in rows):
        raise table.error(rows[0][0], "the columns have no names; add a header such as region,p,time")
    if len(rows) == 1 and len(rows[0][1]) > 1:
        raise table.error(rows[0][0], "no measurements follow this header")
    raise table.error(0, "holds no measurements in a known format (Extra-P text, JSON, CSV or a profile)")


def _split(rows: list[_Row], table: Table) -> tuple[int, list[str], list[_Row]]:
    """The header's line, its names, and the rows of values. Titles, notes and repeated headers go."""
    position = _header_position(rows, table)
    (line, names), rows = rows[position], rows[position + 1 :]
    header, repeated = [names[0].lstrip("# "), *names[1:]], [_key(name) for name in names]
    if _is_units(rows[0][1]):
        for column, unit in enumerate(rows.pop(0)[1][: len(header)]):
            header[column] += f" ({unit.strip('()[]')})" if unit.strip("()[]") in SECONDS else ""
    body = []
    for number, cells in rows:
        if cells[0].startswith("#") or (sum(map(bool, cells)) == 1 and not any(map(is_number, cells))):
            continue
        if _key(cells[0]) == repeated[0] and [_key(cell) for cell in cells] == repeated:
            continue
        if any(cells[len(header) :]):
            cause = f"{len(cells)} cells, but the header has {len(header)}"
            raise table.error(number, f"{cause}; quote a cell that holds the separator")
        body.append((number, cells + [""] * (len(header) - len(cells))))
    return line, header, body


def _is_units(cells: list[str]) -> bool:
    bare = [cell.strip("()[]") for cell in cells]
    return any(cell in SECONDS for cell in bare) and all(
        cell in (*SECONDS, "", "-", "unit", "count") for cell in bare
    )


def _parameter_name(header: str) -> str:
    return "p" if header == "P" else header


@lru_cache(maxsize=1024)
def _metric(header: str) -> tuple[str, float | None]:
    """The metric's name and, for a time, the seconds in its unit."""
    header = _FORMULA_GUARD.sub("", header)
    match = _UNIT.fullmatch(header.replace("\xb5", "\u03bc"))
    name, unit = (match[1], SECONDS[match[2] or match[3]]) if match else (header, 1.0)
    if _key(name) in ("value", "values", "t") or _REPEATED.fullmatch(_key(name)) or role_of(name) == "time":
        return DEFAULT_METRIC, unit
    return (name.lower() if role_of(name) else header), None


def _classify(header: list[str], body: list[_Row], line: int, table: Table) -> _Columns:
    columns, unknown, texts = _Columns(), [], []
    keys = [_key(name) for name in header]
    for column, key in enumerate(keys):
        cells = [cells[column] for _, cells in body if cells[column].lower() not in MISSING]
        if _REGION.fullmatch(key) and columns.region is None:
            columns.region = column
        elif key == "metric":
            columns.metric = column
        elif key == "oversubscribed":
            columns.oversubscribed = column
        elif not cells or _BOOKKEEPING.fullmatch(key) or _DERIVED.fullmatch(key):
            continue
        elif key == "rank" and "0" in cells:
            raise table.error(line, "the rows are by rank; give one row a run, with the slowest rank's value")
        elif names_ranks(key) or names_size(key) or _SIZES_OF_TIME.fullmatch(key):
            columns.parameters.append(column)
        elif _metric(header[column])[1] or role_of(key):
            columns.values.append(column)
        elif 2 * sum(map(is_number, cells[:200])) < len(cells[:200]):
            texts.append(column)
        elif _MEASURED.fullmatch(key) and "value" not in keys:
            columns.values.append(column)
        else:
            unknown.append(column)
    if columns.region is None and texts and texts[0] == 0:
        columns.region = texts.pop(0)
    if not columns.values and unknown:
        columns.values.append(unknown.pop())
    for column in unknown:
        repeats = 2 * len({cells[column] for _, cells in body}) <= len(body)
        is_parameter = "value" in keys or repeats or not columns.parameters or column < min(columns.values)
        (columns.parameters if is_parameter else columns.values).append(column)
        if "value" not in keys and len(columns.parameters) + len(columns.values) > 2:
            role = "parameter" if is_parameter else "metric"
            table.warnings.append(f"{table.where(line)}: took the column {header[column]!r} for a {role}")
    for column in texts:
        if len({cells[column] for _, cells in body}) > 1:
            table.warnings.append(
                f"{table.where(line)}: ignored the column {header[column]!r}; "
                "rows that differ only there are repetitions"
            )
    if not columns.values or not columns.parameters:
        missing = "parameter, such as p" if columns.values else "measurement, such as time"
        raise table.error(line, f"no column holds a {missing} (the columns are {', '.join(header)})")
    columns.parameters.sort()
    return columns
