"""Formulas as users write and read them: Python syntax over the parameters, with log2 and sqrt.

Text is parsed into a checked syntax tree and walked; it is never executed.
"""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.support.errors import InputError

MAX_LENGTH = 2000
MAX_NESTING = 100
FUNCTIONS: dict[str, Callable[[float], float]] = {"log2": math.log2, "sqrt": math.sqrt}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}


@lru_cache(maxsize=4096)
def parse(text: str) -> ast.expr:
    """The syntax tree of a formula or a comparison. `^` is read as a power."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"formula {text[:40]!r}... is longer than {MAX_LENGTH} characters")
    try:
        tree = ast.parse(text.strip().replace("^", "**"), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(f"{text!r} is not a formula; write one such as n**2/p or n*log2(n)") from None
    _check(tree, text, 0)
    return tree


def _check(node: ast.expr, text: str, depth: int) -> None:
    if depth > MAX_NESTING:
        raise InputError(f"formula {text[:40]!r}... is nested more than {MAX_NESTING} deep")
    match node:
        case ast.Name():
            children: list[ast.expr] = []
        case ast.Constant(value=int() | float() as value) if type(value) is not bool and value < 1e308:
            children = []
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
            children = [left, right]
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            children = [operand]
        case ast.Call(ast.Name(name), [argument], []) if name in FUNCTIONS:
            children = [argument]
        case _:
            raise InputError(
                f"{text!r}: {ast.unparse(node)!r} is not allowed in a formula; "
                "use numbers, parameters, + - * / **, log2 and sqrt"
            )
    for child in children:
        _check(child, text, depth + 1)


@lru_cache(maxsize=4096)
def names(text: str) -> frozenset[str]:
    """The parameters that a formula mentions."""
    return frozenset(node.id for node in ast.walk(parse(text)) if isinstance(node, ast.Name)) - {*FUNCTIONS}


def evaluate(text: str, point: Mapping[str, float]) -> float:
    """The value at a point: 1 or 0 for a comparison, NaN where it is undefined."""
    missing = sorted(names(text) - point.keys())
    if missing:
        raise InputError(f"{text!r}: unknown parameter {missing[0]!r} (known: {', '.join(point) or 'none'})")
    try:
        return _value(parse(text), point)
    except OverflowError:
        return math.inf
    except (ValueError, ZeroDivisionError, KeyError):
        return math.nan


def _value(node: ast.expr, point: Mapping[str, float]) -> float:
    match node:
        case ast.Name(name):
            return float(point[name])
        case ast.Constant(value=int() | float() as value):
            return float(value)
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            return float(_OPERATORS[type(op)](_value(left, point), _value(right, point)))
        case ast.UnaryOp(sign, operand):
            return float(_OPERATORS[type(sign)](_value(operand, point)))
        case ast.Call(ast.Name(name), [argument]):
            return FUNCTIONS[name](_value(argument, point))
    raise AssertionError("parse() admits nothing else")


def is_over(text: str | None, parameters: Sequence[str]) -> bool:
    """Whether this is a formula in these parameters alone."""
    try:
        return text is not None and formula.names(text) <= set(parameters)
    except InputError:
        return False
