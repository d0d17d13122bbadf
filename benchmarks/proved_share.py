"""The share of a program's executed blocks whose expectation the counts bear out.

    python benchmarks/proved_share.py RUNS... [--declarations FILE.toml] [--bind NAME=SOURCE]...

Each RUNS is a folder that `scalejudge run` filled. The expectations come from its runs on up to a quarter of
its most ranks, and are held against the counts of all its runs.

proved    a formula over the parameters that the blocks follow, in all or a visit at a time
derived   the same, from recorded sizes
baseline  the same test of the guess that every visit costs the same
"""

import argparse
import contextlib
import shutil
import statistics
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from scalejudge.analyzer.expectation import for_experiment
from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.profiles.load import load

# Counts of a cube with a halo grow a little more slowly than its volume. The ranks span a wider range.
SIZE_TOLERANCE, RANKS_TOLERANCE = 0.5, 0.25
FURTHER = 4


def is_level(experiment, ratios):
    known = np.isfinite(ratios) & (ratios > 0)
    if not known.any():
        return False
    logs = np.log(experiment.points()[known])
    design = np.column_stack([logs, np.ones(len(logs))])
    exponents = np.linalg.lstsq(design, np.log(ratios[known]), rcond=None)[0][:-1]
    tolerances = [RANKS_TOLERANCE if name == "p" else SIZE_TOLERANCE for name in experiment.parameters]
    return bool((np.abs(exponents) < tolerances)[np.ptp(logs, axis=0) > 0].all())


def source_if_followed(experiment, row, expected):
    """Unlike a verdict, this gives a loose upper bound nothing."""
    blocks, visits = (experiment.metrics[name].maximum[row] for name in ("blocks", "visits"))
    stated = (
        (expected.expr, expected.source, blocks),
        (expected.per_visit, expected.per_visit_source, blocks / visits),
    )
    for text, source, counts in (each for each in stated if each[0]):
        if is_level(experiment, counts / [formula.evaluate(text, run.point) for run in experiment.runs]):
            return source
    return None


def shares(folder, declarations, binds):
    experiment = load([folder])
    most = max(run.point["p"] for run in experiment.runs) / FURTHER
    small = load([Path(run.origin) for run in experiment.runs if run.point["p"] <= max(most, 1)])
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        if declarations:
            shutil.copy(declarations, "scalejudge.toml")
        expectation = for_experiment(small, binds).expectation
    blocks, visits = (experiment.metrics[name].maximum for name in ("blocks", "visits"))
    weights = np.nansum(
        experiment.metrics["blocks"].mean * [run.point["p"] for run in experiment.runs], axis=1
    )
    totals, missing = Counter(), Counter()
    for row, region in enumerate(experiment.regions):
        if not (share := weights[row] / weights.sum()):
            continue
        expected = expectation.expected.get(region.id)
        kind = expected and source_if_followed(experiment, row, expected)
        totals[kind] += share
        totals["baseline"] += share * is_level(experiment, blocks[row] / visits[row])
        if not kind:
            said = expected and (expected.expr or expected.per_visit)
            why = (
                f"the counts do not follow {said}"
                if said
                else expected.reason
                if expected
                else "only the larger runs call it"
            )
            missing[region.name.partition("<")[0], why] += share
    return totals, missing, expectation.warnings


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("--declarations", type=lambda text: Path(text).resolve())
    parser.add_argument("--bind", action="append", default=[])
    parser.add_argument("--missing", type=int, default=3, help="how many open functions to list")
    arguments = parser.parse_args()
    stated, guessed = [], []
    for folder in arguments.runs:
        with np.errstate(all="ignore"):
            found, missing, warnings = shares(folder, arguments.declarations, arguments.bind)
        stated.append(found["proved"] + found["derived"])
        guessed.append(found["baseline"])
        parts = ", ".join(f"{name} {found[name]:.1%}" for name in ("proved", "derived", "baseline"))
        print(f"{folder.name}: {stated[-1]:.1%} ({parts})")
        for (name, why), part in missing.most_common(arguments.missing):
            print(f"  {part:6.1%}  {name}: {why}")
        for warning in warnings:
            print(f"  warning: {warning}")
    print(f"median: {statistics.median(stated):.1%}, baseline {statistics.median(guessed):.1%}")


if __name__ == "__main__":
    main()
