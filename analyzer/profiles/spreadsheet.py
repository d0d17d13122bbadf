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
from scalejudge.analyzer.profiles.numbers import (
    MISSING,
    SECONDS,
    decimal_mark,
    is_clock,
    is_number,
    parse_number,
)
from scalejudge.analyzer.profiles.sheet_layout import BOOKKEEPING, REGION, Row, key_of, split
from scalejudge.analyzer.profiles.table import DEFAULT_METRIC, MeasurementTable

_DELIMITERS = ("\t", ";", ",", "|", " ")
_REPEATED = re.compile(r"(?:time|t|run|rep|trial|value)_?\d+")
_MEASURED = re.compile(r".*(time|energy|power|memory|flop|bandwidth|bytes|cycles|misses|papi|latency).*")
_DERIVED = re.compile(r".*(speed_?up|efficiency|std|stdev|deviation|variance|percent).*")
_SIZES_OF_TIME = re.compile(r".*time_?steps?")
_SUMMARY = re.compile(r"(grand |sub ?)?(totals?|sum|summe|gesamt|mean|average)\b.*", re.I)
_UNIT = re.compile(rf"(.+?)(?:\s*[(\[]\s*(?:in )?({'|'.join(SECONDS)})\s*[)\]]|[_ /]({'|'.join(SECONDS)}))")
_STATISTICS = ("max", "maximum", "mean", "avg", "average", "median", "min", "minimum")  # the best first
_FORMULA_GUARD = re.compile(r"^'(?='*[=+\-@#])")

_YES = ("1", "true", "yes")


@dataclass
class _Columns:
    region: int | None = None
    metric: int | None = None
    oversubscribed: int | None = None
    parameters: list[int] = field(default_factory=list)
    values: list[int] = field(default_factory=list)
    texts: list[int] = field(default_factory=list)
    unknown: list[int] = field(default_factory=list)  # numbers, under a name that tells nothing


def _rows(text: str, delimiter: str, table: MeasurementTable, limit: int | None = None) -> list[Row]:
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


def _delimiter(text: str, table: MeasurementTable) -> str:
    """The one that cuts most lines into the same number of cells, with numbers among them."""

    def merit(delimiter: str) -> int:
        rows = [cells for _, cells in _rows(text[:65_000], delimiter, table, 200)]
        named = {len(cells) for cells in rows if sum(bool(c) and not is_number(c) for c in cells) > 1}
        widths = Counter(len(cells) for cells in rows if sum(map(is_number, cells)) > 1)
        return max((count * (1 + (width in named)) for width, count in widths.items()), default=0)

    return max(_DELIMITERS, key=lambda mark: (merit(mark), mark != " " and mark in text[:1000]))


def read_spreadsheet(text: str, table: MeasurementTable) -> None:
    delimiter = _delimiter(text, table)
    rows = _rows(text, delimiter, table)
    header_line, header, body = split(rows, table)
    header = _with_one_time(header, body, header_line, table)
    columns = _classify(header, body, header_line, table)
    table.declare([_parameter_name(header[column]) for column in columns.parameters], header_line)
    marks = _decimal_marks(columns, body, delimiter, table)

    def number(cells: list[str], column: int, line: int, unit: float | None = None) -> float:
        try:
            return parse_number(cells[column], marks[column], unit)
        except ValueError as error:
            raise table.error(line, f"column {header[column]!r}: {error}") from None

    region = metric = ""
    regions: set[str] = set()
    points: dict[tuple[str, ...], int] = {}
    for line, cells in body:
        region, metric = _name(cells, columns.region, region), _name(cells, columns.metric, metric)
        given = tuple([cells[column] for column in columns.parameters])
        if given not in points and _has_no_point(given, cells):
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


def _name(cells: list[str], column: int | None, above: str) -> str:
    """An empty cell under a name is a merged cell."""
    return "" if column is None else _FORMULA_GUARD.sub("", cells[column]) or above


def _has_no_point(given: tuple[str, ...], cells: list[str]) -> bool:
    """Whether a row's parameters are blank, or it is a total. Other text in their place is an error."""
    if all(map(is_number, given)):
        return False
    return all(cell.lower() in MISSING for cell in given) or any(map(_SUMMARY.fullmatch, cells))


def _decimal_marks(
    columns: _Columns, body: list[Row], delimiter: str, table: MeasurementTable
) -> dict[int, str | None]:
    """By column. One that does not show its mark takes that of the others, if they agree."""
    numeric = columns.parameters + columns.values
    own = {column: decimal_mark(cells[column] for _, cells in body) for column in numeric}
    found = set(filter(None, own.values()))
    common = min(found) if len(found) == 1 else None
    if delimiter == ",":
        common = common or "."
    marks = {column: mark or common for column, mark in own.items()}
    if delimiter == ";":
        for column in columns.parameters:
            _refuse_unclear_dots(body, column, marks[column], table)
    return marks


def _refuse_unclear_dots(body: list[Row], column: int, mark: str | None, table: MeasurementTable) -> None:
    """Where semicolons separate, 1.000 is usually a thousand; nothing here proves it."""
    for line, cells in body if mark is None else ():
        if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", cell := cells[column]):
            raise table.error(
                line,
                f"{cell!r} could be {cell.replace('.', '')} or {float(cell):g}; write it as one of these",
            )


def _parameter_name(header: str) -> str:
    return "p" if header == "P" else header


@lru_cache(maxsize=1024)
def _metric(header: str) -> tuple[str, float | None]:
    """The metric's name and, for a time, the seconds in its unit."""
    header = _FORMULA_GUARD.sub("", header)
    match = _UNIT.fullmatch(header.replace("\xb5", "\u03bc"))
    name, unit = (match[1], SECONDS[match[2] or match[3]]) if match else (header, 1.0)
    if (
        key_of(name) in ("value", "values", "t")
        or _REPEATED.fullmatch(key_of(name))
        or role_of(name) == "time"
    ):
        return DEFAULT_METRIC, unit
    return (name.lower() if role_of(name) else header), None


def _statistic_of_time(header: str) -> str | None:
    words = re.findall(r"[a-z]+", header.lower())
    statistic = next((word for word in words if word in _STATISTICS), None)
    rest = "".join(word for word in words if word != statistic and word not in SECONDS)
    return statistic if rest == "t" or role_of(rest) == "time" else None


def _unit_of_statistic(header: str) -> str:
    """Here `min` is the minimum, and never minutes."""
    words = re.findall(r"\w+", header.replace("_", " "))
    return next((word for word in words if word in SECONDS and word != "min"), "s")


def _with_one_time(header: list[str], body: list[Row], line: int, table: MeasurementTable) -> list[str]:
    """Of a time's minimum, mean and maximum, one is the time. A column that is left out loses its name."""
    statistics = {column: found for column, name in enumerate(header) if (found := _statistic_of_time(name))}
    plain = [column for column, name in enumerate(header) if _metric(name)[1] and column not in statistics]
    if list(statistics.values()) == ["min"]:
        (column,) = statistics
        if re.search(r"[(\[/] *(in )?min", header[column]):
            return header
        if not plain and _UNIT.fullmatch(header[column]):
            cause = f"{header[column]!r} could be a minimum or minutes"
            raise table.error(line, f"{cause}; call it 'time' if it is in seconds, or else 'time (min)'")
    left_out = dict.fromkeys(statistics, "a statistic of the time")
    header = list(header)
    if statistics and not plain:
        best = min(statistics, key=lambda column: _STATISTICS.index(statistics[column]))
        unit = _unit_of_statistic(header[best])
        table.warnings.append(
            f"{table.where(line)}: took the column {header[best]!r} for the time, in {unit}"
        )
        header[best] = f"time ({unit})"
        del left_out[best]
    for column, name in enumerate(header):
        is_timed = _metric(name)[1] and not (key_of(name) == "time" and len(plain) > 1)
        if not is_timed and is_clock(body[0][1][column]):
            left_out[column] = "a time of day"
    for column, what in left_out.items():
        table.warnings.append(f"{table.where(line)}: ignored the column {header[column]!r}, as {what}")
    return ["" if column in left_out else name for column, name in enumerate(header)]


def _classify(header: list[str], body: list[Row], line: int, table: MeasurementTable) -> _Columns:
    columns = _by_name(header, body, line, table)
    if columns.region is None and columns.texts[:1] == [0]:
        columns.region = columns.texts.pop(0)
    _place_unknown(columns, header, body, line, table)
    for column in columns.texts:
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


def _by_name(header: list[str], body: list[Row], line: int, table: MeasurementTable) -> _Columns:
    columns = _Columns()
    keys = [key_of(name) for name in header]
    for column, key in enumerate(keys):
        cells = [cells[column] for _, cells in body if cells[column].lower() not in MISSING]
        if REGION.fullmatch(key) and columns.region is None:
            columns.region = column
        elif key == "metric":
            columns.metric = column
        elif key == "oversubscribed":
            columns.oversubscribed = column
        elif not cells or BOOKKEEPING.fullmatch(key) or _DERIVED.fullmatch(key):
            continue
        elif key == "rank" and "0" in cells:
            raise table.error(line, "the rows are by rank; give one row a run, with the slowest rank's value")
        else:
            _group_for(columns, header[column], cells, "value" in keys).append(column)
    return columns


def _group_for(columns: _Columns, name: str, cells: list[str], has_value_column: bool) -> list[int]:
    key = key_of(name)
    if names_ranks(key) or names_size(key) or _SIZES_OF_TIME.fullmatch(key):
        return columns.parameters
    if _metric(name)[1] or role_of(key):
        return columns.values
    if 2 * sum(map(is_number, cells[:200])) < len(cells[:200]):
        return columns.texts
    return columns.values if _MEASURED.fullmatch(key) and not has_value_column else columns.unknown


def _place_unknown(
    columns: _Columns, header: list[str], body: list[Row], line: int, table: MeasurementTable
) -> None:
    """Numbers under an unknown name are a parameter if they repeat, or stand before the measurements."""
    has_value_column = "value" in map(key_of, header)
    if not columns.values and columns.unknown:
        columns.values.append(columns.unknown.pop())
    for column in columns.unknown:
        repeats = 2 * len({cells[column] for _, cells in body}) <= len(body)
        is_parameter = has_value_column or repeats or not columns.parameters or column < min(columns.values)
        (columns.parameters if is_parameter else columns.values).append(column)
        if not has_value_column and len(columns.parameters) + len(columns.values) > 2:
            role = "parameter" if is_parameter else "metric"
            table.warnings.append(f"{table.where(line)}: took the column {header[column]!r} for a {role}")
