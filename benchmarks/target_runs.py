"""Times `check` on a real program, and the making of its checked program beside the program's own build.

    python benchmarks/target_runs.py --build 'make clean all' -- --at p=103823,n=30 -- ./app {n}

The first `check` has no checked program in the cache, and the second has. --build should use all cores, as
the making does.
"""

import argparse
import shutil
import subprocess
import sys
import time
from pathlib import Path

from scalejudge.analyzer.campaign.targets import running
from scalejudge.analyzer.cli.main import main as scalejudge
from scalejudge.instrument.cache import cache_directory


def seconds_of(function, *arguments, **options):
    started = time.monotonic()
    result = function(*arguments, **options)
    return time.monotonic() - started, result


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--build", required=True, metavar="COMMAND")
    parser.add_argument("words", nargs="+", help="those of `scalejudge check`")
    arguments = parser.parse_args()
    build, _ = seconds_of(subprocess.run, arguments.build, shell=True, check=True, capture_output=True)
    shutil.rmtree(cache_directory() / "checked", ignore_errors=True)
    makings, make = [], running.checked_program

    def timed(*given):
        seconds, program = seconds_of(make, *given)
        makings.append(seconds)
        return program

    running.checked_program = timed
    scalejudge(["check", *arguments.words])
    command = [Path(sys.executable).with_name("scalejudge"), "check", *arguments.words]
    check, _ = seconds_of(subprocess.run, command, check=True, capture_output=True)
    print(
        f"build {build:.1f} s, checked program {makings[0]:.1f} s ({makings[0] / build:.2f}),"
        f" check {check:.1f} s"
    )


if __name__ == "__main__":
    main()
