"""The result of `vet` as text."""

from __future__ import annotations

from scalejudge.analyzer.provenance.vetting import Vetting
from scalejudge.analyzer.support import phrases, units

_BLUNT = 1.4  # a resolution from which the reader must be told how much goes unseen


def as_text(vetting: Vetting) -> str:
    judged = sum(verdict.status != "unjudged" for verdict in vetting.runs)
    lines = [
        f"{len(vetting.odd)} odd among {phrases.counted(judged, 'run')} that can be judged.",
        *vetting.hosts,
    ]
    if vetting.resolution > _BLUNT:
        lines.append(
            f"Even the usual runs vary so much that a factor below {vetting.resolution:.2g} is not seen."
        )
    for verdict in sorted(vetting.odd, key=lambda verdict: -(verdict.slowdown or 0)):
        lines += ["", verdict.run, f"   {verdict.reason}"]
        lines += [f"   It goes with {trait}." for trait in verdict.goes_with]
    unjudged: dict[str | None, list[str]] = {}
    for verdict in (verdict for verdict in vetting.runs if verdict.status == "unjudged"):
        unjudged.setdefault(verdict.reason, []).append(verdict.run)
    if unjudged:
        lines.append("")
    lines += [f"Not judged, since {reason}: {phrases.some(runs, 2)}" for reason, runs in unjudged.items()]
    cells = [
        [
            "configuration",
            "runs",
            "simulated median" if vetting.simulated else "median",
            "variation",
            "without odd runs",
        ]
    ]
    for each in vetting.configurations:
        spreads = ("" if value is None else f"{value:.1%}" for value in (each.variation, each.without_odd))
        cells.append([phrases.point(each.point), str(each.runs), units.amount(each.median), *spreads])
    lines += ["", *phrases.columns(cells)]
    return "".join(phrases.printable(phrases.nearby(line)) + "\n" for line in lines)
