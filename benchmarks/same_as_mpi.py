"""Compares emulated runs with real ones: the blocks of every region, and what the program prints.

    python benchmarks/same_as_mpi.py REAL EMULATED [REAL EMULATED]...

Each is a folder that `scalejudge run` filled, the second with `--launcher emulate`. Runs of the same name are
compared. A region polls if it, a caller or a callee calls MPI_Test*, MPI_Iprobe or MPI_Improbe. Printed lines
are compared in any order and to six digits; those that differ are shown, since times always do.
"""

import argparse
import re
from collections import Counter
from pathlib import Path

from scalejudge.analyzer.profiles.native import SUFFIX, read_profiles

POLL = re.compile(r"MPI_(Test|Iprobe|Improbe)")
NUMBER = re.compile(r"-?\d+\.\d+(?:[eE][-+]?\d+)?")


def blocks(profile):
    experiment = read_profiles([profile])
    totals = experiment.metrics["blocks"].mean[:, 0]
    return {region.callpath: total for region, total in zip(experiment.regions, totals, strict=True)}


def printed(folder, name):
    lines = (folder / "logs" / f"{name}.log").read_text(errors="replace").splitlines()
    return Counter(" ".join(NUMBER.sub(lambda m: f"{float(m[0]):.5e}", line).split()) for line in lines)


def compare(real, emulated, shown):
    for profile in sorted(emulated.glob("*" + SUFFIX)):
        if not (real / profile.name).exists():
            continue
        name, theirs, ours = profile.stem, blocks(real / profile.name), blocks(profile)
        pollers = {path[:-1] for path in (*theirs, *ours) if POLL.match(path[-1])}
        paths = [
            path
            for path in theirs.keys() | ours.keys()
            if not any(path[: len(each)] == each or each[: len(path)] == path for each in pollers)
        ]
        differing = sorted(path for path in paths if theirs.get(path, 0) != ours.get(path, 0))
        lines = printed(real, name)
        missing = list(lines - printed(emulated, name))
        print(
            f"{real.name} {name}: {len(paths) - len(differing)} of {len(paths)} regions outside polling"
            " are equal;"
            f" {len(missing)} of {len(lines)} lines differ"
        )
        for path in differing[:shown]:
            print(f"    {'/'.join(path[-2:])}: {theirs.get(path, 0):.0f} and {ours.get(path, 0):.0f} blocks")
        for line in missing[:shown]:
            print(f"    | {line[:120]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--shown", type=int, default=20, help="differences of each kind, for each run")
    arguments = parser.parse_args()
    for real, emulated in zip(arguments.folders[::2], arguments.folders[1::2], strict=True):
        compare(real, emulated, arguments.shown)


if __name__ == "__main__":
    main()
