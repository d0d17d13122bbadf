"""Seeded random MPI programs in C, C++ and Fortran, whose loop bounds take a detour.

A kernel gets a size through a callback, a thread, a container, a communicator or a negative value. It then
runs a loop over that size, with a guard and an inner loop. `mod` is the remainder in all three languages.
"""

import random
import re
from pathlib import Path
from typing import NamedTuple

PRELUDES = Path(__file__).parent / "expectation/preludes"
SUFFIXES = (".c", ".cpp", ".f90")
PLAIN = ["n", "n / p", "(n + p - 1) / p", "p", "rank + 1", "5"]
NEGATIVE = ["mod(rank - 1, p) + 2", "-((-n) / 3)", "mod(3 - n, 7) + 7", "(rank - n) / p + n", "abs(rank - n)"]
COLOURS = ["mod(rank, 4)", "rank / 4", "mod(rank, n)", "rank / n", "mod(rank, p / 2)", "rank / (p - 1)", "0"]
# Each prelude defines these in its own way.
DETOURS = ["by_callback", "by_reduction", "by_pointer", "by_thread", "by_team", "by_container", "by_reuse"]
# The first value, the last and the step. No guard has the period 7, so none hangs on a remainder of m.
RANGES = [("0", "m", "1"), ("m", "1", "-1"), ("rank", "m", "p"), ("-m", "m", "7"), ("4", "-m", "-1")]
GUARDS = [
    "i == i",
    "rank == 0",
    "i < 0",
    "i > m - 7",
    "mod(i, 3) < 0",
    "mod(i, 3) == -1",
    "mod(i, 2) == 1",
    "mod(i, p) == rank",
    "mod(i - rank, 4) < 0",
    "i - i / 5 * 5 < 0",
    "i / 4 == 0",
    "mod(-rank, 3) < 0",
    "is_nan(sample(i))",
    "m * 4 > p",
]


class Kernel(NamedTuple):
    size: str
    range: tuple[str, str, str]
    guard: str
    inner: str


def _size(chance):
    plain, colour = chance.choice(PLAIN), chance.choice(COLOURS)
    through = f"{chance.choice(DETOURS)}({plain})"
    part = f"part({colour})"
    return chance.choice([plain, chance.choice(NEGATIVE), part, f"n / {part}", through, through, through])


def kernels(seed, count):
    chance = random.Random(seed)
    inner = [*PLAIN, "m", "i", "m - i"]
    return [Kernel(_size(chance), *map(chance.choice, (RANGES, GUARDS, inner))) for _ in range(count)]


def _in_c(name, kernel, is_outlined):
    first, last, step = kernel.range
    nest = (
        f"for (int i = {first}; i {'>=' if step == '-1' else '<='} {last}; i += {step})\n"
        f"    if ({kernel.guard})\n      for (int j = 1; j <= {kernel.inner}; j++) total++;"
    )
    start = f"void {name}(int n, int rank, int p) {{\n  int m = {kernel.size};\n"
    if not is_outlined:
        return f"{start}  {nest}\n}}"
    own = f"void {name}_nest(int n, int rank, int p, int m) {{\n  {nest}\n}}"
    return f"{own}\n{start}  {name}_nest(n, rank, p, m);\n}}"


def _in_fortran(name, kernel, is_outlined):
    nest = (
        f"do i = {', '.join(kernel.range)}\n  if ({kernel.guard}) then\n"
        f"    do j = 1, {kernel.inner}; total = total + 1; end do\n  end if\nend do"
    )

    def subroutine(name, arguments, body):
        declared = f"integer, value :: {arguments}\ninteger :: i, j{'' if 'm' in arguments else ', m'}"
        return f"subroutine {name}({arguments})\n{declared}\n{body}\nend subroutine"

    if not is_outlined:
        return subroutine(name, "n, rank, p", f"m = {kernel.size}\n{nest}")
    caller = subroutine(name, "n, rank, p", f"m = {kernel.size}\ncall {name}_nest(n, rank, p, m)")
    return subroutine(f"{name}_nest", "n, rank, p, m", nest) + "\n" + caller


def program(listed, suffix, stem="kernel", is_outlined=False):
    """The kernels are called `stem` and their number. If outlined, each one's loops are a function."""
    render, call = (_in_fortran, "call {}(n, rank, p)") if suffix == ".f90" else (_in_c, "{}(n, rank, p);")
    names = [f"{stem}{number}" for number in range(len(listed))]
    parts = {
        "KERNELS": [render(name, kernel, is_outlined) for name, kernel in zip(names, listed, strict=True)],
        "CALLS": map(call.format, names),
    }
    prelude = (PRELUDES / f"detours{suffix}").read_text()
    return re.sub(r"(?://|!) (KERNELS|CALLS)", lambda found: "\n".join(parts[found[1]]), prelude)
