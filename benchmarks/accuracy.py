"""Accuracy, intervals and bottleneck detection on seeded synthetic experiments, beside Extra-P.

A 5 x 5 grid, uniform relative noise, and predictions at 8 times the largest p and n. Both tools read the
same file; Extra-P gets the times only, since it cannot use block counts.
"""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

import numpy as np
import peer
import truths

from scalejudge.analyzer import api
from scalejudge.analyzer.growth import formula


def analyse(folder: Path, grid, metrics) -> list[api.RegionReport]:
    path = folder / "ours.txt"
    truths.write_text(path, grid, metrics)
    p, n = 8 * grid.max(axis=0)
    return sorted(api.analyze(path, {"p": p, "n": n}).regions, key=lambda entry: int(entry.region.name[1:]))


def prediction_row(folder, grid, random, family, noise, blocks, count, with_peer) -> str:
    """`blocks` is None, or the factor by which one term's blocks may cost more or less than the mean."""
    work = [truths.FAMILIES[family](random) for _ in range(count)]
    times = [truth.reweighed(random, blocks or 1.0) for truth in work]
    metrics = {"time": truths.measure(random, np.array([truth(grid) for truth in times]), noise, 5)}
    target = 8 * grid.max(axis=0)
    expected = np.array([truth(target) for truth in times])
    theirs = "-"
    if with_peer:
        truths.write_text(folder / "theirs.txt", grid, metrics)
        at = {"p": target[0], "n": target[1]}
        values = [formula.evaluate(text, at) for text in peer.models(folder / "theirs.txt", count)]
        theirs = f"{np.mean(np.abs(values / expected - 1) <= 0.2):.0%}"
    if blocks:
        metrics["blocks"] = np.array([np.round(1000 * truth(grid))[:, None] for truth in work])
    refused = (np.nan,) * 3  # a miss in every column
    value, low, high = np.array([entry.prediction or refused for entry in analyse(folder, grid, metrics)]).T
    given = (
        "time" if not blocks else "time, blocks" + (f" of uneven cost ({blocks:g}x)" if blocks > 1 else "")
    )
    inside, width = (
        np.mean((low <= expected) & (expected <= high)),
        np.nanmedian(high / np.maximum(low, 1e-300)),
    )
    return (
        f"| {family} | {noise:.0%} | {given} | {np.mean(np.abs(value / expected - 1) <= 0.2):.1%} | {theirs} "
        f"| {inside:.1%} | {width:.2f} |"
    )


def bottleneck_row(folder, grid, random, family, shape, spread, count) -> str:
    """A fifth of the regions get a time a block that doubles from the fewest ranks to the most."""
    work = [truths.FAMILIES[family](random) for _ in range(count)]
    p = grid[:, 0]
    along = np.log(p / p.min()) / np.log(p.max() / p.min())
    doubling = {"power": 2**along, "logarithm": 1 + along, "linear": 1 + (p - p.min()) / np.ptp(p)}[shape]
    planted = np.arange(count) % 5 == 0
    exact = np.array([truth.reweighed(random, spread)(grid) for truth in work])
    metrics = {
        "time": truths.measure(random, exact * np.where(planted[:, None], doubling, 1), 0.2, 2),
        "blocks": np.array([np.round(1000 * truth(grid))[:, None] for truth in work]),
    }
    found = np.array([entry.verdict == "bottleneck" for entry in analyse(folder, grid, metrics)])
    cost = "even" if spread == 1 else f"uneven ({spread:g}x)"
    return f"| {family} | {shape} | {cost} | {found[planted].mean():.1%} | {found[~planted].mean():.1%} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2025)
    parser.add_argument("--series", type=int, default=400, help="in each row")
    parser.add_argument("--narrow", action="store_true", help="p from 32 to 512, and n only from 10 to 50")
    parser.add_argument(
        "--alone", action="store_true", help="leave Extra-P out, which takes most of the time"
    )
    arguments = parser.parse_args()
    random, count = np.random.default_rng(arguments.seed), arguments.series
    grid = truths.NARROW_GRID if arguments.narrow else truths.GRID
    with tempfile.TemporaryDirectory() as name:
        print("| truths | noise | given | within 20% | Extra-P | interval holds truth | median high/low |")
        print("|---|---|---|---|---|---|---|")
        for family in truths.FAMILIES:
            for noise, blocks in ((0.2, None), (0.5, 1.0), (0.5, 3.0)):
                with_peer = not arguments.alone and blocks != 3.0
                print(
                    prediction_row(Path(name), grid, random, family, noise, blocks, count, with_peer),
                    flush=True,
                )
        print(
            "\n| truths | doubling | cost of blocks | planted found | false alarms |\n|---|---|---|---|---|"
        )
        for family, shape, spread in (
            ("usual", "power", 1.0),
            ("usual", "logarithm", 1.0),
            ("usual", "linear", 1.0),
            ("strong", "power", 1.0),
            ("any", "power", 1.0),
            ("usual", "power", 3.0),
        ):
            print(bottleneck_row(Path(name), grid, random, family, shape, spread, count), flush=True)


if __name__ == "__main__":
    main()
