"""Series a second and peak memory of the whole `analyze` process, beside Extra-P, each on one core."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import peer
import truths


def run(command: list[str]) -> tuple[float, float]:
    """Seconds and peak megabytes."""
    start = time.perf_counter()
    process = subprocess.Popen(
        command, env=peer.ONE_CORE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(command)}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def experiment(folder: Path, series: int, seed: int) -> Path:
    random = np.random.default_rng(seed)
    exact = np.array([truths.FAMILIES["usual"](random)(truths.GRID) for _ in range(series)])
    path = folder / f"{series}.txt"
    truths.write_text(path, truths.GRID, {"time": truths.measure(random, exact, 0.2, 5)})
    return path


def ours(path: Path) -> tuple[float, float]:
    """The median of three runs, which print the report and write it as JSON."""
    scalejudge = str(Path(sys.executable).with_name("scalejudge"))
    command = [
        scalejudge,
        "analyze",
        str(path),
        "--at",
        "p=512,n=1280",
        "--json",
        str(path.with_suffix(".json")),
    ]
    return sorted(run(command) for _ in range(3))[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2025)
    parser.add_argument("--alone", action="store_true", help="leave Extra-P out, which takes minutes")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        small, large = (experiment(Path(name), series, arguments.seed) for series in (2000, 20000))
        rows = {("scalejudge", 2000): ours(small), ("scalejudge", 20000): ours(large)}
        if not arguments.alone:
            rows["Extra-P", 2000] = run(peer.command(small))
    print("| tool | series | seconds | series a second | peak MB |\n|---|---|---|---|---|")
    for (tool, series), (seconds, megabytes) in rows.items():
        print(f"| {tool} | {series} | {seconds:.2f} | {series / seconds:.0f} | {megabytes:.0f} |")
    seconds = rows["scalejudge", 2000][0]
    print(f"\nTen times the series take {rows['scalejudge', 20000][0] / seconds:.1f} times as long.")
    if not arguments.alone:
        print(f"scalejudge is {rows['Extra-P', 2000][0] / seconds:.0f} times as fast as Extra-P.")


if __name__ == "__main__":
    main()
