"""Seeded synthetic experiments whose true models are known."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Factor = tuple[float, int]

GRID = np.array(list(product((4, 8, 16, 32, 64), (10, 20, 40, 80, 160))), dtype=float)
NARROW_GRID = np.array(list(product((32, 64, 128, 256, 512), (10, 20, 30, 40, 50))), dtype=float)

USUAL: list[Factor] = [(0, 1), (0.5, 0), (1, 0), (1, 1), (1.5, 0), (2, 0), (2, 1), (3, 0)]
_EXTRAP_POWERS = [k / 12 for k in range(37) if k % 3 == 0 or k % 4 == 0]
ANY: list[Factor] = [(power, log) for power in _EXTRAP_POWERS for log in (0, 1, 2) if power or log]
FALLING: list[Factor] = [(-1, 0), (-0.5, 0), (-2 / 3, 0), (-1, 1)]


@dataclass(frozen=True)
class Truth:
    constant: float
    terms: tuple[tuple[float, Factor, Factor], ...]  # coefficient, factor of p, factor of n

    def __call__(self, points: Array) -> Array:
        p, n = points[..., 0], points[..., 1]
        total = np.full(p.shape, self.constant)
        for coefficient, (i, j), (k, m) in self.terms:
            total += coefficient * p**i * np.log2(p) ** j * n**k * np.log2(n) ** m
        return total

    def reweighed(self, random: np.random.Generator, spread: float) -> Truth:
        """The same terms, each `spread` times more or less expensive at most."""
        factors = spread ** random.uniform(-1, 1, len(self.terms) + 1)
        terms = tuple((c * factor, f, g) for (c, f, g), factor in zip(self.terms, factors[1:], strict=True))
        return Truth(self.constant * factors[0], terms)


def draw(random: np.random.Generator, of_p: list[Factor], of_n: list[Factor]) -> Truth:
    """`c0 + c1*f(p)*g(n)` or `c0 + c1*f(p) + c2*g(n)`, with coefficients from 1 to 100."""
    f, g = of_p[random.integers(len(of_p))], of_n[random.integers(len(of_n))]
    c0, c1, c2 = 10 ** random.uniform(0, 2, 3)
    if random.random() < 0.5:
        return Truth(c0, ((c1, f, g),))
    return Truth(c0, ((c1, f, (0, 0)), (c2, (0, 0), g)))


FAMILIES: dict[str, Callable[[np.random.Generator], Truth]] = {
    "usual": lambda random: draw(random, USUAL, USUAL),
    "strong": lambda random: draw(random, FALLING, USUAL),
    "any": lambda random: draw(random, ANY, ANY),
}


def measure(random: np.random.Generator, exact: Array, noise: float, repetitions: int) -> Array:
    """Series by points by repetitions, with uniform relative noise."""
    return exact[:, :, None] * random.uniform(1 - noise, 1 + noise, (*exact.shape, repetitions))


def write_text(path: Path, grid: Array, metrics: dict[str, Array]) -> None:
    """Extra-P's text format, which both tools read. Region `k` is named `r<k>`."""
    with path.open("w") as file:
        file.write("PARAMETER p\nPARAMETER n\nPOINTS " + " ".join(f"({p:g} {n:g})" for p, n in grid) + "\n")
        for region in range(len(next(iter(metrics.values())))):
            file.write(f"REGION r{region}\n")
            for name, values in metrics.items():
                file.write(f"METRIC {name}\n")
                file.writelines(f"DATA {' '.join(map(repr, row))}\n" for row in values[region].tolist())
