"""A plan against the full grid with five repetitions: core-hours, verdicts, and a held-out larger run."""

from __future__ import annotations

import argparse
import statistics
import tempfile
from pathlib import Path

import simulated

from scalejudge.analyzer import api

VALUES = simulated.grid(p="2,4,8,16,32", n="32,64,128,256", m="32,64,128,256", steps="4,8,16,32")
HELD_OUT = {"p": 128, "n": 512, "m": 512, "steps": 64}


def compare(folder: Path, cluster: str, flags: list[str]) -> None:
    command = ["--", simulated.build("advect.c", folder / "advect", *flags), "{n}", "{m}", "{steps}"]
    simulated.call(simulated.BIN / "scalejudge", "plan", *VALUES, "-o", folder / "plan.json", *command)
    held_out = simulated.run(
        folder / "held-out", cluster, *simulated.grid(**HELD_OUT), "--repeat=5", *command
    )
    truth = statistics.median(run.wall_time for run in api.load(held_out).runs)
    designs = {"plan": ["--plan", folder / "plan.json"], "grid": [*VALUES, "--repeat=5", *command]}
    verdicts = {}
    print("| design | runs | core-seconds | error on the held-out run |\n|---|---|---|---|")
    for name, words in designs.items():
        experiment = api.load(simulated.run(folder / name, cluster, *words))
        report = api.analyze(experiment, HELD_OUT)
        verdicts[name] = {e.region.callpath: (e.verdict, e.cause, e.hazard) for e in report.regions}
        cost = sum(run.point["p"] * run.wall_time for run in experiment.runs)
        print(
            f"| {name} | {report.runs} | {cost:.3g} | {report.whole_run.prediction.value / truth - 1:+.1%} |"
        )
    differing = [path for path, verdict in verdicts["grid"].items() if verdicts["plan"].get(path) != verdict]
    print(f"{len(verdicts['grid']) - len(differing)} of {len(verdicts['grid'])} verdicts are the same")
    for path in differing:
        print(f"  {'/'.join(path)}: grid {verdicts['grid'][path]}, plan {verdicts['plan'].get(path)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fault", action="store_true", help="plant the program's fault")
    parser.add_argument("--cluster", default="compute=counted")
    parser.add_argument("--keep", type=Path, help="a folder for the runs, in which a later call resumes")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        compare(
            arguments.keep or Path(scratch), arguments.cluster, ["-DPLANT_FAULT"] if arguments.fault else []
        )


if __name__ == "__main__":
    main()
