"""Orders of growth as text: one spelling for each, so that answers can be compared and combined."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

from scalejudge.analyzer.expectation.symbolic import algebra
from scalejudge.analyzer.expectation.symbolic.asymptotics import NotSupportedError, growth_of
from scalejudge.analyzer.expectation.symbolic.formulas import as_polynomial
from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.growth.assumptions import Assumption, regime
from scalejudge.analyzer.growth.bounds import Growth, tidied
from scalejudge.analyzer.growth.covering import covers
from scalejudge.analyzer.growth.terms import EXPONENTIAL, RANKS, Term, format_terms
from scalejudge.analyzer.support.errors import InputError

_MAX_LENGTH, _MAX_EXPONENT, _MAX_TERMS = 200, 9, 8


class BadFormulaError(ValueError):
    """The message completes "the formula ..."."""


@lru_cache(maxsize=1 << 14)
def growth(text: str) -> Growth:
    """Of a count, which is never less than 1."""
    try:
        parameters = {name: algebra.symbol(algebra.PARAMETER, name).poly for name in formula.names(text)}
        return tidied(growth_of(as_polynomial(text, parameters) + 1))
    except (InputError, NotSupportedError, ArithmeticError, ValueError):
        raise BadFormulaError("is no sum of powers and logarithms") from None


def canonical(text: str) -> str:
    return format_terms(growth(text).upper)


def read(text: object, parameters: Iterable[str]) -> str:
    """A formula of a setting or a data set, in its one spelling. It is parsed, and never run."""
    if isinstance(text, bool) or not isinstance(text, str | int) or len(str(text)) > _MAX_LENGTH:
        raise BadFormulaError("is no formula")
    known = set(parameters)
    text = re.sub(r"^O\((.*)\)$", r"\1", str(text).strip())
    text = re.sub(r"\b(log|lg|ln)\(", "log2(", text)
    try:
        if formula.names(text) - known:
            raise BadFormulaError("names an unknown parameter")
    except InputError:
        raise BadFormulaError("is no formula") from None
    terms = growth(text).upper
    powers = [factor for term in terms for factor in term.powers]
    logs = [factor for term in terms for factor in term.logs]
    if (
        not 0 < len(terms) <= _MAX_TERMS
        or any(
            base.startswith(EXPONENTIAL) or algebra.magnitude(exponent) > _MAX_EXPONENT
            for base, exponent in powers
        )
        or any(exponent < 0 or algebra.magnitude(exponent) > _MAX_EXPONENT for _, exponent in logs)
    ):
        raise BadFormulaError("is no sum of powers and logarithms")
    return format_terms(terms)


def _coarse(text: str) -> frozenset[Term]:
    """No measurement tells log2(n/p) from log2(n), so no answer is held to the difference."""
    return growth(re.sub(r"log2\(([^()/]+)/[^()]+\)", r"log2(\1)", text)).upper


def _regimes(limits: Iterable[Term], term: Term) -> list[Assumption]:
    """Problems outgrow the rank count, so n/p outgrows 1. Whether it outgrows p depends on the run."""
    if term.power_of(RANKS) > 0 or term.logs:
        return []
    return [assumption for limit in limits if (assumption := regime(limit, term))]


def is_within(small: str, large: str) -> bool:
    """`covers`, for answers as text, with the assumptions that an answer may take for granted."""
    limits = _coarse(large)
    return all(covers(limits, [term], _regimes(limits, term)) for term in _coarse(small))


def _main_terms(terms: frozenset[Term]) -> str:
    """Without those that another one covers alone."""
    return format_terms(
        term
        for term in terms
        if not any(covers([other], [term], _regimes([other], term)) for other in terms - {term})
    )


def same(left: str, right: str) -> bool:
    return is_within(left, right) and is_within(right, left)


def same_powers(left: str, right: str) -> bool:
    """Runs seldom tell a logarithm from a constant: a tree may have as many levels on 64 ranks as on 216."""
    one, other = (format_terms({Term(term.powers) for term in growth(text).upper}) for text in (left, right))
    return same(one, other)


def coarse(text: str) -> str:
    return _main_terms(_coarse(text))


def product(*factors: str) -> str:
    """Its main terms. What no sum of powers can spell, such as 2**n, stays as it is."""
    text = "*".join(f"({factor})" for factor in factors)
    try:
        return "0" if "0" in factors else _main_terms(growth(text).upper)
    except BadFormulaError:
        return text if factors[1:] else factors[0]
