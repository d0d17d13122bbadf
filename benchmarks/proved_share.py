"""The share of a program's executed blocks whose expectation the counts bear out.

    python benchmarks/proved_share.py RUNS... [--declarations FILE.toml] [--bind NAME=SOURCE]...

Each RUNS is a folder that `scalejudge run` filled. The expectations come from its runs on up to a quarter of
its most ranks, and are held against the counts of all its runs.

proved    a formula over the parameters that the blocks follow, in all or a visit at a time
derived   the same, from recorded sizes
baseline  the same test of the guess that every visit costs the same
wrong     a formula that the blocks outgrow, or a tight one that they fall behind, where its assumptions hold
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


def drift(experiment, ratios):
    """The exponent of each parameter in the ratios, in units of its tolerance."""
    known = np.isfinite(ratios) & (ratios > 0)
    if not known.any():
        return np.array([np.nan])
    logs = np.log(experiment.points()[known])
    exponents = np.linalg.lstsq(
        np.column_stack([logs, np.ones(len(logs))]), np.log(ratios[known]), rcond=None
    )
    tolerances = [RANKS_TOLERANCE if name == "p" else SIZE_TOLERANCE for name in experiment.parameters]
    return (exponents[0][:-1] / tolerances)[np.ptp(logs, axis=0) > 0]


def outcome(experiment, row, expected):
    """Unlike a verdict, this gives a loose upper bound nothing."""
    blocks, visits = (experiment.metrics[name].maximum[row] for name in ("blocks", "visits"))
    stated = [
        (expected.expr, expected.source, expected.bound, blocks),
        (expected.per_visit, expected.per_visit_source, expected.per_visit_bound, blocks / visits),
    ]
    # On fewer ranks, a count may still rise towards its bound as the ranks gain neighbours.
    ranks = np.array([run.point["p"] for run in experiment.runs])
    holds = [all(each.holds_at(run.point) for each in expected.assumptions) for run in experiment.runs]
    holds &= ranks >= ranks[ranks <= ranks.max() / FURTHER].max(initial=1)
    found = "open"
    for text, source, bound, counts in (each for each in stated if each[0]):
        values = [formula.evaluate(text, run.point) for run in experiment.runs]
        if (np.abs(drift(experiment, counts / values)) < 1).all():
            return source
        drifts = drift(experiment, np.where(holds, counts, np.nan) / values)
        if (drifts >= 1).any() or (bound == "tight" and (drifts <= -1).any()):
            found = "wrong"
    return found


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
        kind = outcome(experiment, row, expected) if expected else "open"
        totals[kind] += share
        totals["baseline"] += share * (np.abs(drift(experiment, blocks[row] / visits[row])) < 1).all()
        if kind in ("open", "wrong"):
            said = expected and (expected.expr or expected.per_visit)
            why = (
                f"{kind}: {said}" if said else expected.reason if expected else "only the larger runs call it"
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
        parts = ", ".join(f"{name} {found[name]:.1%}" for name in ("proved", "derived", "baseline", "wrong"))
        print(f"{folder.name}: {stated[-1]:.1%} ({parts})")
        for (name, why), part in missing.most_common(arguments.missing):
            print(f"  {part:6.1%}  {name}: {why}")
        for warning in warnings:
            print(f"  warning: {warning}")
    print(f"median: {statistics.median(stated):.1%}, baseline {statistics.median(guessed):.1%}")


if __name__ == "__main__":
    main()
