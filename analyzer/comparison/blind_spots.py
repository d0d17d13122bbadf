"""Code that two binaries run, and that the comparison cannot look into."""

from __future__ import annotations

import filecmp
from collections.abc import Iterator
from pathlib import Path

from scalejudge.analyzer.comparison.result import Change
from scalejudge.analyzer.comparison.version import Version, VersionRegion
from scalejudge.analyzer.data import binaries
from scalejudge.analyzer.data.regions import Region, region_id


def _without_counters(version: Version) -> dict[str, str]:
    modules = version.program.modules if version.program else []
    return {module.source: module.build["digest"] for module in modules if "unseen" in module.build}


def _causes(old: Version, new: Version) -> Iterator[tuple[str, str]]:
    before = _without_counters(old)
    for source, digest in _without_counters(new).items():
        if before.get(source) != digest:
            yield source, "It has changed, and was compiled without counters."
    was, now = (binaries.load(Path(version.path)) for version in (old, new))
    for name in sorted({*was.missing, *now.missing}):
        yield name, binaries.about_missing([name]) + "."
    for name, path in now.without_summary.items():
        other = was.without_summary.get(name)
        if other and not filecmp.cmp(other, path, shallow=False):
            yield name, "It has changed, and was built without the wrapper."


def blind_spots(old: Version, new: Version) -> Iterator[Change]:
    """Runs time such code, so only binaries have these."""
    for name, reason in _causes(old, new) if new.kind == "binary" else ():
        node = VersionRegion(Region(region_id([name]), (name,), "library"))
        yield Change("undecided", "growth", node, "work", "unknown", "unknown", "code", reason)
