"""Numbers as people read them, in their units."""

from __future__ import annotations

from scalejudge.analyzer.support import units

_SECONDS = ((3600, "h"), (60, "min"), (1, "s"), (1e-3, "ms"), (1e-6, "us"), (1e-9, "ns"))
_BYTES = ((2**40, "TiB"), (2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB"), (1, "B"))


def number(value: float) -> str:
    return f"{value:.0f}" if 100 <= abs(value) < 1e6 else f"{value:.3g}"


def amount(value: float, metric: str = "time") -> str:
    units = {"time": _SECONDS, "memory": _BYTES}.get(metric)
    if not units or not value:
        return number(value)
    size, unit = next((pair for pair in units if value >= pair[0]), units[-1])
    return f"{number(value / size)} {unit}"


def size(count: float) -> str:
    return units.amount(count, "memory") if count else "0 B"


def duration(seconds: float) -> str:
    return units.amount(seconds) if seconds else "0 s"


def percent(share: float) -> str:
    return "under 1%" if 0 < share < 0.005 else f"{share:.0%}"


def whole(count: float, noun: str = "") -> str:
    return f"{round(count):,}" + f" {noun}{'s' * (round(count) != 1)}" * bool(noun)
