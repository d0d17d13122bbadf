"""The terms that a count of a real program is made of, and how usual each is.

Beside powers of the parameters, these are the parts of a decomposition on a grid of ranks: a rank's faces,
edges and corners, its neighbours, the grid's own edges and their levels, and shares that are rounded up.
Costs are in nats: minus the logarithm of a prior probability.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import combinations, product
from math import comb
from typing import NamedTuple

import numpy as np

from scalejudge.analyzer.data.arrays import Array, Mask
from scalejudge.analyzer.data.normal_form import UNIT, Monomial, PmnfFactor, order_of
from scalejudge.analyzer.modeling.design import Axis, ExperimentDesign

POWER_RATE = 0.1  # a rate above this holds a power of p
_OTHER_SCALING_COST = 4.0  # of the forms of weak scaling in a study of strong scaling, and the reverse
_OWN_EXTENT_GAIN, _OTHER_EXTENT_COST = 0.7, 1.0
_MOST_TERMS = 1000
_PROVED_COST = 3.0  # of a term that the code names


def rate_of(power: float | Fraction, log: float | Fraction) -> float:
    """Growth with p as one number."""
    return float(power + log / 100)


class BasisFactor(NamedTuple):
    factor: PmnfFactor
    cost: float
    layout: str = ""  # the decomposition that it belongs to
    extent: int | None = None  # the power of a box's edge that goes with it: 2 for a face of a cube


def _forms(*rows: tuple[float, int, int, float]) -> list[BasisFactor]:
    return [
        BasisFactor(PmnfFactor(round(power * 12) / 12, log, shift), cost) for power, log, shift, cost in rows
    ]


# Power, logarithm, shift, cost.
_OF_RANKS = _forms(
    (0, 0, 0, 0.0), (-1, 0, 0, 1.5), (-2 / 3, 0, 0, 3.0), (-1 / 2, 0, 0, 3.0), (-1 / 3, 0, 0, 3.5),
    (-2, 0, 0, 4.5), (-1, 1, 0, 5.0), (0, 1, 0, 2.5), (1, 0, 0, 2.0), (1, 0, -1, 2.5), (1 / 2, 0, 0, 3.5),
    (1 / 3, 0, 0, 3.5), (2 / 3, 0, 0, 5.0), (1, 1, 0, 4.0), (3 / 2, 0, 0, 5.5), (2, 0, 0, 4.0),
    (3, 0, 0, 6.0),
)  # fmt: skip
_OF_SIZES = _forms(
    (0, 0, 0, 0.0), (1, 0, 0, 1.0), (2, 0, 0, 1.3), (3, 0, 0, 1.3), (1 / 2, 0, 0, 3.5), (3 / 2, 0, 0, 4.5),
    (1 / 3, 0, 0, 4.5), (2 / 3, 0, 0, 4.5), (5 / 2, 0, 0, 5.5), (4, 0, 0, 5.0), (6, 0, 0, 7.0),
    (1, 1, 0, 3.0), (2, 1, 0, 4.0), (3, 1, 0, 4.0), (-1, 0, 0, 4.0), (1, 0, -1, 4.0), (2, 0, 1, 4.0),
    (3, 0, 1, 4.0), (2, 0, -1, 4.5), (3, 0, -1, 4.5), (2, 0, 2, 4.5), (3, 0, 2, 4.5), (0, 1, 0, 3.0),
    (2, 0, -2, 4.5), (3, 0, -2, 4.5),
)  # fmt: skip


def _shaped(
    power: float, shape: str, cost: float, layout: str, log: int = 0, extent: int | None = None
) -> BasisFactor:
    return BasisFactor(PmnfFactor(round(power * 12) / 12, log, 0, (shape,)), cost, layout, extent)


class _Grid:
    """Formulas for each direction of a grid of `p` ranks."""

    def __init__(self, p: str, dimensions: int) -> None:
        self.dimensions = dimensions
        self.edges = (
            [f"edge({p}, {dimensions}, {axis})" for axis in range(dimensions)] if dimensions > 1 else [p]
        )
        self.even = f"{p}**(1/{dimensions})"
        # A rank has a neighbour on both sides once three lie in a row. With wrap-around, two will do.
        self.open = [f"min({edge} - 1, 2)/2" for edge in self.edges]
        self.periodic = [f"min({edge} - 1, 1)" for edge in self.edges]

    def boundary(self, across: int, sides: list[str] | None, is_strong: bool) -> str:
        """Faces lie across one direction, edges across two, corners across three."""
        parts = []
        for chosen in combinations(range(self.dimensions), across):
            factors = [sides[axis] for axis in chosen] if sides else []
            along = (edge for axis, edge in enumerate(self.edges) if axis not in chosen)
            parts.append("*".join([*factors, *(f"{self.even}/{edge}" for edge in along if is_strong)]))
        return parts[0] if len(parts) == 1 else f"({' + '.join(parts)})/{comb(self.dimensions, across)}"

    def forms(self) -> Iterator[BasisFactor]:
        d = self.dimensions
        weak, strong, both = f"weak {d}", f"strong {d}", f"grid {d}"
        for sides, cost in ((self.open, 2.5), (self.periodic, 3.5)):
            yield _shaped(0, self.boundary(d, sides, False), cost + (d > 1), both)
            for across in range(1, d):
                yield _shaped(0, self.boundary(across, sides, False), cost, weak, extent=d - across)
                yield _shaped(
                    (across - d) / d, self.boundary(across, sides, True), cost, strong, extent=d - across
                )
        if d == 1:
            return
        for across in range(1, d):
            yield _shaped((across - d) / d, self.boundary(across, None, True), 3.0, strong, extent=d - across)
        around = "*".join(f"min({edge}, 3)" for edge in self.edges)
        yield _shaped(0, f"({around} - 1)/{3**d - 1}", 2.5, both)
        for axis in range(d):
            edge = self.edges[axis]
            yield _shaped(0, self.open[axis], 4.5, both)
            yield _shaped(1 / d, f"{edge}/{self.even}", 4.5, both)
            yield _shaped(-1 / d, f"{self.even}/{edge}", 4.5, strong)
            yield _shaped(0, f"ceil(log2({edge}))/log2({self.even})", 4.5, both, log=1)

    def shares(self, size: str) -> Iterator[str]:
        """A rank's part of a cube, rounded up; and that with a layer of ghosts towards its neighbours."""
        for ghosts in ([""] * self.dimensions, [f" + 2*{sides}" for sides in self.open]):
            rounded = (
                f"(ceil({size}/{edge}){layer})*{edge}/{size}"
                for edge, layer in zip(self.edges, ghosts, strict=True)
            )
            yield "*".join(rounded)


def _of_ranks(p: str) -> list[BasisFactor]:
    return [
        *_OF_RANKS,
        *(_shaped(power, f"1 - 1/{p}", 3.5, "") for power in (0, -1)),  # all ranks but itself
        _shaped(0, f"1 - {p}**(-1/3)", 4.0, ""),  # the part of a grid's faces that are inside it
        _shaped(0, f"ceil(log2({p}))/log2({p})", 4.0, "", log=1),
        *(form for dimensions in (1, 2, 3) for form in _Grid(p, dimensions).forms()),
    ]


def _of_a_host(p: str, most: int | None) -> list[BasisFactor]:
    """The ranks on a host, and those beside one."""
    if most is None or most < 2:
        return []
    return [_shaped(0, f"(min({p}, {most}) - {less})/{most - less}", 4.0, "") for less in (0, 1)]


def _cost(forms: tuple[BasisFactor, ...]) -> float:
    """On powers of two up to 16, a square's edges, a cube's faces and log2(p) are alike. The size decides."""
    cost, sizes = sum(form.cost for form in forms), sum(f.factor.power for f in forms if f.extent is None)
    extents = [form.extent for form in forms if form.extent is not None and sizes]
    return cost + sum(-_OWN_EXTENT_GAIN if extent == sizes else _OTHER_EXTENT_COST for extent in extents)


class Forms:
    """The terms for one design. The first is the constant."""

    def __init__(
        self,
        design: ExperimentDesign,
        proved: Iterable[Monomial] = (),
        is_strong: bool | None = None,
        ranks_per_host: int | None = None,
    ) -> None:
        """`proved` are terms that the code names. `is_strong` if the ranks share a fixed problem."""
        self.design, self._ranks_per_host = design, ranks_per_host
        found = self._products() | dict(self._shares())
        other = {None: (), True: ("weak",), False: ("strong",)}[is_strong]
        found = {
            term: (cost + _OTHER_SCALING_COST * layout.startswith(other), layout)
            for term, (cost, layout) in found.items()
        }
        for term in proved:
            if all(factor == UNIT or is_free for factor, is_free in zip(term, design.free, strict=True)):
                cost, layout = found.get(term, (np.inf, ""))
                found[term] = min(cost, _PROVED_COST), layout
        self.terms = self._usable(sorted(found, key=lambda term: found[term][0]))
        self.costs: Array = np.array([found[term][0] for term in self.terms])
        self.layouts = [found[term][1] for term in self.terms]
        self.orders = [order_of(term, design.parameters) for term in self.terms]
        values = np.array(list(map(design.evaluate.term, self.terms)))
        self.scales: Array = np.abs(values[:, : design.size]).max(axis=1)
        self.values: Array = values / self.scales[:, None]  # terms by columns
        self.uses: Mask = np.array(
            [[factor != UNIT for factor in term] for term in self.terms]
        )  # by parameters
        self.is_shaped: Mask = np.array([any(factor.shapes for factor in term) for term in self.terms])
        of_ranks = (UNIT if design.ranks is None else term[design.ranks] for term in self.terms)
        self.rates: Array = np.array([rate_of(factor.power, factor.log) for factor in of_ranks])

    def _choices(self, axis: Axis | None) -> list[BasisFactor]:
        if axis is None:
            return _OF_SIZES[:1]
        if not self.design.has_plain_names:
            return _OF_RANKS if axis.is_ranks else _OF_SIZES
        if axis.is_ranks:
            return [*_of_ranks(axis.name), *_of_a_host(axis.name, self._ranks_per_host)]
        # The inside of a box, as a part of it: a mean row of a stencil's matrix fills up so.
        inside = [
            _shaped(0, f"1 - {layers}/{axis.name}", 3.5, "") for layers in (1, 2) if axis.values[0] > layers
        ]
        return [*_OF_SIZES, *inside]

    def _products(self) -> dict[Monomial, tuple[float, str]]:
        axes = {axis.index: axis for axis in self.design.axes}
        found: list[tuple[BasisFactor, ...]] = [()]
        for index in range(self.design.dimensions):
            grown = [(*forms, form) for forms, form in product(found, self._choices(axes.get(index)))]
            found = sorted(grown, key=_cost)[:_MOST_TERMS]
        return {
            tuple(form.factor for form in forms): (_cost(forms), "".join(form.layout for form in forms))
            for forms in found
        }

    def _shares(self) -> Iterator[tuple[Monomial, tuple[float, str]]]:
        design, ranks = self.design, self.design.rank_axis
        for size in design.axes if design.has_plain_names else ():
            if ranks is None or size is ranks:
                continue
            for dimensions, power in ((1, 1), (1, 2), (1, 3), (2, 2), (3, 3)):
                for shape in _Grid(ranks.name, dimensions).shares(size.name):
                    factors = {
                        ranks.index: PmnfFactor(-1.0, 0, 0, (shape,)),
                        size.index: PmnfFactor(float(power)),
                    }
                    term = tuple(factors.get(index, UNIT) for index in range(design.dimensions))
                    yield term, (5.0, f"strong {dimensions}")

    def _usable(self, terms: list[Monomial]) -> list[Monomial]:
        """Without those that are nowhere positive, or somewhere negative."""
        measured = (self.design.evaluate.term(term)[: self.design.size] for term in terms)
        return [
            term
            for term, values in zip(terms, measured, strict=True)
            if 1e-100 < values.max() < 1e100 and values.min() >= 0
        ]
