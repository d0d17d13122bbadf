"""Numbers as people read them, in their units."""

from __future__ import annotations

import re

_SECONDS = ((3600, "h"), (60, "min"), (1, "s"), (1e-3, "ms"), (1e-6, "us"), (1e-9, "ns"))
_BYTES = ((2**40, "TiB"), (2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB"), (1, "B"))
SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0}
_PREFIXES = {
    "": 1,
    "k": 1e3,
    "M": 1e6,
    "G": 1e9,
    "T": 1e12,
    "Ki": 2**10,
    "Mi": 2**20,
    "Gi": 2**30,
    "Ti": 2**40,
}
MIB = 1 << 20
BYTES = {prefix + "B": float(size) for prefix, size in _PREFIXES.items()} | {"": 1.0}
BYTES_A_SECOND = {
    prefix + unit: size * factor
    for prefix, size in _PREFIXES.items()
    for unit, factor in {"Bps": 1, "B/s": 1, "bps": 1 / 8, "bit/s": 1 / 8}.items()
}


def figure(text: str, known: dict[str, float]) -> float | None:
    """A positive number with one of these units, in the unit of size 1."""
    found = re.fullmatch(r"(\d+\.?\d*(?:e[+-]?\d+)?) ?(.*)", text.strip())
    return (
        float(found[1]) * known[found[2]]
        if found and found[2] in known and 0 < float(found[1]) < 1e30
        else None
    )


def without_separators(text: str) -> str:
    """With 100,000 as 100000."""
    return re.sub(r"(?<=\d),(?=\d{3}(?!\w))", "", text)


def number(value: float) -> str:
    return f"{value:.0f}" if 100 <= abs(value) < 1e6 else f"{value:.3g}"


def amount(value: float, metric: str = "time") -> str:
    units = {"time": _SECONDS, "memory": _BYTES}.get(metric)
    if not units or not value:
        return number(value)
    size, unit = next((pair for pair in units if value >= pair[0]), units[-1])
    return f"{number(value / size)} {unit}"


def size(count: float) -> str:
    return amount(count, "memory") if count else "0 B"


def duration(seconds: float) -> str:
    return amount(seconds) if seconds else "0 s"


def percent(share: float) -> str:
    return "under 1%" if 0 < share < 0.005 else f"{share:.0%}"


def whole(count: float, noun: str = "") -> str:
    digits = f"{round(count):,}"
    if not noun:
        return digits
    return f"1 {noun}" if digits == "1" else f"{digits} {noun}s"
