"""Compares counted work (blocks, calls, bytes) with the expectation.

Counts are compared with the expectation where its `assumes` hold, and a visit at a time under an unknown
outer loop. Lower-order terms are always allowed.

- More: the count's last measured step is steeper than every expected term, by 0.3 in the exponent; or its
  formula is exact and has a term, however small, that can outgrow the expectation. `n + p` does not cover
  `n*p`. `n**2/p` covers `p` if it assumes `p <= n`.
- Less: the bound is `tight`, and the count reaches none of the expected terms.
- Below 27 ranks a rank in a process grid still gains neighbours. Growth that this could explain, against a
  proved expectation, is `inconclusive`.
- A loop that ends before its cap, as a solver does, may take any number of trips below it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Literal

import numpy as np

from scalejudge.analyzer.data.arrays import Array, Indices, Mask
from scalejudge.analyzer.data.metrics import COUNT_NOUNS
from scalejudge.analyzer.data.model import Model
from scalejudge.analyzer.data.normal_form import Monomial, order_of
from scalejudge.analyzer.data.regions import Bound, Expected, Source
from scalejudge.analyzer.data.thresholds import (
    NEIGHBOURS_SETTLE,
    ROUGH_RESIDUAL,
    WHOLE_POWER,
)
from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.growth.assumptions import Assumption
from scalejudge.analyzer.growth.terms import RANKS, UNIT, Term, terms_in
from scalejudge.analyzer.modeling import Axis, Samples, summarise
from scalejudge.analyzer.modeling.constraints import Constraints
from scalejudge.analyzer.modeling.visible_growth import Rate, VisibleGrowth
from scalejudge.analyzer.prediction.counts import constraints_of
from scalejudge.analyzer.prediction.hazards import grows_with_ranks
from scalejudge.analyzer.prediction.measurements import Measurements

_SLOPE_TOLERANCE = 0.3  # about what a logarithm or a halo adds to a slope in small runs
_REGULAR = 0.02  # the largest residual at which a count is trusted to lack a term
_NEIGHBOURS_SLOPE = 1.15  # a rank has at most p - 1 neighbours, which is a little steeper than p


@dataclass(frozen=True)
class CountClaim:
    """One expected formula, and the count that it is about."""

    metric: str
    per_visit: bool
    text: str
    source: Source
    bound: Bound

    @property
    def terms(self) -> tuple[Term, ...]:
        return terms_in(self.text) or (UNIT,)

    def beside(self, model: Model) -> str:
        """What was counted, and what this says."""
        noun = f"{COUNT_NOUNS[self.metric]} a visit" if self.per_visit else COUNT_NOUNS[self.metric]
        teller = "the language model" if self.source == "llm" else "the code"
        said = f"at most {self.text}" if self.bound == "upper" else self.text
        said = "that they do not grow" if self.text == "1" else said
        return f"{noun} grow as {model.text(3)}, but {teller} says {said}"


@dataclass(frozen=True)
class Mismatch:
    """A count that surely grows otherwise than a claim says."""

    claim: CountClaim
    model: Model
    parameter: str
    direction: Literal["more", "less"]


@dataclass(frozen=True)
class WorkView:
    agrees: bool = False
    mismatches: tuple[Mismatch, ...] = ()
    caveat: str | None = None
    borne_out: bool | None = None  # of what a language model said
    doubt: Mismatch | None = None  # with an answer of it that is not trusted


@dataclass(frozen=True)
class _Step:
    """The last step along an axis, where the count is largest."""

    before: dict[str, float]
    after: dict[str, float]
    slope: float
    slope_without_constant: float
    values: int


class Agreement:
    def __init__(self, data: Measurements) -> None:
        self.data = data
        self._sweeps: dict[tuple[int, bytes], tuple[Array, Indices]] = {}
        self._growth = VisibleGrowth(data.design)
        self._holds: dict[tuple[Assumption, ...], Mask] = {}
        self.claims = [self._claims(region) for region in range(len(data.regions))]

    def _claims(self, region: int) -> list[CountClaim]:
        """Those of the code, and then what a language model adds to them."""
        proved = self._claims_of(region, self.data.expected[region])
        known = {(claim.metric, claim.per_visit) for claim in proved}
        return proved + [
            replace(claim, source="llm", bound="upper")
            for claim in self._claims_of(region, self.data.guessed[region])
            if (claim.metric, claim.per_visit) not in known and (claim.metric, False) not in known
        ]

    def _claims_of(self, region: int, expected: Expected | None) -> list[CountClaim]:
        data = self.data
        if expected is None:
            return []
        formulas = {
            "blocks": (expected.expr, expected.per_visit),
            "visits": (expected.calls, None),
            "bytes": (expected.bytes, expected.bytes_per_call),
        }
        claims = []
        for metric in data.counted(region):
            total, each = formulas[metric]
            if not self._is_order(total):
                total = None
            if total:
                claims.append(CountClaim(metric, False, total, expected.source, expected.bound))
            # A model's guess of the total may be wrong where its guess of one visit is right.
            wanted = not total or expected.judgement
            if wanted and each and self._is_order(each) and data.model("visits", region):
                claims.append(
                    CountClaim(metric, True, each, expected.per_visit_source, expected.per_visit_bound)
                )
        return claims

    def _is_order(self, text: str | None) -> bool:
        return formula.is_over(text, self.data.parameters) and terms_in(text) is not None

    @cached_property
    def _per_visit(self) -> dict[str, tuple[Samples, list[Model | None]]]:
        data, result = self.data, {}
        assert data.counts is not None
        visits = data.metrics["visits"].maximum
        for metric in {claim.metric for claims in self.claims for claim in claims if claim.per_visit}:
            wanted = [
                next((c for c in claims if c.per_visit and c.metric == metric), None)
                for claims in self.claims
            ]
            usable = (visits > 0) & np.array([claim is not None for claim in wanted])[:, None]
            samples = summarise(data.design, data.metrics[metric].maximum / np.where(usable, visits, np.nan))
            constraints = [
                constraints_of(claim.text, claim.bound, expected.assumptions, data.parameters)
                if claim and expected and claim.source != "llm"
                else Constraints(follows_ranks=self._both_grow_with_ranks(claim, total))
                for claim, expected, total in zip(wanted, data.expected, data.models[metric], strict=True)
            ]
            estimates = data.counts.modeler.fit(np.where(samples.present, samples.mean, np.nan), constraints)
            result[metric] = samples, [each.model(data.parameters) if each else None for each in estimates]
        return result

    def _both_grow_with_ranks(self, claim: CountClaim | None, total: Model | None) -> bool:
        """Then a visit's count must not be made to level off, as that of neighbours does."""
        if claim is None or total is None or not grows_with_ranks(claim.text):
            return False
        return any(order_of(term, self.data.parameters).power_of(RANKS) > 0 for term in total.varying_terms)

    def _assumed(self, expected: Expected) -> Mask:
        """The points at which the expectation's assumptions hold."""
        data = self.data
        if expected.assumptions not in self._holds:
            known = [each for each in expected.assumptions if each.is_over(data.parameters)]
            points = map(data.named, data.design.points)
            self._holds[expected.assumptions] = np.array(
                [all(each.holds_at(point) for each in known) for point in points]
            )
        return self._holds[expected.assumptions]

    def _longest_sweeps(self, axis: Axis, usable: Mask) -> tuple[Array, Indices]:
        """The usable values of a parameter, and the sweeps along it that have the most usable points."""
        if (key := (axis.index, usable.tobytes())) not in self._sweeps:
            design = self.data.design
            sweeps = [sweep[(sweep >= 0) & usable[sweep]] for sweep in design.sweeps(axis.index)]
            longest = max(map(len, sweeps))
            values = np.unique(design.points[usable, axis.index])
            self._sweeps[key] = values, np.array([sweep for sweep in sweeps if len(sweep) == longest])
        return self._sweeps[key]

    def _step(self, axis: Axis, samples: Samples, region: int, model: Model, usable: Mask) -> _Step | None:
        design, counts = self.data.design, samples.mean[region]
        usable = usable & samples.present[region] & (counts > 0)
        values, sweeps = self._longest_sweeps(axis, usable)
        if len(values) < 2 or values[-2] <= 0:
            return None
        sweep = sweeps[counts[sweeps].sum(axis=1).argmax()]
        if len(sweep) >= 2:
            before, after = (self.data.named(design.points[point]) for point in sweep[-2:])
            low, high = counts[sweep[-2:]].tolist()
        else:  # a scattered design has no sweeps, so the model stands in
            after = self.data.named(design.points[usable][np.argmax(design.points[usable, axis.index])])
            before = after | {axis.name: float(values[-2])}
            low, high = model.value(before), model.value(after)
        if not (low > 0 and high > 0):
            return None
        span, constant = math.log(after[axis.name] / before[axis.name]), max(model.constant, 0)
        slope = math.log(high / low) / span
        varying = bool(model.varying_terms) and min(low, high) > 1.001 * constant
        bare = math.log((high - constant) / (low - constant)) / span if varying else slope
        return _Step(before, after, slope, bare, len(values))

    def compare(self, region: int) -> WorkView:
        if self.data.counts and region in self.data.counts.idle_loops:  # the runs are too small to tell
            return WorkView()
        claims = sorted(self.claims[region], key=lambda claim: (claim.source == "llm", not claim.per_visit))
        outcomes = [self._compare(region, claim) for claim in claims if claim.source != "llm"]
        guesses = [self._check_guess(region, claim) for claim in claims if claim.source == "llm"]
        checked = [guess.borne_out for guess in guesses if guess.borne_out is not None]
        borne_out = all(checked) if checked else None
        outcomes += guesses if borne_out else []
        mismatches = tuple(each for outcome in outcomes for each in outcome.mismatches)
        exceeded = [each for guess in guesses for each in guess.mismatches if not mismatches]
        trusted = [each for each in exceeded if self._is_trusted(region, each)]
        mismatches, doubt = (*mismatches, *trusted[:1]), None if trusted else next(iter(exceeded), None)
        caveat = next((outcome.caveat for outcome in outcomes if outcome.caveat), None)
        agrees = any(outcome.agrees for outcome in outcomes) and not mismatches and not caveat
        return WorkView(agrees, mismatches, caveat, borne_out, doubt)

    def _is_trusted(self, region: int, mismatch: Mismatch) -> bool:
        """A model is measured on powers alone, so a logarithm too many proves nothing."""
        guessed, claim = self.data.guessed[region], mismatch.claim
        if guessed is None or (said := guessed.judgement) is None:
            return False
        assuming = constraints_of(claim.text, claim.bound, guessed.assumptions, self.data.parameters).assuming
        powers = (Term(order.powers) for order in self._uncovered(claim, guessed, mismatch.model).values())
        return (said.trusted_per_visit if claim.per_visit else said.trusted) and any(
            self._growth.outgrows(order, claim.terms, assuming) for order in powers
        )

    def _check_guess(self, region: int, claim: CountClaim) -> WorkView:
        """Only more work than a model expects is a finding, but only a match bears it out."""
        limit = self._compare(region, claim)
        if limit.mismatches:
            return WorkView(mismatches=limit.mismatches, borne_out=False)
        exact = self._compare(region, replace(claim, bound="tight"))
        return WorkView(exact.agrees, borne_out=exact.agrees if exact.agrees or exact.mismatches else None)

    def _compare(self, region: int, claim: CountClaim) -> WorkView:
        data = self.data
        expected = (data.guessed if claim.source == "llm" else data.expected)[region]
        samples, models = (
            self._per_visit[claim.metric]
            if claim.per_visit
            else (data.samples[claim.metric], data.models[claim.metric])
        )
        model = models[region]
        if model is None or expected is None:
            return WorkView()
        usable = self._assumed(expected)
        steps = {
            axis: step
            for axis in data.design.axes
            if (step := self._step(axis, samples, region, model, usable))
        }
        if not steps:
            return WorkView()
        # An exact formula shows even a term that is still small, but only where the assumptions held.
        exact = model.exact and not (samples.present[region] & ~usable).any()
        if data.counts and data.counts.is_below_cap(claim.metric, region) and claim.source != "llm":
            return WorkView(agrees=True)
        view = self._weighed(claim, expected, model, steps, exact)
        # Each loop kept within its recorded size, so only the share of them that ran can have changed.
        return WorkView() if claim.source == "derived" and not view.agrees else view

    def _weighed(
        self, claim: CountClaim, expected: Expected, model: Model, steps: dict[Axis, _Step], exact: bool
    ) -> WorkView:
        is_irregular = bool(model.misfit or model.regime)
        if axis := self._excess(claim, expected, model, steps, exact):
            rate = self._growth.leading_rate(model, axis)
            if reason := self._may_level_off(claim, axis, steps[axis], rate, model):
                return WorkView(caveat=f"{claim.beside(model)}. {reason}")
            allowed = max(_slope(term, steps[axis], axis.name) for term in claim.terms)
            if not is_irregular or model.exact or steps[axis].slope >= allowed + WHOLE_POWER:
                return WorkView(mismatches=(Mismatch(claim, model, axis.name, "more"),))
        elif claim.bound == "tight" and (axis := self._shortfall(claim, model, steps, exact)):
            if not is_irregular and (model.exact or model.residual <= _REGULAR):
                return WorkView(mismatches=(Mismatch(claim, model, axis.name, "less"),))
        elif claim.source == "llm" or not self._breaks_at_target(claim, expected, model):
            return WorkView(agrees=True)
        return WorkView(caveat=f"{claim.beside(model)}; the counts are too irregular to be sure.")

    def _uncovered(self, claim: CountClaim, expected: Expected, model: Model) -> dict[Monomial, Term]:
        parameters = self.data.parameters
        constraints = constraints_of(claim.text, claim.bound, expected.assumptions, parameters)
        orders = ((term, order_of(term, parameters)) for term in model.varying_terms if model.terms[term] > 0)
        return {
            term: order
            for term, order in orders
            if self._growth.outgrows(order, claim.terms, constraints.assuming)
        }

    def _breaks_at_target(self, claim: CountClaim, expected: Expected, model: Model) -> bool:
        """Whether terms that the code rules out make most of the prediction, and only far out."""
        design = self.data.design
        beyond = design.evaluate(
            {term: model.terms[term] for term in self._uncovered(claim, expected, model)}
        )
        shares = beyond / np.maximum(design.evaluate(model.terms), 1e-300)
        target = design.size + 1
        return bool(shares[target] > 0.5 and beyond[target] > 2 * beyond[: design.size].max())

    def _excess(
        self, claim: CountClaim, expected: Expected, model: Model, steps: dict[Axis, _Step], exact: bool
    ) -> Axis | None:
        """The parameter in which the count outgrows the expectation most clearly, if there is one."""
        terms, design, growth = claim.terms, self.data.design, self._growth
        assuming = constraints_of(claim.text, claim.bound, expected.assumptions, design.parameters).assuming
        uncovered = self._uncovered(claim, expected, model)
        steepness = {
            axis: step.slope_without_constant - max(_slope(term, step, axis.name) for term in terms)
            for axis, step in steps.items()
        }
        for axis in sorted(steps, key=lambda axis: -steepness[axis]):
            faster = all(growth.leading_rate(model, axis) > growth.rate(term, axis) for term in terms)
            if faster and steepness[axis] > _SLOPE_TOLERANCE and (uncovered or not expected.assumptions):
                return axis
        top = int(np.argmax((design.points == design.largest).all(axis=1)))
        for term, order in uncovered.items():
            # An inexact formula counts only where the term is most of the work, and far too steep.
            main = design.evaluate({term: model.terms[term]})[top] > 0.5 * design.evaluate(model.terms)[top]
            axes = [axis for axis in steps if growth.rate(order, axis) != (0, 0)]
            sure = exact or (
                main
                and model.residual < ROUGH_RESIDUAL
                and growth.outgrows(order, terms, assuming, Fraction(WHOLE_POWER))
            )
            if sure and axes and all(steps[axis].values > 1 + _alike(model, term, axis) for axis in axes):
                return max(axes, key=lambda axis: (self._gap(order, terms, axis), axis.is_ranks))
        return None

    def _gap(self, term: Term, expected: tuple[Term, ...], axis: Axis) -> Rate:
        own = self._growth.rate(term, axis)
        limit = max(self._growth.rate(each, axis) for each in expected)
        return own[0] - limit[0], own[1] - limit[1]

    def _shortfall(
        self, claim: CountClaim, model: Model, steps: dict[Axis, _Step], exact: bool
    ) -> Axis | None:
        """A minor term may be invisible, so the count falls short only if it reaches no term at all."""

        def misses(term: Term, axis: Axis, step: _Step) -> bool:
            rate = self._growth.rate(term, axis)
            flat = step.slope_without_constant < _slope(term, step, axis.name) - _SLOPE_TOLERANCE
            return (
                step.values > 2
                and rate > self._growth.leading_rate(model, axis)
                and (flat or (exact and rate[0] > 0))
            )

        missed = [
            next((a for a, step in steps.items() if misses(term, a, step)), None) for term in claim.terms
        ]
        return missed[0] if all(missed) else None

    @staticmethod
    def _may_level_off(
        claim: CountClaim, axis: Axis, step: _Step, measured: Rate, model: Model
    ) -> str | None:
        """Why more growth than expected may be no more than a transient of small runs."""
        if step.values < 3:
            return f"Two values of {axis.name} cannot settle that."
        few_ranks = axis.is_ranks and step.before[axis.name] < NEIGHBOURS_SETTLE
        linear = model.exact and measured[0] == 1 and step.values > 3
        if (
            few_ranks
            and claim.source == "proved"
            and measured[0] <= 1
            and step.slope < _NEIGHBOURS_SLOPE
            and not linear
        ):
            return "On so few ranks, that may be only a growing number of neighbours."
        return None

    def denied(self, region: int, view: WorkView) -> set[str]:
        """The metrics in which the code rules out growth with p, where the counts did not refute the code."""
        if view.mismatches or self.data.design.coupled or self.data.counts is None:
            return set()
        return {
            claim.metric
            for claim in self.claims[region]
            if not claim.per_visit and claim.source != "llm" and not grows_with_ranks(claim.text)
            if not self.data.counts.is_below_cap(claim.metric, region)
            if view.agrees or claim.source != "derived"
        }


def _alike(model: Model, term: Monomial, axis: Axis) -> int:
    """The terms that differ from this one only along the axis.

    Some two can fit any three values by chance.
    """

    def elsewhere(each: Monomial) -> list[object]:
        return [factor for at, factor in enumerate(each) if at != axis.index]

    return sum(elsewhere(each) == elsewhere(term) for each in model.varying_terms)


def _slope(term: Term, step: _Step, name: str) -> float:
    """The exponent of `name` that the term shows over this step; 0 where it shows none."""
    low, high = (formula.evaluate(str(term), point) for point in (step.before, step.after))
    if not (low > 0 and high > 0 and step.before[name] > 0):
        return 0.0
    slope = math.log(high / low) / math.log(step.after[name] / step.before[name])
    return 0.0 if math.isnan(slope) else slope
