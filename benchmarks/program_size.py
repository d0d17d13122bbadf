"""Time and memory of `scalejudge analyze` against the size of a program, beside the time of its build.

    python benchmarks/program_size.py [LINES ...]

The program is the worst case for the points-to analysis. As in a particle code, each kind of record has an
array that is packed into one shared buffer, sent, and unpacked again. Every function runs.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

BIN = Path(sys.executable).parent
KINDS_A_FILE = 100
HEADER = """#include <mpi.h>
#include <stdlib.h>
#include <string.h>
struct record { double *values; long id; double weight; };
struct message { long length; char body[]; };
extern struct message *message;
extern void *current;
"""
KIND = """
static struct record *table{k};
static double total{k};

static void fill{k}(int n) {{
  table{k} = calloc(n, sizeof *table{k});
  table{k}->values = calloc(4, sizeof(double));
  for (int i = 0; i < n; i++) {{
    table{k}[i].id = i + {k};
    table{k}[i].weight = 1.0 / (i + 1);
  }}
}}

static void share{k}(int n) {{
  current = table{k};
  message->length = n * sizeof *table{k};
  memcpy(message->body, current, message->length);
  MPI_Bcast(message, sizeof *message + message->length, MPI_BYTE, 0, MPI_COMM_SELF);
  memcpy(current, message->body, message->length);
}}

static void advance{k}(int n) {{
  fill{k}(n);
  share{k}(n);
  for (int i = 0; i < n; i++)
    if (table{k}[i].id % 2)
      total{k} += table{k}[i].weight;
  free(table{k}->values);
  free(table{k});
}}
"""
MAIN = """
struct message *message;
void *current;
volatile long sink;
static void greet_all(void) {{
  int ranks;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  for (long other = 0; other < 1000L * ranks; other++) sink += other;
}}
int main(int argc, char **argv) {{
  int n = atoi(argv[1]);
  MPI_Init(&argc, &argv);
  current = message = calloc(n + 1, sizeof(struct record));
  greet_all();
{calls}
  return MPI_Finalize();
}}
"""


def write_program(folder, lines):
    """Gives the number of lines written."""
    files = max(round(lines / (KINDS_A_FILE * (KIND.count("\n") + 1))), 1)
    for part in range(files):
        kinds = range(part * KINDS_A_FILE, (part + 1) * KINDS_A_FILE)
        calls = "".join(f"  advance{k}(n);\n" for k in kinds)
        text = HEADER + "".join(KIND.format(k=k) for k in kinds) + f"void part{part}(int n) {{\n{calls}}}\n"
        (folder / f"part{part}.c").write_text(text)
    calls = "\n".join(f"  {{ void part{part}(int); part{part}(n); }}" for part in range(files))
    (folder / "main.c").write_text(HEADER + MAIN.format(calls=calls))
    return sum(path.read_text().count("\n") for path in folder.glob("*.c"))


def quietly(folder, *words):
    subprocess.run(words, cwd=folder, check=True, capture_output=True, stdin=subprocess.DEVNULL)


def build(folder):
    """Gives the seconds of the plain build, on one core."""
    sources = sorted(path.name for path in folder.glob("*.c"))
    started = time.perf_counter()
    quietly(folder, "mpicc", "-O2", "-c", *sources)
    seconds = time.perf_counter() - started
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda name: quietly(folder, BIN / "scalejudge-mpicc", "-O0", "-c", name), sources))
    quietly(folder, BIN / "scalejudge-mpicc", *(name[:-1] + "o" for name in sources), "-o", "app")
    return seconds


def analyse(folder):
    """Seconds and MiB, with no cached proof."""
    words = [BIN / "scalejudge", "analyze", "runs", "--at", "p=100000", "--json", "report.json"]
    started = time.perf_counter()
    process = subprocess.Popen(
        words,
        cwd=folder,
        env=os.environ | {"SCALEJUDGE_CACHE": os.devnull},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"scalejudge analyze failed in {folder}")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def outcome(folder):
    report = json.loads((folder / "report.json").read_text())
    is_proved = any(each["function"] == "greet_all" for each in report["over_ranks"])
    is_found = any(each["hazard"] and each["callpath"][-1] == "greet_all" for each in report["regions"])
    return len(report["regions"]), "proved" if is_proved else "counted" if is_found else "MISSED"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("lines", nargs="*", type=int, default=[10_000, 30_000, 100_000, 300_000])
    parser.add_argument("--keep", type=Path, help="a folder for the programs and their runs")
    arguments = parser.parse_args()
    print(
        "  lines  regions  seconds   MiB  per 1,000 lines: seconds   MiB  against mpicc -O2  loop over ranks"
    )
    with tempfile.TemporaryDirectory() as scratch:
        for wanted in arguments.lines:
            (folder := (arguments.keep or Path(scratch)) / str(wanted)).mkdir(parents=True)
            lines = write_program(folder, wanted)
            plain_build = build(folder)
            grid = ["--param", "p=1,2,4", "--param", "n=100,200,400"]
            quietly(folder, BIN / "scalejudge", "run", *grid, "-o", "runs", "--", "./app", "{n}")
            seconds, mebibytes = analyse(folder)
            # In a process of its own, since a child's peak memory starts from its parent's.
            with ProcessPoolExecutor(1) as pool:
                regions, loop = pool.submit(outcome, folder).result()
            print(
                f"{lines:7}  {regions:7}  {seconds:7.1f}  {mebibytes:4.0f}  {1000 * seconds / lines:24.2f}"
                f"  {1000 * mebibytes / lines:4.1f}  {seconds / plain_build:17.1f}  {loop}",
                flush=True,
            )


if __name__ == "__main__":
    main()
