"""Writes MPI programs from the templates in families/, with the runs that tell their functions' growth apart.

A template is `== family`, then lines `placeholder: name name ...`, then `--`, then C. In the C, `<% a ~ b %>`
takes the same alternative throughout, and `<? a ~ b ?>` any. `<any size>` and `<a small size>` end a
statement with a size that only the run knows. The entry point is `$run($local, $total)`.
"""

from __future__ import annotations

import random
import re
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import cycle
from string import Template
from typing import NamedTuple

MAIN = "main.c"
# Ranks, and items on each: enough that random counts are steady, and few runs, since starting one is dear.
_POINTS = ((2, 256), (2, 512), (2, 1024), (2, 2048), (2, 4096), (4, 256), (4, 2048), (8, 512), (8, 2048),
           (16, 256), (16, 1024))  # fmt: skip
# The power of the parameter that gives the items, and whether they are divided or each rank has as many.
_SCALINGS = ((1, True), (1, False), (3, False), (2, True), (1, True), (3, True), (2, False))
# By a family's place in its file: each field is in each split, and one that is appended moves no other.
_SPLITS = ("train", "test", "train", "train", "train", "test", "validation", "train")
_PARAMETERS = ("n", "n", "n", "size", "nx", "m")
_LOCAL = ("nlocal", "nloc", "my_count", "owned", "num_local", "local_n", "nown")
_TOTAL = ("nglobal", "ntotal", "total", "num_global", "global_n")
_RANKS = (("rank", "nranks"), ("me", "nprocs"), ("my_rank", "num_ranks"), ("myid", "npes"))
_SMALL_SIZES = ("$small", "27", "2 * $small", "40")
_GROWING_SIZES = ("$local", "$local / 4", "$total / $ranks", "$total / 8", "$total / 16", "8 * $ranks",
                  "12 * $ranks", "4 * sqrt($local)")  # fmt: skip
_BLURS = ("(int)({} * (1 + 0.02 * drand48()));", "lround({} + drand48());", "(int)({} + 2 * drand48());",
          "(int)ceil({} / (1.1 + 0.01 * drand48()));")  # fmt: skip
_MAIN = """#include <math.h>
#include <mpi.h>
#include <stdlib.h>

static int $rank, $ranks;

$includes

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &$rank);
    MPI_Comm_size(MPI_COMM_WORLD, &$ranks);
    int $parameter = atoi(argv[1]);
    $sizes
    srand($seed + $rank);
$calls
    MPI_Finalize();
    return 0;
}
"""


class Family(NamedTuple):
    names: dict[str, list[str]]
    code: str
    split: str


@dataclass(frozen=True)
class GeneratedProgram:
    """One instance of each family, in the file `<family>.c`."""

    files: dict[str, str]
    parameter: str
    points: list[dict[str, float]]


@cache
def families() -> dict[str, Family]:
    found = {}
    for path in sorted(files("scalejudge.analyzer.training.families").iterdir(), key=lambda path: path.name):
        sections = re.split(r"(?m)^== ", path.read_text())[1:] if path.name.endswith(".txt") else []
        for section, split in zip(sections, cycle(_SPLITS)):
            header, _, code = section.partition("\n--\n")
            name, *pools = header.splitlines()
            names = {key: listed.split() for key, _, listed in (pool.partition(":") for pool in pools)}
            found[name] = Family(names, code.strip() + "\n", split)
    return found


def _blurred(sizes: tuple[str, ...], rng: random.Random) -> str:
    return rng.choice(_BLURS).format(rng.choice(sizes))


def _instance(family: Family, shared: dict[str, str], rng: random.Random) -> tuple[str, str]:
    """The code, and the name of its entry point."""
    variant = rng.randrange(12)  # any number of alternatives up to four divides it
    code = re.sub(r"<% (.*?) %>", lambda m: (o := m[1].split(" ~ "))[variant % len(o)], family.code)
    code = re.sub(r"<\? (.*?)\?>", lambda m: rng.choice(m[1].split("~ ")).strip(), code)
    code = re.sub("<any size>", lambda _: _blurred(_SMALL_SIZES + _GROWING_SIZES, rng), code)
    code = re.sub("<a small size>", lambda _: _blurred(_SMALL_SIZES, rng), code)
    # The casts only keep an unused size from being a warning, and real code has none.
    code = re.sub(r"(?m)^ *\(void\).*\n|^ +\n", "", code)
    if rng.random() < 0.3:
        code = re.sub(r"(?m)^ *//.*\n| *//.*", "", code)
    names = {key: rng.choice(pool) for key, pool in family.names.items()}
    names |= {"local": rng.choice(_LOCAL), "total": rng.choice(_TOTAL), "small": str(rng.randint(4, 12))}
    names["run"] = rng.choice(("run_{}", "{}_phase", "do_{}", "{}_driver")).format(names["kernel"])
    return Template(code).substitute(shared | names), names["run"]


def generate(seed: int, chosen: list[str] | None = None) -> GeneratedProgram:
    rng = random.Random(seed)
    power, is_divided = _SCALINGS[seed % len(_SCALINGS)]
    parameter, (rank, ranks) = rng.choice(_PARAMETERS), rng.choice(_RANKS)
    shared = {"rank": rank, "ranks": ranks}
    instances = {name: _instance(families()[name], shared, rng) for name in chosen or families()}
    items = " * ".join([parameter] * power)
    sizes = f"all = {items}, mine = all / {ranks}" if is_divided else f"mine = {items}, all = mine * {ranks}"
    main = Template(_MAIN).substitute(
        shared,
        parameter=parameter,
        seed=rng.randrange(1, 10**6),
        sizes=f"int {sizes};",
        includes="\n".join(f'#include "{name}.c"' for name in instances),
        calls="\n".join(f"    {entry}(mine, all);" for _, entry in instances.values()),
    )
    points = [
        {"p": float(p), parameter: float(round((each * (p if is_divided else 1)) ** (1 / power)))}
        for p, each in _POINTS
    ]
    sources = {f"{name}.c": code for name, (code, _) in instances.items()}
    return GeneratedProgram({MAIN: main, **sources}, parameter, points)
