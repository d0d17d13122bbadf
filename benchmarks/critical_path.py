"""Predicts simulated runs on 512 ranks from real ones on up to 32, with a network calibrated under SimGrid.

    python benchmarks/critical_path.py [SOURCE SIZES]... [--keep FOLDER]

It takes the C and C++ programs of apps/, and any others that you name. Those take their size as one argument;
the last of SIZES is predicted. Beside the critical path stands the sum of each region's busiest rank, from
the same runs and the same network.
"""

import argparse
import statistics
import tempfile
from dataclasses import replace
from pathlib import Path

import simulated

from scalejudge.analyzer import api

RANKS, TARGET = "2,4,8,16,27,32", 512
PROGRAMS = {
    "stencil.c": ("8,12,16", []),
    "cg.c": ("500,1000,2000", []),
    "nbody.cpp": ("256,512,1024", []),
    "samplesort.c": ("1024,2048,4096", []),
    "advect.c": ("8,16,32", ["8", "10"]),
}


def measure(folder, source, sizes, more, network):
    command, size = ["{n}", *more], sizes.rsplit(",", 1)[-1]
    real = folder / "real"
    if not real.exists():
        folder.mkdir(parents=True, exist_ok=True)
        wrapper = simulated.BIN / ("scalejudge-mpicc" if source.endswith(".c") else "scalejudge-mpicxx")
        simulated.call(wrapper, "-O2", simulated.APPS / source, "-o", real, "-lm")
    grid = simulated.grid(p=RANKS, n=sizes)
    simulated.call(simulated.BIN / "scalejudge", "run", *grid, "-o", folder / "small", "--", real, *command)
    large = simulated.grid(p=TARGET, n=size), simulated.build(source, folder / "simulated")
    (truth,) = api.load(simulated.run(folder / "large", "", *large[0], "--", large[1], *command)).runs
    small = api.load(folder / "small")
    without_clock = replace(small, runs=[replace(run, path=None) for run in small.runs])
    totals = (api.analyze(each, truth.point, network=network).whole_run for each in (small, without_clock))
    return truth.wall_time, [total.prediction for total in totals]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("others", nargs="*")
    parser.add_argument("--keep", type=Path, help="a folder for the runs, in which a later call resumes")
    arguments = parser.parse_args()
    pairs = zip(arguments.others[::2], arguments.others[1::2], strict=True)
    programs = PROGRAMS | {str(Path(source).resolve()): (sizes, []) for source, sizes in pairs}
    print("| program | simulated | critical path | in its interval | sum of maxima |\n" + "|---" * 5 + "|")
    errors = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        if not (network := folder / "network.json").exists():
            simulated.call(simulated.BIN / "scalejudge", "calibrate", "--launcher=simgrid", "-o", network)
        for source, (sizes, more) in programs.items():
            truth, (path, summed) = measure(folder / Path(source).stem, source, sizes, more, network)
            errors.append([each.value / truth - 1 for each in (path, summed)])
            inside = "yes" if path.low <= truth <= path.high else "no"
            cells = f"{truth * 1e3:.3g} ms | {errors[-1][0]:+.0%} | {inside} | {errors[-1][1]:+.0%}"
            print(f"| {Path(source).name} | {cells} |", flush=True)
    path, summed = (statistics.median(map(abs, column)) for column in zip(*errors, strict=True))
    print(f"| median | | {path:.0%} | | {summed:.0%} |")


if __name__ == "__main__":
    main()
