"""`transfer` between two simulated clusters, beside one scale factor and a model of the three runs alone."""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

import numpy as np
import simulated

from scalejudge.analyzer import api
from scalejudge.analyzer.transfer.composition import TimeComposition
from scalejudge.analyzer.transfer.forecast import forecast

FIRST, SECOND = "speed=1,latency=1us,bandwidth=12.5GBps", "speed=3,latency=4us,bandwidth=2.5GBps"
RANKS = "4,8,16,32,64"
PROGRAMS = {
    "stencil": ("stencil.c", [], "6,12,24,36"),
    "cg": ("cg.c", [], "100,400,1600,6400"),
    "cg, faulty": ("cg.c", ["-DPLANT_FAULT"], "100,400,1600,6400"),
    "nbody": ("nbody.cpp", [], "64,128,256,512"),
    "nbody, faulty": ("nbody.cpp", ["-DPLANT_FAULT"], "64,128,256,512"),
    "samplesort": ("samplesort.c", [], "256,1024,4096,16384"),
}


def measure(folder: Path, second: str, source: str, flags: list[str], sizes: str) -> str:
    command = ["--", simulated.build(source, folder / "program", *flags), "{n}"]
    grid = simulated.grid(p=RANKS, n=sizes)
    study = api.load(simulated.run(folder / "first", FIRST, *grid, *command))
    truth = {
        tuple(run.point.values()): run.wall_time
        for run in api.load(simulated.run(folder / "second", second, *grid, *command)).runs
    }
    simulated.call(simulated.BIN / "scalejudge", "transfer", folder / "first", "--plan", folder / "plan.json")
    three = api.load(simulated.run(folder / "three", second, "--plan", folder / "plan.json"))
    result = forecast(TimeComposition(study, api.analyze(study)), three)
    made = {tuple(run.point.values()): run.wall_time for run in three.runs}
    before = {tuple(row.point.values()): row.before for row in result.grid}
    scale = np.exp(np.mean([np.log(time / before[point]) for point, time in made.items()]))
    rest = [row for row in result.grid if tuple(row.point.values()) not in made]
    true = np.array([truth[tuple(row.point.values())] for row in rest])
    value, low, high = np.array([row.after for row in rest]).T
    alone = [api.analyze(three, row.point).whole_run.prediction.value for row in rest]
    errors = [
        np.abs(np.array(each) / true - 1) for each in (value, [scale * row.before for row in rest], alone)
    ]
    cells = [
        f"{np.median(errors[0]):.1%} ({errors[0].max():.0%})",
        *(f"{np.median(each):.0%}" for each in errors[1:]),
    ]
    return " | ".join([*cells, f"{((low <= true) & (true <= high)).sum()} of {len(rest)}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--second", default=SECOND, help="the other cluster")
    parser.add_argument("--keep", type=Path, help="a folder for the runs, in which a later call resumes")
    arguments = parser.parse_args()
    print("| program | transfer (worst) | one factor | three alone | in the interval |\n" + "|---" * 5 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for number, (name, program) in enumerate(PROGRAMS.items()):
            folder = (arguments.keep or Path(scratch)) / str(number)
            print(f"| {name} | {measure(folder, arguments.second, *program)} |", flush=True)


if __name__ == "__main__":
    main()
