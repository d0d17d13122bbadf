"""Turns an expected formula into the modeler's terms, so that it can shape a model of time."""

from __future__ import annotations

import ast
import math

from scalejudge.analyzer.data import normal_form
from scalejudge.analyzer.data.normal_form import UNIT, Factor, Polynomial, normal_factor
from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.verdicts.shapes import summands


def expand(text: str, parameters: tuple[str, ...]) -> tuple[Polynomial, ...] | None:
    """One polynomial for each additive term, or None if the normal form cannot hold one of them."""
    try:
        return tuple(_expand(formula.parse(term), parameters) for term in summands(text))
    except (ValueError, ArithmeticError):
        return None


def _expand(node: ast.expr, parameters: tuple[str, ...]) -> Polynomial:
    unit = normal_form.single(len(parameters), 0, UNIT)
    result: Polynomial | None = None
    match node:
        case ast.Constant(value=int() | float() as value):
            result = {unit: float(value)}
        case ast.Name(name):
            result = {normal_form.single(len(parameters), parameters.index(name), Factor(1)): 1.0}
        case ast.Call(ast.Name("sqrt"), [argument]):
            result = _power(_expand(argument, parameters), 0.5)
        case ast.Call(ast.Name("log2"), [argument]):
            result = _logarithm(_expand(argument, parameters))
        case ast.BinOp(left, ast.Pow(), right) if not formula.names(ast.unparse(right)):
            result = _power(_expand(left, parameters), formula.evaluate(ast.unparse(right), {}))
        case ast.BinOp(left, ast.Mult(), right):
            result = normal_form.multiply(_expand(left, parameters), _expand(right, parameters))
        case ast.BinOp(left, ast.Div(), right):
            result = normal_form.multiply(_expand(left, parameters), _power(_expand(right, parameters), -1))
        case ast.BinOp(left, ast.Add() | ast.Sub() as operator, right):
            sign = 1.0 if isinstance(operator, ast.Add) else -1.0
            result = normal_form.combine(
                [(1.0, _expand(left, parameters)), (sign, _expand(right, parameters))]
            )
    if result is None:
        raise ValueError("outside the normal form")
    return result


def _power(base: Polynomial, exponent: float) -> Polynomial:
    ((term, coefficient),) = base.items()
    factors = []
    for power, log, _ in term:
        factor = normal_factor(power * exponent, int(log * exponent)) if log * exponent % 1 == 0 else None
        if factor is None:
            raise ValueError("outside the normal form")
        factors.append(factor)
    return {tuple(factors): math.pow(coefficient, exponent)}


def _logarithm(argument: Polynomial) -> Polynomial:
    ((term, coefficient),) = argument.items()
    parts = [(math.log2(coefficient), {normal_form.single(len(term), 0, UNIT): 1.0})]
    for index, factor in enumerate(term):
        if factor.log:
            raise ValueError("outside the normal form")
        parts.append((factor.power, {normal_form.single(len(term), index, Factor(0, 1)): 1.0}))
    return normal_form.combine(parts)
