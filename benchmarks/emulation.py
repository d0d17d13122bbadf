"""Measures the emulator's processor time and memory on a real program, beside SimGrid's.

    python benchmarks/emulation.py --ranks 216,1000,4096 [--simgrid PROGRAM] -- PROGRAM ...

Both programs are built with the wrappers, the one for --simgrid with SCALEJUDGE_MPI=simgrid; it gets the same
arguments. Time is that of the whole `scalejudge run`, with the kernel's. Memory is the rise in what the
machine's processes hold, with their page tables and the kernel's records, so the machine should be idle.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HELD = ("AnonPages:", "Shmem:", "PageTables:", "KernelStack:", "SUnreclaim:")


def held_bytes():
    rows = map(str.split, Path("/proc/meminfo").read_text().splitlines())
    return 1024 * sum(int(row[1]) for row in rows if row[0] in HELD)


def processor_seconds():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def measure(launcher, ranks, command):
    with tempfile.TemporaryDirectory() as folder:
        words = ["run", f"--launcher={launcher}", f"--param=p={ranks}", "-o", folder, "--", *command]
        seconds, before = processor_seconds(), held_bytes()
        most = before
        program = Path(sys.executable).with_name("scalejudge")
        with subprocess.Popen([program, *words], stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
            while run.poll() is None:
                most = max(most, held_bytes())
                time.sleep(0.1)
        if run.returncode:
            sys.exit(f"{launcher} failed on {ranks} ranks")
    return processor_seconds() - seconds, (most - before) / 1e9


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--ranks", default="216,1000")
    parser.add_argument("--simgrid", metavar="PROGRAM")
    parser.add_argument("--simgrid-ranks", default="216,1000")
    parser.add_argument("command", nargs="+")
    arguments = parser.parse_args()
    measure("emulate", 1, arguments.command)  # which compiles the emulator
    print("| ranks | emulator, s | GB | SimGrid, s | GB | ratio of times |\n|---|---|---|---|---|---|")
    for ranks in arguments.ranks.split(","):
        seconds, gigabytes = measure("emulate", ranks, arguments.command)
        cells = [ranks, f"{seconds:.1f}", f"{gigabytes:.2f}", "", "", ""]
        if arguments.simgrid and ranks in arguments.simgrid_ranks.split(","):
            theirs, their_gigabytes = measure("simgrid", ranks, [arguments.simgrid, *arguments.command[1:]])
            cells[3:] = f"{theirs:.1f}", f"{their_gigabytes:.2f}", f"{seconds / theirs:.3f}"
        print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
