"""Where a region lies, as text."""

from __future__ import annotations

from scalejudge.analyzer.data.regions import Region
from scalejudge.analyzer.support.phrases import short


def place(region: Region) -> str:
    return "" if not region.file else f"{region.file}:{region.line}" if region.line else region.file


def path(region: Region, last: int = 0) -> str:
    return " > ".join(map(short, region.callpath[-last:]))
