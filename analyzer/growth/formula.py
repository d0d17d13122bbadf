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


def _rounding(to_whole: Callable[[float], float]) -> Callable[[float], float]:
    """64**(1/3) is a little under 4."""
    return lambda value: to_whole(round(value, 9))


# A command needs whole numbers. A model has no use for these, so only `is_for_command` admits them.
_COMMAND_FUNCTIONS: dict[str, Callable[..., float]] = {
    "round": _rounding(lambda value: math.floor(value + 0.5)),
    **dict.fromkeys(("floor", "int"), _rounding(math.floor)),
    "ceil": _rounding(math.ceil),
    "cbrt": math.cbrt,
    "min": lambda *values: min(values),
    "max": lambda *values: max(values),
}
_COMMAND_OPERATORS: dict[type, Callable[..., Any]] = {ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod}
_ALL_FUNCTIONS, _ALL_OPERATORS = FUNCTIONS | _COMMAND_FUNCTIONS, _OPERATORS | _COMMAND_OPERATORS


@lru_cache(maxsize=4096)
def parse(text: str, is_for_command: bool = False) -> ast.expr:
    """The syntax tree of a formula or a comparison. `^` is read as a power."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"formula {text[:40]!r}... is longer than {MAX_LENGTH} characters")
    try:
        tree = ast.parse(text.strip().replace("^", "**"), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(f"{text!r} is not a formula; write one such as n**2/p or n*log2(n)") from None
    _check(tree, text, 0, is_for_command)
    return tree


def _check(node: ast.expr, text: str, depth: int, is_for_command: bool) -> None:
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
        case ast.BinOp(left, op, right) if is_for_command and type(op) in _COMMAND_OPERATORS:
            children = [left, right]
        case ast.Call(ast.Name(name), [_, *more] as children, []) if (
            is_for_command and name in _COMMAND_FUNCTIONS and bool(more) == (name in ("min", "max"))
        ):
            pass
        case _:
            raise InputError(
                f"{text!r}: {ast.unparse(node)!r} is not allowed in a formula; "
                "use numbers, parameters, + - * / **, log2 and sqrt"
                + (f", or // % {' '.join(_COMMAND_FUNCTIONS)}" if is_for_command else "")
            )
    for child in children:
        _check(child, text, depth + 1, is_for_command)


@lru_cache(maxsize=4096)
def names(text: str, is_for_command: bool = False) -> frozenset[str]:
    """The parameters that a formula mentions."""
    nodes = list(ast.walk(parse(text, is_for_command)))
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    return frozenset(node.id for node in nodes if isinstance(node, ast.Name) and node not in called) - {
        *FUNCTIONS
    }


def evaluate(text: str, point: Mapping[str, float], is_for_command: bool = False) -> float:
    """The value at a point: 1 or 0 for a comparison, NaN where it is undefined."""
    missing = sorted(names(text, is_for_command) - point.keys())
    if missing:
        raise InputError(f"{text!r}: unknown parameter {missing[0]!r} (known: {', '.join(point) or 'none'})")
    try:
        return _value(parse(text, is_for_command), point)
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
            return float(_ALL_OPERATORS[type(op)](_value(left, point), _value(right, point)))
        case ast.UnaryOp(sign, operand):
            return float(_OPERATORS[type(sign)](_value(operand, point)))
        case ast.Call(ast.Name(name), arguments):
            return float(_ALL_FUNCTIONS[name](*(_value(argument, point) for argument in arguments)))
    raise AssertionError("parse() admits nothing else")


def is_over(text: str | None, parameters: Sequence[str]) -> bool:
    """Whether this is a formula in these parameters alone."""
    try:
        return text is not None and formula.names(text) <= set(parameters)
    except InputError:
        return False
