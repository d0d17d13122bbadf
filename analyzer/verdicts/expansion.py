"""Turns an expected formula into the modeler's terms, so that it can shape a model of time."""

from __future__ import annotations

import ast
import math

from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.modeling import terms
from scalejudge.analyzer.modeling.terms import Polynomial
from scalejudge.analyzer.verdicts.shapes import summands


def expand(text: str, parameters: tuple[str, ...]) -> tuple[Polynomial, ...] | None:
    """One polynomial for each additive term, or None if the normal form cannot hold one of them."""
    try:
        return tuple(_expand(formula.parse(term), parameters) for term in summands(text))
    except (ValueError, ArithmeticError):
        return None


def _expand(node: ast.expr, parameters: tuple[str, ...]) -> Polynomial:
    unit = terms.single(len(parameters), 0, terms.UNIT)
    result: Polynomial | None = None
    match node:
        case ast.Constant(value=int() | float() as value):
            result = {unit: float(value)}
        case ast.Name(name):
            result = {terms.single(len(parameters), parameters.index(name), terms.code_of(1)): 1.0}
        case ast.Call(ast.Name("sqrt"), [argument]):
            result = _power(_expand(argument, parameters), 0.5)
        case ast.Call(ast.Name("log2"), [argument]):
            result = _logarithm(_expand(argument, parameters))
        case ast.BinOp(left, ast.Pow(), right) if not formula.names(ast.unparse(right)):
            result = _power(_expand(left, parameters), formula.evaluate(ast.unparse(right), {}))
        case ast.BinOp(left, ast.Mult(), right):
            result = terms.multiply(_expand(left, parameters), _expand(right, parameters))
        case ast.BinOp(left, ast.Div(), right):
            result = terms.multiply(_expand(left, parameters), _power(_expand(right, parameters), -1))
        case ast.BinOp(left, ast.Add() | ast.Sub() as operator, right):
            sign = 1.0 if isinstance(operator, ast.Add) else -1.0
            result = terms.combine([(1.0, _expand(left, parameters)), (sign, _expand(right, parameters))])
    if result is None:
        raise ValueError("outside the normal form")
    return result


def _power(base: Polynomial, exponent: float) -> Polynomial:
    ((term, coefficient),) = base.items()
    codes = []
    for power, log, _ in map(terms.decode, term):
        code = terms.encode(power * exponent, int(log * exponent)) if log * exponent % 1 == 0 else None
        if code is None:
            raise ValueError("outside the normal form")
        codes.append(code)
    return {tuple(codes): math.pow(coefficient, exponent)}


def _logarithm(argument: Polynomial) -> Polynomial:
    ((term, coefficient),) = argument.items()
    parts = [(math.log2(coefficient), {terms.single(len(term), 0, terms.UNIT): 1.0})]
    for index, factor in enumerate(map(terms.decode, term)):
        if factor.log:
            raise ValueError("outside the normal form")
        parts.append((factor.power, {terms.single(len(term), index, terms.code_of(0, 1)): 1.0}))
    return terms.combine(parts)
