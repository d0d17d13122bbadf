"""Predicts the largest rank count of real Score-P runs from the smaller ones, beside Extra-P.

benchmarks/holdout.py FOLDER
"""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

import numpy as np
import peer

from scalejudge.analyzer import api, formula
from scalejudge.analyzer.profiles.experiment import Metric


def subset(experiment, runs, statistic, metrics):
    """The given runs, with one statistic over ranks as the only value."""
    return api.Experiment(
        experiment.parameters,
        [experiment.runs[run] for run in runs],
        experiment.regions,
        {name: Metric(getattr(experiment.metrics[name], statistic)[:, runs]) for name in metrics},
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    experiment = api.load(parser.parse_args().folder)
    ranks = np.array([run.point["p"] for run in experiment.runs])
    known, held = np.flatnonzero(ranks < ranks.max()), np.flatnonzero(ranks == ranks.max())
    points = [experiment.runs[run].point for run in held]
    print(f"{len(experiment.regions)} call paths, {len(held)} runs at p={ranks.max():g} held out")
    print("| values | Extra-P | from time alone | ratio | with calls | ratio | inside the 90% interval |")
    print("|---|---|---|---|---|---|---|")
    for statistic in ("mean", "maximum"):
        truth = getattr(experiment.metrics["time"], statistic)[:, held]
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "known.txt"
            api.export(subset(experiment, known, statistic, ["time"]), path)
            formulas = peer.models(path, len(experiment.regions))
        theirs = np.nanmedian(
            np.abs([[formula.evaluate(f, at) for at in points] for f in formulas] / truth - 1)
        )
        cells, inside = [f"{theirs:.1%}"], []
        for metrics in (["time"], ["time", "visits"]):
            reports = [api.analyze(subset(experiment, known, statistic, metrics), at) for at in points]
            by_id = [{entry.region.id: entry.prediction for entry in report.regions} for report in reports]
            predicted = np.array([[found[region.id] for found in by_id] for region in experiment.regions])
            error = np.nanmedian(np.abs(predicted[..., 0] / truth - 1))
            cells += [f"{error:.1%}", f"{error / theirs:.2f}"]
            inside.append(f"{np.mean((predicted[..., 1] <= truth) & (truth <= predicted[..., 2])):.0%}")
        print(f"| {statistic} over ranks | {' | '.join(cells)} | {' and '.join(inside)} |")


if __name__ == "__main__":
    main()
