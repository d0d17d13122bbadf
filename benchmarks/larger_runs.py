"""Predicts real programs' blocks on more ranks from small runs, beside a straight line and Extra-P.

    python benchmarks/larger_runs.py SMALL LARGE [SMALL LARGE]...

Each is a folder that `scalejudge run` filled. LARGE holds runs of the same program on more ranks, at sizes
that SMALL has too. Regions count if a rank executes 1,000 blocks there. A refusal is a miss. The line goes
through the last two rank counts, in log-log. "far" is a rank's predicted blocks on 100,000 ranks, over those
measured in LARGE: near 1 for a program that is weakly scaled and sound.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import peer

from scalejudge.analyzer import api
from scalejudge.analyzer.data.experiment import Metric
from scalejudge.analyzer.growth import formula

LEAST_BLOCKS, CLOSE, FAR = 1000, 0.25, 100_000


def predicted_blocks(small, point):
    outcomes = {entry.region.id: entry.predicted["blocks"] for entry in api.analyze(small, point).regions}
    return {
        key: each if isinstance(each, api.Prediction) else (np.nan,) * 3 for key, each in outcomes.items()
    }


def baselines(small, blocks, point):
    """The straight line, and no change from the most ranks."""
    along = [k for k, run in enumerate(small.runs) if run.point | {"p": point["p"]} == point]
    before, last = sorted({small.runs[k].point["p"]: k for k in along}.items())[-2:]
    with np.errstate(all="ignore"):
        slope = np.log(blocks[:, last[1]] / blocks[:, before[1]]) / np.log(last[0] / before[0])
    unchanged = blocks[:, last[1]]
    return unchanged * (point["p"] / last[0]) ** np.where(np.isfinite(slope), slope, 0), unchanged


def extrap(small, rows, blocks, point):
    runs = [type(run)(run.origin, run.point) for run in small.runs]
    regions = [api.Region(str(row), (f"r{row}",)) for row in rows]
    with tempfile.TemporaryDirectory() as folder:
        api.export(
            api.Experiment(small.parameters, runs, regions, {"time": Metric(blocks)}), f"{folder}/a.txt"
        )
        return np.array(
            [formula.evaluate(text, point) for text in peer.models(Path(folder, "a.txt"), len(rows))]
        )


def compare(small, large, column, with_peer):
    """Rows of truth, value, low, high, the two baselines and Extra-P's value; and the ratio far out."""
    point, position = large.runs[column].point, {region.id: row for row, region in enumerate(small.regions)}
    counted = zip(large.regions, large.metrics["blocks"].maximum[:, column], strict=True)
    truth = {
        region.id: blocks for region, blocks in counted if blocks >= LEAST_BLOCKS and region.id in position
    }
    rows = [position[key] for key in truth]
    blocks, ours = np.nan_to_num(small.metrics["blocks"].maximum[rows]), predicted_blocks(small, point)
    theirs = extrap(small, rows, blocks, point) if with_peer else np.full(len(rows), np.nan)
    table = [
        list(truth.values()),
        *np.array([ours[key] for key in truth]).T,
        *baselines(small, blocks, point),
        theirs,
    ]
    far = np.nansum([value for value, _, _ in predicted_blocks(small, point | {"p": FAR}).values()])
    return np.array(table), far / np.nansum(large.metrics["blocks"].maximum[:, column])


def row(name, table, far):
    truth, value, low, high, line, unchanged, theirs = table
    is_inside = (low <= truth * (1 + 1e-6)) & (truth <= high * (1 + 1e-6))
    is_wrong = ~is_inside & ((value > 2 * truth) | (value < truth / 2))
    close = (f"{np.mean(np.abs(each / truth - 1) <= CLOSE):.1%}" for each in (value, line, unchanged, theirs))
    with np.errstate(all="ignore"):
        width = np.nanmedian(high / low)
    cells = [
        name,
        len(truth),
        *close,
        f"{is_wrong.mean():.1%}",
        f"{is_inside.mean():.1%}",
        f"{width:.2f}",
        far,
    ]
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--alone", action="store_true", help="leave Extra-P out")
    arguments = parser.parse_args()
    if len(arguments.folders) % 2:
        parser.error("give the folders in pairs")
    print(
        "| program | regions | within 25% | line | no change | Extra-P | 2x off, outside | inside |"
        " high/low | far |"
    )
    print("|---|---|---|---|---|---|---|---|---|---|")
    tables = []
    for folder, larger in zip(arguments.folders[::2], arguments.folders[1::2], strict=True):
        small, large = api.load(folder), api.load(larger)
        found = [compare(small, large, column, not arguments.alone) for column in range(len(large.runs))]
        tables.append(np.hstack([table for table, _ in found]))
        row(folder.name, tables[-1], f"{found[-1][1]:.2g}")
    row("all", np.hstack(tables), "")


if __name__ == "__main__":
    main()
