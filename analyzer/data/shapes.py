"""Shapes: what a decomposition does to a count on few ranks, as a factor that tends to 1 on many.

A shape is a formula, so that the page can evaluate the very same one. Beside the usual operators it has
`min`, `max`, `ceil` and `edge(p, d, i)`: the edge of a grid of p ranks in d dimensions, the longest first.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from typing import Any

import numpy as np

from scalejudge.analyzer.data.arrays import Array

LARGEST_FACTORED = 1024  # on more ranks a grid is taken for a cube, whether or not p has such divisors


@cache
def process_grid(ranks: int, dimensions: int) -> tuple[int, ...]:
    """The most even one, as MPI_Dims_create and most hand-written searches choose it."""
    if dimensions == 1:
        return (ranks,)
    divisors = (edge for edge in range(1, ranks + 1) if ranks % edge == 0 and edge**dimensions >= ranks)
    grids = ((edge, *process_grid(ranks // edge, dimensions - 1)) for edge in divisors)
    return next(grid for grid in grids if grid[0] >= grid[1])


def _edge(ranks: Array, dimensions: int, index: int) -> Array:
    def one(count: float) -> float:
        is_factored = 1 <= count <= LARGEST_FACTORED and count == round(count)
        return (
            process_grid(round(count), dimensions)[index] if is_factored else abs(count) ** (1 / dimensions)
        )

    return np.array(list(map(one, ranks.tolist())), dtype=np.float64)


_FUNCTIONS: dict[str | type, Callable[..., Any]] = {
    "edge": _edge,
    "min": np.minimum,
    "max": np.maximum,
    "ceil": lambda values: np.ceil(values - 1e-9),
    "log2": np.log2,
    "sqrt": np.sqrt,
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.float_power,
}


@lru_cache(maxsize=4096)
def _parsed(shape: str) -> ast.expr:
    return ast.parse(shape, mode="eval").body


def shape_values(shape: str, columns: Mapping[str, Array]) -> Array:
    """Only the modeler and the prover write these; no outside text comes here."""

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Name(name):
                return columns[name]
            case ast.Constant(int() | float() as number):
                return float(number) if abs(number) > 1 << 31 else number
            case ast.UnaryOp(ast.USub(), operand):
                return -value(operand)
            case ast.BinOp(left, operator, right):
                return _FUNCTIONS[type(operator)](value(left), value(right))
            case ast.Call(ast.Name(name), arguments):
                return _FUNCTIONS[name](*map(value, arguments))
        raise AssertionError(shape)

    # A shape that names no parameter still has a value in every row.
    values: Array = value(_parsed(shape)) + np.zeros_like(next(iter(columns.values())), dtype=np.float64)
    return values
