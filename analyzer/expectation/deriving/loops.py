"""How the trips of one call path's loops grow, from a declaration, a proof, or the recorded sizes.

The counted trips never supply a formula. They can void one, or leave it as an upper bound.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.experiment import Experiment, LoopCounts, RecordedSizes
from scalejudge.analyzer.data.regions import KnownSize, Repeats
from scalejudge.analyzer.data.thresholds import FEW_TRIPS, NEIGHBOURS_SETTLE
from scalejudge.analyzer.expectation.deriving.beyond_runs import BeyondRuns
from scalejudge.analyzer.expectation.deriving.formulas import SizeFormula, SizeFormulas
from scalejudge.analyzer.expectation.deriving.recorded import NotRecordedError, evaluate, spelled
from scalejudge.analyzer.expectation.summarising.costs import Factor
from scalejudge.analyzer.expectation.summarising.trips import without_counters
from scalejudge.analyzer.expectation.symbolic.algebra import Poly
from scalejudge.analyzer.growth import formula
from scalejudge.analyzer.growth.assumptions import Assumption
from scalejudge.analyzer.growth.terms import EXPONENTIAL, RANKS, UNIT, Order, Term, parse_terms

LOOSEST = 16  # a bound that is this many times the count says nothing of it
_ROUNDING = 1.5  # trips

_VARIES = "its size follows no exact formula of the parameters in these runs"
NO_SIZE = "no size of the program bounds its trips"
_ENDS_EARLY = "a test on data ends it"
_NOT_COUNTED = "it recurses, or loops inside a template or a library"
_NOT_RUN = "no run made a trip of it, but its size changes with the parameters"
_MAY_GROW = "its size is the same in these runs, but the code lets it grow in larger ones"
_TOO_FEW_RANKS = "its size may follow the number of neighbours or hosts, which so few ranks do not show"


@dataclass(frozen=True)
class LoopBound:
    """One loop's trips each time that it is entered."""

    order: Order | None = None  # None if it is unknown
    reason: str = ""
    values: Array | None = None  # in each run, where they are known
    size: KnownSize | None = None
    assumes: frozenset[Assumption] = frozenset()
    is_declared: bool = False
    is_idle: bool = False  # no run made a trip of it, or only those on one rank
    # The size without its constants, where only its product with others of the nest may follow a formula.
    share: Array | None = None
    guess: str | None = None  # the quantity for which a language model gave `order`


class Runs:
    """What the loops of every call path are held against."""

    def __init__(self, experiment: Experiment) -> None:
        self.points = dict(zip(experiment.parameters, experiment.points().T, strict=True))
        self.regions, self.sizes = experiment.regions, experiment.sizes
        self.formulas = SizeFormulas(self.points, (row for each in self.sizes.values() for row in each.mean))
        visits = np.nan_to_num(experiment.metrics["visits"].maximum)
        self.visits = {region.id: row for region, row in zip(experiment.regions, visits, strict=True)}
        self.loops: dict[str, dict[int, LoopCounts]] = {}
        self.entries: dict[tuple[str, int | None], Array] = {}  # of the loops that made no trip
        for loop in experiment.loops:
            region = experiment.regions[loop.region].id
            if (loop.trips > 0).any():
                self.loops.setdefault(region, {})[loop.number] = loop
            else:
                self.entries[region, loop.number] = loop.entries
        splits_by_host = any("members_on_host" in run.peaks for run in experiment.runs)
        hosts = max(len(set(run.ranks.hosts)) if run.ranks else 1 for run in experiment.runs)
        # Up to there, the other ranks cannot be told from a rank's neighbours, or from those on its host.
        self.shows_growth = self.points[RANKS].max() > NEIGHBOURS_SETTLE and (hosts > 1 or not splits_by_host)

    def values_of(self, text: str) -> Array:
        points = zip(*self.points.values(), strict=True)
        return np.array([formula.evaluate(text, dict(zip(self.points, at, strict=True))) for at in points])


def from_proof(repeats: Repeats, counts: LoopCounts | None, runs: Runs | None) -> LoopBound:
    if counts is not None and repeats.most and _ends_early(counts, np.full(len(counts.trips), repeats.most)):
        return LoopBound(reason=_ENDS_EARLY)
    values = runs.values_of(repeats.expr) if runs and repeats.bound == "tight" else None
    return LoopBound(parse_terms(repeats.expr), values=values, assumes=frozenset(repeats.assumptions))


def of_call(factor: Factor, region: str, beyond: BeyondRuns, runs: Runs | None) -> LoopBound:
    """For a recursion, or a loop inside a template. No count checks it, so it is never tight."""
    size, unknown = factor.trips.size, LoopBound(reason=_NOT_COUNTED)
    if size is not None and not size.atoms:
        return LoopBound(frozenset([UNIT]))
    if size is None or runs is None or region not in runs.sizes or factor.sorts:
        return unknown
    try:
        lengths = evaluate(size, runs.sizes[region].maximum)
    except NotRecordedError:
        return unknown
    if not (lengths > 0).any():
        return not_run(factor, region, beyond, runs)
    in_place_of_counts = LoopCounts(0, 0, None, factor.line, np.ones(len(lengths)), lengths)
    return replace(from_sizes(factor, in_place_of_counts, region, beyond, runs), values=None)


def not_run(factor: Factor, region: str, beyond: BeyondRuns, runs: Runs) -> LoopBound:
    """A loop that was entered may only wait for a larger size, as one from 100 to n does."""
    is_entered = runs.entries.get((region, factor.number), np.zeros(1)) > 0
    may_start = beyond.scale.grows
    if is_entered.any() and factor.trips.size is not None and region in runs.sizes:
        with suppress(NotRecordedError), np.errstate(all="ignore"):
            sizes = evaluate(without_counters(factor.trips.size), runs.sizes[region].maximum)
            may_start |= bool(np.ptp(sizes[is_entered]) > _ROUNDING)
    return LoopBound(reason=_NOT_RUN) if may_start else LoopBound(frozenset([UNIT]), is_idle=True)


def from_sizes(factor: Factor, counts: LoopCounts, region: str, beyond: BeyondRuns, runs: Runs) -> LoopBound:
    ranks = runs.points[RANKS]
    if ranks[counts.entries > 0].max() == 1 and (more := ranks[(ranks > 1) & (runs.visits[region] > 0)]).size:
        return LoopBound(frozenset([UNIT]), assumes=frozenset([_at_least(more.min())]), is_idle=True)
    if factor.trips.size is None:
        return LoopBound(reason=NO_SIZE)
    none = np.zeros((0, len(counts.trips)))
    sizes = runs.sizes.get(region, RecordedSizes(none, none))
    whole, found = without_counters(factor.trips.size), LoopBound(reason=_VARIES)
    # A start that differs from visit to visit is left out, as if it were 0.
    without_start = Poly({monomial: c for monomial, c in whole.terms.items() if c > 0})
    for size in dict.fromkeys([whole, without_start]):
        try:
            bounds = list(_candidates(factor, size, counts, sizes, runs))
        except NotRecordedError:
            return found if size is not whole else LoopBound(reason=NO_SIZE)
        if exact := next((bound for bound in bounds if bound.order is not None), None):
            return _carried_beyond(exact, beyond, runs)
        if bounds and found.reason == _VARIES and found.share is None:
            found = bounds[0]
    return found


def _at_least(ranks: float) -> Assumption:
    return Assumption(((float(ranks), UNIT),), ((1, Term.of(RANKS)),))


def _candidates(
    factor: Factor, size: Poly, counts: LoopCounts, sizes: RecordedSizes, runs: Runs
) -> Iterator[LoopBound]:
    """The busiest rank's size may be exact. Where the ranks round their shares, it is the mean that is."""
    ran = counts.trips > 0
    with np.errstate(all="ignore"):
        largest, mean = (
            np.where(ran, evaluate(size, table), np.nan) for table in (sizes.maximum, sizes.mean)
        )
        rounding = np.where(mean == largest, 0, 3 * np.abs(mean) ** (2 / 3))  # of up to three edges
    for values, room, is_rounded in ((largest, 0, False), (mean, rounding, False), (largest, 0, True)):
        with np.errstate(all="ignore"):
            trips = 4 * np.log2(np.fmax(values, 2)) if factor.trips.is_geometric else values
            counted = counts.trips / counts.entries
        if not (counted[ran] <= (trips + room + _ROUNDING)[ran]).all():
            continue
        if _ends_early(counts, trips) and not factor.trips.is_exact:
            yield LoopBound(reason=_ENDS_EARLY)
            continue
        matched = SizeFormula(UNIT, 1, 0) if not size.atoms else runs.formulas.of(values, is_rounded)
        if matched is not None and matched.term == UNIT:
            yield LoopBound(frozenset([UNIT]), values=trips, size=_described(factor, size, matched))
        elif (trips[ran] > LOOSEST * (counted[ran] + 1)).any():
            continue
        elif matched is not None and matched.term is not None:
            term = _logarithm(matched.term) if factor.trips.is_geometric else matched.term
            share = None if factor.trips.is_geometric else values - matched.offset
            yield LoopBound(frozenset([term]), "", trips, _described(factor, size, matched), share=share)
        elif not factor.trips.is_geometric and values is mean:
            offset = matched.offset if matched else _constant_part(size, sizes.mean)
            yield LoopBound(None, _VARIES, trips, _described(factor, size, None), share=values - offset)


def _ends_early(counts: LoopCounts, cap: Array) -> bool:
    """As a solver does, whose iterations may grow in any way below its cap."""
    return bool(((cap > FEW_TRIPS) & (2 * counts.trips < cap * counts.entries) & (counts.trips > 0)).any())


def _constant_part(size: Poly, table: Array) -> float:
    parts = [values[np.isfinite(values)] for values in (evaluate(part, table) for part in size.split())]
    return float(sum(values[0] for values in parts if len(values) and np.ptp(values) == 0))


def _logarithm(term: Term) -> Term:
    rising = [(base, exponent) for base, exponent in term.powers if exponent > 0]
    if any(base.startswith(EXPONENTIAL) for base, _ in rising):
        return Term(tuple((base.removeprefix(EXPONENTIAL), 1) for base, _ in rising))
    return Term((), ((Term(term.powers if term.shrinks else tuple((b, 1) for b, _ in rising)).powers, 1),))


def _described(factor: Factor, size: Poly, matched: SizeFormula | None) -> KnownSize | None:
    if not size.atoms:
        return None
    return KnownSize(spelled(size), factor.sizes.function.file, factor.line, _text(matched))


def _text(matched: SizeFormula | None) -> str:
    if matched is None:
        return ""
    return f"{matched.factor:.10g}" if matched.term == UNIT else str(matched.term)


def _carried_beyond(bound: LoopBound, beyond: BeyondRuns, runs: Runs) -> LoopBound:
    """Growth with p must be shown by the code, or by runs on enough ranks. Its absence, by both."""
    is_constant = bound.order == frozenset([UNIT])
    if is_constant and beyond.may_start_to_grow:
        return LoopBound(reason=_MAY_GROW)
    if not is_constant and beyond.may_stop_growing:
        bound = replace(bound, values=None)  # which leaves an upper bound
    scale, rate = beyond.scale, max(term.along({RANKS: 1}) for term in bound.order or ())
    if rate > (0, 0):
        is_shown = runs.shows_growth or (scale.is_whole and rate == scale[:2])
    else:
        is_shown = not (scale.grows and bound.size)
    return bound if is_shown else LoopBound(reason=_TOO_FEW_RANKS)


def as_one_product(nest: Sequence[LoopBound], runs: Runs) -> Mapping[int, LoopBound]:
    """By position. Each edge of a rank's box follows the process grid, but its volume follows p alone."""
    shares = {at: bound.share for at, bound in enumerate(nest) if bound.share is not None}
    if len(shares) < 2 or all(nest[at].order is not None for at in shares):
        return {}
    matched = runs.formulas.of(np.prod(list(shares.values()), axis=0))
    if (
        matched is None
        or matched.term is None
        or (matched.term.power_of(RANKS) > 0 and not runs.shows_growth)
    ):
        return {}
    sizes = [size for at in shares if (size := nest[at].size)]
    product = sizes[0]._replace(name=" times ".join(size.name for size in sizes), expr=_text(matched))
    first, *others = shares
    found = {at: replace(nest[at], order=frozenset([UNIT]), size=None) for at in others}
    return found | {first: replace(nest[first], order=frozenset([matched.term]), size=product)}
