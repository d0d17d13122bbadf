"""The words and the table of the scaling curve, for every form of the report."""

from __future__ import annotations

import csv
import io
import math
from collections.abc import Sequence
from pathlib import PurePath

from scalejudge.analyzer.data.report import Report
from scalejudge.analyzer.data.scaling import Culprit, Factors, MainLoop, Scaling, ScalingRow
from scalejudge.analyzer.report import wording
from scalejudge.analyzer.support import phrases, units

HEADING = "How many ranks to ask for"
_FACTORS = dict(
    zip(Factors._fields, ("load balance", "serialisation", "transfer", "computation"), strict=True)
)
WITHOUT_FACTORS, WORDS = 7, ("90% interval", "source")  # the first so many columns; those that are no number
_ROWS = 8  # in a terminal


def sentence(scaling: Scaling) -> str:
    first, last, most = scaling.rows[0], scaling.rows[-1], scaling.efficient_up_to
    kind, threshold = f"{scaling.kind.capitalize()} scaling", f"{scaling.threshold:.0%}"
    if most == first.ranks:
        told = (
            f"{kind} falls below {threshold} efficiency already on"
            f" {units.whole(scaling.rows[1].ranks, 'rank')}"
        )
    else:
        target = ", the last row" if most == last.ranks else ""
        told = f"{kind} holds {threshold} efficiency up to {units.whole(most, 'rank')}{target}"
    least, perhaps = scaling.efficient_range
    if least < perhaps:
        told += f" (90%: {least:,} to {perhaps:,}{' or more' if perhaps == last.ranks else ''})"
    return f"{told}, against {units.whole(first.ranks, 'rank')}."


def caveats(scaling: Scaling) -> str:
    other = "weak" if scaling.kind == "strong" else "strong"
    at_worst = ""
    if scaling.efficient_at_worst < scaling.efficient_range[0]:
        at_worst = (
            f"; at their worst, only {units.whole(scaling.efficient_at_worst, 'rank')} would be efficient"
        )
    return phrases.joined(
        f"It is taken for {scaling.kind} scaling from the times alone; if it is {other}, give"
        f" --scaling {other}."
        if scaling.is_kind_guessed
        else None,
        f"Undecided regions count as they have gone so far{at_worst}." if scaling.undecided else None,
        "Regions with no model are left out, so the predicted times are lower bounds."
        if scaling.left_out
        else None,
    )


def columns(scaling: Scaling) -> list[str]:
    factors = _FACTORS.values() if scaling.rows[0].factors else ()
    return ["ranks", "time", "90% interval", "speed-up", "efficiency", "core-hours", "source", *factors]


def cells(row: ScalingRow) -> list[str]:
    return [
        f"{row.ranks:,}",
        units.amount(row.time.value),
        "" if row.source == "measured" else wording.interval(row.time),
        f"{row.speedup:,.0f}" if row.speedup >= 100 else units.number(row.speedup),
        f"{math.floor(row.efficiency * 100 + 1e-6)}%",  # rounded up, it might seem to reach the threshold
        units.number(row.core_hours),
        row.source,
        *map(units.percent, row.factors or ()),
    ]


def telling_rows(scaling: Scaling) -> list[ScalingRow]:
    """The ends, those around the threshold and where the source changes, and then others, evenly."""
    rows = scaling.rows
    kept = {0, len(rows) - 1} | {
        n for n, row in enumerate(rows) if row.ranks in (scaling.efficient_up_to, scaling.losses_at)
    }
    kept |= {
        max(n for n, row in enumerate(rows) if row.source == source)
        for source in {row.source for row in rows}
    }
    while len(kept) < min(_ROWS, len(rows)):
        kept.add(max(range(len(rows)), key=lambda n: min(abs(n - other) for other in kept)))
    return [rows[n] for n in sorted(kept)]


def _named(culprits: Sequence[Culprit]) -> str:
    def named(name: str, file: str, line: int, share: float) -> str:
        place = f" at {PurePath(file).name}:{line}" if file and line else ""
        return f"{name}{place} ({units.percent(share)})"

    return ", ".join(named(name, site.file, site.line, share) for name, site, share in culprits)


def losses(scaling: Scaling) -> list[tuple[str, str]]:
    """Pairs of a label and a text."""
    return [
        (
            _FACTORS[loss.factor].capitalize(),
            f"{units.percent(loss.value)} on {units.whole(scaling.losses_at, 'rank')}"
            + (f"; the largest losses: {_named(loss.culprits)}" if loss.culprits else ""),
        )
        for loss in scaling.losses
    ]


def phases(loop: MainLoop | None) -> list[tuple[str, str]]:
    """Pairs of a label and a text."""
    if loop is None:
        return []
    fewest, most = loop.trips
    trips = (
        units.whole(most, "trip")
        if round(fewest) == round(most)
        else f"{round(fewest):,} to {units.whole(most, 'trip')}"
    )
    if loop.steps and loop.real_trips:
        real = f"All times are for {units.whole(loop.steps, 'step')}"
        real += (
            "." if loop.real_trips == loop.steps else f", which take {units.whole(loop.real_trips, 'trip')}."
        )
    else:
        real = "Times are for that length; give the real run's with --steps."
    total = sum(each.time.value for each in loop.phases)
    return [
        ("Main loop", f"{loop.site} in {phrases.short(loop.site.function)} made {trips} in the runs. {real}"),
        *(
            (
                wording.PHASES[phase].capitalize(),
                f"{units.percent(time.value / total)} of the time at the target; the largest parts:"
                f" {_named(culprits)}",
            )
            for phase, time, culprits in loop.phases
        ),
    ]


def explained(report: Report) -> list[tuple[str, str]]:
    return [*(losses(report.scaling) if report.scaling else ()), *phases(report.main_loop)]


def as_csv(scaling: Scaling) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(
        ["p", "time", "low", "high", "source", "speedup", "efficiency", "core_hours", *Factors._fields]
    )
    for row in scaling.rows:
        figures = (row.speedup, row.efficiency, row.core_hours, *(row.factors or ()))
        cells = [
            row.ranks,
            *(f"{each:.6g}" for each in row.time),
            row.source,
            *(f"{each:.4g}" for each in figures),
        ]
        writer.writerow([*cells, *[""] * (0 if row.factors else len(Factors._fields))])
    return text.getvalue()
