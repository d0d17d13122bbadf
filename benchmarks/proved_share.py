"""The share of a program's executed blocks whose expectation the counts bear out.

    python benchmarks/proved_share.py RUNS... [--declarations FILE.toml] [--bind NAME=SOURCE]...

Each RUNS is a folder that `scalejudge run` filled.

proved    a formula over the parameters that the blocks follow, in all or a visit at a time
baseline  the same test of the guess that every visit costs the same
stated    a proof, or a cost over quantities
symbolic  a cost over quantities that the blocks of a visit follow, each quantity taken from counted trips
shared    of the loops that share a quantity with an earlier loop of their region, the trips that it predicts
"""

import argparse
import ast
import contextlib
import shutil
import statistics
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from scalejudge.analyzer.api import assess
from scalejudge.analyzer.expectation import for_experiment
from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.profiles.load import load

# Counts of a cube with a halo grow a little more slowly than its volume.
EXPONENT_TOLERANCE = 0.5
TRIPS_TOLERANCE = 0.25


def is_level(experiment, ratios):
    """Unlike a verdict, this gives a loose upper bound nothing."""
    known = np.isfinite(ratios) & (ratios > 0)
    design = np.column_stack([np.log(experiment.points()[known]), np.ones(known.sum())])
    exponents = np.linalg.lstsq(design, np.log(ratios[known]), rcond=None)[0][:-1]
    varied = np.ptp(design[:, :-1], axis=0) > 0 if known.any() else []
    return bool(known.any() and np.all(np.abs(exponents[varied]) < EXPONENT_TOLERANCE))


def per_visit(experiment, row):
    with np.errstate(all="ignore"):
        return experiment.metrics["blocks"].maximum[row] / experiment.metrics["visits"].maximum[row]


def follows_proof(experiment, row, expected):
    stated = (
        (expected.expr, experiment.metrics["blocks"].maximum[row]),
        (expected.per_visit, per_visit(experiment, row)),
    )
    return any(
        is_level(experiment, blocks / [formula.evaluate(text, run.point) for run in experiment.runs])
        for text, blocks in stated
        if text
    )


def measured_quantities(experiment, expectation):
    """By region: each quantity's value in every run from its first loop, and the trips of its other loops."""
    counts = {(experiment.regions[loop.region].id, loop.number): loop for loop in experiment.loops}
    values, predicted, shared = {}, 0.0, 0.0
    for quantity in expectation.quantities:
        for bounded in sorted(quantity.loops):
            loop = counts.get((bounded.region, bounded.number))
            if loop is None or not np.nansum(loop.trips):
                continue
            with np.errstate(all="ignore"):
                trips = loop.trips / loop.entries
            known = values.setdefault(bounded.region, {})
            if quantity.name not in known:
                known[quantity.name] = (trips - bounded.offset) / bounded.scale
                continue
            error = np.abs(bounded.scale * known[quantity.name] + bounded.offset - trips)
            shared += np.nansum(loop.trips)
            predicted += np.nansum(loop.trips[error <= TRIPS_TOLERANCE * trips + 1])
    return values, predicted / shared if shared else np.nan


def follows_quantities(experiment, row, symbolic, values):
    """A quantity that no counted loop tells, such as the size of a map, is left at 2."""

    class Plain(ast.NodeTransformer):
        def visit_Attribute(self, node):
            return ast.Name(ast.unparse(node).replace(".", "__"))

    text = ast.unparse(Plain().visit(ast.parse(symbolic)))
    costs = []
    for column, run in enumerate(experiment.runs):
        known = {name.replace(".", "__"): np.fmax(series[column], 1) for name, series in values.items()}
        costs.append(formula.evaluate(text, dict.fromkeys(formula.names(text), 2) | run.point | known))
    return is_level(experiment, per_visit(experiment, row) / np.fmax(costs, 1))


def shares(experiment, declarations, binds):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        if declarations:
            shutil.copy(declarations, "scalejudge.toml")
        expectation = for_experiment(experiment, binds).expectation
    judged = {entry.region.id: entry for entry in assess(experiment, expectation, None).regions}
    blocks = np.nansum(experiment.metrics["blocks"].mean, axis=1)
    values, shared = measured_quantities(experiment, expectation)
    totals, missing = dict.fromkeys(("proved", "baseline", "stated", "symbolic"), 0.0), {}
    for row, region in enumerate(experiment.regions):
        if not blocks[row]:
            continue
        expected, share = expectation.expected[region.id], blocks[row] / blocks.sum()
        differs = any(finding.verdict == "unexpected-work" for finding in judged[region.id].findings)
        is_proved = not differs and follows_proof(experiment, row, expected)
        outcomes = {
            "proved": is_proved,
            "baseline": follows_proof(experiment, row, replace(expected, expr=None, per_visit="1")),
            "stated": bool(expected.per_visit or expected.symbolic),
            "symbolic": bool(expected.symbolic)
            and follows_quantities(experiment, row, expected.symbolic, values.get(region.id, {})),
        }
        for name, holds in outcomes.items():
            totals[name] += share * holds
        if not is_proved:
            said = expected.expr or expected.per_visit
            key = (
                region.name.partition("<")[0],
                f"the counts do not follow {said}" if said else expected.reason,
            )
            missing[key] = missing.get(key, 0) + share
    return (
        totals | {"shared": shared},
        sorted(missing.items(), key=lambda item: -item[1]),
        expectation.warnings,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("--declarations", type=lambda text: Path(text).resolve())
    parser.add_argument("--bind", action="append", default=[])
    parser.add_argument("--missing", type=int, default=3, help="how many unproved functions to list")
    arguments = parser.parse_args()
    proved = []
    for folder in arguments.runs:
        found, missing, warnings = shares(load([folder]), arguments.declarations, arguments.bind)
        proved.append(found["proved"])
        print(f"{folder.name}: " + ", ".join(f"{name} {share:.1%}" for name, share in found.items()))
        for (name, why), part in missing[: arguments.missing]:
            print(f"  {part:6.1%}  {name}: {why}")
        for warning in warnings:
            print(f"  warning: {warning}")
    print(f"median proved: {statistics.median(proved):.1%}")


if __name__ == "__main__":
    main()
