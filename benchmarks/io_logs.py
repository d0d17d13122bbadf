"""Findings, time and memory of `scalejudge io` beside Drishti's, on the same binary logs.

Usage: io_logs.py DRISHTI LOG...   where DRISHTI is the `drishti` command of an environment with drishti-io
"""

import csv
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

REPEATS = 3
PEER_SECONDS = 120
SCALEJUDGE = Path(sys.executable).with_name("scalejudge")
# Drishti's codes, by the label that they come nearest to.
LABELS = {
    "S01": "low-level-library", "M01": "multi-process-without-mpi", "M02": "no-collective-reads",
    "M03": "no-collective-writes", "P05": "small-reads", "P06": "small-writes", "P08": "misaligned",
    "P09": "repetitive-reads", "P11": "random-reads", "P13": "random-writes", "P17": "high-metadata-load",
    "P18": "rank-imbalance", "P19": "rank-imbalance", "P21": "rank-imbalance", "P22": "rank-imbalance",
}  # fmt: skip


def measured(words: list[object], folder: str) -> tuple[float, float, int]:
    """Seconds, peak MiB of the largest process, and the exit status."""
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(["timeout", str(PEER_SECONDS), *map(str, words)], cwd=folder, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    return time.perf_counter() - start, usage.ru_maxrss / 1024, os.waitstatus_to_exitcode(status)


def peer_labels(folder: str) -> list[str]:
    for table in Path(folder).glob("*.csv"):
        codes, values = csv.reader(table.read_text().splitlines())
        raised = [code for code, value in zip(codes, values, strict=True) if value == "True"]
        return sorted({LABELS[code] for code in raised if code in LABELS})
    return []


def compare(drishti: str, log: Path) -> float | None:
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, log.name)  # Drishti writes beside the log
        copy.write_bytes(log.read_bytes())
        commands = [SCALEJUDGE, "io", copy, "--json", "io.json"], [drishti, "--csv", copy]
        ours, theirs = zip(
            *([measured(words, folder) for words in commands] for _ in range(REPEATS)), strict=True
        )
        report = json.loads(Path(folder, "io.json").read_text())["logs"][0] if ours[0][2] == 0 else None
        found = ", ".join(each["label"] for each in report["findings"]) if report else "(refused)"
        peer = ", ".join(peer_labels(folder)) if theirs[0][2] == 0 else f"(exit {theirs[0][2]})"
    seconds = [statistics.median(run[0] for run in runs) for runs in (ours, theirs)]
    figures = f"{seconds[0]:.2f} | {seconds[0] / seconds[1]:.2f} | {ours[0][1] / theirs[0][1]:.2f}"
    print(f"| {log.stem[:28]} | {figures} | {found} | {peer} |", flush=True)
    return seconds[0] / seconds[1] if report and theirs[0][2] == 0 else None


def long_traces() -> None:
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    import numpy as np
    from darshan_logs import write_trace

    with tempfile.TemporaryDirectory() as folder:
        for ranks in (2, 20, 200):
            with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts at this process's
                trace = Path(folder, "trace.darshan"), ranks, np.arange(250_000) * 4096, 4096
                log = pool.submit(write_trace, *trace).result()
            seconds, memory, status = measured([SCALEJUDGE, "io", log], folder)
            print(f"DXT with {ranks * 250_000:,} requests: {seconds:.1f} s, {memory:.0f} MiB, exit {status}")


def main() -> None:
    drishti, *logs = sys.argv[1:]
    print("| log | seconds | time ratio | memory ratio | scalejudge | Drishti |\n|---|---|---|---|---|---|")
    ratios = list(filter(None, (compare(drishti, Path(log)) for log in logs)))
    print(f"time as a share of Drishti's: median {statistics.median(ratios):.2f}, at most {max(ratios):.2f}")
    long_traces()


if __name__ == "__main__":
    main()
