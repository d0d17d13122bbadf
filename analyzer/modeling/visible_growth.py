"""Growth as a design can see it: a fixed parameter is a constant, and a coupled one follows its leader."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from fractions import Fraction

from scalejudge.analyzer.data.model import Model
from scalejudge.analyzer.data.normal_form import STEPS, order_of
from scalejudge.analyzer.growth.assumptions import Assumption
from scalejudge.analyzer.growth.covering import covers
from scalejudge.analyzer.growth.terms import UNIT, Exponent, Powers, Term
from scalejudge.analyzer.modeling import Axis, ExperimentDesign

Rate = tuple[Exponent, Exponent]  # along one axis: the power, then the power of a logarithm


class VisibleGrowth:
    def __init__(self, design: ExperimentDesign) -> None:
        self._axes = design.axes
        # A coupling is measured, so it is rounded to the nearest exponent that a model could have.
        self._rates = {
            axis.name: {
                name: Fraction(rate).limit_denominator(STEPS)
                for name, rate in zip(design.parameters, axis.direction, strict=True)
            }
            for axis in design.axes
        }
        self._in_axes: dict[str, Powers] = {
            name: tuple((axis, rates[name]) for axis, rates in self._rates.items() if rates[name])
            for name in design.parameters
        }
        self._outgrown: dict[Hashable, bool] = {}

    def rate(self, term: Term, axis: Axis) -> Rate:
        return term.along(self._rates[axis.name])

    def leading_rate(self, model: Model, axis: Axis) -> Rate:
        """Of the fastest-growing term that adds to the count."""
        adding = (order_of(term, model.parameters) for term in model.terms if model.terms[term] > 0)
        return max((self.rate(term, axis) for term in adding), default=(0, 0))

    def outgrows(
        self, term: Term, limit: Iterable[Term], assuming: Iterable[Assumption], margin: Exponent = 0
    ) -> bool:
        """Whether `term` can pass the limit and a constant, by more than this power of every axis.

        One axis at a time is not enough: `n + p` does not cover `n*p`, yet `n**2/p` covers `p` if `p <= n`.
        """
        key = term, frozenset(limit), frozenset(assuming), margin
        if key not in self._outgrown:
            self._outgrown[key] = self._outgrows(*key)
        return self._outgrown[key]

    def _outgrows(
        self, term: Term, limit: Iterable[Term], assuming: Iterable[Assumption], margin: Exponent
    ) -> bool:
        seen = {UNIT, *(each.substituted(self._in_axes) for each in limit)}
        raised = (each.times(Term.of(axis.name, margin)) for each in seen for axis in self._axes)
        assumed = (assumption.substituted(self._in_axes) for assumption in assuming)
        return not covers(raised, [term.substituted(self._in_axes)], assumed)
