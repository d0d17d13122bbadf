"""Experiments made from formulas, for tests of the modeler, the verdicts and the reports."""

from itertools import product

import numpy as np
import pytest

from scalejudge.analyzer.data.experiment import Experiment, Metric, RankTotals, Run
from scalejudge.analyzer.data.regions import Expectation, Expected
from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.growth.assumptions import parse_assumptions, strongest
from scalejudge.analyzer.profiles.table import imported_region

P, N = (4, 8, 16, 32, 64), (10, 20, 40, 80, 160)


def experiment(regions, *, repeat=1, noise=0.0, seed=0, cores=None, memory=None, points=None, **grid):
    """`regions` maps `main/f` to its metrics: a formula, a function, or three (maximum, mean, minimum)."""
    grid = grid or {"p": P, "n": N}
    points = points or [
        dict(zip(grid, map(float, values), strict=True)) for values in product(*grid.values())
    ]
    points = [point for point in points for _ in range(repeat)]
    random = np.random.default_rng(seed)

    def series(truth):
        return np.array(
            [truth(**point) if callable(truth) else formula.evaluate(truth, point) for point in points]
        )

    by_rank = any(isinstance(truth, tuple) for metrics in regions.values() for truth in metrics.values())
    tables = {}
    for row, metrics in enumerate(regions.values()):
        for name, truth in metrics.items():
            table = tables.setdefault(name, np.full((3, len(regions), len(points)), np.nan))
            table[:, row] = [series(one) for one in truth] if isinstance(truth, tuple) else series(truth)
            if name == "time":
                table[:, row] *= random.uniform(1 - noise, 1 + noise, len(points))
    runs = []
    for column, point in enumerate(points):
        totals = wall_time = None
        if memory:
            ranks = int(point["p"])
            peak = np.full(ranks, formula.evaluate(memory, point))
            totals = RankTotals(("host",) * ranks, peak * 0, peak * 0, peak * 0, peak)
            wall_time = float(np.nansum(tables["time"][1, :, column]))
        runs.append(Run(f"run{column}", point, bool(cores and point["p"] > cores), (), wall_time, totals))
    return Experiment(
        tuple(points[0]),
        runs,
        [
            imported_region(tuple(path.split("/")), "app.c", 10 * (row + 1))
            for row, path in enumerate(regions)
        ],
        {name: Metric(*table) if by_rank else Metric(table[0]) for name, table in tables.items()},
    )


def expectation(measured, **by_name):
    """Each value is an `Expected`, or a formula that is proved and tight."""
    expected = {
        region.id: Expected(claim, claim, "proved") if isinstance(claim, str) else claim
        for region in measured.regions
        if (claim := by_name.get(region.name))
    }
    guessed = {id_: claim for id_, claim in expected.items() if claim.source == "llm"}
    expected |= dict.fromkeys(guessed, Expected(None, None, "unknown"))
    return Expectation(measured.parameters, tuple(measured.regions), expected, guessed=guessed)


def assuming(*texts):
    return strongest(parse_assumptions(texts))


def entry(report, name):
    (found,) = (entry for entry in report.regions if entry.region.name == name)
    return found


def same_function(text, truth, names=("p", "n"), tolerance=1e-4):
    """Compared far outside any measured range."""
    points = [dict(zip(names, values, strict=True)) for values in product((50.0, 7000.0), repeat=len(names))]
    return all(
        formula.evaluate(text, point) == pytest.approx(formula.evaluate(truth, point), rel=tolerance)
        for point in points
    )


def partly_timed():
    """Oversubscribed, so the whole run is a sum over regions; and one of those has no time."""
    regions = {
        "main": {"time": "1e-3*n", "blocks": "100*n"},
        "main/untimed": {"visits": "n"},
        "main/solve": {"time": "3e-3*n", "blocks": "300*n"},
    }
    return experiment(regions, cores=4, memory="1e6*n")
