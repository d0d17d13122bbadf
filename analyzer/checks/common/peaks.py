"""Obligations from the runs. The runtime keeps peaks by call path, and they are modelled like any count."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from scalejudge.analyzer.checks.common.rules import Case, CheckRule
from scalejudge.analyzer.data.arrays import Array
from scalejudge.analyzer.data.limits import Obligation
from scalejudge.analyzer.data.normal_form import polynomial_text, without_shapes
from scalejudge.analyzer.data.regions import Region, Site
from scalejudge.analyzer.growth import mpi_costs
from scalejudge.analyzer.modeling.constraints import Constraints
from scalejudge.analyzer.modeling.estimates import Estimate
from scalejudge.analyzer.prediction.measurements import Measurements
from scalejudge.analyzer.support.phrases import closeness

_CLOSE = 0.1  # the largest residual of a formula that may name a limit


class Peak(NamedTuple):
    """One value of one region, run by run."""

    what: str
    region: int
    values: Array
    site: Site


# On a few ranks, all the others are a rank's neighbours too. So each peak is fitted twice: free to rise with
# p, and as a number of neighbours that levels off. This tells whether the first may be believed.
MayRise = Callable[[Measurements, int, Estimate, Estimate], bool]


def over_ranks(data: Measurements, region: int, rising: Estimate, levelling: Estimate) -> bool:
    """It adds up what all ranks have, so a rise with p is no matter of neighbours."""
    return True


def with_calls(data: Measurements, region: int, rising: Estimate, levelling: Estimate) -> bool:
    """It takes a call for each, so it grows only where the calls do."""
    calls = data.estimate("visits", region)
    return calls is not None and calls.rate >= rising.rate - 1e-6


def runs_of(case: Case) -> Measurements | None:
    """Where the runs come from our wrappers, and varied all that the target does."""
    analysis = case.predictions.analysis
    if analysis is None or analysis.data.counts is None or case.predictions.evidence.program is None:
        return None
    is_unseen = analysis.coverage.reach(np.ones(analysis.data.design.size, dtype=bool)).unseen
    return None if is_unseen else analysis.data


def regions_with(data: Measurements, name: str) -> list[int]:
    ids = dict.fromkeys(each for run in data.experiment.runs for each in run.peaks.get(name, ()))
    return [data.index_of[each] for each in ids if each in data.index_of]


def series(data: Measurements, name: str, region: int, statistic: str = "most") -> Array:
    """By run. `statistic` is over ranks: `least`, `most` or `total`."""
    spreads = (run.peaks.get(name, {}).get(data.regions[region].id) for run in data.experiment.runs)
    return np.array([getattr(spread, statistic) if spread else 0.0 for spread in spreads])


def of_mpi_calls(case: Case, rule: CheckRule, name: str, what: str) -> Iterator[Peak]:
    """The peak of that name at each MPI call, unless it never changes or the code says what it is."""
    if (data := runs_of(case)) is None:
        return
    proved = (each for each in case.predictions.evidence.expectation.obligations if each.kind == rule.name)
    settled = {(each.file, each.line) for each in proved if each.what == what}
    for region in regions_with(data, name):
        here, values = data.regions[region], series(data, name, region)
        sites = data.tree.own_sites(_as_called(data, region))
        if np.ptp(values[values > 0]) and not (sites and all(site[1:] in settled for site in sites)):
            yield Peak(what, region, values, sites[0] if sites else here.site)


def first_call(case: Case, region: Region, callee: re.Pattern[str]) -> Site:
    """Of a library's function, in this region or in the code that counts as part of it."""
    program = case.predictions.evidence.program
    calls = program.calls_within(region.name, region.file) if program else ()
    return next(
        (Site(caller, file, line) for name, caller, file, line in calls if callee.search(name)), region.site
    )


def modelled(case: Case, rule: CheckRule, peaks: Iterable[Peak], may_rise: MayRise) -> Iterator[Obligation]:
    data, peaks = runs_of(case), list(peaks)
    if data is None or data.counts is None or not peaks:
        return
    values = data.at_points(np.array([peak.values for peak in peaks]))
    free = data.counts.modeler.fit(values, [Constraints(is_collective=True)] * len(peaks))
    shaped = data.counts.modeler.fit(values, [Constraints()] * len(peaks))
    for peak, rising, levelling in zip(peaks, free, shaped, strict=True):
        if rising is None or levelling is None:
            continue
        chosen = rising if may_rise(data, peak.region, rising, levelling) else levelling
        if chosen.residual <= _CLOSE and (chosen is rising or not levelling.rises):
            yield obligation(data, rule, chosen, peak.what, _callpath(data, peak), peak.site)


def obligation(
    data: Measurements, rule: CheckRule, estimate: Estimate, what: str, callpath: tuple[str, ...], site: Site
) -> Obligation:
    return Obligation(
        rule.name,
        callpath,
        site.file,
        site.line,
        what,
        polynomial_text(without_shapes(estimate.terms), data.parameters, 6),
        polynomial_text(estimate.terms, data.parameters, 12),
        source="measured",
        certainty=f"The runs follow that {closeness(estimate.exact, estimate.residual)}. They cannot"
        " show a guard that acts only on more ranks.",
        lower_factor=float(estimate.low[1] / estimate.value[1]) if estimate.value[1] > 0 else 0.0,
    )


def _as_called(data: Measurements, region: int) -> int:
    """Its wrapper, if that is named as one. Other callers, however short, may be what forms the value."""
    wrapper = data.tree.outermost_wrapper(region)
    return (
        wrapper if mpi_costs.is_named_after(data.regions[wrapper].name, data.regions[region].name) else region
    )


def _callpath(data: Measurements, peak: Peak) -> tuple[str, ...]:
    """Down to the function that holds its line."""
    here = data.regions[peak.region]
    if here.kind == "mpi":
        return data.regions[_as_called(data, peak.region)].callpath[:-1]
    return here.callpath if peak.site.function == here.name else (*here.callpath, peak.site.function)
