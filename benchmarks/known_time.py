"""Predicts a cluster's strong scaling from a laptop's study and the cluster's own first run, beside ideal
scaling.

    python benchmarks/known_time.py RUNS --sizes n=15360 --steps 2955 --network FIGURES TABLE [TABLE]...

RUNS is the folder of a study. Each table has the columns p and time, for the real run on one machine. Its
first row is given as the known time, and its last row is predicted.
"""

import argparse
from pathlib import Path

import numpy as np

from scalejudge.analyzer import api
from scalejudge.analyzer.data.network import read_network
from scalejudge.analyzer.data.scaling import KnownTime, RealRun


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs", type=Path)
    parser.add_argument("tables", type=Path, nargs="+")
    for option in ("--sizes", "--steps", "--network"):
        parser.add_argument(option, required=True)
    arguments = parser.parse_args()
    study, network, errors = api.load(arguments.runs), read_network(arguments.network), []
    print("| series | ranks | measured | predicted | error | inside | error of ideal scaling |")
    print("|---|---|---|---|---|---|---|")
    for path in arguments.tables:
        table = api.load(path)
        ranks, times = table.points()[:, 0], table.metrics["time"].maximum[0]
        first, last = ranks.argmin(), ranks.argmax()
        if first == last:
            continue
        real = RealRun(steps=int(arguments.steps), known_time=KnownTime(int(ranks[first]), times[first]))
        report = api.report_on(
            study, f"p={ranks[last]:g},{arguments.sizes}", [], None, network=network, real=real
        )
        (value, low, high), truth = report.scaling.rows[-1].time, times[last]
        errors.append((value / truth - 1, times[first] * ranks[first] / ranks[last] / truth - 1))
        print(
            f"| {path.stem} | {ranks[first]:g} to {ranks[last]:g} | {truth:.0f} s | {value:.0f} s"
            f" | {errors[-1][0]:+.1%} | {'yes' if low <= truth <= high else 'no'} | {errors[-1][1]:+.1%} |",
            flush=True,
        )
    for name, function in (("median", np.median), ("worst", np.max)):
        ours, ideal = function(np.abs(errors), axis=0)
        print(f"| {name} | | | | {ours:.1%} | | {ideal:.1%} |")


if __name__ == "__main__":
    main()
