"""`vet` on real runs, a fifth of them beside a competing process, against z-scores. Needs an idle machine."""

from __future__ import annotations

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from simulated import APPS, BIN, call

from scalejudge.analyzer import api
from scalejudge.analyzer.provenance.vetting import vet

SIZES = {"stencil": (112, 128, 144), "cg": (400_000, 600_000, 800_000)}
REPETITIONS, DISTURBED = 8, 0.2
COMPETITORS = (
    "while True: pass",
    "a, b = bytearray(1 << 26), bytearray(1 << 26)\nwhile True: a[:] = b",
    "now = time.process_time\nwhile True:\n end = now() + 0.01\n while now() < end: pass\n time.sleep(0.01)",
)


def measure(app: str, folder: Path, cores: list[int], seed: int) -> None:
    """Each rank is bound to a core, and a competitor to one of those."""
    folder.mkdir(parents=True)
    call(BIN / "scalejudge-mpicc", "-O2", APPS / f"{app}.c", "-o", folder / app, "-lm")
    runs = [(p, n, r) for r in range(REPETITIONS) for p in range(1, len(cores) + 1) for n in SIZES[app]]
    chance, labels = random.Random(seed), []
    chosen = chance.sample(runs, round(DISTURBED * len(runs)))
    bound = f'set -- {" ".join(map(str, cores))}; shift "$OMPI_COMM_WORLD_RANK"'
    bound += f'; exec taskset -c "$1" {folder / app} "$0"'
    for p, n, r in runs:
        competitor, name = None, f"{p}-{n}-{r}"
        if (p, n, r) in chosen:
            code = (
                f"import os, time\nos.sched_setaffinity(0, [{chance.choice(cores[:p])}])\nprint(flush=True)\n"
            )
            competitor = subprocess.Popen(
                [sys.executable, "-c", code + COMPETITORS[len(labels) % len(COMPETITORS)]],
                stdout=subprocess.PIPE,
            )
            competitor.stdout.readline()  # it is on its core
            labels.append(name)
        try:
            options = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", p]
            call(
                "mpirun",
                *options,
                "sh",
                "-c",
                bound,
                n,
                SCALEJUDGE_PARAMS=f"n={n}",
                SCALEJUDGE_DIR=str(folder / "runs" / name),
            )
        finally:
            if competitor:
                competitor.kill()
                competitor.wait()
    (folder / "labels").write_text(json.dumps(labels))


def z_scores(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / values.std(ddof=1)


def flags(folder: Path) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    experiment, labels = api.load(folder / "runs"), json.loads((folder / "labels").read_text())
    wall, points = np.array([run.wall_time for run in experiment.runs]), experiment.points()
    own = np.zeros(len(wall))
    for point in np.unique(points, axis=0):
        same = (points == point).all(axis=1)
        own[same] = z_scores(wall[same])
    per_block = z_scores(wall / [run.ranks.blocks.max() for run in experiment.runs])
    return np.array([Path(run.origin).parent.name in labels for run in experiment.runs]), {
        "`vet`": np.array([verdict.status == "odd" for verdict in vet(experiment).runs]),
        "z > 2, of the time within each configuration": own > 2,
        "z > 1, the same": own > 1,
        "z > 2, of the time a block over all runs": per_block > 2,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cores", type=int, default=2, help="the most ranks")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--keep", type=Path, help="a folder for the runs; a later call only judges them again"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.keep or Path(scratch)).absolute()
        for number, app in enumerate(SIZES):
            if not (folder / app).exists():
                measure(
                    app,
                    folder / app,
                    sorted(os.sched_getaffinity(0))[: arguments.cores],
                    arguments.seed + number,
                )
        results = [flags(folder / app) for app in SIZES]
    truth = np.concatenate([labels for labels, _ in results])
    print(f"{len(truth)} runs, {truth.sum()} disturbed\n\n| method | precision | recall |\n|---|---|---|")
    for method in results[0][1]:
        flagged = np.concatenate([found[method] for _, found in results])
        hits = (flagged & truth).sum()
        print(f"| {method} | {hits / max(flagged.sum(), 1):.2f} | {hits / truth.sum():.2f} |")


if __name__ == "__main__":
    main()
