"""Adds to an analysis what the summaries give where it has no proof."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from scalejudge.analyzer.data.experiment import Experiment
from scalejudge.analyzer.data.regions import Bound, Expected, Hole, Quantity, Source
from scalejudge.analyzer.expectation.analysis import UNREACHED, Analysis, NoProofError, within_budget
from scalejudge.analyzer.expectation.deriving.call_paths import Amount, CallPath, CallPaths, UnknownLoop
from scalejudge.analyzer.expectation.deriving.loops import LoopBound, Runs
from scalejudge.analyzer.growth.assumptions import Assumption, strongest
from scalejudge.analyzer.growth.bounds import Growth, tidied
from scalejudge.analyzer.growth.covering import leading
from scalejudge.analyzer.growth.terms import UNIT, Term, format_terms, parse_terms
from scalejudge.analyzer.support.phrases import some


def with_derived(analysis: Analysis, experiment: Experiment | None) -> Analysis:
    """Without recorded sizes, it only carries declarations to the call paths that no proof reached."""
    if not (experiment and experiment.sizes) and not analysis.declarations:
        return analysis
    try:
        with within_budget(analysis.program, analysis.request.deadline):
            runs = Runs(experiment) if experiment and experiment.sizes else None
            paths = list(CallPaths(analysis, runs).found.values())
    except NoProofError:
        return replace(analysis, expectation=replace(analysis.expectation, is_hurried=True)).with_warnings(
            "no expectation is derived from the recorded sizes, since that ran out of time or memory"
        )
    proved, fixed = analysis.expectation, frozenset(_fixed_parameters(runs) if runs else ())
    expected, waiting = dict(proved.expected), dict[str, tuple[UnknownLoop, ...]]()
    told = {(region, hole.file, hole.line) for hole in proved.holes for region in hole.regions}
    for path in paths:
        before = expected.get(path.region.id, UNREACHED)
        if before.expr is not None or before.waits:
            continue
        per_visit = proved_visit(before) or path.per_visit
        total = path.visits.times(per_visit)
        if not (runs or total.is_declared):
            continue
        if not per_visit.unknown:
            expected[path.region.id] = _stated(before, per_visit, total, fixed)
            waiting[path.region.id] = total.unknown
        elif not all((path.region.id, *loop.site[1:]) in told for loop in per_visit.unknown):
            reason = "; ".join(f"the loop at {loop}: {loop.reason}" for loop in per_visit.unknown[:3])
            if per_visit.upper != {UNIT}:
                reason += f". The other loops make a visit cost at most {_statement(per_visit)[0]}"
            expected[path.region.id] = replace(before, reason=reason)
            waiting[path.region.id] = total.unknown
    completed = replace(
        proved,
        expected=expected,
        holes=_holes(proved.holes, waiting),
        quantities=tuple(_quantities(proved.quantities, paths)),
    )
    return replace(analysis, expectation=completed).with_warnings(*analysis.declarations.unused())


def _fixed_parameters(runs: Runs) -> Iterator[Assumption]:
    """No size shows how it follows a parameter that the runs held at one value."""
    for name, values in runs.points.items():
        if np.ptp(values) == 0 and values[0] > 0:
            yield Assumption(((1, Term.of(name)),), ((float(values[0]), UNIT),))


def proved_visit(expected: Expected) -> Amount | None:
    if expected.per_visit is None:
        return None
    order = parse_terms(expected.per_visit)
    lower = order if expected.per_visit_bound == "tight" else frozenset()
    return Amount(order, lower, is_declared=expected.per_visit_source == "declared")


def _statement(amount: Amount) -> tuple[str, Source, Bound, frozenset[Assumption]]:
    growth = tidied(Growth(amount.lower, amount.upper, amount.assumes))
    source: Source = "declared" if amount.is_declared else "derived"
    return format_terms(growth.upper), source, "tight" if growth.is_tight else "upper", growth.assumes


def _stated(before: Expected, per_visit: Amount, total: Amount, fixed: frozenset[Assumption]) -> Expected:
    stated, assumes = before, set(before.assumptions)
    if before.per_visit is None:
        text, source, bound, own = _statement(per_visit)
        stated = replace(stated, per_visit=text, per_visit_source=source, per_visit_bound=bound, bound=bound)
        stated, assumes = replace(stated, sizes=per_visit.sizes), assumes | own
    text, source, bound, own = _statement(total)
    if total.unknown:
        loops = f"the loop{'s' if len(total.unknown) > 1 else ''} at {some(list(map(str, total.unknown)))}"
        stated = replace(stated, reason=f"it costs at most {text} for each trip of {loops}")
    else:
        stated = replace(stated, expr=text, source=source, bound=bound, reason=None, sizes=total.sizes)
        assumes |= own
    return replace(stated, assumptions=strongest(assumes | fixed if stated.sizes else assumes))


def _holes(holes: Iterable[Hole], waiting: Mapping[str, tuple[UnknownLoop, ...]]) -> tuple[Hole, ...]:
    """`waiting` gives the loops that each of these regions now waits for, in place of any others."""
    by_loop: dict[UnknownLoop, list[str]] = {}
    for region, unknown in waiting.items():
        for loop in unknown:
            by_loop.setdefault(loop, []).append(region)
    found = []
    for hole in holes:
        here = [loop for loop in by_loop if (loop.site.file, loop.site.line) == (hole.file, hole.line)]
        regions = [region for region in hole.regions if region not in waiting]
        regions += [region for loop in here for region in by_loop.pop(loop)]
        if regions:
            found.append(replace(hole, regions=tuple(dict.fromkeys(regions))))
    for (site, reason), regions in by_loop.items():
        found.append(Hole(f"the loop at line {site.line}", *site, reason, tuple(regions)))
    return tuple(found)


def _quantities(quantities: Iterable[Quantity], paths: Iterable[CallPath]) -> Iterator[Quantity]:
    """A quantity has a formula if every loop that it bounds, and that ran, has one."""
    bounds: dict[tuple[str, int | None], LoopBound] = {
        (path.region.id, factor.number): bound
        for path in paths
        for factor, bound in zip(path.factors, path.bounds, strict=True)
    }
    for quantity in quantities:
        own = [bounds[loop[:2]] for loop in quantity.loops if loop[:2] in bounds]
        ran = [bound for bound in own if not bound.is_idle]
        if quantity.expr is None and ran and all(bound.order is not None for bound in ran):
            order = leading(term for bound in ran for term in bound.order or ())
            source: Source = "declared" if any(bound.is_declared for bound in ran) else "derived"
            yield replace(quantity, expr=format_terms(order), source=source)
        else:
            yield quantity
