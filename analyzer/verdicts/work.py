"""Compares counted work (blocks, calls, bytes) with the expectation, and looks for growth with p."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from scalejudge.analyzer.data.arrays import Mask
from scalejudge.analyzer.data.findings import Finding
from scalejudge.analyzer.data.model import Model
from scalejudge.analyzer.data.normal_form import Monomial, order_of, polynomial_text
from scalejudge.analyzer.data.regions import Bound, Expected, Source
from scalejudge.analyzer.data.thresholds import LEAST_FITTED_POWER, MAIN_PART, ROUGH_RESIDUAL, WHOLE_POWER
from scalejudge.analyzer.growth import formula, mpi_costs
from scalejudge.analyzer.growth.assumptions import parse_assumptions
from scalejudge.analyzer.growth.terms import UNIT, Term, terms_in
from scalejudge.analyzer.modeling import Axis, Samples, fit, summarise
from scalejudge.analyzer.verdicts.hazards import expected_hazard, grows_with_ranks
from scalejudge.analyzer.verdicts.study import Study
from scalejudge.analyzer.verdicts.visible_growth import Rate, VisibleGrowth

_SLOPE_TOLERANCE = 0.3  # about what a logarithm or a halo adds to a slope in small runs
_REGULAR = 0.02  # the largest residual at which a count is trusted to lack a term
# In a process grid of up to three dimensions, the busiest rank gains neighbours until p reaches 27.
_NEIGHBOURS_SETTLE = 27
_NEIGHBOURS_SLOPE = 1.15  # a rank has at most p - 1 neighbours, which is a little steeper than p
_NOUNS = {"blocks": "Blocks", "visits": "Calls", "bytes": "Bytes"}


@dataclass(frozen=True)
class Claim:
    """One expected formula, and the count that it is about."""

    metric: str
    per_visit: bool
    text: str
    source: Source
    bound: Bound

    @property
    def terms(self) -> tuple[Term, ...]:
        return terms_in(self.text) or (UNIT,)


@dataclass(frozen=True)
class WorkView:
    agrees: bool = False
    findings: tuple[Finding, ...] = ()
    doubt: str | None = None
    borne_out: bool | None = None  # of what a language model said


@dataclass(frozen=True)
class _Step:
    """The last step along an axis, where the count is largest."""

    before: dict[str, float]
    after: dict[str, float]
    slope: float
    slope_without_constant: float
    values: int


class WorkCheck:
    def __init__(self, study: Study) -> None:
        self.study = study
        self._lines = {axis.index: study.design.lines(axis.index) for axis in study.design.axes}
        self._growth = VisibleGrowth(study.design)
        self._holds: dict[tuple[str, ...], Mask] = {}
        self.claims = [self._claims(region) for region in range(len(study.regions))]

    def _claims(self, region: int) -> list[Claim]:
        study, expected = self.study, self.study.expected[region]
        if expected is None:
            return []
        formulas = {
            "blocks": (expected.expr, expected.per_visit),
            "visits": (expected.calls, None),
            "bytes": (expected.bytes, expected.bytes_per_call),
        }
        claims = []
        for metric in study.counted(region):
            total, each = formulas[metric]
            if not self._is_order(total):
                total = None
            if total:
                claims.append(Claim(metric, False, total, expected.source, expected.bound))
            # Under a total that is a model's guess, a proved cost of one visit can still be checked.
            wanted = not total or expected.source == "llm"
            if wanted and each and self._is_order(each) and study.model("visits", region):
                claims.append(Claim(metric, True, each, expected.per_visit_source, expected.per_visit_bound))
        return claims

    def _is_order(self, text: str | None) -> bool:
        return formula.is_over(text, self.study.parameters) and terms_in(text) is not None

    def _rate(self, term: Monomial, axis: Axis) -> Rate:
        return self._growth.rate(order_of(term, self.study.parameters), axis)

    @cached_property
    def _per_visit(self) -> dict[str, tuple[Samples, list[Model | None]]]:
        study, result = self.study, {}
        visits = study.metrics["visits"].maximum
        for metric in {claim.metric for claims in self.claims for claim in claims if claim.per_visit}:
            wanted = [any(c.per_visit and c.metric == metric for c in claims) for claims in self.claims]
            usable = (visits > 0) & np.array(wanted)[:, None]
            samples = summarise(
                study.design, study.metrics[metric].maximum / np.where(usable, visits, np.nan)
            )
            result[metric] = samples, fit(study.design, samples, counts=True)
        return result

    def _assumed(self, expected: Expected) -> Mask:
        """The points at which the expectation's assumptions hold."""
        study = self.study
        if expected.assumes not in self._holds:
            known = [text for text in expected.assumes if formula.is_over(text, study.parameters)]
            points = map(study.named, study.design.points)
            self._holds[expected.assumes] = np.array(
                [all(formula.evaluate(t, p) == 1 for t in known) for p in points]
            )
        return self._holds[expected.assumes]

    def _step(self, axis: Axis, samples: Samples, region: int, model: Model, usable: Mask) -> _Step | None:
        design, counts = self.study.design, samples.mean[region]
        usable = usable & samples.present[region] & (counts > 0)
        values = np.unique(design.points[usable, axis.index])
        if len(values) < 2 or values[-2] <= 0:
            return None
        lines = [line[(line >= 0) & usable[line]] for line in self._lines[axis.index]]
        line = max(lines, key=lambda line: (len(line), counts[line].sum()))
        if len(line) >= 2:
            before, after = (self.study.named(design.points[point]) for point in line[-2:])
            low, high = counts[line[-2:]].tolist()
        else:  # a scattered design has no lines, so the model stands in
            after = self.study.named(design.points[usable][np.argmax(design.points[usable, axis.index])])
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
        claims = sorted(self.claims[region], key=lambda claim: (claim.source == "llm", not claim.per_visit))
        outcomes = [self._compare(region, claim) for claim in claims if claim.source != "llm"]
        guesses = [self._check_guess(region, claim) for claim in claims if claim.source == "llm"]
        checked = [guess.borne_out for guess in guesses if guess.borne_out is not None]
        borne_out = all(checked) if checked else None
        if borne_out:
            outcomes += guesses
        elif not any(outcome.findings for outcome in outcomes):
            outcomes += [guess for guess in guesses if guess.findings][:1]
        findings = tuple(finding for outcome in outcomes for finding in outcome.findings)
        doubt = next((outcome.doubt for outcome in outcomes if outcome.doubt), None)
        agrees = any(outcome.agrees for outcome in outcomes) and not findings and not doubt
        return WorkView(agrees, findings, doubt, borne_out)

    def _check_guess(self, region: int, claim: Claim) -> WorkView:
        """Only more work than a model expects is a finding, but only a match bears it out."""
        limit = self._compare(region, claim)
        if limit.findings:
            return WorkView(findings=limit.findings, borne_out=False)
        exact = self._compare(region, replace(claim, bound="tight"))
        return WorkView(exact.agrees, borne_out=exact.agrees if exact.agrees or exact.findings else None)

    def _compare(self, region: int, claim: Claim) -> WorkView:
        study, expected = self.study, self.study.expected[region]
        samples, models = (
            self._per_visit[claim.metric]
            if claim.per_visit
            else (study.samples[claim.metric], study.models[claim.metric])
        )
        model = models[region]
        if model is None or expected is None:
            return WorkView()
        usable = self._assumed(expected)
        steps = {
            axis: step
            for axis in study.design.axes
            if (step := self._step(axis, samples, region, model, usable))
        }
        if not steps:
            return WorkView()
        # An exact formula shows even a term that is still small, but only where the assumptions held.
        exact = model.exact and not (samples.present[region] & ~usable).any()
        noun = _NOUNS[claim.metric] + (" a visit" if claim.per_visit else "")
        limit = "at most " if claim.bound == "upper" else ""
        teller = "the language model" if claim.source == "llm" else "the code"
        told = f"{noun} grow as {model.text(3)}, but {teller} says {limit}{claim.text}"
        if axis := self._excess(claim, expected, model, steps, exact):
            if reason := self._may_level_off(
                claim, axis, steps[axis], self._growth.leading_rate(model, axis), model
            ):
                return WorkView(doubt=f"{told}. {reason}")
            expected_slope = max(_slope(term, steps[axis], axis.name) for term in claim.terms)
            if (
                (model.misfit or model.regime)
                and not model.exact
                and steps[axis].slope < expected_slope + WHOLE_POWER
            ):
                return WorkView(doubt=f"{told}; the counts are too irregular to be sure.")
            return WorkView(findings=(self._finding(claim, model, axis, f"{told}: more in {axis.name}."),))
        if claim.bound == "tight" and (axis := self._shortfall(claim, model, steps, exact)):
            if model.misfit or model.regime or (not model.exact and model.residual > _REGULAR):
                return WorkView(doubt=f"{told}; the counts are too irregular to be sure.")
            return WorkView(findings=(self._finding(claim, model, axis, f"{told}: less in {axis.name}."),))
        return WorkView(agrees=True)

    def _excess(
        self, claim: Claim, expected: Expected, model: Model, steps: dict[Axis, _Step], exact: bool
    ) -> Axis | None:
        """The parameter in which the count outgrows the expectation most clearly, if there is one."""
        terms, design, growth = claim.terms, self.study.design, self._growth
        assuming = parse_assumptions(
            text for text in expected.assumes if formula.is_over(text, design.parameters)
        )
        uncovered = {
            term: order
            for term in model.varying_terms
            if model.terms[term] > 0
            and growth.outgrows(order := order_of(term, design.parameters), terms, assuming)
        }
        steepness = {
            axis: step.slope_without_constant - max(_slope(term, step, axis.name) for term in terms)
            for axis, step in steps.items()
        }
        for axis in sorted(steps, key=lambda axis: -steepness[axis]):
            faster = all(growth.leading_rate(model, axis) > growth.rate(term, axis) for term in terms)
            if faster and steepness[axis] > _SLOPE_TOLERANCE and (uncovered or not expected.assumes):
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
            if sure and axes and all(steps[axis].values > 2 for axis in axes):
                return max(axes, key=lambda axis: (self._gap(order, terms, axis), axis.is_ranks))
        return None

    def _gap(self, term: Term, expected: tuple[Term, ...], axis: Axis) -> Rate:
        own = self._growth.rate(term, axis)
        limit = max(self._growth.rate(each, axis) for each in expected)
        return own[0] - limit[0], own[1] - limit[1]

    def _shortfall(self, claim: Claim, model: Model, steps: dict[Axis, _Step], exact: bool) -> Axis | None:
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
    def _may_level_off(claim: Claim, axis: Axis, step: _Step, measured: Rate, model: Model) -> str | None:
        """Why more growth than expected may be no more than a transient of small runs."""
        if step.values < 3:
            return f"Two values of {axis.name} cannot settle that."
        few_ranks = axis.is_ranks and step.before[axis.name] < _NEIGHBOURS_SETTLE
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

    def _finding(self, claim: Claim, model: Model, axis: Axis, message: str) -> Finding:
        fit = "exactly" if model.exact else f"to within {max(model.residual, 0.001):.1%}"
        advice = (
            "check the parameter's binding" if claim.source == "proved" else "it may be the one that is wrong"
        )
        return Finding(
            "unexpected-work",
            message,
            certainty=f"Counts have no noise, and this formula fits them {fit}. "
            f"The expectation is {'from an LLM' if claim.source == 'llm' else claim.source}; {advice}.",
            evidence={
                "metric": claim.metric,
                "parameter": axis.name,
                "expected": claim.text,
                "source": claim.source,
                "measured": model.expr,
            },
        )

    def _denied(self, region: int, metric: str, view: WorkView) -> bool:
        """Whether the code rules out growth with p, and the counts did not refute the code."""
        totals = [
            claim.text
            for claim in self.claims[region]
            if claim.metric == metric and not claim.per_visit and claim.source != "llm"
        ]
        refuted = bool(view.findings or self.study.design.coupled)
        return bool(totals) and not refuted and not grows_with_ranks(totals[0])

    def _surely_rises(self, model: Model, axis: Axis, step: _Step) -> bool:
        """A minor term of an inexact formula may be no more than the bend of a count that levels off."""
        design = self.study.design
        rising = {term: c for term, c in model.terms.items() if c > 0 and self._rate(term, axis)[0] > 0}
        top = int(np.argmax([self.study.named(point) == step.after for point in design.points]))
        return step.slope > LEAST_FITTED_POWER and bool(
            design.evaluate(rising)[top] > MAIN_PART * design.evaluate(model.terms)[top]
        )

    def repetition(self, region: int) -> str | None:
        """The growth of the visits, where they alone make this region's work grow with p."""
        study, axis = self.study, self.study.ranks
        visits = study.model("visits", region)
        if (
            axis is None
            or visits is None
            or (rate := self._growth.leading_rate(visits, axis))[0] < LEAST_FITTED_POWER
        ):
            return None
        counts = (study.model(metric, region) for metric in study.counted(region))
        if any(model and self._growth.leading_rate(model, axis) > rate for model in counts):
            return None
        leading = max(visits.varying_terms, key=lambda term: self._rate(term, axis))
        return polynomial_text({leading: 1.0}, study.parameters)

    def hazard(self, region: int, view: WorkView) -> str | None:
        """The counts decide where they can; the code speaks where p was not varied."""
        study, axis = self.study, self.study.ranks
        if study.polls[region]:
            return None
        by_code = expected_hazard(study.expected[region])
        metrics = study.counted(region) or ["visits"]
        for metric in metrics if axis else ():
            model = study.model(metric, region)
            if (
                model is None
                or axis is None
                or self._growth.leading_rate(model, axis)[0] < LEAST_FITTED_POWER
            ):
                continue
            step = self._step(
                axis, study.samples[metric], region, model, np.ones(study.design.size, dtype=bool)
            )
            if step is None or step.values < 3 or not (model.exact or self._surely_rises(model, axis, step)):
                continue
            if not self._denied(region, metric, view):
                return f"{_NOUNS[metric]} on the busiest rank grow with p, as {model.text(3)}."
        if axis and "blocks" in metrics and not self._denied(region, "blocks", view):
            for loop in sorted(study.loops[region], key=lambda loop: -loop.trips.far.value):
                since = loop.trips.regime[1] if loop.trips.regime and loop.trips.regime[0] == axis.name else 0
                measured = study.experiment.points()[loop.counts.trips > 0, axis.index]
                enough = len(set(measured[measured >= since])) >= 3 and measured.max() > _NEIGHBOURS_SETTLE
                if enough and self._growth.leading_rate(loop.trips, axis)[0] >= (
                    LEAST_FITTED_POWER if loop.trips.exact else WHOLE_POWER
                ):
                    return (
                        f"Trips of the loop at line {loop.counts.line} grow with p, as {loop.trips.text(3)}."
                    )
        here = study.regions[region]
        if (
            not by_code
            and here.kind == "mpi"
            and mpi_costs.latency(here.name) == "p"
            and study.design.ranks is not None
        ):
            return f"In each {here.name}, a rank exchanges a message with every other."
        return None if view.findings else by_code


def _slope(term: Term, step: _Step, name: str) -> float:
    """The exponent of `name` that the term shows over this step; 0 where it shows none."""
    low, high = (formula.evaluate(str(term), point) for point in (step.before, step.after))
    if not (low > 0 and high > 0 and step.before[name] > 0):
        return 0.0
    return float(np.nan_to_num(math.log(high / low) / math.log(step.after[name] / step.before[name])))
