"""Numbers as spreadsheets and people write them. One that could mean two things is refused."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable

MISSING = {
    "", "-", "--", "\u2013", "\u2014", "?", "na", "n/a", "#n/a", "n.a.", "nan", "null", "none", "\\n",
    "#div/0!", "#value!",
}  # fmt: skip
SECONDS = {
    "s": 1.0, "sec": 1.0, "secs": 1.0, "seconds": 1.0, "ms": 1e-3, "msec": 1e-3,
    "us": 1e-6, "\u03bcs": 1e-6, "usec": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0,
}  # fmt: skip
_UNIT = re.compile(rf"(?<=\d)\s*({'|'.join(SECONDS)})$")
_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|[-+]?inf(inity)?")
_CLOCK = re.compile(r"(?:(\d+)-)?(?:(\d+):)?(\d+):([0-5]\d(?:\.\d+)?)")  # as sacct and GNU time print it
_SPELLED = re.compile(r"(?=.*[dhm] ?\d)(?:(\d+)d ?)?(?:(\d+)h ?)?(?:(\d+)m(?:in)? ?)?(?:(\d+(?:[.,]\d+)?)s)?")
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(,\d{2})*(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}


def _bare(cell: str) -> str:
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("\u2212", "-").replace("\u2019", "'")
    cell = cell.strip().lower().removeprefix("=").strip("'\" ")
    return re.sub(r"(?<=\d)[ '_](?=\d{3}(?!\d))", "", cell)


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that the unambiguous cells use, or None if there are none, or they disagree."""
    marks = set()
    for cell in cells:
        if "," not in cell and ("." not in cell or "." in marks):
            continue
        bare = _UNIT.sub("", _bare(cell))
        if _EITHER.fullmatch(bare):
            continue
        if ("." in bare and _PLAIN.fullmatch(bare)) or _GROUPED["."].fullmatch(bare):
            marks.add(".")
        elif ("," in bare and _PLAIN.fullmatch(bare.replace(",", "."))) or _GROUPED[","].fullmatch(bare):
            marks.add(",")
    return marks.pop() if len(marks) == 1 else None


def is_clock(cell: str) -> bool:
    return _CLOCK.fullmatch(cell.strip()) is not None


def _duration(bare: str) -> float | None:
    """The seconds of 1-02:03:04 or 1m10.5s."""
    if not (found := _CLOCK.fullmatch(bare) or _SPELLED.fullmatch(bare)):
        return None
    if ":" in bare and not found[2] and (found[1] or "." not in bare):
        raise ValueError(f"{bare!r} could be hours and minutes, or minutes and seconds; write it as HH:MM:SS")
    parts = (float((part or "0").replace(",", ".")) for part in found.groups())
    return sum(part * seconds for part, seconds in zip(parts, (86400, 3600, 60, 1), strict=True))


def parse_number(cell: str, mark: str | None, unit: float | None = None) -> float:
    """NaN for a missing value; ValueError, with the reason, for what is no number.

    `unit` makes it a time: the seconds in one of the cell's units, unless the cell names its own.
    """
    if cell.isascii() and cell.replace(".", "", 1).isdigit() and mark != ",":  # nearly every cell
        return float(cell) * (unit or 1.0)
    bare = _bare(cell)
    if bare in MISSING:
        return math.nan
    if unit is not None and (seconds := _duration(bare)) is not None:
        return seconds
    if unit is not None and (named := _UNIT.search(bare)):
        bare, unit = bare[: named.start()], SECONDS[named[1]]
    if _EITHER.fullmatch(bare) and "," in bare and mark is None:
        whole, decimal = bare.replace(",", ""), bare.replace(",", ".")
        raise ValueError(f"{cell.strip()!r} could be {whole} or {decimal}; write it as one of these")
    if mark != "," and _GROUPED["."].fullmatch(bare):
        bare = bare.replace(",", "")
    elif _GROUPED[","].fullmatch(bare) and (mark == "," or not _EITHER.fullmatch(bare)):
        bare = bare.replace(".", "")
    bare = re.sub(r"(?<=\d)d(?=[-+]?\d+$)", "e", bare.replace(",", "."))  # Fortran writes 1.5D+03
    if not _PLAIN.fullmatch(bare):
        raise ValueError(f"{cell.strip()[:40]!r} is not a number")
    return float(bare) * (unit or 1.0)


def is_number(cell: str) -> bool:
    try:
        return not math.isnan(parse_number(cell, ".", 1.0))
    except ValueError:
        return is_clock(cell)
