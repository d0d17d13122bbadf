"""The size of each communicator, a rank's place in it, and process grids."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

from scalejudge.analyzer.expectation.libraries.handles import Handles, handle_name
from scalejudge.analyzer.expectation.libraries.machine import Machine
from scalejudge.analyzer.expectation.state.control import Invocation
from scalejudge.analyzer.expectation.symbolic import algebra, integers
from scalejudge.analyzer.expectation.symbolic.algebra import ONE, RANK, SHARE, ZERO, Poly, symbol
from scalejudge.analyzer.expectation.symbolic.asymptotics import sign_of
from scalejudge.analyzer.expectation.symbolic.values import between, is_uniform, unknown


class Communicator(NamedTuple):
    size: Poly
    rank: Poly
    dims: tuple[Poly, ...] = ()


def _of_size(size: Poly) -> Communicator:
    return Communicator(size, symbol(SHARE).poly * (size - 1))


def _fits(ranks: Poly, width: Poly) -> bool:
    """Whether a row is no longer than the communicator, however the parameters compare."""
    if algebra.is_whole_quotient(ranks / width):
        return True
    sign, assumes = sign_of(ranks - width + 1)
    return sign > 0 and not assumes


def _row(ranks: Poly, width: Poly) -> Poly | None:
    """The last row may be short. An edge that follows from p is taken to make an even grid."""
    if width.constant is not None:
        return between(1, width.constant)
    return width if len(width.terms) == 1 and not width.has(algebra.GROUP) and _fits(ranks, width) else None


def _column(ranks: Poly, width: Poly) -> Poly:
    """Some columns are a rank longer than the others, and each holds the rank that asks."""
    if not _fits(ranks, width):
        return symbol(SHARE).poly * ranks / width + 1
    if width.constant is None:
        return ranks / width
    return algebra.floor(ranks / width) + symbol(SHARE, algebra.FRAC).poly


class Communicators:
    def __init__(self, machine: Machine, handles: Handles) -> None:
        self._machine, self._handles = machine, handles
        self.world = Communicator(machine.ranks, machine.rank.poly)
        self._known: dict[Poly, Communicator] = {}
        self._coordinates: dict[tuple[Poly, Poly], Poly] = {}
        self.models: dict[str, Callable[[Invocation], None]] = {
            "MPI_Comm_size": lambda call: handles.set(call[1], self[call[0]].size),
            "MPI_Comm_rank": lambda call: handles.set(call[1], self[call[0]].rank),
            "MPI_Dims_create": self._create_dims,
            "MPI_Cart_coords": self._cart_coordinates,
            "MPI_Cart_get": self._cart_get,
            "MPI_Cart_shift": lambda call: self._set_neighbours(call[3], call[4]),
            "MPI_Cart_rank": lambda call: self._set_neighbours(call[2]),
        }
        self._makers: dict[str, Callable[[Invocation], tuple[Communicator, bool]]] = {
            "MPI_Cart_sub": self._cart_sub,
            "MPI_Comm_split": self._split,
            "MPI_Cart_create": self._cart_create,
        }

    def __getitem__(self, handle: Poly) -> Communicator:
        name = handle_name(handle)
        if name in ("comm_world", "comm_self"):
            return self.world if name == "comm_world" else Communicator(ONE, ZERO)
        if handle not in self._known:
            self._known[handle] = self._part_of_world()
        return self._known[handle]

    def make(self, call: Invocation, parent: Communicator, position: int) -> None:
        """A window or a file stands for the communicator that it was made on."""
        if call.name in self._makers:
            made, may_be_null = self._makers[call.name](call)
        elif call.name.startswith(("MPI_Win", "MPI_File")) or call.name.endswith("dup"):
            made, may_be_null = parent, False
        else:
            made, may_be_null = self._part_of_world(), True
        self._known[self._handles.new(call, position, may_be_null)] = made

    def _part_of_world(self) -> Communicator:
        return _of_size(symbol(SHARE).poly * (self.world.size - 1) + 1)

    def _set_neighbours(self, *pointers: Poly) -> None:
        for pointer in pointers:
            self._handles.set(pointer, unknown("a neighbour's rank"))

    def _split(self, call: Invocation) -> tuple[Communicator, bool]:
        """Colours rank / q and rank % q make the rows and columns of a grid."""
        parent, colour, key = self[call[0]], call[1], call[2]
        may_be_null = integers.may_be_negative(colour, True, True)  # MPI_UNDEFINED is
        if is_uniform(colour):
            keeps_order = key == parent.rank or is_uniform(key)
            return parent._replace(dims=()) if keeps_order else _of_size(parent.size), may_be_null
        for fraction in (atom for atom in colour.factors if atom.kind == algebra.FRAC and parent.rank.atom):
            width = parent.rank / fraction.argument
            if width.has(RANK, *algebra.ANY_SIGN):
                continue
            if colour == fraction.argument - fraction.poly and (size := _row(parent.size, width)):
                return _of_size(size), False
            if colour == width * fraction.poly:
                return _of_size(_column(parent.size, width)), False
        for edge, coordinate in zip(parent.dims, self._coordinates_of(parent), strict=True):
            if colour == coordinate:
                return _of_size(parent.size / edge), False
        return self._part_of_world(), may_be_null

    def _create_dims(self, call: Invocation) -> None:
        given = self._handles.integers(call[2], call[1])
        if given is None or any(entry.constant is None for entry in given):
            self._machine.memory.havoc_range(call[2], call[1] * 4)
            return
        free = [index for index, entry in enumerate(given) if not entry.terms]
        left = call[0] / math.prod((entry for entry in given if entry.terms), start=ONE)
        like = algebra.power(left, Fraction(1, len(free) or 1))
        for index in free:
            if index == free[-1]:
                edge = left  # so that the product is exact
            elif like.has(*algebra.ANY_SIGN, SHARE):
                edge = unknown("an edge of a process grid")
            else:
                edge = algebra.grid_edge(like, left)
            self._handles.set(call[2] + 4 * index, edge)
            left = left / edge

    def _cart_create(self, call: Invocation) -> tuple[Communicator, bool]:
        """Ranks past the grid's end get no communicator."""
        parent, dims = self[call[0]], self._handles.integers(call[2], call[1]) or []
        size = math.prod(dims, start=ONE)
        # A grid whose edge is a root of p is taken to be whole.
        roots = {
            atom: atom.argument - atom.argument.terms.get((), 0)
            for atom in size.factors
            if atom.kind == algebra.WHOLE
        }
        if dims and size.substitute(roots) == parent.size:
            return parent._replace(dims=tuple(dims)), False
        is_known = bool(dims) and not size.has(*algebra.ANY_SIGN)
        return (_of_size(size) if is_known else self._part_of_world())._replace(dims=tuple(dims)), True

    def _coordinates_of(self, grid: Communicator, rank: Poly | None = None) -> list[Poly]:
        keys = [(rank or grid.rank, edge * (index + 1)) for index, edge in enumerate(grid.dims)]
        return [
            self._coordinates.setdefault(key, symbol(SHARE).poly * (edge - 1))
            for key, edge in zip(keys, grid.dims, strict=True)
        ]

    def _write_list(self, array: Poly, length: Poly, values: list[Poly]) -> None:
        self._machine.memory.havoc_range(array, length * 4)
        for index, value in enumerate(values):
            self._handles.set(array + 4 * index, value)

    def _cart_coordinates(self, call: Invocation) -> None:
        self._write_list(call[3], call[2], self._coordinates_of(self[call[0]], call[1]))

    def _cart_get(self, call: Invocation) -> None:
        grid = self[call[0]]
        for position, values in ((2, list(grid.dims)), (3, []), (4, self._coordinates_of(grid))):
            self._write_list(call[position], call[1], values)

    def _cart_sub(self, call: Invocation) -> tuple[Communicator, bool]:
        grid = self[call[0]]
        kept = self._handles.integers(call[1], algebra.number(len(grid.dims))) or []
        if not kept or any(flag.constant is None for flag in kept):
            return self._part_of_world(), False
        edges = (edge for edge, flag in zip(grid.dims, kept, strict=True) if flag.terms)
        return _of_size(math.prod(edges, start=ONE)), False
