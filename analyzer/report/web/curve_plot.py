"""The scaling curve as a picture that stands on its own, so that it can be saved for a proposal."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

from scalejudge.analyzer.data.scaling import RowSource, Scaling, ScalingRow
from scalejudge.analyzer.support import units

Scale = Callable[[float], float]
_WIDTH, _LEFT, _RIGHT = 560, 66, 536
_TIME, _EFFICIENCY, _HEIGHT = (24, 204), (254, 374), 440  # each panel's top and bottom
_BLUE, _GREY = "#2a7fd4", "#8a949e"
_FILLS: dict[RowSource, str] = {"measured": _BLUE, "emulated": "#e07b00", "predicted": "none"}
_MOST_TICKS, _WIDEST_BAND = 6, 10.0


def as_svg(scaling: Scaling) -> str:
    """Two panels over the same ranks. It holds no text of the user's."""
    rows = scaling.rows
    x = _log_scale(rows[0].ranks, rows[-1].ranks, _LEFT + 8, _RIGHT - 8)
    parts = [*_time_panel(scaling, x), *_efficiency_panel(scaling, x), *_legend(rows)]
    for top, bottom in (_TIME, _EFFICIENCY):
        parts += _rank_axis(rows, x, top, bottom)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img"'
        ' aria-label="Time and efficiency against ranks" style="font: 12px sans-serif; fill: currentColor">'
        f"{''.join(parts)}</svg>"
    )


def _log_scale(low: float, high: float, start: float, end: float) -> Scale:
    span = math.log(high / low) or 1
    return lambda value: start + (end - start) * math.log(min(max(value, low), high) / low) / span


def _text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{words}</text>'


def _points(pairs: Iterable[tuple[float, float]]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in pairs)


def _line(pairs: Iterable[tuple[float, float]], colour: str, width: float, dashes: str = "none") -> str:
    style = f"fill: none; stroke: {colour}; stroke-width: {width}; stroke-dasharray: {dashes}"
    return f'<polyline points="{_points(pairs)}" style="{style}"/>'


def _dot(x: float, y: float, source: RowSource) -> str:
    outline = _BLUE if source == "predicted" else _FILLS[source]
    return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3.5" style="fill: {_FILLS[source]}; stroke: {outline}"/>'


def _level(y: float, label: str) -> Iterator[str]:
    yield _line([(_LEFT, y), (_RIGHT, y)], _GREY, 0.3)
    yield _text(_LEFT - 5, y + 4, label, "end")


def _series(rows: Sequence[ScalingRow], x: Scale, heights: Sequence[float]) -> Iterator[str]:
    places = [(x(row.ranks), height) for row, height in zip(rows, heights, strict=True)]
    yield _line(places, _BLUE, 1.5)
    yield from (_dot(*place, row.source) for place, row in zip(places, rows, strict=True))


def _time_panel(scaling: Scaling, x: Scale) -> Iterator[str]:
    rows, (top, bottom) = scaling.rows, _TIME
    ideal = [row.time.value * row.efficiency for row in rows]
    values = [*ideal, *(row.time.value for row in rows)]
    low = min(*values, *(max(row.time.low, row.time.value / _WIDEST_BAND) for row in rows)) / 1.2
    high = max(*values, *(min(row.time.high, row.time.value * _WIDEST_BAND) for row in rows)) * 1.2
    y = _log_scale(low, high, bottom, top)
    yield _text(0, top - 12, f"Time in seconds, {scaling.kind} scaling")
    for tick in _round_values(low, high):
        yield from _level(y(tick), f"{tick:,.0f}" if 1000 <= tick < 1e7 else f"{tick:g}")
    band = [(x(row.ranks), y(row.time.low)) for row in rows]
    band += [(x(row.ranks), y(row.time.high)) for row in reversed(rows)]
    yield f'<polygon points="{_points(band)}" style="fill: {_BLUE}; opacity: .16"/>'
    yield _line([(x(row.ranks), y(each)) for row, each in zip(rows, ideal, strict=True)], _GREY, 1, "4 4")
    yield from _series(rows, x, [y(row.time.value) for row in rows])


def _round_values(low: float, high: float) -> list[float]:
    powers, found = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1), list[float]()
    for multiples in ((1,), (1, 2, 5), (1, 1.5, 2, 3, 4, 5, 6, 8)):
        if len(found) < 3:
            found = [
                each * 10.0**power
                for power in powers
                for each in multiples
                if low <= each * 10.0**power <= high
            ]
    return found[:: math.ceil(len(found) / _MOST_TICKS) or 1]


def _efficiency_panel(scaling: Scaling, x: Scale) -> Iterator[str]:
    (top, bottom), most = _EFFICIENCY, max(row.efficiency for row in scaling.rows) * 1.05

    def y(share: float) -> float:
        return bottom + (top - bottom) * share / most

    yield _text(0, top - 12, "Parallel efficiency")
    for share in (0, 0.5, 1):
        yield from _level(y(share), units.percent(share))
    threshold = y(scaling.threshold)
    yield _line([(_LEFT, threshold), (_RIGHT, threshold)], _GREY, 1, "4 4")
    yield _text(
        _LEFT + 4,
        threshold + 14,
        f"{scaling.threshold:.0%} up to {units.whole(scaling.efficient_up_to, 'rank')}",
    )
    yield from _series(scaling.rows, x, [y(row.efficiency) for row in scaling.rows])


def _rank_axis(rows: Sequence[ScalingRow], x: Scale, top: float, bottom: float) -> Iterator[str]:
    last = math.inf
    for row in reversed(rows):
        label, place = f"{row.ranks:,}" if row.ranks < 1e7 else f"{row.ranks:.2g}", x(row.ranks)
        if last - place >= 7 * len(label) + 16:
            yield _line([(place, top), (place, bottom)], _GREY, 0.3)
            yield _text(place, bottom + 15, label, "middle")
            last = place


def _legend(rows: Sequence[ScalingRow]) -> Iterator[str]:
    yield _text((_LEFT + _RIGHT) / 2, _EFFICIENCY[1] + 32, "ranks", "middle")
    left, y = float(_LEFT), _HEIGHT - 8
    for source in (source for source in _FILLS if any(row.source == source for row in rows)):
        yield _dot(left, y - 4, source) + _text(left + 8, y, source)
        left += 86
    yield _text(left, y, "shaded: 90% interval; dashed: ideal")
