"""Reads a formula that a user or a language model wrote into the engine's own forms."""

from __future__ import annotations

import ast
from collections.abc import Mapping

from scalejudge.analyzer.expectation.symbolic import algebra
from scalejudge.analyzer.expectation.symbolic.algebra import Poly
from scalejudge.analyzer.expectation.symbolic.asymptotics import NotSupportedError
from scalejudge.analyzer.growth import formula

_MAX_EXPONENT = 16


def as_polynomial(text: str, parameters: Mapping[str, Poly]) -> Poly:
    """Any other name is a constant. Raises InputError or NotSupportedError."""
    return _value(formula.parse(text), parameters)


def _value(node: ast.expr, parameters: Mapping[str, Poly]) -> Poly:
    match node:
        case ast.Name(name):
            return parameters.get(name, algebra.ONE)
        case ast.Constant(value=int() | float() as number):
            return algebra.number(number)
        case ast.UnaryOp(sign, operand):
            return _value(operand, parameters) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.Call(ast.Name(name), [argument]):
            inner = _value(argument, parameters)
            return algebra.log2(inner) if name == "log2" else algebra.power(inner, algebra.rational(0.5))
        case ast.BinOp(left, operator, right):
            return _combine(operator, _value(left, parameters), _value(right, parameters))
    raise NotSupportedError


def _combine(operator: ast.operator, left: Poly, right: Poly) -> Poly:
    if isinstance(operator, ast.Add | ast.Sub):
        return left + right if isinstance(operator, ast.Add) else left - right
    if len(left.terms) * len(right.terms) > 1000 or (isinstance(operator, ast.Div) and not right.terms):
        raise NotSupportedError
    if isinstance(operator, ast.Mult | ast.Div):
        return left * right if isinstance(operator, ast.Mult) else left / right
    if (
        right.constant is not None
        and algebra.magnitude(right.constant) <= _MAX_EXPONENT
        and len(left.terms) <= 4
    ):
        return algebra.power(left, right.constant)
    if left.constant is None or left.constant <= 0:
        raise NotSupportedError
    return algebra.exp2(right * algebra.log2(left))
