"""Time and memory of a command with no cached proof, beside another installation of scalejudge.

    answer_time.py --beside OLD/bin/scalejudge 'expect path/to/amg' 'analyze runs --at p=100000,n=16'

The two take turns, and their reports are compared.
"""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def once(scalejudge, words):
    """Seconds, peak MiB and the report."""
    with tempfile.TemporaryDirectory() as cache:
        report, start = Path(cache, "report.json"), time.perf_counter()
        process = subprocess.Popen(
            [scalejudge, *words, "--json", report],
            env=os.environ | {"SCALEJUDGE_CACHE": cache},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            sys.exit(f"failed: {scalejudge} {shlex.join(words)}")
        return seconds, usage.ru_maxrss / 1024, json.loads(report.read_bytes())


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("commands", nargs="+", metavar="COMMAND")
    parser.add_argument("--beside", required=True, metavar="SCALEJUDGE")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    sides = Path(sys.executable).with_name("scalejudge"), options.beside
    print("| command | seconds | peak MiB | the other's seconds | ratio | reports |\n" + "|---" * 6 + "|")
    for command in options.commands:
        rounds = [[once(side, shlex.split(command)) for side in sides] for _ in range(options.rounds)]
        ours, theirs = (statistics.median(pair[side][0] for pair in rounds) for side in (0, 1))
        same = "equal" if all(pair[0][2] == pair[1][2] for pair in rounds) else "DIFFER"
        print(
            f"| {command} | {ours:.1f} | {rounds[0][0][1]:.0f} | {theirs:.1f} |"
            f" {ours / theirs:.2f} | {same} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
