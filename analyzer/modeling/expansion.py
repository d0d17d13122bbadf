"""Turns an expected formula into the modeler's terms, so that it can shape a model of time."""

from __future__ import annotations

from scalejudge.analyzer.data.normal_form import (
    LOG_POWERS,
    UNIT,
    Monomial,
    PmnfFactor,
    Polynomial,
    multiply,
    normal_factor,
    single,
)
from scalejudge.analyzer.growth.terms import Term, terms_in


def expand(text: str, parameters: tuple[str, ...]) -> tuple[Polynomial, ...] | None:
    """One polynomial for each additive term, or None if the normal form cannot hold one of them."""
    terms = terms_in(text)
    parts = [part for term in terms or () if (part := _polynomial(term, parameters))]
    return tuple(parts) if terms is not None and len(parts) == len(terms) else None


def _polynomial(term: Term, parameters: tuple[str, ...]) -> Polynomial | None:
    def alone(name: str, factor: PmnfFactor) -> Monomial:
        return single(len(parameters), parameters.index(name), factor)

    factors: list[Polynomial] = []
    for name, power in term.powers:
        if name not in parameters or (factor := normal_factor(float(power))) is None:
            return None
        factors.append({alone(name, factor): 1.0})
    for argument, power in term.logs:
        if power.denominator != 1 or not 0 < power < LOG_POWERS:
            return None
        # log2(n/p) is log2(n) - log2(p).
        factors += [{alone(name, PmnfFactor(0.0, 1)): float(weight) for name, weight in argument}] * int(
            power
        )
    product: Polynomial | None = {(UNIT,) * len(parameters): 1.0}
    for polynomial in factors:
        product = product and multiply(product, polynomial)
    return product
