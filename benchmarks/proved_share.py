"""The share of a program's executed blocks that lie in regions whose expectation the block counts bear out.

    python benchmarks/proved_share.py RUNS [DECLARATIONS.toml]

RUNS is a folder that `scalejudge run` filled. benchmarks/declarations holds files for three public codes.
"""

import argparse
import contextlib
import shutil
import tempfile
from pathlib import Path

import numpy as np

from scalejudge.analyzer.expectation import for_experiment
from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.profiles.load import load
from scalejudge.analyzer.verdicts.assessment import assess

# Counts of a cube with a halo grow a little more slowly than its volume.
EXPONENT_TOLERANCE = 0.5


def grows_alike(experiment, row, expected):
    """Blocks over the formula stay level. Unlike the verdict, this gives a loose upper bound nothing."""
    text = expected.expr or expected.per_visit
    blocks = experiment.metrics["blocks"].maximum[row]
    blocks = blocks if expected.expr else blocks / experiment.metrics["visits"].maximum[row]
    ratios = blocks / [formula.evaluate(text, run.point) for run in experiment.runs]
    known = np.isfinite(ratios) & (ratios > 0)
    design = np.column_stack([np.log(experiment.points()[known]), np.ones(known.sum())])
    exponents = np.linalg.lstsq(design, np.log(ratios[known]), rcond=None)[0][:-1]
    return bool(np.all(np.abs(exponents) < EXPONENT_TOLERANCE))


def shares(experiment, declarations):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        if declarations:
            shutil.copy(declarations, "scalejudge.toml")
        expectation = for_experiment(experiment).expectation
    judged = {region["id"]: region for region in assess(experiment, expectation, None).to_json()["regions"]}
    blocks = np.nansum(experiment.metrics["blocks"].mean, axis=1)
    agreeing, missing = 0.0, []
    for row, region in enumerate(experiment.regions):
        expected, entry = expectation.expected[region.id], judged[region.id]
        stated = blocks[row] > 0 and (expected.expr or expected.per_visit) and "expected" in entry["views"]
        differs = any(finding["verdict"] == "unexpected-work" for finding in entry["findings"])
        if stated and not differs and grows_alike(experiment, row, expected):
            agreeing += blocks[row]
        else:
            missing.append(
                (blocks[row] / blocks.sum(), region.name, "disagrees" if stated else "no expectation")
            )
    return agreeing / blocks.sum(), sorted(missing, reverse=True)[:4], expectation.warnings


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs", type=Path)
    parser.add_argument("declarations", type=Path, nargs="?")
    arguments = parser.parse_args()
    experiment = load([arguments.runs])
    for declarations in [None, *([arguments.declarations.resolve()] if arguments.declarations else [])]:
        share, missing, warnings = shares(experiment, declarations)
        print(f"{declarations.name if declarations else 'no declarations'}: {share:.1%} of blocks")
        for part, name, why in missing:
            print(f"  {part:6.1%}  {name}: {why}")
        for warning in warnings:
            print(f"  warning: {warning}")


if __name__ == "__main__":
    main()
