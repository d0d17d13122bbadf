"""Reads what darshan-parser and darshan-dxt-parser print, a line at a time."""

from __future__ import annotations

import math
import re
from array import array
from collections.abc import Iterable

import numpy as np

from scalejudge.analyzer.profiles.darshan.log import COUNTED, Log, LustreExtent, Records, counter_name
from scalejudge.analyzer.profiles.darshan.traces import CHUNK, Traces
from scalejudge.analyzer.support.errors import InputError

_PRINTED = (
    *COUNTED,
    "LUSTRE",
    "PNETCDF_FILE",
    "PNETCDF_VAR",
    "HEATMAP",
)  # by darshan-parser, if they have data
_TRACES = {"X_POSIX": "DXT_POSIX", "X_MPIIO": "DXT_MPIIO"}
_LAST_COUNTERS = {"H5F": ("F_META_TIME", "F_CLOSE_END_TIMESTAMP", "F_CLOSE_TIMESTAMP")}
_HEADER = ("darshan log version", "exe", "jobid", "nprocs", "run time", "start_time", "end_time")
_COUNTER = re.compile(r"(POSIX|MPIIO|STDIO|H5F|H5D|HDF5)_[A-Z0-9_]+")
_LISTED = re.compile(r"(\S+) module: (\d+) bytes")
_SECTION = re.compile(r"(\S+) module data")
_PARTIAL = re.compile(r"The (\S+) module contains incomplete data")
_LAYOUT = re.compile(r"LUSTRE_(?:COMP(\d+)_)?(STRIPE_SIZE|EXT_START|EXT_END|OST_ID|OSTS)(_\d+)?")
_INVISIBLE = str.maketrans(dict.fromkeys("\ufeff\u200b\u200e\u200f\u2060\x1a\0") | {"\xa0": " "})
_ADVICE = "darshan-parser stops at a module with incomplete data, unless it is given --show-incomplete"


class _CounterTable:
    def __init__(self) -> None:
        self.rows: dict[tuple[int, int], int] = {}
        self.columns: dict[str, array[float]] = {}

    def put(self, row: int, counter: str, value: float) -> None:
        column = self.columns.get(counter)
        if column is None:
            column = self.columns[counter] = array("d")
        if len(column) == row:
            column.append(value)
        else:
            column.extend([math.nan] * (row + 1 - len(column)))
            column[row] = value

    def records(self) -> Records:
        files, ranks = np.array(list(self.rows), np.int64).reshape(-1, 2).T
        return Records(
            files,
            ranks,
            {
                counter_name(name): np.pad(column, (0, len(files) - len(column)), constant_values=np.nan)
                for name, column in self.columns.items()
            },
        )


def read_text(lines: Iterable[str], shown: str) -> Log:
    reader = _TextLogReader(shown)
    for number, line in enumerate(lines, 1):
        try:
            reader.take(line if line.isascii() else line.translate(_INVISIBLE))
        except (ValueError, OverflowError) as error:
            raise InputError(f"{shown}:{number}: {error}") from None
    return reader.finish()


def _number(text: str, name: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{name} is {text[:40]!r}, which is no number") from None


class _TextLogReader:
    def __init__(self, shown: str) -> None:
        self._log = Log(shown, 0, 0.0)
        self._header: dict[str, str] = {}
        self._listed: list[str] = []  # modules that have data, by the header
        self._seen: dict[str, bool] = {}  # modules that were printed, and whether with any record
        self._tables: dict[str, _CounterTable] = {}
        self._layouts: dict[int, dict[str, dict[str, int]]] = {}
        self._traces: dict[str, Traces] = {}
        self._traced_file: int | None = None
        self._requests: list[tuple[float, float, float]] = []
        self._requests_of = ("", 0, "")
        self._announced = self._traced = 0
        self._last: list[str] = []
        self._is_cut = self._has_totals = False
        self._bins = 0  # of the last heat map: its read bins less its write bins

    def take(self, line: str) -> None:
        line = line.strip(" \t\r\n\x1a\0")
        if not line or line.startswith("```"):
            return
        if line[0] == "#":
            self._comment(line[1:].strip())
        elif line.startswith("X_"):
            self._request(line.split())
        elif line.startswith("total_"):
            self._has_totals = True
        elif self._header:  # what a job script printed before it does no harm
            self._counter(line)

    def _comment(self, text: str) -> None:
        if text.startswith("DXT, "):
            self._trace_header(text[5:])
        elif found := _LISTED.match(text):
            self._listed += [found[1]] if int(found[2]) else []
        elif found := _SECTION.fullmatch(text):
            self._seen.setdefault(found[1], False)
        elif found := _PARTIAL.search(text):
            self._log.partial.append(found[1])
            self._seen[found[1]] = "*ERROR*" not in text
        elif text.startswith("no module data available") and self._seen:
            self._seen[next(reversed(self._seen))] = True
        elif text.startswith(("log file regions", "mounted file systems", "job data", "record table")):
            self._header[text.split()[0]] = ""
        else:
            name, _, value = (part.strip() for part in text.partition(":"))
            if name in _HEADER and self._header.setdefault(name, value) != value:
                raise ValueError("a second log starts here; give each its own file")

    def _counter(self, line: str) -> None:
        fields = line.split("\t")
        if len(fields) < 8:  # a terminal or an editor made blanks of the tabs
            *fields, rest = line.split(None, 5)
            fields += rest.rsplit(None, 2)
        if len(fields) < 6 or not fields[1].lstrip("-").isdigit():
            raise ValueError("this is no line of darshan-parser's; is the log cut off?")
        module, rank, identity, counter, value, name = fields[:6]
        self._is_cut = self._last[:3] == fields[:3] and self._last[5:] != fields[5:]
        self._last, self._seen[module] = fields, True
        if module in COUNTED:
            table = self._tables.get(module) or self._tables.setdefault(module, _CounterTable())
            row = table.rows.setdefault((self._log.file(identity, name), int(rank)), len(table.rows))
            number = _number(value, counter)
            # Darshan's own variances can be nan.
            is_known = counter in table.columns or _COUNTER.fullmatch(counter)
            if not is_known or not (math.isfinite(number) or "_F_" in counter):
                raise ValueError(f"{counter[:40]!r} with the value {value[:20]} is no counter of Darshan's")
            table.put(row, counter, number)
        elif module == "LUSTRE" and (found := _LAYOUT.fullmatch(counter)):
            parts = self._layouts.setdefault(self._log.file(identity, name), {})
            parts.setdefault(found[1] or "", {})[found[2] + (found[3] or "")] = int(_number(value, counter))
        elif module == "HEATMAP":
            self._bins = 0 if "WIDTH" in counter else self._bins + (1 if "READ" in counter else -1)

    def _trace_header(self, text: str) -> None:
        if found := re.match(r"file_id: (\d+), file_name: (.*)", text):
            self._flush()
            self._traced_file = self._log.file(found[1], found[2])
        elif found := re.match(r"write_count: (\d+), read_count: (\d+)", text):
            self._announced += int(found[1]) + int(found[2])

    def _request(self, fields: list[str]) -> None:
        if len(fields) < 8 or fields[0] not in _TRACES or self._traced_file is None:
            raise ValueError("this is no line of darshan-dxt-parser's; is the log cut off?")
        owner = _TRACES[fields[0]], int(fields[1]), "READ" if fields[2] == "read" else "WRITE"
        if owner != self._requests_of or len(self._requests) == CHUNK:
            self._flush()
        offset, size, start, end = (_number(text, "a field") for text in fields[4:8])
        self._requests.append((offset, size, end - start))
        self._requests_of, self._traced = owner, self._traced + 1

    def _flush(self) -> None:
        if self._requests and self._traced_file is not None:
            module, rank, kind = self._requests_of
            columns = np.nan_to_num(np.array(self._requests), posinf=0.0, neginf=0.0).T
            self._traces.setdefault(module, Traces()).add(self._traced_file, rank, kind, *columns)
            self._seen[module], self._requests = True, []

    def finish(self) -> Log:
        self._flush()
        log, header = self._log, self._header
        if not header:
            raise InputError(
                f"{log.path}: is neither a Darshan log nor darshan-parser's text with its header"
            )
        if self._has_totals and not self._tables:
            raise InputError(f"{log.path}: holds only totals; run darshan-parser without --total")
        log.modules = {name: table.records() for name, table in (self._tables | self._traces).items()}
        if cause := self._missing():
            raise InputError(f"{log.path}: the log is cut off: {cause}")
        try:
            log.ranks = int(header["nprocs"])
            log.run_time = float(
                header.get("run time") or int(header["end_time"]) - int(header["start_time"])
            )
        except (KeyError, ValueError) as error:
            raise InputError(
                f"{log.path}: its header gives no number of ranks or no run time ({error})"
            ) from None
        log.command, log.job = header.get("exe", ""), header.get("jobid", "")
        known = set(log.modules)
        if self._layouts:
            known.add("LUSTRE")
        log.unread = [name for name in dict.fromkeys([*self._listed, *self._seen]) if name not in known]
        for file, parts in self._layouts.items():
            log.layouts[file] = tuple(
                LustreExtent(
                    part.get("EXT_START", 0),
                    part.get("EXT_END", -1),
                    part.get("STRIPE_SIZE", 0),
                    tuple(target for name, target in part.items() if name.startswith("OST_ID")),
                )
                for part in parts.values()
            )
            log.targets = max(log.targets or 0, parts.get("", {}).get("OSTS", 0)) or None
        return log

    def _missing(self) -> str | None:
        if not self._seen and not {"mounted", "record"} <= self._header.keys():
            return "it ends within its header"
        if self._traced < self._announced:
            return f"it announces {self._announced} traced requests, and holds {self._traced}"
        only_traces = any(name.startswith("DXT_") for name in self._seen) and not self._last
        for module in self._listed:
            is_wanted = module.startswith("DXT_") if only_traces else module in _PRINTED
            if is_wanted and not self._seen.get(module):
                return f"its {module} data is missing. {_ADVICE}"
        for module, table in self._tables.items():
            counters = self._log.modules[module].counters
            last = _LAST_COUNTERS.get(module, ("F_VARIANCE_RANK_BYTES",))
            is_short = any(len(column) < len(table.rows) for column in table.columns.values())
            if is_short or not counters.keys() & set(last):
                return f"its last {module} record is not whole"
        ends_in_map = self._last[:1] == ["HEATMAP"] and (self._bins or "WIDTH" in self._last[3])
        return "its last record is not whole" if self._is_cut or ends_in_map else None
