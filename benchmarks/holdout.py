"""Predicts the largest rank count of real Score-P runs from the smaller ones, beside Extra-P.

Errors are relative, over all call paths and held-out runs. Extra-P fits the same times as scalejudge.
"""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

import numpy as np
import peer

from scalejudge.analyzer import api
from scalejudge.analyzer.data.experiment import Metric
from scalejudge.analyzer.growth import formula


def times_only(experiment: api.Experiment, statistic: str) -> api.Experiment:
    runs = [type(run)(run.origin, run.point) for run in experiment.runs]
    values = getattr(experiment.metrics["time"], statistic)
    return api.Experiment(experiment.parameters, runs, experiment.regions, {"time": Metric(values)})


def extrap_predictions(experiment: api.Experiment, points: list[dict[str, float]]) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        api.export(experiment, Path(folder) / "known.txt")
        formulas = peer.models(Path(folder) / "known.txt", len(experiment.regions))
    return np.array([[formula.evaluate(text, at) for at in points] for text in formulas])


def our_predictions(experiment: api.Experiment, points: list[dict[str, float]]) -> np.ndarray:
    reports = [{entry.region.id: entry for entry in api.analyze(experiment, at).regions} for at in points]
    return np.array(
        [
            [report[region.id].prediction or (np.nan,) * 3 for report in reports]
            for region in experiment.regions
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a folder of Score-P runs, named like app.p8.size30.r1")
    everything = api.load(parser.parse_args().folder)
    most = max(run.point["p"] for run in everything.runs)
    known = api.load([run.origin for run in everything.runs if run.point["p"] < most])
    held = [index for index, run in enumerate(everything.runs) if run.point["p"] == most]
    points = [everything.runs[index].point for index in held]
    rows = [[region.id for region in everything.regions].index(region.id) for region in known.regions]
    print(f"{len(rows)} call paths, {len(held)} runs at p={most:g} held out\n")
    print("| time of | scalejudge reads | median error | Extra-P's | ratio | runs inside the 90% interval |")
    print("|---|---|---|---|---|---|")
    for statistic, whole in (("mean", False), ("maximum", False), ("maximum", True)):
        truth = getattr(everything.metrics["time"], statistic)[np.ix_(rows, held)]
        times = times_only(known, statistic)
        theirs = np.nanmedian(np.abs(extrap_predictions(times, points) / truth - 1))
        value, low, high = np.moveaxis(our_predictions(known if whole else times, points), 2, 0)
        ours = np.nanmedian(np.abs(value / truth - 1))
        print(
            f"| {statistic} over ranks | {'the profiles' if whole else 'those times'} | {ours:.1%} "
            f"| {theirs:.1%} | {ours / theirs:.2f} | {np.mean((low <= truth) & (truth <= high)):.0%} |"
        )


if __name__ == "__main__":
    main()
