"""Extra-P's JSON (current and legacy), JSON Lines, Talpas and .extra-p formats."""

from __future__ import annotations

import io
import math
import re
import struct
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from scalejudge.analyzer.data.metrics import rank_parameter
from scalejudge.analyzer.profiles.numbers import parse_number
from scalejudge.analyzer.profiles.table import MeasurementTable, repetitions_like
from scalejudge.analyzer.support import files
from scalejudge.analyzer.support.errors import InputError

ARCHIVE_MEMBER = "experiment.json"
_RECORD = re.compile(r'"(params|parameters)"\s*:\s*\{', re.I)
_LAST_NUMBER = re.compile(r" ?(\d+(?:\.\d+)?(?:e[-+]?\d+)?)\}")
_SHAPES: dict[type, str] = {dict: "an object", list: "a list", str: "text"}


def is_json(text: str) -> bool:
    return bool(re.match(r"(?:\s|(?://|#)[^\n]*|/\*.*?\*/)*+(\{|\[\s*[\[\]{])", text, re.S))


def read_json(text: str, table: MeasurementTable) -> None:
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    lines = [(number, line) for number, line in lines if not line.lstrip().startswith(("#", "//"))]
    first = lines[0][1].strip() if lines else ""
    if first.startswith("{") and first.endswith(("}", "},")) and _RECORD.search(first):
        _read_lines(lines, table)
        return
    files.check_nesting(text, table.source)
    document = files.parse_json(text, table.source)
    if isinstance(document, list):
        records = _Records(table)
        for index, record in enumerate(document, 1):
            records.add(record, f"record {index}", 0)
        return
    document = _fields(document, "the file", table, 0)
    if "regions" in document and "schema" in document:
        raise table.error(0, "this is a report, not measurements; give the runs that it was made from")
    if "value" in document:
        _Records(table).add(document, "the record", 0)
    elif isinstance(document.get("measurements"), list):
        _read_legacy(document, table)
    else:
        _read_nested(document, table, None)


def _read_lines(lines: list[tuple[int, str]], table: MeasurementTable) -> None:
    records, previous, place = _Records(table), "\n", (0, 0)
    for number, line in lines:
        front, _, last = line.rpartition(":")
        if front == previous and (
            value := _LAST_NUMBER.fullmatch(last)
        ):  # a repetition: nothing else to parse
            table.add(*place, [float(value[1])], number)
            continue
        if line.count("[") + line.count("{") > files.MAX_NESTING:
            files.check_nesting(line, table.where(number))
        try:  # Talpas writes semicolons for commas
            record = files.parse_json(
                files.outside_strings(line, ";", ",") if ";" in line else line, table.source, number
            )
        except InputError as error:
            if number != lines[-1][0] or len(lines) == 1 or line.count("{") <= line.count("}"):
                raise
            table.warnings.append(f"{error}; this last line was cut short, and is left out")
            return
        place = records.add(record, f"line {number}", number)
        previous = front if front.endswith('"value"') and _LAST_NUMBER.fullmatch(last) else "\n"


def _expect(value: Any, shape: type, what: str, table: MeasurementTable, line: int) -> Any:
    if not isinstance(value, shape):
        problem = "is missing" if value is None else f"must be {_SHAPES[shape]}"
        raise table.error(line, f"{what} {problem}")
    return value


def _fields(value: Any, what: str, table: MeasurementTable, line: int) -> dict[str, Any]:
    return {key.strip().lower(): item for key, item in _expect(value, dict, what, table, line).items()}


def _number(value: Any, what: str, table: MeasurementTable, line: int) -> float:
    if isinstance(value, float):
        return value
    if value is None:
        return math.nan
    try:
        if isinstance(value, str):
            return parse_number(value, None)
        raise ValueError(f"{str(value)[:40]} is not a number")
    except ValueError as error:
        raise table.error(line, f"{what}: {error}") from None


def _numbers(value: Any, what: str, table: MeasurementTable, line: int) -> list[float]:
    return [_number(item, what, table, line) for item in (value if isinstance(value, list) else [value])]


class _Records:
    """Objects that each hold one measurement."""

    def __init__(self, table: MeasurementTable) -> None:
        self.table = table
        self.names: dict[str, Any] = {}

    def add(self, record: Any, this: str, line: int) -> tuple[int, int]:
        """Returns its series and point."""
        table, fields = self.table, _fields(record, this, self.table, line)
        given = _expect(
            fields.get("params", fields.get("parameters")), dict, f'"params" of {this}', table, line
        )
        if not self.names:
            self.names = given
            table.declare(list(given), line)
        if given.keys() != self.names.keys():
            name = min(given.keys() ^ self.names.keys())
            difference = (
                f"has the parameter {name!r}, which those before it lack"
                if name in given
                else f"lacks the parameter {name!r}"
            )
            raise table.error(line, f"{this} {difference}; give every record the same parameters")
        if "value" not in fields and "values" not in fields:
            raise table.error(line, f'"value" of {this} is missing')
        callpath = _expect(fields.get("callpath", fields.get("region")) or "", str, '"callpath"', table, line)
        series = table.series(
            callpath, _expect(fields.get("metric") or "", str, '"metric"', table, line), line
        )
        point = table.point([_number(given[name], name, table, line) for name in self.names], line)
        values = _numbers(fields.get("value", fields.get("values")), f'"value" of {this}', table, line)
        table.add(series, point, values, line)
        return series, point


def _read_nested(document: dict[str, Any], table: MeasurementTable, stored: _StoredValues | None) -> None:
    """Measurements by call path and metric: as users write them, or as Extra-P saves them."""
    declared = document.get("parameters")
    declared = _expect([declared] if isinstance(declared, str) else declared, list, '"parameters"', table, 0)
    names = [item.get("name") if isinstance(item, dict) else item for item in declared]
    table.declare([_expect(name, str, "a parameter's name", table, 0) for name in names], 0)
    ranks_at = _summed_over(document, list(map(str, names)), table)
    for callpath, metrics in _expect(document.get("measurements"), dict, '"measurements"', table, 0).items():
        for metric, entries in _expect(metrics, dict, f"the metrics of {callpath}", table, 0).items():
            what, series = f"{metric} of {callpath}", table.series(callpath, metric, 0)
            for entry in _expect(entries, list, what, table, 0):
                fields = _fields(entry, f"a measurement in {what}", table, 0)
                place = _numbers(fields.get("point", fields.get("coordinate")), what, table, 0)
                point = table.point(place, 0)
                if "mean" in fields:
                    values = _summarised(fields, what, table, stored)
                elif "values" in fields or "value" in fields:
                    values = _numbers(fields.get("values", fields.get("value")), what, table, 0)
                else:
                    raise table.error(0, f'"values" of a measurement in {what} is missing')
                ranks = 1 if ranks_at is None else max(place[ranks_at], 1)
                table.add(series, point, [value / ranks for value in values], 0)


def _summed_over(document: dict[str, Any], names: list[str], table: MeasurementTable) -> int | None:
    """Which parameter is the number of ranks, if Extra-P has added up the ranks' values."""
    if document.get("scaling") != "strong":
        return None
    cause = "Extra-P saved it for strong scaling, so its values are sums over ranks"
    if (ranks := rank_parameter(names)) is None:
        raise table.error(0, f"{cause}, and no parameter is named like p; give the Cube profiles instead")
    table.warnings.append(f"{table.where(0)}: {cause}; divided by {ranks}, they are the mean rank's")
    return names.index(ranks)


def _summarised(
    fields: dict[str, Any], what: str, table: MeasurementTable, stored: _StoredValues | None
) -> list[float]:
    mean, deviation, count = (
        _number(fields.get(key), what, table, 0) for key in ("mean", "std", "repetitions")
    )
    if stored and fields.get("values"):
        values = stored.read(*_numbers(fields["values"], what, table, 0))
        if math.isclose(sum(values) / len(values), mean, rel_tol=1e-9):  # else padding lost its mask
            return values
    return repetitions_like(
        mean, deviation, int(count) if math.isfinite(count) else 3 if deviation > 0 else 1
    )


def _read_legacy(document: dict[str, Any], table: MeasurementTable) -> None:
    def entries(container: dict[str, Any], key: str) -> list[dict[str, Any]]:
        listed = _expect(container.get(key), list, f'"{key}"', table, 0)
        return [_fields(item, f'an entry of "{key}"', table, 0) for item in listed]

    def identity(entry: dict[str, Any], key: str = "id") -> float:
        return _number(entry.get(key), key, table, 0)

    def names(key: str) -> dict[float, str]:
        return {
            identity(e): _expect(e.get("name"), str, f'a name in "{key}"', table, 0)
            for e in entries(document, key)
        }

    parameters, callpaths, metrics = names("parameters"), names("callpaths"), names("metrics")
    table.declare([parameters[key] for key in sorted(parameters)], 0)
    points = {}
    for coordinate in entries(document, "coordinates"):
        pairs = entries(coordinate, "parameter_value_pairs")
        given = {identity(pair, "parameter_id"): identity(pair, "parameter_value") for pair in pairs}
        points[identity(coordinate)] = table.point(
            [given.get(key, math.nan) for key in sorted(parameters)], 0
        )
    for index, entry in enumerate(entries(document, "measurements"), 1):
        keys = [identity(entry, f"{kind}_id") for kind in ("callpath", "metric", "coordinate")]
        if keys[0] not in callpaths or keys[1] not in metrics or keys[2] not in points:
            raise table.error(
                0, f"measurement {index} names a call path, metric or coordinate that is not listed"
            )
        series = table.series(callpaths[keys[0]], metrics[keys[1]], 0)
        table.add(series, points[keys[2]], _numbers(entry.get("value"), f"measurement {index}", table, 0), 0)


class _StoredValues:
    """The repetitions that `--keep-values` saves: NumPy arrays end to end, and a table of offsets."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.chunks: dict[int, tuple[bytes, io.BytesIO]] = {}

    def read(self, *place: float) -> list[float]:
        chunk, index = map(int, place)
        if chunk not in self.chunks:
            offsets, arrays = (self.archive.read(f"values/{chunk}.{kind}") for kind in ("indx", "vals"))
            self.chunks[chunk] = offsets, io.BytesIO(arrays)
        offsets, stream = self.chunks[chunk]
        stream.seek(struct.unpack_from("<Q", offsets, 24 + 8 * index)[0])
        values = np.atleast_1d(np.lib.format.read_array(stream, allow_pickle=False)).astype(float)
        means: list[float] = values.reshape(len(values), -1).mean(axis=1).tolist()  # over ranks
        return means


def read_archive(data: bytes, path: Path, table: MeasurementTable) -> None:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if ARCHIVE_MEMBER not in archive.namelist():
                workbook = "xl/workbook.xml" in archive.namelist() or "content.xml" in archive.namelist()
                advice = "save the sheet as CSV" if workbook else "unpack it first"
                raise InputError(f"{path}: not an Extra-P experiment; {advice}")
            if sum(member.file_size for member in archive.infolist()) > files.MAX_BYTES:
                raise files.too_large(path)
            text = files.decode(archive.read(ARCHIVE_MEMBER), path)
            files.check_nesting(text, path)
            _read_nested(
                _fields(files.parse_json(text, path), "the file", table, 0), table, _StoredValues(archive)
            )
    except (
        zipfile.BadZipFile, zlib.error, struct.error, ArithmeticError, EOFError, KeyError, MemoryError,
        OSError, RuntimeError, TypeError, ValueError,
    ) as error:  # fmt: skip
        raise InputError(f"{path}: the archive is damaged ({error})") from None
